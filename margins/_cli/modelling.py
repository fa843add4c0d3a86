"""`margins train` and `margins predict`."""

import csv
import os
import sys
from typing import Any

import numpy as np

from margins._base.errors import InputError
from margins._base.files import reading
from margins._cli import arguments
from margins._cli.data import (
    Rows,
    new_rows,
    note,
    require_rereadable,
    score,
    training_rows,
    written,
)
from margins._io.libsvm_model import read_libsvm_model
from margins._model.model import Model, load
from margins._model.storage import is_saved_model
from margins._selection import training
from margins._selection.tuning import tune


def train(options: Any) -> None:
    """Fit a model, or search for the best one, and save it."""
    _check_output(options)
    rows = training_rows(options)
    scaled = options.tune or rows.target is not None if options.scale is None else options.scale
    shared = {
        "scale": (-1, 1) if scaled else None,
        "task": options.task,
        "class_weight": arguments.class_weight(options.class_weight, rows.y[:1].tolist()),
        "probability": options.probability,
    }
    model = rows.remembered((_tuned if options.tune else _fitted)(rows, options, shared))
    model.save(options.output)
    note(f"Saved {options.output}{', with its scaling to [-1, 1]' * scaled}.")
    if options.test:
        test = new_rows(options.test, model, options.header)
        _report("test", model, test, model.predict(test.X))


def _check_output(options: Any) -> None:
    """Before the work, not after it."""
    path = options.output
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"cannot write {path}. Give a file's name, in a folder that exists.")
    for data in filter(None, (options.file, options.test)):
        if os.path.exists(path) and os.path.exists(data) and os.path.samefile(path, data):
            raise InputError(f"the model would overwrite {data}. Give -o another name.")


def _fitted(rows: Rows, options: Any, shared: dict[str, Any]) -> Model:
    if options.scoring:
        raise InputError("--scoring is what --tune maximises. Add --tune, or drop it.")
    trained = training.train(rows.X, rows.y, lambda d: arguments.learner(options, d), **shared)
    for line in (*trained.notes, repr(trained.problem), repr(trained.solution).strip("<>")):
        note(line)
    model = trained.model
    predicted = model._predictions(model._function(trained.problem.X))
    _report("training", model, rows, predicted)
    if model.classes is not None:
        labels, counts = np.unique(rows.y, return_counts=True)
        commonest = written(labels.tolist()[counts.argmax()])
        note(f"baseline: always answering {commonest} scores {counts.max() / counts.sum():.2%}")
    return model


def _tuned(rows: Rows, options: Any, shared: dict[str, Any]) -> Model:
    if options.hard:
        raise InputError("--tune chooses C, which --hard does not have. Drop one of them.")
    kernel = options.kernel or ("auto" if options.gamma is None else "rbf")
    options.kernel = None if kernel == "auto" else kernel
    fixed = arguments.kernel(options, rows.X.shape[1])  # which also checks the kernel's options
    if kernel in ("polynomial", "sigmoid"):
        kernel, options.gamma = fixed, None
    grid = {"kernel": kernel, "C": options.C, "gamma": options.gamma}
    tuned = tune(rows.X, rows.y, scoring=options.scoring, **grid, **shared)
    note(tuned)
    return tuned.model


def _report(name: str, model: Model, rows: Rows, predicted: Any) -> None:
    if rows.y is not None:
        note(f"{name} {score(model, rows, predicted)}".strip())


def predict(options: Any) -> None:
    """Print one line for each row of the file, in order."""
    require_rereadable(options.model)
    with reading(options.model) as name, open(name, "rb") as stream:
        saved = is_saved_model(stream)
    model = (load if saved else read_libsvm_model)(options.model)
    rows = new_rows(options.file, model, options.header)
    decision = model.decision_function(rows.X)
    predicted = model._predictions(decision)
    columns = [list(map(written, predicted.tolist()))]
    if options.probability:
        if model._calibration is None or model.classes is None:
            raise InputError(f"{options.model} has no probabilities. Train it with --probability.")
        note("\t".join(["label", *map(written, model.classes.tolist())]))
        columns += np.char.mod("%.6g", model._probabilities(decision).T).tolist()
    csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows(
        zip(*columns, strict=True)
    )
    _report("", model, rows, predicted)
