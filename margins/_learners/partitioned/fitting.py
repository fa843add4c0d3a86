"""Sifting and certifying tasks in passes over the partitions, several tasks to a pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._base.formatting import in_bytes
from margins._certificate import partitions
from margins._certificate.certificate import proves, rank
from margins._distributed.blocks import Blocks
from margins._distributed.passes import Passes
from margins._driver.run import Run
from margins._driver.settings import POLISHED_ROWS
from margins._form.form import Form
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear
from margins._learners.partitioned.survey import Survey
from margins._learners.partitioned.task import Reader, Task
from margins._methods.linear import sifting
from margins._methods.linear.sifting import CheckPass
from margins._methods.linear.sifting_passes import Band, Hyperplane, ReducedAnswer

_VARIABLE_BYTES = 300  # what the solver keeps for a variable of the band, beside its row
_ROW_COPIES = 2.4  # as it came, in the small problem, and a third as many in the sample
_POLISHED_GAP = 1e-12  # few rows are solved as closely as they would be in memory
_LEAST_BAND = 20  # variables for each feature, with which a sample still tells where the margin is


class Reporting:
    """Passes that move the run's bar, and that are each one of its steps."""

    def __init__(self, run: Run, passes: Passes) -> None:
        self.run, self._passes, self._count = run, passes, 0

    def __call__(
        self,
        purpose: str,
        jobs: Sequence[Callable[..., Any]],
        sources: Sequence[Blocks],
        needed: bool = True,
    ) -> list[Any]:
        """One that is not `needed` raises `TimeoutError` as soon as time is up."""
        run, passes, shown = self.run, self._passes, [-1]
        self._count += 1

        def watch(done: int) -> None:
            if run.expired() and not needed:
                raise TimeoutError
            if done != shown[0]:
                shown[0] = done
                run.tell(f"pass {self._count}, {done} of {len(jobs)} partitions")

        watch(0)
        try:
            results = passes(jobs, sources, watch)
        except TimeoutError:
            if needed or not run.expired():  # the reader's own
                raise
            run.record("pass", shown[0], math.nan, math.nan, f"{purpose}: time limit")
            raise
        run.record("pass", len(jobs), math.nan, math.nan, f"{purpose}: {passes.traffic}")
        return results


@dataclass(frozen=True, eq=False)
class PartitionedFit:
    """A task's certified answer, whose β stays with the partitions."""

    task: Task
    readers: list[Reader]
    answers: list[Any]
    """For each partition, the model as its `plane`, and the means to `spread` β over the rows."""
    verdict: partitions.Verdict
    counts: Indices
    """Each partition's support vectors, then those at a lower and at an upper bound."""


def marked(beta: Floats, part: Form) -> tuple[Floats, Any]:
    """β, and for each row of the partition whether it is a support vector, and at which bound."""
    coefficients = part.coefficients(beta)
    own = coefficients[part.rows]
    beta[own == 0] = 0  # a row's two variables may cancel
    marks = np.zeros((3, part.gram.n), bool)
    marks[0] = coefficients != 0
    for mark, end in zip(marks[1:], (part.lo, part.hi), strict=True):
        mark[part.rows[(own == end) & (end != 0)]] = True
    return beta, marks


def certified_share(beta: Floats, plane: Hyperplane, part: Form) -> tuple[Any, Indices]:
    """What the partition adds to the certificate, and to the counts of support vectors."""
    (beta, marks), (w, multipliers) = marked(beta, part), plane
    return partitions.PartitionSums.of(part, beta, w, multipliers[:-1]), marks.sum(axis=1)


def _certify(answer: ReducedAnswer, part: Form) -> tuple[Any, Indices]:
    return certified_share(answer.spread(part)[0], answer.plane, part)


def _resumed(fit: sifting.Passes[Any], found: list[Any]) -> Any:
    """Send the first results, keeping no reference so that they can be freed. None ends the fit."""
    if found[0] is None:
        del found[0]
        return fit.throw(TimeoutError())
    return fit.send(found.pop(0))


def _certifying(job: Callable[[Form], Any]) -> Callable[[Form], Any]:
    return partial(_check_and_certify, job) if isinstance(job, CheckPass) else job


def _check_and_certify(check: CheckPass, part: Form) -> tuple[Any, Any]:
    return check(part), _certify(check.answer, part)


