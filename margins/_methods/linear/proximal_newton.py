"""Proximal-point steps on the dual, each solved in w by semismooth Newton.

A step from β with length σ is u = clip((β + σr)/(1 + σd), lo, hi), where r = −p − Xw − λ. Each λ
gives u its group's sum, and w minimises a convex, piecewise quadratic function with the gradient
w − Xᵀu. Its Hessian has a row for each feature, so the method suits few features and is indifferent
to their scales.
"""

import math

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._form.form import Candidate, Form
from margins._methods.linear.newton_system import System
from margins._methods.method import Attempt, Budget
from margins._native import kkt, newton_loops
from margins._native.linear_loops import add_rows, dots
from margins._native.rows import arrays

_GROWTH = 7.0  # of σ from step to step; more means fewer steps but harder ones
_MOST_STEPS = 40
_MOST_NEWTON_STEPS = 50  # for one proximal step
_ROUNDING = 1e-13  # against p itself: a spread this small is what the mean of a constant p misses
_FIRST_REACH = 10.0  # typical residuals
_REACH = 1.0  # a variable takes part if this many of its last moves would bring it off its bound


def proximal_newton(
    form: Form, start: Candidate, target: float, budget: Budget, spread: float = 0.0
) -> Attempt:
    """Lengthen the proximal step until the gap is within the target.

    The start need not have the sums. `spread` is a typical residual there, where that is known.
    """
    state = _State(form, start, budget)
    sigma, reach = _first_length(form, spread), _FIRST_REACH * spread or np.inf
    gap, objective, caution = math.inf, 0.0, _REACH
    for _ in range(_MOST_STEPS):
        before = state.scores + state.multipliers[form.slot]
        converged = state.step(state.near(reach), sigma, target, exact=gap < 1e3 * target)
        earlier, (objective, gap) = gap, state.progress()
        budget.show(gap, int(np.count_nonzero(state.beta)))
        if gap <= target or budget.expired():
            break
        moves = np.abs(state.scores + state.multipliers[form.slot] - before)
        # Where a step gained little, too few may have taken part.
        caution = max(caution / 2, _REACH) if gap < earlier / 2 else 4 * caution
        reach = caution * (moves + moves.mean())
        sigma = sigma * (_GROWTH if converged else 1.0)
    scores = state.scores
    return Attempt(
        Candidate(form.feasible(state.beta), state.w, scores=scores),
        state.iterations,
        form.scale * objective,
        gap,
    )


def _first_length(form: Form, spread: float) -> Floats:
    """σ such that a typical residual moves a variable across its box."""
    norms, d = form.by_variable(form.gram.diagonal), form.d
    size = max(float(norms.mean()), 1e-100)
    boxed = np.isfinite(form.cap)
    sigma = np.where(boxed, form.cap, 0.0)
    if not spread:
        spread, largest = float(form.p.std()), float(np.abs(form.p).max())
        spread = spread if spread > _ROUNDING * largest else largest
    sigma /= spread or float(sigma.sum()) * size / 100 or 1.0
    # A diagonal that is not negligible does the proximal term's job by itself.
    smooth = np.flatnonzero((d > 0) & (~boxed | (100 * sigma * d >= 1)))
    sigma[smooth] = 1 / d[smooth]
    # A hard constraint has no box to go by. It must stand up to all the other variables together.
    hard = np.flatnonzero(~boxed & (d == 0))
    others = float(sigma @ norms) / form.gram.X.shape[1]
    sigma[hard] = (10 + others) / (np.clip(norms[hard], 1e-6 * size, size) if others else size)
    sigma[smooth] *= 1e12
    return sigma


