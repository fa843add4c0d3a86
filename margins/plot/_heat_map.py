"""The scores of a search, over C and γ."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins.plot import _canvas as canvas
from margins.plot._canvas import ALERT, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def heat_map(tuned: Any, *, rows: int | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the scores of `tune` over C and γ, for the kernel and the `parameters` that won.

    A cell that was not tried is blank. On large data, `tune` scores most settings on samples of the
    rows, and scores from samples of different sizes cannot be compared. So the colours are those of
    one size, and a mark stands for each setting that was last scored on another.

    Parameters
    ----------
    tuned : Tuned
        The result of `tune`.
    rows : int, optional
        The size whose scores are shown, which is one of the "rows" of `tuned.table`. The default is
        the size that has the most scores.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> tuned = mg.tune([[0], [1], [4], [5]], [0, 0, 1, 1], C=[1, 4], gamma=[1, 4], folds=2)
    >>> plot.heat_map(tuned).figure.savefig("scores.png")
    """
    if not (hasattr(tuned, "table") and hasattr(tuned, "best")):
        raise InputError(f"heat_map needs the result of tune, but got a {type(tuned).__name__}.")
    best = tuned.best
    if best.get("C") is None:
        raise InputError("this search had no C to draw its scores over. Print its table.")
    # A race tries two scalings, under which one γ means different things.
    same = (tuned.table[0].keys() | {"scale"}) - {"C", "gamma", "score", "spread", "rows"}
    alike = [c for c in tuned.table if all(repr(c.get(k)) == repr(best.get(k)) for k in same)]
    cells = {_place(cell): cell for cell in alike}
    places = np.array(list(cells))
    scores, sizes = (np.array([cell[k] for cell in cells.values()]) for k in ("score", "rows"))
    known = Counter(sizes[np.isfinite(scores)].tolist())
    rows = max(known, key=lambda size: (known[size], size)) if rows is None else rows
    if inputs.whole(rows, "rows") not in known:
        raise InputError(f"no score is on {rows} rows. Give one of the sizes {sorted(known)}.")
    shown = (sizes == rows) & np.isfinite(scores)

    ax = canvas.axes_or_new(ax)
    (Cs, i), (gammas, j) = (np.unique(side, return_inverse=True) for side in places.T)
    grid = np.full((len(gammas), len(Cs)), np.nan)  # which matplotlib leaves blank
    grid[j[shown], i[shown]] = scores[shown]
    # Hopeless cells would use up the colours that tell the good ones apart.
    floor = float(np.quantile(scores[shown], 0.25))
    shades: Any = {"cmap": "viridis", "vmin": floor if floor < scores[shown].max() else None}
    image = ax.pcolormesh(_edges(Cs), _edges(gammas), grid, **shades)
    below: Any = "min" if scores[shown].min() < floor < scores[shown].max() else "neither"
    sample = f" on {rows:,} rows" * (len(known) > 1)
    ax.figure.colorbar(image, ax=ax, extend=below, label=f"cross-validated score{sample}")
    for others, marker, label in [
        ((sizes < rows) & np.isfinite(scores), ".", "scored on fewer rows"),
        ((sizes > rows) & np.isfinite(scores), "+", "scored on more rows"),
        (~np.isfinite(scores), "x", "not certified"),
    ]:
        if others.any():
            ax.plot(*places[others].T, marker, color=GREY, label=label)
    ax.plot(*_place(best), "*", ms=15, color=ALERT, mec="white", label="best")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)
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


def _place(cell: Any) -> tuple[float, float]:
    return cell["C"], cell.get("gamma") or 1.0


def _edges(values: Floats) -> Floats:
    """Midway between neighbours on a logarithmic axis, and a factor of 2 beyond each end."""
    return np.concatenate([values[:1] / 2, np.sqrt(values[1:] * values[:-1]), values[-1:] * 2])
