"""The complete solve of small forms in one call: improve β, and bound the optimum, in turn.

A form is plain: a variable for each row of a stored K, a primal that allows slack, and no
equalities but the sums. `_bound` is the certificate's P and D for that case. It works in float64
from fresh scores, so what `improve` does in float32 is only ever a correction to β.
"""

from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import ROUNDOFF
from margins._native.free_newton import descend
from margins._native.jit import compiled, helper, scratch
from margins._native.pair_matrix import Pair, Tiles, Workspace, fill_scores, pair_of, row_of
from margins._native.records import Terms
from margins._native.small_smo import improve

_POLISHED_GAP = 1e-14
_SNAP = 1e-10  # a variable this near its bound, against the largest, is put at the bound
_REDUCTION = 3e-5  # of the violation, that float32 is good for before the scores are renewed
_IDLE_ROUNDS = 4  # that gain nothing, after which a route takes over

# Work is counted in entries of the matrix that are read.
_POLISH_WORK = 3e6  # a Newton step that costs less is taken to end a polish
_NEWTON_WORK = 0.5  # for each of the n³ of its n free variables


class Target(NamedTuple):
    """The gap, the limit on work and the kernel's errors, for every form of a call."""

    gap: float
    work: float
    """How many entries of its matrix one form may read."""
    polish: bool
    roundings: float
    """The error of a kernel value."""
    deficit: float
    """By how much an eigenvalue of K may lie below 0."""
    scored: bool = False
    """Whether the start comes with its scores. They guide the first round, and prove nothing."""


class Answers(NamedTuple):
    """The arrays that a call reads and fills, beside the terms."""

    radii: Any
    beta: Any
    """A start, and then the answer."""
    scores: Any
    sums: Any
    """By form and group."""
    intervals: Any
    """By form and group, the least and the greatest of the best λ."""
    bounds: Any
    """A record for each form."""
    suspects: Any
    """Whether each variable was in a step that met a negative curvature."""


@compiled
def solve_pairs(
    tiles: Tiles, terms: Terms, aim: Target, answers: Answers, space: Workspace, done: int
) -> int:
    """Go on from form number `done` until a clock should be read, and return how many are done.

    The forms' variables follow one another.
    """
    start, work = 0, 0.0
    for form in range(len(tiles.spans)):
        end = start + tiles.spans[form, 0, 1] + tiles.spans[form, 1, 1]
        if form >= done:
            if work > aim.work:
                return form
            own = Terms(
                terms.rows,
                terms.p[start:end],
                terms.lo[start:end],
                terms.hi[start:end],
                terms.d[start:end],
                terms.slot[start:end],
                terms.groups,
                terms.strictness,
            )
            work += _solve(pair_of(tiles, form, space), own, aim, answers, form, start, space)
        start = end
    return len(tiles.spans)


@compiled
def certify_linear(
    terms: Terms,
    sums: Any,
    beta: Any,
    scores: Any,
    squares: tuple[float, float],
    radii: Any,
    aim: Target,
    intervals: Any,
    bounds: Any,
) -> None:
    """The bounds of one form at a feasible β and a model w, from Xw, ‖w‖² and ‖Xᵀβ‖²."""
    own = bounds[0]
    _bound(terms, sums, beta, scores, radii, aim, intervals, own, scratch(len(beta)))
    own["primal"] += (squares[0] - own["norm_squared"]) / 2
    own["dual"] -= (squares[1] - own["norm_squared"]) / 2
    own["norm_squared"] = squares[0]


