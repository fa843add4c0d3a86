"""The passes of sifting, each of which reads a row once. X is given as `rows.arrays(X)`.

The *anchor* is the sample's model, and a *cut* is a later model that splits the clusters of rows.
A model puts a variable on a *side*: 0 at the lower bound, 1 between the bounds, 2 at the upper one.
Its *amount* is then that bound, or 1/d between them. A variable that no centroid can stand for is
*apart*: its amount is 0, and its distance from another side −1.
"""

from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats
from margins._native.jit import compiled, helper, inlined, scratch
from margins._native.records import Terms
from margins._native.rows import row_add, row_dot

_LEVERAGE = 3.0  # the most that counts; the rows further off then need not be weighed

OUTSIDE, MEMBER, JOINS, BETWEEN = range(4)
"""What `gather` says of a variable. The last is outside the band, and between its bounds."""


class Hyperplanes(NamedTuple):
    """A band's models, as a row of each array: the anchor, the cuts, then the anchor's errors."""

    w: Floats
    multipliers: Floats
    cuts: int


@helper
def _apart(lo: float, hi: float, d: float) -> bool:
    return (lo > 0) | (hi < 0) | ((d == 0) & (hi - lo == np.inf))


@helper
def _place(lo: float, hi: float, d: float, r: float) -> tuple[int, float, float]:
    """The side, the amount and the distance, at the residual r."""
    low, high = (d * lo, d * hi) if d > 0 else (0.0, 0.0)
    side, amount = int(r > low) + int(r > high), hi if r > high else lo
    if side == 1:
        amount = 1 / d
    if _apart(lo, hi, d):
        return side, 0.0, -1.0
    return side, amount, min(abs(r - low), abs(r - high)) if lo < hi else np.inf


@inlined
def _score(X: Any, terms: Terms, i: int, planes: Hyperplanes, k: int) -> Any:
    multiplier = planes.multipliers[k, np.uintp(terms.slot[i])]
    return row_dot(X, np.uintp(terms.rows[i]), planes.w[k]) + multiplier


@inlined
def _region(X: Any, terms: Terms, i: int, band: Hyperplanes) -> Any:
    """A number for the variable's slot and its side of each cut. Its cell is 3·region + side."""
    region = terms.slot[i]
    for k in range(1, 1 + band.cuts):
        r = -terms.p[i] - _score(X, terms, i, band, k)
        region = 2 * region + _place(terms.lo[i], terms.hi[i], terms.d[i], r)[0] // 2
    return region


@inlined
def _leverage(X: Any, terms: Terms, i: int, band: Hyperplanes) -> Any:
    """How far the anchor's errors move this variable, against a usual one near the margin."""
    squares = 1.0 * (len(band.w) == 1 + band.cuts)
    for k in range(1 + band.cuts, len(band.w)):
        squares += _score(X, terms, i, band, k) ** 2
    return min(max(np.sqrt(squares), 1 / _LEVERAGE), _LEVERAGE)


@compiled
def locate(X: Any, terms: Terms, band: Hyperplanes, bounds: Any, distances: Any) -> None:
    """The bound at which the anchor puts each variable, or else 0, and its distance."""
    for i in range(len(bounds)):
        r = -terms.p[i] - _score(X, terms, i, band, 0)
        side, amount, distance = _place(terms.lo[i], terms.hi[i], terms.d[i], r)
        bounds[i], distances[i] = amount * (side != 1), distance / _leverage(X, terms, i, band)


@compiled
def gather(X: Any, terms: Terms, band: Hyperplanes, width: float, marks: Any, table: Any) -> None:
    """Mark who joins the band, and add all that are outside it to a `Summary`'s table.

    With cuts the anchor is in doubt, so a variable also adds its other bound to the opposite cell.
    """
    for i in range(len(marks)):
        lo, hi, d = terms.lo[i], terms.hi[i], terms.d[i]
        side, amount, distance = _place(lo, hi, d, -terms.p[i] - _score(X, terms, i, band, 0))
        if marks[i] == OUTSIDE:
            near = distance < _LEVERAGE * width and distance / _leverage(X, terms, i, band) < width
            marks[i] = JOINS if near else BETWEEN if side == 1 else OUTSIDE
        if marks[i] in (MEMBER, JOINS):
            continue
        region = _region(X, terms, i, band)
        for _ in range(1 + ((band.cuts > 0) & (d == 0))):
            if amount:
                sums = table[3 * region + side]
                row_add(X, np.uintp(terms.rows[i]), amount, sums)
                sums[-4] += amount * terms.p[i]
                sums[-3] += d * amount * amount
                sums[-2] += amount
                sums[-1] += 1
            side, amount = 2 - side, lo if side else hi


@compiled
def spread(
    X: Any,
    terms: Terms,
    band: Hyperplanes,
    fractions: Any,
    plane: Hyperplanes,
    beta: Any,
    excess: Any,
) -> None:
    """β where each cell takes a fraction of its total, and what that adds to P − D at the model.

    A variable with a diagonal that has changed its side may add any amount.
    """
    for i in range(len(beta)):
        lo, hi, d = terms.lo[i], terms.hi[i], terms.d[i]
        side, amount, distance = _place(lo, hi, d, -terms.p[i] - _score(X, terms, i, band, 0))
        cell, r = 3 * _region(X, terms, i, band), -terms.p[i] - _score(X, terms, i, plane, 0)
        value = r / d if side == 1 else fractions[cell + side] * amount
        if (band.cuts > 0) & (d == 0) & (distance >= 0):
            value += fractions[cell + 2 - side] * (lo if side else hi)
        beta[i] = value = min(max(value, lo), hi)
        now, best, _ = _place(lo, hi, d, r)
        if d > 0:
            excess[i] = np.inf if (now != side) & (lo < hi) else 0.0
        else:
            excess[i] = (best - value) * r * (distance >= 0)


@compiled
def draw(terms: Terms, share: float, uniform: Any, stands: Any) -> None:
    """Sample this share of the variables, and say for how many each one stands; 0 if not drawn.

    Every kind of variable gets the same number of draws, so that a rare class is not missed, and
    they fall in proportion to the widths of the boxes. One that is apart stands for itself.
    """
    totals = scratch(4 * terms.groups + 4)
    for i in range(len(stands)):
        lo, hi, d = terms.lo[i], terms.hi[i], terms.d[i]
        stands[i] = 0.0 if _apart(lo, hi, d) or lo == hi else 1 / d if d > 0 else hi - lo
        totals[4 * terms.slot[i] + 2 * (d > 0) + (hi > -lo)] += stands[i]
    kinds = 0
    for total in totals:
        kinds += int(total > 0)
    each = int(share * len(stands) / max(kinds, 1)) + 1
    reached, taken = scratch(len(totals)), scratch(len(totals), np.intp)
    for i in range(len(stands)):
        lo, hi, d = terms.lo[i], terms.hi[i], terms.d[i]
        k, count = 4 * terms.slot[i] + 2 * (d > 0) + (hi > -lo), 0
        chance = stands[i] * each / totals[k] if stands[i] else 0.0
        reached[k] += chance
        while taken[k] < each and taken[k] + uniform[taken[k]] < reached[k]:
            taken[k], count = taken[k] + 1, count + 1
        stands[i] = count / chance if count else 1.0 * _apart(lo, hi, d)
