"""Checking an answer that was worked by hand, or by another library."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._analysis.comparison import compare
from margins._analysis.verification import claims, mistakes, rounding
from margins._analysis.verification.arithmetic import worked_out
from margins._analysis.verification.conditions import NO_INTERCEPT, Conditions, Failure
from margins._analysis.verification.given import Given, read_estimator, read_parts
from margins._base import inputs
from margins._base.errors import InputError
from margins._base.formatting import printable
from margins._base.threads import limit_threads
from margins._certificate.certificate import relative_gap
from margins._learners.view import View

__all__ = ["Verification", "verify"]

_DEFAULT_TOL = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """The verdict of `verify` on an answer. Print it for the reasons. Its truth value is `ok`.

    Attributes
    ----------
    failures : tuple of Failure
        Each condition that the answer breaks.
    notes : tuple of str
        The usual mistakes that were recognised, and what else explains the verdict.
    objective : float
        The primal objective of the answer. It is infinite if the answer breaks a hard margin.
    gap : float
        How far that lies above the certified lower bound on the optimum, relative to their size.
    """

    failures: tuple[Failure, ...]
    notes: tuple[str, ...]
    objective: float
    gap: float
    _optimum: float
    _passed: str

    @property
    def ok(self) -> bool:
        """Whether no condition fails."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"The answer passes: {self._passed}." if self.ok else "The answer fails."]
        lines += [f"- {failure}" for failure in self.failures]
        if not self.ok and 1e-8 < self.gap < math.inf:
            lines.append(
                f"Its objective is {self.objective:.9g}, and the optimum is {self._optimum:.9g}."
            )
        hanging = [(printable(line), "  " * line.startswith("-")) for line in [*lines, *self.notes]]
        return "\n".join(textwrap.fill(line, 96, subsequent_indent=gap) for line, gap in hanging)


def verify(
    problem: Any,
    estimator: Any = None,
    *,
    w: Any = None,
    b: Any = None,
    alpha: Any = None,
    tol: float | None = None,
    decimals: int | None = None,
    support: Any = None,
    margin: Any = None,
    any_scale: bool = False,
) -> Verification:
    """Check an answer that was worked by hand, or by another library, and say what is wrong.

    Give any part of the answer. The rest is derived, and the whole is checked against the KKT
    conditions, which an answer meets exactly when it is optimal. Where there are several optima,
    each passes. A number may be a float, a `Fraction`, or a string such as "1/3" or "sqrt(2)/2".

    Parameters
    ----------
    problem : learner
        Any learner but `Multiclass`. Of `Ranking`, `Ordinal` and `CrammerSinger`, only w, the
        margin or a `Solution` can be checked.
    estimator : optional
        A whole answer in place of the parts: a fitted scikit-learn SVM, a `Solution`, the result of
        `exact`, or a `LinearClassifier`.
    w : array, optional
        The weights. With a kernel, they are over the columns of its `feature_map`.
    b : number, optional
        The intercept of f(x) = w·φ(x) + b.
    alpha : array of shape (n,), optional
        The multiplier of each row, or None for one that is left open. For regression, give α − α*.
    tol : float, default 1e-6
        How far a condition may be off, relative to the size of its terms.
    decimals : int, optional
        In place of `tol`: the answer passes if some optimum rounds to it at this many decimals.
    support : list of ints, optional
        The row numbers of the support vectors, from 0. They pass if some optimum has just those.
    margin : number, optional
        1/‖w‖, which is half the width of the band.
    any_scale : bool, default False
        Whether only the boundary w·x + b = 0 was asked for, so that any positive multiple passes.

    Returns
    -------
    Verification
        It has `ok`, `failures` and `notes`. Print it for the reasons.

    Examples
    --------
    >>> import margins as mg
    >>> problem = mg.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> mg.verify(problem, w=["1/2", "1/2"], b=-2, margin="sqrt(2)").ok
    True
    >>> mg.verify(problem, w=["1/2", "1/2"], b=-1).failures[0]
    primal feasibility: row 2 has y·f = 0, which is below 1
    """
    view = View.of(problem, rowwise=False)
    if tol is not None and decimals is not None:
        raise InputError("tol and decimals are two ways to mark an answer. Give one of them.")
    tol = _DEFAULT_TOL if tol is None else inputs.number(tol, "tol", least=0, most=1)
    places = None if decimals is None else inputs.whole(decimals, "decimals", least=0, most=8)
    half = 0.0 if places is None else 10.0**-places / 2
    w, b, alpha = worked_out(w, "w"), worked_out(b, "b"), worked_out(alpha, "alpha")
    margin = None if margin is None else inputs.number(worked_out(margin, "margin"), "margin")
    if not view.rowwise:
        given_none = alpha is None and support is None and not any_scale
        if not given_none or (estimator is None) == (w is None and margin is None):
            raise InputError(
                f"for {view.name}, verify can check only a Solution, or else w= or margin=. Give "
                "one of those."
            )
        return _by_its_optimum(view, estimator, w, b, margin, tol, half)
    given, notes = read_parts(view, w, b, alpha), list[str]()
    claimed = support is not None or margin is not None
    if (given.blank and not claimed) if estimator is None else not given.blank:
        raise InputError(
            "give either a fitted estimator, or some of w=, b=, alpha=, support= and margin=."
        )
    if estimator is not None:
        given, notes = read_estimator(view, estimator)
    rows = None if support is None else claims.read_support(support, view.n)

    with limit_threads(None):
        optimum = view.problem.solve()
        conditions, factor = Conditions(view, optimum), 1.0
        if inputs.flag(any_scale, "any_scale"):
            given, factor = claims.rescaled(conditions, given, half)
        if abs(factor - 1) > tol:
            notes.append(f"Any scale may be given, so w and b were divided by {factor:.6g}.")
        failures, objective = list[Failure](), optimum.objective
        if not given.blank:
            failures, objective = _judged(
                conditions, given, max(tol, 1e-12), half / abs(factor), notes
            )
        if rows is not None:
            failures += claims.support_failures(conditions, rows)
        if margin is not None:
            found, slip = claims.margin_failures(optimum, margin, tol, half)
            failures, notes = failures + found, notes + slip
    passed = (
        "what you gave holds for an optimum"
        if given.blank
        else f"it meets every KKT condition to within {tol:g}"
    )
    passed = passed if places is None else f"an optimum rounds to it at {places} decimals"
    gap = relative_gap(objective, optimum.certificate.dual)
    return Verification(tuple(failures), tuple(notes), objective, gap, optimum.objective, passed)


