"""What is to be predicted: classes or a quantity, and how much each row counts."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels
from margins._base.errors import InputError, warn
from margins._base.lazy import cached_property
from margins._learners.multiclass.subproblems import label_factors
from margins._selection.metrics import Moments, commonest_labels
from margins._tables.label_sets import LabelSets, combined_tags
from margins._tables.sources import column_of, declared_order, declares_categories, taken
from margins._tables.table import Column

CLASSIFICATION, REGRESSION, RANKING = "classification", "regression", "ranking"
MULTI_LABEL, NOVELTY = "multilabel", "novelty"
TASKS = ("auto", CLASSIFICATION, REGRESSION, MULTI_LABEL, NOVELTY)
"""Those that a caller may name."""

MOST_CLASSES = 1000
"""Partitions count the values of y up to here."""

_FEW_CLASSES = 20
_EVEN_CLASSES = 100  # up to here, whole numbers that are about equally common are labels too
_EVEN_RATIO = 4  # the commonest over the rarest; a measured quantity thins out far more at its ends


def guessed_task(labels: Labels, counts: Indices) -> tuple[str, str]:
    """Whether values of y that occur so often look like classes or like a quantity, and why."""
    k, n = len(labels), int(counts.sum())
    if labels.dtype.kind not in "iuf":
        return CLASSIFICATION, f"y has {k} labels that are not numbers"
    if k <= 2:
        return CLASSIFICATION, f"y has {k} distinct values"
    if (labels % 1).any():
        return REGRESSION, "y has numbers that are not whole"
    if k > MOST_CLASSES:
        return REGRESSION, f"y has more than {MOST_CLASSES:,} distinct values"
    repeated = 2 * k <= n
    even = k <= _EVEN_CLASSES and counts.max() <= _EVEN_RATIO * counts.min()
    task = CLASSIFICATION if repeated and (k <= _FEW_CLASSES or even) else REGRESSION
    return task, f"y has {k:,} distinct whole numbers in {n:,} rows"


def chosen_task(
    labels: Labels, counts: Any, task: str, implied: dict[str, str | None], declared: bool = False
) -> tuple[str, tuple[str, ...]]:
    """The task for values of y that occur so often, and a note where `task` left it "auto".

    `implied` is as for `Targets.read`. `declared` says that y has a type of categories.
    """
    needs, notes = {name: need for name, need in implied.items() if need}, tuple[str, ...]()
    if task == "auto":
        task, reason = guessed_task(labels, counts)
        if declared and labels.dtype.kind in "iuf":
            task, reason = CLASSIFICATION, "y is declared as categories"
        # An argument settles a doubtful case, but cannot make classes of a measured quantity.
        repeated = 2 * len(labels) <= counts.sum()
        doubtful = labels.dtype.kind in "iuf" and (task == CLASSIFICATION or repeated)
        if needs and task not in needs.values() and doubtful:
            task, reason = next((need, f"{name} asks for it") for name, need in needs.items())
        notes = (f"The task is {task}, because {reason}.",)
    _require(task, needs)
    return task, notes


@dataclass(frozen=True, eq=False)
class Targets:
    """y, checked, with its weights. Folds and samples are made of its entries."""

    classes: Labels | None
    """None unless each row has one class."""
    values: Any
    """Each row's position among the classes, or its value: a row of them for several outputs."""
    weights: Floats
    """The sample weights, and 0 in a class of weight 0."""
    given: Any
    """y as a learner is to get it."""
    class_weight: Any = None
    notes: tuple[str, ...] = ()

    entries: ClassVar[str] = "rows"

    @staticmethod
    def read(
        y: Any,
        n: int,
        *,
        task: Any = "auto",
        implied: dict[str, str | None] | None = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        settled: str | None = None,
        pairs: bool | None = None,
    ) -> "Targets":
        """Check y, and decide the task.

        `implied` gives the task that each of the caller's arguments is for, if only one.
        `settled` is the task of the learner, where that is known. `pairs` says whether it ranks,
        and None that it is the usual one, whose y must be flat.
        """
        task = inputs.choice(task, "task", TASKS)
        needs = dict(implied or {})
        needs |= {} if class_weight is None else {"class_weight": CLASSIFICATION}
        needs |= {} if task == "auto" else {f"task={task!r}": task}
        if task == NOVELTY:
            _require(task, needs)
            return Unlabelled(None, np.zeros(n), inputs.weights(sample_weight, n), None)
        if y is None:
            raise InputError(
                "y is missing. Give the answer for each row, or pass task='novelty' to find "
                "unusual rows without any."
            )
        classifies = pairs is None or CLASSIFICATION in needs.values()
        if not pairs and (found := _label_sets(y, task, classifies)):
            _require(MULTI_LABEL, needs)
            return MultiLabel.of(*found, inputs.weights(sample_weight, n), class_weight)
        shape = () if pairs is None else inputs.as_array(y, "y").shape
        if pairs or (len(shape) == 2 and shape[1] > 1):
            ranks = pairs or (shape[1] == 2 and shape[0] != n)
            _require(RANKING if ranks else REGRESSION, needs)
            return (Pairs if ranks else Targets)._of_table(y, n, sample_weight)
        labels, codes = inputs.labels(y, n)
        if settled:
            needs["the learner"], task = settled, settled if task == "auto" else task
        task, notes = chosen_task(labels, np.bincount(codes), task, needs, declares_categories(y))
        weights = inputs.weights(sample_weight, n)
        given = getattr(y, "array", y) if declared_order(y) else labels[codes]
        if task == REGRESSION:
            return Targets(None, inputs.vector(y, "y", n), weights, given, None, notes)
        weights = weights * (inputs.class_factors(class_weight, labels, codes, weights) > 0)[codes]
        return Targets(labels, codes, weights, given, class_weight, notes)

    @staticmethod
    def _of_table(y: Any, n: int, sample_weight: Any) -> "Targets":
        if len(values := inputs.floats(y, "y")) != n:
            raise InputError(f"X has {n} rows but y has {len(values)}. Give one per row.")
        return Targets(None, values, inputs.weights(sample_weight, n), np.asarray(y))

    @property
    def task(self) -> str:
        return REGRESSION if self.classes is None else CLASSIFICATION

    def rows(self, entries: Indices) -> Indices:
        """The rows of X that these entries refer to."""
        return entries

    def row_weights(self, entries: Indices) -> Floats:
        """How much each of those rows counts."""
        return self.weights[entries]

    def for_learner(self, entries: Indices) -> Any:
        """The y of a problem on those rows."""
        return taken(self.given, entries)

    def answers(self, entries: Indices, predicted: Floats) -> Floats:
        """What to compare with `values`, given a number for each of those rows."""
        return predicted

    @property
    def y(self) -> Labels:
        """The caller's own label or value for each row."""
        return np.asarray(self.values if self.classes is None else self.classes[self.values])

    @property
    def used(self) -> Indices:
        """The rows that have any weight."""
        return np.flatnonzero(self.weights)

    @cached_property
    def unit(self) -> float:
        """The standard deviation of a quantity, or else 1.

        Multiplying y, C and ε by one factor multiplies f by it, so C and ε follow this unit.
        """
        return Moments.of(self.values, self.weights).unit if self.task == REGRESSION else 1.0

    def weight_arguments(self, rows: Indices) -> dict[str, Any]:
        """What tells a learner the weights in a fit to these rows, if there are any."""
        weights, codes = self.weights[rows], self.values[rows]
        if self.classes is None or self.class_weight is None:
            return {"sample_weight": weights} if (self.weights != 1).any() else {}
        return {"sample_weight": weights * self.class_factors(rows)[codes]}

    def is_constant(self, rows: Indices) -> bool:
        """Whether these rows all have the same labels, so that no classifier can be fitted."""
        return self.task in (CLASSIFICATION, MULTI_LABEL) and not np.ptp(self.values[rows], 0).any()

    def class_factors(self, rows: Indices) -> Floats:
        """The weight of each class, in a fit to these rows."""
        assert self.classes is not None
        codes, weights = self.values[rows], self.weights[rows]
        return inputs.class_factors(self.class_weight, self.classes, codes, weights)

    def constant(self, rows: Indices, tau: float | None = None) -> Any:
        """As in `values`: the commonest class, the mean, or the `tau` quantile."""
        if tau is not None:
            weights = self.weights[rows]
            return np.quantile(self.values[rows], tau, weights=weights, method="inverted_cdf")
        if self.classes is None:
            return np.average(self.values[rows], axis=0, weights=self.weights[rows])
        return np.bincount(self.values[rows], self.weights[rows]).argmax()


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(Targets):
    """An entry is a pair (i, j) of rows, and its value is 1: f(xᵢ) − f(xⱼ) should be positive."""

    n: int

    entries = "pairs"
    task = RANKING

    @staticmethod
    def _of_table(y: Any, n: int, sample_weight: Any) -> "Pairs":
        pairs = inputs.as_array(y, "y")
        if pairs.shape[1:] != (2,) or not pairs.size or not np.isin(pairs, np.arange(n)).all():
            raise InputError(
                f"y must hold pairs (i, j) of row numbers from 0 to {n - 1}, where row i of X "
                f"should score above row j. Its shape is {pairs.shape}."
            )
        weights = inputs.weights(sample_weight, len(pairs))
        return Pairs(None, np.ones(len(pairs)), weights, pairs.astype(np.intp), n=n)

    def rows(self, entries: Indices) -> Indices:
        whole = np.array_equal(entries, np.arange(len(self.given)))
        return np.arange(self.n) if whole else np.unique(self.given[entries])

    def row_weights(self, entries: Indices) -> Floats:
        return np.ones(len(self.rows(entries)))

    def for_learner(self, entries: Indices) -> Indices:
        return np.asarray(self.rows(entries).searchsorted(self.given[entries]))

    def answers(self, entries: Indices, predicted: Floats) -> Floats:
        above, below = predicted[self.for_learner(entries)].T
        return np.asarray(above - below)

    def constant(self, rows: Indices, tau: float | None = None) -> float:
        return 0.0


