"""A user's CVXPY expressions, written as mathematics."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any

import numpy as np
from scipy import sparse

from margins._modelling.lazy import trees
from margins._notation.formula import (
    ATOM,
    ENTRYWISE,
    POWER,
    PRODUCT,
    SERIES,
    Formula,
    added,
    named,
    number,
    raised,
    subscript,
)

_SHOWN = 6  # entries of an array in the legend
_SHOWN_INDICES = 12  # more, since two sets of rows often begin alike
_UNSEEN = {"promote", "broadcast_to", "nonneg_wrap", "nonpos_wrap", "psd_wrap", "nsd_wrap"}
_FUNCTIONS = {
    "maximum": "max", "minimum": "min", "entr": "entropy",
    "diag_vec": "diag", "diag_mat": "diag", "geomean": "geometric mean",
    "cumsum": "running sum", "cummax": "running max", "upper_tri": "upper triangle",
    "sigma_max": "largest singular value", "lambda_max": "largest eigenvalue",
    "lambda_sum_largest": "sum of largest eigenvalues", "sum_largest": "sum of largest",
    "normnuc": "sum of singular values", "dotsort": "sorted dot product", "kl_div": "divergence",
    "rel_entr": "relative entropy", "von_neumann_entr": "entropy of eigenvalues",
    "kron": "Kronecker product", "convolve": "convolution",
}  # fmt: skip
_PATTERNS = {  # {0} stands alone, and {a} or {b} in brackets if it needs them; {i} is an axis
    "abs": "|{0}|", "norm1": "‖{0}‖₁", "norm_inf": "‖{0}‖∞", "pnorm": "‖{0}‖",
    "logistic": "log(1 + exp({0}))", "log1p": "log(1 + {0})", "log_sum_exp": "log(Σ{i} exp({0}))",
    "xexp": "({a}∘exp({0}))", "matrixfrac": "({a}ᵀ {b}^{{−1}} {a})",
    "tr_inv": named("trace") + "({a}^{{−1}})",
}  # fmt: skip
_SETTINGS = {  # the attribute that holds what a function or a cone takes beside its arguments
    "huber": "M", "sum_largest": "k", "lambda_sum_largest": "k", "diag_vec": "k", "diag_mat": "k",
    "geomean": "w", "perspective": "f", "powcone3d": "alpha", "powconend": "alpha",
}  # fmt: skip
_CONES = {
    "expcone": "exponential", "powcone3d": "power", "powconend": "power",
    "rsoc": "rotated second-order",
}  # fmt: skip
_STRUCTURES = {
    "symmetric": "symmetric", "PSD": "symmetric", "NSD": "symmetric", "diag": "diagonal",
    "hermitian": "Hermitian", "complex": "complex", "imag": "imaginary",
}  # fmt: skip
_NORMS = ("norm1", "norm_inf", "pnorm", "quad_over_lin")
_STACKS = ("hstack", "vstack", "concatenate")
_RELATIONS = {"≤": "<=", "≥": ">=", "=": "=="}


class Notation:
    """Writes expressions, and keeps the symbols in them, each of which has one meaning."""

    def __init__(self, spaces: Any = ()) -> None:
        self._symbols: dict[int, Formula] = {}
        """Of variables and other nodes, by their id."""
        self._meanings: dict[str, tuple[str, int]] = {}
        """For each symbol, its words in the legend and a checksum of what it stands for."""
        self._arrays: dict[str, Any] = {}
        self._used: set[str] = set()
        self._calls = {rows: call for space in spaces for rows, call in space.call_of.items()}
        for space in spaces:
            self.define(named(space.name), "")
            self._leaf(space.w)
            for node in (space.b, space.intercept, space.root.b) if space.b is not None else ():
                self.call(node, self.define(named(f"b{space.suffix}"), ""))

    def call(self, node: Any, symbol: str | Formula) -> None:
        """From now on, write this node so."""
        self._symbols[id(node)] = Formula(symbol) if isinstance(symbol, str) else symbol

    def read(self, problem: Any, parts: Iterable[Any] | None = None) -> None:
        """Give symbols to a problem's variables, then to its arrays or those of some constraints.

        The user's names come first, so that no array takes one of them.
        """
        for leaf in sorted([*problem.variables(), *problem.parameters()], key=is_unnamed):
            self._leaf(leaf, _dimensions(leaf.shape) if leaf.size > 1 else "")
        if parts is None:
            self.formula(problem.objective.expr)
        for constraint in problem.constraints if parts is None else parts:
            self.constraint(constraint)
        self._used.clear()

    def define(
        self, symbol: str, meaning: str, *data: Any, numbered: bool = False, index: str = ""
    ) -> str:
        """Use a symbol. If it has another meaning or other data, it gets primes, or a number.

        With an `index`, the meaning is that of one entry.
        """
        marks = map(subscript, count(2)) if numbered else ("′" * k for k in count(1))
        entry = (f"{index} {meaning}" if meaning else "", checksum(data))
        candidates = (symbol + mark for mark in chain([""], marks))
        free = next(s for s in candidates if self._meanings.setdefault(s, entry) == entry)
        self._used.add(free)
        return free

    def legend(self) -> list[str]:
        """What the symbols stand for that have been used since the last legend. Arrays are last."""
        used = [s for s, (meaning, _) in self._meanings.items() if meaning and s in self._used]
        self._used.clear()
        return [s + self._meanings[s][0] for s in sorted(used, key=self._arrays.__contains__)]

    def rows(self, call: Any) -> str:
        """The symbol for the rows of one f(X)."""
        first, size = call.space.calls[0], len(call.slots)
        if call is not first and call.slots.max() < len(first.slots):
            return self.define(call.rows, f"= {self.rows(first)}[{self.indices(call.slots)}]")
        return self.define(call.rows, f"has {size:,} row{'s' * (size > 1)}", id(call))

    def indices(self, places: Any) -> str:
        """The symbol for an array of positions, which count from 0."""
        if places.ndim > 1:
            return self.define("I", preview(places), places, numbered=True)
        shown, size = list(map(number, places[:_SHOWN_INDICES].tolist())), ""
        if len(places) > _SHOWN and (np.diff(places) == 1).all():
            shown = [*shown[:2], "…", number(int(places[-1]))]
        elif len(places) > _SHOWN_INDICES:
            shown, size = [*shown[:_SHOWN], "…"], f" with {len(places):,} entries"
        return self.define("I", f"= ({', '.join(shown)}){size}", places, numbered=True)

    def declared(self, variable: Any) -> Iterator[str]:
        """The constraints that a variable's declaration makes, such as nonneg=True."""
        symbol = self.term(variable)
        for attribute, structure in _STRUCTURES.items():
            if variable.attributes[attribute]:
                yield f"{symbol} {named(f'is {structure}')}"
        if variable.sparse_idx is not None:
            entries = ", ".join(map(self.indices, variable.sparse_idx))
            yield f"{symbol} {named('is 0 outside')} {symbol}[{entries}]"
        yield from map(self.constraint, variable.domain)

    def array(self, values: Any, letter: str = "c") -> Formula:
        """A number, or a multiple of the symbol for an array."""
        flat = values.data if sparse.issparse(values) else np.ravel(values)
        real = not sparse.issparse(values) and np.isrealobj(flat)
        if real and np.allclose(flat, flat[:1], rtol=1e-12, atol=0):
            return Formula(factor=float(flat[0]) if flat.size else 0.0)
        for symbol, known in self._arrays.items():
            if ratio := _ratio(values, known):
                self._used.add(symbol)
                return Formula(symbol).times(ratio)
        if values.ndim > 1:
            letter = "M"
        elif (np.abs(flat) == 1).all():
            letter = "s" if "y" in self._arrays else "y"
        symbol = self.define(letter, preview(values), values, numbered=True)
        self._arrays[symbol] = values
        return Formula(symbol)

    def apart(self, values: Any) -> list[Any]:
        """The array, or a multiple of one that has a symbol and a constant, which add up to it."""
        for known in self._arrays.values():
            if known.shape == values.shape and len(values) > 2 and _plain(known) and np.ptp(values):
                ratio = float(f"{np.ptp(values) / np.ptp(known):.12g}")
                for part in (ratio * known, -ratio * known):
                    if np.ptp(rest := values - part) <= (noise := 1e-11 * np.abs(values).max()):
                        return [part, np.full(len(rest), rest[0] * (abs(rest[0]) > noise))]
        return [values]

    def term(self, expression: Any) -> str:
        return str(self.formula(expression))

    def constraint(self, constraint: Any, *, as_typed: bool = False) -> str:
        kind, sides = trees.kind(constraint), [self.term(side) for side in constraint.args]
        if kind in ("inequality", "equality"):
            left, right = map(_weight, constraint.args)
            relation = "=" if kind == "equality" else "≥" if left < right else "≤"
            relation = _RELATIONS[relation] if as_typed else relation
            return f" {relation} ".join(sides[::-1] if left < right else sides)
        if kind == "soc":
            t, x = constraint.args
            each = _along(self.formula(x), _axis(constraint, x) * (t.size > 1))
            return f"‖{each}‖ ≤ {sides[0]}"
        if relation := {"nonneg": "≥", "nonpos": "≤", "zero": "=", "psd": "⪰"}.get(kind, ""):
            return f"{sides[0]} {relation} 0"
        cone = named(f"the {_CONES.get(kind, kind)} cone")
        exponents = "".join(f" {named('of')} {setting}" for setting in self._settings(constraint))
        return f"({', '.join(sides)}) ∈ {cone}{exponents}"

    def formula(self, node: Any, letter: str = "c") -> Formula:
        """A CVXPY expression. A new array in it is called after `letter`."""
        kind = trees.kind(node)
        if id(node) in self._symbols:
            self._used.add(self._symbols[id(node)].text)
            return self._symbols[id(node)]
        if kind == "evaluation":
            call = self._calls.get(node.rows)  # none in a part that a problem is refusing
            rows = self.rows(call) if call else f"X{node.space.mark}"
            return Formula(f"{named(node.space.name)}({rows})")
        if kind != "negexpression" and not node.variables() and not node.parameters():
            return self.array(
                node.value if sparse.issparse(node.value) else np.asarray(node.value), letter
            )
        if not node.args:
            return Formula(self._leaf(node))
        if kind in _UNSEEN:
            return self.formula(node.args[0], letter)
        if kind == "symbolicquadform":  # how CVXPY holds squares, with a diagonal matrix
            x, sizes = self.formula(node.args[0]), self.array(node.args[1].value.diagonal())
            if sizes.text:
                return Formula(f"{sizes.text}·{x.within(ATOM)}²", ENTRYWISE, sizes.factor)
            entrywise = node.size > 1 or node.args[0].size == 1
            return Formula(f"{x.within(ATOM)}²" if entrywise else f"‖{x}‖²", POWER, sizes.factor)
        if kind == "addexpression":
            # An array beside f(X) is what f is fitted to.
            beside = {trees.kind(_unsigned(part)) for part in node.args}
            letter = "y" if "evaluation" in beside and "y" not in self._arrays else "c"
            return added(self.formula(part, letter) for part in node.args)
        return self._atom(node, kind, [self.formula(part, letter) for part in node.args])

    def _leaf(self, leaf: Any, meaning: str = "") -> str:
        """The symbol of a variable or a parameter. The legend gives a parameter's value."""
        if isinstance(leaf, trees.Weights):  # a kernel's w is another variable in each problem
            return self.define(named(leaf.name()), "")
        if id(leaf) not in self._symbols:
            if not leaf.variables():
                meaning = "has no value" if leaf.value is None else preview(leaf.value)
            name = "t" if is_unnamed(leaf) else named(leaf.name())
            self.call(leaf, self.define(name, meaning, leaf.id, numbered=is_unnamed(leaf)))
        return self._symbols[id(leaf)].text

    def _settings(self, node: Any) -> list[Formula]:
        """What a function takes beside its arguments, as the M of huber(x, M)."""
        kind = trees.kind(node)
        value = getattr(node, _SETTINGS[kind]) if kind in _SETTINGS else None
        if hasattr(value, "args"):
            return [self.formula(value)]
        setting = Formula() if value is None else self.array(np.array(value, float))
        usual = value is None or not setting.factor or (kind == "geomean" and not setting.text)
        return [] if usual else [setting]

    def _atom(self, node: Any, kind: str, parts: list[Formula]) -> Formula:
        first, last, inner = parts[0], parts[-1], str(parts[0])
        over = _axis(node, node.args[0])
        if kind == "norms":
            each = ", ".join(f"‖{inner}{subscript(k + 1)}‖" for k in range(node.count or 0))
            return Formula(f"({each})" if (node.count or 0) > 1 else f"‖{inner}‖")
        if kind == "negexpression":
            return -first
        if kind == "divexpression" and not last.text:
            total = node.args[0]
            if (
                trees.kind(total) == "sum"
                and total.size == 1
                and total.args[0].size == last.factor > 1
            ):
                return Formula(f"{named('mean')}({self.term(total.args[0])})")
            return first.times(1 / last.factor)
        if kind in ("multiply", "mulexpression"):
            return _product(node, parts)
        if kind == "sum" and trees.kind(node.args[0]) == "norms" and node.args[0].size > 1:
            return Formula(f"Σₖ ‖{self.term(node.args[0].args[0])}ₖ‖", SERIES)
        if kind == "sum":
            return Formula(f"Σ{over} {first.unscaled.within(SERIES)}", SERIES, first.factor)
        if kind in _NORMS:
            inner = _along(first, over)
        if kind == "quad_over_lin":
            squared = Formula(f"‖{inner}‖²", POWER)
            return self._atom(node, "divexpression", [squared, last])
        if kind == "divexpression":
            return Formula(f"{first.within(PRODUCT)} / {last.within(POWER)}", SERIES)
        if kind == "power":
            return Formula(raised(first.within(ATOM), float(node.p.value)), POWER)
        if kind == "quadform":
            x = first.within(ATOM)
            return Formula(f"{x}ᵀ {last.within(ATOM)} {x}", PRODUCT)
        if kind in ("index", "special_index", "transpose"):
            mark = "ᵀ" if kind == "transpose" else f"[{self._index(node)}]"
            return Formula(first.unscaled.within(ATOM) + mark, factor=first.factor)
        if kind == "reshape":
            return _reshaped(node, first)
        if kind in _STACKS:  # a constant piece shows its length
            ones = (f"𝟏{subscript(piece.size)}" * (piece.size > 1) for piece in node.args)
            parts = [p._replace(text=p.text or one) for p, one in zip(parts, ones, strict=True)]
        if kind in _PATTERNS:
            text = _PATTERNS[kind].format(inner, a=first.within(ATOM), b=last.within(ATOM), i=over)
            order = float(node.p) if kind == "pnorm" else 2
            return Formula(text + f"_{{{number(order)}}}" * (order != 2))
        arguments = [*parts, *self._settings(node)]
        name = named(_FUNCTIONS.get(kind, kind.replace("_", " ")))
        return Formula(f"{name}{over}({', '.join(map(str, arguments))})")

    def _index(self, node: Any) -> str:
        key, shape, written = node.get_data()[-1], node.args[0].shape, []
        for part in key if isinstance(key, tuple) else (key,):
            if isinstance(part, slice):
                ends = [part.start, part.stop, *[part.step] * (part.step not in (None, 1))]
                written.append(":".join("" if end is None else str(end) for end in ends))
            elif part is None or part is Ellipsis:
                written.append(named("None") if part is None else "…")
            else:
                places = np.array(part)
                places = (
                    np.flatnonzero(part) if places.dtype == bool and places.ndim == 1 else places
                )
                short = places.ndim == 0 or (places.size <= 3 and len(shape) == 1)
                written.append(", ".join(map(str, places.flat)) if short else self.indices(places))
        return ", ".join(written)


