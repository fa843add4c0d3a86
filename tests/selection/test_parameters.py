"""Searching a learner's own arguments, and scoring probabilities by their log loss."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics, svm
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import margins as mg
from margins import estimators
from margins._selection import strategies
from tests.support import blobs

X, Y = blobs(90, 3)
T = np.sin(2 * X[:, 0]) + X[:, 1]
THREE = np.array(["low", "mid", "high"])[np.digitize(T + X[:, 2], [-0.7, 0.7])]
FOLDS = KFold(3, shuffle=True, random_state=0)
GRID = {"C": [0.1, 10], "gamma": [0.1, 1], "refine": False, "folds": FOLDS, "scale": None}


def test_each_combination_scores_as_in_scikit_learns_grid():
    tubes = {"epsilon": [1.0, 0.05]}
    peer = GridSearchCV(
        svm.SVR(tol=1e-8), {"C": GRID["C"], "gamma": GRID["gamma"], **tubes}, cv=FOLDS
    )
    results = peer.fit(X, T).cv_results_
    tuned = mg.tune(X, T, parameters=tubes, **GRID)
    scores = {(row["C"], row["epsilon"], row["gamma"]): row["score"] for row in tuned.table}
    expected = zip(results["params"], results["mean_test_score"], strict=True)
    assert scores == pytest.approx({(*p.values(),): score for p, score in expected}, abs=0.01)
    assert tuned.best == {"kernel": "rbf", **peer.best_params_}
    assert_allclose(tuned.model.predict(X), peer.predict(X), atol=1e-3)
    assert "epsilon = 0.05" in repr(pickle.loads(pickle.dumps(tuned)))


def on_columns(X, y, *, C, kernel, columns):
    return mg.Regression(X, y, C=C, kernel=kernel if columns is None else kernel.on(columns))


@pytest.mark.parametrize("raced", [False, True])
def test_the_winning_value_is_refined_and_refitted(raced, monkeypatch):
    """The argument has no default, and its values have no hash or are None."""
    monkeypatch.setattr(strategies, "GRID_ROWS", 50 if raced else 4000)
    given = {} if raced else {"C": [1, 10], "gamma": [1, 4]}
    choices = {"columns": [None, [2], [0, 1]]}
    tuned = mg.tune(X, T, learner=on_columns, parameters=choices, folds=2, **given)
    assert tuned.best["columns"] == [0, 1]
    assert tuned.model.kernel == mg.RBF(gamma=tuned.best["gamma"]).on([0, 1])
    assert {str(row["columns"]) for row in tuned.table} == {"None", "[2]", "[0, 1]"}


def test_a_learner_with_no_c_is_searched():
    nus = {"nu": [0.95, 0.3]}
    peer = GridSearchCV(svm.NuSVR(tol=1e-8), {"gamma": GRID["gamma"], **nus}, cv=FOLDS).fit(X, T)

    def build(X, y, *, nu, kernel):
        return mg.NuRegression(X, y, nu=nu, kernel=kernel)

    tuned = mg.tune(X, T, learner=build, parameters=nus, **GRID | {"C": None})
    assert tuned.best == {"kernel": "rbf", "C": None, **peer.best_params_}
    assert tuned.score == pytest.approx(peer.best_score_, abs=0.01)
    assert "C =" not in repr(tuned)
    assert "None" not in repr(tuned.table)
    with pytest.raises(mg.InputError, match="cannot be called with X, y and C"):
        mg.tune(X, T, learner=build, parameters=nus, **GRID)


def test_a_tie_goes_to_the_first_value():
    def ignoring(X, y, *, C, name):
        return mg.SoftMargin(X, y, C=C)

    tuned = mg.tune(X, Y, learner=ignoring, C=1, parameters={"name": ["b", "a", "c"]})
    assert tuned.best["name"] == "b"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parameters": [1, 2]}, "Give a dict"),
        ({"parameters": {"epsilon": 1}}, "Give a list"),
        ({"parameters": {"epsilon": []}}, "no combination"),
        ({"parameters": {"epsilon": [1, -1]}}, "epsilon"),
        ({"parameters": {"width": [1]}}, "Regression takes no width"),
        ({"parameters": {"kernel__gamma": [1]}}, "own argument kernel="),
        ({"parameters": {"epsilon": [1]}, "epsilon": 1}, "Drop one"),
        ({"parameters": {"tau": [0.1, 0.9]}, "learner": mg.Quantile}, "do not compare"),
        ({"learner": on_columns}, "'columns'.*functools.partial"),
        ({"scoring": "neg_log_loss"}, "scoring is for classification"),
    ],
)
def test_parameters_that_cannot_be_searched_are_refused(options, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.tune(X, T, **options)


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
def test_the_log_loss_is_scikit_learns(y):
    theirs = partial(cross_val_score, X=X, y=y, scoring="neg_log_loss", cv=FOLDS)
    found = mg.cross_validate(GaussianNB().fit, X, y, scoring="neg_log_loss", folds=FOLDS)
    assert_allclose(found.scores, theirs(GaussianNB()))
    assert found.baseline == pytest.approx(theirs(DummyClassifier()).mean())


def test_a_class_that_a_fit_has_not_seen_has_probability_zero():
    y = np.where(np.arange(90) == 0, "alone", THREE)
    found = mg.cross_validate(GaussianNB().fit, X, y, scoring="neg_log_loss", folds=KFold(2))
    p = np.pad(GaussianNB().fit(X[45:], y[45:]).predict_proba(X[:45]), [(0, 0), (1, 0)])
    assert found.scores[0] == pytest.approx(-metrics.log_loss(y[:45], p))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_search_for_the_log_loss_foretells_that_of_new_rows(classes):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=3000)
    rows = random.standard_normal((3000, 3)) + 1.5 * np.eye(3)[y]
    tuned = mg.tune(rows[:600], y[:600], kernel="linear", C=[1], scoring="neg_log_loss")
    new = metrics.log_loss(y[600:], tuned.model.predict_proba(rows[600:]))
    assert tuned.score == pytest.approx(-new, abs=0.06)
    assert tuned.baseline == pytest.approx(-np.log(classes), abs=0.01)


@pytest.mark.parametrize("fit", [mg.SoftMargin, svm.LinearSVC().fit])
def test_the_log_loss_needs_probabilities(fit):
    with pytest.raises(mg.InputError, match="no probabilities"):
        mg.cross_validate(fit, X, Y, scoring="neg_log_loss")


@pytest.mark.parametrize("make", [estimators.SVC, partial(estimators.classifier, mg.SoftMargin)])
def test_a_grid_search_reaches_the_gamma_of_a_kernel(make):
    gammas, given = [0.01, 0.5, 50], make(kernel=mg.RBF(gamma=1))
    peer = GridSearchCV(svm.SVC(tol=1e-8), {"gamma": gammas}, cv=FOLDS).fit(X, T > 0)
    search = GridSearchCV(given, {"kernel__gamma": gammas}, cv=FOLDS).fit(X, T > 0)
    assert_allclose(search.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"])
    assert search.best_estimator_.kernel == mg.RBF(gamma=peer.best_params_["gamma"])
    assert clone(given).get_params()["kernel__gamma"] == 1
    assert "kernel__gamma" not in given.get_params(deep=False)


def test_the_parameters_of_kernels_nest():
    svr = estimators.SVR().set_params(kernel__left__gamma=3, kernel=mg.RBF(gamma=1) + mg.Linear())
    assert svr.kernel == mg.RBF(gamma=3) + mg.Linear()
    assert svr.set_params(**svr.get_params()).kernel == mg.RBF(gamma=3) + mg.Linear()
    for changes, cause in [
        ({"kernel__gamma": 1}, "no parameter gamma.*left__gamma"),
        ({"kernel__left__gamma": -1}, "gamma"),
        ({"kernel": "rbf", "kernel__gamma": 1}, "Give a kernel object"),
    ]:
        with pytest.raises(mg.InputError, match=cause):
            svr.set_params(**changes)
