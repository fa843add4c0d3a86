"""How well a model predicts rows whose answers are known."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Mask, frozen
from margins._base.errors import InputError
from margins._base.formatting import aligned, html_table, printable
from margins._model.conventions import is_region
from margins._selection.metrics import (
    ClassCounts,
    Moments,
    commonest_labels,
    log_loss,
    r_squared,
    ranking_score,
)
from margins._selection.predictors import (
    Answers,
    answers_and_y,
    common_codes,
    model_of,
    task_of_model,
    task_of_predictor,
)
from margins._selection.scoring import Pinball
from margins._selection.targets import MULTI_LABEL, REGRESSION
from margins._tables.label_sets import LabelSets

MOST_LABELS = 5000
"""The confusion matrix then takes 200 MB."""
_PRINTED_CLASSES = 30  # a wider confusion matrix cannot be read as text

Line = tuple[str, str, str]
"""The name of a score, the model's, and that of the baseline."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _ClassifierFigures:
    """What every classifier is judged by. Each array follows the order of `classes`."""

    classes: Labels
    precision: Floats
    """Of the rows that were given each label, the share that have it."""
    recall: Floats
    """Of the rows that have each label, the share that were given it."""
    f1: Floats
    """The harmonic mean of precision and recall."""
    roc_auc: float | None = None
    """The chance that a row with the label scores above a row without; ½ is no better than luck."""
    average_precision: float | None = None
    """The mean of the precision at each row with the label, going down the rows by their scores."""
    log_loss: float | None = None
    """The mean of −log p, where p is the probability that the right answer was given."""
    _counts: Floats
    """How many rows have each label."""
    _chance: tuple[float, ...] = ()
    """The three figures above, for a constant answer."""

    def __repr__(self) -> str:
        ranked = ", ".join(f"{name} {score}" for name, score, _ in self._ranking_lines())
        return printable(
            "\n".join(filter(None, [self._headline(), ranked, aligned(self._table())]))
        )

    def _repr_html_(self) -> str:
        heading, *rows = self._table()
        return html_table(("", "model", "baseline"), self._lines()) + html_table(heading, rows)

    def _headline(self) -> str:
        raise NotImplementedError

    def _lines(self) -> list[Line]:
        return self._ranking_lines()

    def _ranking_lines(self) -> list[Line]:
        names = "ROC AUC", "average precision", "log loss"
        found = zip(
            names, (self.roc_auc, self.average_precision, self.log_loss), self._chance, strict=False
        )
        return [(name, f"{own:.4f}", f"{base:.4f}") for name, own, base in found if own is not None]

    def _table(self) -> list[list[Any]]:
        figures = np.char.mod("%.4f", np.column_stack([self.precision, self.recall, self.f1]))
        rows = zip(self.classes.tolist(), self._counts, figures, strict=True)
        heading = ["class", "rows", "precision", "recall", "f1"]
        return [heading, *([label, int(count), *own] for label, count, own in rows)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassFigures(_ClassifierFigures):
    """A classifier's results, from `evaluate`. Each array follows the order of `classes`.

    With two classes, `roc_auc` and `average_precision` are those of the model's second class, and
    for a novelty model of −1. With more they need probabilities, and are the mean over the classes.
    `log_loss` needs probabilities too. A figure that does not apply is None.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.SoftMargin([[0], [1], [4], [5]], [0, 0, 1, 1]).solve()
    >>> figures = mg.evaluate(solution, [[1], [2], [3], [6]], [0, 1, 1, 1])
    >>> figures.precision.tolist(), figures.recall.round(2).tolist()
    ([0.5, 1.0], [1.0, 0.67])
    """

    accuracy: float
    """The share of rows that were given their own class."""
    error: float
    """The share of the other rows."""
    balanced_accuracy: float
    """The mean recall of the classes that occur in y."""
    baseline: float
    """The accuracy of always answering the commonest class in y."""
    confusion: Indices
    """How many rows of the class of row i were given the class of column j."""

    def _headline(self) -> str:
        right, commonest = self.confusion.trace(), self.classes.tolist()[self._counts.argmax()]
        return (
            f"accuracy {self.accuracy:.2%} ({right} of {self.confusion.sum()} rows), error "
            f"{self.error:.2%}\nalways answering {commonest} scores {self.baseline:.2%}"
        )

    def _lines(self) -> list[Line]:
        even = 1 / np.count_nonzero(self._counts)
        return [
            ("accuracy", f"{self.accuracy:.2%}", f"{self.baseline:.2%}"),
            ("balanced accuracy", f"{self.balanced_accuracy:.2%}", f"{even:.2%}"),
            *super()._lines(),
        ]

    def _table(self) -> list[list[Any]]:
        if len(self.classes) > _PRINTED_CLASSES:
            return super()._table()
        more = [[f"as {label}" for label in self.classes.tolist()], *self.confusion.tolist()]
        return [row + others for row, others in zip(super()._table(), more, strict=True)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelFigures(_ClassifierFigures):
    """A multi-label model's results, from `evaluate`. Each array follows the order of `classes`.

    `roc_auc`, `average_precision` and `log_loss` are the means over the labels. A label of y that
    the model does not know comes last in `classes`, and counts as missed.

    Examples
    --------
    >>> import margins as mg
    >>> X = [[0, 0], [0, 4], [4, 0], [4, 4]]
    >>> solution = mg.Multiclass(X, [[], ["tall"], ["wide"], ["tall", "wide"]]).solve()
    >>> mg.evaluate(solution, [[5, 5], [0, 5]], [["tall"], ["tall"]]).f1_micro
    0.8
    """

    f1_micro: float
    """The F1 of all the labels pooled, in which a common label counts for more."""
    f1_macro: float
    """The mean of the labels' own F1."""
    accuracy: float
    """The share of rows that were given exactly their own labels."""
    baseline: float
    """The `f1_micro` of always answering the commonest label, and any that most rows have."""
    _constant: tuple[float, float]
    """Its `f1_macro` and its `accuracy`."""

    def _headline(self) -> str:
        return (
            f"F1 {self.f1_micro:.4f} over all labels (micro), {self.f1_macro:.4f} on average for a "
            f"label (macro); {self.accuracy:.2%} of the rows are wholly right\nalways answering "
            f"the commonest label has a micro F1 of {self.baseline:.4f}"
        )

    def _lines(self) -> list[Line]:
        return [
            ("micro F1", f"{self.f1_micro:.4f}", f"{self.baseline:.4f}"),
            ("macro F1", f"{self.f1_macro:.4f}", f"{self._constant[0]:.4f}"),
            ("rows wholly right", f"{self.accuracy:.2%}", f"{self._constant[1]:.2%}"),
            *super()._lines(),
        ]


@dataclass(frozen=True, repr=False)
class RegressionFigures:
    """A regression's errors in the units of y, from `evaluate`.

    Examples
    --------
    >>> import margins as mg
    >>> line = mg.Regression([[0], [1], [2]], [0, 2, 4], C=10, epsilon=0).solve()
    >>> round(mg.evaluate(line, [[3], [4]], [7, 8]).mae, 3)
    0.5
    """

    mae: float
    """The mean absolute error."""
    rmse: float
    """The root mean squared error."""
    r2: float
    """1 − (rmse/baseline)², or NaN where y is constant."""
    baseline: float
    """The root mean squared error of always answering the mean of y."""
    _baseline_mae: float = field(default=math.nan, kw_only=True)

    def __repr__(self) -> str:
        return printable(
            f"root mean squared error {self.rmse:.6g}, mean absolute error {self.mae:.6g}, "
            f"R² {self.r2:.4f}\nalways answering the mean has a root mean squared error of "
            f"{self.baseline:.6g}"
        )

    def _repr_html_(self) -> str:
        return html_table(("", "model", "baseline"), self._lines())

    def _lines(self) -> list[Line]:
        return [
            ("root mean squared error", f"{self.rmse:.6g}", f"{self.baseline:.6g}"),
            ("mean absolute error", f"{self.mae:.6g}", f"{self._baseline_mae:.6g}"),
            ("R²", f"{self.r2:.4f}", "0"),
        ]


@dataclass(frozen=True, repr=False)
class QuantileFigures(RegressionFigures):
    """The results of a quantile regression, which aims at no mean and so has a loss of its own.

    Examples
    --------
    >>> import margins as mg
    >>> median = mg.Quantile([[0], [1], [2]], [0, 2, 4], C=10, tau=0.5).solve()
    >>> mg.evaluate(median, [[3], [4]], [5, 9]).coverage
    0.5
    """

    tau: float
    """The level τ of the quantile."""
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

    def _lines(self) -> list[Line]:
        return [
            ("pinball loss", f"{self.pinball:.6g}", f"{self.pinball_baseline:.6g}"),
            ("answers at or below the prediction", f"{self.coverage:.1%}", f"{self.tau:.1%}"),
        ]


def evaluate(model: Any, X: Any, y: Any) -> ClassFigures | LabelFigures | RegressionFigures:
    """Score a model on rows whose answers are known, beside the baseline of a constant answer.

    Give it rows that the model was not trained on. Its own training rows flatter it.

    Parameters
    ----------
    model : Model, solution, result of `tune`, or fitted estimator
        Anything with `predict`.
    X : array, data frame or list of dicts
        The rows, as the model takes them.
    y : array or series
        The right answers. For a multi-label model they have any form that `tune` takes, and for a
        novelty model they are 1 for a normal row and −1 for an unusual one.

    Returns
    -------
    ClassFigures, LabelFigures, RegressionFigures or QuantileFigures
        For a classifier: `accuracy`, `balanced_accuracy`, the `confusion` matrix, each class's
        `precision`, `recall` and `f1`, and where they apply `roc_auc`, `average_precision` and
        `log_loss`. For several labels in a row: `f1_micro` and `f1_macro` too. For a regression:
        `mae`, `rmse` and `r2`. Each prints as a table.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.SoftMargin([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).solve()
    >>> figures = mg.evaluate(solution, [[1], [2], [3], [6]], ["no", "yes", "yes", "yes"])
    >>> figures.accuracy, figures.roc_auc, figures.confusion.tolist()
    (0.75, 1.0, [[1, 0], [1, 2]])
    """
    return figures_of(model, *answers_and_y(model, X, y, scored=True))


def figures_of(
    model: Any, answers: Answers, y: Any
) -> ClassFigures | LabelFigures | RegressionFigures:
    """`evaluate`, for answers that are known."""
    predicted, n = answers.predicted, len(answers.predicted)
    if predicted.ndim == 2 and answers.classes is not None:
        return _of_label_sets(answers, y)
    predicted, (labels, codes) = inputs.per_row(predicted, "the prediction", n), inputs.labels(y, n)
    if task_of_predictor(model, labels[codes], predicted) == REGRESSION:
        return _of_values(
            model, inputs.vector(y, "y", n), inputs.floats(predicted, "the prediction")
        )
    classes, actual, given = common_codes(labels[codes], predicted)
    _require_signs(model, labels)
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
        confusion=frozen(np.bincount(actual * k + given, minlength=k * k).reshape(k, k)),
        **_shared_figures(classes, counts, answers, y),
    )


def _require_signs(predictor: Any, labels: Labels) -> None:
    """Anomalies are often marked with 1, which a novelty model would take for the normal rows."""
    if (model := model_of(predictor)) and is_region(model) and not np.isin(labels, (-1, 1)).all():
        raise InputError(
            f"the answers have the labels {labels[:5].tolist()}, but a novelty model predicts 1 "
            "for a normal row and -1 for an unusual one. Label the rows in that way."
        )


def truth_of(answers: Answers, y: Any) -> LabelSets:
    """Whether each row has each of the predictor's classes, and then any label that it lacks."""
    assert answers.classes is not None
    if answers.predicted.ndim == 1:
        labels, codes = inputs.labels(y, len(answers.predicted))
        _, actual, own = common_codes(labels[codes], answers.classes)
        return LabelSets(answers.classes, actual[:, None] == own)
    sets = LabelSets.of(y, sure=True, known=answers.classes)
    assert sets is not None
    if len(sets) != len(answers.predicted):
        raise InputError(
            f"X has {len(answers.predicted)} rows but y has {len(sets)}. Give one per row."
        )
    if len(sets.labels) and max(sets.places(answers.classes)) < 0:
        raise InputError(
            f"y has the labels {sets.labels[:5].tolist()}, and the model "
            f"{answers.classes[:5].tolist()}. Give y in the form that the model was trained on."
        )
    return sets.among(answers.classes)


def ranked(answers: Answers, truth: LabelSets) -> tuple[Indices, Mask, Floats]:
    """The classes that rows can be ranked by; whether each row has each; and its score for each."""
    scores = answers.probabilities if answers.scores is None else answers.scores
    if scores is None:
        return np.empty(0, np.intp), truth.matrix[:, :0], np.empty((len(truth), 0))
    scores = scores.reshape(len(truth), -1)
    places = np.arange(scores.shape[1])
    if answers.predicted.ndim == 1 and len(truth.labels) == 2:
        places, scores = np.array([1]), scores[:, -1:]
    kept = truth.varying(np.ones(len(truth)))[places]
    return places[kept], truth.matrix[:, places[kept]], scores[:, kept]


def _shared_figures(
    classes: Labels, counts: ClassCounts, answers: Answers, y: Any
) -> dict[str, Any]:
    found = {name: frozen(getattr(counts, name)) for name in ("precision", "recall", "f1")}
    found |= {"classes": frozen(classes), "_counts": counts.actual}
    if answers.scores is None and answers.probabilities is None:
        return found
    truth, weights = truth_of(answers, y), np.ones(len(answers.predicted))
    places, actual, scores = ranked(answers, truth)
    figures: dict[str, Any] = {
        name: ranking_score(name, actual, scores, weights)
        for name in ("roc_auc", "average_precision")
        if len(places)
    }
    losses = [math.nan]
    if (p := answers.probabilities) is not None:
        has = truth.matrix[:, : p.shape[1]]
        right = [
            np.where(has, q, 1 - q) if answers.predicted.ndim == 2 else (has * q).sum(axis=1)
            for q in (p, has.mean(axis=0))
        ]
        losses = [log_loss(each, weights) for each in right]
        figures["log_loss"] = losses[0]
    return found | figures | {"_chance": (0.5, actual.sum() / max(actual.size, 1), losses[-1])}


def _of_label_sets(answers: Answers, y: Any) -> LabelFigures:
    truth = truth_of(answers, y)
    actual, weights = truth.matrix, np.ones(len(truth))

    def judged(predicted: Any) -> tuple[ClassCounts, float, float, float]:
        counts = ClassCounts.of_labels(actual, predicted, weights)
        exact = float((actual == predicted).all(axis=1).mean())
        return counts, float(counts.pooled.f1[0]), counts.macro(counts.f1), exact

    unknown = actual.shape[1] - answers.predicted.shape[1]
    counts, micro, macro, exact = judged(np.pad(answers.predicted, ((0, 0), (0, unknown))))
    constant = judged(np.broadcast_to(commonest_labels(actual.mean(axis=0)), actual.shape))
    return LabelFigures(
        f1_micro=micro,
        f1_macro=macro,
        accuracy=exact,
        baseline=constant[1],
        _constant=constant[2:],
        **_shared_figures(truth.labels, counts, answers, truth),
    )


def _of_values(model: Any, y: Floats, predicted: Floats) -> RegressionFigures:
    mae, mse = float(np.abs(y - predicted).mean()), float(np.square(y - predicted).mean())
    variance = Moments.of(y, np.ones(len(y))).variance
    figures = mae, math.sqrt(mse), r_squared(mse, variance), math.sqrt(variance)
    if not (metric := Pinball.of(model)):
        return RegressionFigures(*figures, _baseline_mae=float(np.abs(y - y.mean()).mean()))
    constant = np.quantile(y, metric.tau, method="inverted_cdf")
    losses = -metric(y, predicted), -metric(y, constant)
    return QuantileFigures(*figures, metric.tau, *losses, float(np.mean(y <= predicted)))


def error_rate(model: Any, X: Any, y: Any) -> float:
    """The share of rows that a classifier gets wrong.

    Parameters
    ----------
    model : Model, solution, result of `tune`, or fitted estimator
        Anything with `predict`.
    X : array, data frame or list of dicts
        The rows, as the model takes them.
    y : array or series
        The right labels. Where a row may have several, one wrong label makes the row wrong.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.SoftMargin([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).solve()
    >>> mg.error_rate(solution, [[1], [2], [3], [6]], ["no", "yes", "yes", "yes"])
    0.25
    """
    if task_of_model(model) == REGRESSION:
        raise InputError("a regression predicts quantities, not labels. Use evaluate for it.")
    answers, y = answers_and_y(model, X, y, scored=False)
    if task_of_model(model) == MULTI_LABEL:
        return 1 - _of_label_sets(answers, y).accuracy
    labels, codes = inputs.labels(y, len(answers.predicted))
    _, actual, given = common_codes(labels[codes], answers.predicted)
    _require_signs(model, labels)
    return float(np.mean(actual != given))
