"""The certificate of a linear form whose rows are in partitions that never meet.

Each partition recomputes its sums from its own rows, and the sums add up. The form has no E, at
most one sum, which is 0, and 0 in every box. Then any β in the box is made feasible by scaling down
its positive or its negative entries, which is why the sums keep those apart. A smooth cost
of the scaled β is not known from sums. But it is convex in the factor, so the chord between its
values at two other factors lies above it, and D with that in its place is still a lower bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats
from margins._certificate.certificate import Certificate, bounds
from margins._certificate.objective import DualSums, Primal
from margins._form.form import Form

_ADMITTED = 1e4 * ROUNDOFF  # of Σ|β|, by which the sum may be off; λ pays for that
_FACTORS = 0.0, 0.99, 1.0  # the chord near 1 is short, so that it costs a good answer little


class PartitionSums(NamedTuple):
    """What one partition adds. The pairs have an entry for β < 0 and one for β > 0."""

    loss: float
    error: float
    dual: list[DualSums]
    totals: Floats
    """Σβ"""
    squares: Floats
    """Of each column of X."""
    peaks: Floats
    """Maxima: the complementary slackness, the lower end of λ's interval, minus its upper end."""
    costs: Floats
    """With smooth costs, their sum where that side of β is multiplied by each of the factors."""

    @staticmethod
    def of(part: Form, beta: Floats, w: Floats, multipliers: Floats) -> "PartitionSums":
        """At β, which is in the box, and the model (w, λ)."""
        scores, errors = part.scores(beta, w), part.score_error(beta, w)
        model = Primal(part, beta, w, 0.0, scores, errors, np.empty(0)).at(multipliers)
        sides, b = (np.minimum(beta, 0.0), np.maximum(beta, 0.0)), multipliers.sum()
        dual = [DualSums.of(part, side, part.weights(side), part.p + b) for side in sides]
        local, costs = part.expanded_at(beta), np.zeros((2, len(_FACTORS)))
        r = model.residuals - local.d * beta - (local.p - part.p)
        if part.smooth:
            costs[:, 0], costs[:, 2] = (dual[1].cost, dual[0].cost), part.cost(beta)
            costs[:, 1] = [part.cost(beta - (1 - _FACTORS[1]) * side) for side in sides]
        ends = (np.where(np.isinf(end), 0.0, end) for end in (part.lo, part.hi))
        peaks = [
            max(((end - beta) * r).max(initial=0.0) for end in ends),
            r[beta < part.hi].max(initial=-np.inf) + b,
            -r[beta > part.lo].min(initial=np.inf) - b,
        ]
        totals, squares = np.sum(sides, axis=1), part.gram.column_sizes**2
        return PartitionSums(
            model.value, model.error, dual, totals, squares, np.array(peaks), costs
        )


@dataclass(frozen=True, eq=False)
class Verdict:
    certificate: Certificate
    scales: Floats
    """The certificate speaks of β with its negative and its positive entries times these."""
    interval: tuple[float, float]
    """Every λ in it is as good for this w."""


def added_up(like: Form, parts: Sequence[PartitionSums], w: Floats, multipliers: Floats) -> Verdict:
    """The certificate of the model (w, λ). `like` is a form of the same kind as the partitions'."""
    losses, errors, duals, totals, squares, peaks, costs = zip(*parts, strict=True)
    slackness, low, minus_high = np.max(peaks, axis=0).tolist()
    total, b, scales = np.sum(totals, axis=0), float(multipliers.sum()), np.ones(2)
    if like.sums and np.ptp(masses := np.abs(total)) > _ADMITTED * masses.sum():
        scales[masses.argmax()] = masses.min() / masses.max()
    each = [side.scaled(scale) for pair in duals for side, scale in zip(pair, scales, strict=True)]
    sums = DualSums(*map(sum, zip(*each, strict=True)))
    if like.smooth:
        cost = np.interp(scales.min(), _FACTORS, np.sum(costs, axis=0)[scales.argmin()])
        sums = sums._replace(cost=float(cost))
    dual, error = sums.value(like, np.sqrt(np.sum(squares, axis=0)))
    primal = like.penalty(float(w @ w), w, 1.0) + sum(losses)
    certificate = Certificate(
        **bounds(primal, float(dual), error + sum(errors)),
        primal_feasibility=0.0,
        dual_feasibility=0.0,
        balance=abs(float(scales @ total)) if like.sums else 0.0,
        stationarity=like.stationarity(w, np.asarray(sums.implied)),
        complementary_slackness=slackness,
    )
    tied = like.sums and low <= b <= -minus_high and scales.min() == 1
    return Verdict(certificate, scales, (low, -minus_high) if tied else (b, b))
