"""A user's CVXPY expressions, written as mathematics."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._formulation.lazy import trees
from margins._formulation.notation import named, number, subscript

_SUM, _PRODUCT, _ATOM = range(3)  # how tightly a formula binds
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


class Formula(NamedTuple):
    """`factor` times `text`. A number has no text."""

    text: str
    binds: int = _ATOM
    factor: float = 1.0

    def __str__(self) -> str:
        return self.within(_SUM)

    def within(self, binds: int) -> str:
        """As text, in brackets if it binds less tightly than this."""
        if not self.text:
            return number(self.factor)
        if self.factor == 1:
            return self.text if self.binds >= binds else f"({self.text})"
        size = {1.0: "", 0.5: "½", 0.25: "¼"}.get(abs(self.factor), f"{number(abs(self.factor))} ")
        size += " " * (size in ("½", "¼") and self.text[0] not in "‖(")
        text = "−" * int(self.factor < 0) + size + Formula(self.text, self.binds).within(_PRODUCT)
        return text if binds <= (_SUM if self.factor < 0 else _PRODUCT) else f"({text})"


def added(terms: list[str]) -> str:
    """A sum of terms, of which some start with a minus sign."""
    return " + ".join(term for term in terms if term not in ("", "0")).replace(" + −", " − ") or "0"


class Notation:
    """Writes expressions, and gives a symbol to each array and each unnamed variable in them."""

    def __init__(self, spaces: Any = ()) -> None:
        self._symbols: dict[int, str] = {
            id(space.b): named(f"b{space.suffix}") for space in spaces if space.b is not None
        }
        self._arrays: dict[str, Any] = {}
        self._rows: dict[str, str] = {}
        self._unnamed = 0

    def call(self, node: Any, symbol: str) -> None:
        """From now on, write this node so."""
        self._symbols[id(node)] = symbol

    def read(self, problem: Any) -> None:
        """Give symbols to the arrays of a CVXPY problem."""
        self.term(problem.objective.expr)
        for constraint in problem.constraints:
            self.constraint(constraint)

    def legend(self, formulas: str) -> list[str]:
        """What those symbols stand for that occur in the formulas."""
        meanings = {symbol: preview(values) for symbol, values in self._arrays.items()}
        used = set(re.findall("[a-zA-Z][₀-₉]*", formulas))
        used |= {rows for rows in self._rows if rows in formulas}
        return [f"{s} {meaning}" for s, meaning in (self._rows | meanings).items() if s in used]

    def array(self, values: Any, letter: str = "c") -> Formula:
        """A number, or a multiple of the symbol for an array."""
        flat = values.data if sparse.issparse(values) else np.ravel(values)
        if not sparse.issparse(values) and np.allclose(flat, flat[:1], rtol=1e-12, atol=0):
            return Formula("", factor=float(flat[0]) if flat.size else 0.0)
        for symbol, known in self._arrays.items():
            if known is values:
                return Formula(symbol)
            if known.shape == values.shape and _plain(known) and _plain(values):
                ratio = float(np.vdot(known, values) / np.vdot(known, known))
                if np.allclose(values, ratio * known, rtol=1e-12, atol=1e-12 * np.abs(flat).max()):
                    return Formula(symbol, factor=float(f"{ratio:.12g}"))
        if values.ndim > 1:
            letter = "M"
        elif (np.abs(flat) == 1).all():
            letter = "s" if "y" in self._arrays else "y"
        count = sum(symbol[0] == letter for symbol in self._arrays)
        symbol = letter + subscript(count + 1) * (count > 0)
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
        return self._formula(expression).within(_SUM)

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

    def _formula(self, node: Any, letter: str = "c") -> Formula:
        kind = trees.kind(node)
        if id(node) in self._symbols:
            return Formula(self._symbols[id(node)])
        if kind == "evaluation":
            rows = node.call.rows
            self._rows[rows] = f"has {len(node.call.slots):,} row{'s' * (node.shape[0] > 1)}"
            return Formula(f"{named(node.call.space.name)}({rows})")
        if kind != "negexpression" and not node.variables() and not node.parameters():
            return self.array(
                node.value if sparse.issparse(node.value) else np.asarray(node.value), letter
            )
        if not node.args:
            return Formula(self._leaf(node))
        if kind in _UNSEEN:
            return self._formula(node.args[0], letter)
        if kind == "symbolicquadform":  # how CVXPY holds squares, with a diagonal matrix
            x, sizes = self._formula(node.args[0]), self.array(node.args[1].value.diagonal())
            squares = (
                f"{x.within(_ATOM)}²" if node.size > 1 or node.args[0].size == 1 else f"‖{x}‖²"
            )
            if sizes.text:
                squares = f"{sizes.text}·{x.within(_ATOM)}²"
            return Formula(squares, factor=sizes.factor)
        if kind == "addexpression":
            # An array beside f(X) is what f is fitted to.
            beside = {trees.kind(_unsigned(part)) for part in node.args}
            letter = "y" if "evaluation" in beside and "y" not in self._arrays else "c"
            terms = [self._formula(part, letter).within(_SUM) for part in node.args]
            return Formula(added(terms), _SUM)
        return self._atom(node, kind, [self._formula(part, letter) for part in node.args])

    def _leaf(self, leaf: Any) -> str:
        if not is_unnamed(leaf):
            return named(leaf.name())
        self._unnamed += 1
        self.call(leaf, "t" + subscript(self._unnamed) * (self._unnamed > 1))
        return self._symbols[id(leaf)]

    def _atom(self, node: Any, kind: str, parts: list[Formula]) -> Formula:
        first, last, inner = parts[0], parts[-1], parts[0].within(_SUM)
        bare = [Formula(part.text, part.binds) for part in parts]
        over = {0: "ᵢ", 1: "ⱼ"}.get(getattr(node, "axis", -1), "") * (node.args[0].ndim > 1)
        if kind == "negexpression":
            return first._replace(factor=-first.factor)
        if kind == "divexpression" and not last.text:
            total = node.args[0]
            if trees.kind(total) == "sum" and total.args[0].size == last.factor > 1:
                return Formula(f"{named('mean')}({self.term(total.args[0])})")
            return first._replace(factor=first.factor / last.factor)
        if kind in ("multiply", "mulexpression"):
            return _product(node, parts)
        if kind == "sum":
            return Formula(f"Σ{over} {bare[0].within(_PRODUCT)}", _PRODUCT, first.factor)
        if kind == "quad_over_lin":
            squared = Formula(f"‖{inner}‖²")
            return self._atom(node, "divexpression", [squared, last])
        if kind == "divexpression":
            return Formula(f"{first.within(_PRODUCT)} / {last.within(_ATOM)}", _PRODUCT)
        if kind == "power":
            p = float(node.p.value)
            power = {2.0: "²", 3.0: "³"}.get(p, f"^{{{number(p)}}}")
            base = first.within(_ATOM)
            return Formula((f"({base})" if base[-1] in "²³}" else base) + power)
        if kind == "quadform":
            x = first.within(_ATOM)
            return Formula(f"{x}ᵀ {last.within(_ATOM)} {x}", _PRODUCT)
        if kind in ("index", "special_index", "transpose"):
            mark = "ᵀ" if kind == "transpose" else f"[{self._index(node)}]"
            return Formula(bare[0].within(_ATOM) + mark, factor=first.factor)
        if kind in _NORMS and over:
            inner = first.within(_ATOM) + ("[:, j]" if over == "ᵢ" else "[i, :]")
        if kind in _PATTERNS:
            text = _PATTERNS[kind].format(
                inner, a=first.within(_ATOM), b=last.within(_ATOM), i=over
            )
            order = float(node.p) if kind == "pnorm" else 2
            return Formula(text + f"_{{{number(order)}}}" * (order != 2))
        arguments = [*parts, *([self._formula(node.M)] if kind == "huber" else [])]
        arguments += [Formula("", factor=node.k)] if kind.endswith("sum_largest") else []
        name = named(_FUNCTIONS.get(kind, kind.replace("_", " ")))
        return Formula(f"{name}{over}({', '.join(part.within(_SUM) for part in arguments)})")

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
                written.append(listed if short else self.array(places, "I").within(_SUM))
        return ", ".join(written)


def is_unnamed(leaf: Any) -> bool:
    """Whether a variable or a parameter has only the name that CVXPY made up."""
    return bool(re.fullmatch(r"(var|param)\d+", leaf.name()))


def _product(node: Any, parts: list[Formula]) -> Formula:
    factor = parts[0].factor * parts[1].factor
    inner = trees.kind(node) == "mulexpression"
    ones = ["𝟏" * bool(inner and node.shape and side.size > 1) for side in node.args]
    texts = zip(parts, ones, strict=True)
    unknown = [Formula(part.text or one, part.binds) for part, one in texts if part.text or one]
    if len(unknown) == 2:
        scalar = any(side.size == 1 or trees.kind(side) == "promote" for side in node.args)
        sign = " " if scalar or (inner and node.shape) else "·" if inner else "∘"
        # A matrix product does not associate with ∘, and a Σ would take in what follows it.
        shut = [
            ("∘" in part.text and inner and not scalar) or (k == 0 and part.text[0] == "Σ")
            for k, part in enumerate(unknown)
        ]
        sides = (p.within(_ATOM if s else _PRODUCT) for p, s in zip(unknown, shut, strict=True))
        return Formula(sign.join(sides), _PRODUCT, factor)
    if unknown and inner and not node.shape:  # the same weight for every entry
        return Formula(f"Σ {unknown[0].within(_PRODUCT)}", _PRODUCT, factor)
    return (unknown[0] if unknown else Formula(""))._replace(factor=factor)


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