def is_unnamed(leaf: Any) -> bool:
    """Whether a variable or a parameter has only the name that CVXPY made up."""
    return bool(re.fullmatch(r"(var|param)\d+", leaf.name()))


def checksum(arrays: Iterable[Any]) -> int:
    """The CRC-32 of these numbers and arrays, dense or sparse."""
    value = 0
    for array in arrays:
        entries = sparse.coo_array(array) if sparse.issparse(array) else None
        parts = [array] if entries is None else [*entries.coords, entries.data]
        for part in (np.shape(array), *parts):
            kind = "<c16" if np.iscomplexobj(part) else "<f8"
            value = zlib.crc32(np.ascontiguousarray(part, kind).data, value)
    return value


def _axis(node: Any, argument: Any) -> str:
    """The index along which a function of a matrix works, if it has one."""
    axis = getattr(node, "axis", None)
    if axis is None or argument.ndim < 2:
        return ""
    return "".join(["ᵢ", "ⱼ", *map(subscript, range(2, argument.ndim))][k] for k in np.ravel(axis))


def _along(matrix: Formula, axis: str) -> str:
    """Column j or row i, for a norm that is taken along an axis."""
    return (
        matrix.within(ATOM) + {"ᵢ": "[:, j]", "ⱼ": "[i, :]"}.get(axis, axis)
        if axis
        else str(matrix)
    )


