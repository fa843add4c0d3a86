"""The figures that predictions are judged by, with the values of `sklearn.metrics`.

A search scores hundreds of fits. scikit-learn's input checks take 0.5 to 3 ms for each, which is
longer than a small fit, so these come straight from sums.
"""

import functools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Mask


def _ratio(part: Any, whole: Any) -> Floats:
    """part / whole, and 0 where there was nothing to count."""
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0))


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """For each class, the weight of its rows, of the rows given its label, and of both."""

    actual: Floats
    predicted: Floats
    right: Floats

    @staticmethod
    def of(actual: Indices, predicted: Indices, weights: Floats, k: int) -> "ClassCounts":
        parts = (actual, weights), (predicted, weights), (actual, weights * (actual == predicted))
        return ClassCounts(
            *(np.bincount(codes, counted, k).astype(np.float64) for codes, counted in parts)
        )

    @staticmethod
    def of_labels(actual: Any, predicted: Any, weights: Floats) -> "ClassCounts":
        """Of 0/1 matrices, with a column for each label."""
        return ClassCounts(weights @ actual, weights @ predicted, weights @ (actual * predicted))

    @property
    def pooled(self) -> "ClassCounts":
        """Those of all the classes or labels as one, which give the micro averages."""
        return ClassCounts(*(part.sum(keepdims=True) for part in vars(self).values()))

    @property
    def accuracy(self) -> float:
        return float(self.right.sum() / self.actual.sum())

    @property
    def precision(self) -> Floats:
        return _ratio(self.right, self.predicted)

    @property
    def recall(self) -> Floats:
        return _ratio(self.right, self.actual)

    @property
    def f1(self) -> Floats:
        return _ratio(2 * self.right, self.actual + self.predicted)

    @property
    def balanced_accuracy(self) -> float:
        return float(self.recall[self.actual > 0].mean())

    @property
    def matthews(self) -> float:
        """The correlation between the actual and the predicted class."""
        actual, predicted = self.actual / self.actual.sum(), self.predicted / self.predicted.sum()
        variances = max((1 - actual @ actual) * (1 - predicted @ predicted), 0.0)
        return float(_ratio(self.accuracy - actual @ predicted, np.sqrt(variances)))

    def macro(self, figures: Floats) -> float:
        """The plain mean over the classes that occur or were predicted."""
        met = self.actual + self.predicted > 0
        return float(figures[met].mean()) if met.any() else math.nan


@dataclass(frozen=True)
class Moments:
    """The total weight, the mean and the variance of some values. Those of partitions add up."""

    weight: float = 0.0
    mean: Any = 0.0
    variance: float = 0.0
    """With several outputs, the mean of theirs."""

    @staticmethod
    def of(values: Floats, weights: Floats) -> "Moments":
        moved = values - values[0]  # so that equal values have a variance of exactly 0
        shift = weights @ moved / weights.sum()
        return Moments(weights.sum(), values[0] + shift, mean(np.square(moved - shift), weights))

    def __add__(self, other: "Moments") -> "Moments":
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight or 1)
        variance = (1 - share) * (self.variance + share * apart**2) + share * other.variance
        return Moments(weight, self.mean + share * apart, variance)

    @property
    def unit(self) -> float:
        """The standard deviation, or 1 if there is none."""
        return math.sqrt(self.variance) or 1.0


def mean(values: Floats, weights: Floats) -> float:
    """The weighted mean over the rows, and then over any several outputs."""
    return float(np.mean(weights @ values) / weights.sum())


def log_loss(given: Floats, weights: Floats) -> float:
    """The mean of −log p over the probabilities given to the actual classes. It stays finite."""
    return -mean(np.log(np.maximum(given, np.finfo(float).eps, dtype=float)), weights)


def commonest_labels(shares: Floats) -> Mask:
    """The baseline's answer where a row may have several: the commonest, and any that most have."""
    return np.asarray((shares > 0.5) | (np.arange(len(shares)) == shares.argmax()))


def ranking_score(name: str, actual: Any, scores: Floats, weights: Floats) -> float:
    """roc_auc or average_precision, and with several columns the mean of those that have one."""
    from sklearn import metrics

    metric, n = getattr(metrics, f"{name}_score"), len(actual)
    columns = zip(actual.reshape(n, -1).T * 1, scores.reshape(n, -1).T, strict=True)
    found = [metric(y, f, sample_weight=weights) for y, f in columns if np.ptp(y)]
    return float(np.mean(found)) if found else math.nan


def r_squared(squared_error: float, variance: float) -> float:
    """The share of the variance that is explained; NaN where there is none to explain."""
    return 1 - squared_error / variance if variance else math.nan


def total(parts: Iterable[Any]) -> Any:
    """The sum of the figures of one or more partitions."""
    return functools.reduce(operator.add, parts)
