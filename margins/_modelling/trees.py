"""CVXPY's internals: new kinds of node, walking a tree, and compiling one.

pyproject.toml bounds CVXPY's version for the sake of this file and `unsized`. Importing it loads
CVXPY, so the other modules reach it through `lazy.trees`.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.atom import Atom
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ConeMatrixStuffing
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from cvxpy.reductions.solvers.solving_chain import SolvingChain, resolve_and_build_chain
from scipy import sparse

from margins._base.arrays import Floats
from margins._certificate.cones import Cones
from margins._certificate.conic import Conic, Point

UNSIZED = 987_653
"""The length of a w that has seen no rows yet. No round number is near it. See `unsized`."""


class Relay(cp.Variable):  # type: ignore[misc]
    """A variable that passes each value that a solver gives it to `on_save`."""

    def __init__(self, shape: tuple[int, ...], name: str, on_save: Any = None) -> None:
        self._on_save = on_save
        super().__init__(shape, name=name)

    def save_value(self, val: Any, sparse_path: bool = False) -> None:
        super().save_value(val, sparse_path)
        if self._on_save and val is not None:
            self._on_save(val)


class Weights(Relay):
    """The w of a function. With the linear kernel, the first f(X) tells its length.

    With a kernel, each problem has its own, which takes the place of an `earlier` one.
    """

    scores: Callable[[Any], Floats]
    """For a kernel's w that has a value: w·φ(x) at some rows."""

    def __init__(
        self, space: Any, shape: tuple[int, ...], earlier: Any = None, on_save: Any = None
    ) -> None:
        super().__init__(shape, f"w{space.suffix}", on_save)
        self.space, self.earlier, self.used_early = space, earlier, False

    def stand_for(self, norms: Floats, scores: Callable[[Any], Floats]) -> None:
        """Give this w and the earlier ones a value with these norms, by kernel and output."""
        self._value, self.scores = np.zeros(self.shape), scores
        self._value.reshape(len(norms), -1, norms.shape[1])[:, 0] = norms
        if self.earlier is not None:
            self.earlier.stand_for(norms, scores)

    def resize(self, length: int) -> None:
        self._shape = (length, *self.shape[1:])
        self.__dict__.pop("_lazy_canonical_form", None)

    def _meeting(self, other: Any, axis: int) -> Any:
        """An array that w meets before any rows, as in `f.w - w0`, tells its length."""
        shape = np.shape(other)
        if self.shape[0] == UNSIZED and len(shape) >= (1 if axis else self.ndim):
            self.resize(shape[axis])
        return other

    # CVXPY writes w − c and w ≤ c through this one.
    def __add__(self, other: Any) -> Any:
        return super().__add__(self._meeting(other, 0))

    def __rsub__(self, other: Any) -> Any:
        other = self._meeting(other, 0)
        return -self + other if isinstance(other, cp.Expression) else super().__rsub__(other)

    def __ge__(self, other: Any) -> Any:
        return super().__ge__(self._meeting(other, 0))

    def __matmul__(self, other: Any) -> Any:
        return super().__matmul__(self._meeting(other, 0) if self.ndim == 1 else other)

    def __rmatmul__(self, other: Any) -> Any:
        other = self._meeting(other, -1)
        return cp.matmul(other, self)


