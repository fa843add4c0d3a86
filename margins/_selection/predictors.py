"""Asking any predictor, ours or another library's, for its answers."""

from typing import Any, NamedTuple

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels
from margins._base.errors import InputError
from margins._distributed.blocks import is_collection
from margins._distributed.gathering import gathered
from margins._learners.multiclass import MulticlassSolution
from margins._model.conventions import class_scores, is_multi_label, is_region
from margins._model.model import Model
from margins._model.raw_rows import has_probabilities
from margins._model.rules import EachLabel, Value
from margins._selection.targets import CLASSIFICATION, MULTI_LABEL, REGRESSION, guessed_task
from margins._solution import Solution
from margins._tables.sources import with_named_columns


def predictions(predictor: Any, X: Any, method: str = "predict", outputs: Any = ()) -> Labels:
    """What the predictor's method gives for each row of X: an array of the shape `outputs`."""
    source = predictor if hasattr(predictor, method) else getattr(predictor, "model", None)
    if not hasattr(source, method):
        raise InputError(
            f"{predictor!r} has no {method} method. Give a solution (call solve() on a problem), "
            "a model, or a fitted estimator."
        )
    X = with_named_columns(X) if hasattr(X, "read_next_batch") else X  # it can be read only once
    found, name, n = getattr(source, method)(X), f"the result of {method}", row_count(X)
    if outputs and np.shape(found) != (n, *outputs):
        raise InputError(f"{name} has shape {np.shape(found)}, but y has {outputs[0]} columns.")
    return np.asarray(found) if outputs else inputs.per_row(found, name, n)


def probabilities(predictor: Any, X: Any) -> tuple[Labels, Floats]:
    """The predictor's classes, and the probability of each for each row of X."""
    source = predictor if hasattr(predictor, "classes_") else model_of(predictor) or predictor
    classes = getattr(source, "classes_", getattr(source, "classes", None))
    if classes is None or not hasattr(source, "predict_proba"):
        raise InputError(
            f"{predictor!r} gives no probabilities of classes. Use Logistic, train with "
            "probability=True, or choose another scoring."
        )
    found = predictions(source, X, "predict_proba", (len(classes),))
    return np.asarray(classes), inputs.floats(found, "the result of predict_proba")


class Answers(NamedTuple):
    """What a predictor says of some rows. A part that it does not give is None."""

    predicted: Labels
    classes: Labels | None = None
    scores: Floats | None = None
    """f, positive for the last of two classes. With several labels in a row, a column for each."""
    probabilities: Floats | None = None
    """A column for each of `classes`."""

    @staticmethod
    def of_decision(model: Model, f: Floats) -> "Answers":
        """Those of a model whose f is known."""
        if is_region(model):  # the unusual rows are the ones to find
            return Answers(model._predictions(f), np.array([1, -1]), -f)
        p = model._probabilities(f) if has_probabilities(model) else None
        two = model.classes is not None and (len(model.classes) == 2 or is_multi_label(model))
        scores = class_scores(model, f) if two else None
        return Answers(model._predictions(f), model.classes, scores, p)


def answers_and_y(predictor: Any, X: Any, y: Any, *, scored: bool) -> tuple[Answers, Any]:
    """The answers and y in memory, row for row. Our own models leave X in its partitions.

    Unless they are to be `scored`, another library's predictor is asked only for predictions.
    """
    own = isinstance(predictor, Model | Solution | MulticlassSolution)
    if (model := model_of(predictor)) and (own or not hasattr(predictor, "predict")):
        X, y = (X, y) if is_collection(X) else gathered(X, y)
        decision, y = gathered(model.decision_function(X), y)
        return Answers.of_decision(model, decision), y
    X, y = gathered(X, y)
    X = with_named_columns(X) if hasattr(X, "read_next_batch") else X
    classes: Any = getattr(predictor, "classes_", None)
    if np.ndim(classes) != 1 or not scored:
        return Answers(predictions(predictor, X)), y
    several = getattr(predictor, "multilabel_", False)  # as scikit-learn's one against the rest
    outputs = np.shape(classes) if several else ()
    found = Answers(predictions(predictor, X, "predict", outputs), np.asarray(classes))
    if hasattr(predictor, "predict_proba"):
        found = found._replace(probabilities=probabilities(predictor, X)[1])
    if hasattr(predictor, "decision_function") and (several or np.size(classes) == 2):
        found = found._replace(scores=predictions(predictor, X, "decision_function", outputs))
    return found, y


def model_of(predictor: Any) -> Model | None:
    """The model of a solution, of a search or of one of our estimators."""
    found = (predictor, getattr(predictor, "model", None), getattr(predictor, "model_", None))
    return next((model for model in found if isinstance(model, Model)), None)


def row_count(X: Any) -> int:
    """The number of rows, whatever they hold."""
    X = with_named_columns(X)
    if not (shape := X.shape if hasattr(X, "shape") else inputs.as_array(X, "X").shape):
        raise InputError(f"X is {X!r}, which has no rows. Give an array, a list or a data frame.")
    return int(shape[0])


def task_of_model(predictor: Any) -> str | None:
    """What one of our own predictors is for."""
    if (model := model_of(predictor)) is None:
        return None
    return {Value: REGRESSION, EachLabel: MULTI_LABEL}.get(type(model._rule), CLASSIFICATION)


def task_of_predictor(predictor: Any, y: Labels, predicted: Labels) -> str:
    """What the predictor says that it is, or else what its answers and y look like."""
    if task := task_of_model(predictor):
        return task
    if hasattr(predictor, "classes_") or (np.isin(predicted, y).all() and y.dtype.kind != "f"):
        return CLASSIFICATION
    labels, codes = inputs.labels(np.concatenate([y, predicted]), len(y) + len(predicted))
    return guessed_task(labels, np.bincount(codes))[0]


def common_codes(actual: Labels, predicted: Labels) -> tuple[Labels, Indices, Indices]:
    """The labels that occur in either, and the position among them of each entry of both."""
    parts = [inputs.labels(part, len(part)) for part in (actual, predicted)]
    (known, known_codes), (given, given_codes) = parts
    if (known.dtype.kind in "biuf") != (given.dtype.kind in "biuf"):
        raise InputError(
            f"y has labels such as {known.tolist()[0]!r}, but the model predicts labels such as "
            f"{given.tolist()[0]!r}. Give y in the type that the model was trained on."
        )
    classes = np.union1d(known, given)
    return (
        classes,
        classes.searchsorted(known)[known_codes],
        classes.searchsorted(given)[given_codes],
    )
