"""Stating and solving the problem of any learner: a built-in class, or a caller's function."""

import inspect
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Labels, Matrix
from margins._base.errors import InputError, SolverError
from margins._driver.settings import Settings
from margins._formulation import Formulation
from margins._learners.classification import Classification
from margins._learners.direct_learner import DirectLearner
from margins._learners.fitting import solved
from margins._learners.joint import Joint, JointClassifier
from margins._learners.multiclass import Multiclass
from margins._learners.multiclass.problem import SettledMulticlass
from margins._learners.problem import Problem
from margins._learners.regression import Regression
from margins._learners.soft_margin import SoftMargin
from margins._selection.grid import GridLine
from margins._selection.targets import MULTI_LABEL, REGRESSION, Targets
from margins._selection.thresholds import Threshold
from margins._tables.label_sets import LabelSets

FOLD_GAP = 1e-3
"""The certified gap at which a fold stops: its score has far more noise than that."""
REMEDY = "Scale the features, or try smaller values of C."

_FLAT = 0.05  # the standard deviation of f over its mean; fifty times FOLD_GAP
_CONSTANT = 1e-5  # the same, at ten times the final fit's gap
_EPSILON_SHARE = 0.1  # the usual ε, in standard deviations of y


class OutOfTime(Exception):
    """A deadline came before the answer."""


@dataclass(frozen=True, eq=False)
class BoundLearner:
    """A learner with its arguments: `build(X, y, **arguments)` states a problem."""

    build: Any
    arguments: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def default(task: str, threshold: Threshold | None = None) -> "BoundLearner":
        """The plain hinge can give up on a rare label, with w = 0. Its square ranks the rows."""
        if task == MULTI_LABEL or (threshold and threshold.scorer):
            return BoundLearner(SoftMargin, {"loss": "squared_hinge"})
        return BoundLearner(Regression if task == REGRESSION else SoftMargin)

    @staticmethod
    def checked(given: Any, needs_C: bool) -> "BoundLearner":
        """A caller's class or function, which must take X and y."""
        unwrapped = isinstance(given, partial) and not given.args
        learner = BoundLearner(given.func, given.keywords) if unwrapped else BoundLearner(given)
        try:
            arguments = learner.having(C=1 if needs_C else None).arguments
            inspect.signature(learner.build).bind_partial(None, None, **arguments)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"learner cannot be called with X, y and C ({error}). Give a class such as "
                "Quantile, or a function build(X, y, *, C, kernel) that returns minimize(…). "
                "For one that has no C, list what to search in parameters."
            ) from None
        return learner

    @property
    def name(self) -> str:
        return str(getattr(self.build, "__name__", "learner"))

    @property
    def built_in(self) -> bool:
        """Whether its problems have `replace`, which keeps their kernel matrix."""
        return self._among(Problem)

    @property
    def classifies(self) -> bool:
        """Whether it is known to be a classifier before any fit."""
        return self._among(Classification | Multiclass | JointClassifier)

    def concurrent(self, classes: Labels | None) -> bool:
        """Whether fits may run side by side. CVXPY cannot, and a caller's function may not."""
        joint = self._among(Joint) and classes is not None and len(classes) > 2
        return self._among(DirectLearner | Multiclass) and not joint

    def _among(self, kinds: Any) -> bool:
        return isinstance(self.build, type) and issubclass(self.build, kinds)

    def takes(self, name: str) -> bool:
        parameters = inspect.signature(self.build).parameters
        return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def having(self, **arguments: Any) -> "BoundLearner":
        """With these arguments too, leaving out any that is None."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return replace(self, arguments=self.arguments | given)

    def at(self, line: GridLine, C: float) -> "BoundLearner":
        """With a setting of the grid. Among the line's own arguments, None is a value."""
        learner = self.having(kernel=line.kernel, C=C if self.takes("C") else None)
        return replace(learner, arguments={**learner.arguments, **line.variant.arguments})

    def with_epsilon(self, unit: float) -> "BoundLearner":
        """With an ε that suits a y of this standard deviation, if it needs one and has none."""
        named = inspect.signature(self.build).parameters.keys() - self.arguments.keys()
        epsilon = float(f"{_EPSILON_SHARE * unit:.15g}")  # 0.11, and not 0.11000000000000001
        return self.having(epsilon=epsilon) if self.built_in and "epsilon" in named else self

    def problem_on(self, X: Matrix, targets: Targets, rows: Indices) -> Any:
        """The problem for these rows, whose features are X."""
        weighted = self.having(**targets.weight_arguments(rows))
        return weighted.problem(X, targets.for_learner(rows), targets.classes)

    def problem(self, X: Any, y: Any, classes: Labels | None) -> Any:
        """The problem for X and y, in which a two-class learner may serve more classes."""
        if unknown := [name for name in self.arguments if not self.takes(name)]:
            raise InputError(f"{self.name} takes no {unknown[0]}. Drop it.")
        if (several := isinstance(y, LabelSets)) and not self._among(Classification | Multiclass):
            raise InputError(
                f"{self.name} cannot give a row several labels. Use the default learner, which can "
                "have probabilities too. If each text in y is one class, set the task to "
                "classification."
            )
        data = (X,) if y is None else (X, y)
        try:
            inspect.signature(self.build).bind(*data, **self.arguments)
        except TypeError as error:
            raise InputError(
                f"{self.name} cannot be called ({error}). Fix its value with functools.partial, or "
                "list the values to try in parameters."
            ) from None
        if (several or (classes is not None and len(classes) > 2)) and self._among(Classification):
            return SettledMulticlass(X, y, learner=self.build, **self.arguments)
        problem = self.build(*data, **self.arguments)
        if not isinstance(problem, Problem | Formulation):
            raise InputError(
                f"{self.name} returned a {type(problem).__name__}, which cannot be solved. Return "
                "minimize(…) itself, and do not call solve()."
            )
        return problem


