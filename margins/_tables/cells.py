"""One cell of a table as text or as a number, and the ways in which files spell a number."""

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

GAPS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat")
"""How a missing number or time may be spelled, in lower case."""

POINT, COMMA, UNKNOWN_MARK = ".", ",", ""
"""What marks the decimals in a file. Where that is unknown, 1.234 and 1,234 cannot be read."""

_WORDS = {"true": 1, "false": 0} | dict.fromkeys(GAPS, math.nan)
_SPACING = re.compile(r"(?<=\d)[\s’'](?=\d{3}(?!\d))|(?<=^[-+])\s")  # as in 1 234, 1'234 and - 5
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, thousands in ((POINT, COMMA), (COMMA, POINT))
}


def text_of(cell: Any) -> str:
    """The cell as text, with "é" as one character though it may be written as two."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text.strip())


def is_gap(cell: Any) -> bool:
    """Whether the cell would be a missing value among numbers."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in GAPS)


def number_of(cell: Any, decimal: str | None = None) -> float | None:
    """A number, NaN for a missing value, or None for anything else. 1, "1" and True read alike.

    `decimal` is the mark of the file that the cell is from. With None, text is read as Python does.
    """
    if type(cell) is not str:
        if isinstance(cell, numbers.Real) and not isinstance(cell, np.timedelta64):
            return int(cell) if isinstance(cell, numbers.Integral) else float(cell)
        cell = text_of(cell)
    if "_" not in cell and (decimal in (None, POINT) or POINT not in cell):  # float("1_2") is 12
        try:
            return int(cell) if cell.lstrip("+-").isdecimal() else float(cell)
        except ValueError:
            pass
    if (word := cell.strip().lower()) in _WORDS or decimal is None:
        return _WORDS.get(word)
    if not all(_fits(cell, mark) for mark in decimal or POINT + COMMA):
        return None
    if decimal == UNKNOWN_MARK and (POINT in cell or COMMA in cell):
        return None
    plain = _without_spacing(cell).replace(POINT if decimal == COMMA else COMMA, "")
    return float(plain.replace(COMMA, POINT))


def is_number(text: str) -> bool:
    """Whether the text is a number, with a decimal point or a decimal comma."""
    return _fits(text, POINT) or _fits(text, COMMA)


def decimal_mark(texts: Iterable[str]) -> str:
    """The mark of the first number that can be read with just one: 1.5, say, but not 1.500."""
    for text in texts:
        if (POINT in text or COMMA in text) and _fits(text, POINT) != _fits(text, COMMA):
            return POINT if _fits(text, POINT) else COMMA
    return UNKNOWN_MARK


def _fits(text: str, decimal: str) -> bool:
    return bool(_SPELLINGS[decimal].fullmatch(_without_spacing(text)))


def _without_spacing(text: str) -> str:
    return _SPACING.sub("", text.replace("−", "-"))
