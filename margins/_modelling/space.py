"""What stands behind a `Function`: its unknowns, and the rows at which a problem evaluates it."""

import copy
import itertools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Matrix, frozen, shifted, stack
from margins._base.errors import InputError
from margins._base.lazy import cached_property, cp
from margins._kernels.duplicates import first_equal_row
from margins._kernels.gram import Gram
from margins._kernels.kernels import Kernel, Linear, Precomputed
from margins._model.model import Heading, checked_rows
from margins._modelling.features import MOST_KERNEL_ROWS, Factor
from margins._modelling.lazy import trees
from margins._notation.formula import named, subscript

_CACHED = "gram_of_points", "grams", "factor"


@dataclass(frozen=True, eq=False)
class Rows:
    """The checked X of one f(X), and its Gram matrix if a learner has made one already."""

    X: Matrix
    gram: Gram | None = None
    order: int = field(default_factory=itertools.count().__next__)
    """Rises from one f(X) to the next, so that a problem can tell which was written first."""


@dataclass(frozen=True, eq=False)
class Call:
    """One distinct f(X) of a problem. Its `slots` are the places of its rows among the points."""

    space: "Space"
    slots: Indices
    number: int

    @property
    def rows(self) -> str:
        """How these rows are written: X, then X₂, X₃ and so on, with the function's mark."""
        return "X" + subscript(self.number) * (self.number > 1) + self.space.mark


