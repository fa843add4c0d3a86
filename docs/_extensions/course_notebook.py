"""Write the course as a Jupyter notebook, and link its page to that."""

import json
import re
from pathlib import Path

NAME = "course.ipynb"
# An answer stays folded, with its code. A block's output and its picture are left for Jupyter to
# make.
PART = re.compile(
    r"(?P<answer>^<details>.*?^</details>$)|^```python\n(?P<code>.*?)\n```$(?:\s*```text\n.*?^```$)?"
    r"|^!\[[^\n]*\)$",
    re.MULTILINE | re.DOTALL,
)


def as_cell(code):
    """Code that prints and saves pictures, changed to show both in the notebook."""
    code = re.sub(r'\bprint\((?!f?")', "display(", code)
    code = re.sub(r'^\w+(\[.*\])?(\.figure)?\.savefig\(".*"\)$', "", code, flags=re.MULTILINE)
    return re.sub(r'\.figure\.savefig\(".*"\)$', ";", code, flags=re.MULTILINE).strip()


def as_prose(text):
    """Links to the manual become italics, as the notebook travels alone."""
    return re.sub(r"\[([^\]\[]+)\]\((?!https?:)[^)]+\)", r"*\1*", text).strip()


def cells(page):
    """The kind and the text of each cell."""
    page = re.sub(rf"\n\n(?:.+\n)*.*`{NAME}`.*(?:\n.+)*", "", page)
    end = 0
    for part in PART.finditer(page):
        yield "markdown", as_prose(page[end : part.start()])
        if part["answer"]:
            yield "markdown", as_prose(part["answer"])
        elif part["code"]:
            yield "code", as_cell(part["code"])
        end = part.end()
    yield "markdown", as_prose(page[end:])


def notebook(page):
    unrun = {"code": {"execution_count": None, "outputs": []}, "markdown": {}}
    return {
        "cells": [
            {"cell_type": kind, "id": f"cell-{k}", "metadata": {}, "source": text, **unrun[kind]}
            for k, (kind, text) in enumerate(cells(page))
            if text
        ],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def link(app, name, source):
    source[0] = source[0].replace(f"`{NAME}`", f'<a href="{NAME}" download>{NAME}</a>')


def write(app, error):
    page = Path(app.srcdir, "course.md").read_text("utf-8")
    Path(app.outdir, NAME).write_text(json.dumps(notebook(page), indent=1), "utf-8")


def setup(app):
    app.connect("source-read", link)
    app.connect("build-finished", write)
