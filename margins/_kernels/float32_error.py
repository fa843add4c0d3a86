"""A bound on the error of an RBF product in float32, which holds however the roundings fall.

With τ = γ‖x‖² and D = γ‖a − b‖², the exponent of k(a, b) = exp(−D) is a sum of d products and two
terms. No partial sum exceeds τₐ + τ_b + D, so with the roundings of the inputs it is off by at most
(d + 6)·u·(τₐ + τ_b + D), where u = 2⁻²⁴. That is the value's relative error. Each of the additions
in float32 adds u of the mass M = Σ|cⱼ|·k(a, bⱼ), and so does each rounding in exp.

The terms of M need not be seen one by one: τ_b ≤ (√τₐ + √D)², and by Jensen's inequality their mean
D is at most ln(Σ|cⱼ| / M).
"""

import math

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices
from margins._kernels.dots import DotRows

_UNIT = 2.0**-24
_EXP_ROUNDINGS = 16  # in exp, in a coefficient, and in their product
_MOST_RELATIVE = 0.01  # error of a value, up to which the next line covers all higher orders
_HIGHER_ORDERS = 1.05
_FLUSHED = 2.0**-58  # a smaller value may be computed as 0


def is_bounded(rows: DotRows) -> bool:
    """Whether the bound holds for the Gram matrix of these rows. There D ≤ 4·max τ."""
    return rows.degree == 0 and _UNIT * _operations(rows) * 6 * rows.reach <= _MOST_RELATIVE


def float32_error(rows: DotRows, at: Indices, mass: Floats, total: float, summed: int) -> Floats:
    """`total` is Σ|cⱼ|, and no term passes through more than `summed` additions in float32."""
    mass = mass + _FLUSHED * total
    own, distance = -math.log(2) * rows.terms[at], np.log(np.maximum(total / mass, 1.0))
    other = np.minimum((np.sqrt(own) + np.sqrt(distance)) ** 2, rows.reach)
    roundings = _operations(rows) * (own + other + distance) + summed + _EXP_ROUNDINGS
    return np.asarray(_HIGHER_ORDERS * _UNIT * roundings * mass + _FLUSHED * total)


def _operations(rows: DotRows) -> int:
    X = rows.X
    return 6 + int(np.diff(X.indptr).max() if sparse.issparse(X) else X.shape[1])
