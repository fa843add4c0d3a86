"""The certificate of any convex problem, from its conic form

    minimise    ½ xᵀPx + qᵀx + offset
    subject to  s = b − Ax ∈ K

For z in the dual cone, the Lagrangian L(x, z) = ½xᵀPx + qᵀx + offset − zᵀs has the gradient
r = Px + q + Aᵀz, and every feasible x + d has an objective of at least L(x, z) + rᵀd + ½dᵀPd.
Where xⱼ has a square of its own in the objective, as w has, the least value over dⱼ is exact. For
another variable the bound holds for steps as long as the variable's size, or as it takes to move
the rows by theirs. So it is reported only where r is negligible, both for such a step and against
the terms that should cancel in it.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, absolute
from margins._base.lazy import cached_property
from margins._certificate.certificate import Certificate, bounds
from margins._certificate.cones import Cones
from margins._certificate.recession import weak_directions

_LARGEST_RESIDUAL = 1e-7  # relative; a looser tol widens the gap, but never the constraints
_LARGEST_IMBALANCE = 1e-3  # of the terms in one entry of r, however small those are
_ROUNDINGS = 64  # a sum this many roundings from 0 is 0
_RAY_RESIDUAL = 1e-7  # relative; the data must move less than this for a ray to be exact
_RAY_NOISE = (0.0, 1e-10, 1e-8, 1e-6, 1e-4)  # the shares of a ray's largest entry to try dropping


class Point(NamedTuple):
    """The unknowns and the multipliers."""

    x: Floats
    z: Floats


class Units(NamedTuple):
    """The natural size of each unknown, of each row's terms, and of a term in the objective."""

    columns: Floats
    rows: Floats
    cost: float


@dataclass(frozen=True, eq=False)
class Conic:
    """The data of a conic program. P is symmetric, and both matrices are CSC arrays."""

    P: Any
    q: Floats
    offset: float
    A: Any
    b: Floats
    cones: Cones

    @cached_property
    def magnitudes(self) -> Any:
        """|A|"""
        return absolute(self.A)

    @cached_property
    def _column_sizes(self) -> Floats:
        """A typical coefficient of each unknown. A bound on it alone says nothing of its units."""
        counts = np.bincount(self.A.indices, minlength=len(self.b))
        weights = np.where(counts > 1, counts, 1e-30)
        sizes = self.magnitudes.T @ weights
        totals = (self.A != 0).T @ weights
        return np.asarray(np.divide(sizes, totals, out=np.ones(len(sizes)), where=sizes > 0))

    @property
    def origin(self) -> Point:
        return Point(np.zeros(len(self.q)), np.zeros(len(self.b)))

    def value(self, x: Floats) -> float:
        """The objective."""
        return float(x @ (self.P @ x / 2 + self.q)) + self.offset

    def gradient(self, point: Point) -> tuple[Floats, Floats]:
        """r, and the sum of the sizes of its terms."""
        x, z = point
        terms = abs(self.P) @ np.abs(x) + np.abs(self.q) + self.magnitudes.T @ np.abs(z)
        return self.P @ x + self.q + self.A.T @ z, terms

    def units(self, point: Point) -> Units:
        """Sizes near this point. They follow the data's scale, so that no tolerance is absolute."""
        x, z = np.abs(point.x), np.abs(point.z)
        work = float(z @ (self.magnitudes @ x + np.abs(self.b)))
        typical = work / float(z.sum()) if work else 1.0
        columns = np.maximum(x, typical / self._column_sizes)
        rows = self.cones.largest(self.magnitudes @ columns + np.abs(self.b))
        rows[rows == 0] = 1.0
        terms = z * rows if work else (self.P.diagonal() * columns + np.abs(self.q)) * columns
        return Units(columns, rows, float(terms.max(initial=0.0)) or 1.0)

    def in_units(self, units: Units) -> "Conic":
        """The same program in x/columns, with rows and objective divided by their units."""
        return Conic(
            _scaled(self.P, units.columns / units.cost, units.columns),
            self.q * units.columns / units.cost,
            self.offset / units.cost,
            _scaled(self.A, 1 / units.rows, units.columns),
            self.b / units.rows,
            self.cones,
        )


def _scaled(matrix: Any, rows: Floats, columns: Floats) -> Any:
    """diag(rows) · matrix · diag(columns)."""
    scaled = sparse.csc_array(matrix, copy=True)
    scaled.data = scaled.data * rows[scaled.indices] * np.repeat(columns, np.diff(scaled.indptr))
    return scaled