def _reshaped(node: Any, array: Formula) -> Formula:
    """A vector counts as a column, so only a row or another layout needs a mark."""
    before, after = ((*side.shape, 1, 1)[: max(side.ndim, 2)] for side in (node.args[0], node))
    if before == after:
        return array
    transposed = array.unscaled.within(ATOM) + "ᵀ"
    if before == after[::-1] and 1 in before:
        return Formula(transposed, factor=array.factor)
    if node.ndim == 1 and len(before) == 2:
        inner = transposed if node.order == "C" else array.unscaled
        return Formula(f"{named('vec')}({inner})", factor=array.factor)
    order = named("by rows" if node.order == "C" else "by columns")
    return Formula(f"{named('reshape')}({array}, {' × '.join(map(str, node.shape))}, {order})")


def _product(node: Any, parts: list[Formula]) -> Formula:
    """An entrywise product, or that of matrices or vectors."""
    factor = parts[0].factor * parts[1].factor
    inner = trees.kind(node) == "mulexpression"
    ones = [Formula("𝟏" * bool(inner and node.shape and side.size > 1)) for side in node.args]
    sides = (part.unscaled if part.text else one for part, one in zip(parts, ones, strict=True))
    left, right = sorted(sides, key=lambda side: not side.text)
    if not right.text:
        if left.text and inner and not node.shape:  # the same weight for every entry
            return Formula(f"Σ {left.within(SERIES)}", SERIES, factor)
        return left.times(factor)
    if any(side.size == 1 or trees.kind(side) == "promote" for side in node.args):
        precedence = min(PRODUCT, *(side.precedence or PRODUCT for side in (left, right)))
        return Formula(f"{left.within(ENTRYWISE)} {right.within(SERIES)}", precedence, factor)
    # A matrix product does not associate with ∘.
    sign, precedence = (" " if node.shape else "·", PRODUCT) if inner else ("∘", ENTRYWISE)
    return Formula(left.within(precedence) + sign + right.within(precedence), precedence, factor)


