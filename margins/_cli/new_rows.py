"""The rows of a file, as a model takes them. Its schema says how to read each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._cli.data import Rows, blank_rows, file_options, is_libsvm, note, require_rereadable
from margins._io.libsvm_data import read_lines
from margins._model.conventions import is_multi_label
from margins._model.model import Model
from margins._model.raw_rows import Layout, layout
from margins._selection.predictors import task_of_model
from margins._selection.targets import REGRESSION
from margins._tables import files
from margins._tables.categories import Categories, category_of
from margins._tables.cells import is_gap
from margins._tables.files.options import Options, column_at
from margins._tables.label_sets import LabelSets, marks_of
from margins._tables.names import numbered_names, position_of
from margins._tables.summaries import summary_rows
from margins._tables.table import Column, Table


def model_options(model: Model, options: Any) -> Options:
    """What is known of a file of new rows for this model."""
    known = layout(model)
    others = [known.target, *known.label_columns, *getattr(options, "keep", ())]
    names = [*model.columns, *filter(None, others)] if model.columns else []
    shown = {"values": known.values, "decimal_comma": known.schema.decimal_comma}
    return file_options(options, known=names, for_model=True, **shown)


def new_rows(path: str, model: Model, options: Any) -> Rows:
    """Every row of the file. A model of a table takes nothing else."""
    require_rereadable(path)
    known, keep = layout(model), getattr(options, "keep", ())
    of_a_table = known.target is not None or len(known.schema.numeric) < known.schema.width
    if not of_a_table and is_libsvm(path, options):
        if keep:
            raise InputError(f"{path} is a LIBSVM file, which has no columns to --keep. Drop it.")
        rows = _libsvm_rows(path, known)
        return Rows(rows.X, None) if is_multi_label(model) else rows
    try:
        table = files.read_table(path, model_options(model, options))
        rows = matched_rows(table, model, summary_rows(table)[0], keep)
    except InputError as error:
        if of_a_table and is_libsvm(path, options):
            error.args = (
                f"{error} It looks like LIBSVM data, but the model was trained on a table.",
            )
        raise
    for line in table.notes:
        note(line)
    return rows


def labelled(rows: Rows, path: str) -> Rows:
    """The rows of a test file, which must have their answers."""
    if rows.y is None:
        raise InputError(f"{path} has no labels to test against. Add the target column.")
    return rows


def matched_rows(table: Table, model: Model, summaries: Any = (), keep: Sequence[str] = ()) -> Rows:
    """A table's rows, with its columns as the model knows them.

    The rows `summaries` sum up the others. They get a prediction, but do not count in a score.
    """
    wanted, known, whole_table = model.columns, layout(model), table
    width, left_out = known.schema.width, known.schema.left_out
    kept = [column_at(name, table.column_names, "--keep", str(table.file)) for name in keep]
    answers = [position_of(name, table.column_names) for name in _answer_columns(known)]
    if wanted is None and table.shape[1] not in (width, width + len(left_out)):
        table = table.without_columns([j for j in (*kept, *answers) if j is not None])
    names = table.column_names
    places = [position_of(name, names) for name in wanted or ()]
    unnamed, whole = tuple(names) == numbered_names(len(names)), len(names) == width + len(left_out)
    if wanted is None or (unnamed and (None in places or (whole and left_out))):
        if len(names) != width and not whole:
            raise InputError(
                f"{table.file} has {len(names)} columns that cannot be matched by name, and the "
                f"model has {width}. Give the file a header, or just the model's columns in order."
            )
        X = table.without_columns(left_out if whole else ())
        answers = [] if table is whole_table else answers
    else:
        unmatched = zip(wanted, places, strict=True)
        if missing := [
            name for name, j in unmatched if j is None or _is_taken(name, names[j], wanted)
        ]:
            raise InputError(
                f"{table.file} lacks the columns {listed(list(map(repr, missing)))}. Add or rename "
                "them, or pass --no-header if its first row is data."
            )
        X = table.columns_at(j for j in places if j is not None)
    for j in known.schema.numeric.tolist() if len(summaries) else ():
        cells, codes = X.column(j).distinct
        if labels := [row for row in summaries if X.column(j).numbers[1][row]]:  # such as "Total"
            codes = np.where(np.isin(np.arange(len(codes)), labels), -1, codes)
            X = X.with_column(j, X.column(j).recoded(cells, codes))
    found = [j for j in answers if j is not None]
    y = _answers(whole_table.columns_at(found), model) if found and found == answers else None
    if y is not None and is_multi_label(model):  # an empty cell is an answer, but no empty line is
        y[blank_rows(whole_table, [])] = np.nan
    if y is not None and len(summaries):
        y[summaries] = np.nan
        note(f"The score leaves out {table.places(summaries)}, holding totals of other rows.")
    return Rows(X.renamed(wanted), y, kept=whole_table.columns_at(kept) if kept else None)


def _answer_columns(known: Layout) -> tuple[str, ...]:
    return (known.target,) if known.target else known.label_columns


def _is_taken(name: str, found: str, wanted: tuple[str, ...]) -> bool:
    """Whether the column that resembles this name is the very name of another."""
    return found != name and found in wanted


def _answers(table: Table, model: Model) -> Any:
    """The numbers, the sets of tags, or the model's own labels where they match.

    The table has only the columns of answers. A row that has no answer gets NaN.
    """
    column: Column = table.column(0)
    if layout(model).label_columns:
        marks = marks_of(table)
        sets = LabelSets(np.asarray(model.classes), marks > 0).as_sets()
        return np.where(np.isnan(marks).any(axis=1), np.nan, sets)
    if is_multi_label(model):
        found_sets = LabelSets.of_text(column, np.asarray(model.classes))
        return found_sets.as_sets() if len(found_sets.labels) else np.full(len(table), np.nan)
    values, unreadable = column.numbers
    if task_of_model(model) == REGRESSION or model.classes is None:
        return column.cells.astype(object) if unreadable.any() else values.copy()
    known = [category_of(label) for label in model.classes]
    found = Categories.of(column)
    own = np.array([np.nan if is_gap(name) else name for name in found.names], object)[found.codes]
    places = found.among(known, table.title(0))
    if model.classes.dtype.kind in "biuf":  # by value, however the file spells it
        equal = values[:, None] == model.classes
        places = np.where(equal.any(axis=1), equal.argmax(axis=1), places)
    return np.where(places < 0, own, model.classes.astype(object)[places])


def _libsvm_rows(path: str, known: Layout) -> Rows:
    lines, width = read_lines(path), known.schema.width
    first = lines.first_index if known.first_index is None else known.first_index
    if known.precomputed:  # LIBSVM's own index 0 numbers the rows
        return Rows(lines.matrix(0, max(lines.last_index, width))[:, 1:], lines.heads[:, 0])
    first = min(first, lines.first_index)  # the model refuses an index 0 that it does not know
    return Rows(lines.matrix(first, max(lines.last_index, first + width - 1)), lines.heads[:, 0])
