"""Scoring settings in rounds, on this machine's threads or on a Dask cluster."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from threading import get_ident
from typing import Any

import numpy as np

from margins._base.arrays import Floats
from margins._base.threads import limit_threads, parallel_map, thread_count
from margins._distributed.blocks import Blocks
from margins._distributed.passes import Passes, Watch, checked_client
from margins._driver.progress import progress_bar
from margins._driver.settings import Settings
from margins._model.quantiles import Quantiles
from margins._selection.folds import Fold, sample
from margins._selection.grid import GridLine, GridPoint, Paths
from margins._selection.paths import Job, PreparedFold, Scored, Study, measured
from margins._selection.targets import Targets

Advance = Callable[[float], Any]

_MOST_FOLDS = 10  # in a round that need not take them all


@dataclass(frozen=True, eq=False)
class Round:
    """Settings that were fitted to the same rows and tested on the same rows."""

    rows: int
    """The size of a fold's training sample, or the number of all rows if none is taken."""
    on_all_rows: bool
    folds: dict[int, Fold]
    scores: dict[GridPoint, Floats] = field(default_factory=dict)
    errors: dict[GridPoint, list[Any]] = field(default_factory=dict)
    """Each fold's `Scored.errors`."""

    def error_quantiles(self, point: GridPoint, targets: Targets) -> Quantiles | None:
        """Those of a regression's held-out errors at this setting."""
        if any(each is None for each in self.errors[point]):
            return None
        rows = np.concatenate([measured(test) for _, test in self.folds.values()])
        return Quantiles.of_errors(np.concatenate(self.errors[point]), targets.weights[rows])

    @property
    def means(self) -> dict[GridPoint, float]:
        """The mean score of each point that was certified on every fold."""
        means = {point: float(scores.mean()) for point, scores in self.scores.items()}
        return {point: mean for point, mean in means.items() if not math.isnan(mean)}


class Search:
    """Scores settings by cross-validation until a deadline, and remembers every round."""

    def __init__(
        self, study: Study, folds: list[Fold], client: Any, settings: Settings, deadline: float
    ) -> None:
        self.study, self.folds = study, folds
        self.rounds: list[Round] = []
        self.cut_short = False
        self._client = checked_client(client)
        self._settings, self._deadline, self._turns = settings, deadline, count()
        data = {standard: replace(study.data, standard=standard) for standard in (False, True)}
        self._preprocessing = cache(lambda k, kind: data[kind].preprocessing_of(folds[k].train))

    def begin(self, size: int | None = None, enough: float = math.inf) -> Round:
        """A new round on the next folds, or on samples of them, until `enough` rows are tested.

        A round on whole folds takes two or more, so that its score has a spread.
        """
        targets, folds, tested = self.study.data.targets, dict[int, Fold](), 0
        most = len(self.folds) if enough == math.inf else min(len(self.folds), _MOST_FOLDS)
        while len(folds) < most and (tested < enough or (size is None and len(folds) < 2)):
            train, test = self.folds[k := next(self._turns) % len(self.folds)]
            if size is not None:
                train = sample(targets, train, size)
                test = sample(targets, test, max(int(enough), 2 * size))
            folds[k], tested = Fold(train, test), tested + len(test)
        rows = len(targets.used) if size is None else max(len(train) for train, _ in folds.values())
        self.rounds.append(Round(rows, size is None, dict(sorted(folds.items()))))
        return self.rounds[-1]

    def add(
        self, paths: Paths, title: str, *, stop_early: bool = False, optional: bool = False
    ) -> None:
        """Score the points that the last round lacks. `stop_early` ends a path after its peak.

        A search needs a score, so the very first line has no deadline, unless it is `optional`.
        """
        last, jobs = self.rounds[-1], list[tuple[GridLine, Job]]()
        baseline = self.study.scorer.baseline(last.folds.values()) if stop_early else math.inf
        together = stop_early or self.study.calibrated  # a job then needs the fits of every fold
        batches = [[*last.folds]] if together else [[k] for k in last.folds]
        for line, wanted in paths.items():
            Cs = tuple(C for C in wanted if GridPoint(line, C) not in last.scores)
            first = not (optional or jobs or any(earlier.scores for earlier in self.rounds))
            deadline = math.inf if first else self._deadline
            for batch in batches if Cs else ():
                steps = {k: self._preprocessing(k, line.standard) for k in batch}
                prepared = (PreparedFold(*last.folds[k], steps[k]) for k in batch)
                jobs.append((line, Job(line, Cs, (*prepared,), deadline, baseline)))
        found: dict[GridPoint, list[Scored]] = {}
        results = self._run([job for _, job in jobs], title) if jobs else []
        for (line, job), path in zip(jobs, results, strict=True):
            for C, scores in zip(job.Cs, path, strict=False):
                found.setdefault(GridPoint(line, C), []).extend(scores)
        for point, each in found.items():
            if len(each) == len(last.folds):
                last.scores[point] = np.array([fold.score for fold in each])
                last.errors[point] = [fold.errors for fold in each]
        self.cut_short |= time.time() >= self._deadline

    def _run(self, jobs: list[Job], title: str) -> list[list[list[Scored]]]:
        fits = sum(len(job.Cs) * len(job.folds) for job in jobs)
        layout = f"{title}: {{percentage:3.0f}}%|{{bar:20}}| {{elapsed}}"
        with progress_bar(self._settings.progress, total=fits, bar_format=layout) as bar:
            if self._client is not None:
                return self._on_cluster(jobs, lambda n: bar.update(fits * n // len(jobs) - bar.n))

            def advance(done: float) -> None:
                with bar.get_lock():
                    bar.update(done)

            return self._on_threads(jobs, advance)

    def _on_threads(self, jobs: list[Job], advance: Advance) -> list[list[list[Scored]]]:
        study, threads = self.study, self._settings.threads or thread_count()
        fitting = max(study.memory // max(map(study.footprint, jobs)), 1)
        concurrent = study.learner.concurrent(study.data.targets.classes)
        workers = min(threads, len(jobs), fitting) if concurrent else 1
        buffer = cache(lambda _thread: np.empty(max(map(study.stored, jobs))))

        def run(job: Job) -> list[list[Scored]]:
            return study.run(job, threads // workers, advance, buffer(get_ident()))

        with limit_threads(workers):
            return parallel_map(run, jobs)

    def _on_cluster(self, jobs: list[Job], watch: Watch) -> list[list[list[Scored]]]:
        """One task gives the study to every job. Scattered data would die with its worker."""
        study, threads = self.study, self._settings.threads or 1
        once = Blocks.made([lambda: study])
        shared = Blocks(once.graph, once.keys * len(jobs), once.lengths * len(jobs))
        runs = [partial(Study.run, job=job, threads=threads) for job in jobs]
        return Passes(self._client)(runs, [shared], watch, numbered=False)
