"""RBF, polynomial and sigmoid kernels as one formula: k(a, b) = f(s·a·b + tₐ + t_b).

    RBF         f(x) = 2^x        s = 2γ/ln 2    tₐ = −½s‖a‖², on centred rows
    polynomial  f(x) = x^degree   s = γ          tₐ = ½coef0
    sigmoid     f(x) = tanh x     s = γ          tₐ = ½coef0

What depends on one row alone is computed once, and the rows are not copied.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Matrix, dense, frozen, offset, shifted, squared_norms
from margins._base.lazy import cached_property
from margins._kernels.kernels import EXPANSION_LIMIT, RBF, Kernel, Polynomial, Sigmoid
from margins._kernels.kernels.transcendental import centred_norms

_HIGHEST_DEGREE = 12  # the fused loop multiplies once for each degree
_LARGEST_VALUE = 1e200  # nearer to overflow, NumPy's own arithmetic must decide
_NARROW = 32  # features; with more, a sum along each row is faster than one down the columns
_ROW_WIDTH = 2**20  # a sparse row with more features is not made dense
_ROUGH_RANGE = 1e12  # keeps every factor of a value far inside float32's range


@dataclass(frozen=True, eq=False)
class DotRows:
    """Rows, ready for the formula. Two sets can meet if one comes from the other's `beside`."""

    kernel: RBF | Polynomial | Sigmoid
    shift: Floats | None
    """Dense rows lose it as they are read, and sparse ones have lost it already."""
    X: Matrix
    scale: float
    terms: Floats
    reach: float
    """A bound on |s·a·b + tₐ + t_b|; for RBF the largest γ‖x‖², which is the error in roundings."""

    @staticmethod
    def of(kernel: Kernel, X: Matrix) -> "DotRows | None":
        """None for other kernels, and where the formula would lose digits."""
        if isinstance(kernel, Polynomial) and kernel.degree <= _HIGHEST_DEGREE:
            return _prepared(kernel, None, X)
        if isinstance(kernel, RBF) and (shift := offset(X)).any():
            return _prepared(kernel, shift, X)
        return _prepared(kernel, None, X) if isinstance(kernel, RBF | Sigmoid) else None

    def beside(self, X: Matrix) -> "DotRows | None":
        """Other rows, prepared in the same way."""
        return _prepared(self.kernel, self.shift, X)

    def rows(self, members: Any, features: slice = slice(None)) -> Matrix:
        """Some of the rows, centred. Dense ones may be cut to some features."""
        if sparse.issparse(self.X):
            return self.X[members]
        part = self.X[members, features]
        return part if self.shift is None else part - self.shift[features]

    def against(self, row: Matrix) -> Floats | None:
        """k(row, each of these), or None where `beside` gives None.

        No product here is long enough for BLAS to wake its threads, which would take longer.
        """
        if sparse.issparse(row) and row.shape[1] > _ROW_WIDTH:
            return None
        x = dense(row) if self.shift is None else dense(row) - self.shift
        if (a := _prepared(self.kernel, None, x)) is None:
            return None
        x = self.scale * x[0]
        if sparse.issparse(self.X):
            values = self.X @ x
        elif len(x) > _NARROW:
            values = np.vecdot(self._centred, x)
        else:
            values = np.einsum("j,ji->i", x, self._centred.T)
        values += self.terms
        values += a.terms[0]
        return np.asarray(self.apply(values))

    @cached_property
    def _centred(self) -> Floats:
        return np.asarray(self.rows(slice(None)), order="C" if self.X.shape[1] > _NARROW else "F")

    @property
    def degree(self) -> int:
        """f, as the fused loop names it."""
        return getattr(self.kernel, "degree", 0 if isinstance(self.kernel, RBF) else -1)

    def apply(self, x: Any) -> Any:
        """f(x), in place where that is possible."""
        if self.degree < 0:
            return np.tanh(x, out=x)
        if self.degree == 0:
            if x.dtype == np.float32:
                np.maximum(x, -60, out=x)  # subnormal numbers are slow
            return np.exp2(x, out=x)
        power = x.copy()
        for _ in range(self.degree - 1):
            power *= x
        return power

    @cached_property
    def entries(self) -> float:
        """How many values in a row are not 0, on average."""
        if sparse.issparse(self.X):
            return float(self.X.nnz / self.X.shape[0])
        sample = self.X[:: 1 + len(self.X) // 256]
        if self.shift is not None:
            return float(sample.shape[1])
        return float(np.count_nonzero(sample) / len(sample))

    @property
    def float32_error(self) -> float:
        """The error of a typical value in roundings of 1, or ∞ outside float32's safe range."""
        largest = error = self.reach ** max(self.degree, 1)
        if self.degree == 0:  # a few outliers are far from all else, so their values are near 0
            rank = len(self.terms) // 100
            error = -float(np.partition(self.terms, rank)[rank]) * math.log(2)
        if self.degree > 0:  # a power has a long tail, so its typical row counts
            typical = self.scale * float(squared_norms(self.X).mean()) + 2 * abs(self.terms[0])
            error = self.degree * typical**self.degree
        in_range = all(1 / _ROUGH_RANGE < size < _ROUGH_RANGE for size in (self.scale, largest))
        return float(error) if in_range else math.inf

    @cached_property
    def arrays(self) -> tuple[Any, ...]:
        """The fields of the fused loop's `Points`. All are read-only, so one compilation serves."""
        X, (n, d) = self.X, self.X.shape
        if sparse.issparse(X):
            parts = X.indptr.astype(np.intp), X.indices.astype(np.int32, copy=False), X.data
        else:
            parts = np.arange(0, n * d + 1, d), np.empty(0, np.int32), X
        shift = np.empty(0) if self.shift is None or sparse.issparse(X) else self.shift
        return tuple(frozen(part.ravel().view()) for part in (*parts, self.terms, shift))


def _prepared(
    kernel: RBF | Polynomial | Sigmoid, shift: Floats | None, X: Matrix
) -> DotRows | None:
    if sparse.issparse(X) and 1.5 * X.nnz >= math.prod(X.shape):  # no larger, and much faster
        X = X.toarray()
    norms = squared_norms(X) if shift is None else centred_norms(X, shift)
    if sparse.issparse(X) and shift is not None:
        X = shifted(X, shift)
    reach = kernel.gamma * float(norms.max())
    if isinstance(kernel, RBF):
        if reach > EXPANSION_LIMIT:
            return None
        scale = 2 * kernel.gamma / math.log(2)
        return DotRows(kernel, shift, X, scale, norms * (-scale / 2), reach)
    reach += abs(kernel.coef0)
    if reach > _LARGEST_VALUE ** (1 / getattr(kernel, "degree", 1)):
        return None
    return DotRows(kernel, shift, X, kernel.gamma, np.full(len(norms), kernel.coef0 / 2), reach)
