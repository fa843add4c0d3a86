"""Probabilities from decision values: by Platt's sigmoid, or as a logistic model has them."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._base.threads import spans
from margins._model.rules import EachLabel, Largest, Sign, Vote, class_pairs

Classifier = Sign | Vote | Largest | EachLabel

EVEN = 0.5
"""The threshold at which the most probable class is predicted."""

_MIN_SLOPE = 1e-3  # for standardised scores: a larger f never makes its class less probable
PAIR_FLOOR = 1e-7  # pairwise probabilities stay this far from 0 and 1, so coupling is unique
_NEWTON_STEPS = 100
_RIDGE = (1e-12, 0.0, 1e-12)  # on the Hessian's diagonal


@dataclass(frozen=True, eq=False)
class Calibration:
    """P(positive) = 1/(1 + exp(−slope·f − offset)), for each decision function."""

    slope: Floats
    offset: Floats
    threshold: float = EVEN
    """With two classes, the second is predicted above this probability."""
    class_weights: tuple[float, ...] = ()
    """With more, the class is predicted whose probability times this is the largest.

    With several labels on a row, each label is predicted whose odds times this exceed 1.
    """
    softmax: bool = False
    """Whether P(k) is in proportion to exp(slopeₖ·fₖ + offsetₖ), with an f for each class."""

    @staticmethod
    def logistic(class_weights: Floats) -> "Calibration":
        """For an f that was fitted as the log odds, with these weights on the classes."""
        shape = class_weights.shape if len(class_weights) > 2 else ()
        own = Calibration(np.ones(shape), np.zeros(shape), softmax=bool(shape))
        return own.unweighted(class_weights)

    def __post_init__(self) -> None:
        positive = 0 < self.threshold < 1 and all(weight > 0 for weight in self.class_weights)
        if self.slope.shape != self.offset.shape or not positive:
            raise InputError("the parts of the calibration do not fit together. Train again.")

    def weighted(self, class_weights: Floats) -> "Calibration":
        """The same probabilities, where missing a row of each class costs this much."""
        if not np.ptp(class_weights):
            return self
        if len(class_weights) > 2:
            return replace(self, class_weights=tuple(class_weights.tolist()))
        threshold = class_weights[0] / class_weights.sum()
        return replace(self, threshold=min(float(threshold), math.nextafter(1, 0)))

    def unweighted(self, class_weights: Floats) -> "Calibration":
        """The real rates, where these probabilities were fitted with weights on the classes.

        A weight multiplies the odds of its class, so it is divided out. The predictions stay.
        """
        logs, now = np.log(class_weights), np.array(self.class_weights or 1.0)
        if not self.softmax:
            logs, now = logs[1] - logs[0], np.array([self.threshold, 1 - self.threshold])
        real = Calibration(self.slope, np.asarray(self.offset - logs), softmax=self.softmax)
        return real.weighted(now * class_weights)

    def chosen(self, p: Floats) -> Indices:
        """The position of the class to predict, for each row of probabilities."""
        if self.threshold != EVEN:
            return (p[:, 1] > self.threshold).astype(np.intp)
        return np.asarray((p * (self.class_weights or 1)).argmax(axis=1))

    def present(self, p: Floats) -> Indices:
        """1 for each label to predict and 0 for the others, where a row may have several."""
        return np.asarray(p * (self.class_weights or 1) > 1 - p, np.int64)

    def __call__(self, decision: Floats, rule: Classifier) -> Floats:
        """The probability of each class, a row per row."""
        logits, k = self.slope * decision + self.offset, len(rule.classes)
        if isinstance(rule, EachLabel):
            return _sigmoid(logits)
        if isinstance(rule, Sign):
            return _sigmoid(np.column_stack([-logits, logits]))
        if isinstance(rule, Largest):
            logs = logits if self.softmax else -np.logaddexp(0, -logits)
            shares = np.exp(logs - logs.max(axis=1, keepdims=True))
            return np.asarray(shares / shares.sum(axis=1, keepdims=True))
        later = np.clip(_sigmoid(logits), PAIR_FLOOR, 1 - PAIR_FLOOR)
        return np.vstack(
            [_pairwise_coupling(later[s], k) for s in spans(len(later), 2**20 // k**2)]
        )


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def _pairwise_coupling(later: Floats, k: int) -> Floats:
    """The p that minimises Σᵢⱼ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² with Σp = 1, for rᵢⱼ = P(i | i or j).

    This is the second method of Wu, Lin and Weng (2004). The sum is pᵀQp, so Qp is a constant
    vector, and so is (Q + 11ᵀ)p, whose matrix is invertible even where the r agree exactly.
    """
    i, j = class_pairs(k)
    r = np.zeros((len(later), k, k))
    r[:, j, i], r[:, i, j] = later, 1 - later
    Q = np.multiply(-r, r.transpose(0, 2, 1), order="C")
    Q.reshape(len(Q), -1)[:, :: k + 1] = np.square(r).sum(axis=1)
    p = np.maximum(np.linalg.solve(Q + 1, np.ones(k)), 0)
    return np.asarray(p / p.sum(axis=1, keepdims=True))


def fit_calibration(
    decision: Floats, codes: Indices, rule: Classifier, weights: Floats
) -> Calibration:
    """Fit a sigmoid to each column of out-of-fold decision values, for rows of classes `codes`.

    Where a row may have several labels, `codes` is their 0/1 matrix.
    """
    classes, columns = range(len(rule.classes)), decision.reshape(len(codes), -1).T
    alone = isinstance(rule, Largest | EachLabel)
    pairs = [(None, j) for j in classes] if alone else combinations(classes, 2)
    fitted = []
    for f, (i, j) in zip(columns, pairs, strict=True):
        rows = (weights > 0) & (True if i is None else (codes == i) | (codes == j))
        positive = codes[rows] == j if codes.ndim == 1 else codes[rows, j]
        fitted.append(_platt(f[rows], positive, weights[rows]) if rows.any() else (1, 0))
    slope, offset = (
        np.array(part).reshape(decision.shape[1:]) for part in zip(*fitted, strict=True)
    )
    return Calibration(slope, offset)


def _platt(f: Floats, positive: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and offset of greatest likelihood, by Newton's method.

    `scipy.optimize.minimize` takes many times as long for the few rows of a pair of classes.
    """
    # Platt's targets stop short of 0 and 1, which keeps the slope finite on separated scores.
    ups, downs = np.count_nonzero(positive), np.count_nonzero(positive == 0)
    targets = np.where(positive, (ups + 1) / (ups + 2), 1 / (downs + 2))
    shares = weights / weights.sum()
    mean = float(shares @ f)
    spread = max(float(np.sqrt(shares @ np.square(f - mean))), 1e-6 * abs(mean)) or 1.0
    z = (f - mean) / spread
    powers = np.array([shares, shares * z, shares * z * z])
    level, trend = (powers[:2] @ targets).tolist()

    def at(slope: float, offset: float) -> tuple[float, Floats]:
        """The loss, and the probabilities."""
        soft = np.logaddexp(0, logits := slope * z + offset)
        return float(shares @ soft) - slope * trend - offset * level, np.exp(logits - soft)

    def minimum(slope: float, sloping: bool) -> tuple[float, float]:
        offset, (now, p) = 0.0, at(slope, 0.0)
        for _ in range(_NEWTON_STEPS):
            total, moment, _ = (powers @ p).tolist()
            a, b, c = (powers @ (p * (1 - p)) + _RIDGE).tolist()  # the Hessian is [[c, b], [b, a]]
            g, h = trend - moment, level - total  # minus the gradient
            turn = sloping * (g - h * b / a) / max(c - b * b / a, _RIDGE[2])
            rise, t = (h - b * turn) / a, 1.0
            if (gain := g * turn + h * rise) < 1e-15:
                break
            while True:
                new, p = at(slope + t * turn, offset + t * rise)
                if new <= now - 1e-4 * t * gain or t * math.hypot(turn, rise) <= 1e-12:
                    break
                t /= 2
            slope, offset, now = slope + t * turn, offset + t * rise, new
        return slope, offset

    slope, offset = minimum(0.0, sloping=True)
    if slope < _MIN_SLOPE:  # the loss is convex, so the best slope allowed is the least
        slope, offset = minimum(_MIN_SLOPE, sloping=False)
    return slope / spread, offset - slope * mean / spread
