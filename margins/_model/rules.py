"""Rules that turn decision values into predictions."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from margins._base.arrays import Floats, Indices, Labels, frozen


@dataclass(frozen=True, eq=False)
class Sign:
    """The second of two labels where f(x) > 0, and the first elsewhere."""

    classes: Labels

    def __call__(self, decision: Floats) -> Labels:
        return np.asarray(self.classes[(decision > 0).astype(np.intp)])


@dataclass(frozen=True, eq=False)
class Value:
    """f(x) itself, for regression: a column for each output, where there are several."""

    def __call__(self, decision: Floats) -> Labels:
        return decision


@dataclass(frozen=True, eq=False)
class Inside:
    """+1 inside the region or on its boundary, which is `tolerance` thick; −1 outside."""

    tolerance: float

    def __call__(self, decision: Floats) -> Labels:
        return np.where(decision >= -self.tolerance, 1, -1)


@dataclass(frozen=True, eq=False)
class Vote:
    """One against one: a column for each pair (0, 1), (0, 2), …, positive for the later class.

    The class with the most votes wins. A tie goes to the largest summed decision value.
    """

    classes: Labels

    def tally(self, decision: Floats) -> tuple[Floats, Floats]:
        """The votes and the summed decision values of each class, a row per row."""
        k = len(self.classes)
        if len(decision) == 1:  # the loop over the classes would take longer than the kernel
            (first, second), f = class_pairs(k), decision[0]
            wins = np.bincount(np.where(f > 0, second, first), minlength=k)
            totals = np.bincount(second, f, k) - np.bincount(first, f, k)
            return wins[None].astype(np.float64), totals[None].astype(np.float64)
        votes, sums = np.zeros((2, k, len(decision)))
        ends = np.cumsum(np.arange(k - 1, 1, -1))
        for i, later in enumerate(np.split(np.ascontiguousarray(decision.T), ends)):
            lost = later > 0  # class i against each later class
            votes[i + 1 :] += lost
            votes[i] += len(later) - lost.sum(axis=0)
            sums[i + 1 :] += later
            sums[i] -= later.sum(axis=0)
        return votes.T, sums.T

    def __call__(self, decision: Floats) -> Labels:
        votes, sums = self.tally(decision)
        leading = votes == votes.max(axis=1, keepdims=True)
        return np.asarray(self.classes[np.where(leading, sums, -np.inf).argmax(axis=1)])


@lru_cache(maxsize=8)
def class_pairs(k: int) -> tuple[Indices, ...]:
    """The earlier and the later class of each pair, in the order of the columns."""
    return tuple(map(frozen, np.triu_indices(k, 1)))


@dataclass(frozen=True, eq=False)
class RankedVote(Vote):
    """LIBSVM's vote, in which a tie goes to the class that comes first in `order`."""

    order: Indices
    """Positions in `classes`."""

    def __call__(self, decision: Floats) -> Labels:
        votes, _ = self.tally(decision)
        return np.asarray(self.classes[self.order[votes[:, self.order].argmax(axis=1)]])


@dataclass(frozen=True, eq=False)
class Largest:
    """A column for each class, and the largest value wins."""

    classes: Labels

    def __call__(self, decision: Floats) -> Labels:
        return np.asarray(self.classes[decision.argmax(axis=1)])


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Ordered classes: `classes[k]`, where k of the thresholds lie below f(x)."""

    classes: Labels
    thresholds: Floats

    def __call__(self, decision: Floats) -> Labels:
        return np.asarray(self.classes[np.sort(self.thresholds).searchsorted(decision)])


@dataclass(frozen=True, eq=False)
class EachLabel:
    """Multi-label: a column for each label, with 1 where its f(x) > 0 and 0 elsewhere."""

    classes: Labels

    def __call__(self, decision: Floats) -> Labels:
        return (decision > 0).astype(np.int64)


Rule = Sign | Value | Inside | Vote | Largest | Thresholds | EachLabel


def rule_for(classes: Labels | None, outputs: int | None, thresholds: Floats | None) -> Rule:
    """How to read a function that a user has declared with these arguments."""
    if classes is None:
        return Value()
    if thresholds is not None:
        return Thresholds(classes, frozen(np.array(thresholds, dtype=float, ndmin=1)))
    return Sign(classes) if outputs is None else Largest(classes)
