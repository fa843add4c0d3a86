"""Whether a hard margin exists. A quadratic solver cannot tell, so a linear program decides.

    maximise δ  subject to  yᵢ(w·φ(xᵢ) + b) ≥ δ,  ‖w‖∞ ≤ 1

If δ > 0 its solution separates the classes. If δ = 0 its multipliers are the proof that nothing
does. Both outcomes are checked against the data, and rows enter the program as they are needed.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, Indices, Matrix, dense, offset, shifted
from margins._certificate.certificate import certify
from margins._form.form import Candidate, Form
from margins._kernels.gram import Gram
from margins._kernels.kernels import Polynomial
from margins._kernels.matrices import double_centred, pivoted_factor
from margins._methods.method import Attempt, Budget
from margins._native.fallback import standing_in

_SECONDS = 20.0  # for all the linear programs together
_FIRST_ROWS = 400
_MOST_KERNEL_ROWS = 1200  # the program on a dense factor of more rows takes too long
_PATIENCE = 300  # passes for each digit of the gap, before the linear program decides
_FEW_FEATURES = 500  # with more, so many rows matter that one program on all of them is faster
_MOST_ENTRIES = 5_000_000  # in one program
_COINCIDE = 1e-12  # against a column's size, two means this close are equal


@dataclass(frozen=True, eq=False)
class Verdict:
    """Separable, not separable (with the proof), or undecided (neither)."""

    separable: bool = False
    proof: Floats | None = None

    def __str__(self) -> str:
        undecided = "undecided" if self.proof is None else "not separable"
        return "separable" if self.separable else undecided


def by_copies(form: Form) -> Verdict | None:
    """What identical rows decide. A strictly positive definite kernel separates all others."""
    gram, y = form.gram, form.sign
    first = gram.first_equal_row
    conflicts = np.flatnonzero(y != y[first])
    if not conflicts.size:  # a separable set may still be beyond float64: solve and see
        return Verdict() if gram.kernel._strict else None
    proof = np.zeros(gram.n)
    proof[[conflicts[0], first[conflicts[0]]]] = 1.0 if gram.free_intercept else 0.5
    return Verdict(proof=proof)


def descent_pays(form: Form) -> bool:
    """With many features most sets are separable, which a rough solve shows far sooner."""
    return form.gram.linear and min(form.gram.X.shape) > _FEW_FEATURES


def by_descent(form: Form, budget: Budget) -> tuple[Verdict, Attempt]:
    """Separable if a rough solve separates the classes, and otherwise undecided."""
    from margins._methods.kernel.numpy_smo import plain_smo, stands_in
    from margins._methods.linear.coordinate_descent import coordinate_descent

    given = form, Candidate(np.zeros(form.size)), 0.3, budget
    if stands_in(form, "coordinate descent", budget.memory):
        with standing_in():
            attempt = plain_smo(*given)
    else:
        attempt = coordinate_descent(*given, patience=_PATIENCE)
    return Verdict(math.isfinite(certify(form, attempt.candidate).certificate.primal)), attempt


def by_linear_program(gram: Gram, y: Floats, budget: Budget) -> tuple[Verdict, int]:
    """The verdict, and how many programs it took."""
    X, deadline = _explicit_features(gram), time.monotonic() + min(_SECONDS, budget.seconds_left)
    whole = X is not None and X.shape[1] > _FEW_FEATURES
    shuffled = np.random.default_rng(0).permutation(gram.n)
    count = gram.n if whole else _FIRST_ROWS // 2
    rows = np.concatenate([shuffled[y[shuffled] == side][:count] for side in (-1, 1)])
    rounds = 0
    while not budget.expired() and time.monotonic() < deadline:
        rounds += 1
        features, scores = _kernel_features(gram, rows) if X is None else (X[rows], X.__matmul__)
        answer = _widest(features, y[rows], gram.free_intercept, budget, deadline)
        if answer is None:
            break
        w, b, weights = answer
        if (checked := _checked_proof(features, y[rows], weights, gram.free_intercept)) is not None:
            proof = np.zeros(gram.n)
            proof[rows] = checked
            return Verdict(proof=proof), rounds
        margins = y * (scores(w) + b)
        if margins.min() > 0:
            return Verdict(separable=True), rounds
        wrong = np.setdiff1d(np.flatnonzero(margins <= 0), rows)
        rows = np.concatenate([rows, wrong[np.argsort(margins[wrong])[: _FIRST_ROWS // 2]]])
        if not wrong.size or (X is None and len(rows) > _MOST_KERNEL_ROWS):
            break
    return Verdict(), rounds


def _explicit_features(gram: Gram) -> Matrix | None:
    """φ(X) where it is small. It keeps digits that K, its square, has lost."""
    kernel, (n, d) = gram.kernel, gram.X.shape
    if gram.linear:
        return gram.X
    if isinstance(kernel, Polynomial) and kernel.psd:
        width = kernel._dimension(d)
        if width <= _FEW_FEATURES and n * width <= _MOST_ENTRIES and gram.diagonal.size:
            features = kernel.feature_map(gram.X)
            return shifted(features, offset(features)) if gram.free_intercept else features
    return None


def _kernel_features(gram: Gram, rows: Indices) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Coordinates for φ of these rows, and the scores of all rows for a w in those coordinates."""
    K = gram.block(rows, rows)
    factor, pivots = pivoted_factor(double_centred(K) if gram.free_intercept else K)

    def scores(w: Floats) -> Floats:
        coefficients = np.zeros(gram.n)
        coefficients[rows[pivots]] = np.linalg.solve(factor[pivots].T, w)
        if gram.free_intercept:
            coefficients[rows] -= coefficients.sum() / len(rows)
        values = gram.times(coefficients)
        return values - values[rows].mean() if gram.free_intercept else values

    return factor, scores


