"""A derived dual as formulas. They are read off its numbers, so they cannot disagree with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._duality.parametric import Numbers, fixed_total
from margins._duality.substitutions import Dual
from margins._modelling.canonical import Canonical, Link
from margins._notation.expression_text import Notation, preview
from margins._notation.factor import Factor
from margins._notation.formula import ATOM, SERIES, Formula, added, named, number, subscript

_TINY = 6  # up to this many variables, the formulas have the numbers filled in


class DualBlock(NamedTuple):
    """Variables of a dual that share a letter."""

    letter: str
    variables: Indices
    mark: str = ""
    columns: int = 0
    """Unless 0, the variables are a matrix, by columns: one for each row of X and each output."""

    @property
    def indices(self) -> str:
        """A single variable needs none."""
        return "ᵢₗ" if self.columns else "ᵢ" * (len(self.variables) > 1)

    def entry(self, index: str = "") -> str:
        """As in αᵢ*."""
        return self.letter + (self.indices and (index or self.indices)) + self.mark

    @property
    def sum(self) -> str:
        return self.indices and f"Σ{self.indices} "

    def shaped(self, values: Any) -> Any:
        """A number for each variable, as a matrix if they are one."""
        return values.reshape(self.columns, -1).T if self.columns else values


class DualText:
    """Writes the parts of one dual."""

    def __init__(
        self,
        canonical: Canonical,
        dual: Dual,
        blocks: Sequence[DualBlock],
        notation: Notation,
        numbers: Numbers,
    ) -> None:
        self.canonical, self.dual, self.notation = canonical, dual, notation
        self.numbers, self.tiny = numbers, len(dual.p) <= _TINY
        self.blocks = [block._replace(columns=self._columns(block)) for block in blocks]
        self._each = {
            int(j): block.entry(subscript(k))
            for block in (blocks if self.tiny else ())
            for k, j in enumerate(block.variables)
        }

    def _columns(self, block: DualBlock) -> int:
        """The outputs, if the block has a variable for each score and only their sums are held."""
        atoms, B = self.dual.atoms[block.variables], self.dual.B[:, block.variables]
        single = not self.tiny and (np.diff(atoms.indptr) == 1).all() and not np.ptp(atoms.data)
        for link in self.canonical.links if single else ():
            scores = link.split(np.arange(len(self.dual.c)))[0][: len(link.rows)]
            if link.outputs > 1 and np.array_equal(atoms.indices, scores.T.ravel()):
                held = (B[rows] for rows in runs(self.canonical, self.dual, np.arange(B.shape[0])))
                return link.outputs * all(_summed(own, link.outputs) for own in held if own.nnz)
        return 0

    def objective(self, squared: Mapping[Link, Floats]) -> list[Formula]:
        """The terms, with a square for each of these functions, whose κ they are."""
        terms = self._parts("constant", lambda constant: [Formula(factor=constant[0])])
        terms += self._parts("p", lambda p: self._linear(-p))
        terms += self._parts("d", lambda d: self._linear(-d / 2, "²"))
        terms += [-cost for block in self.blocks for cost in self.conjugates(block)]
        for link, penalty in squared.items():
            kappas = self._kappas(link)
            plain = not any(kappa.powers for kappa in kappas)
            if plain and penalty.any() and self.tiny and (square := self._expanded(link, penalty)):
                terms += square
            elif plain and np.ptp(penalty):  # each output has its own κ
                column = f"‖{self.weights(link).within(ATOM)}[:, j]‖²"
                terms.append(
                    self._term(-0.5 / np.where(penalty, penalty, np.inf), "Σⱼ ", column, "ⱼ")
                )
            elif len(set(kappas)) > 1:
                column = f"‖{self.weights(link).within(ATOM)}[:, %d]‖²"
                each = ((Formula(column.replace("%d", str(j))), k) for j, k in enumerate(kappas))
                terms += [(k**-1).times(own.times(-0.5)) for own, k in each if k.value]
            elif penalty.any():
                terms.append((kappas[0] ** -1).times(self.squared_norm(link).times(-0.5)))
        return terms

    def _parts(self, name: str, write: Callable[[Floats], list[Formula]]) -> list[Formula]:
        """The terms that `write` gives for each part of an array, with that part's parameters."""
        return [factor.times(term) for factor, part in self.numbers[name] for term in write(part)]

    def kappa(self, link: Link) -> Factor:
        """The κ of ½κ‖w‖², for a function whose outputs share it."""
        return self._kappas(link)[0]

    def _kappas(self, link: Link) -> list[Factor]:
        links = self.canonical.links
        start = sum(earlier.outputs for earlier in links[: links.index(link)])
        parts = self.numbers["kappa"]
        each = (
            [factor * Factor(part[j]) for factor, part in parts if part[j]] or [Factor(0.0)]
            for j in range(start, start + link.outputs)
        )
        return [sum(own[1:], own[0]) for own in each]

    def conjugates(self, block: DualBlock) -> list[Formula]:
        """Σᵢ cᵢ ℓ*(pᵢ), if the block has the multipliers of a smooth loss."""
        j, i = block.variables, block.indices
        cost = next((cost for cost in self.dual.smooth if j[0] in cost.variables), None)
        if cost is None:
            return []
        unit, slope = self._entry("unit", block.shaped(j), i), Formula(block.entry())
        if unit.text or abs(unit.factor) != 1:
            divisor = (-unit if unit.factor < 0 else unit).within(ATOM)
            slope = Formula(f"{slope}/{divisor}", SERIES)
        v = str(
            added([slope.times(np.sign(unit.factor)), self._entry("shift", block.shaped(j), i)])
        )
        if v != block.entry():
            v = self.notation.define("p", f"= {v}", index=i) + i
        entropy = (
            fixed_total(self.canonical, self.dual, cost) is not None
        )  # the constant has the rest
        size, body = (1.0, f"{v} log {v}") if entropy else cost.loss.formula(v)
        return self._parts(
            "weight", lambda c: [self._term(c[block.shaped(j)], block.sum, body).times(size)]
        )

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
                if block.columns:
                    features, w = (
                        self._features(link, link.rows, "ᵢ"),
                        named(f"w{link.space.suffix}"),
                    )
                    vector = self.notation.define("aᵢₗ", f"is {features} in column l of {w}")
                    yield block, atoms.data[:1], vector
                else:
                    yield block, *self._atom(link, atoms, block.indices)

    def norm(self, link: Link, *, by_kernel: bool = False) -> Formula:
        """The root of `squared_norm`."""
        square = self.squared_norm(link, by_kernel=by_kernel)
        root = square.text[:-1] if square.text[0] == "‖" else f"√({square.text})"
        return Formula(root).times(square.factor**0.5)

    def squared_norm(self, link: Link, *, by_kernel: bool = False) -> Formula:
        """‖κw‖² or that of kernel k's part, through the kernel where w is one sum over the rows."""
        own = slice(link.start, link.start + link.size)
        blocks = [block for block in self.blocks if self.dual.atoms[block.variables][:, own].nnz]
        alone = len(blocks) == 1 and not (self.dual.c[own].any() or link.space.mark)
        if alone and blocks[0].columns:
            block, sizes, vector = (
                blocks[0],
                self.dual.atoms[blocks[0].variables[:1]].data,
                _phi(link, "xᵢ"),
            )
            if link.space.linear:
                return Formula(f"Σₗ ‖Σᵢ {block.entry()} xᵢ‖²", SERIES).times(sizes[0] ** 2)
        elif alone:
            ((block, sizes, vector),) = self._vectors(link)
        if alone and vector == "φ(xᵢ)":
            l = "ₗ" * bool(block.columns)  # noqa: E741
            left, right = (self._term(sizes, "", block.entry(i + l), i) for i in "ᵢⱼ")
            kernel = "kₖ" if by_kernel else "k"
            if len(link.space.kernels) > 1 and not by_kernel:
                kernel = self.notation.define(kernel, "= Σₖ kₖ")
            text = f"Σᵢⱼ{l} {left.text} {right.text} {kernel}(xᵢ, xⱼ)"
            return Formula(text, SERIES).times(left.factor**2)
        self.stacked(link)
        weights = self.weights(link)
        weights = -weights if weights.factor < 0 else weights
        return Formula(f"‖({weights})ₖ‖²" if by_kernel else f"‖{weights}‖²")

    def stacked(self, link: Link) -> None:
        """Say in the legend what φ is, for a function with several kernels."""
        if len(link.space.kernels) > 1:
            mark = link.space.mark
            self.notation.define(f"φ{mark}", f"has φₖ{mark} as its part k")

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

    def equalities(self, chosen: Indices, sides: Floats | None = None) -> str:
        """Rows of Bz = r, in a run for each primal variable. `sides` is 1 for ≤ and −1 for ≥."""
        lines: list[str] = []
        for rows in (every := runs(self.canonical, self.dual, chosen)):
            side = 0.0 if sides is None else sides[rows[0]]
            turned = self.dual.B[rows].max() <= 0 or self.dual.r[rows].sum() < 0
            sign, relation = side or (-1.0 if turned else 1.0), "≤" if side else "="
            B, short = sign * self.dual.B[rows], self.tiny or len(rows) == 1
            for k, own in enumerate(rows[:, None] if short else [rows]):
                left = added(self._linear(B[[k]].toarray()[0]) if short else self._row(B))
                lines.append(f"{left} {relation} {self._entry('r', own, 'ⱼ', sign=sign)}")
        indexed = not self.tiny and any(len(rows) > 1 for rows in every)
        return ",  ".join(lines) + f" {named('for each')} j" * indexed

    def _row(self, B: Any) -> Iterator[Formula]:
        """The terms of entry j of Bz."""
        for block in self.blocks:
            if not (own := B[:, block.variables]).nnz:
                continue
            if block.columns:
                index = _summed(own, block.columns)
                entry = block.entry("ⱼₗ" if index == "ₗ" else "ᵢⱼ")
                yield self._term(own.data, f"Σ{index} ", entry)
            elif own.shape == (own.nnz, own.nnz) and own.diagonal().all():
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
        lo, hi = self.dual.lo[j := block.shaped(block.variables)], self.dual.hi[j]
        upper = f" ≤ {self._entry('hi', j, 'ᵢ', 'C')}" if np.isfinite(hi).any() else ""
        if not np.isfinite(lo).any():
            return upper and block.entry() + upper
        lower = self._entry("lo", j, "ᵢ")
        return f"{lower} ≤ {block.entry()}{upper}" if upper else f"{block.entry()} ≥ {lower}"

    def _entry(
        self, name: str, places: Indices, index: str, letter: str = "c", sign: float = 1.0
    ) -> Formula:
        """One of these entries of an array in `numbers`."""

        def write(values: Floats) -> list[Formula]:
            return [self._indexed(sign * values[places], index, letter)]

        return added(self._parts(name, write))

    def _indexed(self, values: Floats, index: str, letter: str = "c") -> Formula:
        """A number, or an entry of an array. A matrix has the indices i and l."""
        if values.ndim > 1:
            by_row = (values == values[:, :1]).all()
            values, index = (values[:, 0], "ᵢ") if by_row else (values, "ᵢₗ")
        array = self.notation.array(values, letter)
        return array._replace(text=array.text + index * bool(array.text))

    def _linear(self, sizes: Floats, power: str = "") -> list[Formula]:
        if self.tiny:
            return [Formula(name + power).times(sizes[j]) for j, name in self._each.items()]
        return [
            self._term(block.shaped(part), block.sum, block.entry() + power)
            for block in self.blocks  # y − ε is written so, and not as a new array
            for part in self.notation.apart(sizes[block.variables])
        ]

    def _term(self, sizes: Floats, lead: str, body: str, index: str = "ᵢ") -> Formula:
        """As in 2 Σᵢ cᵢ αᵢ, where the lead is the Σᵢ and the body the αᵢ."""
        sign = -1.0 if sizes.max() <= 0 else 1.0  # a cost is subtracted, not a negative one added
        array = self._indexed(sign * sizes, index)
        coefficient = f"{array.text} " * bool(array.text)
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


