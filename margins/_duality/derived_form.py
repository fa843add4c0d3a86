"""A derived dual as a form for the solvers, and their answers judged on the user's own primal."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import (
    ROUNDOFF,
    Floats,
    Indices,
    Mask,
    absolute,
    with_entries,
    with_unit_rows,
)
from margins._base.cancellation import without_noise
from margins._base.lazy import cached_property
from margins._certificate.certificate import (
    Certificate,
    Certified,
    absolute_resolution,
    certify,
    relative_error,
    relative_gap,
)
from margins._certificate.conic import Point, violations
from margins._duality import substitutions
from margins._duality.answer import Answer, FunctionAnswer
from margins._duality.derivation import Derivation, roles
from margins._duality.substitutions import Dual, Substitution
from margins._form.form import Candidate, Form, FunctionAtoms, general_form
from margins._kernels.column_cache import ColumnCache
from margins._kernels.gram import Gram
from margins._methods import cvxpy_solvers
from margins._modelling.canonical import Link

_FEW_COPIES = 64
_SNAP = 1e-10  # of the largest entry: this near to a bound or to 0, an entry of w is put on it


@dataclass(frozen=True, eq=False)
class CertifiedAnswer(Certified):
    """With the user's own objective as the primal value: infinite if a constraint is violated."""

    answer: Answer
    form_certificate: Certificate
    doubt: float
    """What rounding and any tolerated violation could hide in the primal value."""


