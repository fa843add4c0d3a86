"""Disjoint groups of variables, and what is computed for all groups at once."""

import numpy as np

from margins._base.arrays import HIDDEN, ROUNDOFF, Floats, Indices, Mask, hidden, magnitude


class Groups:
    """`count` groups, given each variable's group or −1 for none. A group may be empty."""

    def __init__(self, group: Indices, count: int) -> None:
        self.group, self.count = group, count
        in_order = count == 0 or bool((group[1:] >= group[:-1]).all())
        self._order = slice(None) if in_order else np.argsort(group, kind="stable")
        ends = np.searchsorted(group[self._order], np.arange(count + 1))
        self._filled = np.flatnonzero(np.diff(ends))
        self._starts = ends[self._filled]
        self.whole = count == 1 and ends[0] == 0
        """Whether one group holds every variable."""

    def _reduce(self, operation: np.ufunc, values: Floats, empty: float) -> Floats:
        result = np.full(self.count, empty)
        if self._filled.size:
            result[self._filled] = operation.reduceat(values[self._order], self._starts)
        return result

    def sum(self, values: Floats) -> Floats:
        """Each group's sum."""
        return self._reduce(np.add, values, 0.0)

    def max(self, values: Floats, mask: Mask) -> Floats:
        """Each group's largest value under the mask, or −∞."""
        top = self._reduce(np.maximum, hidden(values, mask, -HIDDEN), -np.inf)
        return np.where(top > -HIDDEN / 2, top, -np.inf)

    def min(self, values: Floats, mask: Mask) -> Floats:
        """Each group's least value under the mask, or ∞."""
        least = self._reduce(np.minimum, hidden(values, mask, HIDDEN), np.inf)
        return np.where(least < HIDDEN / 2, least, np.inf)

    def spread(self, values: Floats, none: float = 0.0) -> Floats:
        """The value of each variable's group. It may come as one number that serves them all."""
        if self.whole or not self.count:
            return np.asarray(values[0] if self.whole else none)
        return np.append(values, none)[self.group]

    def with_sums(self, beta: Floats, lo: Floats, hi: Floats, sums: Floats, first: Mask) -> Floats:
        """β, which is in the box, moved to have these sums and few more free variables.

        Of the variables that must leave 0, those marked `first` go first.
        """
        for _ in range(3):  # a later round has only the rounding of the one before to mend
            missing = sums - self.sum(beta)
            if missing.any():
                missing[np.abs(missing) <= 8 * ROUNDOFF * self.sum(np.abs(beta))] = 0
            if not missing.any():
                break
            inner = interior(beta, lo, hi, float(np.abs(missing).max()))
            shared = self.sum(inner) >= np.abs(missing)
            share = missing * shared / np.maximum(self.sum(inner), 1e-300)
            beta = np.clip(beta + self.spread(share) * inner, lo, hi)
            if not shared.all():
                self._fill(beta, lo, hi, missing * ~shared, first)
        return beta

    def _fill(self, beta: Floats, lo: Floats, hi: Floats, missing: Floats, first: Mask) -> None:
        """Fill one variable after another: free ones, then those that shrink, then new ones."""
        need = np.append(missing, 0.0)[self.group]
        bound = np.where(need > 0, hi, lo)
        turn = 4 * ((beta == lo) | (beta == hi)) + 2 * (beta * need >= 0) + ~first
        able = np.flatnonzero((need != 0) & (bound != beta))
        able = able[np.argsort(8 * self.group[able] + turn[able], kind="stable")]
        need, bound, old = need[able], bound[able], beta[able]
        room = np.minimum(np.abs((bound - old) / need), 1.0)  # as a share of what is missing
        step = np.clip(1 - (running_sums(room, self.group[able]) - room), 0, room)
        rounding = 8 * ROUNDOFF * room.sum()
        full = (step > 0) & (step >= np.abs((bound - old) / need) - rounding)
        beta[able] = np.where(full, bound, old + step * (step > rounding) * need + 0.0)


def running_sums(values: Floats, group: Indices) -> Floats:
    """Cumulative sums that start again with each group. The values are sorted by group."""
    total = np.cumsum(values)
    return np.asarray(total - (total - values)[np.searchsorted(group, group)])


def interior(beta: Floats, lo: Floats, hi: Floats, reach: float) -> Floats:
    """How far each variable is from its nearer bound, up to what its peers hold, or `reach`."""
    return np.minimum(np.minimum(beta - lo, hi - beta), max(magnitude(beta), reach))
