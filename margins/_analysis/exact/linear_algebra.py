"""Linear algebra in fractions, by Bareiss's elimination, whose divisions are all exact."""

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from margins._base.errors import InputError
from margins._base.inputs import fraction
from margins._base.threads import stop_if_abandoned

Fractions: TypeAlias = NDArray[Any]
"""An array of objects: `Fraction`s, Python integers, and infinity for an absent bound."""

MOST_FREE = 60
"""Support vectors strictly between their bounds. The work grows with the fifth power."""
MOST_DIGITS = 3000
"""In a numerator or a denominator. Python prints no integer much longer."""


def fractions(values: Any) -> Fractions:
    """An array of `Fraction`s, in which a float counts as it is written."""
    return np.asarray(np.frompyfunc(fraction, 1, 1)(np.asarray(values, dtype=object)))


def require_affordable(count: int, bits: int, what: str = "free support vectors") -> None:
    """Refuse a product or a determinant of `count` numbers of this many bits, if it is too long."""
    if count * bits * math.log10(2) > MOST_DIGITS or (count > MOST_FREE and what != "powers"):
        raise InputError(
            f"exact arithmetic takes up to {MOST_FREE} free support vectors and fractions of "
            f"{MOST_DIGITS:,} digits, and this problem has {count} {what} of numbers with "
            f"{math.ceil(bits * math.log10(2))} digits. Round the data, or use solve()."
        )


def whole_numbers(values: Fractions) -> tuple[Fractions, int]:
    """The numerators over one common denominator, and that denominator."""
    common = 1
    for denominator in {value.denominator for value in values.ravel()}:
        common = math.lcm(common, denominator)
        if common.bit_length() > 100 * MOST_DIGITS:
            require_affordable(1, common.bit_length(), "powers")
    numerators = [value.numerator * (common // value.denominator) for value in values.ravel()]
    return np.array(numerators, dtype=object).reshape(values.shape), common


def size_in_bits(values: Fractions) -> int:
    """The length of the longest of those whole numbers."""
    numerators, common = whole_numbers(values)
    return int(max(common, np.abs(numerators).max()).bit_length())


def reduced(matrix: Fractions, columns: int) -> tuple[Fractions, list[int]]:
    """Reduced row echelon form, with pivots among the first `columns`; and the pivots' columns."""
    rows, pivots, last = whole_numbers(matrix)[0], list[int](), 1
    for column in range(columns):
        stop_if_abandoned()
        k = len(pivots)
        if (candidates := np.flatnonzero(rows[k:, column])).size:
            rows[[k, k + candidates[0]]] = rows[[k + candidates[0], k]]
            pivot = rows[k].copy()
            rows = (pivot[column] * rows - np.outer(rows[:, column], pivot)) // last
            rows[k], last = pivot, pivot[column]
            pivots.append(column)
    return rows * Fraction(1, last), pivots


def solved_system(K: Fractions, r: Fractions, total: Any) -> tuple[Fractions, list[int]]:
    """Kx + b = r and Σx = total, `reduced`. With a total of None there is no b and no sum."""
    system, k = np.column_stack([K, r]), len(r)
    if total is not None:
        system = np.vstack([np.insert(system, k, 1, axis=1), [*[1] * k, 0, total]])
    return reduced(system, len(system))


def is_psd(matrix: Fractions) -> bool:
    """Whether a symmetric matrix is positive semidefinite."""
    rows, last, bits, rank = whole_numbers(matrix)[0], 1, size_in_bits(matrix), 0
    while len(rows) and (diagonal := rows.diagonal()).min() >= 0 and diagonal.any():
        require_affordable(rank := rank + 1, bits, "independent rows")
        k = int(diagonal.argmax())
        rest = np.delete(np.arange(len(rows)), k)
        pivot, row = rows[k, k], rows[k, rest]
        rows, last = (pivot * rows[np.ix_(rest, rest)] - np.outer(row, row)) // last, pivot
    return not rows.any()
