"""A primal as the arrays of a conic program in which each f(X) is a variable of its own.

CVXPY thus never sees a kernel matrix or the rows. The functions come back through their
*coordinates*: for each output, the score w·φ(x) of each point, then the entries of w.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, Indices, Mask
from margins._base.cancellation import product, without_noise
from margins._base.errors import InputError
from margins._base.lazy import cached_property, cp
from margins._certificate.conic import Conic, Point
from margins._form.smooth import SmoothCost
from margins._kernels.gram import Gram
from margins._methods import cvxpy_solvers
from margins._modelling.lazy import trees
from margins._modelling.norms import Penalty
from margins._modelling.program import Program
from margins._modelling.smooth_atoms import Catcher, Caught
from margins._modelling.space import Call, Space
from margins._modelling.squares import with_plain_squares
from margins._notation.expression_text import Notation, is_unnamed
from margins._notation.formula import to_text

_SHORT_SUM = 30  # terms, or rows, up to which a shared sum is written out in each row
_LOSSES = {
    "huber": "huber", "maximum": "max", "max": "max", "minimum": "max", "abs": "abs",
    "norm1": "abs", "pnorm": "norm", "norm_inf": "norm", "logistic": "logistic", "exp": "exp",
    "log_sum_exp": "softmax", "normnuc": "norm", "sigma_max": "norm", "log": "log",
    "log1p": "log", "entr": "entropy", "kl_div": "entropy", "rel_entr": "entropy",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Link:
    """Where one function's coordinates are, among those of all the functions."""

    space: Space
    start: int

    @property
    def outputs(self) -> int:
        return self.space.outputs or 1

    @property
    def width(self) -> int:
        """The length of w."""
        return int(self.space.w.shape[0])

    @property
    def points(self) -> int:
        """How many there are."""
        return int(self.space.points.shape[0])

    @property
    def rows(self) -> Indices:
        """The points of the problem's first X, which a solution speaks of."""
        return self.space.calls[0].slots

    @property
    def size(self) -> int:
        return self.outputs * (self.points + self.width)

    @property
    def gram(self) -> Gram:
        return self.space.gram_of_points

    def split(self, coordinates: Any) -> tuple[Any, Any]:
        """Views of the points' part and of w's part, each with a column for each output."""
        own = coordinates[self.start : self.start + self.size].reshape(self.outputs, -1).T
        return own[: self.points], own[self.points :]


@dataclass(frozen=True, eq=False)
class Source:
    """A term of the objective or a named constraint, and what CVXPY makes of it."""

    name: str
    original: Any
    stated: Any
    """The original, with variables for the f(X) and numbers for the parameters."""
    lowered: Any
    needs: list[Any]
    """The constraints that define the new variables in `lowered`."""
    smooth: tuple[Caught, ...] = ()
    """Its smooth losses, unless they are in `needs` as cones."""
    in_penalty: bool = False
    """Whether it belongs to the penalty on the norms, and so is not among the arrays."""

    @property
    def is_term(self) -> bool:
        return isinstance(self.original, cp.Expression)

    @property
    def constraints(self) -> list[Any]:
        if self.in_penalty:
            return []
        return self.needs if self.is_term else [*self.needs, self.lowered]

    def with_cones(self, priced: dict[Caught, Mask]) -> "Source":
        """The same, with everything among the arrays."""
        cones = [trees.lowered(c) for caught in self.smooth for c in caught.cones(priced[caught])]
        needs = [*self.needs, *(piece for cone, own in cones for piece in (*own, cone))]
        # Compiling leaves something of its own in a term with a square.
        lowered = self.lowered.tree_copy() if self.is_term else self.lowered
        return replace(self, lowered=lowered, needs=needs, smooth=(), in_penalty=False)

    @property
    def falls_for_ever(self) -> bool:
        """Whether it is a loss that, like exp, falls with its argument and never levels off."""
        return self.is_term and _loss_name(self.original) in ("logistic", "exp", "softmax")

    @property
    def finite(self) -> bool:
        values = (constant.value for constant in self.stated.constants())
        return all(np.isfinite(v.data if sparse.issparse(v) else v).all() for v in values)


