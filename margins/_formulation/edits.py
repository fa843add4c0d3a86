"""The user's changes to a program, each checked as it is made."""

import numbers
import textwrap
from dataclasses import replace
from typing import Any

from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._base.tables import listed
from margins._formulation.program import Line, Program

_SHOWN = 72  # characters of an edit in a printed formulation
_HINGE = ("margin", "nonnegative_slack")


def subject_to(program: Program, changes: dict[str, Any]) -> Program:
    """Add, replace or drop constraints by name."""
    lines = dict(program.constraints)
    for name, constraint in changes.items():
        if constraint is None:
            if lines.pop(name, None) is None:
                known = listed(list(program.constraints))
                raise InputError(f"there is no constraint {name!r} to drop. The names are {known}.")
        elif isinstance(constraint, cp.Constraint):
            program = _admitted(
                program, constraint, constraint.is_dcp(), f"the constraint {name!r}"
            )
            lines[name] = Line(constraint, "", _code(constraint))
        else:
            raise InputError(
                f"{name} is a {type(constraint).__name__}, not a CVXPY constraint. Write one over "
                "the formulation's variables, such as primal.variables['w'][0] <= 1; give several "
                "constraints a name each."
            )
    penalty = None if changes.keys() & _HINGE else program.penalty
    return replace(program, constraints=lines, penalty=penalty)


def plus(program: Program, term: Any) -> Program:
    """Add a term to the objective."""
    term = _scalar(term)
    program = _admitted(program, term, term.is_convex(), "the term")
    old = program.objective
    objective = Line(
        cp.Minimize(old.cvxpy.expr + term), old.formula, f"{old.code} + {_code(term)}".strip()
    )
    penalty = None if program.penalty is None else program.penalty + term
    return replace(program, objective=objective, penalty=penalty)


def minimize(program: Program, expression: Any) -> Program:
    """Replace the objective."""
    expression = _scalar(expression)
    program = _admitted(program, expression, expression.is_convex(), "the objective")
    objective = Line(cp.Minimize(expression), "", _code(expression))
    return replace(program, objective=objective, penalty=None)


def _scalar(term: Any) -> Any:
    term = term.expr if isinstance(term, cp.Minimize) else term
    term = cp.Constant(term) if isinstance(term, numbers.Real) else term
    if not isinstance(term, cp.Expression):
        raise InputError(
            f"an objective takes a CVXPY expression, not a {type(term).__name__}. Write one over "
            "the formulation's variables, such as cp.norm1(primal.variables['w'])."
        )
    if term.size != 1 or not term.is_real():
        raise InputError(
            f"an objective is one real number, but this has shape {term.shape}. Use cp.sum."
        )
    return cp.sum(term) if term.shape else term


def _admitted(program: Program, part: Any, convex: bool, what: str) -> Program:
    """The program with the variables of a new part, once that is known to be convex."""
    leaves = part.variables()
    whole = any(leaf.attributes["boolean"] or leaf.attributes["integer"] for leaf in leaves)
    if whole or isinstance(part, cp.FiniteSet):
        raise InputError(
            f"{what} has an integer variable, which is not convex. Relax it to a range."
        )
    if not convex:
        raise InputError(
            f"{what}, {_code(part)}, is not convex by CVXPY's rules (DCP), so no certificate is "
            "possible. Minimise convex terms, and bound convex expressions only from above."
        )
    variables = dict(program.variables)
    known = {leaf.id for value in variables.values() for leaf in value.variables()}
    for leaf in leaves:
        if leaf.name() == "b" and "b" not in variables:
            raise InputError(
                f"{what} has a variable named 'b', which is the intercept's name. Give it another, "
                "or use fit_intercept=True."
            )
        if leaf.id not in known and variables.setdefault(leaf.name(), leaf) is not leaf:
            raise InputError(
                f"{what} has another variable named {leaf.name()!r}. Each call of primal() makes "
                "new variables: take them from this formulation, or give yours another name."
            )
    on_slack = any(leaf is variables.get("slack") for leaf in leaves)
    return replace(program, variables=variables, penalty=None if on_slack else program.penalty)


def _code(part: Any) -> str:
    text = " ".join(str(part).split())
    return text if len(text) <= _SHOWN else textwrap.shorten(text, _SHOWN, placeholder=" ...")
