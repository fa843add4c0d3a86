"""Sequential minimal optimization (SMO) on dense blocks of a form.

`neg_grad` is minus the gradient. Masks are added as penalties and maxima are found before their
positions, so that every loop vectorises. The variables of a step that meets a negative curvature
are marked in `suspects`, as they may show that K is indefinite.
"""

from typing import Any, NamedTuple

import numpy as np

from margins._native.free_newton import descend
from margins._native.jit import compiled, helper, larger, scratch, versions_of
from margins._native.kkt import choose_block, fill_neg_grad, gap_and_violation, relative_gap
from margins._native.matrix_loops import add_columns
from margins._native.records import Terms

STEPS_PER_VARIABLE = 100
"""Caps SMO in one attempt; the active-set finish then gets its turn."""

REDUCTION = 0.1
"""Solving a block further is wasted, if the other variables are going to move it."""

_STEPS_PER_MEMBER = 20  # caps SMO in one block
_STEP_WORK = 40  # an SMO step, for each member, against one of the n³ of a factorisation
_BLOCKED = 1e30  # the penalty that hides a variable which cannot move in some direction
_FLAT = 1e-12  # stands in for a curvature that is not positive, against the largest diagonal entry
_MOST_FREE = 384  # in a block of a stored matrix, whose values cost nothing, so blocks are small
_VIOLATORS = 128


class _WorkingSet(NamedTuple):
    """The variables being solved for. `neg_grad` and Q are both float32 or both float64."""

    Q: Any
    """Their part of K + diag(d)."""
    beta: Any
    lo: Any
    hi: Any
    neg_grad: Any
    ends: Any
    """Where each run of variables of one slot starts, and where the last one ends."""
    tied: int
    """How many of the runs are groups. One more run may follow, of the variables in none."""
    suspects: Any


class StoppingRule(NamedTuple):
    """When `solve_stored` stops."""

    gap: float
    constant: float
    """What the objective has beside the terms in β."""
    noise: float
    """The rounding error in the gradient."""
    work: float
    """How many entries of the matrix to visit before returning, so that a clock can be read."""


@compiled
def solve_stored(
    K: Any, terms: Terms, beta: Any, by_row: Any, goal: StoppingRule, steps: int, suspects: Any
) -> tuple[float, float, int, bool]:
    """Solve the free variables and some violators, again and again. `by_row` is Kβ for each row.

    Returns (objective, gap, steps so far, whether the method has ended).
    """
    rows, n, work, moved = terms.rows, len(beta), goal.work, 1
    scores, neg_grad, multipliers = scratch(n), scratch(n), scratch(terms.groups + 1)
    options = scratch(n, np.intp)
    while True:
        objective = goal.constant
        for i in range(n):
            scores[i] = by_row[np.uintp(rows[i])]
            objective -= beta[i] * (terms.p[i] + (scores[i] + terms.d[i] * beta[i]) / 2)
        fill_neg_grad(terms, beta, scores, neg_grad, multipliers)
        excess, violation = gap_and_violation(terms, beta, neg_grad)
        gap = relative_gap(excess, objective)
        stalled = not moved or violation <= goal.noise or steps > STEPS_PER_VARIABLE * n
        if gap <= goal.gap or stalled or work <= 0:
            return objective, gap, steps, gap <= goal.gap or stalled
        m = choose_block(terms, beta, neg_grad, _MOST_FREE, _VIOLATORS, steps, options)
        chosen, members = options[:m], scratch(m, np.intp)
        Q, change = scratch((m, m)), scratch(m)
        for k in range(m):
            members[k], change[k] = rows[chosen[k]], -beta[chosen[k]]
        for k in range(m):
            source = K[members[k]]
            for j in range(m):
                Q[k, j] = source[np.uintp(members[j])]
        taken = solve_block(Q, terms, chosen, beta, neg_grad, REDUCTION, suspects)
        for k, i in enumerate(chosen):
            change[k] += beta[i]
        moved = add_columns(K, members, change, by_row)
        steps += taken + m // 10 + 1  # a round costs something however few its steps
        work -= m * (m + 2 * taken) + (moved + 20) * n


@compiled
def solve_block(
    Q: Any, terms: Terms, chosen: Any, beta: Any, neg_grad: Any, reduction: float, suspects: Any
) -> int:
    """Move the chosen β until their violation has fallen by `reduction`. Returns the steps taken.

    Q is their block of K, in float32 or float64, and gets d added. They are sorted by slot.
    """
    m, runs, tied = len(chosen), 0, 0
    box, scan, ends = scratch((3, m)), scratch((5, m), Q.dtype), scratch(m + 1, np.intp)
    for k, i in enumerate(chosen):
        Q[k, k] += terms.d[i]
        box[0, k], box[1, k], box[2, k], scan[0, k] = beta[i], terms.lo[i], terms.hi[i], neg_grad[i]
        if k == 0 or terms.slot[i] != terms.slot[chosen[k - 1]]:
            runs, tied = runs + 1, tied + (terms.slot[i] < terms.groups)
        ends[runs] = k + 1
    block = _WorkingSet(
        Q, box[0], box[1], box[2], scan[0], ends[: runs + 1], tied, scratch(m, np.uint8)
    )
    tolerance = reduction * _violation(block)
    steps, patience, free = 0, 0, scratch(m, np.intp)
    while steps < _STEPS_PER_MEMBER * m:
        count = 0
        for k in range(m):
            free[count] = k
            count += block.lo[k] < block.beta[k] < block.hi[k]
        # SMO gets as long as a factorisation would take, so that neither wastes more than half.
        cost = m // 2 + 1 + int(count * count * (count / (_STEP_WORK * m)))
        if patience >= cost:
            _newton(Q, block, free[:count])
            patience = 0
        limit = min(cost, _STEPS_PER_MEMBER * m)
        taken = _smo(block, scan, tolerance, limit)
        steps, patience = steps + taken, patience + taken
        if taken < limit:
            break
    for k, i in enumerate(chosen):
        beta[i] = block.beta[k]
        suspects[i] |= block.suspects[k] != 0
    return steps