class DerivedForm:
    """The dual in the solvers' units: β = z/κ, with a coefficient of 1 in each group's sum.

    After the dual's own variables come copies of those that two groups share, each tied to its
    original by a row of E, and last a variable fixed at 1, whose atom is c.
    """

    def __init__(self, derivation: Derivation, tol: float) -> None:
        self.derivation, self.canonical, self._tol = derivation, derivation.canonical, tol
        self._kappa = float(self.canonical.penalties[0][0])
        dual = derivation.dual
        self._steps: tuple[Substitution, ...] = ()
        if dual.c.any():
            dual, step = substitutions.normalised(dual, *np.zeros((2, len(dual.p)), bool))
            self._steps = (step,)
        self._grouped = _disjoint(dual)
        sums = dual.B[self._grouped]
        self._flip = np.where(sums @ dual.atoms.sum(axis=1) < 0, -1.0, 1.0)
        entries = sparse.coo_array(sparse.diags_array(self._flip) @ sums)
        first = np.empty(len(dual.p), np.intp)
        first[entries.col[::-1]] = np.arange(entries.nnz)[::-1]
        own = first[entries.col] == np.arange(entries.nnz)
        single, units = np.flatnonzero(np.diff(dual.atoms.indptr) == 1), np.ones(len(dual.p))
        units[single] = dual.atoms.data[dual.atoms.indptr[single]]
        units[entries.col[own]] = entries.data[own]
        self.dual = dual
        if (units != 1).any():
            self.dual, step = substitutions.rescaled(dual, 1 / units, np.zeros(len(units)))
            self._steps += (step,)
        group = np.full(len(units), -1)
        group[entries.col[own]] = entries.row[own]
        self._shared = entries.col[~own]
        self._ratios = entries.data[~own] / units[self._shared]
        self._fixed = bool(dual.c.any()) or not len(units)
        self.form = self._form(np.concatenate([group, entries.row[~own], [-1] * self._fixed]))

    def _extended(self, values: Floats, fixed: float, ratios: Any = 0.0) -> Floats:
        copies = values[self._shared] * ratios if np.ndim(ratios) else np.zeros(len(self._shared))
        rest = np.append(copies, [fixed] * self._fixed)
        return np.append(values, rest) if len(rest) else values

    def _form(self, group: Indices) -> Form:
        dual, kappa, n, k = self.dual, self._kappa, len(self.dual.p), len(self._shared)
        atoms = dual.atoms
        if k or self._fixed:
            last = [sparse.csr_array(dual.c[None] / kappa)] * self._fixed
            atoms = sparse.vstack([atoms, sparse.csr_array((k, len(dual.c))), *last], "csr")
        atoms = with_entries(atoms, np.where(np.abs(atoms.data - 1) <= 8 * ROUNDOFF, 1, atoms.data))
        parts = []
        for link, penalties in zip(self.canonical.links, self.canonical.penalties, strict=True):
            points, entries = link.split(np.arange(len(dual.c)))
            used = np.flatnonzero(link.split(self.canonical.mentioned)[1].any(axis=1))
            gram = _with_unit_vectors(link.gram, used)
            for output, penalty in enumerate(penalties):
                columns = np.append(points[:, output], entries[used, output])
                parts.append(FunctionAtoms(gram, atoms[:, columns] * math.sqrt(kappa / penalty)))
        rest = dual.B[~self._grouped]
        rest.resize((rest.shape[0], len(group)))
        places = np.tile(np.arange(k), 2), np.append(self._shared, n + np.arange(k))
        ties = sparse.csr_array((np.append(self._ratios, -np.ones(k)), places), (k, len(group)))
        ends = [self._extended(end / kappa, 1.0, self._ratios) for end in (dual.lo, dual.hi)]
        form = general_form(
            parts,
            self._extended(dual.p, 0.0),
            np.minimum(*ends),
            np.maximum(*ends),
            diagonal=self._extended(dual.d * kappa, 0.0),
            smooth=[
                replace(c, weight=c.weight / kappa, scale=c.scale * kappa) for c in dual.smooth
            ],
            group=group,
            sums=self._flip * dual.r[self._grouped] / kappa + 0.0,
            E=sparse.vstack([rest, ties]),
            e=np.append(dual.r[~self._grouped] / kappa, np.zeros(k)),
            constant=dual.constant,
        )
        return replace(form, scale=kappa)

    def candidate(self, point: Point) -> Candidate:
        """A point of the conic program, in the form's variables."""
        form, z = self.form, self.derivation.lower(point, self._steps)
        beta = self._extended(z / self._kappa, 1.0, self._ratios)
        near = 1e-12 * np.abs(beta).max()
        for end in (form.lo, form.hi):
            beta = np.where(np.abs(beta - end) <= near, end, beta)
        x, columns = point.x, self.dual.column
        intercepts = self._flip * x[columns[self._grouped]]
        copies = form.group[len(z) : len(z) + len(self._shared)]
        prices = np.append(x[columns[~self._grouped]], intercepts[copies])  # no pull on a copy
        w = None
        if form.gram.linear:
            own = self.canonical.coordinates(x)
            pairs = zip(self.canonical.links, self.canonical.penalties, strict=True)
            each = (link.split(own)[1] * np.sqrt(k / self._kappa) for link, k in pairs)
            w = np.concatenate([part.T.ravel() for part in each])
        return Candidate(form.feasible(beta), w, prices=prices)

    def multipliers(self, candidate: Candidate) -> Floats:
        """The candidate in the variables of the derivation's dual."""
        z = self._kappa * candidate.beta[: len(self.dual.p)]
        for step in reversed(self._steps):
            z = step.lift(z)
        return z

    def point(
        self, inner: Certified, cache: ColumnCache | None
    ) -> tuple[Point, list[FunctionAnswer]]:
        """The form's answer as a point of the conic program, with its functions."""
        dual, z = self.dual, self._kappa * inner.candidate.beta[: len(self.dual.p)]
        fits = self._fits(z, inner, cache)
        prices = np.empty(len(dual.r))
        prices[self._grouped] = self._flip * inner.multipliers
        prices[~self._grouped] = inner.prices[: np.count_nonzero(~self._grouped)]
        coordinates = np.concatenate([fit.coordinates for fit in fits])
        x = self.derivation.primal(
            coordinates, dual.column, prices, self.multipliers(inner.candidate)
        )
        return Point(x, self.derivation.lift(z, self._steps)), fits

    def judge(self, candidate: Candidate, cache: ColumnCache | None) -> CertifiedAnswer:
        """The form gives the dual value. The primal value is the user's expression at the model."""
        return self.judged(certify(self.form.using(cache), candidate), cache)

    def judged(self, inner: Certified, cache: ColumnCache | None) -> CertifiedAnswer:
        """The same for a candidate that has the form's certificate already."""
        form, dual, canonical = self.form, self.dual, self.canonical
        z = self._kappa * inner.candidate.beta[: len(dual.p)]
        point, fits = self.point(inner, cache)
        x, coordinates = point.x, np.concatenate([fit.coordinates for fit in fits])
        with cvxpy_solvers.LOCK:
            primal, values, multipliers, fits = Answer.read(canonical, point, fits)
        outside, holds = violations(canonical.conic, point, self._tol)
        old = inner.certificate
        # A violated constraint buys a lower objective, at the price of its multiplier.
        doubt = float(np.abs(point.z) @ outside) + 4 * ROUNDOFF * abs(dual.constant)
        certificate = replace(
            old,
            primal=primal,
            gap=relative_gap(primal, old.dual),
            resolution=old.resolution + relative_error(doubt, primal, old.dual),
            primal_feasibility=float(outside.max(initial=0.0)),
        )
        if not form.gram.definiteness.psd:  # ‖w‖² may be negative, which no w can show
            certificate = old
        holds &= math.isfinite(primal) and canonical.within_domains(x)
        unbounded = certificate if holds else replace(certificate, dual=math.nan, gap=math.nan)
        rows, state = (
            roles(dual, canonical.links[0], z, coordinates, x),
            (inner.candidate.beta, form.capacity),
        )
        curvature = float(canonical.penalties[0].min())
        answer = Answer(
            canonical, unbounded, values, multipliers, fits, point, *rows, *state, curvature
        )
        if not holds:
            certificate = replace(certificate, primal=math.inf, gap=math.inf)
        parts = {**vars(inner), "certificate": certificate, "form_certificate": old}
        return CertifiedAnswer(**parts, answer=answer, doubt=doubt + absolute_resolution(old))

    def _fits(self, z: Floats, inner: Certified, cache: ColumnCache | None) -> list[FunctionAnswer]:
        dual, form, fits, taken = self.dual, self.form, [], 0
        sizes = np.abs(dual.c) + np.abs(z) @ absolute(dual.atoms)
        dual_coefficients = inner.stretch * without_noise(dual.c + z @ dual.atoms, sizes)
        for link, penalty in zip(self.canonical.links, self.canonical.penalties, strict=True):
            coefficients, direct = (part / penalty for part in link.split(dual_coefficients))
            if not link.space.linear:
                scores = None
                if form.gram is link.gram and np.bincount(form.rows, minlength=link.gram.n).all():
                    scores = np.empty_like(coefficients)  # the certificate has just computed them
                    scores[form.rows, 0] = inner.stretch * np.asarray(inner.candidate.scores)
                fits.append(FunctionAnswer.of_kernel(link, coefficients, scores, cache))
                continue
            if inner.candidate.w is None or self.canonical.penalty:
                w = implied = link.gram.X.T @ coefficients + direct
            if inner.candidate.w is not None:
                own = inner.candidate.w[taken : (taken := taken + direct.size)]
                w = own.reshape(link.outputs, -1).T * inner.stretch * np.sqrt(self._kappa / penalty)
                implied = implied if self.canonical.penalty else w
            w = self._within_bounds(link, w)
            fits.append(FunctionAnswer.of_linear(link, coefficients, w, implied))
        return fits

    @cached_property
    def _bounds(self) -> Floats:
        """The lower and the upper bound that the primal puts on each coordinate alone."""
        canonical, conic = self.canonical, self.canonical.conic
        A, bounds = sparse.csr_array(conic.A), np.full((2, len(self.dual.c)), np.inf)
        rows = np.flatnonzero(np.diff(A.indptr) == 1)
        rows = rows[canonical.linked[A.indices[A.indptr[rows]]]]
        at, a = canonical.coordinate[A.indices[A.indptr[rows]]], A.data[A.indptr[rows]]
        for bound, side in zip(bounds, (-1, 1), strict=True):
            there = (side * a > 0) | (rows < conic.cones.zero)
            np.minimum.at(bound, at[there], side * conic.b[rows[there]] / a[there])
        return np.asarray(bounds * [[-1], [1]])

    def _within_bounds(self, link: Link, w: Floats) -> Floats:
        """So that w ≥ 0 holds exactly, and ‖w‖₁ leaves exact zeros."""
        if not (mentioned := link.split(self.canonical.mentioned)[1]).any():
            return w
        (lo, hi), near = (link.split(end)[1] for end in self._bounds), _SNAP * np.abs(w).max()
        for end in (0.0, lo, hi):
            w = np.where(mentioned & (np.abs(w - end) <= near), end, w)
        return np.asarray(np.clip(w, lo, hi) + 0.0)


