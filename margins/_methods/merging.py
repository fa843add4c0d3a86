"""Identical variables, merged into one whose box is the sum of theirs."""

from dataclasses import replace

import numpy as np

from margins._base.arrays import Floats
from margins._form.form import Candidate, Form
from margins._form.groups import Groups
from margins._kernels.atoms import Atoms
from margins._kernels.duplicates import first_equal_row

_LEAST_VARIABLES = 2000  # below this, looking for copies costs more than it can save
_LEAST_SAVING = 0.05
_LEAST_LINEAR_SAVING = 0.15  # a linear fit takes few passes, and merging takes some too


class Merging:
    """A reduction. `form` is the smaller problem, or the original where merging would not pay."""

    def __init__(self, original: Form) -> None:
        self.form = self.original = original
        gram, plain = original.gram, original.E is None and not original.curved.any()
        if original.size < _LEAST_VARIABLES or not plain:
            return
        if gram.matrix is not None or not gram.X.shape[1] or isinstance(gram.X, Atoms):
            return
        first = first_equal_row(gram.X, original.terms)
        self.kept = np.flatnonzero(first == np.arange(original.size))
        least = _LEAST_LINEAR_SAVING if gram.linear else _LEAST_SAVING
        if len(self.kept) <= (1 - least) * original.size:
            places = np.empty_like(first)
            places[self.kept] = np.arange(len(self.kept))
            self.owner = places[first]
            lo, hi = self._totals(original.lo), self._totals(original.hi)
            self.form = replace(original.subset(self.kept), lo=lo, hi=hi)

    def _totals(self, values: Floats) -> Floats:
        return np.bincount(self.owner, values).astype(np.float64, copy=False)

    def reduce(self, candidate: Candidate) -> Candidate:
        """A candidate of the original, for the smaller problem."""
        if self.form is self.original:
            return candidate
        scores = None if candidate.scores is None else candidate.scores[self.kept]
        totals = self._totals(candidate.beta) if candidate.beta.any() else np.zeros(self.form.size)
        beta = np.clip(totals, self.form.lo, self.form.hi)
        return replace(candidate, beta=beta, scores=scores)

    def restore(self, candidate: Candidate) -> Candidate:
        """Fill the copies one after another, which leaves few of them free."""
        if self.form is self.original:
            return candidate
        totals, lo, hi = candidate.beta, self.original.lo, self.original.hi
        side = (totals >= self.form.hi).astype(np.int8) - (totals <= self.form.lo)
        side = side[self.owner]
        beta, free = np.where(side > 0, hi, lo) + 0.0, np.flatnonzero(side == 0)
        owners, own = np.unique(self.owner[free], return_inverse=True)
        lo, hi, copies = lo[free], hi[free], Groups(own, len(owners))
        beta[free] = copies.with_sums(np.clip(0.0, lo, hi), lo, hi, totals[owners], lo < hi)
        return Candidate(beta, candidate.w)