@np.errstate(over="ignore", invalid="ignore")  # a point that ran off gets no bound
def certify(conic: Conic, point: Point, tol: float, primal: float) -> Certificate:
    """Recompute the bounds and the residuals. With a large residual there is no bound: NaN.

    `primal` is the objective as the user wrote it, at the returned model.
    """
    x, z = point.x, conic.cones.enter(point.z, dual=True)
    units, s = conic.units(Point(x, z)), conic.b - conic.A @ x
    outside, feasible = violations(conic, Point(x, z), tol)
    r, terms = conic.gradient(Point(x, z))
    unexplained = np.maximum(np.abs(r) - _ROUNDINGS * ROUNDOFF * terms, 0.0)
    separate = (np.diff(conic.P.indptr) == 1) & (conic.P.diagonal() > 0)
    curved = float(np.square(unexplained[separate]) @ (0.5 / conic.P.diagonal()[separate]))
    drift = float(unexplained[~separate] @ units.columns[~separate])

    scaled = conic.in_units(units)
    columns, steps = weak_directions(scaled.A, scaled.b, ~separate)
    drift += float(np.abs((r * units.columns)[columns] @ steps).sum())
    lower = conic.value(x) - float(z @ s) - curved - drift
    size, limit = max(abs(primal), abs(lower)), min(tol, _LARGEST_RESIDUAL)
    # A violated constraint buys a lower objective, at the price of its multiplier.
    doubt = float(np.abs(z) @ outside + ROUNDOFF * (terms @ np.abs(x) + abs(conic.offset)))
    # A tiny force that nothing opposes can move a variable far beyond its present size.
    binding = np.abs(z) * units.rows > limit * units.cost
    pushed = ~separate & ((conic.q != 0) | (conic.magnitudes.T @ binding > 0))
    free_intercept = (unexplained <= _LARGEST_IMBALANCE * terms)[pushed].all()
    steady = free_intercept and drift <= limit * max(size, units.cost)
    if not (feasible and steady and math.isfinite(primal)):
        lower = math.nan
    products = np.add.reduceat(z * s, conic.cones.starts) if len(s) else s
    return Certificate(
        **bounds(primal, lower, doubt if math.isfinite(primal) else 0.0),
        primal_feasibility=float(outside.max(initial=0.0)),
        dual_feasibility=float(np.abs(z - point.z).max(initial=0.0)),
        balance=float(np.abs(r[~separate]).max(initial=0.0)),
        stationarity=float(np.linalg.norm(r)),
        complementary_slackness=float(np.abs(products).max(initial=0.0)),
    )


def violations(conic: Conic, point: Point, tol: float) -> tuple[Floats, bool]:
    """How far each row lies outside its cone, and whether that is negligible for all of them."""
    s = conic.b - conic.A @ point.x
    outside = np.abs(conic.cones.enter(s, dual=False) - s)
    scaled = outside / min(tol, _LARGEST_RESIDUAL)
    plainly = (scaled <= conic.magnitudes @ np.abs(point.x) + np.abs(conic.b)).all()
    return outside, bool(plainly or (scaled <= conic.units(point).rows).all())


def conflict(conic: Conic, z: Floats) -> Floats | None:
    """The proof that no x is feasible, if z is near one: z in the dual cone, Aᵀz = 0, bᵀz < 0."""
    sizes = np.abs(z) * conic.units(conic.origin).rows
    for share in reversed(_RAY_NOISE):
        ray = conic.cones.enter(np.where(sizes > share * sizes.max(initial=0), z, 0.0), dual=True)
        cancels = np.abs(conic.A.T @ ray) <= _RAY_RESIDUAL * (conic.magnitudes.T @ np.abs(ray))
        if cancels.all() and conic.b @ ray < -_RAY_RESIDUAL * (np.abs(conic.b) @ np.abs(ray)):
            return ray
    return None


def descent(conic: Conic, x: Floats) -> Floats | None:
    """The proof that the objective has no floor, if x is near one: Pd = 0, −Ad ∈ K, qᵀd < 0."""
    sizes = np.abs(x) / conic.units(conic.origin).columns
    for share in reversed(_RAY_NOISE):
        ray = np.where(sizes > share * sizes.max(), x, 0.0)
        s, allowed = -(conic.A @ ray), _RAY_RESIDUAL * np.abs(ray)
        outside = np.abs(conic.cones.enter(s, dual=False) - s)
        if (
            (outside <= conic.cones.largest(conic.magnitudes @ allowed)).all()
            and (np.abs(conic.P @ ray) <= abs(conic.P) @ allowed).all()
            and conic.q @ ray < -np.abs(conic.q) @ allowed
        ):
            return ray
    return None
