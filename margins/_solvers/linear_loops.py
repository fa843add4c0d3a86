"""Compiled loops over the rows of X, which is a dense array or (indptr, indices, data)."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from scipy import sparse

from margins._base.arrays import Matrix, frozen
from margins._base.jit import compiled

_INLINE = {"fastmath": {"reassoc", "contract"}, "forceinline": True}


def arrays(X: Matrix) -> Any:
    """X as the loops take it, without a copy. Read-only throughout, so one compilation serves."""
    if not sparse.issparse(X):
        return frozen(X.view())
    unsigned = f"u{X.indices.itemsize}"  # spares the loops a test for negative indices
    return tuple(map(frozen, (X.indptr.view(unsigned), X.indices.view(unsigned), X.data.view())))


def row_dot(X: Any, row: int, w: Any) -> float:
    """x·w. Compiled code gets the version for its kind of X."""
    return float(X[row] @ w)


def row_add(X: Any, row: int, amount: float, w: Any) -> None:
    """w += amount·x"""
    w += amount * X[row]


@overload(row_dot, jit_options=_INLINE)
def _compiled_row_dot(X: Any, row: Any, w: Any) -> Any:
    def for_dense(X: Any, row: Any, w: Any) -> Any:
        total = 0.0
        for j in range(len(w)):
            total += X[row, j] * w[j]
        return total

    def for_sparse(X: Any, row: Any, w: Any) -> Any:
        indptr, indices, data = X
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += data[k] * w[indices[k]]
        return total

    return for_dense if isinstance(X, types.Array) else for_sparse


@overload(row_add, jit_options=_INLINE)
def _compiled_row_add(X: Any, row: Any, amount: Any, w: Any) -> Any:
    def for_dense(X: Any, row: Any, amount: Any, w: Any) -> Any:
        for j in range(len(w)):
            w[j] += amount * X[row, j]

    def for_sparse(X: Any, row: Any, amount: Any, w: Any) -> Any:
        indptr, indices, data = X
        for k in range(indptr[row], indptr[row + 1]):
            w[indices[k]] += amount * data[k]

    return for_dense if isinstance(X, types.Array) else for_sparse


@compiled
def dots(X: Any, rows: Any, w: Any) -> Any:
    """X[rows] @ w"""
    result = np.empty(len(rows))
    for i, row in enumerate(rows):
        result[i] = row_dot(X, row, w)
    return result


@compiled
def add_rows(X: Any, rows: Any, amounts: Any, w: Any) -> None:
    """w += amounts @ X[rows]"""
    for i, row in enumerate(rows):
        if amounts[i] != 0:
            row_add(X, row, amounts[i], w)


@compiled
def add_outer_products(X: Any, rows: Any, amounts: Any, H: Any) -> None:
    """The lower triangle of H += Σ amountᵢ·xᵢxᵢᵀ, for sparse rows with sorted indices."""
    indptr, indices, data = X
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            target, factor = H[indices[k]], amounts[i] * data[k]
            for m in range(indptr[row], k + np.uint8(1)):
                target[indices[m]] += factor * data[m]


@compiled
def slope_and_curvature(v: Any, q: Any, rate: Any, lo: Any, hi: Any, t: float) -> Any:
    """Σ qᵢ·(u(0) − u(t))ᵢ and its derivative in t, where u(t) = clip(v − t·rate·q, lo, hi)."""
    slope, curvature = 0.0, 0.0
    for i in range(len(v)):
        moved = v[i] - t * rate[i] * q[i]
        u = min(max(moved, lo[i]), hi[i])
        slope += q[i] * (min(max(v[i], lo[i]), hi[i]) - u)
        curvature += rate[i] * q[i] * q[i] if u == moved else 0.0
    return slope, curvature


@compiled
def coordinate_pass(
    X: Any, order: Any, problem: Any, penalty: float, threshold: float, state: Any
) -> tuple[int, float]:
    """Minimise over each variable of `order` in turn, and return (count, largest violation).

    The sums enter through the augmented Lagrangian λᵀe + ½·penalty·‖e‖², where e = Σβ − s.
    Variables pressed against a bound by more than `threshold` are dropped; the first `count` stay.
    """
    rows, p, lo, hi, d, group, curvature = problem
    beta, w, multipliers, excess = state
    count, violation = 0, 0.0
    for i in order:
        g = group[i]
        pull = -p[i] - row_dot(X, rows[i], w) - d[i] * beta[i] - multipliers[g]
        pull -= penalty * excess[g]
        if (pull < -threshold and beta[i] == lo[i]) or (pull > threshold and beta[i] == hi[i]):
            continue
        order[count] = i
        count += 1
        moved = min(max(beta[i] + pull / (curvature[i] + penalty), lo[i]), hi[i])
        if moved != beta[i]:
            violation = max(violation, abs(pull))
            row_add(X, rows[i], moved - beta[i], w)
            excess[g] += moved - beta[i]
            beta[i] = moved
    return count, violation
