"""`train` and `predict` on Parquet files that stay in pieces, which Dask works through."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.errors import InputError, collecting_warnings, warn
from margins._base.lazy import require
from margins._base.tables import listed
from margins._base.threads import spans
from margins._cli import arguments
from margins._cli.data import Rows, column_options, note, target_of, training_options
from margins._cli.new_rows import matched_rows, model_options
from margins._cli.scores import Baseline, Score, warn_unless_better
from margins._cluster.blocks import Blocks, mapped
from margins._cluster.passes import Passes
from margins._model.model import Heading, Model
from margins._model.preprocessing import Preprocessing
from margins._model.raw_rows import for_raw_rows
from margins._multiclass import Multiclass
from margins._problems.quantile import Quantile
from margins._problems.regression import Regression
from margins._problems.soft_margin import SoftMargin
from margins._selection.learners import Learner
from margins._selection.partitioned import Profile, labels_in
from margins._selection.preparation import read_columns
from margins._selection.targets import CLASSIFICATION, REGRESSION, guessed_task
from margins._solve.progress import progress_bar
from margins._tables.columns import Columns
from margins._tables.files import parquet
from margins._tables.schema import require_few_categories
from margins._tables.summaries import summary_rows
from margins._tables.table import Column, Kind, Table

# The schema comes from the first rows of some of the pieces. That is all of a small table.
_GLIMPSED_ROWS, _GLIMPSED_PIECES = 50_000, 10
_SHOWN_WARNINGS = 3

Lines = Callable[[Any, Any], str]
"""(rows, their predictions) → what to print"""


def in_pieces(path: str, options: Any) -> bool:
    """Whether these rows go through Dask."""
    return parquet.is_many(path) or (options.client is not None and parquet.is_file(path))


def _each(job: Callable[[Any], Any], pieces: list[parquet.Piece], at_once: bool) -> Iterator[Any]:
    """The job's result for each piece's table, in order. Large results come a few at a time."""
    passes, warned = Passes(), []
    with progress_bar(None, total=len(pieces), unit=" partitions") as bar:
        for span in spans(len(pieces), len(pieces) if at_once else 4 * passes.threads):
            jobs = [partial(_on_piece, job, piece.name) for piece in pieces[span]]
            watch = partial(_advance, bar, span.start)
            for result, messages in passes(
                jobs, [Blocks.made(pieces[span])], watch, numbered=False
            ):
                warned += messages
                yield result
    for message in warned[:_SHOWN_WARNINGS]:
        warn(message)
    if more := len(warned[_SHOWN_WARNINGS:]):
        warn(f"there were {more:,} more warnings, about other rows.")


def _advance(bar: Any, before: int, done: int) -> None:
    bar.update(before + done - bar.n)


def _on_piece(job: Callable[[Any], Any], name: str, table: Table) -> tuple[Any, list[str]]:
    try:
        with collecting_warnings() as messages:
            return job(table), [f"in {name}, {text}" for text in dict.fromkeys(messages)]
    except InputError as error:
        raise InputError(str(error) if name in str(error) else f"in {name}, {error}") from None


def predict(model: Model, path: str, options: Any, lines: Lines | None) -> Score | None:
    """Print any lines for each piece's rows, and add up their scores if they have answers."""
    pieces, total = parquet.pieces(path, model_options(model, options)), None
    matched_rows(pieces[0](1), model)  # a missing column is reported once, and at once
    for text, score in _each(partial(_answered, model, lines), pieces, lines is None):
        sys.stdout.write(text)
        total = score and (total or Score()) + score
    return total


def _answered(model: Model, lines: Lines | None, table: Table) -> Any:
    return answered(model, lines, matched_rows(table, model))


def answered(model: Model, lines: Lines | None, rows: Rows) -> tuple[str, Score | None]:
    """The text for these rows, and their score if they have answers."""
    predicted = model.predict(rows.X)
    scored = rows.y is not None and predicted.ndim == 1
    text = lines(rows.X, predicted) if lines else ""
    return text, Score.of(model, rows.y, predicted) if scored else None


