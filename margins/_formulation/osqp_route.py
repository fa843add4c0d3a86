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
from margins._certificate.certificate import Certified, best_of, certify
from margins._form.form import Candidate, Form
from margins._form.l1 import L1Form
from margins._formulation import backends
from margins._formulation.backends import Choice
from margins._formulation.program import Program
from margins._solve.l1 import solve_l1
from margins._solve.routes import LONG_FINISH, cold_start, large_route, solve_large
from margins._solve.run import Run
from margins._solve.settings import Settings
from margins._solvers.finish import active_set

_CLARABEL_ENTRIES = 1_000_000  # beyond this the last resort takes too long to be worth trying
_MOST_ENTRIES = 1_000_000  # of K or X; beyond this OSQP takes seconds where a large route does not


def suits(dual: Form, route: Any, warm_start: Any, settings: Settings) -> bool:
    """Whether an unedited formulation's `solve` goes through CVXPY."""
    if route == "osqp":
        return warm_start is None
    entries = stored(dual.gram.X) if dual.gram.linear else dual.gram.n**2
    plain = warm_start is None and not (
        settings.allow_indefinite and not dual.gram.definiteness.psd
    )
    plain &= not settings.repeated
    return route == "auto" and plain and entries <= min(_MOST_ENTRIES, settings.memory // 200)


def solve_program(
    problem: Any, program: Program, dual: Form, choice: Choice, run: Run
) -> Certified:
    """The best answer to an unedited program."""
    name = choice.solver or "OSQP"
    entries = stored(dual.gram.X) if dual.gram.linear else dual.gram.n**2
    osqp = backends.osqp_options(choice.finish, run.settings.tol, entries) if name == "OSQP" else {}
    options, trusted = {**osqp, **(choice.options or {})}, not (choice.solver or choice.options)
    raw = _stage(problem, program, dual, run, name, options, trusted)
    if not choice.finish:
        if raw is None:
            raise SolverError(
                f"{name} gave no answer ({run.steps[-1].note}), although the problem has one. "
                "Scale the features, or use finish=True or problem.solve()."
            )
        return raw
    # A raw answer has no exact zeros, so it must not be the one that stands.
    if isinstance(dual, L1Form):  # it has no quadratic dual to finish on
        w = None if raw is None else raw.candidate.w
        return solve_l1(dual, Candidate(cold_start(dual).beta, w), run)
    best = _finish(dual, raw, run)
    if not (run.proves(best) or run.expired()):
        start = Candidate(dual.feasible(best.candidate.beta), best.candidate.w)
        best = best_of(best, solve_large(dual, large_route(dual.gram), start, run))
    worth_trying = name != "CLARABEL" and entries <= _CLARABEL_ENTRIES
    if worth_trying and not (run.proves(best) or run.expired()):
        raw = _stage(problem, program, dual, run, "CLARABEL", {}, trusted=True)
        return best if raw is None else best_of(best, _finish(dual, raw, run))
    return best


def _stage(
    problem: Any,
    program: Program,
    dual: Form,
    run: Run,
    solver: str,
    options: Mapping[str, Any],
    trusted: bool,
) -> Certified | None:
    """Call the solver and certify its answer as it is."""
    with backends.LOCK:
        report = backends.call(problem, solver, options, run.seconds_left, trusted)
        candidate = _read(program, dual) if report.answered else None
    label = backends.label(solver)
    note = f"its own status: {report.status}"
    if candidate is None:
        run.record(label, report.iterations, math.nan, math.nan, note)
        return None
    certified = run.close(certify(dual, candidate), label, report.iterations, note)
    run.amend(objective=report.objective)
    return certified


def _read(program: Program, dual: Form) -> Candidate | None:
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
    beta = dual.sign * alpha / dual.scale
    if isinstance(dual, L1Form) and w is None:  # the multipliers of |Xᵀβ| ≤ 1 are |w|
        w = program.constraints["correlation"].cvxpy.dual_value * np.sign(dual.weights(beta))
    return Candidate(beta, w, b)


def _finish(dual: Form, raw: Certified | None, run: Run) -> Certified:
    """Finish from the solver's answer, or from scratch where it gave none."""
    candidate = None if raw is None else raw.candidate
    if candidate is None or candidate.scores is None:
        start = cold_start(dual)
    else:
        beta = active_set.guess_bounds(dual, candidate.beta, candidate.scores)
        start = Candidate(beta, candidate.w, scores=candidate.scores)
    work = LONG_FINISH if dual.size <= active_set.ALL_VARIABLES else LONG_FINISH / 30
    finished = active_set.finish(dual, start, work, run.settings.memory, run.expired)
    if finished is None:
        unfinished = certify(dual, Candidate(start.beta, start.w))
        return run.close(unfinished, "active set", 0, "too large to finish")
    return run.close(certify(dual, finished[0]), "active set", finished[1])
