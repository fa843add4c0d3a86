"""Cells as categories, and which of a model's categories a new cell is."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Indices
from margins._base.errors import InputError
from margins._tables import times
from margins._tables.cells import GAPS, number_of, text_of
from margins._tables.table import Column, Kind

MISSING = ""
"""The category of a missing value."""

# How a change of type spells a value: 1 as "1.0", True as "TRUE", a date with its midnight.
_CONVERTED = re.compile(r"-?(0|[1-9]\d*)\.0+|true|false|.*\d:\d\d:\d\d.*|.*\d days?", re.IGNORECASE)


class Categories(NamedTuple):
    """A column, read as categories."""

    names: tuple[str, ...]
    """In alphabetical order."""
    codes: Indices
    """Each row's position among the names."""
    spelled: bool
    """Whether any cell was text. Only text tells "3.10" from "3.1"."""
    untyped: bool = False
    """Whether a spreadsheet may have taken the zeros off a code such as 007."""

    @staticmethod
    def of(column: Column) -> "Categories":
        cells, codes = column.distinct
        own = list(map(category_of, cells))
        position = {name: k for k, name in enumerate(sorted(set(own)))}
        places = np.array([position[name] for name in own], np.intp)
        spelled = any(isinstance(cell, str | bytes) for cell in cells)
        return Categories(tuple(position), places[codes], spelled, column.kind == Kind.UNTYPED)

    def among(self, known: Sequence[str], title: str, *, exact: bool = True) -> Indices:
        """Each row's position among the known categories, or −1. `exact` is as for `places`."""
        found = places(known, self.names, exact=exact)
        if self.untyped and (found < 0).any():
            bare = [each.lstrip("0") if each.isdecimal() else None for each in known]
            counts = Counter(bare)
            unpadded = {each: j for j, each in enumerate(bare) if each and counts[each] == 1}
            found = np.where(found < 0, [unpadded.get(name, -1) for name in self.names], found)
        if self.spelled:
            return found[self.codes]
        spellings: dict[str, list[int]] = {}
        for place, category in enumerate(known):
            spellings.setdefault(by_value(category), []).append(place)
        for k, name in enumerate(self.names):
            first, *others = spellings.get(name, [-1]) if name != MISSING else [found[k]]
            if others:
                raise InputError(
                    f"{title} has the value {name}, which could be the category {known[first]!r} "
                    f"or {known[others[0]]!r}. Give that column as text, as pandas reads it with "
                    "dtype=str."
                )
            found[k] = first
        return found[self.codes]


def places(known: Sequence[str], texts: Sequence[str], *, exact: bool = True) -> Indices:
    """The position of each text among the known categories, or −1.

    A text that is known as it stands is never taken for another, nor for a missing value. Without
    `exact`, the known ones are spelled by their value, as models of format 1 have them.
    """
    position = {category: k for k, category in enumerate(known)}
    if all(text in position for text in texts):
        return np.array([position[text] for text in texts], np.intp)
    alike = Counter(loose := list(map(normalised, known)))
    nearly = {form: k for k, form in enumerate(loose) if alike[form] == 1}

    def place(text: str) -> int:
        converted = not exact or text.lower() in GAPS or _CONVERTED.fullmatch(text)
        value = position.get(by_value(text), -1) if converted else -1
        return position.get(text, nearly.get(normalised(text), value))

    return np.array([place(category_of(text)) for text in texts], np.intp)


def category_of(cell: Any) -> str:
    """Text as it is spelled, so that "3.1" and "3.10" stay apart. Anything else by its value."""
    if isinstance(cell, str | bytes) or hasattr(cell, "to_timestamp"):
        return MISSING if (text := text_of(cell)) == "?" else text
    return by_value(cell)


def by_value(cell: Any) -> str:
    """One spelling for all that read as the same number, as the same time, or as missing."""
    if (number := number_of(cell)) is None:
        days = times.days_of(cell)
        return text_of(cell) if days is None else times.spelled(days, span=times.is_span(cell))
    if isinstance(number, float) and not number.is_integer():
        return MISSING if math.isnan(number) else str(number)
    return str(int(number))


def normalised(text: str) -> str:
    """The text in NFKC and lower case, with single spaces and without a final full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return plain.removesuffix(".") if plain[-2:-1].isalnum() else plain
