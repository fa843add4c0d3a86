"""From raw rows to a tuned model."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Matrix, stored
from margins._base.errors import InputError
from margins._base.threads import limit_threads
from margins._distributed.gathering import gathered
from margins._driver.settings import Settings
from margins._model.model import Model
from margins._model.raw_rows import has_probabilities
from margins._selection import strategies
from margins._selection.folds import LEAST_SAMPLE, sample, split, warn_of_untrained_classes
from margins._selection.grid import Grid, GridLine
from margins._selection.learners import (
    BoundLearner,
    for_folds,
    solve_before,
    takes_pairs,
)
from margins._selection.paths import Study
from margins._selection.predictors import task_of_model
from margins._selection.probabilities import classifier_of
from margins._selection.scoring import LOG_LOSS, PINBALL, Scorer, task_of
from margins._selection.search import Search
from margins._selection.targets import CLASSIFICATION, REGRESSION
from margins._selection.training import TrainingData
from margins._selection.tuned import Tuned, outcome
from margins._tables.sources import with_named_columns

_MANY_FEATURES = 1000
_MOSTLY_ZERO = 0.1  # the share of values that are not 0, in data that counts as sparse
_SEARCH_SHARE = 0.5  # of a time limit; the rest is for the refit


class _DefaultScale(tuple[float, float]):
    """A default that can be told from the same range given by the caller."""


DEFAULT_SCALE = _DefaultScale((-1, 1))


def tune(
    X: Any,
    y: Any,
    *,
    kernel: Any = "rbf",
    C: Any = None,
    gamma: Any = None,
    epsilon: float | None = None,
    refine: bool = True,
    scale: tuple[float, float] | None = DEFAULT_SCALE,
    categorical: Any = None,
    class_weight: Any = None,
    sample_weight: Any = None,
    probability: bool = False,
    task: str = "auto",
    folds: Any = 5,
    seed: int = 0,
    scoring: Any = None,
    groups: Any = None,
    client: Any = None,
    threads: int | None = None,
    memory: int | None = None,
    progress: bool | None = None,
    time_limit: float | None = None,
    text: Any = None,
    learner: Callable[..., Any] | None = None,
    date_format: str | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> Tuned:
    """Encode and scale X, choose the kernel's settings by cross-validation, and refit to all rows.

    Above 4,000 rows the settings are raced on growing samples, unless the caller gives a grid.

    kernel: "rbf", "linear", a kernel object, a list of those, or "auto" for linear against RBF.
    C, gamma: the values to try, by default 2⁻⁵, 2⁻³ … 2¹⁵ and 2⁻¹⁵, 2⁻¹³ … 2³. For regression the
        default values of C are multiplied by the standard deviation of y.
    epsilon: the half-width of a regression's tube; a tenth of that deviation by default.
    refine: whether to search a finer grid around the best cell.
    scale: the range that each numeric column is mapped to, or None. Where it is left out, a race
        also tries standardising the columns.
    categorical: names or positions of columns that hold categories, whatever they look like.
    probability: fit Platt's sigmoid to out-of-fold scores, so that the model has `predict_proba`.
        The scoring "neg_log_loss" implies it. A learner with probabilities of its own keeps them.
    task: "classification" or "regression". "auto" takes text, or few whole numbers, as classes.
    folds, seed, scoring, groups: as for `cross_validate`.
    client: a `dask.distributed.Client` to search on. `threads` and `memory` are then for each job.
    threads, memory, progress: as for `solve`.
    time_limit: seconds for the search and the refit, which then end with the best model so far.
    text: names or positions of columns of free text, which become tf-idf features of its words.
    learner: a class such as `Quantile`, or a function `build(X, y, *, C, kernel)` that returns a
        formulation. `functools.partial` fixes its other arguments. For `Ranking`, y is the pairs.
    date_format: how text spells its dates, such as "%d/%m/%Y", where that could be read two ways.
    parameters: the values to try for the learner's own arguments, such as {"nu": [0.2, 0.5]}.
        Every combination is searched. The learner then need not have a C.
    """
    started = time.time()
    limit = Settings.checked(time_limit=time_limit).time_limit
    settings = Settings.checked(threads=threads, memory=memory, progress=progress)
    refine, probability = inputs.flag(refine, "refine"), inputs.flag(probability, "probability")
    epsilon = None if epsilon is None else inputs.number(epsilon, "epsilon", least=0)
    X, y, sample_weight, groups = gathered(X, y, sample_weight, groups)
    X = with_named_columns(X)
    about_y = {"sample_weight": sample_weight, "class_weight": class_weight, "task": task}
    about_y["pairs"] = None if learner is None else takes_pairs(learner)
    searches_tube = learner is None and isinstance(parameters, Mapping) and "epsilon" in parameters
    implied = {
        "scoring": task_of(scoring),
        "probability=True": CLASSIFICATION if probability else None,
        "epsilon": None if epsilon is None and not searches_tube else REGRESSION,
    }
    about_X = {"scale": scale, "categorical": categorical, "text": text, "date_format": date_format}
    data = TrainingData.read(X, y, implied=implied, **about_X, **about_y)
    notes: list[str] = []
    if isinstance(kernel, str) and kernel == "auto":
        kernel, notes = ("rbf", notes) if gamma is not None else _automatic_kernels(data)
    grid = Grid.checked(kernel, C, gamma, 1.0, parameters)
    probability = probability or scoring == LOG_LOSS
    searched = grid.variants[0].arguments
    if "epsilon" in searched and epsilon is not None:
        raise InputError("epsilon is given, and is among the parameters too. Drop one of them.")
    if "tau" in searched and scoring in (None, PINBALL):
        raise InputError(
            "each tau is another quantile with a loss of its own, so their scores do not compare. "
            "Tune each by itself, or give a scoring that judges them all."
        )
    if learner is None:
        chosen, model = BoundLearner.default(data.targets.classes), None
        data = data.for_kernels(grid.kernels)
    else:
        chosen, data = (
            BoundLearner.checked(learner, not searched or C is not None),
            data.for_kernels([None]),
        )
        grid = _without_fixed(grid, chosen)
        model = _trial(chosen, data, [*grid.paths][-1], settings)
        settled = task_of_model(model)
        data = replace(data, targets=data.read_targets(settled=settled))
        if probability:
            classifier_of(model)  # refuses before the search, and not after it
            probability = not has_probabilities(model)
    targets, grid = data.targets, replace(grid, unit=data.targets.unit)
    chosen = chosen.having(epsilon=epsilon).with_epsilon(targets.unit)
    for variant in grid.variants if searched else ():  # a bad value must not end a long search
        _small_problem(chosen, data, next(iter(grid.paths))._replace(variant=variant))
    scorer = Scorer.checked(scoring, targets, model)
    every_fold = split(X, targets, folds, seed, groups)
    scorable_folds = scorer.scorable(every_fold)
    scorer.require_gain(scorable_folds)
    warn_of_untrained_classes(targets, scorable_folds)

    study = Study(data, chosen, scorer, settings.memory, probability)
    search = Search(study, scorable_folds, client, settings, started + _SEARCH_SHARE * limit)
    if raced := grid.open and len(targets.used) > strategies.GRID_ROWS:
        free_scale = scale is DEFAULT_SCALE and not grid.given_Cs
        free_scale &= chosen.built_in and data.columns.numbers.shape[1] > 0
        freedom = {"free_scale": free_scale, "every_fold": not isinstance(folds, int)}
        best, last = strategies.race(search, grid, refine=refine, **freedom)
    else:
        limited = limit < math.inf
        best, last = strategies.whole_grid(search, grid, refine=refine, time_limited=limited)

    data = replace(data, standard=best.line.standard)
    chosen = chosen.at(*best)
    calibration_folds = every_fold if probability else None
    with limit_threads(settings.threads):
        refit = data.fit_before(started + limit, chosen, settings, calibration_folds)
    if scoring is None and scorer.name == "r2" and not chosen.built_in:
        notes.append("R² suits an estimate of the mean. For another aim, give its scoring.")
    edges = [] if raced or search.cut_short else grid.edges(best)
    return outcome(search, last, best, refit, notes, edges)


def _automatic_kernels(data: TrainingData) -> tuple[list[str], list[str]]:
    """The kernels to try, and a note that says so."""
    rows = sample(data.targets, data.targets.used, strategies.GRID_ROWS)
    (X,) = data.features(data.preprocessing, None, rows)
    if not _wide_and_sparse(X):
        return ["linear", "rbf"], ["The kernel was chosen by trial, linear against rbf."]
    why = "with so many features, most of them 0, a curved boundary seldom helps"
    return ["linear"], [f"The kernel is linear, because {why} ({X.shape[1]:,} features)."]


def _wide_and_sparse(X: Matrix) -> bool:
    n, d = X.shape
    filled = stored(X) if sparse.issparse(X) else np.count_nonzero(X)
    return bool(d >= min(n, _MANY_FEATURES) and filled <= _MOSTLY_ZERO * n * d)


def _without_fixed(grid: Grid, learner: BoundLearner) -> Grid:
    """The grid, with any C or kernel that the learner has fixed in place of its own."""
    if ("C" in learner.arguments or not learner.takes("C")) and not grid.given_Cs:
        grid = replace(grid, given_Cs=(learner.arguments.get("C", 1.0),))
    if "kernel" in learner.arguments or not learner.takes("kernel"):
        return replace(grid, kernels=(learner.arguments.get("kernel"),), free_gamma=False)
    return grid


def _small_problem(learner: BoundLearner, data: TrainingData, line: GridLine) -> Any:
    """The learner's problem on a small sample."""
    rows = sample(data.targets, data.targets.used, LEAST_SAMPLE)
    trial = learner.at(line, learner.arguments.get("C", 1.0))
    (X,) = data.features(data.preprocessing, line.kernel, rows)
    return trial.problem_on(X, data.targets, rows)


def _trial(learner: BoundLearner, data: TrainingData, line: GridLine, settings: Settings) -> Model:
    """A model of a small sample, which shows what the learner predicts."""
    problem = _small_problem(learner, data, line)
    model: Model = solve_before(math.inf, problem, for_folds(settings), quiet=True).model
    return model
