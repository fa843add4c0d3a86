"""The arrays of a program with linear constraints, straight from its trees.

They equal those that CVXPY makes, which takes it several times as long and as much memory. Weights
travel from the root of a tree to its leaves: each node hands those of its own entries on to the
entries of its arguments. Entries are numbered by columns, as in CVXPY.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, dense
from margins._certificate.cones import Cones
from margins._certificate.conic import Conic, Point
from margins._formulation.lazy import trees

_MOVES = (
    "index", "special_index", "reshape", "transpose", "promote", "broadcast_to", "hstack", "vstack",
    "concatenate", "nonneg_wrap", "nonpos_wrap",
)  # fmt: skip
_SIGNS = {"equality": 1.0, "zero": 1.0, "inequality": 1.0, "nonneg": -1.0}


class OtherKindError(Exception):
    """The program has a cone, a rare function or a special variable, which CVXPY must compile."""


class _Weights(NamedTuple):
    """Row `rows[k]` of the result has `values[k]` times entry `entries[k]` of a node."""

    rows: Any
    entries: Any
    values: Floats

    def through(self, linear_map: Any) -> "_Weights":
        """The weights of x, from those of linear_map @ x."""
        shape = self.rows.max(initial=0) + 1, linear_map.shape[0]
        own = sparse.csr_array((self.values, (self.rows, self.entries)), shape)
        product = (own @ sparse.csr_array(linear_map)).tocoo()
        return _Weights(product.row, product.col, product.data)


class Polyhedral:
    """Like `trees.Compilation`."""

    def __init__(self, terms: Sequence[Any], constraints: Sequence[Any], anchors: Any) -> None:
        leaves = (leaf for tree in (*terms, *anchors, *constraints) for leaf in tree.variables())
        self.variables = list({leaf.id: leaf for leaf in leaves}.values())
        special = any(
            value is not None and value is not False and name != "nonneg"
            for leaf in self.variables
            for name, value in leaf.attributes.items()
        )
        if special or not all(trees.kind(constraint) in _SIGNS for constraint in constraints):
            raise OtherKindError
        equal = [c for c in constraints if trees.kind(c) in ("equality", "zero")]
        declared = [leaf >= 0 for leaf in self.variables if leaf.attributes["nonneg"]]
        others = [c for c in constraints if trees.kind(c) in ("inequality", "nonneg")]
        self._constraints = [*equal, *declared, *others]
        self._columns, n = _starts(self.variables)
        self._shapes = {v.id: v.shape for v in self.variables}  # a kernel's w grows with new rows
        self._rows, m = _starts(self._constraints)
        zero = sum(constraint.size for constraint in equal)
        self.dims, cones = trees.flat_dims(zero, m - zero), Cones(zero, m - zero, (), (), 0, ())
        P, q, offset = self._objective(terms, n)
        A, b = self._matrix(m, n)
        self.conic = Conic(P, q, offset, A, b, cones)

    def _objective(self, terms: Sequence[Any], n: int) -> tuple[Any, Floats, float]:
        q, squares, offset, root = np.zeros(n), np.zeros(n), 0.0, np.zeros(1, np.int32)
        for term in terms:
            for leaf, (_, entries, values) in _leaves(term, _Weights(root, root, np.ones(1))):
                if leaf.is_constant():
                    offset += float(values @ _flat(leaf)[entries])
                    continue
                weights = np.bincount(entries, values, leaf.size)
                if not leaf.args:
                    q[self._of(leaf)] += weights
                    continue
                x, P = leaf.args[0], sparse.coo_array(leaf.args[1].value)
                if x.args or leaf.size not in (1, x.size) or (P.row != P.col).any():
                    raise OtherKindError
                squares[self._of(x)] += 2 * weights * P.diagonal()
        used = np.flatnonzero(squares).astype(np.int32)
        return sparse.csc_array((squares[used], (used, used)), (n, n)), q, offset

    def _matrix(self, m: int, n: int) -> tuple[Any, Floats]:
        b, found = np.zeros(m), [(*np.empty((2, 0), np.int32), np.empty(0))]
        for constraint in self._constraints:
            start, each = self._rows[constraint.id], np.arange(constraint.size, dtype=np.int32)
            root = _Weights(each, each, np.full(len(each), _SIGNS[trees.kind(constraint)]))
            for leaf, (rows, entries, values) in _leaves(constraint.expr, root):
                if leaf.is_constant():
                    known = np.bincount(rows, values * _flat(leaf)[entries], len(each))
                    b[start : start + len(each)] -= known
                else:
                    found.append((start + rows, self._columns[leaf.id] + entries, values))
        rows, columns, values = map(np.concatenate, zip(*found, strict=True))
        del found
        A = sparse.csc_array((values, (rows, columns)), (m, n))
        A.eliminate_zeros()
        return A, b

    def _of(self, variable: Any) -> slice:
        return slice(
            start := self._columns[variable.id], start + math.prod(self._shapes[variable.id])
        )

    def named(self, point: Point) -> tuple[Mapping[int, Any], Mapping[int, Any]]:
        """The value of each variable and the multiplier of each constraint, by their ids."""
        values = {
            v.id: point.x[self._of(v)].reshape(self._shapes[v.id], order="F")
            for v in self.variables
        }
        values |= {v.id: v.project(values[v.id]) for v in self.variables if v.attributes["nonneg"]}
        own = ((c, point.z[self._rows[c.id] :][: c.size]) for c in self._constraints)
        return values, {c.id: z.reshape(c.shape, order="F") if c.shape else z[0] for c, z in own}


def _starts(parts: Sequence[Any]) -> tuple[dict[int, int], int]:
    """Where each part starts if they follow one another, by its id, and where the last ends."""
    starts = np.cumsum([0, *(part.size for part in parts)]).tolist()
    return {part.id: start for part, start in zip(parts, starts, strict=False)}, starts[-1]


def _flat(constant: Any) -> Floats:
    """A constant's entries. A number that was spread over a shape is not written out."""
    if trees.kind(constant) == "promote":
        return np.broadcast_to(_flat(constant.args[0]), constant.size)
    if constant.is_complex():
        raise OtherKindError
    return np.ravel(dense(constant.value), order="F")


