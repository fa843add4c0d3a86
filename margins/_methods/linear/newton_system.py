"""Newton's system in w, (I + Σ cᵢxᵢxᵢᵀ − Σ bᵍbᵍᵀ/cᵍ)·z = −gradient.

The weights c are those of the free variables. Each group's bᵍ = Σ cᵢxᵢ and cᵍ = Σ cᵢ take out its
mean, as its λ follows w.
"""

from itertools import count
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix, stored
from margins._base.threads import spans
from margins._form.form import Form
from margins._kernels.atoms import Atoms
from margins._methods.algebra import conjugate_gradients, shifted_cholesky
from margins._methods.method import Budget
from margins._native import linear_loops
from margins._native.rows import arrays

_DIRECT_WIDTH = 3000  # with more features, one factorization takes too long between two Ctrl-Cs
_NARROW = 12  # up to this many features or rows, a plain loop beats gathering them for BLAS
_FEW_STEPS = 12  # conjugate gradients are not tried where a direct solve costs fewer steps
_MOST_STEPS = 500
_REDUCTION = 1e-3  # of the squared residual; the next Newton step corrects the rest


def costs(X: Matrix, changed: float, free: float) -> tuple[float, float]:
    """Rough nanoseconds for a direct solve once so many rows have changed, and for one product."""
    (n, d), thin = X.shape, not isinstance(X, np.ndarray)
    entries, blas = stored(X) / n, X.full if isinstance(X, Atoms) else not thin
    direct = d**3 / 60 + changed * (entries**2 / (40 if blas else 1) + 2 * entries)
    return direct, 2e4 + 4 * d + free * entries * (2 if thin else 0.6)


def add_outer(X: Matrix, rows: Indices, weights: Floats, H: Floats) -> None:
    """H += Σ weight·xxᵀ over these rows, in its lower triangle at least."""
    if isinstance(X, Atoms):
        for span in X.spans(len(rows)):
            add_outer(X[rows[span]], np.arange(len(rows[span])), weights[span], H)
        return
    if min(X.shape[1], len(rows)) <= _NARROW or sparse.issparse(X):
        linear_loops.add_outer(arrays(X), rows, weights, H)
        return
    for sign, combine in ((1, np.add), (-1, np.subtract)):
        own = np.flatnonzero(sign * weights > 0)
        for span in spans(len(own), 2**16 // X.shape[1] + 1000):
            scaled = X[rows[own[span]]]
            scaled *= np.sqrt(sign * weights[own[span]])[:, None]
            combine(H, scaled.T @ scaled, out=H)


class System:
    """Conjugate gradients, until they cost more than a factorization; from then on, that."""

    def __init__(self, form: Form, budget: Budget) -> None:
        self.gram, self.X, self.groups, self.budget = form.gram, form.gram.X, len(form.sums), budget
        d = self.X.shape[1]
        self.fits = d <= _DIRECT_WIDTH and 32 * d * d <= budget.memory
        self.spent = 0.0
        """On conjugate gradients, in the units of `costs`."""

    def restart(self, rows: Indices, slot: Indices) -> None:
        """Begin with other variables, which are sorted by slot."""
        self.rows, self.slot = rows, slot
        self.grouped = slice(slot.searchsorted(self.groups))
        self.held = np.zeros(len(rows))
        self.outer: Any = None
        """Σ heldᵢ·xᵢxᵢᵀ, which the next solve updates by the rows that changed."""

    def direction(self, weights: Floats, gradient: Floats, enough: float) -> tuple[Floats, bool]:
        """z, and whether it is exact. A squared residual of `enough` need not be lowered."""
        free, changed = (weights > 0).nonzero()[0], (weights != self.held).nonzero()[0]
        if not len(free):
            return -gradient, True
        means = self._means(weights)
        direct, product = costs(self.X, min(len(changed), len(free)), len(free))
        steps = min(int((1.5 * direct - self.spent) / product), _MOST_STEPS)
        steps = steps if self.fits else _MOST_STEPS
        if steps >= _FEW_STEPS:
            terms = [(self.X, self.rows[free], weights[free]), means]
            z, taken = self._iterate(terms, gradient, enough, steps)
            self.spent += taken * product
            if taken < steps or not self.fits or self.budget.expired():
                return z, False
        if self.outer is None or len(changed) >= len(free):
            self.outer, changed = np.identity(len(gradient)), free
            self.held[:] = 0
        add_outer(self.X, self.rows[changed], (weights - self.held)[changed], self.outer)
        self.held[:] = weights
        H = self.outer.copy()
        add_outer(*means, H)
        return -shifted_cholesky(H, np.maximum(self.outer.diagonal(), 1.0))(gradient), True

    def _means(self, weights: Floats) -> tuple[Matrix, Indices, Floats]:
        """The bᵍ as rows, with the weights −1/cᵍ."""
        slot, rows, weights = (
            self.slot[self.grouped],
            self.rows[self.grouped],
            weights[self.grouped],
        )
        totals = np.bincount(slot, weights) if self.groups != 1 else weights.sum(keepdims=True)
        if not isinstance(self.X, np.ndarray) and len(totals) > _NARROW:
            A = sparse.csr_array((weights, (slot, rows)), (len(totals), self.X.shape[0]))
            A.eliminate_zeros()
            B = A @ self.X
            B = B.sorted_indices() if sparse.issparse(B) else B
        else:
            B = np.zeros((len(totals), self.X.shape[1]))
            linear_loops.add_rows(arrays(self.X), rows, weights, B, slot)
        used = totals.nonzero()[0]
        return B, used, -1 / totals[used]

    def _iterate(
        self, terms: list[Any], gradient: Floats, enough: float, steps: int
    ) -> tuple[Floats, int]:
        compiled, taken = [(arrays(X), rows, weights) for X, rows, weights in terms], count()

        def times(z: Floats) -> Floats:
            product, _ = z.copy(), next(taken)
            for term in compiled:
                linear_loops.add_outer_times(*term, z, product)
            return product

        scale = 1 / (1 + terms[0][2].sum() / self.gram.n * self.gram.column_sizes**2)
        reduction = max(_REDUCTION, enough / float(gradient @ gradient))
        z = conjugate_gradients(times, -gradient, scale.__mul__, reduction, steps, self.budget)
        return z, next(taken)
