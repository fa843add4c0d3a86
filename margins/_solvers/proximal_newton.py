"""Proximal-point steps on the dual, each solved in (w, λ) by semismooth Newton.

A step from β with length σ is u = clip((β + σr)/(1 + σd), lo, hi), where r = −p − Xw − λ and (w, λ)
minimises a convex, piecewise quadratic function with the gradient (w − Xᵀu, s − Σu). Its Hessian
has a row for each feature, so the method suits few features and is indifferent to their scales.
"""

import math

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs

from margins._base.arrays import ROUNDOFF, Floats, Indices
from margins._base.standard_dual import Candidate, StandardDual
from margins._base.threads import spans
from margins._certificate.multipliers import complementarity, midpoints, multiplier_intervals
from margins._solvers import linear_loops
from margins._solvers.method import Attempt
from margins._solvers.run import Run

_GROWTH = 5.0  # of σ from step to step; more means fewer steps but harder ones
_MOST_STEPS = 40
_MOST_NEWTON_STEPS = 50  # for one proximal step
_DIRECT_WIDTH = 2000  # with more features than this, Newton's system is solved iteratively
_MOST_CG_STEPS = 500


def proximal_newton(dual: StandardDual, start: Candidate, target: float, run: Run) -> Attempt:
    """Lengthen the proximal step until the gap is within the target."""
    state = _State(dual, start, run)
    sigma = _first_length(dual)
    gap = objective = math.inf
    for _ in range(_MOST_STEPS):
        converged = state.step(sigma, exact=gap < 1e3 * target)
        objective, gap = state.progress()
        run.show(gap, int(np.count_nonzero(state.beta)))
        if gap <= target or run.expired():
            break
        sigma = sigma * (_GROWTH if converged else 1.0)
    scores = linear_loops.dots(state.X, dual.rows, state.w)
    candidate = Candidate(dual.feasible(state.beta), state.w, scores=scores)
    return Attempt(candidate, state.iterations, dual.scale * objective, gap)


def _first_length(dual: StandardDual) -> Floats:
    """σ such that a typical residual moves a variable across its box."""
    natural = 1 / max(float(dual.gram.diagonal.mean()), 1e-100)
    if dual.diagonal is not None:
        return 100 / dual.diagonal
    if dual.hard:
        return np.full(dual.size, 10 * natural)
    spread = float(dual.p.std()) or float(np.abs(dual.p).max())
    cap = np.where(dual.cap > 0, dual.cap, dual.cap.max())
    return cap / (spread or float(dual.cap.sum()) / natural / 100)


