"""Dual coordinate descent, for the linear kernel with many features.

A small group moves as one block, and keeps its sum. A large one's sum is met through a penalty.
Where one group has all the variables, moving the rows to their mean changes no feasible point's
value, and speeds the descent. The terms in `Gram.overlaps` do that, and leave the rows sparse.
Between passes the point moves on with Nesterov's momentum, which is lowered when a pass loses.
"""

import math

import numpy as np

from margins._base.arrays import Floats, Indices, frozen
from margins._form.form import Candidate, Form
from margins._methods.linear.proximal_newton import dual_value
from margins._methods.method import Attempt, Budget
from margins._native import kkt
from margins._native import linear_loops as loops
from margins._native.records import Terms
from margins._native.rows import arrays

_PENALTY = 0.03  # times the mean squared row norm; more meets the sums sooner, in shorter steps
_SMALL_GROUP = 2.0  # a small group's penalty is higher by this over its size
_BETWEEN_CHECKS = 12  # passes over all the variables, at first; a check of the gap costs about one
_FIRST_REDUCTION = 3e-3  # of the gap; the first passes drop variables wrongly, so a check follows
_PRESSED = 2.0  # typical violations; less drops more variables, and a wrong drop costs many passes
_TRIAL = 1.7  # passes
_PLAIN_PASSES = 6  # before the momentum starts to grow; an easy problem is better off without it


def coordinate_descent(
    form: Form, start: Candidate, target: float, budget: Budget, patience: float, crowd: int = 0
) -> Attempt:
    """Pass over the variables in random order, dropping those that stay at a bound.

    It gives up when a digit of the gap costs more than `patience` passes over all of them. With a
    `crowd`, it is only on trial: it also gives up if its first passes leave more support vectors.
    """
    state, neg_grad = _State(form, start.beta, target, budget), np.empty(form.size)
    most, milestone = patience * form.size, math.inf
    while True:
        beta, w = state.beta, state.w
        scores = form.scores(beta, w) if w.any() else np.zeros(form.size)
        kkt.fill_neg_grad(form.terms, beta, scores, neg_grad, state.multipliers)
        objective = dual_value(form, beta, w)
        excess, violation = kkt.gap_and_violation(form.terms, beta, neg_grad)
        gap = kkt.relative_gap(excess, objective)
        if gap < milestone / 10:
            state.work, milestone = 0, gap
        if gap <= target or state.work > most or budget.expired():
            break
        budget.show(gap, support := int(np.count_nonzero(beta)))
        if crowd and state.passes and support > crowd:
            break
        if form.groups.whole and not (state.passes or w.any()):  # the b that fits best without w
            state.multipliers[0] += (shift := neg_grad[form.cap > 0].mean())
            neg_grad -= shift
            excess = min(excess, kkt.gap_and_violation(form.terms, beta, neg_grad)[0])
        goal = excess * min(max(target / gap, 0.0 if state.passes else _FIRST_REDUCTION), 0.5)
        state.threshold = min(violation, 2 * state.threshold)
        kkt.fill_safety(form.terms, beta, neg_grad, safety := np.empty(form.size))
        until = min(1.3 * state.work + _BETWEEN_CHECKS * form.size, most)
        until = _TRIAL * form.size if crowd and not state.passes else until
        state.descend(np.flatnonzero((form.cap > 0) & (safety <= state.threshold)), goal, until)
    return Attempt(Candidate(beta, w, scores=scores), state.passes, form.scale * objective, gap)


class _State:
    """A feasible β with its w, and how much has been done."""

    def __init__(self, form: Form, beta: Floats, target: float, budget: Budget) -> None:
        self.form, self.budget, self.X = form, budget, arrays(form.gram.X)
        self.beta, self.w = beta.copy(), np.zeros(form.gram.X.shape[1])
        loops.add_rows(self.X, form.rows, beta, self.w)
        self.multipliers = np.empty(len(form.sums) + 1)
        centred = form.groups.whole
        self.overlaps = form.by_variable(form.gram.overlaps) if centred else np.zeros(form.size)
        self.lengths, self.penalty = _steps(form, self.overlaps)
        self.blocked = np.append(self.penalty[:-1] == 0, False)
        self.target = target
        self.passes = self.streak = self.work = 0
        self.threshold = math.inf
        """A variable is dropped if its gradient presses it against a bound by more than this."""

    def descend(self, variables: Indices, goal: float, until: float) -> None:
        """Pass over these variables, until they add at most `goal` to P − D or the work is done."""
        form, X, w, blocks = self.form, self.X, self.w, None
        if self.blocked.any():
            variables = variables[np.argsort(form.slot[variables], kind="stable")]
        own = (frozen(values[variables]) for values in form.terms[:6])
        terms, beta = Terms._make([*own, *form.terms[6:]]), self.beta[variables]
        excess, before, value = np.zeros(len(self.multipliers)), (beta.copy(), w.copy()), -math.inf
        steps = self.lengths[variables], self.overlaps[variables], np.zeros(len(beta))
        state = loops.Descent(beta, w, *steps, self.multipliers, excess, self.penalty)
        order = np.arange(len(beta))
        if self.blocked.any():
            counts = np.bincount(terms.slot, minlength=len(excess))
            scratch = np.empty((4, (counts * self.blocked).max()))
            blocks = loops.SmallGroups(order, np.cumsum(counts) - counts, counts, scratch)
            order = np.flatnonzero(~self.blocked[terms.slot])
            groups = np.flatnonzero(self.blocked & (counts > 1))
        while True:
            self.passes += 1
            self.work += len(order) + len(beta) // 20 + form.size // 500 + 1
            seed, worst = self.passes, 0.0
            if blocks is not None:
                self.work += int(counts[groups].sum())
                count, worst = loops.descend_blocks(
                    X, terms, state, blocks, groups, seed, self.threshold
                )
                groups = groups[:count]
            count, typical = loops.descend(X, terms, state, order, seed, self.threshold)
            order, self.threshold = order[:count], max(_PRESSED * typical, worst)
            left = kkt.gap_and_violation(terms, beta, state.neg_grad)[0]
            if form.hard_margin:  # the gap at the start says nothing of D, which nears ½‖w‖²
                goal = self.target * float(w @ w) / 2
            if left <= goal or self.work > until or self.budget.expired():
                break
            if self.passes < _PLAIN_PASSES:
                continue
            cost = beta @ (terms.p if form.diagonal is None else terms.p + terms.d * beta / 2)
            earlier, value = value, -float(w @ w / 2 + cost + self.multipliers @ excess)
            self.streak = self.streak // 2 if value < earlier else self.streak + 1
            momentum = 0.0 if value < earlier else (self.streak - 1) / (self.streak + 10)
            loops.extrapolate(X, terms, state, before, momentum)
        self.beta[variables] = beta
        feasible = form.feasible(self.beta)
        loops.add_rows(X, form.rows, feasible - self.beta, w)
        self.beta = feasible


def _steps(form: Form, overlaps: Floats) -> tuple[Floats, Floats]:
    """Each variable's step size, and each slot's penalty, which is 0 for a small group."""
    norms, slots = form.by_variable(form.gram.diagonal), len(form.sums) + 1
    if form.groups.whole:
        penalty = np.array([(norms.mean() or 1) * (_PENALTY + _SMALL_GROUP / form.size), 0.0])
        return 1 / (norms - 2 * overlaps + form.d + penalty[0]), penalty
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
