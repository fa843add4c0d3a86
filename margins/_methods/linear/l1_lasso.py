"""One Newton step under an L1 penalty: the s that minimises

    ½‖As‖² − gᵀs + ½ Σⱼ ridgeⱼ·sⱼ² + Σⱼ priceⱼ·|zⱼ + sⱼ|

Coordinate descent finds the signs of z + s, but is slow to find its digits. With the signs held,
the problem is a linear system. The unknown is the step and not z + s, as a small step keeps digits
that the sum would lose.
"""

from functools import partial

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Mask, Matrix, dense, squared_norms, stored
from margins._methods.algebra import conjugate_gradients, shifted_cholesky
from margins._methods.method import Budget
from margins._native.fallback import call_or_interpret
from margins._native.linear_loops import Lasso, lasso_pass
from margins._native.rows import arrays

_PASSES = 5  # of coordinate descent, before each round of linear systems
_DIRECT_WORK = 1e7  # a factorization of this many operations is cheap whatever A is
_MOST_DIRECT_SYSTEMS = 200
_MOST_ITERATIVE_SYSTEMS = 5
_MOST_CG_STEPS = 200
_CG_REDUCTION = 1e-3  # of the squared residual; the next Newton step corrects the rest


def lasso_step(
    columns: Matrix, g: Floats, z: Floats, price: Floats, damping: float, budget: Budget
) -> Floats:
    """An approximate s. `columns` is Aᵀ, and ridgeⱼ is `damping` times ‖column j‖²."""
    norms = squared_norms(columns)
    ridge = np.where(norms > 0, damping * norms, 1e-100)
    step, residual = np.zeros(len(z)), np.zeros(columns.shape[1])
    order, random = np.arange(len(z)), np.random.default_rng(0)
    lasso, X = Lasso(g, z, price, norms, ridge), arrays(columns)
    for _ in range(_PASSES):
        random.shuffle(order)
        call_or_interpret(len(residual), lasso_pass, X, order, lasso, step, residual)
    held = np.flatnonzero((z + step != 0) | (price == 0))
    quadratic = _FixedSigns(columns[held], norms[held], ridge[held], budget)
    signs = np.sign(z + step)[held] * (price[held] > 0)
    neg_grad = (
        g[held] + quadratic.columns @ residual - quadratic.ridge * step[held] - signs * price[held]
    )
    step[held] = quadratic.minimise(z[held], step[held], signs, neg_grad)
    return step


class _FixedSigns:
    """The quadratic with the Hessian H = AᵀA + diag(ridge), where no variable may change sign."""

    def __init__(self, columns: Matrix, norms: Floats, ridge: Floats, budget: Budget) -> None:
        self.columns, self.ridge, self.diagonal, self.budget = columns, ridge, norms + ridge, budget
        (k, n), entries = columns.shape, stored(columns)
        work = k**3 / 30 + entries**2 / max(n, 1) / (1 if sparse.issparse(columns) else 40)
        direct = work <= _DIRECT_WORK + 100 * entries and 24 * k * k <= budget.memory
        self.H = dense(columns @ columns.T) + np.diag(ridge) if direct else None

    def times(self, v: Floats) -> Floats:
        if self.H is not None:
            return self.H @ v
        return np.asarray(self.columns @ (v @ self.columns) + self.ridge * v)

    def minimise(self, z: Floats, step: Floats, signs: Floats, neg_grad: Floats) -> Floats:
        """Take Newton steps, and fix at 0 the variables that reach it. `neg_grad` is −gradient."""
        free = np.ones(len(z), dtype=bool)
        for _ in range(_MOST_ITERATIVE_SYSTEMS if self.H is None else _MOST_DIRECT_SYSTEMS):
            if not free.any() or self.budget.expired():
                break
            direction, value = self._direction(free, neg_grad), z + step
            crossing = signs * (value + direction) < 0
            if not crossing.any():
                return step + direction
            reach = np.full(len(z), np.inf)
            reach[crossing] = -value[crossing] / direction[crossing]
            length = self._length(direction, reach, neg_grad)
            move = np.minimum(reach, length) * direction
            free &= reach > length
            step, neg_grad = np.where(free, step + move, -z), neg_grad - self.times(move)
        return step

    def _length(self, direction: Floats, reach: Floats, neg_grad: Floats) -> float:
        """How far to follow the path on which each variable stops at 0: to its first bend, or
        beyond if that gains more."""

        def gain(length: float) -> float:
            move = np.minimum(reach, length) * direction
            return float(move @ (neg_grad - self.times(move) / 2))

        bends = np.sort(reach[reach < 1])
        counts = 2 ** np.arange(len(bends).bit_length())
        return float(max([*bends[counts - 1], 1.0], key=gain))

    def _direction(self, free: Mask, neg_grad: Floats) -> Floats:
        if self.H is None:
            scaled = partial(np.multiply, free / self.diagonal)
            limits = _CG_REDUCTION, _MOST_CG_STEPS
            return conjugate_gradients(self.times, neg_grad, scaled, *limits, self.budget)
        direction = np.zeros(len(neg_grad))
        solve = shifted_cholesky(self.H[np.ix_(free, free)], self.diagonal[free])
        direction[free] = solve(neg_grad[free])
        return direction
