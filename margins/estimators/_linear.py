"""`LinearSVC` and `LinearSVR`. Unlike LIBLINEAR, they do not penalise the intercept."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from margins._base import inputs
from margins._base.arrays import Floats, Labels, Matrix, dense
from margins._form.terms import RowTerms
from margins._learners.joint import CrammerSinger
from margins._learners.multiclass.problem import OwnClassWeighted, SettledMulticlass
from margins._learners.regression import Regression
from margins._learners.soft_margin import SoftMargin
from margins._model.conventions import hyperplanes
from margins._model.model import Model
from margins.estimators._common import (
    Estimator,
    WeightedClasses,
    as_sparse,
    atomic_fit,
    row_weights,
    sklearn_errors,
)
from margins.estimators._summary import without_rows


class _LinearEstimator(Estimator):
    """As in scikit-learn, `coef_` and `intercept_` may be changed, and predictions follow them."""

    _default_tol = 1e-4
    coef_: Any
    intercept_: Any

    def __getstate__(self) -> dict[str, Any]:
        return without_rows(super().__getstate__())

    @property
    def model_(self) -> Model:
        """The predictor of `coef_` and `intercept_` as they are now, which can be saved."""
        W = np.atleast_2d(inputs.floats(dense(self.coef_), "coef_"))
        b = np.broadcast_to(inputs.floats(self.intercept_, "intercept_"), len(W))
        classes = getattr(self, "classes_", None)
        model = hyperplanes(W, b, None if classes is None else np.array(list(classes)))
        if hasattr(self, "solution_") and all(map(np.array_equal, (W, b), self._w_and_b())):
            model = replace(model, training=self.solution_.model.training)
        return self._with_names(model)

    def _w_and_b(self) -> tuple[Floats, Floats]:
        """The solution's w, with a row for each function, and its b."""
        model = self.solution_.model
        return np.array(model.w.T, ndmin=2, order="C"), np.array(model.b, ndmin=1)


class LinearSVC(ClassifierMixin, _LinearEstimator):  # type: ignore[misc]
    """The linear SVM classifier, in place of `sklearn.svm.LinearSVC`, with a certificate.

    It solves a `margins.SoftMargin`, or with more than two classes one for each against the rest:

        minimise    ½‖w‖² + C Σ max(0, 1 − yᵢ (w·xᵢ + b))²

    Unlike scikit-learn's, it does not penalise the intercept b.

    Parameters
    ----------
    penalty : "l2" or "l1", default "l2"
        "l1" puts ‖w‖₁ in place of ½‖w‖², which sets some weights to 0.
    loss : "squared_hinge" or "hinge", default "squared_hinge"
        Whether each row's loss is squared, as it is above.
    tol : float, default 1e-4
        It scales the certified relative gap, which is 1e-6 at the default and never below 1e-10.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    multi_class : "ovr" or "crammer_singer", default "ovr"
        "crammer_singer" fits all the classes in one `margins.CrammerSinger` problem.
    fit_intercept : bool, default True
        Whether to learn b. Otherwise b = 0.
    intercept_scaling : float, default 1
        Only for "crammer_singer", where a constant feature of this value stands for the intercept.
    class_weight, verbose, warm_start
        These are as in `SVC`.
    dual, random_state, max_iter
        These are accepted and have no effect, as the method is chosen by its cost.

    Attributes
    ----------
    coef_, intercept_ : arrays
        The w and the b of each function. Predictions follow them if you change them.
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import LinearSVC
    >>> svc = LinearSVC(loss="hinge").fit([[1, 1], [3, 3], [0, 0], [4, 5]], [0, 1, 0, 1])
    >>> print(svc.coef_.round(3), svc.intercept_.round(3), svc.solution_.status)
    [[0.5 0.5]] [-2.] optimal
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify the problem, or one for each class, and return the estimator.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, d)
            The training rows.
        y : array of shape (n,)
            The label of each row, from two or more classes.
        sample_weight : array of shape (n,), optional
            The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.

        Examples
        --------
        >>> from margins.estimators import LinearSVC
        >>> LinearSVC().fit([[0], [4]], [0, 1]).solution_.status
        'optimal'
        """
        joint = inputs.choice(self.multi_class, "multi_class", ("ovr", "crammer_singer")) != "ovr"
        X, y = self._validated(X, y)
        classes = WeightedClasses.of(y, sample_weight, self.class_weight)
        self.solution_ = self._solved((self._joint if joint else self._ovr)(X, y, classes))
        self.classes_ = np.array(self.solution_.model.classes, dtype=y.dtype)
        self.class_weight_ = classes.factors[classes.present]
        self.coef_, self.intercept_ = self._w_and_b()
        return self

    def _ovr(self, X: Matrix, y: Labels, classes: WeightedClasses) -> Any:
        own = {name: getattr(self, name) for name in ("C", "loss", "penalty", "fit_intercept")}
        if len(classes.labels) <= 2:
            return SoftMargin(X, y, sample_weight=classes.costs, **own)
        if self.class_weight is None:
            return SettledMulticlass(X, y, strategy="ovr", sample_weight=classes.costs, **own)
        own["class_weight"] = dict(zip(classes.labels.tolist(), classes.factors, strict=True))
        return OwnClassWeighted(X, y, strategy="ovr", sample_weight=classes.weights, **own)

    def _joint(self, X: Matrix, y: Labels, classes: WeightedClasses) -> CrammerSinger:
        """That problem has no intercept, so as in LIBLINEAR a constant feature stands for one."""
        kept = classes.present[classes.codes]
        X, y, costs = X[kept], y[kept], None if classes.costs is None else classes.costs[kept]
        if inputs.flag(self.fit_intercept, "fit_intercept"):
            self._constant = inputs.number(self.intercept_scaling, "intercept_scaling", above=0)
            column = np.full((len(y), 1), self._constant)
            X = sparse.hstack([X, column], "csr") if sparse.issparse(X) else np.hstack([X, column])
        return CrammerSinger(X, y, C=self.C, sample_weight=costs)

    def _w_and_b(self) -> tuple[Floats, Floats]:
        W, b = super()._w_and_b()
        if W.shape[1] > self.n_features_in_:
            W, b = W[:, :-1].copy(), W[:, -1] * self._constant
        if len(W) != 2:
            return W, b
        if hasattr(self.solution_, "solutions"):  # the two functions are f and −f
            return W[1:], b[1:]
        return np.diff(W, axis=0), np.diff(b)

    def decision_function(self, X: Any) -> Floats:
        """The value w·x + b of each row. With more than two classes there is a column for each.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import LinearSVC
        >>> print(LinearSVC(loss="hinge").fit([[0], [4]], [0, 1]).decision_function([[3]]).round(3))
        [0.5]
        """
        scores = dense(self._new_rows(X) @ self.coef_.T) + self.intercept_
        return np.asarray(scores.ravel() if scores.shape[1] == 1 else scores)

    def predict(self, X: Any) -> Labels:
        """The label of each row.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import LinearSVC
        >>> print(LinearSVC().fit([[0], [4]], ["no", "yes"]).predict([[1], [3]]))
        ['no' 'yes']
        """
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > 0)]
        )

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, and return the estimator.

        Examples
        --------
        >>> from margins.estimators import LinearSVC
        >>> LinearSVC().fit([[0, 0], [4, 0]], [0, 1]).sparsify().coef_.nnz
        1
        """
        with sklearn_errors():
            check_is_fitted(self)
        self.coef_ = as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as a dense array again, and return the estimator.

        Examples
        --------
        >>> from margins.estimators import LinearSVC
        >>> type(LinearSVC().fit([[0], [4]], [0, 1]).sparsify().densify().coef_)
        <class 'numpy.ndarray'>
        """
        with sklearn_errors():
            check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self


