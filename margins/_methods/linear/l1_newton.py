"""Proximal Newton for the L1 penalty with the squared hinge, on the primal

    minimise  ‖w‖₁ + ½ Σᵢ dᵢβᵢ²,   where β = clip(r/d, lo, hi) and r = −p − Xw − b

Each step solves a lasso over the rows that have slack and a working set of features, and searches
the line. That β is also the dual's candidate.
"""

import math

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix, stack
from margins._base.threads import spans
from margins._certificate.certificate import relative_gap
from margins._certificate.multipliers import midpoints, multiplier_intervals
from margins._form.form import Candidate, Form
from margins._kernels.matrices import pivoted_factor
from margins._methods.linear.l1_lasso import lasso_step
from margins._methods.linear.newton_system import add_outer, costs
from margins._methods.method import Attempt, Budget
from margins._native.fallback import SMALL

_MOST_STEPS = 2000
_PATIENCE = 20  # steps that improve neither the objective nor the gap
_POLISH_STEPS = 2  # beyond `tol`; with the right signs and rows, one step is exact
_NEW_FEATURES = 50  # at least this many violators may enter in a step; the support may double
_LEAST_DAMPING = 1e-12  # keeps the Hessian of collinear features definite in float64
_FIRST_DAMPING = 1e-4
_PRICE_RATIO = 5.0  # of the penalty's weight from stage to stage, on its way down to 1
_STAGE_GAP = 0.3
_READINGS = 15  # passes over its columns that a step takes, where it keeps no Hessian


def l1_newton(
    form: Form, start: Candidate, target: float, budget: Budget, polished: bool
) -> Attempt:
    """Follow the path of optima from a heavy penalty, under which w = 0, down to the real one."""
    state = _State(form, np.zeros(form.gram.X.shape[1]))
    price = max(float(np.abs(state.correlations).max()) / _PRICE_RATIO, 1.0)
    if start.w is not None and (warm := _State(form, start.w)).gap(1.0) < 2 * _STAGE_GAP:
        state, price = warm, 1.0
    polish = _POLISH_STEPS * polished
    best, least_gap, lowest, idle, steps = state.candidate(), math.inf, math.inf, 0, 0
    while steps < _MOST_STEPS and idle < _PATIENCE and not budget.expired():
        whole = state.step(price, budget)
        steps, idle = steps + 1, idle + 1
        gap, objective = state.gap(1.0), state.objective(price)
        # Only a whole step leaves exact zeros in w.
        if gap < least_gap and (whole or gap > target):
            best, least_gap, idle = state.candidate(), gap, 0
        if objective < lowest * (1 - 1e-13):
            lowest, idle = objective, 0
        budget.show(least_gap, int(np.count_nonzero(best.beta)))
        if least_gap <= target:
            if not polish or least_gap <= 1e-13:
                break
            polish -= 1
        if price > 1 and state.gap(price) <= _STAGE_GAP:
            price = max(price / _PRICE_RATIO, 1.0)
    return Attempt(best, steps, lowest, least_gap)