class Fitting:
    """The fits of some tasks to the same rows."""

    def __init__(self, survey: Survey, tasks: list[Task], passes: Reporting) -> None:
        self.survey, self.tasks, self.passes, self.run = survey, tasks, passes, passes.run
        width = len(survey.offset)
        self.like = Form.of(
            tasks[0].unit_terms, Gram(Linear(), np.zeros((1, width)), free_intercept=False)
        )
        """A form of one row, with the right sums and width."""
        shift = survey.offset if self.like.sums else np.zeros(width)
        self.readers = [Reader(mark, survey.classes, shift) for mark in survey.marks]
        self.bytes = _ROW_COPIES * survey.row_bytes + _VARIABLE_BYTES
        """For each variable of a band."""

    def fits(self, starts: Sequence[Floats | None]) -> list[PartitionedFit]:
        """Each task's fit, from (w, b) if given. As many as fit in memory share their passes."""
        groups: list[list[int]] = []
        needs, room = [self._need(task) for task in self.tasks], 0.0
        for number, need in enumerate(needs):
            if need > room:
                groups, room = [*groups, []], self.run.memory
            groups[-1].append(number)
            room -= need
        fits: list[Any] = []
        for group in groups:
            ratio = self.run.memory / sum(needs[k] for k in group)
            fits += self._sift([(self.tasks[k], starts[k], ratio * needs[k]) for k in group])
        if unproved := [k for k, fit in enumerate(fits) if not isinstance(fit, PartitionedFit)]:
            jobs = [[partial(_certify, answer) for answer in fits[k]] for k in unproved]
            found = self._pass([self.tasks[k] for k in unproved], jobs, needed=True)
            for k, shares in zip(unproved, found, strict=True):
                fits[k] = self._fit(self.tasks[k], fits[k], shares)
        return fits

    def _size(self, task: Task) -> int:
        return int(task.census(self.survey)[0].sum()) * self.like.per_row

    def _need(self, task: Task) -> float:
        """Bytes for the band that suits this task, with room for it to double."""
        size, width = self._size(task), len(self.survey.offset)
        band = 2 * sifting.BAND * sifting.sample_size(size, width + 1)
        return min(band, size) * self.bytes + self._overhead

    @property
    def _overhead(self) -> float:
        """Each partition's sums for the cells, and with a diagonal their second moments."""
        width = len(self.survey.offset)
        return 8 * len(self.readers) * width * (20 + width * (self.like.diagonal is not None))

    def _sift(self, group: list[tuple[Task, Floats | None, float]]) -> list[Any]:
        """Make one pass for all the tasks, advance each until it asks for another, and so on.

        Each ends with its best fit, or with its answers if none of them has been certified.
        """
        tasks, sifts = [task for task, *_ in group], [self._sifting(*member) for member in group]
        jobs: dict[int, Any] = dict(enumerate(map(next, sifts)))
        best: dict[int, Any] = {}
        while jobs:
            try:
                work = [list(map(_certifying, own)) for own in jobs.values()]
                found = self._pass([tasks[k] for k in jobs], work, needed=False)
            except TimeoutError:
                if not self.run.expired():
                    raise
                found = [None] * len(jobs)
            self.run.tell("solving near the margin")
            iterations = 0
            for k in list(jobs):
                if found[0] and isinstance(jobs[k][0], CheckPass):
                    checks, shares = zip(*found[0], strict=True)
                    fit = self._fit(tasks[k], [job.answer for job in jobs[k]], shares)
                    best[k] = min(fit, best.get(k, fit), key=lambda f: rank(f.verdict.certificate))
                    found[0] = None if proves(fit.verdict.certificate, self._tol) else checks
                try:
                    jobs[k] = _resumed(sifts[k], found)
                except StopIteration as end:
                    best.setdefault(k, end.value.answers)
                    iterations += end.value.iterations
                    del jobs[k]
            self.run.record("proximal Newton", iterations, math.nan, math.nan)
        return [best[k] for k in range(len(group))]

    @property
    def _tol(self) -> float:
        settings = self.run.settings
        polish = settings.polish and sum(self.survey.lengths) <= POLISHED_ROWS
        return min(settings.tol, _POLISHED_GAP) if polish else settings.tol

    def _sifting(
        self, task: Task, start: Floats | None, memory: float
    ) -> sifting.Passes[sifting.Sifted]:
        (rows, shares), w = task.census(self.survey), None if start is None else start[:-1]
        size, width = self._size(task), len(self.survey.offset)
        most = int((memory - self._overhead) / self.bytes + 1e-6)
        dense_width = min(width, self.survey.row_bytes / 8) + 1
        if most < (least := min(size, int(_LEAST_BAND * dense_width))):
            raise self._refusal(least)
        # A partition that holds more than its share of a class is sampled that much more densely.
        density = np.maximum(shares * rows.sum() / np.maximum(rows, 1), 1.0)
        target, run = self._tol / 2, self.run
        try:
            found = yield from sifting.sift(self.like, size, density, w, target, run, most)
        except TimeoutError:  # not even the sample was drawn
            plane = Hyperplane(
                np.zeros(width) if w is None else w, np.zeros(len(self.like.sums) + 1)
            )
            band, none = Band(plane, 0.0), np.empty(0, np.intp)
            answer = ReducedAnswer(plane, band, np.zeros(band.cells), none, np.empty(0))
            return sifting.Sifted([answer] * len(rows), 0, math.nan, math.inf)
        if found.wanted:
            raise self._refusal(min(found.wanted, size))
        return found

    def _refusal(self, band: int) -> InputError:
        need = band * self.bytes + self._overhead
        return InputError(
            f"the rows near the margin do not fit in memory={in_bytes(self.run.memory)}: with "
            f"{len(self.survey.offset):,} features in {len(self.readers):,} partitions, at least "
            f"{band:,} of them must be solved in one process, which takes {in_bytes(need)} or "
            "more. Give solve() more memory, or use fewer features."
        )

    def _pass(self, tasks: list[Task], jobs: list[Any], *, needed: bool) -> list[Any]:
        """For each task, the result of its job in each partition."""
        work = [
            reader.doing(list(zip(tasks, own, strict=True)))
            for reader, *own in zip(self.readers, *jobs, strict=True)
        ]
        return list(zip(*self.passes("fitting", work, self.survey.sources, needed), strict=True))

    def _fit(self, task: Task, answers: list[Any], found: tuple[Any, ...]) -> PartitionedFit:
        (shares, counts), (w, levels) = zip(*found, strict=True), answers[0].plane
        verdict = partitions.added_up(self.like, shares, w, levels[:-1])
        return PartitionedFit(task, self.readers, answers, verdict, np.array(counts))
