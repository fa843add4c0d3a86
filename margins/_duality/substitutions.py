"""A dual as arrays, and substitutions of its variables that keep both optima recoverable."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask, absolute, with_entries
from margins._base.cancellation import NOISE, product, without_noise
from margins._base.threads import parallel_map, spans
from margins._duality.knapsack import Knapsacks
from margins._form.smooth import SmoothCost, quadratic_model

MOST_MEMBERS = 6
"""Of an equality that a rule tries to remove."""
LEAST_LINKS = 100
"""A variable in so many equalities is a linking variable, which `multiplier_search` fixes."""

_AT_ONCE = 2**14  # equalities, whose arrays then stay in the cache


@dataclass(frozen=True, eq=False)
class Dual:
    """maximise    constant − ½‖c + Σⱼ zⱼaⱼ‖²/κ − ½ Σⱼ dⱼzⱼ² − pᵀz
    subject to  lo ≤ z ≤ hi,   Bz = r

    The atoms aⱼ and c are over the functions' coordinates. Equality k belongs to the primal
    variable `column[k]`, which is its multiplier.
    """

    lo: Floats
    hi: Floats
    p: Floats
    d: Floats
    atoms: Any
    c: Floats
    B: Any
    r: Floats
    constant: float
    origin: Indices
    """For each variable, the multiplier of the Lagrange dual that it comes from."""
    column: Indices
    smooth: tuple[SmoothCost, ...] = ()
    """The costs of smooth losses' multipliers, which are subtracted too."""

    @property
    def is_smooth(self) -> Mask:
        """The variables that have such a cost."""
        found = np.zeros(len(self.p), bool)
        for cost in self.smooth:
            found[cost.places] = True
        return found

    def residuals(self, coordinates: Floats, x: Floats) -> Floats:
        """By how much each variable's primal constraint is violated."""
        return np.asarray(-self.p - self.atoms @ coordinates - x[self.column] @ self.B)


class Members(NamedTuple):
    """The variables of some equalities: a column for each, padded with −1 of weight 1."""

    equalities: Indices
    variables: Indices
    weights: Floats

    def knapsacks(self, dual: Dual, residuals: Floats, among: Any = True) -> Knapsacks:
        """The knapsack problems in the terms y = weight·z."""
        there, j, a = (self.variables >= 0) & among, self.variables, self.weights
        ends = a * dual.lo[j], a * dual.hi[j]
        parts = residuals[j] / a, dual.d[j] / a**2, np.minimum(*ends), np.maximum(*ends)
        padded = parts if there.all() else (np.where(there, part, 0.0) for part in parts)
        return Knapsacks(*padded)

    def only(self, chosen: Mask | slice) -> "Members":
        if not isinstance(chosen, slice) and chosen.all():
            return self
        return Members(self.equalities[chosen], self.variables[:, chosen], self.weights[:, chosen])


@dataclass(frozen=True, eq=False)
class Substitution:
    """The change z = Mz′ + t. Variable j of z′ stands for `scale[j]` times the old `source[j]`."""

    before: Dual
    M: Any
    t: Floats
    source: Indices
    scale: Floats
    start: Floats
    """The old variable's value where the new one is 0."""
    removed: Members | None = None
    complete: Callable[[Floats], None] | None = None
    """Fills in those old variables that are no linear function of the new ones."""
    shorten: Callable[[Floats], Floats] | None = None
    """Gives the new variables, where they are no multiples of old ones."""

    def lift(self, z: Floats) -> Floats:
        """The old variables."""
        old = np.asarray(self.M @ z + self.t)
        if self.complete:
            self.complete(old)
        return old

    def lower(self, z: Floats) -> Floats:
        """The new variables, before they are clipped to their box."""
        return self.shorten(z) if self.shorten else (z[self.source] - self.start) / self.scale

    def recover(self, coordinates: Floats, x: Floats, z: Floats) -> None:
        """Give the primal variables of the removed equalities their best values. They hold 0.

        A smooth cost counts by its expansion at z, which has the old variables.
        """
        if self.removed is not None:
            dual, removed = self.before, self.removed
            if dual.smooth:
                p, d = quadratic_model(dual.smooth, z, dual.p, dual.d)
                dual = replace(dual, p=p, d=d)
            residuals = dual.residuals(coordinates, x)

            def settle(span: slice) -> None:
                rows = removed.equalities[span]
                knapsacks = removed.only(span).knapsacks(dual, residuals)
                x[dual.column[rows]] = knapsacks.multiplier(dual.r[rows])

            parallel_map(settle, spans(len(removed.equalities), _AT_ONCE))


def rescaled(dual: Dual, scale: Floats, start: Floats) -> tuple[Dual, Substitution]:
    """The same dual in z′, where z = scale·z′ + start."""
    source, B, atoms = np.arange(len(scale)), dual.B, dual.atoms
    step = Substitution(dual, mapping(None, source, scale, dual), start, source, scale, start)
    B = with_entries(B, B.data * scale[B.indices])
    atoms = with_entries(atoms, atoms.data * np.repeat(scale, np.diff(atoms.indptr)))
    ends = [(end - start) / scale + 0.0 for end in (dual.lo, dual.hi)]
    lo, hi, p = np.minimum(*ends), np.maximum(*ends), (dual.p + dual.d * start) * scale + 0.0
    rest = _moved(dual, step, start)
    return Dual(lo, hi, p, dual.d * scale**2, atoms, B=B, origin=dual.origin, **rest), step


