"""margins against itself: more rows, more threads, a small budget, one row, and starting up.

Each suite takes the data folder or None, and the seconds to spend on repeating a fit.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial

import large
import ordinary
import sides
import workloads
from datasets import clusters, friedman, gaussian, waves, zipf
from measuring import apart, measure, timed, warmed
from reporting import table

RESULT_BYTES = 48  # for each row
FIRST_FIT = """
import numpy as np, margins as mg
X = np.random.default_rng(0).standard_normal(({rows}, 13))
mg.SoftMargin(X, X[:, 0] + X[:, 1] ** 2 > 1, kernel=mg.RBF(gamma=1 / 13)).solve()
"""
FIVE_FITS = """
import numpy as np, margins as mg
from scipy import sparse
random, rbf = np.random.default_rng(0), mg.RBF(gamma=0.1)
X = random.standard_normal((6000, 10))
target = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * random.standard_normal(6000)
wide = sparse.random_array((6000, 5000), density=0.005, rng=random, format="csr")
mg.SoftMargin(X, target > 0, kernel=rbf).solve()
mg.Regression(X, target, kernel=rbf).solve()
mg.SoftMargin(X, target > 0).solve()
mg.SoftMargin(wide, wide @ random.standard_normal(5000) > 0).solve()
mg.Multiclass(X, target.argsort().argsort() // 1500, kernel=rbf).solve()
"""


def growth(folder, budget: float) -> str:
    """Seconds and added MiB at 1, 3 and 10 times the rows."""
    found, unit = [], 10_000 if folder else 1200
    for name, rows, n, settings in (
        ("RBF, waves", waves, unit, {"C": 1, "gamma": 0.125}),
        ("linear, Gaussian", gaussian, 10 * unit, {"C": 1}),
        ("linear, Zipf", partial(zipf, d=10 * unit), 3 * unit, {"C": 1}),
    ):
        runs = [
            apart(measure, sides.margins_classifier, partial(rows, k * n), settings, budget)
            for k in (1, 3, 10)
        ]
        found.append([name, f"{n:,}", *(f"{r.seconds:.3g} s, {r.added:.0f} MiB" for r in runs)])
    return table(["fit", "rows", "1×", "3×", "10×"], found)


def threads(folder, budget: float) -> str:
    """Two threads against one. The yardstick is one n × n_SV product, as predicting X takes."""
    found = []
    for workload in (w for w in workloads.every(folder, 0, 0) if w.suite == "rbf"):
        try:
            X, y = workload.rows()
        except FileNotFoundError as error:
            print(f"skipped {workload.name}: {error}", file=sys.stderr)
            continue
        fit = partial(sides.margins_classifier, X, y, **workload.settings)
        two, _, solution = warmed(partial(fit, threads=2), budget)
        one = timed(partial(fit, threads=1), budget)[0]
        floor = timed(partial(solution.decision_function, X), budget / 4)[0]
        figures = f"{one:.3g}", f"{two:.3g}", f"{one / two:.2f}", f"{two / floor:.1f}"
        found.append([workload.name, *figures])
    return table(["data", "1 thread, s", "2 threads, s", "speed-up", "products"], found)


def _held(side, rows, settings) -> tuple[int, float, float, float]:
    """The rows, and in MiB: the data, what the first fit of its size adds, and its pickle."""
    X, y = rows()
    side(X[::10], y[::10], **settings)  # loads the compiled code
    _, added, fitted = timed(partial(side, X, y, **settings), 0)
    return len(y), len(pickle.dumps(X)) / 2**20, added, len(pickle.dumps(fitted)) / 2**20


def memory(folder, budget: float) -> str:
    """What a fit adds, against its budget, twice the data and some bytes a row."""
    small, plain = {"C": 1, "memory": 2**26}, sides.margins_classifier
    cases = {name: (sides.margins_named, *case) for name, case in ordinary.many_classes(0).items()}
    cases["linear, 3,000,000 × 2"] = plain, partial(gaussian, 3 * 10**6, 2), small
    cases["RBF, 3,000 × 5,000"] = plain, partial(clusters, 0, 3000, 5000), small | {"gamma": 2e-4}
    found = []
    for name, (side, rows, settings) in cases.items():
        n, data, added, kept = apart(_held, side, rows, settings)
        given = settings.get("memory", 2**30) / 2**20
        allowed = given + 2 * data + RESULT_BYTES * n / 2**20
        found.append([name, *(f"{x:,.0f}" for x in (data, given, allowed, added, kept))])
    return table(["fit, in MiB", "data", "`memory`", "allowed", "added", "pickled"], found)


def one_row(folder, budget: float) -> str:
    """Predicting a single row with a regression that keeps nearly all its rows."""
    X, y = friedman(0, 12_000 if folder else 1500)
    fits = [side(X, y, "SVR", epsilon=0.01) for side in (sides.margins_named, sides.sklearn_named)]
    ours, theirs = (warmed(partial(fit.predict, X[:1]), budget)[0] for fit in fits)
    times = [f"{1e6 * seconds:.0f}" for seconds in (ours, theirs)]
    row = [f"{len(fits[0].support_):,}", *times, f"{theirs / ours:.3g}"]
    return table(["support vectors", "margins, µs", "LIBSVM, µs", "ratio"], [row])


def starting(folder, budget: float) -> str:
    """Seconds for a process to import margins and fit: the first ever, and the next two."""
    found = []
    for name, code in (
        ("RBF, 300 rows", FIRST_FIT.format(rows=300)),
        ("RBF, 6,000 rows", FIRST_FIT.format(rows=6000)),
        ("five kinds, 6,000 rows", FIVE_FITS),
    ):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", code]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            run = partial(subprocess.run, command, env=environment, cwd=cache, check=True)
            seconds = [timed(run, 0)[0] for _ in range(3)]
        wait = sum(seconds) - 3 * min(seconds)
        found.append([name, *(f"{value:.2f}" for value in (*seconds, wait))])
    return table(["fits", "first process, s", "second, s", "third, s", "whole wait, s"], found)


SUITES = {
    "memory": memory,
    "growth": growth,
    "threads": threads,
    "large": large.fits,
    "compress": large.compression,
    "one-row": one_row,
    "starting": starting,
}
