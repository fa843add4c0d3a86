"""Dual coordinate descent, for the linear kernel with many sparse features."""

import math

import numpy as np

from margins._base.standard_dual import Candidate, StandardDual
from margins._certificate.multipliers import complementarity, pulls
from margins._solvers import linear_loops
from margins._solvers.method import Attempt
from margins._solvers.run import Run

_PENALTY = 0.1  # times the mean squared row norm; more enforces the sums sooner but shortens steps
_PASSES = 300  # in passes over all the variables; a problem that needs more suits Newton's method


def coordinate_descent(dual: StandardDual, start: Candidate, target: float, run: Run) -> Attempt:
    """Pass over the variables in random order, dropping those that stay at a bound."""
    X = linear_loops.arrays(dual.gram.X)
    beta, w = start.beta.copy(), dual.weights(start.beta)
    norms = dual.gram.diagonal[dual.rows]
    penalty = _PENALTY * float(norms.mean() or 1.0) if dual.sums else 0.0
    curvature = np.maximum(norms + dual.d, 1e-100)
    problem = dual.rows, dual.p, dual.lo, dual.hi, dual.d, dual.group, curvature
    multipliers, excess = np.zeros((2, max(len(dual.sums), 1)))
    random = np.random.default_rng(0)
    passes, work, stalled = 0, 0, False
    while True:
        scores = linear_loops.dots(X, dual.rows, w)
        pull = pulls(dual, beta, scores)
        objective = -float(w @ w / 2 + beta @ (dual.p + dual.d * beta / 2))
        gap = complementarity(dual, beta, pull)
        gap /= max(abs(objective), abs(objective + gap), 1e-300)
        if gap <= target or stalled:
            break
        run.show(gap, int(np.count_nonzero(beta)))
        if dual.sums:
            multipliers[dual.group] = dual.targets(beta, scores) - pull
        order, threshold, goal = np.flatnonzero(dual.cap > 0), math.inf, 0.0
        while threshold > goal and not stalled:
            random.shuffle(order)
            count, threshold = linear_loops.coordinate_pass(
                X, order, problem, penalty, threshold, (beta, w, multipliers, excess)
            )
            multipliers += penalty * excess
            passes, work = passes + 1, work + len(order) + dual.size // 100 + 1
            order, goal = order[:count], goal or threshold / 20
            stalled = work > _PASSES * dual.size or run.expired()
        balanced = dual.feasible(beta)
        linear_loops.add_rows(X, dual.rows, balanced - beta, w)
        beta, excess[:] = balanced, 0.0
    return Attempt(Candidate(beta, w, scores=scores), passes, dual.scale * objective, gap)
