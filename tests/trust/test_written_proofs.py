"""Written problems whose answer looks optimal to a solver, but is not, or does not exist."""

import cvxpy as cp
import numpy as np
import psutil
import pytest
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import kneighbors_graph

import margins as mg
from margins._driver.conic_program import ConicProgram
from margins._methods import cvxpy_solvers
from margins._modelling.canonical import Canonical
from tests.formulation.drawn import Drawn
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("ignore::margins.MarginsWarning")

X, Y = blobs(120, 3, gap=0.7)
RBF = mg.RBF(gamma=0.5)


def hinge(scores, y=Y):
    return cp.sum(cp.pos(1 - cp.multiply(y, scores)))


def logistic(scores, y=Y):
    return cp.sum(cp.logistic(-cp.multiply(y, scores)))


def plain_optimum(objective):
    """Clarabel's, for `objective(w, scores)` in CVXPY's own variables."""
    w, b = cp.Variable(3), cp.Variable()
    return cp.Problem(cp.Minimize(objective(w, X @ w + b))).solve("CLARABEL")


@pytest.mark.parametrize("finish", [True, False])
@pytest.mark.parametrize("loss", [hinge, logistic])
def test_two_costs_that_nearly_cancel_give_no_false_proof(loss, finish):
    """With u = v at the floor, they take 10 off the objective."""
    best = plain_optimum(lambda w, scores: cp.sum_squares(w) + loss(scores)) - 10
    f, u, v, e = mg.Function(), cp.Variable(), cp.Variable(), 2.0**-34
    objective = f.norm_squared + loss(f(X)) + (1 + e) * v - u
    solution = mg.minimize(objective, order=v >= u, floor=v >= -10 / e).solve(finish=finish)
    assert solution.status != "optimal" or solution.objective == pytest.approx(best, abs=1e-3)
    assert not solution.certificate.dual > best + 1e-3


@pytest.mark.parametrize("difference", [1, 1e-2, 1e-7, 1e-9, 1e-11])
def test_nearly_equal_columns_give_no_false_proof(difference):
    """Each matrix spans the same functions as X, so the optima are equal."""
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(X, Y)
    best = log_loss(Y, peer.predict_proba(X), normalize=False)
    rows = np.column_stack([X[:, 1], X[:, 1] + difference * X[:, 0], X[:, 2]])
    solution = mg.minimize(logistic(mg.Function()(rows))).solve()
    assert solution.status == "optimal" or difference < 1e-2
    assert solution.status != "optimal" or solution.objective == pytest.approx(best, rel=2e-6)


def test_columns_that_are_exactly_dependent_are_no_obstacle():
    rows = np.column_stack([X, np.eye(3)[np.arange(120) % 3]])
    assert mg.minimize(logistic(mg.Function()(rows))).solve().status == "optimal"


@pytest.mark.parametrize("meeting", [[3], []])
@pytest.mark.parametrize("loss", [cp.logistic, cp.exp])
def test_a_loss_that_falls_for_ever_has_no_minimiser(loss, meeting):
    x = np.array([[0, 1, 2, *meeting, *meeting, 4, 6, 7.0]]).T
    f, y = mg.Function(), np.repeat([-1, 1], len(x) // 2)
    losses = cp.sum(loss(-cp.multiply(y, f(x))))
    with pytest.raises(mg.InputError, match="no minimiser"):
        mg.minimize(losses).solve()
    assert mg.minimize(losses + 1e-3 * cp.norm1(f.w)).solve().status == "optimal"
    assert mg.minimize(losses, bound=f.w <= 8).solve().w == pytest.approx(8, rel=1e-3)


def test_a_small_cost_on_a_free_variable_is_unbounded():
    f = mg.Function()
    with pytest.raises(mg.MarginsError, match="unbounded"):
        mg.minimize(f.norm_squared + hinge(f(X)) + 1e-6 * cp.Variable()).solve()


@pytest.mark.parametrize("off_diagonal", [0, 0.01])
def test_a_matrix_that_only_claims_to_be_psd_is_refused(off_diagonal):
    f, M = mg.Function(kernel=RBF), np.diag(np.r_[-3, np.ones(119)]) + off_diagonal
    objective = f.norm_squared + hinge(f(X)) + cp.quad_form(f(X), M, assume_PSD=True)
    with pytest.raises(mg.MarginsError, match="not positive semidefinite"):
        mg.minimize(objective).solve()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("corner", [1, 1e4])
def test_a_quad_form_keeps_its_small_pivots(corner, sign):
    P = np.array([[1e11, corner, 0], [corner, 10, 0], [0, 0, 10]])
    best = plain_optimum(lambda w, scores: hinge(scores) + cp.sum_squares(w) + cp.quad_form(w, P))
    f = mg.Function()
    objective = hinge(f(X)) + f.norm_squared + sign * cp.quad_form(f.w, sign * P)
    assert mg.minimize(objective).solve().objective == pytest.approx(best, rel=1e-5)


def test_a_laplacian_stays_as_sparse_as_its_edges():
    W = kneighbors_graph(X, 4)
    L, (i, j), f = laplacian(W.maximum(W.T)).tocsc(), sparse.triu(W + W.T).nonzero(), mg.Function()
    scores = f(X)
    primal = mg.minimize(f.norm_squared + hinge(scores) + 0.1 * cp.quad_form(scores, L))
    best = plain_optimum(
        lambda w, s: cp.sum_squares(w) + hinge(s) + 0.1 * cp.sum_squares(s[i] - s[j])
    )
    assert primal.solve().objective == pytest.approx(best, rel=1e-5)
    assert Canonical(primal._program).conic.A.nnz < 5 * (len(i) + len(X))


@pytest.mark.parametrize("route", ["osqp", "sparse"])
def test_a_variance_takes_no_square_of_the_rows(route):
    def stated(rows, y):
        f = mg.Function()
        return mg.minimize(
            f.norm_squared + hinge(f(rows), y) + 10 * cp.var(cp.multiply(y, f(rows)))
        )

    best = plain_optimum(lambda w, s: cp.sum_squares(w) + hinge(s) + 10 * cp.var(cp.multiply(Y, s)))
    solution = stated(X, Y).solve(route=route)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(best, rel=1e-5))
    assert Canonical(stated(*blobs(3000, 3))._program).conic.A.nnz < 10 * 3000


