"""Atoms of the linear kernel that are not written out: the matrix [A₁X … AₖX], as an operator.

With k classes it would hold k copies of X, and in a ranking one row for every pair.
"""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix, dense, frozen, squared_norms, stored
from margins._base.lazy import cached_property
from margins._base.threads import spans
from margins._kernels.column_cache import ColumnCache
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear

_ENTRIES = 2**18  # of rows that are written out at once
_FULL = 0.7  # of the entries; with more, BLAS on dense rows beats a loop over sparse ones


class Atoms:
    """`A` is [A₁ … Aₖ], a `csr_array` with sorted indices, and `points` is X."""

    __array_ufunc__ = None  # so that NumPy leaves `coefficients @ atoms` to this class

    def __init__(self, A: Any, points: Matrix) -> None:
        (n, d), self.A, self.points = points.shape, A, points
        self.functions = A.shape[1] // n
        self.shape = A.shape[0], self.functions * d
        self.size = A.nnz * stored(points) // n
        """About how many numbers the rows would hold."""
        self.full = self.functions > 1 and self.size > _FULL * A.shape[0] * self.shape[1]
        """Whether the atoms have most features of most functions, and are written out dense."""

    def __matmul__(self, w: Floats) -> Floats:
        scores = self.points @ w.reshape(self.functions, -1).T
        return np.asarray(self.A @ scores.T.ravel())

    def __rmatmul__(self, coefficients: Any) -> Any:
        """A vector gives a w, and a sparse matrix gives new atoms."""
        mixed = coefficients @ self.A
        if sparse.issparse(mixed):
            return Atoms(mixed.sorted_indices(), self.points)
        return (mixed.reshape(self.functions, -1) @ self.points).ravel()

    def __getitem__(self, rows: Any) -> Matrix:
        """These rows, written out."""
        A, (n, d) = self.A[rows], self.points.shape
        if self.functions == 1 and not sparse.issparse(self.points):
            return A @ self.points
        if self.full:
            return np.hstack(
                [dense(A[:, k : k + n] @ self.points) for k in range(0, A.shape[1], n)]
            )
        function, point = np.divmod(A.indices, n)
        terms = sparse.csr_array(self.points[point])
        columns = terms.indices + np.repeat(function.astype(np.intp) * d, np.diff(terms.indptr))
        values = terms.data * np.repeat(A.data, np.diff(terms.indptr))
        written = sparse.csr_array(
            (values, columns, terms.indptr[A.indptr]), (A.shape[0], self.shape[1])
        )
        written.sum_duplicates()
        return written

    def spans(self, count: int) -> list[slice]:
        """So many rows, in pieces that are small enough to write out."""
        return spans(count, _ENTRIES * self.shape[0] // (self.size + 1) + 1)


def written_out(X: Matrix | Atoms) -> Matrix:
    """X as a dense or sparse array."""
    return X[:] if isinstance(X, Atoms) else X


class AtomGram(Gram):
    """The linear kernel on atoms. The sizes that bound rounding are those of their terms."""

    def __init__(self, A: Any, points: Gram) -> None:
        super().__init__(Linear(), Atoms(frozen(A), points.X), free_intercept=False)
        self._points = points

    def using(self, cache: ColumnCache | None) -> Gram:
        """Products go through w, so there is nothing to keep."""
        return self

    def parts(self) -> list[tuple[Gram, Any]]:
        return [(self._points, self.X.A)]

    def _repeated(self, values: Floats) -> Floats:
        return np.tile(values, self.X.functions)

    @cached_property
    def diagonal(self) -> Floats:
        """‖aⱼ‖²"""
        values = self.X.A.power(2) @ self._repeated(self._points.diagonal)
        several = np.flatnonzero(np.diff(self.X.A.indptr) > 1)
        for s in self.X.spans(len(several)):
            values[several[s]] = squared_norms(self.X[several[s]])
        return np.asarray(values)

    @cached_property
    def radii(self) -> Floats:
        """A bound on ‖aⱼ‖."""
        return np.asarray(abs(self.X.A) @ self._repeated(self._points.radii))

    @cached_property
    def column_sizes(self) -> Floats:
        """A bound on the norm of each column, by Cauchy and Schwarz."""
        A, X = self.X.A, self.X.points
        weights = (np.diff(A.indptr) @ A.power(2)).reshape(self.X.functions, -1)
        pieces = spans(X.shape[0], _ENTRIES * X.shape[0] // (stored(X) + 1) + 1)
        return np.asarray(np.sqrt(sum(weights[:, s] @ X[s] ** 2 for s in pieces)).ravel())

    @property
    def roundings(self) -> float:
        """The error of a kernel value, in roundings."""
        return self._points.roundings

    @property
    def has_float32(self) -> bool:
        """There are no float32 values."""
        return False

    def block(self, rows: Indices, columns: Indices, *, float32: bool = False) -> Floats:
        """K[rows, columns], as a new array."""
        return dense(self.X[rows] @ self.X[columns].T)

    def times(
        self, coefficients: Floats, rows: Indices | None = None, *, float32: bool = False
    ) -> Floats:
        """K[rows, :] @ coefficients"""
        return np.asarray((self.X @ (coefficients @ self.X))[slice(None) if rows is None else rows])
