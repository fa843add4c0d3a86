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
    """A small problem that someone has worked by hand. `example` returns one.

    Attributes
    ----------
    name, description : str
        Its name among `names()`, and a sentence on what it shows.
    problem : HardMargin or SoftMargin
        The problem, ready to solve.
    answer : mapping
        "alpha", "b", "objective" and, for the linear kernel, "w". They are fractions, or floats
        where they are irrational. This is the true optimum, which the source may have misprinted.
    source, url : str
        The book or the notes that it comes from, and where to read them.

    Examples
    --------
    >>> from margins import textbook
    >>> print(*textbook.example("li_hang_example_7_1").answer["w"])
    1/2 1/2
    """

    name: str
    description: str
    problem: HardMargin | SoftMargin
    answer: Mapping[str, Any]
    source: str
    url: str


@functools.cache
def _entries() -> dict[str, Any]:
    text = resources.files(__name__).joinpath("examples.json").read_text("utf-8")
    return {entry["name"]: entry for entry in json.loads(text)}


def names() -> tuple[str, ...]:
    """The name of every textbook example.

    Examples
    --------
    >>> from margins import textbook
    >>> textbook.names()[:2]
    ('li_hang_example_7_1', 'manning_ir_example_15_1')
    """
    return tuple(_entries())


def example(name: str) -> Example:
    """A problem from a textbook or from course notes, with its answer and its source.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    Example

    Examples
    --------
    >>> from margins import textbook
    >>> example = textbook.example("li_hang_example_7_1")
    >>> print(round(example.problem.solve().b, 3), example.answer["b"])
    -2.0 -2
    """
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
