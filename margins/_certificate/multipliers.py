"""The best multipliers λ of the sums, which give the intercept, for given scores."""

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, magnitude
from margins._form.equalities import least_squares
from margins._form.form import Form
from margins._form.groups import Groups, running_sums

_NEGLIGIBLE = 1e-13  # room of this size, against the largest |β|, is rounding and pins nothing


def multiplier_intervals(form: Form, beta: Floats, scores: Floats) -> Floats:
    """For each group, the interval of λ that minimises the primal. β must be feasible.

    With t = minus the gradient, λ should lie above the t of each variable that can rise, and below
    that of each that can fall. Where no λ does, the best one lies between the two extremes.
    """
    groups = form.groups
    if not groups.count:
        return np.empty((0, 2))
    targets, negligible = form.targets(beta, scores), np.minimum(magnitude(beta), form.cap)
    negligible *= _NEGLIGIBLE
    rises, falls = form.hi - beta > negligible, beta - form.lo > negligible
    low, high = groups.max(targets, rises), groups.min(targets, falls)
    if (crossed := low > high).any():
        # Only these variables change sides between the extremes. Near the optimum they are few.
        rises &= targets >= groups.spread(np.where(crossed, high, np.inf), np.inf)
        falls &= targets <= groups.spread(np.where(crossed, low, -np.inf), -np.inf)
        inside = np.flatnonzero(rises | falls)
        own = Groups(form.group[inside], groups.count)
        most = 2 * groups.sum(np.abs(beta))[own.group] + 1  # outweighs all that the rest can shift
        t, d = targets[inside], form.d[inside]
        rooms = form.hi[inside] - beta[inside], beta[inside] - form.lo[inside]
        up, down = (np.where(d > 0, room, np.minimum(room, most)) for room in rooms)
        best = _root(own, t, d, up, down) if d.any() else _quantile(own, t, up, down)
        low, high = np.where(crossed, best, low), np.where(crossed, best, high)
    if form.hard:  # whatever it costs elsewhere, a hard constraint must hold
        least = groups.max(targets, np.isinf(form.hi) & (form.d == 0))
        greatest = groups.min(targets, np.isinf(form.lo) & (form.d == 0))
        low, high = (
            np.where(least <= greatest, np.clip(end, least, greatest), end) for end in (low, high)
        )
    return np.column_stack([low, high])


def midpoints(intervals: Floats) -> Floats:
    """A λ for each group, whose mean b is the middle of its interval or the finite end."""
    finite = np.isfinite(intervals)
    used = finite & finite.all(axis=0) if finite.all(axis=0).any() else finite
    return np.asarray(np.where(used, intervals, 0.0).sum(axis=1) / np.maximum(used.sum(axis=1), 1))


def lagrangian_descent(form: Form, beta: Floats, scores: Floats) -> Floats:
    """Minus the gradient of the Lagrangian, at the best multipliers: where each β wants to go."""
    multipliers = midpoints(multiplier_intervals(form, beta, scores))
    return form.targets(beta, scores) - form.per_variable(multipliers)


def estimated_prices(form: Form, beta: Floats, scores: Floats) -> Floats:
    """The multipliers μ of Eβ = e that the free variables ask for, where a solver gave none."""
    if form.E is None:
        return np.empty(0)
    free = (beta > form.lo) & (beta < form.hi)
    A = sparse.diags_array(1.0 * free) @ form.equalities[0].T
    return least_squares(A, free * form.targets(beta, scores), axis=0)[len(form.sums) :]


def _quantile(groups: Groups, targets: Floats, up: Floats, down: Floats) -> Floats:
    """Minimise the gap Σ up·(t − λ)₊ + down·(λ − t)₊ in each group: a weighted quantile of t."""
    order = np.argsort(targets)
    order = order if groups.whole else order[np.argsort(groups.group[order], kind="stable")]
    slopes = np.empty(len(order))  # of the gap, just above each target
    slopes[order] = running_sums((up + down)[order], groups.group[order])
    rising = slopes >= groups.spread(groups.sum(up))
    return np.minimum(groups.min(targets, rising), groups.max(targets, np.ones_like(rising)))


@np.errstate(over="ignore")  # an endless step is clipped
def _root(groups: Groups, targets: Floats, d: Floats, up: Floats, down: Floats) -> Floats:
    """Solve Σ clip((t − λ)/d, −down, up) = 0 in each group, by Newton's method in a bracket."""
    every = np.ones(len(d), bool)
    low, high = (np.nan_to_num(s * groups.max(s * targets, every), False, 0, 0, 0) for s in (-1, 1))
    rate, level = 1 / np.maximum(d, 1e-100), (low + high) / 2
    for _ in range(200):
        unclipped = (targets - groups.spread(level)) * rate
        step = np.clip(unclipped, -down, up)
        excess, slope = groups.sum(step), groups.sum((step == unclipped) * rate)
        low, high = np.where(excess > 0, level, low), np.where(excess > 0, high, level)
        newton = level + np.divide(excess, slope, out=np.full(len(low), np.inf), where=slope > 0)
        # A variable with d = 0 that is met exactly makes any step look short.
        settled = (excess == 0) | ((newton == level) & (slope < 1e99))
        settled |= high - low <= 1e-15 * np.abs(level)
        if settled.all():
            break
        better = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        level = np.where(settled, level, better)
    return np.asarray(level)
