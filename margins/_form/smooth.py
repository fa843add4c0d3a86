"""What a smooth loss adds to a dual: a convex cost for each of some variables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.lazy import cached_property
from margins._form.losses import Loss

_INSIDE = 1e-14  # how far from an end of its domain the slope of a conjugate is taken
_MOST_CURVATURE = 1e50


@dataclass(frozen=True, eq=False)
class SmoothCost:
    """Variable βⱼ costs weightⱼ·ℓ*(scaleⱼ·βⱼ + shiftⱼ). Its box keeps it within ℓ*'s domain."""

    loss: Loss
    variables: Indices
    """In increasing order. The other arrays have an entry for each."""
    weight: Floats
    scale: Floats
    shift: Floats

    @cached_property
    def places(self) -> Any:
        """The variables, as a slice where they follow one another."""
        j = self.variables
        return slice(j[0], j[-1] + 1) if len(j) and j[-1] - j[0] == len(j) - 1 else j

    def slope_at(self, beta: Floats) -> Floats:
        """The value of ℓ′ that each variable stands for."""
        return np.asarray(np.clip(self.scale * beta[self.places] + self.shift, *self.loss.slopes))

    @np.errstate(all="ignore")
    def costs(self, beta: Floats) -> Floats:
        return self.weight * self.loss.conjugate(self.slope_at(beta))

    @np.errstate(all="ignore")
    def derivatives(self, beta: Floats) -> tuple[Floats, Floats]:
        """The first and the second of each cost. They are finite, even at the ends of the box."""
        least, greatest = self.loss.slopes
        u = self.loss.argument(np.clip(self.slope_at(beta), least + _INSIDE, greatest - _INSIDE))
        curvature = np.clip(self.loss.at(u)[2], 1 / _MOST_CURVATURE, _MOST_CURVATURE)
        return self.weight * self.scale * u, self.weight * self.scale**2 / curvature

    @np.errstate(all="ignore")
    def response(self, r: Floats, lo: Floats, hi: Floats) -> tuple[Floats, Floats, Floats]:
        """For each variable: the most of β·r − cost(β) in the box, the β there, and dβ/dr."""
        r, lo, hi, rate = r[self.places], lo[self.places], hi[self.places], self._rate
        value, slope, curvature = self.loss.at(r * rate)
        value, beta = self.weight * value, slope / self.scale
        if self._shifted:
            value, beta = value - r * self.shift / self.scale, beta - self.shift / self.scale
        curvature = curvature * (rate / self.scale)
        if (held := np.flatnonzero((beta < lo) | (beta > hi))).size:
            beta[held], curvature[held] = np.clip(beta[held], lo[held], hi[held]), 0.0
            v = np.clip(self.scale[held] * beta[held] + self.shift[held], *self.loss.slopes)
            value[held] = beta[held] * r[held] - self.weight[held] * self.loss.conjugate(v)
        return value, beta, curvature

    @cached_property
    def _rate(self) -> Floats:
        return 1 / (self.weight * self.scale)

    @cached_property
    def _shifted(self) -> bool:
        return bool(self.shift.any())

    def restricted(self, variables: Indices | slice, size: int) -> "SmoothCost":
        """The cost of some of a form's variables, numbered afresh."""
        if not isinstance(variables, slice):
            return self.substituted(variables)
        first, last, _ = variables.indices(size)
        own = slice(*self.variables.searchsorted([first, last]))
        arrays = self.variables[own] - first, self.weight[own], self.scale[own], self.shift[own]
        return SmoothCost(self.loss, *arrays)

    def substituted(self, source: Indices, scale: Any = 1.0, start: Any = 0.0) -> "SmoothCost":
        """The cost in new variables, where old variable source[j] is scale[j]·βⱼ + start[j]."""
        place = np.full(max(source.max(initial=0), self.variables.max(initial=0)) + 1, -1)
        place[self.variables] = np.arange(len(self.variables))
        new = np.flatnonzero(place[source] >= 0)
        old, (scale, start) = place[source[new]], np.broadcast_arrays(scale, start, source)[:2]
        return replace(
            self,
            variables=new,
            weight=self.weight[old],
            scale=self.scale[old] * scale[new],
            shift=self.shift[old] + self.scale[old] * start[new],
        )


def quadratic_model(
    smooth: tuple[SmoothCost, ...], beta: Floats, p: Floats, d: Floats
) -> tuple[Floats, Floats]:
    """p and d, with the second-order expansion of the smooth costs at β added."""
    p, d = p.copy(), d.copy()
    for cost in smooth:
        slope, curvature = cost.derivatives(beta)
        p[cost.places] += slope - curvature * beta[cost.places]
        d[cost.places] += curvature
    return p, d
