"""Cross-validation of any learner."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, frozen
from margins._base.errors import InputError
from margins._selection.folds import split
from margins._selection.predictors import common_codes, predictions, row_count, task_of_predictor
from margins._selection.scoring import Scorer, task_of
from margins._selection.targets import Targets


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The score of each test fold. Larger is better."""

    scores: Floats
    scoring: str
    baseline: float
    """The mean score of always answering the commonest class, or the mean."""

    @property
    def score(self) -> float:
        """The mean over the folds."""
        return float(self.scores.mean())

    @property
    def spread(self) -> float:
        """The standard deviation across the folds."""
        return float(self.scores.std())

    def __repr__(self) -> str:
        return (
            f"{self.scoring} {self.score:.4f} ± {self.spread:.4f} over {len(self.scores)} folds "
            f"(a constant answer scores {self.baseline:.4f})"
        )


def cross_validate(
    fit: Callable[[Any, Any], Any],
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    repeats: int = 1,
    seed: int = 0,
    scoring: Any = None,
    groups: Any = None,
) -> CrossValidation:
    """Score a learner on rows that it was not fitted to.

    fit: `fit(X, y)` returns anything with `predict`, as `lambda X, y: SoftMargin(X, y).solve()`
        does. Whatever it does, scaling included, happens inside each fold.
    folds: a number of shuffled folds, stratified where y holds classes, or a scikit-learn splitter.
    repeats: how many times to shuffle and split.
    scoring: a name such as "balanced_accuracy", or `metric(actual, predicted)`. The default is
        "accuracy", or "r2" for regression.
    groups: one for each row. The rows of a group stay together.
    """
    if not callable(fit):
        raise InputError(
            f"fit is {fit!r}. Give a function such as lambda X, y: SoftMargin(X, y).solve()."
        )
    n, implied = row_count(X), {"scoring": task_of(scoring)}
    X = X.tocsr() if sparse.issparse(X) else X
    targets = Targets.read(y, n, implied=implied)
    parts, y = split(X, targets, folds, seed, groups, repeats), targets.y
    scorer, scores = None, []
    for train, test in parts:
        predictor, rows = fit(_taken(X, train), y[train]), _taken(X, test)
        answers = predictions(predictor, rows)
        if scorer is None:  # only a fitted predictor shows whether whole numbers were classes
            task = task_of_predictor(predictor, y, answers)
            scorer = Scorer.checked(scoring, Targets.read(y, n, task=task, implied=implied))
        if scorer.ranks:
            answers = predictions(predictor, rows, "decision_function")
        scores.append(_score(scorer, test, answers))
    assert scorer is not None
    return CrossValidation(frozen(np.array(scores)), scorer.name, scorer.baseline(parts))


def _taken(X: Any, rows: Indices) -> Any:
    """These rows, in the container that X came in."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def _score(scorer: Scorer, rows: Indices, answers: Any) -> float:
    targets = scorer.targets
    if targets.classes is None or scorer.ranks:
        return scorer(rows, inputs.floats(answers, "the prediction"))
    classes, places, given = common_codes(targets.classes, answers)
    if len(classes) > len(targets.classes):  # a label that y never has is a class of its own
        targets = replace(targets, classes=classes, values=places[targets.values])
        scorer = Scorer.checked(scorer.scoring, targets)
    return scorer(rows, given)