@dataclass(frozen=True, eq=False)
class _Reading:
    """From a piece's table to its columns and targets."""

    like: Columns
    target: str
    limited: tuple[str, ...]
    """The columns that were only guessed to be categories, and so must have few."""

    def __call__(self, table: Table) -> tuple[Columns, Column] | None:
        if (unlabelled := table.select([self.target]).column(0).missing).any():
            table = table[~unlabelled]
        if not len(table):
            return None
        columns = Columns.read(table.select(self.like.names or ()), self.like.schema)
        return columns, table.select([self.target]).column(0)

    def profile(self, table: Table) -> Profile | None:
        profile = (found := self(table)) and Profile.of(*found)
        return profile and self.checked(profile, str(table.file))

    def checked(self, profile: Profile, path: str) -> Profile:
        named = Table((), self.like.names, path)
        for j, known in zip(self.like.schema.categorical, profile.categories, strict=True):
            if named.column_names[j] in self.limited:
                require_few_categories(named, j, len(known))
        return profile

    def features(self, preprocessing: Preprocessing, table: Table) -> tuple[Any, Any]:
        if (found := self(table)) is None:
            return np.empty((0, preprocessing.features)), np.empty(0)
        X, y = preprocessing.apply(found[0]), found[1]
        if y.codes is None and y.values.dtype.kind == "f" and (y.values % 1).any():
            return X, y.values
        labels, codes = labels_in(y)
        if labels.dtype.kind != "U":
            return X, labels[codes]
        return X, require("pandas", "tables").Categorical.from_codes(codes, labels)  # needs no sort


def _scored(features: Callable[[Any], Any], model: Model, baseline: Baseline, table: Table) -> Any:
    X, y = features(table)
    if not len(y):
        return Score(), 0
    y, predicted = np.asarray(y), model.predict(X)
    return Score.of(model, y, predicted), baseline.losses(model, y, predicted)


def trained(options: Any) -> Model | None:
    """The model of the rows in pieces. None, after a note, where they must be in one table."""
    pieces = parquet.pieces(options.file, training_options(options))
    rows, needs = sum(piece.rows for piece in pieces), _needs_all_rows(options)
    if not needs:
        glimpse = _glimpse(pieces, options.file)
        reading, notes, y = _reading(glimpse, options)
        needs = "free text" if reading.like.texts else None
        needs = "a row of totals" if len(glimpse) == rows and _has_totals(glimpse) else needs
    if needs:
        note(f"Reading all {rows:,} rows at once, as {needs} needs that.")
        return None
    if not (profiles := list(filter(None, _each(reading.profile, pieces, at_once=True)))):
        raise InputError(f"no row of {options.file} has a {reading.target!r}. Check --target.")
    profile = reading.checked(Profile.joined(profiles), options.file)
    if len(glimpse) < rows and profile.has_totals:
        raise InputError(
            f"a row of {options.file} holds the totals of the others. Remove it, or give the rows "
            "as one file, in which it is left out."
        )
    preprocessing = profile.preprocessing(reading.like, None if options.scale is False else (-1, 1))
    _report(profile, reading, rows)
    classes, learner = _learner(profile, y, options, preprocessing.features)
    features = partial(reading.features, preprocessing)
    both = mapped([features] * len(pieces), [Blocks.made(pieces)])
    X, labels = (mapped([itemgetter(k)] * len(pieces), [both]) for k in (0, 1))
    X, labels = X.array(float, (preprocessing.features,)), labels.array(object)
    problem = learner.build(X, labels, **learner.arguments)
    solution = problem.solve(time_limit=arguments.time_left(options))
    for line in (*notes, repr(problem), repr(solution).strip("<>")):
        note(line)
    job = partial(_scored, features, solution.model, _baseline(profile, classes, learner, y))
    scores, losses = zip(*_each(job, pieces, at_once=True), strict=True)
    note(f"training {sum(scores, Score()).line(solution.model)}")
    warn_unless_better(sum(losses))
    model = for_raw_rows(solution.model, Heading(reading.like.names), preprocessing)
    return Rows(None, None, reading.target).remembered(model)


def _needs_all_rows(options: Any) -> str | None:
    needs = {
        "--tune": options.tune,
        "--probability": options.probability,
        "--hard": options.hard,
        "--text": options.text,
        f"--kernel {options.kernel}": options.kernel not in (None, "linear"),
    }
    return next((name for name, given in needs.items() if given), None)


