"""The rounds of the working-set method, where the kernel matrix is not stored.

Each round takes a block of violators and free variables, solves it by SMO, and updates the scores
with one kernel product over the columns that changed. Where the free variables are many, most
blocks take them from one neighbourhood. Where SMO crawls, Newton steps in all the free variables
get half of the time.

Rounds work on a part of the form where they can: the variables that are not safely at a bound, or a
sample if those are many. The other scores are updated once the part has converged, and only for the
net change. Once a part fits in one block, that block is solved to the end.
"""

import math
from typing import NamedTuple

import numpy as np

from margins._base.arrays import Floats, Indices, Mask
from margins._form.form import Form
from margins._methods.kernel.damped_newton import FIRST_DAMPING, damped_newton
from margins._methods.method import Budget
from margins._native import kkt, smo

FEW_ROWS = 2500
"""Up to here, float32 and setting variables aside cost more than they save."""

_CRAWL = 10  # SMO steps for each member of a block, from which SMO is said to crawl
_CRAWLS = 3  # such blocks in a row, after which Newton steps are needed
_MOST_FREE = 3000  # in a Newton step; with more, a factorisation takes too long between two Ctrl-Cs
_NEWTON_SPEED = 40  # a Newton step in n variables costs as much as n³/40 members of SMO's steps,
_BLOCK_STEPS = 20  # and a block with its product as much as so many steps for each member
_LOCAL = 2  # local blocks in a row; then one from everywhere moves β between neighbourhoods
_FAIR_GAIN = 0.7  # of that one's; a local block that gains less is followed by a growing pause
_DROP = 30  # the fall in the gap after which variables that were set aside are looked at again
_SAMPLE = 8  # blocks in a sample, and the fall in its gap; more lets it stray from the others


class Goal(NamedTuple):
    """Stop at this gap, or once the gap has fallen by the factor `drop`."""

    gap: float
    drop: float = math.inf


class _Turns:
    """How many local blocks may follow one that is drawn from everywhere, by what each gains."""

    def __init__(self) -> None:
        self.local, self._gain, self._wait, self._pause = 0, 0.0, 0, 1

    def after_drawn(self, gain: float) -> None:
        self._gain, self._wait = gain, self._wait - 1
        self.local = _LOCAL * (self._wait < 0)

    def after_local(self, gain: float) -> None:
        if gain > _FAIR_GAIN * self._gain:
            self.local, self._pause = self.local - 1, 1
        else:
            self.local, self._wait, self._pause = 0, self._pause - 1, 2 * self._pause


