"""The rows of a problem that stay in their Dask partitions, and its fit in passes over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._distributed.blocks import Blocks, is_collection, mapped
from margins._distributed.passes import Passes
from margins._driver.run import Run
from margins._learners.partitioned.survey import Survey
from margins._learners.partitioned.task import Task
from margins._model.model import Heading
from margins._solution import Solution


@dataclass(eq=False)
class Partitions:
    """X, y and the weights as they were given. The first solve checks them."""

    X: Any
    y: Any
    sample_weight: Any
    survey: Any = None
    """What the first solve finds, for all the problems on the same rows."""

    @staticmethod
    def of(X: Any, y: Any, sample_weight: Any) -> "Partitions | None":
        """None for rows that must come into memory."""
        if not is_collection(X) or X.ndim != 2:
            return None
        by_row = filter(is_collection, (X, y, sample_weight))
        shuffled = any(Blocks.of(each).shuffles for each in by_row)  # each pass has another order
        return None if shuffled else Partitions(X, y, sample_weight)

    def __str__(self) -> str:
        count = len(self.X.chunks[0]) if hasattr(type(self.X), "chunks") else self.X.npartitions
        return f"{self.X.shape[1]} columns in {count} partitions"

    @property
    def heading(self) -> Heading:
        return Heading(inputs.column_names(self.X))

    def recorded(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments for a model's record, which tells how many weights there were."""
        weights = np.broadcast_to(0.0, sum(self.survey.lengths))
        return arguments if self.sample_weight is None else arguments | {"sample_weight": weights}

    def fits(
        self, tasks_of: Callable[[Survey], list[Task]], labelled: bool, run: Run, warm_start: Any
    ) -> list[Any]:
        """The certified fit of each task. They share their passes."""
        from margins._learners.partitioned.fitting import Fitting, Reporting  # which loads numba
        from margins._learners.partitioned.smooth import SmoothFitting

        passes = Reporting(run, self._passes(run))
        if self.survey is None:
            self.survey = self._surveyed(labelled, passes)
        if not (tasks := tasks_of(self.survey)):
            return []
        fitting = SmoothFitting if tasks[0].unit_terms.smooth else Fitting
        fits = fitting(self.survey, tasks, passes).fits(self._starts(warm_start, len(tasks)))
        worst = max((fit.verdict.certificate for fit in fits), key=lambda c: c.gap)
        run.amend(objective=worst.dual, gap=worst.gap)
        run.show(worst.gap, max(int(fit.counts[:, 0].sum()) for fit in fits))
        return fits

    def solution(self, problem: Any, run: Run, warm_start: Any) -> Solution | None:
        """That of a learner with one decision function. None if these rows need several."""
        from margins._learners.partitioned.solution import report_of, solution_of

        labelled = "class_weight" in problem._arguments
        if not (fits := self.fits(problem._partition_tasks, labelled, run, warm_start)):
            run.record("gathering", 0, np.nan, np.nan, "these classes need all rows in one process")
            return None
        (fit,) = fits
        return solution_of(fit, self, self.recorded(problem._arguments), report_of(fit, run))

    def arrays(self, jobs: Sequence[Callable[..., dict[str, Any]]]) -> Callable[..., Any]:
        """The array of each name, of which every partition's job gives a piece. They are lazy."""
        members = mapped(jobs, self.survey.sources)

        def array(name: str, lengths: Any = None, dtype: Any = float, trailing: Any = ()) -> Any:
            lengths = None if lengths is None else lengths.tolist()
            return mapped([itemgetter(name)] * len(jobs), [members], lengths).array(dtype, trailing)

        return array

    def _passes(self, run: Run) -> Any:
        return Passes(run.settings.client)

    def _surveyed(self, labelled: bool, passes: Any) -> Any:
        weighted = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return Survey.of(self.X, {"y": self.y, **weighted}, labelled, passes)

    def _starts(self, earlier: Any, count: int) -> list[Floats | None]:
        """The w of an earlier solution or model, followed by its b, for each task."""
        if earlier is None:
            return [None] * count
        w = getattr(model := getattr(earlier, "model", earlier), "w", None)
        if w is None or len(w) != self.X.shape[1] or w.size != len(w) * count:
            raise InputError(
                f"warm_start is {earlier!r}. Give a solution or a model of a linear problem with "
                "the same features and classes."
            )
        return list(np.vstack([w.reshape(len(w), count), np.broadcast_to(model.b, count)]).T.copy())
