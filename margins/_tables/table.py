"""The typed table that every source of rows becomes. It needs nothing but NumPy."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Mask, Matrix, dense
from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._base.lazy import cached_property
from margins._tables.cells import number_of


class Kind(StrEnum):
    """What a column's source declares that it holds. The values are for messages."""

    NUMBER = "numbers"
    DATE = "dates"
    SPAN = "spans of time"
    CATEGORY = "categories"
    TEXT = "text"
    UNTYPED = "values of no declared type"
    NESTED = "lists or records"


@dataclass(frozen=True, eq=False)
class Column:
    """A NumPy array of numbers or times, or else distinct cells and a code for each row.

    NaN, NaT and the cell None are missing values. A cell that repeats is thus read only once.
    """

    kind: Kind
    values: Labels
    codes: Indices | None = None
    decimal: str | None = None
    """For text from a file, its decimal mark."""

    @staticmethod
    def of_cells(cells: Sequence[Any], kind: Kind | None = None) -> "Column":
        """A column of Python objects. With no `kind`, it is the one that all of them have."""
        if kind is None and set(map(type, cells)) - {type(None)} == {float}:
            return Column(Kind.NUMBER, np.array(cells, np.float64))
        try:
            distinct, codes = _factorized(cells)
        except TypeError:  # they cannot be hashed
            return Column(Kind.NESTED, np.fromiter(cells, object), np.arange(len(cells)))
        if set(map(type, distinct)) != {str}:
            distinct, merged = _factorized([None if _is_missing(c) else c for c in distinct])
            codes = merged[codes]
        kinds = set(map(_kind_of_type, set(map(type, distinct)) - {type(None)}))
        if kind is None or Kind.NESTED in kinds:
            mixed = Kind.NESTED if Kind.NESTED in kinds else Kind.UNTYPED
            kind = kinds.pop() if len(kinds) == 1 else mixed
        return Column(kind, np.fromiter(distinct, object), codes)

    @staticmethod
    def of_codes(cells: Sequence[Any], codes: Indices, kind: Kind | None = None) -> "Column":
        """The column whose i-th row holds `cells[codes[i]]`, or nothing where the code is −1."""
        return Column.of_cells([*cells, None], kind)[codes]

    def recoded(self, cells: Sequence[Any], codes: Indices, kind: Kind | None = None) -> "Column":
        """`of_codes`, for cells from the same file."""
        return replace(Column.of_codes(cells, codes, kind or self.kind), decimal=self.decimal)

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __getitem__(self, rows: Any) -> "Column":
        if self.codes is None:
            return replace(self, values=self.values[rows])
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        return replace(self, values=self.values[used], codes=(np.cumsum(used) - 1)[codes])

    @cached_property
    def distinct(self) -> tuple[list[Any], Indices]:
        """The different cells, with None for a missing one, and each row's position among them."""
        if self.codes is not None:
            return self.values.tolist(), self.codes
        values, codes = np.unique(self.values, return_inverse=True)
        cells = list(values) if values.dtype.kind in "mM" else values.tolist()
        return [None if _is_missing(cell) else cell for cell in cells], codes

    @property
    def cells(self) -> Labels:
        """The cell of each row."""
        return self.values if self.codes is None else self.values[self.codes]

    @property
    def missing(self) -> Mask:
        """Which rows have no value."""
        if self.codes is None:
            return np.asarray(self.values != self.values)
        return np.array([cell is None for cell in self.values], bool)[self.codes]

    @cached_property
    def numbers(self) -> tuple[Floats, Mask]:
        """Each row as a number or NaN, and which rows hold something that is no number."""
        if self.kind in (Kind.DATE, Kind.SPAN, Kind.NESTED):
            return np.full(len(self), np.nan), ~self.missing
        if self.codes is None:
            return self.values.astype(np.float64), np.zeros(len(self), bool)
        found = [number_of(cell, self.decimal) for cell in self.values]
        unreadable = np.array([number is None for number in found], bool)
        largest = inputs.LARGEST_VALUE  # a Python integer may overflow float64
        values = np.array([math.inf if x and abs(x) > largest else x for x in found], np.float64)
        return values[self.codes], unreadable[self.codes]


def _factorized(cells: Sequence[Any]) -> tuple[list[Any], Indices]:
    places = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _kind_of_type(kind: type) -> Kind:
    if issubclass(kind, timedelta | time | np.timedelta64):  # a time of day counts from midnight
        return Kind.SPAN
    if issubclass(kind, numbers.Real | Decimal | np.bool_):
        return Kind.NUMBER
    if issubclass(kind, date | np.datetime64) or hasattr(kind, "to_timestamp"):  # pandas's period
        return Kind.DATE
    return Kind.NESTED if issubclass(kind, tuple | frozenset) else Kind.TEXT


