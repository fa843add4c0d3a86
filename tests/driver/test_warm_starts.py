"""A warm start finds its support vectors by value, and ends where a cold one does."""

import numpy as np
import pytest
from scipy import sparse

import margins as mg
from margins._driver import starts as warm_starts
from tests.support import blobs

X, y = blobs(1300, 4)
X[1200:] = X[:100]  # repeats, with the same label
RBF, t = mg.RBF(gamma=0.3), np.sin(X[:, 0]) + X[:, 1] * y
ORDER = np.random.default_rng(0).permutation(1300)[:1290]
POSED = {
    "soft": lambda rows: mg.SoftMargin(X[rows], y[rows], kernel=RBF),
    "sparse": lambda rows: mg.SoftMargin(sparse.csr_array(X[rows]), y[rows], kernel=RBF),
    "regression": lambda rows: mg.Regression(X[rows], t[rows], kernel=RBF),
    "quantile": lambda rows: mg.Quantile(X[rows], t[rows], kernel=RBF, tau=0.8),
    "one class": lambda rows: mg.OneClass(X[rows], kernel=RBF),
    "written": lambda rows: mg.Quantile(X[rows], t[rows], kernel=RBF).primal(),
}


@pytest.mark.parametrize("name", POSED)
@pytest.mark.parametrize("loaded", [False, True])
def test_rows_may_come_go_and_change_places(name, loaded, tmp_path, monkeypatch):
    earlier = POSED[name](np.arange(1290)).solve()
    if loaded:
        earlier.model.save(tmp_path / "model")
        earlier = mg.load(tmp_path / "model")
    starts, honest = [], warm_starts.warm_start
    monkeypatch.setattr(
        warm_starts, "warm_start", lambda *given: starts.append(honest(*given)) or starts[0]
    )
    warm, cold = (POSED[name](ORDER).solve(warm_start=start) for start in (earlier, None))
    assert mg.compare(warm, cold)
    found = cold._training
    optimum = found.state if found.beta is None else found.beta
    assert np.abs(starts[0].beta - optimum).sum() < np.abs(optimum).sum() / 4


def test_a_row_that_changed_in_place_is_not_missed():
    earlier, moved = POSED["soft"](np.arange(1290)).solve(), X.copy()
    moved[np.setdiff1d(np.arange(100, 1200), earlier.support)[:20]] *= -1
    problem = mg.SoftMargin(moved, y, kernel=RBF)
    assert mg.compare(problem.solve(warm_start=earlier), problem.solve())


def test_a_linear_model_starts_from_its_w():
    model = mg.SoftMargin(X[:1290], y[:1290]).solve().model
    problem = mg.SoftMargin(X[ORDER], y[ORDER])
    assert mg.compare(problem.solve(warm_start=model), problem.solve())


def test_a_start_that_is_of_no_use_is_said_to_be():
    earlier = mg.SoftMargin(*blobs(30, 4, seed=5), kernel=RBF).solve()
    solution = POSED["soft"](ORDER).solve(warm_start=earlier)
    assert solution.status == "optimal"
    assert "starting cold" in solution.steps[0].note
