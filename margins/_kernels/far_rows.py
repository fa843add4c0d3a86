"""The RBF kernel where a few outliers lie too far out for the formula of dot products.

Their values come from the kernel's own formula, so that all the others keep the compiled loop.
"""

from typing import Any, Self

import numpy as np

from margins._base.arrays import Floats, Indices, Mask, Matrix, offset
from margins._kernels.dots import DotRows
from margins._kernels.fused import of_dots
from margins._kernels.kernels import EXPANSION_LIMIT, RBF, Kernel
from margins._kernels.kernels.transcendental import centred_norms
from margins._kernels.storage import Tiled

_LEAST_ROWS = 1000  # on each side: more than one tile, and enough to repay a copy of the rows
_MOST_FAR = 0.1  # the share of each side


def without_dots(kernel: Kernel, A: Matrix, B: Matrix) -> Tiled:
    """k(A, B), for rows that `DotRows` has declined."""
    if isinstance(kernel, RBF) and min(A.shape[0], B.shape[0]) >= _LEAST_ROWS:
        shift = offset(B)
        in_b = kernel.gamma * centred_norms(B, shift) > EXPANSION_LIMIT
        in_a = in_b if A is B else kernel.gamma * centred_norms(A, shift) > EXPANSION_LIMIT
        far = [in_a, in_b]
        few = max(side.mean() for side in far) <= _MOST_FAR
        b = DotRows.of(kernel, B[~in_b]) if few else None
        if b and (a := b if A is B else b.beside(A[~in_a])):
            return FarRows(kernel, A, B, of_dots(a, b), far)
    return Tiled(kernel, A, B)


class FarRows(Tiled):
    """K = k(A, B), where `near` has the values between the rows that are not `far`."""

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix, near: Tiled, far: list[Mask]) -> None:
        super().__init__(kernel, A, B)
        self.near, self.exact, self.far, self.cost = near, Tiled(kernel, A, B), far, near.cost
        self.places = [np.maximum(np.cumsum(~side) - 1, 0) for side in far]
        """Of each row in `near`. A far row has a neighbour's, whose values are overwritten."""

    def within(self, task_bytes: int) -> Self:
        if (smaller := super().within(task_bytes)) is not self:
            smaller.near, smaller.exact = (
                self.near.within(task_bytes),
                self.exact.within(task_bytes),
            )
        return smaller

    def tile(self, rows: Any, columns: Any) -> Any:
        values = self.near.tile(self.places[0][rows], self.places[1][columns])
        if (far := self.far[0][rows]).any():
            values[far] = self.exact.tile(rows[far], columns)
        if (far := self.far[1][columns]).any():
            values[:, far] = self.exact.tile(rows, columns[far])
        return values

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        out, far = self.far[0][rows], self.far[1][columns]
        result = self.exact.times(rows, columns[far], weights[far])
        if not far.all():
            columns, weights = columns[~far], weights[~far]
            result[out] += self.exact.times(rows[out], columns, weights)
            places = self.places[0][rows[~out]], self.places[1][columns]
            result[~out] += self.near.times(*places, weights)
        return result
