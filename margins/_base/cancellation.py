"""Sums that should be 0, and that rounding leaves a little off."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, magnitude

NOISE = 1e-13
"""Of the terms in a sum: what is left where they should cancel."""


def without_noise(values: Floats, sizes: Floats) -> Floats:
    """0 in place of each sum that is nothing against the sizes of its terms."""
    return np.where(np.abs(values) > NOISE * sizes, values, 0.0)


def product(left: Any, right: Any) -> Any:
    """A product of sparse matrices, without the entries that should have cancelled."""
    values = sparse.csr_array(left @ right)
    values.sort_indices()
    most = magnitude(left.data) * magnitude(right.data) * np.diff(left.indptr).max(initial=0)
    if np.abs(values.data).min(initial=np.inf) <= NOISE * most:
        values = values.multiply(abs(values) > NOISE * (abs(left) @ abs(right))).tocsr()
    return values
