"""The formulation: a learner's primal or dual as a CVXPY problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

from margins._base import inputs
from margins._base.lazy import cp
from margins._formulation.features import PrimalSpace
from margins._formulation.learner import Learner
from margins._formulation.notation import latex_text, to_latex
from margins._formulation.osqp_route import solve_program
from margins._formulation.program import Program
from margins._solution import Solution
from margins._solvers.run import Run, Settings


@dataclass(frozen=True, eq=False, repr=False)
class Formulation:
    """A primal or a dual that you can read and solve. Get one from `primal()` or `dual()`."""

    _learner: Learner
    _program: Program
    _space: PrimalSpace | None
    """None for a dual."""

    @property
    def objective(self) -> Any:
        """The `cvxpy.Minimize` or `cvxpy.Maximize`."""
        return self._program.objective.cvxpy

    @property
    def variables(self) -> Mapping[str, Any]:
        """The unknowns by name, such as "w", "b" and "slack", or "alpha"."""
        return MappingProxyType(dict(self._program.variables))

    @property
    def constraints(self) -> Mapping[str, Any]:
        """The CVXPY constraints by name."""
        lines = self._program.constraints
        return MappingProxyType({name: line.cvxpy for name, line in lines.items()})

    @cached_property
    def cvxpy_problem(self) -> Any:
        """The `cvxpy.Problem` that `solve` hands to the solver."""
        return cp.Problem(self.objective, list(self.constraints.values()))

    def solve(
        self,
        *,
        tol: float = 1e-6,
        solver: str | None = None,
        finish: bool = True,
        time_limit: float | None = None,
        solver_options: Mapping[str, Any] | None = None,
    ) -> Solution:
        """Solve with OSQP, or the CVXPY solver named, then finish and certify the answer.

        With `finish=False` the solver's own answer is certified as it is. Its α has no exact
        zeros, so `support` may be every row.
        """
        with Run(Settings.checked(tol=tol, time_limit=time_limit)).active() as run:
            solution = self._solve(run, solver, inputs.flag(finish, "finish"), solver_options)
        return self._learner._announced(solution, run)

    def _solve(
        self,
        run: Run,
        solver: str | None = None,
        finish: bool = True,
        options: Mapping[str, Any] | None = None,
        side: str | None = None,
    ) -> Solution:
        self._learner._check_solvable(run)
        route = solve_program(
            self.cvxpy_problem, self._program, self._learner._standard, run, solver, finish, options
        )
        return self._learner._answer(run, route, self._side if side is None else side)

    @property
    def _side(self) -> str:
        return "dual" if self._space is None else "primal"

    @property
    def _sense(self) -> str:
        return "maximise" if isinstance(self.objective, cp.Maximize) else "minimise"

    def __str__(self) -> str:
        lines = self._program.constraints
        width = max((len(line.formula) for line in lines.values()), default=0)
        text = [f"{self._sense:<12}{self._program.objective.formula}"]
        for k, (name, line) in enumerate(lines.items()):
            text.append(f"{'' if k else 'subject to':<12}{line.formula:<{width}}   ({name})")
        return "\n".join([*text, f"{'where':<12}{self._learner._legend()}"])

    def __repr__(self) -> str:
        return f"<Formulation: the {self._side} of {self._learner!r}>"

    def latex(self) -> str:
        """The mathematics as an `aligned` environment, for use in math mode with amsmath."""
        rows = [rf"\text{{{self._sense}}} \quad & {to_latex(self._program.objective.formula)}"]
        for k, (name, line) in enumerate(self._program.constraints.items()):
            lead = "" if k else r"\text{subject to} \quad "
            rows.append(rf"{lead}& {to_latex(line.formula)} && \text{{({latex_text(name)})}}")
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"
