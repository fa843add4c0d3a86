"""The duals of smooth losses and of penalties on norms are the papers', with named parameters."""

import re

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import margins as mg
from tests.formulation.drawn import Plain, by_clarabel, kernel_named
from tests.formulation.test_derived_dual import formulas
from tests.formulation.test_printing import squeezed
from tests.support import blobs

X, y = blobs(12, 3)
CHOSEN, COUNTS = np.eye(3)[np.arange(12) % 3], np.arange(12.0) % 4
pytestmark = pytest.mark.filterwarnings("ignore:.*(not DPP|may be inaccurate)")  # in references
C, R, EPSILON = (
    cp.Parameter(name=name, nonneg=True, value=value)
    for name, value in (("C", 3.0), ("R", 0.7), ("ε", 0.1))
)
SQUARE, EACH = (f"Σᵢⱼ yᵢ αᵢ yⱼ αⱼ {kernel}(xᵢ, xⱼ)" for kernel in ("k", "kₖ"))
BALANCE, BOX = "Σᵢ yᵢ αᵢ = 0", "0 ≤ αᵢ ≤ 1"


def margins(f):
    return cp.multiply(y, f(X))


def hinge(f):
    return cp.sum(cp.pos(1 - margins(f)))


def logistic(f):
    return cp.sum(cp.logistic(-margins(f)))


def softmax(f):
    loss = cp.sum(cp.log_sum_exp(f(X), axis=1)) - cp.sum(cp.multiply(CHOSEN, f(X)))
    return f.norm_squared / 2 + C * loss, {}


def discrimination(f):
    slack = cp.Variable(12, nonneg=True)
    return cp.sum(cp.inv_pos(margins(f) + slack)) + C * cp.sum(slack), {"ball": f.norm <= 1}


# For each problem: its kernels, its statement, and its dual as derived by hand.
DUALS = {
    "logistic": (
        "rbf",
        lambda f: (f.norm_squared / 2 + C * logistic(f), {}),
        [f"−C Σᵢ [pᵢ log pᵢ + (1 − pᵢ) log(1 − pᵢ)] − ½ {SQUARE}", BALANCE, "0 ≤ αᵢ ≤ C"],
    ),
    "softmax": (
        "rbf",
        softmax,
        [
            "−C Σᵢₗ pᵢₗ log pᵢₗ − ½ Σᵢⱼₗ αᵢₗ αⱼₗ k(xᵢ, xⱼ)",
            "Σₗ αⱼₗ = 0 for each j",
            "αᵢₗ ≥ −C Mᵢₗ",
        ],
    ),
    "poisson": (
        "linear",
        lambda f: (f.norm_squared / 2 + cp.sum(cp.exp(f(X))) - COUNTS @ f(X), {}),
        ["−Σᵢ [pᵢ log pᵢ − pᵢ] − ½‖Σᵢ αᵢ xᵢ‖²", "Σᵢ αᵢ = 0", "αᵢ ≥ −cᵢ"],
    ),
    "power": (
        "rbf",
        lambda f: (f.norm_squared / 2 + cp.sum(cp.pos(1 - margins(f)) ** 1.5), {}),
        [f"Σᵢ αᵢ − 0.148148 Σᵢ αᵢ^{{3}} − ½ {SQUARE}", BALANCE, "αᵢ ≥ 0"],
    ),
    "discrimination": (
        "linear",
        discrimination,
        ["2 Σᵢ √αᵢ − ‖Σᵢ yᵢ αᵢ xᵢ‖", BALANCE, "0 ≤ αᵢ ≤ C"],
    ),
    "no penalty": (
        "linear",
        lambda f: (logistic(f) + cp.sum(cp.exp(margins(f))), {}),
        None,
    ),
    "other cones": (
        "linear",
        lambda f: (f.norm_squared + logistic(f), {"near": cp.norm(f.w - 1) <= 1}),
        None,
    ),
    "ball": (
        "rbf",
        lambda f: (hinge(f), {"ball": f.norm_squared <= R**2}),
        [f"Σᵢ αᵢ − R √({SQUARE})", BALANCE, BOX],
    ),
    "unsquared": (
        "rbf",
        lambda f: (hinge(f) + R * f.norm, {}),
        ["Σᵢ αᵢ", BALANCE, f"√({SQUARE}) ≤ R", BOX],
    ),
    "multiple kernels": (
        "linear+rbf",
        lambda f: (hinge(f) + cp.square(cp.sum(f.norms)) / 2, {}),
        [f"Σᵢ αᵢ − ½ maxₖ {EACH}", BALANCE, BOX],
    ),
    "p-norm": (
        "linear+rbf",
        lambda f: (hinge(f) + cp.square(cp.pnorm(f.norms, 4 / 3)) / 2, {}),
        ["Σᵢ αᵢ − ½‖σ‖_{4}²", BALANCE, BOX],
    ),
    "weighted sum": (
        "linear+rbf",
        lambda f: (hinge(f) + np.array([2, 0.5]) @ f.norms, {}),
        ["Σᵢ αᵢ", BALANCE, f"√({EACH}) ≤ cₖ for each k", BOX],
    ),
    "budget": (
        "linear+rbf",
        lambda f: (hinge(f), {"budget": cp.sum(f.norms) <= R}),
        [f"Σᵢ αᵢ − R maxₖ √({EACH})", BALANCE, BOX],
    ),
    "bound on each": (
        "linear+rbf",
        lambda f: (hinge(f), {"each": f.norms <= R * np.array([0.2, 0.5])}),
        [f"Σᵢ αᵢ − R Σₖ cₖ √({EACH})", BALANCE, BOX],
    ),
    "elastic net": (
        "linear+rbf",
        lambda f: (hinge(f) + C * f.norm_squared + R * cp.sum(f.norms), {}),
        [f"Σᵢ αᵢ − Σₖ max(√({EACH}) − R, 0)² / (4 C)", BALANCE, BOX],
    ),
    "any other": (
        "linear+rbf",
        lambda f: (hinge(f) + cp.exp(f.norm), {"each": f.norms <= 0.4}),
        ["Σᵢ αᵢ − Ω*(σ)", BALANCE, BOX],
    ),
}


