"""A dual that is simple but for a few linking variables or equalities, solved by a search.

A budget on a sum of losses has a multiplier that caps every αᵢ. A level that all the losses share,
as in `sum_largest`, has an equality that ties them all. Once such a number is fixed, the rules of
`elimination` leave plain boxes. Each solve at fixed values gives a plane that bounds the optimum as
a function of them, and the next values are the best under those planes (Kelley's method). The same
linear program weighs the answers so far into one that meets the constraints behind them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from margins._base.arrays import Floats, Indices, absolute
from margins._certificate.certificate import Certified
from margins._certificate.conic import Point
from margins._driver import conic_program, starts
from margins._driver.loop import Outcome, Stage, State
from margins._driver.run import Run
from margins._duality import diagnosis
from margins._duality.derivation import Derivation
from margins._duality.derived_form import DerivedForm
from margins._duality.substitutions import LEAST_LINKS, MOST_MEMBERS, Dual
from margins._form.form import Candidate, EmptyFormError, Form

_MOST_LINKING = 4
_MOST_SOLVES = 25  # for each number
_KEPT = 6  # answers for each number, which take a few numbers a row
_GROWTH = 4.0  # of the region searched, whenever the best values lie at its edge
_FARTHEST = 1e5  # first radii; a price that must go further is taken to have no end
_FIRST_GAP = 0.1
_DISTRUST = 0.005
"""A plane is raised by this share of what its answer lacks. At a kink, a poor answer with an exact
plane would otherwise keep its weight for good."""


@dataclass(frozen=True, eq=False)
class Linking:
    """Some of a dual's variables, which have no atom, or else some of its equalities."""

    variables: Indices
    equalities: Indices

    @staticmethod
    def of(dual: Dual) -> "Linking | None":
        if len(dual.r) < LEAST_LINKS:
            return None
        entries, idle = absolute(dual.B).sign(), np.diff(dual.atoms.indptr) == 0
        short = np.diff(dual.B.indptr) <= MOST_MEMBERS
        links, none = short @ entries, np.empty(0, np.intp)
        variables = np.flatnonzero((links >= LEAST_LINKS) & idle & (dual.d == 0) & ~dual.is_smooth)
        tying = (entries @ (links > 0) >= LEAST_LINKS) & (entries @ ~idle == 0) & ~short
        linking = (
            Linking(variables, none) if variables.size else Linking(none, np.flatnonzero(tying))
        )
        return (
            linking
            if 0 < len(linking.variables) + len(linking.equalities) <= _MOST_LINKING
            else None
        )

    def region(self, dual: Dual) -> tuple[Floats, Floats, Floats, Floats]:
        """The values to try first, how far to look from there, and their bounds."""
        if not self.variables.size:
            radius = np.full(len(self.equalities), np.abs(dual.p).max() / 2 or 1.0)
            return 0 * radius, radius, -np.inf * radius, np.inf * radius
        caps, own = dual.hi - dual.lo, absolute(dual.B[:, self.variables])
        caps = caps[np.isfinite(caps) & (caps > 0) & (np.diff(dual.atoms.indptr) > 0)]
        lo, hi = dual.lo[self.variables], dual.hi[self.variables]
        radius = (np.median(caps) if caps.size else 1.0) * own.sign().sum(axis=0) / own.sum(axis=0)
        radius = np.minimum(radius, (hi - lo) / 2)
        return np.clip(0.0, lo + radius, hi - radius), 0.75 * radius, lo, hi


class _Trial(NamedTuple):
    """The answer at some values. What is to be maximised lies between `low` and `high` there."""

    values: Floats
    low: float
    high: float
    slopes: Floats
    point: Point


SolveForm = Callable[[Form, Candidate, Run, str], Certified]


