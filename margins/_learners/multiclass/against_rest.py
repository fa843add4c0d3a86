"""Each class against the rest with the linear kernel, as a batch with the compiled certificate.

Stating each problem and building its solution would often take as long as solving it.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats
from margins._base.threads import limit_threads, parallel_map, thread_count
from margins._driver import small_forms
from margins._driver.iteration import in_numpy
from margins._driver.run import Run
from margins._driver.starts import cold_start
from margins._form.form import Form
from margins._kernels.gram import Gram
from margins._learners.multiclass.answers import Batch, Entries
from margins._learners.multiclass.one_by_one import shared_out
from margins._learners.multiclass.subproblems import Subproblems

_HEADROOM = 100  # by which the tolerance must exceed an estimate of the rounding


def against_rest(
    parts: Subproblems, gram: Gram, run: Run, advance: Callable[[int], None]
) -> tuple[Batch | None, list[Entries], Floats | None]:
    """The classes that get solved, their coefficients, and each w. No batch if it does not suit."""
    rows, count = np.arange(gram.n), len(parts)

    def form_of(number: int) -> Form:
        return Form.of(parts.terms(rows, 1.0 * parts.labels(number, rows)), gram, rows)

    if not _suits(first := form_of(0), run):
        return None, [], None
    from margins._methods.linear.choice import linear_methods
    from margins._native.linear_loops import add_rows
    from margins._native.rows import arrays
    from margins._native.small_forms import certify_linear

    solved, bounds, solvers = np.zeros(count, bool), np.zeros(count, small_forms.BOUNDS), {}
    intervals, scores = np.zeros((count, len(first.sums), 2)), np.zeros((count, gram.n))
    aim, weights = small_forms.aim_for(gram, run.settings), np.empty((gram.X.shape[1], count))
    X, methods, (shares, settings) = arrays(gram.X), linear_methods(first), shared_out(run, count)

    def work(number: int) -> Entries:
        form, own, implied = form_of(number), slice(number, number + 1), np.zeros(len(weights))
        box, candidate = form.boxed, cold_start(form)
        for solvers[number], method in methods:
            attempt = method(box, candidate, aim.gap, Run(settings))
            candidate = attempt.candidate
            if not attempt.gap > aim.gap:
                break
        beta, w = candidate.beta, candidate.w
        assert w is not None
        add_rows(X, rows, beta, implied)
        scores[number] = gram.X @ w
        found = beta, scores[number], (float(w @ w), float(implied @ implied)), gram.radii
        certify_linear(form.terms, form.totals, *found, aim, intervals[number], bounds[own])
        bounds["steps"][number], weights[:, number] = attempt.iterations, w
        proven = small_forms.proven(bounds[own], intervals[own], settings.tol)[0]
        solved[number] = proven and form.admits(beta)
        advance(int(solved[number]))
        support = np.flatnonzero((beta != 0) & solved[number])
        return Entries(support, np.full(len(support), number), beta[support])

    with limit_threads(min(thread_count(), shares) if count > shares else None):
        entries = parallel_map(work, range(count))
    starts, late = gram.n * np.arange(count), np.zeros(count, bool)
    facts = scores.ravel(), gram.radii, gram.definiteness, late
    names = tuple(solvers[number] for number in range(count))
    return Batch(solved, bounds, intervals, starts, *facts, names), entries, weights


def _suits(form: Form, run: Run) -> bool:
    """Whether the methods alone are likely to prove such a form, with no polish and no clock.

    The compiled certificate bounds rounding by the rows' norms, which is too coarse for features of
    very different sizes. The hinge on few features often needs merging and the finish.
    """
    gram, settings = form.gram, run.settings
    if settings.polish or settings.time_limit < math.inf or in_numpy(form, "sparse", run.memory):
        return False
    from margins._methods.linear.choice import linear_methods

    costs = form.cap if form.diagonal is None else 1 / form.d
    if _HEADROOM * ROUNDOFF * float(costs @ gram.diagonal) > settings.tol:
        return False
    method = linear_methods(form)[0][0]
    text = method == "coordinate descent" and sparse.issparse(gram.X)
    return text or (form.diagonal is not None and method != "working set")
