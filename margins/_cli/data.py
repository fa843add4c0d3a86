"""The training rows of a command's FILE, which is in LIBSVM's format or is a table."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Indices, Labels, Mask
from margins._base.errors import InputError, Report, visible, warn
from margins._base.formatting import listed
from margins._io.libsvm_data import has_pairs, has_queries, read_lines
from margins._io.sparse_lines import spelled
from margins._model.model import Model
from margins._model.raw_rows import for_files
from margins._selection.targets import CLASSIFICATION
from margins._tables import files, guessing
from margins._tables.files.options import Options, column_at
from margins._tables.summaries import rows_to_leave_out
from margins._tables.table import Column, Kind, Table

_ABOUT_THE_FILE = ("header", "separator", "decimal", "encoding", "sheet")
ABOUT_A_TABLE = (*_ABOUT_THE_FILE, "date_format", "target", "drop", "text", "categorical")
"""The options that only a table can have."""

Job = Callable[["Rows", Report], Any]
"""(one partition's rows, what takes its warnings) → a result"""


def note(message: object) -> None:
    """Tell the user something that is not the command's result."""
    print(visible(str(message)), file=sys.stderr)


def label_text(label: Any) -> str:
    """A label or a value as text, spelled as in a file: 1.0 is "1"."""
    return spelled(label) if isinstance(label, float) else str(label)


@dataclass(frozen=True, eq=False)
class Rows:
    """X and y, and what a model must remember to read another such file."""

    X: Any
    y: Any
    """None where the file has no answers, and NaN in a row that lacks its own."""
    target: str | None = None
    first_index: int | None = None
    has_classes: bool = False
    """Whether the file declares y as categories."""
    column_options: dict[str, Any] = field(default_factory=dict)
    """What the options say of a table's features, as `tune` takes it."""

    def each(self, job: Job, *, large_results: bool = False) -> Iterator[Any]:
        """The job's result for each partition, in order. Rows in memory are one partition.

        `large_results` are computed a few at a time.
        """
        yield job(self, warn)

    def model_for_files(self, model: Model) -> Model:
        return for_files(model, self.target, self.first_index)

    def task(self, given: str) -> str:
        """The task, where the options or the file settle it; else "auto"."""
        return CLASSIFICATION if given == "auto" and self.has_classes else given


def file_options(options: Any, **others: Any) -> Options:
    """How the command line says that its tables are saved."""
    return Options(**{name: getattr(options, name) for name in _ABOUT_THE_FILE}, **others)


def training_options(options: Any) -> Options:
    """The same for the training file, whose columns it may name."""
    known = [*filter(None, [options.target]), *options.text, *options.categorical]
    return file_options(options, known=known, dropped=options.drop)


def require_rereadable(path: str) -> None:
    """A file is read once for its format and again for its content, which a pipe would lose."""
    if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
        raise InputError(f"{path} is a pipe or a device. Save it as a file, and give that name.")


def is_libsvm(path: str, options: Any) -> bool:
    """A name such as rows.csv means a table, as some options do. Else the first lines decide."""
    require_rereadable(path)
    told = options.separator or options.encoding or options.sheet
    return not (told or files.is_named_as_table(path)) and has_pairs(path)


def training_rows(options: Any) -> Rows:
    """The rows that have an answer."""
    if is_libsvm(options.file, options):
        return _libsvm_rows(options)
    table = files.read_table(options.file, training_options(options))
    target = target_of(table, options)
    kept = set(chain(*_named_columns(table, options).values()))
    if len(summaries := rows_to_leave_out(table, kept)):
        note(f"Left out {table.places(summaries)}, summing up the others.")
        table = table[np.delete(np.arange(len(table)), summaries)]
    table = _with_typed_target(table, target, target in kept, getattr(options, "task", None))
    y, name, blank = table.column(target), table.column_names[target], _blank(table, target)
    footnotes = blank & (np.bincount(y.distinct[1]) == 1)[y.distinct[1]] & (y.kind == Kind.TEXT)
    if (unusable := y.missing | footnotes).all() or blank.all():
        raise InputError(f"no row of {table.file} has both a {name!r} and a feature. Fill them in.")
    if (unlabelled := y.missing & ~blank).any():
        warn(f"rows with no {name!r} were left out: {table.places(np.flatnonzero(unlabelled))}.")
    if (footnotes := footnotes & ~y.missing).any():
        note(f"Left out {table.places(np.flatnonzero(footnotes))}, with nothing but a remark.")
    labels, codes = labels_in(y[~unusable])
    return features_of(table[~unusable], target, labels[codes], options)


def target_of(table: Table, options: Any) -> int:
    """The position of the column to predict. It also prints the notes from reading the table."""
    names = table.column_names
    for line in table.notes:
        note(line)
    if options.target is None:
        note(f"Predicting the last column, {names[-1]!r}. --target names another.")
        options.target = names[-1]
    target = column_at(options.target, names, "--target", options.file)
    if len(names) < 2:
        raise InputError(
            f"{options.file} has only the column {names[0]!r}. It needs the target and at least "
            "one more. If it has more, name what parts them with --separator."
        )
    table.require_single_values()
    return target


def features_of(table: Table, target: int, y: Any, options: Any) -> Rows:
    """The table's other columns, beside the answers y that its target gives."""
    names, named = table.column_names, _named_columns(table, options)
    declared = table.column(target).kind == Kind.CATEGORY or target in chain(*named.values())
    about = {option: [names[j] for j in given if j != target] for option, given in named.items()}
    about |= {"date_format": options.date_format}
    X = table.without_columns([target])
    return Rows(X, y, names[target], has_classes=declared, column_options=about)


def labels_in(y: Column) -> tuple[Labels, Indices]:
    """`inputs.labels` of a column with no gap. Numbers that are all whole are integers."""
    labels, codes = inputs.labels(y.values, len(y.values))
    if labels.dtype.kind == "f" and np.abs(labels).max() < 2**53 and not (labels % 1).any():
        labels = labels.astype(np.int64)  # a gap had made them floats
    return labels, codes if y.codes is None else codes[y.codes]


def _named_columns(table: Table, options: Any) -> dict[str, list[int]]:
    """Where the columns stand that --categorical and --text name."""
    return {
        option: [
            column_at(name, table.column_names, f"--{option}", str(table.file))
            for name in getattr(options, option)
        ]
        for option in ("categorical", "text")
    }


def _with_typed_target(table: Table, j: int, spelled: bool, task: str | None) -> Table:
    cells, codes = (y := table.column(j)).distinct
    if y.kind != Kind.UNTYPED:
        return table
    if spelled:
        labels = [None if cell in ("", "?", None) else str(cell) for cell in cells]
        return table.with_column(j, Column.of_codes(labels, codes, Kind.TEXT))
    table, notes = guessing.typed(table, j, labels=True)
    for line in notes:
        note(line)
    if task != CLASSIFICATION and table.column(j).kind == Kind.TEXT:
        guessing.refuse_stray_entries(table, j)
    return table


def _blank(table: Table, target: int) -> Mask:
    """The rows in which every feature is empty."""
    blank = np.ones(len(table), bool)
    for column in table.without_columns([target]).content:
        if column.codes is None:
            blank &= column.missing
        else:
            blank &= np.array([cell in (None, "") for cell in column.values])[column.codes]
        if not blank.any():
            break
    return blank


def _libsvm_rows(options: Any) -> Rows:
    """The indices count from 0 if either the training or the test file uses index 0."""
    path, test = options.file, options.test
    if given := [name for name in ABOUT_A_TABLE if getattr(options, name) not in (None, [])]:
        raise InputError(
            f"{path} is a LIBSVM file, whose labels come first and whose columns have no names. "
            f"Leave out {listed(['--' + name.replace('_', '-') for name in given])}, or if it is a "
            "table, name its --separator."
        )
    if getattr(options, "task", None) == "auto" and has_queries(path):
        raise InputError(
            f"{path} has qid: entries, so its labels rank the rows within each query. To learn "
            "that order, use Ranking in Python. To predict the labels themselves, say which with "
            "--task classification or --task regression."
        )
    lines = read_lines(path)
    others = [read_lines(test)] if test and is_libsvm(test, options) else []
    first = min(file.first_index for file in (lines, *others))
    return Rows(lines.matrix(first, lines.last_index), lines.heads[:, 0], first_index=first)
