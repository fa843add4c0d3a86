"""The path against hand calculations, `exact`, and LIBSVM."""

import pickle
from fractions import Fraction as F
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC, SVR

import margins as mg
from tests.support import blobs

TWO = mg.SoftMargin([[0], [2]], [0, 1])


def grid_problem(seed):
    """Whole numbers from few values, so that rows repeat, tie and line up."""
    random = np.random.default_rng(seed)
    n, d = random.integers(2, 10), random.integers(1, 4)
    X, kernel = (
        random.integers(-2, 3, (n, d)),
        [mg.Linear(), mg.Polynomial(2, coef0=1)][seed % 3 // 2],
    )
    weights = None if seed % 5 else np.append([1, 1], random.integers(0, 4, n - 2))
    shared = {"kernel": kernel, "sample_weight": weights}
    if seed % 4 == 0:
        y = np.append([-3, 3], random.integers(-3, 4, n - 2))
        return mg.Regression(X, y, epsilon=random.choice([0, 0.5, 1]), **shared)
    if seed % 6 == 1:
        y = np.append([-3, 3], random.integers(-3, 4, n - 2))
        return mg.Quantile(X, y, tau=random.choice([0.25, 0.5, 0.9]), **shared)
    if seed % 28 == 7:
        return mg.SoftMargin(X, np.ones(n), fit_intercept=False, **shared)
    y = np.append([0, 1], random.integers(0, 2, n - 2))
    return mg.SoftMargin(X, y, fit_intercept=seed % 7 > 0, **shared)


def test_two_points_by_hand():
    """α = C until the margin 1/w = 1/(2C) has shrunk to 1. Until then b may be anything between."""
    path = mg.path(TWO, exact=True)
    assert path.breakpoints == (F(1, 2),)
    assert [(e.C, e.reach, e.leave) for e in path.events] == [(F(1, 2), (0, 1), ())]
    assert (path.at("1/8").w, path.at("1/8").b_interval) == ((F(1, 4),), (-1, F(1, 2)))
    assert path.at(100).alpha == (F(1, 2), F(1, 2))
    for text in (str(path), str(mg.path(TWO))):
        for formula in ("α = (C, C)", "w = (2 C)", "−1 ≤ b ≤ 1 − 4 C", "b = −1", "rows 0, 1 reach"):
            assert formula in text
    assert r"\tfrac{1}{2} \le  C" in path.latex()


def test_b_is_bounded_by_each_row_in_turn():
    """With α = (C, 0, 0, C), w = (C, 0). The four rows ask b ≤ 1 − 3C, b ≥ 1 − 4C, and so on."""
    problem = mg.SoftMargin([[3, 3], [4, 3], [1, 1], [2, 3]], [1, 1, -1, -1])
    assert "max(1 − 4 C, −1 − 2 C) ≤ b ≤ min(−1 − C, 1 − 3 C)" in str(mg.path(problem, True))


@pytest.mark.parametrize("seed", range(200))
def test_the_path_is_the_exact_answer_on_grids(seed):
    problem, random = grid_problem(seed), np.random.default_rng(seed)
    exact, floats = mg.path(problem, exact=True), mg.path(problem)
    assert all(type(C) is F for C in exact.breakpoints)
    assert floats.breakpoints == pytest.approx([float(C) for C in exact.breakpoints], rel=1e-9)
    assert [(e.reach, e.leave) for e in floats.events] == [(e.reach, e.leave) for e in exact.events]

    ends = [F(0), *exact.breakpoints, 3 * max(exact.breakpoints, default=F(1))]
    low, high = list(pairwise(ends))[random.integers(len(ends) - 1)]
    C = (low + 2 * high) / 3
    ours, theirs = exact.at(C), mg.exact(problem.replace(C=C))
    assert (ours.objective, ours.b_interval) == (theirs.objective, theirs.b_interval)
    solution = floats.at(float(C))
    assert (solution.route, solution.status) == ("path", "optimal")
    f = theirs.decision_function(problem.X).astype(float)
    assert_allclose(solution.decision_function(problem.X), f, atol=1e-9)

    # Each answer is checked as it is made, so w is linear on each piece. It bends at each end.
    scores = [0, *((a := exact.at(C)).decision_function(problem.X) - a.b for C in ends[1:])]
    slopes = [(t - s) / (b - a) for (s, a), (t, b) in pairwise(zip(scores, ends, strict=True))]
    assert all((left != right).any() for left, right in pairwise(slopes))


def test_the_events_are_the_changes_in_the_rows_on_the_margin():
    X, y = blobs(40, 2)
    path, on_margin = mg.path(mg.SoftMargin(X, y, kernel=mg.RBF(gamma=1))), []
    for low, high in pairwise([0, *path.breakpoints]):
        solution = path.at((low + high) / 2)
        on_margin.append(set(np.flatnonzero(abs(y * solution.decision_function(X) - 1) < 1e-8)))
    for (before, after), event in zip(pairwise(on_margin), path.events, strict=False):
        assert (set(event.reach), set(event.leave)) == (after - before, before - after)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", ["unequal classes", "repeated rows", "regression"])
def test_the_path_agrees_with_libsvm_on_measured_rows(kind, kernel):
    X, y = blobs(150, 3)
    ours = mg.RBF(gamma=0.3) if kernel == "rbf" else mg.Linear()
    if kind == "regression":
        y, learner, peer = np.sin(X[:, 0]) + y / 3, mg.Regression, SVR
    else:
        rows = np.arange(150) % 50 if kind == "repeated rows" else np.flatnonzero(X[:, 1] < y + 0.5)
        X, y, learner, peer = X[rows], y[rows], mg.SoftMargin, SVC
    path = mg.path(learner(X, y, kernel=ours))
    for C in (1e-3, 0.07, 1, 30):
        solution, fitted = path.at(C), peer(C=C, kernel=kernel, gamma=0.3, tol=1e-9).fit(X, y)
        assert (solution.route, solution.status) == ("path", "optimal")
        theirs = getattr(fitted, "decision_function", fitted.predict)(X) - fitted.intercept_
        assert_allclose(solution.decision_function(X) - solution.b, theirs, atol=2e-4)


def test_the_path_of_a_quantile_agrees_with_clarabel():
    X, y = blobs(60, 2)
    y = X[:, 0] + np.sin(3 * X[:, 1]) + y
    path, w, b = mg.path(mg.Quantile(X, y, tau=0.81)), cp.Variable(2), cp.Variable()
    loss = cp.sum(cp.maximum(0.81 * (y - X @ w - b), -0.19 * (y - X @ w - b)))
    for C in (0.01, 0.3, 20):
        best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss)).solve("CLARABEL")
        assert (path.at(C).route, path.at(C).objective) == ("path", pytest.approx(best))
        assert_allclose(path.at(C).w, w.value, atol=1e-4)


