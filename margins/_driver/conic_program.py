"""Solving a primal as a conic program, with each function written out in its features.

Every solver, the finish and the certificate work on the same arrays, so that the multipliers of
CVXPY's own auxiliary constraints are at hand too.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, stored
from margins._base.cancellation import without_noise
from margins._base.errors import InputError
from margins._certificate import conic as conic_certificate
from margins._certificate.conic import Conic, Point
from margins._certificate.recession import endless_descent
from margins._driver.loop import Choice, Outcome, Stage, State
from margins._driver.run import Run
from margins._duality import diagnosis
from margins._duality.answer import Answer, FunctionAnswer
from margins._methods import cvxpy_solvers
from margins._methods.finish import conic_finish
from margins._modelling.canonical import Canonical, Link
from margins._modelling.features import MOST_KERNEL_ROWS

MOST_ENTRIES = 30_000_000
"""Of X, for a problem that must be solved whole: CVXPY and Clarabel need some 10 GB."""

_OSQP_ENTRIES = 300_000  # on more, a short run of OSQP is too rough for the finish to start from
_SAME = 1e-9  # relative; a sum over the multipliers' points that is this near to w stands for it


def entries(canonical: Canonical) -> int:
    """About how many numbers the features of the points that the problem speaks of take."""
    total = 0.0
    for link in canonical.links:
        gram, points = link.gram, link.split(canonical.mentioned)[0].sum()
        total += points * (stored(gram.X) / gram.n if gram.linear else link.width)
    return int(total)


def check_size(canonical: Canonical, why: str) -> None:
    """Refuse a problem that is too large to be written out."""
    rows = max((link.gram.n for link in canonical.links if not link.space.linear), default=0)
    if rows > MOST_KERNEL_ROWS or entries(canonical) > MOST_ENTRIES:
        size = f"{MOST_KERNEL_ROWS:,} rows with a kernel, and this has {rows:,}"
        size = size if rows > MOST_KERNEL_ROWS else f"{MOST_ENTRIES:,} entries of X"
        raise InputError(
            f"this problem needs a general solver that holds all of it in memory, because {why}. "
            f"Such a solver takes up to {size}. Use fewer rows. There is no limit for a problem "
            "that has only piecewise linear, squared or smooth losses in its objective, linear "
            "constraints, and a penalty or a bound on the norms of its functions."
        )


class ConicProgram:
    """The canonical program in fewer unknowns: each f(X) is replaced by its features times w."""

    def __init__(self, canonical: Canonical) -> None:
        self.canonical, conic, blocks = canonical, canonical.conic, []
        for link in canonical.links:
            features = _features(link)
            needed = np.flatnonzero(link.split(canonical.mentioned)[0].any(axis=1))
            places = np.ones(len(needed)), needed, np.arange(len(needed) + 1)
            scores = sparse.csc_array(places, (link.points, len(needed)))
            w = sparse.eye_array(link.width, format="csc")[:, _used(link)]
            blocks += [
                sparse.vstack([scores @ sparse.csr_array(features[needed]), w])
            ] * link.outputs
        own = sparse.eye_array(len(conic.q), format="csc")[:, np.flatnonzero(~canonical.linked)]
        self._columns = T = sparse.hstack(
            [canonical.spread @ sparse.block_diag(blocks), own], "csc"
        )
        P, A = sparse.csc_array(T.T @ (conic.P @ T)), sparse.csc_array(conic.A @ T)
        self.conic = Conic(P, conic.q @ T, conic.offset, A, conic.b, conic.cones)
        self.dims = canonical.compilation.dims

    @property
    def default_solver(self) -> str:
        small = self.conic.cones.polyhedral and self.conic.A.nnz <= _OSQP_ENTRIES
        return "OSQP" if small else "CLARABEL"

    def by_solver(self, state: State, solver: str, choice: Choice, why: str = "") -> Stage:
        """The solver's answer, which has no exact zeros, and then that of the finish."""
        self._require_certifiable(solver)
        run, trusted = state.run, not (choice.solver or choice.options)
        options = self._defaults(solver, choice.finish, run.settings.tol) | {
            **(choice.options or {})
        }
        report, point = cvxpy_solvers.call_conic(
            self.conic, self.dims, solver, options, run.seconds_left, trusted
        )
        label, note = cvxpy_solvers.label(solver), report.note + why
        if point is not None and not report.answered:
            self.raise_if_ray(point)
        if point is None or not report.answered:
            run.record(label, report.iterations, math.nan, math.nan, note)
            return
        self._raise_unless_attained(point, run)
        value = self.conic.value(point.x)
        yield Outcome(label, report.iterations, point, note, value, eligible=not choice.finish)
        raw = state.latest
        if (
            not run.proves(raw)
            and (ray := conic_certificate.descent(self.conic, point.x)) is not None
        ):
            raise diagnosis.unbounded(self.canonical, self._columns @ ray)
        if not choice.finish:
            return
        if finished := conic_finish.finish(self.conic, point, run.expired):
            yield Outcome("active set", finished[1], finished[0])
        elif solver == "CLARABEL":
            idle = conic_finish.without_idle_multipliers(self.conic, point)
            yield Outcome("active set", 0, idle, "only zeroed inactive constraints' multipliers")
        # While Clarabel is still to come, an answer without exact zeros must not end the solve.
        if solver == "CLARABEL" or not run.proves(raw) or run.expired():
            yield Outcome(label, 0, point, "its answer before the finish", value)

    def _require_certifiable(self, solver: str) -> None:
        cones = self.conic.cones
        able = ["CLARABEL", *["SCS"] * (not cones.psd and not cones.power)]
        able += ["OSQP"] * cones.polyhedral
        if solver not in able:
            raise InputError(
                f"margins cannot certify {solver}'s answer to this problem. Use "
                f"{' or '.join(able)}, or call .cvxpy_problem.solve yourself."
            )

    def _defaults(self, solver: str, finish: bool, tol: float) -> dict[str, Any]:
        if solver == "OSQP":
            return cvxpy_solvers.osqp_options(finish, tol, self.conic.A.nnz)
        return (
            dict(cvxpy_solvers.TIGHT)
            if solver == "CLARABEL"
            else {"eps_abs": 1e-9, "eps_rel": 1e-9}
        )

    def lifted(self, point: Point) -> Point:
        """The same point in the canonical program."""
        return Point(self._columns @ point.x, point.z)

    def certify(self, point: Point, tol: float) -> Answer:
        """The answer at this point, with the conic certificate."""
        canonical, conic = self.canonical, self.canonical.conic
        whole = self.lifted(point)
        sizes = (np.abs(conic.q) + np.abs(point.z) @ conic.magnitudes) @ canonical.spread
        dual_coefficients = without_noise(-(conic.q + point.z @ conic.A) @ canonical.spread, sizes)
        fits, errors, coordinates = [], [], canonical.coordinates(whole.x)
        for link, penalty in zip(canonical.links, canonical.penalties, strict=True):
            own_coefficients, w = link.split(dual_coefficients)[0], link.split(coordinates)[1]
            fits.append(fit_of(link, own_coefficients, w, penalty))
            if not link.space.linear:
                errors.append(_expansion_error(fits[-1], own_coefficients, w))
        with cvxpy_solvers.LOCK:
            objective, values, multipliers, fits = Answer.read(canonical, whole, fits)
        certificate = conic_certificate.certify(self.conic, point, tol, objective)
        errors.append((canonical.rounding(abs(self._columns) @ np.abs(point.x), point.z), 0.0))
        hidden = sum(cost / (abs(objective) or 1.0) + relative for cost, relative in errors)
        certificate = replace(
            certificate,
            resolution=certificate.resolution + hidden,
            assumes_psd=any(link.gram.definiteness.sampled for link in canonical.links),
        )
        return Answer(canonical, certificate, values, multipliers, fits, whole)

    def _raise_unless_attained(self, point: Point, run: Run) -> None:
        """A solver may call a point solved that is only far along a ray."""
        canonical = self.canonical
        if not self.conic.cones.exp:
            return
        smooth = [k for k, source in enumerate(canonical.sources) if source.falls_for_ever]
        losses = np.isin(canonical.owner[: len(self.conic.b)], smooth)
        if endless_descent(self.conic, point.x, losses, run.seconds_left) is not None:
            raise diagnosis.no_minimiser()

    def raise_if_ray(self, point: Point) -> None:
        """A solver's word that there is no answer counts only with a proof."""
        if (ray := conic_certificate.conflict(self.conic, point.z)) is not None:
            raise diagnosis.infeasible(self.canonical, ray)
        if (ray := conic_certificate.descent(self.conic, point.x)) is not None:
            raise diagnosis.unbounded(self.canonical, self._columns @ ray)


