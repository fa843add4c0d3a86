"""How a kernel fit with many support vectors begins: with a sample, then a model of low rank."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from margins._driver.loop import Outcome, State
from margins._driver.starts import cold_start
from margins._form.form import Candidate, Form
from margins._methods.kernel.low_rank import low_rank_estimate
from margins._methods.kernel.subproblems import Sample, solve_band, solve_sample
from margins._methods.merging import Merging
from margins._methods.method import Method

_LEAST_VARIABLES = 30_000
_FIRST_SAMPLE = 2000
_LEAST_SUPPORT = 20_000  # by the sample, which overrates them; fewer leave too little to save
_MOST_EQUALITIES = 50  # each is an unknown of the low-rank model, as is each hard constraint
_LONG_FIT = 1e10  # variables times support vectors: tens of seconds
_SAMPLE_SHARE = 1 / 64  # for the model to stop with, which takes about twice this share of the time


def pays(form: Form, start: Candidate) -> bool:
    """Whether the form is large and mostly of kinks, and nothing is known of its optimum yet.

    Atoms of several points are left out: their products cannot follow from an earlier one.
    """
    gram = form.gram
    if form.size < _LEAST_VARIABLES or form.smooth or gram.linear or gram.matrix is not None:
        return False
    if gram.parts()[0][1] is not None or not gram.definiteness.psd:
        return False
    special = len(form.sums) + len(form.e) + np.count_nonzero(np.isinf(form.cap) | form.curved)
    kinked = int(special) <= _MOST_EQUALITIES and form.capacity > 0
    return kinked and np.array_equal(start.beta, cold_start(form).beta)


def large_start(
    state: State, merging: Merging, method: Method
) -> Generator[Outcome, None, Candidate | None]:
    """Returns a point near the optimum, with its scores, unless a low rank would not pay."""
    form, run = merging.form, state.run
    sample = solve_sample(form, _FIRST_SAMPLE, method, run.within())
    support = sample.support_share * form.size
    if form.size * support >= _LONG_FIT and form.admits(sample.beta):
        sample = yield from _certified_samples(state, merging, method, sample)
    if support < _LEAST_SUPPORT or run.expired():
        return None
    # With nothing to aim at but the sums, w grows in proportion to them.
    growth = 1.0 if np.ptp(form.p) else form.size / sample.size
    rough = growth * form.coefficients(sample.beta), growth * sample.multipliers
    with run.doing("fitting a model of low rank"):
        model = low_rank_estimate(form, *rough, sample.support_share, run)
    with run.doing("solving the rows near its margin"):
        attempt = model and solve_band(form, model, method, run.within())
    if not attempt:
        return None
    note = "the rows near the margin of a low-rank model"
    run.check_kernel(form, attempt.candidate, attempt.iterations)
    yield Outcome("low rank", attempt.iterations, merging.restore(attempt.candidate), note)
    return replace(merging.reduce(state.latest.candidate), float32=True)


def _certified_samples(
    state: State, merging: Merging, method: Method, sample: Sample
) -> Generator[Outcome, None, Sample]:
    """Give a long fit a model to stop with. Without the time for all rows, the samples grow."""
    form, run = merging.form, state.run
    while True:
        began, note = run.clock(), f"a sample of {sample.size / form.size:.1%}"
        run.check_kernel(form, found := Candidate(sample.beta), sample.iterations)
        yield Outcome("working set", sample.iterations, merging.restore(found), note)
        # That certificate took one product with the sample's support vectors. So does the fit.
        in_time = (run.clock() - began) * form.size / sample.size < run.seconds_left
        size = int(_SAMPLE_SHARE * form.size) if in_time else 2 * sample.size
        if run.expired() or not 2 * sample.size <= size <= form.size / 2:
            return sample
        sample = solve_sample(form, size, method, run.within())
