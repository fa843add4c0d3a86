"""What is printed is the problem that was written, and no other."""

import re

import cvxpy as cp
import numpy as np
import pytest

import margins as mg
from tests.support import blobs

X, y = blobs(20, 3)
KERNEL = mg.RBF(gamma=0.5)


def squeezed(shown):
    """The text on one line, with single spaces."""
    return " ".join(str(shown).split())


def test_a_notebook_shows_the_typeset_dual():
    """Jupyter prefers HTML to LaTeX, so any HTML would hide the typeset form."""
    dual = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).dual()
    assert not hasattr(dual, "_repr_html_")
    assert [" ".join(line.split()) for line in dual._repr_latex_().splitlines()] == [
        r"$$\begin{aligned}",
        r"\text{maximise} \quad & \sum_{i} \alpha_{i} - \tfrac{1}{2} "
        r"\Bigl\|\sum_{i} \alpha_{i} y_{i} x_{i}\Bigr\|^{2} \\",
        r"\text{subject to} \quad & \sum_{i} \alpha_{i} y_{i} = 0 && (\text{balance}) \\",
        r"& \alpha_{i} \ge 0 && (\text{nonnegative}{\_}\text{alpha}) \\",
        r"\text{where} \quad & i = 0 \dots 1",
        r"\end{aligned}$$",
    ]


def test_a_legend_in_latex_has_its_symbols_as_mathematics_and_its_words_as_text():
    f = mg.Function(KERNEL)
    primal = mg.minimize(f.norm_squared, near=f(X) <= 1, far=f(X[:8] + 1) >= 2)
    for latex in (primal.dual().latex(), mg.explain(primal).latex()):
        assert r"x_{2i}\ \text{is row}\ i\ \text{of}\ X_{2}" in latex
        assert r"\ \text{with}\ k = \text{RBF(gamma=0.5)}" in latex


def test_the_users_names_stay_text_in_a_legend():
    def cosine(A, B):
        return A @ B.T

    cosine.__name__ = cosine.__qualname__ = r"5%_$\input"
    f, g = mg.Function(mg.Custom(cosine)), mg.Function(name=r"5%_$\input")
    written = mg.minimize(f.norm_squared + g.norm_squared, fit=f(X) + g(X) >= y)
    learner = mg.SoftMargin(X, y, kernel=mg.Custom(cosine)).primal()
    for shown in (written, written.dual(), mg.explain(written), learner):
        assert r"5}{\%}{\_}{\$}{\backslash}\text{input" in shown.latex()
        assert r"\input" not in shown.latex()


def with_slack(shape=20, **attributes):
    f, slack = mg.Function(), cp.Variable(shape, name="slack", **attributes)
    margin = cp.multiply(y, f(X)) >= 1 - (slack if slack.ndim < 2 else slack[0, 1])
    return mg.minimize(f.norm_squared / 2 + cp.sum(slack), margin=margin)


@pytest.mark.parametrize(
    ("attributes", "text", "latex"),
    [
        ({"nonneg": True}, "slack ≥ 0", r"S \ge 0"),
        ({"pos": True}, "slack ≥ 0", r"S \ge 0"),
        ({"nonpos": True}, "slack ≤ 0", r"S \le 0"),
        ({"neg": True}, "slack ≤ 0", r"S \le 0"),
        ({"bounds": [0, 2]}, "slack ≥ 0, slack ≤ 2", r"S \ge 0, S \le 2"),
        ({"bounds": [None, cp.Parameter(name="u", value=2)]}, "slack ≤ u", r"S \le u"),
        ({"bounds": [np.eye(2), np.inf]}, "slack[I] ≥ c", r"S[I] \ge c"),
        ({"symmetric": True}, "slack is symmetric", r"S\ \text{is symmetric}"),
        ({"PSD": True}, "slack is symmetric, slack ⪰ 0", r"S\ \text{is symmetric}, S \succeq 0"),
        ({"NSD": True}, "slack is symmetric, −slack ⪰ 0", r"S\ \text{is symmetric}, -S \succeq 0"),
        ({"diag": True}, "slack is diagonal", r"S\ \text{is diagonal}"),
        pytest.param(
            {"sparsity": [(0, 1), (1, 1)]},
            "slack is 0 outside slack[I, I₂]",
            r"S\ \text{is 0 outside}\ S[I, I_{2}]",
            # CVXPY's compiler warns of its own use of .value.
            marks=pytest.mark.filterwarnings("ignore:Reading from a sparse CVXPY expression"),
        ),
    ],
)
def test_what_a_variable_declares_is_printed(attributes, text, latex):
    """Without it the printed problem is another one."""
    primal = with_slack((2, 2), **attributes)
    for shown in (primal, mg.explain(primal)):
        assert f"(margin) {text} (declared)" in squeezed(shown)
    line = latex.replace("S", r"\text{slack}")
    source = squeezed(re.sub(r", ?\\(quad| )", ", ", primal.latex()))
    assert rf"\\ & {line} && (\text{{declared}})" in source


