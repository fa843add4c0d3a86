"""Route "osqp": a short run of OSQP, then the active-set finish.

OSQP finds the neighbourhood of the optimum quickly, but no setting makes it reliably accurate.
Where the finish is too large or stalls, a large route goes on from there, and Clarabel comes last.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from margins._base.arrays import stored
from margins._base.errors import SolverError
from margins._base.standard_dual import Candidate, StandardDual
from margins._formulation import backends
from margins._formulation.program import Program
from margins._solvers import active_set
from margins._solvers.routes import LONG_FINISH, cold_start, large_route, solve_large
from margins._solvers.run import Run

_SHORT_WORK = 2e8  # matrix entries that the iterations of a short run may visit
_CLARABEL_ENTRIES = 1_000_000  # beyond this the last resort takes too long to be worth trying


def solve_program(
    problem: Any,
    program: Program,
    dual: StandardDual,
    run: Run,
    solver: str | None,
    finish: bool,
    options: Mapping[str, Any] | None,
) -> str:
    """Solve an unedited program, leave the answer in `run`, and return the name of the route."""
    name = "OSQP" if solver is None else backends.solver_name(solver)
    finish = finish and not dual.l1  # the L1 penalty has no quadratic dual to finish on
    entries = stored(dual.gram.X) if dual.gram.linear else dual.gram.n**2
    settings = {**_defaults(name, finish, run.settings.tol, entries), **(options or {})}
    chosen = solver is not None or bool(options)
    candidate = _stage(problem, program, dual, run, name, settings, trusted=not chosen)
    if finish:
        run.best = None  # a raw answer has no exact zeros, so it must not be the one that stands
        _finish(dual, candidate, run)
        if not run.proven and not run.expired():
            assert run.best is not None
            start = Candidate(dual.feasible(run.best.candidate.beta), run.best.candidate.w)
            solve_large(dual, large_route(dual), start, run)
        worth_trying = name != "CLARABEL" and entries <= _CLARABEL_ENTRIES
        if worth_trying and not run.proven and not run.expired():
            best = run.best
            candidate = _stage(problem, program, dual, run, "CLARABEL", {}, trusted=True)
            run.best = best
            if candidate is not None:
                _finish(dual, candidate, run)
    if run.best is None:
        raise SolverError(
            f"{name} gave no answer ({run.steps[-1].note}), although the problem has one. Scale "
            "the features, or use finish=True or problem.solve()."
        )
    return name.lower()


def _defaults(solver: str, finish: bool, tol: float, entries: int) -> dict[str, Any]:
    if solver != "OSQP":
        return {}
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


def _stage(
    problem: Any,
    program: Program,
    dual: StandardDual,
    run: Run,
    solver: str,
    options: Mapping[str, Any],
    trusted: bool,
) -> Candidate | None:
    """Call the solver and certify its answer as it is."""
    with backends.LOCK:
        report = backends.call(problem, solver, options, run.seconds_left, trusted)
        candidate = _read(program, dual) if report.answered else None
    label = "Clarabel" if solver == "CLARABEL" else solver
    note = f"its own status: {report.status}"
    if candidate is None:
        run.record(label, report.iterations, math.nan, math.nan, note)
        return None
    certified = run.certify(dual, candidate, label, report.iterations, note)
    run.amend(objective=report.objective)
    return certified.candidate


def _read(program: Program, dual: StandardDual) -> Candidate | None:
    variables, w, b = program.variables, None, None
    if "w" in variables:
        alpha = np.ravel(program.constraints["margin"].cvxpy.dual_value)
        if dual.gram.linear:
            w = np.array(variables["w"].value)
            b = float(variables["b"].value) if "b" in variables else None
    else:
        alpha = np.concatenate([variable.value for variable in variables.values()])
    if not np.abs(alpha).max() < 1e100:
        return None
    return Candidate(dual.sign * alpha / dual.scale, w, b)


def _finish(dual: StandardDual, candidate: Candidate | None, run: Run) -> None:
    """Finish from the solver's answer, or from scratch where it gave none."""
    if candidate is None or candidate.scores is None:
        start = cold_start(dual)
    else:
        beta = active_set.guess_bounds(dual, candidate.beta, candidate.scores)
        start = Candidate(beta, candidate.w, scores=candidate.scores)
    work = LONG_FINISH if dual.size <= active_set.ALL_VARIABLES else LONG_FINISH / 30
    finished = active_set.finish(dual, start, work, run.settings.memory, run.expired)
    if finished is None:
        run.certify(dual, Candidate(start.beta, start.w), "active set", 0, "too large to finish")
    else:
        run.certify(dual, finished[0], "active set", finished[1])
