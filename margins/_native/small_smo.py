"""SMO on all the variables of a small form at once, in float32 lanes.

A row of the matrix is copied only when its variable first moves, so a pair of classes with few
support vectors costs little. Variables that are safely at a bound drop out as the rest converge.
"""

from typing import Any, NamedTuple

import numpy as np

from margins._native.jit import helper, scratch
from margins._native.pair_matrix import Pair, Workspace, fill_diagonal, row_of
from margins._native.records import Terms
from margins._native.simd import (
    TAGS,
    approximate_inverse,
    count,
    largest,
    load,
    maximum,
    multiply_add,
    store,
    tagged,
)

_BLOCKED = 1e15  # the penalty that hides a variable which cannot move in some direction
_FLAT = 1e-10  # stands in for a curvature that is not positive, against the largest diagonal entry
_ROUNDING = 1e-6  # of a curvature in float32, likewise
_STAGE = 0.25  # the reduction in the violation after which variables may drop out
_KEPT = 0.6  # they do if no more than this share is left, as every row is then copied again
_STEP_WORK = 300  # what a step costs beside its scans, in entries of the matrix

# The rows of `scan`. A group's two penalties follow those of the group before.
_NEG_GRAD, _DIAGONAL, _NO_RISE, _NO_FALL = range(4)


class _Active(NamedTuple):
    """The variables that are still worked on, in order, with their part of K + diag(d).

    Where no sum is fixed, one more follows: it has no bounds and a row of zeros, so a step against
    it moves a single variable.
    """

    members: Any
    split: int
    """How many of them are of the first class."""
    scan: Any
    Q: Any
    """Rows, as (value − `shift`) / `size`. The shift changes nothing, as the sums are fixed."""
    places: Any
    """Where each member's row ends in Q, or 0; and last, how much of Q is used."""
    shift: float
    size: float
    suspects: Any


