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
        """Solve and certify the problem, and return the estimator.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, d)
            The training rows.
        y : array of shape (n,)
            The number to predict for each row.
        sample_weight : array of shape (n,), optional
            The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.

        Examples
        --------
        >>> from margins.estimators import SVR
        >>> SVR().fit([[0], [1]], [0, 2]).solution_.status
        'optimal'
        """
        kernel, X, y = self._kernel_and_data(X, y, y_numeric=True)
        sample_weight = row_weights(sample_weight, len(y))
        kernel = kernel or self._named_kernel(X, inputs.weights(sample_weight, len(y)))
        problem = self._problem(X, y, kernel=kernel, sample_weight=sample_weight)
        solution = self._solved(problem)
        self._store_fit(problem, solution, solution.model, np.ones(1))
        return self


class SVR(_KernelRegressor):
    """Support vector regression, in place of `sklearn.svm.SVR`, with a certificate.

    It solves a `margins.Regression`:

        minimise    ½‖w‖² + C Σ ξᵢ
        subject to  |yᵢ − (w·φ(xᵢ) + b)| ≤ ε + ξᵢ,   ξᵢ ≥ 0

    Parameters
    ----------
    C : float, default 1.0
        The price of slack. A larger C fits the rows more closely, and `numpy.inf` allows no slack.
    epsilon : float, default 0.1
        Half the width of the tube around the function, in the units of y. A row inside is free.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`. The default is "rbf".
    tol, cache_size, verbose, warm_start, shrinking, max_iter
        How the problem is solved, as in `SVC`.

    Attributes
    ----------
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import SVR
    >>> svr = SVR(kernel="linear", C=100, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> print(svr.predict([[3]]).round(3), svr.solution_.status)
    [5.] optimal
    """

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
    """The ν-support vector regression, in place of `sklearn.svm.NuSVR`, with a certificate.

    It solves a `margins.NuRegression`, which chooses the width ε of its tube itself:

        minimise    ½‖w‖² + C Σ (νε + ξᵢ)
        subject to  |yᵢ − (w·φ(xᵢ) + b)| ≤ ε + ξᵢ,   ξᵢ ≥ 0,   ε ≥ 0

    Parameters
    ----------
    nu : float, default 0.5
        At most this share of the rows lie outside the tube.
    C : float, default 1.0
        The price of slack. A larger C fits the rows more closely.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`. The default is "rbf".
    tol, cache_size, verbose, warm_start, shrinking, max_iter
        How the problem is solved, as in `SVC`.

    Attributes
    ----------
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import NuSVR
    >>> print(NuSVR(kernel="linear", C=100).fit([[0], [0], [1], [1]], [-1, 1, 1, 3]).coef_.round(3))
    [[2.]]
    """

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
    """The one-class SVM for anomaly detection, in place of `sklearn.svm.OneClassSVM`.

    It solves and certifies a `margins.OneClass`, and multiplies f by νn as LIBSVM does:

        minimise    ½‖w‖² + b + Σ ξᵢ / (νn)
        subject to  w·φ(xᵢ) + b ≥ −ξᵢ,   ξᵢ ≥ 0

    It predicts +1 inside the learned region or on its boundary, and −1 for an outlier.

    Parameters
    ----------
    nu : float, default 0.5
        At most this share of the training rows are outliers.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`. The default is "rbf".
    tol, cache_size, verbose, warm_start, shrinking, max_iter
        How the problem is solved, as in `SVC`.

    Attributes
    ----------
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import OneClassSVM
    >>> print(OneClassSVM(nu=0.1, gamma=0.1).fit([[0], [1], [2]]).predict([[1], [9]]))
    [ 1 -1]
    """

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
        """Solve and certify the problem, and return the estimator.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, d)
            The training rows.
        y : optional
            It is not used.
        sample_weight : array of shape (n,), optional
            The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.

        Examples
        --------
        >>> from margins.estimators import OneClassSVM
        >>> OneClassSVM().fit([[0], [1]]).solution_.status
        'optimal'
        """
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
        """The value f(x) of each row without its intercept. A lower score is more unusual.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import OneClassSVM
        >>> print(OneClassSVM(gamma=1, nu=1).fit([[0]]).score_samples([[0], [1]]).round(3))
        [1.    0.368]
        """
        return np.asarray(self.decision_function(X) + self.offset_)
