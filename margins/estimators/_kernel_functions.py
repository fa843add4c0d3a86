"""The kernel estimators that have one function and no classes: `SVR`, `NuSVR` and `OneClassSVM`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin

from margins._base import inputs
from margins._base.arrays import Floats, Labels
from margins._model.rules import Inside
from margins._problems.nu_regression import NuRegression
from margins._problems.one_class import OneClass
from margins._problems.regression import Regression
from margins.estimators._common import KernelEstimator


class _KernelRegressor(RegressorMixin, KernelEstimator):  # type: ignore[misc]
    _learner: Any
    _argument: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify the problem."""
        X, y = self._training(X, y, y_numeric=True)
        weights, own = inputs.weights(sample_weight, len(y)), getattr(self, self._argument)
        shared = {"C": self.C, "kernel": self._kernel(X, weights), "sample_weight": weights}
        problem = self._learner(X, y, **shared, **{self._argument: own})
        (solution,) = self._solve(problem)
        self._describe(
            problem, solution.support, np.array([solution.dual_coef]), [len(solution.support)]
        )
        return self

    def predict(self, X: Any) -> Floats:
        """f(x) for each row."""
        rows = self._rows(X)
        return self.model_.decision_function(rows)


class SVR(_KernelRegressor):
    """`sklearn.svm.SVR`, solved as `Regression`."""

    _learner, _argument = Regression, "epsilon"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self._keep(locals())


class NuSVR(_KernelRegressor):
    """`sklearn.svm.NuSVR`, solved as `NuRegression`."""

    _learner, _argument = NuRegression, "nu"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self._keep(locals())


class OneClassSVM(OutlierMixin, KernelEstimator):  # type: ignore[misc]
    """`sklearn.svm.OneClassSVM`, solved as `OneClass`."""

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve and certify the problem. y is not used."""
        X = self._training(X)
        weights = inputs.weights(sample_weight, X.shape[0])
        problem = OneClass(X, nu=self.nu, kernel=self._kernel(X, weights), sample_weight=weights)
        (solution,) = self._solve(problem)
        # LIBSVM's α sum to νn. The boundary's thickness goes into b, so that f ≥ 0 means inside.
        factor = problem.nu * weights.sum()
        self._rescale(factor, solution.model._rule.tolerance)
        self.model_ = replace(self.model_, _rule=Inside(0.0))
        dual_coef = factor * solution.dual_coef[None, :]
        self._describe(problem, solution.support, dual_coef, [len(solution.support)])
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Floats:
        """f(x), which is negative for an outlier."""
        rows = self._rows(X)
        return self.model_.decision_function(rows)

    def score_samples(self, X: Any) -> Floats:
        """f(x) without its intercept."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def predict(self, X: Any) -> Labels:
        """+1 inside the region or on its boundary, and −1 outside."""
        rows = self._rows(X)
        return self.model_.predict(rows)
