"""What a pickled linear estimator keeps of its solution: no row, and no number for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Labels
from margins._base.errors import AbsentError
from margins._learners.multiclass import MulticlassSolution, tabulated
from margins._model.functions import Hyperplane
from margins._model.model import Model
from margins._solution import Named, Solution

_KEPT = "status", "objective", "certificate", "w", "b", "b_interval", "margin", "route", "steps"


@dataclass(frozen=True, eq=False, repr=False)
class SolutionSummary:
    """The weights of a solution, its status and its certificate."""

    model: Model
    iterations: int
    _members: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name in (members := vars(self).get("_members", {})):
            return members[name]
        raise AbsentError(
            f"this solution has no {name}: a pickled or copied linear estimator keeps nothing of "
            "its training rows. Fit it again, or pickle its solution_ itself."
        )

    def predict(self, X: Any) -> Labels:
        return self.model.predict(X)

    def decision_function(self, X: Any) -> Floats:
        return self.model.decision_function(X)

    def __repr__(self) -> str:
        return f"<Summary of a solution: {self.model.training}>"


def iterations_of(solution: Any) -> int:
    """The steps that the solvers took, for the subproblem that took most."""
    if isinstance(solution, SolutionSummary):
        return solution.iterations
    if isinstance(solution, Solution):
        return max(sum(step.iterations for step in solution.steps), 1)
    return int(np.max(tabulated(solution).figures["iterations"], initial=1))


def without_rows(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's state, with a summary in place of the solution of a linear problem."""
    solution = state.get("solution_")
    whole = isinstance(solution, Solution | MulticlassSolution)
    if whole and isinstance(solution.model._function, Hyperplane):  # type: ignore[union-attr]
        return state | {"solution_": _summary(solution)}
    return state


def _summary(solution: Any) -> SolutionSummary:
    members = {name: getattr(solution, name) for name in _KEPT if hasattr(solution, name)}
    if isinstance(solution, MulticlassSolution):
        members["solutions"] = Named({k: _summary(each) for k, each in solution.solutions.items()})
    return SolutionSummary(solution.model, iterations_of(solution), members)
