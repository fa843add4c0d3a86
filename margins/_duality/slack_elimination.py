"""Eliminating the dual's equality for a slack variable, such as αᵢ + μᵢ = C.

A multiplier is *idle* if, like μᵢ, it appears neither in w nor in another equality, and otherwise
it is *coupled*. Where an equality has one coupled multiplier, minimising over the idle ones leaves
it a box and a piecewise quadratic cost. Two coupled ones of opposite effect, as at the two sides of
a tube, count as one, because at most one of them need be positive.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask
from margins._base.cancellation import NOISE, without_noise
from margins._duality.knapsack import Knapsacks
from margins._duality.substitutions import (
    Dual,
    Members,
    Substitution,
    coupling,
    disjoint,
    effects,
    mapping,
    members_of,
    multiples,
    substituted,
)


class _Pieces(NamedTuple):
    """The cost of the idle members, as a function of the sum σ of the coupled ones.

    On piece s, from lo[s] to hi[s], its slope is slope[s] + bend[s]·σ.
    """

    lo: Floats
    hi: Floats
    slope: Floats
    bend: Floats

    @staticmethod
    def of(idle: Knapsacks, total: Floats) -> "_Pieces":
        x, before, after = idle.curve()
        first, last = total - before, total - after
        with np.errstate(all="ignore"):
            bend = np.diff(x, axis=0) / (first[1:] - last[:-1])
            sloped = (
                np.isfinite(bend) & (bend > 0) & (first[1:] - last[:-1] > NOISE * np.abs(last[:-1]))
            )
            slope = without_noise(x[:-1] - bend * last[:-1], np.abs(x[:-1]))
        lo, hi = last[:-1].copy(), first[1:].copy()
        lo[0], hi[-1] = np.where(sloped[0], -np.inf, lo[0]), np.where(sloped[-1], np.inf, hi[-1])
        ramps = lo, np.where(sloped, hi, lo), np.where(sloped, slope, 0), np.where(sloped, bend, 0)
        again = np.diff(x, axis=0, prepend=-np.inf) == 0
        jumps = np.where(again, last, first), last, x, np.zeros_like(x)
        return _Pieces(*(np.vstack(parts) for parts in zip(jumps, ramps, strict=True)))


def eliminate_slacks(dual: Dual, free: Mask, named: Mask) -> tuple[Dual, Substitution] | None:
    """Remove those of the `free` equalities that the rule fits. None if it fits none."""
    counts, coupled = np.diff(dual.B.indptr), coupling(dual) > 0
    working = (dual.B != 0) @ coupled.astype(float)
    if not (free := free & (counts > 0) & (working <= 2)).any():
        return None
    members = members_of(dual, free)
    # The coupled members come first, and the first has a positive weight.
    later = ~coupled[members.variables] | (members.variables < 0)
    order = np.argsort(later, axis=0, kind="stable")
    j = np.take_along_axis(members.variables, order, axis=0)
    a = np.take_along_axis(members.weights, order, axis=0)
    j, a = np.vstack([j, np.full_like(j[:1], -1)]), np.vstack([a, np.ones_like(a[:1])])
    flip, live = np.sign(a[0]), coupled[j] & (j >= 0)
    turned, total = Members(members.equalities, j, a * flip), flip * dual.r[members.equalities]
    idle, own = turned.knapsacks(dual, -dual.p, ~live), turned.knapsacks(dual, -dual.p, live)
    pieces = _Pieces.of(idle, total)
    with np.errstate(invalid="ignore"):
        least, most = pieces.lo.min(axis=0), pieces.hi.max(axis=0)  # NaN where bounds conflict
        lo, hi = np.maximum(own.lo[:2], least), np.minimum(own.hi[:2], most)
    surplus = surplus_variables(dual, members.equalities)
    ratio = _opposition(dual, turned, live[1], surplus)
    # Two members can be netted against each other if that never raises the cost.
    entry = (pieces.lo <= 0) & (pieces.hi > 0)
    first, second = np.where(entry, pieces.slope, 0.0).sum(axis=0) - own.target[:2]
    cancel = ratio * first + second >= -NOISE * (np.abs(ratio * first) + np.abs(second))
    cancel &= (ratio > 0) & entry.any(axis=0)
    straight = (entry & np.isinf(pieces.hi) & (pieces.bend == 0)).any(axis=0)  # so they never meet
    chosen = (lo[0] <= hi[0]) & (~live[1] | ((cancel | straight) & (own.lo[:2] == 0).all(axis=0)))
    chosen[chosen] = disjoint(turned.only(chosen), len(dual.p))
    if not chosen.any():
        return None

    turned, total, live = turned.only(chosen), total[chosen], live[:, chosen]
    ratio, cancel = ratio[chosen], cancel[chosen]
    idle, own = (Knapsacks(*(part[:, chosen] for part in v)) for v in (idle, own))
    pieces = _Pieces(*(part[:, chosen] for part in pieces))
    j, a, lo, hi = turned.variables, turned.weights, lo[:, chosen], hi[:, chosen]
    others = np.ones(len(dual.p), bool)
    others[j[j >= 0]] = False
    stay, t = np.flatnonzero(others), np.zeros(len(dual.p))
    new = [(stay, *(v[stay] for v in (t, dual.lo, dual.hi, dual.p, dual.d)))]
    for k in (0, 1):  # each coupled member becomes one variable for each piece that its box meets
        base = np.clip(0.0, lo[k], hi[k])
        t[j[k, live[k]]] = (base / a[k])[live[k]]
        first, last = np.maximum(pieces.lo, lo[k]), np.minimum(pieces.hi, hi[k])
        s, e = np.nonzero((first < last) & live[k])
        start, bend = np.clip(base[e], first[s, e], last[s, e]), pieces.bend[s, e] + own.d[k, e]
        slope, weight = pieces.slope[s, e] - own.target[k, e] + bend * start, a[k, e]
        ends = (first[s, e] - start) / weight, (last[s, e] - start) / weight
        box = np.minimum(*ends), np.maximum(*ends)
        new.append((j[k, e], start / weight, *box, slope * weight, bend * weight**2))
    source, start, *costs = map(np.concatenate, zip(*new, strict=True))
    order = np.argsort(source, kind="stable")
    source, start, ones = source[order], start[order], np.ones(len(source))

    def complete(z: Floats) -> None:
        y = np.where(live, a * z[j], 0.0)
        common = np.where(cancel, np.minimum(y[0] / np.where(cancel, ratio, 1.0), y[1]), 0.0)
        y[:2] -= ratio * common, common
        y += idle.solve(total - y.sum(axis=0))
        z[j[j >= 0]] = (y / a)[j >= 0]
        if common.any():
            z[surplus.col] += (dual.r - dual.B @ z)[surplus.row] / surplus.data

    M = mapping(source, np.arange(len(source)), ones, dual)
    step = Substitution(dual, M, t, source, ones, start, members.only(chosen), complete)
    return substituted(dual, step, *(part[order] for part in costs)), step


def surplus_variables(dual: Dual, but: Indices) -> Any:
    """The entries of B whose variables are idle and rise at no cost: one at most in each row.

    Such a variable makes its equality an inequality, as that of ε ≥ 0 does in ν regression.
    """
    free = (coupling(dual) == 0) & (dual.p == 0) & (dual.d == 0) & np.isposinf(dual.hi)
    B = sparse.coo_array(dual.B)
    able = np.flatnonzero(free[B.col] & ~np.isin(B.row, but))
    first = able[np.unique(B.row[able], return_index=True)[1]]
    return sparse.coo_array((B.data[first], (B.row[first], B.col[first])), B.shape)


def _opposition(dual: Dual, members: Members, both: Mask, surplus: Any) -> Floats:
    """ρ > 0 where ρ units of the first member's y undo one unit of the second's; elsewhere 0.

    In an equality that has a surplus variable it is enough that this can make up for the two.
    """
    ratio = np.zeros(len(both))
    if both.any():
        equalities, j, a = members.only(both)
        first, second = effects(dual, Members(equalities, j[:2], a[:2]))
        loose = dual.atoms.shape[1] + surplus.row
        lost = [rows[:, loose] @ sparse.diags_array(surplus.data) for rows in (first, second)]
        for rows in (first, second):
            rows.data[np.isin(rows.indices, loose)] = 0.0
        rho = np.fmax(-multiples(second, of=first), 0.0)
        ratio[both] = rho * ((sparse.diags_array(rho) @ lost[0] + lost[1] < 0).sum(axis=1) == 0)
    return ratio
