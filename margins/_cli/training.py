"""`margins train`."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np

from margins._base.errors import InputError, MarginsWarning, warn
from margins._cli import arguments, outputs, partitioned
from margins._cli.data import Rows, column_options, note, training_rows
from margins._cli.new_rows import labelled_rows
from margins._cli.scores import NO_BETTER, Baseline, chosen_score, score, warn_unless_better
from margins._model.model import Model
from margins._problems.quantile import Quantile
from margins._selection.probabilities import usual_folds
from margins._selection.targets import CLASSIFICATION, REGRESSION, Targets
from margins._selection.training import Data
from margins._selection.tuning import USUAL_SCALE, tune
from margins._solve.settings import Settings


def train(options: Any) -> None:
    """Fit a model, or search for the best one, and save it."""
    outputs.check_output(options.output, outputs.SAVED_MODEL, options.file, options.test)
    options.deadline = time.time() + Settings.checked(time_limit=options.time_limit).time_limit
    if options.scoring and not options.tune:
        raise InputError("--scoring is what --tune maximises. Add --tune, or drop it.")
    if options.quantile is not None:
        if not 0 < options.quantile < 1:
            raise InputError(f"--quantile is {options.quantile:g}. Give a share, such as 0.9.")
        if options.task == CLASSIFICATION:
            raise InputError("--quantile predicts a quantity. Drop --task classification.")
        if options.epsilon is not None:
            raise InputError("--quantile has no tube, and so no --epsilon. Drop one of them.")
        options.task = REGRESSION
    model = partitioned.trained(options) if partitioned.in_pieces(options.file, options) else None
    model, scaled = (model, options.scale is not False) if model else _in_memory(options)
    model.save(options.output)
    note(f"Saved {options.output}{', with its scaling' * scaled}.")
    if options.test:
        _test(model, options)


def _in_memory(options: Any) -> tuple[Model, bool]:
    """The model of rows that are read all at once, and whether it scales them."""
    rows = training_rows(options)
    options.time_limit = arguments.time_left(options)
    if options.client and not (options.tune or options.kernel not in (None, "linear")):
        note("The cluster has no part in a linear fit, unless the rows are in Parquet files.")
    scaled = options.tune or rows.target is not None if options.scale is None else options.scale
    shared = {
        "scale": (USUAL_SCALE if options.scale is None else (-1, 1)) if scaled else None,
        **column_options(rows, options),
        "task": rows.task(options.task),
        "class_weight": arguments.class_weight(options.class_weight, rows.y[:1].tolist()),
    }
    return rows.remembered((_tuned if options.tune else _fitted)(rows, options, shared)), scaled


def _fitted(rows: Rows, options: Any, shared: dict[str, Any]) -> Model:
    implied = {
        "--probability": CLASSIFICATION if options.probability else None,
        "a hard margin": CLASSIFICATION if options.hard else None,
        "--epsilon": None if options.epsilon is None else REGRESSION,
    }
    data = Data.read(rows.X, rows.y, implied=implied, **shared)
    targets, notes = data.targets, list(data.notes)
    learner = arguments.learner(options, data)
    if targets.classes is None:
        learner, remarks = arguments.suited(learner, targets.unit)
        notes += remarks
    folds = usual_folds(targets) if options.probability else None
    settings = Settings.checked(time_limit=options.time_limit, client=options.client)
    trained = data.suiting([learner.arguments["kernel"]]).fit(learner, settings, folds)
    for line in (*notes, repr(trained.problem), repr(trained.solution).strip("<>")):
        note(line)
    model = trained.model
    with warnings.catch_warnings(action="ignore", category=MarginsWarning):  # given once already
        predicted = model.predict(rows.X)
    note(f"training {score(model, rows, predicted)}")
    warn_unless_better(_baseline(targets, options.quantile).losses(model, targets.y, predicted))
    return model


def _baseline(targets: Targets, level: float | None) -> Baseline:
    if targets.classes is None:
        return Baseline(targets.constant(targets.used, level))
    weights = targets.class_factors(targets.used)
    return Baseline.of_classes(targets.classes, np.bincount(targets.values), weights)


def _test(model: Model, options: Any) -> None:
    if partitioned.in_pieces(options.test, options) and not options.scoring:
        if found := partitioned.predict(model, options.test, options, None):
            note(f"test {found.line(model)}")
        return
    rows = labelled_rows(options.test, model, options)
    note(f"test {score(model, rows, model.predict(rows.X))}")
    if options.scoring not in (None, "accuracy"):
        with warnings.catch_warnings(
            action="ignore", category=MarginsWarning
        ):  # given once already
            note(f"test {chosen_score(model, rows, options.scoring)}")


def _tuned(rows: Rows, options: Any, shared: dict[str, Any]) -> Model:
    if options.hard:
        raise InputError("--tune chooses C, which --hard does not have. Drop one of them.")
    kernel = options.kernel or ("auto" if options.gamma is None else "rbf")
    options.kernel = None if kernel == "auto" else kernel
    fixed = arguments.kernel(options, rows.X.shape[1])  # which also checks the kernel's options
    if kernel in ("polynomial", "sigmoid"):
        kernel, options.gamma = fixed, None
    names = "C", "gamma", "epsilon", "scoring", "probability", "time_limit", "client"
    given = {name: getattr(options, name) for name in names}
    if options.quantile is not None:
        given["learner"] = partial(Quantile, tau=options.quantile)
    tuned = tune(rows.X, rows.y, kernel=kernel, **given, **shared)
    note(tuned)
    if tuned.score <= tuned.baseline:
        warn(f"on held-out rows, {NO_BETTER} Check --target, or find more telling columns.")
    return tuned.model
