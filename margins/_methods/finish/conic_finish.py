"""The finish of an edited problem: Newton's method on the constraints that are active.

Neither OSQP nor an interior-point method gives exact zeros. Here a constraint is active where its
multiplier is larger than its room, each in its own units. The active ones are held as equalities,
the others get a multiplier of exactly 0, and the KKT system is solved. That is repeated until the
choice settles. The certificate judges the result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats
from margins._base.threads import interruptibly
from margins._certificate.conic import Conic, Point

_ROUNDS = 12
_SHIFT = 1e-9  # makes a degenerate system solvable; refinement then removes its effect
_REFINEMENTS = 12
_NOISE = 1e-14  # of a unit: what Newton's method leaves in place of 0
_SETTLED = 1e-13


def finish(conic: Conic, start: Point, expired: Callable[[], bool]) -> tuple[Point, int] | None:
    """The exact optimum near an accurate answer, and the rounds taken. None if it is not found."""
    if conic.cones.exotic:
        return None
    units = conic.units(start)
    scaled = conic.in_units(units)
    x, z = start.x / units.columns, start.z * units.rows / units.cost
    first, last = None, np.inf
    for rounds in range(_ROUNDS + 1):
        residual = _residual(scaled, Point(x, z))
        first = residual if first is None else first
        if rounds and (residual <= _NOISE or last / 2 < residual <= 1e3 * _SETTLED):
            break
        if rounds == _ROUNDS or expired() or not residual <= 1e6 * first + 1e3:
            return None
        last = residual
        try:
            x, z = _newton(scaled, Point(x, z))
        except (RuntimeError, MemoryError):  # SuperLU met a pivot of exactly 0, or has no room
            return None
    x, z = (np.where(np.abs(v) > _NOISE, v, 0.0) for v in (x, z))
    z = conic.cones.enter(z * units.cost / units.rows, dual=True)
    return Point(_within_bounds(conic, x * units.columns, units.rows), z), rounds


def without_idle_multipliers(conic: Conic, point: Point) -> Point:
    """Where Newton's method cannot serve, only put the inactive inequalities' multipliers at 0."""
    units, cones = conic.units(point), conic.cones
    idle = point.z * units.rows / units.cost < 1e-3 * (conic.b - conic.A @ point.x) / units.rows
    idle[: cones.zero] = idle[cones.flat :] = False
    return Point(point.x, np.where(idle, 0.0, point.z))


def _residual(conic: Conic, point: Point) -> float:
    """The largest error in any KKT condition."""
    cones, (x, z), s = conic.cones, point, conic.b - conic.A @ point.x
    errors = [
        conic.P @ x + conic.q + conic.A.T @ z,
        cones.enter(s, dual=False) - s,
        cones.enter(z, dual=True) - z,
        np.minimum(z, s)[cones.zero : cones.flat],
        np.add.reduceat(z * s, cones.starts[cones.flat :]) if cones.soc else np.empty(0),
    ]
    return float(np.abs(np.concatenate(errors)).max())


def _newton(conic: Conic, point: Point) -> Point:
    """Solve for x and z = Eᵀλ, with the active constraints Es = 0."""
    (x, z), s = point, conic.b - conic.A @ point.x
    E, bending = _active(conic, z, s)
    G, P = E @ conic.A, conic.P
    if bending.any():
        P = P + conic.A.T @ sparse.diags_array(bending) @ conic.A
    multipliers = (E @ z) / E.multiply(E).sum(axis=1)
    errors = np.concatenate([-(conic.P @ x + conic.q + G.T @ multipliers), E @ s])
    system = sparse.block_array([[P, G.T], [G, None]], format="csr")
    # SciPy frees a factor's memory only in the thread that made it, so the factor stays there.
    step = interruptibly(lambda _: _solve(system, errors, len(x)))
    return Point(x + step[: len(x)], E.T @ (multipliers + step[len(x) :]))


def _active(conic: Conic, z: Floats, s: Floats) -> tuple[Any, Floats]:
    """E, and the diagonal D for which AᵀDA is the curvature of the active cones.

    A second-order cone is idle, or held at its tip, s = 0, or held on its surface, where
    s₀ − u·(s₁, …) = 0 for the unit vector u along (s₁, …).
    """
    cones, pull = conic.cones, z - s
    heads, tails = cones.heads_and_tails(pull)
    radii = cones.heads_and_tails(s)[1]
    tip = (pull[heads] >= tails) | ((pull[heads] > -tails) & (radii == 0))
    surface = ~tip & (pull[heads] > -tails)
    held = np.concatenate([pull[: cones.flat] > 0, np.repeat(tip, cones.soc)])
    held[: cones.zero] = True
    E, bending = sparse.eye_array(len(s), format="csr")[np.flatnonzero(held)], np.zeros(len(s))
    if surface.any():
        lengths, firsts = cones.lengths[cones.flat :][surface], heads[surface]
        rows = cones.flat + np.flatnonzero(np.repeat(surface, cones.soc))
        normal = np.zeros(len(s))
        normal[rows] = -s[rows] / np.repeat(radii[surface], lengths)
        normal[firsts] = 1.0
        bending[rows] = np.repeat(np.maximum(z[firsts], 0.0) / radii[surface], lengths)
        bending[firsts] *= -1
        layout = normal[rows], rows, np.append(0, np.cumsum(lengths))
        E = sparse.vstack([E, sparse.csr_array(layout, shape=(len(lengths), len(s)))], "csr")
    return E, bending


def _solve(system: Any, errors: Floats, unknowns: int) -> Floats:
    """A short solution of the KKT system, which may be singular."""
    from scipy.sparse.linalg import splu

    shift = np.where(np.arange(len(errors)) < unknowns, _SHIFT, -_SHIFT)
    # The shifted system is quasi-definite, so any order of pivots will do: the sparsest go first.
    order = np.argsort(np.diff(system.indptr), kind="stable")
    shifted = sparse.csc_array((system + sparse.diags_array(shift))[order][:, order])
    factor = splu(shifted, permc_spec="NATURAL", diag_pivot_thresh=0.0)
    step, left = np.zeros(len(errors)), errors
    for _ in range(_REFINEMENTS):
        step[order] += factor.solve(left[order])
        left, before = errors - system @ step, left
        if not np.abs(left).max() < 0.9 * np.abs(before).max():
            break
    return step


def _within_bounds(conic: Conic, x: Floats, sizes: Floats) -> Floats:
    """Put an unknown exactly on a bound that it meets but for rounding, so that w ≥ 0 holds."""
    rows = sparse.csr_array(conic.A)[: conic.cones.flat]
    near = np.abs(conic.b - conic.A @ x) <= 1e3 * _SETTLED * sizes
    bounds = np.flatnonzero((np.diff(rows.indptr) == 1) & near[: conic.cones.flat])
    entries = rows.indptr[bounds]
    x[rows.indices[entries]] = conic.b[bounds] / rows.data[entries] + 0.0
    return x
