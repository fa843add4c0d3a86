"""A derived dual as formulas. They are read off its numbers, so they cannot disagree with it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._duality.substitutions import Dual
from margins._modelling.canonical import Canonical, Link
from margins._notation.expression_text import Notation, preview
from margins._notation.formula import ATOM, SERIES, Formula, added, named, number, subscript

_TINY = 6  # up to this many variables, the formulas have the numbers filled in


class DualBlock(NamedTuple):
    """Variables of a dual that share a letter."""

    letter: str
    variables: Indices
    mark: str = ""

    def entry(self, index: str = "ᵢ") -> str:
        """As in αᵢ*. A single variable needs no index."""
        return self.letter + index * (len(self.variables) > 1) + self.mark

    @property
    def sum(self) -> str:
        return "Σᵢ " * (len(self.variables) > 1)


class DualText:
    """Writes the parts of one dual."""

    def __init__(
        self, canonical: Canonical, dual: Dual, blocks: Sequence[DualBlock], notation: Notation
    ) -> None:
        self.canonical, self.dual, self.blocks, self.notation = canonical, dual, blocks, notation
        self.tiny = len(dual.p) <= _TINY
        self._each = {
            int(j): block.entry(subscript(k))
            for block in (blocks if self.tiny else ())
            for k, j in enumerate(block.variables)
        }

    def objective(self) -> str:
        dual, links = self.dual, zip(self.canonical.links, self.canonical.penalties, strict=True)
        significant = abs(dual.constant) > 1e-9 * np.abs(dual.p).sum()
        terms = [Formula(factor=dual.constant * significant)]
        terms += self._linear(-dual.p) + self._linear(-dual.d / 2, "²")
        for link, penalty in links:
            if penalty.any() and self.tiny and (square := self._expanded(link, penalty)):
                terms += square
            elif np.ptp(penalty):  # each output has its own κ
                column = f"‖{self.weights(link).within(ATOM)}[:, j]‖²"
                terms.append(
                    self._term(-0.5 / np.where(penalty, penalty, np.inf), "Σⱼ ", column, "ⱼ")
                )
            elif penalty.any():
                terms.append(self._squared_norm(link).times(-0.5 / penalty.max()))
        return str(added(terms))

    def weights(self, link: Link) -> Formula:
        """c + Σ zⱼaⱼ for one function, which is κw."""
        terms = [
            self._term(sizes, block.sum, f"{block.entry()} {vector}")
            for block, sizes, vector in self._vectors(link)
        ]
        if link.gram.shift.any():
            reach = np.abs(self.dual.c) + abs(self.dual.atoms).sum(axis=0)
            if link.split(reach)[1].any():  # a term in w's entries makes the origin matter
                self.notation.define(
                    "x", f"is measured from the point m {preview(link.gram.shift)}"
                )
        return added([*terms, *self._constant(link)])

    def unpenalised(self, link: Link) -> str:
        """The constraint that takes the place of a missing ‖w‖², in the outputs that lack it."""
        penalty, weights = (
            self.canonical.penalties[self.canonical.links.index(link)],
            self.weights(link),
        )
        if not penalty.any():
            return f"{weights} = 0"
        return (
            f"{weights.within(ATOM)}[:, {self.notation.indices(np.flatnonzero(penalty == 0))}] = 0"
        )

    def _vectors(self, link: Link) -> Iterator[tuple[DualBlock, Floats, str]]:
        """Each block that has a part in this function's w, with its atoms as sizes and a vector."""
        for block in self.blocks:
            if (
                atoms := self.dual.atoms[block.variables][:, link.start : link.start + link.size]
            ).nnz:
                yield block, *self._atom(link, atoms, "ᵢ" * (len(block.variables) > 1))

    def _squared_norm(self, link: Link) -> Formula:
        """‖κw‖², through the kernel where w is one sum over the rows."""
        weights, vectors = self.weights(link), list(self._vectors(link))
        if not weights.terms and [vector for *_, vector in vectors] == ["φ(xᵢ)"]:
            block, sizes, _ = vectors[0]
            left, right = (self._term(sizes, "", block.entry(index), index) for index in "ᵢⱼ")
            return Formula(f"Σᵢⱼ {left.text} {right.text} k(xᵢ, xⱼ)").times(left.factor**2)
        return Formula(f"‖{-weights if weights.factor < 0 else weights}‖²")

    def _constant(self, link: Link) -> Iterator[Formula]:
        """The part of κw that the objective's linear terms put there."""
        points, entries = link.split(self.dual.c)
        if link.outputs > 1 and (points.any() or entries.any()):
            meaning = "comes from the objective's linear terms"
            yield Formula(self.notation.define("w₀", meaning, points, entries))
        elif points.any():
            yield self._combination(link, points[:, 0])
        if link.outputs == 1 and entries.any():
            array = self.notation.array(entries[:, 0])
            yield array._replace(text=array.text or "𝟏")

    def _combination(self, link: Link, sizes: Floats) -> Formula:
        """Σᵢ cᵢ φ(xᵢ), from a size for each point. It runs over the first X if it can."""
        n = len(link.rows)
        places = np.flatnonzero(sizes) if sizes[n:].any() else np.arange(n)
        return self._term(sizes[places], "Σᵢ ", self._features(link, places, "ᵢ"))

    def equalities(self, runs: Sequence[Indices], sides: Floats | None = None) -> str:
        """Rows of Bz = r, in a run for each primal variable. `sides` is 1 for ≤ and −1 for ≥."""
        lines: list[str] = []
        for rows in runs:
            side = 0.0 if sides is None else sides[rows[0]]
            turned = self.dual.B[rows].max() <= 0 or self.dual.r[rows].sum() < 0
            sign, relation = side or (-1.0 if turned else 1.0), "≤" if side else "="
            B, r = sign * self.dual.B[rows], sign * self.dual.r[rows]
            if self.tiny or len(rows) == 1:
                each = zip(B.toarray(), r, strict=True)
                lines += [f"{added(self._linear(a))} {relation} {number(v)}" for a, v in each]
            else:
                lines.append(f"{added(self._row(B))} {relation} {self._entry(r, 'ⱼ')}")
        indexed = not self.tiny and any(len(rows) > 1 for rows in runs)
        return ",  ".join(lines) + f" {named('for each')} j" * indexed

    def _row(self, B: Any) -> Iterator[Formula]:
        """The terms of entry j of Bz."""
        for block in self.blocks:
            if not (own := B[:, block.variables]).nnz:
                continue
            if own.shape == (own.nnz, own.nnz) and own.diagonal().all():
                yield self._term(own.diagonal(), "", block.entry("ⱼ"), "ⱼ")
            elif own.shape == (own.nnz, 1):
                yield self._term(own.data, "", block.entry(), "ⱼ")
            elif np.bincount(own.indices).max() == 1:
                j = self._index(_positions(own.T.tocsr(), -1), "ᵢ")
                group = self.notation.define("Gⱼ", f"is the set of i with {j} = j")
                sizes = own.sum(axis=0) if len(np.unique(own.data)) > 1 else own.data
                yield self._term(sizes, f"Σ_{{i∈{group}}} ", block.entry())
            else:
                yield Formula(f"Σᵢ {self.notation.array(own).text}ⱼᵢ {block.entry()}")

    def boxes(self, variables: Indices) -> str:
        """The bounds of the blocks that hold these variables."""
        boxes = [self._box(block) for block in self.blocks if block.variables[0] in variables]
        return ",  ".join(filter(None, boxes))

    def _box(self, block: DualBlock) -> str:
        lo, hi = self.dual.lo[block.variables], self.dual.hi[block.variables]
        upper = f" ≤ {self._entry(hi, 'ᵢ', 'C')}" if np.isfinite(hi).any() else ""
        if not np.isfinite(lo).any():
            return upper and block.entry() + upper
        lower = self._entry(lo, "ᵢ")
        return f"{lower} ≤ {block.entry()}{upper}" if upper else f"{block.entry()} ≥ {lower}"

    def _entry(self, values: Floats, index: str, letter: str = "c") -> str:
        formula = self.notation.array(values, letter)
        return str(formula._replace(text=formula.text + index * bool(formula.text)))

    def _linear(self, sizes: Floats, power: str = "") -> list[Formula]:
        if self.tiny:
            return [Formula(name + power).times(sizes[j]) for j, name in self._each.items()]
        return [
            self._term(part, block.sum, block.entry() + power)
            for block in self.blocks  # y − ε is written so, and not as a new array
            for part in self.notation.apart(sizes[block.variables])
        ]

    def _term(self, sizes: Floats, lead: str, body: str, index: str = "ᵢ") -> Formula:
        """As in 2 Σᵢ cᵢ αᵢ, where the lead is the Σᵢ and the body the αᵢ."""
        sign = -1.0 if sizes.max() <= 0 else 1.0  # a cost is subtracted, not a negative one added
        array = self.notation.array(sign * sizes)
        coefficient = f"{array.text}{index} " * bool(array.text)
        return Formula(lead + coefficient + body, SERIES).times(sign * array.factor)

    def _atom(self, link: Link, atoms: Any, i: str) -> tuple[Floats, str]:
        """The atoms of a block, as a number for each times a vector."""
        counts, points, define = np.diff(atoms.indptr), link.points, self.notation.define
        w, length = named(f"w{link.space.suffix}"), points + link.width
        places = atoms.indices % length
        of_points = places.max() < points

        def output(side: Any) -> str:
            return self._index(_positions(side) // length, i)

        def features(side: Any) -> str:
            return self._features(link, _positions(side) % length, i, counts > 0)

        if counts.max() == 1 and of_points and link.outputs == 1:
            return atoms.sum(axis=1), features(atoms)
        if counts.max() == 1 and of_points:
            meaning = f"is {features(atoms)} in column {output(atoms)} of {w}"
            return atoms.sum(axis=1), define(f"a{i}", meaning)
        if counts.max() == 1 and places.min() >= points:
            entry = self._index(_positions(atoms) % length - points, i)
            column = f" in column {output(atoms)}" if link.outputs > 1 else ""
            return atoms.sum(axis=1), define(f"e{i}", f"picks one entry of {w}, at {entry}{column}")
        if set(counts) <= {0, 2} and not atoms.sum(axis=1).any() and of_points:
            sizes, up, down = atoms.max(axis=1).toarray().ravel(), atoms > 0, atoms < 0
            if link.outputs == 1:
                return sizes, f"({features(up)} − {features(down)})"
            if (places[::2] == places[1::2]).all():
                meaning = f"adds {features(up)} to column {output(up)} of {w}"
                return sizes, define(f"a{i}", f"{meaning} and takes it from column {output(down)}")
        if not i and of_points and link.outputs == 1:
            return np.ones(1), define(
                "a", f"= {self._combination(link, atoms.toarray()[0, :points])}"
            )
        kinds = [_phi(link, "x")] * bool(places.min() < points) + [f"of the basis of {w}"] * (
            not of_points
        )
        most = f"{'up to ' * bool(np.ptp(counts))}{counts.max():,} vectors {' or '.join(kinds)}"
        meaning = f"is a weighted sum of {most}{', by output' * (link.outputs > 1)}"
        return np.ones(1), define(f"a{i}", meaning, atoms)

    def _features(self, link: Link, slots: Indices, i: str, counted: Any = slice(None)) -> str:
        """φ(xᵢ) for the rows of X, φ(x₂ᵢ) for those of X₂, and φ(xᵢ′) for any other choice of rows.

        Only the `counted` slots matter, since the others have a coefficient of 0.
        """
        calls, first = link.space.calls, link.space.calls[0]
        for call in calls:
            if len(call.slots) == len(slots) and (call.slots == slots)[counted].all():
                if call is first and not link.space.mark:
                    return _phi(link, f"x{i}")
                x = f"x{i}′" if call is first else f"x{subscript(call.number)}{i}"
                meaning = f"is row {'i' if i else 0} of {self.notation.rows(call)}"
                return _phi(link, self.notation.define(x, meaning))
        calls = [call for call in calls if np.isin(slots, call.slots).all()][:1] or calls
        known, rows = np.unique(np.concatenate([call.slots for call in calls]), return_index=True)
        row = self._index(rows[np.searchsorted(known, slots)], i)
        source = " followed by ".join(map(self.notation.rows, calls))
        return _phi(link, self.notation.define(f"x{i}′", f"is row {row} of {source}"))

    def _index(self, positions: Indices, i: str) -> str:
        """Entry i of these positions, as a number, as i itself, or as Iᵢ."""
        if not np.ptp(positions):
            return number(int(positions[0]))
        if np.array_equal(positions, np.arange(len(positions))):
            return "i"
        return self.notation.indices(positions) + i

    def _expanded(self, link: Link, penalty: Floats) -> list[Formula]:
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
        return list(self._monomials(Q * (np.abs(Q) > 1e-12 * np.abs(Q).max())))

    def _monomials(self, Q: Floats) -> Iterator[Formula]:
        names = [*self._each.items(), (len(Q) - 1, "")]
        for k, (i, first) in enumerate(names):
            for j, second in names[k:]:
                body = first + ("²" * bool(first) if i == j else second)
                yield Formula(body).times(-Q[i, j] / (1 + (i == j)))


def _positions(matrix: Any, empty: int | None = None) -> Indices:
    """The column of each row's one entry. A row with none gets `empty`, or another's column."""
    positions = np.full(matrix.shape[0], matrix.indices[0] if empty is None else empty)
    positions[np.diff(matrix.indptr) > 0] = matrix.indices
    return positions


def _phi(link: Link, point: str) -> str:
    """The features of a point. A mark tells one function's φ from another's."""
    mark = link.space.mark
    return point if link.space.linear and not mark else f"φ{mark}({point})"
