"""Each storage, at the sizes where a strip, a group or a pass is only partly filled."""

from dataclasses import replace
from decimal import Decimal
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import margins as mg
from margins._base.threads import limit_threads
from margins._kernels.dots import DotRows
from margins._kernels.fused import Fused
from margins._kernels.gram import Gram
from margins._kernels.storage import Blas
from margins._kernels.sums import SumRows
from margins._native import fused

RBF = mg.RBF(gamma=0.3)
FORMULAS = {
    RBF: lambda A, B: np.exp(-0.3 * cdist(A, B, "sqeuclidean")),
    mg.Polynomial(3, 0.1, 1): lambda A, B: (0.1 * A @ B.T + 1) ** 3,
    mg.Polynomial(1, 0.2, -1): lambda A, B: 0.2 * A @ B.T - 1,
    mg.Sigmoid(0.3, -0.5): lambda A, B: np.tanh(0.3 * A @ B.T - 0.5),
}
SIZES = [(1, 1), (31, 17), (32, 16), (65, 129), (3, 257), (130, 1030)]
ERRORS = {np.float64: 2e-14, np.float32: 1e-5}


def storage(kind, kernel, A, B, dtype=np.float64):
    b = DotRows.of(kernel, B)
    return kind(b.beside(A), b, dtype)


def rows_of(n, density, seed, d=7):
    """At a low density, some rows are empty."""
    random = np.random.default_rng(seed)
    return random.standard_normal((n, d)) * (random.random((n, d)) < density)


@pytest.mark.parametrize("dtype", ERRORS)
@pytest.mark.parametrize("kind", [Fused, Blas])
@pytest.mark.parametrize("kernel", FORMULAS, ids=repr)
@pytest.mark.parametrize(
    ("d", "density", "left", "right"),
    [
        (7, 1, np.asarray, np.asarray),
        (70, 0.5, np.asarray, np.asarray),
        (7, 0.2, np.asarray, np.asarray),
        (7, 0.2, sparse.csr_array, sparse.csr_array),
        (7, 0.2, np.asarray, sparse.csr_array),
        (900, 0.005, sparse.csr_array, np.asarray),
    ],
)
def test_blocks_and_products_are_those_of_the_formula(d, density, left, right, kernel, kind, dtype):
    size, random = min(1, 2.7 / (d * density) ** 0.5), np.random.default_rng(2)
    A, B = size * rows_of(200, density, 0, d), size * rows_of(300, density, 1, d)
    values, whole = storage(kind, kernel, left(A), right(B), dtype), FORMULAS[kernel](A, B)
    for n, m in SIZES:
        rows, columns = random.integers(200, size=n), random.integers(300, size=m)
        K, weights = whole[np.ix_(rows, columns)], random.random(m)
        errors = {"rtol": ERRORS[dtype], "atol": ERRORS[dtype] * (kernel != RBF)}
        assert_allclose(values.block(rows, columns), K, **errors)
        errors["atol"] *= m
        assert_allclose(values.times(rows, columns, weights), K @ weights, **errors)


@pytest.mark.parametrize("dtype", ERRORS)
@pytest.mark.parametrize("outputs", [2, 7])
def test_outputs_that_share_the_values_each_get_their_own_product(outputs, dtype):
    X, random = rows_of(1100, 0.5, 0), np.random.default_rng(2)
    points = DotRows.of(RBF, X)
    for n, m in SIZES:
        rows, columns = random.integers(1100, size=n), random.integers(1100, size=m)
        weights = random.random((m, outputs))
        found = Fused(points, points, dtype).times(rows, columns, weights)
        assert_allclose(found, FORMULAS[RBF](X[rows], X[columns]) @ weights, rtol=ERRORS[dtype])


def test_sparse_rows_with_no_entry_at_all_are_points_at_the_origin():
    A, B, rows = np.zeros((70, 7)), rows_of(70, 1, 0), np.arange(70)
    for left, right in (A, B), (B, A):
        values = storage(Fused, RBF, sparse.csr_array(left), sparse.csr_array(right))
        assert_allclose(values.block(rows, rows), FORMULAS[RBF](left, right), rtol=2e-14)


def test_a_block_is_exactly_symmetric():
    X, rows = rows_of(150, 0.5, 0), np.arange(150)
    block = storage(Fused, RBF, X, X).block(rows, rows)
    assert_array_equal(block, block.T)


def test_the_score_of_a_row_does_not_depend_on_its_neighbours():
    X, columns = rows_of(600, 0.5, 0), np.arange(600)
    values, weights, some = storage(Fused, RBF, X, X), np.cos(columns), np.array([599, 3, 64, 3])
    together = values.times(columns, columns, weights)
    assert_array_equal(values.times(some, columns, weights), together[some])


def applied(degree, x):
    """f(x), as the values of points whose terms are x against the origin."""
    origins = DotRows.of(RBF, np.zeros((len(x), 1)))
    kernel = {0: RBF, -1: mg.Sigmoid(1)}.get(degree) or mg.Polynomial(degree)
    a, b = replace(origins, kernel=kernel), replace(origins, terms=x.astype(float))
    return Fused(a, b, x.dtype).block(np.arange(1), np.arange(len(x)))[0]