def stated(name):
    kernel, state, _ = DUALS[name]
    several = name == "softmax"
    objective, constraints = state(
        mg.Function(kernel_named(kernel), not several, several * 3 or None)
    )
    return mg.minimize(objective, **constraints)


@pytest.mark.parametrize("name", [name for name in DUALS if DUALS[name][2]])
def test_the_dual_is_printed_as_a_paper_has_it(name):
    primal = stated(name)
    dual = primal.dual()
    assert formulas(dual) == DUALS[name][2]
    for latex in (primal.latex(), dual.latex(), mg.explain(dual).latex()):
        assert latex.isascii()
        assert not re.search(r"([_^])\{[^{}]*\}\1|var\d", latex)


@pytest.mark.parametrize("name", DUALS)
def test_the_dual_has_the_optimum_and_its_answer_is_in_its_own_variables(name):
    kernel, state, _ = DUALS[name]
    several = name == "softmax"
    objective, constraints = state(Plain(kernel, X, not several, several * 3 or None))
    _, optimum = by_clarabel(cp.Problem(cp.Minimize(objective), [*constraints.values()]))
    dual = stated(name).dual()
    solution = dual.solve(tol=1e-8)
    assert solution.objective == pytest.approx(optimum, rel=3e-6)
    assert by_clarabel(dual.cvxpy_problem)[1] == pytest.approx(optimum, rel=3e-6)
    for line, constraint in dual.constraints.items():
        unique = line == "norm_bound" or "hinge" not in dual.variables  # a hinge may leave b free
        if unique and not isinstance(constraint, cp.SOC):
            assert_allclose(solution.multipliers[line], constraint.dual_value, atol=2e-3)
    for block, variable in dual.variables.items():
        variable.value = solution.values[block]
    assert dual.objective.value == pytest.approx(optimum, rel=3e-6)
    assert all(np.max(constraint.violation()) < 1e-6 for constraint in dual.constraints.values())


@pytest.mark.parametrize("name", ["logistic", "ball", "multiple kernels", "elastic net"])
def test_compare_accepts_the_answers_of_two_solvers(name):
    primal = stated(name)
    assert mg.compare(primal.solve(solver="CLARABEL"), primal.dual().solve())


def test_the_legend_defines_each_new_symbol():
    assert "C = 3, pᵢ = αᵢ/C" in squeezed(stated("logistic").dual())
    assert "pᵢₗ = αᵢₗ/C + Mᵢₗ" in squeezed(stated("softmax").dual())
    assert "c = (0.2, 0.5)" in squeezed(stated("bound on each").dual())
    assert (
        f"σₖ = √({EACH}), Ω*(σ) is the maximum of Σₖ σₖ ‖wₖ‖ − exp(‖w‖) subject to "
        "(‖w₁‖, ‖w₂‖) ≤ 0.4"
    ) in squeezed(stated("any other").dual())
    assert (
        "½(Σₖ ‖wₖ‖)² where f(x) = Σₖ wₖ·φₖ(x) + b with k₁ = Linear(), k₂ = RBF(gamma=0.7)"
    ) in squeezed(stated("multiple kernels"))


