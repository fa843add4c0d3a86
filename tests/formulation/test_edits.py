"""Expected values are worked by hand, or come from the same problem written plainly in CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import margins as mg
from tests.support import blobs

FOUR = mg.HardMargin([[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1])
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def capped(limit=0.25):
    primal = FOUR.primal()
    return primal.subject_to(cap=primal.variables["w"][0] <= limit)


@pytest.mark.parametrize("solver", [None, "OSQP", "CLARABEL", "SCS"])
def test_a_cap_on_one_weight_has_the_hand_worked_price(solver):
    solution = capped().solve(solver=solver)
    assert solution.status == "optimal"
    assert_allclose(solution.w, [0.25, 0.75], atol=1e-12)
    assert solution.b == pytest.approx(-2)
    assert solution.multipliers["cap"] == pytest.approx(0.5)
    assert solution.support.tolist() == [0, 1]
    assert_allclose(solution.alpha, [0.375, 0.375, 0, 0], atol=1e-12)


def test_osqp_alone_solves_an_edit():
    solution = capped().solve(finish=False)
    assert (solution.route, solution.steps[-1].solver) == ("osqp", "OSQP")
    assert solution.objective == pytest.approx(0.3125)


def test_an_edit_leaves_its_parent_and_earlier_solutions_alone():
    primal = FOUR.primal()
    edited = primal.subject_to(cap=primal.variables["w"][0] <= 0.25)
    first = edited.solve()
    assert_allclose(primal.solve().w, [0.5, 0.5])
    assert_allclose(edited.subject_to(cap=None).solve().w, [0.5, 0.5])
    assert_allclose(pickle.loads(pickle.dumps(first)).w, [0.25, 0.75])
    assert "cap" not in primal.constraints
    assert "w[0] <= 0.25" in str(edited)


def test_a_parameter_is_read_at_each_solve():
    limit = cp.Parameter(name="limit")
    edited = capped(limit)
    with pytest.raises(mg.MarginsError, match="limit has no value"):
        edited.solve()
    for limit.value in (0.25, 0.1):
        assert_allclose(edited.solve().w, [limit.value, 1 - limit.value])


def test_new_points_widen_the_span_of_w(tmp_path):
    problem = mg.HardMargin([[0], [1]], [-1, 1], kernel=mg.RBF(gamma=1))
    primal = problem.primal()
    solution = primal.subject_to(far=primal.decision_function([[5]]) >= 2).solve()
    assert solution.objective == pytest.approx(2.770, abs=5e-4)
    solution.model.save(tmp_path / "model")
    assert_allclose(mg.load(tmp_path / "model").decision_function([[0], [1], [5]]), [-1, 1, 2])


EDITS = {
    "signs": lambda w, b: ({"signs": w[:3] <= 0}, 0),
    "ball": lambda w, b: ({"ball": cp.norm(w) <= 0.3}, 0),
    "l1": lambda w, b: ({"budget": cp.norm1(w) <= 0.5}, 0),
    "equal": lambda w, b: ({"tied": w[0] == 2 * w[1], "fixed": b == 0.2}, 0),
    "elastic": lambda w, b: ({}, 20 * cp.norm1(w)),
    "groups": lambda w, b: ({}, 9 * cp.norm(w[:2]) + 400 * cp.norm(w[2:])),
    "exponential": lambda w, b: ({}, 5 * cp.sum(cp.exp(w))),
}


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize(("n", "route"), [(80, ("osqp", "clarabel")), (2100, ("aggregation",))])
def test_edits_match_the_problem_written_plainly(name, n, route):
    X, y = blobs(n, 5)
    X[:, 4] += 30
    weights = np.random.default_rng(1).integers(0, 3, n)
    w, b = cp.Variable(5), cp.Variable()
    constraints, term = EDITS[name](w, b)
    loss = weights @ cp.pos(1 - cp.multiply(y, X @ w + b))
    plain = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss + term), [*constraints.values()])
    plain.solve(**({"solver": "SCS", "eps": 1e-10} if name == "exponential" else TIGHT))

    rows = sparse.csr_array(X) if name == "l1" else X
    primal = mg.SoftMargin(rows, y, sample_weight=weights).primal()
    ours, term = EDITS[name](primal.variables["w"], primal.variables["b"])
    solution = primal.subject_to(**ours).plus(term).solve()
    assert solution.status == "optimal"
    assert solution.route in (("sparse",) if (name, n) == ("exponential", 80) else route)
    assert solution.objective == pytest.approx(plain.value, rel=1e-7)
    assert solution.certificate.dual <= plain.value * (1 + 1e-9)
    assert_allclose(solution.w, w.value, atol=1e-4)
    for key, constraint in constraints.items():
        assert_allclose(solution.multipliers[key], constraint.dual_value, rtol=1e-3, atol=1e-4)
    margins = y * solution.decision_function(X)
    assert margins[solution.support].max() <= 1 + 1e-5
    assert margins[solution.bounded_support].min() < 0


def test_a_robust_margin_replaces_the_constraint():
    """Balls of radius r around (1, 1) and (3, 3) leave a half-width of √2 − r."""
    primal = FOUR.primal()
    w, f = primal.variables["w"], primal.decision_function(FOUR.X)
    solution = primal.subject_to(margin=cp.multiply(FOUR.y, f) >= 1 + 0.5 * cp.norm(w)).solve()
    assert solution.margin == pytest.approx(np.sqrt(2) - 0.5, rel=1e-10)
    assert solution.support.tolist() == [0, 1]


def test_the_users_own_variable_has_a_value():
    primal, t = FOUR.primal(), cp.Variable(name="t")
    solution = primal.subject_to(box=cp.abs(primal.variables["w"]) <= t).minimize(t).solve()
    assert solution.values["t"] == pytest.approx(0.5)
    assert solution.objective == pytest.approx(0.5)


X, Y = blobs(40, 2)
LEARNERS = {
    "squared": mg.SoftMargin(X, Y, loss="squared_hinge"),
    "l1": mg.SoftMargin(X, Y, penalty="l1"),
    "origin": mg.SoftMargin(X, Y, fit_intercept=False),
    "rbf": mg.SoftMargin(X, Y, kernel=mg.RBF(gamma=0.1)),
    "precomputed": mg.SoftMargin(X @ X.T, Y, kernel=mg.Precomputed()),
    "nu": mg.NuMargin(X, Y, nu=0.63),
    "regression": mg.Regression(X, X[:, 0] ** 2, kernel=mg.Polynomial(2)),
    "nu regression": mg.NuRegression(X, X[:, 0] ** 2),
    "one class": mg.OneClass(X, kernel=mg.RBF(gamma=1)),
    "ball": mg.EnclosingBall(X, nu=0.33),
}


@pytest.mark.parametrize("problem", LEARNERS.values(), ids=LEARNERS)
def test_an_idle_edit_changes_nothing_and_a_binding_one_holds(problem):
    plain, primal = problem.solve(), problem.primal()
    f, before = primal.decision_function(problem.X[:1]), plain.decision_function(problem.X)
    idle = primal.subject_to(idle=f <= before[0] + 100).solve()
    assert idle.objective == pytest.approx(plain.objective, rel=1e-7)
    assert mg.compare(plain, idle).agree
    assert idle.multipliers["idle"] == 0
    assert idle.margin == pytest.approx(
        plain.margin, rel=1e-5, nan_ok=isinstance(problem, mg.EnclosingBall)
    )
    binding = primal.subject_to(at=f == before[0] + 0.5).solve()
    assert binding.decision_function(problem.X[:1]) == pytest.approx(before[0] + 0.5)


def soft(n):
    return mg.SoftMargin(*blobs(n, 2)).primal()


MISTAKES = {
    "not convex": lambda p, w: p.subject_to(big=cp.norm(w) >= 1),
    "term, .* is not convex": lambda p, w: p.plus(-cp.norm1(w)),
    "integer variable": lambda p, w: p.subject_to(on=w <= cp.Variable(2, boolean=True)),
    "infeasible: nothing meets low, high together": lambda p, w: p.subject_to(
        low=w[0] <= 0, high=w[0] >= 1
    ).solve(),
    "infeasible: nothing meets ball, high": lambda p, w: p.subject_to(
        ball=cp.norm(w) <= 1, high=w[0] >= 2
    ).solve(),
    "needs a name": lambda p, w: p.subject_to(w >= 0),
    "integer variable, which": lambda p, w: p.subject_to(c=cp.FiniteSet(w[0], [0, 1])),
    "no variable": lambda p, w: (
        p.minimize(0).subject_to(margin=None, nonnegative_slack=None).solve()
    ),
    "unbounded": lambda p, w: p.plus(-1e6 * p.variables["b"]).solve(),
    "another variable named 'w'": lambda p, w: p.plus(cp.sum(soft(4).variables["w"])),
    "no constraint 'cap'": lambda p, w: p.subject_to(cap=None),
    "not a CVXPY constraint": lambda p, w: p.subject_to(cap=True),
    "one real number": lambda p, w: p.plus(w),
    "NaN": lambda p, w: p.subject_to(cap=w[0] <= np.inf * np.ones(1)).solve(),
    "Use CLARABEL": lambda p, w: p.subject_to(ball=cp.norm(w) <= 1).solve(solver="OSQP"),
    "a dual cannot be edited": lambda p, w: FOUR.dual().plus(1),
}


@pytest.mark.parametrize("n", [20, 2000])
@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message, n):
    primal = soft(n)
    with pytest.raises(mg.MarginsError, match=message):
        MISTAKES[message](primal, primal.variables["w"])


def test_a_rough_answer_has_bounds_that_hold():
    primal = soft(60)
    edited = primal.subject_to(signs=primal.variables["w"] <= 0.1)
    with pytest.warns(mg.MarginsWarning, match="inaccurate"):
        solution = edited.solve(finish=False, solver_options={"max_iter": 5})
    assert solution.w.max() <= 0.1
    assert solution.certificate.dual < edited.cvxpy_problem.solve("CLARABEL") < solution.objective


def test_a_rough_answer_to_a_conic_problem_claims_no_gap():
    primal = soft(60)
    edited = primal.subject_to(ball=cp.norm(primal.variables["w"]) <= 0.1)
    with pytest.warns(mg.MarginsWarning, match="no certified gap"):
        solution = edited.solve(finish=False, solver_options={"max_iter": 5})
    assert solution.status == "inaccurate"
    assert np.isnan(solution.certificate.gap)


def test_a_variable_cannot_pose_as_the_intercept():
    primal = mg.SoftMargin([[1], [-1]], [1, -1], fit_intercept=False).primal()
    with pytest.raises(mg.MarginsError, match="intercept's name"):
        primal.subject_to(peak=primal.variables["w"] <= cp.Variable(name="b"))