class Evaluation(AffAtom):  # type: ignore[misc]
    """f(X), as an affine function of w and the intercept. Its matrix is made only on demand.

    Any CVXPY solver can take it as it is. margins puts a variable in its place instead.
    """

    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas leaves y − f(X) to CVXPY

    def __init__(self, *arguments: Any) -> None:
        *unknowns, self.space, self.rows = arguments
        super().__init__(*unknowns)

    def get_data(self) -> list[Any]:
        return [self.space, self.rows]

    def name(self) -> str:
        return f"{self.space.name}(X)"

    def shape_from_args(self) -> tuple[int, ...]:
        return self.rows.X.shape[0], *self.args[0].shape[1:]

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def is_incr(self, idx: int) -> bool:
        return False

    is_decr = is_incr

    def numeric(self, values: list[Any]) -> Floats:
        return np.asarray(self.space.scores(self.rows, values[0]) + sum(values[1:]))

    def canonicalize(self) -> Any:
        w, *intercept = self.args
        return with_intercept(self.space.features(self.rows) @ w, *intercept).canonical_form

    def _grad(self, values: list[Any]) -> list[Any]:
        features = sparse.csc_array(self.space.features(self.rows))
        parts = features.T, np.ones((1, features.shape[0]))
        each = sparse.eye_array(self.size // features.shape[0])
        return [sparse.kron(each, part, format="csc") for part in parts[: len(values)]]

    def _supports_diffengine(self) -> bool:
        return False


class Norms(Atom):  # type: ignore[misc]
    """The norm of each of the `count` equal parts of a w. With no count, the norm of all of it."""

    def __init__(self, w: Any, count: int | None) -> None:
        self.count = count
        super().__init__(w)

    def get_data(self) -> list[Any]:
        return [self.count]

    def shape_from_args(self) -> tuple[int, ...]:
        return () if self.count is None else (self.count,)

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    is_decr = is_incr

    def numeric(self, values: list[Any]) -> Floats:
        return np.asarray(np.linalg.norm(values[0].reshape(*self.shape, -1), axis=-1))

    def _grad(self, values: list[Any]) -> list[Any]:
        return [None]

    def written_out(self, w: Any) -> Any:
        """The same of this w, in CVXPY's own functions."""
        length = w.shape[0] // (self.count or 1)
        parts = [w[k : k + length] for k in range(0, w.shape[0], length)] if self.count else [w]
        norms = [cp.pnorm(cp.vec(part, order="F"), 2) for part in parts]
        return cp.hstack(norms) if self.count else norms[0]


def has_domain(node: Any) -> bool:
    """Whether the function itself is defined for only some arguments."""
    return bool(node._domain())


def with_intercept(scores: Any, intercept: Any = None) -> Any:
    """w·φ(x) plus the intercept of each output."""
    if intercept is None:
        return scores
    if scores.ndim == 1:
        return scores + intercept
    return scores + np.ones((scores.shape[0], 1)) @ cp.reshape(
        intercept, (1, intercept.size), order="F"
    )


def kind(node: Any) -> str:
    """The name of a node's class, the same in every version of CVXPY."""
    return _plain_name(type(node).__name__)


@functools.cache
def _plain_name(name: str) -> str:
    return name.removesuffix("Approx").removesuffix("Atom").lower()


def nodes(tree: Any) -> Iterator[Any]:
    """A tree's nodes, each parent before its children."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.args)


def rewritten(tree: Any, rule: Callable[[Any], Any]) -> Any:
    """The tree, with `rule(node)` in place of each node for which that is not None."""
    if (replacement := rule(tree)) is not None:
        return replacement
    children = [rewritten(child, rule) for child in tree.args]
    same = all(new is old for new, old in zip(children, tree.args, strict=True))
    return tree if same else tree.copy(children)


def substituted(tree: Any, rule: Callable[[Any], Any]) -> Any:
    """`rewritten`, for a rule that may change a w's length. A constraint keeps its multiplier."""

    def flattening(node: Any) -> Any:
        if kind(node) == "reshape" and node.ndim == 1 and isinstance(node.args[0], Weights):
            w = rule(node.args[0])
            return node if w is node.args[0] else cp.vec(w, order=node.order)
        return rule(node)

    new = rewritten(tree, flattening)
    if isinstance(tree, cp.Constraint):
        new.dual_variables = tree.dual_variables
    return new


def crossed(tree: Any) -> int:
    """n, if an array of shape (n, 1) meets an f(X) of shape (n,), or the reverse. Otherwise 0."""
    for node in nodes(tree):
        sides = [side.args[0] if kind(side) == "broadcast_to" else side for side in node.args]
        n = max((side.size for side in sides), default=0)
        if n > 1 and {(n,), (n, 1)} <= {side.shape for side in sides} and node.shape == (n, n):
            known = {side.shape for side in sides if side.is_constant()}
            calls = {part.shape for part in nodes(node) if isinstance(part, Evaluation)}
            if ((n, 1) in known and (n,) in calls) or ((n,) in known and (n, 1) in calls):
                return int(n)
    return 0


def terms(objective: Any) -> list[Any]:
    """The summands of an expression, with a common factor multiplied out."""
    name, parts = kind(objective), objective.args
    if name == "addexpression":
        return [term for summand in parts for term in terms(summand)]
    if name in ("multiply", "divexpression", "negexpression") and not objective.shape:
        unknown = [part for part in parts if not part.is_constant()]
        if len(unknown) == 1 and (unknown[0] is parts[0] or name == "multiply"):
            inner = terms(unknown[0])
            if len(inner) > 1:
                return [
                    objective.copy([term if part is unknown[0] else part for part in parts])
                    for term in inner
                ]
    return [objective]


def lowered(part: Any) -> tuple[Any, list[Any]]:
    """A term as a quadratic or a constraint as a cone, and the constraints of its new variables."""
    is_term = isinstance(part, cp.Expression)
    simple, needs = Dcp2Cone(quad_obj=True).canonicalize_tree(part, is_term)
    return simple, list(needs)


class Compilation:
    """Lowered terms and constraints as the arrays of a conic program, and the way back.

    Each of the `anchors` is a variable that gets columns even if the problem does not speak of it.
    """

    def __init__(self, terms: Sequence[Any], constraints: Sequence[Any], anchors: Any) -> None:
        present = {leaf.id for term in terms for leaf in term.variables()}
        zeros = [0 * cp.sum(anchor) for anchor in anchors if anchor.id not in present]
        self._problem = cp.Problem(cp.Minimize(sum([*terms, *zeros])), list(constraints))
        self._chain = _stuffing_chain(self._problem)
        data, self._inverse = self._chain.apply(self._problem)
        self.dims = dims = data["dims"]
        powers = [*((a, 1 - a) for a in dims.p3d), *map(tuple, getattr(dims, "pnd", ()))]
        cones = Cones(
            dims.zero, dims.nonneg, tuple(dims.soc), tuple(dims.psd), dims.exp, tuple(powers)
        )
        P, A = sparse.csc_array(data["P"]), sparse.csc_array(data["A"])
        P.eliminate_zeros()
        A.eliminate_zeros()
        offset = float(self._inverse[-1]["offset"])
        self.conic = Conic(P, np.array(data["c"]), offset, A, np.array(data["b"]), cones)

    @property
    def variables(self) -> list[Any]:
        return list(self._problem.variables())

    def named(self, point: Point) -> tuple[Mapping[int, Any], Mapping[int, Any]]:
        """The value of each variable and the multiplier of each constraint, by their ids."""
        raw = SimpleNamespace(
            x=point.x, z=point.z, status="Solved", obj_val=0.0, solve_time=0.0, iterations=0
        )
        solution = self._chain.invert(raw, self._inverse)
        return solution.primal_vars, solution.dual_vars


def compiled(objective: Any, constraints: Sequence[Any]) -> Compilation:
    """The arrays of a small problem that has no function in it."""
    (term, *rest), needs = zip(*map(lowered, (objective, *constraints)), strict=True)
    return Compilation([term], [*rest, *(piece for own in needs for piece in own)], [])


def _stuffing_chain(problem: Any) -> Any:
    """CVXPY's reductions from a problem that is lowered already to Clarabel's arrays."""
    # The default backend is twice as fast on vectors. But on a matrix, even one that is stacked
    # from vectors, it can take quadratic memory, and it ends the process where that runs out.
    every = (node for part in (problem.objective, *problem.constraints) for node in nodes(part))
    matrices = any(len(getattr(node, "shape", ())) > 1 and node.variables() for node in every)
    backend = "SCIPY" if matrices else None
    chain = resolve_and_build_chain(problem, "CLARABEL", ignore_dpp=True, canon_backend=backend)
    chain.get(ConeMatrixStuffing).quad_obj = True  # CVXPY does not count lowered squares
    return SolvingChain(reductions=[r for r in chain.reductions if not isinstance(r, Dcp2Cone)])
