"""What the pictures share: axes, colours, markers, legends and the view of the rows."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from margins._base.arrays import Floats, Indices, dense
from margins._base.errors import InputError
from margins._base.lazy import require
from margins._kernels.kernels import Precomputed
from margins._learners.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DRAWN_ROWS = 5000
"""More rows than this only hide one another, so a sample is drawn and the title says so."""

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes tell classes apart too.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_MARKERS = "o^sDvPX*"
INK, GREY, ALERT = "#1A1A1A", "#6B6B6B", "#B0306A"
TINT = 0.13
PIXELS = 240  # along each side of the mesh on which f is evaluated
_LEGEND_COLUMNS = 3


def axes_or_new(ax: Any) -> "Axes":
    """The given axes, or those of a new figure."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise InputError(f"ax is a {type(ax).__name__}. Pass one matplotlib Axes, or nothing.")
    checked: Axes = ax
    return checked


def literal(text: Any) -> str:
    """The user's text, which matplotlib would read as mathematics between two dollar signs."""
    return str(text).replace("$", r"\$")


def colour(k: int) -> str:
    """The colour of class k."""
    return _COLOURS[k % len(_COLOURS)]


def marker(k: int) -> str:
    """The shape of class k."""
    return _MARKERS[k % len(_MARKERS)]


def class_names(classes: Any) -> list[str]:
    """Legend entries. The first word keeps matplotlib from hiding a label that starts with _."""
    return [f"class {literal(label)}" for label in classes.tolist()]


def classes(view: View) -> tuple[Indices, list[str]]:
    """Each row's class as a number, and the legend's entries. Without labels there is one."""
    if view.labelled:
        return view.codes, class_names(view.classes)
    return np.zeros(view.n, dtype=np.intp), ["row"]


def coordinates(view: View) -> Floats:
    """The rows, where there are few enough features to draw them."""
    require_position(isinstance(view.kernel, Precomputed), view.X.shape[1])
    return dense(view.X)


def require_position(precomputed: bool, d: int) -> None:
    """Refuse rows that cannot be placed on a line or in the plane."""
    if precomputed:
        raise InputError("a precomputed kernel gives the rows no position. Use plot.margins.")
    if d > 2:
        raise InputError(
            f"the rows have {d} features, and this picture has room for two. Fit two of the "
            "columns, or use plot.margins, which takes any number."
        )


def mesh(ax: "Axes") -> tuple[Floats, Floats, Floats]:
    """The two sides of a mesh over the view, and its nodes as rows."""
    u, v = np.linspace(*ax.get_xlim(), PIXELS), np.linspace(*ax.get_ylim(), PIXELS)
    return u, v, np.stack(np.meshgrid(u, v), axis=-1).reshape(-1, 2)


def drawn_rows(n: int, most: int = MOST_DRAWN_ROWS) -> Indices:
    """Every row, or a seeded sample of `most`."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def marker_area(ax: "Axes", n: int) -> float:
    """In square points: smaller as the rows grow many and the axes narrow."""
    inches = ax.bbox.width / ax.figure.dpi
    return float(np.clip(70 * inches / math.sqrt(n or 1), 5, 45))


def scatter_classes(ax: "Axes", points: Floats, codes: Indices, names: list[str]) -> None:
    """The rows of each class in its own colour and shape."""
    area = marker_area(ax, len(points))
    for k, name in enumerate(names):
        style: Any = {"color": colour(k), "marker": marker(k), "label": name}
        x, y = points[codes == k].T
        ax.scatter(x, y, s=area, edgecolors="white", lw=0.4, zorder=3, **style)


def rings(ax: "Axes", points: Floats, weights: Floats, area: float, label: str) -> None:
    """A ring around each point. The area between the two grows in proportion to its weight."""
    if len(points):
        sizes = area * (1.8 + 3.4 * weights / weights.max())
        style: Any = {"facecolors": "none", "edgecolors": INK, "lw": min(0.9, 0.2 + area / 40)}
        ax.scatter(points[:, 0], points[:, 1], s=sizes, zorder=4, label=label, **style)


def span(values: Floats, headroom: float = 0.0) -> tuple[float, float]:
    """Limits that hold the values with some space, and `headroom` times their range above."""
    lo, hi = float(values.min()), float(values.max())
    width = hi - lo or max(abs(hi), 1.0)
    return lo - 0.1 * width, hi + (0.1 + headroom) * width


def headroom(entries: int) -> float:
    """The share of a picture's height that a legend of so many entries needs."""
    return 0.02 + 0.07 * math.ceil(entries / _LEGEND_COLUMNS)


def frame(ax: "Axes", X: Floats, room: float) -> None:
    """Show two features, at one scale where their ranges are alike, so that right angles show."""
    (left, right), (bottom, top) = span(X[:, 0]), span(X[:, 1], room)
    width, height = np.ptp(X, axis=0)
    if min(width, height) == 0 or 1 / 4 <= width / height <= 4:
        tall = (
            max(1.2 * height * (1 + room), 0.8 * (right - left) if width else 0.0) or top - bottom
        )
        middle = (left + right) / 2, (X[:, 1].min() + X[:, 1].max() + room * tall / (1 + room)) / 2
        left, right = middle[0] - tall / 1.6, middle[0] + tall / 1.6
        bottom, top = middle[1] - tall / 2, middle[1] + tall / 2
        ax.set_aspect("equal")
    ax.set(xlim=(left, right), ylim=(bottom, top))


def name_axes(ax: "Axes", columns: tuple[str, ...] | None, d: int) -> None:
    """Label the axes that stand for features with their columns' names."""
    names = columns or (["x"] if d == 1 else ["x₁", "x₂"])
    ax.set(**dict(zip(("xlabel", "ylabel"), map(literal, names), strict=False)))


def title(ax: "Axes", text: str, n: int = 0, most: int = MOST_DRAWN_ROWS) -> None:
    """Set the title, which says so if only a sample of the n rows is drawn."""
    sample = f"\n{most:,} of {n:,} rows drawn" if n > most else ""
    ax.set_title(text + sample, fontsize="medium")


def legend(ax: "Axes") -> None:
    """A legend in the headroom."""
    style: Any = {"fontsize": "small", "columnspacing": 1.0, "handletextpad": 0.4}
    ax.legend(loc="upper center", ncols=_LEGEND_COLUMNS, framealpha=0.9, edgecolor="none", **style)
