"""Smooth costs, for methods that know only quadratics: the proximal Newton method on the dual.

Each step replaces the costs by a quadratic, which gives an ordinary form. A method solves that, and
the dual is searched along the way to its answer.
"""

import math
from dataclasses import replace

import numpy as np

from margins._base.arrays import Floats
from margins._certificate.certificate import certify
from margins._form.form import Candidate, Form
from margins._methods.method import Attempt, Budget, Method

_MOST_STEPS = 60
_FIRST_GAP = 1e-2
_CURVATURE_RANGE = 1e8  # each way from the median; the methods lose their digits beyond


def with_smooth_costs(method: Method) -> Method:
    """The same method, for a form with smooth costs."""

    def solve(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
        now, iterations, idle = certify(form, start), 0, 0
        goal = _FIRST_GAP
        for _ in range(_MOST_STEPS):
            bounds = now.certificate
            budget.show(bounds.gap, now.support_size)
            if bounds.gap + bounds.resolution <= target or idle >= 3 or budget.expired():
                break
            goal = max(min(goal, bounds.gap / 30), target / 4) if bounds.gap < 1 else goal
            model = _model(form, now.candidate.beta, now.residuals)
            attempt = method(model.boxed, now.candidate, goal, budget)
            found = _searched(form, now.candidate, attempt.candidate)
            now, iterations = certify(form, found), iterations + attempt.iterations
            gained = now.certificate.dual - bounds.dual > target / 10 * abs(now.certificate.dual)
            idle = 0 if gained or now.certificate.gap < bounds.gap / 2 else idle + 1
            goal = goal if gained else max(goal / 10, target / 4)
        return Attempt(now.candidate, iterations, now.certificate.dual, now.certificate.gap)

    return solve


def _model(form: Form, beta: Floats, residuals: Floats) -> Form:
    """A quadratic with each cost's slope at β, and also at the β that its residual asks for.

    Near an end of its domain, where a cost's own curvature would allow only tiny steps, this secant
    lets a variable move as far as it wants to.
    """
    p, d, wanted = form.p.copy(), form.d.copy(), form.response(residuals)[1]
    for cost in form.smooth:
        own, (slope, curvature) = cost.places, cost.derivatives(beta)
        if not np.isfinite(cost.costs(beta)).all():  # there is no slope to keep
            beta = beta.copy()
            beta[own] = np.clip(
                (_typical(cost.loss.slopes) - cost.shift) / cost.scale, form.lo[own], form.hi[own]
            )
            slope, curvature = cost.derivatives(beta)
        with np.errstate(all="ignore"):
            secant = (cost.derivatives(wanted)[0] - slope) / (wanted - beta)[own]
        far = np.abs(wanted - beta)[own] * np.abs(cost.scale) > 1e-9
        curvature = np.where(far & np.isfinite(secant) & (secant > 0), secant, curvature)
        usual = np.median(cost.weight * cost.scale**2)
        curvature = np.clip(curvature, usual / _CURVATURE_RANGE, usual * _CURVATURE_RANGE)
        p[own] += slope - curvature * beta[own]
        d[own] += curvature
    model = replace(form, p=p, diagonal=d, smooth=())
    # The methods measure their gap against the objective, which should thus keep its size.
    missing = model.cost(beta) + (p - form.p) @ beta - form.cost(beta)
    return replace(model, constant=form.constant + form.scale * float(missing))


def _typical(slopes: tuple[float, float]) -> float:
    return min(1.0, sum(slopes) / 2) if math.isfinite(slopes[0]) else 0.0


def _searched(form: Form, old: Candidate, new: Candidate) -> Candidate:
    """The point between the two at which the dual is highest, roughly."""
    step = new.beta - old.beta
    if form.gram.linear:
        moved = form.weights(step)
        slope, curvature = float(moved @ form.weights(old.beta)), float(moved @ moved)
    else:
        assert old.scores is not None
        slope, curvature = float(step @ old.scores), float(step @ form.scores(step))
    slope += float(form.p @ step)

    def cost(length: float) -> float:
        return length * (slope + length * curvature / 2) + form.cost(old.beta + length * step)

    length, (least, first) = 1.0, (cost(1.0), cost(0.0))
    if least <= first + 1e-13 * abs(first) and least <= cost(0.9) + 1e-13 * abs(first):
        return new
    for trial in (0.99, 0.9, *0.7 ** np.arange(1, 30)):
        if (value := cost(trial)) < least:
            length, least = trial, value
        elif least < first:
            break
    w = None if new.w is None or old.w is None else old.w + length * (new.w - old.w)
    return Candidate(old.beta + length * step, w, prices=new.prices)