@helper
def _solve(
    K: Pair, terms: Terms, aim: Target, answers: Answers, form: int, first: int, space: Workspace
) -> float:
    """Solve the form whose variables start at `first` in `answers`. Returns the work done."""
    n, sums, bounds = len(terms.p), answers.sums[form], answers.bounds[form]
    beta, scores = answers.beta[first : first + n], answers.scores[first : first + n]
    radii, neg_grad, free = answers.radii[first : first + n], scratch(n), scratch(n + 1, np.intp)
    suspects = answers.suspects[first : first + n]
    work = credit = 0.0
    highest, least, idle, fresh = -np.inf, np.inf, 0, not aim.scored
    while True:
        _settle(terms, sums, beta)
        if fresh:
            fill_scores(K, beta, scores)
        support = 0
        for value in beta:
            support += value != 0
        renewal = n * (support + 50.0)
        _bound(terms, sums, beta, scores, radii, aim, answers.intervals[form], bounds, neg_grad)
        size = max(abs(bounds["primal"]), abs(bounds["dual"]), 1e-300)
        gap, work = (bounds["primal"] - bounds["dual"]) / size, work + renewal
        steered, fresh = not fresh, True
        if steered and gap <= aim.gap:
            continue
        idle += (gap > least / 2) & (bounds["dual"] - highest < 1e-5 * gap * size)
        highest, least = max(highest, bounds["dual"]), min(least, gap)
        polishing = aim.polish and gap <= aim.gap
        target = max(_POLISHED_GAP if polishing else aim.gap, bounds["error"] / size / 8)
        ended = gap <= target or work > aim.work or idle >= _IDLE_ROUNDS - 2 * polishing
        if ended and not steered:
            return float(work)
        count = 0
        for g in range(max(terms.groups, 1)):
            for i in range(n):
                free[count] = i
                count += (terms.lo[i] < beta[i] < terms.hi[i]) & (terms.slot[i] == g)
        # SMO gets as long as a Newton step would take, so that neither wastes more than half.
        cost = _NEWTON_WORK * count * count * count
        if credit > 0 and credit + _POLISH_WORK * polishing >= cost:
            _newton(K, terms, beta, neg_grad, free[:count], suspects)
            work, credit = work + cost, 0.0
            if polishing:
                continue
        reduction = min(max(target / gap / 3, _REDUCTION), 0.1)
        allowed = min(cost + 4 * renewal + n * (500.0 if support else n + 2000.0), aim.work)
        steps, spent = improve(K, terms, beta, neg_grad, reduction, allowed, space, suspects)
        work, credit = work + spent, credit + spent
        bounds["steps"] += steps


@helper
def _newton(K: Pair, terms: Terms, beta: Any, neg_grad: Any, free: Any, suspects: Any) -> None:
    """Go to the minimum over the free variables, whose groups follow one another."""
    n, ends = len(free), scratch(terms.groups + 2, np.intp)
    H, own = scratch((n, n)), scratch((4, n))
    for k, i in enumerate(free):
        own[0, k], own[1, k], own[2, k], own[3, k] = neg_grad[i], beta[i], terms.lo[i], terms.hi[i]
        for g in range(terms.slot[i], terms.groups):
            ends[g + 1] += 1
        left, right = row_of(K, i)
        for m, j in enumerate(free):
            H[k, m] = left[j] if j < len(left) else right[j - len(left)]
        H[k, k] += terms.d[i]
    convex = descend(H, own[0], own[1], own[2], own[3], ends[: terms.groups + 1])
    for k, i in enumerate(free):
        change, beta[i] = own[1, k] - beta[i], own[1, k]
        suspects[i] |= not convex
        left, right = row_of(K, i)
        for j in range(len(neg_grad)):
            neg_grad[j] -= change * (left[j] if j < len(left) else right[j - len(left)])
        neg_grad[i] -= change * terms.d[i]


