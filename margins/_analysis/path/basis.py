"""The free variables of a sweep, and their linear system in fractions or in float64."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Any

import numpy as np

from margins._analysis.exact.linear_algebra import require_affordable, size_in_bits, solved_system
from margins._base.arrays import ROUNDOFF, Floats, Indices

_DEPENDENT = 3000 * ROUNDOFF  # a smaller pivot, against its terms, would leave x too few digits


class Basis(ABC):
    """Variables F whose system K_FF x + b = r, Σx = total has one solution.

    Without an intercept there is no b and no sum. Variable j belongs to row rows[j] of K.
    """

    roundoff: float
    radii: Any
    """‖φ(x)‖ for each variable, which scales its rounding errors."""

    def __init__(self, K: Any, rows: Indices, intercept: bool) -> None:
        self.K, self.rows, self.intercept = K, rows, intercept
        self.free = np.empty(0, dtype=np.intp)

    def scores(self, beta: Any) -> Any:
        """Kβ for each row."""
        used = np.flatnonzero(beta)
        return beta[used] @ self.K[self.rows[used]]

    @abstractmethod
    def add(self, j: int) -> bool:
        """Free variable j, unless its φ is a combination of the others'."""

    @abstractmethod
    def remove(self, k: int) -> None:
        """Drop the kth of `free`."""

    @abstractmethod
    def solve(self, r: Any, total: Any) -> tuple[Any, Any, Any]:
        """x, b, and Kx for each row."""


class ExactBasis(Basis):
    """Solves the system afresh each time, as it is small."""

    roundoff = 0

    def __init__(self, K: Any, rows: Indices, intercept: bool) -> None:
        super().__init__(K, rows, intercept)
        self.radii, self._bits = np.zeros(len(rows)), size_in_bits(K)

    def add(self, j: int) -> bool:
        # A sweep never asks for a dependent variable: the gradient of one cannot change.
        self.free = np.append(self.free, j)
        require_affordable(len(self.free), self._bits)
        return True

    def remove(self, k: int) -> None:
        self.free = np.delete(self.free, k)

    def solve(self, r: Any, total: Any) -> tuple[Any, Any, Any]:
        rows, k = self.rows[self.free], len(self.free)
        K = self.K[np.ix_(rows, rows)]
        x = solved_system(K, r, total if self.intercept else None)[0][:, -1]
        return x[:k], x[k] if self.intercept else Fraction(0), x[:k] @ self.K[rows]


class FloatBasis(Basis):
    """Keeps the Cholesky factor R of K_FF + ρ11ᵀ, which is definite whenever the system is regular.

    R is packed by columns, so that a new variable only appends to it.
    """

    roundoff = ROUNDOFF

    def __init__(self, K: Floats, rows: Indices, intercept: bool) -> None:
        from scipy import linalg

        super().__init__(K, rows, intercept)
        self._linalg, n = linalg, len(K)
        self._rho = (float(K.diagonal().mean()) or 1.0) * intercept
        self.radii = np.sqrt(np.abs(K.diagonal()) + self._rho)[rows]
        self._packed = np.empty((n + 1) * (n + 2) // 2)
        self._columns = np.empty((n + 1, n))  # of K, side by side for one fast product
        self._slots = np.empty(0, dtype=np.intp)  # where each free variable's column is

    def _divided(self, values: Floats, *, transposed: bool) -> Floats:
        if not len(values):
            return values
        solve = self._linalg.blas.dtpsv
        return np.asarray(solve(len(values), self._packed, values, trans=int(transposed)))

    def add(self, j: int) -> bool:
        column, k = self.K[self.rows[j]], len(self.free)
        above = self._divided(column[self.rows[self.free]] + self._rho, transposed=True)
        pivot = self.radii[j] ** 2 - above @ above
        terms = self._divided(above, transposed=False) * self.radii[self.free]
        if not pivot > _DEPENDENT * (self.radii[j] ** 2 + terms @ terms):
            return False
        start = k * (k + 1) // 2
        self._packed[start : start + k], self._packed[start + k] = above, math.sqrt(pivot)
        self._columns[k] = column
        self.free, self._slots = np.append(self.free, j), np.append(self._slots, k)
        return True

    def remove(self, k: int) -> None:
        last, slot, lapack = len(self.free) - 1, self._slots[k], self._linalg.lapack
        if k < last:
            R = lapack.dtpttr(last + 1, self._packed[: (last + 1) * (last + 2) // 2])[0]
            unused = np.zeros_like(R)  # Q, which SciPy would rotate along
            _, R = self._linalg.qr_delete(unused, R, k, 1, "col", True, False)
            self._packed[: last * (last + 1) // 2] = lapack.dtrttp(R[:last])[0]
        self._columns[slot] = self._columns[last]
        self._slots[self._slots == last] = slot
        self.free, self._slots = np.delete(self.free, k), np.delete(self._slots, k)

    def solve(self, r: Floats, total: float) -> tuple[Floats, float, Floats]:
        half, b = self._divided(r + self._rho * total, transposed=True), 0.0
        if self.intercept:
            ones = self._divided(np.ones(len(r)), transposed=True)
            b = float((ones @ half - total) / (ones @ ones))
            half = half - b * ones
        x, by_slot = self._divided(half, transposed=False), np.empty(len(r))
        by_slot[self._slots] = x
        return x, b, by_slot @ self._columns[: len(x)]
