"""Estimators around a model that is already trained, and around a learner of the user's."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin, clone
from sklearn.utils.metaestimators import available_if

from margins._base import inputs
from margins._base.arrays import Floats, Labels
from margins._base.errors import InputError
from margins._model import conventions
from margins._model.model import Model
from margins._tables.sources import declared_order
from margins.estimators._common import (
    DecisionMixin,
    PredictMixin,
    ValidatingEstimator,
    WeightedClasses,
    atomic_fit,
)
from margins.estimators._summary import without_rows


def _has_probabilities(estimator: Any) -> bool:
    return conventions.sigmoids(estimator.model_) is not None


class _ModelClassifierMixin(DecisionMixin, ClassifierMixin):  # type: ignore[misc]
    @property
    def classes_(self) -> Any:
        """The model's labels, in the increasing order that scikit-learn's tools rely on."""
        return np.sort(self.model_.classes)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        model = self.model_
        return np.asarray(model.predict_proba(self._new_rows(X))[:, np.argsort(model.classes)])


# A model that is already trained.


class _TrainedModel(BaseEstimator):  # type: ignore[misc]
    """An estimator around a trained model. Rows reach it unchecked, as it preprocesses them."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def fit(self, X: Any = None, y: Any = None, **ignored: Any) -> Self:
        """Nothing: the model stays as it was trained, as in scikit-learn's `FrozenEstimator`."""
        return self

    @property
    def model_(self) -> Model:
        return self.model

    @property
    def n_features_in_(self) -> int:
        return conventions.width(self.model)

    @property
    def feature_names_in_(self) -> Labels:
        if self.model.columns is None:
            raise AttributeError("the model's columns have no names.")
        return np.array(self.model.columns, dtype=object)

    def _new_rows(self, X: Any) -> Any:
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class ModelClassifier(_ModelClassifierMixin, _TrainedModel):
    """A trained model that predicts classes."""


class ModelRegressor(RegressorMixin, _TrainedModel, PredictMixin):  # type: ignore[misc]
    """A trained model that predicts a quantity."""


class ModelOutlierDetector(OutlierMixin, _TrainedModel, DecisionMixin):  # type: ignore[misc]
    """A trained model that predicts +1 inside its region and −1 outside."""


def from_model(model: Model) -> Any:
    """Wrap a trained model as a fitted estimator, for scikit-learn's scorers and tools.

    The estimator takes whatever rows the model takes, such as a raw table. Its `fit` changes
    nothing, so cross-validating it does not retrain it.

    Parameters
    ----------
    model : Model
        The `model` of a solution or of `tune`, or what `load` returns.

    Examples
    --------
    >>> import margins as mg
    >>> from margins.estimators import from_model
    >>> from_model(mg.HardMargin([[0], [4]], [0, 1]).solve().model).score([[1], [3]], [0, 1])
    1.0
    """
    if not isinstance(model, Model):
        raise InputError(
            f"this is a {type(model).__name__}, not a model. Pass a solution's .model, or what "
            "mg.load returns."
        )
    if conventions.is_multi_label(model):
        raise InputError(
            "a multi-label model has no estimator. Use its own predict, whose 0/1 matrix "
            "scikit-learn's metrics take."
        )
    if model.classes is not None:
        return ModelClassifier(model)
    return (ModelOutlierDetector if conventions.is_region(model) else ModelRegressor)(model)


# A learner of the user's.


