"""What the user is told of an answer that is not optimal."""

import math

from margins._base.errors import warn
from margins._driver.settings import Settings
from margins._solution import Solution


def announced(solution: Solution, settings: Settings) -> Solution:
    """The solution, after a warning with the cause and the remedy if it is not "optimal"."""
    certificate, tol = solution.certificate, settings.tol
    gap = f"the certified gap is {certificate.gap:.1e}, against tol={tol:g}"
    if math.isnan(certificate.gap):
        gap = "there is no certified gap, as the optimality conditions are not met closely enough"
    if solution.status == "stationary":
        warn(
            "the kernel is not positive semidefinite, so this answer is a stationary point, which "
            "may not be the optimum. A PSD kernel such as RBF gives a certified answer."
        )
    elif solution.status == "time_limit":
        warn(f"stopped at the time limit of {settings.time_limit:g} s: {gap}. Allow more time.")
    elif solution.status == "inaccurate" and math.isnan(certificate.gap):
        warn(
            f"the answer is inaccurate: {gap}. Scale the features and the terms to similar sizes, "
            "and drop or penalise columns that nearly equal others."
        )
    elif solution.status == "inaccurate" and _near_zero(solution):
        warn(
            f"the answer is inaccurate: {gap}. The optimum is between {certificate.dual:.1e} and "
            f"{certificate.primal:.1e}, and if it is 0, as with a constant y, no relative gap can "
            "be proved. Otherwise scale the features to about [-1, 1]."
        )
    elif solution.status == "inaccurate" and certificate.resolution > tol / 100:
        warn(
            f"the answer is inaccurate: {gap}, and rounding could hide "
            f"{certificate.resolution:.0e} more. Scale the features to about [-1, 1], lower C, or "
            "raise tol."
        )
    elif solution.status == "inaccurate":
        warn(
            f"the answer is inaccurate: {gap}. Scale the features to about [-1, 1], lower C, or "
            "raise tol. solution.steps shows how far each solver got."
        )
    return solution


def _near_zero(solution: Solution) -> bool:
    certificate = solution.certificate
    return max(certificate.gap, certificate.resolution) >= 1 and abs(certificate.primal) < 1e-9
