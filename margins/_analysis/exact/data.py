"""A problem's form in fractions, rebuilt from the arguments that it was given."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from margins._analysis.exact import kernel
from margins._analysis.exact.linear_algebra import Fractions, fractions, is_psd, size_in_bits
from margins._base.arrays import dense
from margins._base.errors import InputError, warn
from margins._base.inputs import fraction
from margins._kernels.kernels import Precomputed
from margins._learners.view import View

MOST_ROWS = 300
MOST_FEATURES = 300

_IRRATIONALS = np.outer([*np.sqrt([2, 3, 5, 6, 7, 8, 10]), np.pi, np.e], [1, 0.5]).ravel()


class RationalData:
    """Minimise ½βᵀ(K + diag(diagonal))β + pᵀβ, with lo ≤ β ≤ hi, and perhaps Σβ = 0.

    One end of each box is 0, and the other is sign·cap. K has an entry for each pair of rows, and
    `rows` has the row of each variable.
    """

    def __init__(self, view: View) -> None:
        if view.l1 or tuple(view.form.sums) not in ((), (0.0,)):
            raise InputError(
                "exact answers are for HardMargin, SoftMargin with the L2 penalty, Regression and "
                f"Quantile, not for {view!r}. Use solve(), and verify to check an answer."
            )
        n, d = view.X.shape
        if n > MOST_ROWS or d > MOST_FEATURES:
            raise InputError(
                f"exact arithmetic takes up to {MOST_ROWS} rows and {MOST_FEATURES} features, and "
                f"this problem is {n:,} × {d:,}. Use solve(), whose answer is certified."
            )
        self.view, form = view, view.form
        self.X, self.rows = fractions(dense(view.given("X"))), form.rows
        self.K = kernel.values(view.kernel, self.X, self.X)
        self.bits = size_in_bits(self.K)
        self.sign = form.sign.astype(int).astype(object)
        self.y = fractions(view.given("y")).ravel() if view.tube else self.sign
        self.p = self.sign * fraction(view.argument("epsilon", 0)) - self.y[self.rows]
        self.costs = self._costs()
        self.cap, self.diagonal = self.costs[self.rows], self.p * 0
        if (tau := view.argument("tau")) is not None:
            self.cap *= np.repeat(fractions([tau, 1 - fraction(tau)]), n)
        if form.diagonal is not None:
            self.cap = np.where(self.costs > 0, math.inf, self.costs)
            self.diagonal = np.array([1 / (2 * c) if c else c for c in self.costs], dtype=object)
        self.lo, self.hi = np.sort([0 * self.p, self.sign * self.cap], axis=0)
        negative = any(isinstance(c, float) and c < 0 for c in kernel.constants(view.kernel))
        if negative or isinstance(view.kernel, Precomputed):
            self._require_psd()

    def _costs(self) -> Fractions:
        """Cᵢ, which is infinite for a hard margin."""
        view = self.view
        if view.form.hard:
            return np.full(view.n, math.inf, dtype=object)
        given = view.given("sample_weight")
        weights = fractions(np.ones(view.n, int) if given is None else given).ravel()
        total, factors = weights.sum(), view.argument("class_weight")
        for side, label in view.sides.items() if factors else ():
            members = self.y == side
            if factors == "balanced":
                weights[members] *= total / len(view.sides) / weights[members].sum()
            else:
                weights[members] *= fraction(factors.get(label, 1))
        return np.asarray(weights * fraction(view.argument("C")))

    def scores(self, beta: Fractions) -> Fractions:
        """w·φ(xᵢ) for each row."""
        coefficients = self.view.by_row(beta)
        support = np.flatnonzero(coefficients)
        return np.asarray(self.K[:, support] @ coefficients[support])

    def negative_gradient(self, beta: Fractions) -> Fractions:
        """Of the objective. Its entry j is the b that would put variable j on the margin."""
        return np.asarray(-self.p - self.scores(beta)[self.rows] - self.diagonal * beta)

    def loss(self, slack: Fractions) -> Any:
        """The price of each variable's slack. Under a hard margin any slack makes it infinite."""
        short = np.flatnonzero(slack)
        if self.view.form.diagonal is None:
            return self.cap[short] @ slack[short]
        return self.costs[short] @ slack[short] ** 2

    def warn_of_rounding(self) -> None:
        """The answer is exact for the numbers as written, which may not be the ones meant."""
        view = self.view
        given = [dense(view.given("X")), *([view.given("y")] if view.tube else [])]
        numbers = [value for part in given for value in np.asarray(part, dtype=object).flat]
        numbers += [view.argument("C", 1), *kernel.constants(view.kernel)]
        for value in dict.fromkeys(v for v in numbers if type(v) is float):
            _, digits, exponent = Decimal(repr(value)).normalize().as_tuple()
            known = np.round(_IRRATIONALS, -int(exponent)) == abs(value)
            if not value.is_integer() and (len(digits) >= 12 or (len(digits) >= 4 and known.any())):
                warn(
                    f"{value!r} looks like a rounded irrational number or fraction. The answer is "
                    "exact for that decimal, and so only close for the number meant. Give a "
                    "fraction as a string such as '1/3', or use a kernel in place of roots."
                )
                return

    def _require_psd(self) -> None:
        """The KKT conditions prove an optimum only for a convex problem."""
        K = self.K
        if self.view.intercept:  # measure φ from the first row's
            K = K - K[:1] - K[:, :1] + K[0, 0]
            K[0, 0] += 1  # its row and column are 0, which would hide that the rest is definite
        eigenvalues = np.linalg.eigvalsh(K.astype(float))
        definite = eigenvalues[0] > 1e-9 * eigenvalues[-1] > 0
        if (self.K != self.K.T).any() or not (definite or is_psd(K)):
            raise InputError(
                "the Gram matrix, read exactly, is not symmetric and positive semidefinite (PSD), "
                "perhaps because it was rounded. Give it in fractions, or use solve()."
            )
