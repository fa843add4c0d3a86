"""Which columns matter: how much worse the model does once a column is shuffled among the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix
from margins._model.model import Model

_ROWS = 2000  # at most
_COLUMNS = 50  # at most; each takes a prediction of every row
_SHUFFLED_ROWS = 4000  # a smaller table is shuffled several times, as one shuffle is mostly luck
_MOST_SHUFFLES = 10


class Importance(NamedTuple):
    losses: dict[str, float]
    """For each column that was tried, how far the score fell. The largest come first."""
    untried: int
    """How many other columns there are."""


def importance(model: Model, X: Any, score: Callable[[Indices, Floats], float]) -> Importance:
    """`score` judges f at some rows. A column's features, such as its categories, move together."""
    function, features = model._function_and_features(X, lambda _: None)
    random, steps = np.random.default_rng(0), model._preprocessing
    rows = np.sort(random.permutation(features.shape[0])[:_ROWS])
    features = features[rows]
    names = model.columns or (steps.positional_names if steps else model.feature_names)
    sources = steps.sources if steps else np.arange(len(names))
    sources = np.pad(sources, (0, features.shape[1] - len(sources)), constant_values=-1)
    f = function(features)
    tried = _likeliest(features, f, sources, len(names))
    shuffles = [
        random.permutation(len(rows))
        for _ in range(min(_SHUFFLED_ROWS // len(rows), _MOST_SHUFFLES))
    ]
    changes, whole = [features[order] - features for order in shuffles], score(rows, f)

    def loss(column: int) -> float:
        own = sparse.diags_array(1.0 * (sources == column))
        return whole - float(np.mean([score(rows, function(features + c @ own)) for c in changes]))

    losses = sorted(((names[j], loss(j)) for j in tried), key=lambda each: -each[1])
    return Importance(dict(losses), len(names) - len(tried))


def _likeliest(features: Matrix, f: Floats, sources: Indices, width: int) -> Indices:
    """The columns whose features vary most with f."""
    centred = (f - f.mean(axis=0)).reshape(len(f), -1)
    together = np.abs(features.T @ centred).sum(axis=1)
    totals = np.bincount(sources[sources >= 0], together[sources >= 0], width)
    return np.argsort(-totals, kind="stable")[:_COLUMNS]
