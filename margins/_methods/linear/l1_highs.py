"""Route "highs": the dual of the L1 hinge, which is the linear program

    minimise    pᵀβ
    subject to  −1 ≤ Xᵀβ ≤ 1,   Σβ = s,   lo ≤ β ≤ hi

The multipliers of its first rows are −w. An interior-point method and a crossover end on a vertex,
where the zeros of w and of β are exact.
"""

import numpy as np
from scipy import sparse

from margins._base.arrays import stored
from margins._base.errors import InputError
from margins._form.form import Candidate, Form
from margins._methods.highs import LinearProgram

_BYTES_PER_ENTRY = 100  # HiGHS's copies of the matrix,
_BYTES_PER_VARIABLE = 800  # and its vectors
_ON_BOUND = 1e-13  # in the scaled program; a degenerate vertex has rounding in place of zeros
_OPTIONS = {
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "ipm_iteration_limit": 300,
}


class HingeProgram:
    """The program in u = β/unit, scaled so that no entry exceeds 1 and few bounds are below 1."""

    def __init__(self, form: Form, memory: int) -> None:
        X = form.gram.X
        needed = _BYTES_PER_ENTRY * stored(X) * form.size // form.gram.n
        needed += _BYTES_PER_VARIABLE * form.size
        if needed > memory + 16 * stored(X):
            raise InputError(
                f"route 'highs' needs about {needed:.1e} bytes for this linear program, but "
                f"memory is {memory:.1e}. Raise memory, or use loss='squared_hinge'."
            )
        self.form = form
        rows = sparse.csr_array(X)[form.rows]
        # A feature that cannot reach its bound anywhere in the box has weight 0.
        self.features = np.flatnonzero(form.cap @ abs(rows) > 1)
        rows = rows[:, self.features]
        self.sizes = np.zeros(len(self.features))
        np.maximum.at(self.sizes, rows.indices, np.abs(rows.data))
        rows.data /= self.sizes[rows.indices]
        self.unit = 1 / self.sizes.max(initial=1 / np.median(form.cap[form.cap > 0]))
        groups = sparse.csr_array(form.group[:, None] == np.arange(len(form.sums)), dtype=float)
        columns = sparse.hstack([rows, groups], format="csr")

        box = form.lo / self.unit, form.hi / self.unit
        lower, upper = (np.append(side / self.sizes, form.sums) / self.unit for side in (-1, 1))
        limit = 10 * sum(columns.shape) + 1000
        self.lp = LinearProgram(
            form.p, box, columns.T, (lower, upper), simplex_iteration_limit=limit, **_OPTIONS
        )

    def answer(self) -> Candidate | None:
        """β and w as HiGHS left them, if it left any."""
        form, (u, multipliers) = self.form, self.lp.values()
        if len(u) != form.size or not np.abs(np.append(u, multipliers)).max() < 1e100:
            return None
        w = np.zeros(form.gram.X.shape[1])
        multipliers = multipliers[: len(self.features)]
        w[self.features] = np.where(np.abs(multipliers) > _ON_BOUND, -multipliers / self.sizes, 0)
        size = np.where(form.sign * u > _ON_BOUND, np.abs(u) * self.unit, 0.0)
        size = np.where(size >= (1 - _ON_BOUND) * form.cap, form.cap, size)
        return Candidate(form.sign * size + 0.0, w)
