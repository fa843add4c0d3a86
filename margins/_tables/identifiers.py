"""Columns that only tell the rows apart. They say nothing of a new row, and may be private."""

import re

import numpy as np

from margins._tables.categories import MISSING, Categories
from margins._tables.table import Kind, Table

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_COUNTER = re.compile(r"index|idx|level_0|row[ _]?(nr|no|num|number|names?)?|#", re.IGNORECASE)
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid))|.*[a-z]I[dD]")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_LEAST_ROWS = 10  # fewer may all differ by chance
_NEARLY_ALL = 0.9
_MANY = 20  # different values, above which a column may be identifiers though they repeat
_RARE = 5  # rows of one value, or one in a hundred if that is more


def why_no_data(table: Table, j: int) -> str | None:
    """What a column of numbers or of text holds, if that is plainly nothing to learn from."""
    name = table.names[j] if table.names else ""
    if _SAVED_INDEX.fullmatch(name):
        return "a saved index"
    if table.matrix is None and table.column(j).kind == Kind.TEXT:
        return _of_text(Categories.of(table.column(j)), alone=table.shape[1] == 1)
    if len(table) < _LEAST_ROWS or not (_ID.fullmatch(name) or _COUNTER.fullmatch(name)):
        return None
    values = np.unique(table.column(j).numbers[0])
    if len(values) < len(table) or not (values == np.floor(values)).all():
        return None
    counts_rows = values[0] in (0, 1) and values[-1] - values[0] == len(table) - 1
    return "identifiers" if _ID.fullmatch(name) else "row numbers" if counts_rows else None


def _of_text(found: Categories, alone: bool) -> str | None:
    counts = np.bincount(found.codes)[[name != MISSING for name in found.names]]
    distinct, rows = len(counts), counts.sum()
    if 2 * sum(map(bool, map(_ADDRESS.fullmatch, found.names))) > distinct:
        return "e-mail addresses"
    unique = distinct >= _LEAST_ROWS and distinct >= _NEARLY_ALL * rows and not alone
    rare = distinct > _MANY and 2 * distinct > rows and counts.max() <= max(_RARE, rows / 100)
    return "identifiers, as hardly a value repeats" if unique or rare else None
