"""How well a model predicts rows whose answers are known."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, frozen
from margins._base.errors import InputError
from margins._base.formatting import aligned, printable
from margins._selection.metrics import ClassCounts, Moments, r_squared
from margins._selection.predictors import (
    common_codes,
    predictions_and_y,
    task_of_model,
    task_of_predictor,
)
from margins._selection.scoring import Pinball
from margins._selection.targets import REGRESSION

MOST_LABELS = 5000
"""The confusion matrix then takes 200 MB."""
_PRINTED_CLASSES = 30  # a wider confusion matrix cannot be read as text


@dataclass(frozen=True, eq=False, repr=False)
class ClassFigures:
    """A classifier's results. Each array follows the order of `classes`."""

    accuracy: float
    error: float
    balanced_accuracy: float
    """The mean recall of the classes that occur in y."""
    baseline: float
    """The accuracy of always answering the commonest class in y."""
    classes: Labels
    confusion: Indices
    """How many rows of the class of row i were given the class of column j."""
    precision: Floats
    recall: Floats
    f1: Floats

    def __repr__(self) -> str:
        counts, labels = self.confusion.sum(axis=1), self.classes.tolist()
        figures = np.char.mod("%.4f", np.column_stack([self.precision, self.recall, self.f1]))
        shown = len(labels) if len(labels) <= _PRINTED_CLASSES else 0
        rows = [
            ["class", "rows", "precision", "recall", "f1", *(f"as {c}" for c in labels[:shown])]
        ]
        for k, label in enumerate(labels):
            rows.append([label, counts[k], *figures[k], *self.confusion[k, :shown]])
        return printable(
            f"accuracy {self.accuracy:.2%} ({self.confusion.trace()} of {counts.sum()} rows), "
            f"error {self.error:.2%}\nalways answering {labels[counts.argmax()]} scores "
            f"{self.baseline:.2%}\n{aligned(rows)}"
        )


@dataclass(frozen=True, repr=False)
class RegressionFigures:
    """A regression's errors, in the units of y."""

    mae: float
    rmse: float
    r2: float
    """1 − (rmse/baseline)², or NaN where y is constant."""
    baseline: float
    """The root mean squared error of always answering the mean of y."""

    def __repr__(self) -> str:
        return printable(
            f"root mean squared error {self.rmse:.6g}, mean absolute error {self.mae:.6g}, "
            f"R² {self.r2:.4f}\nalways answering the mean has a root mean squared error of "
            f"{self.baseline:.6g}"
        )


@dataclass(frozen=True, repr=False)
class QuantileFigures(RegressionFigures):
    """The same for a quantile, which aims at no mean and so is judged by its own loss."""

    tau: float
    pinball: float
    """The mean of max(τe, (τ − 1)e) over the errors e."""
    pinball_baseline: float
    """That of always answering the quantile of y."""
    coverage: float
    """The share of y that is at or below the prediction. It should be near τ."""

    def __repr__(self) -> str:
        return printable(
            f"pinball loss {self.pinball:.6g} of the {self.tau:g} quantile; {self.coverage:.1%} of "
            f"the answers are at or below it\nalways answering that quantile of y has a pinball "
            f"loss of {self.pinball_baseline:.6g}"
        )


def evaluate(model: Any, X: Any, y: Any) -> ClassFigures | RegressionFigures:
    """The error, confusion matrix and per-class figures of a classifier, or a regression's errors.

    `model` is a solution, a model, or anything else with `predict`.
    """
    predicted, y = predictions_and_y(model, X, y)
    n = len(predicted)
    labels, codes = inputs.labels(y, n)
    if task_of_predictor(model, labels[codes], predicted) == REGRESSION:
        return _of_values(
            model, inputs.vector(y, "y", n), inputs.floats(predicted, "the prediction")
        )
    classes, actual, given = common_codes(labels[codes], predicted)
    if (k := len(classes)) > MOST_LABELS:
        raise InputError(
            f"y and the predictions have {k:,} labels, and the limit is {MOST_LABELS:,}. Check "
            "that y holds this classifier's labels."
        )
    counts = ClassCounts.of(actual, given, np.ones(n), k)
    return ClassFigures(
        accuracy=counts.accuracy,
        error=float(np.mean(actual != given)),
        balanced_accuracy=counts.balanced_accuracy,
        baseline=float(counts.actual.max() / n),
        classes=frozen(classes),
        confusion=frozen(np.bincount(actual * k + given, minlength=k * k).reshape(k, k)),
        precision=frozen(counts.precision),
        recall=frozen(counts.recall),
        f1=frozen(counts.f1),
    )


def _of_values(model: Any, y: Floats, predicted: Floats) -> RegressionFigures:
    mae, mse = float(np.abs(y - predicted).mean()), float(np.square(y - predicted).mean())
    variance = Moments.of(y, np.ones(len(y))).variance
    figures = mae, math.sqrt(mse), r_squared(mse, variance), math.sqrt(variance)
    if not (metric := Pinball.of(model)):
        return RegressionFigures(*figures)
    constant = np.quantile(y, metric.tau, method="inverted_cdf")
    losses = -metric(y, predicted), -metric(y, constant)
    return QuantileFigures(*figures, metric.tau, *losses, float(np.mean(y <= predicted)))


def error_rate(model: Any, X: Any, y: Any) -> float:
    """The share of rows whose label is not the one that `model.predict` gives."""
    if task_of_model(model) == REGRESSION:
        raise InputError("a regression predicts quantities, not labels. Use evaluate for it.")
    predicted, y = predictions_and_y(model, X, y)
    labels, codes = inputs.labels(y, len(predicted))
    _, actual, given = common_codes(labels[codes], predicted)
    return float(np.mean(actual != given))
