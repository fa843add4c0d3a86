"""A kernel as a weighted sum, k = Σ weightₜ·kₜ, in which each term has its own fastest storage.

Nested sums, multiples and `on(columns)` are flattened. Any other kernel is a sum of one term.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from margins._base.arrays import Floats, Indices, Matrix
from margins._kernels.dots import DotRows
from margins._kernels.far_rows import without_dots
from margins._kernels.fused import of_dots
from margins._kernels.kernels import Constant, Kernel, Linear, Polynomial, Restricted, Scaled, Sum
from margins._kernels.storage import Tiled

_ROUGH_ERROR = 200.0  # roundings of 1; with more, float32 leaves a value fewer than five decimals
_ROUGH_WEIGHT = 1e6  # keeps a weighted value, and its square, inside float32's range

# Polynomials of degree 1 bring a·b and a constant to the compiled loop.
_DOT, _ONE = Polynomial(1), Polynomial(1, coef0=1)


class Term(NamedTuple):
    """weight·kernel, on the columns of some rows that it sees."""

    weight: float
    kernel: Kernel
    X: Matrix


def terms_of(kernel: Kernel, X: Matrix) -> list[Term]:
    """The terms whose sum is the kernel on these rows. Their order depends on the kernel alone."""
    match kernel:
        case Sum():
            terms = terms_of(kernel.left, X) + terms_of(kernel.right, X)
        case Scaled():
            terms = [Term(kernel.factor * w, k, rows) for w, k, rows in terms_of(kernel.kernel, X)]
        case Restricted():
            terms = terms_of(kernel.kernel, kernel._seen(X))
        case Constant():
            return [Term(float(kernel.value), _ONE, np.zeros((X.shape[0], 1)))]
        case _:
            return [Term(1.0, kernel, X)]
    return [Term(w, _DOT if isinstance(k, Linear) else k, rows) for w, k, rows in terms]


def _total(terms: Iterable[tuple[float, Any]]) -> Any:
    """Σ weight·values, in the place of the first values."""
    total = None
    for weight, values in terms:
        if weight != 1:
            values *= weight
        total = values if total is None else np.add(total, values, out=total)
    return total


class SumRows:
    """Rows B, prepared for each term of a kernel."""

    def __init__(self, kernel: Kernel, B: Matrix) -> None:
        self.kernel, self.B = kernel, B
        self._terms = [(term, DotRows.of(term.kernel, term.X)) for term in terms_of(kernel, B)]

    def _seen(self, A: Matrix) -> list[Matrix]:
        """What each term sees of other rows."""
        if self._terms[0][0].kernel is self.kernel:  # nothing to flatten
            return [A]
        return [term.X for term in terms_of(self.kernel, A)]

    def storage(
        self,
        A: Matrix | None = None,
        dtype: Any = np.float64,
        way: Callable[[DotRows, DotRows, Any], Tiled] = of_dots,
    ) -> Tiled:
        """k(A, B), where A is B by default. `way` takes the terms that are functions of a·b."""
        parts, others = [], None if A is None else self._seen(A)
        for t, ((weight, kernel, X), b) in enumerate(self._terms):
            rows, a = (X, b) if others is None else (others[t], b and b.beside(others[t]))
            parts.append((weight, way(a, b, dtype) if a and b else without_dots(kernel, rows, X)))
        if len(parts) == 1 and parts[0][0] == 1:
            return parts[0][1]
        return WeightedSum(self.kernel, self.B if A is None else A, self.B, parts)

    def against(self, row: Matrix) -> Floats | None:
        """k(row, each of B), or None unless `DotRows.against` gives every term's values."""
        parts = []
        for x, (term, b) in zip(self._seen(row), self._terms, strict=True):
            if b is None or (values := b.against(x)) is None:
                return None
            parts.append((term.weight, values))
        return np.asarray(_total(parts))

    @property
    def all_dots(self) -> bool:
        """Whether every term is a function of a·b."""
        return all(dots for _, dots in self._terms)

    @property
    def suits_float32(self) -> bool:
        """Whether values in float32 are close enough to steer a solver."""
        error = size = 0.0
        for (weight, kernel, _), dots in self._terms:
            if dots is None or not 1 / _ROUGH_WEIGHT <= weight <= _ROUGH_WEIGHT:
                return False
            error += weight * dots.float32_error
            size += weight * (kernel is not _ONE)  # a constant only takes digits from the rest
        return error <= _ROUGH_ERROR * size


class WeightedSum(Tiled):
    """K = Σ weightₜ·Kₜ, from storages of one precision."""

    def __init__(
        self, kernel: Kernel, A: Matrix, B: Matrix, parts: list[tuple[float, Tiled]]
    ) -> None:
        super().__init__(kernel, A, B)
        self.parts, self.dtype = parts, parts[0][1].dtype
        self.cost = sum(part.cost for _, part in parts)
        self.row_bytes = max(part.row_bytes for _, part in parts)
        self.symmetric = all(part.symmetric for _, part in parts)

    def within(self, task_bytes: int) -> Self:
        smaller = super().within(task_bytes)
        if smaller is not self:
            smaller.parts = [(weight, part.within(task_bytes)) for weight, part in self.parts]
        return smaller

    def tile(self, rows: Any, columns: Any) -> Any:
        return _total((w, part.tile(rows, columns)) for w, part in self.parts)

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        if weights.ndim > 1 and not self.symmetric:  # many classes take the summed tile only once
            return super().times(rows, columns, weights)
        return np.asarray(_total((w, part.times(rows, columns, weights)) for w, part in self.parts))
