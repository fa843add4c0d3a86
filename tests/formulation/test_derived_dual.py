"""The derived dual is the one in the textbooks, in its formulas and in its optimum."""

import re

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import margins as mg
from tests.formulation.drawn import ON_ERRORS, ON_MARGINS, by_clarabel
from tests.support import LEARNERS, blobs, large_route

X, y = blobs(20, 3)
t, ONES = X[:, 0] + X[:, 1] ** 2, np.ones(20)


def written(loss):
    f = mg.Function(mg.RBF(gamma=0.5))
    values = cp.multiply(y, f(X)) if loss in ON_MARGINS else t - f(X)
    value, constraints = loss(values, 2 * ONES, 0.25)
    return mg.minimize(f.norm_squared / 2 + value, **constraints)


def formulas(formulation):
    lines = str(formulation).split("\nwhere")[0].splitlines()
    return [re.sub(r"\s{3,}\(\w+\)$", "", line[12:]) for line in lines]


HINGE = ["Σᵢ αᵢ − ½ Σᵢⱼ yᵢ αᵢ yⱼ αⱼ k(xᵢ, xⱼ)", "Σᵢ yᵢ αᵢ = 0", "0 ≤ αᵢ ≤ 2"]
SQUARED = ["Σᵢ αᵢ − 0.125 Σᵢ αᵢ² − ½ Σᵢⱼ yᵢ αᵢ yⱼ αⱼ k(xᵢ, xⱼ)", "Σᵢ yᵢ αᵢ = 0", "αᵢ ≥ 0"]
FIT, HUBER = (f"Σᵢ yᵢ αᵢ{d} − ½ Σᵢⱼ αᵢ αⱼ k(xᵢ, xⱼ)" for d in ("", " − 0.125 Σᵢ αᵢ²"))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        *((ON_MARGINS[k], HINGE) for k in (0, 1, 2, 3, 11, 14)),
        *((ON_MARGINS[k], SQUARED) for k in (5, 6, 12)),
        (ON_ERRORS[0], [FIT, "Σᵢ αᵢ = 0", "−2 ≤ αᵢ ≤ 2"]),
        (ON_ERRORS[4], [FIT, "Σᵢ αᵢ = 0", "−1.5 ≤ αᵢ ≤ 0.5"]),
        (ON_ERRORS[6], [HUBER, "Σᵢ αᵢ = 0", "−1 ≤ αᵢ ≤ 1"]),
    ],
)
def test_each_spelling_has_the_textbooks_dual(loss, expected):
    dual = written(loss).dual()
    assert formulas(dual) == expected
    assert [variable.size for variable in dual.variables.values()] == [20]


@pytest.mark.parametrize("loss", [*ON_MARGINS[:8], *ON_MARGINS[9:], *ON_ERRORS])
def test_no_equality_is_left_for_each_row_and_no_name_of_cvxpys(loss):
    primal = written(loss)
    dual, explanation = primal.dual(), mg.explain(primal)
    assert sum(c.size for name, c in dual.constraints.items() if "balance" in name) <= 2
    for text in (str(primal), str(dual), str(explanation), dual.latex(), explanation.latex()):
        assert not re.search(r"var\d|param\d|(?i:symbolic|promote|expression)|[\ue000\ue001]", text)


def test_the_rows_of_a_second_call_have_a_symbol_of_their_own():
    f, costs = mg.Function(mg.RBF(gamma=0.5), intercept=False), np.arange(1.0, 21)
    dual = mg.minimize(f.norm_squared / 2 + costs @ f(X) ** 2, far=f(X[:8] + 1) >= 1).dual()
    assert formulas(dual)[0] == "Σᵢ βᵢ − Σᵢ c₂ᵢ αᵢ² − ½‖−Σᵢ αᵢ φ(xᵢ) + Σᵢ βᵢ φ(x₂ᵢ)‖²"
    assert "x₂ᵢ is row i of X₂" in str(dual)
    assert list(dual.variables) == ["squares", "far"]


