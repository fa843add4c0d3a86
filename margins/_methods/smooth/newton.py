"""Newton's method on the primal, for a form in which every variable has a strictly convex cost.

With the linear kernel it works on w. With another, it first solves the problem on Nyström's
features. It then goes on with the true kernel, in the coefficients a of w = Σ aⱼ·atomⱼ, where the
same features precondition each step. So a few products with K suffice.
"""

import math
from dataclasses import dataclass

import numpy as np

from margins._base.arrays import Floats
from margins._base.threads import parallel_map, spans
from margins._certificate.multipliers import midpoints, multiplier_intervals
from margins._form.form import Candidate, Form
from margins._methods.method import Attempt, Budget
from margins._methods.smooth.features import Features, Nystrom
from margins._methods.smooth.newton_system import NewtonSystem

_MOST_STEPS = 100
_MOST_PRODUCTS = 50  # with K, for one step
_LOW_RANK_GAP = 1e-5  # on Nyström's features; the true kernel's gap there is larger
_FLOAT32_CONDITION = 1e5  # of Newton's system, up to which float32 serves for the features
_FEW_VARIABLES, _POLISHED_GAP = 500, 1e-13  # one more step costs next to nothing there
_MISSED = 20.0  # of Σ curvature·remainder, beyond which more features pay
_SPAN = 2**15  # variables whose losses are computed at once, which stay in the cache
_LEAST_CURVATURE = 1e-6  # of the mean, for a variable that its box holds still


def supports(form: Form) -> bool:
    """Whether the primal has a derivative everywhere."""
    return bool((form.curved | (form.cap == 0)).all())


@dataclass(frozen=True, eq=False)
class _Point:
    """A model, or a step from one."""

    coefficients: Floats
    """w itself on features, and otherwise a."""
    scores: Floats
    multipliers: Floats
    """λ, then μ."""

    def plus(self, length: float, step: "_Point") -> "_Point":
        pairs = zip(vars(self).values(), vars(step).values(), strict=True)
        return _Point(*(own + length * change for own, change in pairs))


class _Primal:
    """The primal objective at one point, and the β that its residuals ask for."""

    def __init__(self, method: "_Newton", point: _Point) -> None:
        form, self.point = method.form, point
        self.residuals = r = -form.p - point.scores - method.priced(point.multipliers)
        found = parallel_map(lambda piece: piece[1].response(r[piece[0]]), method.pieces)
        losses, self.beta, self.curvature = map(np.concatenate, zip(*found, strict=True))
        self.loss = float(losses.sum())
        value = method.dot(point, point) / 2 + self.loss + point.multipliers @ method.totals
        self.value = float(value) if math.isfinite(value) else math.inf


