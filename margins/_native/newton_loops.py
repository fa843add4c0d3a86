"""The passes of a proximal step, in which u = clip(v − rate·(t·q + μ), lo, hi).

q is the change in the scores along a direction of w, and t the length. μ is the change in a group's
λ, which is always such that u has the group's sum.
"""

from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats, Indices
from margins._native.jit import compiled, helper


class ProximalStep(NamedTuple):
    """The variables that take part, sorted by slot."""

    lo: Floats
    hi: Floats
    rate: Floats
    v: Floats
    u: Floats
    q: Floats
    weights: Floats
    """The rate of each variable that moves with w, and 0 for the others."""
    starts: Indices
    """Where each slot begins, and where the last one ends."""
    sums: Floats
    shifts: Floats
    """μ for each slot."""


@compiled
def balance(step: ProximalStep, t: float) -> tuple[float, float]:
    """Find each μ at this t. Returns Σ qᵢ·(u(0) − u(t))ᵢ, and its derivative in t."""
    slope, curvature = 0.0, 0.0
    for g in range(len(step.shifts)):
        start, end = np.uintp(step.starts[g]), np.uintp(step.starts[g + 1])
        low, high, shift = -np.inf, np.inf, 0.0
        for tries in range(100):  # Newton's method on the sum, kept inside a bracket
            step.shifts[g] = shift
            total = size = rates = mixed = bend = gain = 0.0
            for i in range(start, end):
                q, move = step.q[i], step.rate[i] * (t * step.q[i] + shift)
                u = min(max(step.v[i] - move, step.lo[i]), step.hi[i])
                free = 1.0 if (u > step.lo[i]) & (u < step.hi[i]) else 0.0
                rate = free * step.rate[i]
                total, size = total + u, size + abs(u) + rate * (abs(t * q) + abs(shift))
                rates, mixed, bend = rates + rate, mixed + rate * q, bend + rate * q * q
                gain += q * (step.u[i] - u)
            if g == len(step.sums):
                break
            excess = total - step.sums[g]
            bend -= mixed * mixed / rates if rates else 0.0
            if abs(excess) <= 8 * ROUNDOFF * size:
                break
            low, high = (shift, high) if excess > 0 else (low, shift)
            trial = shift + (excess / rates if rates else _leap(step, g, t, excess))
            if trial == shift:
                break
            if tries > 2 and tries % 2:  # among steep pieces, Newton's method passes few at a time
                outward = 4 * shift if abs(trial) < abs(4 * shift) else trial
                trial = outward if high - low == np.inf else (low + high) / 2
            shift = trial if low < trial < high else (low + high) / 2
        slope, curvature = slope + gain, curvature + max(bend, 0.0)
    return slope, curvature


@helper
def _leap(step: ProximalStep, g: int, t: float, excess: float) -> float:
    """With no free variable: the least change in μ with which one alone could remove the excess."""
    least = np.inf
    for i in range(step.starts[g], step.starts[g + 1]):
        v = step.v[i] - step.rate[i] * (t * step.q[i] + step.shifts[g])
        if v > step.lo[i] if excess > 0 else v < step.hi[i]:
            wanted = min(max(v, step.lo[i]), step.hi[i]) - excess
            least = min(least, abs(v - wanted) / step.rate[i])
    return 0.0 if least == np.inf else least if excess > 0 else -least


@compiled
def centre(step: ProximalStep) -> None:
    """Take from q its weighted mean in each group, so that μ stays 0 until a variable crosses."""
    for g in range(len(step.sums)):
        start, end = np.uintp(step.starts[g]), np.uintp(step.starts[g + 1])
        total = weights = 0.0
        for i in range(start, end):
            total, weights = total + step.weights[i] * step.q[i], weights + step.weights[i]
        for i in range(start, end if weights else start):
            step.q[i] -= total / weights


@compiled
def advance(step: ProximalStep, t: float) -> int:
    """Move to the t of the last `balance`, and leave the change of u in q.

    Returns how many variables reached a bound or left one.
    """
    lo, hi, rate, v, u, q, weights, starts, sums, shifts = step
    crossed = 0
    for g in range(len(shifts)):
        start, end, shift, count = np.uintp(starts[g]), np.uintp(starts[g + 1]), shifts[g], 0
        for i in range(start, end):  # no branch here: they would be mispredicted
            v[i] -= rate[i] * (t * q[i] + shift)
            new = min(max(v[i], lo[i]), hi[i])
            free = (new > lo[i]) & (new < hi[i])
            crossed += ((new == lo[i]) != (u[i] == lo[i])) | ((new == hi[i]) != (u[i] == hi[i]))
            q[i], u[i], weights[i], count = new - u[i], new, rate[i] * free, count + free
        for i in range(start, end if count == 1 and g < len(sums) else start):
            weights[i] = 0  # the sum pins it
    return crossed


@compiled
def measure(step: ProximalStep, beta: Any, p: Any, d: Any, sigma: Any) -> tuple[float, float]:
    """The cost pᵀu + ½Σdu², and the squared length Σ(u − β)²/σ of the step so far."""
    cost = distance = 0.0
    for i, u in enumerate(step.u):
        move = u - beta[i]
        cost, distance = cost + u * (p[i] + d[i] * u / 2), distance + move * move / sigma[i]
    return cost, distance
