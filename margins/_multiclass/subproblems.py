"""Which rows and signs each two-class problem has."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Labels
from margins._base.lazy import cached_property
from margins._kernels.kernels import Kernel, Linear
from margins._model.model import Heading
from margins._problems.classification import Classification
from margins._problems.dataset import Dataset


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
        return np.where(self.codes[rows] == number, 1, -1)

    def name(self, number: int) -> str:
        """For messages."""
        key = self.keys[number]
        if self.paired:
            return f"classes {key[0]!r} and {key[1]!r}"
        return f"class {key!r} against the rest"

    def posed(self, rows: Indices, X: Any, y: Labels, kernel: Kernel) -> Classification:
        """The learner's problem on these rows, which have this X and y."""
        weighted = {} if self.weights is None else {"sample_weight": self.weights[rows]}
        return self.learner(X, y, kernel=kernel, **weighted, **self.arguments)

    def outline(self, rows: Indices, y: Labels) -> Classification:
        """The same with every x at 0. Its form has the right p, box and sums."""
        return self.posed(rows, Dataset(np.zeros((len(rows), 1)), False, Heading()), y, Linear())