@pytest.mark.parametrize(
    ("attribute", "word"),
    [("complex", "complex"), ("imag", "imaginary"), ("hermitian", "Hermitian")],
)
def test_a_complex_variable_says_so(attribute, word):
    f, Z = mg.Function(), cp.Variable((2, 2), name="Z", **{attribute: True})
    primal = mg.minimize(f.norm_squared + cp.norm1(Z - 2j), fit=f(X) >= 1)
    assert f"Z is {word} (declared)" in squeezed(primal)


def test_a_variable_that_declares_nothing_adds_no_line():
    assert "declared" not in str(with_slack())


def test_an_edit_prints_its_own_variables_and_functions_and_leaves_y_to_the_learner():
    primal, g = mg.SoftMargin(X, y).primal(), mg.Function(KERNEL, name="g")
    signs, room = np.repeat([1, -1], 10), cp.Variable(name="room", nonneg=True)
    text = squeezed(primal.plus(g.norm_squared + room + signs @ g(X)))
    assert "Σᵢ Cᵢ ξᵢ + ‖w_g‖² + room + s·g(X_g)" in text
    assert "room ≥ 0 (declared)" in text
    assert "g(x) = w_g·φ_g(x) + b_g with k = RBF(gamma=0.5)" in text


def test_each_declared_bound_has_its_term_in_the_lagrangian():
    f, slack = mg.Function(), cp.Variable(20, name="slack", nonneg=True)
    S, rho = cp.Variable((2, 2), name="S", PSD=True), cp.Variable(name="ρ", nonneg=True)
    margin = cp.multiply(y, f(X)) >= rho - slack
    objective = f.norm_squared / 2 + cp.sum(slack) + cp.trace(S) - 3 * rho
    text = squeezed(mg.explain(mg.minimize(objective, margin=margin)))
    assert "+ λ·(−slack) − β·(S) + μ·(−ρ)" in text
    assert "∂L/∂slack = 0 ⇒ αⱼ + λⱼ = 1 for each j" in text
    assert "∂L/∂ρ = 0 ⇒ Σᵢ αᵢ − μ = 3" in text


def test_a_variable_with_an_upper_bound_has_its_own_stationarity_condition():
    f, slack = mg.Function(), cp.Variable(20, name="slack", bounds=[0, 2])
    shift = cp.Variable(name="shift", nonpos=True)
    margin = cp.multiply(y, f(X)) >= 1 + shift - slack
    text = squeezed(
        mg.explain(mg.minimize(f.norm_squared + cp.sum(slack) - 3 * shift, margin=margin))
    )
    assert "+ λ·(1 + shift − slack − y∘(Xw + b)) + μ·(−slack) + ν·(slack − 2) + ρ·(shift)" in text
    assert "∂L/∂slack = 0 ⇒ λⱼ + μⱼ − νⱼ = 1 for each j" in text
    assert "∂L/∂shift = 0 ⇒ Σᵢ λᵢ + ρ = 3" in text


@pytest.mark.parametrize("attributes", [{"nonpos": True}, {"bounds": [None, 0]}])
def test_the_dual_keeps_the_equality_of_a_bounded_variable_and_that_of_b(attributes):
    def stated(scores, norm_squared):
        shift = cp.Variable(name="shift", **attributes)
        loss = cp.sum(cp.pos(1 + shift - cp.multiply(y, scores)))
        return norm_squared / 2 + loss - 3 * shift

    f, w, b = mg.Function(), cp.Variable(3), cp.Variable()
    dual = mg.minimize(stated(f(X), f.norm_squared)).dual()
    assert "Σᵢ yᵢ αᵢ = 0 (balance) Σᵢ αᵢ ≤ 3 (balance_shift)" in squeezed(dual)
    optimum = cp.Problem(cp.Minimize(stated(X @ w + b, cp.sum_squares(w)))).solve("CLARABEL")
    assert dual.cvxpy_problem.solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)


