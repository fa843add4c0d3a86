"""What is printed is the problem that was written, and no other."""


import margins as mg
from tests.support import blobs

X, y = blobs(20, 3)
KERNEL = mg.RBF(gamma=0.5)


def test_a_notebook_shows_the_typeset_dual():
    """Jupyter prefers HTML to LaTeX, so any HTML would hide the typeset form."""
    dual = mg.HardMargin([[1, 1], [3, 3]], [-1, 1]).dual()
    assert not hasattr(dual, "_repr_html_")
    assert [" ".join(line.split()) for line in dual._repr_latex_().splitlines()] == [
        r"$$\begin{aligned}",
        r"\text{maximise} \quad & \sum_{i} \alpha_{i} - \tfrac{1}{2} "
        r"\|\sum_{i} \alpha_{i} y_{i} x_{i}\|^{2} \\",
        r"\text{subject to} \quad & \sum_{i} \alpha_{i} y_{i} = 0 && \text{(balance)} \\",
        r"& \alpha_{i} \ge 0 && \text{(nonnegative\_alpha)} \\",
        r"\text{where} \quad & i = 1 \dots 2",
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
        assert r"5\%\_\$\textbackslash{}input" in shown.latex()
        assert r"\input" not in shown.latex()
