"""One problem with one decision function, as a partition sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Labels, shifted
from margins._base.errors import InputError
from margins._form.form import Form
from margins._form.terms import RowTerms
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear
from margins._learners.partitioned.survey import Partition, Survey
from margins._model.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Task:
    """A learner in whose form a row's variables depend on that row's target and weight alone."""

    learner: Any
    arguments: Mapping[str, Any]
    sides: Indices | None = None
    """For each class, 1 if it is positive, 0 if negative, and −1 if it takes no part."""
    factors: Floats | None = None
    """The weight of each class."""
    labels: Any = None
    """What the model calls the two sides."""
    calibration: Calibration | None = None
    """The model's probabilities, where the loss is such that f gives them."""

    @property
    def without_data(self) -> Any:
        return self.learner._without_data(**self.arguments)

    @property
    def unit_terms(self) -> RowTerms:
        """Those of one row of weight 1, which show what kind of form this is."""
        terms: RowTerms = self.without_data._terms(np.ones(1), np.ones(1))
        return terms

    def posed(self, part: Partition, gram: Gram) -> tuple[Indices, Form]:
        """The partition's rows that take part, and their share of the form."""
        rows, y, weights = np.arange(len(part.y)), part.y, part.weights
        if self.sides is not None and self.factors is not None:
            y, weights = (2.0 * self.sides - 1)[y], weights * self.factors[y]
            if self.sides.min() < 0:
                rows = np.flatnonzero(y >= -1)
                y, weights = y[rows], weights[rows]
        return rows, Form.of(self.without_data._terms(y, weights), gram, rows)

    def weight(self, survey: Survey) -> float:
        """Of all the rows that take part."""
        totals = survey.totals.sum(axis=0)
        if self.sides is not None and self.factors is not None:
            totals = (totals * self.factors)[self.sides >= 0]
        return float(totals.sum())

    def census(self, survey: Survey) -> tuple[Floats, Floats]:
        """The rows that each partition has, and its share of the weight, side for side."""
        counts, totals = survey.counts, survey.totals
        if self.sides is not None and self.factors is not None:
            by_side = np.equal.outer(self.sides, (0, 1))
            counts, totals = counts @ by_side, (totals * self.factors) @ by_side
        return counts.sum(axis=1), (totals / np.maximum(totals.sum(axis=0), 1e-300)).mean(axis=1)


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns one partition's blocks into the rows that every task's form refers to."""

    mark: tuple[float, ...]
    classes: Labels | None
    shift: Floats

    def __call__(self, *blocks: Any) -> tuple[Partition, Gram]:
        part = Partition.of(self.classes is not None, *blocks)
        if not np.allclose(part.mark, self.mark, rtol=1e-9, atol=0):
            raise InputError(
                "the Dask collection gave other rows than it did in the previous pass. Give a "
                "collection that comes out the same each time: seed what is random, or persist() "
                "it."
            )
        if self.classes is not None and part.classes is not None:
            part = part._replace(y=self.classes.searchsorted(part.classes)[part.y])
        gram = Gram(Linear(), shifted(part.X, self.shift), free_intercept=False)
        gram.shift = self.shift  # one for all the partitions, so that they agree on λ
        return part, gram

    def doing(self, jobs: list[tuple[Task, Callable[[Form], Any]]]) -> Callable[..., list[Any]]:
        """The job of a pass, which reads the partition once for all these jobs."""
        return partial(_do, self, jobs)


def _do(reader: Reader, jobs: list[tuple[Task, Callable[[Form], Any]]], *blocks: Any) -> list[Any]:
    part, gram = reader(*blocks)
    return [job(task.posed(part, gram)[1]) for task, job in jobs]
