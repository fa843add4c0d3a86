"""Problems on which rounding could pass a wrong answer off as optimal."""

import cvxpy as cp
import numpy as np
import pytest

import margins as mg
from tests import referee
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("ignore:the answer is inaccurate")
POINTS = np.random.default_rng(0).normal(size=(30, 2))


def test_bounds_that_cross_prove_nothing():
    with pytest.warns(mg.MarginsWarning):
        far = mg.EnclosingBall(POINTS + 1e6).solve()
    assert far.status == "inaccurate"
    near = mg.EnclosingBall(POINTS).solve()
    assert abs((far.predict(POINTS + 1e6) != near.predict(POINTS)).sum()) <= 2


@pytest.mark.parametrize("route", ["sparse", "working_set", "osqp"])
def test_bounds_that_cancel_to_zero_prove_nothing(route):
    """Two points at a distance of 1 need R² = ¼, which ‖x‖² = 2⁶⁰ has no digits for."""
    solution = mg.EnclosingBall(np.array([[0.0], [1.0]]) + 2**30).solve(route=route)
    assert solution.status != "optimal" or solution.objective == pytest.approx(0.25)


@pytest.mark.parametrize("C", [1e4, 1e6, 1e8])
def test_the_resolution_covers_the_rounding_in_kernel_values(C):
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 1)) / 2 + np.where(np.arange(80) % 2, 44, -44)[:, None]
    problem = mg.SoftMargin(X, random.choice([-1, 1], 80), C=C, kernel=mg.RBF(gamma=1))
    certificate = (solution := problem.solve()).certificate
    assert abs(referee.gap(problem, solution) - certificate.gap) <= certificate.resolution


@pytest.mark.parametrize("n", [150, 300])
def test_a_single_precision_gram_matrix_is_solved_as_its_symmetric_part(n):
    X, y = blobs(n, 5, gap=0.5)
    Z = X.astype(np.float32)
    norms = (Z * Z).sum(axis=1)
    K = np.exp(((norms[:, None] - 2 * Z @ Z.T) + norms) / -10).astype(float)
    assert not np.array_equal(K, K.T)
    solution = mg.SoftMargin(K, y, C=1e3, kernel=mg.Precomputed()).solve()
    f = solution.decision_function((K + K.T) / 2)
    norm = solution.dual_coef @ (f - solution.b)[solution.support]
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(norm / 2 + 1e3 * (1 - y * f).clip(0).sum(), rel=1e-9)


@pytest.mark.parametrize(
    ("above", "below", "message"),
    [
        (np.nan, np.nan, "NaN at"),
        (np.inf, np.inf, "infinity at"),
        (1e120, 1e120, "beyond"),
        (0.5, 0.4, r"not symmetric: k\(row 7, row 1699\)"),
        (-1.5, -1.5, "not positive semidefinite"),
    ],
)
def test_one_bad_pair_in_a_large_gram_matrix_is_found(above, below, message):
    K = np.eye(1700)
    K[7, 1699], K[1699, 7] = above, below
    with pytest.raises(mg.MarginsError, match=message):
        mg.SoftMargin(K, np.arange(1700) % 2, kernel=mg.Precomputed()).solve()


@pytest.mark.parametrize("row", [0, 719, 1699])
def test_the_sample_for_definiteness_has_any_negative_diagonal_entry(row):
    K = np.eye(1700)
    K[row, row] = -5
    with pytest.raises(mg.MarginsError, match="not positive semidefinite"):
        mg.SoftMargin(K, np.arange(1700) % 2, kernel=mg.Precomputed()).solve()


def test_an_edit_is_optimal_only_if_the_model_itself_meets_its_constraints():
    statuses = set()
    for seed, n in [(0, 20), (4, 20), (6, 20), (7, 20), (1, 4)]:
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(n, 1)), random.choice([-1, 1], n)
        solution = mg.HardMargin(X, y, kernel=mg.RBF(gamma=1)).primal().minimize(0).solve()
        statuses.add(solution.status)
        assert solution.status != "optimal" or (y * solution.decision_function(X)).min() > 1 - 1e-6
    assert statuses == {"optimal", "inaccurate"}


@pytest.mark.parametrize(("apart", "status"), [(1e-2, "optimal"), (1e-5, "inaccurate")])
def test_extra_points_that_the_factor_cannot_tell_apart_prove_nothing(apart, status):
    points = [[5], [5 + apart]]
    primal = mg.HardMargin([[0], [1]], [-1, 1], kernel=mg.RBF(gamma=1)).primal()
    f = primal.decision_function(points)
    assert primal.subject_to(up=f[0] >= 1, down=f[1] <= -1).solve().status == status


def test_a_tiny_cost_on_a_variable_with_a_huge_range_is_not_overlooked():
    primal, t = mg.SoftMargin([[1, 1], [3, 3]], [-1, 1]).primal(), cp.Variable(name="t")
    solution = primal.plus(-1e-10 * t).subject_to(low=t >= 0, high=t <= 1e10).solve()
    assert solution.status != "optimal" or solution.objective == pytest.approx(0.25 - 1)
    assert not solution.certificate.dual > 0.25 - 1 + 1e-6


def test_overflow_in_a_prediction_or_a_feature_map_is_an_error():
    solution = mg.SoftMargin(*blobs(10, 2), kernel=mg.Polynomial(9, gamma=0.1)).solve()
    with pytest.raises(mg.MarginsError, match="overflows at row 1"):
        solution.predict([[0, 0], [1e60, -1e60]])
    with pytest.raises(mg.MarginsError, match="overflows at row 0"):
        mg.Polynomial(200, gamma=100).feature_map([[1]])


def test_an_optimum_of_zero_is_named_as_the_cause():
    with pytest.warns(mg.MarginsWarning, match="constant y"):
        solution = mg.NuRegression(POINTS, np.full(30, 2.0)).solve()
    np.testing.assert_allclose(solution.predict(POINTS), 2)
