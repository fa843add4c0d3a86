"""`SVC` and `NuSVC`."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from margins._base import inputs
from margins._base.arrays import Floats, Labels, frozen
from margins._base.errors import InputError, warn
from margins._learners.fitting import solved
from margins._learners.hard_margin import HardMargin
from margins._learners.multiclass import Multiclass, tabulated
from margins._learners.multiclass.problem import SettledMulticlass
from margins._learners.nu_margin import CappedNuMargin, NuMargin
from margins._learners.soft_margin import SoftMargin
from margins._model import conventions
from margins._model.model import Model
from margins._model.rules import class_pairs
from margins._selection.probabilities import calibrated
from margins.estimators._common import UnfittedError, WeightedClasses, atomic_fit, sklearn_errors
from margins.estimators._kernel_estimator import KernelEstimator

_CHECKED_ROWS = 1000  # on which the probabilities are compared with the boundary


def _has_probabilities(estimator: Any) -> bool:
    if estimator.probability is not True and estimator.probability is not np.True_:
        raise AttributeError("predict_proba is not available unless probability=True")
    return True


class _KernelClassifier(ClassifierMixin, KernelEstimator):  # type: ignore[misc]
    def _learner(self, make_problem: Any, classes: WeightedClasses) -> tuple[Any, dict[str, Any]]:
        """The learner and its own arguments. `make_problem` makes a problem of them."""
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify a problem for each pair of classes, and return the estimator.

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
        >>> from margins.estimators import SVC
        >>> SVC().fit([[0], [4]], [0, 1]).solution_.status
        'optimal'
        """
        inputs.choice(self.decision_function_shape, "decision_function_shape", ("ovr", "ovo"))
        inputs.flag(self.break_ties, "break_ties")
        # "deprecated" is scikit-learn's default from 1.9, and arrives with its get_params().
        unset = str(self.probability) == "deprecated"
        probability = not unset and inputs.flag(self.probability, "probability")
        kernel, X, y = self._kernel_and_data(X, y)
        classes = WeightedClasses.of(y, sample_weight, self.class_weight)
        kernel = kernel or self._named_kernel(X, classes.weights)

        def make_problem(learner: Any, **arguments: Any) -> Any:
            if len(classes.labels) <= 2:
                return learner(X, y, kernel=kernel, **arguments)
            return SettledMulticlass(X, y, learner=learner, kernel=kernel, **arguments)

        learner, arguments = self._learner(make_problem, classes)
        problem = make_problem(learner, **arguments)
        solution = self._solved(problem)
        model, is_nu = solution.model, issubclass(learner, NuMargin)
        if probability:  # a fold's classes are less even than the whole's, and allow a smaller ν
            refitted = problem
            if is_nu or not isinstance(problem, Multiclass):
                learner = CappedNuMargin if is_nu else learner
                refitted = SettledMulticlass(X, y, learner=learner, kernel=kernel, **arguments)
            model = self._calibrated(model, refitted, classes)
        # LIBSVM divides a ν classifier's f by ρ.
        factors = 1 / _rhos(solution) if is_nu else np.ones(np.size(model.b))
        model = conventions.with_libsvm_ties(conventions.rescaled(model, factors))
        self._store_fit(problem, solution, model, factors)
        self._classes = frozen(np.array(model.classes, dtype=y.dtype))
        self.class_weight_ = classes.factors[classes.present]
        self.probA_, self.probB_ = conventions.sigmoids(model) or (np.empty(0), np.empty(0))
        return self

    def _calibrated(self, plain: Model, problem: Any, classes: WeightedClasses) -> Model:
        with sklearn_errors():
            random = self.random_state
            seed = 0 if random is None else check_random_state(random).randint(2**31)
        factors = dict(zip(classes.labels.tolist(), classes.factors, strict=True))
        weights = {"sample_weight": classes.weights, "class_weight": factors}
        model = calibrated(plain, problem, seed=seed, settings=self._settings(), **weights)
        rows = problem.X[:: 1 + len(problem.y) // _CHECKED_ROWS]
        if len(labels := set(model.predict(rows).tolist())) == 1 < len(set(plain.predict(rows))):
            warn(
                f"with probability=True, the training rows are all predicted as {labels.pop()!r}: "
                "on held-out rows, the decision value said too little about the class to fit a "
                "probability to it. Use more rows, or probability=False."
            )
        return model

    @property
    def model_(self) -> Model:
        """The predictor, which can be saved. It follows `break_ties` with no refit."""
        return conventions.with_broken_ties(self._model) if self.break_ties else self._model

    @property
    def classes_(self) -> Labels:
        """The labels that have any weight. Assigning others renames them, in `model_` too."""
        return self._classes

    @classes_.setter
    def classes_(self, labels: Any) -> None:
        renamed = frozen(inputs.per_row(labels, "classes_", len(self._classes)).copy())
        self._classes, self._model = renamed, conventions.relabelled(self._model, renamed)

    @property
    def n_iter_(self) -> Any:
        """The steps that the solvers took, for each pair of classes."""
        return np.maximum(tabulated(self.solution_).figures["iterations"], 1)

    def decision_function(self, X: Any) -> Floats:
        """The value f(x) of each row, which is positive for the larger of two labels.

        With more classes there is a column for each class, or with "ovo" for each pair.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import SVC
        >>> print(SVC(kernel="linear").fit([[0], [4]], [0, 1]).decision_function([[3]]).round(3))
        [0.5]
        """
        rows = self._new_rows(X)
        decision = self._model.decision_function(rows)
        if self.decision_function_shape == "ovo" and len(self._classes) > 2:
            return -decision
        return conventions.class_scores(self._model, decision)

    def predict(self, X: Any) -> Labels:
        """The label of each row.

        With `probability=True`, it is the class with the largest probability times class weight.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import SVC
        >>> print(SVC().fit([[0], [4]], ["no", "yes"]).predict([[1], [3]]))
        ['no' 'yes']
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        rows = self._new_rows(X)
        return self.model_.predict(rows).astype(self._classes.dtype)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_` for each row. It needs `probability=True`.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import SVC
        >>> svc = SVC(probability=True).fit([[0]] * 5 + [[4]] * 5, [0] * 5 + [1] * 5)
        >>> print(svc.predict_proba([[2]]).round(1))
        [[0.5 0.5]]
        """
        rows = self._new_rows(X)
        if not len(self.probA_):
            raise UnfittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._model.predict_proba(rows)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import SVC
        >>> svc = SVC(probability=True).fit([[0]] * 5 + [[4]] * 5, [0] * 5 + [1] * 5)
        >>> print(svc.predict_log_proba([[2]]).round(1))
        [[-0.7 -0.7]]
        """
        return np.asarray(np.log(self.predict_proba(X)))


class SVC(_KernelClassifier):
    """The support vector classifier, in place of `sklearn.svm.SVC`, with a certificate.

    For each pair of classes it solves a `margins.SoftMargin`:

        minimise    ½‖w‖² + C Σ ξᵢ
        subject to  yᵢ (w·φ(xᵢ) + b) ≥ 1 − ξᵢ,   ξᵢ ≥ 0

    It has scikit-learn's parameters and fitted attributes, and `model_`, which can be saved.

    Parameters
    ----------
    C : float, default 1.0
        The price of slack. A larger C fits the rows more closely, and `numpy.inf` allows no slack.
    kernel : str, Kernel or callable, default "rbf"
        "linear", "poly", "rbf", "sigmoid" or "precomputed", a kernel of margins, or a function of
        two blocks of rows. The fields of a kernel are parameters too, such as `kernel__gamma`.
    degree : int, default 3
        The degree of "poly".
    gamma : "scale", "auto" or float, default "scale"
        The γ of "poly", "rbf" and "sigmoid". "auto" is 1 over the number of features, and "scale"
        divides that by the variance of X.
    coef0 : float, default 0.0
        The constant in "poly" and "sigmoid".
    probability : bool, default False
        Whether to fit probabilities too, by cross-validation. `predict` then follows them.
    tol : float, default 1e-3
        It scales the certified relative gap, which is 1e-6 at the default and never below 1e-10.
    cache_size : float, default 200
        A value above 1,024 raises the memory budget to that many megabytes.
    class_weight : dict or "balanced", optional
        A factor on C for each label. "balanced" gives every class the same total weight.
    verbose : bool, default False
        Whether to show a progress bar.
    decision_function_shape : "ovr" or "ovo", default "ovr"
        Whether `decision_function` has a column for each class, or for each pair of classes.
    break_ties : bool, default False
        Whether the decision values settle a tied vote. Otherwise the first class wins it.
    random_state : int or RandomState, optional
        The seed of the folds for probabilities.
    warm_start : bool, default False
        Whether a fit starts from the last one, also after the rows or the parameters change.
    shrinking, max_iter
        These are accepted and have no effect, as the certified gap ends a solve.

    Attributes
    ----------
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import SVC
    >>> svc = SVC(C=10).fit([[0, 0], [1, 1], [3, 3], [4, 5]], ["no", "no", "yes", "yes"])
    >>> print(svc.predict([[0, 1], [4, 4]]), svc.solution_.status)
    ['no' 'yes'] optimal
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _learner(self, make_problem: Any, classes: WeightedClasses) -> tuple[Any, dict[str, Any]]:
        if np.inf != self.C:
            return SoftMargin, {"C": self.C, "sample_weight": classes.costs}
        if classes.costs is not None and not classes.costs.all():
            raise InputError("C is infinite, so no weight may be 0. Leave those rows out.")
        return HardMargin, {}  # which no positive weight can change


class NuSVC(_KernelClassifier):
    """The ν-support vector classifier, in place of `sklearn.svm.NuSVC`, with a certificate.

    For each pair of classes it solves a `margins.NuMargin`, and divides f by ρ as LIBSVM does:

        minimise    ½‖w‖² − νρ + Σ ξᵢ / n
        subject to  yᵢ (w·φ(xᵢ) + b) ≥ ρ − ξᵢ,   ξᵢ ≥ 0,   ρ ≥ 0

    Parameters
    ----------
    nu : float, default 0.5
        At most this share of the rows need slack, and at least this share are support vectors. A
        pair of classes too uneven for it takes its largest feasible ν, with a warning.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`. The default is "rbf".
    probability, class_weight, decision_function_shape, break_ties, random_state
        How the classes are weighted and predicted, as in `SVC`.
    tol, cache_size, verbose, warm_start, shrinking, max_iter
        How the problem is solved, as in `SVC`.

    Attributes
    ----------
    solution_ : Solution
        The answer with its status and its certificate.

    Examples
    --------
    >>> from margins.estimators import NuSVC
    >>> print(NuSVC(nu=0.25, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1]).support_)
    [1 2]
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _learner(self, make_problem: Any, classes: WeightedClasses) -> tuple[Any, dict[str, Any]]:
        nu = inputs.number(self.nu, "nu", above=0, most=1)
        given, weights = classes.totals[classes.present], {"sample_weight": classes.costs}
        weighted = given * classes.factors[classes.present]
        if len(given) < 2 or not _largest_nus(weighted).min() < nu <= _largest_nus(given).max():
            return NuMargin, {"nu": nu, **weights}
        if nu > (largest := _largest_nus(given).min()):
            warn(
                f"nu = {nu:g} is infeasible for the most uneven pairs of classes, so each of those "
                f"uses its largest feasible nu, down to {largest:.6g}. Lower nu, or balance the "
                "classes."
            )
            return CappedNuMargin, {"nu": nu, **weights}
        kept = classes.weights * classes.present[classes.codes]
        plain = solved(make_problem(NuMargin, nu=nu, sample_weight=kept), self._settings())
        C = np.median(1 / (_rhos(plain) * list(map(sum, combinations(given, 2)))))
        warn(
            f"nu = {nu:g} is infeasible with these class weights, so they multiply C = {C:.6g}, "
            "which matches that nu without them. Use SVC to choose C yourself."
        )
        return SoftMargin, {"C": C, **weights}


def _rhos(solution: Any) -> Floats:
    """ρ, which is f on the margin, for each pair of classes, or 1 where w = 0 leaves no margin."""
    bands = tabulated(solution).figures["band"]
    return np.where(bands == 0, 1.0, bands)


def _largest_nus(totals: Floats) -> Floats:
    """For each pair of classes, twice the smaller one's share of their weight."""
    first, second = (totals[ends] for ends in class_pairs(len(totals)))
    return np.asarray(2 * np.minimum(first, second) / (first + second))
