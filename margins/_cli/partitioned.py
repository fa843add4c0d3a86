"""Parquet files whose rows stay in partitions, which Dask works through.

The commands treat them as they treat rows in memory, which are one partition: a job runs on each,
and its results add up.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError, Report, warn
from margins._base.lazy import require
from margins._base.threads import spans
from margins._cli import arguments
from margins._cli.data import Job, Rows, features_of, labels_in, note, targets_of, training_options
from margins._cli.new_rows import matched_rows, model_options
from margins._distributed.blocks import Blocks, mapped
from margins._distributed.passes import Passes
from margins._driver.progress import progress_bar
from margins._model.model import Heading, Model
from margins._model.preprocessing import Preprocessing
from margins._model.raw_rows import for_raw_rows
from margins._selection.learners import BoundLearner
from margins._selection.metrics import Moments, total
from margins._selection.preparation import Statistics, preprocessing_for, read_columns
from margins._selection.targets import (
    CLASSIFICATION,
    MOST_CLASSES,
    MULTI_LABEL,
    NOVELTY,
    chosen_task,
)
from margins._selection.training import Trained
from margins._tables import summaries
from margins._tables.columns import Columns
from margins._tables.files import parquet
from margins._tables.label_sets import combined_tags
from margins._tables.schema import require_few_categories
from margins._tables.table import Kind, Table

# The schema comes from the first rows of some of the partitions. That is all of a small table.
_SAMPLED_ROWS, _SAMPLED_PARTITIONS = 50_000, 10
_SHOWN_WARNINGS = 3


def is_partitioned(path: str, options: Any) -> bool:
    """Whether these rows go through Dask."""
    return parquet.is_many(path) or (options.client is not None and parquet.is_file(path))


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitions(Rows):
    """Rows that are never in memory together. X and y hold a sample of them."""

    partitions: list[parquet.Partition]
    read: Callable[[Table], Rows | None]
    """Gives a partition's rows, or None if it has none to use."""

    def each(self, job: Job, *, large_results: bool = False) -> Iterator[Any]:
        passes, n, warned = Passes(), len(self.partitions), []
        with progress_bar(None, total=n, unit=" partitions") as bar:
            for span in spans(n, 4 * passes.threads if large_results else n):
                partitions = self.partitions[span]
                jobs = [partial(_run, job, self.read, part.name) for part in partitions]
                watch = partial(_advance, bar, span.start)
                found = passes(jobs, [Blocks.made(partitions)], watch, numbered=False)
                for result, messages in filter(None, found):
                    warned += messages
                    yield result
        for message in warned[:_SHOWN_WARNINGS]:
            warn(message)
        if more := len(warned[_SHOWN_WARNINGS:]):
            warn(f"there were {more:,} more warnings, about other rows.")


def _advance(bar: Any, before: int, done: int) -> None:
    bar.update(before + done - bar.n)


def _run(job: Job, read: Callable[[Table], Rows | None], file: str, table: Table) -> Any:
    """The job's result and its warnings. They name the file, as any error does."""
    messages: list[str] = []
    try:
        rows = read(table)
        return rows and (job(rows, lambda text: messages.append(f"in {file}, {text}")), messages)
    except InputError as error:
        raise InputError(str(error) if file in str(error) else f"in {file}, {error}") from None


def new_rows(path: str, model: Model, options: Any) -> Partitions:
    """Every row of the files. A missing column is reported once, and at once."""
    partitions = parquet.partitions(path, model_options(model, options))
    read = partial(matched_rows, model=model, keep=getattr(options, "keep", ()))
    return Partitions(**vars(read(partitions[0](1))), partitions=partitions, read=read)


def training_rows(options: Any) -> "TrainingPartitions | None":
    """The rows that have an answer. None, after a note, where they must be in one table."""
    partitions = parquet.partitions(options.file, training_options(options))
    n = sum(part.rows for part in partitions)
    needs = {
        "--tune": options.tune,
        "--probability": options.probability,
        "--hard": options.hard,
        "--text": options.text,
        "--threshold": options.threshold is not None,
        "--groups": options.groups,
        "--order": options.order,
        "a second --target": len(options.target) > 1,
        f"--task {options.task}": options.task in (NOVELTY, MULTI_LABEL),
        f"--kernel {options.kernel}": options.kernel not in (None, "linear"),
    }
    if not any(needs.values()):
        (target,) = targets_of(sample := _sample(partitions, options.file), options)
        y = sample.column(target)
        needs = {"a target of tags": y.kind == Kind.NESTED or combined_tags(y)}
    if not any(needs.values()):
        rows = TrainingPartitions.of(partitions, sample, target, options)
        totals, doubtful = summaries.summary_rows(sample) if len(sample) == n else ((), None)
        needs = {"a row of totals": len(totals) or doubtful, "free text": rows.columns.texts}
        if not any(needs.values()):
            return rows
    note(f"Reading all {n:,} rows at once, as {next(filter(needs.get, needs))} needs that.")
    return None