A, c = np.arange(9.0).reshape(3, 3), np.array([1.0, 2, 5])


@pytest.mark.parametrize(
    ("part", "text"),
    [
        (lambda w: cp.norm1(cp.reshape(w, (2, 3), "C") @ c), "‖reshape(w, 2 × 3, by rows) c‖₁"),
        (lambda w: cp.norm1(cp.reshape(w, (2, 3), "F") @ c), "‖reshape(w, 2 × 3, by columns) c‖₁"),
        (lambda w: cp.norm1(cp.vec(w, "C")[:2]), "‖vec(wᵀ)[:2]‖₁"),
        (lambda w: cp.norm1(cp.vec(w, "F")[:2]), "‖vec(w)[:2]‖₁"),
        (lambda w: cp.sigma_max(cp.hstack([w, -w])), "value(hstack(w, −w))"),
        (lambda w: cp.sigma_max(cp.vstack([w, -w])), "value(vstack(w, −w))"),
        (lambda w: cp.max(cp.hstack([w[0], np.ones(3)])), "max(hstack(w[0], 𝟏₃))"),
        (lambda w: cp.max(cp.sum(w, axis=-1)), "max(Σⱼ w)"),
        (lambda w: cp.max(cp.sum(w, axis=0) / 6), "max(0.166667 Σᵢ w)"),
        (lambda w: cp.max(cp.sum_squares(w, axis=0)), "max(‖w[:, j]‖²)"),
        (lambda w: cp.norm1(cp.diag(w[:2], 1)), "‖diag(w[:2], 1)‖₁"),
        (lambda w: -cp.geo_mean(w[:, 0], [1, 1, 2]), "geometric mean(w[:, 0], c)"),
        (lambda w: cp.norm1(w[..., 0]), "‖w[…, 0]‖₁"),
        (lambda w: cp.norm1(w[[0, 0, 0, 0]]), "I = (0, 0, 0, 0)"),
        (lambda w: cp.norm1(A @ (w[:, 0] / c)), "‖M (w[:, 0] / c)‖₁"),
        (lambda w: cp.norm1(A @ w[:, 0] / c), "‖M w[:, 0] / c‖₁"),
        (lambda w: cp.norm1(w[:, 0] - cp.Variable(3, name="c") - c), "‖w[:, 0] − c − c₂‖₁"),
        (lambda w: cp.abs(cp.Variable() - cp.Variable(name="t")), "|t₂ − t|"),
        (lambda w: cp.norm1(w - cp.Parameter(name="w", value=2)), "w′ = 2"),
        (lambda w: cp.SOC(w[0], w[1:], axis=0), "‖w[1:][:, j]‖ ≤ w[0]"),
        (lambda w: cp.SOC(w[0], w[1:], axis=1), "‖w[1:][i, :]‖ ≤ w[0]"),
        (lambda w: cp.PowCone3D(w[0], w[1], w[2], 0.3), "∈ the power cone of 0.3"),
    ],
)
def test_what_tells_two_expressions_apart_is_printed(part, text):
    f = mg.Function(outputs=2)
    primal = mg.minimize(f.norm_squared, fit=f(X) <= 1)
    part = part(f.w)
    edited = primal.subject_to(own=part) if isinstance(part, cp.Constraint) else primal.plus(part)
    assert text in squeezed(edited)


def test_the_legend_has_sizes_values_and_the_rows_of_each_call():
    f, slack = mg.Function(outputs=3), cp.Variable(3, name="slack")
    limit = cp.Parameter(name="limit", value=0.25)
    primal = mg.minimize(cp.sum(f(X)) + cp.sum(slack), late=f(X[12:])[0] <= limit + slack)
    assert (
        "where f(x) = w·x + b for each of 3 outputs, slack has 3 entries, limit = 0.25, "
        "X has 20 rows, I = (12, 13, …, 19), X₂ = X[I]"
    ) in squeezed(primal)


def survival(events):
    """One hinge runs over all rows, the other over the events only."""
    f = mg.Function(KERNEL)
    scores = f(X)
    loss = cp.sum(cp.pos(y - scores)) + cp.sum(cp.pos(scores[events] - 1))
    return mg.minimize(f.norm_squared / 2 + loss)


