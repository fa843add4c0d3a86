"""Bounds on the optimum: the primal at the returned model, and the dual at a feasible β.

With multipliers λ for the groups' sums s and μ for Eβ = e, and r = −p − w·a − λ − Eᵀμ,

    P(w, λ, μ) = ½‖w‖² + sᵀλ + eᵀμ + Σⱼ max { u·rⱼ − ½dⱼu² : loⱼ ≤ u ≤ hiⱼ }
    D(β)       = −½βᵀKβ − ½Σⱼ dⱼβⱼ² − pᵀβ

and D(β) ≤ optimum ≤ P(w, λ, μ). Where a box has no end and dⱼ = 0, the maximum is finite only if rⱼ
has the right sign: that is a hard constraint of the primal.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats, clipped, largest, magnitude
from margins._base.lazy import cached_property
from margins._certificate.multipliers import estimated_prices, midpoints, multiplier_intervals
from margins._form.form import Candidate, Form

HARD_TOLERANCE = 1e-7
"""How far a hard constraint may be violated, against the size of its own terms."""


@dataclass(frozen=True)
class Certificate:
    """How far from optimal an answer can be: the optimum lies between `dual` and `primal`.

    A constraint that no slack absorbs must hold to min(tol, 1e-7) times the size of its own terms,
    or the answer is not "optimal". Beyond 1e-7, `primal` is infinite.
    """

    primal: float
    """The primal objective at exactly the returned model."""
    dual: float
    """The dual objective at a feasible α."""
    gap: float
    """(primal − dual) / max(|primal|, |dual|), or 0 where both are 0."""
    resolution: float
    """How much of a relative gap rounding could hide. "optimal" needs |gap| + this ≤ tol."""
    primal_feasibility: float
    """The largest violation of a primal constraint."""
    dual_feasibility: float
    """How far any α lies outside its bounds."""
    balance: float
    """The largest violation of an equality of the dual, such as Σ αᵢyᵢ = 0."""
    stationarity: float
    """‖w − Σ αᵢyᵢφ(xᵢ)‖, or how far ‖Xᵀ(y∘α)‖∞ exceeds 1 under the L1 penalty."""
    complementary_slackness: float
    """The largest product of a multiplier and the room left in its constraint."""
    assumes_psd: bool = False
    """True where the kernel was checked to be PSD on a sample of the rows only."""

    @property
    def _doubt(self) -> float:
        """Bounds that cross are wrong by at least that much, so a negative gap counts too."""
        return abs(self.gap) + self.resolution

    def _proves(self, tol: float) -> bool:
        return self._doubt <= tol

    @property
    def _rank(self) -> tuple[float, float]:
        """Smaller is better."""
        if math.isnan(self._doubt):  # an edited problem whose residuals allow no bound
            return math.inf, self.primal_feasibility + self.stationarity
        if 0.5 < self._doubt < math.inf:  # near an optimum of 0, every relative gap is about 1
            return 0.5, self._doubt * max(abs(self.primal), abs(self.dual))
        return self._doubt, -self.dual


@dataclass(frozen=True, eq=False)
class Certified:
    """A candidate, the model made from it, and the certificate that speaks of that model."""

    certificate: Certificate
    candidate: Candidate
    """With w filled in for the linear kernel, and the recomputed scores."""
    stretch: float
    """The model is the candidate's times this: 1, unless enlarging it removes all slack."""
    multipliers: Floats
    """λ for each group, in the Gram matrix's coordinates."""
    intervals: Floats
    residuals: Floats
    """r for each variable, at the model."""
    norm: float
    """‖w‖ of the model."""
    prices: Floats = field(default_factory=lambda: np.empty(0), kw_only=True)
    """μ for each row of E."""

    def with_intercept_less(self, amount: float) -> "Certified":
        return replace(
            self, multipliers=self.multipliers - amount, intervals=self.intervals - amount
        )

    @property
    def support_size(self) -> int:
        return int(np.count_nonzero(self.candidate.beta))


