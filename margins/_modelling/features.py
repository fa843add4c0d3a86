"""The feature space written out for a CVXPY solver, which needs the whole Gram matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._kernels.gram import Gram
from margins._kernels.matrices import double_centred, pivoted_factor

MOST_KERNEL_ROWS = 4000
"""A formulation holds its kernel matrix whole, and OSQP factors it."""


def kernel_matrix(gram: Gram) -> Floats:
    """The whole of K, checked and exactly symmetric."""
    if gram.n > MOST_KERNEL_ROWS:
        raise InputError(
            f"a CVXPY formulation with a kernel holds the whole Gram matrix, and takes up to "
            f"{MOST_KERNEL_ROWS:,} rows; this one has {gram.n:,}. Use problem.solve(), or the "
            "primal's solve(), which give the same certified answer at any size."
        )
    gram.check_rows(everything := np.arange(len(gram.diagonal)))  # it costs less than the factor
    gram.require_psd()
    K = gram.block(everything, everything)
    return (K + K.T) / 2


class Factor:
    """K = LLᵀ for each of some kernels, with L square. Row i of them side by side is φ(xᵢ)."""

    def __init__(self, grams: Sequence[Gram]) -> None:
        self.factors, self.pivots = zip(*map(_factor, grams), strict=True)
        self.features = np.hstack(self.factors)
        n = len(self.features)
        ranks = [max(len(pivots), 1) for pivots in self.pivots]
        self.used = np.concatenate([k * n + np.arange(rank) for k, rank in enumerate(ranks)])
        """The columns that are not 0 throughout."""

    def by_kernel(self, w: Floats) -> Floats:
        """w as an array of shape (kernels, points, outputs)."""
        return w.reshape(len(self.factors), len(self.features), -1)

    def coefficients(self, w: Floats) -> Floats:
        """For each kernel, c with w = Σ cᵢφ(xᵢ), which is 0 but at the pivots."""
        from scipy.linalg import solve_triangular

        found = np.zeros_like(parts := self.by_kernel(w))
        for L, pivots, part, own in zip(self.factors, self.pivots, parts, found, strict=True):
            rank = len(pivots)
            own[pivots] = solve_triangular(L[pivots, :rank], part[:rank], lower=True, trans="T")
        return found


def _factor(gram: Gram) -> tuple[Floats, Indices]:
    factor, pivots = pivoted_factor(K := kernel_matrix(gram))
    if gram.free_intercept and np.abs(factor @ factor.T - K).max() > 1e-9 * np.abs(K).max():
        # A kernel that is PSD only once centred: measuring φ from its mean changes just b.
        factor, pivots = pivoted_factor(double_centred(K))
    return np.pad(factor, ((0, 0), (0, gram.n - factor.shape[1]))), pivots


class DualSpace:
    """The quadratic term of a dual. The linear kernel never forms a Gram matrix.

    A `sketch` has the right formulas and no data, so it can be printed at any size.
    """

    def __init__(self, gram: Gram, *, sketch: bool = False) -> None:
        self.gram, self.sketch = gram, sketch

    def squared_norm(self, coefficients: Any) -> Any:
        """‖Σ coefficientᵢ·φ(xᵢ)‖²"""
        if self.gram.linear or self.sketch:
            return cp.sum_squares(self.weights(coefficients))
        K = kernel_matrix(self.gram)
        return cp.quad_form(
            coefficients, cp.psd_wrap(double_centred(K) if self.gram.free_intercept else K)
        )

    def weights(self, coefficients: Any) -> Any:
        """Xᵀ·coefficients, for the linear kernel."""
        return coefficients if self.sketch else sparse.csr_array(self.gram.X).T @ coefficients

    def formula(self, coefficient: str) -> str:
        """The formula of `squared_norm`, given that of one coefficient, such as "αᵢ yᵢ"."""
        if self.gram.linear:
            return f"‖Σᵢ {coefficient} xᵢ‖²"
        return f"Σᵢⱼ {coefficient} {coefficient.replace('ᵢ', 'ⱼ')} k(xᵢ, xⱼ)"
