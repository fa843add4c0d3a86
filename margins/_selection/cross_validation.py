"""Cross-validation of any learner."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, frozen
from margins._base.errors import InputError
from margins._base.formatting import printable
from margins._base.inputs import matrix
from margins._distributed.gathering import gathered
from margins._selection.folds import split
from margins._selection.learners import takes_pairs
from margins._selection.predictors import predictions, row_count, task_of_predictor
from margins._selection.scoring import Scorer, task_of
from margins._selection.targets import Targets
from margins._selection.training import TrainingData
from margins._tables.sources import taken, with_named_columns


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The score of each test fold. Larger is better."""

    scores: Floats
    scoring: str
    baseline: float
    """The mean score of always answering the commonest class, or the mean."""
    _notes: tuple[str, ...] = ()

    @property
    def score(self) -> float:
        """The mean over the folds."""
        return float(self.scores.mean())

    @property
    def spread(self) -> float:
        """The standard deviation across the folds."""
        return float(self.scores.std())

    def __repr__(self) -> str:
        summary = (
            f"{self.scoring} {self.score:.4f} ± {self.spread:.4f} over {len(self.scores)} folds "
            f"(a constant answer scores {self.baseline:.4f})"
        )
        return printable("\n".join([summary, *self._notes]))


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
    text: Any = None,
) -> CrossValidation:
    """Score a learner on rows that it was not fitted to.

    fit: `fit(X, y)` returns anything with `predict`, as `lambda X, y: SoftMargin(X, y).solve()`
        does, or else a problem or a formulation, which is then solved. Whatever it does, scaling
        included, happens inside each fold. A square X is a precomputed kernel if `fit` refuses
        its training rows but takes their square block. It is then split by rows and columns.
    folds: a number of shuffled folds, stratified where y holds classes, or a scikit-learn splitter.
    repeats: how many times to shuffle and split.
    scoring: a name such as "balanced_accuracy", or `metric(actual, predicted)`. The default is
        "accuracy", "r2" for regression, the pinball loss for a quantile, or the ordered pairs.
    groups: one for each row. The rows of a group stay together.
    text: names or positions of columns of free text. `fit` then gets a matrix of the
        numbers, unscaled, the categories, and tf-idf features of the training rows' words.
    """
    try:
        inspect.signature(fit).bind(X, y)
    except TypeError as error:
        raise InputError(
            f"fit cannot be called with X and y ({error}). Give a function such as lambda X, y: "
            "SoftMargin(X, y).solve(), and fix any other argument with functools.partial."
        ) from None
    X, y, groups = gathered(X, y, groups)
    X = X.tocsr() if sparse.issparse(X) else X
    about_y: dict[str, Any] = {"implied": {"scoring": task_of(scoring)}, "pairs": takes_pairs(fit)}
    data = None if text is None else TrainingData.read(X, y, scale=None, text=text, **about_y)
    read = data.read_targets if data else partial(Targets.read, y, row_count(X), **about_y)
    splits = split(with_named_columns(X), targets := read(), folds, seed, groups, repeats)
    notes, pairwise = list(data.remarks if data else ()), False

    def fitted(train: Indices, test: Indices) -> tuple[Any, Any]:
        rows = [targets.rows(part) for part in (train, test)]
        if data is not None:
            X_train, X_test = data.features(data.preprocessing_of(train), None, train, test)
        elif pairwise:
            X_train, X_test = (matrix(X, copy=False)[part][:, rows[0]] for part in rows)
        else:
            X_train, X_test = (taken(X, part) for part in rows)
        found = fit(X_train, targets.for_learner(train))
        unsolved = hasattr(found, "solve") and not hasattr(found, "predict")
        return found.solve() if unsolved else found, X_test

    try:  # only a fit shows whether X holds a kernel's values, and whole numbers were classes
        first = fitted(*splits[0])
    except ValueError:
        if data or not _may_be_kernel_matrix(X):
            raise
        pairwise = True
        first = fitted(*splits[0])
        notes.append("X is a precomputed kernel, so each fold took its rows and its columns.")
    if np.ndim(targets.given) == 1:
        read = partial(read, task=task_of_predictor(first[0], targets.y, predictions(*first)))
    scorer = Scorer.checked(scoring, read(), first[0])
    kept = scorer.scorable(splits)
    scores = [scorer.of_predictor(*(first if f is splits[0] else fitted(*f)), f.test) for f in kept]
    said = (*notes, *scorer.notes)
    return CrossValidation(frozen(np.array(scores)), scorer.name, scorer.baseline(kept), said)


def _may_be_kernel_matrix(X: Any) -> bool:
    square = np.shape(X) == (row_count(X),) * 2
    return square and (X if sparse.issparse(X) else np.asarray(X)).dtype.kind in "biuf"
