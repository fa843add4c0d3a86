"""Which settings to try."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from margins._base import inputs
from margins._base.errors import InputError
from margins._kernels.kernels import RBF, Kernel, Linear, checked_kernel

MOST_VALUES = 1000
"""Of C, of gamma, and of the combinations of a learner's own arguments."""

# The grid of Hsu, Chang and Lin, "A Practical Guide to Support Vector Classification".
_STANDARD_C = 2.0 ** np.arange(-5, 16, 2)
_STANDARD_GAMMA = 2.0 ** np.arange(-15, 4, 2)


_ARGUMENTS_OF_TUNE = ("C", "kernel", "gamma", "sample_weight", "class_weight", "scale")
_RESULTS = ("score", "spread", "rows")  # the table's other columns


@dataclass(frozen=True)
class Variant:
    """A value for each of the learner's own arguments that are searched."""

    number: int = 0
    """Its place in the caller's order. It stands for the values, which need not have a hash."""
    arguments: Mapping[str, Any] = field(default_factory=dict, compare=False)


class GridLine(NamedTuple):
    """All of a setting except C, which varies along the line."""

    kernel: Kernel | None
    """None for a learner that has its own."""
    standard: bool = False
    """Whether the numeric columns are standardised, and not scaled to a range."""
    variant: Variant = Variant()

    def with_gamma(self, gamma: float) -> "GridLine":
        return self._replace(kernel=RBF(gamma=gamma))

    @property
    def name(self) -> str:
        if isinstance(self.kernel, RBF | Linear):
            return type(self.kernel).__name__.lower()
        return "the learner's own" if self.kernel is None else repr(self.kernel)

    @property
    def gamma(self) -> float | None:
        return self.kernel.gamma if isinstance(self.kernel, RBF) else None


class GridPoint(NamedTuple):
    """One setting to try."""

    line: GridLine
    C: float

    @property
    def complexity(self) -> tuple[Any, ...]:
        """A tie goes to the linear kernel, the usual scaling, low C, low γ, the first variant."""
        line = self.line
        return line.name != "linear", line.standard, self.C, line.gamma or 0, line.variant.number

    def described(self) -> dict[str, Any]:
        scale = {"scale": "standard"} if self.line.standard else {}
        usual = {"kernel": self.line.name, "C": self.C, "gamma": self.line.gamma}
        return {**usual, **scale, **self.line.variant.arguments}


Paths = dict[GridLine, tuple[float, ...]]
"""The values of C to try on each line, in increasing order."""


