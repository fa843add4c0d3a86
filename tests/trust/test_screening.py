"""A certificate may skip exact scores only where that is proved to change neither bound."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import margins as mg
from margins._certificate.certificate import certify
from margins._form.form import Candidate
from margins._kernels import known_product
from margins._kernels.column_cache import ColumnCache
from margins._kernels.gram import Gram
from tests import referee
from tests.support import blobs

random = np.random.default_rng(0)
ROWS = {
    "plain": random.standard_normal((700, 6)),
    "copies": np.repeat(3 * random.standard_normal((2, 6)), 350, axis=0),
    "clumps": random.standard_normal((700, 3)) / 100 + 7 * random.choice([-1, 1], (700, 1)),
    "offset": random.standard_normal((700, 4)) + 1e6,
    "outlier": np.vstack([random.standard_normal((699, 3)), [[25, 0, 0]]]),
    "wide": random.standard_normal((700, 150)) / 4,
    "sparse": sparse.random_array((700, 90), density=0.2, rng=random, format="csr"),
}


def exact_product(kernel, X, coefficients):
    X = (X.toarray() if sparse.issparse(X) else X).astype(np.longdouble)
    X = X - X.mean(axis=0)
    squares = np.square(X).sum(axis=1)
    return np.exp(-kernel.gamma * (squares[:, None] + squares - 2 * X @ X.T)) @ coefficients


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("size", [1e-60, 1, 1e60])
def test_the_error_of_a_product_in_float32_is_within_its_bound(name, size):
    kernel, X = mg.RBF(gamma=0.3), ROWS[name]
    gram = Gram(kernel, X, free_intercept=True)
    coefficients = size * np.where(np.arange(700) < 500, 1.1, -0.7)  # long runs of one sign
    assert gram.bounds_float32
    values, bounds = gram.bounded_times(coefficients, np.arange(700))
    errors = np.abs(values - exact_product(kernel, X, coefficients))
    assert errors.max() > 0
    assert (errors <= bounds).all()
    assert bounds.max() < 1e-3 * np.abs(coefficients).sum()


@pytest.mark.parametrize("kernel", [mg.Polynomial(2), mg.RBF(gamma=0.3) + mg.Linear()], ids=repr)
def test_other_kernels_claim_no_bound(kernel):
    assert not Gram(kernel, ROWS["plain"], free_intercept=True).bounds_float32


def problems():
    (X, y), kernel = blobs(400, 3, gap=1.5), mg.RBF(gamma=0.3)
    return {
        "hinge": mg.SoftMargin(X, y, kernel=kernel),
        "squared": mg.SoftMargin(X, y, kernel=kernel, loss="squared_hinge"),
        "tube": mg.Regression(X, np.sin(X[:, 0]) + 0.3 * y, kernel=kernel, epsilon=0.4),
        "one class": mg.OneClass(X, kernel=kernel, nu=0.2),
    }


@pytest.mark.parametrize("name", problems())
@pytest.mark.parametrize("tol", [0.3, 1e-6])
@pytest.mark.parametrize("side", [-1, 1])
def test_the_worst_error_that_a_bound_allows_changes_nothing(name, tol, side, monkeypatch):
    """Each inexact score is pushed to the end of a wide bound, for poor answers and good ones."""
    problem, width = problems()[name], 0.002 if name == "one class" else 0.08

    def pushed(gram, coefficients, rows):
        return gram.times(coefficients, rows) + side * width, np.full(len(rows), width)

    monkeypatch.setattr(Gram, "bounded_times", pushed)
    monkeypatch.setattr("margins._certificate.screening._LEAST_VALUES", 0)
    monkeypatch.setattr("margins._certificate.screening._MOST_UNSURE", 1)
    monkeypatch.setattr("margins._driver.small_forms._MOST_ROWS", 0)
    monkeypatch.setattr("margins._driver.iteration.POLISHED_ROWS", 0)
    solution = problem.solve(tol=tol)
    assert solution._training.score_error == pytest.approx(width)
    primal, dual = referee.bounds(problem, solution)
    assert_allclose([solution.objective, solution.certificate.dual], [primal, dual], rtol=1e-11)
    unscreened = certify(problem._standard, Candidate(solution._training.beta))
    assert solution.objective == pytest.approx(unscreened.certificate.primal, rel=1e-11)


def test_a_product_after_a_small_change_computes_only_the_changed_columns(monkeypatch):
    monkeypatch.setattr(known_product, "LEAST_COLUMNS", 1)
    kernel, X = mg.RBF(gamma=0.3), ROWS["plain"]
    gram = Gram(kernel, X, free_intercept=True).using(ColumnCache(2**26))
    first, rows = np.where(np.arange(700) % 2, 1.0, -1.0), np.arange(700)
    gram.times(first, rows[:400])
    gram.bounded_times(first, rows[400:600])
    second = first * (rows >= 20)
    expected = exact_product(kernel, X, second)
    with mock.patch.object(Gram, "_product_of", autospec=True, side_effect=Gram._product_of) as spy:
        assert_allclose(gram.times(second), expected, atol=1e-13)
    # A value that is known only in float32 does not serve where float64 is asked for.
    shapes = {(len(call.args[1]), len(call.args[2])) for call in spy.call_args_list}
    assert shapes == {(400, 20), (300, 680)}
    values, bounds = gram.bounded_times(second, rows)
    assert (np.abs(values - expected) <= bounds).all()
    assert_allclose(gram.times(-3 * first), exact_product(kernel, X, -3 * first), atol=1e-12)


def test_the_rounding_of_an_outlier_that_has_left_the_support_is_not_inherited(monkeypatch):
    monkeypatch.setattr(known_product, "LEAST_COLUMNS", 1)
    X = ROWS["plain"] * np.where(np.arange(700) == 0, 1000, 1)[:, None]
    gram = Gram(mg.Polynomial(4, coef0=1), X, free_intercept=True).using(ColumnCache(2**26))
    gram.times(coefficients := np.ones(700))
    coefficients[0] = 0
    assert_allclose(gram.times(coefficients)[1:], (X[1:] @ X.T + 1) ** 4 @ coefficients, rtol=1e-12)


def test_a_row_of_weight_0_has_its_exact_slack(monkeypatch):
    monkeypatch.setattr("margins._certificate.screening._LEAST_VALUES", 0)
    X, y = blobs(2600, 3)
    weights = np.arange(2600) % 9 > 0
    solution = mg.SoftMargin(X, y, kernel=mg.RBF(gamma=0.3), sample_weight=weights).solve()
    assert solution._training.score_error > 0
    assert_allclose(
        solution.slack, np.maximum(1 - y * solution.decision_function(X), 0), atol=1e-10
    )
