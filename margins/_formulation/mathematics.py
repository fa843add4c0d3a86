"""A user's CVXPY expressions, written as mathematics."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from margins._formulation.lazy import trees
from margins._formulation.notation import (
    ATOM,
    ENTRYWISE,
    POWER,
    PRODUCT,
    SERIES,
    Formula,
    added,
    named,
    number,
    subscript,
)

_SHOWN = 6  # entries of an array in the legend
_UNSEEN = {"promote", "broadcast_to", "reshape", "nonneg_wrap", "nonpos_wrap", "psd_wrap"}
_FUNCTIONS = {
    "maximum": "max", "minimum": "min", "hstack": "stack", "vstack": "stack", "entr": "entropy",
    "concatenate": "stack", "diag_vec": "diag", "diag_mat": "diag", "geomean": "geometric mean",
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
_NORMS = ("norm1", "norm_inf", "pnorm")
_RELATIONS = {"≤": "<=", "≥": ">=", "=": "=="}


class Notation:
    """Writes expressions, and gives a symbol to each array and each unnamed variable in them."""

    def __init__(self, spaces: Any = ()) -> None:
        self._symbols: dict[int, str] = {
            id(space.b): named(f"b{space.suffix}") for space in spaces if space.b is not None
        }
        self._arrays: dict[str, Any] = {}
        self._meanings: dict[str, str] = {}
        self._used: set[str] = set()
        self._unnamed = 0

    def call(self, node: Any, symbol: str) -> None:
        """From now on, write this node so."""
        self._symbols[id(node)] = symbol

    def read(self, problem: Any) -> None:
        """Give symbols to the arrays of a CVXPY problem, without using them yet."""
        self.formula(problem.objective.expr)
        for constraint in problem.constraints:
            self.constraint(constraint)
        self._used.clear()

    def define(self, symbol: str, meaning: str) -> str:
        """Use a symbol, with primes if it means something else already."""
        while self._meanings.setdefault(symbol, meaning) != meaning:
            symbol += "′"
        self._used.add(symbol)
        return symbol

    def legend(self) -> list[str]:
        """What the symbols stand for that have been used since the last legend."""
        used, self._used = self._used, set()
        meanings = self._meanings | {s: preview(values) for s, values in self._arrays.items()}
        return [f"{symbol} {meaning}" for symbol, meaning in meanings.items() if symbol in used]

    def array(self, values: Any, letter: str = "c") -> Formula:
        """A number, or a multiple of the symbol for an array."""
        flat = values.data if sparse.issparse(values) else np.ravel(values)
        if not sparse.issparse(values) and np.allclose(flat, flat[:1], rtol=1e-12, atol=0):
            return Formula(factor=float(flat[0]) if flat.size else 0.0)
        for symbol, known in self._arrays.items():
            if ratio := _ratio(values, known):
                self._used.add(symbol)
                return Formula(symbol).times(ratio)
        if values.ndim > 1:
            letter = "M"
        elif (np.abs(flat) == 1).all():
            letter = "s" if "y" in self._arrays else "y"
        count = sum(symbol[0] == letter for symbol in self._arrays)
        symbol = letter + subscript(count + 1) * (count > 0)
        self._arrays[symbol] = values
        self._used.add(symbol)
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
            return f"‖{sides[1]}‖ ≤ {sides[0]}"
        relation = {"nonneg": "≥ 0", "nonpos": "≤ 0", "zero": "= 0", "psd": "⪰ 0"}.get(kind, "")
        cone = named("the exponential cone" if kind == "expcone" else "a cone")
        return f"{sides[0]} {relation}" if relation else f"({', '.join(sides)}) ∈ {cone}"

    def formula(self, node: Any, letter: str = "c") -> Formula:
        """A CVXPY expression. A new array in it is called after `letter`."""
        kind = trees.kind(node)
        if id(node) in self._symbols:
            return Formula(self._symbols[id(node)])
        if kind == "evaluation":
            count = len(node.call.slots)
            rows = self.define(node.call.rows, f"has {count:,} row{'s' * (count > 1)}")
            return Formula(f"{named(node.call.space.name)}({rows})")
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

    def _leaf(self, leaf: Any) -> str:
        if not is_unnamed(leaf):
            return named(leaf.name())
        self._unnamed += 1
        self.call(leaf, "t" + subscript(self._unnamed) * (self._unnamed > 1))
        return self._symbols[id(leaf)]

    def _atom(self, node: Any, kind: str, parts: list[Formula]) -> Formula:
        first, last, inner = parts[0], parts[-1], str(parts[0])
        over = {0: "ᵢ", 1: "ⱼ"}.get(getattr(node, "axis", -1), "") * (node.args[0].ndim > 1)
        if kind == "negexpression":
            return -first
        if kind == "divexpression" and not last.text:
            total = node.args[0]
            if trees.kind(total) == "sum" and total.args[0].size == last.factor > 1:
                return Formula(f"{named('mean')}({self.term(total.args[0])})")
            return first.times(1 / last.factor)
        if kind in ("multiply", "mulexpression"):
            return _product(node, parts)
        if kind == "sum":
            return Formula(f"Σ{over} {first.unscaled.within(SERIES)}", SERIES, first.factor)
        if kind == "quad_over_lin":
            squared = Formula(f"‖{inner}‖²", POWER)
            return self._atom(node, "divexpression", [squared, last])
        if kind == "divexpression":
            return Formula(f"{first.within(PRODUCT)} / {last.within(POWER)}", SERIES)
        if kind == "power":
            p = float(node.p.value)
            power = {2.0: "²", 3.0: "³"}.get(p, f"^{{{number(p)}}}")
            return Formula(first.within(ATOM) + power, POWER)
        if kind == "quadform":
            x = first.within(ATOM)
            return Formula(f"{x}ᵀ {last.within(ATOM)} {x}", PRODUCT)
        if kind in ("index", "special_index", "transpose"):
            mark = "ᵀ" if kind == "transpose" else f"[{self._index(node)}]"
            return Formula(first.unscaled.within(ATOM) + mark, factor=first.factor)
        if kind in _NORMS and over:
            inner = first.within(ATOM) + ("[:, j]" if over == "ᵢ" else "[i, :]")
        if kind in _PATTERNS:
            text = _PATTERNS[kind].format(inner, a=first.within(ATOM), b=last.within(ATOM), i=over)
            order = float(node.p) if kind == "pnorm" else 2
            return Formula(text + f"_{{{number(order)}}}" * (order != 2))
        arguments = [*parts, *([self.formula(node.M)] if kind == "huber" else [])]
        arguments += [Formula(factor=node.k)] if kind.endswith("sum_largest") else []
        name = named(_FUNCTIONS.get(kind, kind.replace("_", " ")))
        return Formula(f"{name}{over}({', '.join(map(str, arguments))})")

    def _index(self, node: Any) -> str:
        key, shape, written = node.get_data()[-1], node.args[0].shape, []
        for part in key if isinstance(key, tuple) else (key,):
            if isinstance(part, slice):
                ends = [part.start, part.stop, *[part.step] * (part.step not in (None, 1))]
                written.append(":".join("" if end is None else str(end) for end in ends))
            elif part is not None and part is not Ellipsis:
                places = np.flatnonzero(part) if np.asarray(part).dtype == bool else np.array(part)
                short = places.size <= 3 and len(shape) == 1
                listed = ", ".join(map(str, places.ravel()))
                written.append(listed if short else str(self.array(places, "I")))
        return ", ".join(written)


def is_unnamed(leaf: Any) -> bool:
    """Whether a variable or a parameter has only the name that CVXPY made up."""
    return bool(re.fullmatch(r"(var|param)\d+", leaf.name()))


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
    return not sparse.issparse(values) and bool(np.isfinite(values).all())


def _unsigned(node: Any) -> Any:
    return node.args[0] if trees.kind(node) == "negexpression" else node


def _weight(side: Any) -> int:
    """The side with a function, or else with any variable, is written on the left."""
    kinds = {trees.kind(node) for node in trees.nodes(side)}
    if kinds & {"evaluation", "weights"}:
        return 2 + any(leaf.name() == "w" for leaf in side.variables())
    return 1 if side.variables() else 0


def preview(values: Any) -> str:
    """What the legend says of an array."""
    if values.ndim > 1:
        return f"is a {' × '.join(f'{size:,}' for size in values.shape)} matrix"
    shown = values if len(values) <= _SHOWN else values[:3]
    return (
        f"= ({', '.join(number(float(f'{v:.4g}')) for v in shown)}{', …' * (len(values) > _SHOWN)})"
    )
