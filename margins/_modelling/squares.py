"""Quadratic terms, rewritten as the sums of squares that the derivation of a dual can see."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, dense
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._modelling.lazy import trees

_ROUNDINGS = 16  # for each row of a matrix: an eigenvalue this near 0 is 0


def with_plain_squares(part: Any) -> Any:
    """The same term or constraint, with each quadratic in it as a sum of squares."""

    def rule(node: Any) -> Any:
        plainer = _as_squares(node)
        return None if plainer is None else with_plain_squares(plainer)

    return trees.rewritten(part, rule)


def _as_squares(node: Any) -> Any:
    name = trees.kind(node)
    if name == "power" and float(node.p.value) == 2:
        norm = node.args[0]
        if trees.kind(norm) == "pnorm" and norm.p == 2 and norm.axis is None:
            inside = norm.args[0]
            return cp.sum_squares(inside.args[0] if trees.kind(inside) == "reshape" else inside)
    if name == "quad_over_lin" and node.args[1].is_constant() and not node.shape:
        return _distance_of_w(*node.args)
    if name == "quadform" and node.args[1].is_constant() and not node.is_constant():
        sign, (x, matrix) = 1 if node.is_convex() else -1, node.args
        root = _root(sign * matrix.value)
        return sign * cp.sum_squares(root @ x) if root.shape[0] else cp.Constant(0.0)
    return None


def _distance_of_w(difference: Any, divisor: Any) -> Any:
    """‖w − c‖² as ‖w‖² − 2c·w + ‖c‖², which shows the multiple of ‖w‖². None for other terms."""
    terms = trees.terms(difference)
    known, unknown = ([t for t in terms if t.is_constant() == each] for each in (True, False))
    if not known or len(unknown) != 1:
        return None
    (w,) = unknown
    bare = w.args[0] if trees.kind(w) == "negexpression" else w
    if not isinstance(bare, trees.Weights):
        return None
    centre = np.broadcast_to(sum(term.value for term in known), bare.shape)
    cross = 2 * cp.sum(cp.multiply(centre, w))
    return (cp.sum_squares(bare) + cross + np.sum(centre**2)) / divisor


def _root(M: Any) -> Any:
    """R with RᵀR = M. A matrix that is not positive semidefinite is refused, whatever it claims."""
    M = sparse.csr_array((M + M.T) / 2, dtype=np.float64)
    edges, diagonal, noise = sparse.triu(M, 1, "coo"), M.diagonal(), _ROUNDINGS * ROUNDOFF
    excess = 2 * diagonal - abs(M).sum(axis=1)
    if (excess >= -noise * diagonal).all() and edges.nnz <= M.shape[0] ** 1.5:
        return _root_over_edges(edges, np.where(excess > noise * diagonal, excess, 0.0))
    # With a unit diagonal, a small entry is not lost beside a large one.
    sizes = np.sqrt(np.abs(diagonal)) + (diagonal == 0)
    values, vectors = np.linalg.eigh(dense(M) / np.outer(sizes, sizes))
    if values[0] < -(least := noise * len(values) * max(values[-1], 1)) * 1e4:
        raise InputError(
            "a quad_form has a matrix that is not positive semidefinite, so the problem is not "
            "convex and no certificate is possible. Add to its diagonal, or correct it."
        )
    return (vectors[:, values > least] * np.sqrt(values[values > least])).T * sizes


def _root_over_edges(edges: Any, excess: Any) -> Any:
    """Where the diagonal dominates, as in a graph's Laplacian, the root is as sparse as M is:

    xᵀMx = Σᵢ excessᵢ xᵢ² + Σ |Mᵢⱼ| (xᵢ ± xⱼ)², over i < j and with the sign of Mᵢⱼ
    """
    unit, sizes = sparse.eye_array(len(excess), format="csr"), np.sqrt(np.abs(edges.data))
    pairs = (
        unit[edges.row] * sizes[:, None] + unit[edges.col] * np.copysign(sizes, edges.data)[:, None]
    )
    alone = unit[np.flatnonzero(excess)] * np.sqrt(excess[excess > 0])[:, None]
    return sparse.vstack([pairs, alone], format="csr")
