import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score

import margins as mg


def test_two_rings_are_two_clusters_and_new_points_find_theirs():
    X, ring = make_circles(1500, factor=0.4, noise=0.03, random_state=0)
    found = mg.cluster(X, kernel=mg.RBF(gamma=12), nu=0.2)
    inside = found.labels >= 0
    assert found.n_clusters == 2
    assert adjusted_rand_score(ring[inside], found.labels[inside]) == 1
    assert 0.15 < len(found.outliers) / 1500 <= 0.2
    outer, inner = (found.labels[inside & (ring == k)][0] for k in (0, 1))
    assert found.predict([[0, 1], [0.4, 0], [0, 0], [5, 5]]).tolist() == [outer, inner, -1, -1]
    assert np.array_equal(found.predict(X), found.labels)


@pytest.mark.parametrize(("gamma", "width"), [(0.3, 2), (2, 2), (0.05, 15)])
def test_the_clusters_are_those_of_testing_all_pairs(gamma, width):
    X = make_blobs(120, width, centers=4, random_state=1)[0]
    found = mg.cluster(sparse.csr_array(X) if width > 2 else X, kernel=mg.RBF(gamma=gamma), nu=0.1)
    inside = X[found.labels >= 0]
    joined = np.ones((len(inside),) * 2, dtype=bool)
    for t in np.arange(1, 16) / 16:
        points = (inside[:, None] * t + inside * (1 - t)).reshape(-1, width)
        joined &= found.solution.predict(points).reshape(joined.shape) > 0
    expected = connected_components(joined)[1]
    assert adjusted_rand_score(expected, found.labels[found.labels >= 0]) == 1


def test_identical_rows_are_one_cluster():
    assert mg.cluster([[1, 1], [9, 9], [9, 9]], kernel=mg.RBF(gamma=1)).labels.tolist() == [1, 0, 0]