class Canonical:
    """A program's conic form, with the parameters as they stand now, and the way back.

    Two things are kept out of the cones. Each smooth loss has rows that hold its argument, whose
    multipliers get the `smooth` costs. The `penalty` on the norms is left to a search.
    """

    def __init__(self, program: Program) -> None:
        self.program, problem = program, program.problem()
        if unset := [p for p in problem.parameters() if p.value is None]:
            which = "a parameter" if is_unnamed(unset[0]) else f"the parameter {unset[0].name()}"
            raise InputError(f"{which} has no value. Set its .value.")
        if not problem.variables():
            raise InputError("the edits leave no variable in the problem. Keep a term with w.")
        self.stand_ins: dict[Call, Any] = {}
        parts = {name: line.cvxpy for name, line in program.constraints.items()}
        for term in trees.terms(problem.objective.expr):
            parts[fresh(_loss_name(term), parts)] = term
        with _compiling():
            self.penalty = Penalty(program, parts)
            self.sources = [self._source(name, part) for name, part in parts.items()]
        self._compile()

    def with_cones(self) -> "Canonical":
        """The same problem for a conic solver. It shares every variable and row of this one."""
        if not (self.smooth or self.penalty):
            return self
        other = object.__new__(Canonical)
        other.program, other.stand_ins = self.program, self.stand_ins
        with _compiling():
            other.penalty = Penalty(self.program, {})
            other.sources = [source.with_cones(self._priced) for source in self.sources]
        other._compile()
        return other

    def point_from(self, other: "Canonical", point: Point) -> Point:
        """A point of `with_cones()`, as one of this program."""
        if other.compilation is self.compilation:
            return point
        x, z = np.zeros(len(self.conic.q)), np.zeros(len(self.conic.b))
        for variable in self.compilation.variables:
            x[self.columns(variable)] = point.x[other.columns(variable)]
        for piece in (piece for source in self.sources for piece in source.constraints):
            z[self.rows(piece)] = point.z[other.rows(piece)]
        declared = self.owner[: len(z)] < 0
        z[declared] = point.z[other.owner[: len(point.z)] < 0][: declared.sum()]
        return Point(x, z)

    def with_weights(self, weights: dict[int, Floats]) -> "Canonical":
        """The same with Σ ‖wₖ‖²/2θₖ for the norms of these links, each with its weights θ."""
        _ = self.mentioned  # which must not count the new squares
        other = copy.copy(self)
        other.links, other.penalties = list(self.links), list(self.penalties)
        for k, own in weights.items():
            if (link := self.links[k]).space.listed:
                other.links[k] = replace(link, space=link.space.weighted(own))
            other.penalties[k] = np.full(link.outputs, 1.0 if link.space.listed else 1 / own[0])
        return other

    def _compile(self) -> None:
        anchors = (v for s in self.program.spaces for v in (s.w, s.intercept) if v is not None)
        with _compiling():
            self.compilation = trees.Compilation(
                [
                    source.lowered
                    for source in self.sources
                    if source.is_term and not source.in_penalty
                ],
                [piece for source in self.sources for piece in source.constraints],
                list(anchors),
            )
        conic: Conic = self.compilation.conic
        if not all(
            np.isfinite(part).all() for part in (conic.P.data, conic.q, conic.A.data, conic.b)
        ):
            where = next((self._described(s) for s in self.sources if not s.finite), "the problem")
            raise InputError(
                f"{where} holds NaN or infinity. Leave out any row with a missing value, and any "
                "bound that is infinite. In place of an infinite cost, write a constraint."
            )
        numbers = Point(*(np.arange(len(part), dtype=np.float64) for part in (conic.q, conic.b)))
        values, self._rows = self.compilation.named(numbers)
        self._columns = _columns_of(self.compilation.variables, values, len(conic.q))
        self._intercepts = E = self._intercept_of_each_value(len(conic.q))
        # An intercept drops out of a difference of means. What rounding left would be a lever.
        A = product(conic.A.tocsr(), E + sparse.eye_array(len(conic.q), format="csr")).tocsc()
        q = without_noise(conic.q + conic.q @ E, np.abs(conic.q) @ E)
        self.conic = replace(conic, q=q, A=A)
        self._link_functions()
        self._find_losses()

    def _source(self, name: str, part: Any) -> Source:
        stated, catcher = trees.substituted(part, self._stand_in), Catcher()
        plainer, needs = with_plain_squares(stated), list[Any]()
        if isinstance(part, cp.Expression) and name not in self.penalty:
            plainer = catcher.rewritten(plainer)

        def lowered(piece: Any) -> Any:
            piece, equalities = _with_shared_sums(piece)
            piece, own = trees.lowered(piece)
            needs.extend([*equalities, *own])
            return piece

        smooth = tuple(replace(caught, link=lowered(caught.link)) for caught in catcher.caught)
        needs += [*(caught.link for caught in smooth), *map(lowered, catcher.constraints)]
        return Source(name, part, stated, lowered(plainer), needs, smooth, name in self.penalty)

    def _find_losses(self) -> None:
        """The price of each loss's value moves from q to its rows' multipliers."""
        q, costs, self._priced = self.conic.q, [], dict[Caught, Mask]()
        self.loss_rows, self.loss_columns = np.empty((2, 0), np.intp)
        """The rows that say argument = u, and the column of each argument."""
        for caught in (caught for source in self.sources for caught in source.smooth):
            rows, values = self.rows(caught.link), self.columns(caught.value)
            self.loss_rows = np.append(self.loss_rows, rows)
            self.loss_columns = np.append(self.loss_columns, self.columns(caught.argument))
            self._priced[caught] = q[values] > 0
            order = np.argsort(rows)[self._priced[caught][np.argsort(rows)]]
            weights, q[values] = q[values][order], 0.0
            costs.append(SmoothCost(caught.loss, rows[order], weights, 1 / weights, 0 * weights))
        self.smooth = tuple(costs)

    def with_arguments(self, x: Floats) -> Floats:
        """x, in which each loss's argument, so far 0, has its value."""
        if self.smooth:
            x[self.loss_columns] = (self.conic.A @ x - self.conic.b)[self.loss_rows]
        return x

    def within_domains(self, x: Floats) -> bool:
        """Whether each loss is finite there. CVXPY itself would take the reciprocal of −1."""
        u = np.zeros(len(self.conic.b))
        u[self.loss_rows] = x[self.loss_columns]
        with np.errstate(all="ignore"):
            return all(
                np.isfinite(cost.loss.at(u[cost.variables])[0]).all() for cost in self.smooth
            )

    def _stand_in(self, node: Any) -> Any:
        if isinstance(node, cp.Parameter):
            return cp.Constant(node.value)
        if trees.kind(node) in ("real", "conj") and node.args[0].is_real():
            return trees.rewritten(node.args[0], self._stand_in)
        if not isinstance(node, trees.Evaluation):
            return self.program.own(node)
        (space,) = (space for space in self.program.spaces if space.root is node.space.root)
        if (call := space.call_of[node.rows]) not in self.stand_ins:
            self.stand_ins[call] = cp.Variable(node.shape)
        return 1.0 * self.stand_ins[call]  # CVXPY would put a bare variable's square into P

    def _intercept_of_each_value(self, count: int) -> Any:
        """E such that CVXPY's x is our x + Ex: its stand-ins hold f(X), and ours f(X) − b.

        CVXPY would need a third more memory if each of its rows had a term for b.
        """
        pairs = [np.empty((2, 0), np.int32)]
        for call, stand_in in self.stand_ins.items():
            if call.space.intercept is not None and (own := self.columns(stand_in)).size:
                levels = np.tile(self.columns(call.space.intercept), len(call.slots))
                pairs.append(np.array([own, levels]))
        places = np.hstack(pairs).astype(np.int32)
        return sparse.csr_array((np.ones(places.shape[1]), places), (count, count))

    def _described(self, source: Source) -> str:
        if source.is_term:
            return f"the term {to_text(Notation(self.program.spaces).term(source.original))}"
        return f"the constraint {source.name!r}"

    def _link_functions(self) -> None:
        self.links: list[Link] = []
        self.coordinate = np.full(len(self.conic.q), -1)
        """For each column that a function decides, its coordinate; −1 for the others."""
        for space in self.program.spaces:
            link = Link(space, sum(link.size for link in self.links))
            points, entries = link.split(np.arange(link.start + link.size))
            self.coordinate[self.columns(space.w)] = entries.ravel()
            for call, stand_in in self.stand_ins.items():
                if call.space is space and (columns := self.columns(stand_in)).size:
                    self.coordinate[columns] = points[call.slots].ravel()
            self.links.append(link)
        self.linked: Mask = self.coordinate >= 0
        entries = np.flatnonzero(self.linked)
        shape = len(self.linked), sum(link.size for link in self.links)
        self.spread = sparse.csr_array(
            (np.ones(len(entries)), np.array([entries, self.coordinate[entries]], np.int32)), shape
        )
        """From the coordinates to the columns."""

    def coordinates(self, x: Floats) -> Floats:
        """Those that the columns hold, and 0 for the others."""
        values = np.zeros(self.spread.shape[1])
        values[self.coordinate[self.linked]] = x[self.linked]
        return values

    def columns(self, variable: Any) -> Indices:
        """The columns of a variable's entries."""
        return self._columns.get(variable.id, np.empty(0, np.intp))

    def rows(self, constraint: Any) -> Indices:
        """The rows of a lowered constraint."""
        found = self._rows.get(constraint.id, ())
        if isinstance(constraint, cp.PSD):  # CVXPY has scaled the entries off the diagonal
            return np.arange(round(np.ravel(found)[0]), round(np.ravel(found)[-1]) + 1)
        return _numbers(found)

    @cached_property
    def owner(self) -> Indices:
        """For each row, then for each column's square, its place in `sources`.

        A bound in a variable's declaration, such as nonneg=True, is −1.
        """
        m = len(self.conic.b)
        owner = np.full(m + len(self.conic.q), -1)
        for k, source in enumerate(self.sources):
            for piece in source.constraints:
                owner[self.rows(piece)] = k
            squared = source.is_term and not source.in_penalty and not source.lowered.is_affine()
            for variable in source.lowered.variables() if squared else ():
                owner[m + self.columns(variable)] = k
        return owner

    @cached_property
    def penalties(self) -> list[Floats]:
        """For each function and output, the largest κ for which the objective holds ½κ‖w‖²."""
        squares = self.conic.P.diagonal() @ self.spread
        return [link.split(squares)[1].min(axis=0) for link in self.links]

    @cached_property
    def mentioned(self) -> Mask:
        """The coordinates that the problem speaks of, other than through ½κ‖w‖²."""
        conic = self.conic
        used = (np.diff(conic.A.indptr) > 0) | (conic.q != 0)
        mentioned, squares = used @ self.spread > 0, conic.P.diagonal() @ self.spread
        for link, penalty in zip(self.links, self.penalties, strict=True):
            link.split(mentioned)[1][:] |= link.split(squares)[1] > penalty
        return np.asarray(mentioned)

    def obstacle(self) -> str | None:
        """Why the dual is not a form for the large routes, if it is not."""
        if not self.conic.cones.polyhedral:
            source = self.sources[self.owner[self.conic.cones.flat]]
            what = self._described(source)
            return (
                f"{what} is not piecewise linear, a square, a smooth loss or a penalty on norms "
                "alone"
            )
        if self.conic.P.nnz > np.count_nonzero(self.conic.P.diagonal()):
            return "the objective has a quadratic term that is not a sum of squares"
        for link, penalty in zip(self.links, self.penalties, strict=True):
            searched = self.penalty.of(link.space) is not None and not np.ptp(penalty)
            if not (searched or (penalty.min() > 0 and self.penalty.of(link.space) is None)):
                return f"nothing penalises or bounds the whole norm of {link.space.name}"
            if not link.space.linear and link.split(self.mentioned)[1].any():
                return "the problem uses single entries of a kernel's w"
        return None

    def rounding(self, sizes: Floats, z: Floats) -> float:
        """What rounding in the arrays could hide of the Lagrangian, where |x| ≤ `sizes`."""
        conic, sizes = self.compilation.conic, sizes + self._intercepts @ sizes
        return ROUNDOFF * float((np.abs(conic.q) + np.abs(z) @ conic.magnitudes) @ sizes)

    def read(self, point: Point) -> tuple[float, dict[str, Any], dict[str, Any]]:
        """The objective, the variables and the multipliers, as the user wrote them.

        The values stay in the CVXPY objects too, so the caller holds `cvxpy_solvers.LOCK`.
        """
        x = point.x + self._intercepts @ point.x
        values, prices = self.compilation.named(Point(x, point.z))
        variables = self.program.variables
        leaves = [leaf for value in variables.values() for leaf in value.variables()]
        for leaf in (*leaves, *self.stand_ins.values()):
            leaf.save_value(values.get(leaf.id, np.zeros(leaf.shape)))
        constraints = [source for source in self.sources if not source.is_term]
        for source in constraints:
            source.original.save_dual_value(
                prices.get(source.lowered.id, np.zeros(source.original.shape))
            )
        with np.errstate(all="ignore"):
            return (
                sum(_value(source.stated) for source in self.sources if source.is_term),
                {name: plain(variable.value) for name, variable in variables.items()},
                {source.name: plain(source.original.dual_value) for source in constraints},
            )


