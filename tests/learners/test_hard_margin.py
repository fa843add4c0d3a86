"""Separable or not, with a proof."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import margins as mg
from tests import referee
from tests.support import WAYS, blobs


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_proof_for_xor_is_the_centre_of_the_square(way, scale):
    problem = mg.HardMargin(scale * np.array([[0, 0], [2, 2], [0, 2], [2, 0]]), [0, 0, 1, 1])
    with pytest.raises(mg.NotSeparableError, match="both convex hulls") as caught:
        WAYS[way](problem)
    assert_allclose(caught.value.weights, 0.5)


def test_without_an_intercept_the_weights_sum_to_one_overall():
    with pytest.raises(mg.NotSeparableError, match="through the origin") as caught:
        mg.HardMargin([[1], [3]], [-1, 1], fit_intercept=False).solve()
    assert_allclose(caught.value.weights, [3 / 4, 1 / 4])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_one_misplaced_row_among_many_is_found(convert):
    X, _ = blobs(50_000, 4)
    y = np.sign(X[:, 0])
    X[:, 0] += y / 10
    solution = mg.HardMargin(convert(X), y).solve()
    assert (y * (X @ solution.w + solution.b)).min() >= 1 - 1e-12
    assert solution.margin == pytest.approx(0.1, rel=1e-2)
    y[X[:, 0].argmax() - 1] *= -1
    with pytest.raises(mg.NotSeparableError) as caught:
        mg.HardMargin(convert(X), y).solve()
    assert_allclose((caught.value.weights * y) @ X, 0, atol=1e-11)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n", [900, 2000])
def test_large_separable_problems_reach_the_optimum(n, fit_intercept):
    X, y = blobs(n, 5, gap=2)
    wide = sparse.random_array((n, 5000), density=0.004, rng=0, format="csr")
    for rows, kernel in ((X[:1300], mg.RBF(gamma=1)), (wide, mg.Linear())):
        problem = mg.HardMargin(
            rows, y[: rows.shape[0]], kernel=kernel, fit_intercept=fit_intercept
        )
        solution = problem.solve()
        assert solution.steps[0].iterations > 0
        assert abs(referee.gap(problem, solution)) <= 1e-6


def test_a_case_that_cannot_be_decided_ends_and_says_so():
    X, y = blobs(1500, 2, gap=0.1)
    with pytest.raises(
        mg.MarginsError, match=r"undecided.*margin is at most (0\.00|\d[\d.]*e-)"
    ) as caught:
        mg.HardMargin(X, y, kernel=mg.RBF(gamma=0.1)).solve()
    assert not isinstance(caught.value, mg.NotSeparableError)
