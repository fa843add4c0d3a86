"""The held-out score of one given setting, at a small multiple of the cost of its fit."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

from margins._base.errors import InputError, MarginsWarning
from margins._driver.settings import Settings
from margins._model.model import Model
from margins._model.record import scored
from margins._selection.folds import Fold
from margins._selection.grid import GridLine, GridPoint
from margins._selection.learners import BoundLearner
from margins._selection.paths import Study
from margins._selection.scoring import Scorer
from margins._selection.search import Search
from margins._selection.training import TrainingData

_LEAST_ROWS = 10
_ALL_FOLDS = 5000  # rows, up to which every fold is fitted whole
_SAMPLED = 4  # beyond, a fit takes this part of the rows, or as many as a fold at that size
_TESTED = 4000  # rows, which give an accuracy to within 0.8%


class HeldOutScore(NamedTuple):
    model: Model
    """With the score in its record, and for a regression with the quantiles of the errors."""
    scoring: str
    score: float
    baseline: float
    method: str
    """How it was measured, in words."""

    def __str__(self) -> str:
        shown = "{:.2%}" if self.scoring == "accuracy" else "{:.4f}"
        score, baseline = map(shown.format, (self.score, self.baseline))
        name = "R²" if self.scoring == "r2" else self.scoring
        return f"held-out {name} {score} ({self.method}); the baseline scores {baseline}"


def held_out_score(
    model: Model,
    data: TrainingData,
    learner: BoundLearner,
    folds: list[Fold],
    calibrated: bool,
    deadline: float,
) -> HeldOutScore:
    """Refit the learner that gave this model. An `InputError` says why there can be no score."""
    if (n := len(data.targets.used)) < _LEAST_ROWS:
        raise InputError(f"it takes {_LEAST_ROWS} rows or more.")
    scorer = Scorer.checked(data.threshold and data.threshold.scoring, data.targets, model)
    point = GridPoint(GridLine(learner.arguments["kernel"]), learner.arguments.get("C", 1.0))
    settings = Settings()
    study = Study(data, learner, scorer, settings.memory, calibrated)
    size = None if n <= _ALL_FOLDS else max(n // _SAMPLED, _TESTED)
    with warnings.catch_warnings(action="ignore", category=MarginsWarning):  # the fit gave them
        search = Search(study, scorer.scorable(folds), None, settings, deadline)
        trial = search.begin(size, _TESTED if size else math.inf)
        search.add({point.line: (point.C,)}, "scoring on held-out rows", optional=True)
    if point not in trial.means:
        raise InputError("time ran out." if search.cut_short else "a fold was not certified.")
    score, tested = trial.means[point], sum(len(test) for _, test in trial.folds.values())
    method = f"{len(trial.folds)}-fold cross-validation" if len(trial.folds) > 1 else "one fold"
    method = f"fitted to {trial.rows:,} rows, and tested on {tested:,} others" if size else method
    record = scored(model.training, score, scorer.name)
    model = replace(model, training=record, _held_out=trial.error_quantiles(point, data.targets))
    return HeldOutScore(model, scorer.name, score, scorer.baseline(trial.folds.values()), method)