class Space:
    """The unknowns w and b of f(x) = w·φ(x) + b.

    A `Function` holds a space without points, the `root`. Each problem has its own copy, made by
    `with_rows`, whose *points* are the rows of the problem's first X and then any others. The copy
    has unknowns of its own where the rows call for them, and those hand their values on:

    - With a kernel, w holds coordinates in a factor of the points' Gram matrix, which is made only
      if a CVXPY solver asks. The root's w has one entry, which stands for the norm. With a list of
      kernels, w has such a part for each.
    - With the linear kernel, columns that lie far from 0 are centred. The solver's unknown is then
      `intercept`, the intercept at their centre, and b is an expression in it and w.
    """

    def __init__(
        self,
        kernel: Kernel | tuple[Kernel, ...],
        intercept: bool,
        outputs: int | None = None,
        classes: Labels | None = None,
        thresholds: Any = None,
        name: str = "f",
    ) -> None:
        self.kernels = kernel if isinstance(kernel, tuple) else (kernel,)
        self.kernel_weights = np.ones(len(self.kernels))
        self.listed, self.linear = isinstance(kernel, tuple), isinstance(kernel, Linear)
        self.kernel: Kernel = reduce(operator.add, self.kernels)
        self.outputs, self.classes, self.thresholds, self.name = outputs, classes, thresholds, name
        self.suffix = "" if name == "f" else f"_{name}"
        self.mark = "" if name == "f" else f"_{named(name)}"
        """The suffix, within a formula."""
        each = () if outputs is None else (outputs,)
        self.root = self
        self.w = trees.Weights(self, (trees.UNSIZED if self.linear else len(self.kernels), *each))
        self.b: Any = cp.Variable(each, f"b{self.suffix}") if intercept else None
        self.intercept: Any = self.b
        self.first: Rows | None = None
        """The X that told the columns. It serves a problem that speaks of w and b alone."""
        self._always_first = isinstance(kernel, Precomputed)
        """Whether every problem is about those rows, as with a learner's or a Gram matrix."""
        self._kept: list[Rows] = []
        """The rows that stay first through any edit."""
        self.call_of: dict[Rows, Call] = {}
        self.calls: list[Call] = []

    # The root.

    def train_on(self, X: Matrix, heading: Heading, gram: Gram) -> None:
        """Take a learner's rows, which are checked, and their Gram matrix."""
        self._always_first = True
        self._take_first(Rows(X, gram), heading)

    def _take_first(self, rows: Rows, heading: Heading) -> Rows:
        n, d = rows.X.shape
        if isinstance(self.kernel, Precomputed) and n != d:
            raise InputError(
                f"with Precomputed, the first X given to {self.name} is the Gram matrix and must "
                f"be square, but it has shape {(n, d)}. Pass kernel(X, X), or use another kernel."
            )
        if self.linear:
            if self.w.shape[0] not in (trees.UNSIZED, d):
                raise InputError(
                    f"X has {d} columns, but {self.name}.w was used with {self.w.shape[0]} "
                    "entries. Give w one entry for each column."
                )
            self.w.resize(d)
        self.first, self.heading, self._kept = rows, heading, [rows] * self._always_first
        return rows

    def _checked(self, X: Any) -> Rows:
        if self.first is None:
            return self._take_first(Rows(inputs.matrix(X)), Heading.of(X))
        if X is self.first.X:
            return self.first
        return Rows(frozen(checked_rows(X, self.first.X.shape[1], self.heading.columns).copy()))

    def at(self, X: Any) -> Any:
        """f at these rows, as a CVXPY expression."""
        return self._evaluation(self.root._checked(X))

    def _evaluation(self, rows: Rows) -> Any:
        return trees.Evaluation(
            self.w, *([] if self.intercept is None else [self.intercept]), self, rows
        )

    # A problem's copy.

    def with_rows(self, used: Iterable[Rows] = ()) -> "Space":
        """The space of a problem that evaluates f at these rows. An edit keeps the first X."""
        assert self.first is not None
        own = list(dict.fromkeys([*self._kept, *sorted(used, key=lambda rows: rows.order)]))
        given = own or [self.first]
        if given == list(self.call_of) and own[:1] == self._kept:
            return self
        space = copy.copy(self)
        space._kept = own[:1]
        for name in _CACHED:
            vars(space).pop(name, None)
        if given[:1] != list(self.call_of)[:1]:
            space._centre(given[0])
        space._place(given)
        if not self.linear:
            length = len(self.kernels) * min(space.points.shape[0], MOST_KERNEL_ROWS)
            shape = length, *self.w.shape[1:]
            space.w = trees.Weights(self.root, shape, self.w, space._save_coordinates)
        return space

    def _centre(self, first: Rows) -> None:
        centred = self.linear and self.b is not None
        self.gram = first.gram or Gram(self.kernel, first.X, free_intercept=centred)
        self.b = self.intercept = self.root.b
        if self.gram.shift.any():
            self.intercept = trees.Relay(self.b.shape, self.b.name(), self._save_intercept)
            # CVXPY saves values from left to right, so w has its own by the time that level does.
            self.b = 1.0 * (-self.gram.shift @ self.w + self.intercept)

    def _place(self, given: list[Rows]) -> None:
        """Find each X among the points, and add the rows that are not there yet."""
        first, *others = given
        self.points, self.calls = first.X, [Call(self, np.arange(first.X.shape[0]), 1)]
        self.call_of = {first: self.calls[0]}
        for rows in others:
            slots = self.calls[0].slots if _equal(rows.X, first.X) else self._added(rows.X)
            if not (same := [call for call in self.calls if np.array_equal(call.slots, slots)]):
                self.calls.append(Call(self, slots, len(self.calls) + 1))
            self.call_of[rows] = (same or self.calls)[-1]

    def _added(self, X: Matrix) -> Indices:
        known = self.points.shape[0]
        equal = first_equal_row(stack([self.points, X]))[known:]
        if (new := np.unique(equal[equal >= known])).size:
            if isinstance(self.kernel, Precomputed):
                raise InputError(
                    f"row {new[0] - known} is not a row of the Gram matrix. A new point needs its "
                    "kernel value with itself, which a precomputed matrix does not give. Use "
                    "Custom(function)."
                )
            self.points = stack([self.points, X[new - known]])
        return np.where(equal < known, equal, known + np.searchsorted(new, equal))

    def own(self, node: Any) -> Any:
        """This function's f(X), w or b in the problem's own unknowns. None for any other node."""
        if isinstance(node, trees.Evaluation) and node.space.root is self.root:
            same = node.space.w is self.w and node.space.intercept is self.intercept
            return node if same else self._evaluation(node.rows)
        if isinstance(node, trees.Weights) and node.space is self.root:
            return self.w
        if isinstance(node, trees.Norms) and node.args[0].space is self.root:
            return node.written_out(self.w)
        return self.b if node is self.root.b else None

    @cached_property
    def gram_of_points(self) -> Gram:
        """The Gram matrix of all the points. `gram` is that of the first X."""
        if self.points.shape[0] == self.gram.n:
            return self.gram
        centred = self.gram.free_intercept and not self.linear
        return Gram(self.kernel, shifted(self.points, self.gram.shift), free_intercept=centred)

    @cached_property
    def grams(self) -> list[Gram]:
        """That of each of the `kernels`."""
        if not self.listed:
            return [self.gram_of_points]
        return [Gram(kernel, self.points, free_intercept=False) for kernel in self.kernels]

    def weighted(self, weights: Floats) -> "Space":
        """The same unknowns, for a model whose kernel is Σ weightₖ·kernelₖ."""
        space, _ = copy.copy(self), self.grams
        terms = (
            float(t) * kernel for t, kernel in zip(weights, self.kernels, strict=True) if t > 0
        )
        space.kernel_weights, space.kernel = frozen(weights.copy()), reduce(operator.add, terms)
        space.gram = Gram(space.kernel, self.gram.X, free_intercept=False)
        vars(space).pop("gram_of_points", None)
        vars(space)["grams"] = self.grams
        return space

    # For a CVXPY solver, and for `.value`.

    @cached_property
    def factor(self) -> Factor:
        """Of the `grams`."""
        return Factor(self.grams)

    def features(self, rows: Rows) -> Matrix:
        """φ(x) for these rows, as many columns wide as w is long."""
        if self.linear:
            return shifted(rows.X, self.gram.shift) if self.calls else rows.X
        if rows in self.call_of:
            return self.factor.features[self.call_of[rows].slots]
        if self.calls and (slots := copy.copy(self)._added(rows.X)).max() < self.points.shape[0]:
            return self.factor.features[slots]
        raise InputError(
            f"with a kernel, CVXPY can take {self.name}(X) only at the rows of a formulation. Add "
            "it with minimize, plus or subject_to, and use that one's cvxpy_problem."
        )

    def scores(self, rows: Rows, w: Floats) -> Floats:
        """w·φ(x) for these rows. A kernel's w stands for the function of the latest solve."""
        return np.asarray(self.features(rows) @ w if self.linear else self.w.scores(rows))

    def remember(self, norms: Floats, function: Any) -> None:
        """Give a kernel's w the value of an answer: its norm, and the function for f(X).value."""
        self.w.stand_for(norms, partial(_scores_of_model, function))

    def _save_coordinates(self, w: Floats) -> None:
        self.w.scores = partial(self._scores_of_coordinates, w)
        parts = w.reshape(len(self.kernels), -1, self.outputs or 1)
        self.w.earlier.stand_for(np.linalg.norm(parts, axis=1), self.w.scores)

    def _scores_of_coordinates(self, w: Floats, rows: Rows) -> Floats:
        if rows in self.call_of:
            return np.asarray(self.features(rows) @ w)
        parts = zip(self.kernels, self.factor.coefficients(w), strict=True)
        scores = sum(kernel(rows.X, self.points) @ own for kernel, own in parts)
        return np.reshape(scores, (-1, *w.shape[1:]))

    def _save_intercept(self, _: Floats) -> None:
        self.root.b.save_value(self.b.value)


def _scores_of_model(function: Any, rows: Rows) -> Any:
    return function(rows.X) - function.b


def _equal(A: Any, B: Any) -> bool:
    return A.shape == B.shape and type(A) is type(B) and not (A != B).sum()