def _by_its_optimum(
    view: View, answer: Any, w: Any, b: Any, margin: float | None, tol: float, half: float
) -> Verification:
    """A learner that is not rowwise has just one optimal w, so the answer is compared with that."""
    optimum = view.problem.solve(tol=1e-9)
    failures, notes, objective = list[Failure](), list[str](), optimum.objective
    if answer is not None:
        comparison, objective = compare(answer, optimum), answer.objective
        failures += [Failure("stationarity", (), math.nan, comparison.verdict)] * (not comparison)
    if w is not None and (found := claims.weight_failures(optimum, w, tol, half)):
        failures, objective = failures + found, math.nan
    if b is not None and (size := float(np.abs(inputs.floats(b, "b")).max(initial=0))) > half:
        failures.append(Failure("primal_feasibility", (), size, NO_INTERCEPT))
    if margin is not None:
        found, notes = claims.margin_failures(optimum, margin, tol, half)
        failures += found
    gap = relative_gap(objective, optimum.certificate.dual)
    passed = "what you gave holds for the optimum"
    return Verification(tuple(failures), tuple(notes), objective, gap, optimum.objective, passed)


def _judged(
    conditions: Conditions, given: Given, tol: float, half: float, notes: list[str]
) -> tuple[list[Failure], float]:
    """The failures of w, b and α, and their objective. `notes` gains the likely mistakes.

    With a `half`, each number stands for all that are this near it.
    """
    failures = []
    if unsigned := mistakes.unsigned(conditions, given):  # the rest is judged as it was meant
        failures, given = conditions.negative_alpha(given, 0.0), unsigned
        notes.append(mistakes.SIGNED)
    found, objective = (
        rounding.check(conditions, given, half) if half else conditions.check(given, tol)
    )
    failures += found
    if found and not half and (places := mistakes.rounded_to(conditions, given)):
        notes.append(f"An optimum rounds to these numbers. To accept that, use decimals={places}.")
    elif failures:
        notes += mistakes.recognised(conditions, given, half, objective)
    return failures, objective
