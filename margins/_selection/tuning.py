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
from margins._distributed.passes import checked_client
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
from margins._selection.novelty import tuned_for_novelty
from margins._selection.paths import Study
from margins._selection.predictors import task_of_model
from margins._selection.probabilities import classifier_of
from margins._selection.scoring import LOG_LOSS, PINBALL, Scorer, task_of
from margins._selection.search import Search
from margins._selection.targets import CLASSIFICATION, NOVELTY, REGRESSION
from margins._selection.thresholds import Threshold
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
    y: Any = None,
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
    threshold: Any = None,
    nu: float | None = None,
    order: Any = None,
    calendar: bool = False,
) -> Tuned:
    """Prepare a table, choose the best settings by cross-validation, and fit a model to all rows.

    It scales numbers, encodes categories, dates and text, and tries many values of C and gamma.
    Above 4,000 rows, unless you give a grid, the settings race on growing samples of the rows.

    Parameters
    ----------
    X : data frame, array, sparse matrix, Arrow table, dict of columns or list of dicts
        The rows. They may hold numbers with gaps, categories, dates and free text.
    y : array or series
        A class or a number for each row. For several labels in a row (multi-label), a 0/1 matrix
        or data frame, or a list or set of tags for each row. Leave it out with task="novelty".
    kernel : "rbf", "linear", "auto", a kernel, or a list of them
        "auto" tries linear against RBF, but takes linear for wide, sparse data such as text.
    C, gamma : number or list of numbers
        The values to try. By default they are 2⁻⁵, 2⁻³ … 2¹⁵ and 2⁻¹⁵, 2⁻¹³ … 2³. A regression's
        default values of C are multiplied by the standard deviation of y.
    epsilon : float
        The size of error that a regression ignores. By default a tenth of that deviation.
    refine : bool
        Whether to search a finer grid around the best setting.
    scale : (low, high) or None
        The range that each numeric column is mapped to. Where it is left out, a race also tries
        a standard deviation of 1, and novelty detection always takes that.
    categorical, text : lists of names or positions
        Columns that hold categories, or free text, whatever they look like.
    class_weight : "balanced" or dict
        How much the rows of each class count.
    sample_weight : array
        How much each row counts.
    probability : bool
        Give the model `predict_proba`, by fitting Platt's sigmoid to held-out scores. A learner
        that has probabilities of its own keeps them.
    task : "auto", "classification", "regression", "multilabel" or "novelty"
        "auto" goes by y, and takes text or a few whole numbers as classes. "novelty" finds
        anomalies: its model predicts 1 for a normal row and −1 for an unusual one.
    folds : int or scikit-learn splitter
        The number of folds. They are shuffled, and each has the classes in their proportions.
    seed : int
        For that shuffle.
    scoring : str or function
        What to maximise. By default it is "accuracy", "r2" for a regression, and "f1_micro" for
        several labels in a row. The names are scikit-learn's:

        - Any classes: "accuracy", "balanced_accuracy", "matthews_corrcoef", "f1_micro",
          "f1_macro", "f1_weighted", "precision_macro", "recall_macro", and "neg_log_loss", which
          implies `probability`.
        - Two classes, of which the larger label is the positive one: "f1", "precision", "recall",
          "roc_auc" and "average_precision". The last two also serve several labels in a row.
        - Regression: "r2", "neg_mean_absolute_error", "neg_mean_squared_error",
          "neg_root_mean_squared_error" and "neg_mean_pinball_loss".
        - `Ranking`: "ordered_pairs".
        - Any function `metric(actual, predicted)` for which higher is better.
    groups : array
        A group for each row, such as its patient. The rows of a group are held out together.
    client : dask.distributed.Client
        A cluster to search on. `threads` and `memory` are then for each job.
    threads, memory, progress
        As for a learner's `solve`.
    time_limit : float
        Seconds for the whole call, which then ends with the best model so far.
    learner : class or function
        A class such as `Quantile`, or a function `build(X, y, *, C, kernel)` that returns a
        formulation. `functools.partial` fixes its other arguments. For `Ranking`, y is the pairs.
    date_format : str
        How text spells its dates, such as "%d/%m/%Y", where that could be read in two ways.
    parameters : dict
        The values to try for the learner's own arguments, such as {"nu": [0.2, 0.5]}. Every
        combination is searched. The learner then need not have a C.
    threshold : str, dict, float or function
        For two classes, the probability above which the second is predicted. Give a score to
        maximise such as "f1", costs such as {"miss": 10, "false_alarm": 1}, or the probability
        itself. It implies `probability`, and its score is the default `scoring`.
    nu : float
        With task="novelty", the share of normal rows to flag. By default 0.05.
    order : array
        A date or a number for each row. Each fold is then tested on later rows than it trains on.
    calendar : bool
        Let each column of dates also give its weekday, month and hour as categories.

    Returns
    -------
    Tuned
        Its `model` takes raw rows, and for a regression has `predict_interval`. Print it for the
        best setting, its score, and notes on what was chosen.

    Examples
    --------
    >>> import margins as mg
    >>> rows = [{"age": age, "port": port} for age in range(20, 80, 5) for port in "CS"]
    >>> late = ["yes" if row["port"] == "S" else "no" for row in rows]
    >>> tuned = mg.tune(rows, late, kernel="linear", C=[1, 10], refine=False)
    >>> tuned.best["C"], tuned.score, tuned.model.predict([{"age": 33, "port": "S"}]).tolist()
    (1.0, 1.0, ['yes'])
    """
    started = time.time()
    limit = Settings.checked(time_limit=time_limit).time_limit
    settings = Settings.checked(threads=threads, memory=memory, progress=progress)
    refine, probability = inputs.flag(refine, "refine"), inputs.flag(probability, "probability")
    epsilon = None if epsilon is None else inputs.number(epsilon, "epsilon", least=0)
    X, y, sample_weight, groups, order = gathered(X, y, sample_weight, groups, order)
    X = with_named_columns(X)
    about_y = {"sample_weight": sample_weight, "class_weight": class_weight, "task": task}
    usual = learner is None or BoundLearner(getattr(learner, "func", learner)).classifies
    about_y["pairs"] = None if usual else takes_pairs(learner)
    about_X = {"scale": scale, "categorical": categorical, "text": text, "date_format": date_format}
    about_X["calendar"] = inputs.flag(calendar, "calendar")
    if task == NOVELTY:
        others = {"y": y, "C": C, "epsilon": epsilon, "learner": learner, "scoring": scoring}
        others |= {"parameters": parameters, "threshold": threshold, "class_weight": class_weight}
        for name in (name for name, value in others.items() if value is not None):
            raise InputError(
                f"task='novelty' takes no {name}. It learns what is normal from the rows alone, "
                f"and nu sets the share to flag. Leave out {name}."
            )
        data = TrainingData.read(X, None, **about_X, **about_y)
        if scale is DEFAULT_SCALE and (numbers := data.columns.numbers).shape[1]:
            # Standardising would let the rarest of many sparse features outweigh all the others.
            wide = _wide_and_sparse(numbers)
            data = replace(data, scale=None) if wide else replace(data, standard=True)
        grid = Grid.checked("rbf" if kernel == "auto" else kernel, None, gamma, 1.0)
        every_fold = split(X, data.targets, folds, seed, groups, order=order)
        settings = replace(settings, client=checked_client(client))
        with limit_threads(settings.threads):
            return tuned_for_novelty(data, every_fold, grid, nu, settings, started + limit)
    if nu is not None:
        raise InputError(
            "nu is the share of rows that task='novelty' flags. Give that task, or for a learner "
            "that has a nu of its own, list its values in parameters."
        )
    searches_tube = learner is None and isinstance(parameters, Mapping) and "epsilon" in parameters
    implied = {
        "scoring": task_of(scoring),
        "probability=True": CLASSIFICATION if probability else None,
        "threshold": None if threshold is None else CLASSIFICATION,
        "epsilon": None if epsilon is None and not searches_tube else REGRESSION,
    }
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
        rule = Threshold.checked(threshold, data.targets)
        chosen, model = BoundLearner.default(data.targets.task, rule), None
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
        rule = Threshold.checked(threshold, data.targets)
        if probability or rule:
            classifier_of(model)  # refuses before the search, and not after it
            probability = not has_probabilities(model)
    targets, grid = data.targets, replace(grid, unit=data.targets.unit)
    if rule:
        data, probability = replace(data, threshold=rule), True
    chosen = chosen.having(epsilon=epsilon).with_epsilon(targets.unit)
    for variant in grid.variants if searched else ():  # a bad value must not end a long search
        _small_problem(chosen, data, next(iter(grid.paths))._replace(variant=variant))
    by_threshold = rule.scorer if rule and scoring is None else None
    scorer = by_threshold or Scorer.checked(scoring, targets, model)
    every_fold = split(X, targets, folds, seed, groups, order=order)
    scorable_folds = scorer.scorable(every_fold)
    scorer.require_gain(scorable_folds)
    warn_of_untrained_classes(targets, scorable_folds)

    study = Study(data, chosen, scorer, settings.memory, probability)
    search = Search(study, scorable_folds, client, settings, started + _SEARCH_SHARE * limit)
    if raced := grid.open and len(targets.used) > strategies.GRID_ROWS:
        free_scale = scale is DEFAULT_SCALE and not grid.given_Cs
        free_scale &= chosen.built_in and data.columns.numbers.shape[1] > 0
        own_folds = order is not None or not isinstance(folds, int)
        freedom = {"free_scale": free_scale, "every_fold": own_folds}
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
