"""The formulation: a primal or a dual as a CVXPY problem."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Never, Protocol

from margins._base import inputs
from margins._base.errors import InputError
from margins._base.formatting import printable
from margins._base.lazy import cached_property, cp
from margins._certificate.certificate import Certified
from margins._driver.aggregation import AggregatedTask
from margins._driver.loop import DEFAULT_CHOICE, Choice, State
from margins._driver.norm_search import NormTask
from margins._driver.plan import build_best, choose_route, written_task
from margins._driver.result import Origin
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._driver.status_warnings import announced
from margins._driver.textbook_task import TextbookTask
from margins._driver.written_result import written_solution
from margins._duality.answer import Answer
from margins._duality.derived_dual import DerivedDual
from margins._form.form import Form
from margins._methods import cvxpy_solvers
from margins._modelling import edits
from margins._modelling.canonical import Canonical
from margins._modelling.program import Program
from margins._modelling.space import Space
from margins._notation.expression_text import Notation
from margins._notation.formula import for_pdflatex
from margins._notation.statement import Statement
from margins._solution import WRITTEN, Solution


class TextbookLearner(Protocol):
    """A learner with a dual of its own. The protocol keeps this layer from importing them."""

    @property
    def X(self) -> Any: ...

    @property
    def _standard(self) -> Form: ...

    def _legend(self) -> list[str]: ...

    def _decision(self, space: Space, X: Any) -> Any: ...

    def _check_solvable(self, run: Run) -> None: ...

    def _answer(self, certified: Certified, run: Run, route: str, side: str) -> Solution: ...

    def _adopted(self, solution: Solution) -> Solution: ...


def minimize(objective: Any, /, *unnamed: Never, **constraints: Any) -> "Formulation":
    """State a problem of your own, whose dual is derived and whose answer is certified.

    Parameters
    ----------
    objective : CVXPY expression
        A convex expression in one or more `Function` objects. CVXPY variables and parameters of
        your own may appear in it, and in the constraints.
    *unnamed
        Never give these: a constraint without a name is refused.
    **constraints : CVXPY constraints
        Each is named by its keyword, which is also its key in the solution's `multipliers`.

    Returns
    -------
    Formulation

    Examples
    --------
    This is kernel ridge regression, with the linear kernel and a bound on the slope.

    >>> import margins as mg
    >>> import cvxpy as cp
    >>> f = mg.Function(kernel=mg.Linear())
    >>> errors = f([[0], [1], [2]]) - [0, 2, 4]
    >>> problem = mg.minimize(f.norm_squared / 2 + cp.sum_squares(errors), slope=f.w <= 1)
    >>> solution = problem.solve()
    >>> print(solution.w.round(3), solution.multipliers["slope"].round(3))
    [1.] [3.]
    """
    if unnamed:
        raise InputError("each constraint needs a name, as in minimize(..., signs=f.w >= 0).")
    return Formulation(edits.stated(objective, constraints), Origin(WRITTEN, {}, "your problem"))


class Formulation:
    """A primal or a dual problem that you can read and solve.

    Get one from a learner's `primal()` or `dual()`, or from `minimize`. Printing it gives the
    mathematics, and a notebook typesets it. A primal can be edited with `subject_to`, `plus` and
    `minimize`, each of which returns a new formulation over the same variables.

    Examples
    --------
    >>> import margins as mg
    >>> problem = mg.SoftMargin([[1, 1], [3, 3]], [-1, 1])
    >>> list(problem.primal().variables), list(problem.primal().constraints)
    (['w', 'b', 'slack'], ['margin', 'nonnegative_slack'])
    >>> print(problem.dual().solve().alpha.round(3))
    [0.25 0.25]
    """

    def __init__(
        self,
        program: Program,
        origin: Origin,
        learner: TextbookLearner | None = None,
        original: Program | None = None,
    ) -> None:
        self._program, self._origin, self._learner = program, origin, learner
        self._original = original
        """The program before any edit; None until there is one."""

    @cached_property
    def objective(self) -> Any:
        """The `cvxpy.Minimize` or `cvxpy.Maximize`."""
        return self._program.for_cvxpy(self._program.objective.cvxpy)

    @property
    def variables(self) -> Mapping[str, Any]:
        """The CVXPY variables by name, such as "w", "b" and "slack" in a primal.

        A dual has "alpha", and that of a regression has "alpha_star" too.
        """
        return MappingProxyType(dict(self._program.variables))

    @property
    def constraints(self) -> Mapping[str, Any]:
        """The CVXPY constraints by name."""
        return MappingProxyType(self._constraints)

    @cached_property
    def _constraints(self) -> dict[str, Any]:
        lines = self._program.constraints
        return {name: self._program.for_cvxpy(line.cvxpy) for name, line in lines.items()}

    @cached_property
    def cvxpy_problem(self) -> Any:
        """The whole of it, as a `cvxpy.Problem`. With a kernel it takes up to 4,000 rows."""
        for space in self._program.spaces:
            if not space.linear:
                _ = space.factor  # which refuses too many rows, or a kernel that is not PSD
        return cp.Problem(self.objective, list(self.constraints.values()))

    def subject_to(self, /, *unnamed: Never, **constraints: Any) -> "Formulation":
        """A copy of this primal with constraints added, replaced or dropped.

        Parameters
        ----------
        *unnamed
            Never give these: a constraint without a name is refused.
        **constraints : CVXPY constraints, or None
            A new name adds the constraint, and an existing name replaces it. None drops it.

        Examples
        --------
        >>> import margins as mg
        >>> primal = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).primal()
        >>> print(primal.subject_to(cap=primal.variables["w"][0] <= 0.25).solve().w.round(3))
        [0.25 0.75]
        """
        if unnamed:
            raise InputError("each constraint needs a name, as in subject_to(signs=w >= 0).")
        return self._with(edits.subject_to(self._primal(), constraints))

    def plus(self, term: Any) -> "Formulation":
        """A copy of this primal with a term added to its objective.

        Parameters
        ----------
        term : CVXPY expression
            A convex scalar.

        Examples
        --------
        >>> import margins as mg
        >>> primal = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).primal()
        >>> print(primal.plus(primal.variables["w"][0] ** 2).solve().w.round(3))
        [0.25 0.75]
        """
        return self._with(edits.plus(self._primal(), term))

    def minimize(self, expression: Any) -> "Formulation":
        """A copy of this primal with another objective.

        Parameters
        ----------
        expression : CVXPY expression
            A convex scalar.

        Examples
        --------
        >>> import margins as mg
        >>> import cvxpy as cp
        >>> primal = mg.HardMargin([[0, 0], [1, 4]], [-1, 1]).primal()
        >>> print(abs(primal.minimize(cp.norm1(primal.variables["w"])).solve().w).round(3))
        [0.  0.5]
        """
        edited = self._with(edits.minimize(self._primal(), expression))
        edited._origin = self._origin._replace(calibration=None)  # which came with the old loss
        return edited

    def decision_function(self, X: Any) -> Any:
        """The unknown f(x) at each row, as a CVXPY expression for use in an edit.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Any rows, whether or not they are training rows.

        Examples
        --------
        >>> import margins as mg
        >>> primal = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).primal()
        >>> solution = primal.subject_to(sure=primal.decision_function([[4, 4]]) >= 5).solve()
        >>> print(solution.decision_function([[4, 4]]).round(3))
        [5.]
        """
        space = self._primal().spaces[0]
        return self._learner._decision(space, X) if self._learner else space.at(X)

    def dual(self) -> "Formulation":
        """The dual of this primal, derived with the parameters' values as they are now.

        Examples
        --------
        >>> import margins as mg
        >>> primal = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).primal()
        >>> round(primal.dual().solve().objective, 3)
        0.25
        """
        if self._side == "dual":
            raise InputError(
                "this is a dual already. Its own dual is the primal that it came from."
            )
        return _Dual(self, DerivedDual(self._program))

    def solve(
        self,
        *,
        tol: float = 1e-6,
        solver: str | None = None,
        finish: bool = True,
        time_limit: float | None = None,
        solver_options: Mapping[str, Any] | None = None,
        route: str = "auto",
        warm_start: Any = None,
        threads: int | None = None,
        memory: int | None = None,
        progress: bool | None = None,
        allow_indefinite: bool = False,
        client: Any = None,
    ) -> Solution:
        """Solve the problem, and prove how close to the optimum the answer is.

        A small problem goes to the solver OSQP, a large one to the same methods as a learner's, and
        one with cones to the solver Clarabel.

        Parameters
        ----------
        solver : str, optional
            The name of a CVXPY solver to use at any size.
        finish : bool, default True
            Whether to refine that solver's answer until α has exact zeros. With False its answer is
            certified as it is, so `support` may be every row.
        solver_options : dict, optional
            Options that are passed on to that solver.
        tol, route, time_limit, warm_start, threads, memory, progress, allow_indefinite, client
            These are as in a learner's `solve`, such as `SoftMargin.solve`.

        Returns
        -------
        Solution
            The whole answer, with w, b and α, whether this is a primal or a dual.

        Examples
        --------
        >>> import margins as mg
        >>> solution = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).dual().solve(solver="CLARABEL")
        >>> print(solution.status, solution.w.round(3))
        optimal [0.5 0.5]
        """
        if solver_options is not None and not isinstance(solver_options, Mapping):
            raise InputError(f"solver_options is {solver_options!r}. Give a dict of options.")
        name = None if solver is None else cvxpy_solvers.solver_name(solver)
        choice = Choice(name, inputs.flag(finish, "finish"), solver_options or None)
        if choice != DEFAULT_CHOICE and route not in ("auto", "osqp"):
            raise InputError(
                f"route {route!r} uses no CVXPY solver, so solver, finish and solver_options do "
                "not apply. Leave them out, or the route."
            )
        settings = Settings.checked(
            tol=tol,
            time_limit=time_limit,
            threads=threads,
            memory=memory,
            progress=progress,
            allow_indefinite=allow_indefinite,
            client=client,
        )
        route, run = route if choice == DEFAULT_CHOICE else "osqp", Run(settings)
        with run.interruptible():
            return self._announced(self._solve(run, route, warm_start, self._side, choice), run)

    def _solve(
        self, run: Run, route: str, warm_start: Any, side: str = "", choice: Choice = DEFAULT_CHOICE
    ) -> Solution:
        """`solve` without its warning, as a learner has it."""
        with run.active():
            learner, task = self._learner, self._task(route, warm_start, run.settings)
            route = choose_route(task, route, warm_start, run.settings)
            margin = (self._original or self._program).constraints.get("margin")
            if learner and margin is self._program.constraints.get("margin"):
                learner._check_solvable(run)
            state = State(task, run, route, warm_start, choice)
            return build_best(state, lambda best: self._solution(state, best, side))

    def _solution(self, state: State, best: Any, side: str) -> Solution:
        learner, run = self._learner, state.run
        if learner and isinstance(state.task, TextbookTask):
            return learner._answer(best, run, state.route, side)
        answer: Answer = state.task.answer(best)
        if best is not state.latest:  # whose values the CVXPY objects hold
            answer.save_values()
        names = self._names(answer)
        solution = written_solution(answer, run, state.route, side, self._origin, *names)
        return learner._adopted(solution) if learner else solution

    def _announced(self, solution: Solution, run: Run) -> Solution:
        return announced(solution, run.settings)

    def _task(self, route: str, warm_start: Any, settings: Settings) -> Any:
        learner, program = self._learner, self._program
        if learner and self._original is None:
            return TextbookTask(learner._standard, learner.X, program, lambda: self.cvxpy_problem)
        any_route = route == "auto" and warm_start is None
        if learner and any_route and (task := AggregatedTask(program, learner._standard)).pays:
            return task
        return written_task(Canonical(program), settings.tol)

    def _names(self, answer: Answer) -> tuple[Any, Any]:
        """The values and the multipliers that this side adds to the primal's."""
        return {}, {}

    def _primal(self) -> Program:
        if self._side == "dual":
            raise InputError(
                "a dual cannot be edited, as its answer would belong to no model. Edit the primal, "
                "whose solution has the multipliers too."
            )
        return self._program

    def _with(self, program: Program) -> "Formulation":
        return Formulation(program, self._origin, self._learner, self._original or self._program)

    @property
    def _side(self) -> str:
        return "primal" if self._program.spaces else "dual"

    def _statement(self, notation: Notation) -> Statement:
        sense = "maximise" if self._side == "dual" else "minimise"
        legend = self._learner._legend() if self._learner else None
        return Statement.of(self._program, sense, legend, notation)

    def _printed(self) -> Statement:
        return self._statement(Notation(self._program.spaces))

    def __str__(self) -> str:
        return self._printed().text()

    def __repr__(self) -> str:
        edited = "edited " if self._original else ""
        return printable(f"<Formulation: the {edited}{self._side} of {self._origin.text}>")

    def latex(self) -> str:
        r"""The problem as LaTeX: an `aligned` environment for math mode, which needs amsmath.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.HardMargin([[0], [2]], [-1, 1]).primal().latex())
        \begin{aligned}
        \text{minimise} \quad & \tfrac{1}{2}\|w\|^{2} \\
        ...
        \end{aligned}
        """
        return for_pdflatex(self._printed().latex())

    def _repr_latex_(self) -> str:
        """There is no `_repr_html_`, which a notebook would show in place of this."""
        return f"$${self._printed().latex()}$$"


