"""A certified answer to a learner's form, read row by row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Mask
from margins._base.errors import InputError, warn
from margins._certificate.certificate import Certified
from margins._driver.run import Run
from margins._form.form import Form
from margins._form.terms import RowTerms


@dataclass(eq=False)
class Reading:
    """A model, and what β and its residuals say of each row, in the user's own coordinates."""

    terms: RowTerms
    beta: Floats
    residuals: Floats
    intercepts: Floats
    """λ for each group. Their mean is b."""
    w: Floats | None
    norm: float

    def __post_init__(self) -> None:
        self.n = self.terms.size // self.terms.per_row
        self.b = float(self.intercepts.mean()) + 0.0 if self.terms.sums else 0.0
        self.coefficients = self.summed(self.beta)
        self.alpha = self.terms.scale * np.abs(self.coefficients)
        self.support = np.flatnonzero(self.coefficients != 0)
        self.slack = self._slack()

    @property
    def outward(self) -> Floats:
        """For each variable, by how much its constraint needs slack (> 0) or has room (< 0)."""
        return self.terms.sign * self.residuals

    def _slack(self) -> Floats:
        return np.zeros(self.n) if self.terms.hard else self.summed(np.maximum(self.outward, 0.0))

    def by_row(self, values: Floats) -> Floats:
        """Values for each variable, as (n,) or, with two variables a row, as (2, n)."""
        return values.reshape(2, self.n) if self.terms.per_row == 2 else values

    def summed(self, values: Floats) -> Floats:
        """The sum over the variables of each row."""
        return self.by_row(values).sum(axis=0) if self.terms.per_row == 2 else values

    def multipliers(self, side: str) -> dict[str, Any]:
        """The dual values of the constraints that most learners share."""
        terms = self.terms
        boxed = terms.diagonal is None and not terms.hard
        if side == "primal":
            sizes = terms.scale * terms.sign * self.beta + 0.0
            named = {"margin": self.by_row(sizes)}
            if boxed:
                named["nonnegative_slack"] = self.caps - self.summed(sizes)
            return named
        named = {"nonnegative_alpha": self.by_row(np.maximum(-self.outward, 0.0))}
        if boxed:
            named["cap"] = self.by_row(np.maximum(self.outward, 0.0))
        return {**named, "balance": self.b} if terms.sums else named

    @property
    def caps(self) -> Floats:
        """The upper bound on each row's α."""
        return self.terms.scale * self.terms.cap[: self.n]

    @property
    def at_cap(self) -> Mask:
        return self.alpha >= self.caps


class TwoSidedReading(Reading):
    """For a form with one variable a row, which may take either sign."""

    def _slack(self) -> Floats:
        return np.abs(self.residuals)

    def multipliers(self, side: str) -> dict[str, Any]:
        return {}

    @property
    def caps(self) -> Floats:
        return np.where(self.beta < 0, -self.terms.lo, self.terms.hi)


def vanishes(dual: Form, certified: Certified, run: Run) -> bool:
    """Whether w = 0 is the optimum of a problem with p = 0, as far as float64 can tell.

    There D = −½‖w‖² bounds the optimum from below, and 0 bounds it from above.
    """
    beta = certified.candidate.beta
    noise = float(np.abs(beta) @ dual.score_error(beta, None))
    return abs(certified.certificate.dual) <= (0.0 if run.proves(certified) else 100 * noise)


def object_to_zero(message: str, run: Run) -> None:
    """Refuse an optimum of w = 0, or only warn where the caller needs a model all the same."""
    if not run.settings.allow_zero:
        raise InputError(message)
    warn(message)
