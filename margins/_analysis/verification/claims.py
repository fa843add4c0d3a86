"""What an exam asks beside w, b and α: the support vectors, the margin, and the bare boundary."""

import math
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

import numpy as np

from margins._analysis.verification.conditions import Conditions, Failure, shown
from margins._analysis.verification.given import Given
from margins._analysis.verification.rounding import EXACT, optimal_box
from margins._base import inputs
from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._base.formatting import named_rows
from margins._solution import Solution

_SOME = 1e-4  # against the largest α, the least that a row must be able to hold to count
_IDLE = (
    "{} cannot be among the support vectors, because α is 0 for any row that meets its constraint "
    "with room to spare, or that has weight 0"
)
_MISSING = "a support vector is missing, as no optimum uses only the rows given. Look again at {}"
_UNUSED = "being on the margin is not enough: any optimum that uses only these rows has α = 0 in {}"


def read_support(support: Any, n: int) -> Indices:
    """Row numbers, from any collection of them or from a mask."""
    given = inputs.as_array(
        list(support) if isinstance(support, Set | Iterator) else support, "support"
    )
    rows = np.flatnonzero(given) if given.dtype == bool and given.shape == (n,) else given
    if rows.ndim > 1 or rows.dtype.kind not in "iuf" or not np.isin(rows, np.arange(n)).all():
        raise InputError(f"support must be row numbers from 0 to {n - 1}, such as [0, {n - 1}].")
    return np.unique(rows).astype(np.intp)


def support_failures(conditions: Conditions, claimed: Indices) -> list[Failure]:
    """None if some optimum has α > 0 in exactly these rows.

    That is so if an optimum is 0 outside them, and each can be above 0 in such an optimum: the mean
    of all those has them all.
    """
    dual, known = conditions.dual, conditions.optimum.support
    if np.array_equal(claimed, known):
        return []

    def failure(rows: Any, reason: str) -> list[Failure]:
        rows = list(map(int, rows))
        return [Failure("support", tuple(rows), float(len(rows)), reason.format(named_rows(rows)))]

    def optimal(low: Floats, high: Floats) -> bool:
        return bool((low <= high).all()) and max(conditions.shortfall(None, low, high)) <= EXACT

    low, high = optimal_box(conditions)
    if len(idle := np.setdiff1d(claimed, dual.rows[high > 0])):
        return failure(idle, _IDLE)
    high = np.where(np.isin(dual.rows, claimed), high, 0.0)
    if len(missing := np.setdiff1d(known, claimed)) and not optimal(low, high):
        return failure(missing, _MISSING)

    def can_be_used(j: int) -> bool:
        own = np.arange(dual.size) == j
        some = min(_SOME * np.abs(conditions.best_beta).max(), high[j])
        other_side = (dual.rows == dual.rows[j]) & ~own
        return some > 0 and optimal(np.maximum(low, own * some), np.where(other_side, 0.0, high))

    shown = np.union1d(dual.rows[low > 0], [] if len(missing) else known)
    unused = [
        row
        for row in np.setdiff1d(claimed, shown)
        if not any(map(can_be_used, np.flatnonzero(dual.rows == row).tolist()))
    ]
    return failure(unused, _UNUSED) if unused else []


def margin_failures(
    optimum: Solution, claimed: float, tol: float, half: float
) -> tuple[list[Failure], list[str]]:
    """Whether the margin is within `half`, or else a relative `tol`; and any likely mistake."""
    true = optimum.margin
    if math.isnan(true):
        raise InputError("a ball has no margin. Leave margin out.")
    allowed = half + max(0.0 if half else tol, EXACT) * true
    if abs(claimed - true) <= allowed < math.inf:
        return [], []
    slips = {
        "That is the width of the whole band. The margin is half of it.": 2 * true,
        "That is ‖w‖. The margin is 1/‖w‖.": 1 / true if true else math.inf,
        "That is the square of the margin.": true**2,
        "That is the margin, rounded. To accept it, use decimals=.": true,
    }
    notes = [note for note, slip in slips.items() if abs(claimed - slip) < half + 5e-3 * slip]
    message = f"the margin is {true:.6g}, not {claimed:.6g}"
    return [Failure("margin", (), abs(claimed - true), message)], notes[-1:]


def weight_failures(optimum: Solution, w: Any, tol: float, half: float) -> list[Failure]:
    """Whether w is the optimum's to within `half`, or else a relative `tol`."""
    w, true = inputs.floats(w, "w"), optimum.w
    if w.shape != true.shape:
        raise InputError(f"w has shape {w.shape}. Give it the shape of solution.w, {true.shape}.")
    error = float(np.abs(w - true).max())
    if error <= half + EXACT + (0.0 if half else tol) * np.abs(true).max():
        return []
    return [Failure("stationarity", (), error, f"the multipliers give w = {shown(true.ravel())}")]


def rescaled(conditions: Conditions, given: Given, half: float) -> tuple[Given, float]:
    """The same boundary at the scale that is nearest the optimum's, and what it was divided by."""
    if given.w is None or not conditions.view.classifier:
        raise InputError("any_scale is for the boundary of a classifier. Give its w and b.")
    best, (low, high) = conditions.optimum.w, conditions.optimum.b_interval
    values = given.w
    if given.b is not None and math.isclose(low, high, abs_tol=EXACT):
        best, values = np.append(best, low), np.append(values, given.b)
    used = np.abs(best) > EXACT * np.abs(best).max()
    if not used.any():
        return given, 1.0
    # Each number allows a range of factors. Where the ranges meet, any factor in all will do.
    least, most = np.sort([(values[used] + end) / best[used] for end in (-half, half)], axis=0)
    factor = (least.max() + most.min()) / 2
    if least.max() > most.min():
        optimal = best[: len(given.w)]
        factor = given.w @ optimal / (optimal @ optimal or 1.0)
    factor = abs(float(factor)) or 1.0  # a negative one would swap the classes
    b = None if given.b is None else given.b / factor
    return replace(given, w=given.w / factor, b=b), factor
