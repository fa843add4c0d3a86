"""Quantiles of what a model did on held-out rows: a regression's errors, or a region's scores."""

import math
from dataclasses import dataclass, replace

import numpy as np

from margins._base.arrays import Floats, frozen
from margins._base.errors import InputError

_LEVELS = np.array([1, 2, *range(5, 1000, 5), 998, 999]) / 1000
_ROUNDING = 1e-9  # so that a level of 0.1 + 0.8 counts as 0.9


@dataclass(frozen=True, eq=False)
class Quantiles:
    """A table of fixed size, however many rows it sums up."""

    levels: Floats
    """Shares between 0 and 1, in increasing order."""
    values: Floats
    """One for each level; a row of them for several outputs."""

    def __post_init__(self) -> None:
        shaped = self.levels.ndim == 1 and self.values.shape[:1] == self.levels.shape != (0,)
        rising = shaped and (np.diff(self.levels, prepend=0, append=1) > 0).all()
        if not (rising and (np.diff(self.values, axis=0) >= 0).all()):
            raise InputError("the table of quantiles is out of order. Train again.")

    @staticmethod
    def of_errors(errors: Floats, weights: Floats) -> "Quantiles":
        """The conformal bounds on the size of an error.

        A new error is at most the k-th smallest of n with probability k/(n + 1). So n errors
        bound no level above n/(n + 1).
        """
        n = len(errors)
        ranks = np.ceil(_LEVELS * (n + 1) - _ROUNDING)
        shares = (ranks[ranks <= n] - 0.5) / n
        return Quantiles(frozen(_LEVELS[ranks <= n]), _quantiles(np.abs(errors), shares, weights))

    @staticmethod
    def of_scores(scores: Floats, weights: Floats, level: float) -> "Quantiles":
        """The quantiles of the scores, at the usual levels and at this one."""
        levels = frozen(np.union1d(_LEVELS, [level]))
        return Quantiles(levels, _quantiles(scores, levels, weights))

    def at(self, level: float) -> Floats:
        """The value at this level, or at the next higher one that the table has."""
        if (place := self.levels.searchsorted(level - _ROUNDING)) == len(self.levels):
            raise InputError(
                f"coverage is {level:g}, but this model's held-out errors vouch for at most "
                f"{self.levels[-1]:g}. Ask for less"
                + f", or train on {math.ceil(level / (1 - level) - _ROUNDING)} rows or more"
                * (level <= 0.999)
                + "."
            )
        return np.asarray(self.values[place])

    def share_below(self, scores: Floats) -> Floats:
        """For each score, the highest level whose value it reaches, or 0."""
        return np.asarray(np.append(0.0, self.levels)[self.values.searchsorted(scores, "right")])

    def widened(self, noise: Floats) -> "Quantiles":
        """For errors to which this noise is added. That is exact for independent normal ones."""
        added = _quantiles(np.abs(noise), self.levels, np.ones(len(noise)))
        return replace(self, values=frozen(np.hypot(self.values, added)))


def _quantiles(values: Floats, shares: Floats, weights: Floats) -> Floats:
    return frozen(np.quantile(values, shares, axis=0, weights=weights, method="inverted_cdf"))
