"""`margins train`."""

import time
from functools import partial
from typing import Any

from margins._base import inputs
from margins._base.errors import InputError, warn
from margins._cli import arguments, outputs, partitioned
from margins._cli.data import Rows, note, training_rows
from margins._cli.new_rows import labelled, new_rows
from margins._cli.scores import NO_BETTER, changes, chosen_score, predict_and_score, report_training
from margins._driver.settings import Settings
from margins._learners.logistic import Logistic
from margins._learners.quantile import Quantile
from margins._model.compression import MOST_VECTORS
from margins._model.model import Model
from margins._selection.probabilities import default_folds
from margins._selection.targets import CLASSIFICATION, REGRESSION
from margins._selection.training import Trained, TrainingData
from margins._selection.tuning import DEFAULT_SCALE, tune


def train(options: Any) -> None:
    """Fit a model, or search for the best one, and save it."""
    outputs.check_output(options.output, outputs.SAVED_MODEL, options.file, options.test)
    options.deadline = time.time() + Settings.checked(time_limit=options.time_limit).time_limit
    if options.scoring and not options.tune:
        raise InputError("--scoring is what --tune maximises. Add --tune, or drop it.")
    if options.max_vectors is not None:
        inputs.whole(options.max_vectors, "--max-vectors", most=MOST_VECTORS)
    if options.logistic:
        if options.task == REGRESSION or (options.quantile, options.epsilon) != (None, None):
            raise InputError("--logistic predicts classes. Drop it, or the option of a regression.")
        options.task = CLASSIFICATION
    if options.quantile is not None:
        if not 0 < options.quantile < 1:
            raise InputError(f"--quantile is {options.quantile:g}. Give a share, such as 0.9.")
        if options.task == CLASSIFICATION:
            raise InputError("--quantile predicts a quantity. Drop --task classification.")
        if options.epsilon is not None:
            raise InputError("--quantile has no tube, and so no --epsilon. Drop one of them.")
        options.task = REGRESSION
    rows = _training_rows(options)
    scaled = options.tune or rows.target is not None if options.scale is None else options.scale
    given = {
        "scale": (DEFAULT_SCALE if options.scale is None else (-1, 1)) if scaled else None,
        **rows.column_options,
        "task": rows.task(options.task),
        "class_weight": arguments.class_weight(options.class_weight, rows.y[:1].tolist()),
    }
    model = rows.model_for_files((_tuned if options.tune else _fitted)(rows, options, given))
    if options.max_vectors is not None:
        model = _compressed(model, rows, options.max_vectors)
    model.save(options.output)
    note(f"Saved {options.output}{', with its scaling' * scaled}.")
    if options.test:
        _test(model, options)


def _training_rows(options: Any) -> Rows:
    in_parts = partitioned.is_partitioned(options.file, options)
    if in_parts and (rows := partitioned.training_rows(options)):
        return rows
    if options.client and not (options.tune or options.kernel not in (None, "linear")):
        note("The cluster has no part in a linear fit, unless the rows are in Parquet files.")
    return training_rows(options)


def _fitted(rows: Rows, options: Any, given: dict[str, Any]) -> Model:
    implied = {
        "--probability": CLASSIFICATION if options.probability else None,
        "a hard margin": CLASSIFICATION if options.hard else None,
        "--epsilon": None if options.epsilon is None else REGRESSION,
        "class_weight": None if options.class_weight is None else CLASSIFICATION,
    }
    fit = rows.fit if isinstance(rows, partitioned.TrainingPartitions) else partial(_fit, rows)
    trained, notes = fit(options, given | {"implied": implied})
    for line in (*notes, repr(trained.problem), repr(trained.solution).strip("<>")):
        note(line)
    report_training(trained.model, rows, given["class_weight"])
    return trained.model


def _fit(rows: Rows, options: Any, given: dict[str, Any]) -> tuple[Trained, list[str]]:
    """The fit to rows in memory, and notes on what was chosen."""
    data = TrainingData.read(rows.X, rows.y, **given)
    targets, width = data.targets, data.preprocessing.features
    learner, chosen = arguments.learner(options, targets.classes, targets.unit, width)
    folds = default_folds(targets) if options.probability else None
    settings = Settings.checked(time_limit=arguments.time_left(options), client=options.client)
    trained = data.for_kernels([learner.arguments["kernel"]]).fit(learner, settings, folds)
    return trained, [*data.notes, *chosen]


def _compressed(model: Model, rows: Rows, count: int) -> Model:
    try:
        smaller = model.compress(count)
    except InputError as refusal:  # the fit must not be lost
        warn(f"the model is saved whole, in spite of --max-vectors: {refusal}")
        return model
    if smaller is model:
        note(f"The model has no more than {count:,} support vectors, so it stays as it is.")
        return model
    before, after = (each.support_vectors.shape[0] for each in (model, smaller))
    note(f"Kept {after:,} of {before:,} support vectors; {changes(model, smaller, rows)}.")
    return smaller


def _test(model: Model, options: Any) -> None:
    in_parts = partitioned.is_partitioned(options.test, options) and not options.scoring
    rows = (partitioned.new_rows if in_parts else new_rows)(options.test, model, options)
    note(f"test {predict_and_score(model, labelled(rows, options.test))}")
    if options.scoring not in (None, "accuracy"):
        note(f"test {chosen_score(model, rows, options.scoring)}")


def _tuned(rows: Rows, options: Any, given: dict[str, Any]) -> Model:
    if options.hard:
        raise InputError("--tune chooses C, which --hard does not have. Drop one of them.")
    kernel = options.kernel or ("auto" if options.gamma is None else "rbf")
    options.kernel = None if kernel == "auto" else kernel
    fixed = arguments.kernel(options, rows.X.shape[1])  # which also checks the kernel's options
    if kernel in ("polynomial", "sigmoid"):
        kernel, options.gamma = fixed, None
    names = "C", "gamma", "epsilon", "scoring", "probability", "client"
    given = given | {name: getattr(options, name) for name in names}
    if options.quantile is not None:
        given["learner"] = partial(Quantile, tau=options.quantile)
    if options.logistic:
        given["learner"] = Logistic
    tuned = tune(rows.X, rows.y, kernel=kernel, time_limit=arguments.time_left(options), **given)
    note(tuned)
    if tuned.score <= tuned.baseline:
        warn(f"on held-out rows, {NO_BETTER} Check --target, or find more telling columns.")
    return tuned.model
