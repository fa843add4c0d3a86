"""Compiled passes over the rows of X, which is given as `rows.arrays(X)`."""

from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._native.jit import compiled, helper, inlined, scratch
from margins._native.records import Terms
from margins._native.rows import row_add, row_dot, row_outer, row_prefetch
from margins._native.simd import prefetch

_BATCH = 1024  # rows among which those that count are picked out at once
_AHEAD = 3  # rows that are being fetched while one is used


def dots(X: Any, rows: Indices, w: Floats, out: Floats | None = None) -> Floats:
    """X[rows] @ w"""
    fill_dots(X, _writable(rows), w, result := np.empty(len(rows)) if out is None else out)
    return result


def add_rows(X: Any, rows: Indices, amounts: Floats, totals: Floats, cells: Any = None) -> None:
    """totals += amounts @ X[rows]; or with `cells`, each row's share goes to totals[its cell]."""
    cells = np.empty(0, np.intp) if cells is None else _writable(cells)
    _add_rows(X, _writable(rows), amounts, cells, totals[None] if totals.ndim == 1 else totals)


def _writable(array: Indices) -> Indices:
    """A read-only array is another type to numba, which would compile the loop again."""
    return array if array.flags.writeable else array.copy()


@compiled
def fill_dots(X: Any, rows: Any, w: Any, result: Any) -> None:
    """result = X[rows] @ w"""
    for i in range(len(rows)):
        result[i] = row_dot(X, np.uintp(rows[i]), w)


@compiled
def _add_rows(X: Any, rows: Any, amounts: Any, cells: Any, totals: Any) -> None:
    used = scratch(_BATCH + 1, np.uintp)
    for start in range(0, len(rows), _BATCH):
        count = 0
        for i in range(start, min(start + _BATCH, len(rows))):  # a branch would be mispredicted
            used[np.uintp(count)] = i
            count += amounts[np.uintp(i)] != 0
        for i in used[:count]:
            row_add(X, np.uintp(rows[i]), amounts[i], totals[cells[i] if len(cells) else 0])


@compiled
def add_outer(X: Any, rows: Any, weights: Any, H: Any) -> None:
    """H += Σ weight·xxᵀ, in its lower triangle at least."""
    for i in range(len(rows)):
        row_outer(X, np.uintp(rows[i]), weights[i], H)


@compiled
def add_outer_times(X: Any, rows: Any, weights: Any, z: Any, total: Any) -> None:
    """total += Σ weight·xxᵀz, which reads each row from memory once."""
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        row_add(X, row, weights[i] * row_dot(X, row, z), total)


class Descent(NamedTuple):
    """The state of coordinate descent. The last three have an entry for each slot."""

    beta: Floats
    w: Floats
    lengths: Floats
    """Of each variable's step, for a gradient of −1."""
    overlaps: Floats
    """h, for each variable."""
    neg_grad: Floats
    """Minus the gradient that each variable met at its last visit."""
    multipliers: Floats
    """λ − hᵀβ"""
    excess: Floats
    """Σβ − s"""
    penalty: Floats


@compiled
def descend(
    X: Any, terms: Terms, state: Descent, order: Any, seed: int, threshold: float
) -> tuple[int, float]:
    """Minimise over each variable of `order` in turn, and return (count, typical violation).

    A sum enters through the augmented Lagrangian (λ − hᵀβ)·e + ½·penalty·e², where e is the excess.
    Variables pressed against a bound by more than `threshold` are dropped; the first `count` stay.
    """
    beta, w, lengths, h, met, multipliers, excess, penalty = state
    _shuffle(order, seed)
    count, moves, squares = 0, 0, 0.0
    for k in range(len(order)):
        row_prefetch(X, terms.rows[order[min(k + _AHEAD, len(order) - 1)]])
        _prefetch_variable(terms, state, order[min(k + 2 * _AHEAD, len(order) - 1)])
        i = np.uintp(order[k])
        g, row = np.uintp(terms.slot[i]), np.uintp(terms.rows[i])
        price = terms.p[i] + multipliers[g] + (penalty[g] - h[i]) * excess[g]
        met[i] = neg_grad = -price - terms.d[i] * beta[i] - row_dot(X, row, w)
        moved = min(max(beta[i] + neg_grad * lengths[i], terms.lo[i]), terms.hi[i])
        order[count] = i
        count += (moved != beta[i]) | (abs(neg_grad) <= threshold)
        if moved != beta[i]:
            moves, squares = moves + 1, squares + neg_grad * neg_grad
            row_add(X, row, moved - beta[i], w)
            excess[g] += moved - beta[i]
            multipliers[g] -= h[i] * (moved - beta[i])
            beta[i] = moved
    for k in range(len(excess)):
        multipliers[k] += penalty[k] * excess[k]
    return count, np.sqrt(squares / max(moves, 1))


