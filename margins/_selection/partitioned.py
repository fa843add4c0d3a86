"""Fitting the preprocessing, and reading the target, from a table that comes in pieces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels
from margins._model.preprocessing import Preprocessing
from margins._problems.spread.rows import all_labels
from margins._selection.preparation import Range, fitted
from margins._tables.categories import Categories
from margins._tables.columns import Columns
from margins._tables.table import Column

_MOST_LABELS = 1000


@dataclass(frozen=True, eq=False)
class Profile:
    """What preprocessing and the choice of a task need to know of some rows."""

    rows: int
    extremes: Floats
    """Rows among which are each numeric column's least and greatest value."""
    sums: Floats
    known: Floats
    """How many values each of them has."""
    categories: tuple[frozenset[str], ...]
    labels: Labels | None
    """The target's distinct values, unless they are too many for classes."""
    counts: Any
    moments: tuple[float, float] | None
    """The target's mean and variance, if it is a number."""
    largest: float
    """The target's largest value, or else NaN."""

    @staticmethod
    def of(columns: Columns, y: Column) -> "Profile":
        X, (labels, codes) = columns.numbers, labels_in(y)
        few, numeric = len(labels) <= _MOST_LABELS, labels.dtype.kind in "iuf"
        return Profile(
            len(y),
            np.array([np.fmin.reduce(X), np.fmax.reduce(X)]),
            np.nansum(X, axis=0),
            np.sum(X == X, axis=0),
            tuple(frozenset(each.names) for each in columns.categories),
            labels if few else None,
            np.bincount(codes) if few else None,
            (labels[codes].mean(dtype=float), labels[codes].var(dtype=float)) if numeric else None,
            float(labels[-1]) if numeric else np.nan,
        )

    @staticmethod
    def joined(parts: Sequence["Profile"]) -> "Profile":
        rows, moments = np.array([part.rows for part in parts]), None
        if all(part.moments for part in parts):
            means, variances = np.transpose([part.moments or () for part in parts])
            mean = np.average(means, weights=rows)
            moments = mean, np.average(variances + (means - mean) ** 2, weights=rows)
        labels, counts = None, Counter[Any]()
        if len(found := [part.labels for part in parts if part.labels is not None]) == len(parts):
            labels = all_labels(found)
            for own, part in zip(found, parts, strict=True):
                counts.update(dict(zip(labels.searchsorted(own), part.counts, strict=True)))
        categories = zip(*(part.categories for part in parts), strict=True)
        return Profile(
            int(rows.sum()),
            np.vstack([part.extremes for part in parts]),
            np.sum([part.sums for part in parts], axis=0),
            np.sum([part.known for part in parts], axis=0),
            tuple(frozenset().union(*sets) for sets in categories),
            labels,
            np.array([counts[k] for k in range(len(counts))]),
            moments,
            max(part.largest for part in parts),
        )

    @property
    def has_totals(self) -> bool:
        """Whether in most numeric columns the largest value is the sum of all the others."""
        largest = np.append(np.fmax.reduce(self.extremes), self.largest)
        sums = np.append(self.sums, self.rows * self.moments[0] if self.moments else np.nan)
        used = np.abs(largest) > 1  # and so no flag that few rows have
        return bool(2 * np.isclose(2 * largest, sums, 1e-4, 0)[used].sum() > used.sum())

    def preprocessing(self, like: Columns, scale: Range) -> Preprocessing:
        """What all these rows would give in one table."""
        every = (Categories((*sorted(c),), np.arange(len(c)), True) for c in self.categories)
        columns = replace(like, numbers=self.extremes, categories=tuple(every))
        found = fitted(columns, np.ones(len(self.extremes)), scale)
        return replace(found, fill=self.sums / np.maximum(self.known, 1))


def labels_in(y: Column) -> tuple[Labels, Indices]:
    """`inputs.labels` of a column with no gap. Numbers that are all whole are integers."""
    labels, codes = inputs.labels(y.values, len(y.values))
    if labels.dtype.kind == "f" and np.abs(labels).max() < 2**53 and not (labels % 1).any():
        labels = labels.astype(np.int64)  # a gap had made them floats
    return labels, codes if y.codes is None else codes[y.codes]
