"""The checked data of a problem: rows, column names, targets and weights."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Matrix, dense, frozen, stack
from margins._base.errors import InputError
from margins._distributed.gathering import gathered
from margins._kernels.matrices import symmetric_part
from margins._model.model import Heading, checked_rows
from margins._tables.sources import with_named_columns


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Read-only data that is checked once. A learner takes a dataset in place of X.

    Each `with_…` checks one more part, unless it is given the very array that is held already.
    """

    X: Matrix
    square: bool
    """Whether X is a precomputed Gram matrix, so that a row is also a column."""
    heading: Heading
    y: Any = None
    classes: Any = None
    """Where y holds labels, the distinct ones in increasing order."""
    codes: Any = None
    """Each row's position among `classes`."""
    sample_weight: Floats | None = None
    originals: dict[str, Any] = field(default_factory=dict)
    """Arrays as they were given, where they held fractions that float64 would round."""
    origin: Indices | None = None
    """For a subset, the number that each row has in the whole."""

    @staticmethod
    def of(X: Any, *, square: bool) -> "Dataset":
        """The checked rows."""
        if isinstance(X, Dataset):
            if X.square == square:
                return X
            X = X.given("X")
        X = with_named_columns(*gathered(X))
        plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.c_contiguous
        if square and plain and X.size and X.shape == X.shape[:1] * 2:  # one pass checks all of it
            return Dataset(symmetric_part(X), square, Heading())
        rows, heading = inputs.matrix(X, copy=not square), Heading.of(X)
        if square:
            if rows.shape[0] != rows.shape[1]:
                raise InputError(
                    f"with Precomputed, X is the Gram matrix and must be square, but it has shape "
                    f"{rows.shape}. Pass kernel(X, X), or use another kernel."
                )
            rows, heading = symmetric_part(dense(rows)), Heading()
        return Dataset(rows, square, heading)._holding("X", X, rows)

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: frozen(value) for name, value in state.items()})

    def with_labels(self, y: Any) -> "Dataset":
        """With a class for each row."""
        if y is self.y and self.classes is not None:
            return self
        classes, codes = inputs.labels(y, len(self))
        return replace(self, y=frozen(classes[codes]), classes=classes, codes=frozen(codes))

    def with_values(self, y: Any) -> "Dataset":
        """With a number to fit for each row."""
        if y is self.y and y is not None and self.classes is None:
            return self
        return self._holding("y", y, inputs.vector(y, "y", len(self)))

    def with_weights(self, sample_weight: Any) -> "Dataset":
        """With a weight for each row, or with none."""
        if sample_weight is self.sample_weight:
            return self
        checked = None if sample_weight is None else inputs.weights(sample_weight, len(self))
        return self._holding("sample_weight", sample_weight, checked)

    def weights(self, class_weight: Any = None) -> Floats:
        """Each row's sample weight, times the weight of its class."""
        weights = inputs.weights(self.sample_weight, len(self))
        if class_weight is None:
            return weights
        factors = inputs.class_factors(class_weight, self.classes, self.codes, weights)
        return frozen(np.asarray(weights * factors[self.codes]))

    def given(self, name: str) -> Any:
        """X, y or sample_weight, with any fractions as they were given."""
        return self.originals.get(name, getattr(self, name))

    def subset(self, rows: Indices) -> "Dataset":
        """These rows, with no further check. A class that has none of them is forgotten."""

        def taken(name: str, values: Any) -> Any:
            return frozen(values[np.ix_(rows, rows) if self.square and name == "X" else rows])

        held = [name for name in ("X", "y", "sample_weight") if getattr(self, name) is not None]
        parts = {name: taken(name, getattr(self, name)) for name in held}
        if self.classes is not None:
            present, codes = np.unique(self.codes[rows], return_inverse=True)
            parts.update(classes=frozen(self.classes[present]), codes=frozen(codes))
        originals = {name: taken(name, values) for name, values in self.originals.items()}
        return replace(self, originals=originals, origin=rows, **parts)

    def without(self, rows: Any) -> "Dataset":
        """The other rows, numbered afresh. `rows` is whatever indexes an array, or a set."""
        kept = np.ones(len(self), dtype=bool)
        try:
            kept[list(rows) if isinstance(rows, set | frozenset | tuple) else rows] = False
        except (IndexError, TypeError, ValueError):
            rows = None
        if rows is None:
            raise InputError(
                f"rows must be whole numbers from 0 to {len(self) - 1}, or a mask of that many "
                "True and False. Give the positions of the rows to leave out."
            )
        if not kept.any():
            raise InputError("without these rows none is left. Keep at least one.")
        return replace(self.subset(np.flatnonzero(kept)), origin=None)

    def extended(self, X: Any, y: Any, sample_weight: Any) -> "Dataset":
        """With more rows at the end. A row that has no weight weighs 1."""
        if (y is None) != (self.y is None):
            raise InputError(
                "this problem has no y. Give the new rows alone."
                if self.y is None
                else "the new rows need their y. Call with_rows(X, y)."
            )
        X, y, sample_weight = gathered(X, y, sample_weight)
        data = replace(Dataset.of(self._rows_with(X), square=self.square), heading=self.heading)
        count = len(data) - len(self)
        if self.classes is not None:
            classes, codes = inputs.labels(_listed(y), count)
            data = data.with_labels(_joined(self.y, classes[codes]))
        elif y is not None:
            data = data.with_values(self._values_with("y", _listed(y), count))
        if sample_weight is None and self.sample_weight is None:
            return data
        weights = np.ones(count) if sample_weight is None else _listed(sample_weight)
        return data.with_weights(self._values_with("sample_weight", weights, count))

    def _rows_with(self, X: Any) -> Any:
        if hasattr(X, "to_frame"):  # one row of a data frame
            X = X.to_frame().T
        elif not sparse.issparse(X) and inputs.as_array(X, "X").ndim == 1:
            X = [X]
        n = len(self)
        names = self.heading.columns
        new = inputs.matrix(X) if self.square else checked_rows(X, self.X.shape[1], names)
        if self.square and new.shape[1] != n + new.shape[0]:
            raise InputError(
                f"with Precomputed, each new row needs its kernel values against the {n} old rows "
                f"and then the {new.shape[0]} new, but has {new.shape[1]} values. Give all "
                f"{n + new.shape[0]}, or use Custom(function)."
            )
        if sparse.issparse(self.X):
            return stack([self.X, new])
        old, new = self.given("X"), dense(new) if (exact := _original(X)) is None else exact
        return _joined(np.hstack([old, new[:, :n].T]) if self.square else old, new)

    def _values_with(self, name: str, values: Any, count: int) -> Labels:
        old, new, exact = self.given(name), inputs.vector(values, name, count), _original(values)
        old = np.ones(len(self)) if old is None else old.ravel()
        return _joined(old, new if exact is None else exact.ravel())

    def _holding(self, name: str, given: Any, checked: Any) -> "Dataset":
        originals = {**self.originals, name: _original(given)}
        originals = {key: values for key, values in originals.items() if values is not None}
        return replace(self, originals=originals, **{name: checked})


def _original(given: Any) -> Labels | None:
    """The values themselves, if there are fractions or text among them."""
    loose = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object)
    if loose and np.asarray(given).dtype.kind in "OU":
        return frozen(np.array(given, dtype=object))
    return None


def _listed(values: Any) -> Any:
    return values if hasattr(values, "__len__") and not isinstance(values, str) else [values]


def _joined(old: Labels, new: Labels) -> Labels:
    """One after the other. NumPy alone would turn numbers beside text into text."""
    return np.concatenate([old, new], dtype=None if old.dtype.kind == new.dtype.kind else object)