@inlined
def _prefetch_variable(terms: Terms, state: Descent, i: int) -> None:
    prefetch(terms.rows, i)
    prefetch(terms.slot, i)
    for fixed in (terms.p, terms.d, terms.lo, terms.hi):
        prefetch(fixed, i)
    for own in (state.beta, state.lengths, state.overlaps, state.neg_grad):
        prefetch(own, i)


@compiled
def extrapolate(X: Any, terms: Terms, state: Descent, before: Any, factor: float) -> None:
    """A momentum step of `factor` times the move since `before` = (β, w), which it updates.

    A variable stops at its bound. A block, which has no penalty, then stops as a whole.
    """
    beta, w, old_beta, old_w = state.beta, state.w, before[0], before[1]
    shares = scratch(len(state.penalty))
    for k in range(len(shares)):
        shares[k] = factor
    for j in range(len(w)):
        w[j], old_w[j] = w[j] + factor * (w[j] - old_w[j]), w[j]
    for i in range(len(beta) if terms.groups > 1 else 0):
        move, g = beta[i] - old_beta[i], np.uintp(terms.slot[i])
        if move and g < terms.groups and not state.penalty[g]:
            shares[g] = min(
                shares[g], ((terms.hi[i] if move > 0 else terms.lo[i]) - beta[i]) / move
            )
    for i in range(len(beta)):
        if beta[i] != old_beta[i]:
            move, g = beta[i] - old_beta[i], np.uintp(terms.slot[i])
            old_beta[i] = beta[i]
            wanted = beta[i] + shares[g] * move
            beta[i] = min(max(wanted, terms.lo[i]), terms.hi[i])
            state.excess[g] += beta[i] - old_beta[i]
            state.multipliers[g] -= state.overlaps[i] * (beta[i] - old_beta[i])
            if beta[i] != wanted or shares[g] < factor:
                row_add(X, np.uintp(terms.rows[i]), beta[i] - old_beta[i] - factor * move, w)


@helper
def _shuffle(order: Any, seed: int) -> None:
    """By the high bits of Knuth's linear congruential generator."""
    bits, half = np.uint64(seed), np.uint64(32)
    for k in range(len(order)):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (bits >> half) * np.uint64(k + 1) >> half
        order[k], order[other] = order[other], order[k]


class SmallGroups(NamedTuple):
    """Small groups. Those of a group's members that still take part come first."""

    members: Indices
    starts: Indices
    counts: Indices
    work: Floats
    """Four rows, as long as the largest group."""


