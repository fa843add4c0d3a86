"""Giving a classifier probabilities, from its decision values on rows that it was not fitted to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._driver.settings import Settings
from margins._kernels.kernels import Precomputed
from margins._learners.fitting import solved
from margins._learners.multiclass import Multiclass, held_out_pairs
from margins._model.calibration import Classifier, fit_calibration
from margins._model.model import Model
from margins._selection.folds import Fold, split
from margins._selection.learners import for_folds, is_flat, without_noise
from margins._selection.targets import CLASSIFICATION, MultiLabel, Targets

_FOLDS = 5

HeldOut = Callable[[list[tuple[Indices, Indices]], Settings], list[Floats]]
"""(folds, how to solve) → f at each fold's test rows, from a fit to its training rows"""


def default_folds(
    targets: Targets, seed: int = 0, groups: Any = None, order: Any = None
) -> list[Fold]:
    """No more folds than there are groups, or than the commonest class has rows."""
    used = targets.used
    most = len(used) if targets.classes is None else np.bincount(targets.values[used]).max()
    most = most if groups is None else min(most, len(np.unique(groups[used])))
    return split(None, targets, min(_FOLDS, max(int(most), 2)), seed, groups, order=order)


def classifier_of(model: Model) -> Classifier:
    """The model's rule, if it is one that can be given probabilities."""
    if not isinstance(rule := model._rule, Classifier):
        raise InputError(
            "this learner's model cannot have probabilities. Drop probability=True, and any "
            "threshold or scoring that needs them."
        )
    return rule


def _with_every_class(targets: Targets, folds: list[Fold]) -> list[tuple[Indices, Indices]]:
    """Every refit needs every class, so one that lies wholly in the test fold is trained on too."""
    if targets.classes is None:
        return [fold for fold in folds if len(fold.test)]
    codes, used, found = targets.values[targets.used], targets.used, []
    for train, test in (fold for fold in folds if len(fold.test)):
        seen = np.bincount(targets.values[train], minlength=codes.max() + 1)
        found.append((np.sort(np.append(train, used[seen[codes] == 0])), test))
    return found


def out_of_fold(
    targets: Targets, folds: list[Fold], held_out: HeldOut, settings: Settings
) -> tuple[Indices, Floats]:
    """The tested rows, and f at each from a refit to its fold's training rows."""
    complete, rows = _with_every_class(targets, folds), np.concatenate([test for _, test in folds])
    decisions = held_out(complete, for_folds(settings))
    if any(map(is_flat, decisions)):
        decisions = [*map(without_noise, held_out(complete, replace(settings, progress=False)))]
    return rows, np.concatenate(decisions)


def with_sigmoid_of(model: Model, targets: Targets, rows: Indices, decision: Floats) -> Model:
    """The model with the probabilities that fit f at these rows, from fits that had not seen them.

    They are the real rates, so class weights have no part in them. Those move the threshold.
    """
    rule = classifier_of(model)
    if isinstance(targets, MultiLabel):
        own, weights = targets.columns_of(rule.classes), targets.weights[rows]
        sigmoid = fit_calibration(decision, targets.values[rows][:, own], rule, weights)
        odds = () if targets.class_weight is None else targets.class_factors(targets.used)[own]
        return replace(model, _calibration=replace(sigmoid, class_weights=tuple(map(float, odds))))
    assert targets.classes is not None
    own = targets.classes.searchsorted(rule.classes)
    places = np.full(len(targets.classes), -1)
    places[own] = np.arange(len(own))
    sigmoid = fit_calibration(decision, places[targets.values[rows]], rule, targets.weights[rows])
    return replace(model, _calibration=sigmoid.weighted(targets.class_factors(targets.used)[own]))


def with_real_rates(model: Model, targets: Targets, rows: Indices) -> Model:
    """The model of a fit to these rows, with the class weights taken out of any probabilities.

    The learner got them as part of its sample weights, so it could not do that itself.
    """
    if model._calibration is None or targets.class_weight is None:
        return model
    assert targets.classes is not None
    own = targets.classes.searchsorted(classifier_of(model).classes)
    factors = targets.class_factors(rows)[own]
    return replace(model, _calibration=model._calibration.unweighted(factors))


def calibrated(
    model: Model, problem: Multiclass, *, seed: int, settings: Settings, **weights: Any
) -> Model:
    """The model of a classification problem, with probabilities from refits of that problem.

    `weights` are the sample_weight and the class_weight, which the problem may hold as one.
    """
    targets = Targets.read(problem.y, len(problem.y), task=CLASSIFICATION, **weights)

    shape = (-1, *np.shape(model.b))

    def refitted(train: Indices, test: Indices, settings: Settings) -> Floats:
        refit, X = problem.without_rows(np.setdiff1d(np.arange(len(problem.y)), train)), problem.X
        X = X[test][:, train] if isinstance(problem.kernel, Precomputed) else X[test]
        return np.asarray(solved(refit, settings).decision_function(X))

    def held_out(folds: list[tuple[Indices, Indices]], settings: Settings) -> list[Floats]:
        if (together := held_out_pairs(problem, folds, settings)) is not None:
            return [together[test].reshape(shape) for _, test in folds]
        return [refitted(*fold, settings).reshape(shape) for fold in folds]

    found = out_of_fold(targets, default_folds(targets, seed), held_out, settings)
    return with_sigmoid_of(model, targets, *found)
