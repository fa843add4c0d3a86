"""What a trained model predicts, wherever it came from, over one or two columns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, dense
from margins._base.errors import InputError
from margins._distributed.gathering import gathered
from margins._kernels.kernels import Precomputed
from margins._learners.multiclass.solution import Solutions, tabulated
from margins._model import conventions
from margins._model.model import Model
from margins._solution import Solution, in_memory
from margins.plot import _canvas as canvas
from margins.plot._canvas import INK, TINT

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def model_of(trained: Any) -> Model | None:
    """The model itself, or that of a solution or of a search. None for anything else."""
    model = getattr(trained, "model", trained)
    return model if isinstance(model, Model) else None


def draw_trained(ax: Any, model: Model, trained: Any, X: Any, y: Any) -> tuple["Axes", int]:
    """The predictions behind the rows, in the user's own units. Also returns how many rows."""
    _require_drawable(model)
    X, y = gathered(X, y)
    vectors = _in_users_units(model, _support_vectors(trained, model))
    if X is None and (y is not None or not len(vectors)):
        raise InputError("the picture needs rows. Give them as in boundary(model, X=X, y=y).")
    rows = vectors[:0] if X is None else _in_users_units(model, model._function_and_features(X)[1])
    if model.predict(np.vstack([rows[:1], vectors[:1]])).ndim > 1:
        raise InputError("this model gives each row several answers, and a picture shows one.")
    y, ax = None if y is None else inputs.per_row(y, "y", len(rows)), canvas.axes_or_new(ax)
    if model.classes is None and not conventions.is_region(model):
        y = None if y is None else inputs.vector(y, "y", len(rows))
        _values(ax, model, rows if len(rows) else vectors, y)
    else:
        _classes(ax, model, rows, y, vectors)
    canvas.name_axes(ax, model.columns, rows.shape[1])
    if ax.get_legend_handles_labels()[0]:
        canvas.legend(ax)
    return ax, len(rows)


def tint_classes(ax: "Axes", model: Model, classes: Any, d: int) -> None:
    """Colour the place where each class is predicted. One feature is drawn as a strip."""
    ax.yaxis.set_visible(d == 2)
    u, v, nodes = canvas.mesh(ax)
    predicted = model.predict(nodes[:, :d]).reshape(len(v), len(u))
    for k, label in enumerate(classes):
        ax.contourf(u, v, predicted == label, [0.5, 2], colors=canvas.colour(k), alpha=TINT)


def _classes(ax: "Axes", model: Model, rows: Floats, y: Any, vectors: Floats) -> None:
    d = rows.shape[1]
    points, rings = (np.pad(part, [(0, 0), (0, 2 - d)]) for part in (rows, vectors))
    classes = [1] if model.classes is None else model.classes.tolist()  # +1 is inside a region
    names = [] if model.classes is None else canvas.class_names(model.classes)
    if y is None or model.classes is None:  # the rows get an entry of their own, after the classes'
        codes, names = np.full(len(points), len(names)), [*names, *["row"] * bool(len(points))]
    else:
        labels, codes = inputs.labels(y, len(points))
        unknown = [label for label in labels.tolist() if label not in classes]
        places = {label: k for k, label in enumerate(classes + unknown)}
        codes = np.array([places[label] for label in labels.tolist()])[codes]
        names += canvas.class_names(np.array(unknown))
    canvas.frame(ax, np.vstack([points, rings]), canvas.headroom(len(names) + 1))
    tint_classes(ax, model, classes, d)
    drawn = canvas.drawn_rows(len(points))
    if len(points) <= len(drawn):  # else most rings would be around rows that are not drawn
        rings, area = rings[canvas.drawn_rows(len(rings))], canvas.marker_area(ax, len(drawn))
        canvas.rings(ax, rings, np.ones(len(rings)), area / 2, "support vector")
    canvas.scatter_classes(ax, points[drawn], codes[drawn], names)


def _values(ax: "Axes", model: Model, rows: Floats, y: Floats | None) -> None:
    """A curve over one feature, and shades over two."""
    drawn = canvas.drawn_rows(len(rows))
    dots: Any = {"s": canvas.marker_area(ax, len(drawn)), "edgecolors": "white", "lw": 0.4}
    if rows.shape[1] == 1:
        x = np.linspace(*canvas.span(rows), 4 * canvas.PIXELS)
        ax.plot(x, model.predict(x[:, None]), color=INK, label="f(x)", zorder=3)
        if y is not None:
            ax.scatter(rows[drawn, 0], y[drawn], color=canvas.colour(0), label="row", **dots)
        ax.set(ylabel="y", ylim=canvas.span(np.array(ax.get_ylim()), canvas.headroom(2)))
        return
    canvas.frame(ax, rows, 0.0)
    shades = shade_values(ax, model, 2)
    if y is not None:
        dots |= {"c": y[drawn], "cmap": shades.cmap, "norm": shades.norm}
        ax.scatter(rows[drawn, 0], rows[drawn, 1], **dots)


def shade_values(ax: "Axes", model: Model, d: int) -> Any:
    """Shade the view by the number that is predicted, beside a colour bar."""
    ax.yaxis.set_visible(d == 2)
    u, v, nodes = canvas.mesh(ax)
    f = model.predict(nodes[:, :d]).reshape(len(v), len(u))
    shades = ax.pcolormesh(u, v, f, shading="gouraud", cmap="summer", rasterized=True)
    ax.figure.colorbar(shades, ax=ax, label="f(x)")
    return shades


def _require_drawable(model: Model) -> None:
    if model._preprocessing and not model._preprocessing.affine:
        raise InputError(
            "this model reads categories, dates or text, which have no place on an axis. Fit one "
            "or two columns of numbers."
        )
    canvas.require_position(isinstance(model.kernel, Precomputed), conventions.width(model))


def _support_vectors(trained: Any, model: Model) -> Any:
    """As the model's features. A linear model has none of its own, but its solution has."""
    solution = getattr(trained, "solution", trained)
    if isinstance(solution, Solution):
        solution = in_memory(solution)
        return solution.support_vectors[: len(solution.support)]
    if isinstance(getattr(solution, "solutions", None), Solutions):  # and not in Dask's partitions
        return tabulated(solution).vectors
    return getattr(model, "support_vectors", np.empty((0, conventions.width(model))))


def _in_users_units(model: Model, features: Any) -> Floats:
    """Undo the scaling. A column that was constant is scaled by 0, and comes back as its value."""
    features, steps = dense(features), model._preprocessing
    if steps is None:
        return np.asarray(features)
    unscaled = features / np.where(steps.factor, steps.factor, 1.0) + steps.origin
    return np.where(steps.factor, unscaled, steps.fill)
