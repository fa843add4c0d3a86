"""Problems from the literature with smooth losses and norms, against Clarabel on plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import xlogy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import margins as mg
from margins._certificate.certificate import certify
from margins._form.form import Candidate
from tests.formulation import drawn
from tests.support import blobs

X, y = blobs(36, 3)
T, COUNTS = np.sin(X[:, 0]) + X[:, 1] / 2, np.round(np.exp(np.tanh(X[:, 0]) + y / 2))
CHOSEN, GROUP = np.eye(3)[np.arange(36) % 3], X[:, 2] > 0
RBF = mg.RBF(gamma=0.7)
pytestmark = pytest.mark.filterwarnings("ignore:.*may be inaccurate")  # in references


def margins(f):
    return cp.multiply(y, f(X))


def hinge(f):
    return cp.sum(cp.pos(1 - margins(f)))


def log_loss(f):
    return cp.sum(cp.logistic(-margins(f)))


def ridge(f, loss, **constraints):
    return f.norm_squared / 2 + cp.sum(loss), constraints


def multinomial(f):
    return ridge(f, cp.log_sum_exp(f(X), axis=1) - cp.sum(cp.multiply(CHOSEN, f(X)), axis=1))


def distance_weighted(f):
    """Marron, Todd and Ahn, 2007."""
    slack = cp.Variable(36, nonneg=True)
    return cp.sum(cp.inv_pos(margins(f) + slack) + 2 * slack), {"ball": f.norm <= 1}


def fair_logistic(f):
    """Zafar and others, 2017."""
    covariance = (GROUP - GROUP.mean()) @ f(X) / 36
    return ridge(f, log_loss(f), fair=cp.abs(covariance) <= 1e-3)


def logistic_ranking(f):
    i, j = np.arange(30), np.arange(6, 36)
    return ridge(f, cp.logistic(-cp.multiply(np.sign(T[i] - T[j]), f(X)[i] - f(X)[j])))


def half_kinked(f):
    return ridge(f, cp.sum(cp.logistic(-margins(f)[::2])) + cp.sum(cp.pos(1 - margins(f)[1::2])))


PROBLEMS = {
    "logistic": lambda f: ridge(f, log_loss(f)),
    "multinomial": multinomial,
    "exponential": lambda f: ridge(f, cp.exp(-margins(f))),
    "poisson": lambda f: ridge(f, cp.exp(f(X)) - cp.multiply(COUNTS, f(X))),
    "gamma": lambda f: ridge(f, cp.multiply(np.exp(T), cp.exp(-f(X))) + f(X)),
    "poisson, identity link": lambda f: ridge(f, cp.kl_div(COUNTS + 1, f(X))),
    "log cosh": lambda f: ridge(f, cp.logistic(2 * (T - f(X))) - (T - f(X))),
    "hinge to a power": lambda f: ridge(f, cp.power(cp.pos(1 - margins(f)), 1.5)),
    "cubed errors": lambda f: ridge(f, cp.power(cp.abs(T - f(X)), 3)),
    "distance weighted": distance_weighted,
    "fair logistic": fair_logistic,
    "logistic ranking": logistic_ranking,
    "half kinked": half_kinked,
    "ivanov": lambda f: (hinge(f), {"radius": f.norm_squared <= 1}),
    "wasserstein": lambda f: (hinge(f) + 1.5 * f.norm, {}),
    "robust logistic": lambda f: (log_loss(f) + 0.5 * f.norm, {}),
    "simple mkl": lambda f: (hinge(f) + cp.square(cp.sum(f.norms)) / 2, {}),
    "lp mkl": lambda f: (hinge(f) + cp.square(cp.pnorm(f.norms, 4 / 3)) / 2, {}),
    "elastic mkl": lambda f: (log_loss(f) + f.norm_squared / 4 + cp.sum(f.norms) / 2, {}),
}


def stated(name, kernel):
    """The formulation, and the optimum of the plain statement."""
    kernel += "+square" * name.endswith("mkl")
    shape = {"outputs": 3, "intercept": False} if name == "multinomial" else {}
    objective, constraints = PROBLEMS[name](drawn.Plain(kernel, X, **shape))
    status, optimum = drawn.by_clarabel(cp.Problem(cp.Minimize(objective), [*constraints.values()]))
    assert status == "optimal"
    objective, constraints = PROBLEMS[name](mg.Function(drawn.kernel_named(kernel), **shape))
    return mg.minimize(objective, **constraints), optimum


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_primal_the_dual_and_the_large_route_reach_the_optimum(name, kernel):
    primal, optimum = stated(name, kernel)
    large = "sparse" if kernel == "linear" and not name.endswith("mkl") else "working_set"
    for solution in (primal.solve(), primal.dual().solve(), primal.solve(route=large)):
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(optimum, rel=1.1e-6)
        assert solution.certificate.dual <= optimum + 1e-8 * abs(optimum)
    assert solution.route == large
    assert "Clarabel" not in [step.solver for step in solution.steps]


def test_random_problems_get_no_false_optimal():
    ended = [outcome for seed in range(20) for outcome in drawn.outcomes(seed, smooth=True)]
    assert ended.count("optimal") >= 15


def test_the_certificate_of_a_poor_answer_has_the_entropy_and_the_log_loss():
    form = mg.Logistic(X, y, C=2, kernel=RBF, fit_intercept=False)._standard
    p, K = np.random.default_rng(0).uniform(0, 1, 36), rbf_kernel(X, gamma=0.7)
    p[:2] = 0, 1
    beta = 2 * y * p
    found, square = certify(form, Candidate(beta)).certificate, beta @ K @ beta / 2
    assert found.primal == pytest.approx(square + 2 * np.logaddexp(0, -y * (K @ beta)).sum())
    assert found.dual == pytest.approx(-square - 2 * (xlogy(p, p) + xlogy(1 - p, 1 - p)).sum())


def test_a_kernel_fit_past_the_limit_of_the_cones_is_proved_by_hand():
    rows, signs = blobs(4100, 4)
    f = mg.Function(RBF)
    loss = cp.sum(cp.logistic(-cp.multiply(signs, f(rows))))
    solution = mg.minimize(f.norm_squared / 2 + loss).solve()
    assert (solution.status, solution.route) == ("optimal", "working_set")
    a = np.zeros(4100)
    a[solution.support] = solution.dual_coef
    scores, p = rbf_kernel(rows, gamma=0.7) @ a, signs * a
    primal = a @ scores / 2 + np.logaddexp(0, -signs * (scores + solution.b)).sum()
    dual = -a @ scores / 2 - (xlogy(p, p) + xlogy(1 - p, 1 - p)).sum()
    assert abs(a.sum()) < 1e-9
    assert 0 <= primal - dual <= 1e-6 * primal


def test_sparse_rows_give_the_weights_of_scikit_learn():
    rows = sparse.random_array((400, 900), density=0.02, rng=0, format="csr")
    signs, f = np.sign(np.arange(400) % 3 - 0.5), mg.Function()
    loss = cp.sum(cp.logistic(-cp.multiply(signs, f(rows))))
    solution = mg.minimize(f.norm_squared / 2 + 5 * loss).solve(tol=1e-12)
    peer = LogisticRegression(C=5, tol=1e-12, max_iter=10_000).fit(rows, signs)
    assert_allclose(solution.w, peer.coef_[0], atol=1e-4)


@pytest.mark.parametrize("name", ["logistic", "multinomial", "ivanov", "lp mkl"])
def test_a_warm_start_saves_most_of_the_work(name):
    primal, _ = stated(name, "rbf")
    cold = primal.solve(route="working_set")
    warm = primal.solve(route="working_set", warm_start=cold)
    assert warm.status == "optimal"
    before, after = (sum(step.iterations for step in each.steps) for each in (cold, warm))
    assert after <= before / 3


@pytest.mark.parametrize("loss", [cp.logistic, cp.exp])
def test_separable_rows_without_a_penalty_have_no_minimiser(loss):
    f = mg.Function()
    with pytest.raises(mg.MarginsError, match="no minimiser"):
        mg.minimize(cp.sum(loss(-cp.multiply(np.sign(X[:, 0]), f(X))))).solve()


def test_one_class_with_an_intercept_has_no_minimiser():
    f = mg.Function(RBF)
    with pytest.raises(mg.MarginsError, match="no minimiser"):
        mg.minimize(f.norm_squared / 2 + cp.sum(cp.logistic(-f(X)))).solve()


def test_a_useless_kernel_leaves_the_model_and_the_weights_rebuild_the_rest():
    signs, kernels = np.sign(X[:, 0]), [RBF.on([0]), RBF.on([1]), RBF.on([2])]
    f = mg.Function(kernels)
    loss = cp.sum(cp.pos(1 - cp.multiply(signs, f(X))))
    solution = mg.minimize(loss + 3 * cp.sum(f.norms)).solve()
    assert solution.kernel_weights[0] > 0
    assert not solution.kernel_weights[1:].any()
    K = solution.kernel_weights[0] * rbf_kernel(X[:, :1], solution.support_vectors[:, :1], 0.7)
    assert_allclose(K @ solution.dual_coef + solution.b, solution.decision_function(X), atol=1e-9)
    assert_allclose(f(X).value, solution.decision_function(X), atol=1e-7)


def test_the_multiplier_of_a_radius_is_its_price():
    def solved(radius):
        f = mg.Function(RBF)
        return mg.minimize(log_loss(f), radius=f.norm <= radius).solve(
            route="working_set", tol=1e-9
        )

    price = (solved(0.999).objective - solved(1.001).objective) / 0.002
    assert solved(1).multipliers["radius"] == pytest.approx(price, rel=1e-3)


@pytest.mark.parametrize("kernels", [[], [mg.Precomputed(), RBF]])
def test_a_list_of_kernels_that_cannot_be_used_is_refused(kernels):
    with pytest.raises(mg.InputError, match="list of one or more kernels"):
        mg.Function(kernels)


def test_counts_of_zero_may_pull_a_rate_to_the_edge_of_its_domain():
    counts = np.round(np.maximum(3 * X[:, 0], 0))
    plain, f = drawn.Plain("rbf", X), mg.Function(RBF)
    loss = 10 * cp.sum(cp.kl_div(counts, plain(X)))
    _, optimum = drawn.by_clarabel(cp.Problem(cp.Minimize(plain.norm_squared / 2 + loss)))
    solution = mg.minimize(f.norm_squared / 2 + 10 * cp.sum(cp.kl_div(counts, f(X)))).solve()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, rel=1e-6))
    assert abs(solution.predict(X).min()) < 1e-6


@pytest.mark.parametrize("loss", [lambda s: -cp.log(s), cp.inv_pos, lambda s: -cp.entr(s)])
def test_a_constraint_that_leaves_the_domain_of_a_loss_is_infeasible(loss):
    f = mg.Function(RBF)
    primal = mg.minimize(f.norm_squared + cp.sum(loss(f(X))), low=cp.mean(f(X)) <= -1)
    with pytest.raises(mg.InputError, match="nothing meets low, the domain of a loss together"):
        primal.solve(route="working_set")


def test_a_radius_that_does_not_bind_leaves_the_fit_without_a_penalty():
    w, b, f = cp.Variable(3), cp.Variable(), mg.Function([mg.Linear(), mg.Linear().on([0])])
    _, optimum = drawn.by_clarabel(cp.Problem(cp.Minimize(cp.norm1(T - X @ w - b))))
    solution = mg.minimize(cp.norm1(T - f(X)), radius=f.norm <= 5).solve()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, rel=1e-6))
    assert "Clarabel" not in [step.solver for step in solution.steps]
