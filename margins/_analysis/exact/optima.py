"""All the multipliers that are optimal, explored by the simplex method in fractions."""

import math
from collections.abc import Iterator

import numpy as np

from margins._analysis.exact.linear_algebra import Fractions, reduced


class Optima:
    """The x in a box for which `equations @ x` is what it is at `start`: a bounded polytope."""

    def __init__(
        self, equations: Fractions, start: Fractions, low: Fractions, high: Fractions
    ) -> None:
        rows, self._basis = reduced(equations, len(start))
        self._rows = rows[: len(self._basis)]
        self._x, self._low, self._high = start.copy(), low, high

    def survey(self) -> tuple[bool, list[bool], list[bool]]:
        """Whether this is one point; for each entry, whether it is never 0; and whether not always.

        The polytope is convex, so each entry takes every value between two that have been seen.
        """
        least, most = self._x.copy(), self._x.copy()
        for i in range(len(least)):
            for direction in (-1, 1):
                for x in self._walk(i, direction):
                    least, most = np.minimum(least, x), np.maximum(most, x)
                    if least[i] < most[i] and least[i] * most[i] <= 0:
                        break  # nothing is left to learn of this entry
        never, sometimes = least * most > 0, (least != 0) | (most != 0)
        return bool((least == most).all()), never.tolist(), sometimes.tolist()

    def _walk(self, i: int, direction: int) -> Iterator[Fractions]:
        """The points on the way to the greatest direction·xᵢ. Bland's rule prevents cycles."""
        x, rows, basis = self._x, self._rows, self._basis
        while True:
            gains = -rows[basis.index(i)] if i in basis else (np.arange(len(x)) == i).astype(int)
            gains = direction * gains
            gains[basis] = 0
            able = np.flatnonzero(
                ((gains > 0) & (x < self._high)) | ((gains < 0) & (x > self._low))
            )
            if not able.size:
                return
            j, step = int(able[0]), 0 * x
            step[basis], step[j] = -rows[:, j], 1
            step *= 1 if gains[j] > 0 else -1
            ends = np.where(step > 0, self._high, self._low)
            moving = [k for k in np.flatnonzero(step).tolist() if abs(ends[k]) != math.inf]
            length, blocking = min(((ends[k] - x[k]) / step[k], k) for k in moving)
            x += length * step
            if blocking != j:
                k = basis.index(blocking)
                pivot = rows[k] / rows[k, j]
                rows -= np.outer(rows[:, j], pivot)
                rows[k], basis[k] = pivot, j
            yield x