def _value(term: Any) -> float:
    """A divergence from 0 is finite at the edge of its domain, and the optimum may lie there.

    Rounding may then cross the edge. By how much is for the check of the constraints to judge.
    """

    def at_the_edge(node: Any) -> Any:
        divergence = trees.kind(node) in ("kl_div", "rel_entr")
        return node.copy([np.maximum(side.value, 0) for side in node.args]) if divergence else None

    value = float(np.sum(term.value))
    return value if np.isfinite(value) else float(np.sum(trees.rewritten(term, at_the_edge).value))


@contextmanager
def _compiling() -> Iterator[None]:
    with cvxpy_solvers.LOCK:
        try:
            yield
        except cvxpy_solvers.refusals() as error:
            raise InputError(f"CVXPY cannot compile the problem: {error}") from error


def plain(value: Any) -> Any:
    """A number or a private array; for a cone with several parts, a tuple of them."""
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    array = np.array(value.toarray() if sparse.issparse(value) else value) + 0.0
    return array if array.ndim else array.item()


def _numbers(values: Any) -> Indices:
    return np.ravel(values.data if sparse.issparse(values) else values).astype(np.intp)


def _columns_of(variables: list[Any], values: Any, count: int) -> dict[int, Indices]:
    """Each variable's columns by its id, from its value where every column holds its own number.

    CVXPY clips a value to the variable's declared bounds, and gives 0 outside a sparsity pattern.
    So the bounded variables get the columns that are left, in order.
    """
    found, bounded = {}, []
    for variable in variables:
        declared = {name for name, value in variable.attributes.items() if value}
        numbers = _numbers(values.get(variable.id, ()))
        if "sparsity" in declared:
            found[variable.id] = numbers.reshape(variable.shape)[variable.sparse_idx]
        elif declared & {"symmetric", "PSD", "NSD", "diag"} or declared <= {"nonneg", "pos"}:
            found[variable.id] = numbers
        else:
            bounded.append(variable)
    if bounded:
        left = np.delete(np.arange(count), np.concatenate([*found.values()]))
        for variable in bounded:
            found[variable.id], left = np.split(left, [variable.size])
    return found


