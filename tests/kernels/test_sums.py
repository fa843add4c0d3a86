"""Sums and multiples of kernels, whose terms each take their own way to their values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.svm import SVC

import margins as mg
from margins._kernels.gram import Gram
from margins._kernels.kernels import Constant
from margins._kernels.products import KernelSum, fill_between
from tests.support import blobs

RBF, WIDE, LINEAR = mg.RBF(gamma=0.3), mg.RBF(gamma=0.02), mg.Linear()


def rbf(A, B, gamma=0.3):
    """In the precision of the rows."""
    return np.exp(-gamma * sum((a[:, None] - b) ** 2 for a, b in zip(A.T, B.T, strict=True)))


COMPILED = {
    3 * RBF: lambda A, B: 3 * rbf(A, B),
    0.5 * (RBF + 4 * (WIDE + 1)): lambda A, B: rbf(A, B) / 2 + 2 * rbf(A, B, 0.02) + 2,
    RBF + 0.1 * LINEAR: lambda A, B: rbf(A, B) + 0.1 * A @ B.T,
    2 * LINEAR + 3: lambda A, B: 2 * A @ B.T + 3,
    RBF.on([4, 0]): lambda A, B: rbf(A[:, [4, 0]], B[:, [4, 0]]),
    (RBF.on([-1]) + LINEAR**2).on(slice(1, 3)): lambda A, B: (
        rbf(A[:, 2:3], B[:, 2:3]) + (A[:, 1:3] @ B[:, 1:3].T) ** 2
    ),
    mg.Sigmoid(0.1) + RBF: lambda A, B: np.tanh(0.1 * A @ B.T) + rbf(A, B),
}
FORMULAS = COMPILED | {
    2 * (RBF * WIDE) + RBF: lambda A, B: 2 * rbf(A, B) * rbf(A, B, 0.02) + rbf(A, B),
    mg.Mapped(np.sin) + RBF: lambda A, B: np.sin(A) @ np.sin(B).T + rbf(A, B),
    Constant(2): lambda A, B: np.full((len(A), len(B)), 2.0),
}
NAMES = {"ids": lambda kernel: str(list(FORMULAS).index(kernel))}


def rows_of(n, seed=0):
    random = np.random.default_rng(seed)
    return random.standard_normal((n, 5)) * (random.random((n, 5)) < 0.5)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", FORMULAS, **NAMES)
def test_the_gram_matrix_is_that_of_the_formula(kernel, held):
    X, rows, weights = rows_of(600), np.arange(600)[::-1], np.cos(np.arange(600))
    gram, K = Gram(kernel, held(X), free_intercept=True), FORMULAS[kernel](X, X)
    assert gram.has_float32 == (kernel in COMPILED)
    assert_allclose(gram.diagonal, K.diagonal(), rtol=1e-14)
    for float32, error in [(False, 2e-14), (True, 1e-5)][: 1 + gram.has_float32]:
        block = gram.block(rows, rows, float32=float32)
        assert block.dtype == (np.float32 if float32 else np.float64)
        assert_allclose(block, K[::-1, ::-1], rtol=error, atol=error)
        scores = gram.times(weights, rows[:77], float32=float32)
        assert_allclose(scores, K[rows[:77]] @ weights, rtol=error, atol=600 * error)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", FORMULAS, **NAMES)
def test_one_new_row_and_many_get_the_formulas_values(kernel, held):
    A, B, random = rows_of(600), rows_of(550, 1), np.random.default_rng(2)
    A[1] += 500  # too far for RBF's fast formula, though not for that of the other terms
    K, several = FORMULAS[kernel](A, B), sparse.random_array((550, 3), density=0.5, rng=random)
    for coefficients in random.random(550), several.tocsr():
        sums = KernelSum(kernel, held(B), coefficients)
        for rows in slice(0, 1), slice(1, 2), slice(0, 7), slice(2, 7), slice(2, None), slice(None):
            assert_allclose(sums(held(A[rows])), K[rows] @ coefficients, rtol=1e-11, atol=1e-11)
    fill_between(kernel, held(A), held(B), values := np.empty(K.shape))
    assert_allclose(values, K, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("kernel", COMPILED, **NAMES)
@pytest.mark.filterwarnings("ignore:the kernel is not positive semidefinite")
def test_a_large_fit_and_its_predictions_take_no_tile_from_numpy(kernel, monkeypatch):
    (X, y), tile = blobs(1200, 5), "margins._kernels.storage.Tiled.tile"
    monkeypatch.setattr(tile, lambda *_: pytest.fail("a term took NumPy's formula"))
    mg.SoftMargin(X, y, kernel=kernel).solve(allow_indefinite=True).predict(X)


@pytest.mark.parametrize("kernel", [k for k in COMPILED if "Sigmoid" not in repr(k)], **NAMES)
def test_the_certificate_holds_libsvms_dual_value_and_the_models_primal(kernel):
    X, y = blobs(2700, 5)
    K, solution = FORMULAS[kernel](X, X), mg.SoftMargin(X, y, kernel=kernel, C=0.1).solve()
    peer = SVC(kernel="precomputed", C=0.1, tol=1e-6).fit(K, y)
    beta, among = peer.dual_coef_[0], K[np.ix_(peer.support_, peer.support_)]
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(abs(beta).sum() - beta @ among @ beta / 2, rel=2e-6)
    scores = K[:, solution.support] @ solution.dual_coef
    norm, slack = scores[solution.support] @ solution.dual_coef, 1 - y * (scores + solution.b)
    assert solution.objective == pytest.approx(norm / 2 + 0.1 * slack.clip(0).sum(), rel=1e-11)


@pytest.mark.parametrize("factor", [1e-40, 1e-6, 1e6, 1e40])
def test_a_multiple_of_the_kernel_is_the_same_multiple_of_c(factor):
    """With β = β′/factor, the problem for factor·k and C/factor is that for k and C, scaled."""
    X, y = blobs(2700, 5)
    scaled = mg.SoftMargin(X, y, kernel=factor * RBF, C=1 / factor).solve()
    assert scaled.status == "optimal"
    expected = mg.SoftMargin(X, y, kernel=RBF).solve().objective
    assert factor * scaled.objective == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (1e4 * RBF, True),
        (1e-4 * WIDE + RBF + 10, True),
        (RBF + 1e5, False),
        (1e-5 * RBF + 1, False),
        (RBF + mg.RBF(gamma=100), False),
        (1e30 * RBF, False),
    ],
)
def test_float32_is_offered_only_where_the_sum_keeps_enough_digits(kernel, expected):
    assert Gram(kernel, rows_of(300), free_intercept=True).has_float32 == expected


CANCELLING = {mg.Polynomial(1, 1, -1e6) + 1e6: lambda A, B: A @ B.T}


@pytest.mark.parametrize(("kernel", "formula"), (COMPILED | CANCELLING).items(), ids=range(8))
def test_the_rounding_of_a_score_is_within_what_the_certificate_allows(kernel, formula):
    """Its resolution is a sum weighted by |β|, and it allows one margin four times its size."""
    X, y = blobs(900, 5)
    beta, wide = y * np.random.default_rng(0).random(900), X.astype(np.longdouble)
    form = mg.SoftMargin(X, y, kernel=kernel)._standard
    errors = np.abs(form.scores(beta) - formula(wide, wide) @ beta)
    sizes = form.score_error(beta, None)
    assert np.abs(beta) @ errors <= np.abs(beta) @ sizes
    assert (errors <= 4 * sizes).all()
