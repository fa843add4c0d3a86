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
    """Quantile regression, which finds the function that a share τ of the y lie below.

        minimise    ½‖w‖² + Σ Cᵢ max(τeᵢ, (τ − 1)eᵢ),   where eᵢ = yᵢ − f(xᵢ)

    Here f(x) = w·φ(x) + b, and Cᵢ is C times the row's sample weight. The loss is known as the
    pinball loss.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        The number to predict for each row.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.
    tau : float, default 0.5
        The quantile, strictly between 0 and 1. The default is the median.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [1, 2, 3, 2, 4, 6]
    >>> print(mg.Quantile(X, y, tau=0.9, C=100).solve().predict([[0], [1]]).round(3))
    [3. 6.]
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
