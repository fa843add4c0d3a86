"""How the layers above have a problem solved, whichever learner it is."""

from typing import Any

from margins._base.arrays import Floats
from margins._certificate.certificate import Certified
from margins._form.form import Form
from margins._problems.posed import Answer, Posed
from margins._problems.problem import Problem
from margins._solution import Solution, Step
from margins._solve.run import Run
from margins._solve.settings import Settings


def solved(
    problem: Any,
    settings: Settings,
    warm_start: Any = None,
    *,
    quiet: bool = False,
    small: bool = False,
) -> Any:
    """The solution of a learner or of a `Multiclass`, on the route that skips CVXPY.

    `quiet` leaves out the warning for an answer that is not optimal. With `small`, a small problem
    goes through CVXPY as in `solve()`, and so needs no compiled code.
    """
    run = Run(settings)
    solution = problem._solve(run, "auto" if small else problem._large_route, warm_start)
    return solution if quiet else problem._announced(solution, run)


def solved_within(problem: Posed[Answer], run: Run, route: str, warm_start: Any) -> Answer:
    """The solution of a subproblem, with no warning. The route "auto" skips CVXPY."""
    return problem._solve(run, problem._large_route if str(route) == "auto" else route, warm_start)


def form_of(problem: Problem) -> Form:
    """The problem's dual in standard form."""
    return problem._standard


def is_rowwise(learner: Any) -> bool:
    """Whether a row's terms in a classifier's form depend on its own label and weight alone."""
    return bool(getattr(learner, "_rowwise", False))


def answered(problem: Problem, certified: Certified, step: Step, route: str) -> Solution:
    """The solution that goes with an answer which was found and certified elsewhere."""
    run = Run(Settings(tol=1.0))
    run.steps.append(step)
    return problem._answer(certified, run, route, "")


def keep_kernel_matrix(problem: Any, space: Floats) -> None:
    """Compute K once for this problem and all its `replace`s, if it fits in this flat array."""
    problem._gram.store(space)
