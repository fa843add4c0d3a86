"""margins against itself: more rows, more threads, the floor, and starting up."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import sides
from datasets import gaussian, waves, zipf
from measuring import apart, measure, timed

FIRST_FIT = """
import numpy as np, margins as mg
X = np.random.default_rng(0).standard_normal((270, 13))
mg.SoftMargin(X, X[:, 0] + X[:, 1] ** 2 > 1, kernel=mg.RBF(gamma=1 / 13)).solve()
"""


def growth(unit: int, budget: float) -> list[list]:
    """Seconds and peak MB at 1, 3 and 10 times the rows."""
    table = []
    for name, rows, n, settings in (
        ("RBF, waves", waves, unit, {"C": 1, "gamma": 0.125}),
        ("linear, Gaussian", gaussian, 10 * unit, {"C": 1}),
        ("linear, Zipf", partial(zipf, d=10 * unit), 3 * unit, {"C": 1}),
    ):
        runs = [
            apart(measure, sides.margins_classifier, partial(rows, k * n), settings, budget)
            for k in (1, 3, 10)
        ]
        table.append([name, f"{n:,}", *(f"{r.seconds:.3g} s, {r.peak:.0f} MB" for r in runs)])
    return table


def threads_and_floor(workload, budget: float) -> list:
    """Certifying a kernel fit takes one n × n_SV product, which is what predicting X costs."""
    X, y = workload.rows()
    fit = partial(sides.margins_classifier, X, y, **workload.settings)
    solution = fit()
    one, two = (timed(partial(fit, threads=count), budget)[0] for count in (1, 2))
    floor = timed(partial(solution.decision_function, X), budget / 4)[0]
    return [workload.name, f"{one:.3g}", f"{two:.3g}", f"{one / two:.2f}", f"{two / floor:.1f}"]


def starting_up() -> tuple[float, float]:
    """Seconds for a process to import margins and fit 270 rows: the first ever, and later ones."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(
            subprocess.run, [sys.executable, "-c", FIRST_FIT], env=environment, check=True
        )
        return timed(run, 0)[0], timed(run, 4)[0]
