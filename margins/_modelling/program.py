"""A CVXPY program with named parts, each beside the mathematics that it stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from margins._base.lazy import cp
from margins._modelling.lazy import trees
from margins._modelling.space import Space


class Line(NamedTuple):
    """A CVXPY objective or constraint, and its formula in the notation of `notation.to_latex`."""

    cvxpy: Any
    formula: str = ""
    own: tuple[Any, ...] = ()
    """What the user wrote: terms that follow the formula, or a whole constraint."""


@dataclass(frozen=True, eq=False)
class Program:
    """A primal or a dual, as a learner or a user writes it down.

    In a learner's primal, the multipliers of the constraint `margin` are the dual variables. In its
    dual, the variables are. Either way, flattened, they follow the order of the form's variables.
    """

    objective: Line
    constraints: Mapping[str, Line]
    variables: Mapping[str, Any]
    penalty: Any = None
    """The objective less the hinge loss, where `slack` and `margin` serve for that loss alone."""
    spaces: tuple[Space, ...] = ()
    """The functions of a primal. The first is the one that predicts."""

    def problem(self) -> Any:
        """A new `cvxpy.Problem` of the parts as they were written, to look through."""
        return cp.Problem(self.objective.cvxpy, [line.cvxpy for line in self.constraints.values()])

    def own(self, node: Any) -> Any:
        """A function's f(X), w or b in this program's own unknowns. None for any other node."""
        found = (space.own(node) for space in self.spaces)
        return next((new for new in found if new is not None), None)

    def for_cvxpy(self, part: Any) -> Any:
        """An objective, a term or a constraint, in the unknowns that `variables` has."""
        return trees.substituted(part, self.own)


def program(
    objective: Line,
    variables: Mapping[str, Any],
    penalty: Any = None,
    /,
    **constraints: Line | None,
) -> Program:
    """A program from its parts. Variables and constraints that are None are left out."""
    return Program(
        objective,
        {name: line for name, line in constraints.items() if line is not None},
        {name: variable for name, variable in variables.items() if variable is not None},
        penalty,
    )


class PrimalSpace:
    """What a built-in learner writes its primal with: w, b, and f at the training rows."""

    def __init__(self, space: Space) -> None:
        self.w, self.b, self.f = space.w, space.b, space.at(space.points)
        self.formula = ("w·xᵢ" if space.linear else "w·φ(xᵢ)") + " + b" * (self.b is not None)