class Unlabelled(Targets):
    """Rows that have weights, but no y."""

    task = NOVELTY

    def for_learner(self, entries: Indices) -> None:
        return None


class MultiLabel(Targets):
    """`values` has a column of 0 and 1 for each label, and `given` holds the `LabelSets`."""

    task = MULTI_LABEL

    @staticmethod
    def of(sets: LabelSets, reason: str, weights: Floats, class_weight: Any) -> "MultiLabel":
        sets.check(weights)
        label_factors(class_weight, sets, weights)  # which checks them
        note = f"The task is multi-label with {len(sets.labels)} labels, because {reason}."
        return MultiLabel(None, sets.matrix.astype(np.int8), weights, sets, class_weight, (note,))

    def for_learner(self, entries: Indices) -> LabelSets:
        """A fold may have no row with some rare label. Its fit goes without that label."""
        learned = (sets := self.given[entries]).varying(self.weights[entries])
        return LabelSets(sets.labels[learned], sets.matrix[:, learned])

    def columns_of(self, labels: Labels) -> Indices:
        """Where each of a model's labels stands in `values`, or −1."""
        return np.asarray(self.given.places(labels))

    def aligned(self, labels: Labels, answers: Any, no: float = 0.0) -> Floats:
        """A model's answers for its own labels, as a column for each of ours.

        A label that it lacks gets the commoner answer: 1, or else `no`.
        """
        full = np.tile(np.where(self.values.mean(axis=0) > 0.5, 1.0, no), (len(answers), 1))
        places = self.columns_of(labels)
        full[:, places[places >= 0]] = answers[:, places >= 0]
        return full

    def weight_arguments(self, rows: Indices) -> dict[str, Any]:
        given = self.class_weight
        given = inputs.ClassWeights(given) if hasattr(given, "items") else given
        return super().weight_arguments(rows) | ({} if given is None else {"class_weight": given})

    def class_factors(self, rows: Indices) -> Floats:
        """For each label, the weight of the rows with it over that of the rows without."""
        without, having = label_factors(self.class_weight, self.given[rows], self.weights[rows]).T
        return np.asarray(having / without)

    def constant(self, rows: Indices, tau: float | None = None) -> Any:
        return commonest_labels(super().constant(rows))


