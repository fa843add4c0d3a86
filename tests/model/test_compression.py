"""A compressed model is the projection of w, and its error is a bound."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import margins as mg
from margins._base.arrays import dense
from margins._model import compression
from tests.support import blobs

X, y = blobs(150, 3)
THREE, RBF = np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3]), mg.RBF(gamma=0.5)
PROBLEMS = {
    "hinge": lambda: mg.SoftMargin(X, y, kernel=RBF),
    "sparse rows": lambda: mg.SoftMargin(sparse.csr_array(X), y, kernel=RBF),
    "logistic": lambda: mg.Logistic(X, y, kernel=RBF),
    "regression": lambda: mg.Regression(X, np.sin(3 * X[:, 0]), kernel=RBF),
    "pairs": lambda: mg.Multiclass(X, THREE, kernel=RBF),
    "softmax": lambda: mg.Logistic(X, THREE, kernel=RBF),
    "ball": lambda: mg.EnclosingBall(X, nu=0.3, kernel=RBF),
}


def K(A, B):
    return rbf_kernel(A.support_vectors, B.support_vectors, gamma=0.5)


@pytest.mark.parametrize("candidates", [2048, 8])
@pytest.mark.parametrize("name", PROBLEMS)
def test_w_is_projected_and_the_error_is_its_distance(name, candidates, monkeypatch):
    monkeypatch.setattr(compression, "_CANDIDATES", candidates)
    full = PROBLEMS[name]().solve().model
    small, a = full.compress(20), full.dual_coef
    assert small.support_vectors.shape[0] == 20
    assert all((row == X).all(axis=1).any() for row in dense(small.support_vectors))
    c = np.linalg.solve(K(small, small), K(small, full) @ a)
    assert_allclose(small.dual_coef, c, atol=1e-8)
    squares = (a * (K(full, full) @ a)).sum(axis=0) - (c * (K(small, small) @ c)).sum(axis=0)
    assert small.compression_error == pytest.approx(np.sqrt(squares.max()), rel=1e-6)
    moved = np.abs(small.decision_function(X) - full.decision_function(X)).max()
    assert 0 < moved <= small.compression_error
    assert full.compression_error == 0


def test_one_vector_is_the_best_one():
    full = PROBLEMS["hinge"]().solve().model
    best = np.abs(K(full, full) @ full.dual_coef).argmax()
    assert_allclose(full.compress(1).support_vectors, full.support_vectors[[best]])


def test_a_kernel_of_low_rank_needs_only_so_many_vectors():
    full = mg.Logistic(X, y, kernel=mg.Polynomial(2, gamma=1, coef0=1)).solve().model
    small = full.compress(50)
    assert len(small.dual_coef) == 10  # the monomials of three columns, up to degree 2
    assert_allclose(small.decision_function(X), full.decision_function(X), atol=1e-8)
    assert small.compression_error < 1e-3


def test_the_bound_still_holds_after_compressing_twice():
    full = PROBLEMS["logistic"]().solve().model
    twice = full.compress(20).compress(19)
    difference = np.append(full.dual_coef, -twice.dual_coef)
    square = rbf_kernel(np.vstack([full.support_vectors, twice.support_vectors]), gamma=0.5)
    assert np.sqrt(difference @ square @ difference) <= twice.compression_error


def test_a_small_or_linear_model_comes_back_as_it_is():
    for model in (PROBLEMS["ball"]().solve().model, mg.SoftMargin(X, y).solve().model):
        assert model.compress(150) is model


def test_it_is_saved_pickled_and_exported(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    PROBLEMS["pairs"]().solve().model.save(tmp_path / "full")
    (small := mg.load(tmp_path / "full").compress(25)).save(tmp_path / "small")
    mg.write_libsvm_model(small, tmp_path / "libsvm")
    for kept in (mg.load(tmp_path / "small"), pickle.loads(pickle.dumps(small))):
        assert kept.compression_error == small.compression_error > 0
    scores = small.decision_function(X)
    assert_allclose(mg.read_libsvm_model(tmp_path / "libsvm").decision_function(X), scores)
    session = runtime.InferenceSession(small.to_onnx().SerializeToString())
    assert_allclose(session.run(["decision"], {"X": X.astype(np.float32)})[0], scores, atol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "rows", "n", "cause"),
    [
        (RBF, X, 0, "at least 1"),
        (RBF, X, 2.5, "whole"),
        (mg.Precomputed(), rbf_kernel(X), 5, "precomputed kernel"),
        (mg.Sigmoid(gamma=1, coef0=-1), X, 5, "not positive semidefinite"),
    ],
)
@pytest.mark.filterwarnings("ignore::margins.MarginsWarning")
def test_what_cannot_be_compressed_is_refused_with_the_cause(kernel, rows, n, cause):
    model = mg.SoftMargin(rows, y, kernel=kernel).solve(allow_indefinite=True).model
    with pytest.raises(mg.InputError, match=cause):
        model.compress(n)
