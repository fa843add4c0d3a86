"""Logistic regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, frozen
from margins._base.lazy import cp
from margins._driver.result import Origin
from margins._driver.run import Run
from margins._form import losses
from margins._form.smooth import SmoothCost
from margins._form.terms import RowTerms, one_sided
from margins._formulation import Formulation, minimize
from margins._learners.direct_learner import DirectLearner
from margins._learners.joint import JointClassifier
from margins._learners.learner import Learner
from margins._learners.multiclass.subproblems import present_classes
from margins._learners.partitioned.survey import Survey
from margins._learners.partitioned.task import Task
from margins._learners.reading import Reading
from margins._model.calibration import Calibration
from margins._model.functions import Ball
from margins._model.rules import Rule, Sign
from margins._solution import Named, Solution


class LogisticReading(Reading):
    """The problem has no constraint that could have a multiplier."""

    def multipliers(self, side: str) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Logistic(JointClassifier, DirectLearner):
    """Logistic regression with any kernel: a classifier that gives probabilities.

    Its f(x) = w·φ(x) + b is the logarithm of the odds of the larger label:

        minimise    ½‖w‖² + Σᵢ Cᵢ log(1 + exp(−yᵢ f(xᵢ)))

    With more than two classes there is a function for each, and the loss is the multinomial one:

        minimise    ½ Σₖ ‖wₖ‖² + Σᵢ Cᵢ (log Σₖ exp fₖ(xᵢ) − f_yᵢ(xᵢ))

    Cᵢ is C times the row's sample weight and its class weight. Class weights move the boundary, but
    `predict_proba` divides them out again, so that it gives the real rates.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        The label of each row, from two or more classes.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.
    fit_intercept : bool, default True
        Whether to learn b. Otherwise b = 0.
    class_weight : dict or "balanced", optional
        A weight for each label. "balanced" gives every class the same total weight.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.Logistic([[0], [0], [0], [0], [1], [1]], [0, 0, 0, 1, 0, 1], C=1000).solve()
    >>> print(solution.predict_proba([[0]]).round(2))
    [[0.75 0.25]]
    """

    _reading = LogisticReading
    _takes_partitions = True

    def _stated(self) -> Formulation:
        f, y = self._function(**self._declaration), self._targets
        scores = f(self.X)
        if self._one_function:
            loss = cp.logistic(-cp.multiply(y, scores))
        else:
            loss = cp.log_sum_exp(scores, axis=1) - cp.sum(
                cp.multiply(1.0 * (y > 0), scores), axis=1
            )
        return minimize(f.norm_squared / 2 + self._costs @ loss)

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        """Those of two classes: βᵢ = yᵢCᵢpᵢ, where pᵢ is the probability of the wrong class."""
        costs = self.C * weights
        rows, (group, sums) = np.flatnonzero(costs), (0, (0.0,)) if self.fit_intercept else (-1, ())
        own = costs[rows]
        entropy = SmoothCost(losses.Logistic(), rows, own, y[rows] / own, np.zeros(len(rows)))
        box = one_sided(y, costs)
        return RowTerms(np.zeros(len(y)), *box, np.full(len(y), group), sums, smooth=(entropy,))

    def _partition_tasks(self, survey: Survey) -> list[Task]:
        labels, factors = np.asarray(survey.classes), survey.class_factors(self.class_weight)
        present = present_classes(labels, factors * survey.totals.sum(axis=0))
        if present.sum() > 2:
            return []
        sides, odds = present * present.cumsum() - 1, Calibration.logistic(factors[present])
        return [Task(type(self), self._own_arguments, sides, factors, labels[present], odds)]

    def _rule(self, reading: Reading) -> Rule:
        return Sign(self._learned)

    def _solve(self, run: Run, route: str = "auto", warm_start: Any = None) -> Solution:
        if self._partitions or self._one_function:
            return super()._solve(run, route, warm_start)
        return _centred(Learner._solve(self, run, route, warm_start))

    @property
    def _origin(self) -> Origin:
        data, factors = self._data, np.ones(len(self._learned))
        if self.class_weight is not None:
            every = inputs.class_factors(
                self.class_weight, data.classes, data.codes, data.weights()
            )
            factors = every[data.classes.searchsorted(self._learned)]
        return super()._origin._replace(calibration=Calibration.logistic(factors))


def _centred(solution: Solution) -> Solution:
    """With intercepts that sum to 0. A constant added to all of them changes no probability."""
    b, function = frozen(solution.b - np.mean(solution.b)), solution.model._function
    assert not isinstance(function, Ball)
    model = replace(solution.model, _function=replace(function, b=b))
    values = Named({**solution.values, "b": b})
    return replace(solution, b=b, b_interval=(b, b), model=model, values=values)
