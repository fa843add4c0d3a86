"""A problem that a user writes gets the right answer, whatever its spelling, or a clear error."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

import margins as mg
from tests.formulation import drawn
from tests.support import blobs

X, y = blobs(40, 3)
LARGE = blobs(4100, 3)
RBF = mg.RBF(gamma=0.5)


def hinge(f, X=X, y=y):
    return f.norm_squared / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X))))


@pytest.mark.parametrize("seed", range(60))
def test_a_random_problem_ends_as_clarabel_ends_on_a_plain_statement(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ended = drawn.outcomes(seed)
    assert set(ended) <= {"optimal", "infeasible", "unbounded", "optimum of 0", "no reference"}


@pytest.mark.parametrize("rows", [(X, y), LARGE], ids=["small", "large"])
def test_a_hinge_written_by_hand_is_libsvms(rows, tmp_path):
    f = mg.Function(RBF, classes=["no", "yes"])
    solution = mg.minimize(hinge(f, *rows)).solve(tol=1e-9)
    theirs = SVC(gamma=0.5, tol=1e-8).fit(*rows)
    solution.model.save(tmp_path / "model")
    loaded = mg.load(tmp_path / "model")
    assert_allclose(loaded.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert list(loaded.predict(X)) == [{-1: "no", 1: "yes"}[label] for label in theirs.predict(X)]
    assert mg.compare(solution, mg.SoftMargin(*rows, kernel=RBF).solve())
    assert pickle.loads(pickle.dumps(solution)).objective == solution.objective


def test_squares_give_kernel_ridge_regression():
    f = mg.Function(RBF, intercept=False, outputs=2)
    solution = mg.minimize(3 * f.norm_squared + cp.sum_squares(X[:, :2] - f(X))).solve()
    theirs = KernelRidge(alpha=3, kernel="rbf", gamma=0.5).fit(X, X[:, :2])
    assert_allclose(solution.predict(X + 1), theirs.predict(X + 1), atol=1e-7)


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF], ids=repr)
@pytest.mark.parametrize("route", ["osqp", "working_set"])
def test_values_and_multipliers_are_cvxpys_and_the_support_vectors_rebuild_f(kernel, route):
    f, slack = mg.Function(kernel), cp.Variable(len(y), name="slack")
    constraints = {
        "margin": cp.multiply(y, f(X)) >= 1 - slack,
        "sign": slack >= 0,
        "fixed": f([[3, 3, 3]]) == -0.5,
        "mean": cp.mean(f(X[:9])) >= 1,
    }
    primal = mg.minimize(f.norm_squared + cp.sum(slack), **constraints)
    solution = primal.solve(route=route)
    drawn.by_clarabel(primal.cvxpy_problem)
    assert_allclose(solution.values["slack"], slack.value, atol=1e-5)
    for name in ("fixed", "mean"):
        assert_allclose(solution.multipliers[name], constraints[name].dual_value, rtol=1e-4)
    rebuilt = kernel(X, solution.support_vectors) @ solution.dual_coef + solution.b
    assert_allclose(rebuilt, solution.decision_function(X), atol=1e-9)
    assert solution.support.max() < len(y)


def test_each_function_has_its_model():
    f, g = mg.Function(), mg.Function(intercept=False, name="g")
    primal = mg.minimize(
        f.norm_squared + g.norm_squared, total=f([[0]]) + g([[2]]) == 5, b=f.b == 1
    )
    solution = primal.solve()
    assert solution.functions["f"] is solution.model
    assert_allclose(solution.functions["g"].predict([[1]]), [2])


def test_w_may_be_used_before_the_function_has_seen_rows():
    def objective(f):
        return cp.norm1(cp.diff(f.w)) + cp.sum(cp.abs(f.w - 1)) + f.w[-1] + cp.tv(f.w)

    early, late = mg.Function(), mg.Function()
    loss = hinge(late)
    one = mg.minimize(objective(early) + hinge(early)).solve()
    assert_allclose(one.w, mg.minimize(loss + objective(late)).solve().w)


def test_sparse_rows_and_frames_give_the_same_answer():
    answers, frame = [], pd.DataFrame(X, columns=list("abc"))
    for rows, some in ((X, X[:2]), (sparse.csr_array(X), X[:2]), (frame, frame[:2][list("cab")])):
        f = mg.Function()
        answers.append(mg.minimize(hinge(f, rows), zero=f(some) == 0, w=f.w[0] >= 1).solve().w)
    assert_allclose(answers[1:], [answers[0]] * 2, atol=1e-8)


def test_a_parameter_is_read_at_each_solve_and_a_warm_start_follows_it():
    f, C = mg.Function(RBF), cp.Parameter(nonneg=True, value=1)
    loss = cp.sum(cp.pos(1 - cp.multiply(LARGE[1], f(LARGE[0]))))
    primal = mg.minimize(f.norm_squared / 2 + C * loss)
    first, C.value = primal.solve(), 1.1
    warm, cold = primal.solve(warm_start=first), mg.SoftMargin(*LARGE, kernel=RBF, C=1.1).solve()
    assert mg.compare(warm, cold)
    assert warm.steps[0].iterations < cold.steps[0].iterations


def test_a_cone_goes_to_clarabel_and_the_steps_say_why():
    f = mg.Function(RBF)
    solution = mg.minimize(hinge(f), ball=f.norm_squared + cp.square(f.b) / 1e9 <= 1).solve()
    assert (solution.status, solution.route) == ("optimal", "clarabel")
    assert "'ball'" in solution.steps[0].note
    assert solution.margin == pytest.approx(1)


RHO = cp.Variable(name="rho")
REFUSED = {
    r"infeasible: nothing meets up, down together": lambda f, X, y: mg.minimize(
        hinge(f, X, y), up=f(X) >= 1, idle=f(X[:3]) <= 9, down=cp.mean(f(X)) <= 0
    ),
    r"unbounded.* as t moves": lambda f, X, y: mg.minimize(
        hinge(f, X, y) + cp.Variable(nonpos=True, name="t")
    ),
    r"unbounded.* rho moves, in −rho, and low cannot": lambda f, X, y: mg.minimize(
        hinge(f, X, y) - RHO, low=RHO >= 0
    ),
    r"Σ min\(f\(X\), 1\), is not convex": lambda f, X, y: mg.minimize(cp.sum(cp.minimum(f(X), 1))),
    r"'big', ‖w‖² ≥ 1, is not convex": lambda f, X, y: mg.minimize(
        hinge(f, X, y), big=f.norm_squared >= 1
    ),
    "needs a name": lambda f, X, y: mg.minimize(hinge(f, X, y), f.b == 0),
    "no function": lambda f, X, y: mg.minimize(cp.square(RHO)),
    "never given any rows": lambda f, X, y: mg.minimize(f.norm_squared),
    "the constraint 'low' holds NaN": lambda f, X, y: mg.minimize(
        hinge(f, X, y), low=f(X[:2]) >= np.array([0, np.nan])
    ),
    "the negative of": lambda f, X, y: mg.minimize(cp.Maximize(-hinge(f, X, y))),
    "a parameter has no value": lambda f, X, y: mg.minimize(hinge(f, X, y) + cp.Parameter() * f.b),
}


@pytest.mark.parametrize("cause", REFUSED)
@pytest.mark.parametrize("kernel", [mg.Linear(), RBF], ids=repr)
@pytest.mark.parametrize("rows", [(X, y), LARGE], ids=["small", "large"])
def test_the_error_names_the_parts_at_fault(cause, kernel, rows):
    with pytest.raises(mg.MarginsError, match=cause):
        REFUSED[cause](mg.Function(kernel), *rows).solve()


@pytest.mark.parametrize("outputs", [None, 1])
def test_a_column_beside_a_vector_is_refused_unless_all_pairs_are_meant(outputs):
    f, other = mg.Function(outputs=outputs), y if outputs else y[:, None]
    for error in (other - f(X), 1 - cp.multiply(other, f(X)), cp.maximum(f(X) / 2, other)):
        with pytest.raises(mg.MarginsError, match=r"\(40, 1\) with .* \(40,\)"):
            mg.minimize(f.norm_squared + cp.sum(error))
    with pytest.raises(mg.MarginsError, match="every row with every other"):
        mg.minimize(f.norm_squared, above=f(X) >= other)
    pairs = y[:, None] - cp.reshape(f(X), (1, 40), order="C")
    best = mg.minimize(f.norm_squared + cp.sum_squares(pairs)).solve()
    assert best.objective == pytest.approx(40 * 40 * y.var())


def test_pandas_may_stand_to_the_left_of_a_function():
    for targets in (pd.Series(X[:, 0] ** 2), pd.DataFrame(X[:, :2] ** 2)):
        f = mg.Function(RBF, intercept=False, outputs=2 if targets.ndim > 1 else None)
        primal = mg.minimize(f.norm_squared + cp.sum_squares(targets - f(X)))
        peer = KernelRidge(kernel="rbf", gamma=0.5).fit(X, targets)
        assert_allclose(primal.solve().predict(X), peer.predict(X), atol=1e-6)


def test_too_many_rows_for_a_cone_names_the_term():
    f = mg.Function(RBF)
    primal = mg.minimize(f.norm_squared + cp.norm(1 - f(LARGE[0])))
    with pytest.raises(mg.MarginsError, match=r"‖1 − f\(X\)‖.*4,000 rows"):
        primal.solve()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"classes": [1, 2, 3]}, "2 distinct ones are needed"),
        ({"thresholds": cp.Variable(2)}, "Pass the classes"),
        ({"outputs": 0}, "outputs is 0"),
        ({"kernel": "rbf"}, "kernel"),
    ],
)
def test_a_function_checks_its_arguments(arguments, cause):
    with pytest.raises(mg.MarginsError, match=cause):
        mg.Function(**arguments)


def test_a_fault_in_the_derivation_shows_as_a_gap(monkeypatch):
    from margins._duality.derivation import Derivation

    honest = Derivation._lagrange_dual

    def halved(self):
        recipe = honest(self)
        recipe.r[:] /= 2  # the dual of another C
        return recipe

    monkeypatch.setattr(Derivation, "_lagrange_dual", halved)
    with pytest.warns(mg.MarginsWarning, match="inaccurate"):
        mg.minimize(hinge(mg.Function(RBF))).solve(route="working_set")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("apart", [0.0, 5.0], ids=["idle", "binding"])
def test_an_order_of_thresholds_is_left_out_until_it_binds(kernel, apart):
    level = X[:, 0].argsort().argsort() * 4 // len(X)
    low, high = level < 3, level > 0

    def stated(f):
        theta = cp.Variable(3)
        loss = cp.sum(cp.pos(1 + f(X)[low] - theta[level[low]]))
        loss += cp.sum(cp.pos(1 - f(X)[high] + theta[level[high] - 1]))
        return f.norm_squared / 2 + loss, theta[:-1] + apart <= theta[1:]

    objective, order = stated(mg.Function(drawn.KERNELS[kernel][0], intercept=False))
    route = "sparse" if kernel == "linear" else "working_set"
    solution = mg.minimize(objective, order=order).solve(route=route)
    objective, order = stated(drawn.Plain(kernel, X, intercept=False))
    _, optimum = drawn.by_clarabel(cp.Problem(cp.Minimize(objective), [order]))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, rel=1e-6))
    assert_allclose(solution.multipliers["order"], order.dual_value, atol=1e-3)
    assert solution.steps[-1].note.startswith("without the constraints") == (apart == 0)


def test_a_small_kernel_problem_is_solved_whole_and_judged_on_its_own_objective():
    X, y = blobs(300, 3)
    f = mg.Function(RBF)
    solution = mg.minimize(6 * hinge(f, X, y) - 100).solve()
    theirs = SVC(gamma=0.5, tol=1e-9).fit(X, y)
    coefficients, vectors = theirs.dual_coef_[0], theirs.support_vectors_
    optimum = np.abs(coefficients).sum() - coefficients @ RBF(vectors, vectors) @ coefficients / 2
    assert [step.solver for step in solution.steps] == ["working set"]
    assert solution.status == "optimal"
    assert solution.steps[0].objective == pytest.approx(6 * optimum - 100, rel=1e-6)


@pytest.mark.parametrize("kernel", [mg.Linear(), mg.RBF(gamma=0.5)])
@pytest.mark.parametrize("route", ["osqp", "auto"])
@pytest.mark.parametrize("second", [np.arange(60, 120), np.arange(90, 30, -1), np.arange(20, 50)])
def test_a_function_in_a_second_problem_speaks_of_that_problems_rows(second, route, kernel):
    rows, y = blobs(120, 3, gap=0.7)
    f = mg.Function(kernel=kernel)
    f(rows[:60])
    rows, y = rows[second], y[second]
    loss = cp.sum(cp.pos(1 - cp.multiply(y, f(rows))))
    found = mg.minimize(f.norm_squared / 2 + loss).solve(route=route)
    expected = mg.SoftMargin(rows, y, kernel=kernel).solve()
    for name in ("support", "bounded_support", "support_vectors", "alpha", "dual_coef", "slack"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-5)


def test_reading_the_intercept_before_the_rows_changes_nothing():
    rows, y = blobs(300, 3, gap=0.7)

    def solved(early):
        f = mg.Function()
        b = f.b if early else None
        loss = cp.sum(cp.pos(1 - cp.multiply(y, f(rows + 1e6))))
        b = b if early else f.b
        return mg.minimize(f.norm_squared / 2 + loss, ceiling=b <= 1e9).solve(), b.value

    (late, _), (early, b) = solved(False), solved(True)
    assert (early.status, early.objective) == ("optimal", pytest.approx(late.objective))
    assert b == pytest.approx(late.b)


def test_a_stack_of_long_vectors_takes_no_square_of_the_rows():
    """max(0, 1 − y·f) is the hinge. CVXPY's default backend would ask for gigabytes here."""
    rows, y = blobs(30_000, 2)
    f = mg.Function()
    stacked = cp.vstack([1 - cp.multiply(y, f(rows)), np.zeros(len(y))])
    solution = mg.minimize(f.norm_squared / 2 + cp.sum(cp.max(stacked, axis=0))).solve()
    assert solution.objective == pytest.approx(mg.SoftMargin(rows, y).solve().objective, rel=2e-6)


