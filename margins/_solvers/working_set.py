"""The working-set method, for any kernel.

Each round takes a block of the worst violators and free variables, solves it by SMO, and updates
the scores with one kernel product over the columns that changed. Variables that are safely at a
bound are set aside, and their scores are brought up to date only when the rest has converged.
"""

import math
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Mask
from margins._base.standard_dual import Candidate, StandardDual
from margins._certificate.multipliers import pulls
from margins._solvers import smo, survey
from margins._solvers.method import Attempt
from margins._solvers.run import Run
from margins._solvers.stored import on_matrix

# Larger blocks need fewer rounds, but each SMO step scans the whole block. About 7√n is best.
_BLOCK = 1024
_FEW_ROWS = 2500  # up to here, float32 and setting variables aside cost more than they save
_ROUGH_GAP = 3e-5  # float32 scores are good enough down to about here


def working_set(dual: StandardDual, start: Candidate, target: float, run: Run) -> Attempt:
    """Run in float32 while that is accurate enough, then in float64 near the margin."""
    gram, block_size = dual.gram, min(_BLOCK, math.isqrt(run.settings.memory // 32))
    if gram.matrix is not None:
        return on_matrix(gram.matrix, dual, start, target, run)
    if gram.n <= block_size:  # one block holds the whole matrix
        return on_matrix(gram.block(np.arange(gram.n), np.arange(gram.n)), dual, start, target, run)
    state = _State(dual, start, run, min(block_size, 64 * math.isqrt(gram.n // 90 + 1)))
    if start.scores is None and gram.n > _FEW_ROWS and gram.has_rough:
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
    def __init__(self, dual: StandardDual, start: Candidate, run: Run, block_size: int) -> None:
        self.dual, self.run = dual, run
        self.beta = start.beta.copy()
        self.scores = dual.scores(self.beta) if start.scores is None else start.scores.copy()
        self.objective = float(self.beta @ (dual.targets(self.beta, self.scores) - dual.p)) / 2
        self.gap = math.inf
        self.steps = 0
        self.block_size = block_size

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
        problem, pull = survey.terms(part), np.empty(part.size)
        while True:
            beta = self.beta[variables]
            survey.fill_pulls(problem, beta, self.scores[variables], pull)
            excess, violation = survey.shortfall(problem, beta, pull)
            self.gap = survey.relative(excess, self.objective)
            if self.gap <= target or violation <= part.score_error(beta, None).max():
                return True
            if self.steps > smo.STEPS_PER_VARIABLE * dual.size or self.run.expired():
                return False
            self.run.show(self.gap, int(np.count_nonzero(self.beta)))
            shrinks = dual.gram.n > _FEW_ROWS and 0.75 * len(variables) > self.block_size
            if shrinks and (unsafe := _safety(part, beta, pull) < violation / 2).mean() < 0.75:
                if not self._converge_without(variables, unsafe, target, rough):
                    return False
            elif not self._round(part, problem, variables, pull, rough):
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

    def _round(
        self, part: StandardDual, problem: Any, variables: Indices, pull: Floats, rough: bool
    ) -> bool:
        dual, beta, size = self.dual, self.beta[variables], self.block_size
        if part.size <= size:
            chosen = np.argsort(part.group, kind="stable")
        else:
            free = min(int(np.count_nonzero((beta > part.lo) & (beta < part.hi))), size // 2)
            chosen = np.empty(part.size, np.intp)
            count = survey.choose_block(problem, beta, pull, free, size - free, self.steps, chosen)
            chosen = chosen[:count]
        block = variables[chosen]
        rows, old = dual.rows[block], beta[chosen]
        Q = dual.gram.block(rows, rows, rough=rough)
        steps = smo.solve_block(Q, problem, chosen, beta, pull)
        self.steps += steps + len(block) // 10  # a round costs something however few its steps
        self.beta[block] = new = beta[chosen]
        change: Floats = np.bincount(rows, new - old, dual.gram.n).astype(np.float64, copy=False)
        before = self.scores[block]
        self.scores[variables] += dual.kernel_scores(change, part.rows, rough=rough)
        slope = dual.p[block] + (before + self.scores[block] + dual.d[block] * (old + new)) / 2
        self.objective -= float((new - old) @ slope)
        return bool((new != old).any())


def _safety(dual: StandardDual, beta: Floats, pull: Floats) -> Floats:
    """How hard each variable is pressed against its bound; minus its violation where it is not."""
    rising = np.where(beta < dual.hi, pull, -np.inf)
    return np.asarray(-np.maximum(rising, np.where(beta > dual.lo, -pull, -np.inf)))
