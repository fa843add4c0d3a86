"""`margins train`."""

import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from margins._base import inputs
from margins._base.errors import InputError, MarginsWarning, warn
from margins._cli import arguments, outputs, partitioned
from margins._cli.data import Rows, note, training_rows
from margins._cli.new_rows import labelled, new_rows
from margins._cli.scores import NO_BETTER, changes, chosen_score, predict_and_score, report_training
from margins._driver.settings import Settings
from margins._learners.logistic import Logistic
from margins._learners.quantile import Quantile
from margins._model.compression import MOST_VECTORS
from margins._model.model import Model
from margins._selection.held_out import HeldOutScore, held_out_score
from margins._selection.learners import BoundLearner
from margins._selection.predictors import task_of_model
from margins._selection.probabilities import default_folds
from margins._selection.targets import CLASSIFICATION, NOVELTY, REGRESSION
from margins._selection.thresholds import Threshold
from margins._selection.training import Trained, TrainingData
from margins._selection.tuning import DEFAULT_SCALE, tune
from margins._tables.label_sets import LabelSets

_NEED_A_TARGET = (
    "target", "C", "hard", "logistic", "quantile", "epsilon", "class_weight", "scoring", "threshold"
)  # fmt: skip
_MANNERS = {"groups": ", with each group kept together", "order": ", in time order"}
_REMEDY = "Try --tune, or another -C or --kernel."


def train(options: Any) -> None:
    """Fit a model, or search for the best one, and save it."""
    outputs.check_output(options.output, outputs.SAVED_MODEL, options.file, options.test)
    options.deadline = time.time() + Settings.checked(time_limit=options.time_limit).time_limit
    _check(options)
    rows = _training_rows(options)
    searched = options.tune or options.task == NOVELTY
    scaled = searched or rows.first_index is None if options.scale is None else options.scale
    labels = rows.y.labels if isinstance(rows.y, LabelSets) else rows.y
    given = {
        "scale": (DEFAULT_SCALE if options.scale is None else (-1, 1)) if scaled else None,
        **rows.column_options,
        "task": rows.task(CLASSIFICATION if options.logistic else options.task),
    }
    if labels is not None:
        given["class_weight"] = arguments.class_weight(options.class_weight, labels[:1].tolist())
    model = rows.model_for_files((_tuned if searched else _fitted)(rows, options, given))
    if options.max_vectors is not None:
        model = _compressed(model, rows, options.max_vectors)
    model.save(options.output)
    note(f"Saved {options.output}{', with its scaling' * scaled}.")
    if options.test:
        _test(model, options)


def _check(options: Any) -> None:
    """Refuse options that do not go together, and settle the task where one of them does."""
    if options.task == NOVELTY:
        for name in (n for n in _NEED_A_TARGET if getattr(options, n) not in (None, False, [])):
            option = "-C" if name == "C" else f"--{name.replace('_', '-')}"
            raise InputError(
                f"--task novelty takes no {option}: it learns what is normal from the rows alone. "
                + ("Use --drop to leave a column out." if name == "target" else "Drop it.")
            )
    elif options.nu is not None:
        raise InputError("--nu is the share of rows to flag as unusual. Add --task novelty.")
    if options.scoring and not options.tune:
        raise InputError("--scoring is what --tune maximises. Add --tune, or drop it.")
    if options.max_vectors is not None:
        inputs.whole(options.max_vectors, "--max-vectors", most=MOST_VECTORS)
    regresses = options.task == REGRESSION or (options.quantile, options.epsilon) != (None, None)
    if options.logistic and regresses:
        raise InputError("--logistic predicts classes. Drop it, or the options for a regression.")
    if options.quantile is not None:
        if not 0 < options.quantile < 1:
            raise InputError(f"--quantile is {options.quantile:g}. Give a share, such as 0.9.")
        if options.task not in ("auto", REGRESSION):
            raise InputError(f"--quantile predicts a quantity. Drop --task {options.task}.")
        if options.epsilon is not None:
            raise InputError("--quantile counts every error, so it has no --epsilon. Drop one.")
        options.task = REGRESSION


def _training_rows(options: Any) -> Rows:
    in_parts = partitioned.is_partitioned(options.file, options)
    if in_parts and (rows := partitioned.training_rows(options)):
        return rows
    if options.client and not (
        options.tune or options.task == NOVELTY or options.kernel not in (None, "linear")
    ):
        note("--scheduler is not used: a linear fit runs on a cluster only from Parquet files.")
    return training_rows(options)


