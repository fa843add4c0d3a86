"""How the numbers of a derived dual depend on the problem's named parameters.

The dual is derived again at other values. Each number is fitted by a sum of products of θ and 1/θ,
over the parameters θ. A parameter stays a symbol only if the dual keeps its shape and the fit holds
far to either side of the present value, and for both signs unless the parameter declares one.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._duality.derivation import Derivation
from margins._duality.substitutions import Dual
from margins._form.losses import Exponential
from margins._form.smooth import SmoothCost
from margins._methods import cvxpy_solvers
from margins._modelling.canonical import Canonical
from margins._modelling.program import Program
from margins._notation.expression_text import Notation, is_unnamed
from margins._notation.factor import Factor

_MOST_SYMBOLS = 3  # each triples the number of derivations
_GRID, _POWERS = np.array([0.5, 1.0, 2.0]), np.array([0, 1, -1])
_FAR = 1.1e-8, 1.3e8  # multiples of a parameter's value
_SAME = 1e-10  # of the size of a number's terms
_NO_CONSTANT = 1e-9  # of Σ|p|: a constant below this is left over from rounding
_BITS = 44  # of a fitted coefficient that rounding has not reached

Numbers = dict[str, list[tuple[Factor, Floats]]]
"""Each array of `arrays_of`, as a sum of arrays with a factor each."""


def arrays_of(canonical: Canonical, dual: Dual) -> dict[str, Floats]:
    """The numbers that may hold a parameter. Variable z costs weight·ℓ*(z/unit + shift)."""
    weight, unit, shift = np.zeros((3, len(dual.p)))
    constant, noise = dual.constant, _NO_CONSTANT * np.abs(dual.p).sum()
    for cost in dual.smooth:
        j = cost.places
        weight[j], unit[j], shift[j] = cost.weight, 1 / cost.scale, cost.shift
        constant += (total := fixed_total(canonical, dual, cost) or 0.0)
        noise += 1e-12 * abs(total)
    return {
        **{name: getattr(dual, name) for name in ("lo", "hi", "p", "d", "r")},
        "constant": np.array([constant * (abs(constant) > noise)]),
        "kappa": np.concatenate(canonical.penalties),
        "weight": weight,
        "unit": unit,
        "shift": shift,
    }


def fixed_total(canonical: Canonical, dual: Dual, cost: SmoothCost) -> float | None:
    """Σ weight·v for the conjugate v log v − v, where a softmax's equalities fix it."""
    if cost.loss != Exponential():
        return None
    rates = np.zeros(len(dual.p))
    rates[cost.places] = cost.weight * cost.scale
    B, counts = dual.B, np.diff(dual.B.indptr)
    ratios, row = rates[B.indices] / B.data, np.repeat(np.arange(len(counts)), counts)
    first = np.zeros(len(counts))
    first[row] = ratios
    uneven = np.bincount(row, np.abs(ratios - first[row]) > _SAME * np.abs(ratios), len(counts))
    intercepts = (link.space.intercept for link in canonical.links)
    levels = [k for b in intercepts if b is not None for k in canonical.columns(b)]
    even = (uneven == 0) & (first != 0) & ~np.isin(dual.column, levels)
    for size in np.unique(counts[even]):
        rows = even & (counts == size)
        if np.array_equal(np.sort(B.indices[rows[row]]), cost.variables):
            return float(first[rows] @ dual.r[rows] + cost.weight @ cost.shift)
    return None


def plain_numbers(canonical: Canonical, dual: Dual) -> Numbers:
    """With no symbols."""
    return {name: [(Factor(), array)] for name, array in arrays_of(canonical, dual).items()}


