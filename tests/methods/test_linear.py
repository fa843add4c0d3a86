"""Each method of the linear route by itself, on general forms, and atoms that stay unwritten."""

import tracemalloc
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.svm import LinearSVC

import margins as mg
from margins._base.arrays import dense
from margins._certificate.certificate import certify
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._driver.starts import cold_start
from margins._kernels.atoms import AtomGram, Atoms
from margins._methods.equalities import with_equalities
from margins._methods.linear.coordinate_descent import coordinate_descent
from margins._methods.linear.proximal_newton import proximal_newton
from margins._methods.linear.sifting import sifted_newton
from tests.methods import forms
from tests.support import blobs

DESCENT = partial(coordinate_descent, patience=2000)


def attempt(method, form):
    """The method's attempt and its certificate, with no finish and no other method to help."""
    form, method = form.boxed, method if form.E is None else with_equalities(method)
    found = method(form, cold_start(form), 1e-7, Run(Settings(progress=False)))
    return found, certify(form, found.candidate).certificate


def classes(n, d, count):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, d)) * (random.random((n, d)) < 0.5)
    return X, (X @ random.standard_normal((d, count)) + random.gumbel(size=(n, count))).argmax(1)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize("functions", [1, 3])
def test_atoms_act_as_the_matrix_that_they_stand_for(convert, functions):
    random, X = np.random.default_rng(0), classes(9, 4, 2)[0]
    A = random.standard_normal((20, 9 * functions)) * (random.random((20, 9 * functions)) < 0.1)
    written = A @ np.kron(np.eye(functions), X)
    gram = AtomGram(sparse.csr_array(A), forms.gram(convert(X), None))
    w, beta, rows = random.random(4 * functions), random.random(20), np.array([7, 2, 2, 19])
    assert_allclose(gram.X @ w, written @ w)
    assert_allclose(beta @ gram.X, beta @ written)
    assert_allclose(dense(gram.X[rows]), written[rows])
    assert_allclose(gram.block(rows, rows[:2]), written[rows] @ written[rows[:2]].T)
    assert_allclose(gram.times(beta, rows), written[rows] @ (beta @ written))
    assert_allclose(gram.diagonal, (written**2).sum(axis=1))
    assert (gram.radii >= np.linalg.norm(written, axis=1) - 1e-12).all()
    assert (gram.column_sizes >= np.linalg.norm(written, axis=0) - 1e-12).all()


@pytest.mark.parametrize("method", [DESCENT, proximal_newton])
def test_crammer_singer_on_unwritten_atoms_matches_liblinear(method):
    X, label = classes(300, 40, 6)
    form = forms.crammer_singer(X, label, None, C=0.1)
    assert isinstance(form.gram.X, Atoms)
    peer = LinearSVC(multi_class="crammer_singer", C=0.1, fit_intercept=False, tol=1e-8)
    W = peer.fit(X, label).coef_
    scores, own = X @ W.T, label[:, None] == np.arange(6)
    expected = (W**2).sum() / 2 + 0.1 * ((scores + ~own).max(axis=1) - scores[own]).sum()
    certificate = attempt(method, form)[1]
    assert_allclose([certificate.dual, certificate.primal], expected, rtol=1e-6)


