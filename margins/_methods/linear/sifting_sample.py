"""Sifting's random sample, which gives the first model and estimates what a pass would find."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from margins._base.arrays import Floats
from margins._form.form import Candidate, Form
from margins._methods.linear.proximal_newton import proximal_newton
from margins._methods.linear.sifting_passes import (
    Band,
    Hyperplane,
    ReducedAnswer,
    Variables,
    joined,
)
from margins._methods.method import Budget

ANCHOR_GAP = 1e-2
"""To which the sample is solved. Its own error is larger than this."""

_KEPT = 100_000  # variables, which are enough for an estimate and leave the memory to the band
_FEW_UNKNOWNS = 17  # with more, weighing each row by the anchor's errors costs more than it saves
_CROWD = 20  # times as dense at the margin as if the variables were spread evenly
_FLAT = 1e-9  # of a column's square: the least that the rows are taken to vary in any direction


class Sample:
    """Some of the variables, each of which `stands` for so many."""

    def __init__(self, drawn: Sequence[tuple[Variables, Floats]], like: Form) -> None:
        self.form = joined([piece for piece, _ in drawn], like)
        self.stands = np.concatenate([stands for _, stands in drawn])

    def aim(self, w: Floats | None, wanted: int, budget: Budget) -> tuple[Band, int]:
        """Solve the sample. Returns a band around that model, and the number of Newton steps."""
        form, stride = self.form, self.form.size // _KEPT + 1
        attempt = proximal_newton(form, Candidate(np.zeros(form.size), w), ANCHOR_GAP, budget)
        band = Band(Hyperplane.of(form, attempt.candidate), 0.0)
        if stride > 1:
            self.form = joined([Variables.of(form, np.arange(0, form.size, stride), stride)], form)
            self.stands = stride * self.stands[::stride]
        self.distances = band.locate(self.form)[1]
        X = self.form.gram.X
        if isinstance(X, np.ndarray) and X.shape[1] + len(form.sums) <= _FEW_UNKNOWNS:
            band = replace(band, errors=self._errors(self.width(wanted)))
            self.distances = band.locate(self.form)[1]
        return band, attempt.iterations

    def _errors(self, width: float) -> tuple[Hyperplane, ...]:
        """The variables near the margin decide the model, so it errs most where they vary least."""
        X, near = self.form.gram.X, np.flatnonzero(np.abs(self.distances) <= width)
        rows = np.hstack([X[near], np.identity(len(self.form.sums) + 1)[self.form.slot[near], :-1]])
        sizes = np.maximum(np.linalg.norm(rows, axis=0), 1e-100)
        values, vectors = np.linalg.eigh((rows / sizes).T @ (rows / sizes))
        lengths = np.sqrt(len(near) / (np.maximum(values, _FLAT) * (values > _FLAT).sum().clip(1)))
        errors = np.pad(lengths[:, None] * vectors.T / sizes, ((0, 0), (0, 1)))
        return tuple(map(Hyperplane, *np.split(errors, [X.shape[1]], axis=1)))

    def width(self, wanted: int) -> float:
        """The width of the band that holds so many variables."""
        order = np.argsort(self.distances)
        count = np.searchsorted(np.cumsum(self.stands[order]), wanted)
        return max(float(np.append(self.distances[order], np.inf)[count]), 0.0)

    def crowded(self, wanted: int) -> bool:
        """Whether more than so many lie on the margin itself, as a whole class does at w = 0."""
        usual = self.distances[np.isfinite(self.distances)].clip(0)
        even = usual.sum() / max(len(usual), 1) * wanted / max(self.stands.sum(), wanted)
        return bool(self.width(wanted) < even / _CROWD)

    def misplaced(self, answer: ReducedAnswer, negligible: float) -> float:
        """About how many variables outside the band the answer puts on a wrong side."""
        alone = replace(answer, members=answer.members[:0], values=answer.values[:0])
        wrong = alone.spread(self.form)[1] > negligible * self.stands
        return float(self.stands @ (wrong & (self.distances >= answer.band.width)))