def holds_tags(y: Column, option: str, declared: bool) -> str | None:
    """Why a column of text is to be split into tags, if it is. A doubtful case gets a warning.

    So does a column that is `declared` as categories.
    """
    if not (found := combined_tags(y)):
        return None
    keeps = f"{option.format(CLASSIFICATION)} takes each different text as one class"
    if found[1] and not declared:
        return f"labels such as {found[0]!r} are lists of tags ({keeps})"
    warn(
        f"labels such as {found[0]!r} look like several tags, but each different text was taken as "
        f"one class. To learn each tag, give {option.format(MULTI_LABEL)}. To keep the classes "
        f"without this warning, give {option.format(CLASSIFICATION)}."
    )
    return None


def _label_sets(y: Any, task: str, classifies: bool) -> tuple[LabelSets, str] | None:
    """The labels of a y that may have several in a row, and what shows that it may.

    Unless the learner `classifies`, a table of numbers is left for one with several outputs.
    """
    if task == REGRESSION:
        return None
    if (sets := LabelSets.of(y)) is not None:
        if classifies or task == MULTI_LABEL or not _is_table(y):
            return sets, "a row of y can have several"
        return None
    reason = "that was asked for" if task == MULTI_LABEL else None
    given = inputs.as_array(y, "y")
    if task == "auto" and given.dtype.kind in "OU" and given.shape[1:] in ((), (1,)):
        reason = holds_tags(column_of(given.ravel()), "task={!r}", declares_categories(y))
    if reason is None and not (classifies and given.ndim == 2 and given.shape[1] > 1):
        return None
    sets = LabelSets.of(y, sure=True)
    assert sets is not None
    return sets, str(reason)


def _is_table(y: Any) -> bool:
    with suppress(ValueError):  # its rows differ in length
        return np.ndim(y) == 2 and np.asarray(y).dtype.kind in "biuf"
    return False


def _require(task: str, needs: Mapping[str, str | None]) -> None:
    for name, need in needs.items():
        if need not in (None, task) and (need, task) != (CLASSIFICATION, MULTI_LABEL):
            raise InputError(
                f"{name} is for {need}, but the task is {task}. Drop it, or change the task."
            )