def test_many_classes_do_not_multiply_the_rows_in_memory():
    X, label = classes(1000, 200, 20)
    attempt(DESCENT, forms.crammer_singer(X[:100], label[:100], None, C=1e-3))  # compiles
    tracemalloc.start()
    attempt(DESCENT, forms.crammer_singer(X, label, None, C=1e-3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes  # written out, the atoms alone would take 28 times


@pytest.mark.parametrize("method", [DESCENT, proximal_newton])
@pytest.mark.parametrize("seed", range(6))
def test_small_groups_whose_atoms_are_not_orthogonal(method, seed):
    form, reference = forms.random_form(seed, size=90, groups=20, equalities=seed % 2, linear=True)
    assert attempt(method, form)[1].dual == pytest.approx(reference(), rel=1e-5)


def test_sifting_takes_equalities_and_hard_constraints():
    X, _ = blobs(9000, 2)
    level = np.digitize(X[:, 0] + np.random.default_rng(0).standard_normal(9000), [-1, 1])
    form = forms.ordinal(X, level, None)
    found, certificate = attempt(sifted_newton, form)
    assert abs(certificate.gap) <= 1e-6
    assert_allclose(found.candidate.w, attempt(proximal_newton, form)[0].candidate.w, atol=1e-3)


def test_momentum_solves_an_ill_conditioned_problem_in_few_passes():
    X, label = classes(400, 200, 2)
    X = (X + 0.3) / np.sqrt(np.arange(1, 201))
    sign = np.where(np.arange(400) % 5, 2.0 * label - 1, 1 - 2.0 * label)
    form = forms.fair(X, sign, X[:, 0] > 0, 100.0, None, C=30)
    found, certificate = attempt(DESCENT, form)
    assert certificate.gap <= 1e-6
    assert found.iterations < 1000  # without momentum it takes over 4,000


def test_a_large_infeasible_problem_is_refused_from_a_sample_of_its_constraints():
    X, y = blobs(40_000, 10)
    f = mg.Function()
    problem = mg.minimize(f.norm_squared, margin=cp.multiply(y * np.sign(X[:, 1]), f(X)) >= 1)
    with pytest.raises(mg.MarginsError, match="infeasible: nothing meets margin"):
        problem.solve(time_limit=60)


def test_one_conflict_among_many_hard_constraints_is_found_by_its_multipliers():
    X, _ = blobs(40_000, 10)
    y = np.sign(X[:, 0])
    y[np.abs(X).sum(axis=1).argmin()] *= -1
    f = mg.Function()
    problem = mg.minimize(f.norm_squared, margin=cp.multiply(y, f(X)) >= 1)
    with pytest.raises(mg.MarginsError, match="infeasible: nothing meets margin"):
        problem.solve(time_limit=60)


def test_the_largest_error_as_an_objective_matches_clarabel():
    X, _ = blobs(400, 3)
    y = X[:, 0] + np.random.default_rng(0).random(400)
    f, worst, w, b = mg.Function(), cp.Variable(), cp.Variable(3), cp.Variable()
    problem = mg.minimize(f.norm_squared / 2 + 9 * worst, tube=cp.abs(y - f(X)) <= worst)
    expected = forms.optimum(cp.sum_squares(w) / 2 + 9 * cp.norm_inf(y - X @ w - b))
    solution = problem.solve(route="sparse")
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(expected, rel=2e-6))
    assert "CLARABEL" not in [step.solver.upper() for step in solution.steps]


@pytest.mark.parametrize("intercept", [True, False])
def test_the_l1_penalty_on_many_rows_with_collinear_and_unscaled_features(intercept):
    X, label = classes(2500, 6, 2)
    X, y = np.column_stack([X * 10.0 ** np.arange(-2, 4), X[:, 2], 0 * label]), 2.0 * label - 1
    w, b = cp.Variable(8), cp.Variable() if intercept else 0
    loss = cp.sum_squares(cp.pos(1 - cp.multiply(y, X @ w + b)))
    options = {"penalty": "l1", "loss": "squared_hinge", "fit_intercept": intercept}
    solution = mg.SoftMargin(X, y, C=0.1, **options).solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(forms.optimum(cp.norm1(w) + 0.1 * loss), rel=2e-6)


@pytest.mark.parametrize(("noise", "last"), [(0.0, "coordinate descent"), (0.5, "proximal Newton")])
def test_descent_goes_on_only_where_support_vectors_are_few(noise, last):
    random, y = np.random.default_rng(0), np.arange(2400) % 2
    X = random.standard_normal((2400, 300)) + np.where(random.random(2400) < noise, 0, y)[:, None]
    solution = mg.SoftMargin(X, y, loss="squared_hinge").solve()
    solvers = [step.solver for step in solution.steps if step.solver != "active set"]
    assert (solution.status, solvers[0], solvers[-1]) == ("optimal", "coordinate descent", last)
    assert last == solvers[0] or solution.steps[0].iterations <= 3
