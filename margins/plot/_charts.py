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
from margins.plot._canvas import ALERT, GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMALLEST_GAP = 1e-16  # a logarithmic axis has no place for 0, and float64 resolves no less
_PIXELS = 400


def margins(problem: Any, solution: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the histogram of y·f(x) by class; for regression, of y − f(x); for a region, of f(x)."""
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
    """Draw the relative gap against time, with a mark for the end of each stage of the route."""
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


def heat_map(tuned: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the scores of `tune` over C and γ, for the kernel and the `parameters` that won.

    A dot marks each cell that was tried, and each place takes the colour of the nearest dot.
    """
    from scipy.spatial import KDTree

    if not (hasattr(tuned, "table") and hasattr(tuned, "best")):
        raise InputError(f"heat_map needs the result of tune, but got a {type(tuned).__name__}.")

    if tuned.best["C"] is None:
        raise InputError("this search had no C to draw its scores over. Print its table.")

    def place(cell: Any) -> tuple[float, float]:
        return math.log2(cell["C"]), math.log2(cell.get("gamma") or 1.0)

    best = tuned.best
    # A race tries two scalings, under which one γ means different things.
    same = (tuned.table[0].keys() | {"scale"}) - {"C", "gamma", "score", "spread", "rows"}
    alike = [c for c in tuned.table if all(repr(c.get(k)) == repr(best.get(k)) for k in same)]
    cells = [c for c in alike if math.isfinite(c["score"])]
    places, scores = np.array(list(map(place, cells))), np.array([c["score"] for c in cells])
    edges = [np.linspace(side.min() - 1, side.max() + 1, _PIXELS + 1) for side in places.T]
    centres = np.stack(np.meshgrid(*((side[1:] + side[:-1]) / 2 for side in edges)), axis=-1)
    ax = canvas.axes_or_new(ax)
    # Hopeless cells would use up the colours that tell the good ones apart.
    floor = float(np.quantile(scores, 0.25))
    shades: Any = {"cmap": "viridis", "vmin": floor if floor < scores.max() else None}
    shown = scores[KDTree(places).query(centres)[1]]
    image = ax.pcolormesh(*np.exp2(edges), shown, rasterized=True, **shades)
    below: Any = "min" if scores.min() < floor < scores.max() else "neither"
    ax.figure.colorbar(image, ax=ax, extend=below, label="cross-validated score")
    ax.scatter(2 ** places[:, 0], 2 ** places[:, 1], s=7, color="white", edgecolors=INK, lw=0.3)
    ax.plot(*np.exp2(place(best)), marker="*", ms=15, color=ALERT, mec="white")
    ax.set_xscale("log", base=2)
    ax.set_yscale("log", base=2)
    ax.set(xlabel="C", ylabel="γ")
    has_gamma = best.get("gamma") is not None
    ax.yaxis.set_visible(has_gamma)
    where = f"C = {best['C']:.4g}" + (f", γ = {best['gamma']:.4g}" if has_gamma else "")
    canvas.title(
        ax, f"{canvas.literal(best['kernel'])} kernel: best score {tuned.score:.4g} at {where}"
    )
    return ax
