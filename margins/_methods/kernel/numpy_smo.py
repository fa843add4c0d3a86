"""SMO in NumPy, which stands in while the compiled loops are not in the cache."""

from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._form.form import Candidate, Form
from margins._methods.method import Attempt, Budget
from margins._native import kkt, linear_loops, smo
from margins._native.fallback import avoids_compiler, call_or_interpret
from margins._native.records import Terms
from margins._native.rows import arrays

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


def plain_smo(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """A method for any small form, on its whole matrix."""
    beta, order, terms = start.beta.copy(), np.argsort(form.slot, kind="stable"), form.terms
    Q, steps = form.gram.block(form.rows[order], form.rows[order]), 0
    scores, neg_grad = np.empty((2, n := form.size))
    while True:
        scores[order] = Q @ beta[order]
        objective = form.offset - float(beta @ (form.p + (scores + form.d * beta) / 2))
        multipliers = np.empty(terms.groups + 1)
        given = terms, beta, scores, neg_grad, multipliers
        call_or_interpret(n, kkt.fill_neg_grad, *given)
        excess, _ = call_or_interpret(n, kkt.gap_and_violation, terms, beta, neg_grad)
        gap = kkt.relative_gap(excess, objective)
        budget.show(gap, int(np.count_nonzero(beta)))
        if gap <= target or steps >= _STEPS_PER_VARIABLE * n or budget.expired():
            break
        if not (taken := _solve_block(Q.copy(), terms, order, beta, neg_grad, _REDUCTION)):
            break
        steps += taken
    form.gram.check_rows(form.rows)  # that covers every step, and costs little beside them
    w = form.weights(beta) if form.gram.linear else None
    candidate = Candidate(form.feasible(beta), w, scores=scores)
    return Attempt(candidate, steps, form.scale * objective, gap)


@np.errstate(over="ignore")  # an infinite gain is the greatest
def _solve_block(
    Q: Any, terms: Terms, chosen: Indices, beta: Floats, neg_grad: Floats, reduction: float
) -> int:
    """Move the chosen β until their violation has fallen by `reduction`. Returns the steps taken.

    Q is their block of K, and gets d added. They are sorted by slot.
    """
    Q[np.diag_indices_from(Q)] += terms.d[chosen]
    z, lo, hi, neg_grad = beta[chosen], terms.lo[chosen], terms.hi[chosen], neg_grad[chosen]
    slots, starts, sizes = np.unique(terms.slot[chosen], return_index=True, return_counts=True)
    tied, diagonal = slots < terms.groups, Q.diagonal().astype(np.float64)
    flat, tolerance, steps = _FLAT * max(np.abs(diagonal).max(), 1e-20), 0.0, 0
    while steps < _STEPS_PER_VARIABLE * len(z):
        rise, fall = np.where(z < hi, neg_grad, -np.inf), np.where(z > lo, -neg_grad, -np.inf)
        up, down = np.maximum.reduceat(rise, starts), np.maximum.reduceat(fall, starts)
        violations = np.where(tied, up + down, np.maximum(up, down))
        if not violations[g := violations.argmax()] > tolerance:
            break
        tolerance, steps = tolerance or reduction * violations[g], steps + 1
        run = slice(starts[g], starts[g] + sizes[g])
        i = run.start + (rise if tied[g] or up[g] > down[g] else fall)[run].argmax()
        if not tied[g]:
            moved = min(max(z[i] + neg_grad[i] / max(diagonal[i], flat), lo[i]), hi[i])
            neg_grad -= (moved - z[i]) * Q[i]
            z[i] = moved
            continue
        curvatures = np.maximum(diagonal[i] + diagonal[run] - 2 * Q[i, run], flat)
        k = (np.maximum(up[g] + fall[run], 0) ** 2 / curvatures).argmax()  # the greatest gain
        j = run.start + k
        step = min((neg_grad[i] - neg_grad[j]) / curvatures[k], hi[i] - z[i], z[j] - lo[j])
        z[i] = hi[i] if step == hi[i] - z[i] else z[i] + step
        z[j] = lo[j] if step == z[j] - lo[j] else z[j] - step
        neg_grad -= step * (Q[i] - Q[j])
    beta[chosen] = z
    return steps
