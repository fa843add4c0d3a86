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
from margins._model.model import Model
from margins._selection.metrics import Moments, r_squared, total
from margins._selection.predictors import task_of_model
from margins._selection.scoring import Pinball, Scorer, task_of
from margins._selection.targets import REGRESSION, Targets

NO_BETTER = "the model does no better than the baseline, a constant answer."

_CLEAR_GAIN = 1.01  # of the baseline's loss over the model's

Lines = Callable[[Any, Any, Floats], str]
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

    @staticmethod
    def of(model: Model, actual: Any, predicted: Any, constant: float = 0.0) -> "Score":
        labelled = np.asarray(actual == actual, dtype=bool)
        actual, predicted, n = actual[labelled], predicted[labelled], int(labelled.sum())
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
        if not (n := self.rows):
            return "no row has an answer to score against"
        if np.isnan(loss := self.loss / n):
            return "the answers are not all numbers, so there is no score"
        if Pinball.of(model):
            below = f"{self.covered / n:.1%} of the answers are at or below it"
            return f"pinball loss {loss:.6g} of the quantile; {below}"
        if task_of_model(model) == REGRESSION:
            r2 = r_squared(loss, self.values.variance)
            return f"root mean squared error {np.sqrt(loss):.6g}, R² {r2:.4f}"
        if model.classes is not None:
            known = list(map(label_text, model.classes.tolist()))
            if unknown := sorted(set(map(label_text, self.labels)) - set(known)):
                warn(
                    f"the labels {listed(list(map(repr, unknown)))} are not among the model's, "
                    f"{listed(list(map(repr, known)))}, so their rows count as errors."
                )
        return f"accuracy {self.hits.total() / n:.2%} ({self.hits.total()} of {n})"


def predict_and_score(model: Model, rows: Rows, lines: Lines | None = None) -> str | None:
    """Print any lines for the rows, and give their score in words if they have answers."""
    scores = []
    for text, score in rows.each(partial(_answered, model, lines), large_results=bool(lines)):
        sys.stdout.write(text)
        scores += [score] if score else []
    return total(scores).line(model) if scores else None


def _answered(model: Model, lines: Lines | None, rows: Rows, report: Report) -> tuple[str, Any]:
    predicted = model._predictions(decision := model._decision(rows.X, report))
    text = lines(rows.X, predicted, decision) if lines else ""
    scored = rows.y is not None and predicted.ndim == 1
    return text, Score.of(model, rows.y, predicted) if scored else None


def report_training(model: Model, rows: Rows, class_weight: Any) -> None:
    """Give the training score, and warn unless it clearly beats the best constant answer.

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
    if 0 < baseline <= _CLEAR_GAIN * loss:
        warn(f"even on its training rows, {NO_BETTER} Try --tune, or another -C or --kernel.")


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
        return f"{moved.sum():,} of {len(moved):,} training predictions changed"
    return f"training predictions moved by {moved.mean():.3g} on average, {moved.max():.3g} at most"


def chosen_score(model: Model, rows: Rows, scoring: str) -> str:
    """The score of this name, on the rows whose answer the model could give."""
    known = rows.y == rows.y if model.classes is None else np.isin(rows.y, model.classes)
    try:
        y = np.array(rows.y[known].tolist())
        targets = Targets.read(y, len(y), task=task_of(scoring))
        with warnings.catch_warnings(action="ignore", category=MarginsWarning):  # given already
            scorer = Scorer.checked(scoring, targets, model)
            found = scorer.of_predictor(model, rows.X[np.flatnonzero(known)], targets.used)
    except InputError:
        return f"{scoring} is not defined on these answers"
    return f"{scoring} {found:.4f}"
