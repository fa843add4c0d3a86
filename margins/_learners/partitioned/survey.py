"""The partitions of X, y and the weights, and the first pass, which checks and counts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Labels, Matrix, offset, stack, stored
from margins._base.errors import InputError
from margins._distributed.blocks import Blocks, is_collection
from margins._distributed.passes import measured

_GLIMPSE = 256  # rows in all, from which the columns' offsets are taken
_MOST_LABELS = 10_000  # in one partition; far more than any learner takes

Pass = Callable[[str, Sequence[Callable[..., Any]], Sequence[Blocks]], list[Any]]
"""(what it is for, a job for each partition, the sources) → the results"""


class Partition(NamedTuple):
    """The checked rows of one partition."""

    X: Matrix
    y: Any
    """The values, or each row's position among `classes`."""
    weights: Floats
    classes: Labels | None

    @staticmethod
    def of(labelled: bool, X: Any, y: Any, weights: Any = None) -> "Partition":
        if not (n := X.shape[0]):
            y = np.empty(0, np.intp if labelled else float)
            return Partition(np.empty(X.shape), y, np.empty(0), None)
        classes, y = labels_of(y, n) if labelled else (None, inputs.vector(y, "y", n))
        weights = np.ones(n) if weights is None else inputs.vector(weights, "sample_weight", n)
        if weights.min() < 0:  # that some are positive is asked of all the partitions together
            inputs.weights(weights, n)
        return Partition(inputs.matrix(X, copy=False), y, weights, classes)

    @property
    def mark(self) -> tuple[float, ...]:
        """Enough to tell whether a partition comes out the same each time that it is made."""
        some = slice(None, None, len(self.y) // 8 + 1)
        return len(self.y), float(self.X[some].sum()), float(self.y.sum()), self.weights.sum()


def labels_of(y: Any, n: int) -> tuple[Labels, Any]:
    """`inputs.labels`. pandas finds the distinct texts of a column far sooner than a sort does."""
    if hasattr(y, "factorize") and y.dtype.kind == "O":
        places, distinct = y.factorize()
        if places.min() >= 0:
            classes, codes = inputs.labels(distinct, len(distinct))
            return classes, codes[places]
    return inputs.labels(y, n)


def all_labels(found: Sequence[Labels]) -> Labels:
    """The distinct labels of all the partitions, in increasing order."""
    kinds = {labels.dtype.kind for labels in found}
    every = np.concatenate(found, dtype=None if len(kinds) == 1 or kinds <= {*"biuf"} else object)
    return inputs.labels(every, len(every))[0]


class _Tally(NamedTuple):
    mark: tuple[float, ...]
    classes: Labels | None
    totals: Floats
    counts: Any
    entries: int
    glimpse: Matrix


def _tally(labelled: bool, glimpse: int, *blocks: Any) -> _Tally | None:
    """None where the blocks do not have the same rows."""
    if len({block.shape[0] for block in blocks}) > 1:
        return None
    part = Partition.of(labelled, *blocks)
    if part.classes is not None and len(part.classes) > _MOST_LABELS:
        raise InputError(
            f"y has {len(part.classes):,} distinct values, which are too many for classes. If y is "
            "a continuous quantity, use Regression."
        )
    codes = part.y if labelled else np.zeros(len(part.y), np.intp)
    sums: tuple[Any, Any] = np.bincount(codes, part.weights), np.bincount(codes)
    some = part.X[:: len(part.y) // glimpse + 1]
    return _Tally(part.mark, part.classes, *sums, stored(part.X), some)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of the rows after one pass."""

    sources: list[Blocks]
    """X, y and any weights, cut alike."""
    marks: list[tuple[float, ...]]
    classes: Labels | None
    totals: Floats
    """The weight that each partition has in each class; one column where there are no classes."""
    counts: Floats
    """The same for the number of rows."""
    offset: Floats
    """A typical value of each column that lies far from 0."""
    row_bytes: float

    @property
    def lengths(self) -> list[int]:
        return self.sources[0].lengths

    def class_factors(self, class_weight: Any) -> Floats:
        """The weight of each class."""
        classes, totals = np.asarray(self.classes), self.totals.sum(axis=0)
        return inputs.class_factors(class_weight, classes, np.arange(len(totals)), totals)

    @staticmethod
    def of(X: Any, others: dict[str, Any], labelled: bool, run: Pass) -> "Survey":
        """`others` holds y and any sample_weight, in memory or in partitions of any lengths."""
        first = Blocks.of(X)
        rest = {k: Blocks.of(v) if is_collection(v) else v for k, v in others.items()}
        jobs = [partial(_tally, labelled, _GLIMPSE // len(first.keys) + 1)] * len(first.keys)
        sources, tallies = [first, *rest.values()], [None]
        if all(_may_match(first, other) for other in rest.values()):
            tallies = run("checking the rows", jobs, sources)
        if None in tallies:
            sources = _aligned(first, rest, run)
            tallies = run("checking the rows", jobs, sources)
        if None in tallies:
            raise InputError(
                f"partition {tallies.index(None)} does not have the rows that its collection "
                "declares. Correct the chunks, as compute_chunk_sizes() does."
            )
        return Survey._from(sources, tallies, X.shape[1])

    @staticmethod
    def of_aligned(sources: list[Any], labelled: bool, run: Pass) -> "Survey":
        """From X, y and any weights, which are cut alike."""
        count = len(sources[0].lengths)
        jobs = [partial(_tally, labelled, _GLIMPSE // count + 1)] * count
        tallies = run("counting the classes", jobs, sources)
        return Survey._from(sources, tallies, tallies[0].glimpse.shape[1])

    @staticmethod
    def _from(sources: list[Blocks], tallies: list[Any], width: int) -> "Survey":
        lengths = [tally.mark[0] for tally in tallies]
        if not (filled := {k: tally for k, tally in enumerate(tallies) if lengths[k]}):
            raise InputError("X has no rows. Give at least one.")
        for k, tally in filled.items():
            if tally.glimpse.shape[1] != width:
                raise InputError(
                    f"partition {k} has {tally.glimpse.shape[1]} columns, but X declares {width}. "
                    "Give every partition the same columns."
                )
        found = [tally.classes for tally in filled.values() if tally.classes is not None]
        classes = all_labels(found) if found else None
        totals, counts = np.zeros((2, len(tallies), 1 if classes is None else len(classes)))
        for k, tally in filled.items():
            places = [0] if classes is None else classes.searchsorted(tally.classes)
            totals[k, places], counts[k, places] = tally.totals, tally.counts
        inputs.weights(totals.ravel(), totals.size)
        glimpse = stack([tally.glimpse for tally in filled.values()])
        entries = sum(tally.entries for tally in tallies) / sum(lengths)
        return Survey(
            [replace(source, lengths=lengths) for source in sources],
            [tally.mark for tally in tallies],
            classes,
            totals,
            counts,
            offset(glimpse),
            entries * (8 if isinstance(glimpse, np.ndarray) else 12),
        )


def _may_match(first: Blocks, other: Any) -> bool:
    if not isinstance(other, Blocks) or len(other.keys) != len(first.keys):
        return False
    return not (first.measured and other.measured) or first.lengths == other.lengths


def _aligned(first: Blocks, rest: dict[str, Any], run: Pass) -> list[Blocks]:
    """Everything cut as X is."""
    counting = partial(run, "counting the rows")
    sources = [measured(first, counting)]
    lengths, n = sources[0].lengths, sum(sources[0].lengths)
    for name, values in rest.items():
        if not isinstance(values, Blocks):
            text = isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U"
            values = inputs.per_row(np.array(values, object) if text else values, name, n)
            sources.append(Blocks.cut(values, lengths))
        elif (count := sum((values := measured(values, counting)).lengths)) == n:
            sources.append(values.recut(lengths))
        else:
            raise InputError(f"X has {n} rows but {name} has length {count}. Give one per row.")
    return sources