class _State:
    def __init__(self, dual: StandardDual, start: Candidate, run: Run) -> None:
        self.dual, self.run = dual, run
        self.X = linear_loops.arrays(dual.gram.X)
        self.beta = start.beta
        self.w = np.zeros(dual.gram.X.shape[1]) if start.w is None else start.w.copy()
        scores = linear_loops.dots(self.X, dual.rows, self.w)
        self.multipliers = midpoints(multiplier_intervals(dual, self.beta, scores))
        self.residuals = -dual.p - scores - dual.per_variable(self.multipliers)
        self.gradient = np.zeros(len(self.w) + len(dual.sums))
        self.iterations = 0

    def progress(self) -> tuple[float, float]:
        """The dual objective and the relative gap."""
        dual, beta, d = self.dual, self.beta, len(self.w)
        implied = self.w - self.gradient[:d]
        objective = -float(implied @ implied / 2 + beta @ (dual.p + dual.d * beta / 2))
        excess = complementarity(dual, beta, self.residuals - dual.d * beta)
        excess += float(self.gradient[:d] @ self.gradient[:d]) / 2
        # Restoring the sums will move Xᵀβ by about one row for each unit that they are off.
        excess += float(self.gradient[d:] @ self.gradient[d:] * dual.gram.diagonal.mean())
        return objective, excess / max(abs(objective), abs(objective + excess), 1e-300)

    def step(self, sigma: Floats, exact: bool) -> bool:
        """One proximal step. False if Newton's method did not get there."""
        dual, d = self.dual, len(self.w)
        rate = sigma / (1 + sigma * dual.d)
        v = rate * (self.beta / sigma + self.residuals)
        converged, previous = False, None
        for _ in range(_MOST_NEWTON_STEPS):
            u = np.clip(v, dual.lo, dual.hi)
            self.gradient = np.concatenate([self.w, dual.sums]) - self._combine(slice(None), u)
            sides = (v > dual.lo).astype(np.int8) + (v >= dual.hi)
            # Within one quadratic piece, Newton's step lands on the minimum.
            converged = previous is not None and np.array_equal(sides, previous)
            if converged or self.run.expired():
                break
            free = np.flatnonzero(sides == 1)
            previous = sides
            direction = self._direction(free, rate[free], float(rate.mean()))
            slope = float(self.gradient @ direction)
            enough = 1e-9 if exact else 1e-2
            converged = -slope <= enough * float((u - self.beta) ** 2 @ (1 / sigma))
            if converged and not (exact and slope < 0):
                break
            q = self._apply(slice(None), direction)
            length = _line_search(dual, v, q, rate, slope, float(direction[:d] @ direction[:d]))
            self.w = self.w + length * direction[:d]
            self.multipliers = self.multipliers + length * direction[d:]
            self.residuals -= length * q
            v -= length * rate * q
            self.iterations += 1
        self.beta = u
        return converged

    def _apply(self, variables: Indices | slice, z: Floats) -> Floats:
        """Az, where a row of A is x followed by the indicator of its variable's group."""
        dual, d = self.dual, len(self.w)
        products = linear_loops.dots(self.X, dual.rows[variables], z[:d])
        return np.asarray(products + z[d:][dual.group[variables]] if dual.sums else products)

    def _combine(self, variables: Indices | slice, amounts: Floats) -> Floats:
        """Aᵀ·amounts"""
        dual, d = self.dual, len(self.w)
        total = np.zeros(d + len(dual.sums))
        linear_loops.add_rows(self.X, dual.rows[variables], amounts, total[:d])
        if len(dual.sums) == 1:
            total[d] = amounts.sum()
        elif dual.sums:
            total[d:] = np.bincount(dual.group[variables], amounts, len(dual.sums))
        return total

    def _direction(self, free: Indices, rate: Floats, typical_rate: float) -> Floats:
        """Solve (diag(I, 0) + A_Jᵀ·rate·A_J) z = −gradient over the free variables J."""
        dual, d = self.dual, len(self.w)
        # A group with no free variable has no curvature; the line search then sets the length.
        lone = np.bincount(dual.group[free], minlength=len(dual.sums))[: len(dual.sums)] == 0
        ridge = np.concatenate([np.ones(d), np.where(lone, 1e-3 * typical_rate, 0.0)])
        if d <= _DIRECT_WIDTH and 16 * d * d <= self.run.settings.memory:
            return _solve_directly(self._hessian(free, rate, ridge), self.gradient)
        return self._solve_iteratively(free, rate, ridge)

    def _hessian(self, free: Indices, rate: Floats, ridge: Floats) -> Floats:
        dual, d, X = self.dual, len(self.w), self.dual.gram.X
        H = np.diag(ridge)
        if sparse.issparse(X):
            linear_loops.add_outer_products(self.X, dual.rows[free], rate, H)
        else:
            for s in spans(len(free), 2**16 // d + 256):
                scaled = X[dual.rows[free[s]]] * np.sqrt(rate[s])[:, None]
                H[:d, :d] += scaled.T @ scaled
        for g in range(len(dual.sums)):
            H[d + g] += self._combine(free, rate * (dual.group[free] == g))
        return H

    def _solve_iteratively(self, free: Indices, rate: Floats, ridge: Floats) -> Floats:
        """Conjugate gradients, scaled by an estimate of the diagonal."""
        dual = self.dual
        sizes = np.concatenate([dual.gram.column_sizes**2 / dual.gram.n, np.ones(len(dual.sums))])
        scale = 1 / (ridge + rate.sum() * sizes)
        z, residual = np.zeros(len(ridge)), -self.gradient
        search = scale * residual
        size = first = float(residual @ search)
        for _ in range(_MOST_CG_STEPS):
            if size <= 1e-4 * first or self.run.expired():
                break
            product = ridge * search + self._combine(free, rate * self._apply(free, search))
            length = size / float(search @ product)
            z, residual = z + length * search, residual - length * product
            size, before = float(residual @ (scale * residual)), size
            search = scale * residual + size / before * search
        return z


def _solve_directly(H: Floats, gradient: Floats) -> Floats:
    """Cholesky on the lower triangle. Where rounding has swallowed the ridge, put some back."""
    diagonal = H.diagonal().copy()
    for shift in ROUNDOFF * 100.0 ** np.arange(9):
        np.fill_diagonal(H, diagonal * (1 + shift))
        factor, failed = dpotrf(H.T, clean=False)
        if not failed:
            return -np.asarray(dpotrs(factor, gradient)[0])
    return -gradient / diagonal


def _line_search(
    dual: StandardDual, v: Floats, q: Floats, rate: Floats, slope: float, curvature: float
) -> float:
    """The root of the directional derivative, which is increasing and piecewise linear."""
    low, high, t = 0.0, math.inf, 1.0
    for _ in range(60):
        gained, bend = linear_loops.slope_and_curvature(v, q, rate, dual.lo, dual.hi, t)
        value = slope + t * curvature + gained
        if abs(value) <= 1e-3 * abs(slope):
            break
        low, high = (t, high) if value < 0 else (low, t)
        newton = t - value / (curvature + bend) if curvature + bend > 0 else math.inf
        if low < newton < min(high, 1e3 * t):
            t = newton
        else:
            t = 4 * t if high == math.inf else math.sqrt(low * high) if low else high / 10
    return t
