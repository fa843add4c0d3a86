"""The feature space as CVXPY expressions: w·φ(x) + b for a primal, and ‖Σ cᵢφ(xᵢ)‖² for a dual."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._base.gram import Gram, double_centred, pivoted_factor
from margins._base.lazy import cp

MOST_KERNEL_ROWS = 4000
"""A formulation holds its kernel matrix whole, and OSQP factors it."""


def kernel_matrix(gram: Gram) -> Floats:
    """The whole of K, checked and exactly symmetric."""
    if gram.n > MOST_KERNEL_ROWS:
        raise InputError(
            f"a CVXPY formulation with a kernel holds the whole Gram matrix, and takes up to "
            f"{MOST_KERNEL_ROWS:,} rows; this one has {gram.n:,}. Use problem.solve(), which "
            "gives the same certified answer at any size."
        )
    gram.require_psd()
    everything = np.arange(len(gram.diagonal))
    K = gram.block(everything, everything)
    return (K + K.T) / 2


class PrimalSpace:
    """The unknowns w and b, and f = w·φ(x) + b at the training rows.

    With a kernel, φ(xᵢ) is row i of a factor K = LLᵀ. Where columns of X lie far from the origin
    the solver's unknown is the intercept at their centre, and `b` is an expression in it and w.
    """

    def __init__(self, gram: Gram, intercept: bool) -> None:
        self.gram = gram
        self.features = gram.X if gram.linear else _factor(gram)
        self.w = cp.Variable(self.features.shape[1], name="w")
        self.b: Any = None
        self.f = self.features @ self.w
        if intercept:
            centred = cp.Variable(name="b_centred" if gram.shift.any() else "b")
            self.b = centred - gram.shift @ self.w if gram.shift.any() else centred
            self.f = self.f + centred
        self.formula = ("w·xᵢ" if gram.linear else "w·φ(xᵢ)") + (" + b" if intercept else "")


def _factor(gram: Gram) -> Floats:
    K = kernel_matrix(gram)
    factor, _ = pivoted_factor(K)
    if not gram.kernel._psd and gram.balanced:
        error = np.abs(factor @ factor.T - K).max()
        if error > 1e-9 * np.abs(K).max():  # PSD only once centred, which changes just b
            factor, _ = pivoted_factor(double_centred(K))
    return factor if factor.size else np.zeros((gram.n, 1))


class DualSpace:
    """The quadratic term of a dual. The linear kernel never forms a Gram matrix."""

    def __init__(self, gram: Gram) -> None:
        self.gram = gram

    def squared_norm(self, coefficients: Any) -> Any:
        """‖Σ coefficientᵢ·φ(xᵢ)‖²"""
        if self.gram.linear:
            return cp.sum_squares(self.weights(coefficients))
        K = kernel_matrix(self.gram)
        return cp.quad_form(
            coefficients, cp.psd_wrap(double_centred(K) if self.gram.balanced else K)
        )

    def weights(self, coefficients: Any) -> Any:
        """Xᵀ·coefficients, for the linear kernel."""
        return sparse.csr_array(self.gram.X).T @ coefficients

    def formula(self, coefficient: str) -> str:
        """The formula of `squared_norm`, given that of one coefficient, such as "αᵢ yᵢ"."""
        if self.gram.linear:
            return f"‖Σᵢ {coefficient} xᵢ‖²"
        return f"Σᵢⱼ {coefficient} {coefficient.replace('ᵢ', 'ⱼ')} k(xᵢ, xⱼ)"
