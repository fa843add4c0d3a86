"""A form without the multipliers δ of equalities that tie a function's outputs at every point.

Σₖ fₖ(xᵢ) = 0 gives each point a free δᵢ. Finding them by iteration would mean inverting K. But the
outputs share K, so the best δ is the one that meets the equality in the coefficients themselves:
it takes from every atom its part along (1, …, 1). What is left is the dual of Lee, Lin and Wahba.

Fixing δ in terms of the other variables only restricts the dual. Where that costs anything, as
when the right-hand side differs from point to point, the certificate shows it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask
from margins._form.equalities import least_squares
from margins._form.form import Candidate, Form
from margins._kernels.combined import FunctionAtoms, combine

_NOISE = 1e-12  # of the size of its terms: a difference this small is 0
_MOST_SUMS = 1000  # groups that δ may lie in, as each becomes a row of E


@dataclass(frozen=True, eq=False)
class TiedOutputs:
    """A reduction. `form` has the `rest` of the original's variables, and β = `lift` @ its own."""

    NOTE = "with the equalities between outputs built in"

    original: Form
    rest: Indices
    lift: Any
    form: Form
    equalities: Any
    """Those of the original that are the reduced form's E: the sums that have a δ, and then E."""

    @staticmethod
    def of(original: Form, start: Candidate) -> "TiedOutputs | None":
        """None where no outputs are tied in this way."""
        free = np.isinf(original.lo) & np.isinf(original.hi) & ~original.curved
        if not free.any() or any(A is None for _, A in original.gram.parts()):
            return None
        parts = [(gram, A[original.rows]) for gram, A in original.gram.parts()]
        uses = np.array([np.diff(A.indptr) > 0 for _, A in parts])
        free &= uses.sum(axis=0) == 1
        lift, gone = sparse.eye_array(original.size, format="csr"), np.zeros(original.size, bool)
        for (gram, A), used in zip(parts, uses, strict=True):
            if found := _best_multipliers(A, gram.n, free & used):
                gone[found[0]], lift = True, lift + found[1]
        touched = np.isin(np.arange(len(original.sums)), original.group[gone])
        if not gone.any() or gone.all() or touched.sum() > _MOST_SUMS:
            return None
        rest, (C, c) = np.flatnonzero(~gone), original.equalities
        lift, moved = lift[:, rest], np.append(touched, np.ones(len(original.e), bool))
        atoms = [(gram, _product(lift.T.tocsr(), A)) for gram, A in parts]
        gram, rows = combine(
            [
                FunctionAtoms(gram, A[:, first : first + gram.n])
                for gram, A in atoms
                for first in range(0, A.shape[1], gram.n)
            ]
        )
        numbers = np.append(np.where(touched, -1, np.cumsum(~touched) - 1), -1)
        form = replace(
            original.subset(rest),
            gram=gram,
            rows=rows,
            p=original.p @ lift,
            group=numbers[original.group[rest]],
            sums=tuple(original.totals[~touched].tolist()),
            E=_product(C[moved], lift) if moved.any() else None,
            e=c[moved],
        )
        reduction = TiedOutputs(original, rest, lift, form, C[moved])
        return reduction if form.admits(reduction.reduce(start).beta) else None

    def reduce(self, candidate: Candidate) -> Candidate:
        """A candidate of the original, for the smaller problem."""
        return Candidate(self.form.feasible(candidate.beta[self.rest]))

    def restore(self, found: Candidate, multipliers: Floats) -> Candidate:
        """For the original. Of the μ that are alike to the reduced form, δ's gradient picks one."""
        original, prices = self.original, np.empty(0)
        if self.form.E is not None:
            gone = np.delete(np.arange(original.size), self.rest)
            system = sparse.hstack([self.form.E, self.equalities[:, gone]]).T
            pull = self.form.priced(found.prices) + np.zeros(self.form.size)
            prices = least_squares(system, np.append(pull, -original.p[gone]), axis=0)
        prices = prices[len(prices) - len(original.e) :]
        return Candidate(self.lift @ found.beta, found.w, prices=prices)


def _best_multipliers(A: Any, n: int, free: Mask) -> tuple[Indices, Any] | None:
    """(the variables δ, M) where δ = Mβ is best, for one function's atoms A = [A₁ … Aₖ].

    None unless, at every point in use, the free atoms span the same directions among the outputs.
    """
    delta, k = np.flatnonzero(free), A.shape[1] // n
    if k == 1 or not delta.size:
        return None
    entries = sparse.coo_array(A[delta])
    output, point = np.divmod(entries.col, n)
    first, last = np.full(len(delta), n), np.zeros(len(delta), np.intp)
    np.minimum.at(first, entries.row, point)
    np.maximum.at(last, entries.row, point)
    points, counts = np.unique(first[first == last], return_counts=True)
    if not points.size or (counts != (r := counts[0])).any() or r >= k:
        return None
    order = np.flatnonzero(first == last)[np.argsort(first[first == last], kind="stable")]
    weights = sparse.csr_array((entries.data, (entries.row, output)), (len(delta), k))
    delta, weights = delta[order], weights[order].toarray().reshape(-1, r, k)
    U = np.linalg.svd(weights[0], full_matrices=False)[2].T
    within, sizes = weights @ U, np.abs(weights).max(axis=2, keepdims=True)
    if (np.abs(weights - within @ U.T) > _NOISE * sizes).any():
        return None
    if (np.abs(np.linalg.det(within / sizes)) < np.sqrt(_NOISE)).any():
        return None
    along = _product(A, sparse.kron(U, sparse.eye_array(n), format="csr"))  # by direction, point
    if not np.isin(along.indices % n, points).all():
        return None
    inverse = np.linalg.inv(within)  # by point, direction, δ
    i, direction, j = np.indices(inverse.shape).reshape(3, -1)
    places = direction * n + points[i], delta[i * r + j]
    return delta, -(along @ sparse.csr_array((inverse.ravel(), places), (r * n, len(free)))).T


def _product(A: Any, B: Any) -> Any:
    """AB, without the entries that only rounding keeps from 0."""
    product = sparse.csr_array(A @ B)
    product = sparse.csr_array(product.multiply(abs(product) > _NOISE * (abs(A) @ abs(B))))
    product.eliminate_zeros()
    return product.sorted_indices()
