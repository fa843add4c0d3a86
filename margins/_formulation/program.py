"""A CVXPY program with named parts, each beside the mathematics that it stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    """A CVXPY objective or constraint, and its formula in the notation of `notation.to_latex`."""

    cvxpy: Any
    formula: str


@dataclass(frozen=True, eq=False)
class Program:
    """What a learner writes down as its primal or its dual.

    In a primal, the multipliers of the constraint `margin` are the dual variables. In a dual, the
    variables are. Either way, flattened, they follow the order of the standard dual's variables.
    """

    objective: Line
    constraints: Mapping[str, Line]
    variables: Mapping[str, Any]


def program(objective: Line, variables: Mapping[str, Any], **constraints: Line | None) -> Program:
    """A program from its parts. Variables and constraints that are None are left out."""
    return Program(
        objective,
        {name: line for name, line in constraints.items() if line is not None},
        {name: variable for name, variable in variables.items() if variable is not None},
    )
