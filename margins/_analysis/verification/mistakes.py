"""The mistakes that people usually make, recognised in a wrong answer."""

import math
from dataclasses import replace

import numpy as np

from margins._analysis.verification.conditions import Conditions, shown
from margins._analysis.verification.given import Given
from margins._analysis.verification.rounding import check
from margins._base.arrays import Floats

SIGNED = (
    "These α have the signs of y, so they look like the products αᵢyᵢ. Each α is 0 or more. The "
    "other conditions were checked on their absolute values."
)
_MOST_PLACES = 6
_ALIKE = 2e-3  # relative; numbers this close are taken to be meant as the same


def unsigned(conditions: Conditions, given: Given) -> Given | None:
    """The answer with |α|, if its α is negative in exactly the negative class."""
    alpha, view = given.alpha, conditions.view
    if alpha is None or not view.classifier:
        return None
    signed = (alpha < 0).any() and (alpha > 0).any() and not (alpha * view.y < 0).any()
    return replace(given, alpha=np.abs(alpha)) if signed else None


def rounded_to(conditions: Conditions, given: Given) -> int | None:
    """The decimals that the answer is written to, if it is an optimum rounded to that many."""
    parts = [np.ravel(part) for part in (given.w, given.b, given.alpha) if part is not None]
    values = np.nan_to_num(np.concatenate(parts))
    places = next((k for k in range(_MOST_PLACES + 1) if (values.round(k) == values).all()), 0)
    if places < 2:  # so few digits would excuse a real mistake
        return None
    return None if check(conditions, given, 0.5 * 10.0**-places)[0] else places


def recognised(conditions: Conditions, given: Given, half: float, objective: float) -> list[str]:
    """A sentence for each mistake that would explain the failures."""
    optimum, dual, w, b = conditions.optimum, conditions.dual, given.w, given.b
    whole = given.alpha is not None and not np.isnan(given.alpha).any()
    beta = conditions.beta(given.alpha) if whole and given.alpha is not None else None
    low, high = optimum.b_interval

    def is_b(value: float) -> bool:
        room = half + _ALIKE * abs(value)
        return bool(low - room <= value <= high + room)

    if w is not None:
        factor = _multiple(w, optimum.w, half)
    elif beta is not None and not conditions.view.l1:
        factor = _multiple(conditions.scores(None, beta), conditions.scores(None, None), 0.0)
    else:
        factor = 1.0
    # The rounding of α may hide from f that it is right.
    right = abs(factor - 1) <= _ALIKE or (w is None and half > 0)
    notes = []
    if right and b is not None and not is_b(b) and is_b(-b):
        notes.append("b has the opposite sign. Here f(x) = w·x + b, where some books have w·x − b.")
    elif abs(factor + 1) <= _ALIKE and (b is None or is_b(-b)):
        notes.append("The signs of w and b are reversed. The larger label is the positive class.")
    elif factor > 0 and abs(factor - 1) > _ALIKE and (b is None or is_b(b / factor)):
        notes.append(
            f"This is the right hyperplane at the wrong scale: divide the answer by {factor:.6g}, "
            "so that the support vectors lie on the margin."
        )
    elif w is not None and dual.hard and math.isfinite(objective) and not right:
        scores = conditions.scores(w, None)
        closest = (dual.sign * (scores + conditions.multipliers(scores, b).sum())).min()
        notes.append(
            f"This hyperplane is feasible, but not the widest: its margin is "
            f"{closest / np.linalg.norm(w):.6g}, and w = {shown(optimum.w)} gives "
            f"{optimum.margin:.6g}."
        )
    if conditions.tube and given.alpha is not None and given.alpha.any() and given.alpha.min() >= 0:
        notes.append("For regression, give α − α*, which is negative below the tube.")
    if beta is not None and b and dual.sums == (0.0,) and abs(beta.sum() - b) <= _ALIKE * abs(b):
        notes.append(
            "Σ αᵢyᵢ equals b, which is what comes of adding a constant feature: that penalises b "
            "like a weight. With a free b the sum is 0."
        )
    return notes


def _multiple(values: Floats, of: Floats, half: float) -> float:
    """c where values = c·of, and NaN where there is none."""
    factor = float(values @ of) / (float(of @ of) or math.nan)
    alike = np.abs(values - factor * of).max() <= _ALIKE * np.abs(values).max() + half
    return factor if alike else math.nan
