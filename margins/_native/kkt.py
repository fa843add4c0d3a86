"""A solver's estimates of the KKT violations and the duality gap, and its choice of a working set.

They decide what to do next. Only the certificate proves anything. A *slot* is a variable's group,
where those in no group share one more.
"""

from typing import Any

import numpy as np

from margins._native.jit import compiled, helper, larger, scratch
from margins._native.records import Terms

_NONE = 1e300  # added in place of a branch, which would be mispredicted
_SMALL_GROUP = 64  # variables, on average; a block holds many such groups, each with few members


@compiled
def fill_neg_grad(terms: Terms, beta: Any, scores: Any, neg_grad: Any, multipliers: Any) -> None:
    """Put minus the gradient of the Lagrangian in `neg_grad`, and each slot's λ in `multipliers`.

    λ is the mean over the free variables; with none, the middle of the interval the others allow.
    `multipliers` has one more entry than there are groups, which is 0.
    """
    lo, hi, slot = terms.lo, terms.hi, terms.slot
    for i in range(len(beta)):
        neg_grad[i] = -terms.p[i] - scores[i] - terms.d[i] * beta[i]
    multipliers[terms.groups] = 0
    if not terms.groups:
        return
    seen = scratch((terms.groups + 1, 4))  # sum and count of the free; the others' extremes
    for i in range(len(beta)):
        if (beta[i] > lo[i]) & (beta[i] < hi[i]):
            seen[slot[i], 0] += neg_grad[i]
            seen[slot[i], 1] += 1
    stuck = False
    for g in range(terms.groups):
        seen[g, 2] = seen[g, 3] = -_NONE
        stuck |= seen[g, 1] == 0
    for i in range(len(beta) * stuck):
        own = np.uintp(slot[i])
        seen[own, 2] = max(seen[own, 2], neg_grad[i] - _NONE * (beta[i] >= hi[i]))
        seen[own, 3] = max(seen[own, 3], -neg_grad[i] - _NONE * (beta[i] <= lo[i]))
    for g in range(terms.groups):
        low, high = seen[g, 2] > -_NONE / 2, seen[g, 3] > -_NONE / 2
        middle = (low * seen[g, 2] - high * seen[g, 3]) / max(low + high, 1)
        multipliers[g] = seen[g, 0] / seen[g, 1] if seen[g, 1] else middle
    for i in range(len(beta)):
        neg_grad[i] -= multipliers[np.uintp(slot[i])]


@compiled
def gap_and_violation(terms: Terms, beta: Any, neg_grad: Any) -> tuple[float, float]:
    """P − D where w = Σ βⱼaⱼ, and the largest entry of the projected gradient.

    A hard constraint that is violated costs what it would to enlarge the model by that much.
    """
    lo, hi, d = terms.lo, terms.hi, terms.d
    excess, violation, breach, size = 0.0, 0.0, 0.0, 0.0
    for i in range(len(beta)):
        low, high = lo[i], hi[i]
        room = (high if neg_grad[i] > 0 else low) - beta[i]
        violation = larger(violation, abs(neg_grad[i]) if room != 0 else 0.0)
        hard = (abs(room) > _NONE) & (d[i] == 0)
        breach, room = larger(breach, abs(neg_grad[i]) if hard else 0.0), 0.0 if hard else room
        step = room if abs(room) * d[i] <= abs(neg_grad[i]) else neg_grad[i] / d[i]
        excess, size = excess + step * (neg_grad[i] - d[i] * step / 2), size + abs(beta[i])
    return excess + terms.strictness * breach * (size if size > 0 else 1.0), violation


@compiled
def fill_safety(terms: Terms, beta: Any, neg_grad: Any, safety: Any) -> None:
    """The margin by which each variable meets its KKT condition, which is negative if it fails."""
    for i in range(len(beta)):
        rising = neg_grad[i] - _NONE * (beta[i] >= terms.hi[i])
        safety[i] = -larger(rising, -neg_grad[i] - _NONE * (beta[i] <= terms.lo[i]))


@helper
def relative_gap(excess: float, objective: float) -> float:
    """The relative gap, from P − D and D."""
    return excess / max(abs(objective), abs(objective + excess), 1e-300)