@helper
def improve(
    K: Pair,
    terms: Terms,
    beta: Any,
    neg_grad: Any,
    reduction: float,
    allowed: float,
    space: Workspace,
    suspects: Any,
) -> tuple[int, float]:
    """Move β until its violation has fallen by `reduction`. Returns the steps and the work.

    A pair whose curvature is negative is marked in `suspects`.
    """
    n, lo, hi, groups = len(beta), terms.lo, terms.hi, max(terms.groups, 1)
    diagonal, m, lanes = scratch(n), n, count(space.Q)
    places, members, kept = space.places[1], space.places[2], space.places[3]
    fill_diagonal(K, diagonal)
    shift, size = diagonal[0] * min(terms.groups, 1), 1e-300
    for i in range(n):
        shift, members[i] = min(shift, diagonal[i]), i
    for i in range(n):
        diagonal[i] += terms.d[i] - shift
        size = max(size, abs(diagonal[i]), abs(shift))
    steps, work, unit, width, split = 0, 0.0, 0.0, 0, 0
    ends = scratch((groups, 2))  # the steepest descent by rising, and by falling
    while work < allowed:
        for g in range(groups):
            ends[g, 0] = ends[g, 1] = -1e300 * min(terms.groups, 1)
        for i in members[:m]:
            g = terms.slot[i]
            ends[g, 0] = max(ends[g, 0], neg_grad[i] - 1e300 * (beta[i] >= hi[i]))
            ends[g, 1] = max(ends[g, 1], -neg_grad[i] - 1e300 * (beta[i] <= lo[i]))
        violation = max(ends[0, 0] + ends[0, 1], ends[groups - 1, 0] + ends[groups - 1, 1])
        unit = unit if unit else violation
        if not violation > max(reduction * unit, 0.0):
            break
        left = early = 0
        for i in members[:m]:
            g, kept[left] = terms.slot[i], i
            rises = (beta[i] < hi[i]) & (neg_grad[i] + ends[g, 1] > -violation)
            stays = rises | (beta[i] > lo[i]) & (ends[g, 0] - neg_grad[i] > -violation)
            left, early = left + stays, early + (stays & (i < K.m))
        if afresh := not width or (left < _KEPT * m and width > 2 * lanes):
            members, kept, m, split = kept, members, left, early
            width = -(-(m + (not terms.groups)) // lanes) * lanes
        scan = space.scan[: (2 + 2 * groups) * width].reshape(2 + 2 * groups, width)
        active = _Active(members[:m], split, scan, space.Q, places, shift, size, suspects)
        if afresh:
            for k in range(width):
                scan[_NEG_GRAD, k] = scan[_DIAGONAL, k] = places[k] = places[k + 2] = 0
                for g in range(2 * groups):
                    scan[_NO_RISE + g, k] = _BLOCKED * (k != m or terms.groups > 0)
            for k, i in enumerate(members[:m]):
                scan[_NEG_GRAD, k], scan[_DIAGONAL, k] = neg_grad[i] / unit, diagonal[i] / size
                scan[_NO_RISE + 2 * terms.slot[i], k] = _BLOCKED * (beta[i] >= hi[i])
                scan[_NO_FALL + 2 * terms.slot[i], k] = _BLOCKED * (beta[i] <= lo[i])
        tolerance = max(_STAGE * violation / unit * (width > 2 * lanes), reduction)
        limit = int((allowed - work) / (width + _STEP_WORK)) + 1
        taken = _steps(K, terms, active, beta, unit / size, tolerance, limit)
        steps, work = steps + taken, work + (taken + 1) * (width + _STEP_WORK)
        if not taken or tolerance == reduction:
            break
        for k, i in enumerate(members[:m]):
            neg_grad[i] = scan[_NEG_GRAD, k] * unit
    return steps, work


@helper
def _steps(
    K: Pair, terms: Terms, active: _Active, beta: Any, unit: float, tolerance: float, limit: int
) -> int:
    """Visit the groups in turn. In each, the worst violator moves with its best partner."""
    members, _, scan, Q, places, _, _, suspects = active
    (rows, width), lanes, m, lo, hi = scan.shape, count(Q), len(members), terms.lo, terms.hi
    zero, groups = multiply_add(0, load(scan, 0), 0), rows // 2 - 1
    flat, lowest = multiply_add(0, zero, _FLAT), multiply_add(0, zero, -2 * _BLOCKED)
    steps = idle = g = risen = fallen = 0
    length = lam = other_lam = np.float32(0)
    while idle < groups:
        # Gradients are compared after subtracting the last λ, as a tag takes half their bits.
        g = groups - 1 - g
        lam, other_lam = other_lam, lam if groups > 1 else other_lam
        no_rise, no_fall, top = (_NO_RISE + 2 * g) * width, (_NO_FALL + 2 * g) * width, lowest
        for k in range(0, width, lanes):
            neg_grads = load(scan, k)
            if length:
                change = multiply_add(-1, load(Q, fallen + k), load(Q, risen + k))
                neg_grads = multiply_add(-length, change, neg_grads)
                store(scan, k, neg_grads)
            rising = multiply_add(-1, load(scan, no_rise + k), multiply_add(1, neg_grads, -lam))
            top = maximum(top, tagged(rising, k))
        i, length, idle = _place(top), np.float32(0), idle + 1
        if i >= width:  # a NaN, whose bits are no tag: float32 has overflowed
            return steps
        if steps >= limit or scan[_NO_RISE + 2 * g, i]:
            continue
        if not places[i]:
            _copy_row(K, terms, active, i)
        risen, own, best, steepest = places[i] - width, scan[_DIAGONAL, i], zero, zero
        lam = scan[_NEG_GRAD, i]
        other_lam = other_lam if groups > 1 else lam
        for k in range(0, width, lanes):
            slope = multiply_add(-1, load(scan, k), lam)
            slope = maximum(multiply_add(-1, load(scan, no_fall + k), slope), zero)
            bend = multiply_add(-2, load(Q, risen + k), multiply_add(1, load(scan, width + k), own))
            gain = multiply_add(slope, approximate_inverse(maximum(bend, flat)), zero)
            best = maximum(best, tagged(multiply_add(slope, gain, zero), k))
            steepest = maximum(steepest, slope)
        if not largest(steepest) > tolerance:
            continue
        j = _place(best)
        if j >= width or scan[_NO_FALL + 2 * g, j]:
            return steps
        if not places[j]:
            _copy_row(K, terms, active, j)
        curvature = own + scan[_DIAGONAL, j] - 2 * Q[risen + j]
        u, v = members[min(i, m - 1)], members[min(j, m - 1)]
        if curvature < -_ROUNDING:
            suspects[u] = suspects[v] = True
        up, down = hi[u] - beta[u] if i < m else 1e300, beta[v] - lo[v] if j < m else 1e300
        step = min((lam - scan[_NEG_GRAD, j]) * unit / max(curvature, _FLAT), up, down)
        if not 0 <= step < 1e300:
            return steps
        if i < m:
            beta[u] = hi[u] if step == up else beta[u] + step
            scan[_NO_RISE + 2 * g, i], scan[_NO_FALL + 2 * g, i] = _BLOCKED * (step == up), 0
        if j < m:
            beta[v] = lo[v] if step == down else beta[v] - step
            scan[_NO_RISE + 2 * g, j], scan[_NO_FALL + 2 * g, j] = 0, _BLOCKED * (step == down)
        fallen, length, steps, idle = places[j] - width, np.float32(step / unit), steps + 1, 0
    return steps


@helper
def _place(values: Any) -> int:
    """Where the largest of the tagged values came from."""
    return int(np.float32(largest(values)).view(np.int32) & (TAGS - 1))


@helper
def _copy_row(K: Pair, terms: Terms, active: _Active, k: int) -> None:
    members, split, scan, Q, places, shift, size, _ = active
    m, width, scale = len(members), scan.shape[1], 1 / size
    target, lanes = Q[places[m + 1] :], count(Q)
    places[k] = places[m + 1] = places[m + 1] + width
    store(target, width - lanes, multiply_add(0, load(scan, 0), 0))
    if k == m:
        for t in range(m):
            target[t] = 0
        return
    sides = row_of(K, members[k])
    for side in range(2):
        source, first, last, moved = sides[side], side * split, m if side else split, side * K.m
        part, chosen = target[first:last], members[first:last]
        if len(part) == len(source):
            for t in range(len(part)):
                part[t] = (source[t] - shift) * scale
        else:
            for t in range(len(part)):
                part[t] = (source[np.uintp(chosen[t] - moved)] - shift) * scale
    target[k] = scan[_DIAGONAL, k]
