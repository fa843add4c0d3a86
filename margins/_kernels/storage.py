"""Where kernel values come from. Fitting and prediction both read them through `Storage`.

Costs are in multiply-adds for each value, at the rate of the fused loop.
"""

import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from copy import copy
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix, dense, frozen, stored
from margins._base.threads import parallel_map, spans, work_done
from margins._kernels.dots import DotRows
from margins._kernels.kernels import Kernel
from margins._native.fallback import SMALL, avoids_compiler, standing_in

_TILE_SIDE = 512  # a tile of 1 or 2 MB: larger ones fall out of the cache
_TILE_FEATURES = 256  # of dense rows that BLAS takes at once
_MIRRORING = 80  # a value that costs more is copied from across the diagonal,
_BAND = 256  # so many rows at a time
_BLAS_ADVANTAGE = 3  # BLAS pays for every feature, this much less than SciPy for a stored one

FEW_VALUES = 40_000
"""So many are not worth loading numba for."""


class Storage(ABC):
    """K = k(A, B), for two sets of rows that may be the same."""

    dtype: Any = np.float64
    cost = 0.0
    """Of computing a value. It is 0 where keeping values could gain nothing."""
    task_bytes = 2**24
    """What one thread may use for a piece of work."""

    def within(self, task_bytes: int) -> Self:
        """The same values, from pieces of work of at most this size."""
        if task_bytes >= self.task_bytes:
            return self
        smaller = copy(self)
        smaller.task_bytes = task_bytes
        return smaller

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Any:
        """K[rows, columns], as a new array."""

    def write(self, rows: Indices, columns: Indices, values: Any, slots: Indices) -> None:
        """values[slots] = K[rows, columns]"""
        values[slots] = self.block(rows, columns)

    def fill(self, rows: Indices, columns: Indices, values: Any) -> Any:
        """K[rows, columns], in an array of that shape."""
        self.write(rows, columns, values, np.arange(len(rows)))
        return values

    @abstractmethod
    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        """K[rows, columns] @ weights, which are a vector or have a column for each output."""


class Stored(Storage):
    """A symmetric matrix that is held whole."""

    def __init__(self, K: Floats) -> None:
        self.K = K

    def block(self, rows: Indices, columns: Indices) -> Any:
        return gathered(self.K, rows, columns)

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        return weighted_rows(self.K, columns, weights)[rows]


def weighted_rows(K: Any, rows: Indices, weights: Floats) -> Floats:
    """weights @ K[rows], with no copy of a large K. A matrix of weights gives a column for each."""
    if weights.ndim > 1:
        return np.column_stack([weighted_rows(K, rows[w != 0], w[w != 0]) for w in weights.T])
    if K.size > FEW_VALUES:
        from margins._native.matrix_loops import add_columns

        if not avoids_compiler(math.isqrt(K.size), add_columns, K := frozen(K.view())):
            add_columns(K, rows, weights, total := np.zeros(K.shape[1]))
            return total
    with standing_in() if K.size > FEW_VALUES else nullcontext():
        return np.asarray(weights @ K[rows])


def gathered(K: Any, rows: Indices, columns: Indices) -> Any:
    """K[rows, columns]"""
    if (size := len(rows) * len(columns)) > FEW_VALUES:
        from margins._native.matrix_loops import gather

        if not avoids_compiler(math.isqrt(size), gather, K := frozen(K.view())):
            block = np.empty((len(rows), len(columns)), K.dtype)
            gather(K, np.array(rows, np.intp), np.array(columns, np.intp), block)
            return block
    with standing_in() if size > FEW_VALUES else nullcontext():
        return K[np.ix_(rows, columns)]