def _ratio(values: Any, known: Any) -> float:
    """The number whose product with `known` is `values`, or 0 if there is none."""
    if known is values or known.shape != values.shape or not (_plain(known) and _plain(values)):
        return float(known is values)
    ratio = float(np.vdot(known, values) / np.vdot(known, known))
    noise = 1e-12 * np.abs(values).max()
    return ratio if np.allclose(values, ratio * known, rtol=1e-12, atol=noise) else 0.0


def _plain(values: Any) -> bool:
    return not sparse.issparse(values) and np.isrealobj(values) and bool(np.isfinite(values).all())


def _unsigned(node: Any) -> Any:
    return node.args[0] if trees.kind(node) == "negexpression" else node


def _weight(side: Any) -> int:
    """The side with a function, or else with any variable, is written on the left."""
    kinds = {trees.kind(node) for node in trees.nodes(side)}
    if kinds & {"evaluation", "weights"}:
        return 2 + any(leaf.name() == "w" for leaf in side.variables())
    return 1 if side.variables() else 0


def _dimensions(shape: tuple[int, ...]) -> str:
    sizes = " × ".join(f"{size:,}" for size in shape)
    return f"is a {sizes} matrix" if len(shape) > 1 else f"has {sizes} entries"


def preview(values: Any) -> str:
    """What the legend says of a number or an array."""
    if np.ndim(values) != 1:
        return (
            _dimensions(values.shape)
            if np.ndim(values)
            else f"= {number(np.asarray(values).item())}"
        )
    shown = values if len(values) <= _SHOWN else values[:3]
    read = complex if np.iscomplexobj(values) else float
    entries = ", ".join(number(read(f"{value:.4g}")) for value in shown)
    return f"= ({entries}{', …' * (len(values) > _SHOWN)})"
