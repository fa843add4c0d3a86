"""Timing one side on one workload, in a process of its own."""

import math
import multiprocessing
import resource
import statistics
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import sides
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

import margins as mg

MOST_RUNS = 1000  # many, so that a short fit is not judged by one noisy moment
WARM_UP_ROWS = 1500


@dataclass(frozen=True)
class Measurement:
    seconds: float
    runs: int
    peak: float
    """The process's largest resident size in MB: interpreter, libraries and data included."""
    status: str = ""
    primal: float = math.nan
    bound: float = math.nan
    """The certified lower bound on the optimum."""
    prediction: float = math.nan
    score: float = math.nan


def timed(function, budget: float):
    """The median time of as many runs as start within the budget, their number, and the result."""
    times = []
    while not times or (sum(times) < budget and len(times) < MOST_RUNS):
        result = None  # the last answer must not count in the next one's memory
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median(times), len(times), result


def apart(function, *arguments):
    """The result of a call in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def measure(side, rows, settings: dict, budget: float) -> Measurement:
    warnings.simplefilter("ignore", ConvergenceWarning)  # the gap column shows how far off it is
    X, y = rows()
    X = sides.favourite_format(side, X)
    sample = np.random.default_rng(0).permutation(len(y))[: min(WARM_UP_ROWS, len(y) // 5 + 50)]
    side(X[sample], y[sample], **settings)
    seconds, runs, fitted = timed(lambda: side(X, y, **settings), budget)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )
    if fitted is None:
        return Measurement(seconds, runs, peak)
    solution = getattr(fitted, "solution_", fitted)
    figures = {"status": getattr(solution, "status", "")}
    regression = "epsilon" in settings
    if settings and (regression or len(np.unique(y)) == 2):
        decide = fitted.predict if regression else fitted.decision_function
        figures["prediction"], _, f = timed(lambda: decide(X), budget / 4)
        figures["primal"] = primal(solution, f, y, settings)
        figures["bound"] = (
            solution.certificate.dual if isinstance(solution, mg.Solution) else math.nan
        )
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    predicted = side(X, y, **settings).predict(X_test)
    score = (
        1 - np.mean((predicted - y_test) ** 2) / y_test.var()
        if regression
        else np.mean(predicted == y_test)
    )
    return Measurement(seconds, runs, peak, score=float(score), **figures)


def primal(fitted, f, y, settings) -> float:
    """The objective of anyone's model, from its values f on the training rows."""
    ours = isinstance(fitted, mg.Solution)
    if "gamma" not in settings:
        squared_norm = np.square(fitted.w if ours else fitted.coef_).sum()
    elif ours:
        squared_norm = fitted.dual_coef @ (f[fitted.support] - fitted.b)
    else:
        coefficients = sparse.csr_array(fitted.dual_coef_)
        squared_norm = (coefficients @ (f[fitted.support_] - fitted.intercept_[0]))[0]
    if "epsilon" in settings:
        loss = np.abs(y - f) - settings["epsilon"]
    else:
        loss = 1 - np.where(y == y.max(), f, -f)
    return float(squared_norm / 2 + settings["C"] * np.maximum(loss, 0).sum())
