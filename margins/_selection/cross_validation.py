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
from margins._selection.predictors import (
    model_of,
    predictions,
    row_count,
    task_of_model,
    task_of_predictor,
)
from margins._selection.scoring import Scorer, task_of
from margins._selection.targets import CLASSIFICATION, MULTI_LABEL, Targets
from margins._selection.training import TrainingData
from margins._tables.sources import taken, with_named_columns


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The result of `cross_validate`. A larger score is always better.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> mg.cross_validate(mg.SoftMargin, X, y, folds=3).scores.tolist()
    [1.0, 1.0, 1.0]
    """

    scores: Floats
    """The score of each fold."""
    scoring: str
    """The name of the score."""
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
    order: Any = None,
) -> CrossValidation:
    """Score a learner on rows that it was not fitted to, by k-fold cross-validation.

    Parameters
    ----------
    fit : function
        `fit(X, y)` returns anything with `predict`, or else a problem or a formulation, which is
        then solved. Whatever it does, scaling included, happens inside each fold.
    X : array, sparse matrix or data frame
        The rows. A square X is a precomputed kernel if `fit` refuses its training rows but takes
        their square block. It is then split by rows and columns.
    y : array or series
        The answers, as `fit` takes them.
    folds : int or scikit-learn splitter
        The number of folds. They are shuffled, and each has the classes in their proportions.
    repeats : int
        How many times to shuffle and split.
    seed : int
        For the shuffle.
    scoring : str or function
        As for `tune`. The default is "accuracy", "r2" for a regression, "f1_micro" for several
        labels in a row, the pinball loss for a quantile, and the ordered pairs for a ranking.
    groups : array
        A group for each row. The rows of a group are held out together.
    text : list of names or positions
        Columns of free text. `fit` then gets a matrix of the unscaled numbers, the categories,
        and tf-idf features of the words in its training rows.
    order : array
        A date or a number for each row. Each fold is then tested on later rows than it trains on.

    Returns
    -------
    CrossValidation
        The `scores` of the folds, their mean `score` and `spread`, and the `baseline`.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> result = mg.cross_validate(mg.SoftMargin, X, y, folds=3)
    >>> result.score, result.baseline
    (1.0, 0.5)
    """
    try:
        inspect.signature(fit).bind(X, y)
    except TypeError as error:
        raise InputError(
            f"fit cannot be called with X and y ({error}). Give a function such as lambda X, y: "
            "SoftMargin(X, y).solve(), and fix any other argument with functools.partial."
        ) from None
    X, y, groups, order = gathered(X, y, groups, order)
    X = X.tocsr() if sparse.issparse(X) else X
    about_y: dict[str, Any] = {"implied": {"scoring": task_of(scoring)}, "pairs": takes_pairs(fit)}
    data = None if text is None else TrainingData.read(X, y, scale=None, text=text, **about_y)
    read = data.read_targets if data else partial(Targets.read, y, row_count(X), **about_y)
    splits = split(with_named_columns(X), targets := read(), folds, seed, groups, repeats, order)
    notes, pairwise = list(data.remarks if data else ()), False
    several = targets.task == MULTI_LABEL

    def fitted(train: Indices, test: Indices) -> tuple[Any, Any]:
        rows = [targets.rows(part) for part in (train, test)]
        if data is not None:
            X_train, X_test = data.features(data.preprocessing_of(train), None, train, test)
        elif pairwise:
            X_train, X_test = (matrix(X, copy=False)[part][:, rows[0]] for part in rows)
        else:
            X_train, X_test = (taken(X, part) for part in rows)
        found = fit(X_train, taken(y, train) if several else targets.for_learner(train))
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
    if task_of_model(first[0]) == MULTI_LABEL:
        read = partial(read, task=MULTI_LABEL)
    elif several and model_of(first[0]):
        read = partial(read, task=CLASSIFICATION)
    elif np.ndim(targets.given) == 1:
        read = partial(read, task=task_of_predictor(first[0], targets.y, predictions(*first)))
    scorer = Scorer.checked(scoring, read(), first[0])
    kept = scorer.scorable(splits)
    scores = [scorer.of_predictor(*(first if f is splits[0] else fitted(*f)), f.test) for f in kept]
    said = (*notes, *scorer.notes)
    return CrossValidation(frozen(np.array(scores)), scorer.name, scorer.baseline(kept), said)


def _may_be_kernel_matrix(X: Any) -> bool:
    square = np.shape(X) == (row_count(X),) * 2
    return square and (X if sparse.issparse(X) else np.asarray(X)).dtype.kind in "biuf"
