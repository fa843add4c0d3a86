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
        """Solve and certify a problem for each pair of classes."""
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
            return Multiclass(X, y, learner=learner, kernel=kernel, **arguments)

        learner, arguments = self._learner(make_problem, classes)
        problem = make_problem(learner, **arguments)
        solution = self._solved(problem)
        model, is_nu = solution.model, issubclass(learner, NuMargin)
        if probability:  # a fold's classes are less even than the whole's, and allow a smaller ν
            refitted = problem
            if is_nu or not isinstance(problem, Multiclass):
                learner = CappedNuMargin if is_nu else learner
                refitted = Multiclass(X, y, learner=learner, kernel=kernel, **arguments)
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
                "held-out rows showed too little for a probability to follow the decision value. "
                "Use more rows, or probability=False."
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
        """f(x) for two classes. For more, a column for each class, or each pair with "ovo"."""
        rows = self._new_rows(X)
        decision = self._model.decision_function(rows)
        if self.decision_function_shape == "ovo" and len(self._classes) > 2:
            return -decision
        return conventions.class_scores(self._model, decision)

    def predict(self, X: Any) -> Labels:
        """The label of each row; with `probability=True`, by probability times class weight."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        rows = self._new_rows(X)
        return self.model_.predict(rows).astype(self._classes.dtype)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        rows = self._new_rows(X)
        if not len(self.probA_):
            raise UnfittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._model.predict_proba(rows)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))


class SVC(_KernelClassifier):
    """`sklearn.svm.SVC`, solved as `SoftMargin`."""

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
    """`sklearn.svm.NuSVC`, solved as `NuMargin`."""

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
