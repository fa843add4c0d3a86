"""The training rows of a command's FILE, which is in LIBSVM's format or is a table."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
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
from margins._selection.folds import times_in
from margins._selection.targets import CLASSIFICATION, MULTI_LABEL, NOVELTY, holds_tags
from margins._tables import files, guessing, times
from margins._tables.categories import MISSING, Categories
from margins._tables.files.options import Options, column_at
from margins._tables.label_sets import LabelSets, combined_tags, marks_of
from margins._tables.names import position_of
from margins._tables.summaries import rows_to_leave_out
from margins._tables.table import Column, Kind, Table

_ABOUT_THE_FILE = ("header", "separator", "decimal", "encoding", "sheet")
_ABOUT_A_TABLE: tuple[str, ...] = (
    *_ABOUT_THE_FILE,
    "date_format",
    "target",
    "drop",
    "text",
    "categorical",
)
_ABOUT_A_TABLE += ("groups", "order", "calendar")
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
    fold_options: dict[str, Any] = field(default_factory=dict)
    """Any `groups` and `order`, likewise."""
    kept: Table | None = None
    """The columns to copy to the output."""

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


def table_options(options: Any) -> list[str]:
    """The options that were given, and that only a table can have."""
    values = {name: getattr(options, name, None) for name in _ABOUT_A_TABLE}
    return [f"--{name.replace('_', '-')}" for name, v in values.items() if v not in (None, [])]


def file_options(options: Any, **others: Any) -> Options:
    """How the command line says that its tables are saved."""
    return Options(**{name: getattr(options, name) for name in _ABOUT_THE_FILE}, **others)


def training_options(options: Any) -> Options:
    """The same for the training file, whose columns it may name."""
    folding = [*_fold_columns(options).values()]
    known = [*options.target, *options.text, *options.categorical, *folding]
    dropped = [name for name in options.drop if position_of(name, folding) is None]
    return file_options(options, known=known, dropped=dropped)


def _fold_columns(options: Any) -> dict[str, str]:
    return {name: given for name in ("groups", "order") if (given := getattr(options, name, None))}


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
    targets = targets_of(table, options)
    kept = set(chain(*_named_columns(table, options).values()))
    if len(summaries := rows_to_leave_out(table, kept)):
        note(f"Left out {table.places(summaries)}, holding totals of the other rows.")
        table = table[np.delete(np.arange(len(table)), summaries)]
    if len(targets) != 1:
        return _rows_with_marks(table, targets, options)
    target, task = targets[0], getattr(options, "task", None)
    y, guessed = table.column(target), task == "auto" and target not in kept
    if task and (task == MULTI_LABEL or y.kind == Kind.NESTED or (guessed and _has_tags(y))):
        table = table[~(blank_rows(table, targets) & blank_rows(table.columns_at(targets), []))]
        return features_of(table, targets, LabelSets.of_text(table.column(target)), options)
    table.require_single_values()
    table = _with_typed_target(
        table, target, target in kept, CLASSIFICATION if options.logistic else task
    )
    y, name, blank = table.column(target), table.column_names[target], blank_rows(table, targets)
    footnotes = blank & (np.bincount(y.distinct[1]) == 1)[y.distinct[1]] & (y.kind == Kind.TEXT)
    if (unusable := y.missing | footnotes).all() or blank.all():
        raise InputError(f"no row of {table.file} has both a {name!r} and a feature. Fill them in.")
    if (unlabelled := y.missing & ~blank).any():
        warn(f"rows with no {name!r} were left out: {table.places(np.flatnonzero(unlabelled))}.")
    if (footnotes := footnotes & ~y.missing).any():
        note(
            f"Left out {table.places(np.flatnonzero(footnotes))}, holding only a remark and no "
            "features."
        )
    labels, codes = labels_in(y[~unusable])
    rows = features_of(table[~unusable], targets, labels[codes], options)
    return replace(rows, has_classes=True) if guessed and combined_tags(y) else rows


def _has_tags(y: Column) -> bool:
    if reason := holds_tags(y, "--task {}", y.kind == Kind.CATEGORY):
        note(f"Splitting the target into tags, because {reason}.")
    return bool(reason)


def _rows_with_marks(table: Table, targets: list[int], options: Any) -> Rows:
    """The rows of a table that has a column of yes and no for each label, or no target at all."""
    usable, y = ~blank_rows(table, targets), None
    if targets:
        marks = marks_of(columns := table.columns_at(targets))
        if len(gaps := np.flatnonzero(usable & np.isnan(marks).any(axis=1))):
            warn(f"rows with an empty target were left out: {table.places(gaps)}.")
        usable[gaps] = False
        y = LabelSets(np.array(columns.column_names), marks[usable] > 0)
    if not usable.any():
        raise InputError(f"no row of {table.file} is filled in enough to learn from. Fill them in.")
    return features_of(table[usable], targets, y, options)


def targets_of(table: Table, options: Any) -> list[int]:
    """The positions of the columns to predict. It also prints the notes from reading the table."""
    names, task = table.column_names, getattr(options, "task", None)
    for line in table.notes:
        note(line)
    if not options.target and task != NOVELTY:
        note(f"Predicting the last column, {names[-1]!r}. --target names another.")
        options.target = [names[-1]]
    targets = [
        *dict.fromkeys(column_at(n, names, "--target", options.file) for n in options.target)
    ]
    if len(targets) > 1 and task is None:
        raise InputError("this command takes one --target. For several, use margins train.")
    if len(names) == len(targets):
        raise InputError(
            f"{options.file} has only the column {listed(list(map(repr, names)))}. It needs the "
            "target and at least one more. If it has more, say what separates them with "
            "--separator."
        )
    table.without_columns(targets).require_single_values()
    return targets


def features_of(table: Table, targets: list[int], y: Any, options: Any) -> Rows:
    """The table's other columns, beside the answers y that its targets give."""
    names, named = table.column_names, _named_columns(table, options)
    fold_options, unused = {}, list(targets)
    for option, name in _fold_columns(options).items():
        column = table.columns_at([j := column_at(name, names, f"--{option}", options.file)])
        is_order = option == "order"
        fold_options[option] = (
            times_in(column, options.date_format) if is_order else _groups(column)
        )
        dropped = any(position_of(each, names) == j for each in options.drop)
        if dropped or not (is_order or j in chain(*named.values())):
            unused.append(j)
    about: dict[str, Any] = {
        option: [names[j] for j in js if j not in unused] for option, js in named.items()
    }
    X, date_format = table.without_columns(unused), options.date_format
    if date_format and "order" in fold_options:  # the format may be for that column alone
        formats = (times.format_of(X, j, date_format) for j in range(X.shape[1]))
        date_format = date_format if date_format in formats else None
    about |= {"date_format": date_format, "calendar": bool(getattr(options, "calendar", None))}
    rows = Rows(X, y, column_options=about, fold_options=fold_options)
    if len(targets) != 1:
        return rows
    declared = table.column(targets[0]).kind == Kind.CATEGORY or targets[0] in chain(
        *named.values()
    )
    return replace(rows, target=names[targets[0]], has_classes=declared)


