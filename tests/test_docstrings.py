"""Every example in a docstring runs, and prints what is shown."""

import doctest
import importlib

import pytest
from matplotlib import pyplot

from tests.support import ROOT

WITH_EXAMPLES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted((ROOT / "margins").rglob("*.py"))
    if ">>> " in file.read_text("utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_print_what_the_docstring_shows(module, tmp_path, monkeypatch):
    """Each runs in an empty folder, and with no name defined: it must import what it uses."""
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("Agg")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    for docstring in doctest.DocTestFinder().find(importlib.import_module(module), globs={}):
        runner.run(docstring, out=report.append)
        pyplot.close("all")
    assert runner.tries
    assert not runner.failures, "".join(report)
