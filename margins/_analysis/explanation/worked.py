"""The numbers of an explanation: fractions where they exist and can be read, else floats."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._analysis.exact import Exact, checked, minimiser
from margins._analysis.exact.data import RationalData
from margins._analysis.explanation.solved_problem import SolvedProblem
from margins._base.arrays import dense
from margins._base.errors import MarginsError
from margins._kernels.kernels import Precomputed
from margins._learners.view import View, linear_w, training
from margins._notation.numbers import denoised

MOST_ROWS = 30
"""A problem with more rows, or more features, is summarised."""
MOST_FEATURES = 8

_READABLE = 10**7  # a longer denominator tells a reader less than six digits do


@dataclass(frozen=True, eq=False)
class Worked:
    """Each array has an entry for each row, of `Fraction`s or of floats."""

    fit: SolvedProblem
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

    @property
    def view(self) -> View:
        return self.fit.view

    @staticmethod
    def of(fit: SolvedProblem, may_choose: bool) -> "Worked":
        """`may_choose` allows another optimal α than that of the solution."""
        view = fit.view
        linear_or_few = view.X.shape[1] <= MOST_FEATURES or isinstance(view.kernel, Precomputed)
        small = view.n <= MOST_ROWS and linear_or_few
        if small and not fit.edited and fit.solution.status == "optimal":
            worked = _in_fractions(fit)
            if worked and (
                may_choose or np.allclose(worked.alpha.astype(float), fit.solution.alpha)
            ):
                return worked
        return _in_floats(fit, small)


def _in_fractions(fit: SolvedProblem) -> Worked | None:
    view = fit.view
    try:
        data = RationalData(view)
        if max(number.denominator for number in (*data.X.flat, *data.p)) > _READABLE:
            return None
        exact = checked(data, beta := minimiser(data))
    except MarginsError:  # the explanation says that its numbers are rounded
        return None
    if max(number.denominator for number in (*exact.alpha, exact.b)) > _READABLE:
        return None
    scores, coefficients = data.scores(beta), view.by_row(beta)
    return Worked(
        fit,
        exact,
        data.X,
        data.K,
        data.costs,
        np.array(exact.alpha),
        coefficients,
        exact.w if view.linear else None,
        exact.b,
        data.y - scores - exact.b if view.tube else data.y * (scores + exact.b),
        np.array(exact.slack),
        coefficients @ scores,
    )


def _in_floats(fit: SolvedProblem, small: bool) -> Worked:
    view, solution = fit.view, fit.solution
    size = float(np.abs(fit.f).max()) + abs(solution.b)
    coefficients = np.bincount(solution.support, solution.dual_coef, view.n)
    w, trained = linear_w(solution), training(solution)
    cancelled = not view.l1 and not denoised(trained.norm, np.abs(coefficients) @ trained.radii)
    return Worked(
        fit,
        None,
        dense(view.X) if small else None,
        view.kernel(view.X) if small else None,
        view.costs,
        solution.alpha,
        coefficients,
        None if w is None else denoised(w, math.inf if cancelled else None),
        float(denoised(solution.b, size)),
        denoised(fit.measure, size),
        denoised(solution.slack, size),
        0.0 if cancelled else trained.norm**2,
    )
