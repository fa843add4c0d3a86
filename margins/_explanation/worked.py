"""The numbers of an explanation: fractions where they exist and can be read, else floats."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._analysis.exact import Exact, solve_exactly
from margins._analysis.exact.data import RationalData
from margins._base.arrays import dense
from margins._base.errors import MarginsError
from margins._explanation.fit import Fit
from margins._problems.classification import Classification

MOST_ROWS = 30
"""A problem with more rows, or more features, is summarised."""
MOST_FEATURES = 8

_READABLE = 10**7  # a longer denominator tells a reader less than six digits do
_NOISE = 1e-11


@dataclass(frozen=True, eq=False)
class Worked:
    """Each array has an entry for each row, of `Fraction`s or of floats."""

    fit: Fit
    exact: Exact | None
    X: Any
    """None for a problem that is summarised, and so is K."""
    K: Any
    costs: Any
    alpha: Any
    coefficients: Any
    """Of φ(xᵢ) in w."""
    w: Any
    b: Any
    measure: Any
    slack: Any
    norm_squared: Any
    primal: Any
    dual: Any

    @staticmethod
    def of(fit: Fit, may_choose: bool) -> "Worked":
        """`may_choose` allows another optimal α than that of the solution."""
        problem = fit.problem
        linear_or_few = problem.X.shape[1] <= MOST_FEATURES or problem._gram.matrix is not None
        small = problem._n <= MOST_ROWS and linear_or_few
        if small and not fit.edited and fit.solution.status == "optimal":
            worked = _in_fractions(fit)
            if worked and (
                may_choose or np.allclose(worked.alpha.astype(float), fit.solution.alpha)
            ):
                return worked
        return _in_floats(fit, small)


def _in_fractions(fit: Fit) -> Worked | None:
    try:
        data = RationalData(fit.problem)
        exact = solve_exactly(data)
    except MarginsError:  # the explanation says that its numbers are rounded
        return None
    if max(number.denominator for number in (*exact.alpha, exact.b, *data.X.ravel())) > _READABLE:
        return None
    alpha = np.array(exact.alpha)
    scores = data.scores(alpha)
    norm_squared = (alpha * data.y) @ scores
    return Worked(
        fit,
        exact,
        data.X,
        data.K,
        data.costs,
        alpha,
        alpha * data.y,
        exact._w,
        exact.b,
        data.y * (scores + exact.b),
        np.array(exact.slack),
        norm_squared,
        exact.objective,
        alpha.sum() - norm_squared / 2 - data.diagonal @ alpha**2 / 2,
    )


def _in_floats(fit: Fit, small: bool) -> Worked:
    problem, solution = fit.problem, fit.solution
    size = float(np.abs(fit.f).max()) + abs(solution.b)

    def clean(values: Any, size: float) -> Any:
        return np.where(np.abs(values) > _NOISE * size, values, 0.0)

    coefficients = np.bincount(solution.support, solution.dual_coef, problem._n)
    w, hard = solution._w, isinstance(problem, Classification) and problem._standard.hard
    return Worked(
        fit,
        None,
        dense(problem.X) if small else None,
        problem.kernel(problem.X) if small else None,
        np.full(problem._n, np.inf) if hard else problem.__dict__["_costs"],
        solution.alpha,
        coefficients,
        None if w is None else clean(w, np.abs(w).max()),
        float(clean(solution.b, size)),
        clean(fit.measure, size),
        clean(solution.slack, size),
        solution._training.norm**2,
        solution.objective,
        solution.certificate.dual,
    )