def test_a_path_that_float64_ends_says_where():
    """With so wide a kernel, the rows are independent only in the last digits."""
    path = mg.path(mg.SoftMargin(*blobs(60, 1), kernel=mg.RBF(gamma=0.1)))
    assert "ends early, at C = " in str(path)
    assert path.at(path.breakpoints[-1] / 1000).status == "optimal"


def test_a_path_pickles():
    assert pickle.loads(pickle.dumps(mg.path(TWO))).at(0.25).w == pytest.approx([0.5])


REFUSED = {
    "piecewise linear": lambda: mg.path(TWO.replace(loss="squared_hinge")),
    "one margin constraint": lambda: mg.path(mg.Ordinal([[0], [2]], [0, 1])),
    "Use SoftMargin": lambda: mg.path(mg.HardMargin([[0], [2]], [0, 1])),
    "L2 penalty": lambda: mg.path(TWO.replace(penalty="l1")),
    "5,000 rows": lambda: mg.path(mg.SoftMargin(*blobs(5001, 1))),
    "100 rows": lambda: mg.path(mg.SoftMargin(*blobs(101, 1)), exact=True),
    "irrational": lambda: mg.path(TWO.replace(kernel=mg.RBF(gamma=1)), exact=True),
    "PSD": lambda: mg.path(mg.SoftMargin(*blobs(30, 2), kernel=mg.Sigmoid(gamma=3))),
    "greater than 0": lambda: mg.path(TWO).at(0),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_has_no_path_is_refused(message):
    with pytest.raises(mg.MarginsError, match=message):
        REFUSED[message]()


def test_an_exact_path_rounds_no_tenths():
    """With w = (6C, 3C), rows 0 and 2 ask for 3/5 − 9C ≤ b ≤ 9/10 − 27C, until C = 1/60."""
    problem = mg.Regression([[3, 3], [4, 3], [1, 1], [0, 2]], [1, 2, 0.5, 0], epsilon=0.1)
    path = mg.path(problem, exact=True)
    assert path.breakpoints[0] == F(1, 60)
    for C in (*path.breakpoints, 2):
        assert path.at(C).w == mg.exact(problem.replace(C=C)).w
