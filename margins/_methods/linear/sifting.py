"""Newton's method on the variables near the margin only, where they far outnumber the features.

A sample gives a first model. The variables that it puts well away from the margin are replaced by
their centroids, which stand for them exactly as long as they stay on their sides. Those that end up
on a wrong side join the band, and the small problem is solved again.

The variables come in parts, which are read only in whole passes. A fit yields a job for each part
and is sent the results, so the same steps serve rows in memory and rows on a cluster.
"""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from margins._base.arrays import Floats
from margins._base.threads import parallel_map, spans
from margins._form.form import Candidate, Form
from margins._kernels.matrices import pivoted_factor
from margins._methods.linear import sifting_passes
from margins._methods.linear.proximal_newton import proximal_newton
from margins._methods.linear.sifting_passes import (
    Band,
    Hyperplane,
    PassResult,
    ReducedAnswer,
    Summary,
    Variables,
)
from margins._methods.linear.sifting_sample import ANCHOR_GAP, Sample
from margins._methods.method import Attempt, Budget
from margins._native import kkt

T = TypeVar("T")
Passes = Generator[Sequence[Callable[[Form], Any]], list[Any], T]
"""Yields a job for each part, is sent what they return, and ends with a T."""

BAND = 2
"""Variables in the band for each one in the sample; a wider band is right more often."""
_LEAST_SAMPLE = 3000  # on fewer rows, the interpreter takes longer than the passes that are saved
_PART = 2**17  # variables; a thread does not pay for itself on fewer
_NEAREST = 0.01  # the least error assumed, of the anchor's; Newton is slow to mend one underrated
_ROUNDS = 20
_MOST_CUTS = 8  # each doubles the number of cells


def sample_size(variables: int, unknowns: int) -> int:
    """A sample of m rows misplaces about √(d/m) of all n. This m is a little over that number."""
    return max(int(1.5 * (variables**2 * unknowns) ** (1 / 3)), _LEAST_SAMPLE)


def pays(form: Form) -> bool:
    """Whether the band is small enough, and the work that it saves large enough."""
    size = sample_size(form.size, form.gram.X.shape[1] + len(form.sums))
    if form.hard and np.isinf(form.cap).sum() > size:
        return False
    return BAND * size <= form.size / (3 if form.diagonal is None else 12)


