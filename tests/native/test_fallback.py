"""Who waits for the compiler, and who is told."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from margins._native import fallback, jit
from tests.support import ROOT


def test_no_small_fit_or_prediction_compiles_anything(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, Path(__file__).with_name("small_fits.py")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "compiling" not in done.stderr
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.fixture
def loop():
    """One of ours that has never been compiled, and has no file to be cached by."""
    space = {"__name__": "margins._native.kkt"}
    exec("def double(x): return 2 * x", space)
    jit._announce.cache_clear()
    return jit.compiled(space["double"])


def test_the_interpreter_serves_until_it_has_used_up_the_allowance(loop, monkeypatch, caplog):
    monkeypatch.setattr(fallback, "allowance", 1e-4)
    assert fallback.avoids_compiler(10, loop)
    assert fallback.call_or_interpret(10, loop, 4) == 8
    assert (loop.signatures, caplog.text) == ([], "")
    with fallback.standing_in():
        sum(range(10**6))
    assert fallback.call_or_interpret(10, loop, 4) == 8
    assert "compiling" in caplog.text


def test_large_work_waits_and_small_work_then_uses_that_version_of_its_loop(loop, monkeypatch):
    monkeypatch.setattr(fallback, "allowance", 60.0)
    assert fallback.call_or_interpret(fallback.SMALL + 1, loop, 4) == 8
    assert not fallback.avoids_compiler(10, loop, 5)
    assert fallback.avoids_compiler(10, loop, 0.5)


def test_a_fit_that_has_run_once_never_waits_again():
    """This process stands for the first, and leaves its loops on disk for the second."""
    code = """if True:
        import numpy as np, margins as mg
        X = np.random.default_rng(0).standard_normal((2700, 4))
        for kernel in (mg.RBF(gamma=0.3), mg.Linear()):
            mg.SoftMargin(X, X[:, 0] + X[:, 1] ** 2 > 1, kernel=kernel).solve()
    """
    exec(code, {})
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
