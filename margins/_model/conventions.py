"""A model under scikit-learn's conventions: its scale of f, its ties, and its class scores."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Labels, frozen, nudged
from margins._model.export import graph, predictions
from margins._model.functions import Hyperplane
from margins._model.model import Model
from margins._model.rules import (
    EachLabel,
    Inside,
    Largest,
    RankedVote,
    Sign,
    Thresholds,
    Value,
    Vote,
)


def rescaled(model: Model, factors: Floats) -> Model:
    """With each decision function times its factor, and the same probabilities."""
    function: Any = model._function
    if (factors == 1).all():
        return model
    name = "w" if isinstance(function, Hyperplane) else "coefficients"
    factors = factors.reshape(function.b.shape)
    weights, b = getattr(function, name) * factors, np.asarray(function.b * factors)
    weights = frozen(weights.tocsr() if sparse.issparse(weights) else weights)
    calibration = model._calibration
    calibration = calibration and replace(calibration, slope=calibration.slope / factors)
    function = replace(function, b=b, **{name: weights})
    return replace(model, _function=function, _calibration=calibration)


def with_thin_boundary(model: Model) -> Model:
    """A one-class model with its tolerance moved into b, so that f ≥ 0 means inside."""
    function: Any = model._function
    assert isinstance(model._rule, Inside)
    b = np.asarray(function.b + model._rule.tolerance)
    return replace(model, _function=replace(function, b=b), _rule=Inside(0.0))


def with_libsvm_ties(model: Model) -> Model:
    """f = 0 votes for the later class of a pair, and a tied vote goes to the first class."""
    function: Any = model._function
    rule = model._rule
    if isinstance(rule, Vote):
        rule = RankedVote(rule.classes, np.arange(len(rule.classes)))
    return replace(model, _function=replace(function, b=nudged(function.b, 1)), _rule=rule)


def with_broken_ties(model: Model) -> Model:
    """A tied vote goes to the class with the largest summed decision value."""
    rule = model._rule
    return replace(model, _rule=Vote(rule.classes)) if isinstance(rule, Vote) else model


def relabelled(model: Model, classes: Labels) -> Model:
    """The model with these labels. One that had none predicts by the sign of f, or its largest."""
    rule: Any = model._rule
    if model.classes is not None:
        return replace(model, _rule=replace(rule, classes=classes))
    return replace(model, _rule=Largest(classes) if np.size(model.b) > 1 else Sign(classes))


def class_scores(model: Model, decision: Floats) -> Floats:
    """scikit-learn's scores: f for two classes, else each class's votes plus a tie-breaker."""
    if isinstance(model._rule, EachLabel):
        return decision
    if model.classes is not None and len(model.classes) == 2 and decision.ndim == 2:
        return np.asarray(decision[:, -1] - (decision[:, 0] if decision.shape[1] == 2 else 0))
    if not isinstance(model._rule, Vote):
        return decision
    votes, sums = model._rule.tally(decision)
    return np.asarray(votes + sums / (3 * (np.abs(sums) + 1)))


def sorted_scores(model: Model, decision: Floats) -> Floats:
    """`class_scores` for the classes in increasing order, whatever order the model has them in.

    With two classes they are positive for the larger, as scikit-learn's metrics take them to be.
    """
    scores, classes = class_scores(model, decision), model.classes
    if classes is None or isinstance(model._rule, EachLabel):
        return scores
    if len(classes) > 2 and scores.ndim == 1:  # a level's place on one scale
        return scores
    if isinstance(model._rule, Thresholds):
        scores = scores - model._rule.thresholds[0]
    order = np.argsort(classes)
    return np.asarray(scores[:, order] if scores.ndim == 2 else -scores if order[0] else scores)


def sigmoids(model: Model) -> tuple[Floats, Floats] | None:
    """LIBSVM's probA and probB, where the model has probabilities."""
    if (calibration := model._calibration) is None:
        return None
    return -np.ravel(calibration.slope), np.ravel(calibration.offset).copy()


def is_region(model: Model) -> bool:
    """Whether it predicts +1 inside and −1 outside."""
    return isinstance(model._rule, Inside)


def is_multi_label(model: Model) -> bool:
    """Whether it predicts 0 or 1 for each of its `classes`."""
    return isinstance(model._rule, EachLabel)


def width(model: Model) -> int:
    """The number of columns in a row, before any preprocessing."""
    return model._width


def onnx_outputs(
    model: Model, rows: graph.Tensor, precision: int
) -> tuple[dict[str, graph.Tensor], Labels | None]:
    """The outputs of a model that has no preprocessing, and the labels that it may predict.

    Among them are the `class_scores`, where two classes have −f and f.
    """
    rule = model._rule
    found = predictions.outputs(rows, model._function, rule, model._calibration, precision)
    if isinstance(rule, Value):
        return found, None
    f = found["decision"].cast().then("Reshape", np.array([-1, np.size(model.b)], np.int64))
    if isinstance(rule, Vote):
        votes, sums = predictions.tally(f, len(rule.classes))
        f = votes + sums / (3 * (sums.then("Abs") + 1))
    elif isinstance(rule, Sign):
        f = (f * -1).beside(f)
    elif isinstance(rule, Thresholds):  # how far f lies within the interval of each level
        low, high = np.append(-np.inf, rule.thresholds), np.append(rule.thresholds, np.inf)
        f = (f - low).then("Min", high - f)
    return {**found, "class_scores": f}, predictions.label_tensor(rule)


def hyperplanes(W: Floats, b: Floats, classes: Labels | None) -> Model:
    """The linear model with a row of W for each function."""
    if len(W) > 1:
        assert classes is not None
        return Model(Hyperplane(frozen(W.T.copy()), frozen(b.copy())), Largest(classes))
    function = Hyperplane(frozen(W[0].copy()), np.array(b[0]))
    return Model(function, Value() if classes is None else Sign(classes))
