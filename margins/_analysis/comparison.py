"""Two solutions side by side, and whether they are the same answer."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np

from margins._base.arrays import ROUNDOFF, squared_norms
from margins._base.errors import InputError
from margins._base.formatting import aligned, html_table, printable
from margins._kernels.kernels import Precomputed
from margins._notation.numbers import denoised
from margins._solution import WRITTEN, Solution, in_memory

_ROUNDING = 1000 * ROUNDOFF  # of a long sum, against its size
_SAME_DATA = 1e-9  # two computations of one kernel value differ by less


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. Print it for the table. Its truth value is `agree`.

    Attributes
    ----------
    agree : bool
        Whether the two solutions are the same answer.
    verdict : str
        Why they agree or do not, in words.
    """

    agree: bool
    verdict: str
    _table: tuple[tuple[str, str, str], ...]
    """The headings, then a quantity on each line."""

    def __bool__(self) -> bool:
        return self.agree

    def __str__(self) -> str:
        verdict = textwrap.fill(printable(self.verdict), 88)
        return f"{aligned(self._table, range(3), space=3)}\n\n{verdict}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html_table(self._table[0], self._table[1:], range(3), [self.verdict])


def compare(a: Solution, b: Solution) -> Comparison:
    """Set two solutions of one problem side by side, such as those of its primal and its dual.

    They agree if both are optimal, their [dual, primal] intervals overlap, and on every training
    row f − b differs by at most √k(x, x)·(√(2g₁) + √(2g₂)) for the absolute gaps g. α is not
    compared, as it need not be unique. Where w need not be unique either (the L1 penalty, some
    edits), the objectives decide.

    Parameters
    ----------
    a, b : Solution
        What `solve()` returned. Of a `Multiclass`, pass an entry of its `solutions`.

    Returns
    -------
    Comparison
        It has `agree` and `verdict`, and shows as a table.

    Examples
    --------
    >>> import margins as mg
    >>> problem = mg.HardMargin([[1, 1], [3, 3], [0, 0]], [-1, 1, -1])
    >>> mg.compare(problem.primal().solve(), problem.dual().solve()).agree
    True
    """
    for name, given in (("first", a), ("second", b)):
        if not isinstance(given, Solution):
            raise InputError(
                f"compare takes two solutions, but the {name} is of type {type(given).__name__}. "
                "Pass what solve() returns; for Multiclass, an entry of its .solutions."
            )
    a, b = in_memory(a), in_memory(b)
    names = [s._training.side or s.route for s in (a, b)]
    if names[0] == names[1]:
        names = ["first", "second"]
    left, right = _column(a), _column(b)
    lines = [(name, left[name] or "—", right[name] or "—") for name in left]
    table = (("", names[0], names[1]), *(line for line in lines if line[1:] != ("—", "—")))
    return Comparison(*_judge(a, b), table)


def _column(solution: Solution) -> dict[str, str]:
    certificate, steps, w = solution.certificate, solution.steps, solution._w
    # The last run of OSQP counts as "before the finish" only if something came after it.
    early = [step for step in steps[:-1] if step.solver == "OSQP" and math.isfinite(step.objective)]
    rows = f" (rows {_brief(solution.support)})" if 0 < len(solution.support) <= 6 else ""
    return {
        "status": solution.status,
        "objective": f"{solution.objective:.10g}",
        "dual bound": f"{certificate.dual:.10g}",
        "gap": f"{certificate.gap:.1e}",
        "w": "" if w is None else f"({_brief(denoised(w.ravel()))})",
        "b": _brief(denoised(np.ravel(solution.b), np.abs(solution._training.scores).max())),
        "kernel weights": _brief(weights) if len(weights := solution.kernel_weights) > 1 else "",
        "margin": f"{solution.margin:.6g}",
        "support vectors": f"{len(solution.support)} of {len(solution.alpha)}{rows}",
        "solved by": ", ".join(dict.fromkeys(step.solver for step in steps)),
        "OSQP before the finish": (
            f"{early[-1].objective:.8g} (gap {early[-1].gap:.1e})" if early else ""
        ),
    }


def _brief(values: np.ndarray) -> str:
    shown = values if len(values) <= 6 else values[:3]
    text = [f"{value:.6g}" if values.dtype.kind == "f" else str(value) for value in shown]
    return ", ".join(text) + ("" if len(values) <= 6 else f", … {len(values) - 3} more")


