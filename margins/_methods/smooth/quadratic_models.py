"""Smooth costs, for methods that know only quadratics: the proximal Newton method on the dual.

Each step replaces the costs by a quadratic, which gives an ordinary form. A method solves that, and
the dual is searched along the way to its answer.
"""

import math
from dataclasses import replace

import numpy as np

from margins._base.arrays import Floats
from margins._certificate.certificate import certify, estimate
from margins._form.form import Candidate, Form
from margins._methods.method import Attempt, Budget, Method

_MOST_STEPS = 60
_FIRST_GAP = 1e-2
_FEW_VARIABLES, _POLISHED_GAP = 200, 1e-10  # a small problem gets more digits, at little cost
_CURVATURE_RANGE = 1e8  # each way from the usual one; the methods lose their digits beyond


def with_smooth_costs(method: Method) -> Method:
    """The same method, for a form with smooth costs."""

    def solve(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
        target = min(target, _POLISHED_GAP) if form.size <= _FEW_VARIABLES else target
        now, iterations, idle, goal = certify(form, start), 0, 0, _FIRST_GAP
        for _ in range(_MOST_STEPS):
            old = now.certificate
            budget.show(old.gap, now.support_size)
            if old.gap + old.resolution <= target or idle >= 3 or budget.expired():
                break
            goal = max(min(goal, old.gap / 30), target / 4) if old.gap < 1 else goal
            model = _model(form, now.candidate.beta, now.residuals)
            attempt = method(model.boxed, now.candidate, goal, budget)
            now = estimate(form, _searched(form, now.candidate, attempt.candidate))
            new, iterations = now.certificate, iterations + attempt.iterations
            gained = not new.dual - old.dual <= target / 10 * abs(new.dual)
            idle = 0 if gained or new.gap < old.gap / 2 else idle + 1
            goal = goal if gained and math.isfinite(new.gap) else max(goal / 10, target / 4)
        return Attempt(now.candidate, iterations, now.certificate.dual, now.certificate.gap)

    return solve


def _model(form: Form, beta: Floats, residuals: Floats) -> Form:
    """A quadratic with each cost's slope at β, and also at the β that its residual asks for.

    Near an end of its domain, where a cost's own curvature would allow only tiny steps, this secant
    lets a variable move as far as it wants to.
    """
    p, d, wanted, beta = form.p.copy(), form.d.copy(), form.response(residuals)[1], beta.copy()
    for cost in form.smooth:
        own, (least, greatest) = cost.places, cost.loss.slopes
        if not (cost.loss.vanishes or least < cost.slope_at(beta).max() < math.inf) or not (
            np.isfinite(cost.costs(beta)).all()
        ):  # at the end of a domain, there is no slope to keep
            middle = (min(1.0, (least + greatest) / 2) - cost.shift) / cost.scale
            fresh = np.where(np.isfinite(wanted[own] + residuals[own]), wanted[own], middle)
            beta[own] = np.clip(fresh, form.lo[own], form.hi[own])
        slope, curvature = cost.derivatives(beta)
        with np.errstate(all="ignore"):
            secant = (cost.derivatives(wanted)[0] - slope) / (wanted - beta)[own]
        far = np.abs((wanted - beta)[own] * cost.scale) > 1e-9
        curvature = np.where(far & np.isfinite(secant) & (secant > 0), secant, curvature)
        usual = np.median(cost.weight * cost.scale**2)
        # A variable that stays at a bound may move later, which a huge curvature would prevent.
        still = ~far & ((beta[own] == form.lo[own]) | (beta[own] == form.hi[own]))
        curvature = np.where(still & cost.loss.vanishes, usual, curvature)
        curvature = np.clip(curvature, usual / _CURVATURE_RANGE, usual * _CURVATURE_RANGE)
        p[own] += slope - curvature * beta[own]
        d[own] += curvature
    model = replace(form, p=p, diagonal=d, smooth=())
    # The methods measure their gap against the objective, which should thus keep its size.
    missing = model.cost(beta) + (p - form.p) @ beta - form.cost(beta)
    return replace(model, constant=form.constant + form.scale * float(missing))


def _searched(form: Form, old: Candidate, new: Candidate) -> Candidate:
    """The point between the two at which the dual is highest, roughly, with its scores."""
    step, scores = new.beta - old.beta, np.asarray(old.scores)
    if form.gram.linear:
        moved = form.weights(step)
        slope, curvature = float(moved @ form.weights(old.beta)), float(moved @ moved)
    else:
        moved = form.scores(step)
        slope, curvature = float(step @ scores), float(step @ moved)
    slope += float(form.p @ step)

    def cost(length: float) -> float:
        return length * (slope + length * curvature / 2) + form.cost(old.beta + length * step)

    length, least, first = 1.0, cost(1.0), cost(0.0)
    if not least <= min(first, cost(0.9)) + 1e-13 * abs(least) < math.inf:
        for trial in (0.99, 0.9, *0.7 ** np.arange(1, 30)):
            if (value := cost(trial)) < least:
                length, least = trial, value
            elif least < first:
                break
    beta = new.beta if length == 1 else old.beta + length * step
    if old.w is None:
        return Candidate(beta, scores=scores + length * moved, prices=new.prices)
    w = form.weights(beta) if new.w is None else old.w + length * (new.w - old.w)
    return Candidate(beta, w, scores=form.scores(beta, w), prices=new.prices)