WEIGHTS, FORM = np.array([1.0, 2, 3]), np.diag([1.0, 2, 3])


@pytest.mark.parametrize(
    "term",
    [
        lambda w: cp.norm1(cp.multiply(WEIGHTS, w)),
        lambda w: WEIGHTS @ cp.abs(w),
        lambda w: cp.norm1(cp.matmul(FORM, w)),
        lambda w: cp.norm1(2 * w - WEIGHTS),
        lambda w: cp.norm1(w / WEIGHTS),
        lambda w: cp.norm1(w[WEIGHTS > 1]),
        lambda w: cp.sum(cp.maximum(w, WEIGHTS)),
        lambda w: cp.sum(cp.vstack([w, WEIGHTS])),
        lambda w: cp.sum(cp.reshape(w, (3, 1), order="F")),
        lambda w: cp.quad_form(w, FORM),
        lambda w: cp.matrix_frac(w, FORM),
        lambda w: cp.vdot(WEIGHTS, w),
        lambda w: cp.mean(cp.abs(cp.diff(w))),
        cp.mean,
        cp.std,
    ],
)
def test_a_term_that_needs_the_length_of_w_is_refused_before_the_first_rows(term):
    f = mg.Function()
    with pytest.raises(mg.InputError, match="needs the length of w"):
        mg.minimize(term(f.w) + hinge(f))
    assert mg.minimize(hinge(f) + term(f.w)).variables["w"].shape == (3,)


