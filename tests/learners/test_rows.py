"""Rows come and go."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import margins as mg
from margins._base.arrays import dense

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.standard_normal((12, 2)), RANDOM.uniform(1, 2, 12)
TWO, THREE = np.array(["a", "b"] * 6), np.arange(12) % 3
RBF = mg.RBF(gamma=0.5)
POSED = [(mg.SoftMargin, [TWO]), (mg.Multiclass, [THREE]), (mg.Regression, [X[:, 0]])]


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("learner", "targets"), [*POSED, (mg.OneClass, [])])
def test_rows_that_go_and_come_back_give_the_same_problem(learner, targets, layout):
    whole = learner(layout(X), *targets, kernel=RBF, sample_weight=WEIGHTS)
    fewer = pickle.loads(pickle.dumps(whole)).without_rows([9, -2, 11])
    np.testing.assert_array_equal(dense(fewer.X), X[:9])
    again = fewer.with_rows(X[9], *(y[9] for y in targets), sample_weight=WEIGHTS[9])
    again = again.with_rows(X[10:], *(y[10:] for y in targets), sample_weight=WEIGHTS[10:])
    assert repr(again) == repr(whole)
    assert sparse.issparse(again.X) == sparse.issparse(whole.X)
    np.testing.assert_array_equal(dense(again.X), X)
    np.testing.assert_array_equal(again.sample_weight, WEIGHTS)
    for y in targets:
        np.testing.assert_array_equal(again.y, y)


@pytest.mark.parametrize("rows", [3, [3], {3}, (3,), range(3, 4), np.arange(12) == 3, [3, 3]])
def test_rows_are_named_in_any_usual_way(rows):
    np.testing.assert_array_equal(mg.SoftMargin(X, TWO).without_rows(rows).X, np.delete(X, 3, 0))


def test_fractions_stay_exact():
    problem = mg.HardMargin([["1/3"], [0], [-1]], [1, -1, -1])
    assert mg.exact(problem.without_rows(1)).w == (Fraction(3, 2),)  # 2 / (1/3 + 1)
    assert mg.exact(problem.with_rows(["1/7"], -1)).w == (Fraction(21, 2),)  # 2 / (1/3 − 1/7)


def test_new_rows_are_matched_by_column_name_and_weigh_one_by_default():
    frame = pd.DataFrame(X, columns=["u", "v"])
    problem = mg.SoftMargin(frame, TWO).with_rows(frame.loc[0, ["v", "u"]], "a", sample_weight=3)
    problem = problem.with_rows(frame.loc[[1], ["v", "u"]], ["b"])
    np.testing.assert_array_equal(problem.X[12:], X[:2])
    assert problem.sample_weight.tolist() == [1] * 12 + [3, 1]
    assert problem.without_rows([]).solve().model.columns == ("u", "v")


def test_a_class_that_goes_and_comes_back_has_its_weight():
    weights, gone = {0: 2, 2: 5}, THREE == 2
    problem = mg.Multiclass(X, THREE, class_weight=weights).without_rows(gone).replace(C=0.01)
    assert problem.solve().model.classes.tolist() == [0, 1]
    back = problem.with_rows(X[gone], THREE[gone])
    expected = mg.Multiclass(X, THREE, C=0.01, sample_weight=np.array([2, 1, 5])[THREE])
    np.testing.assert_allclose(back.solve().model.w, expected.solve().model.w, atol=1e-5)
    with pytest.raises(mg.MarginsError, match="class_weight names 7"):
        problem.replace(class_weight={7: 1})


def test_a_precomputed_matrix_loses_and_gains_columns_too():
    fewer = mg.SoftMargin(RBF(X), TWO, kernel=mg.Precomputed()).without_rows([10, 11])
    np.testing.assert_allclose(fewer.X, RBF(X[:10]))
    np.testing.assert_allclose(fewer.with_rows(RBF(X[10:], X), TWO[10:]).X, RBF(X))
    with pytest.raises(mg.MarginsError, match="10 old rows and then the 2 new"):
        fewer.with_rows(RBF(X[10:], X[:10]), TWO[10:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda problem: problem.without_rows(12), "from 0 to 11"),
        (lambda problem: problem.without_rows([0.5]), "whole numbers"),
        (lambda problem: problem.without_rows(range(12)), "none is left"),
        (lambda problem: problem.without_rows(TWO == "a"), "only one class"),
        (lambda problem: problem.with_rows([0, 0]), "need their y"),
        (lambda problem: problem.with_rows([0, 0, 0], "a"), "3"),
        (lambda problem: problem.with_rows([0, 0], ["a", "b"]), "length 2"),
        (lambda problem: problem.with_rows([0, 0], 1), "mix types"),
        (lambda problem: problem.with_rows([0, 0], "c"), "3 classes"),
        (lambda problem: problem.with_rows([0, np.nan], "a"), "NaN at row 0, column 1"),
        (lambda problem: mg.OneClass(problem.X).with_rows([0, 0], 1), "has no y"),
    ],
)
def test_a_change_that_cannot_work_is_refused(change, message):
    with pytest.raises(mg.MarginsError, match=message):
        change(mg.SoftMargin(X, TWO))
