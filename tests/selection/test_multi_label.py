"""Several labels on a row."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics, svm
from sklearn.datasets import make_multilabel_classification
from sklearn.multiclass import OneVsRestClassifier

import margins as mg
from margins import estimators

X, Y = make_multilabel_classification(120, 8, n_classes=3, random_state=0)
X = X / 10
NAMES = np.array(["art", "law", "sea"])
TAGS = [NAMES[row > 0].tolist() for row in Y]
ONE = {"kernel": "linear", "C": 1, "refine": False, "folds": 3, "scale": None}
PEER = OneVsRestClassifier(svm.LinearSVC(intercept_scaling=100, tol=1e-10, max_iter=10**5)).fit(
    X, Y
)
FRAME = pd.DataFrame(Y, columns=NAMES)
FORMS = {
    "matrix": Y,
    "booleans": Y > 0,
    "signs": 2 * Y - 1,
    "nested lists": Y.tolist(),
    "sparse": sparse.csr_matrix(Y),
    "numbered tags": [np.flatnonzero(row).tolist() for row in Y],
    "frame": FRAME,
    "yes and no": FRAME.replace({0: "no", 1: "Yes"}),
    "polars frame": pl.from_pandas(FRAME),
    "arrow table": pa.table(FRAME),
    "lists": TAGS,
    "sets": list(map(set, TAGS)),
    "series of tuples": pd.Series(list(map(tuple, TAGS))),
    "polars lists": pl.Series(TAGS),
    "arrow lists": pa.array(TAGS),
    "semicolons": [";".join(tags) for tags in TAGS],
    "commas with gaps": pd.Series([", ".join(tags[::-1]) or None for tags in TAGS]),
    "a frame of one column of text": pd.DataFrame({"tags": list(map("|".join, TAGS))}),
    "a frame of one column of lists": pd.DataFrame({"tags": TAGS}),
    "printed lists": list(map(str, TAGS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_y_gives_scikit_learns_one_against_the_rest(form):
    model = mg.tune(X, FORMS[form], **ONE).model
    numbered = list(FORMS).index(form) < 6
    assert model.classes.tolist() == ([0, 1, 2] if numbered else NAMES.tolist())
    assert_allclose(model.decision_function(X), PEER.decision_function(X), atol=2e-3)
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    expected = metrics.f1_score(Y, model.predict(X), average="micro")
    assert mg.evaluate(model, X, FORMS[form]).f1_micro == pytest.approx(expected)


def test_lists_of_one_length_are_tags_and_a_column_of_labels_is_not():
    pairs = [["a", "b"], ["c", "a"], ["b", "c"]] * 40
    assert mg.Multiclass(X, pairs).solve().predict(X).shape == (120, 3)
    assert mg.Multiclass(X, [pair[:1] for pair in pairs]).solve().predict(X).shape == (120,)


def test_tags_that_numpy_takes_for_the_same_are_one_label():
    assert mg.Multiclass(X, [["a"], ["a\0", "b"], []] * 40).solve().predict(X).shape == (120, 2)


def test_text_is_never_silently_one_class_for_each_combination():
    spaced = [" ".join(tags) or "art" for tags in TAGS]
    with pytest.warns(mg.MarginsWarning, match="look like several tags"):
        assert len(mg.tune(X, spaced, **ONE).model.classes) == 7
    assert_array_equal(mg.tune(X, spaced, task="multilabel", **ONE).model.classes, NAMES)
    assert len(mg.tune(X, FORMS["semicolons"], task="classification", **ONE).model.classes) == 8
    with pytest.warns(mg.MarginsWarning, match="look like several tags"):
        mg.tune(X, pd.Categorical(FORMS["semicolons"]), **ONE)
    with pytest.warns(mg.MarginsWarning, match="look like several tags"):
        mg.Multiclass(X, FORMS["semicolons"])


@pytest.mark.parametrize(
    ("labels", "doubtful"),
    [
        (["A", "B", "C;D"], False),
        (["Smith, John", "Smith, Jane", "Doe, John", "Roe"], False),
        (["Paris, France", "France", "Lyon, France", "Spain", "Madrid, Spain"], False),
        (["Fungi", "Fungi;Yeast", "Animal;Bird;Owl", "Animal;Bird;Hen", "Animal;Fish"], False),
        (["low|m", "low|f", "high|m", "high|f"], False),
        (["A", "C", "D", "C;D"], True),
        (["NYC|LAX", "LAX|NYC", "NYC|SFO", "SFO|LAX", "other"], True),
        (["[0,1]", "[1,2]", "[2,3]", "[3,4]", "[4,5]", "more"], True),
    ],
)
def test_a_class_that_only_contains_a_separator_stays_whole(labels, doubtful):
    with pytest.warns(mg.MarginsWarning, match="several tags") if doubtful else nullcontext():
        model = mg.tune(X, np.resize(labels, len(X)), **ONE).model
    assert model.classes.tolist() == sorted(labels)


@pytest.mark.parametrize(
    "estimator",
    [
        estimators.SVC(probability=True),
        estimators.LinearSVC(),
        estimators.LinearSVC(class_weight="balanced"),
    ],
)
def test_an_estimator_takes_any_text_as_a_class_without_a_warning(estimator):
    y = np.resize(["a;b", "b;c", "a", "c"], len(X))
    assert_array_equal(estimator.fit(X, y).classes_, np.unique(y))


@pytest.mark.parametrize("weight", [None, "balanced", {"law": 4}])
def test_each_label_is_its_own_weighted_problem_with_a_kernel(weight):
    solution = mg.Multiclass(X, TAGS, kernel=mg.RBF(gamma=2), class_weight=weight).solve()
    own = {1: 4} if isinstance(weight, dict) else weight
    peer = svm.SVC(gamma=2, class_weight=own, tol=1e-8).fit(X, Y[:, 1])
    assert_allclose(solution.decision_function(X)[:, 1], peer.decision_function(X), atol=1e-4)
    assert solution.solutions["law"].status == "optimal"


def test_the_figures_are_scikit_learns():
    model = mg.tune(X, FRAME, probability=True, class_weight="balanced", **ONE).model
    found, p = mg.evaluate(model, X, FRAME[NAMES[::-1]]), model.predict_proba(X)
    assert_allclose(p.mean(axis=0), Y.mean(axis=0), atol=0.05)
    assert_array_equal(model.predict(X), p > Y.mean(axis=0))
    assert found.f1_macro == pytest.approx(metrics.f1_score(Y, model.predict(X), average="macro"))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(Y, model.predict(X)))
    assert mg.error_rate(model, X, Y) == pytest.approx(1 - found.accuracy)
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(Y, p))
    assert found.log_loss == pytest.approx(metrics.log_loss(Y.ravel(), p.ravel()))
    assert mg.evaluate(PEER, X, Y).f1 == pytest.approx(
        metrics.f1_score(Y, PEER.predict(X), average=None)
    )


def test_a_tag_that_the_model_lacks_counts_as_missed():
    found = mg.evaluate(mg.Multiclass(X, TAGS).solve(), X, [[*tags, "new"] for tags in TAGS])
    assert (found.classes[-1], found.recall[-1], found.accuracy) == ("new", 0, 0)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "accuracy", "roc_auc", "neg_log_loss"])
def test_a_label_of_one_row_does_not_stop_a_search(scoring):
    rare = [["odd"], *TAGS[1:]]
    tuned = mg.tune(X, rare, scoring=scoring, probability=True, **ONE)
    assert tuned.model.predict_proba(X).shape == (120, 4)
    assert tuned.score > tuned.baseline


@pytest.mark.parametrize("y", [Y, FRAME, TAGS])
def test_cross_validation_scores_as_scikit_learn_does(y):
    folds = [(np.arange(80), np.arange(80, 120))]
    peer = OneVsRestClassifier(svm.SVC(kernel="linear", tol=1e-8)).fit(X[:80], Y[:80])
    expected = metrics.f1_score(Y[80:], peer.predict(X[80:]), average="micro")
    assert mg.cross_validate(mg.Multiclass, X, y, folds=folds).score == pytest.approx(expected)


def test_a_problem_can_be_changed_and_started_from_an_earlier_answer():
    problem = mg.Multiclass(X, TAGS)
    changed = problem.replace(C=3).without_rows([0, 1]).solve(warm_start=problem.solve())
    fresh = mg.Multiclass(X[2:], TAGS[2:], C=3).solve()
    assert_allclose(changed.model.w, fresh.model.w, atol=1e-3)


@pytest.mark.parametrize(
    ("y", "arguments", "cause"),
    [
        (FRAME.assign(none=0), {}, "no row has the label 'none'"),
        (FRAME.assign(all=1), {}, "every row has the label 'all'"),
        (FRAME.assign(law=2), {}, "column 'law' has 2"),
        (FRAME.assign(law=np.nan), {}, "Fill it in"),
        ([None, *TAGS[1:]], {}, "an empty list"),
        ([[3, 3], [2, 7]] * 60, {}, "a model for each target"),
        ([[]] * 120, {}, "no row has any label"),
        (TAGS[1:], {}, "y has 119"),
        (TAGS, {"threshold": "f1"}, "several labels"),
        (TAGS, {"scoring": "f1"}, "f1_micro"),
        (TAGS, {"scoring": "r2"}, "is for regression"),
        (Y, {"learner": mg.Logistic}, "cannot give a row several labels"),
    ],
)
def test_bad_input_is_refused(y, arguments, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.tune(X, y, **ONE, **arguments)


def test_what_cannot_hold_the_model_says_so(tmp_path):
    model = mg.Multiclass(X, Y[:, :2]).solve().model
    with pytest.raises(mg.InputError, match="multi-label"):
        mg.write_libsvm_model(model, tmp_path / "model")
    with pytest.raises(mg.InputError, match="multi-label"):
        estimators.from_model(model)
    with pytest.raises(mg.InputError, match="between two classes"):
        model.with_threshold(0.3)
