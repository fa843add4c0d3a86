"""The working-set method, for any kernel: in which precision, and whether on a stored matrix."""

import math

import numpy as np

from margins._base.arrays import Floats, Indices, frozen
from margins._form.form import Candidate, Form
from margins._native import smo, survey
from margins._native.matrix_loops import add_columns
from margins._solvers.kernel.rounds import FEW_ROWS, Goal, Rounds
from margins._solvers.method import Attempt, Budget

_BLOCK = 1024  # larger blocks need fewer rounds, but each SMO step scans the whole block
_ROUGH_GAP = 3e-5  # float32 scores are good enough down to about here
_WORK_AT_ONCE = 2e8  # entries of a stored matrix to visit before looking at the clock: about 0.1 s


def working_set(dual: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """Run in float32 while that is accurate enough, then from exact scores near the margin."""
    gram, block_size = dual.gram, min(_BLOCK, math.isqrt(budget.memory // 32))
    if gram.matrix is not None or gram.n <= block_size:
        return _on_matrix(dual, start, target, budget)
    beta = start.beta.copy()
    rough = (start.rough or start.scores is None) and gram.n > FEW_ROWS and gram.has_rough
    if start.scores is None:  # for a warm start, this product is much of the work
        scores = dual.kernel_scores(dual.coefficients(beta), rough=rough)
    else:
        scores = start.scores.copy()
    rounds = Rounds(dual, budget, block_size)
    rounds.objective = dual.offset + float(beta @ (dual.targets(beta, scores) - dual.p)) / 2
    reached = rounds.converge(dual, beta, scores, Goal(max(target, _ROUGH_GAP * rough)), rough)
    if rounds.wants_matrix(beta) and not reached:
        return _on_matrix(dual, Candidate(dual.feasible(beta)), target, budget, rounds.steps)
    if rough and reached and target < _ROUGH_GAP:
        near = _near_margin(dual, beta, scores, rounds.block_size // 2)
        scores[near] = dual.subset(near).kernel_scores(dual.coefficients(beta))
        # What is left to change is small, and so is its error in float32.
        many = len(near) > 3 * rounds.block_size
        reached = rounds.converge_some(dual, beta, scores, near, Goal(target), rough=many)
        rough = many and not reached
    if rough and not reached and not rounds.spent(dual, beta):  # float64 allows Newton steps
        scores, rough = dual.scores(beta), False
        rounds.converge(dual, beta, scores, Goal(target), rough)
    candidate = Candidate(dual.feasible(beta), scores=scores, rough=rough)
    return Attempt(candidate, rounds.steps, dual.scale * rounds.objective, rounds.gap)


def _near_margin(dual: Form, beta: Floats, scores: Floats, spare: int) -> Indices:
    """The variables that could still move if the scores changed by more than they should."""
    pull, safety = np.empty((2, dual.size))
    survey.fill_pulls(dual.terms, beta, scores, pull, np.empty(len(dual.sums) + 1))
    survey.fill_safety(dual.terms, beta, pull, safety)
    count = min(2 * int((safety <= 0).sum()) + spare, dual.size)
    return np.sort(np.argpartition(safety, count - 1)[:count])


def _on_matrix(
    dual: Form, start: Candidate, target: float, budget: Budget, steps: int = 0
) -> Attempt:
    """With the whole matrix at hand, whole rounds are compiled."""
    gram, beta, ended = dual.gram, start.beta.copy(), False
    everything, scores = np.arange(gram.n), np.zeros(gram.n)
    K = frozen(gram.block(everything, everything) if gram.matrix is None else gram.matrix.view())
    if start.scores is None:
        add_columns(K, everything, dual.coefficients(beta), scores)
    else:
        scores[dual.rows] = start.scores
    while not ended:
        noise = float(dual.score_error(beta, None).max())
        goal = smo.Goal(target, dual.offset, noise, 0.0 if budget.expired() else _WORK_AT_ONCE)
        suspects = np.zeros(dual.size, bool)
        objective, gap, steps, ended = smo.solve_stored(
            K, dual.terms, beta, scores, goal, steps, suspects
        )
        gram.check_rows(dual.rows[suspects])
        budget.show(gap, int(np.count_nonzero(beta)))
        ended = ended or budget.expired()
    candidate = Candidate(dual.feasible(beta), scores=scores[dual.rows])
    return Attempt(candidate, steps, dual.scale * objective, gap)
