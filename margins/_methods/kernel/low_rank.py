"""A model of low rank, which tells where a large kernel problem's margin lies.

Here w is kept in the span of some atoms, the landmarks (Nyström's method). With the kinks of the
loss rounded off, a few Newton steps find the best such w. The landmarks are then doubled, and the
change in the model estimates its error. No array has a row of features for every variable: scores
and gradients are kernel products, and the Hessian comes from a sample.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from margins._base.arrays import Floats, Indices
from margins._base.threads import parallel_map, spans, thread_count
from margins._form.form import Form
from margins._methods.algebra import shifted_cholesky
from margins._methods.method import Budget

_FIRST_LANDMARKS = 256
_MOST_LANDMARKS = 3000  # beyond, one factorisation takes too long between two Ctrl-Cs
_SUPPORT_PER_LANDMARK = 40  # with fewer, more landmarks cost more than they save in exact work
_LEAST_GROWTH = 1.3  # of their number; a smaller one would say little of the error
_MOST_UNEXPLAINED = 0.4  # of ‖φ(x)‖², by the first landmarks; with more, the rank is not low
_LEAST_PIVOT = 1e-4  # of the largest; a smaller one would magnify the rounding of float32
_FIRST_STEPS, _LATER_STEPS = 3, 2
_ROUNDED = 0.4  # variables on the rounded part of a kink, for each support vector
_HESSIAN_ROWS = 8  # for each landmark; fewer give poorer steps, and more cost time
_TILE = 1024  # rows of features that one task holds
_BYTES_PER_ENTRY = 48  # of the Hessian, with the copies that building and factoring it take


class Estimate(NamedTuple):
    """What the model says of the optimum."""

    residuals: Floats
    errors: Floats
    """About how far each residual may be from the optimum's."""
    objective: float
    """In the units of the quadratic program."""


class _Landmarks:
    """The coordinates of every atom in an orthonormal basis of some atoms' span."""

    def __init__(self, form: Form, chosen: Indices) -> None:
        self.form, rows, self._float32 = form, np.unique(form.rows[chosen]), form.gram.has_float32
        K = form.gram.source(False).block(rows, rows).T
        least = _LEAST_PIVOT * K.diagonal().max()
        factor, order, rank, _ = dpstrf(K, tol=least, lower=True, overwrite_a=True)
        self.rank, self.rows = int(rank), rows[order[:rank] - 1]
        factor = factor[:rank, :rank]
        self._basis = np.tril(dtrtri(factor, lower=True, overwrite_c=True)[0] if rank else factor)
        self._values = form.gram.source(self._float32)  # threads share it, so it is not the cache
        self.dtype = self._values.dtype
        self._transposed = self._basis.T.astype(self.dtype, copy=False)

    def features(self, variables: Indices) -> Floats:
        """A row of coordinates for each of these variables."""
        K = self._values.block(self.form.rows[variables], self.rows)
        return np.asarray(K @ self._transposed)

    def coefficients(self, w: Floats) -> Floats:
        """Of each row's atom in the w that has these coordinates."""
        return np.bincount(self.rows, w @ self._basis, self.form.gram.n).astype(np.float64)

    def scores(self, w: Floats) -> Floats:
        return self.form.kernel_scores(self.coefficients(w), float32=self._float32)

    def projection(self, coefficients: Floats) -> Floats:
        """The coordinates of Σ coefficientᵢ·atomᵢ."""
        scores = self.form.gram.times(coefficients, self.rows, float32=self._float32)
        return np.asarray(self._basis @ scores)

    def unexplained(self, variables: Indices) -> float:
        """The share of these atoms' squared length that lies outside the span."""
        whole = float(self.form.gram.diagonal[self.form.rows[variables]].sum())
        return 1 - float(np.square(self.features(variables)).sum()) / whole if whole else 1.0