@pytest.mark.parametrize(("dtype", "floor"), [(np.float64, -700), (np.float32, -60)])
def test_powers_of_two_are_right_to_rounding_and_vanish_below_the_floor(dtype, floor):
    x = np.concatenate([np.linspace(-1, 0, 401), np.linspace(floor + 0.1, 0, 599)]).astype(dtype)
    exact = [float(2 ** Decimal(float(value))) for value in x]
    powers = applied(0, np.append(x, [floor - 1, -2000, -1e30]).astype(dtype))
    assert_allclose(powers, [*exact, 0, 0, 0], rtol=3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ERRORS)
def test_tanh_keeps_its_digits_from_near_zero_to_far_away(dtype):
    x = np.concatenate([np.geomspace(1e-20, 1e20, 401), np.linspace(0, 3, 400)]).astype(dtype)
    x = np.append(x, -x)
    exact = np.tanh(x.astype(np.longdouble))
    assert_allclose(applied(-1, x), exact.astype(float), rtol=6 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ERRORS)
@pytest.mark.parametrize("kernel", FORMULAS, ids=repr)
@pytest.mark.parametrize(("density", "held"), [(1, np.asarray), (0.2, sparse.csr_array)])
def test_a_square_product_computes_half_the_values(density, held, kernel, dtype, monkeypatch):
    for name, value in {"_LEAST_MIRRORED": 1, "_BAND": 70, "_BANDS_AT_ONCE": 3}.items():
        monkeypatch.setattr(f"margins._kernels.fused.{name}", value)
    A, random, computed = rows_of(400, density, 0), np.random.default_rng(1), []
    values = Fused(*[DotRows.of(kernel, held(A))] * 2, dtype).within(4000)
    sweep = values._sweep

    def counted(packed, rows, others, members, *rest):
        computed.append(len(rows) * len(members))
        sweep(packed, rows, others, members, *rest)

    monkeypatch.setattr(values, "_sweep", counted)
    rows, columns = random.permutation(400)[:390], random.permutation(400)[:371]
    weights, K = random.standard_normal(371), FORMULAS[kernel](A[rows], A[columns])
    with limit_threads(1):
        found = values.times(rows, columns, weights)
    assert np.all(np.abs(found - K @ weights) <= ERRORS[dtype] * (np.abs(K) + 1) @ np.abs(weights))
    assert sum(computed) < 0.65 * K.size
    with limit_threads(3):
        assert_array_equal(values.times(rows, columns, weights), found)


@pytest.mark.parametrize(("degree", "f"), [(0, np.exp2), (-1, np.tanh), (3, lambda x: x**3)])
def test_the_loop_means_the_same_uncompiled(degree, f, monkeypatch):
    """With NUMBA_DISABLE_JIT, as under a debugger, the operations on lanes are NumPy's."""
    x = np.linspace(-3, 0, 40)
    monkeypatch.setattr(fused, "sweep", fused.sweep.py_func)
    assert_allclose(applied(degree, x), f(x), rtol=1e-14)


@pytest.mark.parametrize(
    ("kernel", "size", "expected"),
    [
        (RBF, 1, True),
        (RBF, 20, False),
        (mg.Polynomial(3, 1 / 7, 1), 1, True),
        (mg.Polynomial(3, 1 / 7, 1), 10, False),
        (mg.Polynomial(3, 1e-9), 1, False),
        (mg.Sigmoid(0.1), 1, True),
        (mg.Linear(), 1, False),
    ],
)
def test_float32_is_offered_only_where_it_keeps_enough_digits(kernel, size, expected):
    assert Gram(kernel, size * rows_of(300, 1, 0), free_intercept=True).has_float32 == expected


@pytest.mark.parametrize("kind", [Fused, Blas])
@pytest.mark.parametrize("density", [1, 0.3])
def test_wide_rows_far_from_the_origin_are_centred_and_mirrored_with_no_copy(kind, density):
    X, rows = rows_of(540, density, 0, 300) / 8, np.random.default_rng(1).permutation(540)
    X[:, :40] += 1e6
    dots = DotRows.of(RBF, X)
    assert dots.X is X
    assert_allclose(kind(dots, dots).block(rows, rows), FORMULAS[RBF](X[rows], X[rows]), rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("square", [True, False])
def test_a_few_far_rows_keep_their_digits_and_leave_the_others_in_the_loop(form, square):
    B, far = rows_of(1000, 0.3, 0), np.array([0, 7, 8, 999])
    B[far] += [[1e6], [1e6], [-300], [1e6]]
    A = B if square else B[::-1] + 0.5
    found = SumRows(RBF, form(B)).storage(None if square else form(A)).within(2**18)
    assert isinstance(found.near, Fused)
    K, every, weights = FORMULAS[RBF](A, B), np.arange(1000), rows_of(1000, 1, 1, d=2)
    for rows, columns in product([every, every[1:7], far, 999 - far[:2]], repeat=2):
        expected = K[np.ix_(rows, columns)]
        assert_allclose(found.block(rows, columns), expected, atol=1e-13)
        for w in (weights[columns], weights[columns, 0]):
            assert_allclose(found.times(rows, columns, w), expected @ w, atol=1e-12)
