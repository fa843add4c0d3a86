"""Newton steps on the free variables of a working set, for where SMO converges slowly.

One factorisation serves every step. With ZᵀZ the inverse of the Hessian, a constraint aᵀs = 0 on
the step s is imposed by projecting the direction Za out of Z. The sums are such constraints, and so
is each variable that reaches a bound.
"""

from typing import Any

import numpy as np

from margins._native.jit import helper, scratch

_SHIFT = 4e-12  # the diagonal is enlarged by this share, as the Hessian is often singular


@helper
def descend(H: Any, neg_grad: Any, beta: Any, lo: Any, hi: Any, ends: Any) -> bool:
    """Go to the minimum over these variables, leaving at its bound each one that blocks.

    The variables from each of `ends` to the next keep their sum. False, with no step, if H is not
    positive definite.
    """
    n = len(beta)
    Z, work = scratch((n, n)), scratch((4, n))
    step, bend, spare, held = work[0], work[1], work[2], work[3]
    if not _inverse_factor(H, Z, spare):
        return False
    for g in range(len(ends) - 1):
        if ends[g] < ends[g + 1]:
            for k in range(n):
                step[k] = ends[g] <= k < ends[g + 1]
            _times(Z, step, bend)
            _project(Z, bend, spare)
    for _ in range(n):
        _times(Z, neg_grad, spare)
        _times_transpose(Z, spare, step)
        for g in range(len(ends) - 1):  # rounding must not move a sum
            total, count = 0.0, 0.0
            for k in range(ends[g], ends[g + 1]):
                total, count = total + (1 - held[k]) * step[k], count + (1 - held[k])
            for k in range(ends[g], ends[g + 1]):
                step[k] = step[k] - total / count if count > 1 else 0.0
        for k in range(n):
            step[k] *= 1 - held[k]
        _times(H, step, bend)
        slope, curvature = 0.0, 0.0
        for k in range(n):
            slope, curvature = slope + step[k] * neg_grad[k], curvature + step[k] * bend[k]
        length, blocking = slope / curvature if curvature > 0 else np.inf, -1
        for k in range(n):
            room = (hi[k] if step[k] > 0 else lo[k]) - beta[k]
            if step[k] != 0 and room / step[k] < length:
                length, blocking = room / step[k], k
        if not (slope > 0 and length < 1e100):
            break
        for k in range(n):
            beta[k] = min(max(beta[k] + length * step[k], lo[k]), hi[k])
            neg_grad[k] -= length * bend[k]
            bend[k] = Z[k, blocking]
        if blocking < 0:
            break
        beta[blocking], held[blocking] = hi[blocking] if step[blocking] > 0 else lo[blocking], 1
        _project(Z, bend, spare)
    return True


@helper
def _inverse_factor(H: Any, Z: Any, row: Any) -> bool:
    """Z = L⁻¹, where LLᵀ = H but for the shift. False if there is no such L."""
    for k in range(len(H)):
        pivot = H[k, k] * (1 + _SHIFT)
        for i in range(k):  # row k of L is Z·H[:k, k]
            total = 0.0
            for j in range(i + 1):
                total += Z[i, j] * H[k, j]
            row[i] = total
            pivot -= total * total
        if not pivot > 1e-200:
            return False
        scale = pivot**-0.5
        target = Z[k]
        for i in range(k):
            source, factor = Z[i], row[i] * scale
            for j in range(i + 1):
                target[j] -= factor * source[j]
        target[k] = scale
    return True


@helper
def _times(A: Any, x: Any, out: Any) -> None:
    for i in range(len(x)):
        total = 0.0
        for j in range(len(x)):
            total += A[i, j] * x[j]
        out[i] = total


@helper
def _times_transpose(A: Any, x: Any, out: Any) -> None:
    for j in range(len(x)):
        out[j] = 0
    for i in range(len(x)):
        factor = x[i]
        for j in range(len(x)):
            out[j] += factor * A[i, j]


@helper
def _project(Z: Any, direction: Any, along: Any) -> None:
    """Z −= uuᵀZ, for the unit vector u along the direction."""
    _times_transpose(Z, direction, along)
    size = 1e-300
    for value in direction:
        size += value * value
    for i in range(len(Z)):
        factor = direction[i] / size
        for j in range(len(Z)):
            Z[i, j] -= factor * along[j]
