"""A problem with a penalty Ω on the norms ρ of its functions, solved by a search over few numbers.

Its optimum is that of the problem with Σ ρₖ²/2θₖ in place of Ω, for some weights θ. A solve at any
θ gives a model, and multipliers whose sum over kernel k's features has a norm σₖ. Those bound the
loss of every model from below by a plane, height − σ·ρ. So the least of Ω(ρ) above all planes is a
lower bound on the optimum.

The least loss at given norms has the gradient −σ, and a quasi-Newton step on it gives the next θ.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats
from margins._base.lazy import cached_property, cp
from margins._certificate import conic as conic_certificate
from margins._certificate.certificate import absolute_resolution, bounds
from margins._certificate.objective import HARD_TOLERANCE
from margins._driver.loop import Outcome, Stage, State
from margins._driver.multiplier_search import SolveForm
from margins._driver.run import Run
from margins._driver.written_tasks import DerivedTask
from margins._duality.answer import Answer
from margins._duality.derivation import Derivation
from margins._duality.derived_form import CertifiedAnswer, DerivedForm
from margins._form.form import Candidate
from margins._methods import cvxpy_solvers
from margins._modelling.canonical import Canonical
from margins._modelling.lazy import trees
from margins._solution import Solution

_MOST_SOLVES = 60
_FIRST_GAP = 1e-2
_SETTLED, _MOST_EARLY = 1e-3, 6  # a change of the weights, and solves spent on them after a proof
_GROWTH = 10.0  # of a weight, in one step
_REACH = 1e14  # of the weights, each way from the first; beyond it rounding is all that changes
_NEGLIGIBLE = 1e-7  # of the largest norm: a kernel with less is left out
_ELASTICITY = 2.0  # of σ against ρ, until a step has shown it


class NormTask:
    """A written problem whose `canonical.penalty` is not empty."""

    def __init__(self, canonical: Canonical, tol: float) -> None:
        self.canonical, self.penalty, self._tol = canonical, canonical.penalty, tol
        self.derivation = Derivation(canonical)
        places = ((self.penalty.of(link.space), k) for k, link in enumerate(canonical.links))
        self.places = {k: own for own, k in places if own is not None}
        """For each link that Ω speaks of, its entries in ρ."""
        self.for_dual = False
        """Whether to keep each trial's multipliers, as the dual's answer is a mean of them."""

    def at(self, weights: Floats) -> DerivedTask:
        """The problem with these θ."""
        canonical = self.canonical.with_weights({k: weights[own] for k, own in self.places.items()})
        return DerivedTask(DerivedForm(self.derivation.on(canonical), self._tol))

    @cached_property
    def first_weights(self) -> Floats:
        """Those at which a usual row has C·k(x, x) = 1."""
        dual, weights = self.derivation.dual, np.empty(self.penalty.rho.size)
        costs = [dual.hi - dual.lo, 1 / dual.d[dual.d > 0], *(c.weight for c in dual.smooth)]
        usable = (every := np.concatenate(costs))[np.isfinite(every) & (every > 0)]
        for k, own in self.places.items():
            size = float(np.mean(self.canonical.links[k].gram.diagonal)) or 1.0
            weights[own] = 1 / (size * (np.median(usable) if usable.size else 1.0))
        return weights

    @cached_property
    def first(self) -> DerivedTask:
        """It shows the size and the kind of the forms."""
        return self.at(self.first_weights)

    @cached_property
    def objective(self) -> Any:
        """Ω's terms, and any ½κ‖w‖² of the same functions."""
        rho, terms = self.penalty.rho, list(self.penalty.terms.values())
        for k, own in self.places.items():
            terms.append(self.canonical.penalties[k][0] / 2 * cp.sum_squares(rho[own]))
        return sum(terms)

    def answer(self, best: Answer) -> Answer:
        return best


class _Trial(NamedTuple):
    weights: Floats
    rho: Floats
    sigma: Floats
    height: float
    error: float
    """Of rounding, in the height."""
    z: Floats | None = None


