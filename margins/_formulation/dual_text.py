"""A derived dual as formulas. They are read off its numbers, so they cannot disagree with it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._formulation.canonical import Canonical, Link
from margins._formulation.changes import Dual
from margins._formulation.mathematics import Formula, Notation, added, preview
from margins._formulation.notation import named, number, subscript

_TINY = 6  # up to this many variables, the formulas have the numbers filled in
_FOR_EACH = f" {named('for each')} j"


class Block(NamedTuple):
    """Variables of a dual that share a letter."""

    letter: str
    variables: Indices
    mark: str = ""

    @property
    def symbol(self) -> str:
        return self.letter + "ᵢ" * (len(self.variables) > 1) + self.mark

    @property
    def sum(self) -> str:
        return "Σᵢ " * (len(self.variables) > 1)


class DualText:
    """Writes the parts of one dual."""

    def __init__(
        self, canonical: Canonical, dual: Dual, blocks: Sequence[Block], notation: Notation
    ) -> None:
        self.canonical, self.dual, self.blocks, self.notation = canonical, dual, blocks, notation
        self.meanings: dict[str, str] = {}
        """Of the symbols for points and their combinations."""
        self.tiny = len(dual.p) <= _TINY
        self._each = {
            int(j): block.letter + subscript(k) * (len(block.variables) > 1) + block.mark
            for block in (blocks if self.tiny else ())
            for k, j in enumerate(block.variables)
        }

    def legend(self, formulas: str) -> list[str]:
        """What the symbols in these formulas stand for."""
        own = [f"{symbol} {meaning}" for symbol, meaning in self.meanings.items()]
        return [*self.notation.legend(formulas), *own]

    def objective(self) -> str:
        dual, links = self.dual, zip(self.canonical.links, self.canonical.penalties, strict=True)
        terms = [number(dual.constant)] * bool(abs(dual.constant) > 1e-9 * np.abs(dual.p).sum())
        terms += self._linear(-dual.p) + self._linear(-dual.d / 2, "²")
        for link, penalty in links:
            if penalty.any() and self.tiny and (square := self._expanded(link, penalty)):
                terms += square
            elif penalty.any():
                terms.append(_times(-0.5 / penalty.max(), _squared(self.weights(link))))
        return added(terms)

    def weights(self, link: Link) -> str:
        """c + Σ zⱼaⱼ for one function, which is κw."""
        span, terms = slice(link.start, link.start + link.size), []
        for block in self.blocks:
            if (atoms := self.dual.atoms[block.variables][:, span]).nnz:
                sizes, vector = self._atom(link, atoms, "ᵢ" * (len(block.variables) > 1))
                terms.append(self._term(sizes, block, block.sum, f"{block.symbol} {vector}"))
        if link.gram.shift.any():
            pulled = np.abs(self.dual.c) + abs(self.dual.atoms).sum(axis=0)
            if link.split(pulled)[1].any():  # a pull on w's entries makes the origin matter
                self.meanings["x"] = f"is measured from the point m {preview(link.gram.shift)}"
        return added([*terms, *self._constant(link)])

    def _constant(self, link: Link) -> Iterator[str]:
        """The part of κw that the objective's linear terms put there."""
        points, entries = link.split(self.dual.c)
        if link.outputs > 1 and (points.any() or entries.any()):
            yield self._meaning("w₀", "is the objective's own pull on each output's w")
        elif points.any():
            sizes = self.notation.array(points[:, 0])
            yield _times(
                sizes.factor, f"Σᵢ {f'{sizes.text}ᵢ ' * bool(sizes.text)}{_phi(link)('xᵢ')}"
            )
        if link.outputs == 1 and entries.any():
            yield str(self.notation.array(entries[:, 0]))

    def equalities(self, rows: Indices, side: float = 0.0) -> str:
        """These rows of Bz = r, which come from one primal variable; of ≤ where `side` is 1."""
        turned = self.dual.B[rows].max() <= 0 or self.dual.r[rows].sum() < 0
        sign, terms = side or (-1.0 if turned else 1.0), []
        B, r, relation = sign * self.dual.B[rows], sign * self.dual.r[rows], "≤" if side else "="
        if self.tiny or len(rows) == 1:
            each = zip(B.toarray(), r, strict=True)
            return ",  ".join(f"{added(self._linear(a))} {relation} {number(v)}" for a, v in each)
        for block in self.blocks:
            if not (own := B[:, block.variables]).nnz:
                continue
            if own.shape == (own.nnz, own.nnz) and own.diagonal().all():
                terms.append(self._term(own.diagonal(), block, "", block.symbol).replace("ᵢ", "ⱼ"))
            elif own.shape == (own.nnz, 1):
                terms.append(self._term(own.data, block, "", block.symbol).replace("ᵢ", "ⱼ"))
            elif np.bincount(own.indices).max() == 1:
                self.meanings["Gⱼ"] = "has the multipliers whose constraints speak of entry j"
                sizes = own.sum(axis=0) if len(np.unique(own.data)) > 1 else own.data
                terms.append(self._term(sizes, block, "Σ_{i∈Gⱼ} ", block.symbol))
            else:
                terms.append(f"Σᵢ {self.notation.array(own).text}ⱼᵢ {block.symbol}")
        return f"{added(terms)} {relation} {self._entry(r, 'ⱼ')}{_FOR_EACH}"

    def boxes(self, variables: Indices) -> str:
        """The bounds of the blocks that hold these variables."""
        boxes = [self._box(block) for block in self.blocks if block.variables[0] in variables]
        return ",  ".join(filter(None, boxes))

    def _box(self, block: Block) -> str:
        lo, hi = self.dual.lo[block.variables], self.dual.hi[block.variables]
        upper = f" ≤ {self._entry(hi, 'ᵢ', 'C')}" if np.isfinite(hi).any() else ""
        if not np.isfinite(lo).any():
            return upper and block.symbol + upper
        lower = self._entry(lo, "ᵢ")
        return f"{lower} ≤ {block.symbol}{upper}" if upper else f"{block.symbol} ≥ {lower}"

    def _entry(self, values: Floats, index: str, letter: str = "c") -> str:
        formula = self.notation.array(values, letter)
        return str(formula._replace(text=formula.text + index * bool(formula.text)))

    def _linear(self, sizes: Floats, power: str = "") -> list[str]:
        if self.tiny:
            return [_times(sizes[j], name + power) for j, name in self._each.items() if sizes[j]]
        terms = []
        for block in self.blocks:  # y − ε is written so, and not as a new array
            for part in self.notation.apart(sizes[block.variables]):
                if part.any():
                    terms.append(self._term(part, block, block.sum, block.symbol + power))
        return terms

    def _term(self, sizes: Floats, block: Block, lead: str, body: str) -> str:
        sign = -1.0 if sizes.max() <= 0 else 1.0  # a cost is subtracted, not a negative one added
        formula = self.notation.array(sign * sizes)
        return _times(
            sign * formula.factor, f"{lead}{f'{formula.text}ᵢ ' * bool(formula.text)}{body}"
        )

    def _atom(self, link: Link, atoms: Any, i: str) -> tuple[Floats, str]:
        """The atoms of a block, as a number for each times a vector."""
        counts, points = np.diff(atoms.indptr), len(link.slots)
        outputs, places = np.divmod(atoms.indices, points + link.width)
        phi, of_points = _phi(link), places.max() < points
        if counts.max() == 1 and of_points and link.outputs == 1:
            return atoms.sum(axis=1), phi(self._point(link, link.slots[places], i))
        if counts.max() == 1 and of_points:
            meaning = f"is {phi('x')} of one row, in the w of one output"
            return atoms.sum(axis=1), self._meaning(f"a{i}", meaning)
        if counts.max() == 1 and places.min() >= points:
            return atoms.sum(axis=1), self._meaning(f"e{i}", "picks one entry of w")
        if set(counts) <= {0, 2} and not atoms.sum(axis=1).any() and of_points:
            sizes = atoms.max(axis=1).toarray().ravel()
            sizes = sizes[counts > 0] if np.ptp(sizes[counts > 0]) == 0 else sizes
            if link.outputs == 1:
                self._meaning(f"x{i}, x′{i}", "are the two rows of a pair")
                return sizes, f"({phi(f'x{i}')} − {phi(f'x′{i}')})"
            if (places[::2] == places[1::2]).all():
                meaning = f"adds {phi('x')} of a row to one output's w and takes it from another's"
                return sizes, self._meaning(f"a{i}", meaning)
        kinds = [phi("x")] * bool(places.min() < points) + ["of w's basis"] * (not of_points)
        most = f"{'up to ' * bool(np.ptp(counts))}{counts.max():,} vectors {' or '.join(kinds)}"
        meaning = f"is a weighted sum of {most}{', by output' * bool(outputs.any())}"
        return np.ones(1), self._meaning(f"a{i}", meaning)

    def _point(self, link: Link, slots: Indices, i: str) -> str:
        """xᵢ for the rows of X, x₂ᵢ for those of X₂, and so on."""
        call = next((c for c in link.space.calls if np.array_equal(c.slots, slots)), None)
        if call is None or call.number == 1:
            return f"x{i}"
        row = "row i" if i else "the row"
        return self._meaning(f"x{subscript(call.number)}{i}", f"is {row} of {call.rows}")

    def _meaning(self, symbol: str, meaning: str) -> str:
        """The symbol, with primes if it means something else already."""
        while self.meanings.setdefault(symbol, meaning) != meaning:
            symbol += "′"
        return symbol

    def _expanded(self, link: Link, penalty: Floats) -> list[str]:
        """−‖c + Σ zⱼaⱼ‖²/2κ as a polynomial. Nothing, where that needs many kernel values."""
        atoms = sparse.vstack([self.dual.atoms, sparse.csr_array(self.dual.c[None])], "csc")
        points, entries = link.split(np.arange(atoms.shape[1]))
        used = np.flatnonzero(np.diff(atoms.indptr)[points].any(axis=1))
        if len(used) > _TINY**2 or not penalty.all() or link.gram.shift.any():
            return []
        Q = np.zeros((atoms.shape[0],) * 2)
        for output, kappa in enumerate(penalty):
            A, direct = (atoms[:, own[:, output]].toarray() for own in (points[used], entries))
            if link.space.linear:
                vectors = A @ link.gram.X[used] + direct
                Q += vectors @ vectors.T / kappa
            elif direct.any():
                return []
            elif used.size:
                Q += A @ link.gram.block(used, used) @ A.T / kappa
        return list(self._monomials(Q * (np.abs(Q) > 1e-12 * np.abs(Q).max()))) or ["0"]

    def _monomials(self, Q: Floats) -> Iterator[str]:
        names = [*self._each.items(), (len(Q) - 1, "")]
        for k, (i, first) in enumerate(names):
            for j, second in names[k:]:
                if Q[i, j]:
                    body = first + ("²" * bool(first) if i == j else second)
                    yield _times(-Q[i, j] / (1 + (i == j)), body)


def listed(conditions: Iterable[str]) -> str:
    """One line for them all, which says "for each j" once where each of them does."""
    parts = list(conditions)
    if all(part.endswith(_FOR_EACH) for part in parts):
        return ",  ".join(part.removesuffix(_FOR_EACH) for part in parts) + _FOR_EACH
    return ",  ".join(parts)


def _times(factor: float, body: str) -> str:
    return str(Formula(body, factor=float(f"{factor:.12g}")))


def _phi(link: Link) -> Callable[[str], str]:
    """How a point's features are written. A mark tells one function's φ from another's."""
    mark = link.space.mark
    return lambda point: point if link.space.linear and not mark else f"φ{mark}({point})"


def _squared(weights: str) -> str:
    """‖…‖², through the kernel where that is one sum over the rows."""
    if one_sum := re.fullmatch(r"−?Σᵢ ([^Σ]*) φ\(xᵢ\)", weights):
        return f"Σᵢⱼ {one_sum[1]} {one_sum[1].replace('ᵢ', 'ⱼ')} k(xᵢ, xⱼ)"
    alone = not re.search(" [+−] ", weights)
    return f"‖{weights.removeprefix('−') if alone else weights}‖²"
