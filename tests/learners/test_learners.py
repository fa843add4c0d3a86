"""Every learner through every way of solving it."""

import pickle
from dataclasses import FrozenInstanceError

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

import margins as mg
from tests import referee
from tests.support import LEARNERS, blobs, large_route

NAMES = pytest.mark.parametrize("name", LEARNERS)


def unweighted(problem):
    """The referee knows sample weights only."""
    if not getattr(problem, "class_weight", None):
        return problem
    weights = [problem.class_weight.get(label, 1) for label in problem.y]
    return problem.replace(class_weight=None, sample_weight=weights)


@NAMES
def test_the_primal_the_dual_and_the_large_route_agree(name):
    problem = LEARNERS[name]
    primal, dual = problem.primal().solve(), problem.dual().solve()
    large = problem.solve(route=large_route(problem))
    for solution in (primal, dual, large):
        assert solution.status == "optimal"
        assert abs(referee.gap(unweighted(problem), solution)) < 1e-7
        assert mg.compare(primal, solution).agree
        assert_allclose(
            solution.decision_function(problem.X), primal.decision_function(problem.X), atol=1e-6
        )
        assert_array_equal(solution.support, primal.support)


@NAMES
@pytest.mark.parametrize("side", ["primal", "dual"])
def test_the_cvxpy_problem_alone_has_the_right_optimum(name, side):
    problem = LEARNERS[name]
    optimum = referee.bounds(unweighted(problem), problem.solve(route=large_route(problem)))[0]
    formulation = getattr(problem, side)()
    assert isinstance(formulation.cvxpy_problem, cp.Problem)
    assert formulation.cvxpy_problem.solve(solver="CLARABEL") == pytest.approx(optimum, rel=1e-5)


@NAMES
@pytest.mark.parametrize("side", ["primal", "dual"])
def test_without_the_finish_the_answer_is_the_solvers_own(name, side):
    problem = LEARNERS[name]
    # OSQP, a first-order method, crawls on a linear program.
    solver = "CLARABEL" if name == "l1" else None
    raw = getattr(problem, side)().solve(finish=False, tol=1e-4, solver=solver)
    assert [step.solver for step in raw.steps if step.solver != "HiGHS"] == [
        "Clarabel" if solver else "OSQP"
    ]
    assert raw.objective == pytest.approx(problem.solve().objective, rel=1e-4)


@pytest.mark.parametrize("kernel", [mg.Linear(), mg.RBF(gamma=0.5), mg.Polynomial(2, 0.5, 1)])
@pytest.mark.parametrize("n", [60, 1500])
def test_decision_values_are_scikit_learns(kernel, n):
    X, y = blobs(n, 3)
    t, new = np.sin(X[:, 0]) + X[:, 1] * X[:, 2], blobs(20, 3, seed=1)[0]
    kind = {mg.Linear: "linear", mg.RBF: "rbf", mg.Polynomial: "poly"}[type(kernel)]
    peer = {"kernel": kind, "gamma": 0.5, "degree": 2, "coef0": 1, "tol": 1e-8}

    def check(problem, expected, factor=lambda solution: 1):
        solution = problem.solve(tol=1e-9)
        # LIBSVM keeps its kernel values in float32.
        assert_allclose(
            solution.decision_function(new) * factor(solution), expected, atol=2e-3, rtol=1e-4
        )

    check(
        mg.SoftMargin(X, y, C=0.5, kernel=kernel),
        svm.SVC(C=0.5, **peer).fit(X, y).decision_function(new),
    )
    check(
        mg.NuMargin(X, y, nu=0.71, kernel=kernel),
        svm.NuSVC(nu=0.71, **peer).fit(X, y).decision_function(new),
        lambda solution: 1 / solution.values["rho"],
    )
    check(mg.Regression(X, t, C=0.3, kernel=kernel), svm.SVR(C=0.3, **peer).fit(X, t).predict(new))
    check(
        mg.NuRegression(X, t, C=0.3, kernel=kernel), svm.NuSVR(C=0.3, **peer).fit(X, t).predict(new)
    )
    check(
        mg.OneClass(X + 2, nu=0.305, kernel=kernel),
        svm.OneClassSVM(nu=0.305, **peer).fit(X + 2).decision_function(new) / (0.305 * n),
    )


@pytest.mark.parametrize(
    ("loss", "penalty"), [("hinge", "l2"), ("squared_hinge", "l2"), ("squared_hinge", "l1")]
)
def test_without_an_intercept_w_is_liblinears(loss, penalty):
    X, y = blobs(400, 5)
    shared = {"loss": loss, "penalty": penalty, "fit_intercept": False, "C": 0.1}
    expected = svm.LinearSVC(tol=1e-10, max_iter=10**6, random_state=0, **shared).fit(X, y).coef_[0]
    assert_allclose(mg.SoftMargin(X, y, **shared).solve(tol=1e-10).w, expected, atol=1e-5)


@NAMES
def test_a_solution_is_frozen_and_pickles(name):
    problem = pickle.loads(pickle.dumps(LEARNERS[name]))
    solution = problem.dual().solve()
    pickled = pickle.dumps(solution)
    assert b"cvxpy" not in pickled
    copy = pickle.loads(pickled)
    assert_array_equal(copy.predict(problem.X), solution.predict(problem.X))
    for value in (problem, copy):
        with pytest.raises(FrozenInstanceError):
            value.b = 0
    for array in (problem.X, copy.alpha, copy.slack, copy.support):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_second_solve_leaves_the_first_answer_alone():
    problem = LEARNERS["soft"]
    primal = problem.primal()
    first = primal.solve()
    w = first.w.copy()
    primal.subject_to(small=primal.variables["w"] <= 0.01).solve()
    assert_array_equal(first.w, w)
    assert_allclose(primal.solve().w, w, atol=1e-12)


def test_a_kernel_solution_says_why_it_has_no_w():
    with pytest.raises(AttributeError, match="feature space"):
        _ = LEARNERS["hard, rbf"].solve().w


@pytest.mark.parametrize("shift", [0, 50])
def test_a_ball_measures_distance_from_its_surface(shift):
    solution = mg.EnclosingBall(np.array([[0, 0], [2, 0]]) + shift).solve()
    new = np.array([[1, 0.5], [3, 0]]) + shift
    np.testing.assert_allclose(solution.distance(new), [0.5, -1])
    assert np.isnan(solution.margin)
    assert "radius           1\n" in str(solution)