class _State:
    """w, with the residuals r. These follow each step, and so keep digits that w cannot hold."""

    def __init__(self, form: Form, w: Floats) -> None:
        self.form, self.w, self.damping = form, w.copy(), _FIRST_DAMPING
        self.held = np.zeros(form.size)
        self.outer: Floats | None = None
        """Σ heldᵢ·xᵢxᵢᵀ"""
        scores = form.scores(np.empty(0), w)
        b = midpoints(multiplier_intervals(form, np.zeros(form.size), scores))
        self._move_to(-form.p - scores - form.per_variable(b))

    def _move_to(self, residuals: Floats) -> None:
        self.residuals, self.beta = residuals, self._beta(residuals)
        self.correlations, feasible = self.form.weights(self.beta), self.form.feasible(self.beta)
        self.free_intercept = feasible, float(np.abs(self.form.weights(feasible)).max())
        """The nearest feasible β, and its ‖Xᵀβ‖∞."""

    def _beta(self, residuals: Floats) -> Floats:
        return np.clip(residuals / self.form.d, self.form.lo, self.form.hi)

    def candidate(self) -> Candidate:
        return Candidate(self.free_intercept[0] + 0.0, self.w.copy())

    def objective(self, price: float) -> float:
        return price * float(np.abs(self.w).sum()) + float(self.form.d @ self.beta**2) / 2

    def gap(self, price: float) -> float:
        """The relative gap, if the penalty is price·‖w‖₁."""
        form, (beta, correlation) = self.form, self.free_intercept
        beta = beta / max(correlation / price, 1.0)
        return relative_gap(self.objective(price), -float(beta @ (form.p + form.d * beta / 2)))

    def step(self, price: float, budget: Budget) -> bool:
        """One damped Newton step. False if the line search cut it short."""
        form, features = self.form, self._working_set(price)
        k = len(features)
        # The intercept is one more feature, which costs nothing.
        z = np.append(self.w[features], np.zeros(len(form.sums)))
        prices = np.where(np.arange(len(z)) < k, price, 0.0)
        neg_grad = np.append(self.correlations[features], form.groups.sum(self.beta))
        columns = self._factor(features) if self._is_tall(k, budget) else self._columns(features)
        step = lasso_step(columns, neg_grad, z, prices, self.damping, budget)
        direction = np.zeros(len(self.w))
        direction[features] = step[:k]
        change = form.scores(self.beta, direction) + step[k:].sum()
        length = self._length(change, z, step, prices)
        self.w += length * direction
        self._move_to(self.residuals - length * change)
        factor = 0.1 if length == 1 else 1.0 if length > 0.2 else 4.0
        self.damping = min(max(factor * self.damping, _LEAST_DAMPING), 1.0)
        return length == 1

    def _working_set(self, price: float) -> Indices:
        """The features in use, and those that most want to be."""
        used = np.flatnonzero(self.w)
        new = np.flatnonzero((np.abs(self.correlations) > price) & (self.w == 0))
        violation = (np.abs(self.correlations[new]) - price) / self.form.gram.column_sizes[new]
        return np.union1d(used, new[np.argsort(-violation)[: len(used) + _NEW_FEATURES]])

    def _is_tall(self, features: int, budget: Budget) -> bool:
        """Whether updating the Hessian of all the features costs less than reading these."""
        X, weights = self.form.gram.X, (self.beta != 0) / self.form.d
        used, changed = int(np.count_nonzero(weights)), int(np.sum(weights != self.held))
        if used <= max(SMALL, 2 * features) or 32 * X.shape[1] ** 2 > budget.memory:
            return False
        direct, one_pass = costs(X, min(changed, used), used)
        return bool(direct <= _READINGS * one_pass * (features / X.shape[1] + 0.2))

    def _factor(self, features: Indices) -> Floats:
        """A matrix with the same Hessian as `_columns`, and no more columns than rows."""
        form, X, weights = self.form, self.form.gram.X, (self.beta != 0) / self.form.d
        if self.outer is None or np.count_nonzero(weights != self.held) > np.count_nonzero(weights):
            self.outer, self.held = np.zeros((X.shape[1], X.shape[1])), np.zeros(form.size)
        changed = np.flatnonzero(weights != self.held)
        add_outer(X, form.rows[changed], (weights - self.held)[changed], self.outer)
        self.held, k = weights, len(features)
        H = np.full((k + len(form.sums),) * 2, weights.sum())
        H[:k, :k], H[k:, :k] = (
            self.outer[np.ix_(features, features)],
            form.weights(weights)[features],
        )
        sizes = np.sqrt(np.maximum(H.diagonal(), 1e-300))
        return np.asarray(pivoted_factor(H / sizes / sizes[:, None])[0] * sizes[:, None])

    def _columns(self, features: Indices) -> Matrix:
        """The transpose of [X, 1]/√d, on the variables with slack and these features."""
        variables = np.flatnonzero(self.beta)
        X, rows = self.form.gram.X, self.form.rows[variables]
        root = 1 / np.sqrt(self.form.d[variables])
        ones = np.ones((len(self.form.sums), len(rows)))
        if sparse.issparse(X):
            columns = stack([X[:, features][rows].T.tocsr(), ones])
            columns.data *= root[columns.indices]
            return columns
        columns = np.empty((len(features) + len(ones), len(rows)))
        columns[len(features) :] = ones
        for s in spans(len(rows), 2**16 // X.shape[1] + 16):
            columns[: len(features), s] = X[rows[s]][:, features].T
        columns *= root
        return columns

    def _length(self, change: Floats, z: Floats, step: Floats, prices: Floats) -> float:
        """Halve the step until it gains a share of what it promised."""

        # Each difference is formed term by term: near the optimum it is below the sum's rounding.
        def penalty_rise(length: float) -> float:
            kept = z * (z + length * step) > 0
            rise = np.where(kept, np.sign(z) * length * step, np.abs(z + length * step) - np.abs(z))
            return float(prices @ rise)

        promised = penalty_rise(1.0) - float(self.beta @ change)
        for length in (0.5 ** np.arange(40)).tolist():
            beta = self._beta(self.residuals - length * change)
            kept = (beta != 0) & (self.beta != 0)
            moved = np.where(kept, -length * change, self.form.d * (beta - self.beta))
            if penalty_rise(length) + moved @ (beta + self.beta) / 2 <= 0.01 * length * promised:
                return float(length)
        return 0.0