def test_cvxpys_other_shape_errors_stay_its_own():
    assert mg.Function().w.ndim == 1
    with pytest.raises(ValueError, match="shape mismatch"):
        cp.multiply(WEIGHTS, cp.Variable(4))


def test_a_formulation_is_the_same_after_its_function_has_served_elsewhere():
    f = mg.Function(RBF)
    scores, fresh = f(X + 5), mg.minimize(hinge(mg.Function(RBF)))
    primal = mg.minimize(hinge(f))
    problem = primal.cvxpy_problem
    mg.minimize(f.norm_squared + cp.sum_squares(scores - y)).solve()
    assert (str(primal), primal.variables["w"].shape) == (str(fresh), (len(X),))
    theirs = SVC(gamma=0.5, tol=1e-9).fit(X, y)
    for solve in (lambda: drawn.by_clarabel(problem), primal.solve):
        solve()
        assert_allclose(f(X).value, theirs.decision_function(X), atol=1e-4)
        assert_allclose(scores.value, theirs.decision_function(X + 5), atol=1e-4)


def test_a_second_problem_is_centred_on_its_own_rows():
    f = mg.Function()
    mg.minimize(hinge(f)).solve()
    far, theirs = mg.minimize(hinge(f, X + 1e7)), SVC(kernel="linear", tol=1e-9).fit(X, y)
    for solve in (far.solve, lambda: drawn.by_clarabel(far.cvxpy_problem)):
        f.b.value = None
        solve()
        assert_allclose(f(X + 1e7).value, theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF], ids=repr)
