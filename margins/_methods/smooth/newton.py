"""Newton's method on the primal, for a form in which nearly every variable's cost is curved.

With the linear kernel it works on w. With another, it first solves the problem on Nyström's
features. It then goes on with the true kernel, in the coefficients a of w = Σ aⱼ·atomⱼ, where the
same features precondition each step. So a few products with K suffice.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from margins._base.arrays import Floats
from margins._base.threads import parallel_map, spans
from margins._form.form import Form
from margins._methods.method import Budget
from margins._methods.smooth.features import Features
from margins._methods.smooth.newton_system import NewtonSystem

_MOST_STEPS = 100
_MOST_PRODUCTS = 50  # with K, for one step
_SPAN = 2**15  # variables whose losses are computed at once, which stay in the cache
_LEAST_CURVATURE = 1e-6  # of the mean, for a variable that its box holds still
_SMALL_GROUP = 100  # variables, up to which a group's multiplier is solved for at every point


@dataclass(frozen=True, eq=False)
class Point:
    """A model, or a step from one."""

    coefficients: Floats
    """w itself on features, and otherwise a."""
    scores: Floats
    multipliers: Floats
    """λ, then μ."""

    def plus(self, length: float, step: "Point") -> "Point":
        pairs = zip(vars(self).values(), vars(step).values(), strict=True)
        return Point(*(own + length * change for own, change in pairs))


@dataclass(frozen=True, eq=False)
class Value:
    """The primal objective at one point, and how the variables answer its residuals."""

    point: Point
    value: float
    loss: float
    residuals: Floats
    beta: Floats
    curvature: Floats


class Newton:
    """The method in w, on the features."""

    tolerated = 1e-10
    """The share of the gap by which a full step may raise the primal."""

    def __init__(self, form: Form, features: Features, budget: Budget) -> None:
        self.features, self.budget = features, budget
        self.system, self.totals = (
            NewtonSystem(form, features, budget),
            np.append(form.totals, form.e),
        )
        self.steps, self.gap, self.stuck = 0, math.inf, False
        self.use(form)

    def use(self, form: Form) -> None:
        """Go on with another form of the same atoms and equalities."""
        self.form = form
        self._pieces = [(span, form.subset(span)) for span in spans(form.size, _SPAN)]

    @property
    def origin(self) -> Point:
        return Point(np.zeros(self.features.width), np.zeros(self.form.size), 0 * self.totals)

    @np.errstate(all="ignore")
    def at(self, point: Point) -> Value:
        """The objective there. Small groups, such as the rows of a softmax, get their best λ."""
        form, count = self.form, len(self.form.sums)
        for rounds in range(10 if count * _SMALL_GROUP > form.size > _SMALL_GROUP else 0, -1, -1):
            r = -form.p - point.scores - self._priced(point.multipliers)
            pieces = [(part, r[span]) for span, part in self._pieces]
            found = parallel_map(lambda piece: piece[0].response(piece[1]), pieces)
            losses, beta, curvature = map(np.concatenate, zip(*found, strict=True))
            if not rounds:
                break
            step = (form.groups.sum(beta) - form.totals) / form.groups.sum(curvature)
            if not np.abs(step := np.where(np.isfinite(step), step, 0.0)).max() > 1e-9:
                break
            # For a sum of exponentials, this is the exact step.
            step = np.where(step < 0.99, -np.log1p(-np.minimum(step, 0.99)), 5 * step)
            point = replace(point, multipliers=point.multipliers + np.pad(step, (0, len(form.e))))
        loss = float(losses.sum())
        value = self._dot(point, point) / 2 + loss + float(point.multipliers @ self.totals)
        return Value(point, value if math.isfinite(value) else math.inf, loss, r, beta, curvature)

    def converge(self, at: Value, target: float) -> Value:
        """Take steps until the estimated gap is within the target, or no longer falls."""
        least, idle = math.inf, 0
        for _ in range(_MOST_STEPS):
            self._set_curvature(at.curvature)
            size = max(abs(at.value + self.form.offset), 1e-300)
            self.gap = (excess := self._excess(at)) / size
            self.budget.show(self.gap, self.form.size)
            if not self.gap > target or idle >= 5 or self.stuck or self.budget.expired():
                break
            step = self._step(at, max(min(0.01, self.gap) * min(excess, size), target * size / 2))
            if (better := self._search(at, step, excess * (self.gap < 1e-2))) is None:
                break
            idle = (idle + 1) * (excess > least / 2 and at.value - better.value < 1e-9 * size)
            at, least, self.steps = better, min(least, excess), self.steps + 1
        return at

    def dual_point(self, at: Value) -> Floats:
        """The β that the residuals ask for, moved to meet the sums."""
        return self.system.balanced(at.beta, self.form.totals)[0]

    def _priced(self, multipliers: Floats) -> Floats:
        """Cᵀν"""
        form, count = self.form, len(self.form.sums)
        own = form.per_variable(multipliers[:count])
        return own if form.E is None else own + form.priced(multipliers[count:])

    def _missing(self, beta: Floats) -> Floats:
        """c − Cβ"""
        form = self.form
        others = [] if form.E is None else form.E @ beta
        return self.totals - np.append(form.groups.sum(beta), others)

    def _dot(self, one: Point, other: Point) -> float:
        """The inner product of two w."""
        return float(one.coefficients @ other.coefficients)

    def _set_curvature(self, h: Floats) -> None:
        if not h.all():
            least = _LEAST_CURVATURE * min(h.mean() or math.inf, self.form.response_scale)
            h = np.where(self.form.cap > 0, np.maximum(h, least), 0.0)
        self.system.h = h

    def _excess(self, at: Value) -> float:
        """An estimate of P − D."""
        self._implied = self.features.transposed_times(self.dual_point(at))
        gradient = at.point.coefficients - self._implied
        return float(gradient @ gradient) / 2 + self.system.price_of(self._missing(at.beta))

    def _step(self, at: Value, allowed: float) -> Point:
        """Newton's step. What its inexactness adds to the gap may be about `allowed`."""
        self.system.prepare()
        w, reduction = at.point.coefficients, min(max(self.gap, 1e-6), 1e-2)
        found = self.system.solve(at.beta, self.totals, w, reduction, self._implied)
        return Point(found.z, found.scores, found.multipliers)

    def _search(self, at: Value, step: Point, excess: float) -> Value | None:
        """A point along the step that is lower, or for the full step hardly higher."""
        change = -step.scores - self._priced(step.multipliers)

        def slope_at(there: Value) -> float:
            own = self._dot(there.point, step) + step.multipliers @ self.totals
            return float(own + there.beta @ change)

        slope, length = min(slope_at(at), 0.0), 1.0
        allowance = self.tolerated * excess + 1e-14 * abs(at.value)
        for _ in range(40):
            there = self.at(at.point.plus(length, step))
            if (rise := there.value - at.value) <= 1e-4 * length * slope + (
                length == 1
            ) * allowance:
                break
            length *= min(max(-slope * length / (2 * (rise - slope * length)), 0.1), 0.5)
        else:
            return None
        # Far from the optimum, a loss that flattens makes Newton's step too short.
        if length == 1 and slope < -allowance and (left := slope_at(there) / slope) > 0.2:
            farther = self.at(at.point.plus(1 / (1 - min(left, 0.6)), step))
            return min(there, farther, key=lambda each: each.value)
        return there


