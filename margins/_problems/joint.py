"""Learners that fit all of several classes in one problem."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from margins._base.errors import InputError, warn
from margins._base.lazy import cp
from margins._formulation.formulation import Formulation, minimize
from margins._problems.dataset import Dataset
from margins._problems.learner import Costed
from margins._solution import Solution
from margins._solve.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Joint(Costed):
    """Labels of two or more classes."""

    _balanced = False

    def _check_targets(self) -> None:
        self._hold(self._data.with_labels(self.y), "y")
        if len(self._data.classes) < 2:
            raise InputError(
                f"y has only one class, {self._data.classes.tolist()[0]!r}, so there is nothing to "
                "separate. Give rows of two or more."
            )


@dataclass(frozen=True, eq=False, repr=False)
class CrammerSinger(Joint):
    """A function for each class, where the row's own should lead the others by 1.

    minimise    ½ Σₖ ‖wₖ‖² + Σᵢ Cᵢ maxₖ ([k ≠ yᵢ] + fₖ(xᵢ) − f_yᵢ(xᵢ)),   where fₖ(x) = wₖ·φ(x)
    """

    def _stated(self) -> Formulation:
        classes = self._data.classes
        f = self._function(intercept=False, outputs=len(classes), classes=classes)
        scores, own = f(self.X), np.eye(len(classes))[self._data.codes]
        loss = cp.max(scores + (1 - own), axis=1) - cp.sum(cp.multiply(own, scores), axis=1)
        return minimize(f.norm_squared / 2 + self._costs @ loss)


@dataclass(frozen=True, eq=False, repr=False)
class Ordinal(Joint):
    """One score f(x) = w·φ(x), which thresholds θ cut into the levels of y.

        minimise    ½‖w‖² + Σᵢ Cᵢ (max(0, 1 + f(xᵢ) − θ[yᵢ]) + max(0, 1 − f(xᵢ) + θ[yᵢ − 1]))
        subject to  θ₁ ≤ θ₂ ≤ …

    The levels are in increasing order, or in that of an ordered pandas `Categorical`.
    """

    def _check_targets(self) -> None:
        given = self.y
        super()._check_targets()
        if _levels(given):  # it stays as it is, so that a copy of the problem keeps the order
            self._set(y=given.copy())

    def _on(self, data: Dataset) -> Self:
        if not _levels(self.y):
            return super()._on(data)
        import pandas as pd

        return super()._on(data).replace(y=pd.Categorical(data.y, dtype=self.y.dtype))

    def _stated(self) -> Formulation:
        classes, levels = self._data.classes, _levels(self.y) or self._data.classes.tolist()
        ranks = np.argsort([levels.index(label) for label in classes.tolist()])
        classes, level = classes[ranks], np.argsort(ranks)[self._data.codes]
        theta = cp.Variable(len(classes) - 1, name="thresholds")
        f = self._function(intercept=False, classes=classes, thresholds=theta)
        scores, low, high = f(self.X), level < len(classes) - 1, level > 0
        below = self._costs[low] @ cp.pos(1 + scores[low] - theta[level[low]])
        above = self._costs[high] @ cp.pos(1 - scores[high] + theta[level[high] - 1])
        order = theta[:-1] <= theta[1:] if len(classes) > 2 else None
        return minimize(f.norm_squared / 2 + below + above, order=order)

    def _announced(self, solution: Solution, run: Run) -> Solution:
        classes, codes = self._data.classes.tolist(), self._data.codes
        means = np.bincount(codes, solution._training.scores) / np.bincount(codes)
        if isinstance(classes[0], str) and not _levels(self.y) and (np.diff(means) < 0).any():
            warn(
                f"the levels are taken in alphabetical order, {classes}, which their scores do not "
                "follow. If their order is another, give y as numbers or as an ordered Categorical."
            )
        return super()._announced(solution, run)


def _levels(y: Any) -> list[Any]:
    """The levels of an ordered `Categorical`, lowest first; none for any other y."""
    return list(y.dtype.categories) if getattr(getattr(y, "dtype", None), "ordered", False) else []
