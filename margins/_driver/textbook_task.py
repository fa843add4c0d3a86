"""A textbook learner's own primal or dual, as a task for a CVXPY solver.

OSQP finds the neighbourhood of the optimum quickly, but no setting makes it reliably accurate. So
it takes a short run, and the active-set finish follows.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from margins._base.arrays import Matrix
from margins._driver.form_task import FormTask
from margins._driver.iteration import LONG_FINISH
from margins._driver.loop import DEFAULT_CHOICE, Choice, Outcome, Stage, State
from margins._driver.starts import cold_start
from margins._form.form import Candidate, Form
from margins._form.l1 import L1Form
from margins._methods import cvxpy_solvers
from margins._methods.finish import active_set
from margins._modelling.program import Program


class TextbookTask(FormTask):
    """A form, and an unedited program whose α are the form's variables.

    `problem` makes the program's `cvxpy.Problem`, which a large route never needs.
    """

    default_solver = "OSQP"

    def __init__(
        self, form: Form, points: Matrix, program: Program, problem: Callable[[], Any]
    ) -> None:
        super().__init__(form, points)
        self._program, self._problem = program, problem

    def by_solver(self, state: State, solver: str, choice: Choice = DEFAULT_CHOICE) -> Stage:
        """The solver's answer, which has no exact zeros, and then that of the finish."""
        run, problem = state.run, self._problem()
        options = {}
        if solver == "OSQP":
            options = cvxpy_solvers.osqp_options(choice.finish, run.settings.tol, self.size[1])
        options |= choice.options or {}
        trusted = not (choice.solver or choice.options)
        with cvxpy_solvers.LOCK:
            report = cvxpy_solvers.call(problem, solver, options, run.seconds_left, trusted)
            raw = self._read() if report.answered else None
        step, note = (cvxpy_solvers.label(solver), report.iterations), report.note
        if raw is None:
            run.record(*step, math.nan, math.nan, note)
        else:
            yield Outcome(*step, raw, note, report.objective, eligible=not choice.finish)
            raw = state.latest.candidate
        # The L1 penalty has no quadratic dual to finish on.
        if choice.finish and not isinstance(self.form, L1Form):
            yield self._finished(raw, state)

    def _read(self) -> Candidate | None:
        form, constraints = self.form, self._program.constraints
        variables, w, b = self._program.variables, None, None
        if "w" in variables:
            alpha = np.ravel(constraints["margin"].cvxpy.dual_value)
            if form.gram.linear:
                w = np.array(variables["w"].value)
                b = float(variables["b"].value) if "b" in variables else None
        else:
            alpha = np.concatenate([variable.value for variable in variables.values()])
        if not np.abs(alpha).max() < 1e100:
            return None
        beta = form.sign * alpha / form.scale
        if isinstance(form, L1Form) and w is None:  # the multipliers of |Xᵀβ| ≤ 1 are |w|
            w = constraints["correlation"].cvxpy.dual_value * np.sign(form.weights(beta))
        return Candidate(beta, w, b)

    def _finished(self, raw: Candidate | None, state: State) -> Outcome:
        """From the solver's answer, or from scratch where it gave none."""
        form, run = self.form, state.run
        if raw is None or raw.scores is None:
            start = cold_start(form)
        else:
            beta = active_set.guess_bounds(form, raw.beta, raw.scores)
            start = Candidate(beta, raw.w, scores=raw.scores)
        work = LONG_FINISH if form.size <= active_set.ALL_VARIABLES else LONG_FINISH / 30
        if finished := active_set.finish(form, start, work, run.memory, run.expired):
            return Outcome("active set", finished[1], finished[0])
        return Outcome("active set", 0, Candidate(start.beta, start.w), "too large to finish")
