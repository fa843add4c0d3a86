"""Which rows and signs each two-class problem has."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Mask
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._form.terms import RowTerms
from margins._kernels.kernels import Kernel
from margins._learners.classification import Classification
from margins._tables.label_sets import LabelSets

MOST_CLASSES = 1000
"""One against one then has half a million subproblems."""

MOST_FRACTIONAL_CLASSES = 50
"""More labels such as 0.37 than this are a measured quantity."""


@dataclass(frozen=True, eq=False)
class Subproblems:
    """All that defines the two-class problems except X, so that a solution can keep it."""

    classes: Labels
    """The labels that have any weight."""
    codes: Indices
    """Each row's position among them, or their number where its class has no weight."""
    weights: Floats | None
    """Each row's sample weight times its class weight; None where neither was given."""
    paired: bool
    """One against one, and not against the rest."""
    learner: type[Classification]
    arguments: dict[str, Any]
    present: Mask | None = None
    """Where a row may have several labels, whether it has each. `codes` then says nothing."""

    def __len__(self) -> int:
        k = len(self.classes)
        return k * (k - 1) // 2 if self.paired else k

    @cached_property
    def keys(self) -> list[Any]:
        """A pair of labels for each subproblem, or one label."""
        labels = self.classes.tolist()
        return list(combinations(labels, 2)) if self.paired else list(labels)

    @cached_property
    def numbers(self) -> dict[Any, int]:
        """Each key's position."""
        return {key: number for number, key in enumerate(self.keys)}

    @cached_property
    def pairs(self) -> Indices:
        """For each pair, the positions of its two classes."""
        return np.argwhere(np.less.outer(*2 * [np.arange(len(self.classes))]))

    @cached_property
    def sizes(self) -> Indices:
        """The number of rows in each class."""
        return np.bincount(self.codes)[: len(self.classes)]

    @cached_property
    def members_of(self) -> list[Indices]:
        """The rows of each class."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes))[:-1]

    def members(self, codes: Indices) -> Indices:
        """The rows of these classes, one class after another."""
        return np.concatenate([self.members_of[code] for code in codes.tolist()])

    def rows(self, number: int) -> Indices:
        """The caller's rows that this subproblem sees."""
        if not self.paired:
            return np.arange(len(self.codes))
        return np.sort(self.members(self.pairs[number]))

    def labels(self, number: int, rows: Indices) -> Labels:
        """The subproblem's y at these rows."""
        if self.paired:
            return self.classes[self.codes[rows]]
        own = self.codes[rows] == number if self.present is None else self.present[rows, number]
        return np.where(own, 1, -1)

    def name(self, number: int) -> str:
        """For messages."""
        key = self.keys[number]
        if self.paired:
            return f"classes {key[0]!r} and {key[1]!r}"
        return f"class {key!r} against the rest" if self.present is None else f"label {key!r}"

    def posed(self, rows: Indices, X: Any, y: Labels, kernel: Kernel) -> Classification:
        """The learner's problem on these rows, which have this X and y."""
        weighted = {} if self.weights is None else {"sample_weight": self.weights[rows]}
        return self.learner(X, y, kernel=kernel, **weighted, **self.arguments)

    @cached_property
    def without_data(self) -> Classification:
        """The learner with its arguments alone."""
        return self.learner._without_data(**self.arguments)

    def terms(self, rows: Indices, signs: Floats) -> RowTerms:
        """Those of the learner for these rows, on these sides."""
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return self.without_data._terms(signs, weights)


def label_factors(class_weight: Any, sets: LabelSets, weights: Floats) -> Floats:
    """For each label, the weights of the rows without it and with it, as two columns."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.column_stack([weights @ ~sets.matrix, weights @ sets.matrix])
        return np.asarray(weights.sum() / 2 / totals)
    own = inputs.class_factors(class_weight, sets.labels, np.empty(0, np.intp), weights)
    if not own.all():
        raise InputError("class_weight is 0 for a label. Leave that label out of y instead.")
    return np.column_stack([np.ones(len(own)), own])


def present_classes(labels: Any, totals: Any) -> Mask:
    """Which classes have any weight. There must be two, and not too many labels."""
    fractional = labels.dtype.kind == "f" and bool((labels % 1).any())
    limit = MOST_FRACTIONAL_CLASSES if fractional else MOST_CLASSES
    if len(labels) > limit:
        raise InputError(
            f"y has {len(labels):,} distinct values, and the limit is {limit:,} classes"
            f"{' where labels are not whole numbers' if fractional else ''}. If y is a "
            "continuous quantity, use Regression; otherwise merge the rare classes."
        )
    if np.count_nonzero(totals) < 2:
        raise InputError(
            f"y has only one class{' with any weight' if len(labels) > 1 else ''}, so there is "
            "nothing to separate. Give rows of two classes or more, or look for anomalies with "
            "OneClass."
        )
    return np.asarray(totals > 0)
