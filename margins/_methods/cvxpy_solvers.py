"""One call of a solver, with its traps closed."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._base.threads import interruptibly, thread_count
from margins._certificate.conic import Conic, Point
from margins._methods import osqp_call

LOCK = threading.RLock()
"""Hold it from a solve until its values are read. CVXPY keeps answers in the variables, which
formulations share, and OSQP swaps the process's Ctrl-C handler while it runs."""

TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
"""Clarabel's options."""

_SHORT_WORK = 2e8  # matrix entries that the iterations of a short run may visit
_SCS_INTERRUPTED = -5
_TIME_OPTION = {"OSQP": "time_limit", "CLARABEL": "time_limit", "HIGHS": "time_limit",
                "SCS": "time_limit_secs"}  # fmt: skip


@dataclass(frozen=True)
class Report:
    """What the solver said. The values, if `answered`, are in the CVXPY variables."""

    status: str
    answered: bool
    iterations: int = 0
    objective: float = math.nan

    @property
    def note(self) -> str:
        return f"its own status: {self.status}"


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
    try:
        data, chain, inverse = problem.get_problem_data(
            solver, ignore_dpp=True, solver_opts=dict(options)
        )
        raw = _solve_data(chain.solver, data, options, seconds)
    except refusals() as error:
        return Report(refusal(solver, error, trusted), answered=False)
    answer = chain.invert(raw, inverse)
    iterations = int(answer.attr.get("num_iters") or 0)
    if answer.status not in cp.settings.SOLUTION_PRESENT or not math.isfinite(answer.opt_val):
        return Report(answer.status, answered=False, iterations=iterations)
    problem.unpack(answer)
    return Report(answer.status, True, iterations, float(problem.value))


def refusals() -> tuple[type[Exception], ...]:
    """What CVXPY and the solvers raise on a problem or an option that they cannot take."""
    return NotImplementedError, cp.SolverError, TypeError, ValueError, OverflowError, TimeoutError


def refusal(solver: str, error: Exception, trusted: bool) -> str:
    """The note for a step, or an error where the caller chose the solver or its options."""
    if isinstance(error, TimeoutError):
        return str(error)
    if trusted:
        return f"refused the problem: {error}"
    raise InputError(
        f"{solver} refused the problem or its options: {str(error).rstrip('.')}. Check "
        "solver_options, or leave the solver to margins."
    ) from error


def label(solver: str) -> str:
    """The solver's name in `steps`."""
    return "Clarabel" if solver == "CLARABEL" else solver


def osqp_options(finish: bool, tol: float, entries: int) -> dict[str, Any]:
    """A short, rough run where the finish will follow, and otherwise a long and tight one."""
    iterations = int(np.clip(_SHORT_WORK / max(entries, 1), 50, 1000))
    accuracy = 1e-4 if finish else min(tol, 1e-6) / 1000
    return {
        "eps_abs": accuracy,
        "eps_rel": accuracy,
        "max_iter": iterations if finish else 100 * iterations,
        "polishing": False,
        # Each change of OSQP's step size is a new factorization, which a short run cannot repay.
        "adaptive_rho": not finish or iterations == 1000,
    }


def call_conic(
    conic: Conic, dims: Any, solver: str, options: Mapping[str, Any], seconds: float, trusted: bool
) -> tuple[Report, Point | None]:
    """Solve a conic form. Where the solver finds no optimum, the point holds its rays."""
    from cvxpy.reductions.solvers import defines

    interface = (defines.SOLVER_MAP_QP if solver == "OSQP" else defines.SOLVER_MAP_CONIC)[solver]
    P, A, b, zero = conic.P, conic.A, conic.b, conic.cones.zero
    if solver == "OSQP":
        data = {"P": P, "q": conic.q, "A": A[:zero], "b": b[:zero], "F": A[zero:], "G": b[zero:]}
    else:
        data = {"P": P, "c": conic.q, "A": A, "b": b, "dims": dims}
    try:
        raw = _solve_data(interface, data, options, seconds)
    except refusals() as error:
        return Report(refusal(solver, error, trusted), answered=False), None
    if solver == "OSQP":
        status, iterations, x, z = raw.info.status, raw.info.iter, raw.x, raw.y
        if "infeasible" in status:
            x, z = raw.dual_inf_cert, raw.prim_inf_cert
    elif solver == "SCS":
        status, iterations, x, z = raw["info"]["status"], raw["info"]["iter"], raw["x"], raw["y"]
    else:
        status, iterations, x, z = str(raw.status), raw.iterations, raw.x, raw.z
    answered = not any(word in status.lower() for word in ("infeasible", "unbounded"))
    x, z = np.array(x, dtype=float), np.array(z, dtype=float)
    if answered and not np.abs(np.append(x, z)).max() < 1e100:
        return Report(status, False, iterations), None
    x, z = (np.where(np.abs(part) < 1e100, part, 0.0) for part in (x, z))
    return Report(status, answered, iterations), Point(x, z)


def _solve_data(
    interface: Any, data: dict[str, Any], options: Mapping[str, Any], seconds: float
) -> Any:
    """The solver's raw result, from CVXPY's interface to it and data in that interface's form."""
    solver, options = interface.name(), dict(options)
    verbose = bool(options.pop("verbose", False))
    if seconds < math.inf:
        if solver not in _TIME_OPTION:
            raise ValueError("margins cannot pass time_limit to it")
        key = _TIME_OPTION[solver]
        options[key] = min(max(seconds, 1e-3), options.get(key, math.inf))
    if solver == "CLARABEL":
        options.setdefault("max_threads", thread_count())
        settings = interface.parse_solver_opts(verbose, options)
        return interruptibly(lambda stop: _clarabel(data, settings, stop))
    if solver == "OSQP":
        with LOCK:
            return osqp_call.solve(data, {"verbose": verbose, **options})
    raw = interface.solve_via_data(data, False, verbose, options)
    if solver == "SCS" and raw["info"]["status_val"] == _SCS_INTERRUPTED:
        raise KeyboardInterrupt  # SCS takes the signal for itself, and returns as if it had failed
    return raw


def _clarabel(data: dict[str, Any], settings: Any, stop: threading.Event) -> Any:
    """CVXPY's own call has no place for the callback that stops Clarabel."""
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

    q, cones = data["c"], dims_to_solver_cones(data["dims"])
    P = sparse.triu(data.get("P", sparse.csc_array((len(q), len(q)))), format="csc")
    try:
        solver = clarabel.DefaultSolver(P, q, data["A"], data["b"], cones, settings)
    except Exception as error:  # it raises the base class, on bad data and bad settings alike
        raise ValueError(str(error)) from error
    solver.set_termination_callback(lambda _: stop.is_set())
    return solver.solve()
