"""The active-set method in fractions, where a tie is a tie and a singular matrix is singular."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from margins._analysis.exact.elimination import Fractions, reduced, require_affordable
from margins._base.errors import SolverError

_STEPS_PER_VARIABLE = 20


@dataclass(frozen=True, eq=False)
class BoxProgram:
    """Minimise ½αᵀQα + pᵀα with 0 ≤ α ≤ cap, and yᵀα held where it starts, for y = ±1 or None."""

    Q: Fractions
    p: Fractions
    y: Fractions | None
    cap: Fractions

    def feasible(self, alpha: Fractions, total: Fraction) -> Fractions:
        """A point near α in the box, with yᵀα = total. Free variables move first."""
        alpha = np.minimum(alpha, self.cap)
        if self.y is not None:
            for i in np.argsort(~self._inside(alpha), kind="stable"):
                wanted = alpha[i] + self.y[i] * (total - self.y @ alpha)
                alpha[i] = min(max(wanted, Fraction(0)), self.cap[i])
        return np.asarray(alpha)

    def minimise(self, alpha: Fractions, bits: int) -> tuple[Fractions, list[int]]:
        """A minimiser from a feasible start, and free variables whose KKT matrix is invertible."""
        free = np.flatnonzero(self._inside(alpha)).tolist()
        for _ in range(_STEPS_PER_VARIABLE * len(alpha)):
            require_affordable(len(free), bits)
            if free and (blocking := self._step(alpha, free)) is not None:
                free.remove(blocking)
            elif violators := self._violators(alpha, free):
                free = sorted(free + violators)
            else:
                return alpha, free
        raise SolverError("the exact method did not settle. Use problem.solve().")

    def multiplier_interval(self, alpha: Fractions) -> tuple[Any, Any]:
        """The multipliers b of the sum for which the minimiser α meets the KKT conditions."""
        if self.y is None:
            return Fraction(0), Fraction(0)
        levels, rising, falling = self._levels(alpha)
        return max(levels[rising], default=-math.inf), min(levels[falling], default=math.inf)

    def is_unique(self, alpha: Fractions, free: list[int], b: Fraction, bits: int) -> bool:
        """Whether no direction from the minimiser α stays optimal.

        Such a direction has Qd = 0 and yᵀd = 0, moves only variables with no pull, and moves those
        at a bound inwards. As the free ones are independent, some of those at a bound must move.
        """
        pull = self._gradient(alpha) + (0 if self.y is None else b * self.y)
        tight = np.flatnonzero((pull == 0) & (self.cap > 0)).tolist()
        inside = [i for i in free if 0 < alpha[i] < self.cap[i]]
        edge = [i for i in tight if i not in inside]
        if not edge:
            return True
        columns = inside + edge
        rows = self.Q[np.ix_(tight, columns)]
        rows = rows if self.y is None else np.vstack([rows, self.y[columns]])
        rows, pivots = reduced(rows, len(columns))
        left = rows[len(inside) : len(pivots), len(inside) :] * np.where(alpha[edge], -1, 1)
        # Is there a convex combination of these columns that is 0?
        ones, start = np.ones(len(edge), dtype=object), np.full(len(edge), Fraction(0))
        start[0] = Fraction(1)
        nearest = BoxProgram(left.T @ left, 0 * ones, ones, ones * math.inf)
        return bool((left @ nearest.minimise(start, bits)[0]).any())

    def _inside(self, alpha: Fractions) -> Any:
        return (alpha > 0) & (alpha < self.cap)

    def _gradient(self, alpha: Fractions) -> Fractions:
        support = np.flatnonzero(alpha)
        return np.asarray(self.Q[:, support] @ alpha[support] + self.p)

    def _levels(self, alpha: Fractions) -> tuple[Fractions, Any, Any]:
        """The b at which each variable has no pull; and whether yα can rise, and can fall."""
        y = np.ones(len(alpha), dtype=object) if self.y is None else self.y
        up, down = alpha < self.cap, alpha > 0
        return -y * self._gradient(alpha), np.where(y > 0, up, down), np.where(y > 0, down, up)

    def _step(self, alpha: Fractions, free: list[int]) -> int | None:
        """Move α to the minimum over the free variables, or return the one that stops it."""
        k, gradient = len(free), self._gradient(alpha)[free]
        system = np.column_stack([self.Q[np.ix_(free, free)], -gradient])
        if self.y is not None:
            system = np.insert(system, k, self.y[free], axis=1)
            system = np.vstack([system, [*self.y[free], 0, 0]])
        rows, pivots = reduced(system, len(system))
        step = np.full(len(system), Fraction(0))
        singular = len(pivots) < len(system)
        if singular:  # the objective is linear along a null vector, so follow it to a bound
            loose = min(set(range(len(system))) - set(pivots))
            step[pivots], step[loose] = -rows[: len(pivots), loose], Fraction(1)
            slope = gradient @ step[:k]
            step = -step if slope > 0 or (slope == 0 and (step[:k] >= 0).all()) else step
        else:
            step[:] = rows[:, -1]
        moves = [(i, d) for i, d in zip(free, step, strict=False) if d]
        bounded = [(i, d) for i, d in moves if d < 0 or self.cap[i] != math.inf]
        rooms = [(((self.cap[i] if d > 0 else 0) - alpha[i]) / d, i) for i, d in bounded]
        length, blocking = min(rooms, default=(math.inf, None))
        if not singular and length >= 1:
            length, blocking = 1, None
        if length == math.inf:
            raise SolverError(
                "read exactly, the classes are not separable, though they are to rounding. Give "
                "the numbers as fractions, or use SoftMargin."
            )
        alpha[free] += length * step[:k]
        return blocking

    def _violators(self, alpha: Fractions, free: list[int]) -> list[int]:
        """The variable to release, by Bland's rule; two, where one alone could not keep the sum."""
        levels, rising, falling = self._levels(alpha)
        if self.y is not None and not free:
            i = max(np.flatnonzero(rising), key=levels.__getitem__, default=None)
            j = min(np.flatnonzero(falling), key=levels.__getitem__, default=None)
            return (
                [int(i), int(j)]
                if i is not None and j is not None and levels[i] > levels[j]
                else []
            )
        b = 0 if self.y is None else levels[free[0]]
        wrong = (rising & (levels > b)) | (falling & (levels < b))
        return [int(i) for i in np.flatnonzero(wrong)[:1]]