class _Dual(Formulation):
    """A derived dual. Its CVXPY objects are made on demand, so it prints at any size."""

    _side = "dual"

    def __init__(self, primal: Formulation, derived: DerivedDual) -> None:
        super().__init__(primal._program, primal._origin, primal._learner, primal._original)
        self._of, self._derived = primal, derived

    @cached_property
    def objective(self) -> Any:
        return self._derived.objective()

    @property
    def variables(self) -> Mapping[str, Any]:
        return MappingProxyType(self._derived.variables)

    @cached_property
    def _constraints(self) -> dict[str, Any]:
        return self._derived.constraints()

    def _task(self, route: str, warm_start: Any, settings: Settings) -> Any:
        task = written_task(self._derived.canonical, settings.tol)
        if isinstance(task, NormTask):
            task.for_dual = True
        return task

    def _names(self, answer: Answer) -> tuple[Any, Any]:
        return self._derived.at(answer)

    def _statement(self, notation: Notation) -> Statement:
        with self._derived.parameters.as_derived():
            notation.read(self._program.problem())  # so that an array has one symbol on both sides
            return self._derived.statement(notation)


def with_origin(formulation: Formulation, origin: Origin) -> Formulation:
    """The same problem, known as a learner's."""
    return Formulation(formulation._program, origin, formulation._learner)


def both_sides(formulation: Formulation) -> tuple[Statement, DerivedDual, Notation]:
    """The primal as it is printed, its derived dual, and the symbols that they share."""
    if isinstance(formulation, _Dual):
        primal, derived = formulation._of, formulation._derived
    else:
        primal, derived = formulation, DerivedDual(formulation._primal())
    notation = Notation(primal._program.spaces)
    with derived.parameters.as_derived():
        return primal._statement(notation), derived, notation
