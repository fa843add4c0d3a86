"""A figure in which the rows and the arguments can be changed, and the answer follows."""

import dataclasses
import math
import textwrap
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from margins._analysis.explanation.solved_problem import SolvedProblem
from margins._base.arrays import Floats, dense
from margins._base.errors import InputError, MarginsError
from margins._base.lazy import require
from margins._driver.settings import Settings
from margins._learners.fitting import solved
from margins._learners.view import View
from margins.plot import _canvas as canvas
from margins.plot._boundary import caption, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 2000
"""With more, a solve for each movement of the mouse is too slow to follow."""

_GRIP = 10  # how near the mouse must be to a row, in points
_DECADES = 3  # that a slider reaches on each side of the problem's own value
_LEFT, _RIGHT = 1, 3


def explore(problem: Any) -> "Figure":
    """Make an interactive figure in which to move, add and remove rows, and to slide C, γ and ν.

    Drag a row to move it, and right-click it to remove it. A click elsewhere adds a row: of the
    positive class with the left button, and of the negative class with the right.

    Parameters
    ----------
    problem : learner
        A problem of up to 2,000 rows, with one or two features, and for regression one.

    Returns
    -------
    matplotlib Figure
        `matplotlib.pyplot.show()` opens its window.

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> figure = plot.explore(mg.SoftMargin([[1, 1], [3, 3]], [-1, 1]))
    """
    view = View.of(problem)
    if canvas.coordinates(view).shape[1] == 2 and view.tube:
        raise InputError("y needs an axis of its own to be dragged. Explore one feature at a time.")
    if view.n > MOST_ROWS:
        raise InputError(f"explore takes up to {MOST_ROWS:,} rows, not {view.n:,}. Use a sample.")
    explorer = _Explorer(view)
    # matplotlib keeps only a weak reference to a method, but a strong one to a partial.
    for event, handler in [
        ("button_press_event", explorer.press),
        ("motion_notify_event", explorer.move),
        ("button_release_event", explorer.release),
    ]:
        explorer.figure.canvas.mpl_connect(event, partial(handler))
    figure: Figure = explorer.figure
    return figure


class _Explorer:
    def __init__(self, view: View) -> None:
        self.first = view
        self.problem: Any = view.problem
        self.held: int | None = None
        self.figure = require("matplotlib.pyplot", "plot").figure(figsize=(7, 7))
        self.ax = self.figure.add_axes((0.1, 0.24, 0.85, 0.67))
        own = {
            "C": view.argument("C"),
            "γ": getattr(view.kernel, "gamma", None),
            "ν": view.argument("nu"),
        }
        values = [(name, value) for name, value in own.items() if value is not None]
        self.sliders = [self._slider(k, *named) for k, named in enumerate(values)]
        adding = "Click elsewhere to add one"
        if view.classifier:
            negative, positive = canvas.class_names(view.classes)
            adding += f": left for {positive}, right for {negative}"
        hint = f"Drag a row to move it, and right-click it to remove it.\n{adding}."
        self.figure.text(0.5, 0.01, hint, ha="center", size="small", color=canvas.GREY)
        self.points = self._draw(framed=False)

    def _slider(self, place: int, name: str, value: float) -> Any:
        """It moves the logarithm, and shows the value."""
        middle, ax = math.log10(value), self.figure.add_axes((0.15, 0.13 - 0.03 * place, 0.7, 0.02))
        ends = (min(middle, -2), 0) if name == "ν" else (middle - _DECADES, middle + _DECADES)
        slider = require("matplotlib.widgets", "plot").Slider(ax, name, *ends, valinit=middle)
        slider.valtext.set_text(f"{value:.3g}")

        def slid(logarithm: float) -> None:
            value = float(10**logarithm)
            slider.valtext.set_text(f"{value:.3g}")
            if name == "γ":
                kernel = dataclasses.replace(self.problem.kernel, gamma=value)
                self._change(self.problem.replace, kernel=kernel)
            else:
                self._change(self.problem.replace, **{"C" if name == "C" else "nu": value})

        slider.on_changed(slid)
        return slider

    def press(self, event: Any) -> None:
        busy = self.figure.canvas.widgetlock.locked()  # by the toolbar, to pan or zoom
        if event.inaxes is not self.ax or busy or event.button not in (_LEFT, _RIGHT):
            return
        distances = np.hypot(*(self.ax.transData.transform(self.points) - (event.x, event.y)).T)
        row, view = int(distances.argmin()), View(self.problem)
        if distances[row] > _GRIP * self.figure.dpi / 72:
            y: Any = [event.ydata] if view.tube else None
            if view.classifier:
                y = view.classes[[int(event.button == _LEFT)]]
            self._change(self.problem.with_rows, [self._place(event)], y)
        elif event.button == _RIGHT:
            self.held = None
            self._change(self.problem.without_rows, [row])
        else:
            self.held = row

    def move(self, event: Any) -> None:
        if self.held is None or event.inaxes is not self.ax:
            return
        changes = {"X": dense(self.problem.X).copy()}
        changes["X"][self.held] = self._place(event)
        if self.first.tube:
            changes["y"] = self.problem.y.copy()
            changes["y"][self.held] = event.ydata
        self._change(self.problem.replace, **changes)

    def release(self, _: Any) -> None:
        self.held = None

    def _place(self, event: Any) -> list[float]:
        return [event.xdata, event.ydata][: self.first.X.shape[1]]

    def _change(self, make: Any, *arguments: Any, **named: Any) -> None:
        """A change that leaves no problem, such as the removal of a whole class, is not made."""
        try:
            self.problem = make(*arguments, **named)
            self.points = self._draw(framed=True)
        except MarginsError as error:
            self._complain(error)
        self.figure.canvas.draw_idle()

    def _draw(self, *, framed: bool) -> Floats:
        """Solve and draw, keeping the frame if there is one. Returns where the rows stand."""
        ax, view = self.ax, View(self.problem)
        frame = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        ax.clear()
        if framed:
            ax.set(**frame)
        try:
            solution = solved(self.problem, Settings(progress=False), quiet=True, small=True)
        except MarginsError as error:  # the rows stay, so that they can be moved back
            points = np.column_stack([dense(view.X), view.y])[:, :2]
            canvas.scatter_classes(ax, points, *canvas.classes(view))
            self._complain(error)
        else:
            points = draw(ax, SolvedProblem(self.problem, solution), framed=framed)
            figures = [f"margin {solution.margin:.4g}"] * view.classifier
            figures += [f"{len(solution.support)} support vectors"]
            figures += [f"gap {abs(solution.certificate.gap):.0e}"]
            canvas.title(ax, f"{caption(self.problem, solution.status)}\n{', '.join(figures)}")
        canvas.name_axes(ax, self.first.columns, view.X.shape[1])
        return points

    def _complain(self, error: MarginsError) -> None:
        self.ax.set_title(canvas.literal(textwrap.fill(str(error), 85)), size="small")
