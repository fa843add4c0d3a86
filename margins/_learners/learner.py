"""What every learner shares: checked arguments, and a primal from which the rest follows."""

import copy
import dataclasses
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Matrix
from margins._base.errors import InputError
from margins._base.formatting import markdown_text, printable
from margins._driver.result import Origin
from margins._driver.run import Run
from margins._driver.status_warnings import announced
from margins._formulation import Formulation, with_origin
from margins._kernels.kernels import checked_kernel
from margins._learners.problem import Problem
from margins._model.model import checked_rows
from margins._model.record import plain_settings
from margins._modelling.function import Function, space_of
from margins._solution import Solution

_DATA = ("X", "y", "pairs", "sample_weight")
_MOST_TYPESET_ROWS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Learner(Problem[Solution]):
    """A problem with its data: validated, and immutable.

    A new learner checks its arguments in `_check_arguments` and states its primal in `_stated`, as
    a user would. Its dual and its form are derived, and no solver needs to hear of it.
    """

    _weights: ClassVar[Floats]

    def __post_init__(self) -> None:
        self._set(kernel=checked_kernel(self.kernel))
        self._check_arguments()
        self._take_data()

    @abstractmethod
    def _check_arguments(self) -> None:
        """Check the arguments that need no rows, and replace each by its checked value."""

    def _check_data(self) -> None:
        super()._check_data()
        self._check_targets()
        self._check_against_rows()

    def _check_targets(self) -> None:
        """Check y, if there is one."""

    def _check_against_rows(self) -> None:
        """Check the arguments that speak of the rows, such as their weights."""

    @abstractmethod
    def _stated(self) -> Formulation:
        """The primal, from `minimize` and `self._function()`."""

    def _function(self, kernels: Any = None, **arguments: Any) -> Function:
        """An unknown f, which shares this learner's checked rows and their Gram matrix.

        `kernels` are those that the learner's kernel is the sum of, if f has a part for each.
        """
        f = Function(kernels or self.kernel, **arguments)
        space_of(f).train_on(self.X, self._data.heading, self._gram)
        return f

    def primal(self) -> Formulation:
        """The primal problem, in w and b, as a `Formulation` to print, edit or solve.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).primal())
        minimise    ½‖w‖²
        subject to  yᵢ (w·xᵢ + b) ≥ 1   (margin)
        where       i = 0 … 1
        """
        return with_origin(self._stated(), self._origin._replace(text=repr(self)))

    def dual(self) -> Formulation:
        """The dual problem, in the multipliers α, as a `Formulation` to print or solve.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).dual())
        maximise    Σᵢ αᵢ − ½ ‖Σᵢ αᵢ yᵢ xᵢ‖²
        subject to  Σᵢ αᵢ yᵢ = 0   (balance)
                    αᵢ ≥ 0         (nonnegative_alpha)
        where       i = 0 … 1
        """
        return self.primal().dual()

    def replace(self, **changes: Any) -> Self:
        names = [field.name for field in dataclasses.fields(self) if field.init]
        if unknown := sorted(changes.keys() - set(names)):
            raise InputError(f"{type(self).__name__} has no {unknown[0]}. It takes {names}.")
        if self._partitions or changes.keys() & {"X", "kernel", "kernels"}:
            return self._made_anew(self._arguments, changes)
        # The rows are read-only, so the copy shares them and whatever is known of their kernel.
        changed = copy.copy(self)
        changed._set(**changes)
        changed._check_arguments()
        if changes.keys() & {"y", "fit_intercept"}:
            changed._check_targets()
        changed._check_against_rows()
        if changed._free_intercept == self._free_intercept:
            changed._set(_gram=self._gram)
        return changed

    def __repr__(self) -> str:
        values = {name: value for name, value in self._arguments.items() if name not in _DATA}
        arguments = [f"{name}={value!r}" for name, value in values.items() if value is not None]
        return printable(f"{type(self).__name__}({self._shape}, {', '.join(arguments)})")

    def _repr_markdown_(self) -> str | None:
        """The arguments above the typeset primal, unless stating that would cost much memory."""
        if self._partitions or self._n > _MOST_TYPESET_ROWS:
            return None
        return f"{markdown_text(repr(self))}\n\n$$\n{self.primal()._printed().latex()}\n$$"

    @property
    def _own_arguments(self) -> dict[str, Any]:
        """Those that say nothing of the rows."""
        return {k: v for k, v in self._arguments.items() if k not in (*_DATA, "class_weight")}

    @property
    def _origin(self) -> Origin:
        return Origin(type(self).__name__, plain_settings(self._arguments))

    def _solve(self, run: Run, route: str = "auto", warm_start: Any = None) -> Solution:
        return self.primal()._solve(run, route, warm_start)

    def _announced(self, solution: Solution, run: Run) -> Solution:
        return announced(solution, run.settings)

    def _new_rows(self, X: Any) -> Matrix:
        return checked_rows(X, self.X.shape[1], self._columns)

    def _check_weights(self, class_weight: Any = None) -> None:
        """The weight of each row, from the learner's `sample_weight` and this `class_weight`."""
        self._hold(self._data.with_weights(self.__dict__["sample_weight"]), "sample_weight")
        if class_weight is None and self._data.sample_weight is None:
            self._set(_weights=np.broadcast_to(1.0, self._n))  # which takes no memory
        else:
            self._set(_weights=self._data.weights(class_weight))


@dataclass(frozen=True, eq=False, repr=False)
class Costed(Learner):
    """A y for each row, by default a number, and a cost Cᵢ: C times the row's sample weight."""

    y: Any
    _: KW_ONLY
    C: float = 1.0
    sample_weight: Any = None

    def _check_arguments(self) -> None:
        self._set(C=inputs.number(self.C, "C", above=0))

    def _check_targets(self) -> None:
        self._hold(self._data.with_values(self.y), "y")

    def _check_against_rows(self) -> None:
        self._check_weights()

    @property
    def _costs(self) -> Floats:
        return self.C * self._weights