@np.errstate(all="ignore")  # a model that overflows is dropped
def low_rank_estimate(
    form: Form, coefficients: Floats, multipliers: Floats, share: float, budget: Budget
) -> Estimate | None:
    """From a rough model, in which this share of the variables are support vectors.

    None if a low rank fits the kernel badly, which shows before any pass over all the rows.
    """
    most = min(_MOST_LANDMARKS, math.isqrt(budget.memory // 2 // _BYTES_PER_ENTRY))
    random, count = np.random.default_rng(0), min(_FIRST_LANDMARKS, most // 2, form.size // 8)
    chosen = random.choice(form.size, count, replace=False)
    landmarks = _Landmarks(form, chosen)
    if landmarks.unexplained(random.choice(form.size, count)) > _MOST_UNEXPLAINED:
        return None
    earlier, steps = None, _FIRST_STEPS
    while not budget.expired():
        model = _Model(landmarks, landmarks.projection(coefficients), multipliers, share)
        for step in range(steps):  # near the optimum, one Hessian serves for every step
            model.step(random, renew=earlier is None or not step)
        if not (np.isfinite(model.residuals).all() and model.width > 0):
            return None
        wanted = min(2 * count, most, int(model.share * form.size) // _SUPPORT_PER_LANDMARK)
        spanned = landmarks.rank < count / 2  # more landmarks would add little to the span
        enough = wanted < _LEAST_GROWTH * count
        if earlier is not None and (enough or spanned):
            return model.estimate(np.abs(model.residuals - earlier))
        coefficients, multipliers = landmarks.coefficients(model.w), model.multipliers
        earlier, steps, share = model.residuals, _LATER_STEPS, model.share
        count = 2 * count if enough else wanted
        support = np.union1d(np.flatnonzero(model.beta), chosen)  # w lies in their span
        chosen = np.append(chosen, random.choice(support, count - len(chosen)))
        del model  # its factor of the Hessian
        landmarks = _Landmarks(form, chosen)
    return None


class _Model:
    """w in the landmarks' coordinates, and the multipliers of the equalities Cβ = c."""

    def __init__(self, landmarks: _Landmarks, w: Floats, multipliers: Floats, share: float) -> None:
        self.landmarks, self.w, self.multipliers, self.share = landmarks, w, multipliers, share
        self.C, self.c = landmarks.form.equalities
        self.residuals = -landmarks.form.p - landmarks.scores(w) - multipliers @ self.C

    def step(self, random: np.random.Generator, renew: bool) -> None:
        """One Newton step, with the kinks rounded over a width that suits the residuals."""
        landmarks, form = self.landmarks, self.landmarks.form
        if renew:
            self.width = 2 * float(np.quantile(np.abs(self.residuals), _ROUNDED * self.share))
        rounded, shift = _rounded(form, self.width)
        _, beta, curvature = rounded.response(self.residuals + shift)
        implied = landmarks.projection(form.coefficients(beta))
        descent = np.append(implied - self.w, self.C @ beta - self.c)
        if renew:
            H = self._hessian(curvature, random)
            self._solve = shifted_cholesky(H, H.diagonal().copy())
        dw, dm = np.split(self._solve(descent), [landmarks.rank])
        change = -landmarks.scores(dw) - dm @ self.C

        def slope(length: float) -> float:
            beta = rounded.response(self.residuals + shift + length * change)[1]
            return float((self.w + length * dw) @ dw + dm @ self.c + beta @ change)

        length = _root(slope, -float(descent @ np.append(dw, dm)))
        self.w, self.multipliers = self.w + length * dw, self.multipliers + length * dm
        self.residuals = self.residuals + length * change
        losses, self.beta, _ = form.response(self.residuals)
        self.value = float(self.w @ self.w / 2 + self.multipliers @ self.c + losses.sum())
        self.share = max(int(np.count_nonzero(self.beta)), landmarks.rank) / form.size

    def estimate(self, change: Floats) -> Estimate:
        """`change` is how far each residual is from that with fewer landmarks."""
        near = np.abs(self.residuals) <= max(self.width, np.abs(self.residuals).min())
        usual = max(math.sqrt(np.square(change[near]).mean()), self.width / 4)
        return Estimate(self.residuals, usual + change / 2, self.value)

    def _hessian(self, curvature: Floats, random: np.random.Generator) -> Floats:
        """Variables are drawn by their curvature, so that one heavy constraint is never missed."""
        landmarks, rank, C = self.landmarks, self.landmarks.rank, self.C
        chances = np.minimum(curvature * (_HESSIAN_ROWS * rank / (curvature.sum() or 1.0)), 1.0)
        drawn = np.flatnonzero(random.random(len(chances)) < chances)
        roots, links = np.sqrt(curvature[drawn] / chances[drawn]), C[:, drawn].T.toarray()
        unit = roots.mean() if len(drawn) else 1.0  # keeps the squares inside float32's range

        def outer(span: slice) -> Floats:
            rows = np.hstack([landmarks.features(drawn[span]), links[span]], dtype=landmarks.dtype)
            rows *= (roots[span] / unit)[:, None]
            return np.asarray(rows.T @ rows)

        H, tiles = np.zeros((rank + len(self.c),) * 2), spans(len(drawn), _TILE)
        for some in spans(len(tiles), min(thread_count(), 4)):
            for square in parallel_map(outer, tiles[some]):
                H += square
        H *= unit**2
        H.flat[:: len(H) + 1] += np.append(np.ones(rank), 1e-3 * (C.power(2) @ curvature) + 1e-100)
        return H


def _rounded(form: Form, width: float) -> tuple[Form, Floats]:
    """The form in which β crosses its box while r + shift crosses this width around the kink.

    A hard constraint, which has no box, gets the stiffness of all the other variables together.
    """
    kinked, boxed = (form.d == 0) & (form.cap > 0), np.isfinite(form.cap)
    d = np.where(kinked, width / np.where(boxed & kinked, form.cap, form.capacity), form.d)
    low, high = form.finite_ends
    return replace(form, diagonal=d), kinked * d * (low + high) / 2


def _root(slope: Callable[[float], float], first: float) -> float:
    """About where an increasing function, which is `first` at 0, crosses 0: by false position."""
    low, high, length = (0.0, first), (math.inf, math.inf), 1.0
    for _ in range(20):
        if not abs(value := slope(length)) > 0.1 * abs(first):
            return length
        low, high = ((length, value), high) if value < 0 else (low, (length, value))
        part = min(max(low[1] / (low[1] - high[1]), 0.1), 0.9)
        length = 2 * length if math.isinf(high[0]) else low[0] + part * (high[0] - low[0])
    return low[0]