def proves(certificate: Certificate, tol: float) -> bool:
    """Whether the answer may be called optimal."""
    return certificate._proves(tol)


def rank(certificate: Certificate) -> tuple[float, float]:
    """Smaller is better."""
    return certificate._rank


def best_of(earlier: Any, later: Any) -> Any:
    """The answer with the better certificate. The earlier one may be None."""
    keep = earlier is not None and rank(earlier.certificate) < rank(later.certificate)
    return earlier if keep else later


def relative_gap(primal: float, dual: float) -> float:
    """(P − D)/max(|P|, |D|), and 0 where both are 0."""
    if math.isinf(primal) or math.isinf(dual):
        return math.inf
    size = max(abs(primal), abs(dual))
    return (primal - dual) / size if size else 0.0


def relative_error(error: float, primal: float, dual: float) -> float:
    """An error on the gap's scale. Bounds that cancel to 0 within an error prove nothing."""
    size = max(abs(primal), abs(dual))
    return float(error / size) if size else math.inf if error else 0.0


def absolute_resolution(certificate: Certificate) -> float:
    """What rounding could hide, in the objective's own units."""
    return certificate.resolution * max(abs(certificate.primal), abs(certificate.dual))


def certify(form: Form, candidate: Candidate) -> Certified:
    """Recompute everything from the data, β and w, whatever the solver believed."""
    beta, w = candidate.beta, candidate.w
    feasible = form.feasible(beta)
    implied = form.weights(feasible) if form.gram.linear else None
    if w is None and implied is not None:
        w = implied if np.array_equal(feasible, beta) else form.weights(beta)
    candidate = replace(candidate, w=w, scores=form.scores(beta, w), rough=False)
    return assess(form, candidate, feasible, implied)


def assess(form: Form, candidate: Candidate, feasible: Floats, implied: Floats | None) -> Certified:
    """The bounds that follow from the candidate's scores, a feasible β and its Xᵀβ."""
    beta, w, scores, prices = candidate.beta, candidate.w, candidate.scores, candidate.prices
    assert scores is not None
    prices = estimated_prices(form, feasible, scores) if prices is None else prices
    norm_squared = float(beta @ scores if w is None else w @ w)
    function = _Function(form, feasible, w, norm_squared, scores, form.score_error(beta, w), prices)

    intervals = multiplier_intervals(form, feasible, function.priced(1.0))
    multipliers = midpoints(intervals)
    if candidate.b is not None and form.sums:
        moved = 0.0 if w is None else form.gram.shift @ w
        multipliers += candidate.b + moved - multipliers.mean()
    model, enlarged = function.primal(multipliers), function.separating()
    # A soft margin is enlarged only for a clear gain, as the model then differs from Σ βᵢφ(xᵢ).
    if enlarged and enlarged.worst < model.worst - 1e-12 * enlarged.value:
        model, intervals = enlarged, np.repeat(enlarged.multipliers[:, None], 2, axis=1)

    lower, lower_error, stationarity = _dual_value(function, candidate, implied, model)
    primal, lower = (form.scale * value + form.constant for value in (model.value, lower))
    error = form.scale * (model.error + lower_error) + 4 * ROUNDOFF * abs(form.constant)
    if primal == lower == norm_squared == 0:  # with w = 0, no scores have cancelled
        error = 0.0
    r = model.residuals if form.diagonal is None else model.residuals - form.diagonal * beta
    low, high = function.ends
    off = form.groups.sum(beta) - form.totals
    off = off if form.E is None else np.append(off, form.E @ beta - form.e)
    certificate = Certificate(
        primal=primal,
        dual=lower + 0.0,
        gap=relative_gap(primal, lower),
        resolution=relative_error(error, primal, lower) + model.breach,
        primal_feasibility=float(function.violations(model.residuals).max()) if form.hard else 0.0,
        dual_feasibility=form.scale * magnitude(beta - clipped(beta, form.lo, form.hi)),
        balance=form.scale * float(np.abs(off).max(initial=0.0)),
        stationarity=stationarity,
        complementary_slackness=form.scale
        * max(float(((end - feasible) * r).max(initial=0.0)) for end in (low, high)),
        assumes_psd=form.gram.definiteness.sampled,
    )
    return Certified(
        certificate,
        replace(candidate, prices=None if form.E is None else prices),
        model.stretch,
        model.multipliers,
        intervals,
        model.residuals,
        norm=model.stretch * math.sqrt(max(norm_squared, 0.0)),
        prices=prices,
    )


