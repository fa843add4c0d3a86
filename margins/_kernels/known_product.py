"""The last large product K·c of a solve, from which a product with nearly the same c follows.

K·c′ = K·c + K·(c′ − c), and the second term needs only the columns that changed. Every value is
still computed from the data. A product is never more than this one step from a whole one, so
rounding errors do not pile up.
"""

from collections.abc import Callable

import numpy as np

from margins._base.arrays import Floats, Indices

LEAST_COLUMNS = 4000
"""A product with fewer is not worth remembering."""
_MOST_CHANGED = 1 / 2  # of the columns
_MOST_MASS = 1 / 3  # of Σ|cⱼ|·‖φ(xⱼ)‖, which sets the size of the rounding error
ROUNDING_GROWTH = 1 + 2 * _MOST_MASS
"""The most rounding that such a product has, against a whole one."""

Product = Callable[[Floats, Indices], tuple[Floats, Floats | float]]
"""(c, rows) ↦ K[rows]·c, and a bound on each error, which is 0 for a product in float64."""


class KnownProduct:
    """K·c at some rows."""

    def __init__(self, radii: Floats) -> None:
        self._radii, self._errors = radii, np.full(len(radii), np.inf)
        self._coefficients, self._values = np.zeros((2, len(radii)))

    def times(
        self, coefficients: Floats, rows: Indices, product: Product, exact: bool
    ) -> tuple[Floats, Floats]:
        """What `product` gives. If it is `exact`, only known values in float64 serve."""
        change, columns = coefficients - self._coefficients, int(np.count_nonzero(coefficients))
        few = np.count_nonzero(change) <= _MOST_CHANGED * columns
        moved, mass = (np.abs(each) @ self._radii for each in (change, coefficients))
        if not (few and moved <= _MOST_MASS * mass):
            if 2 * min(columns, len(rows)) < np.count_nonzero(self._coefficients):  # worth less
                values, error = product(coefficients, rows)
                return values, np.broadcast_to(error, len(rows))
            self._coefficients, self._errors[:], change = coefficients.copy(), np.inf, 0 * change
        values, errors = self._values[rows], self._errors[rows]
        known = errors == 0 if exact else np.isfinite(errors)
        if not known.all():
            values[~known], errors[~known] = product(coefficients, rows[~known])
        if not change.any():
            self._values[rows], self._errors[rows] = values, errors
        elif known.any():
            added, error = product(change, rows[known])
            values[known] += added
            errors[known] += error
        return values, errors
