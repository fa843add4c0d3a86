"""Fixtures and reference calculations that the tests share. Nothing here uses a margins solver."""

import json
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import margins as mg

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
DATA = Path(os.environ.get("MARGINS_DATA", ROOT.parent / "shared" / "data"))
EXAMPLES = json.loads((FIXTURES / "worked_examples.json").read_text())
CASES = json.loads((FIXTURES / "cases.json").read_text())

WAYS = {
    "primal": lambda problem: problem.primal().solve(),
    "dual": lambda problem: problem.dual().solve(),
    "large": lambda problem: problem.solve(
        route="sparse" if problem.kernel == mg.Linear() else "working_set"
    ),
    "working_set": lambda problem: problem.solve(route="working_set"),
}


def data_path(name):
    """A public data set, which the project does not ship. The test skips where it is absent."""
    if not (DATA / name).exists():
        pytest.skip(f"the public data set {name} is absent; set MARGINS_DATA to its folder")
    return DATA / name


def kernel_of(spec):
    arguments = {name: value for name, value in spec.items() if name != "kind"}
    kinds = {
        "linear": mg.Linear,
        "rbf": mg.RBF,
        "polynomial": mg.Polynomial,
        "sigmoid": mg.Sigmoid,
        "precomputed": mg.Precomputed,
    }
    return kinds[spec["kind"]](**arguments)


def example_problem(example):
    X, y, kernel = example["X"], example["y"], kernel_of(example["kernel"])
    if example["C"] is None:
        return mg.HardMargin(X, y, kernel=kernel)
    return mg.SoftMargin(X, y, kernel=kernel, C=example["C"])


def numbers(strings):
    return np.vectorize(lambda text: float(Fraction(text)))(strings)


def blobs(n, d, *, seed=0, gap=1.0):
    """Two Gaussian classes, labelled −1 and +1, whose means are 2·gap apart."""
    random = np.random.default_rng(seed)
    y = np.where(np.arange(n) % 2, 1, -1)
    return random.standard_normal((n, d)) + gap * y[:, None] / np.sqrt(d), y
