"""Deciding whether a hard margin exists, by the cheapest test that can tell."""

import math

from margins._driver.run import Run
from margins._form.form import Form
from margins._methods import separability
from margins._methods.separability import Verdict


def decide(form: Form, run: Run) -> Verdict:
    """Decide, as a stage of the run, for the form of a hard margin."""
    if (verdict := separability.by_copies(form)) is not None:
        return verdict
    if separability.descent_pays(form):
        verdict, own = separability.by_descent(form, run)
        run.record("coordinate descent", own.iterations, own.objective, own.gap, str(verdict))
        if verdict.separable:
            return verdict
    verdict, rounds = separability.by_linear_program(form.gram, form.sign, run)
    run.record("HiGHS", rounds, math.nan, math.nan, str(verdict))
    return verdict