def runs(canonical: Canonical, dual: Dual, rows: Indices) -> list[Indices]:
    """These equalities, parted by their primal variable."""
    leaf = np.zeros(len(canonical.conic.q), np.intp)
    for k, variable in enumerate(canonical.compilation.variables):
        leaf[canonical.columns(variable)] = k
    keys = leaf[dual.column[rows]]
    return [rows[keys == key] for key in np.unique(keys)]


def _summed(B: Any, columns: int) -> str:
    """The index that these equalities sum a matrix over, if they are its row or column sums."""
    n, entries = B.shape[1] // columns, sparse.coo_array(B)
    if B.nnz != B.shape[1] or np.ptp(entries.data):
        return ""
    sums = {"ₗ": entries.col % n, "ᵢ": entries.col // n}
    return next((index for index, own in sums.items() if (own == entries.row).all()), "")


def _positions(matrix: Any, empty: int | None = None) -> Indices:
    """The column of each row's one entry. A row with none gets `empty`, or another's column."""
    positions = np.full(matrix.shape[0], matrix.indices[0] if empty is None else empty)
    positions[np.diff(matrix.indptr) > 0] = matrix.indices
    return positions


def _phi(link: Link, point: str) -> str:
    """The features of a point. A mark tells one function's φ from another's."""
    mark = link.space.mark
    return point if link.space.linear and not mark else f"φ{mark}({point})"
