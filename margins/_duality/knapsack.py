"""Many small continuous quadratic knapsack problems, solved at once:

    minimise  Σₖ ½dₖyₖ² − targetₖ·yₖ    subject to  Σₖ yₖ = total,   loₖ ≤ yₖ ≤ hiₖ

With a multiplier x for the sum, yₖ(x) = clip((targetₖ − x) / dₖ, loₖ, hiₖ). Where d is 0, y jumps
from hi to lo as x passes the target. In a dual, the y are the terms of one equality, and x is the
primal variable that the equality came from, such as a slack.
"""

from typing import NamedTuple

import numpy as np

from margins._base.arrays import Floats


class Knapsacks(NamedTuple):
    """Each array has a row for each yₖ and a column for each problem. Padding has lo = hi = 0."""

    target: Floats
    d: Floats
    lo: Floats
    hi: Floats

    def at(self, x: Floats, *, before: bool) -> Floats:
        """Each y, just before x or just after it."""
        room = self.target - x
        jump = np.where(room >= 0 if before else room > 0, self.hi, self.lo)
        if not self.d.any():
            return jump
        sloped = np.clip(room / np.where(self.d > 0, self.d, 1.0), self.lo, self.hi)
        return np.where(self.d > 0, sloped, jump)

    def curve(self) -> tuple[Floats, Floats, Floats]:
        """The increasing x at which Σy bends or jumps, and Σy just before and just after each.

        The first and the last x lie beyond all bends, so Σy goes on straight from there.
        """
        knots = self.target
        if self.d.any():
            ends = [np.where(np.isfinite(end), end, 0.0) for end in (self.lo, self.hi)]
            knots = np.vstack([self.target - self.d * end for end in ends])
        pair = len(knots) == 2  # the usual case, for which a sort takes ten times as long
        knots = np.array([knots.min(axis=0), knots.max(axis=0)]) if pair else np.sort(knots, axis=0)
        reach = np.abs(knots).max(axis=0) + 1
        knots = np.vstack([knots[0] - reach, knots, knots[-1] + reach])
        with np.errstate(invalid="ignore"):  # ∞ − ∞, between two hard bounds that conflict
            sums = [[self.at(x, before=side).sum(axis=0) for x in knots] for side in (True, False)]
        return knots, np.array(sums[0]), np.array(sums[1])

    def multiplier(self, total: Floats) -> Floats:
        """An x at which the sum can be `total`, or comes nearest to it."""
        knots, before, after = self.curve()
        k = np.clip((after > total).sum(axis=0), 1, len(knots) - 1)
        each = np.arange(len(total))
        left, right = knots[k - 1, each], knots[k, each]
        start, end = after[k - 1, each], before[k, each]
        with np.errstate(all="ignore"):
            crossing = right + (right - left) * (end - total) / (start - end)
        beyond = k == len(knots) - 1
        sloped = np.isfinite(crossing) & ((end < total) | beyond)
        return np.asarray(np.where(sloped, crossing, np.where(beyond, left, right)))

    def solve(self, total: Floats) -> Floats:
        """The optimal y for this sum."""
        x = self.multiplier(total)
        least, most = self.at(x, before=False), self.at(x, before=True)
        y = np.clip(0.0, least, most)
        for k in range(len(y)):
            y[k] = np.clip(total - np.delete(y, k, axis=0).sum(axis=0), least[k], most[k])
        return np.asarray(y)
