"""Logistic regression."""

from dataclasses import dataclass

import numpy as np

from margins._base import inputs
from margins._base.lazy import cp
from margins._driver.result import Origin
from margins._formulation import Formulation, minimize
from margins._learners.joint import JointClassifier
from margins._model.calibration import Calibration


@dataclass(frozen=True, eq=False, repr=False)
class Logistic(JointClassifier):
    """A classifier whose f is the logarithm of the odds, so that it gives probabilities.

        minimise    ½‖w‖² + Σᵢ Cᵢ log(1 + exp(−yᵢ f(xᵢ))),   where f(x) = w·φ(x) + b

    With more than two classes there is a function for each, and the loss is the multinomial one:

        minimise    ½ Σₖ ‖wₖ‖² + Σᵢ Cᵢ (log Σₖ exp fₖ(xᵢ) − f_yᵢ(xᵢ))

    Cᵢ is C times the row's sample weight and its class weight. Class weights move the boundary, but
    `predict_proba` divides them out again, so that it gives the real rates.
    """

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

    @property
    def _origin(self) -> Origin:
        data, factors = self._data, np.ones(len(self._learned))
        if self.class_weight is not None:
            every = inputs.class_factors(
                self.class_weight, data.classes, data.codes, data.weights()
            )
            factors = every[data.classes.searchsorted(self._learned)]
        return super()._origin._replace(calibration=Calibration.logistic(factors))
