"""`evaluate` and `cross_validate`, against scikit-learn's metrics."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, svm
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import KFold, cross_val_score

import margins as mg
from margins._selection.scoring import LOG_LOSS, NAMES
from tests.support import blobs

X, Y = blobs(120, 3, gap=0.6)
T = X[:, 0] + np.sin(3 * X[:, 1])


def fit(X, y):
    return mg.SoftMargin(X, y).solve()


def test_the_figures_of_a_classifier():
    y = np.array(["ant", "bee", "cat"])[np.digitize(T, [-1, 0.5])]
    solution = mg.Multiclass(X, y).solve()
    figures, predicted = mg.evaluate(solution, X, y), solution.predict(X)
    assert_array_equal(figures.confusion, metrics.confusion_matrix(y, predicted))
    assert_allclose(
        [figures.precision, figures.recall, figures.f1],
        metrics.precision_recall_fscore_support(y, predicted, average=None)[:3],
    )
    assert figures.error == pytest.approx(1 - metrics.accuracy_score(y, predicted))
    assert "bee" in str(figures)


def test_the_figures_of_a_regression():
    solution = mg.Regression(X, T).solve()
    figures, predicted = mg.evaluate(solution.model, X, T), solution.predict(X)
    measures = metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score
    assert_allclose([figures.mae, figures.rmse, figures.r2], [m(T, predicted) for m in measures])


@pytest.mark.parametrize("scoring", [name for name in NAMES if name != LOG_LOSS])
def test_each_scoring_is_scikit_learns(scoring):
    regression = scoring == "r2" or scoring.startswith("neg")
    learner, peer, y = (mg.Regression, svm.SVR, T) if regression else (mg.SoftMargin, svm.SVC, Y)
    expected = cross_val_score(peer(kernel="linear", tol=1e-9), X, y, cv=KFold(3), scoring=scoring)
    found = mg.cross_validate(
        lambda X, y: learner(X, y).solve(), X, y, folds=KFold(3), scoring=scoring
    )
    assert_allclose(found.scores, expected, atol=1e-5)
    assert (found.score, found.spread) == pytest.approx((expected.mean(), expected.std()), abs=1e-5)


def test_folds_are_stratified_seeded_and_repeatable():
    y, seen = np.where(np.arange(120) < 10, "rare", "usual"), []

    def counting(X, y):
        seen.append((y == "rare").sum())
        assert isinstance(X, pd.DataFrame)
        return fit(X, y)

    mg.cross_validate(counting, pd.DataFrame(X), y, repeats=2)
    assert seen == [8] * 10
    runs = [mg.cross_validate(fit, X, Y, seed=seed).scores.tolist() for seed in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]


def test_any_learner_can_be_validated():
    def edited(X, y):
        primal = mg.SoftMargin(X, y).primal()
        return primal.subject_to(wrong_way=primal.variables["w"] <= -1).solve()

    def guessed(X, y):
        return mg.random_linear_classifier(X, y, k=200, seed=0)

    assert (
        mg.cross_validate(edited, X, Y).score < 0.5 < 0.6 < mg.cross_validate(guessed, X, Y).score
    )


def test_a_quantile_is_judged_by_its_own_loss_and_under_the_name_that_is_reported():
    search = partial(mg.tune, X, T, learner=partial(mg.Quantile, tau=0.9), kernel="linear", C=[1])
    tuned = search()
    assert search(scoring=tuned.scoring).score == tuned.score
    figures, predicted = mg.evaluate(tuned.model, X, T), tuned.model.predict(X)
    assert figures.pinball == pytest.approx(metrics.mean_pinball_loss(T, predicted, alpha=0.9))
    assert str(figures).startswith("pinball loss")


@pytest.mark.parametrize(
    "fit", [partial(mg.SoftMargin, kernel=mg.Precomputed()), svm.SVC(kernel="precomputed").fit]
)
def test_a_precomputed_kernel_is_split_by_rows_and_columns(fit):
    K = metrics.pairwise.rbf_kernel(X)
    expected = cross_val_score(svm.SVC(kernel="precomputed"), K, Y, cv=KFold(3))
    assert_allclose(mg.cross_validate(fit, K, Y, folds=KFold(3)).scores, expected)


def test_a_precomputed_kernel_is_recognised_however_the_learner_words_its_refusal():
    K, ridge = metrics.pairwise.rbf_kernel(X), KernelRidge(kernel="precomputed")
    expected = cross_val_score(ridge, K, T, cv=KFold(3))
    assert_allclose(mg.cross_validate(ridge.fit, K, T, folds=KFold(3)).scores, expected)


def test_a_square_matrix_of_features_keeps_all_its_columns():
    K, ridge = metrics.pairwise.rbf_kernel(X), KernelRidge()
    expected = cross_val_score(ridge, K, T, cv=KFold(3))
    assert_allclose(mg.cross_validate(ridge.fit, K, T, folds=KFold(3)).scores, expected)
