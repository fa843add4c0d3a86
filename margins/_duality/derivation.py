"""The dual of a canonical primal, and the ways between the two.

For the primal

    minimise    ½κ‖w‖² + ½xᵀPx + qᵀx + offset      subject to   b − Ax ∈ K

The Lagrangian gives a multiplier zᵢ to each row. A variable with a square of its own gets one
more, uⱼ = Pⱼxⱼ, which costs uⱼ²/2Pⱼ. The derivative in w gives κw = c + Σ zᵢaᵢ, and the derivative
in any other variable gives an equality. The rows that hold the argument of a smooth loss c·ℓ have
multipliers that cost c·ℓ*(z/c). `elimination` does the rest.
"""

import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask, absolute
from margins._base.cancellation import product
from margins._certificate.conic import Point
from margins._duality import elimination, substitutions
from margins._duality.substitutions import Dual, Substitution
from margins._modelling.canonical import Canonical, Link

_AT_BOUND = 1e-12  # relative; the steps round a multiplier that is at its bound


class Derivation:
    """The `lagrange_dual`, and the simpler `dual` that the substitutions in `steps` lead to."""

    def __init__(self, canonical: Canonical) -> None:
        self.canonical, conic = canonical, canonical.conic
        m, kept = len(conic.b), np.zeros(len(conic.q), bool)
        penalised = np.zeros(canonical.spread.shape[1])
        for link, penalty in zip(canonical.links, canonical.penalties, strict=True):
            link.split(penalised)[1][:] = penalty
            for unknown in (link.space.intercept, link.space.thresholds):
                for variable in () if unknown is None else unknown.variables():
                    kept[canonical.columns(variable)] = True
        self._squares = conic.P.diagonal() - canonical.spread @ penalised
        self.lagrange_dual = self._lagrange_dual()
        pinned, named = np.zeros((2, m + len(conic.q)), bool)
        pinned[conic.cones.flat : m] = True
        for source in canonical.sources:
            if not (source.is_term or source.in_penalty):
                named[canonical.rows(source.lowered)] = True
        self.pinned: Mask = pinned
        """The multipliers that lie in a cone, and not in a box."""
        self._masks, self._held = (kept, pinned, named), np.zeros(len(conic.q))
        self.dual, self.steps = elimination.simplified(self.lagrange_dual, *self._masks)

    def on(self, canonical: Canonical) -> "Derivation":
        """The same for other weights of the norms, on which the steps do not depend."""
        other = copy.copy(self)
        other.canonical = canonical
        return other

    @property
    def admits_zero(self) -> bool:
        """Whether z = 0 is feasible, gives w = 0 and has the value `constant`."""
        dual, zero = self.dual, np.zeros(len(self.dual.p))
        if dual.r.any() or dual.c.any() or (dual.lo > 0).any() or (dual.hi < 0).any():
            return False
        return not any(cost.costs(zero).any() for cost in dual.smooth)

    def fixed(self, variables: Indices, equalities: Indices, values: Floats) -> "Derivation":
        """What is left with values for these variables, or for these equalities' multipliers."""
        dual, other = self.dual, copy.copy(self)
        t, prices = np.zeros(len(dual.p)), np.zeros(len(dual.r))
        t[variables], prices[equalities] = np.split(values, [len(variables)])
        rest = np.delete(np.arange(len(t)), variables)
        stay = np.delete(np.arange(len(prices)), equalities)
        other._held = self._held.copy()
        other._held[dual.column] = prices
        priced = replace(
            dual,
            p=dual.p + prices @ dual.B,
            constant=dual.constant + float(prices @ dual.r),
            B=dual.B[stay],
            r=dual.r[stay],
            column=dual.column[stay],
        )
        M = substitutions.mapping(rest, np.arange(len(rest)), ones := np.ones(len(rest)), dual)
        step = Substitution(priced, M, t, rest, ones, 0 * ones)
        left = substitutions.substituted(
            priced, step, *(v[rest] for v in (dual.lo, dual.hi, priced.p, dual.d))
        )
        other.dual, steps = elimination.simplified(left, *self._masks)
        other.steps = [*self.steps, step, *steps]
        return other

    def _lagrange_dual(self) -> Dual:
        canonical, conic = self.canonical, self.canonical.conic
        m, squared = len(conic.b), np.flatnonzero(self._squares > 0)
        A = -conic.A.T
        if squared.size:
            units = sparse.eye_array(len(conic.q), format="csc")[:, squared]
            A = sparse.hstack([A, -units.tocsr()], format="csr")
        own = ~canonical.linked
        own[canonical.loss_columns] = False
        columns = np.flatnonzero(own)
        B, r, n = A[columns], conic.q[columns], A.shape[1]
        matters = (np.diff(B.indptr) > 0) | (r != 0)
        lo, hi = np.full(n, -np.inf), np.full(n, np.inf)
        lo[canonical.loss_rows] = hi[canonical.loss_rows] = 0.0
        for cost in canonical.smooth:
            lo[cost.places], hi[cost.places] = (cost.weight * end for end in cost.loss.slopes)
        lo[conic.cones.zero : conic.cones.flat] = 0.0
        return Dual(
            lo=lo,
            hi=hi,
            p=np.append(conic.b, np.zeros(len(squared))),
            d=np.append(np.zeros(m), 1 / self._squares[squared]),
            atoms=product(canonical.spread.T.tocsr(), A).T.tocsr(),
            c=-conic.q @ canonical.spread + 0.0,
            B=B if matters.all() else B[matters],
            r=r[matters],
            constant=conic.offset,
            origin=np.append(np.arange(m), m + squared),
            column=columns[matters],
            smooth=canonical.smooth,
        )

    def lower(self, point: Point, further: tuple[Substitution, ...] = ()) -> Floats:
        """The dual's variables at a solver's answer, before they are clipped to their box."""
        z = np.append(point.z, (self._squares * point.x)[self._squares > 0])
        for step in (*self.steps, *further):
            z = step.lower(np.clip(z, step.before.lo, step.before.hi))
        return z

    def unchanged(self) -> Indices:
        """For each variable of `dual`, the original multiplier that it equals, or −1 if none."""
        j, same = np.arange(len(self.dual.p)), np.ones(len(self.dual.p), bool)
        for step in reversed(self.steps):
            same &= (step.scale[j] == 1) & (step.start[j] == 0)
            j = step.source[j]
        return np.where(same, j, -1)

    def lift(self, z: Floats, further: tuple[Substitution, ...] = ()) -> Floats:
        """The multiplier of every row of the primal."""
        for step in reversed((*self.steps, *further)):
            z = step.lift(z)
        return z[: len(self.canonical.conic.b)]

    def primal(self, coordinates: Floats, columns: Indices, values: Floats, z: Floats) -> Floats:
        """The best x, given the functions and the variables whose equalities are still there."""
        x = self.canonical.spread @ coordinates + self._held
        x[columns] = values
        for step in reversed(self.steps):
            z = step.lift(z) if self.dual.smooth else z
            step.recover(coordinates, x, z)
        return self.canonical.with_arguments(np.asarray(x))


def roles(dual: Dual, link: Link, z: Floats, coordinates: Floats, x: Floats) -> tuple[Mask, Floats]:
    """For each row: whether its multipliers are at their bounds, and its slack."""
    narrow, outward = np.diff(dual.atoms.indptr) <= 2, dual.residuals(coordinates, x)
    inside = (dual.lo + _AT_BOUND * np.abs(z) < z) & (z < dual.hi - _AT_BOUND * np.abs(z))
    limit = np.where(outward > 0, dual.hi, dual.lo)
    paid = (np.sign(limit) * outward > 0) & (np.isfinite(limit) | (dual.d > 0))
    each = inside & (z != 0), ~inside & (z != 0), paid * np.abs(outward)
    sizes = absolute(dual.atoms)
    free, capped, slack = (link.split((narrow * v) @ sizes)[0].sum(axis=1) for v in each)
    return (capped > 0) & (free == 0), slack
