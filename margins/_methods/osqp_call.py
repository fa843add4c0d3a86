"""Calling OSQP so that Ctrl-C and the time limit always get through.

OSQP listens for both while it iterates, but it first factors a matrix, and holds the interpreter
meanwhile. So a large problem goes to another process, which runs this file as a script.
"""

import contextlib
import math
import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

# Below both of these, the factorisation takes about a second at most.
_MOST_ENTRIES = 1_000_000
_MOST_UNKNOWNS = 10_000
_GRACE_SECONDS = 1.0  # for starting the process and handing the answer back
_INTERRUPTED = 10  # OSQP's status


def solve(data: dict[str, Any], options: dict[str, Any]) -> Any:
    """OSQP's result for CVXPY's data. Where it has none, a `ValueError` says why."""
    upper = np.concatenate([data["b"], data["G"]])
    lower = np.concatenate([data["b"], np.full(len(data["G"]), -np.inf)])
    P, A = _int32(sparse.triu(data["P"])), _int32(sparse.vstack([data["A"], data["F"]]))
    small = P.nnz + A.nnz <= _MOST_ENTRIES and sum(A.shape) <= _MOST_UNKNOWNS
    result = (_here if small else _apart)((P, data["q"], A, lower, upper), options)
    if isinstance(result, Exception):
        raise result
    if result.info.status_val == _INTERRUPTED:
        raise KeyboardInterrupt  # OSQP has swallowed the signal, and CVXPY would call it a failure
    return result


def _int32(matrix: Any) -> Any:
    matrix = sparse.csc_array(matrix)
    parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sparse.csc_matrix(parts, shape=matrix.shape)


class _Muted:
    """OSQP prints what `steps` reports anyway. Other threads may still print."""

    def __init__(self) -> None:
        self._stream, self._thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _here(problem: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The result, or the error, as plain data."""
    import osqp

    solver = osqp.OSQP()
    with contextlib.redirect_stdout(sys.stdout if options["verbose"] else _Muted()):
        try:
            solver.setup(*problem, **options)
        except osqp.OSQPException as error:
            return ValueError(f"its set-up failed with code {error}")
        except (TypeError, ValueError) as error:
            return error
        result = solver.solve(raise_error=False)
    names = [name for name in dir(result.info) if not name.startswith("_")]
    info = SimpleNamespace(**{name: getattr(result.info, name) for name in names})
    return SimpleNamespace(**vars(result) | {"info": info})


def _apart(problem: tuple[Any, ...], options: dict[str, Any]) -> Any:
    seconds = options.get("time_limit", math.inf) + _GRACE_SECONDS
    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__],
            input=pickle.dumps((problem, options)),
            stdout=subprocess.PIPE,
            stderr=None if options["verbose"] else subprocess.DEVNULL,
            timeout=seconds if seconds < 1e6 else None,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return TimeoutError("the time ran out before its first iteration")
    except subprocess.CalledProcessError as error:
        return ValueError(f"its process ended with status {error.returncode}")
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    pickle.dump(_here(*pickle.load(sys.stdin.buffer)), answer)
