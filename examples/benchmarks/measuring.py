"""Timing one side on one workload."""

import math
import multiprocessing
import os
import re
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import cvxpy as cp
import numpy as np
import sides
from numba.core import event
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import margins as mg

MOST_RUNS = 1000  # many, so that a short fit is not judged by one noisy moment
LONG = 10  # seconds; beside a run of this length, loading compiled code does not count
SAMPLE = 1000  # rows to predict
PROCESS = Path("/proc/self")  # only Linux lets a process measure one call's peak memory

# A new installation solves small problems in NumPy until compiling would pay. We time the fits
# that come after that, and "starting" times the first. The module's name depends on the version.
for module in ("fallback", "waiting"):
    with suppress(ImportError):
        import_module(f"margins._native.{module}").allowance = 0


@dataclass(frozen=True, eq=False)
class Measurement:
    seconds: float
    added: float = math.nan
    """MiB by which the fit raised the process's resident size, at its peak."""
    status: str = ""
    primal: float = math.nan
    bound: float = math.nan
    """The certified lower bound on the optimum."""
    prediction: float = math.nan
    predicted: np.ndarray | None = None


def resident(entry: str) -> float:
    if not PROCESS.exists():
        return math.nan
    return int(re.search(rf"{entry}:\s*(\d+)", (PROCESS / "status").read_text())[1]) / 1024


def timed(function, budget: float, least: int = 1):
    """The median time of the runs that start within the budget; the last one's MiB and result."""
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < MOST_RUNS):
        result = None  # the last answer must not count in the next one's memory
        if PROCESS.exists():
            (PROCESS / "clear_refs").write_text("5")  # forgets the peak so far
        before, start = resident("VmRSS"), time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times), resident("VmHWM") - before, result


def warmed(function, budget: float):
    """`timed`, after a run that loads compiled code. One that is long and compiles none counts."""
    with event.install_recorder("numba:compile") as compiled:
        seconds, added, result = timed(function, 0)
    if seconds > max(LONG, budget) and not compiled.buffer:
        return seconds, added, result
    del result
    return timed(function, budget)


def apart(function, *arguments):
    """The result of a call in a new process, so that it reuses no other call's memory."""
    context, here = multiprocessing.get_context("forkserver"), str(Path(__file__).parent)
    # The server imports the libraries once for all processes, and finds modules only by this path.
    if here not in (paths := os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, here]))
    context.set_forkserver_preload(["scaling"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *arguments).result()


def margins_folder() -> Path:
    return Path(mg.__file__).resolve().parent


def measure(side, rows, settings: dict, budget: float, scored: bool = False) -> Measurement:
    """With `scored`, a peer's objective is computed too."""
    warnings.simplefilter("ignore")  # the table shows how each side ended
    X, y = rows()
    X, ours = sides.prepared(side, X), getattr(side, "func", side).__name__.startswith("margins")
    try:
        seconds, added, fitted = (warmed if ours else timed)(lambda: side(X, y, **settings), budget)
    except mg.MarginsError as error:
        return Measurement(math.nan, status=f"refused: {error}")
    if isinstance(fitted, cp.Problem):
        return Measurement(seconds, added, primal=fitted.value)
    solution = getattr(fitted, "solution_", fitted)
    figures = {"status": getattr(solution, "status", "")}
    if isinstance(solution, mg.Solution):
        figures |= {"primal": solution.certificate.primal, "bound": solution.certificate.dual}
    elif scored and not ours:
        figures["primal"] = primal(fitted, X, y, **settings)
    if fitted is not None and not hasattr(side, "func"):
        sample = X[:: -(-X.shape[0] // SAMPLE)]
        figures["prediction"], _, figures["predicted"] = timed(
            lambda: fitted.predict(sample), budget / 10, 1 + ours
        )
    return Measurement(seconds, added, **figures)


def primal(peer, X, y, C, gamma=None, epsilon=None) -> float:
    """The objective of a peer's model."""
    if gamma is None:
        f, squared_norm = peer.decision_function(X), np.square(peer.coef_).sum()
    else:  # LIBSVM would take as long to predict these rows as it took to fit them
        coefficients = sparse.csr_array(peer.dual_coef_).toarray()[0]
        X = X.toarray() if sparse.issparse(X) else X
        vectors, blocks = X[peer.support_], np.array_split(X, len(X) // 200 + 1)
        f = np.concatenate([rbf_kernel(block, vectors, gamma) @ coefficients for block in blocks])
        f, squared_norm = f + peer.intercept_[0], coefficients @ f[peer.support_]
    loss = 1 - np.where(y == y.max(), f, -f) if epsilon is None else np.abs(y - f) - epsilon
    return float(squared_norm / 2 + C * np.maximum(loss, 0).sum())
