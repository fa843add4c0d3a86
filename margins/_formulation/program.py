"""A CVXPY program with named parts, each beside the mathematics that it stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from margins._base.lazy import cp


class Line(NamedTuple):
    """A CVXPY objective or constraint, and its formula in the notation of `notation.to_latex`."""

    cvxpy: Any
    formula: str
    code: str = ""
    """What the user added, as CVXPY prints it. It is shown as text, never as mathematics."""

    @property
    def text(self) -> str:
        return f"{self.formula} {self.code}".strip()


@dataclass(frozen=True, eq=False)
class Program:
    """What a learner writes down as its primal or its dual.

    In a primal, the multipliers of the constraint `margin` are the dual variables. In a dual, the
    variables are. Either way, flattened, they follow the order of the standard dual's variables.
    """

    objective: Line
    constraints: Mapping[str, Line]
    variables: Mapping[str, Any]
    penalty: Any = None
    """The objective less the hinge loss, where `slack` and `margin` serve for that loss alone."""

    def problem(self) -> Any:
        """A new `cvxpy.Problem`."""
        return cp.Problem(self.objective.cvxpy, [line.cvxpy for line in self.constraints.values()])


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
