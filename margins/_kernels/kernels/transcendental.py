"""The built-in kernels that have no finite feature map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import (
    Floats,
    Matrix,
    offset,
    shifted,
    squared_norms,
    stored,
)
from margins._base.errors import InputError
from margins._base.threads import spans
from margins._kernels.kernels.algebra import BuiltIn, dots

EXPANSION_LIMIT = 4096.0
"""The largest γ‖x‖² for which ‖a‖² + ‖b‖² − 2a·b still gives an RBF value to about 1e-12."""


@dataclass(frozen=True, init=False)
class RBF(BuiltIn):
    """The radial basis function kernel, or Gaussian kernel, which can fit a boundary of any shape.

        k(a, b) = exp(−gamma·‖a − b‖²)

    Parameters
    ----------
    gamma : float, optional
        How fast the kernel falls with distance. A larger gamma lets the boundary bend more.
    sigma : float, optional
        The width of the Gaussian, for gamma = 1/(2·sigma²). Give either gamma or sigma.

    Examples
    --------
    >>> import margins as mg
    >>> print(mg.RBF(gamma=1)([[0]], [[0], [1], [2]]).round(3))
    [[1.    0.368 0.018]]
    """

    gamma: float
    psd = True
    _strict = True

    def __init__(self, *, gamma: float | None = None, sigma: float | None = None) -> None:
        if (gamma is None) == (sigma is None):
            raise InputError("RBF needs one of gamma and sigma, as in RBF(gamma=0.5).")
        if sigma is not None:
            width = inputs.number(sigma, "sigma", above=0)
            gamma = 0.5 / width / width
        self._set(gamma=inputs.number(gamma, "gamma", above=0))

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        shift = offset(B)
        moved_A, moved_B = shifted(A, shift), shifted(B, shift)
        sizes = squared_norms(moved_A)[:, None] + squared_norms(moved_B)
        distances = sizes - 2 * dots(moved_A, moved_B)
        if self.gamma * float(sizes.max()) > EXPANSION_LIMIT:
            _subtract_close_pairs(distances, distances < sizes / 1024, A, B)
        with np.errstate(over="ignore"):
            np.maximum(distances, 0, out=distances)
            distances *= -self.gamma
        return np.asarray(np.exp(distances, out=distances))

    def _diagonal(self, A: Matrix) -> Floats:
        return np.ones(A.shape[0])

    def _roundings(self, A: Matrix) -> float:
        return min(self.gamma * float(centred_norms(A, offset(A)).max()), EXPANSION_LIMIT)


def centred_norms(X: Matrix, shift: Floats) -> Floats:
    """‖xᵢ − shift‖² for each row, with no copy of X."""
    parts = spans(X.shape[0], 2**17 * X.shape[0] // (stored(X) + 1) if shift.any() else X.shape[0])
    whole = len(parts) == 1
    return np.concatenate([squared_norms(shifted(X if whole else X[s], shift)) for s in parts])


def _subtract_close_pairs(distances: Floats, close: Any, A: Matrix, B: Matrix) -> None:
    """Redo from a − b the distances that lost their digits to cancellation."""
    i, j = np.nonzero(close)
    both_sparse = sparse.issparse(A) and sparse.issparse(B)
    for s in spans(len(i), 2**14 if both_sparse else 2**20 // A.shape[1]):
        distances[i[s], j[s]] = squared_norms(A[i[s]] - B[j[s]])


@dataclass(frozen=True)
class Sigmoid(BuiltIn):
    """The sigmoid kernel, or hyperbolic tangent kernel.

        k(a, b) = tanh(gamma·a·b + coef0)

    It is often not positive semidefinite, and then needs `solve(allow_indefinite=True)`.

    Parameters
    ----------
    gamma : float
        A positive factor on the dot product.
    coef0 : float, default 0
        A shift of the dot product.

    Examples
    --------
    >>> import margins as mg
    >>> print(mg.Sigmoid(gamma=0.5)([[1]], [[0], [2]]).round(3))
    [[0.    0.762]]
    """

    gamma: float
    coef0: float = 0

    def __post_init__(self) -> None:
        self._set(
            gamma=inputs.number(self.gamma, "gamma", above=0),
            coef0=inputs.number(self.coef0, "coef0"),
        )

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return np.tanh(self.gamma * dots(A, B) + self.coef0)
