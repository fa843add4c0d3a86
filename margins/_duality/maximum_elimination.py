"""Eliminating a maximum of several lines in one score, such as max(0, 1 − m, 1 − 2m).

Its multipliers yₖ ≥ 0 have a fixed sum, and act on the rest of the dual only through σ = Σ sₖyₖ.
The cheapest y for each σ follows the lower convex hull of the points (sₖ, costₖ), so each edge of
that hull becomes one variable in a box.
"""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Mask
from margins._base.cancellation import NOISE
from margins._duality.substitutions import (
    Dual,
    Members,
    Substitution,
    disjoint,
    effects,
    mapping,
    members_of,
    multiples,
    substituted,
)


def eliminate_maxima(dual: Dual, free: Mask, named: Mask) -> tuple[Dual, Substitution] | None:
    """Remove those of the `free` equalities that the rule fits. None if it fits none."""
    if not (free := free & (np.diff(dual.B.indptr) > 2) & (dual.r != 0)).any():
        return None
    members = members_of(dual, free)
    j, there = members.variables, members.variables >= 0
    share = members.weights / dual.r[members.equalities]  # of the sum, in a unit of the variable
    plain = (dual.lo[j] == 0) & np.isposinf(dual.hi[j]) & (dual.d[j] == 0) & (share > 0)
    members = Members(members.equalities, j, share).only((plain | ~there).all(axis=0))
    members = members.only(disjoint(members, len(dual.p)))
    if not members.equalities.size:
        return None
    rows = effects(dual, members)
    direction = _direction(rows)
    s = np.array([multiples(row, of=direction) for row in rows])
    in_line = ~np.isnan(s).any(axis=0) & s.any(axis=0)
    if not in_line.any():
        return None
    members, slopes = members.only(in_line), s[:, in_line]
    cost = np.where(members.variables >= 0, dual.p[members.variables] / members.weights, np.inf)
    s = np.where(_on_hull(slopes, cost), slopes, np.inf)
    order = np.argsort(s, axis=0)
    s, share = (np.take_along_axis(part, order, axis=0) for part in (s, members.weights))
    j = np.take_along_axis(members.variables, order, axis=0)

    # Start at the corner of least |slope|. Each variable then moves along one edge, away from it.
    corner, each = np.abs(s).argmin(axis=0), np.arange(s.shape[1])
    k, e = np.nonzero(np.isfinite(s[1:]))
    left, right = s[k, e], s[k + 1, e]
    start = np.where(k >= corner[e], left, right)
    t, stay = np.zeros(len(dual.p)), np.setdiff1d(np.arange(len(dual.p)), j)
    t[j[corner, each]] = 1 / share[corner, each]
    old, edge = np.concatenate([stay, j[k, e], j[k + 1, e]]), len(stay) + np.arange(len(k))
    steps = np.array([-1 / share[k, e], 1 / share[k + 1, e]]) / (right - left)
    new = np.concatenate([np.arange(len(stay)), edge, edge])
    M = mapping(old, new, np.append(np.ones(len(stay)), steps), dual)
    before, after = np.vstack([s[:1] - 1, s[:-1]]), np.vstack([s[1:], s[:1] + np.inf])

    def total_slope(z: Floats) -> Floats:
        return np.asarray((slopes * members.weights * z[members.variables]).sum(axis=0))

    def complete(z: Floats) -> None:
        sigma = total_slope(z)
        with np.errstate(invalid="ignore"):
            y = np.fmin((sigma - before) / (s - before), (after - sigma) / (after - s))
        z[j[j >= 0]] = (np.where(np.isfinite(s), np.clip(y, 0, 1), 0.0) / share)[j >= 0]

    def shorten(z: Floats) -> Floats:
        return np.append(z[stay], np.clip(total_slope(z)[e], left, right) - start)

    source, ones = np.append(stay, j[k, e]), np.ones(M.shape[1])
    scale = np.append(ones[: len(stay)], np.full(len(k), np.nan))
    removed = members._replace(weights=members.weights * dual.r[members.equalities])
    step = Substitution(dual, M, t, source, scale, 0 * ones, removed, complete, shorten)
    box = np.append(dual.lo[stay], left - start), np.append(dual.hi[stay], right - start)
    return substituted(dual, step, *box, dual.p @ M, np.append(dual.d[stay], 0 * left)), step


def _direction(rows: list[Any]) -> Any:
    """The sum of the rows' sizes, with the signs of the first that has any."""
    signs: Any = sum(row.sign() * 0.5**k for k, row in enumerate(rows))
    return sparse.csr_array(signs.sign().multiply(sum(abs(row) for row in rows)))


def _on_hull(s: Floats, cost: Floats) -> Mask:
    """The corners of the lower convex hull of each column's points."""
    with np.errstate(all="ignore"):
        run, rise = s[:, None] - s, cost[:, None] - cost
        slope, earlier = rise / run, np.tri(len(s), k=-1, dtype=bool)[:, :, None]
        from_left = np.where(run > NOISE, slope, -np.inf).max(axis=1)
        to_right = np.where(run < -NOISE, slope, np.inf).min(axis=1)
        hidden = (np.abs(run) <= NOISE) & ((rise > 0) | ((rise == 0) & earlier))
    return np.asarray((from_left < to_right) & ~hidden.any(axis=1) & np.isfinite(cost))
