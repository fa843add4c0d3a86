"""The decision boundary of a model of one or two features."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from margins._analysis.explanation.solved_problem import SolvedProblem
from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError
from margins._kernels.kernels import RBF, Polynomial, Sigmoid
from margins._learners.baselines import LinearClassifier
from margins._learners.multiclass import Multiclass
from margins._learners.view import View
from margins._model.raw_rows import has_probabilities
from margins._notation.formula import number
from margins._notation.numbers import vector
from margins._solution import Solution
from margins.plot import _canvas as canvas
from margins.plot._canvas import ALERT, GREY, INK, TINT
from margins.plot._regions import draw_trained, model_of, shade_values, tint_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIKELY = 0.9
_SYMBOLS = {
    "C": "C",
    "nu": "ν",
    "tau": "τ",
    "epsilon": "ε",
    "gamma": "γ",
    "degree": "degree",
    "p": "p",
}
_BOUNDARY: dict[str, Any] = {"color": INK, "lw": 1.6}
_MARGIN: dict[str, Any] = {"color": GREY, "lw": 1.0, "ls": "--"}


def boundary(
    problem: Any, solution: Any = None, *, X: Any = None, y: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the decision boundary of a problem or of a trained model, over one or two features.

    A two-class problem shows its margins, its slacks and its support vectors, sized by α.
    Regression shows its tube, and a learner without labels its region. Other classifiers show where
    each class is predicted, `Logistic` also where it is 90% likely, and `Ranking` its score.

    Parameters
    ----------
    problem : learner, Multiclass, or something trained
        A problem, whose rows are drawn. Or a `Model`, a solution or the result of `tune`, whose
        predictions and support vectors are drawn in the units of your own columns.
    solution : optional
        The answer to draw over the rows of a problem, which is solved if this is left out. It may
        be an edited problem's solution, the result of `exact` or `tune`, a `Model`, or a line of
        your own as `LinearClassifier(w, b)`.
    X, y : optional
        For something trained, any rows to draw, and their labels or targets.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import margins as mg
    >>> from margins import plot
    >>> X, y = [[1, 1], [3, 3], [0, 0], [4, 5]], ["no", "yes", "no", "yes"]
    >>> plot.boundary(mg.HardMargin(X, y)).figure.savefig("margin.png")
    >>> ax = plot.boundary(mg.tune(X, y, C=1, gamma=1, folds=2), X=X, y=y)
    """
    if model_of(problem):
        if solution is not None:
            raise InputError("give the rows of a model by name, as in boundary(model, X=X, y=y).")
        return _of_trained(ax, problem, X, y)
    if X is not None or y is not None:
        raise InputError("a problem has its own rows. Give X and y only with a trained model.")
    if isinstance(problem, Multiclass):
        canvas.coordinates(View(problem))
        trained = problem.solve() if solution is None else solution
        return _of_trained(ax, trained, _named_rows(problem, trained), problem.y)
    if model_of(solution) and not isinstance(solution, Solution | LinearClassifier):
        y = View.of(problem, rowwise=False).argument("y")
        return _of_trained(ax, solution, _named_rows(problem, solution), y)
    canvas.coordinates(view := View.of(problem, rowwise=False))
    if isinstance(solution, LinearClassifier):
        if not view.classifier:
            raise InputError(
                f"a LinearClassifier separates two classes, but {problem!r} is not a two-class "
                "problem. Leave it out."
            )
        fit: SolvedProblem = _GivenLine(problem, cast(Any, solution))
        wrong = np.sum((fit.f > 0) != (view.y > 0))
        line = f"w = {vector(solution.w.tolist())}, b = {number(solution.b)}"
        title = f"{line}: {wrong:,} of {view.n:,} rows misclassified"
    else:
        fit = SolvedProblem.of(problem, solution, rowwise=False)
        title = caption(problem, fit.solution.status, edited=fit.edited)
    ax = canvas.axes_or_new(ax)
    draw(ax, fit)
    canvas.name_axes(ax, view.columns, view.X.shape[1])
    canvas.title(ax, title, view.n)
    return ax


def _of_trained(ax: "Axes | None", trained: Any, X: Any, y: Any) -> "Axes":
    if (model := model_of(trained)) is None:
        raise InputError(f"solution is a {type(trained).__name__}. Pass the result of a solve.")
    ax, n = draw_trained(ax, model, trained, X, y)
    record, kernel = model.training, model.kernel
    own = [f"C = {C:.4g}"] if record and isinstance(C := record.settings.get("C"), float) else []
    status = f" ({record.status})" if record and record.status != "optimal" else ""
    parts = [record.learner if record else "Model", *own, *_kernel_parts(kernel)]
    canvas.title(ax, canvas.literal(", ".join(parts)) + status, n)
    return ax


