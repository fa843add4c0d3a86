"""An edited linear hinge problem with many rows, solved through the centroids of groups of rows.

The hinge is convex, so a centroid's loss is at most the mean loss of its group, and the small
problem bounds the whole one from below. Its (w, b) on all rows bounds it from above. The two meet
once no group has rows on both sides of the margin, so each round splits the groups that do.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, Indices, Matrix, dense
from margins._base.errors import SolverError
from margins._base.lazy import cp
from margins._certificate.certificate import (
    absolute_resolution,
    best_of,
    bounds,
)
from margins._driver.conic_program import fit_of
from margins._driver.loop import Choice, Outcome, Stage, State, run_stages
from margins._driver.run import Run
from margins._driver.written_tasks import ConicTask
from margins._duality.answer import Answer
from margins._duality.diagnosis import UnboundedError
from margins._form.form import Form
from margins._modelling.canonical import Canonical
from margins._modelling.program import Line, Program

_NAME = "Clarabel on centroids"
_LEAST_ROWS = 2000
_ROWS_PER_FEATURE = 20  # with fewer, so many rows lie on the margin that the groups save nothing
_SAMPLE = 800  # rows in a small problem; more cost time, but aim better
_SAMPLE_PER_FEATURE = 10
_NARROWING = 2.5  # of the band that the sample is drawn from, for each estimate
_EXACT = Choice("CLARABEL")
_ROUGH = Choice("CLARABEL", False, dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-5))
_MOST_ROUNDS = 100
_POLISH_ROUNDS = 6  # beyond `tol`, to leave only the rows on the margin with a free α
_ON_THE_MARGIN = 1e-10


@dataclass(frozen=True, eq=False)
class AggregatedTask:
    """An edited program, and the form of the hinge problem that it was."""

    program: Program
    hinge: Form

    @property
    def pays(self) -> bool:
        """Whether the method applies, and is faster than taking every row."""
        n, d = self.hinge.gram.X.shape
        many = n >= max(_LEAST_ROWS, _ROWS_PER_FEATURE * d)
        return self.program.penalty is not None and self.hinge.gram.linear and many

    def answer(self, best: Answer) -> Answer:
        return best


def by_centroids(state: State) -> Stage:
    """A round for each grouping. Only the last gives an answer, unless it is unbounded."""
    program, dual, run = state.task.program, state.task.hinge, state.run
    groups, best, polish = _first_groups(program, dual, run), None, _POLISH_ROUNDS
    for rounds in range(1, _MOST_ROUNDS + 1):
        costs = np.bincount(groups, dual.cap).astype(np.float64)
        shares = dual.sign * dual.cap / costs[groups]
        means = sparse.csc_array((shares, groups, np.arange(dual.size + 1)))
        margins = _margins(program, means @ dual.gram.X, np.sign(means.sum(axis=1)))
        try:
            small, iterations = _solve_small(program, margins, costs, 0.0, _EXACT, run)
        except UnboundedError:  # the centroids' problem is looser, so this proves nothing
            run.record(_NAME, 0, math.nan, math.nan, "unbounded: taking every row")
            return
        answer, outward = _for_all_rows(small, dual, groups, costs)
        best = best_of(best, answer)
        polish -= run.proves(best)
        sides = (outward > _ON_THE_MARGIN).astype(np.intp) + (outward >= -_ON_THE_MARGIN)
        groups = _numbered(3 * groups + sides, dual)
        settled = groups.max() + 1 == len(costs) or polish < 0
        last = settled or rounds == _MOST_ROUNDS or run.expired()
        yield Outcome(_NAME, iterations, best, f"{len(costs)} groups of rows", eligible=last)
        if last:
            return


def _first_groups(program: Program, dual: Form, run: Run) -> Indices:
    """A group of its own for each row near an estimate of the margin, and four for the rest.

    Each estimate comes from a sample of the rows in a narrowing band around the one before. A
    linear term makes the sample's slope that of all rows. An estimate proves nothing.
    """
    X, sign, random = dual.gram.X, dual.sign, np.random.default_rng(0)
    size = max(_SAMPLE, _SAMPLE_PER_FEATURE * X.shape[1])
    band, idle, losing = np.flatnonzero(dual.cap), dual.cap == 0, np.zeros(dual.size, bool)
    slope = np.zeros(X.shape[1] + 1)  # Σ Cᵢyᵢ(xᵢ, 1) over the rows with a loss
    while len(band) > size and not run.expired():
        rows, costs = _sample(dual, band, size, random)
        missed = slope - _sum_of_rows(X, rows, sign[rows] * costs * losing[rows])
        margins = _margins(program, sparse.diags_array(sign[rows]) @ X[rows], sign[rows])
        tilt = -_margins(program, missed[:-1], missed[-1])
        try:
            estimate, iterations = _solve_small(program, margins, costs, tilt, _ROUGH, run)
        except (UnboundedError, SolverError):
            run.record("Clarabel on a sample", 0, math.nan, math.nan, "no estimate")
            break
        note = f"{len(rows)} of {len(band)} rows"
        run.record("Clarabel on a sample", iterations, math.nan, math.nan, note)
        outward, count = _outward(estimate, dual), max(int(len(band) / _NARROWING), size)
        crossed = np.flatnonzero((outward > 0) != losing)
        losing[crossed] ^= True
        change = np.where(losing[crossed], 1, -1) * sign[crossed] * dual.cap[crossed]
        slope += _sum_of_rows(X, crossed, change)
        distances = np.abs(outward, out=outward)
        distances[idle] = np.inf
        band = np.argpartition(distances, count)[:count]
    keys = 2 * (sign > 0) + losing
    if len(band) <= size:
        keys[band] = 4 + np.arange(len(band))
    return _numbered(keys, dual)


def _sample(dual: Form, band: Indices, size: int, random: Any) -> tuple[Indices, Floats]:
    """Rows of the band, as many draws from each class, with costs that stand for all of it."""
    drawn, shares, signs = [], [], dual.sign[band]
    for members in (band[signs == side] for side in (-1, 1)):
        caps = dual.cap[members]
        if total := caps.sum():
            drawn.append(random.choice(members, size // 2, p=caps / total))
            shares.append(np.full(size // 2, total / (size // 2)))
    rows, places = np.unique(np.concatenate(drawn), return_inverse=True)
    return rows, np.bincount(places, np.concatenate(shares)).astype(np.float64)


def _sum_of_rows(X: Matrix, rows: Indices, weights: Floats) -> Floats:
    """Σ weightᵢ·(xᵢ, 1) over these rows, which are not copied."""
    chosen = sparse.csr_array((weights, rows, [0, len(rows)]), (1, X.shape[0]))
    return np.append(dense(chosen @ X), weights.sum())


def _numbered(keys: Indices, dual: Form) -> Indices:
    """A group for each key that has any weight. Rows of weight 0 count for nothing in any."""
    used = np.bincount(keys, dual.cap) > 0
    return np.asarray(np.maximum(np.cumsum(used) - 1, 0)[keys])


def _margins(program: Program, rows: Any, signs: Any) -> Any:
    """y·f(x), from the centred rows times y, and y."""
    space = program.spaces[0]
    return rows @ space.w if space.intercept is None else rows @ space.w + signs * space.intercept


def _solve_small(
    program: Program, margins: Any, costs: Floats, tilt: Any, choice: Choice, run: Run
) -> tuple[Answer, int]:
    """The answer with these values of y·f(x) and their costs for the rows, and the iterations."""
    slack = cp.Variable(len(costs), name="slack")
    hinge = {"margin": Line(margins >= 1 - slack, ""), "nonnegative_slack": Line(slack >= 0, "")}
    small = Program(
        Line(cp.Minimize(program.penalty + costs @ slack + tilt), ""),
        {**program.constraints, **hinge},
        {**program.variables, "slack": slack},
        spaces=program.spaces,
    )
    # Without an answer there is nothing to return, so this much may overrun the time limit.
    inner = Run(replace(run.settings, time_limit=max(run.seconds_left, 1.0), progress=False))
    task = ConicTask(Canonical(small), "it is small")
    state = State(task, inner, "clarabel")
    answer = run_stages(state, [task.by_solver(state, "CLARABEL", choice)])
    return answer, sum(step.iterations for step in inner.steps)


def _outward(small: Answer, dual: Form) -> Floats:
    """1 − y·f(x) for every row."""
    intercept = small.values.get("b", 0.0) + dual.gram.shift @ small.values["w"]
    return np.asarray(1 - dual.sign * (small.fits[0].scores[: dual.size, 0] + intercept))


def _for_all_rows(
    small: Answer, dual: Form, groups: Indices, costs: Floats
) -> tuple[Answer, Floats]:
    """Each row takes its share of its group's α, which is feasible for the whole dual."""
    w, b, old = small.values["w"], small.values.get("b", 0.0), small.certificate
    outward = _outward(small, dual)
    slack = np.maximum(outward, 0.0)
    primal = old.primal + float(dual.cap @ slack - costs @ small.values["slack"])
    rounding = dual.cap @ ((dual.score_error(slack, w) + ROUNDOFF * abs(b)) * (outward > -1e-9))
    doubt = absolute_resolution(old) + float(rounding)
    multipliers = dict(small.multipliers)
    for name in ("margin", "nonnegative_slack"):
        multipliers[name] = (multipliers[name] / costs)[groups] * dual.cap
    products = np.maximum(
        -multipliers["margin"] * outward, multipliers["nonnegative_slack"] * slack
    )
    certificate = replace(
        old,
        **bounds(primal, old.dual, doubt),
        complementary_slackness=max(old.complementary_slackness, float(products.max())),
    )
    values = {**small.values, "slack": slack}
    fit, dual_coefficients = small.fits[0], small.fits[0].coefficients.copy()
    dual_coefficients[: dual.size, 0] += dual.sign * multipliers["margin"]
    fits = [replace(fit_of(fit.link, dual_coefficients, fit.w, np.ones(1)), b=fit.b)]
    return Answer(small.canonical, certificate, values, multipliers, fits, small.point), outward
