"""Imports point down the layers, or sideways without a cycle."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

LAYERS = [
    {"_base"},
    {"_native", "_tables"},
    {"_kernels"},
    {"_form", "_distributed"},
    {"_certificate", "_model"},
    {"_solution"},
    {"_methods"},
    {"_modelling", "_duality", "_notation"},
    {"_driver"},
    {"_formulation"},
    {"_learners"},
    {"_analysis"},
    {"estimators", "_selection", "plot", "_io", "textbook", "pickles"},
    {"_report"},
    {"_cli"},
    {"__main__"},
]
LEVEL = {name: level for level, layer in enumerate(LAYERS) for name in layer}
USERS = {
    "numba": {"_native"},
    "llvmlite": {"_native"},
    "sklearn": {"estimators", "_selection", "_io", "_report", "_cli"},
    "dask": {"_distributed"},
    "distributed": {"_distributed"},
    "matplotlib": {"plot", "_cli"},
}


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


SOURCES = {module_name(path): path for path in (ROOT / "margins").rglob("*.py")}


def imports(module):
    """Every module that this one imports, inside functions too."""
    found = set()
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in SOURCES else node.module for name in names}
    return found


IMPORTS = {module: imports(module) for module in SOURCES if module != "margins"}


def test_no_import_points_up():
    for module, imported in IMPORTS.items():
        assert "margins" not in imported, f"{module} imports the package itself"
        for other in imported & SOURCES.keys():
            assert LEVEL[other.split(".")[1]] <= LEVEL[module.split(".")[1]], (module, other)


def test_no_imports_form_a_cycle():
    graph = {module: imported & SOURCES.keys() for module, imported in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


@pytest.mark.parametrize("package", USERS)
def test_a_heavy_package_stays_in_its_layers(package):
    users = {
        module.split(".")[1]
        for module, imported in IMPORTS.items()
        if any(name.partition(".")[0] == package for name in imported)
    }
    assert users <= USERS[package]


def test_importing_margins_loads_no_heavy_package():
    script = "import sys, margins; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert "margins" in loaded
    assert not {"cvxpy", "numba", "sklearn", "matplotlib", "pandas", "dask"} & set(loaded)


def test_no_module_takes_the_cached_property_that_can_deadlock():
    for module, path in SOURCES.items():
        taken = re.search(r"functools(\.| import .*)cached_property", path.read_text("utf-8"))
        assert not taken or module == "margins._base.lazy", module
