"""Newton's method for smooth costs, from its start to a candidate."""

import math
from dataclasses import replace

import numpy as np

from margins._base.arrays import Floats
from margins._certificate.multipliers import estimated_prices, midpoints, multiplier_intervals
from margins._form.form import Candidate, Form
from margins._methods.method import Attempt, Budget
from margins._methods.smooth.features import Features, Nystrom
from margins._methods.smooth.newton import KernelNewton, Newton, Point, Value

_MOST_FLAT = 20  # variables with a linear cost, such as the multipliers of a few constraints
_PROXIMAL_ROUNDS = 10
_FEW_VARIABLES, _POLISHED_GAP = 500, 1e-13  # one more step costs next to nothing there
_START_GAP = 1e-2  # on a sample or on Nyström's features; the whole problem's gap there is larger
_MANY_VARIABLES, _SAMPLE_SHARE, _SAMPLE_PER_FEATURE = 50_000, 24, 100
_FLOAT32_CONDITION = 1e5  # of Newton's system, up to which float32 serves for the features
_SMALL_C = 5.0  # times k(x, x)
_MISSED = 1000.0  # of Σ curvature·remainder, beyond which more features pay


def supports(form: Form) -> bool:
    """Whether few variables have a kink or a hard constraint, and a kernel's a will be dense.

    Where a loss is 0 for many rows, the working set leaves those out of its products with K.
    """
    few = np.count_nonzero(~form.curved & (form.cap > 0)) <= min(_MOST_FLAT, form.size / 4)
    sparse = any(cost.loss.vanishes for cost in form.smooth) and not form.gram.linear
    return bool(few and not sparse)


@np.errstate(over="ignore", invalid="ignore")  # a step that overflows is no descent
def smooth_newton(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
    """It gives up at once if it has no start at which the loss is finite.

    The few variables with a linear cost get a proximal term, whose centre then follows them.
    """
    target = min(target, _POLISHED_GAP) if form.size <= _FEW_VARIABLES else target
    flat, radii = ~form.curved & (form.cap > 0), form.by_variable(form.gram.radii)
    condition = form.response_scale * float(radii @ radii)
    d = flat * 1e-2 * (np.where(radii > 0, radii, radii.mean()) ** 2 + 1e-100) / (1 + condition)
    model, warm = _proximal(form, d, start.beta), _warm_start(form, start)
    if form.gram.linear:
        method = Newton(model, Features(form), budget)
        warm = warm or _sample_start(model, method.features, budget)
    else:
        # float32's error in the gap grows with C²n, so with a small C it serves for more rows.
        felt = condition * min(1.0, condition / form.size / _SMALL_C)
        nystrom = Nystrom(budget.memory // 2, float32=felt < _FLOAT32_CONDITION)
        method, warm = _kernel_start(model, warm, nystrom, budget)
    at = min((method.at(point) for point in (method.origin, warm) if point), key=lambda v: v.value)
    if not math.isfinite(at.value):
        return Attempt(start, 0, -math.inf, math.inf)
    centre = start.beta
    for _ in range(_PROXIMAL_ROUNDS):
        at = method.converge(at, target)
        violation = np.abs(d * (at.beta - centre)).max()
        if method.gap > max(target, 1e-9) or violation <= 1e-10 * np.abs(at.residuals).mean():
            break
        method.use(_proximal(form, d, centre := at.beta))
        at, target = method.at(at.point), min(target, 1e-12)
    prices = None if form.E is None else at.point.multipliers[len(form.sums) :]
    w = at.point.coefficients if form.gram.linear else None
    found = Candidate(form.feasible(method.dual_point(at)), w, prices=prices)
    objective = form.scale * (at.value + method.form.offset)
    return Attempt(found, method.steps, objective - method.gap * abs(objective), method.gap)


def _proximal(form: Form, d: Floats, centre: Floats) -> Form:
    """The form with ½ Σ d·(β − centre)² added."""
    if not d.any():
        return form
    constant = form.constant - form.scale * float(d @ centre**2) / 2
    return replace(form, p=form.p - d * centre, diagonal=form.d + d, constant=constant)


def _sample_start(form: Form, features: Features, budget: Budget) -> Point | None:
    """For many rows and few features, the optimum of some of the rows. It saves the first steps."""
    count = max(form.size // _SAMPLE_SHARE, _SAMPLE_PER_FEATURE * features.width)
    plain = form.one_to_one and features.blocks[0].A is None and form.sums in ((), (0.0,))
    if not plain or form.E is not None or form.size < max(8 * count, _MANY_VARIABLES):
        return None
    part = form.subset(np.sort(np.random.default_rng(0).choice(form.size, count, replace=False)))
    method = Newton(part, Features(part), budget)
    if not math.isfinite((at := method.at(method.origin)).value):
        return None
    point = method.converge(at, _START_GAP).point
    return replace(point, scores=features.times(point.coefficients))


def _kernel_start(
    form: Form, warm: Point | None, nystrom: Nystrom, budget: Budget
) -> tuple[Newton, Point | None]:
    """Without a warm start, begin at the optimum on Nyström's features."""
    features = Features(form, nystrom)
    method = KernelNewton(form, features, budget)
    at = method.at(warm or method.origin)
    if warm is None and math.isfinite(at.value):
        linear = Newton(form, features, budget)
        at = linear.converge(linear.at(linear.origin), _START_GAP)
        # K magnifies any mismatch between a and the w of the features, so one more step ends it.
        system, own = linear.system, _with_own_effect(form, at, features.remainder)
        system.h = system.h / (1 + system.h * features.remainder)
        system.prepare()
        step = system.solve(own, linear.totals, at.point.coefficients, 1e-8)
        multipliers = at.point.multipliers + step.multipliers
        warm = Point(step.answer, method.product(step.answer), multipliers)
        method.steps, method.system = linear.steps, system
    # What the features miss decides how many products the steps take.
    missed = float(np.where(form.curved, np.minimum(at.curvature, 1e9), 0) @ features.remainder)
    if missed > _MISSED and math.isfinite(at.value):
        features = Features(form, replace(nystrom, growth=(missed / _MISSED) ** 0.5 + 1))
        method = KernelNewton(form, features, budget)
    return method, warm


def _with_own_effect(form: Form, at: Value, remainder: Floats) -> Floats:
    """The β that answers its residual less remainder·β, which is its own part in its score."""
    low, high = np.minimum(at.beta, 0.0), np.maximum(at.beta, 0.0)
    for _ in range(12):
        middle = (low + high) / 2
        rises = form.response(at.residuals - remainder * middle)[1] > middle
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    beta = form.response(at.residuals - remainder * (low + high) / 2)[1]
    return np.asarray(np.clip(beta, low, high))


def _warm_start(form: Form, start: Candidate) -> Point | None:
    if start.w is None and not start.beta[form.cap > 0].any():
        return None
    w = form.weights(start.beta) if form.gram.linear and start.w is None else start.w
    scores = form.scores(start.beta, w) if start.scores is None else start.scores
    model = form.expanded_at(start.beta)
    prices = estimated_prices(model, start.beta, scores) if start.prices is None else start.prices
    multipliers = midpoints(multiplier_intervals(model, start.beta, scores + form.priced(prices)))
    return Point(start.beta if w is None else w, scores, np.append(multipliers, prices))
