"""Sequential minimal optimization on one dense block of the standard dual.

`pull` is minus the gradient, and Q includes the diagonal term. Masks are added as penalties and
maxima are found before their positions, so that every loop vectorises.
"""

from typing import Any

import numpy as np

from margins._base.jit import compiled

_BLOCKED = 1e30  # the penalty that hides a variable which cannot move in some direction
_FLAT = 1e-12  # stands in for a curvature that is not positive, against the largest diagonal entry


@compiled
def _position(values: Any, penalty: Any, largest: Any) -> int:
    found = np.int32(0)
    for k in range(len(values)):
        found = max(found, np.int32(k) if values[k] + penalty[k] >= largest else np.int32(0))
    return int(found)


@compiled
def _extremes(pull: Any, no_rise: Any, no_fall: Any) -> tuple[Any, Any]:
    top, bottom = pull.dtype.type(-_BLOCKED), pull.dtype.type(_BLOCKED)
    for k in range(len(pull)):
        top = max(top, pull[k] + no_rise[k])
        bottom = min(bottom, pull[k] + no_fall[k])
    return top, bottom


@compiled
def _partner(
    pull: Any, no_fall: Any, top: Any, row: Any, diagonal: Any, own: Any, flat: Any, gain: Any
) -> int:
    """The variable whose pairing with the chosen one lowers the objective most."""
    best = zero = pull.dtype.type(0)
    for k in range(len(pull)):
        slope = max(top - pull[k] - no_fall[k], zero)
        gain[k] = slope * slope / max(own + diagonal[k] - row[k] - row[k], flat)
        best = max(best, gain[k])
    return _first(gain, best)


@compiled
def _first(values: Any, largest: Any) -> int:
    found = np.int32(0)
    for k in range(len(values)):
        found = max(found, np.int32(k) if values[k] >= largest else np.int32(0))
    return int(found)


@compiled
def solve_pairs(
    Q: Any, pull: Any, beta: Any, lo: Any, hi: Any, ends: Any, tolerance: float, limit: int
) -> int:
    """Move pairs within each group, ends[g] … ends[g + 1], until none violates by `tolerance`."""
    real = Q.dtype.type
    diagonal = np.diag(Q).copy()
    flat = real(_FLAT * max(np.abs(diagonal).max(), 1e-20))
    no_rise = np.where(beta < hi, real(0), real(-_BLOCKED))
    no_fall = np.where(beta > lo, real(0), real(_BLOCKED))
    gain = np.empty_like(pull)
    for iteration in range(limit):
        worst, a, z, top = tolerance, 0, 0, real(0)
        for g in range(len(ends) - 1):
            s = slice(ends[g], ends[g + 1])
            high, low = _extremes(pull[s], no_rise[s], no_fall[s])
            if high - low > worst:
                worst, a, z, top = high - low, ends[g], ends[g + 1], high
        if a == z:
            return iteration
        s = slice(a, z)
        i = a + _position(pull[s], no_rise[s], top)
        j = a + _partner(pull[s], no_fall[s], top, Q[i][s], diagonal[s], diagonal[i], flat, gain[s])
        curvature = max(diagonal[i] + diagonal[j] - 2 * Q[i, j], flat)
        step = min((pull[i] - pull[j]) / curvature, hi[i] - beta[i], beta[j] - lo[j])
        if not step > 0:
            return iteration
        beta[i] = hi[i] if step == hi[i] - beta[i] else beta[i] + step
        beta[j] = lo[j] if step == beta[j] - lo[j] else beta[j] - step
        for k in (i, j):
            no_rise[k] = 0 if beta[k] < hi[k] else -_BLOCKED
            no_fall[k] = 0 if beta[k] > lo[k] else _BLOCKED
        length, rising, falling = real(step), Q[i], Q[j]
        for k in range(len(pull)):
            pull[k] -= length * (rising[k] - falling[k])
    return limit


@compiled
def solve_singles(
    Q: Any, pull: Any, beta: Any, lo: Any, hi: Any, tolerance: float, limit: int
) -> int:
    """With no sum to keep, move the single worst violator each time."""
    real = Q.dtype.type
    flat = _FLAT * max(np.abs(np.diag(Q)).max(), 1e-20)
    no_rise = np.where(beta < hi, real(0), real(-_BLOCKED))
    no_fall = np.where(beta > lo, real(0), real(_BLOCKED))
    for iteration in range(limit):
        top, bottom = _extremes(pull, no_rise, no_fall)
        if max(top, -bottom) <= tolerance:
            return iteration
        i = _position(pull, no_rise, top) if top > -bottom else np.argmin(pull + no_fall)
        moved = min(max(beta[i] + pull[i] / max(Q[i, i], flat), lo[i]), hi[i])
        length, row = real(moved - beta[i]), Q[i]
        beta[i] = moved
        no_rise[i] = 0 if moved < hi[i] else -_BLOCKED
        no_fall[i] = 0 if moved > lo[i] else _BLOCKED
        for k in range(len(pull)):
            pull[k] -= length * row[k]
    return limit
