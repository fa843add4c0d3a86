"""A damped Newton step in all the free variables, for where SMO crawls and they are many.

With LLᵀ = Q + τ·diag(Q), the step minimises the quadratic model under some equalities Aδ = t. At
first those are the groups' sums. All variables that the step takes out of their box are then held
at that bound, as further equalities, and the same factor serves again. Damping keeps them few.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from margins._base.arrays import Floats, Indices
from margins._form.form import Form
from margins._methods.algebra import shifted_cholesky
from margins._methods.method import Budget

FIRST_DAMPING = 1e-4
_LEAST_DAMPING = 1e-11  # Q is often singular
_MOST_HOLDS = 12  # each finds about a quarter as many as the one before
_FEW, _MANY = 0.1, 0.3  # shares of the variables that are held, for less damping and for more


def damped_newton(
    form: Form,
    free: Indices,
    beta: Floats,
    scores: Floats,
    neg_grad: Floats,
    damping: float,
    budget: Budget,
) -> tuple[float, float]:
    """Move these β and all the scores. Returns the gain in the objective, and the next damping."""
    part, old, pull = form.subset(free), beta[free], neg_grad[free]
    Q = form.gram.block(part.rows, part.rows)
    diagonal = Q.diagonal() + part.d
    Q.flat[:: len(Q) + 1] = diagonal + damping * np.where(diagonal > 0, diagonal, diagonal.mean())
    L, failed = dpotrf(Q.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        form.gram.check_rows(part.rows)
        return 0.0, min(100 * damping, 1.0)
    new = _within_box(part, L, old, pull, budget)
    held = np.mean((new == part.lo) | (new == part.hi))
    if part.sums:
        new = part.groups.with_sums(new, part.lo, part.hi, part.groups.sum(old), part.cap > 0)
    step = new - old
    change = form.kernel_scores(part.coefficients(step))
    slope, curvature = float(step @ pull), float(step @ (change[free] + part.d * step))
    length = 0.0 if not slope > 0 else 1.0 if slope > curvature / 2 else slope / curvature
    if length:
        beta[free] = new if length == 1 else np.clip(old + length * step, part.lo, part.hi)
        scores += length * change
    factor = 10 if length < 1 or held > _MANY else 1 if held > _FEW else 0.1 if held else 1e-3
    gain = length * (slope - length * curvature / 2) if length else 0.0
    return gain, min(max(factor * damping, _LEAST_DAMPING), 1.0)


def _within_box(part: Form, L: Floats, beta: Floats, pull: Floats, budget: Budget) -> Floats:
    """β + δ, where δ = L⁻ᵀ(y − Vμ), y = L⁻¹·pull, V = L⁻¹Aᵀ, and μ is such that Aδ = t."""

    def solved(B: Floats, transposed: bool = False) -> Floats:
        return np.asarray(dtrtrs(L, B, lower=True, trans=transposed)[0]) if B.size else B

    groups, each = np.unique(part.group[part.group >= 0]), np.arange(len(beta))
    y, V = solved(pull), solved(1.0 * (groups[:, None] == part.group).T)
    t, bounds = np.zeros(len(groups)), np.full(len(beta), np.nan)
    for _ in range(_MOST_HOLDS):
        S = V.T @ V
        mu = shifted_cholesky(S, S.diagonal().copy())(y @ V - t) if len(t) else t
        new = np.where(np.isnan(bounds), beta + solved(y - V @ mu, True), bounds)
        inside = np.clip(new, part.lo, part.hi)
        if not (out := np.flatnonzero(inside != new)).size or budget.expired():
            break
        bounds[out], t = inside[out], np.append(t, (inside - beta)[out])
        V = np.hstack([V, solved(1.0 * (out[:, None] == each).T)])
    return inside
