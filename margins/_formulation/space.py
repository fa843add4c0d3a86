"""What stands behind a `Function`: its unknowns, and the points at which it has been evaluated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Matrix, shifted, stack
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._formulation.features import MOST_KERNEL_ROWS, Factor
from margins._formulation.lazy import trees
from margins._formulation.notation import named, subscript
from margins._kernels.copies import first_equal_row
from margins._kernels.gram import Gram
from margins._kernels.kernels import Kernel, Linear, Precomputed
from margins._model.model import Heading, checked_rows


@dataclass(frozen=True, eq=False)
class Call:
    """One f(X). Its `slots` are the numbers of its rows among the space's points."""

    space: "Space"
    slots: Indices
    number: int

    @property
    def rows(self) -> str:
        """How these rows are written: X, then X₂, X₃ and so on, with the function's mark."""
        return "X" + subscript(self.number) * (self.number > 1) + self.space.mark

    @property
    def name(self) -> str:
        return f"{self.space.name}({self.rows})"


class Space:
    """The unknowns w and b of f(x) = w·φ(x) + b.

    The points are the rows of the first X, then any other rows that f has been given. With a
    kernel, w holds coordinates in a factor of their Gram matrix, which is made only if a CVXPY
    solver asks. With the linear kernel, columns that lie far from 0 are centred: the solver's
    unknown is then `level`, the intercept at their centre, and b is an expression in it and w.
    """

    def __init__(
        self,
        kernel: Kernel,
        intercept: bool,
        outputs: int | None = None,
        classes: Labels | None = None,
        thresholds: Any = None,
        name: str = "f",
    ) -> None:
        self.kernel, self.linear = kernel, isinstance(kernel, Linear)
        self.outputs, self.classes, self.thresholds, self.name = outputs, classes, thresholds, name
        self.suffix = "" if name == "f" else f"_{name}"
        self.mark = "" if name == "f" else f"_{named(name)}"
        """The suffix, within a formula."""
        each = () if outputs is None else (outputs,)
        self.w = trees.Weights(self, (trees.UNKNOWN, *each), f"w{self.suffix}")
        self.level: Any = trees.Intercept(self, each, f"b{self.suffix}") if intercept else None
        self.calls: list[Call] = []
        self._b: Any = self.level
        self._early_b: Any = None
        self._factor: tuple[Any, Any] = None, None
        self._answer: tuple[Any, Any] = None, None

    @property
    def b(self) -> Any:
        """The intercept, or None."""
        return self._b

    def keep_intercept(self, value: Any) -> None:
        """Give an answer's b to the variable that was handed out before any rows."""
        if self._early_b is not None:
            self._early_b.save_value(value)

    def start(self, X: Matrix, heading: Heading, gram: Gram | None = None) -> None:
        """Take the first rows, which are checked, and their Gram matrix if there is one already."""
        if isinstance(self.kernel, Precomputed) and X.shape[0] != X.shape[1]:
            raise InputError(
                f"with Precomputed, the first X given to {self.name} is the Gram matrix and must "
                f"be square, but it has shape {X.shape}. Pass kernel(X, X), or use another kernel."
            )
        if self.linear and self.w.shape[0] not in (trees.UNKNOWN, X.shape[1]):
            raise InputError(
                f"X has {X.shape[1]} columns, but {self.name}.w was used with {self.w.shape[0]} "
                "entries. Give w one entry for each column."
            )
        centred = self.linear and self.level is not None
        self.gram = gram or Gram(self.kernel, X, balanced=centred)
        self.points, self.heading = X, heading
        self._resize()
        if self.gram.shift.any():
            self._early_b, self.level = self.level, cp.Variable(self.level.shape, self.level.name())
            self._b = 1.0 * (self.level - self.gram.shift @ self.w)
        self.calls.append(Call(self, np.arange(X.shape[0]), 1))

    def at(self, X: Any = None) -> Any:
        """f at these rows, or at the first ones, as a CVXPY expression."""
        if X is not None and not self.calls:
            self.start(inputs.matrix(X), Heading.of(X))
            X = None
        call = self.calls[0] if X is None else self._call(X)
        return trees.Evaluation(self.w, *([] if self.level is None else [self.level]), call)

    def _call(self, X: Any) -> Call:
        if X is self.points and X.shape[0] == self.gram.n:
            return self.calls[0]
        rows, known = (
            checked_rows(X, self.points.shape[1], self.heading.columns),
            self.points.shape[0],
        )
        first = self.points if known == self.gram.n else self.points[: self.gram.n]
        if rows.shape == first.shape and type(rows) is type(first) and not (rows != first).sum():
            return self.calls[0]
        equal = first_equal_row(stack([self.points, rows]))[known:]
        if (new := np.unique(equal[equal >= known])).size:
            if isinstance(self.kernel, Precomputed):
                raise InputError(
                    f"row {new[0] - known} is not a row of the Gram matrix, and a new point needs "
                    "kernel values that precomputed ones lack. Use Custom(function)."
                )
            self.points = stack([self.points, rows[new - known]])
            self._resize()
        slots = np.where(equal < known, equal, known + np.searchsorted(new, equal))
        if earlier := [call for call in self.calls if np.array_equal(call.slots, slots)]:
            return earlier[0]
        self.calls.append(Call(self, slots, len(self.calls) + 1))
        return self.calls[-1]

    def _resize(self) -> None:
        n, d = self.points.shape
        self.w.resize(d if self.linear else min(n, MOST_KERNEL_ROWS))

    def gram_of(self, slots: Indices) -> Gram:
        """The Gram matrix of the first rows and the other points among these sorted slots."""
        if len(slots) == self.gram.n:
            return self.gram
        centred = self.gram.balanced and not self.linear
        return Gram(self.kernel, shifted(self.points[slots], self.gram.shift), balanced=centred)

    # For a CVXPY solver, and for `.value`.

    def features(self, slots: Indices) -> Matrix:
        """φ(x) for these points, as many columns wide as w is long."""
        if self.linear:
            return self.gram.X if slots is self.calls[0].slots else self._centred(slots)
        return self.factor(np.arange(self.points.shape[0])).features[slots]

    def factor(self, slots: Indices) -> Factor:
        """The factor of `gram_of(slots)`. The last one is kept."""
        if not np.array_equal(slots, self._factor[0]):
            self._factor = slots, Factor(self.gram_of(slots))
        factor: Factor = self._factor[1]
        return factor

    def _centred(self, slots: Indices) -> Matrix:
        return shifted(self.points[slots], self.gram.shift)

    def scores(self, slots: Indices, w: Floats) -> Floats:
        """w·φ(x) for these points, where w is from a CVXPY solver or from `remember`."""
        if self.linear:
            return np.asarray(self._centred(slots) @ w)
        marker, function = self._answer
        if w is marker:
            return np.asarray(function(self.points[slots]) - function.b)
        factor = self.factor(np.arange(len(w)))
        if slots.max() < len(w):
            return np.asarray(factor.features[slots] @ w)
        return self.kernel(self.points[slots], self.points[: len(w)]) @ factor.coefficients(w)

    def remember(self, norms: Floats, function: Any) -> None:
        """Give a kernel's w the value of an answer: its norm, and the function for f(X).value."""
        marker = np.zeros(self.w.shape)
        marker[0] = norms if self.outputs else norms[0]
        self.w.save_value(marker)
        self._answer = self.w.value, function
