"""Linear equalities Cβ = c over a box: meeting them, and estimating their multipliers."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, row_sums
from margins._form.groups import interior

_ROUNDS = 8
_NOT_WORTH_MENDING = 1e3  # roundings, by a linear program that may take seconds


def missing(C: Any, c: Floats, beta: Floats, roundings: float = 16) -> Floats:
    """c − Cβ, with 0 in place of what so many roundings explain."""
    sizes, residual = abs(C), c - row_sums(C, C.data * beta[C.indices])
    terms = sizes @ np.abs(beta) + sizes.max(axis=1).toarray().ravel() * np.abs(beta).max()
    return np.asarray(residual * (np.abs(residual) > roundings * ROUNDOFF * terms))


def projected(C: Any, c: Floats, beta: Floats, lo: Floats, hi: Floats) -> Floats:
    """A point of the box near β that meets the equalities, if there is any.

    The free variables move, each by its room. Where they cannot do it, a linear program decides.
    """
    if not np.isfinite(beta).all():
        return beta
    given, beta = beta, _by_free_variables(C, c, beta, lo, hi)
    for near in (beta, given):
        if not missing(C, c, near, _NOT_WORTH_MENDING).any():
            return near
    from scipy.optimize import linprog

    sizes = np.maximum(abs(C).max(axis=1).toarray().ravel(), 1e-300)
    A, residual = sparse.diags_array(1 / sizes) @ C, missing(C, c, beta) / sizes
    unit, n = float(np.abs(residual).max()), len(beta)
    rooms = np.concatenate([hi - beta, beta - lo]) / unit
    bounds = np.column_stack([np.zeros(2 * n), rooms])
    least = linprog(np.ones(2 * n), None, None, sparse.hstack([A, -A]), residual / unit, bounds)
    if least.x is None:
        return beta
    full = (least.x > 0) & (least.x >= rooms)
    moved = np.clip(beta + unit * (least.x[:n] - least.x[n:]), lo, hi)
    return _by_free_variables(C, c, np.where(full[:n], hi, np.where(full[n:], lo, moved)), lo, hi)


def _by_free_variables(C: Any, c: Floats, beta: Floats, lo: Floats, hi: Floats) -> Floats:
    for _ in range(_ROUNDS):
        if not (residual := missing(C, c, beta)).any():
            break
        weights = np.sqrt(interior(beta, lo, hi, float(np.abs(residual).max())))
        step = weights * least_squares(C @ sparse.diags_array(weights), residual, axis=1)
        beta = np.clip(beta + step, lo, hi)
    return beta


def least_squares(A: Any, b: Floats, *, axis: int) -> Floats:
    """The shortest x that minimises ‖Ax − b‖, with A's rows (axis 1) or columns scaled alike."""
    from scipy.sparse.linalg import lsqr

    norms = np.sqrt(A.power(2).sum(axis=axis))
    scale = sparse.diags_array(np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0))
    A, b = (scale @ A, scale @ b) if axis else (A @ scale, b)
    size = float(np.abs(b).max(initial=0.0)) or 1.0
    x = size * lsqr(A, b / size, atol=1e-14, btol=1e-14, conlim=1e12, iter_lim=200)[0]
    return np.asarray(x if axis else scale @ x)
