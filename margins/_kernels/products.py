"""Kernel sums at new rows, for prediction."""

from typing import Any

import numpy as np

from margins._base.arrays import Floats, Matrix
from margins._base.threads import spans
from margins._kernels.dots import DotRows
from margins._kernels.fused import of_dots
from margins._kernels.kernels import Kernel
from margins._kernels.storage import Blas, Tiled

_ONE_TILE = 2**18  # values that are computed at once, with no threads and no compiled code
_PREPARED_ENTRIES = 2**24  # rows are centred a part at a time, so a huge A is not copied whole


class KernelSum:
    """A ↦ K(A, B) @ coefficients, which are a vector or a matrix, dense or CSR."""

    def __init__(self, kernel: Kernel, B: Matrix, coefficients: Any) -> None:
        self.kernel, self.B, self.coefficients = kernel, B, coefficients
        self._dots = DotRows.of(kernel, B) if B.shape[0] else None
        self._transposed = coefficients.T

    def __call__(self, A: Matrix) -> Floats:
        if A.shape[0] == 1 and self._dots and (values := self._dots.against(A)) is not None:
            sums = np.einsum("i,i", values, C) if (C := self._transposed).ndim == 1 else C @ values
            return np.asarray(sums[None])
        size = _PREPARED_ENTRIES // min(A.shape[1], 2048)
        if A.shape[0] > size:
            return np.concatenate([self(A[span]) for span in spans(A.shape[0], size)])
        n, m, b = A.shape[0], self.B.shape[0], self._dots
        if b is None or (a := b.beside(A)) is None:
            storage = Tiled(self.kernel, A, self.B)
        elif n * m <= _ONE_TILE:
            return np.asarray(Blas(a, b).tile(slice(None), slice(None)) @ self.coefficients)
        else:
            storage = of_dots(a, b)
        return storage.times(np.arange(n), np.arange(m), self.coefficients)


def fill_between(kernel: Kernel, A: Matrix, B: Matrix, values: Floats) -> None:
    """values = K(A, B)"""
    a = DotRows.of(kernel, A)
    b = a and a.beside(B)
    storage = of_dots(a, b) if a and b else Tiled(kernel, A, B)
    storage.fill(np.arange(A.shape[0]), np.arange(B.shape[0]), values)


def kernel_product(kernel: Kernel, A: Matrix, B: Matrix, coefficients: Any) -> Floats:
    """K(A, B) @ coefficients, once."""
    return KernelSum(kernel, B, coefficients)(A)
