"""The search, against scikit-learn's own grid search over the same folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import margins as mg
from tests.support import blobs

X, Y = blobs(240, 3)
X = X * [1, 100, 0.01] + [0, 500, 3]
THREE = np.array(list("abc"))[np.digitize(X[:, 0], [-0.5, 0.5])]
T = np.sin(X[:, 0]) + X[:, 1] / 100
GRID = {"C": [0.5, 4, 32], "gamma": [0.1, 2]}
FOLDS = KFold(4, shuffle=True, random_state=1)


@pytest.mark.parametrize(
    ("y", "peer", "options", "scoring"),
    [
        (Y, svm.SVC(), {}, "accuracy"),
        (Y, svm.SVC(), {}, "roc_auc"),
        (Y, svm.SVC(class_weight={1: 5}), {"class_weight": {1: 5}}, "f1"),
        (THREE, svm.SVC(break_ties=True), {}, "balanced_accuracy"),
        (T, svm.SVR(epsilon=0.2), {"epsilon": 0.2}, "r2"),
    ],
)
def test_every_cell_scores_as_in_a_scikit_learn_pipeline(y, peer, options, scoring):
    pipeline, name = make_pipeline(MinMaxScaler((-1, 1)), peer), type(peer).__name__.lower()
    grid = {f"{name}__{key}": values for key, values in GRID.items()}
    expected = GridSearchCV(pipeline, grid, cv=FOLDS, scoring=scoring).fit(X, y).cv_results_
    tuned = mg.tune(X, y, **GRID, refine=False, folds=FOLDS, scoring=scoring, **options)
    # A fold stops at a gap of 1e-3, which may move a row or two across the boundary.
    assert_allclose([row["score"] for row in tuned.table], expected["mean_test_score"], atol=0.01)
    assert tuned.score == max(row["score"] for row in tuned.table)
    best = {f"{name}__{key}": tuned.best[key] for key in GRID}
    refit = pipeline.set_params(**best, **{f"{name}__tol": 1e-7}).fit(X, y)
    if y is T:
        assert_allclose(tuned.model.predict(X), refit.predict(X), atol=1e-4)
    else:
        assert_array_equal(tuned.model.predict(X), refit.predict(X))


def test_the_standard_grid_is_searched_then_refined():
    coarse, fine = mg.tune(X[:80], Y[:80], refine=False), mg.tune(X[:80], Y[:80])
    cells = {(np.log2(row["C"]), np.log2(row["gamma"])) for row in coarse.table}
    assert cells == {(c, g) for c in range(-5, 16, 2) for g in range(-15, 4, 2)}
    assert len(fine.table) > 110
    assert fine.score >= coarse.score
    assert abs(np.log2(fine.best["C"] / coarse.best["C"])) <= 1


def test_threads_and_memory_do_not_change_the_choice():
    results = [
        mg.tune(X, THREE, **GRID, **options)
        for options in ({"threads": 1}, {"threads": 3}, {"memory": 2**20})
    ]
    assert results[0].table == results[1].table
    assert results[2].score == pytest.approx(results[0].score, abs=0.01)


@pytest.mark.parametrize("kernel", [mg.RBF(gamma=2), mg.Polynomial(2), mg.Custom(laplacian_kernel)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_stored_values_score_a_path_as_each_model_would(kernel, layout):
    """With 1 MiB there is room for no stored value, and so every model predicts for itself."""
    rows = blobs(480, 3)[0]
    T = np.sin(2 * rows[:, 0])
    given = {"kernel": kernel, "C": [0.5, 4], "refine": False, "folds": FOLDS, "threads": 1}
    stored, own = (mg.tune(layout(rows), T, **given, **more) for more in ({}, {"memory": 2**20}))
    assert_allclose(*([row["score"] for row in found.table] for found in (stored, own)), atol=2e-3)


def test_auto_chooses_the_kernel_and_says_why():
    wide = sparse.random_array((60, 3000), density=0.02, rng=0, format="csr")
    tuned = mg.tune(wide, np.arange(60) % 2, kernel="auto", C=[1, 10])
    assert tuned.best["kernel"] == "linear"
    assert "so many features" in str(tuned)
    assert mg.tune(X, Y, kernel="auto", **GRID).best["kernel"] == "rbf"
    circle = np.hypot(X[:, 0], X[:, 1] / 100 - 5) > 1.3
    assert mg.tune(X, circle, kernel=["linear", "rbf"], **GRID).best["kernel"] == "rbf"


def test_the_baseline_is_the_commonest_class():
    y = np.where(np.arange(240) % 10, "no", "yes")
    tuned = mg.tune(X, y, C=[0.1], gamma=[0.1])
    assert tuned.baseline == pytest.approx(0.9, abs=0.005)
    assert "No setting beats the baseline" in str(tuned)


def test_categories_and_probabilities_travel_with_the_model():
    table = pd.DataFrame(
        {
            "noise": X[:, 2],
            "colour": np.where(THREE == "a", "red", np.where(THREE == "b", "blue", "green")),
        }
    )
    model = mg.tune(table, THREE, **GRID, probability=True).model
    new = pd.DataFrame({"colour": ["green", "red"], "noise": [3.0, 3.0]})
    assert model.predict(new).tolist() == ["c", "a"]
    probabilities = model.predict_proba(table)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes[probabilities.argmax(axis=1)], model.predict(table))


def test_groups_stay_together():
    # Twins share a random label, so only a split that parts them can score well.
    random, groups = np.random.default_rng(0), np.repeat(np.arange(80), 3)
    rows, y = random.standard_normal((80, 5))[groups], random.integers(2, size=80)[groups]
    options = {"C": [100], "gamma": [30]}
    assert mg.tune(rows, y, **options).score > 0.9
    assert mg.tune(rows, y, groups=groups, **options).score < 0.7
    assert mg.tune(rows, y, groups=groups, folds=GroupKFold(3), **options).score < 0.7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "cubic"}, "kernel is 'cubic'"),
        ({"kernel": "linear", "gamma": 1}, "gamma is for"),
        ({"C": []}, "no values"),
        ({"scoring": "speed"}, "scoring is 'speed'"),
        ({"folds": 1}, "folds"),
        ({"client": "somewhere"}, "dask.distributed.Client"),
        ({"probability": True, "epsilon": 1}, "epsilon"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(mg.MarginsError, match=cause):
        mg.tune(X, Y, **options)


def test_a_loss_is_refused_as_the_score_to_maximise():
    X, _ = blobs(40, 2)
    with pytest.raises(mg.MarginsError, match="is a loss"):
        mg.tune(X, X[:, 0], scoring=lambda actual, predicted: np.abs(actual - predicted).mean())


def test_a_class_weight_does_not_make_classes_of_a_quantity():
    X, _ = blobs(40, 2)
    with pytest.raises(mg.MarginsError, match="class_weight is for classification"):
        mg.tune(X, X[:, 0], class_weight="balanced")


def test_a_row_that_a_fold_repeats_counts_as_often():
    X, y = blobs(60, 2, gap=0.5)
    train, test = [*range(30), *[*range(0, 30, 2)] * 4], list(range(30, 60))
    peer = svm.SVC(kernel="linear", C=0.05, tol=1e-8)
    expected = peer.fit(X[train], y[train]).score(X[test], y[test])
    assert expected != peer.fit(X[:30], y[:30]).score(X[test], y[test])
    options = {"kernel": "linear", "C": 0.05, "scale": None, "refine": False}
    assert mg.tune(X, y, folds=[(train, test)], **options).score == pytest.approx(expected)
    checked = mg.cross_validate(
        lambda X, y: mg.SoftMargin(X, y, C=0.05).solve(), X, y, folds=[(train, test)]
    )
    assert checked.score == pytest.approx(expected)


def test_the_refit_has_its_certificate():
    X, y = blobs(60, 2)
    tuned = mg.tune(X, y, kernel="linear", C=1, scale=None, refine=False, probability=True)
    assert tuned.solution.status == "optimal"
    peer = svm.SVC(kernel="linear", tol=1e-8).fit(X, y)
    np.testing.assert_allclose(tuned.solution.w, peer.coef_[0], atol=1e-5)


@pytest.mark.parametrize("scoring", ["f1", "matthews_corrcoef", "roc_auc", f1_score])
def test_a_fold_with_no_positive_row_is_left_out_of_the_score(scoring):
    y = np.repeat([0, 1], [17, 3])
    X = 10.0 * y[:, None] + np.linspace(0, 1, 20)[:, None]
    with pytest.warns(mg.MarginsWarning, match="2 of 5 folds"):
        tuned = mg.tune(X, y, kernel="linear", C=10, scoring=scoring)
    with pytest.warns(mg.MarginsWarning, match="2 of 5 folds"):
        checked = mg.cross_validate(svm.SVC(kernel="linear").fit, X, y, scoring=scoring)
    assert [tuned.score, *checked.scores] == pytest.approx([1, 1, 1, 1])


@pytest.mark.parametrize("kernel", [mg.RBF(gamma=1), mg.Linear(), mg.Polynomial(2)])
def test_sparse_and_dense_rows_give_one_model(kernel):
    rows = np.abs(X) * (np.random.default_rng(0).random(X.shape) < 0.3)
    peer = svm.SVC(kernel=kernel, tol=1e-8)
    expected = make_pipeline(MinMaxScaler((-1, 1)), peer).fit(rows, Y).decision_function(rows)
    for given in (rows, sparse.csr_array(rows)):
        model = mg.tune(given, Y, kernel=kernel, C=1, folds=2).model
        assert_allclose(model.decision_function(given), expected, atol=1e-4)


def test_a_number_that_is_both_a_name_and_another_position_is_refused():
    frame = pd.DataFrame({1: np.arange(240) % 3, 0: X[:, 0]})
    with pytest.raises(mg.MarginsError, match="one column's name and another's position"):
        mg.tune(frame, Y, kernel="linear", C=1, categorical=[0], folds=2)


def test_a_kernel_that_cannot_be_hashed_can_be_tuned():
    rows, labels, folds = *blobs(20, 2), KFold(2, shuffle=True, random_state=0)
    expected = cross_val_score(svm.SVC(kernel=Matern()), rows, labels, cv=folds).mean()
    found = mg.tune(rows, labels, kernel=mg.Custom(Matern()), C=1, scale=None, folds=folds)
    assert found.score == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["f1", "precision", "recall"])
def test_a_score_of_one_class_says_which_is_positive(scoring):
    with pytest.warns(mg.MarginsWarning, match="larger label, 2, as the positive class"):
        mg.cross_validate(svm.LinearSVC().fit, X[:, :1], 1 + (Y > 0), scoring=scoring)
