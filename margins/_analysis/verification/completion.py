"""Linear programs that fill in the part of an answer that was not given."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Matrix
from margins._base.errors import SolverError
from margins._form.form import Form
from margins._kernels.matrices import pivoted_factor

_CANCELLED = 1e-10
_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def size_of(w: Floats, terms: float) -> float:
    """What an error in w is measured against: w itself, unless its terms cancel to nothing."""
    size = float(np.abs(w).max())
    return size if size > _CANCELLED * terms else terms


def least_violation(A: Any, least: Floats, most: Floats, low: Floats, high: Floats) -> float:
    """The smallest t for which some x in [low, high] has least − t ≤ Ax ≤ most + t."""
    from scipy.optimize import linprog

    A = sparse.csr_array(A)
    limits = np.concatenate([most, -least])
    finite = np.flatnonzero(np.isfinite(limits))
    rows = sparse.hstack([sparse.vstack([A, -A], format="csr")[finite], -np.ones((len(finite), 1))])
    bounds = np.column_stack([np.append(low, 0.0), np.append(high, np.inf)])
    cost = np.append(np.zeros(len(low)), 1.0)
    result = linprog(cost, rows, limits[finite], bounds=bounds, options=_OPTIONS)
    if result.status != 0:
        raise SolverError(f"the missing parts could not be derived ({result.message}). Give them.")
    return float(result.fun)


def best_multipliers(
    dual: Form,
    features: Matrix,
    wanted: tuple[Floats, Floats] | None,
    optimal: Floats,
    low: Floats,
    high: Floats,
) -> tuple[float, float]:
    """The least relative error in the sums alone, and in them and Σ βᵢφ(xᵢ) together.

    |β| is between `low` and `high`. Without explicit features, the wanted w is that of `optimal`.
    """
    unit, loose = float(np.abs(optimal).max()) or 1.0, np.flatnonzero(high > low)
    held = np.where(high > low, 0.0, dual.sign * low)
    if wanted is None:
        # Only the difference from the optimal β matters, and few variables take part in that.
        involved = np.flatnonzero((high > low) | (held != optimal))
        rows = dual.rows[involved]
        factor = pivoted_factor(dual.gram.block(rows, rows))[0] if len(rows) else np.empty((0, 0))
        columns = factor[np.searchsorted(involved, loose)].T
        least = most = (optimal - held)[involved] @ factor
        size = unit * float(np.abs(factor).max(initial=0.0))
    else:
        columns = sparse.csr_array(features[dual.rows[loose]]).T
        least, most = (end - dual.coefficients(held) @ features for end in wanted)
        size = size_of(np.array(wanted), unit * float(abs(features).max()))
    groups = (dual.group == np.arange(len(dual.sums))[:, None]).astype(float)
    sums = (np.array(dual.sums) - groups @ held) / unit
    ends = np.sort(dual.sign[loose] * np.array([low[loose], high[loose]]), axis=0) / unit
    imbalance = least_violation(groups[:, loose], sums, sums, *ends) if dual.sums else 0.0
    size = size or 1.0
    A = sparse.vstack([sparse.csr_array(groups[:, loose]), sparse.csr_array(columns) * unit / size])
    least, most = np.append(sums, least / size), np.append(sums, most / size)
    return imbalance, least_violation(A, least, most, *ends) if len(least) else 0.0
