"""Fewer support vectors: w̃, the projection of w onto the span of some of them.

They are chosen by a pivoted Cholesky factorisation of their Gram matrix. Each pivot is the vector
that lowers ‖w − w̃‖² most, which it does by (what w − w̃ scores there)² / (its distance from the
span)². Only the chosen vectors' own factor is kept, so memory does not grow with the others.
"""

import math
from dataclasses import replace

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats, Indices, dense, frozen
from margins._base.errors import InputError
from margins._kernels.gram import Gram
from margins._kernels.kernels import MOST_MAPPED_VALUES
from margins._model.functions import Ball, Expansion, Function, Hyperplane, Lookup

MOST_VECTORS = 15_000
"""Of a compressed model. Their factor takes 1.8 GB."""

_CANDIDATES = 2048  # drawn afresh for each round; more choose better, at a cost in proportion
_ROUNDS = 12  # at least; more draw more candidates
_PER_ROUND = 256  # pivots, at most
_LEAST_DISTANCE = 1e-8  # squared, against k(x, x): a nearer vector would need huge coefficients


def compressed(function: Function, count: int) -> tuple[Function, float]:
    """The function on at most `count` vectors, and a bound on ‖w − w̃‖ for each of its outputs."""
    if isinstance(function, Ball):
        affine, error = compressed(function.affine, count)
        assert isinstance(affine, Hyperplane | Expansion)
        return function if affine is function.affine else replace(function, affine=affine), error
    if isinstance(function, Hyperplane) or function.coefficients.shape[0] <= count:
        return function, 0.0
    if isinstance(function, Lookup):
        raise InputError(
            "compressing needs the kernel's values between the support vectors, which a model of "
            "a precomputed kernel does not have. Train with the kernel itself, or with Custom."
        )
    gram = _checked_gram(function, count)
    old = dense(function.coefficients).reshape(gram.n, -1)
    scores = gram.times(old)
    chosen, weights = _projection(gram, scores, count)
    new = np.zeros_like(old)
    new[chosen] = weights
    # ‖w − w̃‖² = ‖w‖² − 2 w·w̃ + ‖w̃‖², which holds for these weights however they were rounded.
    own = weights * (gram.times(new, chosen) - 2 * scores[chosen])
    terms = (np.abs(old) + np.abs(new)) * gram.radii[:, None]
    rounding = (4 + gram.roundings) * ROUNDOFF * terms.sum(axis=0) ** 2
    squares = np.maximum((old * scores).sum(axis=0) + own.sum(axis=0), 0.0) + rounding
    coefficients = frozen(weights.reshape(len(chosen), *function.b.shape))
    smaller = replace(function, vectors=frozen(function.vectors[chosen]), coefficients=coefficients)
    return smaller, math.sqrt(squares.max())


def _checked_gram(function: Expansion, count: int) -> Gram:
    if count > MOST_VECTORS:
        raise InputError(f"a model can be compressed to at most {MOST_VECTORS:,} vectors.")
    if (size := math.prod(function.coefficients.shape)) > MOST_MAPPED_VALUES:
        raise InputError(
            f"the model has {size:,} coefficients (support vectors × functions), and the limit for "
            f"compressing is {MOST_MAPPED_VALUES:,}. Train with strategy='ovr', which has fewer "
            "functions."
        )
    gram = Gram(function.kernel, function.vectors, free_intercept=False)
    if not gram.definiteness.psd:
        raise InputError(
            f"{function.kernel!r} is not positive semidefinite on the support vectors, so the "
            "error of a smaller model cannot be measured. Train with another kernel, such as RBF."
        )
    return gram


def _projection(gram: Gram, scores: Floats, count: int) -> tuple[Indices, Floats]:
    """The chosen vectors in increasing order, and their coefficients in w̃."""
    from scipy.linalg import solve_triangular

    factor, coordinates = np.zeros((count, count)), np.zeros((count, scores.shape[1]))
    chosen, left, random = np.empty(0, np.intp), np.arange(gram.n), np.random.default_rng(0)
    per_round = count if gram.n <= _CANDIDATES else min(count // _ROUNDS + 1, _PER_ROUND)
    while (done := len(chosen)) < count and len(left):
        drawn = np.sort(random.permutation(left)[:_CANDIDATES])
        # Column j holds candidate j's coordinates in an orthonormal basis of the span.
        G = np.zeros((min(done + per_round, count), len(drawn)))
        if done:
            known = gram.block(drawn, chosen).T
            G[:done] = solve_triangular(factor[:done, :done], known, lower=True, check_finite=False)
        missed = scores[drawn] - G[:done].T @ coordinates[:done]
        distances = gram.diagonal[drawn] - np.einsum("ij,ij->j", G, G)
        least = _LEAST_DISTANCE * gram.diagonal[drawn]
        for t in range(done, len(G)):
            if not (apart := distances > least).any():
                break
            gains = np.einsum("ij,ij->i", missed, missed) / np.where(apart, distances, 1.0)
            j = int(np.where(apart, gains, -1.0).argmax())
            root = math.sqrt(distances[j])
            G[t] = (gram.block(drawn[j : j + 1], drawn)[0] - G[:t, j] @ G[:t]) / root
            factor[t, : t + 1], coordinates[t] = G[: t + 1, j], missed[j] / root
            missed -= np.outer(G[t], coordinates[t])
            distances -= G[t] ** 2
            chosen, distances[j] = np.append(chosen, drawn[j]), 0.0
        left = np.setdiff1d(left, drawn[distances <= least], assume_unique=True)
    done, order = len(chosen), np.argsort(chosen)
    weights = solve_triangular(factor[:done, :done], coordinates[:done], lower=True, trans="T")
    return chosen[order], weights[order]
