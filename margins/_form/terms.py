"""All of a form that does not depend on X: the linear term, the box, the sums and the diagonal."""

from dataclasses import dataclass, replace

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.lazy import cached_property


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
    def hard(self) -> bool:
        """Whether the primal has a constraint without slack, so that the dual may be unbounded.

        A variable with an endless box and no diagonal is the multiplier of such a constraint.
        """
        return bool(self.cap.max(initial=0) == np.inf and (self.d[np.isinf(self.cap)] == 0).any())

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
