"""Identical variables, merged into one whose cap is the sum of theirs."""

from dataclasses import replace

import numpy as np

from margins._base.arrays import Floats
from margins._base.standard_dual import Candidate, StandardDual

_LEAST_VARIABLES = 2000  # below this, looking for copies costs more than it can save
_LEAST_SAVING = 0.05


class Merged:
    """`dual` is the smaller problem; it is the original itself where merging would not pay."""

    def __init__(self, original: StandardDual) -> None:
        self.dual = self.original = original
        gram = original.gram
        if original.size < _LEAST_VARIABLES or original.diagonal is not None:
            return
        if gram.matrix is not None:
            return
        variables = np.arange(original.size)
        keys = 2 * gram.first_equal_row[original.rows] + (original.sign > 0)
        by_key = np.empty(2 * gram.n, dtype=np.intp)
        by_key[keys[::-1]] = variables[::-1]
        first = by_key[keys]
        same = (original.p[first] == original.p) & (original.group[first] == original.group)
        first = np.where(same, first, variables)
        self.kept = np.flatnonzero(first == variables)
        if len(self.kept) <= (1 - _LEAST_SAVING) * original.size:
            self.owner = (np.cumsum(first == variables) - 1)[first]
            self.dual = replace(original.subset(self.kept), cap=self._totals(original.cap))

    def _totals(self, values: Floats) -> Floats:
        return np.bincount(self.owner, values).astype(np.float64, copy=False)

    def contract(self, candidate: Candidate) -> Candidate:
        if self.dual is self.original:
            return candidate
        scores = None if candidate.scores is None else candidate.scores[self.kept]
        beta = np.clip(self._totals(candidate.beta), self.dual.lo, self.dual.hi)
        return Candidate(beta, candidate.w, scores=scores)

    def expand(self, candidate: Candidate) -> Candidate:
        """Fill the copies one after another, which leaves at most one of them free."""
        if self.dual is self.original:
            return candidate
        cap, merged = self.original.cap, np.abs(candidate.beta)
        size = np.where((merged == self.dual.cap)[self.owner], cap, 0.0)
        partial = np.flatnonzero(((merged > 0) & (merged < self.dual.cap))[self.owner])
        partial = partial[np.argsort(self.owner[partial], kind="stable")]
        left = merged.tolist() if partial.size else []
        for i, owner in zip(partial.tolist(), self.owner[partial].tolist(), strict=True):
            size[i] = min(left[owner], cap[i])
            left[owner] -= size[i]
        return Candidate(self.original.sign * size + 0.0, candidate.w)
