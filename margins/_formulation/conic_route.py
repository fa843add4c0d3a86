"""Solving a primal as a conic program, with each function written out in its features.

Every solver, the finish and the certificate work on the same arrays, so that the multipliers of
CVXPY's own auxiliary constraints are at hand too.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, stored
from margins._base.errors import InputError, SolverError
from margins._certificate import conic as conic_certificate
from margins._certificate.certificate import proves, rank
from margins._certificate.conic import Conic, Point
from margins._certificate.recession import endless_descent
from margins._formulation import backends, conic_finish, diagnosis
from margins._formulation.answer import Answer, Fit
from margins._formulation.backends import Choice
from margins._formulation.canonical import Canonical, Link
from margins._formulation.changes import without_noise
from margins._solve.run import Run

MOST_ENTRIES = 30_000_000
"""Of X, for a problem that must be solved whole: CVXPY and Clarabel need some 10 GB."""

_OSQP_ENTRIES = 300_000  # on more, a short run of OSQP is too rough for the finish to start from
_TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
_SAME = 1e-9  # relative; a sum over the multipliers' points that is this near to w stands for it


def entries(canonical: Canonical) -> int:
    """About how many numbers the features of the points that the problem speaks of take."""
    total = 0.0
    for link in canonical.links:
        gram, points = link.gram, link.split(canonical.mentioned)[0].sum()
        total += points * (stored(gram.X) / gram.n if gram.linear else gram.n)
    return int(total)


class Explicit:
    """The canonical program in fewer unknowns: each f(X) is replaced by its features times w."""

    def __init__(self, canonical: Canonical) -> None:
        self.canonical, conic, blocks = canonical, canonical.conic, []
        for link in canonical.links:
            features = _features(link)
            needed = np.flatnonzero(link.split(canonical.mentioned)[0].any(axis=1))
            places = np.ones(len(needed)), needed, np.arange(len(needed) + 1)
            scores = sparse.csc_array(places, (len(link.slots), len(needed)))
            w = sparse.eye_array(link.width, features.shape[1])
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

    def stages(self, choice: Choice, run: Run) -> Iterator[tuple[str, int, str, Answer]]:
        """Better and better answers, each after its solver, its iterations and a note."""
        for solver in self._solvers(choice.solver):
            chosen = solver == (choice.solver or self._solvers(None)[0])
            options = self._defaults(solver, choice.finish, run.settings.tol)
            options |= (choice.options or {}) if chosen else {}
            trusted = not (chosen and (choice.solver or choice.options))
            report, point = backends.call_conic(
                self.conic, self.dims, solver, options, run.seconds_left, trusted
            )
            label, note = backends.label(solver), f"its own status: {report.status}"
            if point is not None and not report.answered:
                self.raise_if_ray(point)
            if point is None or not report.answered:
                run.record(label, report.iterations, math.nan, math.nan, note)
                continue
            answer = self._answer(point, run)
            self._raise_unless_attained(point, answer, run)
            yield label, report.iterations, note, answer
            if not choice.finish:
                return
            if finished := conic_finish.finish(self.conic, point, run.expired):
                yield "active set", finished[1], "", self._answer(finished[0], run)
            elif solver == "CLARABEL":
                idle = conic_finish.without_idle_multipliers(self.conic, point)
                yield "active set", 0, "only zeroed the idle multipliers", self._answer(idle, run)
            if run.expired():
                return

    def _solvers(self, solver: str | None) -> list[str]:
        cones = self.conic.cones
        if solver is None:
            small = cones.polyhedral and self.conic.A.nnz <= _OSQP_ENTRIES
            return ["OSQP", "CLARABEL"] if small else ["CLARABEL"]
        able = ["CLARABEL", *["SCS"] * (not cones.psd and not cones.power)]
        able += ["OSQP"] * cones.polyhedral
        if solver not in able:
            raise InputError(
                f"margins cannot certify {solver}'s answer to this problem. Use "
                f"{' or '.join(able)}, or call .cvxpy_problem.solve yourself."
            )
        return list(dict.fromkeys([solver, "CLARABEL"]))

    def _defaults(self, solver: str, finish: bool, tol: float) -> dict[str, Any]:
        if solver == "OSQP":
            return backends.osqp_options(finish, tol, self.conic.A.nnz)
        return dict(_TIGHT) if solver == "CLARABEL" else {"eps_abs": 1e-9, "eps_rel": 1e-9}

    def _answer(self, point: Point, run: Run) -> Answer:
        canonical, conic = self.canonical, self.canonical.conic
        whole = Point(self._columns @ point.x, point.z)
        sizes = (np.abs(conic.q) + np.abs(point.z) @ conic.magnitudes) @ canonical.spread
        pulls = without_noise(-(conic.q + point.z @ conic.A) @ canonical.spread, sizes)
        fits, errors, coordinates = [], [], canonical.coordinates(whole.x)
        for link, penalty in zip(canonical.links, canonical.penalties, strict=True):
            pull, w = link.split(pulls)[0], link.split(coordinates)[1]
            fits.append(fit_of(link, pull, w, penalty))
            if not link.space.linear:
                errors.append(_expansion_error(fits[-1], pull, w))
        with backends.LOCK:
            objective, values, multipliers, fits = Answer.read(canonical, whole, fits)
        certificate = conic_certificate.certify(self.conic, point, run.settings.tol, objective)
        hidden = sum(cost / (abs(objective) or 1.0) + relative for cost, relative in errors)
        certificate = replace(
            certificate,
            resolution=certificate.resolution + hidden,
            assumes_psd=any(link.gram.definiteness.sampled for link in canonical.links),
        )
        return Answer(certificate, values, multipliers, fits, whole)

    def _raise_unless_attained(self, point: Point, answer: Answer, run: Run) -> None:
        """A solver may call a point solved that is only far along a ray."""
        canonical, unproven = self.canonical, not proves(answer.certificate, run.settings.tol)
        if unproven and (ray := conic_certificate.descent(self.conic, point.x)) is not None:
            raise diagnosis.unbounded(canonical, self._columns @ ray)
        if not self.conic.cones.exp:
            return
        smooth = [k for k, source in enumerate(canonical.sources) if source.falls_for_ever]
        losses = np.isin(canonical.owner[: len(self.conic.b)], smooth)
        if endless_descent(self.conic, point.x, losses, run.seconds_left) is not None:
            raise diagnosis.UnboundedError(
                "the problem has no minimiser: the loss of some rows falls for ever as the weights "
                "grow, as it does where they separate the classes. Add a penalty such as "
                "f.norm_squared, or a bound on the weights."
            )

    def raise_if_ray(self, point: Point) -> None:
        """A solver's word that there is no answer counts only with a proof."""
        if (ray := conic_certificate.conflict(self.conic, point.z)) is not None:
            raise diagnosis.infeasible(self.canonical, ray)
        if (ray := conic_certificate.descent(self.conic, point.x)) is not None:
            raise diagnosis.unbounded(self.canonical, self._columns @ ray)


