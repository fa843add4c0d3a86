"""A derived dual in named blocks: as formulas, as a CVXPY problem, and as values at an answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._base.lazy import cached_property, cp
from margins._duality.answer import Answer
from margins._duality.derivation import Derivation
from margins._duality.dual_cones import curved, in_dual_cone
from margins._duality.norm_dual import NormDual, norm_duals
from margins._duality.parametric import Parametric, plain_numbers
from margins._duality.slack_elimination import surplus_variables
from margins._modelling.canonical import Canonical, Link, fresh
from margins._modelling.program import Program
from margins._notation.dual_symbols import DualSymbols, letters
from margins._notation.dual_text import DualBlock, DualText
from margins._notation.expression_text import Notation, is_unnamed
from margins._notation.formula import added
from margins._notation.statement import Statement, kernels

_AT_END = 1e-9  # of the range of a loss's slope


class DerivedDual:
    """One block for each named constraint and each term that keeps any multipliers."""

    def __init__(self, program: Program) -> None:
        self.canonical = canonical = _canonical(program)
        self.derivation = derivation = Derivation(canonical)
        self.dual, self.parameters = derivation.dual, Parametric(derivation, _canonical)
        self.norms = list(norm_duals(canonical))
        names = [*(source.name for source in canonical.sources), "bounds"]
        letter = letters()
        self.equalities = self._by_variable()
        """The rows of Bz = r, under a name for each primal variable that they come from."""
        owners, self.sides = (
            canonical.owner[self.dual.origin] % len(names),
            np.zeros(len(self.dual.r)),
        )
        """For each row, 1 where it stands as Bz ≤ r and −1 where as ≥, without its surplus."""
        surplus = surplus_variables(self.dual, np.empty(0, np.intp))
        for rows in self.equalities.values():
            own = np.isin(surplus.row, rows) & (self.dual.lo[surplus.col] == 0)
            own &= ~derivation.pinned[self.dual.origin[surplus.col]]
            if own.sum() == len(rows) and np.ptp(np.sign(surplus.data[own])) == 0:
                self.sides[surplus.row[own]] = np.sign(surplus.data[own])
                owners[surplus.col[own]] = -1
        used, sizes = np.unique(owners[owners >= 0], return_counts=True)
        self.blocks = {
            names[k]: DualBlock(next(letter), np.flatnonzero(owners == k))
            for k in used[np.argsort(-sizes, kind="stable")]
        }
        pairs = zip(canonical.links, canonical.penalties, strict=True)
        self.squared = {link: k for link, k in pairs if canonical.penalty.of(link.space) is None}
        """The κ of each function whose norm the primal has only in ½κ‖w‖²."""
        self.unpenalised = {
            f"w{link.space.suffix}": link for link, k in self.squared.items() if not k.all()
        }
        """Without ‖w‖² in the primal, the dual has the constraint c + Σ zⱼaⱼ = 0."""
        self.cones = np.flatnonzero(derivation.pinned[self.dual.origin])

    def _by_variable(self) -> dict[str, Indices]:
        canonical, dual = self.canonical, self.dual
        names, place = ["balance"], np.zeros(len(canonical.conic.q), np.intp)
        for source in canonical.sources:
            pieces = (source.lowered, *source.needs)
            for leaf in (leaf for piece in pieces for leaf in piece.variables()):
                place[canonical.columns(leaf)] = len(names)
            names.append(f"balance_{source.name}")
        for name, value in canonical.program.variables.items():
            if isinstance(value, cp.Variable):
                place[canonical.columns(value)] = len(names)
                names.append(fresh(f"balance_{'own' if is_unnamed(value) else name}", names))
        for space in canonical.program.spaces:
            place[[] if space.intercept is None else canonical.columns(space.intercept)] = len(
                names
            )
            names.append(f"balance{space.suffix}")
        places = place[dual.column]
        return {names[k]: np.flatnonzero(places == k) for k in np.unique(places)[::-1]}

    def _boxed(self) -> dict[str, DualBlock]:
        finite = np.isfinite(self.dual.lo) | np.isfinite(self.dual.hi)
        return {f"{n}_box": b for n, b in self.blocks.items() if finite[b.variables].any()}

    def text(self, notation: Notation, *, symbolic: bool = False) -> DualText:
        """The writer of this dual's formulas, with named parameters as symbols or as numbers."""
        canonical, dual = self.canonical, self.dual
        numbers = self.parameters.numbers(notation) if symbolic else plain_numbers(canonical, dual)
        return DualText(canonical, dual, self._symbols.every, notation, numbers)

    @cached_property
    def _symbols(self) -> DualSymbols:
        return DualSymbols(self.canonical, self.dual, self.blocks, self._cone_groups)

    def statement(self, notation: Notation) -> Statement:
        """Call it within `parameters.as_derived()`."""
        text, symbols = self.text(notation, symbolic=True), self._symbols
        terms = text.objective(self.squared)
        conjugates = {norm: norm.formula(text, self.parameters.symbols) for norm in self.norms}
        objective = str(added([*terms, *(-f for norm, f in conjugates.items() if not norm.bounds)]))
        lines = {name: text.equalities(rows, self.sides) for name, rows in self.equalities.items()}
        for name, link in self.unpenalised.items():
            lines[f"stationary_{name}"] = text.unpenalised(link)
        lines |= {norm.name: str(formula) for norm, formula in conjugates.items() if norm.bounds}
        lines |= {name: text.boxes(block.variables) for name, block in self._boxed().items()}
        for name, (kind, places, detail) in self._cone_groups.items():
            lines[name] = symbols.in_cones(kind, places, detail)
        where = [*symbols.legend(), *notation.legend(), *kernels(self.canonical.program)]
        return Statement("maximise", objective, lines, where)

    @cached_property
    def _cone_groups(self) -> dict[str, tuple[str, Indices, Any]]:
        """Cones of one kind, shape and owner: the places of their entries, a row for each cone."""
        cones, groups = self.canonical.conic.cones, dict[tuple[Any, ...], list[int]]()
        for start, length, *kind in curved(cones):
            groups.setdefault((self.canonical.owner[start], length, *kind), []).append(start)
        found: dict[str, tuple[str, Indices, Any]] = {}
        for (owner, length, name, detail), starts in groups.items():
            label = "bounds_cone" if owner < 0 else f"{self.canonical.sources[owner].name}_cone"
            label += f"_{len(found) + 1}" * (label in found)
            found[label] = (
                name,
                self.cones[np.add.outer(starts, np.arange(length)) - cones.flat],
                detail,
            )
        return found

    # As a CVXPY problem.

    @cached_property
    def variables(self) -> dict[str, Any]:
        return {n: cp.Variable(len(block.variables), name=n) for n, block in self.blocks.items()}

    def _times(self, matrix: Any) -> Any:
        """matrix @ z"""
        matrix, blocks = sparse.csc_array(matrix), self.blocks.items()
        zero = cp.Constant(np.zeros(matrix.shape[0]))
        return sum((matrix[:, b.variables] @ self.variables[name] for name, b in blocks), zero)

    def _weights(self, link: Link) -> Iterator[Any]:
        """c + Σ zⱼaⱼ for each output, in the coordinates of w."""
        dual, space = self.dual, link.space
        features = sparse.csr_array(link.gram.X if space.linear else space.factor.features)
        features.resize(features.shape[0], link.width)
        both = sparse.vstack([features, sparse.eye_array(link.width)], "csr")
        for columns in np.vstack(link.split(np.arange(len(dual.c)))).T:
            yield self._times((dual.atoms[:, columns] @ both).T) + dual.c[columns] @ both

    def _sigma(self, norm: NormDual) -> Any:
        """The norm of that under each kernel of these functions, over all outputs."""
        sizes = []
        for link in norm.links:
            outputs, length = list(self._weights(link)), link.width // len(link.space.kernels)
            for start in range(0, link.width, length):
                sizes.append(cp.norm(cp.hstack([w[start : start + length] for w in outputs])))
        return cp.hstack(sizes)

    def objective(self) -> Any:
        dual = self.dual
        value = dual.constant - cp.sum(self._times(dual.p[None]))
        for name, block in self.blocks.items():
            if dual.d[block.variables].any():
                value -= dual.d[block.variables] @ cp.square(self.variables[name]) / 2
        units = sparse.eye_array(len(dual.p), format="csr")
        for cost in (cost for cost in dual.smooth if cost.variables.size):
            slopes = self._times(units[cost.variables] * cost.scale[:, None]) + cost.shift
            value -= cost.weight @ cost.loss.conjugate_in_cvxpy(slopes)
        for norm in self.norms:
            value -= norm.cost(self._sigma(norm))
        for link, penalty in self.squared.items():
            for weight, kappa in zip(self._weights(link), penalty, strict=True):
                value -= cp.sum_squares(weight) / (2 * kappa) if kappa else 0
        return cp.Maximize(value)

    def constraints(self) -> dict[str, Any]:
        dual, units = self.dual, sparse.eye_array(len(self.dual.p), format="csr")
        lines = {}
        for name, rows in self.equalities.items():
            sides = self.sides[rows] + (self.sides[rows] == 0)
            left, right = self._times(dual.B[rows] * sides[:, None]), sides * dual.r[rows]
            lines[name] = left <= right if self.sides[rows].any() else left == right
        for name, link in self.unpenalised.items():
            outputs = zip(self._weights(link), self.squared[link], strict=True)
            lines[f"stationary_{name}"] = cp.hstack([w for w, kappa in outputs if not kappa]) == 0
        lines |= {
            norm.name: norm.constraint(self._sigma(norm)) for norm in self.norms if norm.bounds
        }
        for name, block in self._boxed().items():
            low, high = self._ends(block)
            sides = sparse.vstack([-units[low], units[high]])
            lines[name] = self._times(sides) <= np.append(-dual.lo[low], dual.hi[high])
        for name, (kind, places, detail) in self._cone_groups.items():
            z = cp.reshape(self._times(units[places.ravel()]), places.shape, order="C")
            lines[name] = in_dual_cone(kind, z, detail)
        return lines

    def _ends(self, block: DualBlock) -> list[Indices]:
        """The variables that have a lower bound, and those that have an upper one."""
        j = block.variables
        return [j[np.isfinite(end[j])] for end in (self.dual.lo, self.dual.hi)]

    # At an answer.

    def at(self, answer: Answer) -> tuple[dict[str, Any], dict[str, Any]]:
        """The value of each block, and the multiplier of each constraint."""
        dual, conic = self.dual, self.canonical.conic
        point, known = (
            self.canonical.point_from(answer.canonical, answer.point),
            answer.dual_variables,
        )
        z = np.clip(self.derivation.lower(point) if known is None else known, dual.lo, dual.hi)
        coordinates = self.canonical.coordinates(point.x)
        gradient = self._gradient(z, dual.residuals(coordinates, point.x))
        prices: dict[str, Any] = {}
        for name, rows in self.equalities.items():
            own = point.x[dual.column[rows]] * (self.sides[rows] + (self.sides[rows] == 0))
            prices[name] = own if len(rows) > 1 else own[0]
        for name, link in self.unpenalised.items():
            prices[f"stationary_{name}"] = link.split(coordinates)[1].T.ravel()
        prices |= {norm.name: norm.price(coordinates) for norm in self.norms if norm.bounds}
        for name, block in self._boxed().items():
            low, high = self._ends(block)
            prices[name] = np.maximum(np.append(-gradient[low], gradient[high]), 0.0)
        for name, (_, places, _) in self._cone_groups.items():
            prices[name] = (conic.b - conic.A @ point.x)[dual.origin[places]]
        return {name: z[block.variables] for name, block in self.blocks.items()}, prices

    @np.errstate(all="ignore")
    def _gradient(self, z: Floats, residuals: Floats) -> Floats:
        """Of the objective. An end at which a conjugate is infinitely steep never binds."""
        gradient = residuals - self.dual.d * z
        for cost in self.dual.smooth:
            ends = np.array(cost.loss.slopes)
            steep = ends[np.isinf(cost.loss.argument(ends))]
            free = (np.abs(cost.slope_at(z)[:, None] - steep) < _AT_END).any(axis=1)
            gradient[cost.places] = ~free * (gradient[cost.places] - cost.derivatives(z)[0])
        return gradient


def _canonical(program: Program) -> Canonical:
    """With cones only if the penalty's w is also in terms that its norms do not tell."""
    canonical = Canonical(program)
    for link, kappa in zip(canonical.links, canonical.penalties, strict=True):
        entries = not link.space.linear and link.split(canonical.mentioned)[1].any()
        if canonical.penalty.of(link.space) is not None and (np.ptp(kappa) or entries):
            return canonical.with_cones()
    return canonical