@dataclass(frozen=True)
class Grid:
    """Every one of the kernels with every C and every variant."""

    kernels: tuple[Kernel | None, ...]
    """Those that the caller has fixed."""
    given_Cs: tuple[float, ...]
    free_gamma: bool
    """Whether there are RBF kernels too, whose γ is the search's to choose."""
    unit: float
    """What the search's own values of C are multiplied by."""
    variants: tuple[Variant, ...] = (Variant(),)

    @staticmethod
    def checked(kernel: Any, C: Any, gamma: Any, unit: float, parameters: Any = None) -> "Grid":
        wanted = list(kernel) if isinstance(kernel, list | tuple) and kernel else [kernel]
        kernels: list[Kernel] = []
        for entry in wanted:
            if isinstance(entry, Kernel):
                kernels.append(checked_kernel(entry))
            elif not isinstance(entry, str) or entry not in ("linear", "rbf"):
                raise InputError(
                    f"kernel is {entry!r}. Use 'rbf', 'linear', a kernel object such as "
                    "Polynomial(2), a list of those, or 'auto'."
                )
            elif entry == "linear":
                kernels.append(Linear())
            else:
                kernels += [RBF(gamma=g) for g in _values(gamma, "gamma")]
        if gamma is not None and "rbf" not in wanted:
            raise InputError(f"gamma is for kernel='rbf', but the kernel is {kernel!r}. Drop one.")
        free_gamma = gamma is None and "rbf" in wanted
        distinct = tuple(dict.fromkeys(kernels))
        return Grid(distinct, _values(C, "C"), free_gamma, unit, _variants(parameters))

    @property
    def open(self) -> bool:
        """Whether the caller gave no grid: C or γ is unset, and nothing has several values."""
        several = len(self.given_Cs) > 1 or len(self.kernels) > 1
        return (self.free_gamma or not self.given_Cs) and not several

    @property
    def paths(self) -> Paths:
        """The whole grid. A large γ takes longest, so it must not come last."""
        own = [RBF(gamma=gamma) for gamma in _STANDARD_GAMMA.tolist() if self.free_gamma]
        lines = [GridLine(kernel) for kernel in reversed([*self.kernels, *own])]
        return dict.fromkeys(self.in_each_variant(lines), self._Cs)

    def in_each_variant(self, lines: list[GridLine]) -> list[GridLine]:
        return [line._replace(variant=variant) for line in lines for variant in self.variants]

    def around(self, point: GridPoint) -> Paths:
        """A grid four times as fine, which reaches halfway to this point's neighbours."""
        lines = [point.line]
        if point.line.gamma is not None:
            lines = [*map(point.line.with_gamma, _near(point.line.gamma, self._gammas))]
        return dict.fromkeys(reversed(lines), _near(point.C, self._Cs))

    def edges(self, point: GridPoint) -> list[str]:
        """The settings of this point that are the least or the greatest of several tried."""
        axes = ("C", point.C, self._Cs), ("gamma", point.line.gamma, self._gammas)
        return [
            name for name, value, tried in axes if len(tried) > 2 and value in (tried[0], tried[-1])
        ]

    @property
    def _Cs(self) -> tuple[float, ...]:
        return self.given_Cs or tuple((self.unit * _STANDARD_C).tolist())

    @property
    def _gammas(self) -> list[float]:
        return sorted({line.gamma for line in self.paths if line.gamma is not None})


def _values(given: Any, name: str) -> tuple[float, ...]:
    if given is None:
        return ()
    single = isinstance(given, str) or not np.iterable(given)
    listed = [given] if single else list(islice(given, MOST_VALUES + 1))
    if not 0 < len(listed) <= MOST_VALUES:
        raise InputError(f"{name} has no values, or too many. Give 1 to {MOST_VALUES:,}.")
    return tuple(sorted({float(inputs.number(value, name, above=0)) for value in listed}))


def _variants(parameters: Any) -> tuple[Variant, ...]:
    """Every combination of the values that the caller gave for each name."""
    parameters = {} if parameters is None else parameters
    if not isinstance(parameters, Mapping) or not all(isinstance(k, str) for k in parameters):
        raise InputError(
            f"parameters is {parameters!r}. Give a dict with the values to try for each of some "
            "of the learner's arguments, such as {'loss': ['hinge', 'squared_hinge']}."
        )
    values = []
    for name, given in parameters.items():
        if (own := name.partition("__")[0]) in _ARGUMENTS_OF_TUNE:
            raise InputError(f"parameters cannot hold {name}. Use tune's own argument {own}=.")
        if name in _RESULTS:
            raise InputError(f"the table of results has a column {name!r}. Rename that argument.")
        if isinstance(given, str | Mapping) or not np.iterable(given):
            raise InputError(f"parameters has {given!r} for {name}. Give a list of values to try.")
        given = given.tolist() if isinstance(given, np.ndarray) and given.ndim == 1 else given
        values.append(list(islice(given, MOST_VALUES + 1)))
    if not 0 < math.prod(map(len, values)) <= MOST_VALUES:
        raise InputError(
            f"parameters has no combination of values, or too many. Give 1 to {MOST_VALUES:,}."
        )
    combinations = (dict(zip(parameters, each, strict=True)) for each in product(*values))
    return tuple(Variant(*numbered) for numbered in enumerate(combinations))


def _near(value: float, tried: Sequence[float]) -> tuple[float, ...]:
    k = tried.index(value)
    neighbours = tried[max(k - 1, 0) : k + 2]
    return tuple(sorted({value * (n / value) ** step for n in neighbours for step in (0.25, 0.5)}))