class _Newton:
    """The method in w, on the features."""

    def __init__(self, form: Form, features: Features, budget: Budget) -> None:
        self.form, self.features, self.budget = form, features, budget
        self.system = NewtonSystem(form, features, budget)
        self.totals = np.append(form.totals, form.e)
        self.pieces = [(span, form.subset(span)) for span in spans(form.size, _SPAN)]
        self.steps, self.gap = 0, math.inf

    def priced(self, multipliers: Floats) -> Floats:
        """Cᵀν"""
        form, count = self.form, len(self.form.sums)
        own = form.per_variable(multipliers[:count])
        return own if form.E is None else own + form.priced(multipliers[count:])

    def missing(self, beta: Floats) -> Floats:
        """c − Cβ"""
        form = self.form
        return self.totals - np.append(
            form.groups.sum(beta), [] if form.E is None else form.E @ beta
        )

    def dot(self, one: _Point, other: _Point) -> float:
        """The inner product of two w."""
        return float(one.coefficients @ other.coefficients)

    def better_start(self, given: _Point | None) -> _Primal:
        """The given point, unless 0 is lower."""
        width = self.form.size if isinstance(self, _KernelNewton) else self.features.width
        zero = _Point(np.zeros(width), np.zeros(self.form.size), 0 * self.totals)
        starts = (_Primal(self, point) for point in (zero, given) if point)
        return min(starts, key=lambda primal: primal.value)

    def converge(self, at: _Primal, target: float) -> _Primal:
        """Take steps until the estimated gap is within the target, or no longer falls."""
        least, idle = math.inf, 0
        for _ in range(_MOST_STEPS):
            size = max(abs(at.value + self.form.offset), 1e-300)
            self.gap = (excess := self.excess(at)) / size
            self.budget.show(self.gap, self.form.size)
            if self.gap <= target or idle >= 5 or self.budget.expired():
                break
            step = self.step(at, max(min(0.01, self.gap) * min(excess, size), target * size / 2))
            if (better := self._search(at, step, excess * (self.gap < 1e-2))) is None:
                break
            idle = (idle + 1) * (excess > least / 2 and at.value - better.value < 1e-9 * size)
            at, least, self.steps = better, min(least, excess), self.steps + 1
        return at

    def excess(self, at: _Primal) -> float:
        """An estimate of P − D. Here the dual point is the response, moved to meet the sums."""
        self._set_curvature(at)
        beta = self.system.balanced(at.beta, self.form.totals)[0]
        self._implied = self.features.transposed_times(beta)
        gradient, off = at.point.coefficients - self._implied, self.missing(at.beta)
        return float(gradient @ gradient) / 2 + self.system.price_of(off)

    def _set_curvature(self, at: _Primal) -> None:
        h = at.curvature
        least = _LEAST_CURVATURE * (h.mean() or self.form.response_scale)
        self.system.h = np.where(self.form.cap > 0, np.maximum(h, least), 0.0) if not h.all() else h

    def step(self, at: _Primal, allowed: float) -> _Point:
        """Newton's step. What its inexactness adds to the gap may be about `allowed`."""
        self.system.prepare()
        w, reduction = at.point.coefficients, min(max(self.gap, 1e-6), 1e-2)
        found = self.system.solve(at.beta, self.totals, w, reduction, self._implied)
        return _Point(found.z, found.scores, found.multipliers)

    def _search(self, at: _Primal, step: _Point, excess: float) -> _Primal | None:
        """A point along the step that is lower, or for the full step hardly higher."""
        change = -step.scores - self.priced(step.multipliers)

        def slope_at(there: _Primal) -> float:
            own = self.dot(there.point, step) + step.multipliers @ self.totals
            return float(own + there.beta @ change)

        slope, length = slope_at(at), 1.0
        for _ in range(40):
            there = _Primal(self, at.point.plus(length, step))
            rise = there.value - at.value
            if rise <= 1e-4 * length * slope + (length == 1) * self.tolerated * excess:
                break
            length *= np.clip(-slope * length / (2 * (rise - slope * length)), 0.1, 0.5)
        else:
            return None
        # Far from the optimum, a loss that flattens makes Newton's step too short.
        if length == 1 and slope < 0 and (left := slope_at(there) / slope) > 0.2:
            farther = _Primal(self, at.point.plus(1 / (1 - min(left, 0.6)), step))
            return min(there, farther, key=lambda primal: primal.value)
        return there

    tolerated = 1e-10
    """The share of the gap by which a full step may raise the primal."""


class _KernelNewton(_Newton):
    """The method in the coefficients a, with the true kernel."""

    tolerated = 0.05  # a step may mend a, which the dual needs, and leave w as it is

    def product(self, coefficients: Floats) -> Floats:
        """Each product is of a smaller change than the last, so float32's error does not stay."""
        form = self.form
        return form.kernel_scores(form.coefficients(coefficients), float32=self.float32)

    float32 = False

    def dot(self, one: _Point, other: _Point) -> float:
        return float(one.coefficients @ other.scores)

    def excess(self, at: _Primal) -> float:
        """The dual point is a, moved into the box."""
        form, a = self.form, at.point.coefficients
        self._set_curvature(at)
        beta = np.clip(a, form.lo, form.hi)
        shortfall = at.loss + form.cost(beta) - float(beta @ at.residuals)
        if not math.isfinite(shortfall):  # at an end of the box that costs infinitely much
            shortfall = float(np.square(at.beta - a) @ (1 / np.maximum(self.system.h, 1e-300)))
        outside = self.features.transposed_times(a - beta)
        moved = outside @ outside + self.features.remainder @ np.square(a - beta)
        return shortfall + float(moved) / 2 + self.system.price_of(self.missing(beta))

    def step(self, at: _Primal, allowed: float) -> _Point:
        """Conjugate gradients on (K + 1/h)Δ = (β − a)/h, with FFᵀ + a diagonal standing for K."""
        system, remainder, a = self.system, self.features.remainder, at.point.coefficients
        h, damping = system.h, 1 / (1 + system.h * remainder)
        system.h = h * damping
        system.prepare()

        def approximate(g: Floats, c: Floats) -> tuple[Floats, Floats, Floats]:
            """Δ, the change in the scores that the features predict, and the multipliers."""
            found = system.solve(g * damping, c, 0.0, 1e-8)
            return found.answer, found.scores + remainder * found.answer, found.multipliers

        change, predicted, multipliers = approximate(at.beta - a, self.missing(a))
        scores = self.product(change)
        error, before, search = predicted - scores, 0.0, (0 * a, 0 * a)
        for _ in range(_MOST_PRODUCTS):
            if error @ (h * error) <= 2 * allowed or self.budget.expired():
                break
            direction, predicted, more = approximate(h * error, 0 * self.totals)
            error, multipliers = error - self.priced(more), multipliers + more
            size = float(error @ direction)
            kept, before = size / before if before else 0.0, size
            # The second of the pair is the first over h, which may be 0.
            search = direction + kept * search[0], error - predicted + kept * search[1]
            moved = self.product(search[0])
            if not (curvature := float(search[0] @ (moved + search[1]))) > 0:
                break
            length = size / curvature
            change, scores = change + length * search[0], scores + length * moved
            error = error - length * (moved + search[1])
        return _Point(change, scores, multipliers)


