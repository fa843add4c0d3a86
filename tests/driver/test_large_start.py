"""A large kernel fit begins with a sample and a model of low rank. Here "large" is lowered."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

import margins as mg
from margins._driver import large_start
from margins._driver.run import Run
from margins._methods.kernel import low_rank

RBF = mg.RBF(gamma=0.25)


@pytest.fixture(autouse=True)
def _lowered(monkeypatch):
    lowered = {"_LEAST_VARIABLES": 1000, "_FIRST_SAMPLE": 300, "_LEAST_SUPPORT": 0, "_LONG_FIT": 0}
    for name, value in lowered.items():
        monkeypatch.setattr(large_start, name, value)
    monkeypatch.setattr(low_rank, "_FIRST_LANDMARKS", 64)
    monkeypatch.setattr("margins._kernels.known_product.LEAST_COLUMNS", 100)
    monkeypatch.setattr("margins._certificate.screening._LEAST_VALUES", 0)


def waves(n=4000, d=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.5 * random.standard_normal(n)


def by_hand(X, y):
    f = mg.Function(RBF)
    return mg.minimize(f.norm_squared / 2 + cp.sum(cp.pos(1 - cp.multiply(np.sign(y), f(X)))))


X, VALUES = waves()
SIGNS, LIBSVM = np.sign(VALUES), {"gamma": 0.25, "tol": 1e-6}
CASES = {
    "hinge": (lambda: mg.SoftMargin(X, SIGNS, kernel=RBF), svm.SVC(**LIBSVM), SIGNS),
    "by hand": (lambda: by_hand(X, VALUES), svm.SVC(**LIBSVM), SIGNS),
    "tube": (
        lambda: mg.Regression(X, VALUES, kernel=RBF, epsilon=0.5),
        svm.SVR(epsilon=0.5, **LIBSVM),
        VALUES,
    ),
    "one class": (lambda: mg.OneClass(X, kernel=RBF, nu=0.3), svm.OneClassSVM(nu=0.3, **LIBSVM), 0),
}


@pytest.mark.parametrize("name", CASES)
def test_the_low_rank_start_is_near_the_optimum_and_the_answer_is_libsvms(name):
    problem, peer, y = CASES[name]
    solution, peer = problem().solve(), peer.fit(X, y + 0 * VALUES)
    (start,) = (step for step in solution.steps if step.solver == "low rank")
    assert solution.status == "optimal"
    assert start.gap < 0.1
    theirs = peer.dual_coef_[0] / (0.3 * len(X) if name == "one class" else 1)
    ours = rbf_kernel(X[:200], solution.support_vectors, gamma=0.25) @ solution.dual_coef
    expected = rbf_kernel(X[:200], peer.support_vectors_, gamma=0.25) @ theirs
    assert np.abs(ours - expected).max() < 0.02 * np.abs(expected).max()


def test_the_answer_does_not_depend_on_the_threads():
    one, two = (CASES["hinge"][0]().solve(threads=count) for count in (1, 2))
    assert np.array_equal(one.alpha, two.alpha)
    assert one.certificate == two.certificate


def test_wide_rows_are_seen_to_have_no_low_rank_before_any_pass(monkeypatch):
    monkeypatch.setattr(low_rank, "_Model", None)
    X, y = waves(2600, d=60)
    solution = mg.SoftMargin(X, y > 0, kernel=mg.RBF(gamma=1 / 60)).solve()
    assert solution.status == "optimal"
    assert "low rank" not in [step.solver for step in solution.steps]


def test_a_warm_start_needs_no_other():
    problem = CASES["hinge"][0]()
    steps = problem.replace(C=1.1).solve(warm_start=problem.solve()).steps
    assert not any("sample" in step.note or step.solver == "low rank" for step in steps)


@pytest.mark.parametrize("name", ["hinge", "by hand"])
def test_ctrl_c_leaves_the_best_model_so_far(name, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(large_start, "solve_band", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        CASES[name][0]().solve()
    solution, best = caught.value.solution, svm.SVC(**LIBSVM).fit(X, SIGNS)
    assert solution.status == "inaccurate"
    assert np.mean(np.sign(solution.decision_function(X)) == SIGNS) > best.score(X, SIGNS) - 0.04
    monkeypatch.setattr(large_start, "solve_sample", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        CASES[name][0]().solve()
    assert caught.value.solution is None


def test_without_the_time_for_all_rows_the_samples_grow(monkeypatch):
    """By this clock each certificate takes a second, and the time is up after the third."""
    ticks = itertools.count()
    monkeypatch.setattr(Run, "clock", staticmethod(lambda: next(ticks) / 2))
    monkeypatch.setattr(Run, "seconds_left", property(lambda run: 3.0 - len(run.steps)))
    with pytest.warns(mg.MarginsWarning, match="time limit"):
        solution = CASES["hinge"][0]().solve(time_limit=3)
    notes = [step.note for step in solution.steps]
    assert notes == ["a sample of 7.5%", "a sample of 15.0%", "a sample of 30.0%"]
    assert solution.status == "time_limit"
    assert 300 < len(solution.support) <= 1200


def test_a_long_product_shows_its_progress(monkeypatch):
    shown = []
    monkeypatch.setattr("margins._kernels.gram._LONG_PRODUCT", 10**6)
    monkeypatch.setattr("margins._kernels.fused._LEAST_MIRRORED", 100)
    monkeypatch.setattr(Run, "_draw", lambda run, gap, support, doing: shown.append(doing))
    CASES["hinge"][0]().solve(progress=True, threads=1)
    assert ", fitting a model of low rank" in shown
    assert ", kernel product 100%" in shown
    assert len({text for text in shown if "product" in text}) > 2
    assert shown[-1] == ""
