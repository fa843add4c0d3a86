"""A path as it is kept: β at each breakpoint, and the rows on the margin in between."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import numpy as np

from margins._analysis.path.sweep import Segment
from margins._learners.view import View


class Pieces:
    """The ranges of C over which w is linear.

    Where α is not unique, the sweep's β may bend while w does not. The straight line between the
    ends of such a range is optimal too, so only the ends are kept.
    """

    def __init__(self, view: View, exact: bool, caps: Any, segments: Iterable[Segment]) -> None:
        self.view, self.exact, self._caps = view, exact, caps
        self.starts: list[Any] = []
        self.events: list[tuple[Any, tuple[int, ...], tuple[int, ...]]] = []
        """For each start but the first: its C, the rows that reach the margin, those that leave."""
        self._knots: list[tuple[Any, Any, Any]] = []
        before, last = set[int](), None
        for last in segments:
            if last.bends:
                start = last.start if exact else float(last.start)
                now = set(view.form.rows[last.on_margin].tolist())
                reach, leave = tuple(sorted(now - before)), tuple(sorted(before - now))
                self.events.append((start, reach, leave))
                self.starts.append(start)
                self._keep(start, last.beta)
                before = now
        if last is not None:
            del self.events[0]
            self.end, self._rate = last.end if exact else float(last.end), last.rate
            """The end is infinite, unless float64 could follow the path no further."""
            if last.end < math.inf and not last.bends:
                reached = last.beta + (last.end - last.start) * last.rate
                self._rate = (reached - self._knot(-1)) / (last.end - self.starts[-1])

    def _keep(self, C: Any, beta: Any) -> None:
        """Most variables are at a bound, and need only a bit."""
        capped = beta == C * self._caps
        inner = np.flatnonzero(~capped & (beta != 0)).astype(np.int32)
        self._knots.append((np.packbits(capped), inner, beta[inner]))

    def _knot(self, k: int) -> Any:
        capped, inner, values = self._knots[k]
        beta = self.starts[k] * self._caps * np.unpackbits(capped, count=len(self._caps))
        beta[inner] = values
        return beta

    def line(self, k: int) -> tuple[Any, Any]:
        """β at the start of piece k, and its slope in C."""
        beta = self._knot(k)
        if k + 1 == len(self.starts):
            return beta, self._rate
        return beta, (self._knot(k + 1) - beta) / (self.starts[k + 1] - self.starts[k])

    def beta(self, C: Any) -> Any:
        """An optimal β, with no row on both sides of a tube. Beyond the end, the last that was."""
        C = min(C, self.end)
        k = bisect_right(self.starts, C) - 1
        beta, rate = self.line(k)
        beta = beta + (C - self.starts[k]) * rate
        if not self.exact:  # a slope between two close knots has few digits, but its ends have all
            beta = np.where(self._capped(k) & self._capped(k + 1), C * self._caps, beta)
        net = np.tile(self.view.by_row(beta), len(beta) // self.view.n)
        return np.where(net * self._caps > 0, net, 0 * net)

    def _capped(self, k: int) -> Any:
        if k == len(self.starts):
            return self._rate == self._caps
        return np.unpackbits(self._knots[k][0], count=len(self._caps)).astype(bool)
