"""The certificate: bounds on the optimum, recomputed from the data, and the residuals."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats, clipped, magnitude
from margins._certificate.multipliers import estimated_prices, midpoints, multiplier_intervals
from margins._certificate.objective import DualSums, Primal, PrimalValue
from margins._certificate.screening import ScreenedScores
from margins._form.form import Candidate, Form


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
    score_error: float = field(default=0.0, kw_only=True)
    """A bound on the error in the scores and residuals that screening left inexact."""

    def with_intercept_less(self, amount: float) -> "Certified":
        return replace(
            self, multipliers=self.multipliers - amount, intervals=self.intervals - amount
        )

    @property
    def support_size(self) -> int:
        return int(np.count_nonzero(self.candidate.beta))


def _doubt(certificate: Certificate) -> float:
    """Bounds that cross are wrong by at least that much, so a negative gap counts too."""
    return abs(certificate.gap) + certificate.resolution


def proves(certificate: Certificate, tol: float) -> bool:
    """Whether the answer may be called optimal."""
    return _doubt(certificate) <= tol


def rank(certificate: Certificate) -> tuple[float, float]:
    """Smaller is better."""
    doubt = _doubt(certificate)
    if math.isnan(doubt):  # an edited problem whose residuals allow no bound
        return math.inf, certificate.primal_feasibility + certificate.stationarity
    if 0.5 < doubt < math.inf:  # near an optimum of 0, every relative gap is about 1
        return 0.5, doubt * max(abs(certificate.primal), abs(certificate.dual))
    return doubt, -certificate.dual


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


def bounds(primal: float, dual: float, error: float) -> dict[str, Any]:
    """The first four fields of a certificate, from P, D and the rounding error in them."""
    gap = math.nan if math.isnan(dual) else relative_gap(primal, dual)
    resolution = relative_error(error, primal, dual)
    return {"primal": primal, "dual": dual + 0.0, "gap": gap, "resolution": resolution}


def certify(form: Form, candidate: Candidate, screen: bool = False) -> Certified:
    """Recompute everything from the data, β and w, whatever the solver believed.

    With `screen`, a score that is proved to add nothing to either bound may be inexact.
    """
    scores = ScreenedScores.of(form, candidate.beta) if screen else None
    if scores is None:
        return _assess(form, replace(candidate, scores=None))
    while True:
        found = _assess(form, replace(candidate, scores=scores.values))
        leeway = np.abs(found.intervals - found.multipliers[:, None])
        leeway = leeway[np.isfinite(leeway)].max(initial=0.0)
        if not scores.refine(found.residuals, found.stretch, leeway):
            return replace(found, score_error=found.stretch * scores.largest_error)


def estimate(form: Form, candidate: Candidate) -> Certified:
    """The same from the candidate's own scores, for a method to steer by. It proves nothing."""
    return _assess(form, candidate)


def _assess(form: Form, candidate: Candidate) -> Certified:
    beta, w, prices = candidate.beta, candidate.w, candidate.prices
    feasible = form.feasible(beta)
    implied = form.weights(feasible) if form.gram.linear else None
    if w is None and implied is not None:
        w = implied if np.array_equal(feasible, beta) else form.weights(beta)
    scores = form.scores(beta, w) if candidate.scores is None else candidate.scores
    local = form.expanded_at(feasible)
    prices = estimated_prices(local, feasible, scores) if prices is None else prices
    norm_squared = float(beta @ scores if w is None else w @ w)
    objective = Primal(form, feasible, w, norm_squared, scores, form.score_error(beta, w), prices)

    intervals = multiplier_intervals(local, feasible, objective.priced(1.0))
    multipliers = midpoints(intervals)
    if candidate.b is not None and form.sums:
        moved = 0.0 if w is None else form.gram.shift @ w
        multipliers += candidate.b + moved - multipliers.mean()
    model, enlarged = objective.at(multipliers), objective.separating()
    # A soft margin is enlarged only for a clear gain, as the model then differs from Σ βᵢφ(xᵢ).
    if enlarged and enlarged.worst < model.worst - 1e-12 * enlarged.value:
        model, intervals = enlarged, np.repeat(enlarged.multipliers[:, None], 2, axis=1)

    lower, lower_error, stationarity = _dual_value(objective, beta, implied, model)
    primal, lower = (form.scale * value + form.constant for value in (model.value, lower))
    error = form.scale * (model.error + lower_error) + 4 * ROUNDOFF * abs(form.constant)
    if primal == lower == norm_squared == 0:  # with w = 0, no scores have cancelled
        error = 0.0
    r = model.residuals
    if local.diagonal is not None:
        r = r - local.diagonal * beta - (local.p - form.p)
    low, high = form.finite_ends
    off = form.groups.sum(beta) - form.totals
    off = off if form.E is None else np.append(off, form.E @ beta - form.e)
    figures = bounds(primal, lower, error)
    figures["resolution"] += model.breach
    certificate = Certificate(
        **figures,
        primal_feasibility=float(objective.violations(model.residuals).max()) if form.hard else 0.0,
        dual_feasibility=form.scale * magnitude(beta - clipped(beta, form.lo, form.hi)),
        balance=form.scale * float(np.abs(off).max(initial=0.0)),
        stationarity=stationarity,
        complementary_slackness=form.scale
        * max(float(((end - feasible) * r).max(initial=0.0)) for end in (low, high)),
        assumes_psd=form.gram.definiteness.sampled,
    )
    return Certified(
        certificate,
        Candidate(beta, w, candidate.b, scores, None if form.E is None else prices),
        model.stretch,
        model.multipliers,
        intervals,
        model.residuals,
        norm=model.stretch * math.sqrt(max(norm_squared, 0.0)),
        prices=prices,
    )


def _dual_value(
    objective: Primal, given: Floats, implied: Floats | None, model: PrimalValue
) -> tuple[float, float, float]:
    """D at a feasible β near the `given` one, its rounding error, and w's stationarity."""
    form, beta, w, prices = objective.form, objective.beta, objective.w, objective.prices
    multipliers = model.multipliers / model.stretch
    costs = form.p + form.per_variable(multipliers) + form.priced(prices)
    if w is None or implied is None:
        square = float(
            beta @ (objective.scores if np.array_equal(beta, given) else form.scores(beta))
        )
        value, error = DualSums.of(form, beta, square, costs).value(form, None)
        stationarity = abs(model.stretch - 1) * math.sqrt(max(square, 0.0))
    else:
        value, error = DualSums.of(form, beta, implied, costs).value(form, form.gram.column_sizes)
        stationarity = form.stationarity(model.stretch * w, implied)
    value += float(multipliers @ form.totals + prices @ form.e)
    return value if form.admits(beta) else -math.inf, error, stationarity
