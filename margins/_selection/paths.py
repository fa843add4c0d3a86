"""Held-out scores for one kernel along increasing C: the unit of work in a search.

Each solve starts from the answer for the C before it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats, Indices, Matrix
from margins._base.errors import SolverError
from margins._base.threads import limit_threads
from margins._driver.settings import LEAST_MEMORY, Settings
from margins._kernels.kernels import Linear, Precomputed, finite
from margins._kernels.products import fill_between
from margins._kernels.storage import weighted_rows
from margins._learners.fitting import keep_kernel_matrix
from margins._learners.regression import Regression
from margins._learners.soft_margin import SoftMargin
from margins._model.model import Model
from margins._model.preprocessing import Preprocessing
from margins._selection.grid import GridLine
from margins._selection.learners import (
    BoundLearner,
    OutOfTime,
    for_folds,
    is_flat,
    solve_before,
    without_noise,
)
from margins._selection.probabilities import classifier_of, with_real_rates
from margins._selection.scoring import Scorer
from margins._selection.targets import REGRESSION
from margins._selection.training import TrainingData

_WARM_ROUTES = ("sparse", "working_set")
_MOST_ERRORS = 4000  # of each fold and setting; they give a coverage of 90% to within 0.5%
_SOLVER_SHARE = 8  # a solve may use this part of the memory; the rest is for kernel matrices


class PreparedFold(NamedTuple):
    """A fold or a sample of it, with the preprocessing that all its training rows give."""

    train: Indices
    test: Indices
    preprocessing: Preprocessing


class Scored(NamedTuple):
    """How one setting did on one fold."""

    score: float
    """NaN where the fit is not certified."""
    errors: Floats | None = None
    """For a regression, those at the fold's `measured` rows."""


