"""Which scores a certificate needs exactly.

A variable that is 0, at the end of its box, adds nothing to the dual. It adds nothing to the primal
either, for as long as its residual pushes it against that end. So it is enough to know its score to
within a proved bound that is smaller than the residual, and float32 gives that.
"""

import numpy as np

from margins._base.arrays import Floats, Indices, Mask
from margins._certificate.multipliers import midpoints, multiplier_intervals
from margins._form.form import Form

_LEAST_VALUES = 2e7  # of the kernel, in float32; with fewer, screening costs more than it saves
_PROBED = 256  # rows, which show whether the bound is tight enough for the others
_SPARE = 1.1  # of the bounds, so that the final multipliers seldom ask for more exact scores
_MOST_UNSURE = 0.45  # of the rows; with more, computing them twice costs more than float32 saves


class ScreenedScores:
    """Kβ, with a bound on each error that is 0 where the score is exact."""

    def __init__(self, form: Form, beta: Floats, idle: Mask) -> None:
        self._form, self._coefficients = form, form.coefficients(beta)
        self._values, self._errors = np.zeros((2, form.gram.n))
        self._compute(self._rows_of(~idle[form.rows]), exactly=True)
        rows, known = np.flatnonzero(idle), ~idle
        probed = rows[:: len(rows) // _PROBED + 1]
        self._compute(probed, exactly=False)
        known[probed] = True
        some = np.flatnonzero(known[form.rows])
        intervals = multiplier_intervals(form.subset(some), beta[some], self.values[some])
        at_zero = -form.p - form.per_variable(midpoints(intervals))
        loose = len(self._unsure(at_zero - self.values, 1.0, 0.0)) > _MOST_UNSURE * len(probed)
        self._compute(rows, exactly=loose)
        self.refine(at_zero - self.values, _SPARE, 0.0)

    @staticmethod
    def of(form: Form, beta: Floats) -> "ScreenedScores | None":
        """None where float32 has no bound, or would save little."""
        support = np.count_nonzero(beta)
        if form.smooth or form.size * support <= _LEAST_VALUES or not form.gram.bounds_float32:
            return None
        idle = np.zeros(form.gram.n, bool)
        idle[form.rows] = True
        idle[form.rows[(beta != 0) | ((form.lo != 0) & (form.hi != 0))]] = False
        worthwhile = idle.sum() * support > _LEAST_VALUES and form.coefficients(beta).any()
        return ScreenedScores(form, beta, idle) if worthwhile else None

    @property
    def values(self) -> Floats:
        """For each variable."""
        return self._values[self._form.rows]

    @property
    def largest_error(self) -> float:
        return float(self._errors.max())

    def refine(self, residuals: Floats, stretch: float, leeway: float) -> bool:
        """Make exact each score that could have a loss at this model. Whether there was any.

        The model's scores are `stretch` times these, and its multipliers may move by `leeway`.
        """
        self._compute(rows := self._unsure(residuals, stretch, leeway), exactly=True)
        return bool(len(rows))

    def _unsure(self, residuals: Floats, stretch: float, leeway: float) -> Indices:
        form, errors = self._form, self._form.by_variable(self._errors)
        room = np.where(form.cap > 0, np.where(form.hi > 0, 1, -1), form.sign) * -residuals
        return self._rows_of((errors > 0) & ~(room > stretch * errors + leeway))

    def _rows_of(self, variables: Mask) -> Indices:
        return np.flatnonzero(np.bincount(self._form.rows[variables]))

    def _compute(self, rows: Indices, exactly: bool) -> None:
        gram, coefficients = self._form.gram, self._coefficients
        if len(rows) and exactly:
            self._values[rows], self._errors[rows] = gram.times(coefficients, rows), 0
        elif len(rows):
            self._values[rows], self._errors[rows] = gram.bounded_times(coefficients, rows)
