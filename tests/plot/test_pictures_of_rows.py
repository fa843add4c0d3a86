"""What is drawn stands where a hand calculation puts it."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy import sparse

import margins as mg
from margins import plot
from tests.support import ROOT, blobs

FOUR = [[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1]
XOR = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]


def drawn(ax, label):
    handles, labels = ax.get_legend_handles_labels()
    return next(h for h, name in zip(handles, labels, strict=True) if name.startswith(label))


def curves(ax):
    sets = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return {float(c.levels[0]): np.concatenate(c.allsegs[0]) for c in sets}


def slacks(ax):
    return drawn(ax, "slack").get_xydata().reshape(-1, 3, 2)[:, :2]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_boundary_and_the_margins_are_the_lines_of_the_hand_solution(form):
    ax = plot.boundary(mg.HardMargin(form(FOUR[0]), FOUR[1]))
    assert set(curves(ax)) == {-1, 0, 1}
    for level, points in curves(ax).items():
        assert_allclose(points.sum(axis=1) / 2 - 2, level, atol=1e-9)
    assert_allclose(drawn(ax, "support vector").get_offsets(), [[1, 1], [3, 3]])


def test_the_margins_of_xor_are_hyperbolas():
    ax = plot.boundary(mg.HardMargin(*XOR, kernel=mg.Polynomial(2, coef0=1)))
    assert_allclose(-curves(ax)[1].prod(axis=1), 1, atol=1e-6)


def test_rings_grow_with_alpha():
    # α = (10/9, 8/9, 2/9)
    ax = plot.boundary(mg.HardMargin([[2, 1], [1, 2], [3, 3]], [1, -1, -1]))
    a, b, c = drawn(ax, "support vector").get_sizes()
    assert a > b > c
    assert (a - b) / (b - c) == pytest.approx(2 / 6)


def test_a_slack_runs_from_its_row_square_to_its_margin():
    # Both α are at C = 1/4, so w = (1/2, 0), b = 0, and the margins are x₁ = ±2.
    ax = plot.boundary(mg.SoftMargin([[-1, 0], [1, 0]], [0, 1], C=0.25))
    assert_allclose(slacks(ax), [[[-1, 0], [-2, 0]], [[1, 0], [2, 0]]], atol=1e-9)


def test_with_a_kernel_a_slack_ends_on_its_margin():
    problem = mg.SoftMargin(*blobs(40, 2, gap=1.5), kernel=mg.RBF(gamma=0.3))
    solution = problem.solve()
    ends = slacks(plot.boundary(problem, solution))[:, 1]
    assert len(ends) == len(solution.bounded_support)
    assert_allclose(
        solution.decision_function(ends), problem.y[solution.bounded_support], atol=0.01
    )


def test_in_one_dimension_f_is_drawn_against_x():
    problem = mg.HardMargin(
        [[1], [2], [4], [5], [6]], [1, 1, -1, -1, 1], kernel=mg.Polynomial(2, coef0=1)
    )
    x, f = drawn(plot.boundary(problem), "f(x)").get_data()
    assert_allclose(f, 2 / 3 * x**2 - 16 / 3 * x + 9, atol=1e-6)


def test_a_slack_of_regression_ends_at_the_tube():
    # The middle row is an outlier, and f = ε is the highest line that keeps the others inside.
    ax = plot.boundary(mg.Regression([[-1], [0], [1]], [0, 3, 0], epsilon=0.5))
    assert_allclose(slacks(ax), [[[0, 3], [0, 1]]], atol=1e-9)


def test_the_enclosing_ball_is_a_circle():
    ax = plot.boundary(mg.EnclosingBall(XOR[0], nu=0.1))
    assert_allclose(np.hypot(*curves(ax)[0].T), np.sqrt(2), atol=1e-3)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda X, y: mg.NuMargin(X, y, nu=0.7),
        lambda X, y: mg.SoftMargin(X, y, penalty="l1", C=1e-3),
        lambda X, y: mg.SoftMargin(X, y, kernel=mg.RBF(gamma=1) + mg.Linear()),
        lambda X, y: mg.NuRegression(X, X[:, 0] + y),
        lambda X, y: mg.OneClass(X, kernel=mg.RBF(gamma=1)),
    ],
)
def test_every_learner_is_drawn_on_the_given_axes(make, d):
    problem, ax = make(*blobs(20, d)), plt.subplots()[1]
    solution = problem.solve()
    assert plot.boundary(problem, solution, ax=ax) is ax
    assert len(drawn(ax, "support vector").get_offsets()) == len(solution.support)
    assert ax.get_title().startswith(type(problem).__name__)


def test_labels_and_column_names_stay_text():
    X = pd.DataFrame(FOUR[0], columns=[r"$\nonsense$", "b"])
    ax = plot.boundary(mg.HardMargin(X, ["_low", r"$\frac$", "_low", r"$\frac$"]))
    ax.figure.canvas.draw()  # mathtext would refuse both
    assert [t.get_text() for t in ax.get_legend().get_texts()[:2]] == [
        r"class \$\frac\$",
        "class _low",
    ]


def test_many_rows_are_sampled_and_the_title_says_so():
    ax = plot.boundary(mg.SoftMargin(*blobs(6000, 2, gap=3)))
    assert sum(len(drawn(ax, f"class {k}").get_offsets()) for k in (-1, 1)) == 5000
    assert "5,000 of 6,000" in ax.get_title()


def test_the_hulls_of_xor_meet_at_the_origin():
    ax = plot.hulls(mg.HardMargin(*XOR))
    assert_allclose(drawn(ax, "common point").get_xydata(), [[0, 0]], atol=1e-12)


def test_separable_hulls_are_joined_by_their_shortest_segment():
    X = [[0, 0], [0, 2], [-1, 1], [-0.5, 1], [3, 1], [4, 0], [0, 1]]
    ax = plot.hulls(mg.SoftMargin(X, [0, 0, 0, 0, 1, 1, 1], sample_weight=[1] * 6 + [0]))
    assert_allclose(drawn(ax, "shortest").get_xydata(), [[0, 1], [3, 1]], atol=1e-9)
    assert set(map(tuple, ax.patches[0].get_xy())) == {(0, 0), (0, 2), (-1, 1)}


def test_hulls_on_a_line_overlap():
    point = drawn(plot.hulls(mg.HardMargin([[0], [1], [2]], [0, 1, 0])), "common point")
    assert_allclose(point.get_xdata(), [1])


def test_a_grid_has_a_row_for_each_gamma_and_a_column_for_each_c():
    problem = mg.SoftMargin(*XOR, kernel=mg.RBF(gamma=1))
    axes = plot.grid(problem, C=[0.1, 10, 100], gamma=[0.5, 1])
    assert axes.shape == (2, 3)
    assert axes[1, 0].get_title() == "C = 0.1, γ = 1"
    assert [1 in curves(ax) for ax in axes[1]] == [False, True, True]  # |f| < 1 at a small C


def test_a_grid_varies_what_the_problem_has():
    given = plt.subplots(1, 3)[1]
    axes = plot.grid(mg.SoftMargin(*FOUR, C=2), axes=given)
    assert list(axes[0]) == list(given)
    assert [ax.get_title() for ax in given] == ["C = 0.2", "C = 2", "C = 20"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.boundary(mg.SoftMargin(*blobs(9, 3))), "3 features"),
        (lambda: plot.boundary(mg.HardMargin(np.eye(2), [0, 1], kernel=mg.Precomputed())), "posit"),
        (lambda: plot.boundary(FOUR), "must be a problem"),
        (lambda: plot.boundary(mg.HardMargin(*FOUR), "optimal"), "solution is a str"),
        (lambda: plot.boundary(mg.HardMargin(*FOUR), mg.SoftMargin(*FOUR).solve()), "not one of"),
        (lambda: plot.boundary(mg.HardMargin(*FOUR), ax=3), "Axes"),
        (lambda: plot.hulls(mg.HardMargin(*XOR, kernel=mg.RBF(gamma=1))), "linear kernel"),
        (lambda: plot.hulls(mg.HardMargin(*XOR, fit_intercept=False)), "intercept"),
        (lambda: plot.grid(mg.HardMargin(*FOUR)), "neither"),
        (lambda: plot.grid(mg.SoftMargin(*FOUR), gamma=[1]), "no gamma"),
        (lambda: plot.grid(mg.SoftMargin(*FOUR), C=[]), "empty"),
        (lambda: plot.grid(mg.SoftMargin(*FOUR), C=[1, -1]), "greater than 0"),
        (lambda: plot.grid(mg.SoftMargin(*FOUR), C=range(1, 66)), "64 panels"),
        (lambda: plot.grid(mg.SoftMargin(*FOUR), C=[1, 2], axes=[None]), "1 × 2"),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_a_figure_opens(draw, message):
    with pytest.raises(mg.MarginsError, match=message):
        draw()
    assert not plt.get_fignums()


def test_without_matplotlib_the_module_imports_and_a_picture_names_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import margins.plot as p, margins as mg;"
        "p.boundary(mg.HardMargin([[0], [1]], [0, 1]))"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert ended.stderr.strip().endswith("pip install '.[plot]'")


def test_an_exact_answer_is_drawn_with_its_own_alpha():
    X, y = [[3, 4], [2, 2], [4, 4], [1, 4], [2, 1], [4, 3], [4, 1]], [1, 1, 1, 1, 0, 0, 0]
    problem = mg.HardMargin(X, y)
    answer = mg.exact(problem)
    ax = plot.boundary(problem, answer)
    assert_allclose(curves(ax)[0] @ [-2, 2] + 1, 0, atol=1e-9)
    assert_allclose(drawn(ax, "support vector").get_offsets(), np.array(X)[list(answer.support)])
    with pytest.raises(mg.MarginsError, match="not one of"):
        plot.boundary(mg.HardMargin(*FOUR), answer)


def test_a_line_of_ones_own_is_drawn_with_its_errors():
    ax = plot.boundary(mg.HardMargin(*FOUR), mg.LinearClassifier([1, 0], -0.5))
    assert_allclose(curves(ax)[0][:, 0], 0.5)
    assert_allclose(slacks(ax), [[[1, 1], [-0.5, 1]], [[0, 0], [-0.5, 0]]])
    assert "1 of 4 rows misclassified" in ax.get_title()


@pytest.mark.parametrize("exact", [False, True])
def test_the_path_shows_alpha_and_the_margin(exact):
    """For two points 2 apart, α = min(C, 1/2) and the margin is 1/(2α)."""
    ax = plot.path(mg.path(mg.SoftMargin([[0], [2]], [0, 1]), exact))
    C, alpha = drawn(ax, "class 1").get_data()
    assert_allclose(alpha, np.minimum(C, 0.5))
    C, margin = ax.figure.axes[1].lines[0].get_data()
    assert_allclose(margin, 0.5 / np.minimum(C, 0.5))


@pytest.mark.parametrize("learner", [mg.Ordinal, mg.CrammerSinger])
def test_each_of_several_classes_gets_the_region_around_its_rows(learner):
    X = np.array([[-2.0, 1.0], [0.0, 2.0], [2.0, 1.0]])
    ax = plot.boundary(learner(X, [0, 1, 2], C=100))
    regions = [drawn.get_paths()[0] for drawn in ax.collections[:3]]
    assert_allclose([region.contains_points(X) for region in regions], np.eye(3))
