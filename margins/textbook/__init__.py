"""Examples from textbooks and course notes, each with its problem, its answer and its source."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from importlib import resources
from types import MappingProxyType
from typing import Any

from margins._base import inputs
from margins._kernels import kernels
from margins._learners.hard_margin import HardMargin
from margins._learners.soft_margin import SoftMargin

__all__ = ["Example", "example", "names"]

_KERNELS: dict[str, Any] = {
    "linear": kernels.Linear,
    "polynomial": kernels.Polynomial,
    "rbf": kernels.RBF,
}


@dataclass(frozen=True, eq=False)
class Example:
    """A small problem that someone has worked by hand."""

    name: str
    description: str
    problem: HardMargin | SoftMargin
    answer: Mapping[str, Any]
    """"alpha", "b", "objective" and, for the linear kernel, "w": `Fraction`s, or floats where they
    are irrational. It is the true optimum, which is not always what the source prints."""
    source: str
    url: str


@functools.cache
def _entries() -> dict[str, Any]:
    text = resources.files(__name__).joinpath("examples.json").read_text("utf-8")
    return {entry["name"]: entry for entry in json.loads(text)}


def names() -> tuple[str, ...]:
    """The name of every example."""
    return tuple(_entries())


def example(name: str) -> Example:
    """The example of this name."""
    entry = _entries()[inputs.choice(name, "name", names())]
    arguments = dict(entry["kernel"])
    kernel = _KERNELS[arguments.pop("kind")](**arguments)
    X, y, C = entry["X"], entry["y"], entry["C"]
    problem = HardMargin(X, y, kernel=kernel) if C is None else SoftMargin(X, y, kernel=kernel, C=C)
    number = float if isinstance(kernel, kernels.RBF) else Fraction
    answer = {
        part: tuple(map(number, value)) if isinstance(value, list) else number(value)
        for part, value in entry["answer"].items()
    }
    return Example(
        name, entry["description"], problem, MappingProxyType(answer), entry["source"], entry["url"]
    )
