"""Rows from Dask collections stay beside their own labels, weights and groups."""

from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import margins as mg
from margins import estimators
from tests.support import ONE_FIT, blobs

X, Y = blobs(300, 2)
RBF = mg.RBF(gamma=0.5)


def merged():
    """Dask orders the rows of a partition anew at each computation of a join."""
    rows = pd.DataFrame(X, columns=["a", "b"]).assign(key=range(300))
    labels = pd.DataFrame({"key": range(300), "y": X[:, 0] > 0, "weight": np.abs(X[:, 1])})
    return dd.from_pandas(rows, 6).merge(dd.from_pandas(labels.iloc[::-1], 5, sort=False), on="key")


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF])
@pytest.mark.parametrize("learner", [mg.SoftMargin, mg.Multiclass, mg.CrammerSinger])
def test_a_problem_keeps_merged_rows_whole(learner, kernel):
    both = merged()
    problem = learner(both[["a", "b"]], both.y, sample_weight=both.weight, kernel=kernel)
    for each in (problem, problem.with_rows(both[["a", "b"]], both.y, sample_weight=both.weight)):
        assert np.array_equal(each.X[:, 0] > 0, each.y)
        assert np.array_equal(np.abs(each.X[:, 1]), each.sample_weight)
    assert np.mean(problem.solve().predict(X) == (X[:, 0] > 0)) > 0.9


def test_searches_scores_and_estimators_keep_merged_rows_whole():
    both = merged()
    rows, y = both[["a", "b"]], both.y
    tuned = mg.tune(rows, y, sample_weight=both.weight, groups=both.key % 7, **ONE_FIT)
    fitted = estimators.SVC(C=100).fit(rows, y, sample_weight=both.weight)
    assert tuned.score > 0.95
    assert mg.cross_validate(mg.SoftMargin, rows, y).score > 0.95
    assert mg.evaluate(tuned.model, rows, y).accuracy > 0.95
    assert mg.error_rate(fitted, rows, y) < 0.05


def test_merged_rows_stay_whole_on_a_cluster(client):
    with dask.config.set(scheduler=client):
        both = merged()
        problem = mg.SoftMargin(both[["a", "b"]], both.y, kernel=RBF)
        assert np.array_equal(problem.X[:, 0] > 0, problem.y)
        with pytest.raises(mg.MarginsError, match="one run of a Dask merge"):
            mg.SoftMargin(both[["a", "b"]], Y)


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF])
def test_parts_that_come_from_different_runs_of_a_merge_are_refused(kernel):
    both = merged()
    for rows, y in ((both[["a", "b"]].values, both.y.values), (both[["a", "b"]], both.y.compute())):
        with pytest.raises(mg.MarginsError, match="one run of a Dask merge"):
            mg.SoftMargin(rows, y, kernel=kernel)
    both = both.persist()
    problem = mg.SoftMargin(both[["a", "b"]].values, both.y.compute(), kernel=kernel)
    assert np.array_equal(problem.X[:, 0] > 0, problem.y)


def test_an_executor_may_be_dasks_scheduler():
    with ThreadPoolExecutor(1) as pool, dask.config.set(scheduler=pool):
        for kernel in (mg.Linear(), RBF):
            assert (
                mg.SoftMargin(da.from_array(X, 100), Y, kernel=kernel).solve().status == "optimal"
            )


def test_predictions_on_a_slice_of_a_frame():
    model, rows = mg.SoftMargin(X, Y).solve().model, dd.from_pandas(pd.DataFrame(X), 3).loc[10:250]
    assert np.array_equal(model.predict(rows).compute(), model.predict(X[10:251]))


def test_verify_takes_a_problem_on_partitions():
    answer, problem = mg.SoftMargin(X, Y).solve(), mg.SoftMargin(da.from_array(X, 100), Y)
    assert mg.verify(problem, w=answer.w, b=answer.b).ok
    assert not mg.verify(problem, w=2 * answer.w, b=answer.b).ok


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF])
def test_a_masked_y_is_refused_whatever_its_chunks(kernel):
    y = da.ma.masked_greater(da.from_array(X[:, 0], 70), 1)
    with pytest.raises(mg.MarginsError, match="masked"):
        mg.Regression(da.from_array(X, 100), y, kernel=kernel).solve()
