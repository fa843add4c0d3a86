"""A kernel's values and its feature map in fractions, where they are rational."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from margins._analysis.exact.linear_algebra import (
    Fractions,
    fractions,
    require_affordable,
    size_in_bits,
    whole_numbers,
)
from margins._base.errors import InputError
from margins._base.inputs import fraction
from margins._kernels import kernels
from margins._kernels.kernels import Kernel

_SQUARES = (1, 2, 3, 5, 6, 7, 10)  # whose roots a feature may be a multiple of
_DENOMINATOR = 10**5  # a float from phi that is no fraction this simple is taken as irrational


def values(kernel: Kernel, A: Fractions, B: Fractions) -> Fractions:
    """k(aᵢ, bⱼ) for the rows of A and of B."""
    match kernel:
        case kernels.Precomputed():
            return A
        case kernels.Linear():
            (left, below), (right, under) = whole_numbers(A), whole_numbers(B)
            return np.asarray((left @ right.T) * Fraction(1, below * under))
        case kernels.Mapped():
            columns, squares = features(kernel, np.vstack([A, B]))
            return values(kernels.Linear(), columns[: len(A)] * squares, columns[len(A) :])
        case kernels.Constant():
            return np.full((len(A), len(B)), fraction(kernel.value))
        case kernels.Sum():
            return values(kernel.left, A, B) + values(kernel.right, A, B)
        case kernels.Product():
            return values(kernel.left, A, B) * values(kernel.right, A, B)
        case kernels.Scaled():
            return np.asarray(values(kernel.kernel, A, B) * fraction(kernel.factor))
        case kernels.Restricted():
            seen = kernels.seen_columns(kernel, A.shape[1])
            return values(kernel.kernel, A[:, seen], B[:, seen])
        case kernels.Power():
            return _power(values(kernel.kernel, A, B), kernel.degree)
        case kernels.Polynomial():
            dots = values(kernels.Linear(), A, B)
            return _power(dots * fraction(kernel.gamma) + fraction(kernel.coef0), kernel.degree)
    kind = "are irrational" if isinstance(kernel, kernels.RBF | kernels.Sigmoid) else (
        "need not be rational"
    )  # fmt: skip
    raise InputError(
        f"the values of {type(kernel).__name__} {kind}, so the answer cannot be written in "
        "fractions. Use solve(), or a linear, polynomial, mapped or precomputed kernel."
    )


def weights(kernel: Kernel, X: Fractions, coefficients: Fractions) -> tuple[Fraction, ...] | None:
    """Σ coefficientᵢ·φ(xᵢ) over the columns of `feature_map`, or None if that has roots in it."""
    columns, squares = features(kernel, X)
    sums = coefficients @ columns
    roots = [Fraction(math.isqrt(s.numerator), math.isqrt(s.denominator)) for s in squares]
    if any(total and root**2 != s for total, root, s in zip(sums, roots, squares, strict=True)):
        return None
    return tuple(sums * roots)


def multinomials(terms: int, degree: int) -> list[tuple[tuple[int, ...], int]]:
    """The products in a power of a sum: the terms that each multiplies, and how often it occurs."""
    return [
        (chosen, math.factorial(degree) // math.prod(map(math.factorial, Counter(chosen).values())))
        for chosen in combinations_with_replacement(range(terms), degree)
    ]


def constants(kernel: Kernel) -> list[Any]:
    """The arguments of a kernel and of its parts."""
    nested = [constants(v) if isinstance(v, Kernel) else [v] for v in vars(kernel).values()]
    return [value for part in nested for value in part]


def _power(base: Fractions, degree: int) -> Fractions:
    require_affordable(degree, size_in_bits(base), "powers")
    return np.asarray(base**degree)


def features(kernel: Kernel, X: Fractions) -> tuple[Fractions, Fractions]:
    """φ as rational columns, each to be multiplied by the root of its entry in the second array."""
    match kernel:
        case kernels.Constant():
            return fractions(np.ones((len(X), 1), int)), fractions([kernel.value])
        case kernels.Sum() | kernels.Product():
            (A, a), (B, b) = features(kernel.left, X), features(kernel.right, X)
            if isinstance(kernel, kernels.Sum):
                return np.hstack([A, B]), np.append(a, b)
            return (A[:, :, None] * B[:, None]).reshape(len(X), -1), np.outer(a, b).ravel()
        case kernels.Scaled():
            columns, squares = features(kernel.kernel, X)
            return columns, squares * fraction(kernel.factor)
        case kernels.Restricted():
            return features(kernel.kernel, X[:, kernels.seen_columns(kernel, X.shape[1])])
        case kernels.Polynomial():
            base: Kernel = kernels.Scaled(kernel.gamma, kernels.Linear())
            base = kernels.Constant(kernel.coef0) + base if kernel.coef0 else base
            return features(kernels.Power(base, kernel.degree), X)
        case kernels.Power():
            A, a = features(kernel.kernel, X)
            terms = [(list(chosen), count) for chosen, count in multinomials(len(a), kernel.degree)]
            columns = np.column_stack([A[:, chosen].prod(axis=1) for chosen, _ in terms])
            return columns, np.array([count * a[chosen].prod() for chosen, count in terms])
        case kernels.Mapped():
            parts, roots = zip(*map(_rooted, _mapped(kernel, X).T), strict=True)
            return np.array(parts, dtype=object).T, fractions(roots)
    return X, fractions(np.ones(X.shape[1], int))


def _mapped(kernel: kernels.Mapped, rows: Fractions) -> Fractions:
    try:
        mapped = kernels.mapped_rows(kernel.phi, rows)
    except (InputError, AttributeError):  # NumPy's functions, such as sqrt, take no fractions
        mapped = kernel.feature_map(rows)
    return np.asarray(mapped.astype(object))


def _rooted(column: Fractions) -> tuple[list[Any], int]:
    """A feature as fractions times the root of a whole number, as in the map (1, √2·x, x²)."""
    for square in _SQUARES:
        parts = [_rational(value / square**0.5 if square > 1 else value) for value in column]
        if None not in parts:
            return parts, square
    raise InputError(
        f"phi gives {next(v for v in column if _rational(v) is None)!r}, which looks irrational, "
        "so the answer cannot be written in fractions. Use solve(), or a Polynomial kernel."
    )


def _rational(value: Any) -> Fraction | None:
    """The fraction that phi meant, where a float such as 0.1 took part in its arithmetic."""
    if not isinstance(value, float):
        return fraction(value)
    simple = Fraction(value).limit_denominator(_DENOMINATOR) if math.isfinite(value) else None
    return None if simple is None or abs(simple - value) > 4 * math.ulp(value) else simple
