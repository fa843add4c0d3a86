"""Directions in which a conic program's unknowns can move far, and hardly change its rows."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, Indices, Mask
from margins._base.linear_program import linear_program
from margins._certificate.cones import Cones

MOST_COLUMNS = 1000
"""Of the unknowns without a square of their own, among which such directions are looked for."""

_FEW_COLUMNS, _OWN_ROWS = 100, 8
_WEAK = 1e-3  # of the largest singular value; a step along a stronger direction is of a usual size
_ROUNDINGS = 64  # a singular value this many roundings from 0 is 0
_VANISHED = -10.0  # an exponent this low may be on its way to −∞


def weak_directions(A: Any, b: Floats, free: Mask) -> tuple[Indices, Floats]:
    """Some free columns, and as a matrix's columns their longest steps that a row could want.

    Two columns of X that differ by 1e-9 reach the same scores as any others do, with weights of
    1e9. So a step counts by how far it moves the rows. One that moves none goes to any bound.
    """
    rows = sparse.csr_array(A)
    shared = np.diff(rows.indptr) > 1
    B = rows[shared]
    counts = np.bincount(B.indices, minlength=A.shape[1])
    columns = np.flatnonzero(free & (counts > 0))
    if len(columns) > _FEW_COLUMNS:  # most are then each row's own, such as its slack
        columns = np.flatnonzero(free & (counts > _OWN_ROWS))
    if not 0 < len(columns) <= MOST_COLUMNS:
        return columns[:0], np.empty((0, 0))
    B = B[:, columns]
    norms = np.sqrt(np.bincount(B.indices, B.data**2, len(columns)))
    B.data /= norms[B.indices]
    squares, vectors = np.linalg.eigh((B.T @ B).toarray())
    weak = vectors[:, squares < _WEAK**2 * squares[-1]]
    if not weak.size:
        return columns, weak
    # The squares have lost half the digits, which the product itself still has.
    _, values, turn = np.linalg.svd(np.linalg.qr(B @ weak, "r"))
    values = np.append(values, np.zeros(weak.shape[1] - len(values)))
    directions = weak @ turn.T / norms[:, None]
    null = values <= _ROUNDINGS * ROUNDOFF * np.sqrt(squares[-1] * len(columns))
    lengths = np.sqrt(B.shape[0]) / np.where(null, 1.0, values)
    moved = np.where(np.abs(directions) > _WEAK * np.abs(directions).max(axis=0), directions, 0.0)
    bounding = ~shared & (b != 0)
    rates = np.abs(rows[bounding][:, columns] @ moved)
    farthest = (np.abs(b[bounding, None]) / np.where(rates > 0, rates, np.inf)).max(0, initial=0.0)
    return columns, directions * np.where(null, farthest, lengths)


def endless_descent(conic: Any, x: Floats, losses: Mask, seconds: float) -> Floats | None:
    """A ray along which some exponential loss falls for ever, while nothing else rises.

    The objective then nears its least value, but no point has it. `losses` marks the rows of such
    terms. The search is a linear program, and is only made where x is far along such a ray already.
    """
    cones: Cones = conic.cones
    A, rows = sparse.csr_array(conic.A), cones.exponential_rows
    exponents, counted = rows[:, 0], losses[rows[:, 0]]
    if not ((conic.b - A @ x)[exponents[counted]] < _VANISHED).any():
        return None
    # Along d, the rows change by −Ad. Inequalities and the values of exponentials may only rise.
    rising = np.concatenate([np.arange(cones.zero, cones.flat), rows[:, 2]])
    fixed = np.setdiff1d(np.arange(A.shape[0]), [*rising, *exponents])
    fall = sparse.csr_array(np.ones((1, counted.sum()))) @ A[exponents[counted]]
    below = sparse.vstack([A[rising], -A[exponents], sparse.csr_array(conic.q[None])], "csr")
    equal = sparse.vstack([A[fixed], conic.P], "csr")
    problem = {
        "A_ub": below,
        "b_ub": np.zeros(below.shape[0]),
        "A_eq": sparse.vstack([equal, fall]),
        "b_eq": np.append(np.zeros(equal.shape[0]), 1.0),
        "bounds": (None, None),
    }
    ray = linear_program(np.zeros(len(x)), seconds, **problem).x
    if ray is None:
        return None
    noise = _ROUNDINGS**2 * ROUNDOFF * np.abs(ray).max()
    holds = (below @ ray <= noise * abs(below).sum(axis=1)).all()
    return ray if holds and (np.abs(equal @ ray) <= noise * abs(equal).sum(axis=1)).all() else None
