"""Quantile regression."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._form.terms import RowTerms
from margins._formulation import Formulation, minimize
from margins._learners.direct_learner import DirectLearner
from margins._learners.learner import Costed
from margins._learners.reading import Reading, TwoSidedReading
from margins._model.rules import Rule, Value


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(Costed, DirectLearner):
    """The function that a share τ of the y lie below.

        minimise    ½‖w‖² + Σ Cᵢ max(τeᵢ, (τ − 1)eᵢ),   where eᵢ = yᵢ − f(xᵢ)

    Cᵢ is C times the row's sample weight.
    """

    _: KW_ONLY
    tau: float = 0.5

    _task = "tube"
    _reading = TwoSidedReading
    _takes_partitions = True

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._set(tau=inputs.number(self.tau, "tau", above=0))
        if self.tau >= 1:
            raise InputError(f"tau is {self.tau:g}, but must be less than 1, such as 0.9.")

    def _stated(self) -> Formulation:
        f = self._function()
        error = self.y - f(self.X)
        loss = cp.maximum(self.tau * error, (self.tau - 1) * error)
        return minimize(f.norm_squared / 2 + self._costs @ loss)

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        box = (self.tau - 1) * (self.C * weights), self.tau * (self.C * weights)
        return RowTerms(-y, *box, group=np.zeros(len(y), np.intp), sums=(0.0,))

    def _rule(self, reading: Reading) -> Rule:
        return Value()
