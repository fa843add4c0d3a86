"""Each class against the rest on wide linear rows, as a batch with the compiled certificate.

On text, stating a problem and building its solution would take longer than solving it.
"""

import math
from collections.abc import Callable

import numpy as np

from margins._base.arrays import Floats
from margins._base.threads import parallel_map
from margins._driver import small_forms
from margins._driver.run import Run
from margins._driver.starts import cold_start
from margins._form.form import Form
from margins._kernels.gram import Gram
from margins._learners.multiclass.answers import Batch, Entries
from margins._learners.multiclass.subproblems import Subproblems
from margins._native.fallback import avoids_compiler


def by_descent(
    parts: Subproblems, gram: Gram, run: Run, advance: Callable[[int], None]
) -> tuple[Batch | None, list[Entries], Floats | None]:
    """The classes that get solved, their coefficients, and each w. No batch if it does not suit.

    It does not where an answer is to be polished, or a time limit shared out.
    """
    from margins._methods.linear.choice import PATIENCE, descent_suffices
    from margins._methods.linear.coordinate_descent import coordinate_descent
    from margins._native.linear_loops import add_rows, descend, dots
    from margins._native.rows import arrays
    from margins._native.small_forms import certify_scores

    rows, count, X, settings = np.arange(gram.n), len(parts), arrays(gram.X), run.settings
    suited = descent_suffices(gram.X) and not settings.polish and settings.time_limit == math.inf
    if not suited or avoids_compiler(gram.n, descend, X):
        return None, [], None

    def form_of(number: int) -> Form:
        return Form.of(parts.terms(rows, 1.0 * parts.labels(number, rows)), gram, rows)

    solved, bounds = np.zeros(count, bool), np.zeros(count, small_forms.BOUNDS)
    intervals, scores = np.zeros((count, len(form_of(0).sums), 2)), np.zeros((count, gram.n))
    aim, weights = small_forms.aim_for(gram, settings), np.empty((gram.X.shape[1], count))

    def work(number: int) -> Entries:
        form, own, w = form_of(number), slice(number, number + 1), np.zeros(len(weights))
        box = form.boxed
        attempt = coordinate_descent(box, cold_start(box), aim.gap, run.within(), PATIENCE)
        beta = attempt.candidate.beta
        add_rows(X, rows, beta, w)
        found = beta, dots(X, rows, w, scores[number]), gram.radii
        certify_scores(form.terms, form.totals, *found, aim, intervals[number], bounds[own])
        bounds["steps"][number], weights[:, number] = attempt.iterations, w
        proven = small_forms.proven(bounds[own], intervals[own], settings.tol)[0]
        solved[number] = proven and form.admits(beta)
        advance(int(solved[number]))
        support = np.flatnonzero((beta != 0) & solved[number])
        return Entries(support, np.full(len(support), number), beta[support])

    entries = parallel_map(work, range(count))
    starts, late = gram.n * np.arange(count), np.zeros(count, bool)
    facts = scores.ravel(), gram.radii, gram.definiteness, late
    return Batch(solved, bounds, intervals, starts, *facts), entries, weights
