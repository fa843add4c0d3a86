"""Kernel sums at new rows, for prediction."""

from typing import Any

import numpy as np

from margins._base.arrays import Floats, Matrix
from margins._base.threads import spans
from margins._kernels.kernels import Kernel
from margins._kernels.storage import Blas
from margins._kernels.sums import SumRows

_ONE_TILE = 2**18  # values that are computed at once, with no threads and no compiled code
_PREPARED_ENTRIES = 2**24  # rows are centred a part at a time, so a huge A is not copied whole


class KernelSum:
    """A ↦ K(A, B) @ coefficients, which are a vector or a matrix, dense or CSR."""

    def __init__(self, kernel: Kernel, B: Matrix, coefficients: Any) -> None:
        self.coefficients, self._transposed = coefficients, coefficients.T
        self._rows = SumRows(kernel, B) if B.shape[0] else None

    def __call__(self, A: Matrix) -> Floats:
        n, m, rows = A.shape[0], self.coefficients.shape[0], self._rows
        if rows is None:
            return np.zeros((n, *self.coefficients.shape[1:]))
        if n == 1 and (values := rows.against(A)) is not None:
            sums = np.einsum("i,i", values, C) if (C := self._transposed).ndim == 1 else C @ values
            return np.asarray(sums[None])
        size = _PREPARED_ENTRIES // min(A.shape[1], 2048)
        if n > size:
            return np.concatenate([self(A[span]) for span in spans(n, size)])
        if n * m <= _ONE_TILE and rows.all_dots:
            values = rows.storage(A, way=Blas).tile(slice(None), slice(None))
            return np.asarray(values @ self.coefficients)
        return rows.storage(A).times(np.arange(n), np.arange(m), self.coefficients)


def fill_between(kernel: Kernel, A: Matrix, B: Matrix, values: Floats) -> None:
    """values = K(A, B)"""
    SumRows(kernel, B).storage(A).fill(np.arange(A.shape[0]), np.arange(B.shape[0]), values)


def kernel_product(kernel: Kernel, A: Matrix, B: Matrix, coefficients: Any) -> Floats:
    """K(A, B) @ coefficients, once."""
    return KernelSum(kernel, B, coefficients)(A)