def takes_pairs(build: Any) -> bool:
    """Whether it ranks, which is when its second argument is named `pairs`."""
    with suppress(TypeError, ValueError):  # it has no signature
        return [*inspect.signature(build).parameters][1:2] == ["pairs"]
    return False


def for_folds(settings: Settings) -> Settings:
    """The settings of a fit that is only scored."""
    tol = max(settings.tol, FOLD_GAP)
    return replace(settings, tol=tol, polish=False, progress=False, repeated=True)


def is_flat(decision: Floats) -> bool:
    """Whether some f hardly varies, as where a rare class leaves w at or near 0.

    What little order it gives the rows at `FOLD_GAP` is then the solver's, and not the optimum's.
    A score or a sigmoid that depends on that order needs a fit as exact as the final one.
    """
    spread, mean = decision.std(axis=0), np.abs(decision.mean(axis=0))
    return len(decision) > 1 and bool(np.any(spread < _FLAT * mean))


def without_noise(decision: Floats) -> Floats:
    """f, made constant where it varies by no more than the error of a fit to the final gap."""
    spread, mean = decision.std(axis=0), decision.mean(axis=0)
    return np.where(
        (spread < _CONSTANT * np.abs(mean)) & (len(decision) > 1), mean.round(4), decision
    )


def solve_before(
    deadline: float, problem: Any, settings: Settings, earlier: Any = None, *, quiet: bool = False
) -> Any:
    """The solution, or `OutOfTime` if it is not found before `time.time()` passes the deadline."""
    if (left := deadline - time.time()) <= 0:
        raise OutOfTime
    if left < math.inf:
        settings, quiet = replace(settings, time_limit=left), True
    try:
        solution = solved(problem, settings, earlier, quiet=quiet)
    except SolverError:
        if time.time() < deadline:
            raise
        raise OutOfTime from None
    if solution.status == "time_limit" and left < math.inf:
        raise OutOfTime
    return solution