class KernelNewton(Newton):
    """The method in the coefficients a, with the true kernel."""

    tolerated = 0.05  # a step may mend a, which the dual needs, and leave w as it is

    @property
    def origin(self) -> Point:
        return replace(super().origin, coefficients=np.zeros(self.form.size))

    def product(self, coefficients: Floats) -> Floats:
        """Each product is of a smaller change than the last, so float32 may serve."""
        form = self.form
        float32 = self.features.float32 and form.gram.has_float32
        return form.kernel_scores(form.coefficients(coefficients), float32=float32)

    def dual_point(self, at: Value) -> Floats:
        return at.point.coefficients

    def _dot(self, one: Point, other: Point) -> float:
        return float(one.coefficients @ other.scores)

    def _excess(self, at: Value) -> float:
        """With a moved into the box."""
        form, a = self.form, at.point.coefficients
        beta = np.clip(a, form.lo, form.hi)
        shortfall = at.loss + form.cost(beta) - float(beta @ at.residuals)
        if not math.isfinite(shortfall):  # at an end of the box that costs infinitely much
            shortfall = float(np.square(at.beta - a) @ (1 / np.maximum(self.system.h, 1e-300)))
        outside = self.features.transposed_times(a - beta)
        moved = outside @ outside + self.features.remainder @ np.square(a - beta)
        return shortfall + float(moved) / 2 + self.system.price_of(self._missing(beta))

    def _step(self, at: Value, allowed: float) -> Point:
        """Conjugate gradients on (K + 1/h)Δ = (β − a)/h, with FFᵀ + a diagonal standing for K."""
        system, remainder, a = self.system, self.features.remainder, at.point.coefficients
        h, damping = system.h, 1 / (1 + system.h * remainder)
        system.h = h * damping
        system.prepare()
        # K and h magnify what an inner solve leaves over, by up to the trace of their product.
        trace = float(system.h @ self.form.by_variable(self.form.gram.radii) ** 2)
        reduction = np.clip(0.1 / (1 + trace) ** 2, 1e-10 if self.features.float32 else 1e-26, 1e-8)

        def approximate(g: Floats, c: Floats) -> tuple[Floats, Floats, Floats]:
            """Δ, the change in the scores that the features predict, and the multipliers."""
            found = system.solve(g * damping, c, 0.0, reduction)
            return found.answer, found.scores + remainder * found.answer, found.multipliers

        change, predicted, multipliers = approximate(at.beta - a, self._missing(a))
        scores = self.product(change)
        error, before, search, over_h = predicted - scores, 0.0, 0 * a, 0 * a
        for _ in range(_MOST_PRODUCTS):
            if error @ (h * error) <= 2 * allowed or self.budget.expired():
                break
            direction, predicted, more = approximate(h * error, 0 * self.totals)
            error, multipliers = error - self._priced(more), multipliers + more
            size = float(error @ direction)
            kept, before = size / before if before else 0.0, size
            # search/h is kept beside it, as h may be 0.
            search, over_h = direction + kept * search, error - predicted + kept * over_h
            moved = self.product(search)
            if not (curvature := float(search @ (moved + over_h))) > 0:
                break
            length = size / curvature
            change, scores = change + length * search, scores + length * moved
            error = error - length * (moved + over_h)
        else:
            self.stuck = True
        return Point(change, scores, multipliers)