def _with_unit_vectors(gram: Gram, entries: Indices) -> Gram:
    """An entry of a linear w is its score at a unit vector, which is thus one more point."""
    if not entries.size:
        return gram
    return Gram(
        gram.kernel, with_unit_rows(gram.X, np.arange(gram.n), entries), free_intercept=False
    )


def _disjoint(dual: Dual) -> Mask:
    """Equalities to serve as groups: the small ones first, so that few are left for E.

    A variable with no atom may lie in two of them, as it can be copied.
    """
    if len(sizes := np.diff(dual.B.indptr)) <= 1:
        return np.asarray(sizes > 0)
    entries = sparse.coo_array(dual.B)
    copied = (np.diff(dual.atoms.indptr) == 0) & (
        np.bincount(entries.col, minlength=len(dual.p)) == 2
    )
    copied &= copied.sum() <= max(_FEW_COPIES, len(copied) / 50)  # each needs a row of E
    rows, columns = (part[~copied[entries.col]] for part in (entries.row, entries.col))
    priority = sizes + np.random.default_rng(0).random(len(sizes))
    chosen, waiting = np.zeros(len(sizes), bool), sizes > 0
    while waiting.any():
        best, taken = np.full(len(dual.p), np.inf), np.zeros(len(dual.p), bool)
        np.minimum.at(best, columns, np.where(waiting, priority, np.inf)[rows])
        chosen |= waiting & (np.bincount(rows, best[columns] < priority[rows], len(sizes)) == 0)
        taken[columns[chosen[rows]]] = True
        waiting &= ~chosen & (np.bincount(rows, taken[columns], len(sizes)) == 0)
    return chosen