class _State:
    """β and w, with the scores Xw. These follow each step, and keep digits that w cannot hold."""

    def __init__(self, form: Form, start: Candidate, budget: Budget) -> None:
        self.form, self.budget, self.X = form, budget, arrays(form.gram.X)
        self.system = System(form, budget)
        self.beta = start.beta.copy()
        self.w = np.zeros(form.gram.X.shape[1]) if start.w is None else start.w.copy()
        self.scores = np.zeros(form.size) if start.w is None else dots(self.X, form.rows, self.w)
        self.neg_grad, self.multipliers = np.empty(form.size), np.empty(len(form.sums) + 1)
        kkt.fill_neg_grad(form.terms, self.beta, self.scores, self.neg_grad, self.multipliers)
        self.implied = np.zeros(len(self.w))
        """Xᵀβ"""
        self.iterations = 0

    def progress(self) -> tuple[float, float]:
        """The dual objective and the relative gap."""
        form, beta, gradient = self.form, self.beta, self.w - self.implied
        kkt.fill_neg_grad(form.terms, beta, self.scores, self.neg_grad, self.multipliers)
        excess = (
            kkt.gap_and_violation(form.terms, beta, self.neg_grad)[0]
            + float(gradient @ gradient) / 2
        )
        objective = dual_value(form, beta, self.implied)
        return objective, kkt.relative_gap(excess, objective)

    def near(self, reach: Floats | float) -> Indices:
        """The variables that are not safely at a bound, sorted by slot."""
        form, safety = self.form, np.empty(self.form.size)
        kkt.fill_safety(form.terms, self.beta, self.neg_grad, safety)
        near = np.flatnonzero((safety <= reach) & (form.cap > 0))
        mixed = form.sums and not form.groups.whole
        return near[np.argsort(form.slot[near], kind="stable")] if mixed else near

    def step(self, near: Indices, sigma: Floats, target: float, exact: bool) -> bool:
        """One proximal step in these variables. False if Newton's method did not get there."""
        form, groups = self.form, len(self.form.sums)
        rows, slot, sigma, beta = form.rows[near], form.slot[near], sigma[near], self.beta[near]
        self.implied[:] = 0
        add_rows(self.X, form.rows, self.beta, self.implied)
        self.beta[near] = 0
        p, d, rest = form.p[near], form.d[near], dual_value(form, self.beta, self.w[:0])
        rate = sigma if form.diagonal is None else sigma / (1 + sigma * d)
        step = newton_loops.ProximalStep(
            lo=form.lo[near],
            hi=form.hi[near],
            rate=rate,
            v=beta + rate * self.neg_grad[near],
            u=beta.copy(),
            q=np.zeros(len(near)),
            weights=np.empty(len(near)),
            starts=np.searchsorted(slot, np.arange(groups + 2)),
            sums=form.totals - form.groups.sum(self.beta),
            shifts=np.zeros(groups + 1),
        )
        self.system.restart(rows, slot)
        move, length, landed, converged = np.zeros(len(self.w)), 0.0, False, False
        newton_loops.balance(step, 0.0)
        for iteration in range(_MOST_NEWTON_STEPS + 1):
            crossed = newton_loops.advance(step, length)
            add_rows(self.X, rows, step.q, self.implied)
            gradient = self.w + move - self.implied
            cost, distance = newton_loops.measure(step, beta, p, d, sigma)
            enough = target * abs(rest - float(self.implied @ self.implied) / 2 - cost) / 2
            # Within one quadratic piece, Newton's step lands on the minimum.
            converged |= (landed and not crossed) or float(gradient @ gradient) <= enough * (
                not landed
            )
            if converged or iteration == _MOST_NEWTON_STEPS or self.budget.expired():
                break
            direction, landed = self.system.direction(step.weights, gradient, enough / 2)
            slope = float(gradient @ direction)
            if not slope < 0:
                break
            converged = -slope <= (1e-9 if exact else 1e-2) * distance
            dots(self.X, rows, direction, out=step.q)
            length = _line_search(step, slope, float(direction @ direction))
            move += length * direction
            self.iterations += 1
        self.beta[near] = step.u
        self.w += move
        self.scores += dots(self.X, form.rows, move)
        return converged


def dual_value(form: Form, beta: Floats, w: Floats) -> float:
    """D in the form's own units, where w = Xᵀβ."""
    linear = form.p if form.diagonal is None else form.p + form.diagonal * beta / 2
    return form.constant / form.scale - float(w @ w / 2 + beta @ linear)


def _line_search(step: newton_loops.ProximalStep, slope: float, curvature: float) -> float:
    """The root of the directional derivative, which is increasing and piecewise linear."""
    newton_loops.centre(step)
    low, high, t = 0.0, math.inf, 1.0
    for left in reversed(range(60)):
        gained, bend = newton_loops.balance(step, t)
        value = slope + t * curvature + gained
        if abs(value) <= 1e-2 * abs(slope) or not left:
            break
        low, high = (t, high) if value < 0 else (low, t)
        newton = t - value / (curvature + bend) if curvature + bend > 0 else math.inf
        if low < newton < min(high, 1e3 * t):
            t = newton
        else:
            t = 4 * t if high == math.inf else math.sqrt(low * high) if low else high / 10
    return t