def test_the_rows_may_come_with_a_later_edit(kernel):
    f, rows = mg.Function(kernel), X + 4 * y[:, None]
    f(X[:7] + 1e6)
    margin = cp.multiply(y, f(rows)) >= 1
    found = mg.minimize(f.norm_squared / 2).subject_to(margin=margin).solve()
    assert mg.compare(found, mg.HardMargin(rows, y, kernel=kernel).solve())


def test_a_problem_in_w_and_b_alone_is_about_the_functions_first_rows():
    f = mg.Function()
    f(X)
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ f.w + f.b)))
    found = mg.minimize(f.norm_squared / 2 + loss).solve()
    assert_allclose(found.w, SVC(kernel="linear", tol=1e-9).fit(X, y).coef_[0], atol=1e-5)


def test_a_solved_formulation_pickles():
    primal = mg.minimize(hinge(f := mg.Function(RBF)), low=f(X[:2]) >= 0)
    optimum = primal.solve().objective
    assert list(primal.constraints) == ["low"]
    assert pickle.loads(pickle.dumps(primal)).solve().objective == pytest.approx(optimum)


def test_an_edit_at_new_points_keeps_the_terms_in_a_kernels_w():
    primal = mg.SoftMargin(X, y, kernel=RBF).primal()
    w, far = primal.variables["w"], primal.decision_function([[4, 4, 4]])
    edited = primal.subject_to(ball=cp.norm(w) <= 1.5, far=far >= 1)
    optimum = edited.solve().objective
    assert (cp.norm(w).value, far.value[0]) == pytest.approx((1.5, 1))
    assert edited.cvxpy_problem.solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)
    assert primal.variables["w"].shape == (len(X),)