def search(state: State, solve_form: SolveForm) -> Stage:
    """The answers at several values of the linking numbers, weighed into one."""
    derived, warm_start, run = state.task.derived, state.warm_start, state.run
    if (linking := Linking.of((derivation := derived.derivation).dual)) is None:
        return
    if warm_start is not None:
        starts.checked(warm_start)
        run.record("warm start", 0, np.nan, np.nan, "of no use to a search for a shared price")
    values, first, lo, hi = linking.region(derivation.dual)
    radius, tol, gap = first.copy(), run.settings.tol, _FIRST_GAP
    trials, weights, last = list[_Trial](), np.ones(1), None
    for _ in range(_MOST_SOLVES * len(values)):
        fixed = DerivedForm(derivation.fixed(linking.variables, linking.equalities, values), tol)
        if fixed.form.hard and linking.equalities.size:  # a fixed level may leave nothing feasible
            break
        target = np.clip(gap, tol, _FIRST_GAP) / 10
        if not (found := _solved(fixed, last, target, state, solve_form)):
            break
        if len(trials) > _KEPT * len(values):
            del trials[min(range(len(trials)), key=lambda k: (weights[k] > 0, trials[k].low))]
        trials.append(_trial(derivation, linking, values, fixed.point(found, run.cache)[0], found))
        last, centre = (fixed.form, found.candidate), max(trials, key=lambda t: t.low).values
        box = np.maximum(centre - radius, lo), np.minimum(centre + radius, hi)
        if (best := _best_values(trials, *box)) is None:
            weights = np.array([trial.values is centre for trial in trials], np.float64)
            break
        values, top, weights = best
        edge = ((values <= box[0]) & (box[0] > lo)) | ((values >= box[1]) & (box[1] < hi))
        radius[edge] *= _GROWTH
        size, lows = max(abs(top), 1e-300), np.array([trial.low for trial in trials])
        gap, weighed = (top - lows.max()) / size, (top - weights @ lows) / size
        if (radius > _FARTHEST * first).any():
            ray = trials[-1].point.z - trials[-2].point.z
            conic_program.raise_if_conflict(derivation.canonical, ray)
            diagnosis.raise_if_infeasible(derivation, run.seconds_left, np.inf)
            break
        if (weighed <= tol / 2 and not edge.any()) or run.expired():
            break
    if trials:
        x, z = (np.array(side) for side in zip(*(trial.point for trial in trials), strict=True))
        weighed = derived.candidate(Point(weights @ x, weights @ z))
        yield Outcome("cutting planes", 0, weighed, "those answers, weighed")


def _solved(
    fixed: DerivedForm,
    last: tuple[Form, Candidate] | None,
    tol: float,
    state: State,
    solve_form: SolveForm,
) -> Certified | None:
    """A variable that was at a bound starts at that bound. None unless the form has an optimum."""
    form, run = fixed.form, state.run
    if form.E is not None and form.E.shape[0] >= LEAST_LINKS:
        return None
    if last is None:
        diagnosis.raise_if_infeasible(fixed.derivation, run.seconds_left, diagnosis.EARLY_ENTRIES)
    try:
        start = starts.cold_start(form)
    except EmptyFormError:
        return None
    if last and last[0].size == form.size:
        old, beta = last[0], last[1].beta
        beta = np.where(beta == old.hi, form.hi, np.where(beta == old.lo, form.lo, beta))
        if np.isfinite(beta).all() and form.admits(beta := form.feasible(beta)):
            start = Candidate(beta, last[1].w)
    inner = run.within(tol=tol, polish=False)
    found = solve_form(form, start, inner, state.route)
    steps = sum(step.iterations for step in inner.steps)
    bounds, note = found.certificate, "with a shared price or level held fixed"
    run.record(inner.steps[0].solver, steps, bounds.dual, bounds.gap, note)
    run.show(bounds.gap, found.support_size)
    return found if np.isfinite(bounds.gap) else None


def _trial(
    derivation: Derivation, linking: Linking, values: Floats, point: Point, found: Certified
) -> _Trial:
    dual, bounds = derivation.dual, found.certificate
    if linking.variables.size:
        slopes = dual.residuals(derivation.canonical.coordinates(point.x), point.x)[
            linking.variables
        ]
        return _Trial(values, bounds.dual, bounds.primal, slopes, point)
    slopes = (dual.B @ derivation.lower(point) - dual.r)[linking.equalities]
    return _Trial(values, -bounds.primal, -bounds.dual, slopes, point)


def _best_values(
    trials: list[_Trial], lo: Floats, hi: Floats
) -> tuple[Floats, float, Floats] | None:
    """Where in the box the lowest plane is highest, that height, and each plane's weight there."""
    from scipy.optimize import linprog

    base, middle, half = max(trial.low for trial in trials), (lo + hi) / 2, (hi - lo) / 2
    heights = np.array([t.high - base + t.slopes @ (middle - t.values) for t in trials])
    heights += _DISTRUST * np.array([base - trial.low for trial in trials])
    unit = 1e-4 * abs(base) or 1.0  # so that the solver's tolerance lies far below any of ours
    planes = np.array([[1.0, *(-t.slopes * half / unit)] for t in trials])
    box = [(None, None), *[(-1, 1)] * len(half)]
    found = linprog(-np.eye(len(box))[0], planes, heights / unit, bounds=box)
    if not found.success:
        return None
    weights, steps = -found.ineqlin.marginals, found.x[1:]
    values = np.where(steps <= -1, lo, np.where(steps >= 1, hi, middle + half * steps))
    return values, base + unit * found.x[0], weights / weights.sum()