def joined_columns(parts: Sequence[Column]) -> Column | None:
    """The rows of each in turn. None if their kinds clash; a part with no value has any kind."""
    kinds = {part.kind for part in parts if not part.missing.all()} or {parts[0].kind}
    if len(kinds := {Kind.CATEGORY} if kinds == {Kind.CATEGORY, Kind.TEXT} else kinds) > 1:
        return None
    if all(part.codes is None and part.kind in kinds for part in parts):
        return Column(kinds.pop(), np.concatenate([part.values for part in parts]))
    cells, codes = list[Any](), []
    for own_cells, own_codes in (part.distinct for part in parts):
        codes.append(own_codes + len(cells))
        cells += own_cells
    return parts[0].recoded(cells, np.concatenate(codes), kinds.pop())


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns, and what a message needs to point at one of their cells."""

    content: tuple[Column, ...] | Matrix
    """The columns. Numbers alone stay one dense or sparse matrix, however wide."""
    names: tuple[str, ...] | None = None
    file: str | None = None
    lines: Indices | None = None
    """The number that each row has in the file."""
    skipped: tuple[int, ...] = ()
    """The lines below the first row that are no row, such as empty ones and remarks."""
    notes: tuple[str, ...] = ()
    """What reading the file left out."""
    unit: str = "line"
    """The word for what `lines` count, in a message."""

    ndim = 2

    @property
    def matrix(self) -> Matrix | None:
        return None if isinstance(self.content, tuple) else self.content

    @property
    def column_names(self) -> list[str]:
        """The names as a list, which is how an Arrow table gives them."""
        return list(self.names or ())

    @property
    def shape(self) -> tuple[int, int]:
        if self.matrix is not None:
            return self.matrix.shape[0], self.matrix.shape[1]
        return len(self.content[0]) if self.content else 0, len(self.content)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        if self.matrix is not None:
            return replace(self, content=self.matrix[rows], lines=lines)
        return replace(self, content=tuple(column[rows] for column in self.content), lines=lines)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Labels:
        if self.matrix is not None:
            return np.array(dense(self.matrix), dtype)
        cells = [
            c.cells if c.values.dtype.kind in "biuf" else np.fromiter(c.cells, object)
            for c in self.content
        ]
        return np.array(np.column_stack(cells), dtype)

    def column(self, j: int) -> Column:
        if self.matrix is not None:
            return Column(Kind.NUMBER, dense(self.matrix[:, [j]]).ravel())
        column: Column = self.content[j]
        return column

    def with_column(self, j: int, column: Column) -> "Table":
        """With another j-th column, in a table that is no matrix."""
        return replace(self, content=(*self.content[:j], column, *self.content[j + 1 :]))

    def columns_at(self, positions: Iterable[int]) -> "Table":
        """The table of these columns, in this order."""
        chosen = list(positions)
        names = None if self.names is None else tuple(self.names[j] for j in chosen)
        if self.matrix is not None:
            return replace(self, content=self.matrix[:, chosen], names=names)
        return replace(self, content=tuple(self.content[j] for j in chosen), names=names)

    def without_columns(self, positions: Sequence[int]) -> "Table":
        others = np.delete(np.arange(self.shape[1]), list(positions))
        return self.columns_at(others.tolist()) if len(positions) else self

    def renamed(self, names: tuple[str, ...] | None) -> "Table":
        return replace(self, names=names)

    def select(self, names: Iterable[str]) -> "Table":
        """The table of the columns that have these names."""
        position = {name: j for j, name in enumerate(self.column_names)}
        return self.columns_at(position[name] for name in names)

    def require_single_values(self) -> None:
        for j, column in enumerate(self.content if self.matrix is None else ()):
            if column.kind == Kind.NESTED:
                raise InputError(
                    f"{self.title(j)}{f' of {self.file}' if self.file else ''} holds lists or "
                    "records. Give each value a column of its own, or leave the column out."
                )

    def title(self, j: int) -> str:
        """What a message calls a column."""
        return title(j, self.names)

    def place(self, row: int) -> str:
        """What a message calls a row."""
        return (
            f"row {row}" if self.lines is None else f"{self.unit} {self.lines[row]} of {self.file}"
        )

    def places(self, rows: Indices) -> str:
        """What a message calls several rows of a file."""
        assert self.lines is not None
        return (
            f"{self.unit}{'s' * (len(rows) > 1)} {listed(self.lines[rows].tolist())} of {self.file}"
        )

    def option(self, name: str) -> str:
        """An argument, as this table's user would write it: the commands alone read files."""
        return f"{name}=" if self.file is None else f"--{name.replace('_', '-')}"

    def refusal(self, j: int, row: int, reason: str) -> InputError:
        """The error that a cell is not as it should be."""
        cell = repr(cell) if isinstance(cell := self.column(j).cells[row], str) else str(cell)
        shown = cell if len(cell) <= 40 else cell[:40] + "…"
        return InputError(f"{self.title(j)} has {shown} in {self.place(row)}, {reason}")


def title(position: int, names: Sequence[str] | None) -> str:
    """What a message calls a column."""
    return f"column {names[position]!r}" if names else f"column {position}"