@helper
def _violation(block: _WorkingSet) -> float:
    """The largest KKT violation: of a pair within a group, or of a variable that is in none."""
    worst = 0.0
    for g in range(len(block.ends) - 1):
        rise = fall = -_BLOCKED
        for k in range(block.ends[g], block.ends[g + 1]):
            rise = max(rise, block.neg_grad[k] if block.beta[k] < block.hi[k] else -_BLOCKED)
            fall = max(fall, -block.neg_grad[k] if block.beta[k] > block.lo[k] else -_BLOCKED)
        worst = max(worst, rise + fall if g < block.tied else max(rise, fall))
    return worst


def _newton(Q: Any, block: _WorkingSet, free: Any) -> None:
    n, g = len(free), 0
    H, own, ends = scratch((n, n)), scratch((4, n)), scratch(len(block.ends), np.intp)
    for k, i in enumerate(free):
        own[0, k], own[1, k] = block.neg_grad[i], block.beta[i]
        own[2, k], own[3, k] = block.lo[i], block.hi[i]
        while i >= block.ends[g + 1]:
            g += 1
        ends[g + 1] += 1
        for m, j in enumerate(free):
            H[k, m] = Q[i, j]
    for g in range(block.tied):
        ends[g + 1] += ends[g]
    convex = descend(H, own[0], own[1], own[2], own[3], ends[: block.tied + 1])
    for k, i in enumerate(free):
        change, block.beta[i] = own[1, k] - block.beta[i], own[1, k]
        block.suspects[i] |= not convex
        for j in range(len(Q)):
            block.neg_grad[j] -= change * Q[i, j]


@versions_of(_newton, inline=False)
def _newton_in_float64(Q: Any, *_: Any) -> Any:
    """A Newton step needs float64, so for float32 it is not even compiled."""
    return _newton if Q.dtype.bitwidth == 64 else lambda Q, block, free: None


@helper
def _smo(block: _WorkingSet, scan: Any, tolerance: float, limit: int) -> int:
    """Visit the runs in turn. Move a pair within a group, or one variable that is in none."""
    Q, beta, lo, hi, neg_grad, ends, tied, suspects = block
    diagonal, no_rise, no_fall, gain = scan[1], scan[2], scan[3], scan[4]
    real = Q.dtype.type
    flat = real(_FLAT * 1e-20)
    for k in range(len(beta)):
        diagonal[k], flat = Q[k, k], max(flat, real(_FLAT * abs(Q[k, k])))
        no_rise[k], no_fall[k] = -_BLOCKED * (beta[k] >= hi[k]), _BLOCKED * (beta[k] <= lo[k])
    runs, g, idle, steps = len(ends) - 1, -1, 0, 0
    while steps < limit and idle < runs:
        g, idle = g + 1 if g + 1 < runs else 0, idle + 1
        a, z, paired = np.uintp(ends[g]), np.uintp(ends[g + 1]), g < tied
        top = fall = real(-_BLOCKED)
        for k in range(a, z):
            top = larger(top, neg_grad[k] + no_rise[k])
            fall = larger(fall, -neg_grad[k] - no_fall[k])
        if not (top + fall if paired else max(top, fall)) > tolerance:
            continue
        rises = paired or top > fall
        i = j = _position(neg_grad, no_rise if rises else no_fall, top if rises else -fall, a, z)
        if paired:  # the partner is the one that lowers the objective most
            best, own = real(0), diagonal[i]
            for k in range(a, z):
                slope = larger(top - neg_grad[k] - no_fall[k], real(0))
                gain[k] = slope * slope / larger(own + diagonal[k] - Q[i, k] - Q[i, k], flat)
                best = larger(best, gain[k])
            j = _position(gain, no_fall, best, a, z)
            curvature = own + diagonal[j] - 2 * Q[i, j]
            if curvature < -flat:
                suspects[i] = suspects[j] = 1
            unclipped = (neg_grad[i] - neg_grad[j]) / max(curvature, flat)
            step = min(unclipped, hi[i] - beta[i], beta[j] - lo[j])
            if not (step > 0 and best > 0):
                continue
            beta[i] = hi[i] if step == hi[i] - beta[i] else beta[i] + step
            beta[j] = lo[j] if step == beta[j] - lo[j] else beta[j] - step
        else:
            moved = min(max(beta[i] + neg_grad[i] / max(diagonal[i], flat), lo[i]), hi[i])
            step, beta[i] = moved - beta[i], moved
        for k in (i, j):
            no_rise[k], no_fall[k] = -_BLOCKED * (beta[k] >= hi[k]), _BLOCKED * (beta[k] <= lo[k])
        length, both = real(step), real(paired)
        for k in range(len(neg_grad)):
            neg_grad[k] -= length * (Q[i, k] - both * Q[j, k])
        steps, idle = steps + 1, 0
    return steps


@helper
def _position(values: Any, penalty: Any, wanted: Any, first: Any, last: Any) -> Any:
    """The last place in the range that has the wanted value and no penalty."""
    found = np.int32(first)
    for k in range(first, last):
        hit = (values[k] == wanted) & (penalty[k] == 0)
        found = max(found, np.int32(k) if hit else np.int32(0))
    return np.uintp(found)
