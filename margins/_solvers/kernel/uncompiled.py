"""SMO in NumPy, which stands in while the compiled loops are not in the cache."""

from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._form.form import Candidate, Form
from margins._native import linear_loops, smo, survey
from margins._native.records import Terms
from margins._native.rows import arrays
from margins._native.waiting import avoids_compiler, call_or_interpret
from margins._solvers.method import Attempt, Budget

NAME = "SMO in NumPy"

_REDUCTION = 0.02  # of the violation, between two estimates of the gap
_STEPS_PER_VARIABLE = 8  # where SMO needs more, the active-set finish is faster
_FLAT = 1e-12  # stands in for a curvature that is not positive, against the largest


def stands_in(form: Form, method: str, memory: int) -> bool:
    """Whether `plain_smo` should run, so that a small form need not wait for the method."""
    if 16 * form.size**2 > memory:
        return False
    if method == "working set":
        return avoids_compiler(form.size, smo.solve_stored)
    loop = linear_loops.descend if method == "coordinate descent" else linear_loops.fill_dots
    return avoids_compiler(form.size, loop, arrays(form.gram.X))


def plain_smo(dual: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """A method for any small form, on its whole matrix."""
    beta, order, terms = start.beta.copy(), np.argsort(dual.slot, kind="stable"), dual.terms
    Q, steps = dual.gram.block(dual.rows[order], dual.rows[order]), 0
    scores, pull = np.empty((2, dual.size))
    while True:
        scores[order] = Q @ beta[order]
        objective = dual.offset - float(beta @ (dual.p + (scores + dual.d * beta) / 2))
        levels = np.empty(terms.groups + 1)
        call_or_interpret(dual.size, survey.fill_pulls, terms, beta, scores, pull, levels)
        excess = call_or_interpret(dual.size, survey.shortfall, terms, beta, pull)[0]
        gap = survey.relative(excess, objective)
        budget.show(gap, int(np.count_nonzero(beta)))
        if gap <= target or steps >= _STEPS_PER_VARIABLE * dual.size or budget.expired():
            break
        if not (taken := _solve_block(Q.copy(), terms, order, beta, pull, _REDUCTION)):
            break
        steps += taken
    dual.gram.check_rows(dual.rows)  # that covers every step, and costs little beside them
    w = dual.weights(beta) if dual.gram.linear else None
    candidate = Candidate(dual.feasible(beta), w, scores=scores)
    return Attempt(candidate, steps, dual.scale * objective, gap)


def _solve_block(
    Q: Any, terms: Terms, chosen: Indices, beta: Floats, pull: Floats, reduction: float
) -> int:
    """Move the chosen β until their violation has fallen by `reduction`. Returns the steps taken.

    Q is their block of K, and gets d added. They are sorted by slot. `pull` is minus the gradient.
    """
    Q[np.diag_indices_from(Q)] += terms.d[chosen]
    z, lo, hi, pull = beta[chosen], terms.lo[chosen], terms.hi[chosen], pull[chosen]
    slots, starts, sizes = np.unique(terms.slot[chosen], return_index=True, return_counts=True)
    tied, diagonal = slots < terms.groups, Q.diagonal().astype(np.float64)
    flat, tolerance, steps = _FLAT * max(np.abs(diagonal).max(), 1e-20), 0.0, 0
    while steps < _STEPS_PER_VARIABLE * len(z):
        rise, fall = np.where(z < hi, pull, -np.inf), np.where(z > lo, -pull, -np.inf)
        up, down = np.maximum.reduceat(rise, starts), np.maximum.reduceat(fall, starts)
        violations = np.where(tied, up + down, np.maximum(up, down))
        if not violations[g := violations.argmax()] > tolerance:
            break
        tolerance, steps = tolerance or reduction * violations[g], steps + 1
        run = slice(starts[g], starts[g] + sizes[g])
        i = run.start + (rise if tied[g] or up[g] > down[g] else fall)[run].argmax()
        if not tied[g]:
            moved = min(max(z[i] + pull[i] / max(diagonal[i], flat), lo[i]), hi[i])
            pull -= (moved - z[i]) * Q[i]
            z[i] = moved
            continue
        curvatures = np.maximum(diagonal[i] + diagonal[run] - 2 * Q[i, run], flat)
        k = (np.maximum(up[g] + fall[run], 0) ** 2 / curvatures).argmax()  # the greatest gain
        j = run.start + k
        step = min((pull[i] - pull[j]) / curvatures[k], hi[i] - z[i], z[j] - lo[j])
        z[i] = hi[i] if step == hi[i] - z[i] else z[i] + step
        z[j] = lo[j] if step == z[j] - lo[j] else z[j] - step
        pull -= step * (Q[i] - Q[j])
    beta[chosen] = z
    return steps
