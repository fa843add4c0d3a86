"""The leave-one-out error of a classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Indices, frozen
from margins._base.errors import InputError, warn
from margins._base.formatting import named_rows
from margins._base.threads import limit_threads, parallel_map
from margins._driver.plan import solve_form
from margins._driver.progress import progress_bar
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._form.form import Candidate
from margins._learners.view import View, linear_w, training

_SETTINGS = Settings(tol=1e-9, progress=False)
_CERTAIN = 1e-6
_TIE = 1e-9  # a score of 0 is negative, and rounding must not decide otherwise


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut:
    """How often a row is misclassified by the model that was trained on all the others.

    Attributes
    ----------
    error : float
        The share of the rows that are misclassified, not counting those of weight 0.
    bound : float
        The share of support vectors, which the error cannot exceed.
    rows : array
        The numbers of the rows that are misclassified.
    """

    error: float
    bound: float
    rows: Indices

    def __repr__(self) -> str:
        wrong = f" ({named_rows(self.rows.tolist())})" if len(self.rows) else ""
        return f"leave-one-out error {self.error:.2%}{wrong}, support-vector bound {self.bound:.2%}"


def leave_one_out(problem: Any) -> LeaveOneOut:
    """The leave-one-out error of a classifier, and the bound that its support vectors give.

    Each row is predicted by the model that is trained on all the others, which keep their weights.
    Without a row whose α is 0 the model stays optimal, so only the support vectors need a refit. A
    row that is the last of its class counts as an error.

    Parameters
    ----------
    problem : HardMargin or SoftMargin
        For any other learner, use `cross_validate`.

    Returns
    -------
    LeaveOneOut
        It has `error`, `bound` and `rows`.

    Examples
    --------
    >>> import margins as mg
    >>> mg.leave_one_out(mg.HardMargin([[0], [4], [5], [6]], [-1, -1, 1, 1]))
    leave-one-out error 50.00% (rows 1, 2), support-vector bound 50.00%
    """
    if not (view := View.of(problem)).unit_margin:
        raise InputError(
            f"leave_one_out needs a HardMargin or a SoftMargin, not {problem!r}: for other "
            "learners, leaving out any row can change the model. Use cross_validate."
        )
    solution, dual = problem.solve(), view.form
    beta = training(solution).beta
    assert beta is not None
    # Where b is not unique, its interval may end at a row whose α is 0.
    room = dual.sign * solution.decision_function(view.X) - 1
    reach = (solution.b_interval[1] - solution.b_interval[0]) / 2
    ends = np.flatnonzero((room <= reach + _TIE) & (dual.cap > 0) & (reach > _TIE))
    doubtful: list[int] = []

    def is_wrong(row: int) -> bool:
        kept = np.delete(np.arange(dual.size), row)
        if not dual.cap[kept][dual.sign[kept] == dual.sign[row]].any() and dual.sums:
            return True
        rest, run = dual.subset(kept), Run(_SETTINGS)
        start = Candidate(rest.feasible(beta[kept]), linear_w(solution))
        best = solve_form(rest, start, run)
        if not abs(best.certificate.gap) + best.certificate.resolution <= _CERTAIN:
            doubtful.append(row)
        if best.candidate.w is None:
            score = dual.gram.times(rest.coefficients(best.candidate.beta), np.array([row]))
        else:
            score = dual.gram.X[[row]] @ best.candidate.w
        with bar.get_lock():
            bar.update()
        return bool(
            (best.stretch * score[0] + best.multipliers.sum() > _TIE) != (dual.sign[row] > 0)
        )

    refits = np.union1d(solution.support, ends).astype(np.intp)
    with limit_threads(None), progress_bar(None, total=len(refits), unit=" refits") as bar:
        wrong = refits[parallel_map(is_wrong, refits.tolist())] if len(refits) else refits
    if doubtful:
        warn(
            f"the refits without {named_rows(sorted(doubtful))} could not be certified, so the "
            "error may be off by those. Scale the features, or lower C."
        )
    n = np.count_nonzero(dual.cap)
    return LeaveOneOut(float(len(wrong) / n), float(len(solution.support) / n), frozen(wrong))
