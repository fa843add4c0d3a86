"""A learner with a shortcut straight to its form, so that solving it need not load CVXPY."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from margins._base.lazy import cached_property
from margins._certificate.certificate import Certified, certify
from margins._form.form import Candidate, Form
from margins._formulation.formulation import Formulation, solved_quietly
from margins._formulation.plan import choose_route, solve
from margins._kernels.kept import free_columns
from margins._model.model import Model
from margins._model.record import plain_settings
from margins._problems.answers import Reading
from margins._problems.learner import Learner
from margins._solution import Solution
from margins._solve.loop import State
from margins._solve.run import Run
from margins._solve.task import FormTask


@dataclass(frozen=True, eq=False, repr=False)
class Problem(Learner):
    """A learner that gives its form in `_standard_dual`. A test ties that to the derived one."""

    _task: ClassVar[str] = ""
    """One of "classifier", "tube" or "region", if it has a `View`."""
    _reading: ClassVar[type[Reading]] = Reading

    @abstractmethod
    def _standard_dual(self) -> Form: ...

    @abstractmethod
    def _model(self, reading: Reading) -> Model:
        """The predictor, from f(x) = w·φ(x) + b and the rest of an answer."""

    def _own_values(self, reading: Reading) -> dict[str, Any]:
        """The values of the variables other than w, b, slack and alpha."""
        return {}

    def _multipliers(self, reading: Reading, side: str) -> dict[str, Any]:
        """The dual value of each named constraint of the primal or of the dual."""
        return reading.multipliers(side)

    def _band(self, values: Mapping[str, Any]) -> float:
        """The value of f on the margin, from the values of the variables."""
        return 1.0

    def _check_solvable(self, run: Run) -> None:
        """Raise where the problem can be shown to have no answer."""

    def _check_answer(self, certified: Certified, run: Run) -> None:
        """Raise where the best answer found is no model at all."""

    def _for_osqp(self) -> Formulation:
        return self.primal()

    @cached_property
    def _standard(self) -> Form:
        return self._standard_dual()

    def _solve(self, run: Run, route: str = "auto", warm_start: Any = None) -> Solution:
        with run.active():
            task = FormTask(self._standard, self.X)
            route = choose_route(task, route, warm_start, run.settings)
            if route == "osqp":
                return self._reread(solved_quietly(self._for_osqp(), run, route, None), run)
            self._check_solvable(run)
            return self._answer(solve(State(task, run, route, warm_start)), run, route, "")

    def _reread(self, solution: Solution, run: Run) -> Solution:
        """A derived form's answer as this form's, which knows b's range, if it is optimal here."""
        form, rows = self._standard, solution.support
        if solution._training.beta is not None or solution.status != "optimal":
            return solution
        beta = np.bincount(rows, solution.dual_coef[: len(rows)], form.size)
        own = certify(form, self._candidate(beta))
        if run.proves(own) and np.isclose(solution.objective, own.certificate.primal, 1e-5, 0):
            return self._answer(own, run, solution.route, solution._training.side)
        return solution

    def _candidate(self, beta: Any) -> Candidate:
        """A feasible point near β, which meets to the last digit each bound that β nearly does."""
        form = self._standard
        for end in (form.lo, form.hi):
            beta = np.where(np.isclose(beta, end, 1e-13, 0), end, beta)
        return Candidate(form.feasible(beta))

    @property
    def _large_route(self) -> str:
        return FormTask(self._standard).large_route

    def _answer(self, certified: Certified, run: Run, route: str, side: str) -> Solution:
        self._check_answer(certified, run)
        free_columns()  # before the support vectors are copied
        reading = self._reading(self._standard, certified, self.X, self._columns)
        values = self._own_values(reading)
        return reading.solution(
            run,
            route=route,
            learner=type(self).__name__,
            settings=plain_settings(self._arguments),
            side=side,
            model=self._model(reading),
            band=self._band(values),
            values=values,
            multipliers=self._multipliers(reading, side or "primal"),
        )
