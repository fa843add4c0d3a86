"""Kernels that the user gives: as values, as a function of pairs, or as a feature map."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import (
    Floats,
    Labels,
    Matrix,
    dense,
    squared_norms,
)
from margins._base.errors import InputError
from margins._base.threads import spans
from margins._kernels.kernels.algebra import BuiltIn, Kernel, dots


@dataclass(frozen=True)
class Precomputed(BuiltIn):
    """The kernel whose values you have computed yourself, and pass in place of X.

    To train, X is the Gram matrix, with k(xᵢ, xⱼ) in row i and column j. To predict, each new row
    holds its kernel values against all the training rows.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.HardMargin([[1, 0], [0, 1]], ["a", "b"], kernel=mg.Precomputed()).solve()
    >>> print(solution.predict([[0.1, 0.8]]))
    ['b']
    """

    _combinable = False

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        if A.shape[1] != B.shape[0]:
            raise InputError(
                f"precomputed values need a column for each of the {B.shape[0]} training rows, "
                f"but there are {A.shape[1]}."
            )
        return dense(A).copy()


@dataclass(frozen=True)
class Custom(Kernel):
    """A kernel that a function of yours computes. A model that uses it cannot be saved.

    Parameters
    ----------
    function : callable
        `function(A, B)` returns the matrix of k(aᵢ, bⱼ) for the rows of A and of B. Sparse rows
        reach it as CSR arrays.

    Examples
    --------
    >>> import margins as mg
    >>> print(mg.Custom(lambda A, B: (A @ B.T + 1) ** 2)([[1], [2]]))
    [[ 4.  9.]
     [ 9. 25.]]
    """

    function: Callable[[Any, Any], Any] = field(hash=False)  # not every callable has a hash

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Custom needs a function of A and B, but got {self.function!r}.")

    def __call__(self, A: Any, B: Any = None) -> Floats:
        """The same, for rows that may also be strings, sets or anything else the function takes."""
        B = A if B is None else B
        try:
            rows = inputs.matrix(A, copy=False), inputs.matrix(B, copy=False)
        except InputError:
            if not all(hasattr(X, "__len__") and not sparse.issparse(X) for X in (A, B)):
                raise
            return self._checked(self.function(A, B), (len(A), len(B)))
        return super().__call__(*rows)

    def matrix(self, A: Any, B: Any) -> Any:
        try:
            return self.function(A, B)
        except (IndexError, AttributeError) as error:
            raise InputError(
                f"the Custom kernel failed on arrays of shapes {A.shape} and {B.shape} ({error}). "
                "If it needs a data frame, give Precomputed its matrix, or use estimators.SVC."
            ) from error


@dataclass(frozen=True)
class Mapped(BuiltIn):
    """The kernel of a feature map that you write out. A model that uses it cannot be saved.

        k(a, b) = phi(a)·phi(b)

    Parameters
    ----------
    phi : callable
        It turns a row into a new row, as `lambda x: [x[0], x[0] ** 2]` does. Or it turns a matrix
        into a matrix, as `lambda X: np.c_[X, X**2]` does, which is faster on many rows.

    Examples
    --------
    >>> import margins as mg
    >>> squares = mg.Mapped(lambda x: [x[0] ** 2])
    >>> print(mg.HardMargin([[-1], [0], [1]], [1, -1, 1], kernel=squares).solve().w.round(3))
    [2.]
    """

    phi: Callable[[Any], Any] = field(hash=False)
    psd = True

    def __post_init__(self) -> None:
        if not callable(self.phi):
            raise InputError(f"Mapped needs a function from rows to rows, but got {self.phi!r}.")

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        features = self._features(A)
        return dots(features, features if B is A else self._features(B))

    def _diagonal(self, A: Matrix) -> Floats:
        return np.concatenate([squared_norms(self._features(A[s])) for s in spans(A.shape[0], 512)])

    def _width(self, A: Matrix) -> int:
        return int(self._features(A[:1]).shape[1])

    def _features(self, A: Matrix) -> Floats:
        return inputs.floats(mapped_rows(self.phi, dense(A)), "the result of phi")


def mapped_rows(phi: Callable[[Any], Any], rows: Labels) -> Labels:
    """phi of each row of an array of any type, such as fractions.

    One row at a time is tried first: a function of one row can also return a matrix for a matrix,
    with other values, as x/‖x‖ does.
    """
    rows = rows.copy()
    try:
        shape = np.shape(phi(rows[0].copy()))
        one_at_a_time = len(shape) <= 1 or shape[0] == 1 < rows.shape[1]
    except (IndexError, TypeError, ValueError):
        one_at_a_time = False
    try:
        result = [np.ravel(phi(row)) for row in rows] if one_at_a_time else dense(phi(rows))
    except (IndexError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"phi failed on rows of {rows.shape[1]} features ({error}). Give a function from a row "
            "to a row, such as lambda x: [x[0], x[0] ** 2]."
        ) from error
    features = inputs.as_array(result, "the result of phi")
    if features.ndim not in (1, 2) or len(features) != len(rows) or not features.size:
        raise InputError(
            f"phi returned shape {features.shape} for {len(rows)} rows. Return a row for each."
        )
    return features.reshape(len(rows), -1)
