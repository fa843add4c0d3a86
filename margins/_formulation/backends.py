"""One call of a solver through CVXPY, with its traps closed."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from margins._base.errors import InputError
from margins._base.lazy import cp

LOCK = threading.RLock()
"""Hold it from a solve until its values are read. CVXPY keeps answers in the variables, which
formulations share, and OSQP swaps the process's Ctrl-C handler while it runs."""

_OSQP_INTERRUPTED = 10
_TIME_OPTION = {"OSQP": "time_limit", "CLARABEL": "time_limit", "HIGHS": "time_limit",
                "SCS": "time_limit_secs"}  # fmt: skip


@dataclass(frozen=True)
class Report:
    """What the solver said. The values, if `answered`, are in the CVXPY variables."""

    status: str
    answered: bool
    iterations: int = 0
    objective: float = math.nan


def solver_name(solver: Any) -> str:
    """CVXPY's name for an installed solver."""
    name = str(solver).upper()
    if name not in ("OSQP", "CLARABEL") and name not in cp.installed_solvers():
        raise InputError(f"solver is {solver!r}. Use one of {', '.join(cp.installed_solvers())}.")
    return name


def call(
    problem: Any, solver: str, options: Mapping[str, Any], seconds: float, trusted: bool = True
) -> Report:
    """Solve from scratch; a warm CVXPY solve can return a stale answer.

    `trusted` is False where the caller chose the solver or its options, so that a refusal is
    reported as bad input.
    """
    options = dict(options)
    verbose = bool(options.pop("verbose", False))
    if seconds < math.inf:
        if solver not in _TIME_OPTION:
            raise InputError(f"time_limit cannot be passed to {solver}. Use its solver_options.")
        options[_TIME_OPTION[solver]] = max(seconds, 1e-3)
    try:
        data, chain, inverse = problem.get_problem_data(
            solver, ignore_dpp=True, solver_opts=options
        )
        raw = chain.solve_via_data(problem, data, False, verbose, options)
    except (cp.SolverError, TypeError, ValueError) as error:
        if trusted:
            return Report(f"refused the problem: {error}", answered=False)
        raise InputError(
            f"{solver} refused the problem or its options: {error}. Check solver_options, or "
            "leave the solver to margins."
        ) from error
    finally:
        problem._solver_cache.clear()  # it holds the solver's factorization
    if solver == "OSQP" and raw.info.status_val == _OSQP_INTERRUPTED:
        raise KeyboardInterrupt  # OSQP has swallowed the signal, and CVXPY would call it a failure
    answer = chain.invert(raw, inverse)
    iterations = int(answer.attr.get("num_iters") or 0)
    if answer.status not in cp.settings.SOLUTION_PRESENT or not math.isfinite(answer.opt_val):
        return Report(answer.status, answered=False, iterations=iterations)
    problem.unpack(answer)
    return Report(answer.status, True, iterations, float(problem.value))
