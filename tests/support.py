"""Fixtures and reference calculations that the tests share. Nothing here uses a margins solver."""

import json
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import margins as mg
from margins._driver.form_task import FormTask

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
DATA = Path(os.environ.get("MARGINS_DATA", ROOT.parent / "shared" / "data")).resolve()
EXAMPLES = json.loads((FIXTURES / "worked_examples.json").read_text())
CASES = json.loads((FIXTURES / "cases.json").read_text())

ONE_FIT = {"kernel": "linear", "C": [100], "refine": False}
"""For `tune`, where the search is not what is tested."""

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


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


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


def large_route(problem):
    return FormTask(problem._standard).large_route


def numbers(strings):
    return np.vectorize(lambda text: float(Fraction(text)))(strings)


def blobs(n, d, *, seed=0, gap=1.0):
    """Two Gaussian classes, labelled −1 and +1, whose means are 2·gap apart."""
    random = np.random.default_rng(seed)
    y = np.where(np.arange(n) % 2, 1, -1)
    return random.standard_normal((n, d)) + gap * y[:, None] / np.sqrt(d), y


def _learners():
    X, y = blobs(41, 3)
    t, rbf = np.sin(X[:, 0]) + X[:, 1] / 2, mg.RBF(gamma=0.5)
    return {
        "hard": mg.HardMargin(X + 2 * y[:, None], y),
        "hard, rbf": mg.HardMargin(X, y, kernel=rbf),
        "soft": mg.SoftMargin(X + 20, y, sample_weight=np.arange(41) % 3),
        "soft, polynomial": mg.SoftMargin(X, y, kernel=mg.Polynomial(2, coef0=1), C=0.3),
        "no intercept": mg.SoftMargin(X, y, fit_intercept=False),
        "squared hinge": mg.SoftMargin(X, y, loss="squared_hinge", class_weight={1: 2}),
        "squared hinge, rbf": mg.SoftMargin(X, y, loss="squared_hinge", kernel=rbf),
        "l1": mg.SoftMargin(X, y, penalty="l1"),
        "l1, squared hinge": mg.SoftMargin(X, y, penalty="l1", loss="squared_hinge"),
        "nu": mg.NuMargin(X, y, nu=0.7),
        "nu, rbf": mg.NuMargin(X, y, kernel=rbf),
        "regression": mg.Regression(X, t),
        "regression, rbf": mg.Regression(X, t, kernel=rbf, sample_weight=np.arange(41) % 3),
        "nu regression": mg.NuRegression(X, t),
        "nu regression, rbf": mg.NuRegression(X, t, kernel=rbf, nu=0.3),
        "one class": mg.OneClass(X + 3, nu=0.3),
        "one class, rbf": mg.OneClass(X, kernel=rbf),
        "ball": mg.EnclosingBall(X, nu=0.2),
        "ball, polynomial": mg.EnclosingBall(X, kernel=mg.Polynomial(2)),
    }


LEARNERS = _learners()
"""Every learner, on small data that gives each a unique answer."""
