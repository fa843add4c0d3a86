"""All that checking, explaining and drawing may ask of a problem, whichever learner it is.

A learner with a constraint for each row declares its `_task`. The rest follows from its form and
its arguments.
"""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Labels, Matrix
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._driver.form_task import FormTask
from margins._driver.loop import Outcome, State, run_stages
from margins._driver.plan import plan
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._form.form import Form
from margins._form.terms import one_sided
from margins._kernels.kernels import Kernel
from margins._learners.dataset import Dataset
from margins._learners.learner import Learner
from margins._learners.textbook_learner import TextbookLearner
from margins._modelling.program import Program
from margins._solution import Solution, Training


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """Any learner's rows, kernel and arguments; and the form of one that is `rowwise`.

    That has one function f, and a constraint on f at each row. A classifier asks for yᵢf(xᵢ) above
    a level, a tube for f(xᵢ) near yᵢ, and a region for f(xᵢ) above 0. A tube's form has the
    variables of all rows for above, then those for below.
    """

    problem: Any

    @staticmethod
    def of(problem: Any, *, rowwise: bool = True) -> "View":
        """The view of a user's argument, or an error that says what to pass."""
        if not isinstance(problem, Learner):
            raise InputError(
                "the first argument must be a problem such as SoftMargin(X, y), but is a "
                f"{type(problem).__name__}. Pass the problem first, and then its solution. In "
                "place of a Multiclass, make a problem of two of its classes."
            )
        view = View(problem._gathered if problem._partitions else problem)
        if rowwise and not view.rowwise:
            raise InputError(
                "this needs a problem with one margin constraint for each row, such as "
                f"SoftMargin or Regression. For {problem!r}, use solve(), explain or "
                "plot.boundary."
            )
        return view

    def __repr__(self) -> str:
        return repr(self.problem)

    @property
    def name(self) -> str:
        return type(self.problem).__name__

    @property
    def rowwise(self) -> bool:
        return bool(self.argument("_task"))

    @property
    def classifier(self) -> bool:
        return bool(self.argument("_task") == "classifier")

    @property
    def tube(self) -> bool:
        return bool(self.argument("_task") == "tube")

    @property
    def labelled(self) -> bool:
        """Whether y holds classes."""
        return not self.tube and self.argument("y") is not None

    @property
    def classic(self) -> bool:
        """Whether it has the textbooks' own `statements`."""
        return self.argument("_statements") is not None

    @cached_property
    def form(self) -> Form:
        """The learner's form, in which each variable keeps to one side of 0."""
        form: Form = self.problem._standard
        if not (self.tube and form.size == self.n):
            return form
        lo, hi = one_sided(np.repeat([1.0, -1.0], self.n), np.append(form.hi, -form.lo))
        return replace(form.subset(np.tile(form.rows, 2)), lo=lo, hi=hi)

    def beta(self, solution: Solution) -> Floats | None:
        """The variables of `form`, or None for the solution of an edited problem."""
        beta = solution._training.beta
        if beta is None or len(beta) == self.form.size:
            return beta
        return np.append(np.maximum(beta, 0.0), np.minimum(beta, 0.0))

    def by_row(self, values: Any) -> Any:
        """The sum over the variables of each row."""
        return values.reshape(-1, self.n).sum(axis=0)

    def own(self, solution: Solution) -> Solution:
        """A solution of `primal()` or `dual()`, with the variables of `form` if it is unedited."""
        if self.classic or not self.rowwise:
            return solution
        reread: Solution = self.problem._reread(solution, Run(Settings()))
        return reread

    @property
    def l1(self) -> bool:
        """Whether ‖w‖₁ takes the place of ½‖w‖²."""
        return bool(self.argument("penalty") == "l1")

    @property
    def unit_margin(self) -> bool:
        """Whether this is the textbooks' classifier, whose margin is at y·f(x) = 1."""
        return self.classifier and bool(np.array_equal(self.form.p, -self.form.sign))

    @property
    def intercept(self) -> bool:
        return len(self.form.sums) > 0

    @property
    def X(self) -> Matrix:
        X: Matrix = self.problem.X
        return X

    @property
    def n(self) -> int:
        return int(self.X.shape[0])

    @property
    def columns(self) -> tuple[str, ...] | None:
        names: tuple[str, ...] | None = self.problem._columns
        return names

    @property
    def kernel(self) -> Kernel:
        kernel: Kernel = self.problem.kernel
        return kernel

    @property
    def linear(self) -> bool:
        return bool(self.problem._gram.linear)

    @property
    def y(self) -> Floats:
        """−1 and +1 for a classifier, the targets of a tube, and +1 throughout a region."""
        return np.asarray(self.argument("y") if self.tube else self.form.sign)

    @property
    def classes(self) -> Labels:
        """The labels in order: a classifier's for −1 and for +1."""
        return np.asarray(self.argument("_classes", self.problem._data.classes))

    @property
    def codes(self) -> Indices:
        """Each row's place in `classes`."""
        return np.asarray(self.y > 0 if self.classifier else self.problem._data.codes, np.intp)

    @property
    def sides(self) -> dict[int, Any]:
        """The label of each value of y that the rows have."""
        labels = zip((-1, 1), self.classes.tolist(), strict=True)
        return {side: label for side, label in labels if side in self.y}

    @property
    def costs(self) -> Floats:
        """Cᵢ, the price of each row's slack. It is infinite for a hard margin."""
        return np.asarray(self.argument("_costs", np.full(self.n, np.inf)))

    def argument(self, name: str, default: Any = None) -> Any:
        """A checked argument such as "C", or `default` where the learner has none of that name."""
        return getattr(self.problem, name, default)

    def given(self, name: str) -> Any:
        """An array argument with the fractions that float64 would round."""
        return self.problem._data.originals.get(name, self.argument(name))

    def new_rows(self, X: Any) -> Matrix:
        """Other rows, checked, with their columns in this problem's order and their fractions."""
        rows: Matrix = self.problem._new_rows(X)
        return Dataset.of(X, square=False).given("X") if not hasattr(X, "columns") else rows

    def statements(self) -> tuple[Program, Program]:
        """The primal and the dual, for their formulas alone."""
        assert isinstance(self.problem, TextbookLearner)
        primal, dual = self.problem._statements()
        return primal, dual

    def gram_matrix(self) -> Floats:
        """K as a new array, checked to be PSD. With an intercept, φ may have another origin."""
        gram, everything = self.form.gram, np.arange(self.n)
        gram.require_psd()
        return gram.block(everything, everything)

    def solved_from(self, beta: Floats, source: str) -> Solution:
        """The certified solution that β gives. If it is not optimal, a solver goes on from it."""
        run, problem = Run(Settings()), self.problem
        form = problem._standard
        with run.active():
            start = problem._candidate(beta.reshape(-1, form.size).sum(axis=0))
            state = State(task := FormTask(form), run, task.large_route)
            best = run_stages(state, chain([iter([Outcome(source, 0, start)])], plan(state)))
            route = source if len(run.steps) == 1 else state.route
            solution: Solution = problem._announced(problem._answer(best, run, route, ""), run)
            return solution


def training(solution: Solution) -> Training:
    """What a solution keeps of its fit: the form's variables, the scores, ‖w‖ and the history."""
    return solution._training


def linear_w(solution: Solution) -> Floats | None:
    """w over the columns of X, which only the linear kernel has."""
    return solution._w
