"""Pictures for data of any dimension: the margins, the course of a solve, and a search's scores."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from margins._analysis.explanation.solved_problem import SolvedProblem
from margins._base.errors import InputError
from margins._learners.view import training
from margins._solution import Solution
from margins.plot import _canvas as canvas
from margins.plot._boundary import caption
from margins.plot._canvas import GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMALLEST_GAP = 1e-16  # a logarithmic axis has no place for 0, and float64 resolves no less


def margins(problem: Any, solution: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw how far the rows lie from the boundary, as a histogram, for any number of features.

    For a classifier it shows y·f(x) by class, for regression y − f(x), and for a region f(x).

    Parameters
    ----------
    problem : learner
        A problem with two classes, a regression, or a learner without labels.
    solution : Solution, optional
        Its solution. The problem is solved if this is left out.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> plot.margins(mg.SoftMargin([[0], [1], [3], [4]], [-1, -1, 1, 1])).get_xlabel()
    'y·f(x)'
    """
    fit = SolvedProblem.of(problem, solution)
    ax, level, view = canvas.axes_or_new(ax), fit.level, fit.view
    # Where every row is on the margin, the picture would otherwise be of rounding errors.
    measure = np.where(np.abs(fit.measure - level) <= fit.tolerance, level, fit.measure)
    groups, names, marks = [measure], ["rows"], [0.0]
    if view.classifier:
        groups = [measure[view.y == side] for side in (-1, 1)]
        names, marks, quantity = canvas.class_names(view.classes), [0.0, level], "y·f(x)"
        ax.axvline(level, color=GREY, ls="--", label="margin")
    elif view.tube:
        marks, quantity = [-level, level], "y − f(x)"
        label = "tube, ± ε" if level else "f"
        ax.axvspan(-level, level, color=GREY, alpha=0.25 if level else 1, label=label)
    else:
        quantity = "f(x)"
    if not view.tube:
        ax.axvline(0, color=INK, label="boundary")
    lo, hi = canvas.span(np.append(measure, marks))
    # The rows on the margin sit in the middle of one bar, so that rounding cannot split them.
    width = (hi - lo) / np.clip(2 * math.sqrt(len(fit.f)), 20, 70)
    steps = np.arange(math.floor((lo - level) / width), math.ceil((hi - level) / width) + 1)
    colours = [canvas.colour(k) for k in range(len(groups))]
    bars: Any = {"stacked": True, "color": colours, "label": names, "ec": "white", "lw": 0.4}
    ax.hist(groups, list(level + width * (steps - 0.5)), **bars)
    ax.set(xlabel=quantity, ylabel="rows", ylim=(0, ax.get_ylim()[1] * (1 + canvas.headroom(4))))
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    counts = f"{fit.short.sum():,} of {len(fit.f):,} rows need slack"
    if view.classifier:
        counts += f"; {np.sum((fit.f > 0) != (view.y > 0)):,} misclassified"
    canvas.title(ax, f"{caption(problem, fit.solution.status, edited=fit.edited)}\n{counts}")
    canvas.legend(ax)
    return ax


def convergence(solution: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw how the relative gap fell during a solve, with a mark for the end of each stage.

    Parameters
    ----------
    solution : Solution
        The result of a solve. Of a `Multiclass`, pass an entry of its `solutions`.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> plot.convergence(mg.SoftMargin([[0], [2]], [-1, 1]).solve()).get_ylabel()
    'relative gap'
    """
    if not isinstance(solution, Solution):
        raise InputError(
            f"convergence needs a Solution, but got a {type(solution).__name__}. Pass the result "
            "of a solve; of a Multiclass, one of its .solutions."
        )
    ends = np.cumsum([step.seconds for step in solution.steps])
    stages = [(t, s.gap, s.solver) for t, s in zip(ends, solution.steps, strict=True)]
    stages = [stage for stage in stages if math.isfinite(stage[1])]
    if not stages:
        raise InputError(
            f"this {solution.status} solution has no gap to draw, as no stage of its route bounded "
            "the optimum. solution.steps shows what each stage did."
        )
    ax = canvas.axes_or_new(ax)
    estimates = [pair for pair in training(solution).history if math.isfinite(pair[1])]
    times, gaps = np.array(sorted([*estimates, *(stage[:2] for stage in stages)])).T
    style: Any = {"marker": ".", "label": "solver's estimate"} if estimates else {}
    ax.plot(times, np.maximum(gaps, _SMALLEST_GAP), color=GREY, lw=1, ms=4, **style)
    for k, solver in enumerate(dict.fromkeys(stage[2] for stage in stages)):
        own = np.array([stage[:2] for stage in stages if stage[2] == solver])
        style = {"color": canvas.colour(k), "marker": canvas.marker(k), "ls": "", "ms": 8}
        ax.plot(own[:, 0], np.maximum(own[:, 1], _SMALLEST_GAP), label=f"after {solver}", **style)
    ax.set(
        yscale="log", xlim=(0, 1.05 * max(ends[-1], 1e-6)), xlabel="seconds", ylabel="relative gap"
    )
    ax.set_ylim(top=3 * max(1.0, gaps.max()))
    ax.grid(alpha=0.3)
    gap = solution.certificate.gap
    reached = f"{gap:.1e}" if gap >= _SMALLEST_GAP else f"below {_SMALLEST_GAP:g}"
    canvas.title(ax, f"Route {solution.route}: {solution.status}, certified gap {reached}")
    ax.legend(loc="lower left", fontsize="small")
    return ax
