"""The working-set method, for any kernel: in which precision, and whether on a stored matrix."""

import math

import numpy as np

from margins._base.arrays import Floats, Indices, frozen
from margins._form.form import Candidate, Form
from margins._methods.kernel.rounds import FEW_ROWS, Goal, Rounds
from margins._methods.method import Attempt, Budget
from margins._native import kkt, smo
from margins._native.matrix_loops import add_columns

_BLOCK = 1024  # larger blocks need fewer rounds, but each SMO step scans the whole block
_ROUGH_GAP = 3e-5  # float32 scores are good enough down to about here
_WORK_AT_ONCE = 2e8  # entries of a stored matrix to visit before looking at the clock: about 0.1 s


def working_set(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """Run in float32 while that is accurate enough, then from exact scores near the margin."""
    gram, block_size = form.gram, min(_BLOCK, math.isqrt(budget.memory // 32))
    if gram.matrix is not None or gram.n <= block_size:
        return _on_matrix(form, start, target, budget)
    beta = start.beta.copy()
    float32 = (start.float32 or start.scores is None) and gram.n > FEW_ROWS and gram.has_float32
    float32 = float32 and not start.damping
    if start.scores is None:  # for a warm start, this product is much of the work
        scores = form.kernel_scores(form.coefficients(beta), float32=float32)
    else:
        scores = start.scores.copy()
    rounds = Rounds(form, budget, block_size, start.damping)
    rounds.objective = form.offset + float(beta @ (form.targets(beta, scores) - form.p)) / 2
    reached = rounds.converge(form, beta, scores, Goal(max(target, _ROUGH_GAP * float32)), float32)
    if rounds.wants_matrix(beta) and not reached:
        return _on_matrix(form, Candidate(form.feasible(beta)), target, budget, rounds.steps)
    if float32 and reached and target < _ROUGH_GAP:
        near = _near_margin(form, beta, scores, rounds.block_size // 2)
        scores[near] = form.subset(near).kernel_scores(form.coefficients(beta))
        # What is left to change is small, and so is its error in float32.
        many = len(near) > 3 * rounds.block_size
        reached = rounds.converge_some(form, beta, scores, near, Goal(target), float32=many)
        float32 = many and not reached
    if float32 and not reached and not rounds.spent(form, beta):  # float64 allows Newton steps
        scores, float32 = form.scores(beta), False
        rounds.converge(form, beta, scores, Goal(target), float32)
    candidate = Candidate(
        form.feasible(beta), scores=scores, float32=float32, damping=rounds.damping
    )
    return Attempt(candidate, rounds.steps, form.scale * rounds.objective, rounds.gap)


def _near_margin(form: Form, beta: Floats, scores: Floats, spare: int) -> Indices:
    """The variables that could still move if the scores changed by more than they should."""
    neg_grad, safety = np.empty((2, form.size))
    kkt.fill_neg_grad(form.terms, beta, scores, neg_grad, np.empty(len(form.sums) + 1))
    kkt.fill_safety(form.terms, beta, neg_grad, safety)
    count = min(2 * int((safety <= 0).sum()) + spare, form.size)
    return np.sort(np.argpartition(safety, count - 1)[:count])


def _on_matrix(
    form: Form, start: Candidate, target: float, budget: Budget, steps: int = 0
) -> Attempt:
    """With the whole matrix at hand, whole rounds are compiled."""
    gram, beta, ended = form.gram, start.beta.copy(), False
    everything, scores = np.arange(gram.n), np.zeros(gram.n)
    K = frozen(gram.block(everything, everything) if gram.matrix is None else gram.matrix.view())
    if start.scores is None:
        add_columns(K, everything, form.coefficients(beta), scores)
    else:
        scores[form.rows] = start.scores
    while not ended:
        noise = float(form.score_error(beta, None).max())
        work = 0.0 if budget.expired() else _WORK_AT_ONCE
        goal = smo.StoppingRule(target, form.offset, noise, work)
        suspects = np.zeros(form.size, bool)
        objective, gap, steps, ended = smo.solve_stored(
            K, form.terms, beta, scores, goal, steps, suspects
        )
        gram.check_rows(form.rows[suspects])
        budget.show(gap, int(np.count_nonzero(beta)))
        ended = ended or budget.expired()
    candidate = Candidate(form.feasible(beta), scores=scores[form.rows])
    return Attempt(candidate, steps, form.scale * objective, gap)