def smooth_newton(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """It gives up at once if it has no start at which the loss is finite."""
    warm, count = _warm_start(form, start), len(form.sums)
    target = min(target, _POLISHED_GAP) if form.size <= _FEW_VARIABLES else target
    if form.gram.linear:
        method = _Newton(form, Features(form), budget)
        at = method.better_start(warm)
    else:
        method, at = _kernel_start(form, warm, target, budget)
    if not math.isfinite(at.value):
        return Attempt(start, 0, -math.inf, math.inf)
    at = method.converge(at, target)
    point, prices = at.point, None if form.E is None else at.point.multipliers[count:]
    if form.gram.linear:
        beta = method.system.balanced(at.beta, form.totals)[0]
        found = Candidate(form.feasible(beta), point.coefficients, prices=prices)
    else:
        found = Candidate(form.feasible(point.coefficients), prices=prices)
    objective = form.scale * (at.value + form.offset)
    return Attempt(found, method.steps, objective - method.gap * abs(objective), method.gap)


def _kernel_start(
    form: Form, warm: _Point | None, target: float, budget: Budget
) -> tuple[_Newton, _Primal]:
    """Without a warm start, begin at the optimum on Nyström's features."""
    condition = form.response_scale * float(np.sum(form.by_variable(form.gram.radii) ** 2))
    float32 = condition < _FLOAT32_CONDITION
    features = Features(form, Nystrom(budget.memory // 2, float32))
    linear = _Newton(form, features, budget)
    at = (
        linear.better_start(None)
        if warm is None
        else _Primal(_KernelNewton(form, features, budget), warm)
    )
    if warm is None and math.isfinite(at.value):
        at = linear.converge(at, max(target, _LOW_RANK_GAP))
    # What the features miss decides how many products the steps take.
    missed = float(np.nan_to_num(at.curvature, posinf=0.0) @ features.remainder)
    if warm is None and math.isfinite(at.value):
        a = linear.system.balanced(_with_own_effect(form, at, features.remainder), form.totals)[0]
    if missed > _MISSED:
        features = Features(form, Nystrom(budget.memory // 2, float32, (missed / _MISSED) ** 0.5))
    method = _KernelNewton(form, features, budget)
    method.float32, method.steps = float32 and form.gram.has_float32, linear.steps
    if warm is None and math.isfinite(at.value):
        warm = _Point(a, method.product(a), at.point.multipliers)
    return method, method.better_start(warm)


def _with_own_effect(form: Form, at: _Primal, remainder: Floats) -> Floats:
    """The β that answers its residual less remainder·β, which is its own part in its score."""
    low, high = np.minimum(at.beta, 0.0), np.maximum(at.beta, 0.0)
    for _ in range(12):
        middle = (low + high) / 2
        rises = form.response(at.residuals - remainder * middle)[1] > middle
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    beta = form.response(at.residuals - remainder * (low + high) / 2)[1]
    return np.asarray(np.clip(beta, low, high))


def _warm_start(form: Form, start: Candidate) -> _Point | None:
    if not start.beta.any() and start.w is None:
        return None
    w = form.weights(start.beta) if form.gram.linear and start.w is None else start.w
    scores = form.scores(start.beta, w) if start.scores is None else start.scores
    prices = np.zeros(len(form.e)) if start.prices is None else start.prices
    model = form.expanded_at(start.beta)
    multipliers = midpoints(multiplier_intervals(model, start.beta, scores + form.priced(prices)))
    return _Point(start.beta if w is None else w, scores, np.append(multipliers, prices))