class _LearnerWrapper(ValidatingEstimator):
    """An estimator with the parameters of `build`. One with no default must be set before a fit."""

    def __init__(self, build: Callable[..., Any], /, **parameters: Any) -> None:
        self._build = build
        own = list(self._signature(parameters, whole=False).parameters.values())[2:]
        named = [p for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        values = {p.name: p.default for p in named} | parameters
        self._names = sorted(values)
        self.__dict__.update(values)

    def __getstate__(self) -> dict[str, Any]:
        return without_rows(super().__getstate__())

    def _signature(self, arguments: dict[str, Any], whole: bool) -> inspect.Signature:
        try:
            signature = inspect.signature(self._build)
            (signature.bind if whole else signature.bind_partial)("X", "y", **arguments)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the learner cannot be called as build(X, y, **parameters): {error}. Give a "
                "function that takes the rows and the targets, and a value for each parameter."
            ) from None
        return signature

    def _parameters(self, deep: bool) -> dict[str, Any]:
        """The arguments that `build` gets after X and y."""
        return {name: getattr(self, name) for name in self._names}

    def __sklearn_clone__(self) -> Self:
        return type(self)(
            self._build, **{k: clone(v, safe=False) for k, v in self.get_params(False).items()}
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _solve(self, X: Any, y: Any, given: Any, more: dict[str, Any]) -> Model:
        """y is `given` as an array, which would lose the order of ordered categories."""
        ordered = declared_order(given)
        own = {k: v for k, v in self.get_params(False).items() if v is not inspect.Parameter.empty}
        self._signature(own | more, whole=True)
        problem = self._build(X, getattr(given, "array", given) if ordered else y, **own | more)
        if not hasattr(problem, "solve"):
            raise InputError(
                f"the learner returned a {type(problem).__name__}. Return what mg.minimize returns."
            )
        self.solution_ = problem.solve()
        return self._with_names(self.solution_.model)


class Classifier(_ModelClassifierMixin, _LearnerWrapper):
    """A classifier that solves what `build` returns."""

    @atomic_fit
    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Solve and certify the problem. Other arguments, such as weights, go to `build`."""
        rows, targets = self._validated(X, y)
        labels = WeightedClasses.of(targets, None, None).labels
        model = self._solve(rows, targets, y, arguments)
        if model.classes is None:
            outputs = np.size(model.b)
            if outputs != len(labels) and (outputs, len(labels)) != (1, 2):
                raise InputError(
                    f"y has {len(labels)} classes, which the learner's function does not tell "
                    "apart. Give its mg.Function classes=, with outputs= or thresholds=."
                )
            model = conventions.relabelled(model, labels)
        self.model_ = model
        return self


class Regressor(RegressorMixin, _LearnerWrapper, PredictMixin):  # type: ignore[misc]
    """A regressor that solves what `build` returns."""

    @atomic_fit
    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Solve and certify the problem. Other arguments, such as weights, go to `build`."""
        several = inputs.as_array(y, "y").shape[1:] > (1,)
        rows, targets = self._validated(X, y, y_numeric=True, multi_output=several)
        self.model_ = self._solve(rows, targets, y, arguments)
        return self


WRAPPERS = Classifier, Regressor, ModelClassifier, ModelRegressor, ModelOutlierDetector


def classifier(build: Callable[..., Any], **parameters: Any) -> Any:
    """Make a scikit-learn classifier of a learner, or of a problem that you have written.

    Parameters
    ----------
    build : callable
        `build(X, y, **parameters)` returns a learner or a `Formulation`, which `fit` solves. Other
        arguments of `fit`, such as `sample_weight`, go to `build` too.
    **parameters
        Values for the arguments of `build`. All its arguments after y are the estimator's
        parameters, so that `GridSearchCV` can search them.

    Examples
    --------
    >>> import margins as mg
    >>> from margins.estimators import classifier
    >>> print(classifier(mg.Logistic, C=10).fit([[0], [4]], ["no", "yes"]).predict([[1], [3]]))
    ['no' 'yes']
    """
    return Classifier(build, **parameters)


def regressor(build: Callable[..., Any], **parameters: Any) -> Any:
    """Make a scikit-learn regressor of a learner, or of a problem that you have written.

    Parameters
    ----------
    build : callable
        `build(X, y, **parameters)` returns a learner or a `Formulation`, which `fit` solves. Other
        arguments of `fit`, such as `sample_weight`, go to `build` too.
    **parameters
        Values for the arguments of `build`. All its arguments after y are the estimator's
        parameters, so that `GridSearchCV` can search them.

    Examples
    --------
    >>> import margins as mg
    >>> from margins.estimators import regressor
    >>> median = regressor(mg.Quantile, tau=0.5, C=100).fit([[0], [1], [2]], [1, 3, 5])
    >>> print(median.predict([[3]]).round(3))
    [7.]
    """
    return Regressor(build, **parameters)