def test_brackets_keep_a_formula_to_one_meaning_and_latex_valid():
    f, g = mg.Function(), mg.Function(name="g")
    primal = mg.minimize(
        f.norm_squared**2 + cp.sum(g(X)), mixed=X.T @ cp.multiply(y, f(X)) >= g(X[:3])
    )
    assert formulas(primal) == ["(‖w‖²)² + Σ g(X_g)", "M (y∘f(X)) ≥ g(X₂_g)"]
    assert not re.search(r"([_^])\{[^{}]*\}\1", primal.latex())


def test_a_tiny_dual_has_its_numbers_and_its_answer():
    f = mg.Function()
    scores = f([[0, 0], [2, 2], [3, 1]])
    primal = mg.minimize(f.norm_squared / 2, margin=cp.multiply([-1, 1, 1], scores) >= 1)
    dual = primal.dual()
    assert formulas(dual)[:2] == ["α₀ + α₁ + α₂ − 4 α₁² − 8 α₁α₂ − 5 α₂²", "−α₀ + α₁ + α₂ = 0"]
    assert_allclose(dual.solve().values["margin"], [0.25, 0.25, 0], atol=1e-9)
    assert mg.compare(primal.solve(), dual.solve())


def test_explain_goes_from_the_lagrangian_to_the_box():
    text = str(mg.explain(written(ON_MARGINS[0])))
    steps = ["+ α·(1 − y∘(φ(X)w + b) − t)", "w = Σᵢ yᵢ αᵢ φ(xᵢ)", "αⱼ + λⱼ = 2", "0 ≤ αᵢ ≤ 2"]
    places = [text.index(step) for step in [*steps, "maximise"]]
    assert places == sorted(places)


@pytest.mark.parametrize("name", LEARNERS)
def test_each_shortcut_has_the_optimum_of_the_dual_derived_from_its_primal(name):
    problem = LEARNERS[name]
    shortcut = problem.solve(route=large_route(problem))
    derived = problem.primal().dual()
    assert by_clarabel(derived.cvxpy_problem)[1] == pytest.approx(shortcut.objective, rel=2e-6)
    assert mg.compare(shortcut, derived.solve())


@pytest.mark.parametrize(
    "edit",
    [
        lambda w: cp.norm(w - np.array([1, 2, 3])) <= 1,
        lambda w: cp.sum(cp.exp(w)) <= 3,
        lambda w: cp.pnorm(w, 3) <= 0.3,
        lambda w: cp.lambda_max(cp.diag(w)) <= 0.1,
    ],
)
def test_a_conic_dual_has_the_primals_optimum(edit):
    primal = mg.SoftMargin(X, y).primal()
    edited = primal.subject_to(bound=edit(primal.variables["w"]))
    w, b = cp.Variable(3), cp.Variable()
    value = cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    optimum = cp.Problem(cp.Minimize(value), [edit(w)]).solve("CLARABEL")
    assert edited.dual().cvxpy_problem.solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)
    assert "cone" in str(edited.dual())


def test_each_entry_of_a_cone_has_its_own_symbol():
    """By hand: (−yᵢf(xᵢ), 1, tᵢ) lies in the cone, and L = ½‖w‖² + Σt − Σ(−αyf + α′ + α′′t)."""
    f, top = mg.Function(mg.RBF(gamma=0.5)), cp.Variable(20, name="t")
    cone = cp.ExpCone(-cp.multiply(y, f(X)), ONES, top)
    dual = mg.minimize(f.norm_squared / 2 + cp.sum(top), cone=cone).dual()
    assert formulas(dual) == [
        "−Σᵢ αᵢ′ − ½ Σᵢⱼ yᵢ αᵢ yⱼ αⱼ k(xᵢ, xⱼ)",
        "−Σᵢ yᵢ αᵢ = 0",
        "αⱼ′′ = 1 for each j",
        "(αᵢ, αᵢ′, αᵢ′′) ∈ the dual exponential cone",
    ]
    assert r"= 1\ \text{for each}\ j" in dual.latex()


