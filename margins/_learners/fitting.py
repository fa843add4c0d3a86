"""How the layers above have a problem solved, whichever learner it is."""

from dataclasses import replace
from typing import Any

from margins._base.arrays import Floats
from margins._driver.run import Run
from margins._driver.settings import Settings


def solved(
    problem: Any,
    settings: Settings,
    warm_start: Any = None,
    *,
    quiet: bool = False,
    small: bool = False,
) -> Any:
    """The solution of a learner, a `Multiclass` or a formulation, on the route that skips CVXPY.

    `quiet` leaves out the warning for an answer that is not optimal. With `small`, a small problem
    goes through CVXPY as in `solve()`, and so needs no compiled code.
    """
    run = Run(settings if small else replace(settings, repeated=True))
    solution = problem._solve(run, "auto", warm_start)
    return solution if quiet else problem._announced(solution, run)


def keep_kernel_matrix(problem: Any, space: Floats) -> None:
    """Compute K once for this problem and all its `replace`s, if it fits in this flat array."""
    problem._gram.store(space)
