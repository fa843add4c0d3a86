"""Compiled loops over a kernel matrix, or some of its columns, held in float32 or float64."""

from typing import Any

import numpy as np

from margins._native.jit import compiled, larger, scratch
from margins._native.records import Entries


@compiled
def add_columns(K: Any, columns: Any, amounts: Any, scores: Any) -> int:
    """scores += K[:, columns] @ amounts for a symmetric K. Returns how many amounts are not 0."""
    moved, factors, count = scratch(len(columns) + 4, np.intp), scratch(len(columns) + 4), 0
    for k in range(len(columns)):
        moved[count], factors[count] = columns[k], amounts[k]
        count += amounts[k] != 0
    for k in range(0, count, 4):  # four at a time, which keeps more of memory's bandwidth busy
        A, B, C, D = K[moved[k]], K[moved[k + 1]], K[moved[k + 2]], K[moved[k + 3]]
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in range(len(scores)):
            scores[j] += p * A[j] + q * B[j] + r * C[j] + s * D[j]
    return count


@compiled
def gather(K: Any, rows: Any, columns: Any, block: Any) -> None:
    """block = K[rows, columns]"""
    for k in range(len(rows)):
        source = K[rows[k]]
        for j in range(len(columns)):
            block[k, j] = source[np.uintp(columns[j])]


@compiled
def add_asymmetry(K: Any, v: Any, total: Any, start: int, stop: int) -> float:
    """Add what these rows give of Kv − Kᵀv to the total, and return the sum of their squares."""
    squares = 0.0
    for i in range(start, stop):
        row, weight, product = K[i], v[i], 0.0
        for j in range(len(row)):
            product, squares = product + row[j] * v[j], squares + row[j] * row[j]
            total[j] -= weight * row[j]
        total[i] += product
    return squares


@compiled
def fill_excess(K: Any, shift: Any, radii: Any, excess: Any, start: int, stop: int) -> None:
    """For each such row i, the most of |Kᵢⱼ − shiftᵢ − shiftⱼ| − radiusᵢ·radiusⱼ over j ≥ i."""
    for i in range(start, stop):
        row, most = K[i], 0.0
        for j in range(np.uintp(i), np.uintp(len(row))):
            most = larger(most, abs(row[j] - shift[i] - shift[j]) - radii[i] * radii[j])
        excess[i] = most


@compiled
def add_sandwich(A: Entries, K: Any, B: Entries, block: Any) -> None:
    """block += A K Bᵀ"""
    mixed, weights = scratch(K.shape[1], K.dtype), scratch(len(B.values), K.dtype)
    for j in range(len(weights)):
        weights[j] = B.values[j]
    for k, row in enumerate(A.rows):
        source, weight = K[A.columns[k]], K.dtype.type(A.values[k])
        for j in range(len(mixed)):
            mixed[j] += weight * source[j]
        if k + 1 == len(A.rows) or A.rows[k + 1] != row:
            target = block[row]
            for j in range(len(weights)):
                target[np.uintp(B.rows[j])] += weights[j] * mixed[np.uintp(B.columns[j])]
            for j in range(len(mixed)):
                mixed[j] = 0
