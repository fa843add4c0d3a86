"""Probabilities are real rates, and a search scores the very model that it returns."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics, svm
from sklearn.model_selection import KFold, cross_val_score

import margins as mg
from margins import estimators

QUICK = {"kernel": "linear", "C": [1], "refine": False}


def rare(n, seed=0, rate=0.12, shift=0.5, d=6):
    random = np.random.default_rng(seed)
    y = random.random(n) < rate
    return random.normal(size=(n, d)) + shift * y[:, None], y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("way", ["SVC", "tune"])
def test_class_weights_move_the_threshold_and_not_the_probabilities(way, classes, tmp_path):
    X, y = rare(1000)
    y = y + 2 * (X[:, 0] < -1.3) * ~y * (classes == 3)
    both = {"probability": True, "class_weight": "balanced"}
    if way == "SVC":
        model = estimators.SVC(kernel="linear", **both).fit(X, y).model_
    else:
        model = mg.tune(X, y, **both, **QUICK).model
    model.save(tmp_path / "model")
    p, rates = (model := mg.load(tmp_path / "model")).predict_proba(X), np.bincount(y) / len(y)
    assert_allclose(p.mean(axis=0), rates, atol=0.03)
    assert model.predict(X).tolist() == (p / rates).argmax(axis=1).tolist()
    assert metrics.recall_score(y == 1, model.predict(X) == 1) > 0.6
    with pytest.raises(mg.MarginsError, match="cannot hold"):
        mg.write_libsvm_model(model, tmp_path / "theirs")


def test_the_search_scores_what_a_probability_model_predicts():
    draw = partial(rare, rate=0.08, shift=0.8, d=2)
    grid = {"C": [1, 32, 512], "gamma": [0.5, 8], "refine": False}
    tuned, (X, y) = mg.tune(*draw(300, 5), scoring="f1", probability=True, **grid), draw(20_000, 1)
    assert metrics.f1_score(y, tuned.model.predict(X)) == pytest.approx(tuned.score, abs=0.1)


def test_tuning_for_auc_gives_probabilities_that_beat_a_constant():
    X, y = rare(2400, seed=1)
    model = mg.tune(X[:400], y[:400], scoring="roc_auc", probability=True).model
    p, constant = model.predict_proba(X[400:])[:, 1], np.full(2000, y[:400].mean())
    assert np.ptp(p) > 0.05
    assert metrics.log_loss(y[400:], p) < metrics.log_loss(y[400:], constant)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("seed", [2, 5])
def test_an_optimum_of_no_weights_is_scored_as_the_constant_that_it_is(seed, probability):
    """A fold that stops early still has some w, which ranks these rows with an AUC above 0.7."""
    X, y = (part[:400] for part in rare(2400, seed))
    tuned = mg.tune(X, y, scoring="roc_auc", probability=probability, **QUICK)
    assert np.abs(tuned.model.w).max() < 1e-6
    assert tuned.score == pytest.approx(0.5, abs=0.01)


def test_an_optimum_of_no_weights_has_the_rate_as_its_probability():
    X, y = (part[:400] for part in rare(2400, 2))
    model = estimators.SVC(kernel="linear", probability=True).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=0.005)


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_a_metric_of_scores_is_given_scores(name):
    search = partial(mg.tune, *rare(600), class_weight="balanced", **QUICK)
    assert search(scoring=getattr(metrics, f"{name}_score")).score == search(scoring=name).score


def test_a_metric_of_probabilities_is_refused():
    with pytest.raises(mg.MarginsError, match="takes probabilities"):
        mg.tune(*rare(100), scoring=lambda y_true, y_prob: 0.0, **QUICK)


@pytest.mark.parametrize("levels", [["low", "high"], ["high", "low"]])
def test_ordered_classes_are_scored_the_right_way_round(levels):
    X, y = rare(120, rate=0.5, shift=1.5, d=2)
    y = pd.Series(pd.Categorical(np.where(y, "high", "low"), levels, ordered=True))
    expected = cross_val_score(svm.SVC(kernel="linear"), X, y, scoring="roc_auc", cv=KFold(3))
    fitted = estimators.classifier(mg.Ordinal)
    assert_allclose(
        cross_val_score(fitted, X, y, scoring="roc_auc", cv=KFold(3)), expected, atol=0.01
    )
    for learner in (mg.Ordinal, mg.CrammerSinger):
        found = mg.cross_validate(learner, X, y, scoring="roc_auc", folds=KFold(3))
        tuned = mg.tune(X, y, learner=learner, scoring="roc_auc", folds=KFold(3), **QUICK)
        assert_allclose([found.score, tuned.score], expected.mean(), atol=0.02)
    positive = fitted.fit(X, y).decision_function(X) > 0
    assert fitted.classes_[1 * positive].tolist() == fitted.predict(X).tolist()
