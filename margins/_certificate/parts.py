"""The certificate of a linear form whose variables are in parts that never meet.

P and D are sums over the variables, but for ‖w‖² and ‖Xᵀβ‖². So each part recomputes its share from
its own rows, and the shares add up. The form has no E, at most one sum, which is 0, and 0 in every
box. Then any β in the box is made feasible by scaling down its positive or its negative entries,
which is why the shares keep those apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats
from margins._certificate.certificate import Certificate, losses, relative_error, relative_gap
from margins._form.form import Form

_ADMITTED = 1e4 * ROUNDOFF  # of Σ|β|, by which the sum may be off; λ pays for that


class Share(NamedTuple):
    """What one part adds. The arrays have a row for β < 0 and a row for β > 0."""

    loss: float
    error: float
    implied: Floats
    """Xᵀβ"""
    sums: Floats
    """Σβ, pᵀβ, Σdβ² and Σβ²."""
    squares: Floats
    """Of each column of X."""
    peaks: Floats
    """Maxima: the complementary slackness, the lower end of λ's interval, minus its upper end."""

    @staticmethod
    def of(part: Form, beta: Floats, w: Floats, levels: Floats) -> "Share":
        """The share at β, which is in the box, and the model (w, λ)."""
        if not part.size:
            zeros = np.zeros((2, len(w)))
            return Share(0.0, 0.0, zeros, np.zeros((2, 4)), zeros[0], np.full(3, -np.inf))
        loss, error, residuals = losses(part, beta, w, levels)
        sides = np.minimum(beta, 0.0), np.maximum(beta, 0.0)
        sums = [[side.sum(), part.p @ side, part.d @ side**2, side @ side] for side in sides]
        r = residuals - part.d * beta
        ends = (np.where(np.isinf(end), 0.0, end) for end in (part.lo, part.hi))
        peaks = [
            max(((end - beta) * r).max() for end in ends),
            r[beta < part.hi].max(initial=-np.inf) + levels.sum(),
            -r[beta > part.lo].min(initial=np.inf) - levels.sum(),
        ]
        implied, squares = list(map(part.weights, sides)), part.gram.column_sizes**2
        return Share(loss, error, np.array(implied), np.array(sums), squares, np.array(peaks))


@dataclass(frozen=True, eq=False)
class Verdict:
    certificate: Certificate
    scales: Floats
    """The certificate speaks of β with its negative and its positive entries times these."""
    interval: tuple[float, float]
    """Every λ in it is as good for this w."""


def added_up(shares: Sequence[Share], w: Floats, levels: Floats) -> Verdict:
    """The certificate of the model (w, λ), from the share of every part."""
    *terms, peaks = zip(*shares, strict=True)
    loss, error, implied, sums, squares = (np.sum(term, axis=0) for term in terms)
    slackness, low, minus_high = np.max(peaks, axis=0).tolist()
    masses, level, scales = np.abs(sums[:, 0]), float(levels.sum()), np.ones(2)
    if len(levels) and np.ptp(masses) > _ADMITTED * masses.sum():
        scales[masses.argmax()] = masses.min() / masses.max()
    implied, (off, linear), (curved, size) = (
        scales @ implied,
        scales @ sums[:, :2],
        scales**2 @ sums[:, 2:],
    )
    noise = ROUNDOFF * np.sqrt(size * squares)  # the rounding in Xᵀβ
    error += noise @ (np.abs(implied) + noise / 2)
    primal = float(w @ w / 2 + loss)
    dual = -float((implied @ implied + curved) / 2 + linear + level * off) + 0.0
    certificate = Certificate(
        primal=primal,
        dual=dual,
        gap=relative_gap(primal, dual),
        resolution=relative_error(error, primal, dual),
        primal_feasibility=0.0,
        dual_feasibility=0.0,
        balance=abs(float(off)) if len(levels) else 0.0,
        stationarity=float(np.linalg.norm(w - implied)),
        complementary_slackness=max(slackness, 0.0),
    )
    tied = len(levels) and low <= level <= -minus_high and scales.min() == 1
    return Verdict(certificate, scales, (low, -minus_high) if tied else (level, level))
