import numpy as np
from scipy import sparse

from margins._base.arrays import absolute, with_unit_rows


def test_sorting_a_matrix_made_from_another_leaves_that_one_as_it_was():
    M = sparse.csr_array(([-1.0, 2.0], [1, 0], [0, 2]), (1, 2))
    (sizes := absolute(M)).sort_indices()
    assert (M.toarray().tolist(), sizes.toarray().tolist()) == ([[2, -1]], [[2, 1]])


def test_unit_vectors_follow_the_rows():
    X, expected = np.array([[1.0, 2], [3, 4]]), [[3, 4], [0, 1]]
    assert with_unit_rows(X, np.array([1]), np.array([1])).tolist() == expected
    rows = with_unit_rows(sparse.csr_array(X), np.array([1]), np.array([1]))
    assert rows.toarray().tolist() == expected
