"""`SVR`, `NuSVR` and `OneClassSVM`: the kernel estimators that have no classes."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin

from margins._base import inputs
from margins._base.arrays import Floats, frozen
from margins._base.errors import InputError
from margins._learners.fitting import solved
from margins._learners.nu_regression import NuRegression
from margins._learners.one_class import OneClass
from margins._learners.regression import Regression
from margins._model import conventions
from margins.estimators._common import DecisionMixin, PredictMixin, atomic_fit, row_weights
from margins.estimators._kernel_estimator import KernelEstimator

_LARGE_COSTS = 1e2, 1e5, 1e8  # tried in place of an infinite C, times the range of y


class _KernelRegressor(RegressorMixin, KernelEstimator, PredictMixin):  # type: ignore[misc]
    def _problem(self, X: Any, y: Floats, **shared: Any) -> Any:
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify the problem."""
        kernel, X, y = self._kernel_and_data(X, y, y_numeric=True)
        sample_weight = row_weights(sample_weight, len(y))
        kernel = kernel or self._named_kernel(X, inputs.weights(sample_weight, len(y)))
        problem = self._problem(X, y, kernel=kernel, sample_weight=sample_weight)
        solution = self._solved(problem)
        self._store_fit(problem, solution, solution.model, np.ones(1))
        return self


class SVR(_KernelRegressor):
    """`sklearn.svm.SVR`, solved as `Regression`."""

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
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _problem(self, X: Any, y: Floats, **shared: Any) -> Any:
        if np.inf != self.C:
            return Regression(X, y, C=self.C, epsilon=self.epsilon, **shared)
        # Once no α is at its bound, a larger C changes nothing.
        for cost in _LARGE_COSTS:
            problem = Regression(X, y, C=cost * (np.ptp(y) or 1), epsilon=self.epsilon, **shared)
            if not len(solved(problem, self._settings(), quiet=True).bounded_support):
                return problem
        raise InputError(
            f"C is infinite, so every row must be fitted to within epsilon = {problem.epsilon:g}, "
            f"but some are not at C = {problem.C:.1e}. Give a finite C, or a larger epsilon."
        )


class NuSVR(_KernelRegressor):
    """`sklearn.svm.NuSVR`, solved as `NuRegression`."""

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
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _problem(self, X: Any, y: Floats, **shared: Any) -> Any:
        return NuRegression(X, y, C=self.C, nu=self.nu, **shared)


class OneClassSVM(OutlierMixin, KernelEstimator, DecisionMixin):  # type: ignore[misc]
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
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve and certify the problem. y is not used."""
        kernel, X = self._kernel_and_data(X)
        sample_weight = row_weights(sample_weight, X.shape[0])
        weights = inputs.weights(sample_weight, X.shape[0])
        kernel = kernel or self._named_kernel(X, weights)
        problem = OneClass(X, nu=self.nu, kernel=kernel, sample_weight=sample_weight)
        solution = self._solved(problem)
        factors = np.array([problem.nu * weights.sum()])  # LIBSVM's α sum to νn
        model = conventions.rescaled(conventions.with_thin_boundary(solution.model), factors)
        self._store_fit(problem, solution, model, factors)
        return self

    def _intercepts(self) -> Floats:
        return np.ravel(self._model.b)

    @property
    def offset_(self) -> Floats:
        """What `score_samples` adds to f."""
        return frozen(-self.intercept_)

    def score_samples(self, X: Any) -> Floats:
        """f(x) without its intercept."""
        return np.asarray(self.decision_function(X) + self.offset_)