def test_latex_has_the_roots_and_the_logarithms():
    assert (
        r"R \sqrt{\sum_{ij} y_{i} \alpha_{i} y_{j} \alpha_{j} k(x_{i}, x_{j})}"
        in stated("ball").dual().latex()
    )
    assert r"2 \sum_{i} \sqrt{\alpha_{i}}" in stated("discrimination").dual().latex()
    assert r"p_{il} \log p_{il}" in stated("softmax").dual().latex()


def test_a_penalty_that_ties_two_functions_has_one_conjugate():
    def state(f, g):
        return cp.sum(cp.pos(1 - margins(f) - margins(g))) + cp.square(f.norm + 2 * g.norm)

    _, optimum = by_clarabel(cp.Problem(cp.Minimize(state(Plain("linear", X), Plain("rbf", X)))))
    dual = mg.minimize(state(mg.Function(), mg.Function(kernel_named("rbf"), name="g"))).dual()
    assert formulas(dual)[0] == "Σᵢ αᵢ − Ω*(σ, σ′)"
    assert by_clarabel(dual.cvxpy_problem)[1] == pytest.approx(optimum, rel=3e-6)


def test_explain_goes_through_the_conjugates():
    f = mg.Function()
    text = squeezed(mg.explain(mg.minimize(2 * logistic(f), ball=f.norm <= R)))
    steps = [
        "L = 2 Σ log(1 + exp(u)) + α·(−y∘(Xw + b) − u)",
        "w = θ Σᵢ yᵢ αᵢ xᵢ",
        "∂L/∂u = 0 ⇒ αᵢ = 2 ℓ′(uᵢ)",
        "ℓ(u) = log(1 + exp(u))",
        "ℓ*(p) = p log p + (1 − p) log(1 − p)",
        "−Ω*(σ)",
        "− R ‖Σᵢ yᵢ αᵢ xᵢ‖",
    ]
    places = [text.index(step) for step in steps]
    assert places == sorted(places)


def tube(f, width):
    return f.norm_squared / 2 + cp.sum(cp.pos(cp.abs(1000 * X[:, 0] - f(X)) - width))


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (lambda f: f.norm_squared / 2 + C * hinge(f), "0 ≤ αᵢ ≤ C "),
        (lambda f: f.norm_squared / 2 + hinge(f) / C, "0 ≤ αᵢ ≤ 1 / C "),
        (lambda f: C * f.norm_squared + hinge(f), "Σᵢ αᵢ − ‖Σᵢ yᵢ αᵢ xᵢ‖² / (4 C) "),
        (lambda f: (1 + C) * f.norm_squared + hinge(f), "‖² / (2 (2 + 2 C)) "),
        (lambda f: f.norm_squared + C * cp.sum(cp.huber(y - f(X), R)), "−2 C R ≤ αᵢ ≤ 2 C R "),
        (lambda f: tube(f, EPSILON), "Σᵢ yᵢ αᵢ − Σᵢ yᵢ αᵢ* − ε Σᵢ αᵢ − ε Σᵢ αᵢ* − "),
    ],
)
def test_a_named_parameter_stays_a_symbol(objective, expected):
    assert expected in squeezed(mg.minimize(objective(mg.Function())).dual())


@pytest.mark.parametrize(
    "objective",
    [
        lambda f: f.norm_squared + cp.minimum(C, 1000) * hinge(f),
        lambda f: f.norm_squared + cp.sqrt(C) * hinge(f) + C * f.norm,
        lambda f: f.norm_squared + cp.sum(cp.pos(1 - margins(f) - C * f(X)[::-1])),
        lambda f: tube(f, cp.Parameter(name="C", value=0.1)),  # no tube, if it is negative
    ],
)
def test_a_parameter_is_a_number_where_the_symbol_would_be_wrong_at_other_values(objective):
    assert not re.search(r"\bC\b", str(mg.minimize(objective(mg.Function())).dual()))


def test_a_dual_keeps_the_values_it_was_derived_with_and_leaves_the_parameters_alone():
    f, cost = mg.Function(), cp.Parameter(name="cost", nonneg=True, value=2)
    dual = mg.minimize(f.norm_squared / 2 + cost * hinge(f)).dual()
    cost.value = 5
    assert (
        "0 ≤ αᵢ ≤ cost (hinge_box) where α has the 12 multipliers of hinge, cost = 2"
        in squeezed(dual)
    )
    assert cost.value == 5
