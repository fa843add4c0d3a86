"""All of a form that does not depend on X: the linear term, the box, the sums and the diagonal."""

from dataclasses import dataclass, replace

import numpy as np

from margins._base.arrays import Floats, Indices, Mask
from margins._base.lazy import cached_property
from margins._form.smooth import SmoothCost


@dataclass(frozen=True, eq=False)
class RowTerms:
    """What a learner makes of its targets and weights. `Form` says what the symbols mean."""

    p: Floats
    lo: Floats
    hi: Floats
    group: Indices
    """Each variable's group, or −1 for none."""
    sums: tuple[float, ...]
    diagonal: Floats | None = None
    """d ≥ 0, or None where it is 0 throughout."""
    scale: float = 1.0
    smooth: tuple[SmoothCost, ...] = ()
    """The conjugates of smooth losses. A variable has at most one, and then d = 0."""
    per_row: int = 1
    """A tube has the variables of all rows for above, and then those for below."""

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.p)

    @cached_property
    def sign(self) -> Floats:
        """In a box from `one_sided`, the side of 0 that each variable keeps to."""
        return 1.0 - 2.0 * np.signbit(self.lo)

    @cached_property
    def cap(self) -> Floats:
        """The width of each variable's box."""
        return self.hi - self.lo

    @property
    def capacity(self) -> float:
        """The total width of the finite boxes, which follows C."""
        return float(self.cap[np.isfinite(self.cap)].sum())

    @cached_property
    def slot(self) -> Indices:
        """Each variable's group, where those in none count as one more group at the end."""
        if self.group.min(initial=0) >= 0:
            return self.group
        return np.where(self.group < 0, len(self.sums), self.group)

    @cached_property
    def d(self) -> Floats:
        """The diagonal, with zeros where there is none."""
        return np.zeros(self.size) if self.diagonal is None else self.diagonal

    @cached_property
    def curved(self) -> Mask:
        """The variables whose own cost is strictly convex."""
        curved = self.d > 0
        for cost in self.smooth:
            curved[cost.places] = True
        return curved

    def cost(self, beta: Floats) -> float:
        """½Σdβ², and the smooth costs."""
        squares = 0.0 if self.diagonal is None else float(self.diagonal @ beta**2) / 2
        return squares + sum(float(cost.costs(beta).sum()) for cost in self.smooth)

    def response(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        """For each variable: the most of β·r less its cost, the β that has it, and dβ/dr.

        A hard constraint counts as if it held.
        """
        if len(self.smooth) == 1 and len(self.smooth[0].variables) == self.size:
            return self.smooth[0].response(r, self.lo, self.hi)
        (low, high), rate = self.finite_ends, 1 / np.maximum(self.d, 1e-100)
        beta = np.where(self.d > 0, np.clip(r * rate, self.lo, self.hi), np.where(r > 0, high, low))
        found = beta * (r - self.d * beta / 2), beta, rate * ((self.d > 0) & (beta == r * rate))
        for cost in self.smooth:
            for whole, own in zip(found, cost.response(r, self.lo, self.hi), strict=True):
                whole[cost.places] = own
        return found

    @cached_property
    def response_scale(self) -> float:
        """A usual size of dβ/dr."""
        sizes = [1 / self.d[self.d > 0], *(1 / (c.weight * c.scale**2) for c in self.smooth)]
        return float(np.concatenate(sizes).mean())

    @cached_property
    def finite_ends(self) -> tuple[Floats, Floats]:
        """The box, where the other end, or else 0, stands for one that is infinite."""
        lo, hi = self.lo, self.hi
        if np.isfinite(self.cap).all():
            return lo, hi
        low = np.where(np.isinf(lo), np.where(np.isinf(hi), 0.0, hi), lo)
        return low, np.where(np.isinf(hi), low, hi)

    @cached_property
    def hard(self) -> bool:
        """Whether the primal has a constraint without slack, so that the dual may be unbounded.

        A variable with an endless box and a linear cost is the multiplier of such a constraint.
        """
        return bool(self.cap.max(initial=0) == np.inf and not self.curved[np.isinf(self.cap)].all())

    def with_squared_slack(self) -> "RowTerms":
        """For Cᵢξᵢ² in place of Cᵢξᵢ: a box with no end, and d = 1/(2Cᵢ).

        A row of weight 0 is held at α = 0 by its box, so any d will do there.
        """
        lo, hi = one_sided(self.sign, np.where(self.cap > 0, np.inf, 0.0))
        costs = np.where(self.cap > 0, self.cap, self.cap.max(initial=0.0) or 1.0)
        return replace(self, lo=lo, hi=hi, diagonal=0.5 / costs)


def one_sided(sign: Floats, cap: Floats) -> tuple[Floats, Floats]:
    """(lo, hi) for variables between 0 and sign·cap. A cap of 0 keeps its sign, as lo = −0.0."""
    return np.where(sign < 0, -cap, 0.0), np.where(sign < 0, 0.0, cap)