def raise_if_conflict(canonical: Canonical, z: Floats) -> None:
    """Raise if these multipliers prove a problem in linear functions to be infeasible."""
    if all(link.space.linear for link in canonical.links) and entries(canonical) <= MOST_ENTRIES:
        explicit = Explicit(canonical)
        explicit.raise_if_ray(Point(np.zeros(len(explicit.conic.q)), z))


def solve_conic(canonical: Canonical, choice: Choice, run: Run) -> Answer:
    """Record each stage in `run`, and return the best answer. Its certificate may prove nothing."""
    answers = []
    for solver, iterations, note, answer in Explicit(canonical).stages(choice, run):
        certificate = answer.certificate
        run.record(solver, iterations, certificate.primal, certificate.gap, note)
        if solver == "active set" and proves(certificate, run.settings.tol):
            return answer  # even where a raw answer has a smaller gap, as that has no exact zeros
        answers.append(answer)
    if not answers:
        raise SolverError(
            f"no solver gave an answer to the problem ({run.steps[-1].solver}: "
            f"{run.steps[-1].note}). It may be infeasible or unbounded by a hair. Scale the "
            "features and the terms to similar sizes, or allow more time."
        )
    return min(answers, key=lambda answer: rank(answer.certificate))


def fit_of(link: Link, pulls: Floats, w: Floats, penalty: Floats) -> Fit:
    """The function with this w, as a sum over few points where the multipliers show one.

    `pulls` has the multipliers' force on each score. Where w counts only by its norm, it is
    parallel to Σ pullᵢ·φ(xᵢ).
    """
    features = _features(link)
    w = w[: features.shape[1]]
    force = features.T @ pulls if pulls.any() else np.zeros_like(w)
    along, squares = (force * w).sum(axis=0), (force * force).sum(axis=0)
    ratio = np.divide(along, squares, out=np.zeros(len(along)), where=squares > 0)
    parallel = np.linalg.norm(ratio * force - w, axis=0) <= _SAME * np.linalg.norm(w, axis=0)
    if link.space.linear:
        return Fit.of_linear(
            link, pulls * np.where(parallel, ratio, 1 / (penalty + (penalty == 0))), w
        )
    spread = link.space.factor(link.slots).coefficients(w)
    fit = Fit.of_kernel(link, np.where(parallel, ratio * pulls, spread))
    return replace(fit, from_multipliers=bool(parallel.all()))


def _features(link: Link) -> Any:
    if link.space.linear:
        return link.gram.X
    factor = link.space.factor(link.slots)
    return factor.features[:, : max(len(factor.pivots), 1)]


def _expansion_error(fit: Fit, pulls: Floats, w: Floats) -> tuple[float, float]:
    """The answer is certified on a factor of K, but the model is a sum of kernel values.

    This is what the difference may cost, and how large it is against the scores and ‖w‖².
    """
    features, gram = _features(fit.link), fit.link.gram
    scores = features @ w[: features.shape[1]]
    moved = np.abs(fit.scores - scores)
    size = float(np.abs(fit.coefficients).sum(axis=1) @ gram.radii)
    rounding = ROUNDOFF * (1 + gram.roundings / max(len(fit.support), 1)) * size * size
    relative = moved.max() / (np.abs(scores).max() or 1.0)
    return float((moved * np.abs(pulls)).sum()) + rounding, float(relative)
