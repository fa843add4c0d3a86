"""One row of X inside compiled code, where X is a dense array or (indptr, indices, data).

Linear atoms are (the arrays of A, those of the points, how many points, how many features).
Each function below has a version for each kind of X, and compiled code gets the one that fits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from margins._base.arrays import Matrix, frozen
from margins._native.jit import versions_of
from margins._native.simd import prefetch

_PREFETCHED = 128  # entries of a row; on a longer one the processor catches on by itself


def arrays(X: Matrix) -> Any:
    """X as the loops take it, without a copy. Read-only throughout, so one compilation serves."""
    if isinstance(X, np.ndarray):
        return frozen(X.view()) if X.flags.writeable else X
    if hasattr(X, "points"):
        return arrays(X.A), arrays(X.points), *map(np.uintp, X.points.shape)
    unsigned = f"u{X.indices.itemsize}"  # spares the loops a test for negative indices
    return tuple(map(frozen, (X.indptr.view(unsigned), X.indices.view(unsigned), X.data.view())))


def _by_format(versions: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only compiled code calls, and so needs no version in NumPy."""
    return versions_of(versions)(versions)


def _entries(X: Any, row: int) -> tuple[Any, Any]:
    if not isinstance(X, tuple):
        return slice(None), X[row]
    indptr, indices, data = X
    return indices[own := slice(indptr[row], indptr[row + 1])], data[own]


def row_dot(X: Any, row: Any, w: Any) -> Any:
    """x·w"""
    features, values = _entries(X, row)
    return values @ w[features]


def row_add(X: Any, row: Any, amount: Any, w: Any) -> None:
    """w += amount·x"""
    features, values = _entries(X, row)
    w[features] += amount * values


def rows_equal(X: Any, row: Any, other: Any) -> Any:
    """Whether two rows are stored alike."""
    pairs = zip(_entries(X, row), _entries(X, other), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


@versions_of(row_dot)
def _row_dot(X: Any, row: Any, w: Any) -> Any:
    def for_dense(X: Any, row: Any, w: Any) -> Any:
        total = 0.0
        for j in range(X.shape[1]):
            total += X[row, j] * w[j]
        return total

    def for_sparse(X: Any, row: Any, w: Any) -> Any:
        indptr, indices, data = X
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += data[k] * w[indices[k]]
        return total

    def for_atoms(X: Any, row: Any, w: Any) -> Any:
        (indptr, indices, data), points, n, d = X
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += data[k] * row_dot(points, indices[k] % n, w[indices[k] // n * d :])
        return total

    return for_dense if isinstance(X, types.Array) else for_sparse if len(X) == 3 else for_atoms


@versions_of(row_add)
def _row_add(X: Any, row: Any, amount: Any, w: Any) -> Any:
    def for_dense(X: Any, row: Any, amount: Any, w: Any) -> Any:
        for j in range(X.shape[1]):
            w[j] += amount * X[row, j]

    def for_sparse(X: Any, row: Any, amount: Any, w: Any) -> Any:
        indptr, indices, data = X
        for k in range(indptr[row], indptr[row + 1]):
            w[indices[k]] += amount * data[k]

    def for_atoms(X: Any, row: Any, amount: Any, w: Any) -> Any:
        (indptr, indices, data), points, n, d = X
        for k in range(indptr[row], indptr[row + 1]):
            row_add(points, indices[k] % n, amount * data[k], w[indices[k] // n * d :])

    return for_dense if isinstance(X, types.Array) else for_sparse if len(X) == 3 else for_atoms


@_by_format
def row_outer(X: Any, row: Any, amount: Any, H: Any) -> Any:
    """H += amount·xxᵀ, in its lower triangle at least. Sparse indices must be sorted."""

    def for_dense(X: Any, row: Any, amount: Any, H: Any) -> Any:
        for k in range(X.shape[1]):
            factor = amount * X[row, k]
            for j in range(X.shape[1]):  # the whole row vectorises, and half of it does not
                H[k, j] += factor * X[row, j]

    def for_sparse(X: Any, row: Any, amount: Any, H: Any) -> Any:
        indptr, indices, data = X
        for k in range(indptr[row], indptr[row + 1]):
            target, factor = indices[k], amount * data[k]
            for j in range(indptr[row], k + types.uint8(1)):
                H[target, indices[j]] += factor * data[j]

    return for_dense if isinstance(X, types.Array) else for_sparse


@versions_of(rows_equal)
def _rows_equal(X: Any, row: Any, other: Any) -> Any:
    def for_dense(X: Any, row: Any, other: Any) -> Any:
        equal = True
        for j in range(X.shape[1]):
            equal &= X[row, j] == X[other, j]
        return equal

    def for_sparse(X: Any, row: Any, other: Any) -> Any:
        indptr, indices, data = X
        a, b, length = indptr[row], indptr[other], indptr[row + 1] - indptr[row]
        equal = length == indptr[other + 1] - b
        for k in range(length * equal):
            equal &= (indices[a + k] == indices[b + k]) & (data[a + k] == data[b + k])
        return equal

    return for_dense if isinstance(X, types.Array) else for_sparse


@_by_format
def row_prefetch(X: Any, row: Any) -> Any:
    """Start fetching a row from memory. In random order, that makes a pass twice as fast."""

    def for_dense(X: Any, row: Any) -> Any:
        for j in range(0, min(X.shape[1], _PREFETCHED), 8):
            prefetch(X, row * X.shape[1] + j)

    def for_sparse(X: Any, row: Any) -> Any:
        indptr, indices, data = X
        # As far as a usual row goes, since a loop of the row's own length would be mispredicted.
        start, usual = types.intp(indptr[row]), len(data) // len(indptr) + 8
        for k in range(start, start + min(usual, _PREFETCHED), 16):
            prefetch(data, k)
            prefetch(data, k + 8)
            prefetch(indices, k)

    def for_atoms(X: Any, row: Any) -> Any:
        (indptr, indices, _), points, n, _ = X
        for k in range(indptr[row], min(indptr[row + 1], indptr[row] + types.uint8(2))):
            row_prefetch(points, indices[k] % n)

    return for_dense if isinstance(X, types.Array) else for_sparse if len(X) == 3 else for_atoms