def _numbered(shape: tuple[int, ...], start: int = 0) -> Any:
    return np.arange(start, start + int(np.prod(shape)), dtype=np.int32).reshape(shape, order="F")


def _within(part: Any, whole: Any, entries: Indices) -> Indices:
    """The entries of an argument that is spread over the whole's shape."""
    if part.size == whole.size:
        return entries
    return np.broadcast_to(_numbered(part.shape), whole.shape).ravel(order="F")[entries]


def _leaves(node: Any, own: _Weights) -> Iterator[tuple[Any, _Weights]]:
    """The constants, the variables and the sums of squares in a tree, each with its weights."""
    if not node.args or node.is_constant() or trees.kind(node) == "symbolicquadform":
        yield node, own
        return
    for part, weights in _handed_on(node, own):
        yield from _leaves(part, weights)


def _handed_on(node: Any, own: _Weights) -> Iterator[tuple[Any, _Weights]]:
    name, parts, (rows, entries, values) = trees.kind(node), node.args, own
    if name in ("addexpression", "negexpression"):
        values = values if name == "addexpression" else -values
        yield from ((p, _Weights(rows, _within(p, node, entries), values)) for p in parts)
    elif name in ("multiply", "divexpression"):
        part, known = parts if parts[1].is_constant() else parts[::-1]
        factors = _flat(known)[_within(known, node, entries)]
        values = values * factors if name == "multiply" else values / factors
        yield part, _Weights(rows, _within(part, node, entries), values)
    elif name in _MOVES:
        starts = np.cumsum([0, *(part.size for part in parts)]).tolist()
        moved = node.numeric([_numbered(p.shape, s) for p, s in zip(parts, starts, strict=False)])
        sources = np.ravel(moved, order="F")[entries].astype(np.int32, copy=False)
        for part, start in zip(parts, starts, strict=False):
            some = (start <= sources) & (sources < start + part.size) if parts[1:] else slice(None)
            yield part, _Weights(rows[some], sources[some] - start, values[some])
    elif name == "sum":
        shape = np.sum(np.broadcast_to(False, parts[0].shape), node.axis, keepdims=True).shape
        owners = np.broadcast_to(_numbered(shape), parts[0].shape).ravel(order="F")
        members = np.ones(len(owners)), owners, np.arange(len(owners) + 1, dtype=np.int32)
        yield parts[0], own.through(sparse.csc_array(members, (node.size, len(owners))))
    elif name == "mulexpression" and all(0 < part.ndim <= 2 for part in parts):
        part, known = parts if parts[1].is_constant() else parts[::-1]
        if known.is_complex():
            raise OtherKindError
        M = known.value.reshape(1, -1) if known.ndim == 1 else known.value
        M = sparse.csr_array(M.T if known is parts[1] and known.ndim == 2 else M)
        if (count := part.size // M.shape[1]) > 1:
            each = sparse.eye_array(count)
            M = sparse.kron(M, each) if known is parts[1] else sparse.kron(each, M)
        yield part, own.through(M)
    else:
        raise OtherKindError(name)
