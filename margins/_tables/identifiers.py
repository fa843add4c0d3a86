"""Columns that only tell the rows apart. They say nothing of a new row, and may be private."""

import re
from collections.abc import Sequence

import numpy as np

from margins._base.errors import InputError
from margins._tables.categories import MISSING, Categories
from margins._tables.cells import is_number
from margins._tables.table import Kind, Table
from margins._tables.words import ADDRESS

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_COUNTER = re.compile(r"index|idx|level_0|row[ _]?(nr|no|num|number|names?)?|#", re.IGNORECASE)
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid))|.*[a-z]I[dD]")
_NAME_WORDS = 6  # the most that a name and an address have together
_LEAST_ROWS = 10  # fewer may all differ by chance
_NEARLY_ALL = 0.9
_MANY = 20  # different values, above which a column may be identifiers though they repeat
_MOST = 0.7  # of the rows, that then have a value of their own


def why_no_data(table: Table, j: int) -> str | None:
    """What a column holds, if that is plainly nothing to learn from."""
    name = table.names[j] if table.names else ""
    if _SAVED_INDEX.fullmatch(name):
        return "a saved index"
    if table.matrix is None and table.column(j).kind in (Kind.TEXT, Kind.CATEGORY):
        return _of_text(table, j, bool(_ID.fullmatch(name)))
    if len(table) < _LEAST_ROWS or not (_ID.fullmatch(name) or _COUNTER.fullmatch(name)):
        return None
    values = np.unique(table.column(j).numbers[0])
    if len(values) < len(table) or not (values == np.floor(values)).all():
        return None
    counts_rows = values[0] in (0, 1) and values[-1] - values[0] == len(table) - 1
    return "identifiers" if _ID.fullmatch(name) else "row numbers" if counts_rows else None


def are_addresses(texts: Sequence[str]) -> bool:
    """Whether most are an e-mail address, perhaps after a person's name."""
    found = sum(len(text.split()) <= _NAME_WORDS and bool(ADDRESS.search(text)) for text in texts)
    return 2 * found > len(texts)


def _of_text(table: Table, j: int, named_so: bool) -> str | None:
    found = Categories.of(table.column(j))
    texts = [name for name in found.names if name != MISSING]
    if are_addresses(texts):
        return "e-mail addresses"
    # The commonest value may be a placeholder, such as "unknown".
    counts = np.sort(np.bincount(found.codes)[[name != MISSING for name in found.names]])[:-1]
    distinct, rows = len(texts), counts.sum() + 1
    unique = distinct >= _LEAST_ROWS and distinct >= _NEARLY_ALL * rows and table.shape[1] > 1
    if table.column(j).kind != Kind.TEXT or not (unique or distinct > max(_MANY, _MOST * rows)):
        return None
    plain = [text for text in texts if is_number(text) and not re.match(r"0\d", text)]
    if not named_so and len(plain) >= distinct - 1:
        raise InputError(
            f"{table.title(j)} is declared as text, but holds numbers that seldom repeat, such as "
            f"{plain[0]!r}. Convert it to numbers if it is a quantity, leave it out if they are "
            f"identifiers, or name it in {table.option('categorical')}."
        )
    return "identifiers, as hardly a value repeats"
