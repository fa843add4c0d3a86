"""The stages for the L1 penalty, which has no quadratic dual for the other methods to work on.

Their answers have exact zeros in w and in β.
"""

import math

import numpy as np

from margins._driver.loop import Outcome, Stage, State
from margins._form.form import Candidate
from margins._methods.merging import Merging


def squared_hinge(state: State) -> Stage:
    """Newton's method on the primal."""
    from margins._methods.linear.l1_newton import l1_newton  # loads numba

    run, target = state.run, state.run.settings.tol / 2
    attempt = l1_newton(state.task.form, _start(state), target, run, run.settings.polish)
    note = "" if attempt.gap <= target else "time limit" if run.expired() else "stalled"
    yield Outcome("proximal Newton", attempt.iterations, attempt.candidate, note)


def hinge(state: State) -> Stage:
    """A linear program, by an interior-point method and then, if need be, the simplex method.

    It cannot use a start, which only stands in if time runs out.
    """
    from margins._methods.linear.l1_highs import HingeProgram  # loads HiGHS

    run, start, merging = state.run, _start(state), Merging(state.task.form)
    program = HingeProgram(merging.form, run.memory)
    for solver, name in (("ipx", "HiGHS interior point"), ("simplex", "HiGHS simplex")):
        iterations, status = program.lp.solve(solver, run)
        note = f"its own status: {status}"
        if (candidate := program.answer()) is None:
            run.record(name, iterations, math.nan, math.nan, note)
        else:
            yield Outcome(name, iterations, merging.restore(candidate), note)
        if run.expired():
            break
    w = np.zeros(merging.form.gram.X.shape[1]) if start.w is None else start.w
    yield Outcome("start", 0, Candidate(start.beta, w), "in case it is better")


def _start(state: State) -> Candidate:
    """With the w of a CVXPY solver that has run before."""
    return Candidate(state.start.beta, state.latest.candidate.w) if state.latest else state.start
