"""The Gram matrix of atoms, against Σ A K Aᵀ written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import margins as mg
from margins._kernels.combined import FunctionAtoms, combine
from margins._kernels.gram import Gram

POINTS, ATOMS = 250, 700


def atoms(random, outputs, points):
    """Each atom has so many points, or none, in about half of the outputs. The first has all."""
    A = np.zeros((outputs, ATOMS, POINTS))
    for _ in range(points):
        weights = random.standard_normal((outputs, ATOMS)) * (random.random((outputs, ATOMS)) < 0.5)
        A[:, np.arange(ATOMS), random.integers(POINTS, size=ATOMS)] = weights
    A[:, 0] = 1 / POINTS
    return A


@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize(
    ("outputs", "points", "features"), [(1, 1, 2), (3, 1, 40), (12, 1, 2), (1, 2, 2), (3, 3, 2)]
)
def test_blocks_products_and_the_diagonal(outputs, points, features, float32):
    random = np.random.default_rng(0)
    X, Z = random.standard_normal((POINTS, 3)), random.standard_normal((POINTS, features)) / 5
    functions = [
        (Gram(mg.RBF(gamma=0.5), X, free_intercept=False), np.exp(-(cdist(X, X) ** 2) / 2)),
        (Gram(mg.Linear(), Z, free_intercept=False), Z @ Z.T),
    ]
    parts = [(gram, K, A) for gram, K in functions for A in atoms(random, outputs, points)]
    whole = sum(A @ K @ A.T for _, K, A in parts)
    gram, _ = combine([FunctionAtoms(gram, sparse.csr_array(A)) for gram, _, A in parts])
    error = 1e-4 if float32 else 1e-12
    for size in (1, 30, 600):
        rows, columns = random.integers(ATOMS, size=(2, size))
        rows[0], beta = 0, np.bincount(columns, random.standard_normal(size), ATOMS)
        block = gram.block(rows, columns, float32=float32)
        assert_allclose(block, whole[np.ix_(rows, columns)], atol=error)
        assert_allclose(gram.times(beta, rows, float32=float32), whole[rows] @ beta, atol=9 * error)
    assert_allclose(gram.diagonal, whole.diagonal(), atol=1e-12)


def test_atoms_are_as_close_as_their_points_even_in_different_outputs():
    X = np.arange(5.0)[:, None]
    points = Gram(mg.RBF(gamma=0.5), X, free_intercept=False)
    gram, _ = combine([FunctionAtoms(points, sparse.eye_array(10, 5, k=k)) for k in (0, -5)])
    assert_allclose(gram.closeness(1, np.arange(10)), np.tile(np.exp(-((X[:, 0] - 1) ** 2) / 2), 2))
