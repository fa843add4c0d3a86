"""How predictions compare with a file's own answers. The scores of its pieces add up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.errors import InputError, warn
from margins._base.tables import listed
from margins._cli.data import Rows, note, written
from margins._model.model import Model
from margins._selection.predictors import task_of_model
from margins._selection.scoring import Pinball, Scorer, task_of
from margins._selection.targets import REGRESSION, Targets

NO_BETTER = "the model does no better than the baseline, a constant answer."

_CLEAR_GAIN = 1.01  # of the baseline's loss over the model's


@dataclass(frozen=True)
class Score:
    """Sums over the rows that have an answer."""

    rows: int = 0
    hits: int = 0
    """The labels that are right, or the answers that are at or below their quantile."""
    loss: float = 0.0
    """The pinball loss or the squared error; NaN if an answer is no number."""
    mean: float = 0.0
    scatter: float = 0.0
    """Of the answers about their mean."""
    labels: frozenset[str] = frozenset()

    @staticmethod
    def of(model: Model, actual: Any, predicted: Any) -> "Score":
        labelled = np.asarray(actual == actual, dtype=bool)
        actual, predicted = actual[labelled], predicted[labelled]
        if not (n := len(actual)):
            return Score()
        if task_of_model(model) != REGRESSION:
            actual, predicted = _spelled(actual), _spelled(predicted)
            return Score(n, int(np.sum(actual == predicted)), labels=frozenset(actual.tolist()))
        if actual.dtype.kind not in "fiu":
            return Score(n, loss=np.nan)
        if metric := Pinball.of(model):
            return Score(n, int(np.sum(actual <= predicted)), -n * metric(actual, predicted))
        moved = actual.astype(float) - actual[0]
        loss = float(np.square(actual - predicted).sum())
        return Score(n, 0, loss, float(actual[0] + moved.mean()), n * float(moved.var()))

    def __add__(self, other: "Score") -> "Score":
        rows, apart = self.rows + other.rows, other.mean - self.mean
        share = other.rows / max(rows, 1)
        scatter = self.scatter + other.scatter + apart**2 * self.rows * share
        sums = self.hits + other.hits, self.loss + other.loss
        return Score(rows, *sums, self.mean + share * apart, scatter, self.labels | other.labels)

    def line(self, model: Model) -> str:
        """The score in words."""
        if not (n := self.rows):
            return "no row has an answer to score against"
        if np.isnan(self.loss):
            return "the answers are not all numbers, so there is no score"
        if task_of_model(model) == REGRESSION:
            if Pinball.of(model):
                below = f"{self.hits / n:.1%} of the answers are at or below it"
                return f"pinball loss {self.loss / n:.6g} of the quantile; {below}"
            r2 = 1 - self.loss / self.scatter if self.scatter else np.nan
            return f"root mean squared error {np.sqrt(self.loss / n):.6g}, R² {r2:.4f}"
        if model.classes is not None:
            known = list(map(written, model.classes.tolist()))
            if unknown := sorted(self.labels - set(known)):
                warn(
                    f"the labels {listed(list(map(repr, unknown)))} are not among the model's, "
                    f"{listed(list(map(repr, known)))}, so their rows count as errors."
                )
        return f"accuracy {self.hits / n:.2%} ({self.hits} of {n})"


def _spelled(labels: Any) -> Any:
    if labels.dtype == object:
        return np.array(list(map(written, labels.tolist())))
    distinct, places = np.unique(labels, return_inverse=True)
    return np.array(list(map(written, distinct.tolist())))[places]


def score(model: Model, rows: Rows, predicted: Any) -> str:
    """One line on how the predictions compare with the rows' own answers."""
    return Score.of(model, rows.y, predicted).line(model)


def chosen_score(model: Model, rows: Rows, scoring: str) -> str:
    """The score of this name, on the rows whose answer the model could give."""
    known = rows.y == rows.y if model.classes is None else np.isin(rows.y, model.classes)
    try:
        y = np.array(rows.y[known].tolist())
        targets = Targets.read(y, len(y), task=task_of(scoring))
        scorer = Scorer.checked(scoring, targets, model)
        found = scorer.of_predictor(model, rows.X[np.flatnonzero(known)], targets.used)
    except InputError:
        return f"{scoring} is not defined on these answers"
    return f"{scoring} {found:.4f}"


@dataclass(frozen=True, eq=False)
class Baseline:
    """The best answer that ignores X, by the loss that the model was asked to make small."""

    answer: Any
    classes: Any = None
    class_weights: Any = None

    @staticmethod
    def of_classes(classes: Any, counts: Any, class_weights: Any) -> "Baseline":
        label, share = classes.tolist()[counts.argmax()], counts.max() / counts.sum()
        note(f"baseline: always answering {written(label)} scores {share:.2%}")
        return Baseline(classes[(counts * class_weights).argmax()], classes, class_weights)

    def losses(self, model: Model, y: Any, predicted: Any) -> Any:
        """The model's and the baseline's, summed over these rows."""
        both = predicted, np.full(len(y), self.answer)
        if self.classes is not None:
            weights = self.class_weights[self.classes.searchsorted(y)]
            return np.array([weights @ (answers != y) for answers in both])
        return np.array([Score.of(model, y, answers).loss for answers in both])


def warn_unless_better(losses: Any) -> None:
    """Of a model whose loss on its training rows is not clearly below the baseline's."""
    if 0 < losses[1] <= _CLEAR_GAIN * losses[0]:
        warn(f"even on its training rows, {NO_BETTER} Try --tune, or another -C or --kernel.")