class Parametric:
    """It remembers the parameters' values at which the dual was derived."""

    def __init__(self, derivation: Derivation, compiled: Callable[[Program], Canonical]) -> None:
        self._compiled = compiled
        self._derivation, self._program = derivation, derivation.canonical.program
        self._parameters = self._program.problem().parameters()
        self._values = {parameter.id: parameter.value for parameter in self._parameters}
        self._derived: dict[tuple[tuple[int, float], ...], dict[str, Floats] | None] = {}

    @contextmanager
    def as_derived(self, changes: Mapping[int, float] | None = None) -> Iterator[None]:
        """Within this, each parameter has that value again, or the one under its id."""
        with cvxpy_solvers.LOCK:
            before, values = (
                [p.value for p in self._parameters],
                {**self._values, **(changes or {})},
            )
            try:
                for parameter in self._parameters:
                    parameter.save_value(values[parameter.id])
                yield
            finally:
                for parameter, value in zip(self._parameters, before, strict=True):
                    parameter.save_value(value)

    @property
    def symbols(self) -> Sequence[Any]:
        """The parameters for whose every value the printed dual is right."""
        return self._chosen[0]

    def numbers(self, notation: Notation) -> Numbers:
        symbols, parts = self._chosen
        found: Numbers = {name: [] for name in self._present}
        for powers, arrays in parts.items():
            for name in (name for name in arrays if arrays[name].any() or not any(powers)):
                pairs = zip(symbols, powers, strict=True)
                own = tuple((notation.term(symbol), float(k)) for symbol, k in pairs if k)
                found[name].append((Factor(1.0, own), arrays[name]))
        return found

    @cached_property
    def _present(self) -> dict[str, Floats]:
        return arrays_of(self._derivation.canonical, self._derivation.dual)

    @cached_property
    def _chosen(self) -> tuple[list[Any], dict[tuple[int, ...], dict[str, Floats]]]:
        symbols: list[Any] = []
        parts: dict[tuple[int, ...], dict[str, Floats]] = {(): self._present}
        for parameter in self._parameters:
            able = not (is_unnamed(parameter) or parameter.shape or parameter.is_complex())
            if able and len(symbols) < _MOST_SYMBOLS and (fit := self._fit([*symbols, parameter])):
                symbols, parts = [*symbols, parameter], fit
        self._derived.clear()
        return symbols, parts

    def _fit(self, symbols: list[Any]) -> dict[tuple[int, ...], dict[str, Floats]] | None:
        """The coefficients of each product of powers. None if no such sum is right everywhere."""
        now = np.array([float(self._values[symbol.id]) for symbol in symbols])
        signs = np.where((now < 0) | [symbol.is_nonpos() for symbol in symbols], -1.0, 1.0)
        base = signs * 2.0 ** np.round(np.log2(np.abs(now) + (now == 0)))  # which adds no rounding
        grid = np.array([*itertools.product(_GRID, repeat=len(symbols))])
        powers = np.array([*itertools.product(_POWERS, repeat=len(symbols))])
        samples = []
        for point in grid:
            if (sample := self._at(symbols, base * point)) is None:
                return None
            samples.append(sample)
        design = np.prod(grid[:, None] ** powers, axis=2)
        fits = {n: _Fit.of(design, np.array([own[n] for own in samples])) for n in self._present}
        ranges = (
            [size * far * sign for far in _FAR for sign in (1, -1)[: 2 - _has_sign(symbol)]]
            for symbol, size in zip(symbols, base, strict=True)
        )
        for point in (now, *map(np.array, itertools.product(*ranges))):
            if (sample := self._present if point is now else self._at(symbols, point)) is None:
                return None
            noise = {"constant": _NO_CONSTANT * np.abs(sample["p"]).sum()}
            with np.errstate(all="ignore"):
                products = np.prod((point / base) ** powers, axis=1)
                if not all(fits[n].gives(sample[n], products, noise.get(n, 0.0)) for n in fits):
                    return None
        return {
            tuple(own): {name: fit.parts[k] / np.prod(base**own) for name, fit in fits.items()}
            for k, own in enumerate(powers)
        }

    def _at(self, symbols: list[Any], point: Floats) -> dict[str, Floats] | None:
        """The numbers at these values. None if anything else in the dual is different there."""
        changes = {symbol.id: float(value) for symbol, value in zip(symbols, point, strict=True)}
        key = tuple((k, v) for k, v in changes.items() if v != self._values[k])
        if key not in self._derived:
            try:
                with self.as_derived(changes), np.errstate(all="ignore"):
                    other = Derivation(self._compiled(self._program))
            except InputError:  # as where the problem takes the parameter's root
                return None
            same = _same_shape(self._derivation, other)
            self._derived[key] = arrays_of(other.canonical, other.dual) if same else None
        return self._derived[key]


def _has_sign(parameter: Any) -> bool:
    return bool(parameter.is_nonneg() or parameter.is_nonpos())


class _Fit(NamedTuple):
    """One array, as a sum of `parts` that are each multiplied by a product of powers."""

    parts: Floats
    sizes: Floats
    """Of each entry, among the samples."""

    @staticmethod
    def of(design: Floats, samples: Floats) -> "_Fit":
        values = np.where(np.isinf(samples), 0.0, samples)
        parts, sizes = np.linalg.solve(design, values), np.abs(values).max(axis=0)
        step = np.ldexp(1.0, np.frexp(sizes)[1] - _BITS)
        parts = np.round(parts / step) * step * (np.abs(parts) > 16 * step)
        alone = (np.count_nonzero(parts, axis=0) == 1) & (parts != 0)
        parts = np.where(alone, values[len(values) // 2], parts)  # where every product is 1
        parts[0] = np.where(np.isinf(samples[0]), samples[0], parts[0])
        return _Fit(parts, sizes)

    def gives(self, values: Floats, products: Floats, noise: float) -> bool:
        used = self.parts.any(axis=1)
        total = products[used] @ self.parts[used]
        allowed = _SAME * self.sizes * (np.abs(products[used]) @ (self.parts[used] != 0)) + noise
        close = np.isfinite(allowed) & (np.abs(total - values) <= allowed)
        return bool((close | (total == values)).all())


def _same_shape(one: Derivation, other: Derivation) -> bool:
    def fixed(derivation: Derivation) -> Iterator[Any]:
        dual, canonical = derivation.dual, derivation.canonical
        yield from (dual.origin, dual.column, dual.c, np.isinf(dual.lo), np.isinf(dual.hi))
        yield from (np.concatenate(canonical.penalties) > 0, canonical.conic.cones.lengths)
        for matrix in (dual.atoms.sorted_indices(), dual.B.sorted_indices()):
            yield from (matrix.indptr, matrix.indices, matrix.data)
        for cost in dual.smooth:
            yield from (cost.variables, [fixed_total(canonical, dual, cost) is None])

    losses = [[cost.loss for cost in each.dual.smooth] for each in (one, other)]
    return losses[0] == losses[1] and all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=_SAME, atol=0)
        for a, b in zip(fixed(one), fixed(other), strict=True)
    )