@compiled
def descend_blocks(
    X: Any,
    terms: Terms,
    state: Descent,
    blocks: SmallGroups,
    order: Any,
    seed: int,
    threshold: float,
) -> tuple[int, float]:
    """Like `descend`, for an `order` of groups, and with the largest violation.

    Each group moves as a whole, and keeps its sum. The step is the best one if its atoms are
    orthogonal. Otherwise it may be cut short.
    """
    beta, w, lengths = state.beta, state.w, state.lengths
    members, starts, counts, work = blocks
    neg_grad, step, down, up = work[0], work[1], work[2], work[3]
    _shuffle(order, seed)
    count, violation = 0, 0.0
    for k in range(len(order)):
        row_prefetch(X, terms.rows[members[starts[order[min(k + 1, len(order) - 1)]]]])
        g = order[k]
        own = members[starts[g] : starts[g] + counts[g]]
        low, high = -np.inf, np.inf
        for j, i in enumerate(own):
            score = row_dot(X, np.uintp(terms.rows[i]), w)
            neg_grad[j] = -terms.p[i] - terms.d[i] * beta[i] - score
            down[j], up[j], step[j] = terms.lo[i] - beta[i], terms.hi[i] - beta[i], 0.0
            low = max(low, neg_grad[j] if up[j] else low)
            high = min(high, neg_grad[j] if down[j] else high)
        multiplier, promised, bend, share = (low + high) / 2, 0.0, 0.0, 1.0
        if low > high:
            violation = max(violation, (low - high) / 2)
            multiplier = _group_multiplier(neg_grad, down, up, lengths[own[0]], step[: len(own)])
            for j, i in enumerate(own):
                if step[j]:
                    row_add(X, np.uintp(terms.rows[i]), step[j], w)
            for j, i in enumerate(own):
                if step[j]:
                    after = -terms.p[i] - terms.d[i] * (beta[i] + step[j])
                    after -= row_dot(X, np.uintp(terms.rows[i]), w)
                    promised += step[j] * (neg_grad[j] - multiplier)
                    bend += step[j] * (neg_grad[j] - after)
            share = promised / bend if bend > 1.8 * promised > 0 else 1.0
        kept = 0
        for j, i in enumerate(own):
            if share < 1 and step[j]:
                row_add(X, np.uintp(terms.rows[i]), (share - 1) * step[j], w)
            move = share * step[j]
            beta[i] = (
                terms.hi[i] if move == up[j] else terms.lo[i] if move == down[j] else beta[i] + move
            )
            own[kept], state.neg_grad[i] = i, (neg_grad[j] - multiplier) * (move != 0)
            kept += (move != 0) | (abs(neg_grad[j] - multiplier) <= threshold)
        order[count], counts[g] = g, kept
        count += kept > 1
    return count, violation


@helper
def _group_multiplier(neg_grad: Any, down: Any, up: Any, length: float, step: Any) -> float:
    """The λ at which the steps clip(length·(neg_grad − λ), down, up), filled in here, sum to 0.

    Each round takes λ from those that are not fixed yet, and fixes the side that is clipped more.
    """
    step[:] = np.inf
    while True:
        total = count = 0.0
        for j in range(len(step)):
            total += neg_grad[j] if step[j] == np.inf else step[j] / length
            count += step[j] == np.inf
        multiplier, clipped, fixed = total / max(count, 1.0), 0.0, 0
        for j in range(len(step)):
            wanted = length * (neg_grad[j] - multiplier)
            clipped += wanted - min(max(wanted, down[j]), up[j]) if step[j] == np.inf else 0.0
        for j in range(len(step)):
            wanted = length * (neg_grad[j] - multiplier)
            beyond = wanted > up[j] if clipped > 0 else wanted < down[j]
            if step[j] == np.inf and (beyond or clipped == 0):
                step[j], fixed = min(max(wanted, down[j]), up[j]), fixed + 1
        if fixed == count or not fixed:
            return multiplier


class Lasso(NamedTuple):
    """The terms of each column in a step under the L1 penalty."""

    g: Floats
    z: Floats
    price: Floats
    norms: Floats
    ridge: Floats


@compiled
def lasso_pass(columns: Any, order: Any, lasso: Lasso, step: Any, residual: Any) -> None:
    """Minimise over each entry of the step in turn."""
    g, z, price, norms, ridge = lasso
    for j in order:
        neg_grad = g[j] + row_dot(columns, j, residual) - ridge[j] * step[j]
        curvature = norms[j] + ridge[j]
        lowest = step[j] + (neg_grad - price[j]) / curvature
        highest = step[j] + (neg_grad + price[j]) / curvature
        moved = min(max(-z[j], lowest), highest)
        if moved != step[j]:
            row_add(columns, j, step[j] - moved, residual)
            step[j] = moved
