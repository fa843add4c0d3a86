"""One number for a fold, under scikit-learn's names. A larger score is always better."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError, warn
from margins._base.lazy import cached_property
from margins._model.conventions import sorted_scores
from margins._model.model import Model
from margins._selection.folds import Fold
from margins._selection.metrics import (
    ClassCounts,
    Moments,
    log_loss,
    mean,
    r_squared,
    ranking_score,
)
from margins._selection.predictors import common_codes, model_of, predictions, probabilities
from margins._selection.targets import (
    CLASSIFICATION,
    RANKING,
    REGRESSION,
    MultiLabel,
    Pairs,
    Targets,
)

OF_LABELS: dict[str, Callable[[ClassCounts], Any]] = {
    "accuracy": lambda counts: counts.accuracy,
    "balanced_accuracy": lambda counts: counts.balanced_accuracy,
    "matthews_corrcoef": lambda counts: counts.matthews,
    "f1": lambda counts: counts.f1[1],
    "precision": lambda counts: counts.precision[1],
    "recall": lambda counts: counts.recall[1],
    "f1_macro": lambda counts: counts.macro(counts.f1),
    "precision_macro": lambda counts: counts.macro(counts.precision),
    "recall_macro": lambda counts: counts.macro(counts.recall),
    "f1_micro": lambda counts: counts.pooled.f1[0],
    "f1_weighted": lambda counts: np.average(counts.f1, weights=counts.actual),
}
_OF_VALUES: dict[str, Callable[[Floats, Floats, Floats], float]] = {  # of y, errors and weights
    "r2": lambda y, e, w: r_squared(mean(e * e, w), Moments.of(y, w).variance),
    "neg_mean_absolute_error": lambda y, e, w: -mean(np.abs(e), w),
    "neg_mean_squared_error": lambda y, e, w: -mean(e * e, w),
    "neg_root_mean_squared_error": lambda y, e, w: -math.sqrt(mean(e * e, w)),
}
_OF_RANKS = ("roc_auc", "average_precision")
_TWO_CLASSES = ("f1", "precision", "recall", *_OF_RANKS)
_ONE_LABEL = ("f1", "precision", "recall", "balanced_accuracy", "matthews_corrcoef")
OF_POSITIVES = ("f1", "precision", "recall", "average_precision")
LOG_LOSS = "neg_log_loss"
NAMES = (*OF_LABELS, *_OF_RANKS, LOG_LOSS, *_OF_VALUES)
PINBALL, ORDERED_PAIRS = "neg_mean_pinball_loss", "ordered_pairs"
"""The names of the default scores of `Quantile` and of `Ranking`."""

# What scikit-learn calls the second argument of a metric that takes no predicted labels.
_TAKES_SCORES = ("y_score", "pred_decision")
_TAKES_PROBABILITIES = ("y_prob", "y_proba", "probas_pred")

# Both are shares of the error: the distance between a score and the perfect score.
_CLEAR_GAIN = 0.01
_C_PENALTY = 0.004  # times √C, so C = 16 must gain 1.2% on C = 1, and C = 1024 must gain 12%


@dataclass(frozen=True)
class Pinball:
    """The metric of quantile regression: the mean of max(τe, (τ − 1)e) over errors e, negated."""

    tau: float
    __name__ = PINBALL

    @staticmethod
    def of(predictor: Any) -> "Pinball | None":
        """The metric for a model that was trained to predict a quantile."""
        record = getattr(model_of(predictor), "training", None)
        return Pinball(record.settings["tau"]) if record and "tau" in record.settings else None

    def __call__(self, actual: Floats, predicted: Any, sample_weight: Any = None) -> float:
        errors = actual - predicted
        return -float(np.average(errors * (self.tau - (errors < 0)), weights=sample_weight))


def ordered_pairs(actual: Floats, differences: Floats, sample_weight: Any = None) -> float:
    """The metric of ranking: the share of pairs in the right order, with half for a tie."""
    return float(np.average(1 + np.sign(actual * differences), weights=sample_weight)) / 2


def task_of(scoring: Any) -> str | None:
    """The task that this `scoring` argument is for, if only one."""
    if scoring is None or callable(scoring):
        return None
    if (
        name := inputs.choice(scoring, "scoring", (*NAMES, PINBALL, ORDERED_PAIRS))
    ) == ORDERED_PAIRS:
        return RANKING
    return REGRESSION if name in (*_OF_VALUES, PINBALL) else CLASSIFICATION


def _second_argument(scoring: Any) -> str:
    with suppress(TypeError, ValueError, IndexError):
        return [*inspect.signature(scoring).parameters][1]
    return ""


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions of these targets, each row counting by its sample weight."""

    scoring: Any
    targets: Targets

    @staticmethod
    def checked(scoring: Any, targets: Targets, predictor: Any = None) -> "Scorer":
        """The scorer of a caller's `scoring`. None chooses one by the targets and the predictor."""
        classes = targets.classes
        if scoring == PINBALL:  # of a quantile at its own level, and else of the median
            return Scorer(Pinball.of(predictor) or Pinball(0.5), targets)
        if scoring in (None, ORDERED_PAIRS):
            if pinball := Pinball.of(predictor):
                return Scorer(pinball, targets)
            if isinstance(targets, Pairs):
                return Scorer(ordered_pairs, targets)
            if isinstance(targets, MultiLabel):
                return Scorer("f1_micro", targets)
            return Scorer("r2" if classes is None else "accuracy", targets)
        scorer = Scorer(scoring, targets)
        if isinstance(targets, MultiLabel) and scoring in _ONE_LABEL:
            raise InputError(
                f"scoring={scoring!r} is for rows that have one label each. For several, use "
                "'f1_micro', which pools the labels, or 'f1_macro', which weighs each alike."
            )
        if _second_argument(scoring) in _TAKES_PROBABILITIES:
            raise InputError(
                f"{scorer.name} takes probabilities, but a metric is given predictions or decision "
                f"values. Use a name such as {LOG_LOSS!r} or 'roc_auc'."
            )
        if (scoring in _TWO_CLASSES or scorer.ranks) and classes is not None and len(classes) != 2:
            raise InputError(
                f"scoring={scorer.name!r} needs two classes, but y has {len(classes)}. Use "
                "'f1_macro' or 'balanced_accuracy'."
            )
        if scorer.notes and classes is not None and classes.tolist()[0] == 1:
            warn(
                f"{scoring} takes the larger label, {classes[1]}, as the positive class, where "
                "scikit-learn takes 1. To score the label 1, pass y == 1."
            )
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
    def notes(self) -> tuple[str, ...]:
        """Which class is the positive one, where that matters and is not the label 1."""
        if self.scoring not in OF_POSITIVES or self.targets.classes is None:
            return ()
        positive = self.targets.classes.tolist()[1]
        return () if positive == 1 else (f"The positive class is {positive!r}, the larger label.",)

    @cached_property
    def ranks(self) -> bool:
        """Whether it reads decision values instead of predictions."""
        return self.scoring in _OF_RANKS or _second_argument(self.scoring) in _TAKES_SCORES

    def __call__(self, rows: Indices, answers: Any) -> float:
        """The score of the answers for these rows: as in `targets.values`, or decision values.

        The log loss also takes a row of probabilities for each.
        """
        score = self._score(rows, answers)
        if not math.isfinite(score):
            raise InputError(
                f"{self.name} is not defined on a test fold of {len(rows)} rows, as happens where "
                "they all have the same y. Use fewer folds, or another scoring."
            )
        return score

    def of_predictor(self, predictor: Any, X: Any, rows: Indices) -> float:
        """The score of a predictor on these rows, whose features are X."""
        if self.scoring == LOG_LOSS:
            return self._of_probabilities(*probabilities(predictor, X), rows)
        if self.ranks and (model := model_of(predictor)) and not hasattr(predictor, "classes_"):
            return self.of_decision(model, model.decision_function(X), rows)
        method = "decision_function" if self.ranks else "predict"
        outputs = self.targets.values.shape[1:]
        if isinstance(self.targets, MultiLabel) and (model := model_of(predictor)):
            outputs = np.shape(model.b)
        return self._of_answers(predictor, predictions(predictor, X, method, outputs), rows)

    def of_decision(self, model: Model, decision: Floats, rows: Indices) -> float:
        """The same for a model whose f is known at these rows."""
        if self.scoring == LOG_LOSS:
            return self._of_probabilities(model.classes, model._probabilities(decision), rows)
        answers = sorted_scores(model, decision) if self.ranks else model._predictions(decision)
        return self._of_answers(model, answers, rows)

    def of_pooled(self, fits: list[tuple[Model, Floats, Indices]]) -> list[float]:
        """The score of each (model, f, rows), less any loss from ranking all the rows together.

        Where w is nearly 0, each fit may rank its own rows well, though f differs more from fit to
        fit than from row to row. No sigmoid could then give probabilities that tell rows apart.
        """
        scored = [(rows, self._aligned(m, sorted_scores(m, f))) for m, f, rows in fits]
        if not scored:
            return []
        rows, f = (np.concatenate(part) for part in zip(*scored, strict=True))
        own = np.array([self(*each) for each in scored])
        return list(own - max(own.mean() - self(rows, f), 0.0))

    def _of_probabilities(self, classes: Any, p: Floats, rows: Indices) -> float:
        """A class that the predictor does not know has the probability 0."""
        if isinstance(self.targets, MultiLabel):
            return self(rows, self.targets.aligned(classes, p))
        assert self.targets.classes is not None
        both, places, given = common_codes(self.targets.classes, classes)
        spread = np.zeros((len(p), len(both)))
        spread[:, given] = p
        return self(rows, spread[:, places])

    def _aligned(self, predictor: Any, answers: Any) -> Any:
        if isinstance(self.targets, MultiLabel) and (model := model_of(predictor)):
            return self.targets.aligned(np.asarray(model.classes), answers)
        return answers

    def _of_answers(self, predictor: Any, answers: Any, rows: Indices) -> float:
        targets, answers = self.targets, self._aligned(predictor, answers)
        if (known := targets.classes) is None or self.ranks:
            return self(rows, targets.answers(rows, inputs.floats(answers, "the prediction")))
        if np.array_equal(getattr(model_of(predictor), "classes", ()), known):
            return self(rows, known.searchsorted(answers))
        # A label that y never has is a class of its own.
        classes, places, given = common_codes(known, answers)
        targets = replace(targets, classes=classes, values=places[targets.values])
        return Scorer.checked(self.scoring, targets)(rows, given)

    def constant(self, train: Indices, test: Indices) -> float:
        """The score of the best answer that ignores X: the commonest class, or the mean."""
        if self.scoring == LOG_LOSS and (classes := self.targets.classes) is not None:
            totals = np.bincount(
                self.targets.values[train], self.targets.weights[train], len(classes)
            )
            return self(test, np.broadcast_to(totals / totals.sum(), (len(test), len(classes))))
        tau = self.scoring.tau if isinstance(self.scoring, Pinball) else None
        shape = len(test), *self.targets.values.shape[1:]
        answer = Targets.constant if self.scoring == LOG_LOSS else type(self.targets).constant
        return self(test, np.full(shape, answer(self.targets, train, tau)))

    def baseline(self, folds: Iterable[tuple[Indices, Indices]]) -> float:
        """The mean of that score over the folds."""
        return float(np.mean([self.constant(*fold) for fold in folds]))

    def beats(self, score: float, other: float, tested: float = math.inf) -> bool:
        """Whether the score is better by enough to matter, and by more than luck on so many rows.

        A count of k errors varies by √k. Two models share most of theirs, so half of that is luck.
        """
        error = abs(self._perfect - score)
        luck = 0 if self.targets.classes is None else math.sqrt(error / tested) / 2
        return score - max(_CLEAR_GAIN * error, luck) > other

    def penalised(self, score: float, C: float) -> float:
        """The score, less a penalty on a large C, which takes longer to fit."""
        return score - _C_PENALTY * math.sqrt(C / self.targets.unit) * abs(self._perfect - score)

    def scorable(self, folds: list[Fold]) -> list[Fold]:
        """The folds on which the score is defined and depends on the predictions."""
        kept = [fold for fold in folds if self._is_informative(fold.test)]
        cause = f"have the same y in all their test rows, where {self.name} is not defined"
        if not kept:
            raise InputError(f"all the folds {cause}. Use fewer folds, or another scoring.")
        if len(kept) < len(folds):
            warn(
                f"{len(folds) - len(kept)} of {len(folds)} folds {cause}, and were left out of the "
                "score. Use fewer folds."
            )
        return kept

    def require_gain(self, folds: Iterable[tuple[Indices, Indices]]) -> None:
        """Refuse a caller's metric that prefers a constant answer to the right one."""
        if callable(self.scoring) and self._perfect < self.baseline(folds):
            raise InputError(
                f"{self.name} is a loss, but the search takes the highest score. Give a function "
                "that negates it, or a name such as 'neg_mean_squared_error'."
            )

    @cached_property
    def _perfect(self) -> float:
        return self(self.targets.used, self.targets.values[self.targets.used])

    def _is_informative(self, rows: Indices) -> bool:
        """Whether right answers score differently from wrong ones, as they do where y varies."""
        right, classes = self.targets.values[rows], self.targets.classes
        if isinstance(self.targets, MultiLabel):
            return math.isfinite(self._score(rows, right))
        if np.ptp(right) or not np.ptp(self.targets.values[self.targets.used]):
            return True
        wrong = right + self.targets.unit if classes is None else (right + 1) % len(classes)
        with warnings.catch_warnings(action="ignore"):
            return abs(self._score(rows, right) - self._score(rows, wrong)) > 0

    def _score(self, rows: Indices, answers: Any) -> float:
        classes, actual = self.targets.classes, self.targets.values[rows]
        weights = self.targets.weights[rows]
        if self.ranks and not np.ptp(actual):
            return math.nan
        if callable(self.scoring):
            pair = (
                (actual, answers)
                if classes is None or self.ranks
                else (classes[actual], classes[answers])
            )
            return float(self.scoring(*pair, **self._keywords(rows)))
        if self.ranks:
            return ranking_score(self.scoring, actual, answers, weights)
        if isinstance(self.targets, MultiLabel):
            return _of_label_sets(self.scoring, actual, answers, weights)
        if classes is None:
            return _OF_VALUES[self.scoring](actual, answers - actual, weights)
        if self.scoring == LOG_LOSS:
            given = (
                answers == actual if answers.ndim == 1 else answers[np.arange(len(rows)), actual]
            )
            return -log_loss(given, weights)
        return float(
            OF_LABELS[self.scoring](ClassCounts.of(actual, answers, weights, len(classes)))
        )

    def _keywords(self, rows: Indices) -> dict[str, Floats]:
        weights = self.targets.weights[rows]
        return {"sample_weight": weights} if np.ptp(weights) else {}


def _of_label_sets(name: str, actual: Any, answers: Any, weights: Floats) -> float:
    if name == LOG_LOSS:
        return -log_loss(np.where(actual, answers, 1.0 - answers), weights)
    if name == "accuracy":
        return mean((actual == answers).all(axis=1), weights)
    counts = ClassCounts.of_labels(actual, answers, weights)
    return float(OF_LABELS[name](counts)) if actual.any() else math.nan
