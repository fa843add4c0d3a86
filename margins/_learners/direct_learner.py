"""A learner with a shortcut straight to its form, so that solving it need not load CVXPY."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from margins._base.arrays import Floats, Matrix, frozen, taken
from margins._base.lazy import cached_property
from margins._certificate.certificate import Certified, certify
from margins._driver.form_task import FormTask
from margins._driver.loop import State
from margins._driver.plan import build_best, choose_route
from margins._driver.result import FittedFunction, Report, build_solution
from margins._driver.run import Run
from margins._form.form import Candidate, Form
from margins._form.terms import RowTerms
from margins._formulation import Formulation
from margins._kernels.kernels import Linear, Precomputed
from margins._learners.learner import Learner
from margins._learners.partitioned.in_memory import FORM_BYTES, LEAST_ROWS, solution_in_slices
from margins._learners.partitioned.task import Task
from margins._learners.reading import Reading
from margins._model.functions import Function, decision_function
from margins._model.model import Model
from margins._model.rules import Rule
from margins._solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class DirectLearner(Learner):
    """A learner that gives its form's `_terms` itself. A test ties them to the derived form."""

    _task: ClassVar[str] = ""
    """One of "classifier", "tube" or "region", if it has a `View`."""
    _reading: ClassVar[type[Reading]] = Reading
    _rowwise: ClassVar[bool] = False
    """Whether a row's terms depend on its own target and weight alone."""

    @classmethod
    def _without_data(cls, **arguments: Any) -> Self:
        """The learner with checked arguments and no rows, for its `_terms` and their reading."""
        learner = object.__new__(cls)
        learner._set(X=None, y=None, **arguments)
        learner._check_arguments()
        return learner

    @abstractmethod
    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        """The terms of rows with these weights and targets. A classifier's are −1 and +1."""

    @abstractmethod
    def _rule(self, reading: Reading) -> Rule:
        """How the model gets its answer from f(x)."""

    def _predictor(self, affine: Function) -> Function:
        """f, from w·φ(x) + b."""
        return affine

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

    def _partition_tasks(self, survey: Any) -> list[Task]:
        """This problem as a partition of its rows sees it, or none if they must be gathered."""
        return [Task(type(self), self._own_arguments)]

    @property
    def _form_class(self) -> type[Form]:
        return Form

    @property
    def _targets(self) -> Floats:
        """The y of `_terms`."""
        targets: Floats = self._data.y
        return targets

    @cached_property
    def _standard(self) -> Form:
        return self._form_class.of(self._terms(self._targets, self._weights), self._gram)

    def _solve(self, run: Run, route: str = "auto", warm_start: Any = None) -> Solution:
        with run.active():
            if self._partitions:
                in_passes = str(route) in ("auto", "sparse")
                found = self._partitions.solution(self, run, warm_start) if in_passes else None
                return found or self._gathered._solve(run, route, warm_start)
            if str(route) in ("auto", "sparse") and self._too_tall(run.memory):
                found = solution_in_slices(self, run, warm_start)
                if found:
                    return found
            task = FormTask(self._standard, self.X, screen=True)
            route = choose_route(task, route, warm_start, run.settings)
            if route != "osqp":
                self._check_solvable(run)
                state = State(task, run, route, warm_start)
                return build_best(state, lambda best: self._answer(best, run, route, ""))
        return self._reread(self._for_osqp()._solve(run, route, None), run)

    def _too_tall(self, memory: int) -> bool:
        """Whether to fit the rows in slices, as only a problem that takes partitions can be."""
        if not (
            self._n >= LEAST_ROWS and isinstance(self.kernel, Linear) and self._takes_partitions
        ):
            return False
        return FORM_BYTES * self._terms(np.ones(1), np.ones(1)).size * self._n > memory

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

    def _answer(self, certified: Certified, run: Run, route: str, side: str) -> Solution:
        self._check_answer(certified, run)
        if run.cache is not None:  # before the support vectors are copied
            run.cache.clear()
        gram, w = self._gram, certified.candidate.w
        if w is not None:  # the intercept so far is that at the centre of the columns
            w = frozen(certified.stretch * w + 0.0)
            certified = certified.with_intercept_less(float(gram.shift @ w))
        reading = self._read(self._standard, certified, w)
        bare = isinstance(self.kernel, Precomputed) and not run.settings.kernel_rows
        if bare:
            vectors: Matrix = np.empty((len(reading.support), 0))
        else:  # a smooth loss has every row as a support vector, and the rows are read-only
            vectors = self.X if len(reading.support) == self._n else taken(self.X, reading.support)
        report = Report.of(run, certified.certificate, gram.definiteness.psd, route, side)
        model = partial(self._data.heading.model, rule=self._rule(reading))
        return self._solution(reading, certified, frozen(vectors), gram.radii, model, report)

    def _read(self, terms: RowTerms, certified: Certified, w: Floats | None) -> Reading:
        beta, intercepts = certified.candidate.beta, certified.multipliers
        return self._reading(terms, beta, certified.residuals, intercepts, w, certified.norm)

    def _solution(
        self,
        reading: Reading,
        certified: Certified,
        vectors: Matrix,
        radii: Floats,
        model: Callable[[Function], Model],
        report: Report,
    ) -> Solution:
        """This needs none of the learner's own rows, so it serves a pair of classes too."""
        terms, support, values = reading.terms, reading.support, self._own_values(reading)
        low, high = certified.intervals.mean(axis=0) if terms.sums else (0, 0)
        bounded = reading.at_cap[support]
        f = FittedFunction(
            kernel=self.kernel,
            w=reading.w,
            b=reading.b,
            b_interval=(float(low) + 0.0, float(high) + 0.0),
            norm=reading.norm,
            scores=certified.stretch * np.asarray(certified.candidate.scores)[: reading.n],
            radii=radii,
            alpha=reading.alpha,
            slack=reading.slack,
            support=support,
            free_support=support[~bounded],
            bounded_support=support[bounded],
            dual_coef=frozen(certified.stretch * reading.coefficients[support]),
            vectors=vectors,
        )
        affine = decision_function(f.kernel, f.w, f.b, reading.n, support, f.dual_coef, vectors)
        return build_solution(
            f,
            {"f": model(self._predictor(affine))},
            values,
            self._multipliers(reading, report.side or "primal"),
            self._origin,
            report,
            self._band(values),
            stretch=certified.stretch,
            curvature=terms.scale if self._form_class is Form else 0.0,
            beta=reading.beta,
            score_error=certified.score_error,
            capacity=float(terms.cap.sum()),
        )
