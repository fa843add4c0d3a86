"""A table as its schema reads it: numbers that may have gaps, categories, and counts of words."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Matrix
from margins._base.errors import InputError, Report, warn
from margins._base.formatting import listed
from margins._tables import calendar, times
from margins._tables.categories import Categories
from margins._tables.guessing import require_decimal_mark
from margins._tables.schema import Schema
from margins._tables.table import Kind, Table, title
from margins._tables.words import Counts


@dataclass(frozen=True, eq=False)
class Columns:
    """The rows of X, with the numeric, the categorical and the text columns apart."""

    schema: Schema
    names: tuple[str, ...] | None
    numbers: Matrix
    """NaN marks a missing value. Times are here too, in days."""
    categories: tuple[Categories, ...]
    """Those of the categorical columns, then those of the schema's calendar."""
    texts: dict[int, Counts]
    """By where each text column stands."""

    @staticmethod
    def read(table: Table, schema: Schema) -> "Columns":
        """Read each column as the schema says, and refuse a cell that does not fit."""
        table.require_single_values()
        numeric = schema.numeric
        if table.matrix is not None and not schema.times:
            values = table.matrix if len(numeric) == schema.width else table.matrix[:, numeric]
        else:
            values = np.empty((len(table), len(numeric)))
            for k, j in enumerate(numeric.tolist()):
                values[:, k] = _quantities(table, j, schema.times.get(j))
        if (huge := _count(values, np.abs(entries(values)) > inputs.LARGEST_VALUE)).any():
            raise InputError(
                f"{table.title(numeric[huge.argmax()])} has infinity, or a value beyond "
                f"{inputs.LARGEST_VALUE:g}. Correct that value, or leave it empty."
            )
        categories = tuple(Categories.of(table.column(j)) for j in schema.categorical)
        for j, part in schema.calendar:
            categories += (calendar.categories(values[:, numeric.searchsorted(j)], part),)
        texts = {j: Counts.of(table.column(j), rule) for j, rule in schema.texts.items()}
        return Columns(schema, table.names, values, categories, texts)

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def __getitem__(self, rows: Indices) -> "Columns":
        categories = tuple(each._replace(codes=each.codes[rows]) for each in self.categories)
        texts = {j: counts[rows] for j, counts in self.texts.items()}
        return replace(self, numbers=self.numbers[rows], categories=categories, texts=texts)

    def title(self, position: int) -> str:
        """What a message calls this column of X."""
        return title(position, self.names)

    @property
    def gaps(self) -> Indices:
        """How many values are missing in each numeric column."""
        return _count(self.numbers, np.isnan(entries(self.numbers)))

    def report_gaps(self, counts: Indices, report: Report = warn) -> None:
        """Say that so many values of each numeric column were filled in, if any were."""
        numeric = self.schema.numeric
        if gaps := [f"{counts[k]} in {self.title(numeric[k])}" for k in np.flatnonzero(counts)]:
            report(
                f"missing numbers were filled with their column's training mean: {listed(gaps)}."
            )


def entries(X: Matrix) -> Floats:
    """The stored values of X, as a view."""
    return np.asarray(X.data if sparse.issparse(X) else X)


def _quantities(table: Table, j: int, time_format: str | None) -> Floats:
    if time_format is None and (column := table.column(j)).values.dtype.kind in "biuf":
        return column.values
    if time_format is None:
        require_decimal_mark(table, j)
        (values, unreadable), held = table.column(j).numbers, str(Kind.NUMBER)
    else:
        values, unreadable = times.read(table, j, time_format)
        kinds = {times.EITHER: "times", times.DATE: Kind.DATE, times.SPAN: Kind.SPAN}
        held = kinds.get(time_format, f"dates in the order {time_format}")
    if unreadable.any():
        reason = f"but held {held} in training. Correct that value, or leave it empty."
        raise table.refusal(j, int(unreadable.argmax()), reason)
    return values


def _count(X: Matrix, marked: Any) -> Indices:
    """For each column, how many of its `entries` are marked."""
    if sparse.issparse(X):
        return np.bincount(X.indices[marked], minlength=X.shape[1])
    return np.asarray(marked.sum(axis=0))