def losses(form: Form, beta: Floats, w: Floats, levels: Floats) -> tuple[float, float, Floats]:
    """P − ½‖w‖² at the linear model (w, λ), its rounding error, and the residuals."""
    scores, errors = form.scores(beta, w), form.score_error(beta, w)
    model = _Function(form, beta, w, 0.0, scores, errors, np.empty(0)).primal(levels)
    return model.value, model.error, model.residuals


@dataclass(frozen=True, eq=False)
class _Primal:
    """P at one model, and the rounding error in it."""

    value: float
    error: float
    breach: float
    """The largest violation of a hard constraint, against its size, where that is tolerated."""
    stretch: float
    multipliers: Floats
    residuals: Floats

    @property
    def worst(self) -> float:
        return self.value + self.error


@dataclass(frozen=True, eq=False)
class _Function:
    """A w, known by its scores, whose multiples make models together with some λ."""

    form: Form
    beta: Floats
    """A feasible β."""
    w: Floats | None
    norm_squared: float
    scores: Floats
    errors: Floats
    prices: Floats

    def priced(self, stretch: float) -> Floats:
        """The scores of stretch·w, plus Eᵀμ."""
        scores = self.scores if stretch == 1 else stretch * self.scores
        return scores if self.form.E is None else scores + self.form.priced(self.prices)

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        """The box, where the other end, or else 0, stands for one that is infinite."""
        lo, hi = self.form.lo, self.form.hi
        if np.isfinite(self.form.cap).all():
            return lo, hi
        low = np.where(np.isinf(lo), np.where(np.isinf(hi), 0.0, hi), lo)
        return low, np.where(np.isinf(hi), low, hi)

    def violations(self, residuals: Floats) -> Floats:
        """By how much each hard constraint fails, and 0 for the other variables."""
        form = self.form
        endless = np.isinf(np.where(residuals > 0, form.hi, form.lo)) & (form.d == 0)
        return np.asarray(np.abs(residuals) * endless)

    def primal(self, multipliers: Floats, stretch: float = 1.0, separates: bool = False) -> _Primal:
        """P at stretch·w and these λ."""
        form, (low, high), beta = self.form, self.ends, np.abs(self.beta)
        levels = np.abs(form.per_variable(multipliers))
        levels = levels if form.E is None else levels + np.abs(self.prices) @ abs(form.E)
        errors = stretch * self.errors + ROUNDOFF * levels
        r = -form.p - self.priced(stretch) - form.per_variable(multipliers)
        if form.diagonal is None:
            u = clipped(np.copysign(np.inf, r), low, high)
            loss, slopes, tied = float(u @ r), np.abs(u), np.flatnonzero(np.abs(r) < errors)
            slopes[tied] = np.maximum(np.abs(low[tied]), np.abs(high[tied]))
        else:
            curved, rate = form.d > 0, 1 / np.maximum(form.d, 1e-100)
            u = np.where(curved, np.clip(r * rate, form.lo, form.hi), np.where(r > 0, high, low))
            loss = float(u @ (r - form.d * u / 2))
            slopes = np.minimum(np.abs(u) + errors * rate, np.maximum(-form.lo, form.hi))
            slopes = np.where(curved | np.isfinite(form.cap), slopes, np.abs(u))
        error, breach = float(np.maximum(slopes, beta) @ errors), 0.0
        if form.hard and not separates:
            violations = self.violations(r)
            error += float(beta @ violations)  # what a violation gains, to first order
            breach = math.inf if form.hard_margin else self._breach(violations, errors, levels)
            if not breach <= HARD_TOLERANCE:
                loss, breach = math.inf, 0.0
        value = form.penalty(self.norm_squared, self.w, stretch) + loss
        value += float(multipliers @ form.totals + self.prices @ form.e)
        return _Primal(value, error, breach, stretch, multipliers, r)

    def _breach(self, violations: Floats, errors: Floats, levels: Floats) -> float:
        """A constraint's size: its constant, its multipliers, and a usual score for its atom."""
        form = self.form
        radii = form.by_variable(form.gram.radii)
        usual = np.abs(self.scores[radii > 0] / radii[radii > 0]).mean() if radii.any() else 0.0
        sizes = np.abs(form.p) + levels + usual * np.where(radii > 0, radii, np.median(radii))
        # Where all of these are 0, only rounding is left. A diverging β must not hide behind it.
        violations = violations - np.minimum(errors, HARD_TOLERANCE * np.abs(form.p).mean())
        return float((violations / np.maximum(sizes, 1e-100)).max(initial=0.0))

    def separating(self) -> _Primal | None:
        """The multiple of the model that has no slack, where the scores separate the classes.

        It is the only way to meet a hard margin, and under a huge C it clears the slack that is
        nothing but rounding.
        """
        form, scores = self.form, self.scores
        some = slice(None, None, form.size // 1000 + 1)  # a few rows usually show an overlap
        lowest_positive = -largest(-scores[some], form.hi[some] > 0)
        if lowest_positive < largest(scores[some], form.lo[some] < 0) or not form.unit_margin:
            return None
        margins = form.sign * scores - (0.0 if form.hard_margin else 4 * self.errors)
        positive, negative = (-largest(-margins, side) for side in (form.hi > 0, form.lo < 0))
        middle = (negative - positive) / 2 if form.sums else 0.0
        width = min(positive + middle, negative - middle)
        if not form.hard_margin:
            width -= 4 * ROUNDOFF * (1 + abs(middle))
        if not 1e-100 < width < math.inf:
            return None
        return self.primal(np.full(len(form.sums), middle / width), 1 / width, separates=True)


def _dual_value(
    function: _Function, candidate: Candidate, implied: Floats | None, model: _Primal
) -> tuple[float, float, float]:
    """D at the feasible β, its rounding error, and the stationarity residual."""
    form, beta, w, gram = function.form, function.beta, function.w, function.form.gram
    admitted = form.admits(beta)
    if w is None or implied is None:
        scores = function.scores if np.array_equal(beta, candidate.beta) else form.scores(beta)
        quadratic = float(beta @ scores) / 2
        # An indefinite kernel claims no bound, so its negative eigenvalue hides nothing.
        error = -gram.definiteness.smallest * float(beta @ beta) * gram.definiteness.psd
        stationarity = abs(model.stretch - 1) * math.sqrt(max(2 * quadratic, 0.0))
    else:
        noise = ROUNDOFF * np.linalg.norm(beta) * gram.column_sizes  # the rounding in Xᵀβ
        quadratic, error, divisor = form.conjugate(implied, noise)
        beta, stationarity = beta / divisor, form.stationarity(model.stretch * w, implied)
    # Adding λᵀ(s − Σβ) + μᵀ(e − Eβ), which is 0 but for rounding, removes that rounding's effect.
    multipliers, prices = model.multipliers / model.stretch, function.prices
    linear = (form.p + form.per_variable(multipliers) + form.priced(prices)) @ beta
    linear -= multipliers @ form.totals + prices @ form.e
    if form.diagonal is not None:
        quadratic += float(form.diagonal @ beta**2) / 2
    return -quadratic - float(linear) if admitted else -math.inf, error, stationarity