def _sizes(features: Matrix) -> Floats:
    largest = dense(abs(features).max(axis=0)).ravel()
    return np.where(largest > 0, largest, 1.0)


def _widest(
    features: Matrix, y: Floats, intercept: bool, budget: Budget, deadline: float
) -> tuple[Floats, float, Floats] | None:
    """(w, b, multipliers) from the linear program, on columns scaled to size 1."""
    from margins._methods.highs import LinearProgram

    sizes, (n, d) = _sizes(features), features.shape
    scaled = sparse.diags_array(y) @ sparse.csr_array(features) @ sparse.diags_array(1 / sizes)
    if scaled.nnz > _MOST_ENTRIES:
        return None
    A = sparse.hstack([scaled, sparse.csr_array(np.column_stack([y, -np.ones(n)]))])
    reach = np.append(np.ones(d), [np.inf if intercept else 0.0, np.inf])
    cost = np.append(np.zeros(d + 1), -1.0)
    program = LinearProgram(cost, (-reach, reach), A, (np.zeros(n), np.full(n, np.inf)))
    if program.solve("simplex", budget, deadline)[1] != "optimal":
        return None
    x, multipliers = program.values()
    return x[:d] / sizes, float(x[d]), np.maximum(multipliers, 0.0)


def _checked_proof(features: Matrix, y: Floats, weights: Floats, intercept: bool) -> Floats | None:
    """The weights, corrected for the solver's tolerance, if their means then truly coincide."""
    used = np.flatnonzero(weights > 1e-11)
    signed = features[used].T * y[used] / _sizes(features)[:, None]
    if np.abs(signed @ weights[used]).max(initial=0.0) > 1e-6:
        return None
    totals = np.array([y[used] > 0, y[used] < 0] if intercept else [used >= 0], dtype=float)
    refined = weights[used] * (2 if intercept else 1)
    if signed.shape[0] * len(used) <= _MOST_ENTRIES:
        system = np.vstack([dense(signed), totals])
        wanted = np.append(np.zeros(signed.shape[0]), np.ones(len(totals)))
        refined = refined + np.linalg.lstsq(system, wanted - system @ refined)[0]
        refined[refined < 8 * ROUNDOFF] = 0.0
    errors = np.append(signed @ refined, totals @ refined - 1)
    if np.abs(errors).max() > _COINCIDE:
        return None
    proof = np.zeros(len(y))
    proof[used] = refined
    return proof
