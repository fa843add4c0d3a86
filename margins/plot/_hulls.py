"""The geometry of separability: two classes can be parted exactly where their hulls do not meet."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margins._base.arrays import Floats
from margins._base.errors import InputError, NotSeparableError
from margins._learners.hard_margin import HardMargin
from margins._learners.view import View
from margins.plot import _canvas as canvas
from margins.plot._canvas import ALERT, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def hulls(problem: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the convex hull of each class, which shows whether a line can separate them.

    Where the hulls meet, a common point proves that no line does. Where they do not, the widest
    boundary bisects the shortest segment between them. Rows of weight 0 are left out.

    Parameters
    ----------
    problem : learner
        A two-class problem of one or two features, with the linear kernel and an intercept.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> plot.hulls(mg.HardMargin([[0, 0], [2, 2], [0, 2], [2, 0]], [1, 1, -1, -1])).get_title()
    'Not separable: (1, 1) lies in both hulls'
    """
    X = canvas.coordinates(view := View.of(problem))
    if not (view.classifier and view.linear and view.intercept):
        raise InputError(
            "hulls show whether a line separates two classes, so they need a classifier with the "
            f"linear kernel and an intercept, not {problem!r}. Use HardMargin(X, y)."
        )
    kept = view.form.cap > 0
    X, signs = X[kept], view.y[kept]
    try:
        solution = HardMargin(X, signs).solve()
        weights = 2 * solution.alpha / solution.alpha.sum()
    except NotSeparableError as error:
        solution, weights = None, error.weights
    ax, rows = canvas.axes_or_new(ax), canvas.drawn_rows(len(X))
    points = np.pad(X, [(0, 0), (0, 2 - X.shape[1])])
    ends = np.array([weights[signs == side] @ points[signs == side] for side in (-1, 1)])
    for k, side in enumerate((-1, 1)):
        corners = _corners(points[signs == side])
        flat = len(corners) < 3  # a segment has no area to fill
        edge = canvas.colour(k), 0.35 if flat else 1.0
        ax.fill(*corners.T, fc=(canvas.colour(k), 0.18), ec=edge, lw=9 if flat else 1.5)
        for start in points[(signs == side) & (weights > 0)]:
            ax.plot(*np.array([start, ends[k]]).T, color=canvas.colour(k), lw=1, ls=":")
    names = canvas.class_names(view.classes)
    canvas.scatter_classes(ax, points[rows], (signs[rows] > 0).astype(np.intp), names)
    area, used = canvas.marker_area(ax, len(rows)), weights > 0
    canvas.rings(ax, points[used], weights[used], area, "row, sized by its weight")
    if solution is None:
        star: Any = {"marker": "*", "ms": 14, "mec": "white", "ls": "", "zorder": 5}
        ax.plot(*ends[0], color=ALERT, label="common point", **star)
        place = ", ".join(f"{x:.4g}" for x in ends[0, : X.shape[1]])
        canvas.title(ax, f"Not separable: ({place}) lies in both hulls", len(X))
    else:
        middle, (dx, dy) = ends.mean(axis=0), ends[1] - ends[0]
        ax.plot(*ends.T, color=ALERT, marker=".", zorder=5, label="shortest segment")
        ax.axline(tuple(middle), tuple(middle + np.array([-dy, dx])), color=INK, label="boundary")
        canvas.title(ax, f"Separable: the hulls are {2 * solution.margin:.4g} apart", len(X))
    canvas.frame(ax, points, canvas.headroom(5))
    ax.yaxis.set_visible(X.shape[1] == 2)
    canvas.name_axes(ax, view.columns, X.shape[1])
    canvas.legend(ax)
    return ax


def _corners(points: Floats) -> Floats:
    """The corners of the hull, in order. Points on one line give its two ends."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        return np.asarray(points[ConvexHull(points - points[0]).vertices])
    except QhullError:
        return np.asarray(points[np.lexsort(points.T)[[0, -1]]])
