"""The pictures for data of any dimension show the numbers that they claim to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import margins as mg
from margins import plot
from tests.support import blobs


def bars(container):
    return {
        round(bar.get_center()[0], 6): bar.get_height() for bar in container if bar.get_height()
    }


def test_the_rows_on_the_margin_share_one_bar():
    # y·f is 1, 1, 2 and 2.5.
    ax = plot.margins(mg.HardMargin([[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1]))
    for container, far in zip(ax.containers, [2, 2.5], strict=True):
        (near, count), (beyond, _) = bars(container).items()
        assert (near, count) == (1, 1)
        assert abs(beyond - far) <= container[0].get_width() / 2


def test_the_title_counts_slack_and_mistakes():
    problem = mg.SoftMargin(*blobs(80, 5))
    solution = problem.solve()
    wrong = np.sum(solution.predict(problem.X) != problem.y)
    counts = f"{len(solution.bounded_support)} of 80 rows need slack; {wrong} misclassified"
    assert plot.margins(problem, solution).get_title().endswith(counts)


@pytest.mark.parametrize(
    ("problem", "quantity"),
    [
        (mg.Regression(*blobs(30, 4)), "y − f(x)"),
        (mg.OneClass(np.eye(30) + 1, kernel=mg.Precomputed()), "f(x)"),
    ],
)
def test_every_row_is_in_the_histogram(problem, quantity):
    ax = plot.margins(problem)
    assert sum(bars(ax.containers[0]).values()) == 30
    assert ax.get_xlabel() == quantity


def test_convergence_marks_each_stage_at_its_time_and_gap():
    solution = mg.SoftMargin(*blobs(60, 3)).dual().solve()
    ax = plot.convergence(solution)
    marks = {line.get_label(): line.get_xydata() for line in ax.lines}
    first, last = solution.steps[0], solution.steps[-1]
    assert_allclose(marks[f"after {first.solver}"][0], [first.seconds, first.gap])
    total = sum(step.seconds for step in solution.steps)
    assert_allclose(marks[f"after {last.solver}"][-1], [total, max(last.gap, 1e-16)])
    assert ax.get_yscale() == "log"


def test_a_stationary_point_has_no_gap_to_draw():
    problem = mg.SoftMargin(*blobs(30, 2), kernel=mg.Sigmoid(1, coef0=1))
    with pytest.warns(mg.MarginsWarning):
        solution = problem.solve(allow_indefinite=True)
    with pytest.raises(mg.MarginsError, match="no gap"):
        plot.convergence(solution)
    assert "(stationary)" in plot.boundary(problem, solution).get_title()


@pytest.mark.parametrize("draw", [plot.convergence, plot.heat_map])
def test_a_problem_is_no_result(draw):
    with pytest.raises(mg.MarginsError, match="SoftMargin"):
        draw(mg.SoftMargin(*blobs(6, 2)))
