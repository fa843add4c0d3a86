"""Predicting a file's rows and scoring them against its answers. Scores of partitions add up."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError, MarginsWarning, Report, warn
from margins._base.formatting import listed
from margins._cli.data import Rows, label_text, note
from margins._model.conventions import is_multi_label, is_region
from margins._model.model import Model
from margins._selection.metrics import ClassCounts, Moments, r_squared, total
from margins._selection.predictors import task_of_model
from margins._selection.scoring import Pinball, Scorer, task_of
from margins._selection.targets import CLASSIFICATION, REGRESSION, MultiLabel, Targets
from margins._tables.label_sets import LabelSets

NO_BETTER = "the model does no better than the baseline, a constant answer."

_CLEAR_GAIN = 1.01  # of the baseline's loss over the model's

Lines = Callable[[Rows, Any, Floats], str]
"""(rows, their predictions, their decision values) → what to print"""


@dataclass(frozen=True)
class Score:
    """Sums over the rows that have an answer."""

    rows: int
    labels: Counter[Any] = field(default_factory=Counter)
    hits: Counter[Any] = field(default_factory=Counter)
    """For each label among the answers, the rows that have it, and those of them that got it."""
    values: Moments = field(default_factory=Moments)
    loss: float = 0.0
    """The squared error, or a quantile's pinball loss; NaN if an answer is no number."""
    constant_loss: float = 0.0
    """The pinball loss of always answering `constant`."""
    covered: int = 0
    """The answers that are at or below the predicted quantile."""
    tags: Any = 0
    """With several labels in a row: how many the rows have, were given, and both."""
    flagged: Any = 0
    """For a novelty model and no answers: the rows that are unusual, and all the rows."""

    @staticmethod
    def of(model: Model, actual: Any, predicted: Any, constant: float = 0.0) -> "Score":
        if actual is None:
            return Score(0, flagged=np.array([np.sum(predicted < 0), len(predicted)]))
        labelled = np.ones(len(predicted), bool) & (actual == actual)
        actual, predicted, n = actual[labelled], predicted[labelled], int(labelled.sum())
        if is_multi_label(model):
            has = _label_sets(model, actual).matrix if n else predicted
            right = has[:, : predicted.shape[1]] * predicted
            return Score(n, tags=np.array([has.sum(), predicted.sum(), right.sum()]))
        if not n or task_of_model(model) != REGRESSION:
            pairs = Counter(zip(actual.tolist(), predicted.tolist(), strict=True))
            hits = {a: count for (a, b), count in pairs.items() if label_text(a) == label_text(b)}
            return Score(n, Counter(actual.tolist()), Counter(hits))
        if actual.dtype.kind not in "biuf":
            return Score(n, loss=np.nan)
        actual = actual.astype(float)
        if metric := Pinball.of(model):
            loss, baseline = -n * metric(actual, predicted), -n * metric(actual, constant)
            return Score(n, loss=loss, constant_loss=baseline, covered=np.sum(actual <= predicted))
        loss = np.square(actual - predicted).sum()
        return Score(n, values=Moments.of(actual, np.ones(n)), loss=loss)

    def __add__(self, other: "Score") -> "Score":
        return Score(**{name: own + getattr(other, name) for name, own in vars(self).items()})

    def line(self, model: Model) -> str:
        """The score in words."""
        if np.ndim(self.flagged):
            unusual, n = self.flagged
            return f"rows flagged as unusual: {unusual / n:.2%} ({unusual} of {n})"
        if not (n := self.rows):
            return "no row has an answer to score against"
        if is_multi_label(model):
            counts = ClassCounts(*self.tags[:, None])
            shares = f"precision {counts.precision[0]:.4f}, recall {counts.recall[0]:.4f}"
            return f"f1_micro {counts.f1[0]:.4f} ({shares})"
        if np.isnan(loss := self.loss / n):
            return "the answers are not all numbers, so there is no score"
        if Pinball.of(model):
            below = f"{self.covered / n:.1%} of the answers are at or below it"
            return f"pinball loss {loss:.6g} of the quantile; {below}"
        if task_of_model(model) == REGRESSION:
            r2 = r_squared(loss, self.values.variance)
            return f"root mean squared error {np.sqrt(loss):.6g}, R² {r2:.4f}"
        if (classes := np.array([-1, 1]) if is_region(model) else model.classes) is not None:
            known = list(map(label_text, classes.tolist()))
            if unknown := sorted(set(map(label_text, self.labels)) - set(known)):
                warn(
                    f"the labels {listed(list(map(repr, unknown)))} are not among the model's, "
                    f"{listed(list(map(repr, known)))}, so their rows count as errors."
                )
        return f"accuracy {self.hits.total() / n:.2%} ({self.hits.total()} of {n})"


