"""Thresholds, prediction intervals, folds in time order, the calendar, and scores of a ranking."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import margins as mg
from margins._model.quantiles import Quantiles
from margins._selection.folds import split
from margins._selection.targets import Targets

ONE = {"kernel": "linear", "C": 1, "refine": False}


def rare(n, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 2))
    return X, random.random(n) < 1 / (1 + np.exp(3 - 2 * X[:, 0]))


def line(n, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-3, 3, (n, 1))
    return X, 2 * X[:, 0] + random.normal(size=n)


@pytest.mark.parametrize("learner", [None, mg.Logistic])
def test_the_chosen_threshold_is_nearly_the_best_in_hindsight(learner):
    tuned, (X, y) = mg.tune(*rare(2000, 0), threshold="f1", learner=learner, **ONE), rare(5000, 1)
    precision, recall, _ = metrics.precision_recall_curve(y, tuned.model.decision_function(X))
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert metrics.f1_score(y, tuned.model.predict(X)) > best - 0.03
    assert (tuned.scoring, tuned.score) == ("f1", pytest.approx(best, abs=0.05))


def test_costs_put_the_threshold_near_that_of_bayes():
    """A miss of 9 and a false alarm of 1 are worth the same at a probability of 0.1."""
    model = mg.tune(*rare(3000, 0), threshold={"miss": 9, "false_alarm": 1}, **ONE).model
    p = model.predict_proba(X := rare(1000, 1)[0])[:, 1]
    assert p[model.predict(X)].min() == pytest.approx(0.1, abs=0.04)


def test_a_compressed_model_keeps_a_good_threshold_or_is_refused():
    model = mg.tune(*rare(600, 0), threshold="f1", C=1, gamma=3, refine=False).model
    X, y = rare(3000, 1)
    full, small = (metrics.f1_score(y, each.predict(X)) for each in (model, model.compress(15)))
    assert small > full - 0.02
    with pytest.raises(mg.InputError, match=r"too few.*threshold"):
        model.compress(1)


def test_a_threshold_may_be_a_probability_or_a_metric():
    X, y = rare(300, 0)
    model = mg.tune(X, y, threshold=0.2, **ONE).model
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.2)
    named, called = (mg.tune(X, y, threshold=t, **ONE) for t in ("f1", metrics.f1_score))
    assert repr(named.model) == repr(called.model)
    assert "commoner class" in str(mg.tune(X, ~y, threshold="f1", **ONE))


@pytest.mark.parametrize(
    ("threshold", "y", "cause"),
    [
        ("f1", np.arange(30) % 3, "3 classes"),
        ("f1", np.arange(30) / 7, "is for classification"),
        ("roc_auc", np.arange(30) % 2, "depends on the threshold"),
        (1.5, np.arange(30) % 2, "between 0 and 1"),
        ({"miss": 1}, np.arange(30) % 2, "one for 'false_alarm'"),
        ({"miss": 1, "false_alarm": -1}, np.arange(30) % 2, "greater than 0"),
    ],
)
def test_a_threshold_that_makes_no_sense_is_refused(threshold, y, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.tune(rare(30, 0)[0], y, threshold=threshold, **ONE)


@pytest.mark.parametrize(("n", "search"), [(1500, ONE), (4500, {"kernel": "linear"})])
def test_an_interval_has_the_width_of_the_noise(n, search):
    model, (X, y) = mg.tune(*line(n, 0), **search).model, line(5000, 1)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X, coverage)
        assert_allclose(high - low, 2 * stats.norm.ppf((1 + coverage) / 2), rtol=0.07)
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.03)
    assert len(pickle.dumps(model)) < 6000  # and so holds nothing for each row


def test_the_bound_is_the_conformal_one():
    table = Quantiles.of_errors(np.arange(-19.0, 0), np.ones(19))
    assert [table.at(level) for level in (0.5, 0.9, 0.901, 0.95)] == [10, 18, 19, 19]
    with pytest.raises(mg.InputError, match=r"at most 0\.95.*train on 99 rows"):
        table.at(0.99)


def test_compressing_widens_an_interval_to_keep_its_coverage():
    (X, y), (new, new_y) = line(600, 0), line(3000, 1)
    model = mg.tune(X, y, C=10, gamma=10, refine=False).model.compress(3)
    low, high = model.predict_interval(new)
    assert np.mean((low <= new_y) & (new_y <= high)) > 0.87


def test_a_model_without_held_out_errors_has_no_interval():
    X, y = line(30, 0)
    with pytest.raises(mg.InputError, match=r"no held-out errors.*tune"):
        mg.Regression(X, y).solve().model.predict_interval(X)
    with pytest.raises(mg.InputError, match="only a regression"):
        mg.tune(X, y > 0, **ONE).model.predict_interval(X)
    with pytest.raises(mg.InputError, match=r"such as 0\.9"):
        mg.tune(X, y, **ONE).model.predict_interval(X, 90)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_fold_in_time_order_trains_only_on_the_past(grouped):
    day = np.random.default_rng(0).integers(0, 60, 200)
    groups = (day + np.arange(200) % 9) // 8 if grouped else None
    dates = (np.datetime64("2024-01-01") + day).astype(str).tolist()
    folds = split(None, Targets.read(day / 7, 200), 4, 0, groups, order=dates)
    assert len(folds) == 4
    for train, test in folds:
        assert day[train].max() < day[test].min()
        assert not grouped or set(groups[train]).isdisjoint(groups[test])


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("day", "the column itself"),
        ([1] * 30, "same time"),
        ([*range(29), None], "no place in the order"),
        ([1, 2], "length 2"),
    ],
)
def test_an_order_that_gives_no_folds_is_refused(order, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.cross_validate(mg.Regression, *line(30, 0), order=order)


def test_the_calendar_has_the_weekday_month_and_hour_of_pandas():
    when = pd.Series(pd.date_range("1969-11-01", periods=300, freq="29h"))
    rows = pd.DataFrame({"when": when, "day": when.dt.strftime("%d.%m.%Y"), "shop": "a"})
    model = mg.tune(rows, when.dt.day_of_week > 4, calendar=True, **ONE).model
    features = pd.DataFrame(model._preprocessing(rows).toarray(), columns=model.feature_names)
    for part, code in {"when.weekday": "%a", "day.month": "%b", "when.hour": "%H"}.items():
        found = features.filter(like=part).idxmax(axis=1)
        assert found.tolist() == when.dt.strftime(f"{part}={code}").tolist()
    assert not features.filter(like="day.hour").size
    assert model.predict([{"when": "1970-06-06", "day": "06.06.1970", "shop": "a"}])  # a Saturday
    with pytest.raises(mg.InputError, match="needs a column of dates"):
        mg.tune(*line(30, 0), calendar=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "fit", [lambda *a: mg.Logistic(*a).solve(), lambda *a: LogisticRegression().fit(*a)]
)
def test_the_scores_of_a_ranking_are_scikit_learns(fit, classes):
    X, y = line(200, 0)
    y = np.array([*"abc"])[np.digitize(y, [0, 3][: classes - 1])]
    found = mg.evaluate(predictor := fit(X, y), X, y)
    p, has = getattr(predictor, "model", predictor).predict_proba(X), y[:, None] == np.unique(y)
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p))
    has, p = (has[:, 1], p[:, 1]) if classes == 2 else (has, p)
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(has, p))
    assert found.average_precision == pytest.approx(metrics.average_precision_score(has, p))


def test_a_score_that_does_not_apply_is_none():
    X, y = rare(100, 0)
    solution = mg.SoftMargin(X, y).solve()
    assert mg.evaluate(solution, X, y).log_loss is None
    assert mg.evaluate(solution, X[y], y[y]).roc_auc is None


def test_results_are_tables_in_a_notebook_and_labels_stay_text():
    X, y = rare(100, 0)
    tuned = mg.tune(X, y := np.where(y, "<b>", "a"), scoring="f1", **ONE)
    for shown in (tuned, tuned.table, mg.evaluate(tuned, X, y)):
        assert "<table>" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
    assert "&lt;b&gt;" in mg.evaluate(tuned, X, y)._repr_html_()