def search(state: State, solve_form: SolveForm, route: str) -> Stage:
    """A solve and a certificate for each θ."""
    task, run, tol = state.task, state.run, state.run.settings.tol
    weights, goal, last = _start(task, state.warm_start), _FIRST_GAP, None
    trials, model, least, idle = list[_Trial](), _Model(task), math.inf, 0
    proved: list[Answer] = []
    for _ in range(_MOST_SOLVES):
        fixed = task.first if weights is task.first_weights else task.at(weights)
        if run.cache and last and fixed.form.gram is not last[0].form.gram:
            run.cache.clear()
        start = fixed.start(state.warm_start, run) if last is None else _carried(*last, fixed)
        inner = run.within(tol=goal, polish=run.settings.polish and goal < tol)
        found = solve_form(fixed.form, start, inner, route)
        if math.isinf(found.certificate.primal) and not run.expired():
            yield from fixed.infeasibility(state)
        judged = fixed.derived.judged(found, run.cache)
        z = fixed.derived.multipliers(judged.candidate) if task.for_dual else None
        trials.append(trial := _trial(task, weights, judged)._replace(z=z))
        # Aim so far inside Ω's constraints that a quarter of the tolerance is spent.
        spare = tol / 4 * abs(found.certificate.dual) / (float(trial.sigma @ trial.rho) or 1.0)
        following, prices = model.step(trial, min(spare, 1e-2))
        answer = _certified(task, trials, judged, prices, run)
        steps, note = sum(step.iterations for step in inner.steps), "with the norms' weights fixed"
        change = float(np.abs(following - weights).max() / weights.max())
        # Where no row has a loss, a wrong θ can give the right w, but not the right multipliers.
        early = run.proves(answer) and change > _SETTLED and len(proved) < _MOST_EARLY
        proved += [answer] * early
        yield Outcome(inner.steps[0].solver, steps, answer, note, eligible=not early)
        idle, least = (idle + 1) * (change > least / 2 and change < 0.1), min(least, change)
        far = not 1 / _REACH < following.max() / task.first_weights.max() < _REACH
        if run.expired() or idle >= 8 or far:
            break
        goal = min(max(change / 300, tol / 10), goal) / (3 if goal <= tol / 10 else 1)
        weights, last, goal = following, (fixed, found.candidate), max(goal, 1e-13)
    if proved:
        yield Outcome("norm search", 0, proved[-1], "proved, though the weights had not settled")


def _start(task: NormTask, warm_start: Any) -> Floats:
    known = warm_start._training.norm_weights if isinstance(warm_start, Solution) else None
    return (
        known if known is not None and len(known) == task.penalty.rho.size else task.first_weights
    )


def _carried(old: DerivedTask, found: Candidate, new: DerivedTask) -> Candidate:
    """The same multipliers, in the units of the next form."""
    before, form = old.form, new.form
    ratio = before.scale / form.scale
    beta = np.where(
        found.beta == before.hi,
        form.hi,
        np.where(found.beta == before.lo, form.lo, ratio * found.beta),
    )
    same = form.gram is before.gram and found.scores is not None and not form.gram.linear
    scores = ratio * np.asarray(found.scores) if same else None
    w = found.w if len(new.canonical.links) == 1 else None
    return Candidate(form.feasible(beta), w, scores=scores, prices=found.prices)


def _trial(task: NormTask, weights: Floats, judged: CertifiedAnswer) -> _Trial:
    rho, sigma = np.empty((2, len(weights)))
    for k, own in task.places.items():
        fit, kappa = judged.answer.fits[k], judged.answer.canonical.penalties[k][0]
        rho[own] = np.linalg.norm(fit.kernel_norms, axis=1)
        sigma[own] = kappa / judged.stretch * np.linalg.norm(fit.expansion_norms, axis=1)
    height = judged.form_certificate.dual + float(weights @ sigma**2) / 2
    return _Trial(weights, rho, sigma, height, absolute_resolution(judged.form_certificate))


class _Model:
    """A quadratic in ρ for the least loss, whose Hessian is learnt from the trials by BFGS."""

    def __init__(self, task: NormTask) -> None:
        self.task, self.last, self.hessian = task, None, np.empty((0, 0))

    last: _Trial | None

    def step(self, trial: _Trial, spare: float) -> tuple[Floats, dict[str, Any]]:
        """The next weights, and the multipliers of Ω's constraints."""
        self._learn(trial)
        rho, sigma, penalty = trial.rho, trial.sigma, self.task.penalty
        unit, root = max(float(sigma @ rho), 1e-300), np.linalg.cholesky(self.hessian).T
        loss = cp.sum_squares(root @ (penalty.rho - rho)) / 2 - sigma @ penalty.rho
        objective = cp.Minimize((self.task.objective + loss) / unit)
        problem = cp.Problem(objective, list(penalty.constraints.values()))
        with cvxpy_solvers.LOCK:
            if not cvxpy_solvers.call(problem, "CLARABEL", cvxpy_solvers.TIGHT, math.inf).answered:
                return trial.weights / _GROWTH, {}
            prices = {name: unit * own.dual_value for name, own in penalty.constraints.items()}
            wanted = np.maximum(penalty.rho.value, 0.0)
        if prices and (sigma - self.hessian @ (wanted - rho)).max() > sigma.max() / _GROWTH:
            wanted *= 1 - spare  # a constraint may bind
        slopes = np.maximum(sigma - self.hessian @ (wanted - rho), sigma / _GROWTH)
        weights = wanted / np.maximum(slopes, 1e-300)
        for own in self.task.places.values():
            old, new, norms = trial.weights[own], weights[own], wanted[own]
            kept = norms > _NEGLIGIBLE * max(rho[own].max(), norms.max())
            if own not in penalty.apart:
                new[:], kept[:] = np.linalg.norm(norms) / (np.linalg.norm(slopes[own]) + 1e-150), 1
            new[:] = np.minimum(new * kept, _GROWTH * np.where(old > 0, old, old.max()))
            if new.max() < old.max() / _GROWTH:
                new[:] = (
                    (new if new.any() else old) * old.max() / _GROWTH / (new.max() or old.max())
                )
        return weights, prices

    def _learn(self, trial: _Trial) -> None:
        last, self.last = self.last, trial
        rho, sigma = trial.rho, trial.sigma
        scales = np.maximum(sigma, 1e-3 * sigma.max() or 1.0) / np.maximum(
            rho, rho.max() / 3 or 1.0
        )
        if last is None:
            self.hessian = _ELASTICITY * np.diag(scales)
            return
        s, y = rho - last.rho, last.sigma - sigma
        if np.linalg.norm(s) > 0.3 * np.linalg.norm(rho):  # it was learnt too far from here
            logs = [
                math.log((np.linalg.norm(a) + 1e-150) / (np.linalg.norm(b) + 1e-150))
                for a, b in ((last.sigma, sigma), (rho, last.rho))
            ]
            self.hessian = np.clip(logs[0] / (logs[1] or 1.0), 0.05, 20) * np.diag(scales)
        elif (curvature := float(s @ (moved := self.hessian @ s))) > 0:
            if s @ y < 0.1 * curvature:  # Powell's damping keeps it positive definite
                y = y + (0.1 * curvature - s @ y) / (curvature - s @ y) * (moved - y)
            if not s @ y > 0:  # lost to rounding
                return
            y *= min(1.0, 10 * curvature / float(s @ y))
            self.hessian += np.outer(y, y) / (s @ y) - np.outer(moved, moved) / curvature
            self.hessian += 1e-9 * np.diag(self.hessian.diagonal())


