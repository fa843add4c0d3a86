"""Pictures of what is already trained: a `Multiclass` result, a model, and a search."""

from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

import margins as mg
from margins import plot

X = pd.DataFrame({"grams": [0, 100, 400, 500, 200, 300], "cm": [0, 0, 0, 1, 4, 5]})
y = np.array(["a", "a", "b", "b", "c", "c"])


def points(ax, label):
    return np.asarray(next(c for c in ax.collections if c.get_label() == label).get_offsets())


def regions_at(ax, rows):
    """The number of the tinted region that holds each row."""
    tints = [c.get_paths()[0] for c in ax.collections if isinstance(c, ContourSet)]
    return [[tint.contains_point(row) for tint in tints].index(True) for row in np.array(rows)]


def test_each_class_of_a_multiclass_has_its_rows_in_its_region():
    problem = mg.Multiclass(X / [100, 1], y, learner=mg.HardMargin)
    result = problem.solve()
    for ax in (plot.boundary(problem), plot.boundary(problem, result), plot.boundary(result)):
        assert regions_at(ax, [[0.5, 0], [4.5, 0.5], [2.5, 4]]) == [0, 1, 2]
        assert [1, 0] in points(ax, "support vector").tolist()
    assert_allclose(points(plot.boundary(problem), "class c"), [[2, 4], [3, 5]])


def test_a_tuned_model_is_drawn_in_the_users_units_whatever_the_order_of_the_columns():
    tuned, swapped = mg.tune(X, y, C=10, gamma=1, folds=2), X[["cm", "grams"]]
    for ax in (
        plot.boundary(tuned, X=swapped, y=y),
        plot.boundary(tuned.model, X=X, y=y),
        plot.boundary(mg.Multiclass(swapped, y), tuned),
    ):
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("grams", "cm")
        assert_allclose(points(ax, "class b"), [[400, 0], [500, 1]], atol=1e-9)
        assert regions_at(ax, X) == [0, 0, 1, 1, 2, 2]
        assert np.isclose(points(ax, "support vector"), [400, 0]).all(axis=1).any()


@pytest.mark.parametrize("learner", [mg.Logistic, mg.CrammerSinger])
def test_a_solution_of_several_functions_is_drawn_too(learner):
    rows = [[1, 0], [0, 1], [-1, -1]]
    ax = plot.boundary(learner(rows, ["a", "b", "c"], C=10).solve(), X=rows)
    assert regions_at(ax, rows) == [0, 1, 2]


def test_a_multiclass_on_partitions_is_drawn_without_its_support_vectors():
    rows = da.from_array((X / [100, 1]).to_numpy(), chunks=(3, 2))
    ax = plot.boundary(mg.Multiclass(rows, y, C=10))
    assert regions_at(ax, rows.compute()) == [0, 0, 1, 1, 2, 2]


def test_a_tuned_regression_is_its_curve():
    rows = np.arange(0.0, 100, 10)[:, None]
    tuned = mg.tune(rows, 3 * rows[:, 0] + 0.5, kernel="linear", C=100, epsilon=0, folds=2)
    x, f = plot.boundary(tuned, X=rows).lines[0].get_data()
    assert_allclose(f, 3 * x + 0.5, atol=1e-2)


@pytest.mark.parametrize(
    ("message", "draw"),
    [
        ("needs rows", lambda: plot.boundary(mg.LinearClassifier([1, 1]))),
        ("by name", lambda: plot.boundary(mg.LinearClassifier([1, 1]), X)),
        ("its own rows", lambda: plot.boundary(mg.Multiclass(X, y), X=X)),
        ("room for two", lambda: plot.boundary(mg.LinearClassifier([1, 1, 1]), X=np.eye(3))),
        ("categories", lambda: plot.boundary(mg.tune(X.assign(cm=y), y, C=1, gamma=1, folds=2))),
    ],
)
def test_what_cannot_be_drawn_is_refused(message, draw):
    with pytest.raises(mg.InputError, match=message):
        draw()


def test_a_heat_map_colours_only_what_was_tried_on_one_sample():
    cells = [(1, 1, 0.5, 100), (4, 1, 0.6, 100), (1, 4, 0.7, 100), (16, 4, 0.9, 400)]
    table = [{"kernel": "rbf", "C": C, "gamma": g, "score": s, "rows": n} for C, g, s, n in cells]
    tuned = SimpleNamespace(table=table, best={"kernel": "rbf", "C": 16, "gamma": 4}, score=0.9)
    small, large = plot.heat_map(tuned), plot.heat_map(tuned, rows=400)
    assert small.collections[0].get_array().tolist() == [[0.5, 0.6, None], [0.7, None, None]]
    assert large.collections[0].get_array().tolist() == [[None] * 3, [None, None, 0.9]]
    assert small.lines[0].get_label() == "scored on more rows"
    assert small.lines[0].get_xydata().tolist() == [[16, 4]]
    with pytest.raises(mg.InputError, match=r"\[100, 400\]"):
        plot.heat_map(tuned, rows=200)
