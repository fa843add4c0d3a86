"""The shortcuts of large problems, brought down to problems that the referee can check."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from margins._certificate.screening import ScreenedScores
from margins._driver import large_start
from margins._kernels.known_product import KnownProduct
from margins._methods.kernel.rounds import Rounds
from margins._methods.linear import sifting
from margins._methods.merging import Merging

THRESHOLDS = {
    "_kernels.fused.FEW_VALUES": 0,
    "_kernels.fused._BAND": 24,
    "_kernels.fused._LEAST_MIRRORED": 1,
    "_kernels.gram._FEW_ROWS": 0,
    "_kernels.storage.FEW_VALUES": 0,
    "_driver.small_forms._MOST_ROWS": 0,
    "_certificate.screening._LEAST_VALUES": 0,
    "_certificate.screening._PROBED": 4,
    "_kernels.known_product.LEAST_COLUMNS": 1,
    "_driver.large_start._LEAST_VARIABLES": 24,
    "_driver.large_start._FIRST_SAMPLE": 12,
    "_driver.large_start._LEAST_SUPPORT": 0,
    "_driver.large_start._LONG_FIT": 2000,
    "_methods.kernel.low_rank._MOST_UNEXPLAINED": 0.9,
    "_methods.kernel.subproblems._WIDEST": 0.95,
    "_methods.finish.active_set.ALL_VARIABLES": 30,
    "_methods.kernel.rounds.FEW_ROWS": 0,
    "_methods.kernel.working_set.FEW_ROWS": 0,
    "_methods.kernel.working_set._BLOCK": 16,
    "_methods.linear.sifting.sample_size": lambda variables, unknowns: max(variables // 7, 2),
    "_methods.merging._LEAST_VARIABLES": 0,
}


@contextmanager
def low_thresholds(taken: Counter):
    """`taken` counts each use of a shortcut."""

    def watch(name, owner, attribute, applies=lambda *arguments, **named: True):
        original = getattr(owner, attribute)

        def counted(*arguments, **named):
            taken[name] += bool(applies(*arguments, **named))
            return original(*arguments, **named)

        stack.enter_context(mock.patch.object(owner, attribute, counted))

    with ExitStack() as stack:
        for name, value in THRESHOLDS.items():
            stack.enter_context(mock.patch(f"margins.{name}", value))
        watch("merging", Merging, "restore", lambda merged, _: merged.form is not merged.original)
        watch("float32", Rounds, "converge", lambda _, part, beta, scores, goal, float32: float32)
        watch("sifting", sifting, "sifted_newton")
        watch("band", large_start, "solve_band")
        watch("screening", ScreenedScores, "refine", lambda scores, *_: scores.largest_error)
        watch("known product", KnownProduct, "times", _follows)
        yield


def _follows(known, coefficients, rows, product, exact):
    """Whether few coefficients have changed since the product that is known."""
    changed = np.count_nonzero(coefficients != known._coefficients)
    return 0 < changed < np.count_nonzero(coefficients) / 2
