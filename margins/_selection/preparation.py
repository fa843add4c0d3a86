"""Fitting the preprocessing: each column's range, categories or words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Matrix, dense
from margins._base.errors import InputError
from margins._model.preprocessing import Preprocessing
from margins._model.tfidf import Vocabulary
from margins._tables.columns import Columns, entries
from margins._tables.schema import inferred, with_calendar
from margins._tables.table import Table
from margins._tables.words import Counts

Range = tuple[float, float] | None


def checked_scale(scale: Any) -> Range:
    """The range to scale to, or None to leave numbers as they are."""
    if scale is None:
        return None
    if not isinstance(scale, tuple | list | np.ndarray) or len(scale) != 2:
        raise InputError(
            f"scale is {scale!r}. Give a range such as (-1, 1), or None for no scaling."
        )
    low = inputs.number(scale[0], "the lower end of scale")
    return low, inputs.number(scale[1], "the upper end of scale", above=low)


def read_columns(
    table: Table,
    categorical: Any = None,
    text: Any = None,
    date_format: Any = None,
    calendar: bool = False,
) -> tuple[Columns, list[str]]:
    """The training rows as their schema reads them, and notes on what that was."""
    table, schema, notes = inferred(table, categorical, text, date_format)
    columns = Columns.read(table, with_calendar(table, schema) if calendar else schema)
    for j, counts in columns.texts.items():
        if not len(counts.words):
            raise InputError(
                f"{table.title(j)} has no word of two letters or more, so it cannot be used as "
                f"free text. Leave it out, or name it in {table.option('categorical')}."
            )
    return columns, notes


@dataclass(frozen=True, eq=False)
class Statistics:
    """What scaling and encoding need to know of some rows. Those of partitions add up."""

    low: Floats
    high: Floats
    """Each numeric column's least and greatest value; NaN where it has none."""
    sums: Floats
    known: Floats
    """The weighted sum of its values, and the weight of the rows that have one."""
    categories: tuple[frozenset[str], ...]

    @staticmethod
    def of(columns: Columns, weights: Floats) -> "Statistics":
        """Of training rows, whose weights are all positive."""
        X: Any = columns.numbers if columns.numbers.shape[1] else dense(columns.numbers)
        if sparse.issparse(X):
            low, high = dense(X.nanmin(axis=0)).ravel(), dense(X.nanmax(axis=0)).ravel()
        else:
            low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        values, gaps = X.copy(), X.copy()
        entries(gaps)[...] = np.isnan(entries(X))
        np.nan_to_num(entries(values), copy=False)
        met = (frozenset(c.names[k] for k in np.unique(c.codes)) for c in columns.categories)
        return Statistics(low, high, weights @ values, weights.sum() - weights @ gaps, tuple(met))

    def __add__(self, other: "Statistics") -> "Statistics":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        categories = tuple(map(frozenset.union, self.categories, other.categories))
        return Statistics(low, high, self.sums + other.sums, self.known + other.known, categories)


def preprocessing_for(columns: Columns, statistics: Statistics, scale: Range) -> Preprocessing:
    """The preprocessing for columns that have these statistics."""
    schema, categories = columns.schema, tuple(tuple(sorted(c)) for c in statistics.categories)
    return Preprocessing(
        np.array(schema.categorical, np.intp),
        categories,
        *_scaling(columns.numbers, statistics, scale),
        vocabularies=tuple(_vocabulary(j, c, schema.texts[j]) for j, c in columns.texts.items()),
        times=tuple(schema.times),
        spelled=bool(categories),
        time_formats=tuple(schema.times.values()),
        left_out=schema.left_out,
        decimal_comma=schema.decimal_comma,
        calendar=tuple(j for j, _ in schema.calendar),
        calendar_parts=tuple(part for _, part in schema.calendar),
    )


def _vocabulary(column: int, counts: Counts, rule: str) -> Vocabulary:
    from sklearn.feature_extraction.text import TfidfTransformer

    met = np.unique(counts.matrix.indices)
    idf = TfidfTransformer().fit(counts.matrix[:, met]).idf_ if met.size else np.empty(0)
    return Vocabulary(column, tuple(counts.words[met]), idf, rule)


def _scaling(X: Matrix, statistics: Statistics, scale: Range) -> tuple[Floats, Floats, Floats]:
    """The fill, the origin and the factor of each numeric column."""
    low, high = np.nan_to_num(statistics.low), np.nan_to_num(statistics.high)
    fill = np.clip(statistics.sums / np.maximum(statistics.known, 1e-300), low, high)
    origin, factor = np.zeros(len(fill)), np.ones(len(fill))
    if scale is not None:
        varies = high - low > (scale[1] - scale[0]) / inputs.LARGEST_VALUE
        factor = np.divide(scale[1] - scale[0], high - low, out=np.zeros_like(low), where=varies)
        # Moving a column that is mostly 0 would fill it in. Left in place it has the same span,
        # and neither an RBF kernel nor a hyperplane with an intercept can tell the difference.
        if sparse.issparse(X):
            varies &= 2 * np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0]
        origin[varies] = low[varies] - scale[0] / factor[varies]
    return fill, origin, factor
