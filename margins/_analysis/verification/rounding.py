"""Marking an answer that was rounded: it passes if some optimum rounds to it.

Any optimal (w, b) goes with any optimal α, so each side is judged on its own. No tolerance on the
residuals could do this: a rounding of α can move f by more than a real mistake in b does.
"""

import numpy as np
from scipy import sparse

from margins._analysis.verification.completion import least_violation
from margins._analysis.verification.conditions import Conditions, Failure, shown
from margins._analysis.verification.given import Given
from margins._base.arrays import Floats

EXACT = 1e-8  # what the numerical optimum and the linear programs can resolve


def check(conditions: Conditions, given: Given, half: float) -> tuple[list[Failure], float]:
    """The failures and the objective, where each number stands for all within `half` of it."""
    optimum, half = conditions.optimum, half + 1e-9
    w, b, alpha = given.w, given.b, given.alpha
    if conditions.view.l1:
        w_fits = b_fits = _l1_model_fits(conditions, given, half)
    else:
        w_fits = w is None or bool(np.abs(w - optimum.w).max() <= half)
        b_fits = b is None or optimum.b_interval[0] - half <= b <= optimum.b_interval[1] + half
    alpha_fits = alpha is None or _alpha_fits(conditions, alpha, half)
    if w_fits and b_fits and alpha_fits:
        return [], optimum.objective

    # A part that passes gives way to the optimum that it stands for, so its rounding is not blamed.
    if w is not None and w_fits:
        w = optimum.w
    if b is not None and b_fits:
        b = float(np.clip(b, *optimum.b_interval))
    if alpha is not None and alpha_fits:
        signed = conditions.dual.scale * conditions.dual.coefficients(conditions.best_beta)
        alpha = signed if conditions.tube else optimum.alpha
    failures, objective = conditions.check(Given(w, b, alpha), EXACT / 10)
    if not failures:
        wrong = f"w = {shown(given.w)}" if given.w is not None and not w_fits else "these numbers"
        failures = [Failure("stationarity", (), half, f"no optimum rounds to {wrong}")]
    return failures, objective


def optimal_box(conditions: Conditions) -> tuple[Floats, Floats]:
    """The least and the greatest |β| that complementary slackness allows at the optimum."""
    dual, scores = conditions.dual, conditions.scores(None, None)
    multipliers = conditions.multipliers(scores, None)
    outward = dual.sign * (-dual.p - scores - dual.per_variable(multipliers))
    # A hard margin's model is enlarged by its gap, which moves the rows on the margin too.
    accuracy = max(EXACT, conditions.optimum.certificate.gap)
    return conditions.box(outward, accuracy * conditions.unit(scores, multipliers))


def _alpha_fits(conditions: Conditions, alpha: Floats, half: float) -> bool:
    dual, (low, high) = conditions.dual, optimal_box(conditions)
    ends = np.array([dual.sign * conditions.beta(alpha + end) for end in (-half, half)])
    low, high = np.fmax(low, ends.min(axis=0)), np.fmin(high, ends.max(axis=0))
    return bool((low <= high).all()) and max(conditions.shortfall(None, low, high)) <= EXACT


def _l1_model_fits(conditions: Conditions, given: Given, half: float) -> bool:
    """Under the L1 penalty, (w, b) is optimal where it is complementary to an optimal α."""
    dual, X, sizes = conditions.dual, conditions.view.X, np.abs(conditions.best_beta)
    correlation = conditions.best_beta @ X
    low = np.append(np.where(correlation < EXACT - 1, -np.inf, 0.0), -np.inf if dual.sums else 0.0)
    high = np.append(np.where(correlation > 1 - EXACT, np.inf, 0.0), np.inf if dual.sums else 0.0)
    w = np.full(X.shape[1], np.nan) if given.w is None else given.w
    values = np.append(w, np.nan if given.b is None else given.b)
    low, high = np.fmax(low, values - half), np.fmin(high, values + half)
    margins = sparse.hstack([sparse.csr_array(X), np.ones((dual.size, 1))]) * dual.sign[:, None]
    level = 1 - dual.d * sizes
    least, most = np.where(sizes < dual.cap, level, -np.inf), np.where(sizes > 0, level, np.inf)
    return bool((low <= high).all()) and least_violation(margins, least, most, low, high) <= EXACT