def _certified(
    task: NormTask, trials: list[_Trial], judged: CertifiedAnswer, prices: dict[str, Any], run: Run
) -> Answer:
    """The user's objective at the last trial's model, against the bound from all the planes."""
    answer, penalty, old = judged.answer, task.penalty, judged.certificate
    for first in sorted({0, max(len(trials) - 3, 0), len(trials) - 1}):
        lower, error, z = _lower_bound(task, trials[first:])
        if lower > -math.inf:  # many planes that nearly coincide can defeat their solver
            break
    holds, outside, limit = math.isfinite(old.primal), 0.0, min(run.settings.tol, HARD_TOLERANCE)
    with cvxpy_solvers.LOCK:
        penalty.rho.value = trials[-1].rho
        for name, constraint in penalty.constraints.items():
            violation, size = constraint.violation(), sum(np.abs(s.value) for s in constraint.args)
            holds &= bool(np.all(violation <= limit * size))
            # A violated constraint buys a lower objective, at the price of its multiplier.
            error += float(np.sum(np.abs(prices.get(name, 0.0)) * violation))
            outside = max(outside, float(np.max(violation)))
    primal = answer.certificate.primal
    certificate = replace(
        old,
        **bounds(primal, lower if holds else math.nan, error + judged.doubt),
        primal_feasibility=max(old.primal_feasibility, outside),
    )
    curvature = float(task.canonical.penalties[0].min())
    answer = replace(answer, certificate=certificate, curvature=curvature, dual_variables=z)
    return answer.with_norms(trials[-1].weights, prices)


def _lower_bound(task: NormTask, trials: list[_Trial]) -> tuple[float, float, Floats | None]:
    """The least of Ω(ρ) + maxₜ (heightₜ − σₜ·ρ), by its own certificate, and the rounding in it.

    Last comes a point of the dual that is worth as much: the trials' mean, by the planes' prices.
    """
    usable, rho = [t for t in trials if math.isfinite(t.height + t.error)], task.penalty.rho
    if not usable:
        return math.nan, 0.0, None
    heights = np.array([trial.height - trial.error for trial in usable])
    planes = heights - np.array([trial.sigma for trial in usable]) @ rho
    if task.derivation.admits_zero:  # multipliers of 0 give a level plane
        planes = cp.hstack([planes, [task.derivation.dual.constant]])
    loss = cp.Variable()
    with cvxpy_solvers.LOCK:
        program = trees.compiled(
            task.objective + loss, [above := planes <= loss, *task.penalty.constraints.values()]
        )
    conic, options = program.conic, cvxpy_solvers.TIGHT
    report, point = cvxpy_solvers.call_conic(
        conic, program.dims, "CLARABEL", options, math.inf, True
    )
    if point is None or not report.answered:
        return -math.inf, 0.0, None
    found = conic_certificate.certify(conic, point, HARD_TOLERANCE, conic.value(point.x))
    if not math.isfinite(found.dual):
        return -math.inf, 0.0, None
    z = None
    if task.for_dual:
        with cvxpy_solvers.LOCK:
            shares = np.maximum(np.ravel(program.named(point)[1][above.id]), 0.0)
        z = shares[: len(usable)] / shares.sum() @ np.array([trial.z for trial in usable])
    return found.dual, absolute_resolution(found), z
