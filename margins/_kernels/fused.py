"""A function of dot products from one compiled loop, and when that beats BLAS."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._base.threads import parallel_map, side_by_side, spans, thread_count, work_done
from margins._kernels.dots import DotRows
from margins._kernels.storage import FEW_VALUES, Blas, Tiled
from margins._native.fallback import SMALL, avoids_compiler, standing_in

_NARROW = 96  # entries in a row: up to here a strip stays in the first cache
_MOST_DENSE = 2048  # features: up to here it stays in the second
_FEW_FEATURES, _FEW_ENTRIES = 512, 24  # of rows so narrow that thousands of them stay there too
_MOST_SPARSE = 2**22  # the loop has a table with an entry for each feature
_TASK_WORK = 2**26  # for each piece of work: a few milliseconds
_SHORT_WORK = 2**29  # up to here, threads that ran Python would spend much of the time waiting
_LEAST_WORK = 2**22  # worth handing to another thread: a few tenths of a millisecond
_LEAST_MIRRORED = 2000  # points of a square product; fewer would leave a thread without a band
_BAND, _BANDS_AT_ONCE = 2048, 32  # rows in a piece of that, and pieces whose sums wait in memory


def of_dots(a: DotRows, b: DotRows, dtype: Any = np.float64) -> Tiled:
    """The faster of the two ways to a function of dot products."""
    n, d = a.X.shape
    if n * b.X.shape[0] <= FEW_VALUES or n < 8 or d > _MOST_SPARSE:  # a strip would be empty
        return Blas(a, b, dtype)
    fused = Fused(a, b, dtype)
    suits = fused.abreast or b.entries <= _NARROW or b.entries * 3 <= d
    return fused if suits else Blas(a, b, dtype)


class Fused(Tiled):
    """K = k(A, B), where the loop takes the points of one side a few hundred at a time."""

    def __init__(self, a: DotRows, b: DotRows, dtype: Any = np.float64) -> None:
        from margins._native.simd import ROOMY

        super().__init__(b.kernel, a.X, b.X)
        self.a, self.b, self.dtype, self.symmetric, d = a, b, dtype, a is b, b.X.shape[1]
        # A listed entry costs more as the strip outgrows one cache after another.
        listed, full = b.entries * min(1 + d / 1000, 3), not any(map(sparse.issparse, (a.X, b.X)))
        self.abreast = ROOMY and full and d <= _MOST_DENSE and d / 2 < listed
        self.cost = 10 + (d / 2 if self.abreast else listed)
        self.row_bytes = 20 * d if self.abreast else 64 * b.entries + min(256 * b.entries, d)

    @property
    def side(self) -> int:
        return self.most_rows

    @property
    def _passing(self) -> int:
        """How many points of a product pass in one call."""
        narrow = self.b.X.shape[1] <= _FEW_FEATURES and self.b.entries <= _FEW_ENTRIES
        return 4 * self.side if narrow else self.side

    @property
    def summed(self) -> int:
        from margins._native.fused import FLUSHED, SUMMED

        return (
            self.side if self.A.shape[0] <= SMALL else SUMMED + FLUSHED // SUMMED + 1
        )  # BLAS may stand in

    def tile(self, rows: Any, columns: Any) -> Any:
        return self.block(rows, columns)

    def write(self, rows: Indices, columns: Indices, values: Any, slots: Indices) -> None:
        if self._avoids_compiler():
            with standing_in():
                self._blas.write(rows, columns, values, slots)
            return

        def fill(place: tuple[slice, slice], threads: int = 1) -> None:
            part, span = place
            targets, block = slots[part] * values.shape[1] + span.start, values.reshape(-1)
            points = self.b, columns[span], self.a, rows[part]
            self._sweep(*points, block=block, targets=targets, threads=threads)

        if self._is_short(len(columns), len(rows)):
            fill((slice(0, None), slice(0, None)), self._threads(len(columns), len(rows)))
            return
        parts = spans(len(rows), self.side)
        size = self._task(len(columns), min(len(rows), self.side))
        parallel_map(fill, [(part, span) for part in parts for span in spans(len(columns), size)])

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        if weights.ndim > 1 and not (self.symmetric and len(self.a.terms) > SMALL):
            return super().times(rows, columns, weights)
        if self._avoids_compiler():
            with standing_in():
                return self._blas.times(rows, columns, weights)

        return self.by_symmetry(rows, columns, weights, self.square_times, self._times)

    def by_symmetry(
        self,
        rows: Indices,
        columns: Indices,
        weights: Any,
        square: Callable[[Indices, Floats], Floats],
        plain: Callable[[Indices, Indices, Any], Floats],
    ) -> Floats:
        """The product. Where the rows hold most of the columns, `square` gives theirs."""
        if weights.ndim == 1 and self.symmetric and min(len(rows), len(columns)) >= _LEAST_MIRRORED:
            places = np.full(self.A.shape[0], -1)
            places[columns] = np.arange(len(columns))
            if np.count_nonzero(inside := (places := places[rows]) >= 0) > 0.75 * len(columns):
                result = np.empty(len(rows))
                result[inside] = square(columns, weights)[places[inside]]
                result[~inside] = plain(rows[~inside], columns, weights)
                return result
        return plain(rows, columns, weights)

    def square_times(
        self, points: Indices, weights: Floats, own: Callable[[int], Any] = lambda _: True
    ) -> Floats:
        """K[points, points] @ weights, in which each value below the diagonal serves two rows.

        The rows are cut into numbered bands. With `own`, it is only what those bands add.
        """

        def product(band: slice) -> Floats:
            sums, inner = np.zeros(band.stop), spans(band.stop - band.start, self.side)
            inner = [slice(band.start + part.start, band.start + part.stop) for part in inner]
            for s in inner:
                self._sweep(self.a, points[s], self.b, points[s], weights[s], sums[s])
            for part in [*spans(band.start, self._passing), *inner[:-1]]:
                s = slice(max(band.start, part.stop), band.stop)
                passing = self.b, points[part], weights[part]
                self._sweep(self.a, points[s], *passing, sums[s], weights[s], None, sums[part])
            return sums

        size = min(max(len(points) // 8, _BAND // 4), _BAND)
        bands = [band for k, band in enumerate(spans(len(points), size)[::-1]) if own(k)]
        total = np.zeros(len(points))
        for some in spans(len(bands), _BANDS_AT_ONCE):
            for sums in parallel_map(product, bands[some]):
                total[: len(sums)] += sums
        return total

    def _times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        threads = self._threads(len(rows), len(columns))
        if weights.ndim == 1 and self._is_short(len(rows), len(columns)):
            sums = np.zeros(len(rows))
            self._sweep(self.a, rows, self.b, columns, weights, sums, threads=threads)
            return sums

        def product(span: slice) -> Floats:
            sums = np.zeros((*weights.shape[1:], span.stop - span.start))
            for part in spans(len(columns), self._passing):
                self._sweep(self.a, rows[span], self.b, columns[part], weights[part].T, sums)
            return sums.T

        # A row's sum is the same in any piece, so the pieces may suit the threads.
        count = -(-len(rows) // self._task(len(rows), len(columns)))
        count = -(-count // threads) * threads
        pieces = parallel_map(product, spans(len(rows), -(-len(rows) // max(count, 1))))
        return np.concatenate([np.empty((0, *weights.shape[1:])), *pieces])

    def _threads(self, packed: int, passing: int) -> int:
        """How many threads these values can keep busy."""
        most = int(packed * passing * self.cost / _LEAST_WORK) + 1
        return 1 if most == 1 else min(thread_count(), most)

    def _is_short(self, packed: int, passing: int) -> bool:
        """Whether to prepare the passing points once, for all the threads."""
        return passing <= self._passing and 0 < packed * passing * self.cost < _SHORT_WORK

    def _task(self, packed: int, passing: int) -> int:
        """How many points to pack in one piece of work, which prepares the passing ones anew."""
        least = min(max(packed // 8 + 1, 2048), 8192)
        return max(int(_TASK_WORK / self.cost) // max(passing, 1), least)

    @property
    def _blas(self) -> Blas:
        return Blas(self.a, self.b, self.dtype).within(self.task_bytes)

    def _avoids_compiler(self) -> bool:
        """A prediction reads each value only once, so it counts as small for longer than a fit."""
        from margins._native import fused

        size = math.isqrt(self.A.shape[0] * self.B.shape[0]) // (1 if self.symmetric else 10)
        return avoids_compiler(size, fused.sweep, None if self.abreast else fused.Listed.of(0, 0))

    def _sweep(
        self,
        packed: DotRows,
        rows: Indices,
        others: DotRows,
        members: Indices,
        weights: Any = (),
        sums: Any = (),
        block: Any = (),
        targets: Any = None,
        mirrored: Any = (),
        threads: int = 1,
    ) -> None:
        """The loop, for which the passing points are prepared once. `threads` share the rows."""
        from margins._native import fused, simd

        dtype, m, d = self.dtype, len(members), others.X.shape[1]
        root, count, listed = math.sqrt(others.scale), simd.count(np.empty(0, dtype)), None
        terms = np.zeros(m + fused.ABREAST, dtype)
        terms[:m], members = others.terms[members], np.array(members, np.intp)
        if self.abreast:
            size, entries = (fused.FIRST_FEATURE + d) * count, np.zeros((len(terms), d), dtype)
            places = np.arange(fused.FIRST_FEATURE * count, size, count, dtype=np.uint32)
            np.multiply(others.rows(members), root, out=entries[:m], casting="same_kind")
        else:
            points, places = fused.Points(*others.arrays), np.zeros(d, np.uint32)
            entries = np.empty((points.starts[members + 1] - points.starts[members]).sum())
            listed = fused.Listed.of(m, len(entries))
            size = fused.list_entries(points, members, count, places, listed, entries)
            entries = (root * entries[: listed.starts[m]]).astype(dtype, copy=False)
        if np.ndim(weights) > 1:
            block = simd.aligned_zeros((fused.SUMMED + len(weights)) * count, entries)
        elif len(mirrored):
            block = np.append(block, np.zeros(count))
        rows, sums = np.array(rows, np.intp), np.asarray(sums, np.float64)
        points, weights = fused.Points(*packed.arrays), np.array(weights, dtype, order="C")
        passing = fused.Passing(entries.reshape(-1), terms, places, root, others.degree)
        targets = members if targets is None else targets
        block, mirrored = np.asarray(block, dtype), np.asarray(mirrored, np.float64)

        def call(share: slice) -> Callable[[], None]:
            own = rows[share], passing, simd.aligned_zeros(size, entries), weights, sums[..., share]
            return partial(
                fused.sweep, listed, points, *own, block, targets + share.start, mirrored
            )

        side_by_side([call(share) for share in spans(len(rows), -(-len(rows) // threads))])
        work_done(len(rows) * m * (2 if len(mirrored) else 1))
