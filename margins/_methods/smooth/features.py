"""A form's atoms as rows of features F, so that FFᵀ is their Gram matrix or is close to it.

The linear kernel has such features. Any other gets those of Nyström's method: coordinates in the
span of some of the points.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from margins._base.arrays import Floats, Matrix, squared_norms, stored
from margins._base.lazy import cached_property
from margins._base.threads import parallel_map, spans
from margins._form.form import Form
from margins._kernels.gram import Gram
from margins._kernels.matrices import pivoted_factor
from margins._methods.algebra import shifted_cholesky

_EXACT_POINTS = 400  # up to here every point is a landmark
_LANDMARKS = 2.5  # times the root of the points: more cost time, fewer cost products with K
_MOST_GROWTH = 6.0
_SPAN = 2**19  # entries of a matrix that one task reads
_SAMPLE = 30  # points for each feature, from which the Hessian is estimated
_LEAST_SAMPLE = 10_000
_MOST_FACTORED = 3000  # features; with more, the preconditioner is diagonal


@dataclass(eq=False)
class Block:
    """The features [A₁Z … AₖZ] of k outputs on the same points. Without A, they are Z's `rows`."""

    Z: Matrix
    A: Any
    rows: Any
    outputs: int

    def __post_init__(self) -> None:
        n = self.Z.shape[0]
        self.width = self.outputs * self.Z.shape[1]
        self._spans = spans(n, max(_SPAN * n // max(stored(self.Z), 1), 256))
        self._pieces = [self.Z[span] for span in self._spans]
        self._transposed = [(s, Z.T) for s, Z in zip(self._spans, self._pieces, strict=True)]

    def times(self, w: Floats) -> Floats:
        W = np.ascontiguousarray(w.reshape(self.outputs, -1).T, self.Z.dtype)
        W = W if self.outputs > 1 else W[:, 0]
        scores = np.concatenate(parallel_map(lambda Z: Z @ W, self._pieces), dtype=np.float64)
        return np.asarray(scores[self.rows] if self.A is None else self.A @ scores.T.ravel())

    def transposed_times(self, beta: Floats) -> Floats:
        V = self._by_point(beta, self.A).astype(self.Z.dtype, copy=False)
        V = V.T if self.outputs > 1 else V[0]
        sums = parallel_map(lambda piece: piece[1] @ V[piece[0]], self._transposed)
        return np.sum(sums, axis=0, dtype=np.float64).T.ravel()

    def _by_point(self, values: Floats, A: Any) -> Floats:
        if A is not None:
            return np.asarray(values @ A).reshape(self.outputs, -1)
        if isinstance(self.rows, slice):
            return values[None]
        return np.bincount(self.rows, values, self.Z.shape[0])[None].astype(np.float64)

    @cached_property
    def _squares(self) -> Any:
        return None if self.A is None else self.A.power(2)

    def by_variable(self, values: Floats) -> Floats:
        """Σᵢ Aⱼᵢ²·valueᵢ, from a value for each point."""
        if self.A is None:
            return np.asarray(values[self.rows])
        return np.asarray(self._squares @ np.tile(values, self.outputs))

    def preconditioner(self, h: Floats, means: Any, apart: bool) -> Callable[[Floats], Floats]:
        """An approximate inverse of I + Fᵀ(diag(h) − meansᵀ·means)F.

        That matrix is taken as I + S ⊗ ZᵀDZ, where S tells how the outputs of one point interact.
        With `apart` each output has its own D, for outputs that bend in different places.
        """
        Z, k, each = self.Z, self.outputs, self._by_point(h, self._squares)
        S = np.ones((1, 1))
        if self.A is not None:
            n, S = Z.shape[0], np.zeros((k, k))
            for sign, M in ((1, self.A * np.sqrt(h)[:, None]), (-1, means @ self.A)):
                M = sparse.coo_array(M)
                pairs = np.unique(M.row.astype(np.int64) * n + M.col % n, return_inverse=True)[1]
                by_output = sparse.csr_array((M.data, (pairs, M.col // n)), (M.nnz + 1, k))
                S += sign * (by_output.T @ by_output).toarray()
            each = each - np.bincount(M.col, M.data**2, k * n).reshape(k, n)
            S /= S.trace() or 1.0
        each, (sizes, basis) = np.maximum(each, 0.0), np.linalg.eigh(S)
        flat = np.zeros((k, k))
        if apart and k > 1:  # moves that no loss feels, as of all of a softmax's outputs, stay out
            flat = basis[:, sizes < 1e-9] @ basis[:, sizes < 1e-9].T
            solvers, basis = [_shifted_inverse(Z, own)(1.0) for own in each], np.eye(k) - flat
        else:
            solvers = [*map(_shifted_inverse(Z, each.sum(axis=0)), np.maximum(sizes, 0.0))]

        def solve(b: Floats) -> Floats:
            parts = zip(solvers, basis.T @ (B := b.reshape(k, -1)), strict=True)
            return np.asarray(basis @ [each(part) for each, part in parts] + flat @ B).ravel()

        return solve


def _shifted_inverse(Z: Matrix, weights: Floats) -> Callable[[float], Callable[[Floats], Floats]]:
    """s ↦ the inverse of I + s·ZᵀDZ, from a sample of the rows. For wide Z, of its diagonal."""
    n, d = Z.shape
    size = max(_SAMPLE * d, _LEAST_SAMPLE, n // d)  # the last costs as much as one product
    if d > _MOST_FACTORED or d**3 > 300 * stored(Z) + 1e9:
        diagonal = weights @ (Z.power(2) if sparse.issparse(Z) else Z**2)
        return lambda s: partial(np.multiply, 1 / (1 + s * diagonal))
    rows = np.arange(n) if n <= 2 * size else np.sort(np.random.default_rng(0).choice(n, size))
    roots = np.sqrt(weights[rows] * (n / len(rows))).astype(Z.dtype)[:, None]

    def outer(span: slice) -> Floats:
        scaled = Z[rows[span]] * roots[span]
        square = scaled.T @ scaled
        return np.asarray(square.toarray() if sparse.issparse(square) else square)

    G: Any = np.sum(parallel_map(outer, spans(len(rows), max(_SPAN // d, 4 * d))), 0, np.float64)
    return lambda s: shifted_cholesky(np.eye(d) + s * G, 1 + s * G.diagonal())


class Features:
    """F, as its blocks side by side. `remainder` is the diagonal of the Gram matrix less FFᵀ."""

    def __init__(self, form: Form, nystrom: "Nystrom | None" = None) -> None:
        self.blocks, self.remainder = [], np.zeros(form.size)
        parts, self.float32 = form.gram.parts(), bool(nystrom and nystrom.float32)
        for gram, A in parts:
            Z = gram.X if gram.linear or not nystrom else nystrom.features(gram, len(parts))
            rows = slice(None) if form.one_to_one else form.rows
            A = None if A is None else A[rows]
            if gram.linear and A is None and form.size < gram.n / 4:  # a sample of the rows
                Z, rows = Z[rows], slice(None)
            self.blocks.append(Block(Z, A, rows, 1 if A is None else A.shape[1] // gram.n))
            if not gram.linear:
                left = np.maximum(gram.diagonal - squared_norms(Z), 0.0)
                self.remainder += self.blocks[-1].by_variable(left)
        self._cuts = np.cumsum([block.width for block in self.blocks])
        self.width = int(self._cuts[-1])

    def times(self, w: Floats) -> Floats:
        """Fw"""
        first, *others = map(Block.times, self.blocks, np.split(w, self._cuts[:-1]))
        return sum(others, first)

    def transposed_times(self, beta: Floats) -> Floats:
        """Fᵀβ"""
        return np.concatenate([block.transposed_times(beta) for block in self.blocks])

    def preconditioner(self, h: Floats, means: Any, apart: bool) -> Callable[[Floats], Floats]:
        """Each block's, which leaves out how the blocks interact."""
        solvers, cuts = (
            [block.preconditioner(h, means, apart) for block in self.blocks],
            self._cuts[:-1],
        )
        return lambda b: np.concatenate(
            [f(v) for f, v in zip(solvers, np.split(b, cuts), strict=True)]
        )


@dataclass(frozen=True)
class Nystrom:
    """How many features to make, and in which precision."""

    memory: int
    float32: bool
    growth: float = 1.0
    """Of their number, against the usual one."""

    def features(self, gram: Gram, sharing: int) -> Floats:
        """Z with ZZᵀ ⪯ K, which is exact in the rows and the columns of some random landmarks."""
        n, dtype = (
            gram.n,
            np.dtype(np.float32 if self.float32 and gram.n > _EXACT_POINTS else np.float64),
        )
        usual, growth = _LANDMARKS * n**0.5, min(self.growth, _MOST_GROWTH)
        wanted = int(max(usual * growth, _EXACT_POINTS * max(growth / 2, 1)))
        count = min(wanted, n, _MOST_FACTORED, self.memory // sharing // n // dtype.itemsize)
        chosen = np.sort(np.random.default_rng(0).choice(n, max(count, 1), replace=False))
        factor, pivots = pivoted_factor(gram.block(chosen, chosen))
        if len(chosen) == n and len(pivots):
            return factor
        # A small pivot would magnify the rounding in the kernel's values.
        squares, least = factor[pivots].diagonal() ** 2, 1e-4 if dtype == np.float32 else 1e-13
        rank = int(np.count_nonzero(squares > least * squares.max(initial=0.0)))
        if not rank:
            return np.zeros((n, 1))
        inverse = solve_triangular(factor[pivots[:rank], :rank], np.eye(rank), lower=True)
        Z, landmarks, right = (
            np.empty((n, rank), dtype),
            chosen[pivots[:rank]],
            inverse.T.astype(dtype),
        )
        float32 = dtype == np.float32 and gram.has_float32

        def fill(span: slice) -> None:
            K = gram.block(np.arange(span.start, span.stop), landmarks, float32=float32)
            np.matmul(K.astype(dtype, copy=False), right, out=Z[span])

        parallel_map(fill, spans(n, _SPAN // rank))
        return Z
