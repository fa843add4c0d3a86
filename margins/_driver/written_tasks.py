"""A user's primal as a task: with the form that is derived from it, or as a conic program alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from margins._base.lazy import cached_property
from margins._certificate.conic import Point
from margins._driver import conic_program
from margins._driver.conic_program import ConicProgram
from margins._driver.form_task import FormTask
from margins._driver.loop import DEFAULT_CHOICE, Choice, Stage, State
from margins._driver.run import Run
from margins._duality import diagnosis
from margins._duality.answer import Answer
from margins._duality.derivation import Derivation, roles
from margins._duality.derived_form import CertifiedAnswer, DerivedForm
from margins._form.form import Candidate, EmptyFormError
from margins._modelling.canonical import Canonical


class ConicTask:
    """A problem that has no form, for the reason `obstacle`. The conic certificate judges it."""

    def __init__(self, canonical: Canonical, obstacle: str) -> None:
        self.canonical, self.obstacle = canonical, obstacle

    @cached_property
    def _conic(self) -> ConicProgram:
        conic_program.check_size(self.canonical, self.obstacle)
        return ConicProgram(self.canonical.with_cones())

    @property
    def default_solver(self) -> str:
        return self._conic.default_solver

    def by_solver(self, state: State, solver: str, choice: Choice = DEFAULT_CHOICE) -> Stage:
        return self._conic.by_solver(state, solver, choice, f"; chosen as {self.obstacle}")

    def certify(self, point: Point, run: Run) -> Answer:
        return self._conic.certify(point, run.settings.tol)

    def answer(self, best: Answer) -> Answer:
        """With each row's slack and whether it is at its bound, where no variable's name tells."""
        if "slack" in best.values or best.bounded is not None:
            return best
        canonical, derivation, x = best.canonical, Derivation(best.canonical), best.point.x
        z = derivation.lower(best.point)
        bounded, slack = roles(derivation.dual, canonical.links[0], z, canonical.coordinates(x), x)
        return replace(best, bounded=bounded, slack=slack)


class DerivedTask(FormTask):
    """A problem with a form, whose certificate judges the answers of CVXPY's solvers too."""

    def __init__(self, derived: DerivedForm) -> None:
        space = derived.canonical.links[0].space
        super().__init__(derived.form, space.points if derived.form.gram is space.gram else None)
        self.derived, self.derivation = derived, derived.derivation
        self.canonical = derived.canonical

    @property
    def size(self) -> tuple[int, int]:
        entries = conic_program.entries(self.canonical) + self.canonical.conic.A.nnz
        return max(link.gram.n for link in self.canonical.links), entries

    @cached_property
    def _conic(self) -> ConicProgram:
        conic_program.check_size(self.canonical, "a CVXPY solver was asked for")
        return ConicProgram(self.canonical.with_cones())

    @property
    def default_solver(self) -> str:
        return self._conic.default_solver

    def by_solver(self, state: State, solver: str, choice: Choice = DEFAULT_CHOICE) -> Stage:
        try:
            yield from self._conic.by_solver(state, solver, choice)
        except diagnosis.InfeasibleError:  # the dual's own proof names fewer constraints
            yield from self.infeasibility(state)
            raise

    def infeasibility(self, state: State) -> Stage:
        """A stage with no answer, which raises if it finds that the hard constraints conflict."""
        diagnosis.raise_if_infeasible(self.derivation, state.run.seconds_left, np.inf)
        yield from ()

    def start(self, warm_start: Any, run: Run) -> Candidate:
        try:
            start = super().start(warm_start, run)
        except EmptyFormError:
            raise diagnosis.explain_empty(self.derivation, run.seconds_left) from None
        diagnosis.raise_if_infeasible(self.derivation, run.seconds_left, diagnosis.EARLY_ENTRIES)
        return start

    def certify(self, candidate: Candidate | Point, run: Run) -> CertifiedAnswer:
        """A `Point` is a CVXPY solver's, in the unknowns of `ConicProgram`."""
        if isinstance(candidate, Point):
            point = self.canonical.point_from(self._conic.canonical, self._conic.lifted(candidate))
            return self.derived.judge(self.derived.candidate(point), run.cache)
        judged = self.derived.judge(candidate, run.cache)
        if self.form.smooth:
            z, thorough = self.derived.multipliers(judged.candidate), not run.proves(judged)
            diagnosis.raise_unless_attained(self.derivation.dual, z, thorough, run.seconds_left)
        if self.form.hard and np.isinf(judged.certificate.primal):
            # Multipliers of constraints that conflict grow without end, which gives them away.
            z, entries = self.derived.multipliers(candidate), diagnosis.EARLY_ENTRIES
            diagnosis.raise_if_infeasible(self.derivation, run.seconds_left, entries, z)
        return judged

    def answer(self, best: CertifiedAnswer) -> Answer:
        return best.answer
