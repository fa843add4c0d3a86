"""The commands that start from a saved model: `predict`, `report`, `inspect` and `export`."""

import csv
import io
import os
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Floats
from margins._base.errors import InputError, visible
from margins._base.files import reading, replacing
from margins._cli import arguments, outputs, partitioned
from margins._cli.data import Rows, label_text, note, require_rereadable
from margins._cli.new_rows import new_rows
from margins._cli.scores import predict_and_score
from margins._io.libsvm_model import read_libsvm_model, write_libsvm_model
from margins._model.conventions import is_multi_label, is_region
from margins._model.description import description, function_names
from margins._model.model import Model, load
from margins._model.raw_rows import has_probabilities, with_date_format, with_target
from margins._model.storage import is_saved_model
from margins._report import report as write_report
from margins._selection.predictors import task_of_model
from margins._selection.targets import REGRESSION
from margins._tables.categories import by_value
from margins._tables.table import Column

_LIBSVM_SUFFIXES = ("", "libsvm", "model", "svm", "txt")


def predict(options: Any) -> None:
    """Print one line for each row of the file, in order."""
    model = _for_the_file(options)
    if (options.probability or options.threshold is not None) and not has_probabilities(model):
        raise InputError(
            f"{options.model} has no probabilities. Train a classifier with --probability."
        )
    if options.threshold is not None:
        model = model.with_threshold(options.threshold)
    radius = None if options.interval is None else model._radius(options.interval)
    output = _Output(model, options.probability, options.score, radius, sys.stdout.isatty())
    in_parts = partitioned.is_partitioned(options.file, options)
    if options.client and not in_parts:
        note("--scheduler is not used: only Parquet files are predicted on a cluster.")
    rows = (partitioned.new_rows if in_parts else new_rows)(options.file, model, options)
    if len(heading := [*options.keep, *output.heading]) > 1:
        note(_tab_separated([heading]).removesuffix("\n"))
    if score := predict_and_score(model, rows, output.lines):
        note(score)


@dataclass(frozen=True, eq=False)
class _Output:
    """The columns that `predict` prints."""

    model: Model
    probability: bool
    score: bool
    radius: Floats | None
    """Half the width of a prediction interval, if one is wanted."""
    on_screen: bool

    @property
    def heading(self) -> list[str]:
        model, functions = self.model, function_names(self.model)
        labels = [] if model.classes is None else list(map(label_text, model.classes.tolist()))

        def each(word: str) -> list[str]:
            return [word] if len(functions) == 1 else [f"{word} {name}" for name in functions]

        names = each("prediction") if task_of_model(model) == REGRESSION else ["label"]
        if is_multi_label(model):
            names, labels = labels, [f"probability {label}" for label in labels]
        names += (labels or ["normal rows below", "normal rows above"]) * self.probability
        names += each("score") * self.score
        return names if self.radius is None else [*names, *each("low"), *each("high")]

    def lines(self, rows: Rows, predicted: Any, f: Floats) -> str:
        """A line of the file that is no row gets an empty one, so that both stay side by side."""
        columns = [_spelled(column) for column in (rows.kept.content if rows.kept else ())]
        columns += _texts(predicted)
        if self.probability:
            columns += np.char.mod("%.6g", self.model._probabilities(f).T).tolist()
        columns += _texts(f) if self.score else []
        columns += [] if self.radius is None else _texts(f - self.radius) + _texts(f + self.radius)
        lines: list[Any] = list(zip(*columns, strict=True))
        if skipped := getattr(rows.X, "skipped", ()):
            lines += [()] * len(skipped)
            lines = [lines[k] for k in np.argsort([*rows.X.lines, *skipped])]
        return visible(_tab_separated(lines)) if self.on_screen else _tab_separated(lines)


def _tab_separated(lines: list[Any]) -> str:
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(lines)
    return text.getvalue()


def _texts(values: Any) -> list[list[str]]:
    return [list(map(label_text, column.tolist())) for column in np.atleast_2d(values.T)]


def _spelled(column: Column) -> list[str]:
    """Each row's cell, and text just as the file has it."""
    cells, codes = column.distinct
    texts = [cell if isinstance(cell, str) else by_value(cell) for cell in cells]
    return [texts[code] for code in codes.tolist()]


def report(options: Any) -> None:
    """Write a page on how well the model predicts the file's answers."""
    outputs.check_output(options.output, outputs.REPORT, options.model, options.file)
    model = _for_the_file(options)
    model = with_target(model, options.target) if options.target else model
    rows = new_rows(options.file, model, options)
    X, y = rows.X, rows.y
    if y is None and (options.target or not is_region(model)):
        raise InputError(
            f"{options.file} has no column of right answers to judge the model by. Add one, and "
            "if it has another name than in training, give that with --target."
        )
    if y is not None:
        if not len(answered := np.flatnonzero(y == y)):
            raise InputError(f"no row of {options.file} has its answer filled in. Give some.")
        if left_out := len(y) - len(answered):
            note(f"The report leaves out {left_out:,} of {len(y):,} rows, which have no answer.")
        X, y = X[answered], y[answered].tolist()
        if 0 < len(words := [each for each in y if isinstance(each, str)]) < len(y):
            raise InputError(
                f"{options.file} has the answer {words[0]!r}, which the model cannot give. Correct "
                "it, or leave it empty."
            )
    names = (os.path.basename(os.path.normpath(path)) for path in (options.model, options.file))
    write_report(model, X, y, options.output, title=" on ".join(names))
    note(f"Wrote {options.output}. Open it in a web browser.")


def _for_the_file(options: Any) -> Model:
    model = _opened(options.model)
    return with_date_format(model, options.date_format) if options.date_format else model


def inspect(options: Any) -> None:
    """Print what the model holds."""
    print(visible(description(_opened(options.model))))


def export(options: Any) -> None:
    """Write the model in the format that the file's suffix names."""
    path, suffix = options.file, arguments.suffix(options.file)
    if suffix not in ("onnx", *_LIBSVM_SUFFIXES):
        raise InputError(
            f"cannot tell a format from {path!r}. End it in .onnx, or in .libsvm for LIBSVM's."
        )
    kind = outputs.ONNX_MODEL if suffix == "onnx" else outputs.LIBSVM_MODEL
    outputs.check_output(path, kind, options.model)
    model = _opened(options.model)
    if suffix == "onnx":
        graph = model.to_onnx()
        with replacing(path) as stream:
            stream.write(graph.SerializeToString())
    else:
        write_libsvm_model(model, path)
    note(f"Wrote {path}, in {'ONNX' if suffix == 'onnx' else 'LIBSVM'}'s format.")
    if model._held_out is not None and not (is_region(model) and suffix == "onnx"):
        lost = "probabilities" if is_region(model) else "prediction intervals"
        note(f"It predicts as the model does, but does not hold the model's {lost}.")


def _opened(path: str) -> Model:
    require_rereadable(path)
    with reading(path) as name, open(name, "rb") as stream:
        saved = is_saved_model(stream)
    return (load if saved else read_libsvm_model)(path)