@dataclass(frozen=True, eq=False, repr=False)
class LinearRegression(Regression):
    """`Regression` with LIBLINEAR's two options, in standard form only: it is never shown."""

    _: KW_ONLY
    squared: bool
    fit_intercept: bool

    @property
    def _free_intercept(self) -> bool:
        return self.fit_intercept

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        terms = super()._terms(y, weights)
        terms = terms.with_squared_slack() if self.squared else terms
        return terms if self.fit_intercept else replace(terms, group=terms.group - 1, sums=())


class LinearSVR(RegressorMixin, _LinearEstimator):  # type: ignore[misc]
    """Linear support vector regression, in place of `sklearn.svm.LinearSVR`, with a certificate.

        minimise    ½‖w‖² + C Σ max(0, |yᵢ − (w·xᵢ + b)| − ε)

    Unlike scikit-learn's, it does not penalise the intercept b.

    Parameters
    ----------
    epsilon : float, default 0.0
        Half the width of the tube around the function, in the units of y. A row inside is free.
    tol : float, default 1e-4
        It scales the certified relative gap, which is 1e-6 at the default and never below 1e-10.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default "epsilon_insensitive"
        The second squares each row's loss.
    fit_intercept : bool, default True
        Whether to learn b. Otherwise b = 0.
    verbose, warm_start
        These are as in `SVC`.
    intercept_scaling, dual, random_state, max_iter
        These are accepted and have no effect.

    Attributes
    ----------
    coef_, intercept_ : arrays
        w and b. Predictions follow them if you change them.
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import LinearSVR
    >>> svr = LinearSVR(C=100).fit([[0], [1], [2]], [1, 3, 5])
    >>> print(svr.coef_.round(3), svr.intercept_.round(3))
    [2.] [1.]
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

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
        >>> from margins.estimators import LinearSVR
        >>> LinearSVR().fit([[0], [1]], [0, 2]).solution_.status
        'optimal'
        """
        losses = ("epsilon_insensitive", "squared_epsilon_insensitive")
        X, y = self._validated(X, y, y_numeric=True)
        problem = LinearRegression(
            X,
            y,
            C=self.C,
            epsilon=self.epsilon,
            sample_weight=row_weights(sample_weight, len(y)),
            squared=inputs.choice(self.loss, "loss", losses) == losses[1],
            fit_intercept=inputs.flag(self.fit_intercept, "fit_intercept"),
        )
        self.solution_ = self._solved(problem)
        (self.coef_,), self.intercept_ = self._w_and_b()
        return self

    def predict(self, X: Any) -> Floats:
        """The value w·x + b of each row.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import LinearSVR
        >>> print(LinearSVR(C=100).fit([[0], [1]], [1, 3]).predict([[2]]).round(3))
        [5.]
        """
        return np.asarray(self._new_rows(X) @ self.coef_ + self.intercept_)
