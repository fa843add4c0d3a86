"""The checks on a matrix of kernel values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import margins as mg
from margins._kernels.gram import Gram
from margins.estimators import SVC
from tests.support import blobs

X, Y = blobs(1900, 8)
DISTANCES = cdist(X, X, "sqeuclidean")
K = np.exp(-DISTANCES / 8)
OUTSIDE = np.random.default_rng(0).permutation(len(X))[-2:]  # of the sample for eigenvalues


def spoilt(matrix, value):
    matrix = matrix.copy()
    matrix[OUTSIDE, OUTSIDE[::-1]] = value
    return matrix


@pytest.mark.parametrize(("matrix", "value"), [(K, 1.2), (K, -3), (-DISTANCES, -900)])
def test_one_impossible_entry_outside_the_sample_is_found(matrix, value):
    with pytest.raises(mg.MarginsError, match="not positive semidefinite"):
        mg.SoftMargin(spoilt(matrix, value), Y, kernel=mg.Precomputed()).solve()


@pytest.mark.parametrize("free_intercept", [True, False])
def test_negated_distances_are_a_kernel_only_where_the_coefficients_sum_to_zero(free_intercept):
    gram = Gram(mg.Precomputed(), -DISTANCES[:300, :300], free_intercept=free_intercept)
    assert gram.definiteness.psd == free_intercept


def test_rounding_to_float32_is_forgiven_and_measured():
    rounded = (X[:300] @ X[:300].T).astype(np.float32).astype(float)
    found = Gram(mg.Precomputed(), rounded, free_intercept=False).definiteness
    assert found.psd
    assert found.smallest == pytest.approx(np.linalg.eigvalsh(rounded)[0], rel=1e-6)


def test_an_asymmetry_is_named_wherever_it_is():
    matrix = K.copy()
    matrix[1777, 400] += 0.25
    with pytest.raises(mg.MarginsError, match=r"k\(row 400, row 1777\)"):
        mg.OneClass(matrix, kernel=mg.Precomputed())


def test_a_large_matrix_is_shared_only_if_it_cannot_change():
    matrix = K.copy()
    assert not np.shares_memory(mg.OneClass(matrix, kernel=mg.Precomputed()).X, matrix)
    matrix.flags.writeable = False
    assert np.shares_memory(mg.OneClass(matrix, kernel=mg.Precomputed()).X, matrix)


@pytest.mark.parametrize("y", [Y, np.arange(len(Y)) % 3])
def test_an_estimator_leaves_the_matrix_writable_and_does_not_follow_it(y):
    matrix = K.copy()
    fitted, other = (SVC(kernel="precomputed").fit(given, y) for given in (matrix, K))
    matrix[:] = 0
    assert_array_equal(fitted.dual_coef_, other.dual_coef_)
    assert_array_equal(fitted.decision_function(K[:9]), other.decision_function(K[:9]))


def test_an_estimator_names_a_value_that_is_not_a_number():
    with pytest.raises(mg.MarginsError, match="NaN at row"):
        SVC(kernel="precomputed").fit(spoilt(K, np.nan), Y)