def sifted_newton(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """Sift a form that is in memory."""
    parts, beta = spans(form.size, _PART), np.empty(form.size)
    evenly, forms = np.ones(len(parts)), [form.subset(part) for part in parts]

    def one_pass(jobs: Sequence[Callable[[Form], Any]]) -> list[Any]:
        def done(k: int) -> Any:
            job = jobs[k]
            return job(forms[k], beta[parts[k]]) if isinstance(job, CheckPass) else job(forms[k])

        return parallel_map(done, range(len(parts)))

    fit = sift(form, form.size, evenly, start.w, target, budget, form.size // 2, impatient=True)
    results = None
    try:
        while True:
            results = one_pass(fit.send(results))  # type: ignore[arg-type]
    except StopIteration as end:
        found: Sifted = end.value
    if not found.gap < math.inf:  # or else the pass that found the gap has left β
        one_pass([CheckPass(answer, math.inf) for answer in found.answers])
    candidate = Candidate(form.feasible(beta), found.answers[0].plane.w)
    return Attempt(candidate, found.iterations, found.objective, found.gap)


@dataclass(frozen=True, eq=False)
class Sifted:
    """An attempt whose β is not spread over the parts yet."""

    answers: list[ReducedAnswer]
    iterations: int
    objective: float
    gap: float
    wanted: int = 0
    """The size of the band, where it stopped because that was too large."""


@dataclass(frozen=True, eq=False)
class CheckPass:
    """The pass that checks an answer on all variables. A caller may certify it in the same pass."""

    answer: ReducedAnswer
    negligible: float

    def __call__(self, part: Form, beta: Floats | None = None) -> PassResult:
        """The variables that the answer misplaces, and the summary of those alone."""
        excess = self.answer.spread(part, beta)[1]
        new = np.flatnonzero(excess > self.negligible)
        band = replace(self.answer.band, width=-np.inf)
        summary = sifting_passes.gather(part.subset(new), band, new[:0]).summary
        return PassResult(new, Variables.of(part, new), summary, float(excess.sum()))


def sift(
    like: Form,
    size: int,
    density: Floats,
    w: Floats | None,
    target: float,
    budget: Budget,
    most: int,
    impatient: bool = False,
) -> Passes[Sifted]:
    """Solve a form of `size` variables, with the sums of `like`, in a band of about `most` or less.

    `density` says how thickly to sample each part. A pass after the first may be given up, by
    throwing in `TimeoutError`: the answer so far is then returned. A caller that can solve the
    whole form is `impatient`: it takes over once the band would need a quarter of the variables.
    """
    count = sample_size(size, like.gram.X.shape[1] + len(like.sums))
    count = count if size <= most else min(count, most // BAND)
    wanted, parts, rates = BAND * count, len(density), enumerate(density * count / size)
    sample = Sample((yield [partial(sifting_passes.draw, share=r, seed=k) for k, r in rates]), like)
    band, iterations = sample.aim(w, wanted, budget)
    reduced = _ReducedProblem(like, parts, band)
    found = Sifted(reduced.answers(reduced.band.anchor), iterations, math.nan, math.inf)
    if sample.crowded(wanted):
        if impatient:
            return found
        reduced.doubt = 0.0  # the width tells nothing of the anchor's error
    settled = False
    with suppress(TimeoutError):
        for _ in range(_ROUNDS):
            if budget.expired():
                break
            if not settled:
                if min(wanted, size) > most:
                    return replace(found, wanted=wanted)
                yield from reduced.widen(sample.width(wanted))
            if reduced.size > 2 * most:
                return replace(found, wanted=reduced.size)
            attempt, answers = reduced.solve(target / 2, budget)
            iterations = found.iterations + attempt.iterations
            found = Sifted(answers, iterations, attempt.objective, math.inf)
            if budget.expired():
                break
            negligible = target * abs(attempt.objective) / like.scale / size / 4
            if not (settled := sample.misplaced(answers[0], negligible) <= wanted):
                whole = impatient and 8 * wanted > size
                wanted = (
                    min(2 * wanted, most) if len(reduced.band.cuts) < _MOST_CUTS else 2 * wanted
                )
                reduced.cut(answers[0].plane)
                found = replace(found, answers=[replace(a, plane=reduced.plane) for a in answers])
                if whole:
                    break
                continue
            checks = yield [CheckPass(answer, negligible) for answer in answers]
            beyond = kkt.relative_gap(sum(c.excess for c in checks), attempt.objective / like.scale)
            found = replace(found, gap=attempt.gap + (beyond if beyond < math.inf else math.inf))
            budget.show(found.gap, int(np.count_nonzero(attempt.candidate.beta)))
            if found.gap <= target or not reduced.admit(checks):
                break
            # A model's error goes as the root of its gap.
            reduced.doubt = min(max(math.sqrt(found.gap / ANCHOR_GAP), _NEAREST), 1.0)
    return found


class _ReducedProblem:
    """The reduced problem: each part's members of the band, and the summary of all the rest."""

    def __init__(self, like: Form, parts: int, band: Band) -> None:
        self.like, self.band, self.plane = like, band, band.anchor
        self.doubt = 1.0
        """The error of `plane`, against that of the first anchor."""
        self.members = [np.empty(0, np.intp)] * parts
        self.pieces: list[list[Variables]] = [[] for _ in range(parts)]

    @property
    def size(self) -> int:
        return sum(map(len, self.members))

    def widen(self, width: float) -> Passes[None]:
        self.band = replace(self.band, width=width)
        found = yield [
            partial(sifting_passes.gather, band=self.band, members=m) for m in self.members
        ]
        self.summary = self._join(found)

    def cut(self, plane: Hyperplane) -> None:
        """Split every cell by a model that strayed, and go back to the anchor."""
        self.band = replace(self.band, cuts=(*self.band.cuts, plane)[:_MOST_CUTS])
        self.plane = self.band.anchor

    def admit(self, checks: list[PassResult]) -> bool:
        """Move the misplaced variables out of their cells and into the band, if there are any."""
        self.summary = Summary(*map(np.subtract, self.summary, self._join(checks)))
        return any(len(check.members) for check in checks)

    def _join(self, found: list[PassResult]) -> Summary:
        for k, share in enumerate(found):
            self.members[k] = np.append(self.members[k], share.members)
            self.pieces[k].append(share.piece)
        tables, moments = zip(*(share.summary for share in found), strict=True)
        return Summary(reduce(np.add, tables), reduce(np.add, moments))

    def solve(self, target: float, budget: Budget) -> tuple[Attempt, list[ReducedAnswer]]:
        cells, centroids = sifting_passes.centroids(self.summary.table, len(self.like.sums) + 1)
        others = centroids, *self._scatter(cells, centroids)
        small = sifting_passes.joined([*chain(*self.pieces), *others], self.like)
        if not small.size:  # the anchor holds every β at 0, as where a tube covers all the rows
            flat = Hyperplane(np.zeros_like(self.plane.w), self.plane.multipliers)
            nothing = Attempt(Candidate(small.p, flat.w), 0, self.like.constant, 0.0)
            return nothing, self.answers(flat)
        if isinstance(X := small.gram.X, np.ndarray):  # views, so that the band is held only once
            ends = np.cumsum([len(members) for members in self.members])
            arrays: Any = X, small.p, small.lo, small.hi, small.d, small.slot
            columns = (np.split(array, ends) for array in arrays)
            self.pieces = [[Variables(*own)] for own in zip(*columns, strict=True)][:-1]
        guess = Band(self.plane, 0.0).locate(small)[0]
        start = Candidate(np.clip(guess, small.lo, small.hi), self.plane.w)
        spread = self.band.width if self.band.width < np.inf and not self.band.cuts else 0.0
        attempt = proximal_newton(small, start, target, budget, spread * self.doubt / 2)
        self.plane, beta = Hyperplane.of(small, attempt.candidate), attempt.candidate.beta
        fractions = np.zeros(self.band.cells)
        fractions[cells] = beta[self.size : self.size + len(cells)] / self.summary.table[cells, -2]
        return attempt, self.answers(self.plane, beta, fractions)

    def _scatter(self, cells: Any, centroids: Variables) -> list[Variables]:
        """Rows whose squared residuals add up to those of the free variables about their means."""
        if not (free := cells % 3 == 1).any():
            return []
        means = np.column_stack([centroids.X[free], centroids.p[free]])
        moments = self.summary.moments - means.T @ (means / centroids.d[free, None])
        sizes = np.sqrt(np.maximum(self.summary.moments.diagonal(), 1e-300))
        rows = pivoted_factor(moments / sizes / sizes[:, None])[0].T * sizes
        ones, slot = np.ones(len(rows)), np.full(len(rows), len(self.like.sums))
        return [Variables(rows[:, :-1], rows[:, -1], -np.inf * ones, np.inf * ones, ones, slot)]

    def answers(
        self, plane: Hyperplane, beta: Any = (), fractions: Any = None
    ) -> list[ReducedAnswer]:
        fractions = np.zeros(self.band.cells) if fractions is None else fractions
        values = np.split(beta, np.cumsum([len(members) for members in self.members]))
        pairs = zip(self.members, values, strict=False)
        return [ReducedAnswer(plane, self.band, fractions, *pair) for pair in pairs]
