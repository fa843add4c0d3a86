"""Array types, and the operations that must treat dense and sparse rows alike."""

import sys
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""Checked rows: a C-ordered float64 array, or a canonical float64 `csr_array`."""

ROUNDOFF = 2.0**-53
"""The relative error of one float64 operation."""

HIDDEN = 1e300
"""Added to a value, this keeps it from being a minimum; subtracted, from being a maximum."""

_OFFSET_SAMPLE = 256  # rows that `offset` reads; any shift is valid, so an approximate one will do
_OFFSET_SPREADS = 4.0  # nearer the origin than this, centring gains too little to pay for a copy

T = TypeVar("T")


def frozen(array: T) -> T:
    """Make a dense or sparse array read-only, in place. Anything else passes through."""
    given: Any = array
    if isinstance(given, np.ndarray):
        given.setflags(write=False)
    elif hasattr(given, "indptr"):
        for part in (given.data, given.indices, given.indptr):
            part.setflags(write=False)
    return array


def hidden(values: Floats, mask: Mask, penalty: float) -> Floats:
    """The values, with a penalty added outside the mask. That is faster than a selection."""
    result = (~mask).astype(np.float64)
    result *= penalty
    result += values
    return result


def largest(values: Floats, mask: Mask) -> float:
    """The largest of the values under the mask, or −∞."""
    top = float(hidden(values, mask, -HIDDEN).max())
    return top if top > -HIDDEN / 2 else -np.inf


def clipped(values: Floats, lo: Floats, hi: Floats) -> Floats:
    """`np.clip`, which takes twice as long between arrays."""
    result = np.maximum(values, lo)
    return np.minimum(result, hi, out=result)


def magnitude(values: Floats) -> float:
    """The largest |value|, or 0, without an array of them."""
    return abs(float(np.maximum(values.max(initial=0.0), -values.min(initial=0.0))))


def dense(X: Matrix) -> Floats:
    """X as a NumPy array."""
    array: Floats = X.toarray() if sparse.issparse(X) else X
    return array


def stored(X: Matrix) -> int:
    """How many numbers X holds."""
    return int(X.size)  # of a sparse array too


def with_entries(M: Any, values: Floats) -> Any:
    """A compressed matrix with other values in the same places.

    It shares M's indices only if they are in order, as SciPy sorts others in place at any time.
    """
    places = (part if M.has_canonical_format else part.copy() for part in (M.indices, M.indptr))
    return type(M)((values, *places), M.shape)


def absolute(M: Any) -> Any:
    """|M|, for a compressed matrix with no entry twice."""
    return with_entries(M, np.abs(M.data))


def stack(blocks: list[Matrix]) -> Matrix:
    """The rows of every block, sparse if any block is."""
    if any(sparse.issparse(block) for block in blocks):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.vstack(blocks)


def squared_norms(X: Matrix) -> Floats:
    """‖xᵢ‖² for each row."""
    if not sparse.issparse(X):
        return np.asarray(np.einsum("ij,ij->i", X, X))
    return row_sums(X, np.square(X.data))


def row_sums(M: Any, values: Floats) -> Floats:
    """For each row of a CSR array, the sum of the values that stand in place of its entries.

    NumPy adds in pairs. The error of SciPy's running sum grows with the length of a row.
    """
    sums, filled = np.zeros(M.shape[0]), np.flatnonzero(np.diff(M.indptr))
    if filled.size:
        sums[filled] = np.add.reduceat(values, M.indptr[filled])
    return sums


def column_sizes(X: Matrix) -> Floats:
    """The Euclidean norm of each column."""
    if sparse.issparse(X):
        return np.asarray(np.sqrt(np.ones(X.shape[0]) @ with_entries(X, np.square(X.data))))
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", X, X)))


def offset(X: Matrix) -> Floats:
    """A typical value of each column that lies far from 0 for its spread; 0 for the others.

    Such a column is nearly full, so subtracting the offset leaves a sparse X sparse. The value is
    one that occurs in the column, so whole numbers stay whole.
    """
    sample = X[:: -(-X.shape[0] // _OFFSET_SAMPLE)]
    shift = np.zeros(X.shape[1])
    columns = np.arange(X.shape[1])
    if sparse.issparse(X):
        used, counts = np.unique(sample.indices, return_counts=True)
        columns = used[2 * counts > sample.shape[0]]
        sample = sample[:, columns].toarray() if columns.size else np.empty((1, 0))
    far = np.abs(sample.mean(axis=0)) > _OFFSET_SPREADS * sample.std(axis=0)
    if far.any():
        shift[columns[far]] = np.sort(sample[:, far], axis=0)[len(sample) // 2]
    return shift


def shifted(X: Matrix, shift: Floats) -> Matrix:
    """X − shift in every row; X itself where the shift is 0."""
    if not shift.any():
        return X
    if sparse.issparse(X):
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        moved = X - ones @ sparse.csr_array(shift[None, :])
        moved.sum_duplicates()
        return frozen(moved)
    return frozen(X - shift)


def taken(X: Matrix, rows: Indices) -> Matrix:
    """X[rows], which for few columns is several times faster this way."""
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


def with_unit_rows(X: Matrix, rows: Indices, columns: Indices) -> Matrix:
    """X[rows], followed by the unit vector of each of these columns. Dense rows are copied once."""
    if sparse.issparse(X):
        units = sparse.eye_array(X.shape[1], format="csr")[columns]
        return stack([X[rows], units]) if len(columns) else X[rows]
    result = X.take(np.append(rows, 0 * columns), axis=0)
    result[len(rows) :] = columns[:, None] == np.arange(X.shape[1])
    return result


def nudged(b: Any, steps: Any) -> Floats:
    """The intercept b plus `steps` units in the last place, so that an f of 0 takes their sign."""
    return frozen(np.array(b + steps * np.maximum(np.spacing(np.abs(b)), sys.float_info.min)))
