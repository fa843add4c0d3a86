"""Whether the parts of a saved model fit together, so that it can predict."""

import math
from typing import Any

from margins._base.inputs import MOST_FEATURES
from margins._model.calibration import EVEN, Classifier
from margins._model.functions import Ball, Expansion, Function, Hyperplane
from margins._model.rules import (
    EachLabel,
    Inside,
    Largest,
    RankedVote,
    Rule,
    Sign,
    Thresholds,
    Value,
    Vote,
)
from margins._model.storage.values import expect


def check(parts: dict[str, Any]) -> None:
    """Raise a `DamageError` at the first misfit among the fields of a `Model`."""
    function, rule = parts["_function"], parts["_rule"]
    shape = outputs(function)
    expect(
        isinstance(rule, Value) or shape == _inputs(rule),
        "the rule does not fit the decision functions",
    )
    width = function.width
    expect(1 <= width <= MOST_FEATURES, "the number of features is out of range")
    if preprocessing := parts.get("_preprocessing"):
        expect(preprocessing.features == width, "the preprocessing gives other features")
        expect(all(map(_distinct, preprocessing.categories)), "a category occurs twice")
        expect(all(_distinct(v.words) for v in preprocessing.vocabularies), "a word occurs twice")
        width = preprocessing.width
    if (columns := parts.get("columns")) is not None:
        expect(len(columns) == width and _distinct(columns), "the column names do not fit")
    if calibration := parts.get("_calibration"):
        fits = isinstance(rule, Classifier) and calibration.slope.shape == shape
        fits = fits and (calibration.threshold == EVEN or len(rule.classes) == 2)
        fits = fits and len(calibration.class_weights) in (0, len(rule.classes))
        fits = fits and (isinstance(rule, Largest) or not calibration.softmax)
        expect(fits, "the calibration does not fit the decision functions")
    if held_out := parts.get("_held_out"):
        fits = isinstance(rule, Value | Inside) and held_out.values.shape[1:] == shape
        expect(fits, "the held-out quantiles do not fit the decision functions")
    expect(parts.get("compression_error", 0) >= 0, "the compression error is negative")
    expect(parts.get("_first_index", 1) in (0, 1), "the first index is neither 0 nor 1")


def _distinct(names: tuple[str, ...]) -> bool:
    return len(set(names)) == len(names)


def outputs(function: Function) -> tuple[int, ...]:
    """The shape of f(x) for one row."""
    if isinstance(function, Ball):
        expect(outputs(function.affine) == (), "a ball has several decision functions")
        return ()
    if isinstance(function, Hyperplane):
        weights, terms = function.w, len(function.w)
    elif isinstance(function, Expansion):
        expect(function.vectors.ndim == 2, "the support vectors are not a matrix")
        weights, terms = function.coefficients, function.vectors.shape[0]
    else:
        support = function.support
        inside = support.ndim == 1 and ((support >= 0) & (support < function.width)).all()
        expect(inside, "a support vector is not among the training rows")
        weights, terms = function.coefficients, len(support)
    fits = function.b.ndim <= 1 and weights.shape == (terms, *function.b.shape)
    expect(fits, "the weights have the wrong shape")
    return tuple(function.b.shape)


def _inputs(rule: Rule) -> tuple[int, ...]:
    """The shape of f(x) that the rule reads."""
    if isinstance(rule, RankedVote):
        places = list(range(len(rule.classes)))
        expect(sorted(rule.order.tolist()) == places, "the order is not one of the classes")
    if isinstance(rule, Vote):
        return (math.comb(len(rule.classes), 2),)
    if isinstance(rule, Largest | EachLabel):
        return (len(rule.classes),)
    if isinstance(rule, Thresholds):
        expect(rule.thresholds.shape == (len(rule.classes) - 1,), "the thresholds do not fit")
    expect(not isinstance(rule, Sign) or len(rule.classes) == 2, "a sign needs two classes")
    expect(not isinstance(rule, Inside) or rule.tolerance >= 0, "the tolerance is negative")
    return ()