@helper
def _settle(terms: Terms, sums: Any, beta: Any) -> None:
    """Make β feasible, with exact bounds."""
    lo, hi, largest = terms.lo, terms.hi, 0.0
    for value in beta:
        largest = max(largest, abs(value))
    for i in range(len(beta)):
        near = _SNAP * min(largest, hi[i] - lo[i])
        beta[i] = (
            lo[i] if beta[i] <= lo[i] + near else hi[i] if beta[i] >= hi[i] - near else beta[i]
        )
    for g in range(terms.groups):
        missing, size = sums[g], abs(sums[g])
        for i in range(len(beta)):
            missing, size = missing - beta[i] * (terms.slot[i] == g), size + abs(beta[i])
        for turn in range(3):  # free variables make up for it, then those that shrink, then any
            for i in range(len(beta) if abs(missing) > 4 * ROUNDOFF * size else 0):
                able = turn == 2 or (beta[i] * missing < 0 if turn else lo[i] < beta[i] < hi[i])
                if able and terms.slot[i] == g and abs(missing) > 4 * ROUNDOFF * size:
                    moved = min(max(beta[i] + missing, lo[i]), hi[i])
                    beta[i], missing = moved, missing - (moved - beta[i])


@helper
def _bound(
    terms: Terms,
    sums: Any,
    beta: Any,
    scores: Any,
    radii: Any,
    aim: Target,
    intervals: Any,
    bounds: Any,
    neg_grad: Any,
) -> None:
    """P at the middle of each interval, D, their rounding error, and minus the gradient."""
    p, lo, hi, d, slot = terms.p, terms.lo, terms.hi, terms.d, terms.slot
    multipliers, shared, size, balance = scratch(terms.groups + 1), 0.0, 0.0, 0.0
    for g in range(terms.groups):
        low, high, mean, free, total = -np.inf, np.inf, 0.0, 0, 0.0
        for i in range(len(beta)):
            if slot[i] == g:
                target, total = -p[i] - scores[i] - d[i] * beta[i], total + beta[i]
                low = max(low, target) if beta[i] < hi[i] else low
                high = min(high, target) if beta[i] > lo[i] else high
                if lo[i] < beta[i] < hi[i]:
                    mean, free = mean + target, free + 1
        if low > high:  # β is not quite optimal, and any λ gives a bound
            low = high = mean / free if free else (low + high) / 2
        intervals[g, 0], intervals[g, 1] = low, high
        multipliers[g] = (low + high) / 2 if high - low < np.inf else 0.0
        shared, size = shared + multipliers[g] * sums[g], max(size, abs(multipliers[g]))
        balance = max(balance, abs(total - sums[g]))
    linear = squares = 0.0
    for i in range(len(beta)):
        term = abs(beta[i]) * radii[i]
        linear, squares = linear + term, squares + term * term
    noise = ROUNDOFF * (linear + aim.roundings * np.sqrt(squares))  # in a score, for a radius of 1
    norm = loss = cost = error = slackness = 0.0
    for i in range(len(beta)):
        price, wrong = p[i] + multipliers[slot[i]], noise * radii[i] + ROUNDOFF * size
        r = -price - scores[i]
        if d[i] > 0:
            u = min(max(r / d[i], lo[i]), hi[i])
            slope = min(abs(u) + wrong / d[i], hi[i] - lo[i])
        else:
            u = hi[i] if r > 0 else lo[i]
            slope = hi[i] - lo[i] if abs(r) < wrong else abs(u)
        norm, loss = norm + beta[i] * scores[i], loss + u * (r - d[i] * u / 2)
        cost += beta[i] * (price + d[i] * beta[i] / 2)
        error += max(slope, abs(beta[i])) * wrong + aim.deficit * beta[i] * beta[i]
        neg_grad[i] = r - d[i] * beta[i]
        room = (hi[i] if neg_grad[i] > 0 else lo[i]) - beta[i]
        slackness = max(slackness, room * neg_grad[i] if abs(room) < np.inf else 0.0)
    bounds["primal"], bounds["dual"] = shared + norm / 2 + loss, shared - norm / 2 - cost
    bounds["error"], bounds["norm_squared"] = error, norm
    bounds["balance"], bounds["slackness"] = balance, slackness
