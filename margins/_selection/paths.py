"""Held-out scores for one kernel along increasing C: the unit of work in a search.

Each solve starts from the answer for the C before it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.errors import SolverError
from margins._base.threads import limit_threads
from margins._kernels.kernels import Kernel, Linear
from margins._model.preprocessing import Preprocessing
from margins._problems.fitting import keep_kernel_matrix
from margins._selection.learners import Learner, OutOfTime, for_folds, solution_by
from margins._selection.scoring import Scorer
from margins._selection.training import Data
from margins._solve.settings import LEAST_MEMORY, Settings

_WARM_ROUTES = ("sparse", "working_set")
_SOLVER_SHARE = 8  # a solve may use this part of the memory; the rest is for kernel matrices


class Part(NamedTuple):
    """A fold or a sample of it, with the preprocessing that all its training rows give."""

    train: Indices
    test: Indices
    preprocessing: Preprocessing


@dataclass(frozen=True, eq=False)
class Job:
    """One kernel with increasing values of C."""

    kernel: Kernel | None
    Cs: tuple[float, ...]
    parts: tuple[Part, ...]
    deadline: float
    baseline: float = math.inf
    """Once a C has beaten this score, the job ends where a larger C promises no gain."""


@dataclass(frozen=True, eq=False)
class Study:
    """All that a job needs. Nothing in it depends on the threads or on where the job runs."""

    data: Data
    learner: Learner
    scorer: Scorer
    memory: int

    def footprint(self, job: Job) -> int:
        """The bytes that a job holds while it runs. Only a whole path repays storing all of K."""
        matrices = sum(8 * len(part.train) ** 2 for part in job.parts)
        shared = len(job.Cs) > 1 and job.baseline == math.inf and not isinstance(job.kernel, Linear)
        fits = matrices <= self.memory - self._solver_memory
        return self._solver_memory + matrices if shared and fits else self._solver_memory

    def run(self, job: Job, threads: int, advance: Callable[[float], Any] = float) -> list[Floats]:
        """For each C that is reached, the score on each part; NaN where it is not certified.

        `advance` hears how many fits were finished or passed over.
        """
        found: list[Floats] = []
        with limit_threads(threads), suppress(OutOfTime):
            for scores in zip(*(self._path(job, part) for part in job.parts), strict=True):
                found.append(np.array(scores))
                advance(len(scores))
                if self._past_the_peak(job, np.mean(found, axis=1).tolist()):
                    break
        advance((len(job.Cs) - len(found)) * len(job.parts))
        return found

    @property
    def _solver_memory(self) -> int:
        return max(self.memory // _SOLVER_SHARE, LEAST_MEMORY)

    def _past_the_peak(self, job: Job, scores: list[float]) -> bool:
        """Whether the next C would lose merit, even if it gained as much as the last one did."""
        scorer, k = self.scorer, len(scores)
        if not (1 < k < len(job.Cs) and scorer.beats(max(scores), job.baseline)):
            return False
        hoped = scorer.merit(2 * scores[-1] - scores[-2], job.Cs[k])
        return not hoped > max(map(scorer.merit, scores, job.Cs))

    def _path(self, job: Job, part: Part) -> Iterator[float]:
        (train, test, preprocessing), targets, scorer = part, self.data.targets, self.scorer
        if targets.classes is not None and not np.ptp(targets.values[train]):
            yield from [scorer.constant(train, test)] * len(job.Cs)  # it has seen a single class
            return
        X, held_out = self.data.features(preprocessing, job.kernel, train, test)
        spare = self.footprint(job) - self._solver_memory
        settings = for_folds(Settings(memory=self._solver_memory))
        problem: Any = None
        solution: Any = None
        for C in job.Cs:
            if problem is not None and self.learner.built_in:
                problem = problem.replace(C=C)
            else:
                solution = solution if getattr(solution, "route", None) in _WARM_ROUTES else None
                problem = self.learner.having(kernel=job.kernel, C=C).posed(X, targets, train)
                if self.learner.built_in:
                    keep_kernel_matrix(problem, spare)
            try:
                solution = solution_by(job.deadline, problem, settings, solution, quiet=True)
            except SolverError:  # one setting's failure must not lose the search
                solution = None
            optimal = solution is not None and solution.status == "optimal"
            yield scorer.of_predictor(solution.model, held_out, test) if optimal else math.nan