def test_a_square_may_be_divided_by_a_variable():
    def objective(w, scores):
        t = cp.Variable()
        return hinge(scores) + cp.sum_squares(w) + cp.quad_over_lin(w - np.ones(3), t) + t

    f = mg.Function()
    scores = f(X)
    solution = mg.minimize(objective(f.w, scores)).solve()
    assert (solution.status, solution.objective) == (
        "optimal",
        pytest.approx(plain_optimum(objective)),
    )


def test_the_real_part_of_a_function_is_the_function():
    f = mg.Function()
    solution = mg.minimize(f.norm_squared / 2 + hinge(cp.real(f(X)))).solve()
    assert solution.objective == pytest.approx(
        plain_optimum(lambda w, s: cp.sum_squares(w) / 2 + hinge(s))
    )
    with pytest.raises(mg.MarginsError):
        mg.minimize(f.norm_squared + hinge(f(X) + cp.imag(f(X)))).solve()


@pytest.mark.parametrize("penalty", ["square", "ball"])
def test_a_dual_outlives_a_later_call_of_the_function(penalty):
    f = mg.Function(kernel=RBF)
    primal = mg.minimize(f.norm_squared / 2 + hinge(f(X)))
    primal = primal.subject_to(ball=f.norm_squared <= 4) if penalty == "ball" else primal
    best, dual = primal.solve().objective, primal.dual()
    f(X[:5] + 1)
    solution = dual.solve()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(best))


def test_a_finish_that_has_no_memory_leaves_the_solvers_answer(monkeypatch):
    def full(*_, **__):
        raise MemoryError

    monkeypatch.setattr("scipy.sparse.linalg.splu", full)
    f = mg.Function(kernel=RBF)
    assert mg.minimize(hinge(f(X)), ball=f.norm_squared <= 25).solve().certificate.gap < 1e-4


def test_several_functions_are_told_which_must_be_named_f():
    a, b = mg.Function(name="plus"), mg.Function(name="minus")
    with pytest.raises(mg.MarginsError, match=r"the functions 'plus', 'minus'.*named 'f'"):
        mg.minimize(a.norm_squared + b.norm_squared + hinge(a(X) - b(X)))


def test_clarabel_takes_over_at_the_first_stall_with_constraints_unmet():
    """The ordered weighted hinge has a hard constraint for each row and weight."""
    rows, y = blobs(210, 3, gap=0.7)
    weights, f = np.linspace(1, 0.1, 6), mg.Function(kernel=RBF)

    def loss(scores):
        return cp.dotsort(cp.pos(1 - cp.multiply(y, scores)), weights)

    solution = mg.minimize(f.norm_squared / 2 + loss(f(rows))).solve()
    values, vectors = np.linalg.eigh(RBF(rows, rows))
    w, b = cp.Variable(len(y)), cp.Variable()
    plain = cp.sum_squares(w) / 2 + loss(vectors * np.sqrt(values.clip(0)) @ w + b)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(cp.Problem(cp.Minimize(plain)).solve("CLARABEL"))
    assert sum(step.note == "stalled" for step in solution.steps) <= 1


def test_solving_again_and_again_keeps_no_memory():
    """Each solve factors a sparse system, for which SuperLU reserves some megabytes."""
    process, sizes = psutil.Process(), []
    for _ in range(40):
        f = mg.Function(kernel=RBF)
        assert mg.minimize(f.norm_squared + hinge(f(X))).solve().status == "optimal"
        sizes.append(process.memory_info().vms)
    assert np.median(np.diff(sizes)) < 2**18


@pytest.mark.filterwarnings("ignore:.*may be inaccurate")  # in the reference
def test_an_intercept_that_cancels_but_for_rounding_is_no_lever():
    """The weights of the two means sum to 1e-16, which an intercept of 1e16 once turned into 1."""
    problem = Drawn(5445, smooth=True)
    solution = problem.formulation().solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(problem.reference()[1], rel=1e-7)


def test_a_point_so_far_out_that_rounding_decides_proves_nothing():
    f = mg.Function()
    primal = mg.minimize(f.norm + cp.sum(cp.pos(1 - cp.diff(f(X[:6])))))
    conic = ConicProgram(Canonical(primal._program).with_cones())
    _, point = cvxpy_solvers.call_conic(conic.conic, conic.dims, "CLARABEL", {}, np.inf, True)
    assert conic.certify(point, 1e-6).certificate.resolution < 1e-6
    point.x[np.diff(conic.conic.A.indptr) == 0] = 1e13  # the intercept, which has no part
    assert conic.certify(point, 1e-6).certificate.resolution > 1e-6