def _moved(dual: Dual, step: Substitution, zero: Floats, stay: Any = slice(None)) -> dict[str, Any]:
    """What a step's shift changes, and the smooth costs. `zero` has the old z at z′ = 0."""
    c, r, t = dual.c, dual.r, step.t
    smooth = tuple(cost.substituted(step.source, step.scale, step.start) for cost in dual.smooth)
    if t.any():
        c = without_noise(c + t @ dual.atoms, np.abs(c))
        r = without_noise(r - dual.B @ t, np.abs(r) + absolute(dual.B) @ np.abs(t))
    constant = dual.constant - float(zero @ dual.p + (zero * dual.d) @ zero / 2)
    return {
        "c": c,
        "r": r[stay],
        "constant": constant,
        "column": dual.column[stay],
        "smooth": smooth,
    }


def mapping(old: Indices | None, new: Indices, values: Floats, dual: Dual) -> Any:
    """A step's M, from its entries. Without `old`, they are one for each old variable in turn."""
    shape, places = (len(dual.p), new.max(initial=-1) + 1), new.astype(np.int32)
    if old is None:
        return sparse.csr_array((values, places, np.arange(len(new) + 1, dtype=np.int32)), shape)
    return sparse.csr_array((values, (old.astype(np.int32), places)), shape)


def substituted(
    dual: Dual, step: Substitution, lo: Floats, hi: Floats, p: Floats, d: Floats
) -> Dual:
    """The dual after the step, given the box and the costs of the new variables."""
    stay = np.ones(len(dual.r), bool)
    stay[[] if step.removed is None else step.removed.equalities] = False
    atoms, B = product(sparse.csr_array(step.M.T), dual.atoms), product(dual.B[stay], step.M)
    moved = _moved(dual, step, step.lift(np.zeros(len(p))), stay)
    return Dual(lo + 0.0, hi + 0.0, p, d, atoms, B=B, origin=dual.origin[step.source], **moved)


def substituted_linearly(dual: Dual, step: Substitution) -> tuple[Dual, Substitution]:
    """Take a step in which each old variable follows one new variable."""
    M, t = step.M, step.t
    ends = [(end - t) / M.data for end in (dual.lo, dual.hi)]
    lo, hi = np.full(M.shape[1], -np.inf), np.full(M.shape[1], np.inf)
    np.maximum.at(lo, M.indices, np.minimum(*ends))
    np.minimum.at(hi, M.indices, np.maximum(*ends))
    slopes = dual.p + dual.d * t
    p = without_noise(slopes @ M, np.abs(slopes) @ absolute(M))
    d = dual.d @ M.power(2) if dual.d.any() else np.zeros(len(p))
    return substituted(dual, step, lo, np.maximum(lo, hi), p, d), step


def members_of(dual: Dual, chosen: Mask) -> Members:
    rows, B = np.flatnonzero(chosen), dual.B
    counts = np.diff(B.indptr)[rows]
    place = np.arange(counts.max())[:, None]
    there, entries = place < counts, np.minimum(B.indptr[rows] + place, B.nnz - 1)
    return Members(
        rows, np.where(there, B.indices[entries], -1), np.where(there, B.data[entries], 1.0)
    )


def disjoint(members: Members, size: int) -> Mask:
    """Equalities that share no variable. Random priorities keep the rounds few."""
    used = np.zeros(size + 1, bool)
    used[members.variables] = True
    if np.count_nonzero(used[:-1]) == np.count_nonzero(members.variables >= 0):
        return np.ones(len(members.equalities), bool)
    priority = np.random.default_rng(0).permutation(len(members.equalities))
    j, best = members.variables, np.full(size + 1, len(priority))
    for row in j:
        np.minimum.at(best, row, priority)
    return np.asarray(((best[j] == priority) | (j < 0)).all(axis=0))


def coupling(dual: Dual) -> Floats:
    """For each variable: 2 or more if it is in w, else 1 if in several equalities, else 0."""
    shared = np.bincount(dual.B.indices, minlength=len(dual.p)) > 1
    return np.asarray(2.0 * (np.diff(dual.atoms.indptr) > 0) + shared + 4.0 * dual.is_smooth)


def normalised(dual: Dual, pinned: Mask, preferred: Mask) -> tuple[Dual, Substitution]:
    """Scale each atom that is a single point to unit length, and shift one to take in its c."""
    able = (np.diff(dual.atoms.indptr) == 1) & ~pinned
    single = np.append(np.flatnonzero(able & preferred), np.flatnonzero(able & ~preferred))
    point, size = (
        part[dual.atoms.indptr[single]] for part in (dual.atoms.indices, dual.atoms.data)
    )
    scale, start = np.ones(len(dual.p)), np.zeros(len(dual.p))
    scale[single] = 1 / np.abs(size)
    first = np.full(len(dual.c), -1)
    first[point[::-1]] = np.arange(len(single))[::-1]
    first = first[first >= 0]
    start[single[first]] = -dual.c[point[first]] / size[first]
    return rescaled(dual, scale, start)


def effects(dual: Dual, members: Members) -> list[Any]:
    """For each member, what a unit of its y adds to w, then to each of the other equalities."""
    every = sparse.hstack([dual.atoms, dual.B.T], format="csr")
    units = (members.variables >= 0) / members.weights
    rows = [sparse.diags_array(a) @ every[j] for j, a in zip(members.variables, units, strict=True)]
    for row in rows:
        own = np.repeat(dual.atoms.shape[1] + members.equalities, np.diff(row.indptr))
        row.data[row.indices == own] = 0.0
    return rows


def multiples(rows: Any, of: Any) -> Floats:
    """The number that each row of `of` must be multiplied by to give that of `rows`, or NaN."""
    squares = of.power(2).sum(axis=1)
    factor = rows.multiply(of).sum(axis=1) / np.where(squares > 0, squares, np.inf)
    left = abs(sparse.diags_array(factor) @ of - rows).sum(axis=1)
    return np.where(left <= NOISE * abs(rows).sum(axis=1), factor, np.nan)
