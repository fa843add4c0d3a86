"""`Multiclass` on a Dask collection. The subproblems share their passes over the partitions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, frozen
from margins._driver.run import Run
from margins._learners.multiclass.answers import FIGURES
from margins._learners.multiclass.solution import (
    MulticlassSolution,
    listed,
    worst_status,
)
from margins._learners.multiclass.subproblems import present_classes
from margins._learners.partitioned.survey import Survey
from margins._learners.partitioned.task import Task
from margins._model.functions import Hyperplane
from margins._model.record import training_record
from margins._model.rules import Largest, Vote
from margins._solution import Solution


def solve_in_passes(problem: Any, run: Run, warm_start: Any) -> MulticlassSolution:
    """The solution of a `Multiclass` of `SoftMargin`s whose rows stay in their partitions."""
    from margins._learners.partitioned.solution import (  # loads numba
        plane_of,
        report_of,
        solution_of,
    )

    partitions, paired = problem._partitions, problem.strategy == "ovo"
    fits = partitions.fits(partial(_tasks, problem), True, run, warm_start)
    classes = frozen(partitions.survey.classes[_weighing(problem, partitions.survey)[1]])
    keys = list(combinations(classes.tolist(), 2)) if paired else classes.tolist()
    reports, settings = (
        [report_of(fit, run) for fit in fits],
        partitions.recorded(problem._settings),
    )
    figures = np.zeros(len(fits), FIGURES)
    figures["status"] = [report.status for report in reports]
    figures["gap"] = [report.certificate.gap for report in reports]
    rows, gap = sum(partitions.survey.lengths), figures["gap"].max()
    w, b, _ = zip(*map(plane_of, fits), strict=True)
    model = partitions.heading.model(
        Hyperplane(frozen(np.column_stack(w)), frozen(np.array(b))),
        Vote(classes) if paired else Largest(classes),
        training=training_record("SoftMargin", settings, rows, worst_status(figures), gap),
    )
    own = {name: value for name, value in settings.items() if name != "strategy"}
    makers: dict[Any, Callable[[], Solution]] = {
        key: partial(solution_of, fit, partitions, own, report)
        for key, fit, report in zip(keys, fits, reports, strict=True)
    }
    solutions: Any = _Solutions(makers, figures)
    return _SpreadSolution(model, solutions)


def _weighing(problem: Any, survey: Survey) -> tuple[Floats, Indices]:
    """The weight of each class, and the classes that have any."""
    factors = survey.class_factors(problem.class_weight)
    return factors, np.flatnonzero(
        present_classes(survey.classes, factors * survey.totals.sum(axis=0))
    )


def _tasks(problem: Any, survey: Survey) -> list[Task]:
    (factors, present), labels = _weighing(problem, survey), np.asarray(survey.classes)
    codes = np.arange(len(labels))
    if problem.strategy == "ovr":
        sides = [(1 * (codes == k), np.array([-1, 1])) for k in present]
    else:
        pairs = combinations(present, 2)
        sides = [((codes == i) + 2 * (codes == j) - 1, labels[[i, j]]) for i, j in pairs]
    arguments = problem._binary._own_arguments
    return [Task(problem.learner, arguments, own, factors, names) for own, names in sides]


@dataclass(frozen=True, eq=False, repr=False)
class _Solutions(Mapping[Any, Solution]):
    """Each solution is put together when it is asked for, as its lazy arrays take a while."""

    _makers: dict[Any, Callable[[], Solution]]
    _figures: Any

    def __getitem__(self, key: Any) -> Solution:
        return self._makers[key]()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __repr__(self) -> str:
        return f"<the solutions of {listed(list(self))}>"


class _SpreadSolution(MulticlassSolution):
    def __repr__(self) -> str:
        record: Any = self.model.training
        return (
            f"<Multiclass solution {self.status}: {len(self.solutions)} subproblems, largest gap "
            f"{record.gap:.1e}, {record.rows} rows>"
        )
