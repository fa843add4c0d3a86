"""Every Python block and command in the README and the docs runs, and prints what is shown."""

import contextlib
import io
import re
import shlex
import shutil

import pytest

from margins._cli.main import main
from tests.support import ROOT

BLOCK = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL
)
FENCE = re.compile(r"```(?:python|sh|bash|shell|console)$", re.MULTILINE)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Installing needs a registry. The suite is running already, .ci/run builds the site, and the
# benchmark has its own test.
NOT_RUN = re.compile(
    r"python3 -m venv|\. \S+/activate|(\S*/)?(pip|pytest|sphinx-build|python \S*benchmarks/)"
)


def pattern(shown):
    """White space may differ, and "..." stands for anything."""
    return ".*".join(re.escape("".join(part.split())) for part in shown.split("..."))


def run_commands(script):
    """As a shell would, but in this process, which has the compiled code loaded."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        if not (words := shlex.split(line, comments=True)) or NOT_RUN.match(line.strip()):
            continue
        assert words[0].endswith("margins"), f"no test runs {line}"
        out = io.StringIO()
        redirected = words[-2:-1] == [">"]
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(out):
            assert main(words[1 : -2 if redirected else None]) == 0, out.getvalue()
        print("" if redirected else out.getvalue())


@pytest.mark.parametrize(
    "page", [p for p in PAGES if FENCE.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_blocks_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = BLOCK.findall(text)
    assert len(blocks) == len(FENCE.findall(text))
    for language, code, shown in blocks:
        if language == "sh":
            run_commands(code)
        else:
            exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        if shown:
            assert re.fullmatch(pattern(shown), "".join(printed.split())), printed


def anchors(page):
    """As GitHub and the site make them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
