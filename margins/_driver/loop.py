"""The one loop: run the stages of a plan, certify what they find, and keep the best answer."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from margins._base.errors import SolverError
from margins._base.lazy import cached_property
from margins._certificate.certificate import best_of
from margins._driver.run import Run
from margins._form.form import Candidate


class Choice(NamedTuple):
    """The arguments of `Formulation.solve` that speak of a CVXPY solver."""

    solver: str | None = None
    finish: bool = True
    options: Mapping[str, Any] | None = None


DEFAULT_CHOICE = Choice()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a stage has found, and how."""

    solver: str
    iterations: int
    answer: Any
    """What the task's `certify` takes, or an answer that has its certificate already."""
    note: str = ""
    objective: float | None = None
    """The solver's own, for the step. By default the step has the certified dual value."""
    eligible: bool = True
    """False for an answer that may not be returned, as a finish is to follow."""
    stalled: bool = False


Stage = Iterator[Outcome]
"""A generator. After each outcome it finds that outcome, certified, in `State.latest`."""


@dataclass(eq=False)
class State:
    """What the stages of one plan share."""

    task: Any
    run: Run
    route: str
    warm_start: Any = None
    choice: Choice = DEFAULT_CHOICE
    latest: Any = None
    best: Any = None

    @property
    def start(self) -> Candidate:
        """The feasible point from which a stage begins: the best so far, if there is one."""
        start: Candidate = self._first_start if self.best is None else self.best.candidate
        return start

    @cached_property
    def _first_start(self) -> Candidate:
        start: Candidate = self.task.start(self.warm_start, self.run)
        return start


def run_stages(state: State, stages: Iterable[Stage]) -> Any:
    """The first answer that is proved optimal, or else the best when stages or time run out."""
    run = state.run
    for stage in stages:
        for found in stage:
            certified = found.answer
            if not hasattr(certified, "certificate"):
                certified = state.task.certify(found.answer, run)
            certificate, state.latest = certified.certificate, certified
            objective = certificate.dual if found.objective is None else found.objective
            run.record(found.solver, found.iterations, objective, certificate.gap, found.note)
            run.show(certificate.gap, certified.support_size)
            if found.eligible:
                state.best = best_of(state.best, certified)
                if run.proves(state.best):
                    return state.best
        if state.best is not None and run.expired():
            break
    if state.best is None:
        raise SolverError(
            f"no solver gave an answer to the problem ({run.steps[-1].solver}: "
            f"{run.steps[-1].note}). It may be infeasible or unbounded by a very small amount. "
            "Scale the features and the terms to similar sizes, allow more time, or leave "
            "finish=True."
        )
    return state.best
