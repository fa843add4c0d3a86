"""Following the minimiser of ½βᵀKβ + pᵀβ over C·lo ≤ β ≤ C·hi, perhaps with Σβ = 0, as C grows.

This is the parametric active-set method. The negative gradient of the Lagrangian, called `descent`
here, is t = −p − Kβ − b. A variable is either free, with t = 0, or held at β = C·θ. While the free
set stays the same, β and t are linear in C. It changes when a free variable meets a bound, or the t
of a held one turns towards where it may go.

What makes it safe on degenerate data:
- Only independent variables are free. A row that is a combination of theirs, such as a repeated
  one, has a constant t, and so never needs to join them.
- Several changes at one C are made one at a time, lowest index first, which rules out cycles.
- With an intercept one variable is always free, if only at its bound, so that b has a value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._analysis.path.basis import Basis
from margins._base.arrays import Indices
from margins._base.threads import stop_if_abandoned

# In units of float64's rounding error, so that with fractions each is 0.
_NOISE = 4  # a slope of t this small, against its terms, has no sign
_STILL = 4_000  # slopes of f that are all this small, or differ by this little, are equal
_TIE = 1_000  # room this small is none, so that events that coincide are seen to
_RATE = 100_000  # a variable that nears its bound this slowly never reaches it
_TRUSTED = 10**10  # the error in f at which the path ends, against the size of p

# Changes for each variable at one C. Only rounding can make the method cycle, so after the first
# number every t is doubted, and after the second the sweep gives up.
_STALLED, _STUCK = 10, 50


@dataclass(frozen=True, eq=False)
class Segment:
    """A range of C over which β is linear."""

    start: Any
    end: Any
    beta: Any
    """At the start."""
    rate: Any
    bends: bool
    """Whether w has another slope here than on the segment before."""
    on_margin: Indices
    """The variables with t = 0 for any optimal b."""


class Sweep:
    """Iterate for the segments. They stop short of `until` where rounding takes over."""

    def __init__(self, basis: Basis, p: Any, lo: Any, hi: Any, until: Any = math.inf) -> None:
        self.basis, self.lo, self.hi, self.until = basis, lo, hi, until
        self.size = float(np.ptp(p) or np.abs(p).max() or 1)
        self.C, self.beta = 0 * p[0], 0 * p
        self.descent = -p - (_quantile(-p, lo, hi) if basis.intercept else 0)
        tied = np.abs(self.descent) <= _TIE * basis.roundoff * self.size
        self.descent[tied] = 0 * p[0]
        self.theta = np.where(tied, 0 * lo, np.where(self.descent > 0, hi, lo))
        if basis.intercept:  # the tied variables fill their boxes alike, to make the sum 0
            missing = -self.theta.sum() - lo[tied].sum()
            share = missing / (hi - lo)[tied].sum()
            self.theta[tied] = self._snapped(lo + share * (hi - lo))[tied]
        self._tied, self._doubted = tied, np.zeros(len(p), dtype=bool)

    def settle_ties(self) -> None:
        """Near C = 0 the tied variables make ‖w‖ least. Find them by a sweep of their own.

        It opens their boxes from the present θ to their full width. Left to the changes at one C,
        the larger of two classes would take far more steps.
        """
        theta, basis = self.theta, self.basis
        lo, hi = (np.where(self._tied, end - theta, 0 * theta) for end in (self.lo, self.hi))
        if not (lo.any() and hi.any()):
            return
        inner = Sweep(basis, basis.scores(theta)[basis.rows], lo, hi, until=1)
        for _ in inner:
            pass
        self.theta = self._snapped(theta + inner.theta)
        self.theta[basis.free] = 0 * theta[0]

    def _snapped(self, theta: Any) -> Any:
        near = _RATE * self.basis.roundoff * (self.hi - self.lo)
        return np.select(
            [theta <= self.lo + near, theta >= self.hi - near], [self.lo, self.hi], theta
        )

    def __iter__(self) -> Iterator[Segment]:
        basis, pivots, last_slopes, last_noise = self.basis, 0, math.inf, 0
        self._refresh()
        while pivots < _STUCK * len(self.beta):
            stop_if_abandoned()
            if basis.intercept and not len(basis.free):
                self._move_b()
            if pivots > _STALLED * len(self.beta):
                self._doubted[:] = True
            rate, slopes, drift, noise = self._slopes()
            step, j, bound = self._next_change(rate, drift, noise)
            step = min(step, self.until - self.C)
            error = noise.max() * _NOISE / (_TRUSTED * self.size)
            horizon = basis.roundoff / error if error and step < math.inf else math.inf
            end = min(self.C + step, max(horizon, self.C))
            if end > self.C * (1 + 10 * _RATE * basis.roundoff):
                bends = (abs(slopes - last_slopes) > _STILL * (noise + last_noise)).any()
                margin = self._on_margin(rate, drift, noise)
                yield Segment(self.C, end, self.beta.copy(), rate, bool(bends), margin)
                pivots, last_slopes, last_noise = 0, slopes, noise
            if end == self.until or end < self.C + step:
                return
            self._advance(step, rate, drift)
            if not self._change(j, bound):
                return
            pivots += 1

    def _refresh(self) -> None:
        """Kθ is otherwise kept up to date by sums, whose errors would outlast their terms."""
        self._held_scores, self._mass = self.basis.scores(self.theta), np.abs(self.theta).sum()

    def _hold(self, j: int, bound: Any) -> None:
        """θ is 0 for a free variable."""
        change, self.theta[j] = bound - self.theta[j], bound
        if change:
            self._held_scores = self._held_scores + change * self.basis.K[self.basis.rows[j]]
            self._mass = max(self._mass, mass := np.abs(self.theta).sum())
            if 2 * mass < self._mass:
                self._refresh()

    def _slopes(self) -> tuple[Any, Any, Any, Any]:
        """The slopes in C of β, of Kβ and of t; and the rounding error in those."""
        basis, rate, free = self.basis, self.theta.copy(), self.basis.free
        rate[free], b, scores = basis.solve(-self._held_scores[basis.rows[free]], -rate.sum())
        slopes = (self._held_scores + scores)[basis.rows]
        noise = basis.roundoff * float(np.abs(rate) @ basis.radii) * basis.radii
        drift = -slopes - b
        drift[free] = 0 * b
        # Once w stands still, every row's slope is rounding, however the system magnifies it.
        return rate, slopes, 0 * drift if (abs(drift) <= _STILL * noise).all() else drift, noise

    def _next_change(self, rate: Any, drift: Any, noise: Any) -> tuple[Any, int, Any]:
        """How far C can grow; the variable that stops it; and its new θ, or None to free it."""
        eps, free, lo, hi = self.basis.roundoff, self.basis.free, self.lo, self.hi
        movable = np.where(drift > 0, self.theta < hi, self.theta > lo)
        held = np.flatnonzero(movable & (abs(drift) > _NOISE * noise))
        room = np.where(drift[held] > 0, -self.descent[held], self.descent[held])
        room = room + self._doubted[held] * (_TRUSTED * eps * self.size if eps else 0)
        room[room <= _TIE * eps * self.size] = 0

        x = rate[free]
        bound = np.where(x > hi[free], hi[free], lo[free])
        speed = np.maximum(x - hi[free], lo[free] - x)
        leaving = speed > _RATE * eps * float(np.abs(rate).max())
        space = (self.C * bound - self.beta[free]) * np.where(x > hi[free], 1, -1)
        space[space <= _TIE * eps * float(np.abs(self.beta).max())] = 0

        steps = np.append(room / abs(drift[held]), space[leaving] / speed[leaving])
        if not len(steps):
            return math.inf, -1, None
        variables = np.append(held, free[leaving])
        first = np.flatnonzero(steps == steps.min())
        k = first[variables[first].argmin()]
        return steps[k], variables[k], bound[leaving][k - len(held)] if k >= len(held) else None

    def _advance(self, step: Any, rate: Any, drift: Any) -> None:
        if step:
            free, self.C = self.basis.free, self.C + step
            moved = self.beta[free] + step * rate[free]
            self.beta, self.descent = self.C * self.theta, self.descent + step * drift
            self.beta[free] = moved

    def _change(self, j: int, bound: Any) -> bool:
        """Free or hold variable j. False where float64 cannot go on."""
        basis = self.basis
        if bound is not None:
            basis.remove(int(np.flatnonzero(basis.free == j)[0]))
            self._hold(j, bound)
            self.beta[j], self._doubted[:] = self.C * bound, False
        elif basis.add(j):
            self._hold(j, 0 * self.C)
            self.descent[j] = 0 * self.C
        elif self._doubted[j]:
            return False
        else:  # dependent as far as float64 can tell, so its t may stray a little
            self._doubted[j] = True
        return True

    def _move_b(self) -> None:
        """With no free variable, move b until it frees one that can mend the sum."""
        falling, rising = self.theta > self.lo, self.theta < self.hi
        side = 1 if self.theta.sum() > 0 or not rising.any() else -1
        able = np.flatnonzero(falling if side > 0 else rising)
        room = side * self.descent[able]
        # The tolerance is a float. Added to a fraction, even 0.0 would round it.
        j = able[np.argmax(room - room.min() <= _TIE * self.basis.roundoff * self.size)]
        self.descent = self.descent - self.descent[j]
        self._change(j, None)

    def _on_margin(self, rate: Any, drift: Any, noise: Any) -> Indices:
        eps = self.basis.roundoff
        still = np.flatnonzero((abs(drift) <= _STILL * noise) & (self.lo < self.hi))
        tight = still[abs(self.descent[still]) <= 100 * _RATE * eps * self.size]
        # b is pinned only if the tight variables could move both ways.
        beta, rate = self.beta[tight], rate[tight]
        for side, ends in ((1, self.hi[tight]), (-1, self.lo[tight])):
            least = _RATE * eps * float(np.abs(ends).max(initial=1))
            room = (side * (self.C * ends - beta) > self.C * least) | (side * (ends - rate) > least)
            if self.basis.intercept and not room.any():
                return np.empty(0, dtype=np.intp)
        return np.asarray(tight)


def _quantile(values: Any, lo: Any, hi: Any) -> Any:
    """The b for which Σθ can be 0, with θ at `hi` where the value is above b and at `lo` below."""
    order = np.flatnonzero(lo < hi)
    order = order[np.argsort(-values[order], kind="stable")]
    reached = lo.sum() + np.cumsum((hi - lo)[order]) >= 0
    return values[order[reached.argmax() if reached.any() else -1]]
