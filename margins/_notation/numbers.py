"""Numbers, sums and polynomials, written as one would by hand."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from margins._notation.formula import SUPERSCRIPTS, Formula, number, signed, subscript

_LINE = 72  # characters of a long sum on one line
_MOST_ENTRIES = 12
_NOISE = 1e-11


def denoised(values: Any, size: Any = None) -> Any:
    """With 0 for the rounding errors of terms of this size, which by default is the values'."""
    size = np.abs(values).max() if size is None else size
    return np.where(np.abs(values) > _NOISE * size, values, 0.0)


def counted(count: int, noun: str) -> str:
    """As in 1 row, and 2,000 rows."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def vector(entries: Sequence[Any]) -> str:
    """Numbers, or formulas, in brackets. A long vector is cut short."""
    shown = [e if isinstance(e, str) else number(e) for e in entries[:_MOST_ENTRIES]]
    return f"({', '.join(shown)}{', …' * (len(entries) > _MOST_ENTRIES)})"


def monomial(symbol: str, indices: Sequence[int | None]) -> str:
    """As in x₁²x₂. An index of None leaves the symbol bare."""
    return "".join(
        (symbol if index is None else symbol + subscript(index))
        + "".join(SUPERSCRIPTS[int(digit)] for digit in str(power) if power > 1)
        for index, power in Counter(indices).items()
    )


def terms(pairs: Iterable[tuple[Any, str]]) -> list[str]:
    """Σ coefficient·symbol, term by term, without zeros and factors of 1."""
    parts = [Formula(symbol, factor=factor) for factor, symbol in pairs if factor]
    return [str(parts[0]), *map(signed, parts[1:])] if parts else ["0"]


def total(pairs: Iterable[tuple[Any, str]]) -> str:
    """The same on one line."""
    return " ".join(terms(pairs))


def wrapped(lead: str, pieces: Iterable[str]) -> list[tuple[str, str]]:
    """Lines for a `Display`, broken between the pieces."""
    lines = [""]
    for piece in pieces:
        if lines[-1] and len(lines[-1]) + len(piece) > _LINE:
            lines.append("  ")
        lines[-1] += f" {piece}" if lines[-1] else piece
    return [("" if k else lead, line) for k, line in enumerate(lines)]


def long_vector(name: str, entries: Sequence[str], relation: str = "=") -> list[tuple[str, str]]:
    """name = (…), on as many lines as it needs."""
    return wrapped("", f"{name} {relation} ({',;'.join(entries)})".split(";"))


def times_root(factor: Any, square: Any) -> str:
    """factor·√square, with whole squares taken out of the root."""
    if not (isinstance(factor, Fraction | int) and isinstance(square, Fraction | int)):
        return number(factor * math.sqrt(square))
    left, factor = square.numerator * square.denominator, Fraction(factor, square.denominator)
    if (root := math.isqrt(left)) ** 2 == left or not factor:
        return number(factor * root)
    for k in range(2, 1000):
        while left % (k * k) == 0:
            left, factor = left // (k * k), factor * k
    above = total([(factor.numerator, "√")]).replace(" ", "") + str(left)
    return above if factor.denominator == 1 else f"{above}/{factor.denominator}"