def test_a_semidefinite_cone_keeps_its_own_multipliers():
    """The nuclear norm of a 3 × 2 matrix takes a symmetric 5 × 5 one, which has 15 entries."""
    f = mg.Function(outputs=2)
    dual = mg.minimize(cp.sum_squares(f(X) - X[:, :2]) + cp.normNuc(f.w)).dual()
    assert {name: z.size for name, z in dual.variables.items()} == {"squares": 40, "norm": 15}


def test_a_dual_says_where_x_is_measured_from_if_that_matters():
    f, g, far = mg.Function(), mg.Function(), X + np.array([0, 1000, 0])
    free, held = (h.norm_squared + cp.sum(cp.abs(t - h(far))) for h in (f, g))
    assert "measured from" not in str(mg.minimize(free).dual())
    assert "x is measured from the point m = (0, " in str(mg.minimize(held + g.b**2).dual())


@pytest.mark.parametrize(
    ("term", "text"),
    [
        (lambda w: cp.normNuc(w), "sum of singular values(w)"),
        (lambda w: cp.sum(cp.norm(w, axis=1)), "Σ ‖w[i, :]‖"),
        (lambda w: cp.max(cp.norm1(w, axis=0)), "max(‖w[:, j]‖₁)"),
        (lambda w: cp.sum(cp.log_sum_exp(w, axis=1)), "Σ log(Σⱼ exp(w))"),
        (lambda w: -cp.sum(cp.log1p(w)), "−Σ log(1 + w)"),
        (lambda w: cp.norm1(w @ np.full(2, 3)), "‖3 w 𝟏‖₁"),
    ],
)
def test_a_term_prints_as_mathematics(term, text):
    f = mg.Function(outputs=2)
    fit = f(X) <= 1
    assert formulas(mg.minimize(term(f.w), fit=fit))[0] == text


def test_a_users_name_stays_text_in_latex():
    f, own = mg.Function(), cp.Variable(name="50%_of {it}")
    primal = mg.minimize(f.norm_squared + own, **{"a&b": cp.abs(f(X) - t) <= own})
    for text in (primal.latex(), primal.dual().latex(), mg.explain(primal).latex()):
        assert r"\text{a}{\&}\text{b}" in text
        assert "50%" not in text


def test_a_slack_that_all_rows_share_leaves_an_inequality_whose_price_is_that_slack():
    f, shared = mg.Function(), cp.Variable(name="s")
    margin = cp.multiply(y, f(X)) >= 1 - shared
    primal = mg.minimize(f.norm_squared / 2 + 0.3 * shared, margin=margin, sign=shared >= 0)
    dual = primal.dual()
    assert formulas(dual)[1:] == ["Σᵢ yᵢ αᵢ = 0", "Σᵢ αᵢ ≤ 0.3", "αᵢ ≥ 0"]
    assert list(dual.variables) == ["margin"]
    by_clarabel(dual.cvxpy_problem)
    price = dual.constraints["balance_s"].dual_value
    assert_allclose(primal.solve().values["s"], price, rtol=1e-5)
    assert_allclose(dual.solve().multipliers["balance_s"], price, rtol=1e-5)


def test_a_budget_caps_every_alpha_by_its_price():
    f = mg.Function(mg.RBF(gamma=0.5))
    budget = cp.sum(cp.pos(1 - cp.multiply(y, f(X)))) <= 3
    assert formulas(mg.minimize(f.norm_squared / 2, budget=budget).dual()) == [
        "Σᵢ αᵢ − 3 α′ − ½ Σᵢⱼ yᵢ αᵢ yⱼ αⱼ k(xᵢ, xⱼ)",
        "Σᵢ yᵢ αᵢ = 0",
        "αⱼ − α′ ≤ 0 for each j",
        "αᵢ ≥ 0,  α′ ≥ 0",
    ]
