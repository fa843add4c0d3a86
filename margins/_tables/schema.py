"""What each column is to a model: a number, a time, a category, free text, or nothing."""

import re
from bisect import bisect
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from margins._base.arrays import Indices
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._tables import calendar, guessing, times, words
from margins._tables.categories import MISSING, Categories
from margins._tables.cells import COMMA, is_gap
from margins._tables.identifiers import are_addresses, why_no_data
from margins._tables.table import Kind, Table

MOST_CATEGORIES = 1000
"""The limit for a column that `categorical` does not name."""

_FEW_CATEGORIES = 20  # up to here, any column that is declared as text passes for categories
_FEW_TEXTS = 10  # fewer different values than this are categories, however long
_PHRASE = 3  # words in a cell, on average, that make free text of a column that seldom repeats
_SENTENCE = 7  # and of any column
_UNSPACED_WORD = 2  # characters, in a script without spaces
_SPOKEN = re.compile(r"(?<!\S)\W*[^\W\d]")

_NUMBER, _CATEGORY, _TEXT, _LEFT_OUT = "number", "category", "text", "left out"


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read the columns that a model uses, by position. All the others hold numbers."""

    width: int
    categorical: tuple[int, ...] = ()
    texts: dict[int, str] = field(default_factory=dict)
    """The rule for the words of each."""
    times: dict[int, str] = field(default_factory=dict)
    """The format of each. They count as numbers, in days."""
    left_out: tuple[int, ...] = ()
    """Where the training table had further columns, which are no data."""
    decimal_comma: bool = False
    """Whether the training file had them, which settles a number such as 1,125 in a new one."""
    calendar: tuple[tuple[int, str], ...] = ()
    """(A column of dates, a part such as "weekday") for each further set of categories."""

    @cached_property
    def numeric(self) -> Indices:
        """The positions of the columns of numbers and of times."""
        return np.delete(np.arange(self.width), [*self.categorical, *self.texts])


def inferred(
    table: Table, categorical: Any = None, text: Any = None, date_format: Any = None
) -> tuple[Table, Schema, list[str]]:
    """The columns to use, each with a type; their schema; and notes on what was decided."""
    roles = dict.fromkeys(positions(table, categorical, "categorical"), _CATEGORY)
    for j in positions(table, text, "text"):
        if roles.setdefault(j, _TEXT) != _TEXT:
            raise InputError(f"{table.title(j)} is both categorical and text. Choose one.")
    date_format, notes = times.checked_format(date_format), list[str]()
    table.require_single_values()
    decimal_comma = table.matrix is None and any(c.decimal == COMMA for c in table.content)
    for j in range(table.shape[1] if table.names or table.matrix is None else 0):
        if j in roles:
            continue
        if table.matrix is not None:
            roles[j] = _unless_no_data(table, j, _NUMBER, notes)
        elif format := _time_format(table, j, date_format):
            roles[j] = format
            notes.append(f"Took {table.title(j)} as times, counted in days.")
        else:
            declared = table.column(j).kind != Kind.UNTYPED
            table, remarks = guessing.typed(table, j)
            roles[j] = _role(table, j, declared, remarks)
            notes += remarks[-1:] if roles[j] in (_TEXT, _LEFT_OUT) else remarks
    left_out = tuple(j for j in sorted(roles) if roles[j] == _LEFT_OUT)
    if len(left_out) == table.shape[1]:
        raise InputError(f"no column is left to learn from. {' '.join(notes)}")
    roles = {j - bisect(left_out, j): roles[j] for j in sorted(roles.keys() - left_out)}
    formats = {j: role for j, role in roles.items() if role not in (_NUMBER, _CATEGORY, _TEXT)}
    if date_format and not formats:
        raise InputError(
            f"no column holds dates in the format {date_format!r}. Correct it, or leave it out."
        )
    schema = Schema(
        table.shape[1] - len(left_out),
        tuple(j for j, role in roles.items() if role == _CATEGORY),
        {j: words.UNICODE for j, role in roles.items() if role == _TEXT},
        formats,
        left_out,
        decimal_comma,
    )
    return table.without_columns(left_out), schema, notes


def with_calendar(table: Table, schema: Schema) -> Schema:
    """The schema in which each column of dates also gives its weekday, month and hour."""
    dates = {j: format for j, format in schema.times.items() if format != times.SPAN}
    if not dates:
        raise InputError(
            f"{table.option('calendar').rstrip('=')} needs a column of dates, and there is none. "
            f"Leave it out, or say how the dates are spelled with {table.option('date_format')}."
        )
    days = {j: times.read(table, j, format)[0] for j, format in dates.items()}
    return replace(schema, calendar=tuple((j, p) for j in days for p in calendar.parts_of(days[j])))


def positions(table: Table, given: Any, argument: str) -> list[int]:
    """The columns that an argument names, by name or by position."""
    names, width, found = table.names or (), table.shape[1], []
    for column in [] if given is None else np.array(given, dtype=object, ndmin=1).ravel():
        whole = isinstance(column, int | np.integer) and not isinstance(column, bool)
        if whole and 0 <= column < width:
            if str(column) in names and names[column] != str(column):
                raise InputError(
                    f"{argument} has {column}, which is one column's name and another's position. "
                    f"Write the name as text: '{column}' or {names[column]!r}."
                )
            found.append(int(column))
        elif str(column) in names:
            found.append(names.index(str(column)))
        else:
            raise InputError(
                f"{argument} names {column!r}, which is no column of X. Give a list of a data "
                f"frame's column names, or of positions from 0 to {width - 1}."
            )
    return found


def _time_format(table: Table, j: int, date_format: str | None) -> str | None:
    """The column's format if it holds times, or else None. A stray entry in it is refused."""
    if table.column(j).kind in (Kind.NUMBER, Kind.CATEGORY):
        return None
    if (format := times.format_of(table, j, date_format)) is None:
        return None
    days, unreadable = times.read(table, j, format)
    times.require_century(table, j, days)
    if unreadable.any():
        raise table.refusal(
            j,
            int(unreadable.argmax()),
            "but its other cells are dates or spans of time. Correct it or leave it empty, or name "
            f"the column in {table.option('categorical')}.",
        )
    return format