def _with_shared_sums(part: Any) -> tuple[Any, list[Any]]:
    """A long sum that enters every row, as a mean does in a variance, gets a variable of its own.

    Written out in each row, it would take a square of the rows. Returns the equalities too.
    """
    equalities = []

    def rule(node: Any) -> Any:
        if trees.kind(node) not in ("promote", "broadcast_to") or not node.is_affine():
            return None
        (shared,) = node.args
        terms = sum(leaf.size for leaf in shared.variables())
        if min(node.size, terms) <= _SHORT_SUM * shared.size:
            return None
        equalities.append((variable := cp.Variable(shared.shape)) == shared)
        return node.copy([variable])

    return trees.rewritten(part, rule), equalities


def _loss_name(term: Any) -> str:
    """What to call a term's block of the dual: after its outermost function that has a kink."""
    for node in trees.nodes(term):
        if trees.kind(node) == "quad_over_lin" and isinstance(node.args[0], trees.Weights):
            return "norm_squared"
        if name := _LOSSES.get(trees.kind(node)):
            zero = [side for side in node.args[1:] if side.is_constant() and not side.parameters()]
            return "hinge" if len(node.args) == 2 and zero and zero[0].is_zero() else name
    return "squares" if term.is_quadratic() and not term.is_affine() else "term"


def fresh(name: str, taken: Any) -> str:
    """The name, with a number if it is taken."""
    candidates = (name, *(f"{name}_{k}" for k in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)
