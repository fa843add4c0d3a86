"""Smaller problems whose answers are feasible for a large form: a sample, and a band."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from margins._base.arrays import Floats
from margins._certificate.certificate import estimate
from margins._form.form import Candidate, Form
from margins._methods.kernel.low_rank import Estimate
from margins._methods.method import Attempt, Budget, Method

_SAMPLE_GAP = 3e-2  # a sample's own error is larger than this
_BAND_GAP = 1e-3  # and so is what the misplaced variables outside the band add
_WIDEST = 0.5  # of the variables; a wider band is hardly easier than the whole problem


class Sample(NamedTuple):
    """The answer for some variables drawn at random."""

    size: int
    beta: Floats
    """For the whole form. It is feasible there unless the form has sums that are not 0."""
    multipliers: Floats
    """λ, then μ."""
    support_share: float
    iterations: int


def solve_sample(form: Form, size: int, method: Method, budget: Budget) -> Sample:
    """Hard constraints and fixed variables are always drawn, and the sums shrink with the rest."""
    drawn = np.isinf(form.cap) & (form.d == 0) | (np.clip(0.0, form.lo, form.hi) != 0)
    drawn[np.random.default_rng(0).permutation(form.size)[:size]] = True
    share = size / form.size
    part = form.subset(np.flatnonzero(drawn))
    part = replace(part, sums=tuple(share * form.totals), e=share * form.e, constant=0.0)
    attempt = method(part, Candidate(part.feasible(np.zeros(part.size))), _SAMPLE_GAP, budget)
    found, beta = estimate(part, attempt.candidate), np.zeros(form.size)
    beta[drawn] = attempt.candidate.beta
    multipliers = np.append(found.multipliers, found.prices)
    return Sample(size, beta, multipliers, found.support_size / part.size, attempt.iterations)


def solve_band(form: Form, model: Estimate, method: Method, budget: Budget) -> Attempt | None:
    """Hold the variables whose side the model is sure of at their bounds, and solve for the rest.

    None if it is sure of too few.
    """
    guess = form.feasible(form.response(model.residuals)[1])
    free = (guess > form.lo) & (guess < form.hi)
    unsure = free | (np.abs(model.residuals) <= model.errors) | np.isinf(form.cap)
    if unsure.mean() > _WIDEST or not form.admits(guess):
        return None
    part, start, held = form.subset(np.flatnonzero(unsure)), guess[unsure], guess * ~unsure
    float32 = form.gram.has_float32
    p = part.p + part.kernel_scores(form.coefficients(held), float32=float32)
    scores = part.kernel_scores(part.coefficients(start), float32=float32)
    # The held variables' part of the objective is unknown. It only sets the scale of the gap.
    offset = model.objective + form.offset + float(start @ (p + (scores + part.d * start) / 2))
    part = replace(
        part,
        p=p,
        sums=tuple(part.groups.sum(start)),
        e=form.e if part.E is None else part.E @ start,
        constant=form.scale * offset,
    )
    attempt = method(part, Candidate(start, scores=scores, float32=float32), _BAND_GAP, budget)
    guess[unsure] = attempt.candidate.beta
    found = Candidate(form.feasible(guess), prices=attempt.candidate.prices)
    return replace(attempt, candidate=found)