@compiled
def choose_block(
    terms: Terms, beta: Any, neg_grad: Any, most_free: int, others: int, seed: int, options: Any
) -> int:
    """Put the working set first in `options`, sorted by slot, and return its size.

    It has free variables, violators on each side, and a partner for each in its group. Violators
    at a bound are drawn with a bias to the worst: the very worst lie close together, so a few steps
    would satisfy them all.
    """
    lo, hi, slot, n = terms.lo, terms.hi, terms.slot, len(beta)
    chosen, keys, free = scratch(n, np.uint8), scratch(n), scratch(terms.groups + 1, np.intp)
    small = terms.groups * _SMALL_GROUP > n
    for i in range(n):
        keys[i] = _noise(i, seed) - _NONE * ((beta[i] <= lo[i]) | (beta[i] >= hi[i]))
    for i in range(n * small):
        free[slot[i]] += keys[i] >= 0
    for i in range(n * small):  # a small group's free variables can move only together
        if keys[i] >= 0 and slot[i] < terms.groups and free[slot[i]] <= _SMALL_GROUP:
            keys[i] = _noise(n + slot[i], seed) - _NONE * (free[slot[i]] < 2)
    taken = _mark_largest(keys, options, most_free, chosen)
    others = (most_free - taken + others) // 2 if small else others  # the rest is for partners
    for side in (1.0, -1.0):
        bound = hi if side > 0 else lo
        for i in range(n):
            luck, key = _noise(i, seed + 1), side * neg_grad[i]
            held = (beta[i] <= lo[i]) | (beta[i] >= hi[i])
            key *= luck * luck * luck * luck if held & (key > 0) else 1 + 1e-9 * luck
            keys[i] = key + 1e-290 * luck - _NONE * ((beta[i] == bound[i]) | (chosen[i] != 0))
        _mark_largest(keys, options, others // 2, chosen)
    ends = scratch(terms.groups + 2, np.intp)
    if terms.groups > 1:
        _add_partners(terms, beta, neg_grad, chosen)
    for i in range(n):
        if chosen[i]:
            ends[slot[i] + 1] += 1
    for g in range(terms.groups):
        ends[g + 1] += ends[g]
    for i in range(n):
        if chosen[i]:
            options[ends[slot[i]]] = i
            ends[slot[i]] += 1
    return int(ends[terms.groups])


@helper
def _add_partners(terms: Terms, beta: Any, neg_grad: Any, chosen: Any) -> None:
    """In each group that has a chosen variable, also choose the maximal violating pair."""
    steepest = scratch((terms.groups + 1, 3), np.intp)  # the two, counted from 1; how many chosen
    for i in range(len(beta)):
        own = steepest[terms.slot[i]]
        if beta[i] < terms.hi[i] and (not own[0] or neg_grad[i] > neg_grad[own[0] - 1]):
            own[0] = i + 1
        if beta[i] > terms.lo[i] and (not own[1] or neg_grad[i] < neg_grad[own[1] - 1]):
            own[1] = i + 1
        own[2] += chosen[i]
    for own in steepest:
        if own[0] and own[1] and own[2]:
            chosen[own[0] - 1] = chosen[own[1] - 1] = 1


@helper
def _noise(i: int, seed: int) -> float:
    """A number in [0, 1) that looks random."""
    mixed = np.uint32(np.uint32(i + seed * 40503) * np.uint32(2654435761))
    mixed = np.uint32(np.uint32(mixed ^ (mixed >> 15)) * np.uint32(2246822519))
    return float(np.int32(mixed >> 1) * 2.0**-31)


@helper
def _mark_largest(keys: Any, options: Any, count: int, chosen: Any) -> int:
    """Choose the places of the largest keys that are not hidden, and count them. Spoils `keys`."""
    floor, held = -_NONE / 2, 0
    for i in range(len(keys) * (count > 0)):
        if keys[i] > floor:  # soon few pass, so most keys cost one comparison
            keys[held], options[held] = keys[i], i
            held += 1
            if held == 3 * count:
                floor, held = _partition(keys[:held], options, count), count
    _partition(keys[:held], options, count)
    for k in range(min(count, held)):
        chosen[options[k]] = 1
    return min(count, held)


@helper
def _partition(keys: Any, options: Any, count: int) -> float:
    """Move the largest keys to the front, without branching on them. Returns a key below them."""
    start, end, floor = 0, len(keys), -_NONE / 2
    while start < count < end:
        middle = (start + end) // 2
        pivot, split = keys[middle], start
        keys[middle], keys[end - 1] = keys[end - 1], pivot
        options[middle], options[end - 1] = options[end - 1], options[middle]
        for k in range(start, end):
            key, option = keys[k], options[k]
            keys[k], options[k] = keys[split], options[split]
            keys[split], options[split] = key, option
            split += key >= pivot
        floor = pivot if split >= count else floor
        start, end = (split, end) if split <= count else (start, split - 1)
    return floor
