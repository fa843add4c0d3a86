"""The working-set method, for any kernel.

Each round takes a block of the worst violators and free variables, solves it by SMO, and updates
the scores with one kernel product over the columns that changed. Variables that are safely at a
bound are set aside, and their scores are brought up to date only when the rest has converged.
"""

import math

import numpy as np

from margins._base.arrays import Floats, Indices, Mask
from margins._base.standard_dual import Candidate, StandardDual
from margins._certificate.multipliers import complementarity, pulls
from margins._solvers import smo
from margins._solvers.method import Attempt
from margins._solvers.run import Run

_BLOCK = 1024  # larger blocks need fewer rounds, but each SMO step scans the whole block
_BLOCK_REDUCTION = 0.1  # solving a block further is wasted, as the other variables will move it
_STEPS_PER_MEMBER = 20  # caps SMO in one block
_STEPS_PER_VARIABLE = 100  # caps SMO in one attempt; the active-set finish then gets its turn
_ROUGH_GAP = 3e-5  # float32 scores are good enough down to about here


def working_set(dual: StandardDual, start: Candidate, target: float, run: Run) -> Attempt:
    """Run in float32 while that is accurate enough, then in float64 near the margin."""
    state = _State(dual, start, run)
    if start.scores is None and dual.gram.has_rough and dual.size > _BLOCK:
        state.converge(np.arange(dual.size), max(target, _ROUGH_GAP), rough=True)
        if state.gap <= _ROUGH_GAP:
            near = state.near_margin()
            state.recompute(near)
            state.converge(near, target, rough=False)
    else:
        state.converge(np.arange(dual.size), target, rough=False)
    candidate = Candidate(dual.feasible(state.beta), scores=state.scores)
    return Attempt(candidate, state.steps, dual.scale * state.objective, state.gap)


class _State:
    def __init__(self, dual: StandardDual, start: Candidate, run: Run) -> None:
        self.dual, self.run = dual, run
        self.beta = start.beta.copy()
        self.scores = dual.scores(self.beta) if start.scores is None else start.scores.copy()
        self.objective = float(self.beta @ (dual.targets(self.beta, self.scores) - dual.p)) / 2
        self.gap = math.inf
        self.steps = 0
        self.block_size = min(_BLOCK, math.isqrt(run.settings.memory // 32))
        self.random = np.random.default_rng(0)

    def recompute(self, variables: Indices) -> None:
        dual = self.dual
        self.scores[variables] = dual.kernel_scores(
            dual.coefficients(self.beta), dual.rows[variables]
        )

    def near_margin(self) -> Indices:
        """The variables that could still move if the scores changed by more than they should."""
        pull = pulls(self.dual, self.beta, self.scores)
        safety = _safety(self.dual, self.beta, pull)
        count = 2 * int((safety <= 0).sum()) + self.block_size // 2
        return np.sort(np.argsort(safety)[:count])

    def converge(self, variables: Indices, target: float, rough: bool) -> bool:
        """Bring these variables to the target gap. False if the work or the time ran out first."""
        dual = self.dual
        part = dual if len(variables) == dual.size else dual.subset(variables)
        while True:
            beta = self.beta[variables]
            pull = pulls(part, beta, self.scores[variables])
            excess = complementarity(part, beta, pull)
            self.gap = excess / max(abs(self.objective), abs(self.objective + excess), 1e-300)
            safety = _safety(part, beta, pull)
            violation = -float(safety.min())
            if self.gap <= target or violation <= part.score_error(beta, None).max():
                return True
            if self.steps > _STEPS_PER_VARIABLE * dual.size or self.run.expired():
                return False
            self.run.show(self.gap, int(np.count_nonzero(self.beta)))
            unsafe = safety < violation / 2
            if self.block_size < 0.75 * len(variables) > unsafe.sum():
                if not self._converge_without(variables, unsafe, target, rough):
                    return False
            elif not self._round(part, variables, pull, rough):
                return False

    def _converge_without(self, variables: Indices, kept: Mask, target: float, rough: bool) -> bool:
        """Work on some variables alone, then update the others for the net change."""
        dual, before = self.dual, self.beta.copy()
        reached = self.converge(variables[kept], max(target, self.gap / 30), rough)
        aside = variables[~kept]
        change = dual.coefficients(self.beta - before)
        self.scores[aside] += dual.kernel_scores(change, dual.rows[aside], rough=rough)
        self.steps += 1
        return reached and bool(change.any())

    def _round(self, part: StandardDual, variables: Indices, pull: Floats, rough: bool) -> bool:
        dual, beta = self.dual, self.beta[variables]
        chosen = self._choose(part, beta, pull)
        block = variables[chosen]
        rows, old, lo, hi = dual.rows[block], beta[chosen], dual.lo[block], dual.hi[block]
        Q = dual.gram.block(rows, rows, rough=rough)
        if dual.diagonal is not None:
            Q[np.diag_indices_from(Q)] += dual.diagonal[block]
        new, local = old.copy(), pull[chosen].astype(Q.dtype)
        rise = local[old < hi].max(initial=0.0)
        fall = -local[old > lo].min(initial=0.0)
        limit = _STEPS_PER_MEMBER * len(block)
        if dual.sums:
            ends = np.searchsorted(dual.group[block], np.arange(len(dual.sums) + 1))
            tolerance = _BLOCK_REDUCTION * float(rise + fall) / len(dual.sums)
            steps = smo.solve_pairs(Q, local, new, lo, hi, ends, tolerance, limit)
        else:
            tolerance = _BLOCK_REDUCTION * float(max(rise, fall))
            steps = smo.solve_singles(Q, local, new, lo, hi, tolerance, limit)
        self.steps += steps + len(block) // 10  # a round costs something however few its steps
        previous = self.beta.copy()
        self.beta[block] = new
        change = dual.coefficients(self.beta - previous)
        before = part.targets(beta, self.scores[variables])[chosen]
        self.scores[variables] += dual.kernel_scores(change, part.rows, rough=rough)
        after = -dual.p[block] - self.scores[block] - dual.d[block] * new
        self.objective += float((new - old) @ (before + after)) / 2
        return bool((new != old).any())

    def _choose(self, part: StandardDual, beta: Floats, pull: Floats) -> Indices:
        """Free variables for up to half the block, then the worst violators on each side."""
        if part.size <= self.block_size:
            return np.argsort(part.group, kind="stable")
        free = np.flatnonzero((beta > part.lo) & (beta < part.hi))
        chosen = np.zeros(part.size, dtype=bool)
        chosen[self.random.permutation(free)[: self.block_size // 2]] = True
        groups = max(len(part.sums), 1)
        count = (self.block_size - int(chosen.sum())) // (2 * groups)
        for g in range(groups):
            for urge, movable in ((pull, beta < part.hi), (-pull, beta > part.lo)):
                options = np.flatnonzero(movable & ~chosen & (part.group == g))
                if len(options) > count:
                    options = self.random.permutation(options)  # ties must not follow row order
                    options = options[np.argpartition(-urge[options], count)[:count]]
                chosen[options] = True
        members = np.flatnonzero(chosen)
        return members[np.argsort(part.group[members], kind="stable")]


def _safety(dual: StandardDual, beta: Floats, pull: Floats) -> Floats:
    """How hard each variable is pressed against its bound; minus its violation where it is not."""
    rising = np.where(beta < dual.hi, pull, -np.inf)
    return np.asarray(-np.maximum(rising, np.where(beta > dual.lo, -pull, -np.inf)))
