"""SciPy's linear programming, with a time limit and open to Ctrl-C."""

from typing import Any

from margins._base.arrays import Floats
from margins._base.threads import interruptibly


def linear_program(costs: Floats, seconds: float, **constraints: Any) -> Any:
    """The result of `scipy.optimize.linprog`, whose keywords the constraints are."""
    from scipy.optimize import linprog

    options = {"time_limit": min(max(seconds, 0.1), 1e6)}
    return interruptibly(lambda _: linprog(costs, **constraints, options=options))
