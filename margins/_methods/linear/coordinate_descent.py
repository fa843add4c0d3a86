"""Dual coordinate descent, for the linear kernel with many features.

A small group moves as one block, and keeps its sum. A large one's sum is met through a penalty.
Between passes the point moves on with Nesterov's momentum, which is lowered when a pass loses.
"""

import math

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._form.form import Candidate, Form
from margins._methods.linear.proximal_newton import dual_value
from margins._methods.method import Attempt, Budget
from margins._native import kkt
from margins._native import linear_loops as loops
from margins._native.rows import arrays

_PENALTY = 0.03  # times the mean squared row norm; more meets the sums sooner, in shorter steps
_SMALL_GROUP = 2.0  # a small group's penalty is higher by this over its size
_BETWEEN_CHECKS = 12  # passes over all the variables, at first; a check of the gap costs about one
_TRIAL = 1.7  # passes
_PLAIN_PASSES = 6  # before the momentum starts to grow; an easy problem is better off without it


def coordinate_descent(
    form: Form, start: Candidate, target: float, budget: Budget, patience: float, crowd: int = 0
) -> Attempt:
    """Pass over the variables in random order, dropping those that stay at a bound.

    It gives up when a digit of the gap costs more than `patience` passes over all of them. With a
    `crowd`, it is only on trial: it also gives up if its first passes leave more support vectors.
    """
    state, neg_grad = _State(form, start.beta, budget), np.empty(form.size)
    most, milestone = patience * form.size, math.inf
    while True:
        beta, w = state.beta, state.w
        scores = form.scores(beta, w) if w.any() else np.zeros(form.size)
        kkt.fill_neg_grad(form.terms, beta, scores, neg_grad, state.multipliers)
        objective = dual_value(form, beta, w)
        excess, threshold = kkt.gap_and_violation(form.terms, beta, neg_grad)
        gap = kkt.relative_gap(excess, objective)
        if gap < milestone / 10:
            state.work, milestone = 0, gap
        if gap <= target or state.work > most or budget.expired():
            break
        budget.show(gap, support := int(np.count_nonzero(beta)))
        if crowd and state.passes and support > crowd:
            break
        # The gap falls in step with the violations, which are cheaper to watch.
        goal = threshold * min(max(target / gap / 2, 0.01), 0.5)
        blocked = np.where(neg_grad > 0, beta == form.hi, beta == form.lo)
        pressed = blocked & (np.abs(neg_grad) > threshold)
        until = min(1.3 * state.work + _BETWEEN_CHECKS * form.size, most)
        until = _TRIAL * form.size if crowd and not state.passes else until
        state.descend(np.flatnonzero((form.cap > 0) & ~pressed), threshold, goal, until)
    return Attempt(Candidate(beta, w, scores=scores), state.passes, form.scale * objective, gap)


class _State:
    """A feasible β with its w, and how much has been done."""

    def __init__(self, form: Form, beta: Floats, budget: Budget) -> None:
        self.form, self.budget, self.X = form, budget, arrays(form.gram.X)
        self.beta, self.w = beta.copy(), np.zeros(form.gram.X.shape[1])
        loops.add_rows(self.X, form.rows, beta, self.w)
        self.multipliers, self.random = np.empty(len(form.sums) + 1), np.random.default_rng(0)
        self.lengths, self.penalty = _steps(form)
        self.blocked = np.append(self.penalty[:-1] == 0, False)
        self.passes = self.streak = self.work = 0

    def descend(self, variables: Indices, threshold: float, goal: float, until: float) -> None:
        """Pass over these variables, until no violation exceeds the goal or the work is done."""
        form, X, w = self.form, self.X, self.w
        if self.blocked.any():
            variables = variables[np.argsort(form.slot[variables], kind="stable")]
        part, beta = form.subset(variables), self.beta[variables]
        terms = part.terms
        excess, before, value = np.zeros(len(self.multipliers)), (beta.copy(), w.copy()), -math.inf
        state = loops.Descent(
            beta, w, self.lengths[variables], self.multipliers, excess, self.penalty
        )
        counts = np.bincount(part.slot, minlength=len(self.multipliers))
        scratch = np.empty((4, (counts * self.blocked).max()))
        blocks = loops.SmallGroups(
            np.arange(part.size), np.cumsum(counts) - counts, counts, scratch
        )
        order = np.flatnonzero(~self.blocked[part.slot])
        groups = np.flatnonzero(self.blocked & (counts > 1))
        while True:
            self.passes += 1
            self.work += (
                len(order) + int(counts[groups].sum()) + part.size // 20 + form.size // 500 + 1
            )
            worst = 0.0
            if len(groups):
                shuffle = self.random.random(len(groups))
                count, worst = loops.descend_blocks(
                    X, terms, state, blocks, groups, shuffle, threshold
                )
                groups = groups[:count]
            shuffle = self.random.random(len(order))
            count, threshold = loops.descend(X, terms, state, order, shuffle, threshold)
            order, threshold = order[:count], max(threshold, worst)
            if threshold <= goal or self.work > until or self.budget.expired():
                break
            if self.passes < _PLAIN_PASSES:
                continue
            earlier, value = value, dual_value(part, beta, w) - float(self.multipliers @ excess)
            self.streak = self.streak // 2 if value < earlier else self.streak + 1
            momentum = 0.0 if value < earlier else (self.streak - 1) / (self.streak + 10)
            loops.extrapolate(X, terms, state, before, momentum)
        self.beta[variables] = beta
        free_intercept = form.feasible(self.beta)
        loops.add_rows(X, form.rows, free_intercept - self.beta, w)
        self.beta = free_intercept


def _steps(form: Form) -> tuple[Floats, Floats]:
    """Each variable's step size, and each slot's penalty, which is 0 for a small group."""
    norms, slots = form.by_variable(form.gram.diagonal), len(form.sums) + 1
    sizes = np.maximum(np.bincount(form.slot, minlength=slots), 1)
    typical = np.bincount(form.slot, norms, slots) / sizes
    typical = np.where(typical > 0, typical, norms.mean() or 1)
    penalty, small = typical * (_PENALTY + _SMALL_GROUP / sizes), sizes**2 < form.size
    small[-1] = False
    penalty[-1] = penalty[small] = 0
    curvature = norms + form.d + penalty[form.slot]
    if small.any():
        shared = typical + np.bincount(form.slot, form.d, slots) / sizes
        curvature = np.where(small[form.slot], shared[form.slot], curvature)
    return 1 / np.maximum(curvature, 1e-100), penalty
