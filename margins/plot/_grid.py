"""One problem at several values of C and γ."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margins._base import inputs
from margins._base.errors import InputError
from margins._base.lazy import require
from margins._learners.view import View
from margins.plot import _canvas as canvas
from margins.plot._boundary import boundary

MOST_PANELS = 64
_PANEL_INCHES = (3.1, 2.7)
_SPREAD = np.array([0.1, 1.0, 10.0])


def grid(problem: Any, *, C: Any = None, gamma: Any = None, axes: Any = None) -> NDArray[Any]:
    """Solve and draw a problem at several values of C and γ, with a panel for each pair.

    A list that is left out keeps the problem's own value. With neither, each of the two that the
    problem has is tried at a tenth, once and ten times its value.

    Parameters
    ----------
    problem : learner
        A problem of one or two features.
    C : list of floats, optional
        The value of C for each column of panels.
    gamma : list of floats, optional
        The kernel's γ for each row of panels. There may be up to 64 panels in all.
    axes : array of matplotlib Axes, optional
        Where to draw, with an entry for each panel. The default is a new figure.

    Returns
    -------
    array of matplotlib Axes
        It has a row for each γ and a column for each C.

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> plot.grid(mg.SoftMargin([[0], [2]], [-1, 1]), C=[0.1, 10]).shape
    (1, 2)
    """
    canvas.coordinates(view := View.of(problem, rowwise=False))
    kernel = view.argument("kernels", problem.kernel)
    own = {"C": view.argument("C"), "gamma": getattr(kernel, "gamma", None)}
    if C is None and gamma is None:
        C, gamma = (None if value is None else value * _SPREAD for value in own.values())
        if C is None and gamma is None:
            raise InputError(f"{problem!r} has neither a C nor a gamma to vary. Use plot.boundary.")
    columns, rows = _values(C, "C", own, problem), _values(gamma, "gamma", own, problem)
    shape = len(rows), len(columns)
    if shape[0] * shape[1] > MOST_PANELS:
        raise InputError(f"the grid would have more than {MOST_PANELS} panels. Give fewer values.")
    if axes is not None and np.size(axes) != shape[0] * shape[1]:
        raise InputError(f"axes holds {np.size(axes)}, but the grid is {shape[0]} × {shape[1]}.")
    fresh = axes is None
    if fresh:
        size = _PANEL_INCHES[0] * max(shape[1], 2), _PANEL_INCHES[1] * shape[0] + 0.5
        pyplot = require("matplotlib.pyplot", "plot")
        axes = pyplot.subplots(*shape, figsize=size, layout="constrained")[1]
    panels: NDArray[Any] = np.array(axes, dtype=object).reshape(shape)
    entries: dict[str, Any] = {}
    for (i, j), ax in np.ndenumerate(panels):
        changes: dict[str, Any] = {} if columns[j] is None else {"C": columns[j]}
        if rows[i] is not None:
            changes["kernel"] = dataclasses.replace(problem.kernel, gamma=rows[i])
        changed = problem.replace(**changes)
        solution = changed.solve()
        boundary(changed, solution, ax=ax)
        ax.get_legend().remove()
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
        named = [f"{s} = {v:.4g}" for s, v in (("C", columns[j]), ("γ", rows[i])) if v is not None]
        doubt = "" if solution.status == "optimal" else f" ({solution.status})"
        canvas.title(ax, f"{', '.join(named)}{doubt}", len(solution.alpha))
        if fresh and problem.X.shape[1] == 2:
            ax.label_outer()
    place = "outside lower center" if fresh else "lower center"
    style = {"ncols": 3 if shape[1] < 3 else 6, "fontsize": "small", "frameon": False}
    panels[0, 0].figure.legend(entries.values(), entries.keys(), loc=place, **style)
    return panels


def _values(given: Any, name: str, own: dict[str, Any], problem: Any) -> list[float | None]:
    if given is None:
        return [None]
    if own[name] is None:
        raise InputError(f"{problem!r} has no {name} to vary. Leave {name} out.")
    values = inputs.floats(given, name).ravel()
    if not values.size:
        raise InputError(f"{name} is empty. Give at least one value, or leave it out.")
    return [inputs.number(value, name, above=0) for value in values]