def _glimpse(pieces: list[parquet.Piece], path: str) -> Table:
    if sum(piece.rows for piece in pieces) <= _GLIMPSED_ROWS:
        return parquet.joined([piece() for piece in pieces], path)
    some = pieces[:: len(pieces) // _GLIMPSED_PIECES + 1]
    most = _GLIMPSED_ROWS // _GLIMPSED_PIECES
    tables = [piece(most) for piece in some]
    kinds = [column.kind for column in tables[0].content]
    unseen = [j for j, kind in enumerate(kinds) if kind == Kind.TEXT]
    for piece in pieces:  # text that is missing so far may be dates or sentences further on
        unseen = [j for j in unseen if all(table.column(j).missing.all() for table in tables)]
        if not unseen:
            break
        table = piece()
        tables += [table[np.flatnonzero(~table.column(j).missing)[:most]] for j in unseen]
    return parquet.joined([table for table in tables if len(table)], path)


def _has_totals(table: Table) -> bool:
    rows, doubtful = summary_rows(table)
    return bool(len(rows) or doubtful)


def _reading(glimpse: Table, options: Any) -> tuple[_Reading, list[str], Column]:
    """How to read every piece, notes on that, and some of the targets."""
    target = target_of(glimpse, options)
    if not (unlabelled := glimpse.column(target).missing).all():
        glimpse = glimpse[~unlabelled]
    rows = Rows(glimpse.without_columns([target]), None, glimpse.column_names[target])
    like, notes = read_columns(rows.X, **(named := column_options(rows, options)))
    kinds = zip(rows.X.column_names, rows.X.content, strict=True)
    limited = (n for n, c in kinds if c.kind == Kind.TEXT and n not in named["categorical"])
    y = glimpse.column(target)
    if len(named["categorical"]) < len(options.categorical):  # it names the target
        y = y.recoded(*y.distinct, Kind.CATEGORY)
    return _Reading(like[np.arange(0)], str(rows.target), tuple(limited)), notes, y


def _report(profile: Profile, reading: _Reading, rows: int) -> None:
    if left := rows - profile.rows:
        warn(f"rows with no {reading.target!r} were left out: {left:,} of {rows:,}.")
    like = reading.like
    counts = zip(like.schema.numeric, profile.rows - profile.known, strict=True)
    if gaps := [f"{count} in {like.title(j)}" for j, count in counts if count]:
        warn(f"missing numbers were filled with their column's training mean: {listed(gaps)}.")


def _baseline(profile: Profile, classes: Any, learner: Learner, y: Column) -> Baseline:
    """A quantile is that of the glimpse, as one of all the rows would take passes of its own."""
    if classes is not None:
        given, codes = learner.arguments.get("class_weight"), np.arange(len(classes))
        weights = inputs.class_factors(given, classes, codes, profile.counts)
        return Baseline.of_classes(classes, profile.counts, weights)
    assert profile.moments is not None
    if (tau := learner.arguments.get("tau")) is None or y.missing.all():
        return Baseline(profile.moments[0])
    return Baseline(np.quantile(y.numbers[0], tau, method="inverted_cdf"))


def _learner(profile: Profile, y: Column, options: Any, width: int) -> tuple[Any, Learner]:
    """The classes, if that is the task, and the learner with its arguments."""
    labels, task = profile.labels, options.task
    if task == "auto":
        task, reason = REGRESSION, "y has more than 1,000 distinct values"
        if options.class_weight is not None or y.kind == Kind.CATEGORY:
            task, reason = CLASSIFICATION, "y is given as classes"
        elif options.epsilon is not None:
            reason = "--epsilon asks for it"
        elif labels is not None:
            task, reason = guessed_task(labels, profile.counts)
        note(f"The task is {task}, because {reason}.")
    for name, need in (("class_weight", CLASSIFICATION), ("epsilon", REGRESSION)):
        if getattr(options, name) is not None and task != need:
            raise InputError(f"{name} is for {need}, but the task is {task}. Change one of them.")
    given = {"kernel": arguments.kernel(options, width), "C": options.C}
    if task == CLASSIFICATION:
        if labels is None:
            raise InputError("y has more than 1,000 distinct values, too many for classes.")
        given["class_weight"] = arguments.class_weight(options.class_weight, labels.tolist())
        return labels, Learner(SoftMargin if len(labels) <= 2 else Multiclass).having(**given)
    if profile.moments is None:
        raise InputError(
            f"{options.target!r} is not a number, nor has it few values. Check --target."
        )
    tau, given["epsilon"] = options.quantile, options.epsilon
    learner = Learner(Regression if tau is None else Quantile).having(tau=tau, **given)
    learner, remarks = arguments.suited(learner, math.sqrt(profile.moments[1]) or 1.0)
    for line in remarks:
        note(line)
    return None, learner