def _judge(a: Solution, b: Solution) -> tuple[bool, str]:
    if unlike := _different_data(a, b):
        return False, f"They do not agree: they solve different problems ({unlike})."
    mismatch = _objective_mismatch(a, b) or _function_mismatch(a, b)
    if unlike := _different_learner(a, b):
        outcome = f"and {mismatch}" if mismatch else "though with the same objective and model"
        return False, f"They do not agree: they solve different problems ({unlike}), {outcome}."
    for name, solution in (("first", a), ("second", b)):
        if solution.status != "optimal":
            return False, f"They do not agree: the {name} is {solution.status!r}, not optimal."
    if mismatch:
        return False, f"They do not agree: {mismatch}. So they solve different problems."
    distance = float(np.abs(a._training.scores - b._training.scores).max())
    if not (a._training.curvature and b._training.curvature):
        return True, (
            "They agree: both are optimal, with the same objective. This problem may have "
            "several best w, so the two are not required to match. On the training rows, w·φ(x) "
            f"differs by at most {distance:.1e}."
        )
    return True, (
        "They agree: both are optimal, with the same objective, and w·φ(x) differs by at most "
        f"{distance:.1e} on the training rows, which is within what their gaps allow."
    )


def _different_data(a: Solution, b: Solution) -> str | None:
    one, other = a._training, b._training
    if len(one.radii) != len(other.radii):
        return f"{len(one.radii)} rows and {len(other.radii)} rows"
    if one.scores.shape != other.scores.shape:
        return "other outputs"
    if not np.allclose(one.radii, other.radii, rtol=_SAME_DATA, atol=0):
        return "other rows" if one.kernel == other.kernel else f"{one.kernel} and {other.kernel}"
    # A kernel whose weights were learnt is part of the answer, and not of the data.
    learnt = any((s.kernel_weights != 1).any() for s in (a, b))
    if isinstance(one.kernel, Precomputed) or (one.kernel != other.kernel and not learnt):
        return None  # one Gram matrix can be written in several ways
    _, left, right = np.intersect1d(a.support, b.support, return_indices=True)
    A, B = a.support_vectors[left], b.support_vectors[right]
    return "other rows" if A.shape != B.shape or (A != B).sum() else None


def _different_learner(a: Solution, b: Solution) -> str | None:
    one, other = a._training, b._training
    if one.learner != other.learner and WRITTEN not in (one.learner, other.learner):
        return f"{one.learner} and {other.learner}"
    if one.beta is None or other.beta is None:
        return None
    if not math.isclose(one.capacity, other.capacity, rel_tol=_SAME_DATA):
        return "other costs"
    # A variable keeps its sign within one problem, but for the noise in a solver's raw answer.
    opposed = np.minimum(one.beta * other.beta, 0.0).sum()
    size = np.linalg.norm(one.beta) * np.linalg.norm(other.beta)
    return "other labels" if -opposed > 0.01 * size else None


def _doubt(solution: Solution) -> float:
    """What rounding could hide in the absolute gap."""
    certificate = solution.certificate
    return (certificate.resolution + _ROUNDING) * max(
        abs(certificate.primal), abs(certificate.dual)
    )


def _objective_mismatch(a: Solution, b: Solution) -> str | None:
    lower = max(s.certificate.dual - _doubt(s) for s in (a, b))
    upper = min(s.certificate.primal + _doubt(s) for s in (a, b))
    if lower <= upper:
        return None
    return (
        f"the objectives differ by {abs(a.objective - b.objective):.3g}, which is more than their "
        "gaps allow"
    )


def _function_mismatch(a: Solution, b: Solution) -> str | None:
    one, other = a._training, b._training
    if not (one.curvature and other.curvature):
        return None
    reach = 0.0  # the most that ‖w₁ − w₂‖ can be
    for s in (a, b):
        gap = max(s.certificate.primal - s.certificate.dual, 0.0) + _doubt(s)
        reach += math.sqrt(2 * gap / s._training.curvature) + _ROUNDING * s._training.norm
    allowed = reach * one.radii + one.score_error + other.score_error
    difference = np.abs(one.scores - other.scores).reshape(len(allowed), -1).max(axis=1)
    row = int(np.argmax(difference - allowed))
    if not difference[row] <= allowed[row]:
        return (
            f"w·φ(x) differs by {difference[row]:.3g} at row {row}, where their gaps allow "
            f"{allowed[row]:.1e}"
        )
    if one.beta is None or other.beta is None:
        return None  # an edit may tie b to anything
    # The best b moves no further than the scores do, measured from the caller's own origin. The
    # factor covers a hard margin, whose model is rescaled as well.
    far = math.sqrt(squared_norms(a.support_vectors).max(initial=0.0)) if a._w is not None else 0.0
    room = 4 * reach * (one.radii.max() + far) + _SAME_DATA * (abs(a.b) + abs(b.b))
    apart = max(a.b_interval[0] - b.b_interval[1], b.b_interval[0] - a.b_interval[1])
    return f"b differs by {abs(a.b - b.b):.3g}" if apart > room else None
