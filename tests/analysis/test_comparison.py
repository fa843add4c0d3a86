from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import margins as mg
from tests.support import EXAMPLES, blobs, example_problem, large_route

X, Y = blobs(30, 3)
TARGET = X @ [1.0, -2.0, 0.5] + np.sin(3 * X[:, 0])
RBF = mg.RBF(gamma=0.5)
FOUR = mg.HardMargin([[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1])
LEARNERS = {
    "hard": mg.HardMargin(X, Y, kernel=RBF),
    "soft, far from the origin": mg.SoftMargin(X + 1000, Y),
    "squared hinge": mg.SoftMargin(X, Y, loss="squared_hinge"),
    "l1": mg.SoftMargin(X, Y, penalty="l1"),
    "l1, squared hinge": mg.SoftMargin(X, Y, penalty="l1", loss="squared_hinge"),
    "nu": mg.NuMargin(X, Y, nu=0.6),
    "regression": mg.Regression(X, TARGET, kernel=RBF),
    "nu regression": mg.NuRegression(X, TARGET),
    "one class": mg.OneClass(X, kernel=RBF),
    "ball": mg.EnclosingBall(X),
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])
def test_primal_and_dual_agree_even_where_alpha_is_not_unique(example):
    problem = example_problem(example)
    assert mg.compare(problem.primal().solve(), problem.dual().solve()).agree is True


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_agrees_with_itself_across_routes(name):
    problem = LEARNERS[name]
    primal = problem.primal().solve()
    solver = "CLARABEL" if name == "l1" else "OSQP"  # OSQP crawls on a linear program
    raw = problem.dual().solve(finish=False, tol=1e-2, solver=solver)
    for other in (problem.dual().solve(), problem.solve(route=large_route(problem)), raw):
        comparison = mg.compare(primal, other)
        assert comparison.agree, comparison.verdict


def test_one_problem_agrees_however_it_is_written():
    solution = mg.SoftMargin(X, Y, kernel=RBF).solve()
    assert mg.compare(solution, mg.SoftMargin(sparse.csr_array(X), Y, kernel=RBF).solve()).agree
    assert mg.compare(solution, mg.SoftMargin(RBF(X), Y, kernel=mg.Precomputed()).solve()).agree


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (mg.SoftMargin(X, Y), mg.SoftMargin(X, Y, C=1.01), "other costs"),
        (mg.SoftMargin(X, Y), mg.SoftMargin(X[:20], Y[:20]), "30 rows and 20 rows"),
        (mg.SoftMargin(X, Y), mg.SoftMargin(X, Y, kernel=RBF), "RBF"),
        (mg.SoftMargin(X, Y), mg.SoftMargin(X, Y, fit_intercept=False), "objectives differ"),
        # From here on the two objectives are equal.
        (mg.SoftMargin(X, Y), mg.SoftMargin(X, -Y), "other labels"),
        (mg.SoftMargin(X, Y, penalty="l1"), mg.SoftMargin(X, -Y, penalty="l1"), "other labels"),
        (mg.SoftMargin(X, Y), mg.SoftMargin(X[:, ::-1], Y), "other rows"),
        (mg.SoftMargin(X + 1000, Y), mg.SoftMargin(X + 2000, Y), "other rows"),
        (mg.Regression(X, TARGET), mg.Regression(X, -TARGET), "w·φ(x) differs"),
        (mg.Regression(X, TARGET), mg.Regression(X, TARGET + 1), "b differs by 1"),
        (FOUR, mg.SoftMargin(FOUR.X, FOUR.y, C=10), "the same objective and model"),
    ],
)
def test_solutions_of_different_problems_do_not_agree(a, b, reason):
    comparison = mg.compare(a.solve(), b.solve())
    assert comparison.agree is False
    assert reason in comparison.verdict


def test_an_answer_that_is_not_optimal_agrees_with_nothing():
    solution = FOUR.solve()
    comparison = mg.compare(solution, replace(solution, status="time_limit"))
    assert not comparison.agree
    assert "the second is 'time_limit'" in comparison.verdict


def test_the_table_shows_the_hand_worked_answer():
    lines = str(mg.compare(FOUR.primal().solve(), FOUR.dual().solve())).splitlines()
    table = [" ".join(line.split()) for line in lines]
    assert table[0] == "primal dual"
    assert {"objective 0.25 0.25", "w (0.5, 0.5) (0.5, 0.5)", "b -2 -2"} <= set(table)
    assert any(line.startswith("OSQP before the finish") for line in table)


def test_the_notebook_display_keeps_text_as_text():
    def function(A, B):
        return A @ B.T * 2

    function.__qualname__ = "<script>"
    other = FOUR.replace(kernel=mg.Custom(function))
    page = mg.compare(FOUR.solve(), other.solve())._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_only_solutions_are_compared():
    with pytest.raises(mg.MarginsError, match="the second is of type HardMargin"):
        mg.compare(FOUR.solve(), FOUR)


def test_a_comparison_is_true_only_where_they_agree():
    problem = mg.SoftMargin([[0], [1], [2], [3]], [0, 1, 0, 1])
    assert mg.compare(problem.primal().solve(), problem.dual().solve())
    assert not mg.compare(problem.solve(), problem.replace(C=0.1).solve())
