"""A model in words and tables, for `margins inspect`."""

from itertools import combinations

import numpy as np

from margins._base.arrays import dense
from margins._base.formatting import aligned, listed
from margins._model.functions import Hyperplane, affine_part
from margins._model.model import Model
from margins._model.raw_rows import has_probabilities
from margins._model.rules import EachLabel, Inside, Sign, Value, Vote

_HEAVIEST = 15
_OF_EACH = 4  # features to show for each function of several
_FUNCTIONS = 30
_TASKS: dict[type, str] = {
    Inside: "novelty detection: 1 for a normal row, -1 for an unusual one",
    EachLabel: "multi-label: 1 or 0 for each label",
}


def description(model: Model) -> str:
    """What the model takes and gives, what made it, and a linear model's heaviest features."""
    table = aligned([*facts(model).items()], left=(0, 1))
    linear = isinstance(affine_part(model._function), Hyperplane)
    return f"{table}\n\n{heaviest_features(model)}" if linear else table


def facts(model: Model) -> dict[str, str]:
    """What the model takes and gives, and what made it."""
    names, f, record = model.feature_names, affine_part(model._function), model.training
    labels = None if model.classes is None else listed(model.classes.tolist(), 30)
    found = {
        "task": _TASKS.get(type(model._rule)),
        "target": model._target,
        "labels" if isinstance(model._rule, EachLabel) else "classes": labels,
        "columns": model.columns and listed(model.columns, 30),
        "features": f"{len(names):,}: {listed(names)}",
        "kernel": repr(model.kernel),
        "support vectors": None if isinstance(f, Hyperplane) else f"{f.coefficients.shape[0]:,}",
        "compression error": model.compression_error and f"{model.compression_error:.3g}",
        "b": listed([f"{b:.6g}" for b in np.ravel(model.b)]),
        "probabilities": has_probabilities(model) and "yes",
        "prediction intervals": _intervals(model),
        "trained": record or "not recorded",
    }
    if model._calibration and isinstance(model._rule, Sign):
        found["probabilities"] = f"yes, with the threshold {model._calibration.threshold:g}"
    elif model._calibration and (weights := model._calibration.class_weights):
        found["probabilities"] = (
            f"yes, with the class weights {listed([f'{w:.3g}' for w in weights])}"
        )
    return {name: str(fact) for name, fact in found.items() if fact}


def _intervals(model: Model) -> str | None:
    if model._held_out is None or not isinstance(model._rule, Value):
        return None
    level = min(0.9, model._held_out.levels[-1])
    radii = [f"± {radius:.4g}" for radius in np.ravel(model._held_out.at(level))]
    return f"yes, such as {listed(radii)} for a coverage of {level:g}"


def function_names(model: Model) -> list[str]:
    """A name for each column of `decision_function`."""
    labels = [] if model.classes is None else model.classes.tolist()
    if isinstance(model._rule, Vote):
        return [f"{later} against {earlier}" for earlier, later in combinations(labels, 2)]
    return list(map(str, labels or range(np.size(model.b)))) if np.ndim(model.b) else ["f"]


def heaviest_features(model: Model) -> str:
    """The largest weights of a linear model."""
    names, w, classes = model.feature_names, dense(model.w), model.classes
    columns = w.reshape(len(w), -1).T
    labels = [] if classes is None else classes.tolist()
    if len(columns) == 1:
        towards = f" (a positive weight speaks for {labels[-1]})" if labels else ""
        order = np.argsort(-np.abs(columns[0]), kind="stable")[:_HEAVIEST]
        rows = [(names[j], f"{columns[0, j]:+.4g}") for j in order]
        return f"Heaviest features{towards}:\n{aligned(rows)}"
    rows = []
    for label, column in zip(function_names(model), columns[:_FUNCTIONS], strict=False):
        order = np.argsort(-np.abs(column), kind="stable")[:_OF_EACH]
        rows.append((label, ", ".join(f"{names[j]} {column[j]:+.3g}" for j in order)))
    shown = f"{len(rows)} of {len(columns)}" if len(rows) < len(columns) else len(rows)
    return f"Heaviest features of {shown} functions:\n{aligned(rows, left=(0, 1))}"
