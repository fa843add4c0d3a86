"""Solving a user's primal: derive its form where it has one, and choose the route."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.errors import InputError, SolverError
from margins._certificate.certificate import (
    Certificate,
    absolute_resolution,
    proves,
    rank,
    relative_error,
    relative_gap,
)
from margins._form.form import Candidate, EmptyFormError, Form
from margins._formulation import conic_route, diagnosis, hubs
from margins._formulation.answer import Answer
from margins._formulation.backends import Choice
from margins._formulation.canonical import Canonical
from margins._formulation.derivation import Derivation, roles
from margins._formulation.derived_form import DerivedForm, Judged
from margins._formulation.features import MOST_KERNEL_ROWS
from margins._solve import choosing, routes, starts
from margins._solve.run import Run

_LAST_RESORT_ENTRIES = 1_000_000  # beyond this Clarabel takes too long to be worth trying


def solve_primal(
    canonical: Canonical, choice: Choice, route: Any, warm_start: Any, run: Run
) -> tuple[Answer, str]:
    """The best answer, and the name of the route."""
    route = inputs.choice(route, "route", choosing.ROUTES)
    for link in canonical.links:
        _require_own_origin(link.gram)
    if obstacle := canonical.obstacle():
        if route not in ("auto", "osqp") or warm_start is not None:
            refused = f"route {route!r}" if warm_start is None else "a warm_start"
            raise InputError(f"{refused} cannot serve here, as {obstacle}. Leave it out.")
        answer, route = _conic(canonical, choice, run, obstacle)
        run.steps[0] = replace(first := run.steps[0], note=f"{first.note}; chosen as {obstacle}")
        return _with_roles(answer, canonical), route
    derived = DerivedForm(Derivation(canonical), run.settings.tol)
    entries = conic_route.entries(canonical) + canonical.conic.A.nnz
    size = max(link.gram.n for link in canonical.links), entries
    route = choosing.choose_route(derived.form, route, warm_start, run.settings, size)
    if route == "osqp":
        return _small(derived, choice, run)
    if point := hubs.searched(derived.derivation, route, warm_start, run):
        judged = derived.judge(derived.form, derived.candidate(point))
        run.close(judged, "cutting planes", 0, "those answers, weighed")
        if run.proves(judged) or run.expired():
            return judged.answer, route
    start = judged.candidate if point else _start(derived, warm_start, run)
    small = entries <= _LAST_RESORT_ENTRIES and derived.form.gram.definiteness.psd
    best = _large(derived, route, start, run, patient=not small)
    answer = best.answer

    def settled() -> bool:
        return proves(answer.certificate, run.settings.tol) or run.expired()

    if not settled():
        diagnosis.raise_if_infeasible(derived.derivation, run.seconds_left, np.inf)
    if small and not settled():
        with suppress(SolverError):  # its stage is in the steps, and the earlier answer stands
            answer = _better(answer, _small(derived, Choice("CLARABEL"), run, further=False)[0])
    if small and not settled() and np.isinf(best.certificate.primal):
        answer = _better(answer, _large(derived, route, best.candidate, run).answer)
    return answer, route


def _with_roles(answer: Answer, canonical: Canonical) -> Answer:
    """With each row's slack and whether it is at its bound, where no variable's name tells."""
    if "slack" in answer.values:
        return answer
    derivation, x = Derivation(canonical), answer.point.x
    z = derivation.lower(answer.point)
    bounded, slack = roles(derivation.dual, canonical.links[0], z, canonical.coordinates(x), x)
    return replace(answer, bounded=bounded, slack=slack)


def _require_own_origin(gram: Any) -> None:
    if gram.balanced and not gram.linear and gram.definiteness.psd:
        uncentred = type(gram)(gram.kernel, gram.X, balanced=False)
        if not uncentred.definiteness.psd:
            raise InputError(
                f"{gram.kernel!r} is positive semidefinite only once it is centred, so w and b "
                "have no meaning of their own to edit. Add a constant to the kernel."
            )


def _conic(canonical: Canonical, choice: Choice, run: Run, why: str) -> tuple[Answer, str]:
    rows = max((link.gram.n for link in canonical.links if not link.space.linear), default=0)
    if rows > MOST_KERNEL_ROWS or conic_route.entries(canonical) > conic_route.MOST_ENTRIES:
        size = f"{MOST_KERNEL_ROWS:,} rows with a kernel, and this has {rows:,}"
        if rows <= MOST_KERNEL_ROWS:
            size = f"{conic_route.MOST_ENTRIES:,} entries of X"
        raise InputError(
            f"this problem must be solved whole, as {why}. That takes up to {size}. Use fewer "
            "rows. There is no limit with norm_squared, piecewise linear or squared terms in the "
            "objective, and linear constraints."
        )
    earlier = len(run.steps)
    return conic_route.solve_conic(canonical, choice, run), run.steps[earlier].solver.lower()


def _small(
    derived: DerivedForm, choice: Choice, run: Run, *, further: bool = True
) -> tuple[Answer, str]:
    """A CVXPY solver, then the derived form's certificate, which is the stronger one."""
    why = f"{choice.solver or 'OSQP'} was asked for"
    try:
        answer, route = _conic(derived.canonical, choice, run, why)
    except diagnosis.InfeasibleError:  # the dual's own proof names fewer constraints
        diagnosis.raise_if_infeasible(derived.derivation, run.seconds_left, np.inf)
        raise
    except SolverError:
        if not (further and choice == Choice()):
            raise
        start = _start(derived, None, run)
        return _large(derived, routes.large_route(derived.form.gram), start, run).answer, "osqp"
    try:
        judged = derived.judge(derived.form, derived.candidate(answer.point))
    except EmptyFormError:
        raise diagnosis.explain_empty(derived.derivation, run.seconds_left) from None
    best, tol = judged.answer, run.settings.tol
    answer = _no_stronger(answer, judged.certificate)
    if not choice.finish:
        return answer, route
    if further and not (run.proves(judged) or run.expired()):
        diagnosis.raise_if_infeasible(derived.derivation, run.seconds_left, np.inf)
        large = _large(derived, routes.large_route(derived.form.gram), judged.candidate, run)
        best = _better(best, large.answer)
    # An optimal answer's support vectors must come from its dual variables.
    unexplained = not all(fit.from_multipliers for fit in answer.fits)
    if proves(best.certificate, tol) or (unexplained and proves(answer.certificate, tol)):
        return best, route
    return _better(best, answer), route


