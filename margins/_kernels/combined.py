"""The Gram matrix Σ A K Aᵀ of atoms: combinations of points, in one or more feature spaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix, dense, frozen, stored
from margins._base.lazy import cached_property
from margins._base.threads import spans
from margins._kernels.atom_blocks import blocks_of, points_of
from margins._kernels.atoms import AtomGram, Atoms, written_out
from margins._kernels.column_cache import ColumnCache
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear
from margins._kernels.matrices import Definiteness

_MOST_COPIES = 2.5  # of X, that linear atoms may fill when they are written out, which is faster
_FEW_ENTRIES = 2**16
_NARROW = 8  # points in an atom; a wider one has its column of the matrix computed once and kept
_MOST_WIDE = 64  # such columns


@dataclass(frozen=True, eq=False)
class FunctionAtoms:
    """One function's share of the atoms: atom j has Σᵢ A[j, i]·φ(xᵢ), over the points of `gram`."""

    gram: Gram
    A: Any
    """A sparse matrix of shape (atoms, points)."""


def combine(parts: Sequence[FunctionAtoms]) -> tuple[Gram, Indices]:
    """The simplest Gram matrix that has the atoms among its rows, and the row of each."""
    parts = [FunctionAtoms(part.gram, _canonical(part.A)) for part in parts]
    A = parts[0].A
    if len(parts) == 1 and _selects(A):
        return parts[0].gram, A.indices.astype(np.intp)
    rows = np.arange(A.shape[0])
    if not all(part.gram.linear for part in parts):
        return Combined(parts), rows
    entries = sum(part.A.nnz * stored(part.gram.X) / part.gram.n for part in parts)
    X = parts[0].gram.X
    shared = all(part.gram.X is X for part in parts) and not isinstance(X, Atoms)
    if shared and entries > _MOST_COPIES * stored(X) + _FEW_ENTRIES:
        return AtomGram(sparse.hstack([part.A for part in parts], "csr"), parts[0].gram), rows
    return Gram(Linear(), _side_by_side(parts, entries), free_intercept=False), rows


def _canonical(A: Any) -> Any:
    A = sparse.csr_array(A, dtype=np.float64, copy=True)
    A.sum_duplicates()
    A.eliminate_zeros()
    return A


def _selects(A: Any) -> bool:
    """Whether each atom is one point, as it stands."""
    return bool((np.diff(A.indptr) == 1).all() and (A.data == 1).all())


def _side_by_side(parts: Sequence[FunctionAtoms], entries: float) -> Matrix:
    """[A₁X₁ … AₖXₖ], which is sparse where most of it is 0."""
    if 2 * entries >= parts[0].A.shape[0] * sum(part.gram.X.shape[1] for part in parts):
        return frozen(np.hstack([dense(part.A @ written_out(part.gram.X)) for part in parts]))
    blocks = [part.A @ sparse.csr_array(written_out(part.gram.X)) for part in parts]
    return frozen(_canonical(sparse.hstack(blocks, format="csr")))


