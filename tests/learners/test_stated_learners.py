"""The learners that are stated as a user would, against peers and plain CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import LinearSVC

import margins as mg
from tests.support import WAYS, blobs

X, _ = blobs(60, 3)
t = X @ [1, -1, 0.5] + 0.4 * np.sin(9 * X[:, 0])
LEVEL = np.digitize(t, [-1, 0, 1])
PAIRS = np.array([(i, j) for i in range(20) for j in range(20) if t[i] > t[j] + 1])
EVERY_WAY = pytest.mark.parametrize("way", [*WAYS.values(), lambda problem: problem.solve()])


def optimum(w, loss, *constraints):
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), list(constraints)).solve(
        "CLARABEL"
    )


@EVERY_WAY
def test_quantile(way):
    w, b, weights = cp.Variable(3), cp.Variable(), np.arange(60) % 3
    e = t - X @ w - b
    expected = optimum(w, 2 * weights @ (0.8 * cp.pos(e) + 0.2 * cp.neg(e)))
    solution = way(mg.Quantile(X, t, tau=0.8, C=2, sample_weight=weights))
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    missed = np.abs(t - solution.predict(X))
    assert set(np.flatnonzero((missed > 1e-4) & (weights > 0))) == set(solution.bounded_support)


@EVERY_WAY
def test_ranking(way):
    w = cp.Variable(3)
    expected = optimum(w, 0.1 * sum(cp.pos(1 - (X[i] - X[j]) @ w) for i, j in PAIRS))
    assert way(mg.Ranking(X, PAIRS, C=0.1)).objective == pytest.approx(expected, rel=1e-6)


@EVERY_WAY
def test_ordinal(way):
    w, theta = cp.Variable(3), cp.Variable(3)
    under = sum(cp.sum(cp.pos(1 + X[k == LEVEL] @ w - theta[k])) for k in range(3))
    over = sum(cp.sum(cp.pos(1 - X[k + 1 == LEVEL] @ w + theta[k])) for k in range(3))
    expected = optimum(w, under + over, cp.diff(theta) >= 0)
    solution = way(mg.Ordinal(X, 10 * LEVEL))
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    cut = np.digitize(X @ solution.w, solution.values["thresholds"])
    assert list(solution.predict(X)) == list(10 * cut)


@EVERY_WAY
def test_crammer_singer_is_liblinears(way):
    theirs = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-9, max_iter=10**6)
    solution = way(mg.CrammerSinger(X, LEVEL))
    assert_allclose(solution.w.T, theirs.fit(X, LEVEL).coef_, atol=2e-3)


def test_an_ordered_categorical_keeps_its_order_through_copies():
    names = np.array(["low", "mid", "high", "top"])
    problem = mg.Ordinal(X, pd.Series(pd.Categorical(names[LEVEL], names, ordered=True)))
    expected = names[mg.Ordinal(X, LEVEL).solve().predict(X)]
    back = problem.with_rows(X[:1], ["top"]).without_rows([60])
    for same in (problem, problem.replace(C=1), back, pickle.loads(pickle.dumps(problem))):
        assert list(same.solve().predict(X)) == list(expected)
    with pytest.raises(mg.InputError, match="does not show their order"):
        mg.Ordinal(X, names[LEVEL])
    with pytest.raises(mg.InputError, match="'peak', which is none of the levels"):
        problem.with_rows(X[:1], ["peak"])


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_the_levels_of_other_libraries_keep_their_order(library):
    names = np.array(["low", "mid", "high", "top"])
    y = pl.Series(names[LEVEL], dtype=pl.Enum(names))
    y = y if library == "polars" else pa.DictionaryArray.from_arrays(LEVEL, names, ordered=True)
    expected = names[mg.Ordinal(X, LEVEL).solve().predict(X)].tolist()
    assert mg.Ordinal(X, y).solve().predict(X).tolist() == expected
    tuned = mg.tune(X, y, learner=mg.Ordinal, kernel="linear", C=[1], scale=None, folds=2)
    assert tuned.model.predict(X).tolist() == expected


@pytest.mark.parametrize("idle", [0, 1])
@pytest.mark.parametrize("learner", [mg.Ordinal, mg.CrammerSinger])
def test_a_class_of_weight_zero_is_left_out(learner, idle):
    kept = idle != LEVEL
    weighted, without = learner(X, LEVEL, sample_weight=1.0 * kept), learner(X[kept], LEVEL[kept])
    assert idle not in weighted.solve().model.classes
    assert weighted.solve().objective == pytest.approx(without.solve().objective, rel=1e-5)
    with pytest.raises(mg.MarginsError, match="only one class with any weight"):
        learner(X, LEVEL, sample_weight=1.0 * ~kept)


def test_a_row_takes_its_pairs_with_it():
    problem = mg.Ranking(X[:4], [[0, 1], [1, 2], [3, 2]]).without_rows([1])
    assert problem.pairs.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: mg.Quantile(X, t, tau=1), "less than 1"),
        (lambda: mg.Ranking(X, [0, 1]), "pairs has shape"),
        (lambda: mg.Ranking(X, [[0, 60]]), "from 0 to 59"),
        (lambda: mg.Ordinal(X, np.ones(60)), "only one class"),
        (lambda: mg.SoftMargin(X, np.ones(60), fit_intercept=False).replace(fit_intercept=True),
         "only one class"),
    ],
)  # fmt: skip
def test_bad_arguments(make, cause):
    with pytest.raises(mg.MarginsError, match=cause):
        make()


@pytest.mark.parametrize(
    ("label", "other"), [(1, -1), (-1, 1), (0, 1), (True, False), ("a", "not a")]
)
def test_one_class_is_well_posed_without_an_intercept(label, other):
    solution = mg.HardMargin([[1, 2], [2, 1]], [label] * 2, fit_intercept=False).solve()
    assert_allclose(np.abs(solution.w), [1 / 3, 1 / 3])
    assert list(solution.predict([[1, 1], [-1, -1]])) == [label, other]