def _no_stronger(conic: Answer, derived: Certificate) -> Answer:
    """The conic answer, with no higher a bound and no less rounding than the derived form found.

    The conic certificate prices rounding in a score by its multiplier, but beyond a kink the
    loss may be far steeper.
    """
    own = conic.certificate
    if derived.dual < own.dual:
        own = replace(own, dual=derived.dual, gap=relative_gap(own.primal, derived.dual))
    rounding = absolute_resolution(derived)
    if np.isfinite(rounding):
        resolution = max(own.resolution, relative_error(rounding, own.primal, own.dual))
        own = replace(own, resolution=resolution)
    return replace(conic, certificate=own)


def _start(derived: DerivedForm, warm_start: Any, run: Run) -> Candidate:
    form, space = derived.form, derived.canonical.links[0].space
    try:
        if warm_start is None:
            start = routes.cold_start(form)
        else:
            points = space.points if form.gram is space.gram else None
            start = starts.warm_start(form, points, warm_start, run)
    except EmptyFormError:
        raise diagnosis.explain_empty(derived.derivation, run.seconds_left) from None
    diagnosis.raise_if_infeasible(derived.derivation, run.seconds_left, diagnosis.EARLY_ENTRIES)
    return start


def _large(
    derived: DerivedForm, route: str, start: Candidate, run: Run, patient: bool = True
) -> Judged:
    def judge(form: Form, candidate: Candidate) -> Judged:
        """Multipliers of constraints that conflict grow without end, which gives them away."""
        judged = derived.judge(form, candidate)
        if form.hard and np.isinf(judged.certificate.primal):
            z = derived.multipliers(candidate)
            diagnosis.raise_if_infeasible(
                derived.derivation, run.seconds_left, diagnosis.EARLY_ENTRIES, z
            )
        return judged

    best = choosing.solve_on(route, derived.form, start, run, judge, patient)
    assert isinstance(best, Judged)
    return best


def _better(one: Answer, other: Answer) -> Answer:
    return min(one, other, key=lambda answer: rank(answer.certificate))