def _named_rows(problem: Any, trained: Any) -> Any:
    """The problem's rows, with their columns' names if a model would match its own to them."""
    view, model = View(problem), model_of(trained)
    if not (view.columns and model and model.columns):
        return view.X
    return dict(zip(view.columns, canvas.coordinates(view).T, strict=True))


class _GivenLine(SolvedProblem):
    """A user's `LinearClassifier`, in place of a solution."""

    level = 1.0

    @property
    def w(self) -> Floats:
        return self.solution.w


def draw(ax: "Axes", fit: SolvedProblem, *, framed: bool = False) -> Floats:
    """The picture without its labels, and where the rows stand. `framed` keeps the axes' limits."""
    X, rows = canvas.coordinates(fit.view), canvas.drawn_rows(fit.view.n)
    picture = _on_a_line if X.shape[1] == 1 else _in_the_plane
    points = (picture if fit.view.rowwise else _predictions)(ax, fit, X, rows, framed)
    if not isinstance(fit, _GivenLine) and has_probabilities(fit.solution.model):
        _probabilities(ax, fit, X.shape[1])  # rings would say nothing, as every row has one
    elif not isinstance(fit, _GivenLine):
        alpha, area = fit.solution.alpha[rows], canvas.marker_area(ax, len(rows))
        canvas.rings(ax, points[alpha > 0], alpha[alpha > 0], area, "support vector, sized by α")
    canvas.legend(ax)
    return points


def caption(problem: Any, status: str, *, edited: bool = False) -> str:
    """The learner, its kernel and their main arguments; and the status, unless that is optimal."""
    parts = [("edited " if edited else "") + type(problem).__name__, *_settings(problem)]
    if kernels := getattr(problem, "kernels", None):
        parts += [f"{len(kernels)} kernel{'s' * (len(kernels) > 1)}"]
    else:
        parts += _kernel_parts(problem.kernel)
    return ", ".join(parts) + ("" if status == "optimal" else f" ({status})")


def _settings(of: Any) -> list[str]:
    names = [field.name for field in fields(of) if field.name in _SYMBOLS]
    return [f"{_SYMBOLS[name]} = {getattr(of, name):.4g}" for name in names]


def _kernel_parts(kernel: Any) -> list[str]:
    plain = isinstance(kernel, Polynomial | RBF | Sigmoid)
    return [f"{type(kernel).__name__} kernel", *(_settings(kernel) if plain else [])]


def _slacks(ax: "Axes", starts: Floats, ends: Floats) -> None:
    if len(starts):
        path = np.stack([starts, ends, np.full_like(ends, np.nan)], axis=1).reshape(-1, 2)
        width = float(np.clip(20 / len(starts), 0.3, 1.3))
        ax.plot(*path.T, color=ALERT, lw=width, zorder=2, label="slack")


def _on_a_line(ax: "Axes", fit: SolvedProblem, X: Floats, rows: Indices, framed: bool) -> Floats:
    """f against x. Each row stands at the height that f should reach, so slack is vertical."""
    view, level = fit.view, fit.level
    x = np.linspace(*(ax.get_xlim() if framed else canvas.span(X)), 4 * canvas.PIXELS)
    f = fit.solution.decision_function(x[:, None])
    ax.plot(x, f, label="f(x)", **_BOUNDARY)
    if view.tube:
        heights, reached = view.y, fit.f + level * np.sign(fit.measure)
        tube: Any = {"color": GREY, "alpha": 0.2, "lw": 0, "label": "tube, f ± ε" * bool(level)}
        ax.fill_between(x, f - level, f + level, **tube)
    else:
        classifier = view.classifier
        heights, reached = level * view.y, fit.f
        for k, region in enumerate([f <= 0, f > 0] if classifier else [f >= 0]):
            tint: Any = {"color": canvas.colour(k), "alpha": TINT, "lw": 0}
            ax.fill_between(x, 0, 1, where=region, transform=ax.get_xaxis_transform(), **tint)
        ax.axhline(0, color=GREY, lw=0.6)
        if classifier:
            ax.axhline(level, label="margin", **_MARGIN)
            ax.axhline(-level, **_MARGIN)
    points, short = np.column_stack([X[:, 0], heights]), rows[fit.short[rows]]
    codes, names = canvas.classes(view)
    canvas.scatter_classes(ax, points[rows], codes[rows], names)
    _slacks(ax, points[short], np.column_stack([X[short, 0], reached[short]]))
    # A classifier's f may soar far from the boundary, which would flatten the band.
    seen = np.clip(fit.f, -4 * level, 4 * level) if view.classifier else fit.f
    shown = np.concatenate([heights, seen, reached[short]])
    if not framed:
        ax.set(xlim=(x[0], x[-1]), ylim=canvas.span(shown, canvas.headroom(6)))
    ax.set_ylabel("y" if view.tube else "f(x)")
    return points[rows]


