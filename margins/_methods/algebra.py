"""Linear systems that are positive semidefinite, as several solvers need them."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from margins._base.arrays import ROUNDOFF, Floats
from margins._methods.method import Budget


def shifted_cholesky(H: Floats, sizes: Floats | float) -> Callable[[Floats], Floats]:
    """b ↦ (H + shift·diag(sizes))⁻¹b, with the least shift that lets H be factored.

    Only the lower triangle of H is read, and its diagonal is overwritten.
    """
    diagonal = H.diagonal().copy()
    for power in range(13):
        H.flat[:: len(H) + 1] = diagonal + ROUNDOFF * 30.0**power * sizes
        factor, failed = dpotrf(H, lower=True, clean=False)  # a quarter faster than the upper one
        if not failed:
            return lambda b: np.asarray(dtrsv(factor, dtrsv(factor, b, lower=1), lower=1, trans=1))
    return lambda b: b / sizes


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    b: Floats,
    precondition: Callable[[Floats], Floats],
    reduction: float,
    steps: int,
    budget: Budget,
) -> Floats:
    """Solve times(x) = b, until the squared residual, as preconditioned, falls by `reduction`."""
    x, residual = np.zeros(len(b)), b
    search = precondition(residual)
    size = first = float(residual @ search)
    for _ in range(steps):
        if size <= reduction * first or budget.expired():
            break
        product = times(search)
        if not (curvature := float(search @ product)) > 0:
            break
        x, residual = x + size / curvature * search, residual - size / curvature * product
        scaled = precondition(residual)
        size, before = float(residual @ scaled), size
        search = scaled + size / before * search
    return x