def _sample(partitions: list[parquet.Partition], path: str) -> Table:
    if sum(part.rows for part in partitions) <= _SAMPLED_ROWS:
        return parquet.joined([part() for part in partitions], path)
    most = _SAMPLED_ROWS // _SAMPLED_PARTITIONS
    tables = [part(most) for part in partitions[:: len(partitions) // _SAMPLED_PARTITIONS + 1]]
    unseen = [j for j, column in enumerate(tables[0].content) if column.kind == Kind.TEXT]
    for part in partitions:  # text that is missing so far may be dates or sentences further on
        unseen = [j for j in unseen if all(table.column(j).missing.all() for table in tables)]
        if not unseen:
            break
        table = part()
        tables += [table[np.flatnonzero(~table.column(j).missing)[:most]] for j in unseen]
    return parquet.joined([table for table in tables if len(table)], path)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingPartitions(Partitions):
    """The rows that have an answer, with the schema that their sample shows."""

    columns: Columns
    """No rows, but the schema and the names of the columns."""
    notes: list[str]

    @staticmethod
    def of(
        partitions: list[parquet.Partition], sample: Table, target: int, options: Any
    ) -> "TrainingPartitions":
        read = partial(_labelled_rows, name := sample.column_names[target])
        first = read(sample) or next(filter(None, (read(part()) for part in partitions)), None)
        if first is None:
            raise InputError(f"no row of {options.file} has a {name!r}. Check --target.")
        rows = features_of(first.X, [target], first.y, options)
        columns, notes = read_columns(rows.X, **rows.column_options)
        empty = columns[np.arange(0)]
        return TrainingPartitions(
            **vars(rows), partitions=partitions, read=read, columns=empty, notes=notes
        )

    def fit(self, options: Any, given: dict[str, Any]) -> tuple[Trained, BoundLearner, list[str]]:
        """The fit, its learner, and notes on choices. `given` is as for `TrainingData.read`."""
        statistics, counted, moments = self._survey()
        labels, codes = inputs.labels(list(counted), len(counted))
        counts = np.bincount(codes, list(counted.values()))
        task, reason = chosen_task(labels, counts, given["task"], given["implied"])
        classes = labels if task == CLASSIFICATION else None
        if classes is not None and len(classes) > MOST_CLASSES:
            raise InputError(f"y has more than {MOST_CLASSES:,} values, too many for classes.")
        if classes is None and math.isnan(moments.mean):
            raise InputError(f"{self.target!r} is not a number. Check --target and --task.")
        steps = preprocessing_for(self.columns, statistics, given["scale"])
        learner, chosen = arguments.learner(options, task, moments.unit, steps.features)
        jobs = [partial(_features, self.columns, steps, self.read)] * len(self.partitions)
        both = mapped(jobs, [Blocks.made(self.partitions)])
        X, y = (mapped([itemgetter(k)] * len(jobs), [both]) for k in (0, 1))
        weighted = learner.having(class_weight=given["class_weight"])
        problem = weighted.problem(X.array(float, (steps.features,)), y.array(object), classes)
        solution = problem.solve(time_limit=arguments.time_left(options))
        model = for_raw_rows(solution.model, Heading(self.columns.names), steps)
        trained = Trained(model, problem, solution, int(moments.weight))
        return trained, learner, [*reason, *self.notes, *chosen]

    def _survey(self) -> tuple[Statistics, Counter[Any], Moments]:
        """Summarise and check all the rows, in one pass."""
        parts: list[_Summary] = list(self.each(partial(_summary, self.columns)))
        statistics, moments = total(p.statistics for p in parts), total(p.moments for p in parts)
        declared = self.column_options["categorical"]
        X = self.X.select(self.columns.names)
        for j, met in zip(self.columns.schema.categorical, statistics.categories, strict=False):
            if X.column(j).kind == Kind.TEXT and X.names[j] not in declared:
                require_few_categories(X, j, len(met))
        n = sum(part.rows for part in self.partitions)
        if n > _SAMPLED_ROWS and summaries.has_grand_total([part.condensed for part in parts]):
            raise InputError(
                f"a row of {self.X.file} holds the totals of the others. Remove it, or give the "
                "rows as one file, in which it is left out."
            )
        if unlabelled := n - int(moments.weight):
            warn(f"rows with no {self.target!r} were left out: {unlabelled:,} of {n:,}.")
        self.columns.report_gaps((moments.weight - statistics.known).astype(np.intp))
        counted = Counter[Any]()
        for part in parts:
            counted.update(part.labels)
        return statistics, counted, moments


class _Summary(NamedTuple):
    """What the choice of the task and of the preprocessing needs to know of one partition."""

    statistics: Statistics
    labels: dict[Any, int]
    """How many rows have each value of y. It ends once they are too many for classes."""
    moments: Moments
    """Of y, or NaN if that is no number."""
    condensed: Floats


def _summary(like: Columns, rows: Rows, _: Report) -> _Summary:
    columns, weights = _columns(like, rows), np.ones(len(rows.y))
    counts = require("pandas", "tables").Series(rows.y).value_counts(sort=False)
    y = rows.y.astype(float) if rows.y.dtype.kind in "biuf" else np.full(len(weights), np.nan)
    return _Summary(
        Statistics.of(columns, weights),
        counts.head(MOST_CLASSES + 1).to_dict(),
        Moments.of(y, weights),
        summaries.condensed(np.column_stack([columns.numbers, y])),
    )


def _labelled_rows(target: str, table: Table) -> Rows | None:
    """X is the whole table, and y is of a type that every pass reads quickly."""
    if (unlabelled := table.select([target]).column(0).missing).any():
        table = table[~unlabelled]
    if not len(table):
        return None
    y = table.select([target]).column(0)
    if y.values.dtype.kind == "f" and (y.values % 1).any():
        return Rows(table, y.values)
    labels, codes = labels_in(y)
    if labels.dtype.kind == "U":
        return Rows(table, require("pandas", "tables").Categorical.from_codes(codes, labels))
    return Rows(table, labels[codes])


def _columns(like: Columns, rows: Rows) -> Columns:
    return Columns.read(rows.X.select(like.names or ()), like.schema)


def _features(like: Columns, steps: Preprocessing, read: Any, table: Table) -> tuple[Any, Any]:
    if (rows := read(table)) is None:
        return np.empty((0, steps.features)), np.empty(0)
    return steps.apply(_columns(like, rows)), rows.y