class Rounds:
    """The rounds of one attempt. Its methods work in place on β and the scores of a part."""

    def __init__(self, form: Form, budget: Budget, largest_block: int, damping: float) -> None:
        self.budget, self.largest_block = budget, largest_block
        best = 64 * math.isqrt(int(form.gram.n / form.gram.block_cost) // 90 + 1)  # about 7√n
        self.block_size = min(largest_block, best)
        self.quota = smo.STEPS_PER_VARIABLE * form.size
        self._most_steps, self._promised = self.quota, 1e-2
        n, fits = form.gram.n, 16 * form.gram.n**2 <= budget.memory
        self._matrix_pays = n / 4 if fits and form.gram.dear else math.inf
        """With so many support vectors, rounds would compute more values than the matrix has."""
        self.objective, self.gap, self.steps, self._turns = 0.0, math.inf, 0, _Turns()
        self.damping, self._crawls = damping, 0
        """That of the Newton steps, or 0 until SMO has crawled in some blocks in a row."""
        self._credit = 0.0
        """SMO's work in float64 since the last Newton step."""
        self._most_free = min(_MOST_FREE, math.isqrt(budget.memory // 48))
        self._aside = np.zeros(2)
        """The number of support vectors and Σ|β|, among the variables that are set aside."""

    @property
    def crawling(self) -> bool:
        return self.damping > 0

    def converge(self, part: Form, beta: Floats, scores: Floats, goal: Goal, float32: bool) -> bool:
        """Bring the part to the goal. False if the work or the time ran out first."""
        terms, size, (neg_grad, safety) = part.terms, self.block_size, np.empty((2, part.size))
        multipliers, (support, mass) = np.empty(len(part.sums) + 1), self._aside
        if mass and part.hard:  # a violated hard constraint spoils the whole model
            share = mass / (np.abs(beta).sum() or mass)
            terms = terms._replace(strictness=terms.strictness * (1 + float(share)))
        while True:
            kkt.fill_neg_grad(terms, beta, scores, neg_grad, multipliers)
            excess, violation = kkt.gap_and_violation(terms, beta, neg_grad)
            before = self.gap
            self.gap = gap = kkt.relative_gap(excess, self.objective)
            goal = Goal(max(goal.gap, min(gap, 1e100) / goal.drop))
            if gap <= goal.gap:
                return True
            if gap >= before and violation <= part.score_error(beta, None).max():
                return True
            if self.spent(part, beta) or (float32 and self.crawling) or self.wants_matrix(beta):
                return False
            self.budget.show(self.gap, int(support + np.count_nonzero(beta != 0)))
            kkt.fill_safety(terms, beta, neg_grad, safety)
            unsafe = safety < violation / 2
            count, moved = int(np.count_nonzero(unsafe)), False
            if part.gram.n > FEW_ROWS and max(count, size) < 0.75 * part.size:
                moved = self._move_some(part, beta, scores, unsafe, Goal(goal.gap, _DROP), float32)
            elif count > 2 * _SAMPLE * size:
                sample = np.zeros(part.size, bool)
                sample[self._drawn(part, beta, neg_grad, _SAMPLE * size)] = True
                moved = self._move_some(part, beta, scores, sample, Goal(0, _SAMPLE), float32)
            if moved:
                continue
            if self._newton(part, beta, scores, neg_grad):
                continue
            if count <= size:  # nothing outside is likely to disturb this block, so finish it
                chosen = np.flatnonzero(unsafe)[np.argsort(part.slot[unsafe], kind="stable")]
                reduction = min(smo.REDUCTION, goal.gap / gap / 3)
            elif (chosen := self._local(part, beta, safety)).size:
                crawls, objective = self._crawls, self.objective
                self._round(part, beta, scores, neg_grad, chosen, smo.REDUCTION, float32)
                self._turns.after_local(self.objective - objective)
                self._crawls = max(self._crawls, crawls)
                continue
            else:
                chosen = self._drawn(part, beta, neg_grad, self._size(_free(part, beta)))
                reduction = smo.REDUCTION
            objective = self.objective
            if not self._round(part, beta, scores, neg_grad, chosen, reduction, float32):
                self.gap = gap
                return False
            self._turns.after_drawn(self.objective - objective)

    def wants_matrix(self, beta: Floats) -> bool:
        """Whether to leave the rest to `_on_matrix`."""
        return self.gap > 0.1 and int(np.count_nonzero(beta)) > self._matrix_pays

    def spent(self, part: Form, beta: Floats) -> bool:
        """Whether to give up. Each quota of steps that gains a digit earns another."""
        if self.steps > self._most_steps and self.gap < self._promised:
            self._most_steps, self._promised = self.steps + self.quota, self.gap / 10
        if self.steps > self._most_steps and not self.crawling:  # Newton steps get their chance
            self.damping, self._most_steps = FIRST_DAMPING, self.steps + self.quota // 2
        slow = self.steps > self.quota / 10 and self.gap > 0.5
        fading = slow and part.fades(beta, self.objective)
        return self.steps > self._most_steps or fading or self.budget.expired()

    def converge_some(
        self, part: Form, beta: Floats, scores: Floats, some: Indices, goal: Goal, float32: bool
    ) -> bool:
        """Work on some variables alone. The others' scores go stale."""
        own, own_scores, outer = beta[some], scores[some], self._aside
        beta[some] = 0
        self._aside = outer + np.array([np.count_nonzero(beta), np.abs(beta).sum()])
        reached = self.converge(part.subset(some), own, own_scores, goal, float32)
        beta[some], scores[some], self._aside = own, own_scores, outer
        return reached

    def _move_some(
        self, part: Form, beta: Floats, scores: Floats, kept: Mask, goal: Goal, float32: bool
    ) -> bool:
        """Work on some variables alone, then update the others. Whether any moved."""
        before = beta.copy()
        self.converge_some(part, beta, scores, np.flatnonzero(kept), goal, float32)
        change, aside = part.coefficients(beta - before), np.flatnonzero(~kept)
        scores[aside] += part.subset(aside).kernel_scores(change, float32=float32)
        self.steps += 1
        return bool((beta != before).any())

    def _newton(self, part: Form, beta: Floats, scores: Floats, neg_grad: Floats) -> bool:
        """Take a Newton step, if SMO crawls and has had as long as one takes since the last."""
        if not (self.crawling and self._credit):
            return False
        free = (beta > part.lo) & (beta < part.hi)
        free &= part.groups.spread(part.groups.sum(free.astype(float)), 2) > 1  # a sum pins one
        movable = np.flatnonzero(free)
        size = min(len(movable), self._most_free)
        if not 0 < size**3 / _NEWTON_SPEED < self._credit:
            return False
        movable = _around(part, movable, movable[np.abs(neg_grad[movable]).argmax()], size)
        gain, self.damping = damped_newton(
            part, movable, beta, scores, neg_grad, self.damping, self.budget
        )
        self.objective, self._credit = self.objective + gain, 0.0
        return gain > 0

    def _size(self, free: int) -> int:
        """Of a block. Many free variables call for a larger one."""
        return max(self.block_size, min(free // 2, self.largest_block) * (self.gap < 0.1))

    def _local(self, part: Form, beta: Floats, safety: Floats) -> Indices:
        """The variables around the worst violator, sorted by slot. None if it is not their turn.

        K is nearly singular along differences of points that lie close together. A block can move
        along those only if it has all of the points, in all of their outputs.
        """
        size, none = self._size(free := _free(part, beta)), np.empty(0, np.intp)
        if not self._turns.local or 2 * free <= size:
            return none
        if len(movable := np.flatnonzero(safety <= 0)) <= size:
            return none
        chosen = _around(part, movable, safety.argmin(), size)
        return chosen[np.argsort(part.slot[chosen], kind="stable")]

    def _drawn(self, part: Form, beta: Floats, neg_grad: Floats, size: int) -> Indices:
        """About `size` variables from everywhere, of which up to half are free ones."""
        free, options = min(_free(part, beta), size // 2), np.empty(part.size, np.intp)
        count = kkt.choose_block(part.terms, beta, neg_grad, free, size - free, self.steps, options)
        return options[:count]

    def _round(
        self,
        part: Form,
        beta: Floats,
        scores: Floats,
        neg_grad: Floats,
        chosen: Indices,
        reduction: float,
        float32: bool,
    ) -> bool:
        rows, old, before = part.rows[chosen], beta[chosen], scores[chosen]
        Q = part.gram.block(rows, rows, float32=float32)
        suspects = np.zeros(part.size, bool)
        steps = smo.solve_block(Q, part.terms, chosen, beta, neg_grad, reduction, suspects)
        part.gram.check_rows(rows[suspects[chosen]])
        self.steps += steps + len(chosen) // 10  # a round costs something however few its steps
        new = beta[chosen]
        crawl = _CRAWL if float32 else _CRAWL // 2  # in float64 a block has Newton steps of its own
        self._crawls = (self._crawls + 1) * (steps >= crawl * len(chosen))
        self.damping = self.damping or FIRST_DAMPING * (self._crawls >= _CRAWLS)
        self._credit += len(chosen) * (steps + _BLOCK_STEPS * len(chosen)) * (not float32)
        change: Floats = np.bincount(rows, new - old, part.gram.n).astype(np.float64, copy=False)
        scores += part.kernel_scores(change, float32=float32)
        slope = part.p[chosen] + (before + scores[chosen] + part.d[chosen] * (old + new)) / 2
        self.objective -= float((new - old) @ slope)
        return bool((new != old).any())


def _free(part: Form, beta: Floats) -> int:
    return int(np.count_nonzero((beta > part.lo) & (beta < part.hi)))


def _around(part: Form, some: Indices, centre: np.intp, size: int) -> Indices:
    """Of some variables, so many that lie closest to one."""
    if len(some) <= size:
        return some
    closeness = part.gram.closeness(part.rows[centre], part.rows[some])
    return some[np.argpartition(-closeness, size)[:size]]
