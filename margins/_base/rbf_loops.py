"""Compiled loops for RBF values, written as 2^(a·b + hₐ + h_b). Each serves float32 and float64.

`points` is (indptr, indices, data, h): CSR rows, and the term h of each.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from margins._base.jit import compiled, helper

# Columns are packed this many at a time, so that the packed features stay in the cache.
_TILE_BYTES = 2048


def exp2(x: Any) -> Any:
    """2^x for x ≤ 0, to rounding. Compiled, it is plain arithmetic, and so it vectorises."""
    return np.exp2(x)


@overload(exp2, jit_options={"fastmath": {"contract", "nnan"}, "forceinline": True})
def _compiled_exp2(x: Any) -> Any:
    single = x == types.float32
    real: Any = np.float32 if single else np.float64
    integer: Any = np.int32 if single else np.int64
    # Values below 2^floor become 0, since subnormal numbers are slow.
    degree, mantissa, floor = (6, 23, real(-60)) if single else (12, 52, real(-700))
    series = tuple(real(math.log(2) ** k / math.factorial(k)) for k in range(degree, -1, -1))
    # Adding this rounds x to a whole number, and leaves that in the low bits, ready to shift.
    rounder = real(1.5 * 2**mantissa)

    def implementation(x: Any) -> Any:
        rounded = real(x + rounder)
        fraction = x - (rounded - rounder)
        power = series[0]
        for k in range(1, degree + 1):
            power = power * fraction + series[k]
        bits = integer(real(power).view(integer) + (rounded.view(integer) << mantissa))
        return bits.view(real) if x > floor else real(0)

    return implementation


@helper
def _pack(points: Any, columns: Any, packed: Any) -> None:
    """A row for each feature and a column for each point; the last row is h."""
    indptr, indices, data, h = points
    packed.fill(0)
    for j, row in enumerate(columns):
        packed[-1, j] = h[row]
        for k in range(indptr[row], indptr[row + 1]):
            packed[indices[k], j] = data[k]


@helper
def _exponents(points: Any, row: int, packed: Any, out: Any) -> None:
    """The exponent of one row against each packed point, four features at a time."""
    indptr, indices, data, h = points
    k, end, last = indptr[row], indptr[row + 1], len(packed) - 1
    own = h[row]
    for j in range(len(out)):
        out[j] = packed[last, j] + own
    while k + 4 <= end:
        a, b, c, d = indices[k], indices[k + 1], indices[k + 2], indices[k + 3]
        p, q, r, s = data[k], data[k + 1], data[k + 2], data[k + 3]
        for j in range(len(out)):
            out[j] += p * packed[a, j] + q * packed[b, j] + r * packed[c, j] + s * packed[d, j]
        k += 4
    while k < end:
        a, p = indices[k], data[k]
        for j in range(len(out)):
            out[j] += p * packed[a, j]
        k += 1


@compiled
def add_product(
    points: Any, rows: Any, others: Any, columns: Any, width: int, weights: Any, result: Any
) -> None:
    """result += K(points[rows], others[columns]) @ weights"""
    size = min(_TILE_BYTES // weights.itemsize, len(columns))
    packed = np.empty((width + 1, size), weights.dtype)
    exponents = np.empty(size, weights.dtype)
    for start in range(0, len(columns), size):
        _pack(others, columns[start : start + size], packed)
        tile = weights[start : start + size]
        out = exponents[: len(tile)]
        for i, row in enumerate(rows):
            _exponents(points, row, packed, out)
            total = weights.dtype.type(0)
            for j in range(len(tile)):
                total += tile[j] * exp2(out[j])
            result[i] += total


@compiled
def fill_block(points: Any, rows: Any, others: Any, columns: Any, width: int, block: Any) -> None:
    """block = K(points[rows], others[columns])"""
    size = min(_TILE_BYTES // block.itemsize, len(columns))
    packed = np.empty((width + 1, size), block.dtype)
    for start in range(0, len(columns), size):
        _pack(others, columns[start : start + size], packed)
        for i, row in enumerate(rows):
            out = block[i, start : start + size]
            _exponents(points, row, packed, out)
            for j in range(len(out)):
                out[j] = exp2(out[j])


@compiled
def exponentiate(dots: Any, row_terms: Any, column_terms: Any) -> None:
    """Turn a tile of dot products into kernel values, in place."""
    for i in range(len(row_terms)):
        out, own = dots[i], row_terms[i]
        for j in range(len(out)):
            out[j] = exp2(out[j] + own + column_terms[j])
