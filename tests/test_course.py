"""The course keeps its shape, also as a notebook. tests/test_docs.py runs its code."""

import re
import runpy

from tests.support import ROOT

PAGE = (ROOT / "docs/course.md").read_text("utf-8")
STEPS = re.split(r"^## \d\. ", PAGE, flags=re.MULTILINE)[1:]


def test_each_step_shows_the_picture_that_it_draws_and_marks_its_exercise():
    assert len(STEPS) == 8
    for step in STEPS:
        (drawn,) = re.findall(r'savefig\("(.*?)"\)', step)
        assert f"](images/course/{drawn})" in step
        asked, answered = re.findall(r"mg\.verify\(exercise, (.*)", step)
        assert re.findall(r"\w+=", asked) == re.findall(r"\w+=", answered)
        assert "assert mg.verify(" in step.partition("<details>")[2]


def test_the_notebook_shows_results_and_keeps_the_answers_folded():
    notebook = runpy.run_path(ROOT / "docs/_extensions/course_notebook.py")["notebook"](PAGE)
    code, prose = (
        "\n".join(cell["source"] for cell in notebook["cells"] if cell["cell_type"] == kind)
        for kind in ("code", "markdown")
    )
    compile(code, "course.ipynb", "exec")
    assert "display(problem.dual())" in code
    assert "plot.hulls(problem);" in code
    assert not re.search(r"savefig|assert |print\((mg|problem)", code)
    assert len(re.findall(r"<details>.*?assert .*?</details>", prose, re.DOTALL)) == 8
    assert not re.search(r"```text|\.png|\.md\b|\.ipynb", prose)
