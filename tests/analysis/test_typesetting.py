"""What a notebook is given to show, and the LaTeX that pdfLaTeX, MathJax and KaTeX read alike."""

import re

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest

import margins as mg
from tests.support import blobs

X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
THREE = mg.SoftMargin(X, y)
AWKWARD = "a_b%$x$ \\input{z} <b>&#^~`|-- 中"


def written(name):
    f, slack = mg.Function(mg.RBF(gamma=1), name=name), cp.Variable(3, name=f"{name}'s")
    hinge = {name: cp.multiply(y, f(X)) >= 1 - slack, "sign": slack >= 0}
    return mg.minimize(f.norm_squared / 2 + cp.sum(slack), **hinge)


@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (lambda problem: problem, r"\xi_{i} \ge  0"),
        (mg.explain, r"| 0 | $\tfrac{1}{4}$ | $1$ | $0$ | support vector, on the margin |"),
        (mg.exact, r"w = (\tfrac{1}{2}, \tfrac{1}{2})"),
        (mg.path, r"\alpha  = (C, 0, C)"),
    ],
)
def test_a_notebook_gets_formulas_and_no_html_to_prefer(make, formula):
    shown = make(THREE)
    assert not hasattr(shown, "_repr_html_")
    source = shown._repr_markdown_()
    assert formula in source
    # Markdown's own rule: no space just inside the dollar signs of a formula in a sentence.
    for inline in re.findall(r"\$(.*?)\$", re.sub(r"(?s)\$\$.*?\$\$", "", source)):
        assert inline == inline.strip()


def test_a_large_result_is_short_in_a_notebook():
    rows, labels = blobs(60, 3)
    problem = mg.SoftMargin(rows.round(8), labels, C=1e-7)
    for shown in (problem, mg.explain(problem), mg.path(problem), mg.exact(problem)):
        assert len(shown._repr_markdown_()) < 4000
    assert r"w \approx" in mg.exact(problem)._repr_markdown_()


def test_showing_a_problem_reads_no_partition():
    def unreadable(block):
        raise AssertionError

    rows = da.zeros((4, 2)).map_blocks(unreadable, meta=np.empty((0, 0)))
    assert mg.SoftMargin(rows, [0, 1, 0, 1])._repr_markdown_() is None


def test_no_renderer_needs_to_read_an_escape_within_text():
    """MathJax 2 would show its backslash. Markdown would pair backticks, and cut a cell at |."""
    primal = written(AWKWARD)
    for source in (primal.latex(), primal.dual()._repr_latex_(), mg.explain(primal).latex()):
        assert not re.search(r"\\text\{[^}]*([\\$%&#^~_{<]|--)|`|(?<!\\)\||<b", source)


def test_only_pdflatex_gets_a_code_in_place_of_a_letter():
    assert "[U+4E2D]" in written("中").latex()
    assert r"\text{中}" in written("中")._repr_latex_()


def test_a_subscript_holds_the_whole_of_a_name():
    assert r"X_{\text{my}{\_}\text{g}}" in written("my_g").latex()


def test_a_long_formula_is_broken_between_its_terms():
    rows, values = blobs(6, 2)
    first, second, *_ = mg.Quantile(rows, values).dual().latex().splitlines()[1:]
    assert re.search(r"[}\d] \\\\$", first)
    assert re.match(r"& \\quad \{\}[-+] ", second)
