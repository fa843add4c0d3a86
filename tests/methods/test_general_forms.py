"""Forms beyond the built-in learners', on both large routes, against Clarabel on the primal."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from margins._base.arrays import frozen
from margins._certificate.certificate import certify
from margins._driver.starts import cold_start
from margins._form.equalities import missing
from margins._form.form import Candidate, EmptyFormError, FunctionAtoms, general_form
from margins._methods.linear.proximal_newton import _first_length
from margins._native import kkt
from margins._native.records import Terms
from tests.methods import forms
from tests.support import blobs

WAYS = pytest.mark.parametrize(
    ("gamma", "route"), [(None, "sparse"), (None, "working_set"), (0.5, "working_set")]
)
X, Y = blobs(60, 3)
SCORE = np.sin(2 * X[:, 0]) + X[:, 1]


def function(gamma, *outputs, rows=X):
    """(f on the rows, ½‖w‖²)"""
    F = forms.features(rows, gamma)
    w = cp.Variable((F.shape[1], *outputs))
    return F @ w, cp.sum_squares(w) / 2


def assert_optimum(form, route, expected):
    status, certified, _ = forms.solved(form, route)
    assert status == "optimal"
    bounds = [certified.certificate.dual, certified.certificate.primal]
    assert_allclose(bounds, expected, rtol=2e-6, atol=1e-8)
    return certified


@WAYS
def test_ranking(gamma, route):
    pairs = np.random.default_rng(0).integers(60, size=(150, 2))
    pairs = np.where((SCORE[pairs[:, 0]] > SCORE[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    f, penalty = function(gamma)
    expected = forms.optimum(penalty + cp.sum(cp.pos(1 - f[pairs[:, 0]] + f[pairs[:, 1]])))
    assert_optimum(forms.ranking(X, pairs, gamma), route, expected)


@WAYS
def test_ordinal_regression_where_the_order_of_two_thresholds_binds(gamma, route):
    level = np.digitize(SCORE, [-1, 0, 1])
    level += level > 1
    level[[SCORE.argmin(), SCORE.argmax()]] = 2  # a level whose few rows lie far from it
    (f, penalty), b = function(gamma), cp.Variable(4)
    above, below, order = level > 0, level < 4, cp.diff(b) >= 0
    loss = cp.sum(cp.pos(1 - f[above] + b[level[above] - 1]))
    loss += cp.sum(cp.pos(1 + f[below] - b[level[below]]))
    expected = forms.optimum(penalty + loss, [order])
    assert order.dual_value.max() > 0.1
    certified = assert_optimum(forms.ordinal(X, level, gamma), route, expected)
    assert np.diff(-certified.multipliers).min() >= -1e-7


@WAYS
def test_crammer_singer(gamma, route):
    label = np.digitize(SCORE, [-1, 0, 1])
    f, penalty = function(gamma, 4)
    own = label[:, None] == np.arange(4)
    loss = cp.sum(cp.max(f + ~own, axis=1)) - cp.sum(cp.multiply(own, f))
    assert_optimum(forms.crammer_singer(X, label, gamma), route, forms.optimum(penalty + loss))


@WAYS
def test_a_hard_constraint_among_soft_ones(gamma, route):
    (f, penalty), b, protected = function(gamma), cp.Variable(), X[:, 0] > 0
    limit = cp.abs(cp.mean(f[protected]) - cp.mean(f[~protected])) <= 0.01
    expected = forms.optimum(penalty + cp.sum(cp.pos(1 - cp.multiply(Y, f + b))), [limit])
    form = forms.fair(X, Y, protected, 0.01, gamma)
    found = assert_optimum(form, route, expected).candidate
    assert abs(found.scores[-1]) == pytest.approx(0.01, abs=1e-8)

    # The optimum of a looser limit has a lower objective, and must not pass for this one's.
    loose = forms.solved(forms.fair(X, Y, protected, 0.01 + 6e-7, gamma), route)[1].candidate
    assert certify(form, Candidate(loose.beta)).certificate.primal == np.inf


@WAYS
def test_privileged_information(gamma, route):
    (f, penalty), (g, other) = function(gamma, rows=X[:, :2]), function(gamma, rows=X[:, 1:])
    b, c = cp.Variable(), cp.Variable()
    constraints = [cp.multiply(Y, f + b) >= 1 - g - c, g + c >= 0]
    expected = forms.optimum(penalty + other + cp.sum(g + c), constraints)
    assert_optimum(forms.privileged(X[:, :2], X[:, 1:], Y, gamma), route, expected)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_form(seed):
    form, reference = forms.random_form(seed)
    assert_optimum(form, None, reference())


@pytest.mark.parametrize("route", ["sparse", "working_set"])
def test_five_hundred_groups_and_three_equalities(route):
    form, reference = forms.random_form(1, size=2000, groups=500, equalities=3, linear=True)
    assert_optimum(form, route, reference())


@pytest.mark.parametrize("seed", range(10))
def test_the_bounds_of_a_spoiled_answer_still_hold(seed):
    form, reference = forms.random_form(seed, equalities=2)
    found, expected = forms.solved(form)[1].candidate, reference()
    noise = np.random.default_rng(seed).standard_normal(form.size)
    for spoiled in (replace(found, beta=found.beta + noise, w=None), Candidate(noise)):
        certificate = certify(form, spoiled).certificate
        assert -np.inf < certificate.dual <= expected + 1e-7 <= certificate.primal + 2e-7
        assert not certificate.gap <= 1e-6


@pytest.mark.parametrize(
    "constraints",
    [
        {"group": [0, 0, -1], "sums": [2.5]},
        {"E": np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, -1]]), "e": [1, 1, 0.1]},
        {"group": [0, 0, 0], "sums": [1], "E": np.array([[1.0, 2, 0]]), "e": [2.1]},
    ],
)
def test_a_form_without_a_feasible_point_is_refused(constraints):
    parts = [FunctionAtoms(forms.gram(X[:3], 1.0), sparse.eye_array(3))]
    form = general_form(parts, np.zeros(3), np.zeros(3), np.ones(3), **constraints)
    with pytest.raises(EmptyFormError):
        cold_start(form)
    assert certify(form, Candidate(np.full(3, 0.5))).certificate.dual == -np.inf


@WAYS
def test_an_unbounded_dual_stops_soon_and_is_not_certified(gamma, route):
    rows, y = blobs(1500, 3)
    form = forms.fair(rows, y, rows[:, 0] > 0, -0.1, gamma)
    status, _, steps = forms.solved(form, route)
    assert status == "inaccurate"
    assert sum(step.iterations for step in steps) <= 40 * form.size  # one attempt may take 100


def test_a_long_equality_that_holds_is_not_missed_by_rounding():
    """A running sum of a million tenths is off by 1e-6. The middle row is empty."""
    n = 10**6
    C, beta = sparse.csr_array(np.outer([1, 0, 1], np.ones(n))), np.full(n, 0.1)
    assert_allclose(missing(C, np.array([1e5, 2, 1e5 + 1e-6]), beta), [0, 2, 1e-6], rtol=1e-3)


def test_a_block_takes_the_free_variables_of_a_small_group_together():
    """Of 3,000 groups, 300 have two free variables, 300 have one, and the rest are violated."""
    beta = np.tile([[0.5, 0.5, 0], [0.5, 0, 0], *[[1, 0, 0]] * 8], (300, 1))
    pull = np.tile([[0, 0, -1.0], [0, -1, -1], *[[-1, 1, 0]] * 8], (300, 1))
    n, chosen = beta.size, np.empty(beta.size, np.intp)
    each, zero = np.arange(n), np.zeros(n)
    terms = Terms(*map(frozen, (each, zero, zero, np.ones(n), zero, each // 3)), 3000, 1.0)
    count = kkt.choose_block(terms, beta.ravel(), pull.ravel(), 200, 200, 0, chosen)
    taken = np.bincount(chosen[:count], minlength=n).reshape(300, 10, 3)
    assert (taken[:, 0, 0] == taken[:, 0, 1]).all()
    assert taken[:, 0, 0].sum() == 100
    assert not taken[:, 1].any()
    assert 100 <= taken[:, 2:].sum() <= 200


def test_a_constant_cost_has_no_spread_that_would_lengthen_the_first_proximal_step():
    """The mean of a thousand fifths is not a fifth."""
    n, points = 1000, forms.gram(blobs(1000, 3)[0], None)
    parts = [FunctionAtoms(points, sparse.eye_array(n))]
    form = general_form(parts, np.full(n, -0.2), np.zeros(n), np.ones(n))
    assert form.p.std() > 0
    assert_allclose(_first_length(form, 0.0), 5)
