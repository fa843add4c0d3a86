"""A form's primal objective at a model, and its dual objective at a feasible β.

With multipliers λ for the groups' sums s and μ for Eβ = e, and r = −p − w·a − λ − Eᵀμ,

    P(w, λ, μ) = ½‖w‖² + sᵀλ + eᵀμ + Σⱼ max { u·rⱼ − cⱼ(u) : loⱼ ≤ u ≤ hiⱼ }
    D(β)       = −½βᵀKβ − Σⱼ cⱼ(βⱼ) − pᵀβ

and D(β) ≤ optimum ≤ P(w, λ, μ). The cost cⱼ(u) is ½dⱼu² or the conjugate of a smooth loss. Where a
box has no end and cⱼ = 0, the maximum is finite only if rⱼ has the right sign: that is a hard
constraint of the primal.

But for ‖w‖² and ‖Xᵀβ‖², both are sums over the variables, which add up across partitions.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats, clipped, largest
from margins._form.form import Form

HARD_TOLERANCE = 1e-7
"""How far a hard constraint may be violated, against the size of its own terms."""


@dataclass(frozen=True, eq=False)
class PrimalValue:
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
class Primal:
    """Evaluates the primal objective for a scaling of w and an intercept."""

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

    def violations(self, residuals: Floats) -> Floats:
        """By how much each hard constraint fails, and 0 for the other variables."""
        form = self.form
        endless = np.isinf(np.where(residuals > 0, form.hi, form.lo)) & ~form.curved
        return np.asarray(np.abs(residuals) * endless)

    def at(self, multipliers: Floats, stretch: float = 1.0, separates: bool = False) -> PrimalValue:
        """P at stretch·w and these λ."""
        form, (low, high), beta = self.form, self.form.finite_ends, np.abs(self.beta)
        intercepts = np.abs(form.per_variable(multipliers))
        intercepts = (
            intercepts if form.E is None else intercepts + np.abs(self.prices) @ abs(form.E)
        )
        errors = stretch * self.errors + ROUNDOFF * intercepts
        r = -form.p - self.priced(stretch) - form.per_variable(multipliers)
        if form.diagonal is None and not form.smooth:
            u = clipped(np.copysign(np.inf, r), low, high)
            loss, slopes, tied = float(u @ r), np.abs(u), np.flatnonzero(np.abs(r) < errors)
            slopes[tied] = np.maximum(np.abs(low[tied]), np.abs(high[tied]))
        else:
            losses, u, rate = form.response(r)
            loss, widest = float(losses.sum()), np.maximum(-form.lo, form.hi)
            if not math.isfinite(loss + rate.sum()):
                return PrimalValue(math.inf, 0.0, 0.0, stretch, multipliers, r)
            # Within its error, a residual may change sides where the loss has a kink.
            slopes = np.where(form.curved | np.isinf(form.cap), np.abs(u) + errors * rate, widest)
            errors = errors + 4 * ROUNDOFF * np.abs(r) * bool(form.smooth)
        error, breach = float(np.maximum(slopes, beta) @ errors), 0.0
        if form.hard and not separates:
            violations = self.violations(r)
            error += float(beta @ violations)  # what a violation gains, to first order
            breach = math.inf if form.hard_margin else self._breach(violations, errors, intercepts)
            if not breach <= HARD_TOLERANCE:
                loss, breach = math.inf, 0.0
        value = form.penalty(self.norm_squared, self.w, stretch) + loss
        value += float(multipliers @ form.totals + self.prices @ form.e)
        return PrimalValue(value, error, breach, stretch, multipliers, r)

    def _breach(self, violations: Floats, errors: Floats, intercepts: Floats) -> float:
        """A constraint's size: its constant, its multipliers, and a usual score for its atom."""
        form = self.form
        radii = form.by_variable(form.gram.radii)
        usual = np.abs(self.scores[radii > 0] / radii[radii > 0]).mean() if radii.any() else 0.0
        sizes = np.abs(form.p) + intercepts + usual * np.where(radii > 0, radii, np.median(radii))
        # Where all of these are 0, only rounding is left. A diverging β must not hide behind it.
        violations = violations - np.minimum(errors, HARD_TOLERANCE * np.abs(form.p).mean())
        return float((violations / np.maximum(sizes, 1e-100)).max(initial=0.0))

    def separating(self) -> PrimalValue | None:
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
        return self.at(np.full(len(form.sums), middle / width), 1 / width, separates=True)


class DualSums(NamedTuple):
    """The sums over the variables from which D follows."""

    implied: Floats | float
    """Xᵀβ for the linear kernel, and otherwise βᵀKβ."""
    linear: float
    """(p + λ + Eᵀμ)ᵀβ. With the sums' own terms, λ and μ cancel but for the rounding in β."""
    cost: float
    """½Σdβ², and the smooth costs."""
    squares: float
    """Σβ²"""

    @staticmethod
    def of(form: Form, beta: Floats, implied: Floats | float, costs: Floats) -> "DualSums":
        """`costs` is p + λ + Eᵀμ."""
        return DualSums(implied, float(costs @ beta), form.cost(beta), float(beta @ beta))

    def scaled(self, factor: float) -> "DualSums":
        """Those of factor·β, for the linear kernel and no smooth cost."""
        implied, linear, cost, squares = self
        return DualSums(implied * factor, linear * factor, cost * factor**2, squares * factor**2)

    def value(self, form: Form, column_sizes: Floats | None) -> tuple[float, float]:
        """D less sᵀλ + eᵀμ, and its rounding error. The linear kernel needs X's column norms."""
        if column_sizes is None:
            known, sums = form.gram.definiteness, self
            # An indefinite kernel claims no bound, so its negative eigenvalue hides nothing.
            quadratic, error = float(self.implied) / 2, -known.smallest * self.squares * known.psd
        else:
            noise = ROUNDOFF * math.sqrt(self.squares) * column_sizes  # the rounding in Xᵀβ
            quadratic, error, divisor = form.conjugate(np.asarray(self.implied), noise)
            sums = self.scaled(1 / divisor)
        return -(quadratic + sums.cost) - sums.linear, error
