"""The Gram matrix of the training rows, as an operator that is never stored whole unless asked."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from margins._base.arrays import (
    Floats,
    Indices,
    Matrix,
    column_sizes,
    dense,
    frozen,
    magnitude,
    offset,
    shifted,
)
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._kernels import known_product
from margins._kernels.column_cache import ColumnCache
from margins._kernels.duplicates import first_equal_row
from margins._kernels.float32_error import float32_error, is_bounded
from margins._kernels.kernels import Kernel, Linear, Precomputed
from margins._kernels.known_product import KnownProduct
from margins._kernels.matrices import (
    Definiteness,
    definiteness,
    definiteness_at,
    suspect_rows,
    tolerance,
)
from margins._kernels.storage import Factored, Storage, Stored, Tiled
from margins._kernels.sums import SumRows, terms_of

_LARGEST_KERNEL_VALUE = 1e220
_FLOPS = 5e10  # operations in a second of a Cholesky factorisation
_DEAR = 50  # in the units of `Storage.cost`: about 80 dense features
_LONG_PRODUCT = 10**9  # values, which take about a second, so that the progress is worth showing
_NEAR_ORIGIN = 0.03  # ‖μ‖², against the mean of ‖x‖²
_FEW_ROWS = 200  # up to here, preparing the rows costs more than it saves


class Gram:
    """Kᵢⱼ = k(xᵢ, xⱼ).

    With a `free_intercept` the coefficients sum to 0. Moving the origin of the feature space then
    changes only the intercept, so a linear kernel works on X − shift, which keeps its digits.
    """

    block_cost = 1.0
    """Of an entry in a block, against one in a product."""

    def __init__(self, kernel: Kernel, X: Matrix, *, free_intercept: bool) -> None:
        self.kernel = kernel
        self.free_intercept = free_intercept
        self.linear = isinstance(kernel, Linear)
        self.n: int = X.shape[0]
        self.shift = offset(X) if self.linear and free_intercept else np.zeros(X.shape[1])
        self.X = shifted(X, self.shift)
        self.matrix: Floats | None = dense(X) if isinstance(kernel, Precomputed) else None

    def store(self, space: Floats) -> None:
        """Keep the whole matrix in a flat array, if it fits, for many solves on the same rows."""
        if self.matrix is None and not self.linear and self.n**2 <= len(space):
            everything = np.arange(self.n)
            self.matrix = frozen(self.block_in(space, everything, everything))
            self.__dict__.pop("_storages", None)

    def using(self, cache: ColumnCache | None) -> "Gram":
        """The same matrix for one solve, whose products keep to its memory and use its cache."""
        return self if cache is None or self.matrix is not None else _CachedGram(self, cache)

    def parts(self) -> list[tuple["Gram", Any]]:
        """The Gram matrices of points that this one is made of, each with its [A₁ … Aₖ] or None."""
        return [(self, None)]

    def simplest(self, rows: Indices) -> tuple["Gram", Indices]:
        """The simplest Gram matrix that has these rows, and where they are in it."""
        return self, rows

    @cached_property
    def diagonal(self) -> Floats:
        """k(xᵢ, xᵢ)"""
        values = self.kernel._diagonal(self.X) if self.matrix is None else self.matrix.diagonal()
        if not magnitude(values) <= _LARGEST_KERNEL_VALUE:
            raise InputError(
                f"the values of {self.kernel!r} overflow on this data. Scale the features, or "
                "lower gamma or the degree."
            )
        return values

    @cached_property
    def radii(self) -> Floats:
        """‖φ(xᵢ)‖, which bounds the values in row i: |Kᵢⱼ| ≤ radiusᵢ·radiusⱼ."""
        if self.linear:
            return np.sqrt(self.diagonal)
        if not self.kernel.psd and len(terms := terms_of(self.kernel, self.X)) > 1:
            # Such terms can cancel, but each is rounded at its own size.
            sizes = [w * Gram(k, X, free_intercept=False).radii ** 2 for w, k, X in terms]
            return np.asarray(np.sqrt(np.sum(sizes, axis=0)))
        # A matrix that is PSD only once centred may have its large values off the diagonal.
        first = 0 if self.kernel.psd else self.block(np.arange(self.n), np.arange(1))[:, 0]
        return np.sqrt(np.maximum(np.abs(self.diagonal), np.abs(first)))

    @cached_property
    def roundings(self) -> float:
        """The error of a kernel value, in roundings."""
        return self.kernel._roundings(self.X)

    @cached_property
    def column_sizes(self) -> Floats:
        """The norm of each column of X."""
        return column_sizes(self.X)

    @cached_property
    def overlaps(self) -> Floats:
        """(xᵢ − μ/2)·μ for the mean μ of some rows of X, or 0 where that is near the origin."""
        from margins._native.linear_loops import add_rows
        from margins._native.rows import arrays

        rows, mean = np.arange(0, self.n, self.n // _FEW_ROWS + 1), np.zeros(self.X.shape[1])
        add_rows(arrays(self.X), rows, np.full(len(rows), 1 / len(rows)), mean)
        far = mean @ mean > _NEAR_ORIGIN * self.diagonal.mean()
        return np.asarray(self.X @ mean - mean @ mean / 2) if far else np.zeros(self.n)

    @cached_property
    def first_equal_row(self) -> Indices:
        """For each row, an identical one that stands for all its copies."""
        return first_equal_row(self.X)

    @cached_property
    def _storages(self) -> list[Storage]:
        """Where the values come from: in float64, and then in float32 if that is to be had."""
        if self.matrix is not None:
            return [Stored(self.matrix)]
        if self.linear or self.n <= _FEW_ROWS:
            return [(Factored if self.linear else Tiled)(self.kernel, self.X, self.X)]
        rows = SumRows(self.kernel, self.X)
        precisions = (np.float64, np.float32) if rows.suits_float32 else (np.float64,)
        return [rows.storage(dtype=dtype) for dtype in precisions]

    def source(self, float32: bool) -> Storage:
        """What computes the values, with no cache before it."""
        return self._storages[-1 if float32 else 0]

    def _storage(self, float32: bool) -> Storage:
        return self.source(float32)

    @property
    def has_float32(self) -> bool:
        """Whether `float32=True` gives float32 values, at about twice the speed."""
        return len(self._storages) > 1

    @property
    def dear(self) -> bool:
        """Whether computing a value costs several times as much as reading it."""
        return self._storages[0].cost >= _DEAR

    def block(self, rows: Indices, columns: Indices, *, float32: bool = False) -> Floats:
        """K[rows, columns], as a new array."""
        return np.asarray(self._storage(float32).block(rows, columns))

    def block_in(self, space: Floats, rows: Indices, columns: Indices) -> Floats:
        """K[rows, columns] at the start of a flat array, as fresh memory can cost more than K."""
        if self.matrix is not None:
            return self.block(rows, columns)
        values = space[: len(rows) * len(columns)].reshape(len(rows), len(columns))
        return np.asarray(self._storage(False).fill(rows, columns, values))

    def closeness(self, row: int, rows: Indices) -> Floats:
        """How alike each of these rows is to that one: |cos| of their angle in feature space."""
        values = self.block(np.array([row]), rows)[0]
        return np.asarray(np.abs(values) / np.maximum(self.radii[rows] * self.radii[row], 1e-300))

    def times(
        self, coefficients: Floats, rows: Indices | None = None, *, float32: bool = False
    ) -> Floats:
        """K[rows, :] @ coefficients, at a cost that grows with the coefficients that are not 0.

        A matrix of coefficients has a column for each output, and they share each value of K.
        """
        if coefficients.shape[1:] == (1,):
            return self.times(coefficients[:, 0], rows, float32=float32)[:, None]
        rows, used = np.arange(self.n) if rows is None else rows, coefficients != 0
        if not len(columns := np.flatnonzero(used if used.ndim == 1 else used.any(axis=1))):
            return np.zeros((len(rows), *coefficients.shape[1:]))
        return self._product_of(rows, columns, coefficients[columns], float32)

    def _product_of(
        self, rows: Indices, columns: Indices, weights: Floats, float32: bool
    ) -> Floats:
        return self._storage(float32).times(rows, columns, weights)

    @property
    def bounds_float32(self) -> bool:
        """Whether `bounded_times` is available, as it is for most uses of the RBF kernel."""
        rows = getattr(self.source(True), "b", None) if self.has_float32 else None
        return rows is not None and is_bounded(rows)

    def bounded_times(self, coefficients: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """K[rows, :] @ coefficients in float32, and a proved bound on the error of each entry."""
        storage: Any = self.source(True)
        total = float(np.abs(coefficients).sum())
        # The two signs apart cost no more than together, and give the sum of the terms' sizes.
        up, down = (
            total * Gram.times(self, np.maximum(side / total, 0.0), rows, float32=True)
            for side in (coefficients, -coefficients)
        )
        return up - down, float32_error(storage.b, rows, up + down, total, storage.summed)

    @cached_property
    def definiteness(self) -> Definiteness:
        """Check a kernel that is not PSD by construction, on a sample where the data is large."""
        if self.kernel.psd:
            return Definiteness()
        suspects = np.array([self.diagonal.argmin()])
        if self.matrix is not None:
            suspects = np.append(suspects, suspect_rows(self.matrix, centred=self.free_intercept))
        return definiteness(
            lambda r: self.block(r, r), self.n, suspects, centred=self.free_intercept
        )

    def check_rows(self, rows: Indices) -> None:
        """Check K at these rows too, if only a sample of it has been checked."""
        if len(rows) and self.definiteness.sampled:
            rows, size = np.unique(rows), float(self.radii.max() ** 2)
            K = self.block(rows, rows)
            found = definiteness_at(K, rows, self.n, centred=self.free_intercept, size=size)
            if not found.sampled:
                self.definiteness = found

    def check_direction(self, coefficients: Floats) -> None:
        """Likewise for these coefficients z: K has an eigenvalue of at most zᵀKz / zᵀz."""
        if (used := coefficients != 0).any() and self.definiteness.sampled:
            z = coefficients - self.free_intercept * used * coefficients[used].mean()
            if (square := z @ self.times(z)) < -tolerance(self.n, self.radii.max() ** 2) * (z @ z):
                self.definiteness = Definiteness(float(square / (z @ z)), psd=False)

    def check_whole(self, seconds: float, memory: int) -> None:
        """Likewise for all the rows, if a factor and two copies of K are within these means."""
        if (self.n / 3 + 200) * self.n**2 <= _FLOPS * seconds and 24 * self.n**2 <= memory:
            self.check_rows(np.arange(self.n))

    def require_psd(self) -> None:
        """Refuse a kernel that would make the problem non-convex."""
        if not self.definiteness.psd:
            raise InputError(
                f"{self.kernel!r} is not positive semidefinite (PSD) on this data: its Gram matrix "
                f"has the eigenvalue {self.definiteness.smallest:.3g} or a lower one, so the "
                "problem is not convex. Use another kernel, such as RBF, or "
                "solve(allow_indefinite=True) for a stationary point with no certificate."
            )


class _CachedGram(Gram):
    """It shares every attribute with the original, so what either computes is known to both."""

    __slots__ = ("_cache", "_original")

    def __init__(self, original: Gram, cache: ColumnCache) -> None:
        self.__dict__, self._original, self._cache = vars(original), original, cache

    def using(self, cache: ColumnCache | None) -> Gram:
        return self._original.using(cache)

    def _storage(self, float32: bool) -> Storage:
        return self._cache.over(self.source(float32), self._original, self.n)

    def times(
        self, coefficients: Floats, rows: Indices | None = None, *, float32: bool = False
    ) -> Floats:
        if float32 or self.linear or not (known := self._known(coefficients)):
            return super().times(coefficients, rows, float32=float32)
        rows, whole = np.arange(self.n) if rows is None else rows, super().times
        return known.times(coefficients, rows, lambda c, at: (whole(c, at), 0.0), exact=True)[0]

    def bounded_times(self, coefficients: Floats, rows: Indices) -> tuple[Floats, Floats]:
        if known := self._known(coefficients):
            return known.times(coefficients, rows, super().bounded_times, exact=False)
        return super().bounded_times(coefficients, rows)

    def _product_of(
        self, rows: Indices, columns: Indices, weights: Floats, float32: bool
    ) -> Floats:
        values = len(rows) * len(columns)
        with self._cache.showing(values) if values > _LONG_PRODUCT else nullcontext():
            return super()._product_of(rows, columns, weights, float32)

    def _known(self, coefficients: Floats) -> KnownProduct | None:
        if coefficients.ndim > 1 or np.count_nonzero(coefficients) < known_product.LEAST_COLUMNS:
            return None
        if self._original not in self._cache.products:
            self._cache.products[self._original] = KnownProduct(self.radii)
        return self._cache.products[self._original]

    @property
    def has_float32(self) -> bool:
        """Not where each value is computed only once anyway."""
        return super().has_float32 and not self._cache.computes_once(self._storages[0], self.n)
