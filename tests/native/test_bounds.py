"""Compiled loops read nothing outside their arrays, whatever float32 makes of the input."""

import os
import subprocess
import sys

from tests.support import ROOT

FAR_ROWS = """if True:
    import contextlib, warnings, numpy as np, margins as mg
    from margins._native import fallback
    warnings.simplefilter("ignore")
    fallback.allowance = 0.0
    for n in (300, 450):
        X, c = np.random.default_rng(0).standard_normal((n, 3)) + 1e5, np.arange(n) % 3
        for learner, y in ((mg.SoftMargin, c > 0), (mg.Multiclass, c)):
            with contextlib.suppress(mg.MarginsError):
                learner(X, y, kernel=mg.Polynomial(3, coef0=1)).solve(time_limit=0.5, threads=1)
"""


def test_rows_far_from_zero_do_not_kill_the_process():
    assert subprocess.run([sys.executable, "-c", FAR_ROWS], cwd=ROOT).returncode == 0


def test_the_loops_run_with_numba_switched_off():
    code = """if True:
        import numpy as np, margins as mg
        X = np.random.default_rng(0).normal(size=(1200, 3))
        print(mg.SoftMargin(X, X[:, 0] + X[:, 1] ** 2 > 1, kernel=mg.RBF(gamma=0.5)).solve().status)
    """
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=settings, text=True)
        == "optimal\n"
    )