def raise_if_conflict(canonical: Canonical, z: Floats) -> None:
    """Raise if these multipliers prove a problem in linear functions to be infeasible."""
    if all(link.space.linear for link in canonical.links) and entries(canonical) <= MOST_ENTRIES:
        explicit = ConicProgram(canonical)
        explicit.raise_if_ray(Point(np.zeros(len(explicit.conic.q)), z))


def fit_of(link: Link, dual_coefficients: Floats, w: Floats, penalty: Floats) -> FunctionAnswer:
    """The function with this w, as a sum over few points where the multipliers show one.

    `dual_coefficients` has what the multipliers ask of each point's φ(x). Where w counts only by
    its norm, it is parallel to their sum.
    """
    features, (space, whole), w = _features(link), (link.space, w), w[_used(link)]
    force = features.T @ dual_coefficients if dual_coefficients.any() else np.zeros_like(w)
    if space.listed:  # each kernel's part of w is its weight times its part of the sum
        sums = np.zeros_like(whole)
        sums[_used(link)] = force
        norms, sizes = (
            np.linalg.norm(space.factor.by_kernel(v), axis=(1, 2)) for v in (whole, sums)
        )
        weights = np.divide(norms, sizes, out=np.zeros(len(norms)), where=sizes > 0)
        if not weights.any():
            return FunctionAnswer.of_kernel(link, 0 * dual_coefficients)
        return FunctionAnswer.of_kernel(
            replace(link, space=space.weighted(weights)), dual_coefficients
        )
    along, squares = (force * w).sum(axis=0), (force * force).sum(axis=0)
    ratio = np.divide(along, squares, out=np.zeros(len(along)), where=squares > 0)
    parallel = np.linalg.norm(ratio * force - w, axis=0) <= _SAME * np.linalg.norm(w, axis=0)
    if space.linear:
        ratio = np.where(parallel, ratio, 1 / (penalty + (penalty == 0)))
        return FunctionAnswer.of_linear(link, ratio * dual_coefficients, w, w)
    (solved_for,) = space.factor.coefficients(whole)
    return FunctionAnswer.of_kernel(link, np.where(parallel, ratio * dual_coefficients, solved_for))


def _used(link: Link) -> Any:
    """The entries of w that any point has a feature for."""
    return slice(None) if link.space.linear else link.space.factor.used


def _features(link: Link) -> Any:
    return link.gram.X if link.space.linear else link.space.factor.features[:, _used(link)]


def _expansion_error(
    fit: FunctionAnswer, dual_coefficients: Floats, w: Floats
) -> tuple[float, float]:
    """The answer is certified on a factor of K, but the model is a sum of kernel values.

    This is what the difference may cost, and how large it is against the scores and ‖w‖².
    """
    features, gram = _features(fit.link), fit.link.gram
    scores = features @ w[_used(fit.link)]
    moved = np.abs(fit.scores - scores)
    size = float(np.abs(fit.coefficients).sum(axis=1) @ gram.radii)
    rounding = ROUNDOFF * (1 + gram.roundings / max(len(fit.support), 1)) * size * size
    relative = moved.max() / (np.abs(scores).max() or 1.0)
    return float((moved * np.abs(dual_coefficients)).sum()) + rounding, float(relative)
