"""One function's share Σₖ Aₖ K Aₖᵀ of a block of atoms, where its outputs k have the same K."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, dense
from margins._base.threads import spans
from margins._kernels.gram import Gram
from margins._kernels.storage import gathered
from margins._native.fallback import SMALL
from margins._native.records import Entries

_TILE = 2**18  # values of K that are held at once, which stay in the cache
_BAND = 2**16  # entries of a block that go through several passes together, likewise
_FEW_OUTPUTS = 8  # up to here each atom holds a weight for every output, and not only its own
_FEW_FEATURES = 64  # of a linear function, over all its outputs: atoms are then written out
_REPEATED = 0.7  # distinct points for each atom, below which their values are computed only once


def points_of(matrices: Sequence[Any]) -> Any:
    """A sparse matrix with an entry wherever an atom has a point in any output."""
    return sum(map(abs, matrices[1:]), abs(matrices[0])).tocsr()


def blocks_of(matrices: Sequence[Any]) -> "OnOnePoint | OnManyPoints":
    """The faster way that suits these matrices Aₖ."""
    points = points_of(matrices)
    if np.diff(points.indptr).max(initial=0) > 1:
        return OnManyPoints(matrices, points)
    return OnOnePoint(matrices, points)


class OnOnePoint:
    """Atom i is φ(xᵢ) with a weight vᵢₖ in each output, so its entries are k(xᵢ, xⱼ)·(vᵢ·vⱼ)."""

    def __init__(self, matrices: Sequence[Any], points: Any) -> None:
        self._used = np.diff(points.indptr) > 0
        self._point = np.full(len(self._used), points.indices[0] if points.nnz else 0, np.intp)
        self._point[self._used] = points.indices
        atoms = [np.flatnonzero(np.diff(A.indptr)) for A in matrices]
        places = np.concatenate(atoms), np.repeat(np.arange(len(atoms)), list(map(len, atoms)))
        entries, shape = np.concatenate([A.data for A in matrices]), (len(self._used), len(atoms))
        weights = sparse.csr_array((entries, places), shape)
        self._weights = weights.toarray() if len(atoms) <= _FEW_OUTPUTS else weights
        self.cost = 1.0

    def add(self, gram: Gram, rows: Indices, columns: Indices, block: Any) -> None:
        """Add the share to a block, in its precision."""
        if not (own := np.flatnonzero(self._used[rows])).size:
            return
        left, right = (dense(self._weights[atoms]) for atoms in (rows[own], columns))
        points, others, K = self._point[rows[own]], self._point[columns], None
        if gram.linear and left.shape[1] * gram.X.shape[1] <= _FEW_FEATURES:
            left, right = (
                (v[:, :, None] * dense(gram.X[at])[:, None]).reshape(len(v), -1)
                for v, at in ((left, points), (right, others))
            )
        else:
            points, places = np.unique(points, return_inverse=True)
            distinct, at = np.unique(others, return_inverse=True)
            repeated = gram.dear or len(distinct) < _REPEATED * len(others)
            others = distinct if repeated else others
            K = gram.block(points, others, float32=block.dtype == np.float32 and gram.has_float32)
            K = K.astype(block.dtype, copy=False)
        left, right = left.astype(block.dtype), np.ascontiguousarray(right.T, block.dtype)
        for band in spans(len(own), _BAND // max(len(columns), 1) + 1):
            values = left[band] @ right if len(right) > 1 else left[band] * right
            if K is not None:
                values *= gathered(K, places[band], at) if repeated else K[places[band]]
            block[band if len(own) == len(rows) else own[band]] += values

    def closeness(self, gram: Gram, row: int, rows: Indices) -> Floats | float:
        """Of each of these atoms' points to that atom's."""
        if not self._used[row]:
            return 0.0
        return np.where(self._used[rows], gram.closeness(self._point[row], self._point[rows]), 0.0)


class OnManyPoints:
    """Any atoms, an output at a time."""

    def __init__(self, matrices: Sequence[Any], points: Any) -> None:
        self._matrices, self._points = matrices, points
        self.cost = 2 + sum((A.nnz / A.shape[0]) ** 2 for A in matrices)

    def add(self, gram: Gram, rows: Indices, columns: Indices, block: Any) -> None:
        """Add the share to a block, in its precision."""
        add, float32 = _add_sandwich, block.dtype == np.float32 and gram.has_float32
        if self._matrices[0].shape[0] > SMALL:
            from margins._native.matrix_loops import add_sandwich as add
        for A in self._matrices:
            for others, right in _tiles(A, columns, _TILE // 256):
                for points, left in _tiles(A, rows, _TILE // len(others)):
                    K = gram.block(points, others, float32=float32)
                    add(left, K.astype(block.dtype, copy=False), right, block)

    def closeness(self, gram: Gram, row: int, rows: Indices) -> Floats | float:
        """Of each of these atoms' points to the first of that atom's, at the most."""
        own, others = self._points[[row]].indices, self._points[rows]
        if not (len(own) and others.nnz):
            return 0.0
        others.data = gram.closeness(own[0], others.indices)
        return np.asarray(others.max(axis=1).toarray().ravel())


def _tiles(A: Any, atoms: Indices, size: int) -> Iterator[tuple[Indices, Entries]]:
    """The entries of A[atoms], so many at a time, each time with the points that they use."""
    counts = A.indptr[atoms + 1] - A.indptr[atoms]
    owners = np.repeat(np.arange(len(atoms)), counts)
    places = np.arange(len(owners)) + (A.indptr[atoms] - np.cumsum(counts) + counts)[owners]
    for s in spans(len(owners), size):
        points, own = np.unique(A.indices[places[s]].astype(np.intp), return_inverse=True)
        yield points, Entries(owners[s], own, A.data[places[s]])


def _add_sandwich(A: Entries, K: Any, B: Entries, block: Any) -> None:
    """block += A K Bᵀ, with no compiled code."""
    left, right = (
        sparse.csr_array((M.values, (M.rows, M.columns)), (size, width))
        for M, size, width in zip((A, B), block.shape, K.shape, strict=True)
    )
    block += (right @ (left @ K).T).T
