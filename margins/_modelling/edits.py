"""The user's changes to a program, each checked as it is made."""

import numbers
from dataclasses import replace
from typing import Any

from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._base.lazy import cp
from margins._modelling.lazy import trees, unsized
from margins._modelling.program import Line, Program
from margins._modelling.space import Space
from margins._notation.expression_text import Notation
from margins._notation.formula import to_text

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
            program = _admitted(program, constraint, f"the constraint {name!r}")
            constraint = unsized.resized(constraint)
            lines[name] = Line(constraint, own=(constraint,))
        else:
            raise InputError(
                f"{name} is a {type(constraint).__name__}, not a CVXPY constraint. Write one over "
                "the formulation's variables, such as primal.variables['w'][0] <= 1; give several "
                "constraints a name each."
            )
    penalty = None if changes.keys() & _HINGE else program.penalty
    return _with_rows(replace(program, constraints=lines, penalty=penalty))


def plus(program: Program, term: Any) -> Program:
    """Add a term to the objective."""
    term = _scalar(term)
    program = _admitted(program, term, "the term")
    term, old = unsized.resized(term), program.objective
    objective = Line(cp.Minimize(old.cvxpy.expr + term), old.formula, (*old.own, term))
    penalty = None if program.penalty is None else program.penalty + term
    return _with_rows(replace(program, objective=objective, penalty=penalty))


def minimize(program: Program, expression: Any) -> Program:
    """Replace the objective."""
    return _with_rows(_with_objective(program, expression))


def _with_objective(program: Program, expression: Any) -> Program:
    for term in trees.terms(expression := _scalar(expression)):
        program = _admitted(program, term, "the objective's term")
    expression = unsized.resized(expression)
    objective = Line(cp.Minimize(expression), own=(expression,))
    return replace(program, objective=objective, penalty=None)


def stated(objective: Any, constraints: dict[str, Any]) -> Program:
    """A program from nothing but the user's own expressions."""
    given = {name: line for name, line in constraints.items() if line is not None}
    program = subject_to(_with_objective(Program(Line(None), {}, {}), objective), given)
    spaces = sorted(program.spaces, key=lambda space: space.name != "f")
    if not spaces:
        raise InputError(
            "the problem has no function to learn. Make one with f = Function(), and write the "
            "objective with f(X)."
        )
    if len(spaces) > 1 and spaces[0].name != "f":
        raise InputError(
            f"the problem has the functions {listed([repr(space.name) for space in spaces])}, and "
            "the one that predicts must be named 'f'. Leave out the name of that one; "
            "solution.functions has the others."
        )
    if n := max(map(trees.crossed, [program.objective.cvxpy, *given.values()])):
        raise InputError(
            f"an expression combines a column of shape ({n}, 1) with a vector of shape ({n},), "
            "and one of them holds a function's values. That would pair every row with every "
            "other. Give both one shape, as with y.ravel(). If you do mean all pairs, make the "
            "vector a row, as with [None, :]."
        )
    used = {leaf.id for leaf in program.problem().variables()}
    for space in spaces:
        if space.thresholds is not None and {v.id for v in space.thresholds.variables()} - used:
            raise InputError(
                f"the thresholds of {space.name} appear nowhere in the problem, so nothing decides "
                "them. Compare its values with them in the loss."
            )
    return replace(program, spaces=tuple(spaces))


def _scalar(term: Any) -> Any:
    if isinstance(term, cp.Maximize):
        raise InputError(
            "the objective of a primal is always minimised. Pass the negative of what you want "
            "to maximise."
        )
    term = term.expr if isinstance(term, cp.Minimize) else term
    term = cp.Constant(term) if isinstance(term, numbers.Real) else term
    if not isinstance(term, cp.Expression):
        raise InputError(
            f"an objective takes a CVXPY expression, not a {type(term).__name__}. Write one over "
            "the formulation's variables, such as cp.norm1(primal.variables['w'])."
        )
    if term.size != 1 or not term.is_real():
        raise InputError(
            f"an objective must be one real number, but this has shape {term.shape}. Add up its "
            "entries with cp.sum."
        )
    return cp.sum(term) if term.shape else term


def _admitted(program: Program, part: Any, what: str) -> Program:
    """The program with the variables and functions of a new part, which must be convex."""
    leaves, is_term = part.variables(), isinstance(part, cp.Expression)
    whole = any(leaf.attributes["boolean"] or leaf.attributes["integer"] for leaf in leaves)
    if whole or isinstance(part, cp.FiniteSet):
        raise InputError(
            f"{what} has an integer variable, which is not convex. Relax it to a range."
        )
    if not (part.is_convex() if is_term else part.is_dcp()):
        formula = Notation().term(part) if is_term else Notation().constraint(part)
        raise InputError(
            f"{what}, {to_text(formula)}, is not convex by CVXPY's rules (DCP), so no certificate "
            "is possible. Minimise convex terms, and bound convex expressions only from above."
        )
    found = dict.fromkeys(leaf.space for leaf in leaves if isinstance(leaf, trees.Weights))
    new = [root for root in found if all(space.root is not root for space in program.spaces)]
    spaces, variables = (*program.spaces, *new), dict(program.variables)
    for space in new:
        if space.first is None:
            raise InputError(
                f"{space.name} is never given any rows, so there is nothing to learn it from. Use "
                f"{space.name}(X) in the objective or in a constraint"
                + f", in place of X @ {space.name}.w + {space.name}.b" * space.linear
                + "."
            )
        for name, unknown in _unknowns(space).items():
            # The intercept may have come before its function.
            if variables.setdefault(name, unknown) is not unknown:
                raise InputError(
                    f"{what} has another variable named {name!r}. Give each Function its own name, "
                    "and take a primal's variables from that very formulation."
                )
    ids = {leaf.id for value in variables.values() for leaf in value.variables()}
    for leaf in leaves:
        known = leaf.id in ids or any(space.own(leaf) is not None for space in spaces)
        if not known and variables.setdefault(leaf.name(), leaf) is not leaf:
            raise InputError(
                f"{what} has another variable named {leaf.name()!r}. Each call of primal() makes "
                "new variables: take them from this formulation, or give yours another name."
            )
    if any(space.intercept is None and f"b{space.suffix}" in variables for space in spaces):
        raise InputError(
            f"{what} has a variable named 'b', which is the intercept's name. Give it another, or "
            "give the function an intercept."
        )
    on_slack = any(leaf is variables.get("slack") for leaf in leaves)
    penalty = None if on_slack or len(spaces) > 1 else program.penalty
    return replace(program, variables=variables, penalty=penalty, spaces=spaces)


def _with_rows(program: Program) -> Program:
    """The program, with each function at the rows that its objective and constraints speak of."""
    lines = program.objective, *program.constraints.values()
    nodes = (node for line in lines for node in trees.nodes(line.cvxpy))
    calls = [node for node in nodes if isinstance(node, trees.Evaluation)]
    spaces = tuple(
        space.with_rows(call.rows for call in calls if call.space.root is space.root)
        for space in program.spaces
    )
    unknowns = {name: value for space in spaces for name, value in _unknowns(space).items()}
    return replace(program, spaces=spaces, variables={**program.variables, **unknowns})


def _unknowns(space: Space) -> dict[str, Any]:
    named = {f"w{space.suffix}": space.w, f"b{space.suffix}": space.b}
    return {name: unknown for name, unknown in named.items() if unknown is not None}