def _in_the_plane(ax: "Axes", fit: SolvedProblem, X: Floats, rows: Indices, framed: bool) -> Floats:
    view = fit.view
    classifier = view.classifier
    if not framed:
        canvas.frame(ax, X, canvas.headroom(6))
    u, v, nodes = canvas.mesh(ax)
    f = fit.solution.decision_function(nodes).reshape(len(v), len(u))
    short = rows[fit.short[rows]]
    if view.tube:
        shades: Any = {"cmap": "summer", "vmin": view.y.min(), "vmax": view.y.max()}
        ax.pcolormesh(u, v, f, shading="gouraud", rasterized=True, **shades)
        style: Any = {"s": canvas.marker_area(ax, len(rows)), "lw": 0.9, "zorder": 3}
        for chosen, edge, name in [
            (np.setdiff1d(rows, short), "white", "row"),
            (short, ALERT, "row with slack"),
        ]:
            dots = ax.scatter(
                X[chosen, 0],
                X[chosen, 1],
                c=view.y[chosen],
                edgecolors=edge,
                label=name,
                **style,
                **shades,
            )
        ax.figure.colorbar(dots, ax=ax, label="y of the rows, f(x) behind them")
        return X[rows]
    far = float(np.abs(f).max()) + 1
    levels = [-far, 0, far] if classifier else [0, far]
    ax.contourf(
        u, v, f, levels, colors=[canvas.colour(k) for k in range(len(levels) - 1)], alpha=TINT
    )
    codes, names = canvas.classes(view)
    canvas.scatter_classes(ax, X[rows], codes[rows], names)
    curves = {0.0: _curve(ax, u, v, f, 0.0, _BOUNDARY)}
    ax.plot([], [], label="boundary", **_BOUNDARY)
    if classifier:
        curves |= {at: _curve(ax, u, v, f, at, _MARGIN) for at in (-fit.level, fit.level)}
        ax.plot([], [], label="margin", **_MARGIN)
    goals = fit.level * view.y[short]
    _slacks(ax, X[short], _slack_ends(fit, X[short], goals - fit.f[short], goals, curves))
    return X[rows]


def _predictions(ax: "Axes", fit: SolvedProblem, X: Floats, rows: Indices, framed: bool) -> Floats:
    """The predicted class, or else the score, behind the rows. One feature is drawn as a strip."""
    view, d = fit.view, X.shape[1]
    points, (codes, names) = np.pad(X, [(0, 0), (0, 2 - d)]), canvas.classes(view)
    if not framed:
        canvas.frame(ax, points, canvas.headroom(len(names) + 2))
    if view.labelled:
        tint_classes(ax, fit.solution.model, view.classes, d)
    else:
        shade_values(ax, fit.solution.model, d)
    canvas.scatter_classes(ax, points[rows], codes[rows], names)
    return points[rows]


def _probabilities(ax: "Axes", fit: SolvedProblem, d: int) -> None:
    """Outline where the model is fairly sure of a class."""
    u, v, nodes = canvas.mesh(ax)
    largest = fit.solution.predict_proba(nodes[:, :d]).max(axis=1).reshape(len(v), len(u))
    if len(_curve(ax, u, v, largest, _LIKELY, _MARGIN)):
        ax.plot([], [], label=f"probability {_LIKELY}", **_MARGIN)


def _curve(ax: "Axes", u: Floats, v: Floats, f: Floats, at: float, style: dict[str, Any]) -> Floats:
    """Draw where f = at, and return the points of that curve."""
    if not f.min() < at < f.max():
        return np.empty((0, 2))
    line: Any = {
        "colors": style["color"],
        "linewidths": style["lw"],
        "linestyles": style.get("ls", "-"),
    }
    return np.concatenate(ax.contour(u, v, f, [at], **line).allsegs[0])


def _slack_ends(
    fit: SolvedProblem, points: Floats, missing: Floats, goals: Floats, curves: dict[float, Floats]
) -> Floats:
    """For each point, the nearest at which f reaches its goal; itself, if none is in view."""
    from scipy.spatial import KDTree

    if (w := fit.w) is not None and w.any():
        return np.asarray(points + np.outer(missing, w / (w @ w)))
    feet = points.copy()
    for goal, curve in curves.items():
        if len(curve):
            feet[goals == goal] = curve[KDTree(curve).query(points[goals == goal])[1]]
    return feet
