"""The worked solution, in text, LaTeX and HTML."""

import shutil
import subprocess

import pandas as pd
import pytest

import margins as mg
from margins import textbook
from tests.support import EXAMPLES, LEARNERS, blobs, example_problem

THREE = mg.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
XOR = mg.HardMargin(
    [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1], kernel=mg.Polynomial(2, coef0=1)
)
HOSTILE = mg.SoftMargin(
    pd.DataFrame({"50% of $x_1$ & #2": [0, 1, 3], "<script>\\input{a}": [1, 0, 2]}),
    ["}~^ é", "}~^ é", "<b>\\end{document}"],
)


def test_each_step_has_the_problems_own_numbers():
    text = str(mg.explain(THREE))
    for part in ("primal", "Lagrangian", "Gram matrix", "dual", "KKT", "(1/2, 1/2)", "1/4", "25"):
        assert part in text


ROWS, SIGNS = [[1], [2], [4], [5]], [-1, -1, 1, 1]
HINGE, SLACK = "− Σᵢ αᵢ [yᵢ (w·xᵢ + b) − 1 + ξᵢ]", "− Σᵢ μᵢ ξᵢ"
TUBE = ["− Σᵢ αᵢ [ε + ξᵢ − yᵢ + (w·xᵢ + b)]", "− Σᵢ αᵢ* [ε + ξᵢ + yᵢ − (w·xᵢ + b)]", SLACK]
SIGNED = {"w": "w = Σᵢ αᵢ yᵢ xᵢ", "b": "Σᵢ αᵢ yᵢ = 0"}
CAPPED = {"ξᵢ": "αᵢ + μᵢ = Cᵢ"}
TWO_SIDED = {"w": "w = Σᵢ (αᵢ − αᵢ*) xᵢ", "b": "Σᵢ (αᵢ − αᵢ*) = 0", "ξᵢ": "αᵢ + αᵢ* + μᵢ = Cᵢ"}


@pytest.mark.parametrize(
    ("problem", "terms", "conditions"),
    [
        (
            mg.HardMargin(ROWS, SIGNS, kernel=mg.RBF(gamma=1), fit_intercept=False),
            ["½‖w‖²", "− Σᵢ αᵢ [yᵢ (w·φ(xᵢ)) − 1]"],
            {"w": "w = Σᵢ αᵢ yᵢ φ(xᵢ)"},
        ),
        (mg.SoftMargin(ROWS, SIGNS), ["½‖w‖² + Σᵢ Cᵢ ξᵢ", HINGE, SLACK], SIGNED | CAPPED),
        (
            mg.SoftMargin(ROWS, SIGNS, loss="squared_hinge", penalty="l1"),
            ["‖w‖₁ + Σᵢ Cᵢ ξᵢ²", HINGE],
            SIGNED | {"w": "‖Σᵢ αᵢ yᵢ xᵢ‖∞ ≤ 1", "ξᵢ": "αᵢ = 2 Cᵢ ξᵢ"},
        ),
        (
            mg.NuMargin(ROWS, SIGNS),
            ["½‖w‖² − νρ + Σᵢ Cᵢ ξᵢ", "− Σᵢ αᵢ [yᵢ (w·xᵢ + b) − ρ + ξᵢ]", SLACK, "− δ ρ"],
            SIGNED | CAPPED | {"ρ": "Σᵢ αᵢ ≥ ν"},
        ),
        (mg.Regression(ROWS, SIGNS), ["½‖w‖² + Σᵢ Cᵢ ξᵢ", *TUBE], TWO_SIDED),
        (
            mg.NuRegression(ROWS, SIGNS),
            ["½‖w‖² + Σᵢ Cᵢ (νε + ξᵢ)", *TUBE, "− δ ε"],
            TWO_SIDED | {"ε": "Σᵢ (αᵢ + αᵢ*) ≤ ν Σᵢ Cᵢ"},
        ),
        (
            mg.OneClass(ROWS, kernel=mg.Linear()),
            ["½‖w‖² + b + Σᵢ Cᵢ ξᵢ", "− Σᵢ αᵢ [w·xᵢ + b + ξᵢ]", SLACK],
            {"w": "w = Σᵢ αᵢ xᵢ", "b": "Σᵢ αᵢ = 1"} | CAPPED,
        ),
        (
            mg.EnclosingBall(ROWS, kernel=mg.Linear()),
            ["¼‖w‖² + b + Σᵢ Cᵢ ξᵢ", "− Σᵢ αᵢ [w·xᵢ + b − k(xᵢ, xᵢ) + ξᵢ]", SLACK],
            {"w": "w = 2 Σᵢ αᵢ xᵢ", "b": "Σᵢ αᵢ = 1"} | CAPPED,
        ),
    ],
)
def test_each_learner_has_the_lagrangian_derived_by_hand(problem, terms, conditions):
    text = str(mg.explain(problem))
    assert "\n\n    L =  " + "\n         ".join(terms) + "\n\n" in text
    lines = [f"    ∂L/∂{x} = 0  ⇒  {condition}" for x, condition in conditions.items()]
    assert "\n\n" + "\n".join(lines) + "\n\n" in text


def test_a_small_polynomial_is_written_out():
    assert "f(x) = −x₁x₂" in str(mg.explain(XOR))


def test_a_large_problem_is_summarised():
    assert len(str(mg.explain(mg.SoftMargin(*blobs(3000, 40)))).splitlines()) < 120


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_is_explained_and_displayed(name):
    problem = LEARNERS[name]
    solution = problem.solve()
    explanation = mg.explain(problem, solution)
    assert f"{abs(solution.objective):.6g}" in str(explanation)
    for shown in (solution, mg.compare(solution, solution)):
        assert shown._repr_html_().startswith("<table>")
    assert problem.dual()._repr_latex_().startswith("$$\\begin{aligned}\n\\text{maximise}")


def test_names_and_labels_stay_text():
    explanation = mg.explain(HOSTILE)
    assert "&#60;b&#62;<span>&#92;</span>end" in explanation._repr_markdown_()
    assert not any(tag in explanation._repr_markdown_() for tag in ("<b>", "<script", "$x_1"))
    assert explanation.latex().count("\\end{document}") == 1
    assert "\\input" not in explanation.latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("problem", [THREE, XOR, HOSTILE, LEARNERS["nu regression, rbf"]], ids=repr)
def test_the_latex_compiles(problem, tmp_path):
    (tmp_path / "page.tex").write_text(mg.explain(problem).latex(), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]


def test_a_solution_of_another_problem_is_refused():
    with pytest.raises(mg.MarginsError):
        mg.explain(THREE, XOR.solve())


@pytest.mark.parametrize("recorded", EXAMPLES, ids=lambda recorded: recorded["name"])
def test_the_textbook_has_each_example_with_its_source(recorded):
    example = textbook.example(recorded["name"])
    assert example.source
    assert example.problem.solve().objective == pytest.approx(
        example_problem(recorded).solve().objective
    )
    parts = {name: value for name, value in example.answer.items() if name != "objective"}
    assert mg.verify(example.problem, **parts).ok


@pytest.mark.parametrize(("C", "line"), [(1, "x + 1/10"), (10, "3/2 x − 1/10")])
def test_a_regression_is_written_out(C, line):
    """The lines are LIBSVM's. At C = 1 the slope 1 costs 1/2 + 4/5, and 7/5 costs 49/50 + 2/5."""
    assert f"f(x) = {line}\n" in str(mg.explain(mg.Regression([[0], [1], [2]], [0, 1, 3], C=C)))