def measured(test: Any) -> Any:
    """The part of a fold's test rows whose errors are kept, to give prediction intervals."""
    return test[:: len(test) // _MOST_ERRORS + 1]


class _FoldFit(NamedTuple):
    model: Model
    decision: Floats
    """f at the fold's test rows."""


@dataclass(frozen=True, eq=False)
class Job:
    """One line of the grid, with increasing values of C."""

    line: GridLine
    Cs: tuple[float, ...]
    folds: tuple[PreparedFold, ...]
    deadline: float
    baseline: float = math.inf
    """Once a C has beaten this score, the job ends where a larger C promises no gain."""


@dataclass(frozen=True, eq=False)
class Study:
    """The data, learner and scorer that all jobs share, on whichever thread or worker they run."""

    data: TrainingData
    learner: BoundLearner
    scorer: Scorer
    memory: int
    calibrated: bool = False
    """Whether the model is to get a sigmoid or a threshold. One serves all folds of a job."""

    def footprint(self, job: Job) -> int:
        """The bytes that a job holds while it runs."""
        return self._solver_memory + 8 * self.stored(job)

    def stored(self, job: Job) -> int:
        """How many kernel values a job stores: K(train, train), and K(train, test) if that fits.

        Storing them pays only for a path that runs through all its values of C.
        """
        if len(job.Cs) < 2 or job.baseline < math.inf or isinstance(job.line.kernel, Linear | None):
            return 0
        room = (self.memory - self._solver_memory) // 8
        among = max(len(train) ** 2 for train, _, _ in job.folds)
        across = max(len(train) * (len(train) + len(test)) for train, test, _ in job.folds)
        sizes = (size * len(job.folds) for size in (across, among))
        return next((size for size in sizes if size <= room), 0)

    def run(
        self,
        job: Job,
        threads: int,
        advance: Callable[[float], Any] = float,
        buffer: Floats | None = None,
    ) -> list[list[Scored]]:
        """For each C that is reached, the result on each fold.

        `advance` hears how many fits were finished or passed over. `buffer` is an array for the
        stored values, which jobs may use in turn: fresh memory can cost as much as computing them.
        """
        found, means = list[list[Scored]](), list[float]()
        buffer = np.empty(self.stored(job)) if buffer is None else buffer[: self.stored(job)]
        paths = map(partial(self._path, job), job.folds, np.split(buffer, len(job.folds)))
        with limit_threads(threads), suppress(OutOfTime):
            for fits in zip(*paths, strict=True):
                scores = self._scores(job.folds, fits)
                found.append([*map(Scored, scores, map(self._errors, job.folds, fits))])
                means.append(float(np.mean(scores)))
                advance(len(fits))
                if self._past_the_peak(job, means):
                    break
        advance((len(job.Cs) - len(found)) * len(job.folds))
        return found

    @property
    def _solver_memory(self) -> int:
        return max(self.memory // _SOLVER_SHARE, LEAST_MEMORY)

    def _past_the_peak(self, job: Job, scores: list[float]) -> bool:
        """Whether the next C would lower the penalised score, even with the last gain again."""
        scorer, k = self.scorer, len(scores)
        if not (1 < k < len(job.Cs) and scorer.beats(max(scores), job.baseline)):
            return False
        hoped = scorer.penalised(2 * scores[-1] - scores[-2], job.Cs[k])
        return not hoped > max(map(scorer.penalised, scores, job.Cs))

    def _errors(self, fold: PreparedFold, fit: _FoldFit | float) -> Floats | None:
        if (targets := self.data.targets).task != REGRESSION or not isinstance(fit, _FoldFit):
            return None
        predicted = measured(fit.decision)
        return np.asarray(targets.values[measured(fold.test)].reshape(predicted.shape) - predicted)

    def _scores(
        self, folds: tuple[PreparedFold, ...], fits: tuple[_FoldFit | float, ...]
    ) -> list[float]:
        """The score of each fold's fit, as the model that `tune` returns would answer."""
        made = {k: fit for k, fit in enumerate(fits) if isinstance(fit, _FoldFit)}
        tests = {k: folds[k].test for k in made}
        if self.calibrated and self.scorer.ranks:  # one sigmoid must suit the f of every fit
            scores = self.scorer.of_pooled([(*made[k], tests[k]) for k in made])
        else:
            made = self._with_probabilities(made, tests) if self.calibrated else made
            scores = [self.scorer.of_decision(*made[k], tests[k]) for k in made]
        own = dict(zip(made, scores, strict=True))
        return [own[k] if isinstance(fit, _FoldFit) else fit for k, fit in enumerate(fits)]

    def _with_probabilities(
        self, fits: dict[int, _FoldFit], tests: dict[int, Indices]
    ) -> dict[int, _FoldFit]:
        """A fit that missed a class has other functions, so it shares no sigmoid with the rest."""
        alike: dict[Any, list[int]] = {}
        for k, fit in fits.items():
            alike.setdefault(tuple(classifier_of(fit.model).classes.tolist()), []).append(k)
        found: dict[int, _FoldFit] = {}
        for group in alike.values():
            rows = np.concatenate([tests[k] for k in group])
            decision = np.concatenate([fits[k].decision for k in group])
            model = self.data.calibrated(fits[group[0]].model, rows, decision)
            found |= {k: _FoldFit(model, fits[k].decision) for k in group}
        return {k: found[k] for k in fits}

    def _path(self, job: Job, fold: PreparedFold, buffer: Floats) -> Iterator[_FoldFit | float]:
        """For each C a fit, or else the fold's score: NaN where the fit is not certified."""
        (train, test, preprocessing), targets, scorer = fold, self.data.targets, self.scorer
        if targets.is_constant(train):
            yield from [scorer.constant(train, test)] * len(job.Cs)  # it has seen a single class
            return
        X, held_out = self.data.features(preprocessing, job.line.kernel, train, test)
        exact = Settings(memory=self._solver_memory, progress=False)
        problem: Any = None
        solution: Any = None
        across: Floats | None = None
        for C in job.Cs:
            if problem is not None and self.learner.built_in:
                problem = problem.replace(C=C)
            else:
                solution = solution if getattr(solution, "route", None) in _WARM_ROUTES else None
                problem = self.learner.at(job.line, C).problem_on(X, targets, train)
                if self.learner.built_in:
                    keep_kernel_matrix(problem, buffer)
                    across = _test_kernel_values(problem, held_out, buffer[X.shape[0] ** 2 :])
            for settings in (for_folds(exact), exact):
                try:
                    solution = solve_before(job.deadline, problem, settings, solution, quiet=True)
                except SolverError:  # one setting's failure must not lose the search
                    solution = None
                fit = _fit(solution, held_out, across)
                if not (fit and (self.calibrated or scorer.ranks) and is_flat(fit.decision)):
                    break
            else:
                fit = fit and _FoldFit(fit.model, without_noise(fit.decision))
            yield _FoldFit(with_real_rates(fit[0], targets, train), fit[1]) if fit else math.nan


def _fit(solution: Any, held_out: Matrix, across: Floats | None) -> _FoldFit | None:
    """None unless it is certified."""
    if solution is None or solution.status != "optimal":
        return None
    if across is None:
        return _FoldFit(solution.model, solution.model.decision_function(held_out))
    with np.errstate(over="ignore", invalid="ignore"):
        f = weighted_rows(across, solution.support, solution.dual_coef) + solution.b
    return _FoldFit(solution.model, finite(f, "f(x)"))


def _test_kernel_values(problem: Any, held_out: Matrix, buffer: Floats) -> Floats | None:
    """K(training rows, held-out rows), where it fits and f is a plain sum over the first."""
    shape = problem.X.shape[0], held_out.shape[0]
    plain = isinstance(problem, SoftMargin | Regression) and problem.kernel != Precomputed()
    if not plain or len(buffer) < math.prod(shape):
        return None
    values = buffer[: math.prod(shape)].reshape(shape)
    with np.errstate(over="ignore", invalid="ignore"):
        fill_between(problem.kernel, problem.X, held_out, values)
    return values
