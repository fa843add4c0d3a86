"""The routes for the L1 penalty."""

import _thread
import threading
import time

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import margins as mg
from tests.support import blobs, data_path

LOSSES = {"hinge": "highs", "squared_hinge": "sparse"}


def objective(X, y, w, b, loss, C=1.0):
    slack = np.maximum(1 - y * (X @ w + b), 0)
    return np.abs(w).sum() + C * (slack if loss == "hinge" else slack**2).sum()


def clarabel(X, y, loss, C=1.0):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    slack = cp.pos(1 - cp.multiply(y, X @ w + b))
    cost = cp.sum(slack) if loss == "hinge" else cp.sum_squares(slack)
    return cp.Problem(cp.Minimize(cp.norm1(w) + C * cost)).solve(solver="CLARABEL"), w.value


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(150, 60), (30, 300)])
def test_the_objective_and_the_chosen_features_are_those_of_another_solver(loss, shape):
    X, y = blobs(*shape)
    solution = mg.SoftMargin(X, y, penalty="l1", loss=loss, C=0.1).solve()
    value, w = clarabel(X, y, loss, C=0.1)
    assert solution.route == LOSSES[loss]
    assert solution.objective == pytest.approx(value, rel=1e-7)
    assert solution.objective == pytest.approx(objective(X, y, solution.w, solution.b, loss, 0.1))
    assert np.array_equal(solution.w != 0, np.abs(w) > 1e-5)
    assert 0 < np.count_nonzero(solution.w) < shape[1]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_heavy_penalty_leaves_only_the_intercept(loss):
    X, y = blobs(30, 3)[0], np.repeat([-1, 1], [10, 20])
    solution = mg.SoftMargin(X, y, penalty="l1", loss=loss, C=1e-4).solve()
    assert not solution.w.any()
    assert solution.b == pytest.approx(1 if loss == "hinge" else 1 / 3)


@pytest.mark.parametrize("loss", LOSSES)
def test_copied_constant_empty_and_badly_scaled_columns_are_certified(loss):
    X, y = blobs(120, 4)
    X = np.column_stack([X * [1e-4, 1, 1e3, 1] + [0, 0, 0, 1e4], X[:, 1], np.ones(120), 0 * y])
    solution = mg.SoftMargin(X, y, penalty="l1", loss=loss).solve()
    assert solution.objective == pytest.approx(clarabel(X - X.mean(axis=0), y, loss)[0], rel=1e-6)
    assert not solution.w[5:].any()


def test_the_squared_hinge_goes_on_from_a_warm_start():
    problem = mg.SoftMargin(*blobs(300, 40), penalty="l1", loss="squared_hinge")
    cold, warm = problem.solve(), problem.solve(warm_start=problem.replace(C=0.9).solve())
    assert warm.objective == pytest.approx(cold.objective, rel=1e-9)
    assert warm.steps[-1].iterations < cold.steps[-1].iterations


def test_highs_refuses_what_it_cannot_honour():
    problem = mg.SoftMargin(*blobs(3000, 5), penalty="l1")
    with pytest.raises(mg.MarginsError, match="cannot take a warm_start"):
        problem.solve(warm_start=problem.replace(loss="squared_hinge").solve())
    with pytest.raises(mg.MarginsError, match="Raise memory"):
        problem.solve(memory=2**20)


@pytest.fixture(scope="module")
def hard_rows():
    random = np.random.default_rng(0)
    X = sparse.random_array((8000, 4000), density=0.004, rng=random, format="csr")
    return X, random.choice([-1, 1], 8000)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_time_limit_gives_a_model_with_its_true_objective(loss, hard_rows):
    problem = mg.SoftMargin(*hard_rows, penalty="l1", loss=loss, C=100)
    with pytest.warns(mg.MarginsWarning, match="time limit"):
        solution = problem.solve(time_limit=0.02)
    assert solution.status == "time_limit"
    value = objective(*hard_rows, solution.w, solution.b, loss, 100)
    assert solution.certificate.dual < solution.objective == pytest.approx(value)


def test_ctrl_c_stops_highs_itself(hard_rows):
    problem, before = mg.SoftMargin(*hard_rows, penalty="l1", C=100), set(threading.enumerate())
    workers = []

    def interrupt():
        while not workers:
            time.sleep(0.1)
            workers.extend(set(threading.enumerate()) - before - {threading.current_thread()})
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        problem.solve(progress=False)
    workers[0].join(10)  # left alone, it would run for minutes
    assert not workers[0].is_alive()


@pytest.mark.parametrize(
    ("name", "optimum"), [("binary/a9a", 11458.4144), ("text/rt-polarity", 5986.30374)]
)
def test_reference_objectives(name, optimum):
    solution = mg.SoftMargin(*mg.read_libsvm(data_path(name)), penalty="l1").solve()
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