class Tiled(Storage):
    """Any kernel, from its own formula in NumPy, a tile at a time."""

    symmetric = False
    """By construction. The symmetry of a user's kernel is for a check to find."""

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        self.kernel, self.A, self.B = kernel, A, B
        entries = stored(B) / max(B.shape[0], 1)
        self.cost = 200 + entries * (20 if sparse.issparse(B) else 1)
        self.row_bytes = 32 * entries
        """What the copies of a row take while a tile is computed."""

    @property
    def side(self) -> int:
        """Of a tile, which takes about four arrays of its size."""
        return min(math.isqrt(self.task_bytes // 32), self.most_rows)

    @property
    def summed(self) -> int:
        """The most additions that a term of a product passes through before it is in float64."""
        return self.side

    @property
    def most_rows(self) -> int:
        """For one piece of work. An eighth of the data's size is always allowed."""
        room = max(self.task_bytes, stored(self.B))
        return int(min(_TILE_SIDE, 1 + room // (self.row_bytes + 1)))

    def tile(self, rows: Any, columns: Any) -> Any:
        """A block that is small enough to compute at once."""
        return self.kernel._matrix(self.A[rows], self.B[columns])

    def block(self, rows: Indices, columns: Indices) -> Any:
        return self.fill(rows, columns, np.empty((len(rows), len(columns)), self.dtype))

    def fill(self, rows: Indices, columns: Indices, values: Any) -> Any:
        slots = np.arange(len(rows))

        def mirror(band: slice) -> None:
            self.write(rows[band], columns[: band.stop], values, slots[band])
            values[: band.start, band] = values[band, : band.start].T

        if self.symmetric and rows is columns and self.cost > _MIRRORING:
            parallel_map(mirror, spans(len(rows), _BAND)[::-1])
        else:
            self.write(rows, columns, values, slots)
        return values

    def write(self, rows: Indices, columns: Indices, values: Any, slots: Indices) -> None:
        def fill(place: tuple[slice, slice]) -> None:
            values[slots[place[0]], place[1]] = self.tile(rows[place[0]], columns[place[1]])

        parts = spans(len(columns), self.side)
        parallel_map(fill, [(span, part) for span in spans(len(rows), self.side) for part in parts])

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        result, weights = np.zeros((len(rows), *weights.shape[1:])), weights.astype(self.dtype)
        parts = [(columns[part], weights[part]) for part in spans(len(columns), self.side)]

        def fill(span: slice) -> None:
            for members, coefficients in parts:
                result[span] += self.tile(rows[span], members) @ coefficients
                work_done((span.stop - span.start) * len(members))

        parallel_map(fill, spans(len(rows), self.side))
        return result


class Factored(Tiled):
    """The linear kernel, whose products go through w and need no value of K."""

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        super().__init__(kernel, A, B)
        self.cost = 0.0

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        if weights.ndim > 1:
            return np.column_stack([self.times(rows, columns, each) for each in weights.T])
        w = np.bincount(columns, weights, self.B.shape[0]) @ self.B
        return np.asarray(
            (self.A @ w)[rows] if 2 * len(rows) > self.A.shape[0] else self.A[rows] @ w
        )


class Blas(Tiled):
    """A function of dot products, which BLAS takes: for wide dense rows, or for few rows."""

    def __init__(self, a: DotRows, b: DotRows, dtype: Any = np.float64) -> None:
        super().__init__(b.kernel, a.X, b.X)
        self.a, self.b, self.dtype, self.symmetric = a, b, dtype, a is b
        d, self.dense = b.X.shape[1], not (sparse.issparse(a.X) or sparse.issparse(b.X))
        self.cost = 60 + min(0.7 * d, 30 * b.entries)
        self.row_bytes = 16 * min(d, _TILE_FEATURES) if self.dense else self.row_bytes

    def tile(self, rows: Any, columns: Any) -> Any:
        d, x = self.B.shape[1], cast(Any, None)
        whole = not self.dense or isinstance(rows, slice)  # then there is no copy to keep small
        for features in spans(d, d if whole else _TILE_FEATURES):
            A, B = self.a.rows(rows, features), self.b.rows(columns, features)
            if self.b.entries * _BLAS_ADVANTAGE > d and A.shape[0] > _BLAS_ADVANTAGE:
                A, B = dense(A), dense(B)
            part = dense(A.astype(self.dtype, copy=False) @ B.astype(self.dtype, copy=False).T)
            x = part if x is None else np.add(x, part, out=x)
        own, others = (
            self.a.terms[rows].astype(self.dtype),
            self.b.terms[columns].astype(self.dtype),
        )
        if self.symmetric and self.b.degree == 0 and self.B.shape[0] > SMALL:  # a fit that compiles
            from margins._native.fused import exponentials

            x = np.ascontiguousarray(x)
            exponentials(x.reshape(-1), self.b.scale, own, others)
            return x
        x *= self.b.scale
        x += own[:, None]
        x += others
        return self.b.apply(x)