def test_the_variables_hold_the_answer_that_is_returned(monkeypatch):
    def spoiled(conic, point, expired):
        return point._replace(x=2 * point.x), 1

    monkeypatch.setattr("margins._methods.finish.conic_finish.finish", spoiled)
    f = mg.Function()
    solution = mg.minimize(hinge(f), ball=cp.norm(f.w) <= 0.1).solve()
    assert np.array_equal(f.w.value, solution.w)


def test_an_unbounded_problem_names_the_terms_in_a_kernels_w():
    f = mg.Function(RBF, intercept=False)
    with pytest.raises(mg.InputError, match=r"unbounded.* as w moves, in Σ f\(X\)"):
        mg.minimize(cp.sum(f(X[:5]))).solve()


def test_a_kernel_formulations_parts_make_a_cvxpy_problem_at_its_own_rows_only():
    primal = mg.SoftMargin(X, y, kernel=RBF).primal()
    known, new = (primal.decision_function(rows) >= 2 for rows in (X[:2], X[:2] + 1))
    parts = list(primal.constraints.values())
    found = cp.Problem(primal.objective, [*parts, known]).solve("CLARABEL")
    assert found == pytest.approx(primal.subject_to(known=known).solve().objective, rel=1e-6)
    with pytest.raises(mg.InputError, match="only at the rows of a formulation"):
        cp.Problem(primal.objective, [*parts, new]).solve("CLARABEL")


@pytest.mark.parametrize(
    "bound",
    [
        lambda w: w <= WEIGHTS / 9,
        lambda w: w >= WEIGHTS,
        lambda w: cp.norm1(w - WEIGHTS) <= 1,
        lambda w: cp.norm1(WEIGHTS - w) <= 1,
        lambda w: FORM @ w >= 3,
        lambda w: w @ WEIGHTS == 0,
    ],
)
def test_an_array_in_one_of_ws_own_operators_tells_its_length(bound):
    early, late = mg.Function(), mg.Function()
    constraint = bound(early.w)
    found = mg.minimize(hinge(early), bound=constraint).solve()
    assert_allclose(found.w, mg.minimize(hinge(late), bound=bound(late.w)).solve().w)