class Combined(Gram):
    """Entry (i, j) is aᵢ·aⱼ. It is an operator, built on the parts' own products."""

    dear = bounds_float32 = False

    def __init__(self, parts: Sequence[FunctionAtoms]) -> None:
        self.grams, matrices = [part.gram for part in parts], [part.A for part in parts]
        self.A = sparse.hstack(matrices, format="csr")
        self.kernel = next(gram.kernel for gram in self.grams if not gram.linear)
        self.n, self.linear, self.free_intercept, self.matrix = self.A.shape[0], False, False, None
        self.X, self.shift = np.empty((self.n, 0)), np.empty(0)
        self._starts = np.cumsum([0, *(gram.n for gram in self.grams)])
        firsts = np.array([self.grams.index(gram) for gram in self.grams])
        self._sharing = [np.flatnonzero(firsts == first) for first in np.unique(firsts)]
        """The parts that have one Gram matrix, as the outputs of a function do."""
        each = [np.diff(points_of([matrices[k] for k in own]).indptr) for own in self._sharing]
        counts, self._several = np.sum(each, axis=0), np.flatnonzero(np.max(each, axis=0) > 1)
        widest = np.argsort(-counts, kind="stable")[:_MOST_WIDE]
        self._wide = widest[counts[widest] > _NARROW]
        self._place = np.full(self.n, -1)
        self._place[self._wide] = np.arange(len(self._wide))
        narrow = sparse.diags_array(1.0 * (self._place < 0))
        self._narrow = [_canonical(narrow @ A) for A in matrices]
        self._blocks = [blocks_of([self._narrow[k] for k in own]) for own in self._sharing]
        plain = len(self._sharing[0]) == 1 and _selects(self._narrow[0])
        self._selected = self._narrow[0].indices.astype(np.intp) if plain else None
        """Each atom's row of the first part, if it is just that: its block then needs no copy."""
        self.block_cost = sum(blocks.cost for blocks in self._blocks)
        self._points, self._uses = (narrow @ self.A).T.tocsr(), abs(self.A).T.tocsr()

    def using(self, cache: ColumnCache | None) -> Gram:
        """The same matrix for one solve, whose parts use its cache."""
        cached = {gram: gram.using(cache) for gram in self.grams}
        return _CachedCombined(self, [cached[gram] for gram in self.grams])

    def parts(self) -> list[tuple[Gram, Any]]:
        def columns(outputs: Indices) -> Any:
            return np.add.outer(self._starts[outputs], np.arange(self.grams[outputs[0]].n)).ravel()

        return [(self.grams[own[0]], self.A[:, columns(own)]) for own in self._sharing]

    def simplest(self, rows: Indices) -> tuple[Gram, Indices]:
        """The simplest Gram matrix that has these rows, and where they are in it."""
        A, parts = self.A[rows], zip(self.grams, self._starts, strict=False)
        return combine([FunctionAtoms(gram, A[:, start : start + gram.n]) for gram, start in parts])

    def _product(self, coefficients: Floats, wanted: Floats, float32: bool = False) -> Floats:
        """The atoms' products with Σ coefficientsᵢφ(xᵢ). Only the wanted ones are right."""
        used, values = self._uses @ wanted > 0, np.zeros(len(coefficients))
        for outputs in self._sharing:
            gram = self.grams[outputs[0]]
            own = np.add.outer(self._starts[outputs], np.arange(gram.n)).T
            if (points := np.flatnonzero(used[own].any(axis=1))).size:
                single, own = float32 and gram.has_float32, own if len(outputs) > 1 else own[:, 0]
                values[own[points]] = gram.times(coefficients[own], points, float32=single)
        return np.asarray(self.A @ values)

    @cached_property
    def _columns(self) -> Floats:
        """The products of each wide atom with all the atoms."""
        atoms, columns = self.A[self._wide], np.empty((len(self._wide), self.n))
        for k in range(len(columns)):  # a limit on both sides makes two atoms, a and −a
            mirrored = k and not (atoms[[k]] + atoms[[k - 1]]).count_nonzero()
            atom = atoms[[k]].toarray()[0]
            columns[k] = -columns[k - 1] if mirrored else self._product(atom, np.ones(self.n))
        return columns

    def times(
        self, coefficients: Floats, rows: Indices | None = None, *, float32: bool = False
    ) -> Floats:
        """K[rows, :] @ coefficients"""
        rows, wanted = np.arange(self.n) if rows is None else rows, np.zeros(self.n)
        wanted[rows], wanted[self._wide] = 1, 0
        scores = self._product(self._points @ coefficients, wanted, float32)
        if self._wide.size:
            scores += coefficients[self._wide] @ self._columns
            scores[self._wide] = self._columns @ coefficients
        return scores[rows]

    def block(self, rows: Indices, columns: Indices, *, float32: bool = False) -> Floats:
        """K[rows, columns], as a new array."""
        dtype = np.float32 if float32 else np.float64
        shares = zip(self._sharing, self._blocks, strict=True)
        if (own := self._selected) is None:
            values = np.zeros((len(rows), len(columns)), dtype)
        else:
            first, _ = self.grams[0], next(shares)
            values = first.block(own[rows], own[columns], float32=float32 and first.has_float32)
            values = values.astype(dtype, copy=False)
        for outputs, blocks in shares:
            blocks.add(self.grams[outputs[0]], rows, columns, values)
        for own, other, target in ((rows, columns, values), (columns, rows, values.T)):
            wide = np.flatnonzero(self._place[own] >= 0)
            target[wide] = self._columns[np.ix_(self._place[own[wide]], other)]
        return values

    def closeness(self, row: int, rows: Indices) -> Floats:
        """Of the atoms' points, in whichever outputs. Linear parts have no neighbourhoods."""
        total = np.zeros(len(rows))
        for outputs, blocks in zip(self._sharing, self._blocks, strict=True):
            if not (gram := self.grams[outputs[0]]).linear:
                total += blocks.closeness(gram, row, rows)
        return total

    @cached_property
    def diagonal(self) -> Floats:
        """‖aⱼ‖²"""
        values = self.A.power(2) @ np.concatenate([gram.diagonal for gram in self.grams])
        for s in spans(len(self._several), 256):
            values[self._several[s]] = self.block(self._several[s], self._several[s]).diagonal()
        return np.asarray(values)

    @cached_property
    def radii(self) -> Floats:
        """A bound on ‖aⱼ‖, which is also the size of the terms that are rounded in its products."""
        return np.asarray(abs(self.A) @ np.concatenate([gram.radii for gram in self.grams]))

    @cached_property
    def roundings(self) -> float:
        """The error of a kernel value, in roundings."""
        return max(gram.roundings for gram in self.grams)

    @property
    def has_float32(self) -> bool:
        """Whether `float32=True` is available."""
        return self.matrix is None and any(gram.has_float32 for gram in self.grams)

    @cached_property
    def _gain(self) -> float:
        """A bound on ‖A‖²."""
        sizes = abs(self.A)
        return float((sizes @ sizes.sum(axis=0)).max())

    @property
    def definiteness(self) -> Definiteness:
        """The worst of the parts', with the eigenvalue times ‖A‖²."""
        own = [gram.definiteness for gram in self.grams]
        return Definiteness(
            smallest=self._gain * min(part.smallest for part in own),
            psd=all(part.psd for part in own),
            sampled=any(part.sampled for part in own),
        )

    def check_rows(self, rows: Indices) -> None:
        """Check each part at the points of these atoms, and along those that have many points."""
        if len(rows) and self.definiteness.sampled:
            for gram, A in zip(self.grams, self._narrow, strict=True):
                gram.check_rows(A[rows].indices)
            for atom in np.intersect1d(rows, self._wide):
                self.check_direction(1.0 * (np.arange(self.n) == atom))

    def check_direction(self, coefficients: Floats) -> None:
        """Check each part along its share of this combination of atoms."""
        shares = np.split(coefficients @ self.A, self._starts[1:-1])
        for gram, share in zip(self.grams, shares, strict=True):
            gram.check_direction(share)

    def check_whole(self, seconds: float, memory: int) -> None:
        """Check each part in full, if it can be within these means."""
        for gram in self.grams:
            gram.check_whole(seconds, memory)

    def require_psd(self) -> None:
        """Refuse a kernel that would make the problem non-convex."""
        for gram in self.grams:
            gram.require_psd()


class _CachedCombined(Combined):
    """It shares every attribute but `grams` with the original."""

    __slots__ = ("grams",)

    def __init__(self, original: Combined, grams: list[Gram]) -> None:
        self.__dict__, self.grams = vars(original), grams