@pytest.mark.parametrize(
    ("events", "rows"),
    [
        (np.arange(10, 20), "(10, 11, …, 19)"),
        (np.arange(20) % 3 == 0, "(0, 3, 6, 9, 12, 15, 18)"),
        (np.arange(19, 5, -1), "(19, 18, 17, 16, 15, 14, …) with 14 entries"),
    ],
)
def test_the_printed_dual_tells_sets_of_rows_apart(events, rows):
    text = squeezed(survival(events).dual())
    assert text.startswith("maximise Σᵢ yᵢ αᵢ − Σᵢ βᵢ − ½‖Σᵢ αᵢ φ(xᵢ) − Σᵢ βᵢ φ(xᵢ′)‖² subject to")
    assert f"I = {rows}, xᵢ′ is row Iᵢ of X" in text


def test_the_leading_rows_are_not_taken_for_all_of_them():
    text = squeezed(survival(np.arange(10)).dual())
    assert "½‖Σᵢ αᵢ φ(xᵢ) − Σᵢ βᵢ φ(xᵢ′)‖²" in text
    assert "β has the 10 multipliers of hinge_2, X has 20 rows, xᵢ′ is row i of X" in text


def test_a_dual_names_the_rows_of_each_pair():
    f = mg.Function(KERNEL, intercept=False)
    lead = f(X)[1:9] - f(X)[12:]
    text = squeezed(mg.minimize(f.norm_squared / 2, order=lead >= 1).dual())
    assert text.startswith("maximise Σᵢ αᵢ − ½‖Σᵢ αᵢ (φ(xᵢ′) − φ(xᵢ′′))‖²")
    assert (
        "I = (1, 2, …, 8), xᵢ′ is row Iᵢ of X, I₂ = (12, 13, …, 19), xᵢ′′ is row I₂ᵢ of X" in text
    )


def test_two_sums_of_rows_have_a_symbol_each():
    f, costs = mg.Function(KERNEL, intercept=False), np.arange(1.0, 21)
    sums = {"plain": cp.sum(f(X)) >= 1, "weighted": costs @ f(X) >= 2}
    text = squeezed(mg.minimize(f.norm_squared / 2, top=f(X) <= 9, **sums).dual())
    assert "− ½‖−Σᵢ αᵢ φ(xᵢ) + β a + γ a′‖²" in text
    assert "a = Σᵢ φ(xᵢ), a′ = Σᵢ cᵢ φ(xᵢ), c = (1, 2, 3, …)" in text


def test_a_dual_names_the_rows_of_a_second_function_and_the_entries_of_w():
    f, g = mg.Function(), mg.Function(KERNEL, name="g")
    margin = f(X) + g(X[:, :1]) >= 1
    primal = mg.minimize(f.norm_squared + g.norm_squared, margin=margin, sign=f.w[1:] >= 0)
    text = squeezed(primal.dual())
    assert "¼‖Σᵢ αᵢ xᵢ + Σᵢ βᵢ eᵢ‖² − ¼‖Σᵢ αᵢ φ_g(xᵢ′)‖²" in text
    assert (
        "X_g has 20 rows, I = (1, 2), eᵢ picks one entry of w, at Iᵢ, xᵢ′ is row i of X_g" in text
    )


def test_each_output_keeps_its_own_penalty_in_the_dual():
    """By hand: the least of k‖w‖² − w·v is −‖v‖²/4k."""
    f = mg.Function(outputs=2, intercept=False)
    margin = f(X)[:, 1] >= 1
    penalty = cp.sum(cp.multiply(np.tile([1, 5], (3, 1)), cp.square(f.w)))
    text = squeezed(mg.minimize(penalty, margin=margin).dual())
    assert text.startswith("maximise Σᵢ αᵢ − Σⱼ cⱼ ‖(Σᵢ αᵢ aᵢ)[:, j]‖²")
    assert "aᵢ is xᵢ in column 1 of w, c = (0.25, 0.05)" in text


def test_a_dual_power_cone_has_its_exponents():
    f = mg.Function()
    primal = mg.minimize(cp.sum(f(X)), cone=cp.PowCone3D(f.w[0], f.w[1], f.w[2], 0.3))
    assert "∈ the dual power cone of (0.3, 0.7)" in squeezed(primal.dual())
