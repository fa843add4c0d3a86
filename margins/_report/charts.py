"""The report's pictures, as SVG inside the page. They hold none of the user's text."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Mask
from margins._base.lazy import require

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")
"""One for each curve of a picture, which readers of any colour vision can tell apart."""

_GREY = "#888888"
_DOTS = 2000  # at most, in a scatter plot
_BINS, _LEAST_IN_A_BIN = 10, 15


def _picture(title: str, x: str, y: str, draw: Callable[[Any], object]) -> str:
    """An `img` element."""
    figure = require("matplotlib.figure", "plot").Figure((4.4, 3.6), layout="constrained")
    draw(ax := figure.subplots())
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    with require("matplotlib", "plot").rc_context({"svg.hashsalt": "margins"}):
        figure.savefig(
            stream := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None}
        )
    data = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{data}">'


def _curves(title: str, x: str, y: str, curves: list[Any], diagonal: bool = True) -> str:
    """Shares against shares."""

    def draw(ax: Any) -> None:
        if diagonal:
            ax.plot([0, 1], [0, 1], "--", color=_GREY, lw=1)
        for curve, colour in zip(curves, COLOURS, strict=False):
            ax.plot(*curve, color=colour, marker="o" if len(curve[0]) <= _BINS else None, ms=4)
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

    return _picture(title, x, y, draw)


def roc(actual: Mask, scores: Floats) -> str:
    """A curve for each column."""
    from sklearn.metrics import roc_curve

    curves = [roc_curve(y, f)[:2] for y, f in zip(actual.T, scores.T, strict=True)]
    return _curves("ROC curve", "false alarms, of the other rows", "rows found (recall)", curves)


def precision_and_recall(actual: Mask, scores: Floats) -> str:
    """A curve for each column."""
    from sklearn.metrics import precision_recall_curve

    found = (precision_recall_curve(y, f) for y, f in zip(actual.T, scores.T, strict=True))
    curves = [(recall[:-1], precision[:-1]) for precision, recall, _ in found]
    names = "Precision and recall", "rows found (recall)", "alarms that are right (precision)"
    return _curves(*names, curves, diagonal=False)


def calibration(actual: Mask, probabilities: Floats) -> str:
    """A curve for each column, with equally many rows behind each of its dots."""
    from sklearn.calibration import calibration_curve

    bins = {
        "n_bins": int(np.clip(len(actual) // _LEAST_IN_A_BIN, 2, _BINS)),
        "strategy": "quantile",
    }
    columns = zip(actual.T, probabilities.T, strict=True)
    curves = [calibration_curve(y, p, **bins)[::-1] for y, p in columns]
    return _curves("Calibration curve", "predicted probability", "actual share", curves)


def residuals(predicted: Floats, errors: Floats, radius: float | None) -> str:
    """Each error against its prediction, with the band of any prediction interval."""
    some = np.random.default_rng(0).permutation(len(errors))[:_DOTS]

    def draw(ax: Any) -> None:
        ax.plot(predicted[some], errors[some], ".", color=COLOURS[0], alpha=0.5, ms=4)
        ax.axhline(0, ls="--", color=_GREY, lw=1)
        if radius is not None:
            ax.axhspan(-radius, radius, color=COLOURS[0], alpha=0.1, lw=0)

    return _picture("Residuals", "prediction", "actual value − prediction", draw)


def histogram(values: Floats, title: str, name: str) -> str:
    """With a line at 0."""

    def draw(ax: Any) -> None:
        ax.hist(values, int(np.clip(len(values) ** 0.5, 5, 40)), color=COLOURS[0])
        ax.axvline(0, ls="--", color=COLOURS[1], lw=1.5)

    return _picture(title, name, "rows", draw)
