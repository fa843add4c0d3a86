"""The type of a column that declares none, as in CSV. Training guesses here, and nowhere else."""

import re
from collections import Counter
from typing import Any

import numpy as np

from margins._tables.categories import category_of, normalised
from margins._tables.cells import UNKNOWN_MARK, is_gap, is_number, text_of
from margins._tables.table import Column, Kind, Table

FEW_VALUES = 8
"""So few different values may well be categories, whatever they look like."""

_MARKERS = ("na", "n/a", "#n/a", "nan", "null", "<na>", "nat")  # of a gap among words
_PADDED, _LONG = re.compile(r"0\d+"), re.compile(r"\d{16,}")
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]")
_VERSION = re.compile(r"\d+\.[1-9]?\d")
_WITH_UNIT = re.compile(  # as in $5, (3), 12 miles, USD 5 and 1/2
    r"\(?[-+]?(?:[^\w\s#]+ ?|[A-Z]{3} )?[-+]?\d[\d.,]*[^\d:]{0,15}|[-+]?\d+/\d+"
)
_MOST_CODES = 50  # a column with more different numbers is a quantity, however they are spelled
_MOST_POSTCODES = 1000  # unless they are padded and repeat, up to here
_MANY = 20  # different values that have a unit, above which they are no bands or sizes
_MOSTLY = 0.8  # a column with this share of numbers is meant to hold nothing else
_SHORT = 2  # characters, up to which "Aa" and "AA" are different codes, and 07 is an hour


def typed(table: Table, j: int, *, labels: bool = False) -> tuple[Table, list[str]]:
    """The table with its j-th column as numbers or as text, and notes on what was done to it.

    `labels` says that it is the target. A column that has a type stays as it is.
    """
    if (column := table.column(j)).kind != Kind.UNTYPED:
        return table, []
    values, unreadable = column.numbers
    texts = [text_of(cell) for cell in column.distinct[0] if isinstance(cell, str | bytes)]
    require_decimal_mark(table, j)
    if unreadable.any() or (labels and {"true", "false", "none"} & set(map(str.lower, texts))):
        return _as_text(table, j, labels)
    if _are_codes(texts, values, labels):
        note = (
            f"Took {table.title(j)} as codes (categories), since as numbers they would lose digits."
        )
        return _as_text(table, j, labels)[0], [note]
    _refuse_versions(table, j, texts)
    return table.with_column(j, Column(Kind.NUMBER, values)), []


def require_decimal_mark(table: Table, j: int) -> None:
    """Refuse numbers such as 1.234 in a file that does not show what marks its decimals."""
    if (column := table.column(j)).decimal != UNKNOWN_MARK:
        return
    if (odd := column.numbers[1]).any() and all(map(is_number, column[odd].distinct[0])):
        reason = "where the mark may be for decimals or for thousands. Name the decimal mark, with "
        raise table.refusal(j, int(odd.argmax()), f"{reason}--decimal . or --decimal ,")


def refuse_stray_entries(table: Table, j: int, least: int = FEW_VALUES) -> None:
    """Refuse a column of more than `least` values that is a quantity but for a few entries."""
    column = table.column(j)
    cells, codes = column.distinct
    odd = np.zeros(len(cells), bool)
    odd[codes[column.numbers[1]]] = True
    count = sum(not is_gap(cell) for cell in cells)
    words = sum(not _WITH_UNIT.fullmatch(text_of(cells[k])) for k in np.flatnonzero(odd))
    bands = 2 * odd.sum() > count and count <= min(_MANY, len(codes) / 2)  # such as "10+ years"
    if count > least and odd.any() and words <= (1 - _MOSTLY) * count and not bands:
        raise table.refusal(
            j,
            int(odd[codes].argmax()),
            "which is not a plain number. Write numbers as in 1234.5, with no units, and leave a "
            f"missing one empty; or name the column in {table.option('categorical')}.",
        )


def _are_codes(texts: list[str], values: Any, labels: bool) -> bool:
    """Whether these numbers are names, such as 007, that their spelling tells apart.

    Padding alone does not show that: hours have it, and so have amounts in a fixed width.
    """
    digits = [text for text in texts if not is_gap(text)]
    odd = [text for text in digits if _PADDED.fullmatch(text) or _LONG.fullmatch(text)]
    if not odd or not all(map(str.isdecimal, digits)):
        return False
    merged = len(np.unique(values[values == values])) < len(digits)
    few = len(digits) <= max(_MOST_CODES, min(len(values) / 2, _MOST_POSTCODES))
    return merged or (few and (labels or max(map(len, digits)) > _SHORT))


def _refuse_versions(table: Table, j: int, texts: list[str]) -> None:
    if len(texts) > _MOST_CODES or not all(_VERSION.fullmatch(t) or is_gap(t) for t in texts):
        return
    for text in texts:
        if text.endswith("0") and text[:-1] in texts:
            raise table.refusal(
                j,
                table.column(j).cells.tolist().index(text),
                f"and also {text[:-1]!r}. If they are one number, write it one way. If they are "
                f"codes, name the column in {table.option('categorical')}.",
            )


def _as_text(table: Table, j: int, labels: bool) -> tuple[Table, list[str]]:
    """With None for each gap, and the commonest spelling for words that look alike."""
    cells, codes = (column := table.column(j)).distinct
    texts = [cell if type(cell) is str else category_of(cell) for cell in cells]
    gaps = {"", "?"} | _gap_markers(table, j, texts, labels)
    usual: dict[str, str] = {}
    alike = Counter(text.casefold() for text in texts)
    # Where case changes within a word, as in the genotype AaBb, it is part of the value.
    coded = any(alike[text.casefold()] > 1 and _INNER_CAPITAL.search(text) for text in texts)
    spelling = dict[str, str | None].fromkeys(texts)
    for k in np.argsort(-np.bincount(codes), kind="stable"):
        if (plain := text_of(text := texts[k])) not in gaps:
            is_word = not coded and (len(plain) > _SHORT or plain.lower() == "no")
            form = normalised(plain) if is_word else plain
            spelling[text] = usual.setdefault(form, text)
    merged = [(a, b) for a, b in spelling.items() if b and text_of(a) != text_of(b)]
    notes = [
        f"In {table.title(j)}, took {a!r} as {b!r}, and likewise merged all values that differ "
        f"only in letter case, character width or a final full stop. {table.option('categorical')} "
        "keeps them apart."
        for a, b in merged[:1]
    ]
    return table.with_column(
        j, column.recoded([*map(spelling.get, texts)], codes, Kind.TEXT)
    ), notes


def _gap_markers(table: Table, j: int, texts: list[str], labels: bool) -> set[str]:
    """The words, such as NA, that stand for a missing value in this column.

    Where it has two ways to mark a gap, they may mean different things, and each stays a value.
    """
    plain = set(map(text_of, texts))
    markers = {t for t in plain if t.lower() in _MARKERS or (t == "None" and not labels)}
    others = plain - markers - {"", "?"}
    capitals = all(t.isupper() and t.isalpha() and len(t) > 1 for t in others)
    if "NA" in markers and capitals and others and not others <= {"YES", "NO", "TRUE", "FALSE"}:
        if all(len(text) == 2 for text in others):  # as among countries
            return markers - {"NA"}
        if labels:
            raise table.refusal(
                j,
                list(map(text_of, table.column(j).cells)).index("NA"),
                "which could be a class or a missing value. Name the column in --categorical if "
                "it is a class, or else leave those cells empty.",
            )
    several = len(markers) > 1 or "" in plain
    return set() if several and not labels else markers
