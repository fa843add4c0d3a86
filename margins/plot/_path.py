"""The solution path: α and the margin against C."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margins._analysis.path.path import pieces_of
from margins._base.formatting import named_rows
from margins._base.inputs import fraction
from margins._notation.numbers import counted
from margins.plot import _canvas as canvas
from margins.plot._canvas import ALERT, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SAMPLES = 200  # values of C, besides the breakpoints where those are no more
_MOST_LINES = 300
_MOST_MARKED = 12  # rows that are numbered, and breakpoints that are ruled
_LINEAR_RANGE = 30  # beyond this ratio of the last breakpoint to the first, the axes take logs


def path(path: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each row's α against C, coloured by class, and the margin on a second axis.

    Parameters
    ----------
    path : Path
        The result of `margins.path`. For regression the lines are α − α*.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> plot.path(mg.path(mg.SoftMargin([[0], [2]], [-1, 1]))).get_title()
    'The path of SoftMargin: 1 breakpoint'
    """
    pieces = pieces_of(path)
    view, breakpoints = pieces.view, np.array(path.breakpoints, dtype=float)
    first, last = (breakpoints[0], breakpoints[-1]) if len(breakpoints) else (1.0, 1.0)
    logs = last > _LINEAR_RANGE * first
    C = (np.geomspace if logs else np.linspace)(first / 4, min(1.5 * last, pieces.end), _SAMPLES)
    C = np.union1d(C, breakpoints if len(breakpoints) <= _SAMPLES else [])
    C = C if logs else np.append(0.0, C)
    read = fraction if pieces.exact else float
    coefficients = np.array([view.by_row(pieces.beta(read(at))) for at in C], dtype=float)
    alpha = coefficients if view.tube else np.abs(coefficients)

    ax, rows = canvas.axes_or_new(ax), canvas.drawn_rows(view.n, _MOST_LINES)
    codes, names = canvas.classes(view)
    width = float(np.clip(30 / len(rows), 0.4, 1.6))
    few = view.n <= _MOST_MARKED  # then the two classes often share a line, and one is drawn wider
    for k, name in enumerate(names):
        style: Any = {"color": canvas.colour(k), "lw": width * (2.5 - 1.5 * k if few else 1)}
        lines = ax.plot(C, alpha[:, rows[codes[rows] == k]], **style)
        for line in lines[:1]:
            line.set_label(name)
    if few and not logs:
        height = np.ptp(alpha) / 25 or 1.0  # of a line of text
        ends = height * (alpha[-1] / height).round()
        for end in np.unique(ends):
            label = named_rows(np.flatnonzero(ends == end).tolist(), _MOST_MARKED)
            place: Any = {"ha": "right", "va": "bottom", "size": "small", "color": GREY}
            ax.text(C[-1], end + height / 2, f"{label} ", **place)
    for at in breakpoints if len(breakpoints) <= _MOST_MARKED else ():
        ax.axvline(at, color=GREY, lw=0.6, ls=":")
    ax.set(xlabel="C", ylabel="α − α*" if view.tube else "α", xlim=(C[0], C[-1]))
    if logs:
        ax.set_xscale("log")
        ax.set_yscale("symlog", linthresh=first / 4, linscale=1 + view.tube)
    ax.margins(y=0.2)
    if logs and not view.tube:
        ax.set_ylim(bottom=0)

    squares = np.einsum("ij,ij->i", coefficients @ view.gram_matrix(), coefficients)
    seen = squares > 0
    margin: Any = {"color": ALERT, "ls": "--", "label": "margin"}
    beside: Any = ax.twinx()
    beside.plot(C[seen], squares[seen] ** -0.5, **margin)
    beside.set(ylabel="margin, 1/‖w‖", yscale="log" if logs and seen.any() else "linear")
    beside.margins(y=0.2)
    beside.set_ylim(bottom=None if logs else 0)
    ax.plot([], [], **margin)
    count = counted(len(breakpoints), "breakpoint")
    canvas.title(ax, f"The path of {view.name}: {count}", view.n, _MOST_LINES)
    canvas.legend(ax)
    return ax