def _groups(column: Table) -> Indices:
    found = Categories.of(column.column(0))
    if MISSING in found.names:
        row = int(np.argmax(found.codes == found.names.index(MISSING)))
        raise column.refusal(0, row, "so that row is in no group. Give every row one.")
    return found.codes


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


def blank_rows(table: Table, targets: list[int]) -> Mask:
    """The rows in which every feature is empty."""
    blank = np.ones(len(table), bool)
    for column in table.without_columns(targets).content:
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
    if given := table_options(options):
        raise InputError(
            f"{path} is a LIBSVM file, whose labels come first and whose columns have no names. "
            f"Leave out {listed(given)}, or if it is a "
            "table, name its --separator."
        )
    if getattr(options, "task", None) == "auto" and not options.logistic and has_queries(path):
        raise InputError(
            f"{path} has qid: entries, so its labels rank the rows within each query. To learn "
            "that order, use Ranking in Python. To predict the labels themselves, say which with "
            "--task classification or --task regression."
        )
    lines = read_lines(path)
    others = [read_lines(test)] if test and is_libsvm(test, options) else []
    first = min(file.first_index for file in (lines, *others))
    y = None if getattr(options, "task", None) == NOVELTY else lines.heads[:, 0]
    if y is None and len(np.unique(lines.heads)) > 1:
        note(f"Novelty detection ignores the labels of {path}, and takes every row as normal.")
    return Rows(lines.matrix(first, lines.last_index), y, first_index=first)