def _label_sets(model: Model, y: Any) -> LabelSets:
    sets = LabelSets.of(y, sure=True)
    assert sets is not None
    return sets.among(np.asarray(model.classes))


def predict_and_score(model: Model, rows: Rows, lines: Lines | None = None) -> str | None:
    """Print any lines for the rows, and give their score in words if they have answers."""
    scores = []
    for text, score in rows.each(partial(_answered, model, lines), large_results=bool(lines)):
        sys.stdout.write(text)
        scores += [score] if score else []
    return total(scores).line(model) if scores else None


def _answered(model: Model, lines: Lines | None, rows: Rows, report: Report) -> tuple[str, Any]:
    predicted = model._predictions(decision := model._decision(rows.X, report))
    text = lines(rows, predicted, decision) if lines else ""
    scored = is_region(model) if rows.y is None else predicted.ndim == 1 or is_multi_label(model)
    return text, Score.of(model, rows.y, predicted) if scored else None


def report_training(model: Model, rows: Rows, class_weight: Any) -> bool:
    """Give the training score, and say whether it clearly beats the best constant answer.

    They are compared by the loss that the model was asked to make small.
    """
    metric = Pinball.of(model)
    # Partitions give their sample's quantile, as that of all the rows would take further passes.
    constant = np.quantile(rows.y, metric.tau, method="inverted_cdf") if metric else 0.0
    score = total(rows.each(partial(_training_score, model, constant)))
    note(f"training {score.line(model)}")
    if score.labels:
        labels = np.array(sorted(score.labels), object)
        counts, hits = (np.array([each[k] for k in labels]) for each in (score.labels, score.hits))
        share = counts.max() / score.rows
        note(f"baseline: always answering {label_text(labels[counts.argmax()])} scores {share:.2%}")
        weights = inputs.class_factors(class_weight, labels, np.arange(len(labels)), counts)
        loss, baseline = weights @ (counts - hits), weights @ counts - (weights * counts).max()
    else:
        loss = score.loss
        baseline = score.constant_loss if metric else score.rows * score.values.variance
    return not 0 < baseline <= _CLEAR_GAIN * loss


def _training_score(model: Model, constant: float, rows: Rows, _: Report) -> Score:
    decision = model._decision(rows.X, report=lambda _: None)  # training has warned of any gaps
    return Score.of(model, rows.y, model._predictions(decision), constant)


def changes(old: Model, new: Model, rows: Rows) -> str:
    """In words, how the predictions of the training rows differ between two models."""

    def differences(part: Rows, report: Report) -> Floats:
        # What there was to report about these rows has been said in training.
        a, b = (m._predictions(m._decision(part.X, lambda *_: None)) for m in (old, new))
        return np.asarray(np.abs(a - b) if task_of_model(old) == REGRESSION else a != b)

    moved = np.concatenate([*rows.each(differences)])
    if moved.dtype == bool:
        return f"{moved.sum():,} of {moved.size:,} training predictions changed"
    return f"training predictions moved by {moved.mean():.3g} on average, {moved.max():.3g} at most"


def chosen_score(model: Model, rows: Rows, scoring: str) -> str:
    """The score of this name, on the rows whose answer the model could give."""
    one_label = task_of_model(model) == CLASSIFICATION
    known = np.isin(rows.y, np.asarray(model.classes)) if one_label else rows.y == rows.y
    try:
        y = np.array(rows.y[known].tolist())
        if is_multi_label(model):
            sets = _label_sets(model, y)
            targets: Targets = MultiLabel(None, 1 * sets.matrix, np.ones(len(y)), sets)
        else:
            targets = Targets.read(y, len(y), task=task_of(scoring))
        with warnings.catch_warnings(action="ignore", category=MarginsWarning):  # given already
            scorer = Scorer.checked(scoring, targets, model)
            found = scorer.of_predictor(model, rows.X[np.flatnonzero(known)], targets.used)
    except InputError:
        return f"{scoring} is not defined on these answers"
    return f"{scoring} {found:.4f}"
