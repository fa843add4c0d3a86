"""A form without its equalities E, where those only tie variables that add nothing to w.

Such variables are the multipliers of constraints that speak of no function, such as the order of
some thresholds. Those seldom bind, and with their multipliers at 0 a plain form is left.
"""

from dataclasses import dataclass, replace

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._form.equalities import least_squares
from margins._form.form import Candidate, Form


@dataclass(frozen=True, eq=False)
class WithoutEqualities:
    """A reduction. `form` has the `rest` of the original's variables."""

    NOTE = "without the constraints that involve no function"

    original: Form
    rest: Indices
    form: Form

    @staticmethod
    def of(original: Form, start: Candidate) -> "WithoutEqualities | None":
        """None unless the start has the tied variables at 0."""
        if original.e.any():
            return None
        tied = np.isin(np.arange(original.size), original.E.indices)
        idle = original.by_variable(original.gram.radii) == 0
        if tied.all() or start.beta[tied].any() or not idle[tied].all():
            return None
        rest = np.flatnonzero(~tied)
        form = replace(original.subset(rest), E=None, e=np.empty(0))
        gram, rows = original.gram.simplest(form.rows)
        return WithoutEqualities(original, rest, replace(form, gram=gram, rows=rows))

    def reduce(self, candidate: Candidate) -> Candidate:
        """A candidate of the original, for the smaller problem."""
        return Candidate(candidate.beta[self.rest], candidate.w)

    def restore(self, found: Candidate, multipliers: Floats) -> Candidate:
        """For the original, with the μ that leave the least gradient on the tied variables."""
        form, beta = self.original, np.zeros(self.original.size)
        beta[self.rest] = found.beta
        residuals = -form.p - form.per_variable(multipliers)
        residuals[self.rest] = 0
        return Candidate(beta, found.w, prices=least_squares(form.E.T, residuals, axis=0))
