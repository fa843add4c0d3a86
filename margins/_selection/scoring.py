"""One number for a fold, under scikit-learn's names. A larger score is always better."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._selection.folds import Fold
from margins._selection.metrics import Misses, Tally
from margins._selection.targets import CLASSIFICATION, REGRESSION, Targets

_OF_LABELS: dict[str, Callable[[Tally], Any]] = {
    "accuracy": lambda tally: tally.accuracy,
    "balanced_accuracy": lambda tally: tally.balanced_accuracy,
    "matthews_corrcoef": lambda tally: tally.matthews,
    "f1": lambda tally: tally.f1[1],
    "precision": lambda tally: tally.precision[1],
    "recall": lambda tally: tally.recall[1],
    "f1_macro": lambda tally: tally.macro(tally.f1),
    "precision_macro": lambda tally: tally.macro(tally.precision),
    "recall_macro": lambda tally: tally.macro(tally.recall),
    "f1_weighted": lambda tally: np.average(tally.f1, weights=tally.actual),
}
_OF_VALUES: dict[str, Callable[[Misses], float]] = {
    "r2": lambda misses: misses.r2,
    "neg_mean_absolute_error": lambda misses: -misses.mae,
    "neg_mean_squared_error": lambda misses: -misses.mse,
    "neg_root_mean_squared_error": lambda misses: -math.sqrt(misses.mse),
}
_OF_RANKS = ("roc_auc", "average_precision")
_TWO_CLASSES = ("f1", "precision", "recall", *_OF_RANKS)
NAMES = (*_OF_LABELS, *_OF_RANKS, *_OF_VALUES)


def task_of(scoring: Any) -> str | None:
    """The task that this `scoring` argument is for, if only one."""
    if scoring is None or callable(scoring):
        return None
    name = inputs.choice(scoring, "scoring", NAMES)
    return REGRESSION if name in _OF_VALUES else CLASSIFICATION


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions of these targets, each row counting by its sample weight."""

    scoring: Any
    targets: Targets

    @staticmethod
    def checked(scoring: Any, targets: Targets) -> "Scorer":
        classes = targets.classes
        if scoring is None:
            return Scorer("r2" if classes is None else "accuracy", targets)
        if scoring in _TWO_CLASSES and classes is not None and len(classes) != 2:
            raise InputError(
                f"scoring={scoring!r} needs two classes, but y has {len(classes)}. Use 'f1_macro' "
                "or 'balanced_accuracy'."
            )
        scorer = Scorer(scoring, targets)
        if callable(scoring):
            try:
                inspect.signature(scoring).bind(None, None, **scorer._keywords(targets.used))
            except TypeError as error:
                raise InputError(
                    f"scoring cannot be called with the actual and the predicted y ({error}). Give "
                    "a name, or a metric such as sklearn.metrics.cohen_kappa_score. With weights "
                    "it must take sample_weight too."
                ) from None
        return scorer

    @property
    def name(self) -> str:
        return str(getattr(self.scoring, "__name__", self.scoring))

    @property
    def ranks(self) -> bool:
        """Whether it reads decision values instead of predictions."""
        return self.scoring in _OF_RANKS

    def __call__(self, rows: Indices, answers: Any) -> float:
        """The score of the answers for these rows: as in `targets.values`, or decision values."""
        score = self._score(rows, answers)
        if not math.isfinite(score):
            raise InputError(
                f"{self.name} is not defined on a test fold of {len(rows)} rows, as happens where "
                "they all have the same y. Use fewer folds, or another scoring."
            )
        return score

    def baseline(self, folds: list[Fold]) -> float:
        """The mean score of always giving the training rows' commonest class, or their mean."""
        answers = (np.full(len(fold.test), self.targets.constant(fold.train)) for fold in folds)
        return float(np.mean([self(fold.test, a) for fold, a in zip(folds, answers, strict=True)]))

    def require_gain(self, folds: list[Fold], baseline: float) -> None:
        """Refuse a caller's metric that prefers a constant answer to the right one."""
        if not callable(self.scoring):
            return
        perfect = np.mean([self(test, self.targets.values[test]) for _, test in folds])
        if perfect < baseline:
            raise InputError(
                f"{self.name} is a loss, but the search takes the highest score. Give a function "
                "that negates it, or a name such as 'neg_mean_squared_error'."
            )

    def _score(self, rows: Indices, answers: Any) -> float:
        classes, actual = self.targets.classes, self.targets.values[rows]
        weights = self.targets.weights[rows]
        if callable(self.scoring):
            pair = (actual, answers) if classes is None else (classes[actual], classes[answers])
            return float(self.scoring(*pair, **self._keywords(rows)))
        if classes is None:
            return _OF_VALUES[self.scoring](Misses.of(actual, answers, weights))
        if not self.ranks:
            return float(_OF_LABELS[self.scoring](Tally.of(actual, answers, weights, len(classes))))
        from sklearn import metrics

        metric = getattr(metrics, f"{self.scoring}_score")
        return float(metric(actual, answers, sample_weight=weights)) if np.ptp(actual) else math.nan

    def _keywords(self, rows: Indices) -> dict[str, Floats]:
        weights = self.targets.weights[rows]
        return {"sample_weight": weights} if np.ptp(weights) else {}
