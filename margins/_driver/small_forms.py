"""Small plain forms, solved and certified in compiled code: what goes in, and what comes out."""

import math
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Mask, frozen
from margins._certificate.certificate import Certificate, Certified, bounds
from margins._driver.form_task import FormTask
from margins._driver.loop import Outcome, Stage, State
from margins._driver.settings import Settings
from margins._form.form import Candidate, Form
from margins._form.terms import RowTerms
from margins._kernels.gram import Gram
from margins._kernels.matrices import Definiteness

_FIGURES = ("primal", "dual", "error", "norm_squared", "balance", "slackness", "steps")
BOUNDS = np.dtype([(name, np.float64) for name in _FIGURES])
"""What the compiled certificate finds of one form."""

SOLVER = "working set"

SMALL_ROWS = 1000
"""Up to here a problem is solved whole, and polished."""

MOST_VARIABLES = 4000
"""`lanes.TAGS` allows few more."""

BYTES = 16
"""That a solve needs for each entry of its matrix: K, and the scratch space."""

_MOST_ROWS = 2500  # one larger problem needs too few of its kernel values to pay for them all
_LANES = 64
_WORK = 1e9  # entries of its matrix that a form may read, about 0.3 s, before a route takes over


def supports(form: Form, settings: Settings) -> bool:
    """Whether this is a small kernel form, with one variable for each row or two."""
    n, size = form.gram.n, form.size
    small = n <= _MOST_ROWS and size <= MOST_VARIABLES and BYTES * size**2 <= settings.memory
    if form.gram.linear or not (small and size in (n, 2 * n)) or form.hard or form.E is not None:
        return False
    if form.smooth or len(form.sums) > 2 or (form.sums and form.group.min() < 0):
        return False
    return bool(np.array_equal(form.rows, np.arange(size) % n))


def in_one_call(state: State) -> Stage:
    """A second variable for each row makes a second class, with the same tiles as the first."""
    from margins._native.pair_matrix import Tiles
    from margins._native.small_forms import solve_pairs

    form, start, run = state.task.form, state.start, state.run
    if run.expired():
        return
    gram, rows = form.gram.using(run.cache), form.rows[: form.gram.n]
    answers = answers_from(start.beta.copy(), gram.radii[form.rows], np.array([form.sums]))
    _, beta, scores, _, intervals, figures, suspects = answers
    aim = aim_for(gram, run.settings)._replace(scored=start.scores is not None)
    scores[:] = 0.0 if start.scores is None else start.scores
    rest = form.terms, aim, answers, scratch(form.size), 0
    spans = np.array([[[0, gram.n], [0, form.size - gram.n]]])
    K = gram.block(rows, rows) if gram.matrix is None else np.ascontiguousarray(gram.matrix).view()
    solve_pairs(Tiles(frozen(K), K, K, spans, True), *rest)
    found: Any = Candidate(beta, scores=scores)
    known = gram.definiteness
    gram.check_rows(form.rows[suspects])
    run.check_kernel(form, found, int(figures["steps"][0]))
    if proven(figures, intervals, run.settings.tol)[0]:
        # The compiled certificate knows no user's objective, no constant and no scale.
        plain = type(state.task).certify is FormTask.certify and form.scale == 1
        if plain and not form.constant and gram.definiteness == known:
            found = certified_from(form, found, intervals[0], figures[0], gram.definiteness)
        yield Outcome(SOLVER, figures["steps"][0], found)


def aim_for(gram: Gram, settings: Settings) -> Any:
    """What the compiled solve is to reach, and what its certificate must know of the kernel."""
    from margins._native.small_forms import Target

    polish, known = settings.polish and gram.n <= SMALL_ROWS, gram.definiteness
    deficit = -known.smallest * known.psd  # an indefinite kernel claims no bound
    return Target(settings.tol / 2, _WORK, polish, float(gram.roundings), float(deficit))


def answers_from(beta: Floats, radii: Floats, sums: Floats) -> Any:
    """What a call fills, for as many forms as `sums` has rows."""
    from margins._native.small_forms import Answers

    intervals, figures = np.zeros((*sums.shape, 2)), np.zeros(len(sums), BOUNDS)
    return Answers(
        radii, beta, np.empty(len(beta)), sums, intervals, figures, np.zeros(len(beta), bool)
    )


def scratch(n: int) -> Any:
    """The space in which forms of up to n variables are solved, one after another."""
    from margins._native.pair_matrix import Workspace

    width = (n // _LANES + 1) * _LANES
    rows = np.empty((n + 8) * width, np.float32)
    rows = rows[-rows.ctypes.data % 64 // 4 :]  # from the start of a line of the cache
    places = np.empty((4, width + 2), np.intp)
    turned = np.empty(n * n // 4)
    return Workspace(turned, frozen(turned.view()), places, rows[6 * width :], rows[: 6 * width])


def proven(figures: Any, intervals: Floats, tol: float) -> Mask:
    """Which forms are optimal. One whose intercept is unbounded is left to the routes."""
    size = np.maximum(np.abs(figures["primal"]), np.abs(figures["dual"]))
    doubt = np.abs(figures["primal"] - figures["dual"]) + figures["error"]
    closed = np.isfinite(intervals).all(axis=(1, 2))
    return np.asarray((doubt <= tol * size) & (size > 100 * figures["error"]) & closed)


def certified_from(
    terms: RowTerms, candidate: Candidate, intervals: Floats, found: Any, known: Definiteness
) -> Certified:
    """The compiled certificate of one form, as `certify` would return it."""
    primal, dual, error, norm_squared, balance, slackness, _ = found.tolist()
    certificate = Certificate(
        **bounds(primal, dual, error),
        primal_feasibility=0.0,
        dual_feasibility=0.0,
        balance=balance,
        stationarity=0.0,
        complementary_slackness=slackness,
        assumes_psd=known.sampled,
    )
    multipliers = intervals.mean(axis=1)
    assert candidate.scores is not None
    residuals = -terms.p - candidate.scores - np.append(multipliers, 0.0)[terms.slot]
    norm = math.sqrt(max(norm_squared, 0.0))
    return Certified(certificate, candidate, 1.0, multipliers, intervals, residuals, norm)
