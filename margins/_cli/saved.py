"""The commands that start from a saved model: `predict`, `inspect` and `export`."""

import csv
import io
import sys
from functools import partial
from typing import Any

import numpy as np

from margins._base.errors import InputError, visible
from margins._base.files import reading, replacing
from margins._cli import arguments, outputs, partitioned
from margins._cli.data import label_text, note, require_rereadable
from margins._cli.new_rows import new_rows
from margins._cli.scores import predict_and_score
from margins._io.libsvm_model import read_libsvm_model, write_libsvm_model
from margins._model.description import description
from margins._model.model import Model, load
from margins._model.raw_rows import has_probabilities, with_date_format
from margins._model.storage import is_saved_model

_LIBSVM_SUFFIXES = ("", "libsvm", "model", "svm", "txt")


def predict(options: Any) -> None:
    """Print one line for each row of the file, in order."""
    model = _opened(options.model)
    model = with_date_format(model, options.date_format) if options.date_format else model
    if options.probability:
        if not has_probabilities(model):
            raise InputError(f"{options.model} has no probabilities. Train it with --probability.")
        note("\t".join(["label", *map(label_text, np.asarray(model.classes).tolist())]))
    lines = partial(_lines, model, options.probability, sys.stdout.isatty())
    in_parts = partitioned.is_partitioned(options.file, options)
    if options.client and not in_parts:
        note("The cluster has no part in predicting, unless the rows are in Parquet files.")
    rows = (partitioned.new_rows if in_parts else new_rows)(options.file, model, options)
    if score := predict_and_score(model, rows, lines):
        note(score)


def _lines(model: Model, probability: bool, on_screen: bool, X: Any, predicted: Any, f: Any) -> str:
    """A line of the file that is no row gets an empty one, so that both stay side by side."""
    columns = [list(map(label_text, part.tolist())) for part in np.atleast_2d(predicted.T)]
    if probability:
        columns += np.char.mod("%.6g", model._probabilities(f).T).tolist()
    rows: list[Any] = list(zip(*columns, strict=True))
    if skipped := getattr(X, "skipped", ()):
        rows += [()] * len(skipped)
        rows = [rows[k] for k in np.argsort([*X.lines, *skipped])]
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
    return visible(text.getvalue()) if on_screen else text.getvalue()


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


def _opened(path: str) -> Model:
    require_rereadable(path)
    with reading(path) as name, open(name, "rb") as stream:
        saved = is_saved_model(stream)
    return (load if saved else read_libsvm_model)(path)
