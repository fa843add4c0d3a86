"""The active-set method in fractions, where a tie is a tie and a singular matrix is singular."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from margins._analysis.exact.data import RationalData
from margins._analysis.exact.linear_algebra import Fractions, require_affordable, solved_system
from margins._base.errors import SolverError

_STEPS_PER_VARIABLE = 20


def minimised(data: RationalData, start: Fractions) -> Fractions:
    """An optimal β, from any start."""
    beta = _feasible(data, start)
    free = np.flatnonzero(_inside(data, beta)).tolist()
    for _ in range(_STEPS_PER_VARIABLE * len(beta)):
        require_affordable(len(free), data.bits)
        if free and (blocking := _step(data, beta, free)) is not None:
            free.remove(blocking)
        elif violators := _violators(data, beta, free):
            free = sorted(free + violators)
        else:
            return beta
    raise SolverError("the exact method did not reach an optimum. Use problem.solve().")


def _inside(data: RationalData, beta: Fractions) -> Any:
    return (data.lo < beta) & (beta < data.hi)


def _feasible(data: RationalData, beta: Fractions) -> Fractions:
    """A point near β in the box, with Σβ = 0 for an intercept. Free variables move first."""
    beta = np.clip(beta, data.lo, data.hi)
    if data.view.intercept:
        for j in np.argsort(~_inside(data, beta), kind="stable"):
            beta[j] = min(max(beta[j] - beta.sum(), data.lo[j]), data.hi[j])
    return beta


def _step(data: RationalData, beta: Fractions, free: list[int]) -> int | None:
    """Move β to the minimum over the free variables, or return the one that stops it."""
    k, rows, descent = len(free), data.rows[free], data.negative_gradient(beta)[free]
    Q = data.K[np.ix_(rows, rows)] + np.diag(data.diagonal[free])
    system, pivots = solved_system(Q, descent, 0 if data.view.intercept else None)
    step = system[:, -1]
    if singular := len(pivots) < len(system):
        # The objective is linear along a null vector, so follow it to a bound.
        loose = min(set(range(len(system))) - set(pivots))
        step = np.full(len(system), Fraction(0))
        step[pivots], step[loose] = -system[: len(pivots), loose], Fraction(1)
        step *= data.sign[free[loose]]
        gain, outward = descent @ step[:k], (data.sign[free] * step[:k] >= 0).all()
        step = -step if gain < 0 or (gain == 0 and outward) else step
    ends = np.where(step[:k] > 0, data.hi[free], data.lo[free])
    moves = zip(free, step, ends, strict=False)
    rooms = [((end - beta[j]) / d, j) for j, d, end in moves if d and abs(end) != math.inf]
    length, blocking = min(rooms, default=(math.inf, None))
    if not singular and length >= 1:
        length, blocking = 1, None
    if length == math.inf:
        raise SolverError(
            "in exact arithmetic the classes are not separable, although they seem so in "
            "floating point. Give the numbers as fractions, or use SoftMargin."
        )
    beta[free] += length * step[:k]
    return blocking


def _violators(data: RationalData, beta: Fractions, free: list[int]) -> list[int]:
    """The variable to release, by Bland's rule; two, where one alone could not keep the sum."""
    descent, rising, falling = data.negative_gradient(beta), beta < data.hi, beta > data.lo
    if data.view.intercept and not free:
        i = max(np.flatnonzero(rising).tolist(), key=descent.__getitem__, default=None)
        j = min(np.flatnonzero(falling).tolist(), key=descent.__getitem__, default=None)
        return [i, j] if i is not None and j is not None and descent[i] > descent[j] else []
    b = descent[free[0]] if data.view.intercept else 0
    wrong = (rising & (descent > b)) | (falling & (descent < b))
    return [int(i) for i in np.flatnonzero(wrong)[:1]]