def _role(table: Table, j: int, declared: bool, notes: list[str]) -> str:
    """The role of a typed column that holds no times. Any remark is added to `notes`."""
    if (kind := table.column(j).kind) != Kind.TEXT:
        return _unless_no_data(table, j, _CATEGORY if kind == Kind.CATEGORY else _NUMBER, notes)
    found = Categories.of(table.column(j))
    filled = [name for name in found.names if name != MISSING]
    if _is_prose(filled, int(np.sum(np.array(found.names, object)[found.codes] != MISSING))):
        notes.append(f"Took {table.title(j)} as free text, with a feature for each word.")
        return _TEXT
    if declared and _is_quantity(table, j, filled):
        notes.append(f"Took {table.title(j)} as numbers, with its other cells as missing values.")
        return _NUMBER
    guessing.refuse_stray_entries(table, j, _FEW_CATEGORIES if declared else guessing.FEW_VALUES)
    if (role := _unless_no_data(table, j, _CATEGORY, notes)) == _CATEGORY:
        require_few_categories(table, j, len(found.names))
    return role


def _unless_no_data(table: Table, j: int, role: str, notes: list[str]) -> str:
    if not (reason := why_no_data(table, j)):
        return role
    keeps = f"Naming it in {table.option('categorical')} or {table.option('text')} keeps it"
    notes.append(f"Left out {table.title(j)}, which holds {reason}. {keeps}.")
    return _LEFT_OUT


def _is_prose(distinct: list[str], rows: int) -> bool:
    """Whether the cells have several words each, and seldom repeat."""
    if len(distinct) < _FEW_TEXTS or are_addresses(distinct):
        return False
    whole = " ".join(distinct)
    unspaced = sum(whole.count(c) for c in set(whole) if not c.isascii() and words.is_unspaced(c))
    each = max(len(_SPOKEN.findall(whole)), unspaced / _UNSPACED_WORD) / len(distinct)
    varied = 2 * len(distinct) > rows or len(distinct) > MOST_CATEGORIES
    return each >= (_PHRASE if varied else _SENTENCE)


def _is_quantity(table: Table, j: int, distinct: list[str]) -> bool:
    """Whether declared text is many numbers with a marker such as "?", as `read_csv` leaves them.

    Without a marker nothing shows that the type is an accident, so it is believed.
    """
    column = table.column(j)
    numbers = [text for text in distinct if not is_gap(text)]
    if len(numbers) <= _FEW_CATEGORIES or column.numbers[1].any():
        return False
    if any(re.match(r"0\d", text) for text in numbers):
        return False
    return any(cell and cell.strip() in ("", "?") for cell in column.distinct[0])


def require_few_categories(table: Table, j: int, count: int) -> None:
    if count > MOST_CATEGORIES:
        raise InputError(
            f"{table.title(j)} has at least {count:,} different values, and the limit is "
            f"{MOST_CATEGORIES:,} categories. Leave it out, or name it in "
            f"{table.option('categorical')} or {table.option('text')}."
        )
