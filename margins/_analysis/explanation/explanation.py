"""The worked solution of a problem."""

from typing import Any

from margins._analysis.explanation import derived_steps, solution_steps, textbook_steps
from margins._analysis.explanation.solved_problem import SolvedProblem
from margins._analysis.explanation.worked import Worked
from margins._base.errors import InputError
from margins._formulation import Formulation
from margins._notation.document import Explanation
from margins._solution import Solution


def explain(problem: Any, solution: Any = None) -> Explanation:
    """Write out the worked solution with the problem's own numbers, as a solutions manual would.

    It goes from the primal through the Lagrangian, the Gram matrix and the dual to α, w, b, the
    margin, each row's role and the KKT check. It uses fractions where they exist, and summarises a
    problem of more than 30 rows or 8 features.

    Parameters
    ----------
    problem : learner or Formulation
        Any learner but `Multiclass`. For a `Formulation`, it shows how the dual is derived.
    solution : Solution or Exact, optional
        The answer to explain. Without it a learner is solved, and the explanation of a formulation
        ends with its dual.

    Returns
    -------
    Explanation
        Print it, show it in a notebook, or take its `latex()`.

    Examples
    --------
    >>> import margins as mg
    >>> print(mg.explain(mg.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])))
    The problem
    ...
        α = (1/4, 0, 1/4)
        w = 1/4 (3, 3) − 1/4 (1, 1) = (1/2, 1/2)
        b = −2
    ...
    """
    if isinstance(problem, Formulation):
        if solution is not None and not isinstance(solution, Solution):
            raise InputError(f"solution is a {type(solution).__name__}. Pass what solve() returns.")
        ending = () if solution is None else solution_steps.summary(solution)
        return Explanation((*derived_steps.elements(problem), *ending))
    solved = SolvedProblem.of(problem, solution, rowwise=False)
    return explain_fit(solved, may_choose=solution is None)


def explain_fit(fit: SolvedProblem, may_choose: bool) -> Explanation:
    """`may_choose` allows the fractions of another optimal α than the solution's."""
    if not fit.view.rowwise:
        return explain(fit.view.problem.primal(), fit.solution)
    worked = Worked.of(fit, may_choose)
    return Explanation((*textbook_steps.elements(worked), *solution_steps.elements(worked)))