def _fitted(rows: Rows, options: Any, given: dict[str, Any]) -> Model:
    implied = {
        "--probability": CLASSIFICATION if options.probability else None,
        "a hard margin": CLASSIFICATION if options.hard else None,
        "--epsilon": None if options.epsilon is None else REGRESSION,
        "class_weight": None if options.class_weight is None else CLASSIFICATION,
        "--threshold": None if options.threshold is None else CLASSIFICATION,
    }
    given, data = given | {"implied": implied}, None
    if isinstance(rows, partitioned.TrainingPartitions):
        trained, learner, notes = rows.fit(options, given)
    else:
        data = TrainingData.read(rows.X, rows.y, **given)
        data = replace(data, threshold=Threshold.checked(options.threshold, data.targets))
        targets, width = data.targets, data.preprocessing.features
        learner, chosen = arguments.learner(
            options, targets.task, targets.unit, width, data.threshold
        )
        data = data.for_kernels([learner.arguments["kernel"]])
        folds = default_folds(targets, **rows.fold_options) if _calibrates(options) else None
        settings = Settings.checked(time_limit=arguments.time_left(options), client=options.client)
        trained, notes = data.fit(learner, settings, folds), [*data.notes, *chosen]
        notes += [data.threshold.note(trained.model, targets)] if data.threshold else []
    for line in (*notes, repr(trained.problem), repr(trained.solution).strip("<>")):
        note(line)
    # A threshold gives up accuracy for its own score, which only the held-out rows are judged by.
    useful = report_training(trained.model, rows, given["class_weight"]) or options.threshold
    if not useful:
        warn(f"even on its training rows, {NO_BETTER} {_REMEDY}")
    try:
        data = data or _sample_of_partitions(rows, given | {"task": task_of_model(trained.model)})
        found = _held_out(trained, learner, data, rows, options)
    except InputError as reason:  # the fit must not be lost
        note(f"There is no held-out score: {reason}")
        return trained.model
    note(found)
    if useful and found.score <= found.baseline and given["class_weight"] is None:
        warn(f"on held-out rows, {NO_BETTER} {_REMEDY}")
    return found.model


def _calibrates(options: Any) -> bool:
    return options.probability or options.threshold is not None


def _sample_of_partitions(rows: Rows, given: dict[str, Any]) -> TrainingData:
    with warnings.catch_warnings(action="ignore", category=MarginsWarning):  # the fit gave them
        return TrainingData.read(rows.X, rows.y, **given)


def _held_out(
    trained: Trained, learner: BoundLearner, data: TrainingData, rows: Rows, options: Any
) -> HeldOutScore:
    folds = default_folds(data.targets, **rows.fold_options)
    found = held_out_score(
        trained.model, data, learner, folds, _calibrates(options), options.deadline
    )
    if len(rows.y) < trained.rows:  # the files' first rows, which may not be like the rest
        return found._replace(model=trained.model, method=f"{found.method}, on a sample")
    return found._replace(
        method=found.method + "".join(map(_MANNERS.__getitem__, rows.fold_options))
    )


def _compressed(model: Model, rows: Rows, count: int) -> Model:
    try:
        smaller = model.compress(count)
    except InputError as refusal:  # the fit must not be lost
        warn(f"--max-vectors failed, so the full model is saved: {refusal}")
        return model
    if smaller is model:
        note(f"The model has no more than {count:,} support vectors, so it stays as it is.")
        return model
    before, after = (each.support_vectors.shape[0] for each in (model, smaller))
    note(f"Kept {after:,} of {before:,} support vectors; {changes(model, smaller, rows)}.")
    return smaller


def _test(model: Model, options: Any) -> None:
    scoring = options.scoring or (options.threshold if isinstance(options.threshold, str) else None)
    in_parts = partitioned.is_partitioned(options.test, options) and not scoring
    rows = (partitioned.new_rows if in_parts else new_rows)(options.test, model, options)
    rows = rows if options.task == NOVELTY else labelled(rows, options.test)
    note(f"test {predict_and_score(model, rows)}")
    if scoring not in (None, "accuracy"):
        note(f"test {chosen_score(model, rows, scoring)}")


def _tuned(rows: Rows, options: Any, given: dict[str, Any]) -> Model:
    if options.hard:
        raise InputError("--tune chooses C, which --hard does not have. Drop one of them.")
    kernel = options.kernel or ("auto" if options.gamma is None else "rbf")
    options.kernel = None if kernel == "auto" else kernel
    fixed = arguments.kernel(options, rows.X.shape[1])  # which also checks the kernel's options
    if kernel in ("polynomial", "sigmoid"):
        kernel, options.gamma = fixed, None
    names = "C", "gamma", "epsilon", "scoring", "probability", "threshold", "nu", "client"
    given = given | rows.fold_options | {name: getattr(options, name) for name in names}
    if options.quantile is not None:
        given["learner"] = partial(Quantile, tau=options.quantile)
    if options.logistic:
        given["learner"] = Logistic
    tuned = tune(rows.X, rows.y, kernel=kernel, time_limit=arguments.time_left(options), **given)
    note(tuned)
    if tuned.score <= tuned.baseline and options.task != NOVELTY:
        warn(f"on held-out rows, {NO_BETTER} Check --target, or add columns that say more.")
    return tuned.model
