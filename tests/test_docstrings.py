"""Every public name has a docstring with its arguments, and with an example that runs."""

import doctest
import importlib
import inspect
import re

import pytest
from matplotlib import pyplot

from tests.support import ROOT
from tests.test_surface import NOT_CALLED, members, public, surface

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


def public_callables():
    """Each public class and function, and each method of a class or of a result."""
    yield from ((value.__name__, value) for value in public())
    for kind in surface()[1]:
        for name, value in members(kind).items():
            if inspect.isfunction(value):
                yield f"{kind.__name__}.{name}", getattr(kind, name)


def documented(docstring):
    """The names that head the entries of its section on parameters."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", docstring, re.M | re.S)
    heads = re.findall(r"^(\S.*?)(?: :.*)?\n    \S", section[1] if section else "", re.M)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


def test_every_public_name_has_an_example_and_documents_just_its_arguments():
    faults = []
    for name, value in public_callables():
        docstring = inspect.getdoc(value) or ""
        if not re.search(r"^Examples\n-+\n(.*\n)*>>> ", docstring, re.M):
            faults.append(f"{name} has no example")
        taken = set() if value in NOT_CALLED else set(inspect.signature(value).parameters)
        taken = {argument for argument in taken - {"self"} if not argument.startswith("_")}
        if differing := taken ^ documented(docstring):
            faults.append(f"{name} and its docstring differ in {sorted(differing)}")
    assert not faults, "\n".join(faults)
