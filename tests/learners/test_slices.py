"""A tall linear fit whose vectors would exceed `memory` is made a slice of the rows at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import margins as mg
from margins._learners.partitioned import in_memory
from tests import referee
from tests.support import blobs

X, Y = blobs(30_000, 3, gap=0.8)
VALUES = X @ [1, -2, 0.5] + Y
WEIGHTS = np.arange(len(Y)) % 3 + 0.0
MEMORY = 5 * 10**6
PROBLEMS = {
    "hinge": lambda: mg.SoftMargin(X + 100, np.where(Y > 0, "yes", "no"), sample_weight=WEIGHTS),
    "squared": lambda: mg.SoftMargin(sparse.csr_array(X), Y, loss="squared_hinge"),
    "tube": lambda: mg.Regression(X, VALUES, epsilon=1),
    "quantile": lambda: mg.Quantile(X, VALUES, tau=0.8),
    "logistic": lambda: mg.Logistic(X, Y, class_weight={1: 2}),
}


@pytest.fixture(autouse=True)
def _lowered(monkeypatch):
    monkeypatch.setattr("margins._learners.direct_learner.LEAST_ROWS", 1000)
    monkeypatch.setattr(in_memory, "_SLICE", 4000)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_answer_is_that_of_the_whole_form(name):
    problem = PROBLEMS[name]()
    solution = problem.solve(memory=MEMORY)
    assert solution.status == "optimal"
    assert "_standard" not in vars(problem)
    whole = problem.solve()
    assert solution.objective == pytest.approx(whole.objective, rel=1e-6)
    assert_array_equal(solution.support, np.flatnonzero(solution.alpha))
    assert_allclose(solution.slack, whole.slack, atol=0.02)
    assert solution.support_vectors.shape == (len(solution.dual_coef), 3)
    for named in "values", "multipliers":
        ours, theirs = (getattr(each, named) for each in (solution, whole))
        assert {k: np.shape(v) for k, v in ours.items()} == {
            k: np.shape(v) for k, v in theirs.items()
        }
    assert mg.compare(solution, whole).agree
    if name in ("squared", "tube", "quantile"):
        assert abs(referee.gap(problem, solution)) <= 1e-6


def test_where_the_band_does_not_fit_all_rows_are_solved_at_once_and_the_steps_say_so():
    solution = mg.SoftMargin(*blobs(8000, 120)).solve(memory=2**20)
    assert solution.status == "optimal"
    assert any("all rows at once" in step.note for step in solution.steps)


def test_arrays_are_shared_only_while_they_are_equal():
    joined = in_memory._Joined(4)
    joined.extend({"a": np.zeros(2), "b": np.zeros(2), "c": np.zeros(2)})
    joined.extend({"a": np.ones(2), "b": np.ones(1), "c": np.ones(2)})
    assert [joined.array(name).tolist() for name in "abc"] == [
        [0, 0, 1, 1],
        [0, 0, 1],
        [0, 0, 1, 1],
    ]
    assert np.shares_memory(joined.array("a"), joined.array("c"))
    assert not np.shares_memory(joined.array("a"), joined.array("b"))
