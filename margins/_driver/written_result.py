"""The answer to a user's primal, read row by row for its solution."""

from typing import Any

import numpy as np

from margins._base.arrays import Floats, Mask, frozen
from margins._driver.result import FittedFunction, Origin, Report, build_solution
from margins._driver.run import Run
from margins._duality.answer import Answer
from margins._solution import Solution


def written_solution(
    answer: Answer, run: Run, route: str, side: str, origin: Origin, values: Any, multipliers: Any
) -> Solution:
    """The result, which speaks of the first function at its first X, with some more names."""
    fit, (alpha, slack, bounded) = answer.fits[0], _rows(answer)
    link, rows = fit.link, fit.link.rows
    support = fit.support[fit.support < len(rows)]
    f = FittedFunction(
        kernel=link.space.kernel,
        w=None if fit.w is None else fit.shaped(fit.w + 0.0),
        b=frozen(fit.b),
        b_interval=(fit.b, fit.b),
        norm=float(np.linalg.norm(fit.norms)),
        scores=fit.shaped(fit.scores[rows]),
        radii=answer.canonical.program.spaces[0].gram.radii,  # whatever the kernels' weights
        alpha=alpha,
        slack=slack,
        support=support,
        free_support=support[~bounded[support]],
        bounded_support=support[bounded[support]],
        dual_coef=fit.expansion[1],
        vectors=fit.expansion[0],
    )
    psd = all(each.link.gram.definiteness.psd for each in answer.fits)
    return build_solution(
        f,
        {each.link.space.name: each.model() for each in answer.fits},
        {**answer.values, **values},
        {**answer.multipliers, **multipliers},
        origin,
        Report.of(run, answer.certificate, psd, route, side),
        stretch=1.0,
        curvature=answer.curvature,
        beta=None,
        capacity=answer.capacity,
        state=answer.state,
        kernel_weights=link.space.kernel_weights,
        norm_weights=answer.norm_weights,
    )


def _rows(answer: Answer) -> tuple[Floats, Floats, Mask]:
    """α, the slack and whether α is at its bound, by the learners' names if it has them."""
    fit, n = answer.fits[0], len(rows := answer.fits[0].link.rows)
    alpha = _by_row(answer, "margin", answer.multipliers)
    if alpha is None:
        alpha = np.abs(fit.coefficients[rows]).max(axis=1)
    slack, room = (
        _by_row(answer, "slack", answer.values),
        _by_row(answer, "nonnegative_slack", answer.multipliers),
    )
    if slack is None or slack.ndim > 1:
        slack = np.zeros(n) if answer.slack is None else answer.slack[rows]
    bounded = None if answer.bounded is None else answer.bounded[rows]
    if bounded is None:
        bounded = np.zeros(n, bool) if room is None or room.ndim > 1 else room == 0
    return np.abs(alpha[0] - alpha[1]) if alpha.ndim > 1 else np.abs(alpha), slack, bounded


def _by_row(answer: Answer, name: str, values: dict[str, Any]) -> Floats | None:
    """The entry of this name, if it has one number for each row, or two as a tube has."""
    found, n = values.get(name), len(answer.fits[0].link.rows)
    found = np.asarray(found[0] if isinstance(found, tuple) else () if found is None else found)
    return found if found.shape in ((n,), (2, n)) else None
