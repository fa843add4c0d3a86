"""A model in words and tables, for `margins inspect`."""

from itertools import combinations

import numpy as np

from margins._base.arrays import dense
from margins._base.formatting import aligned, listed
from margins._model.functions import Hyperplane, affine_part
from margins._model.model import Model
from margins._model.rules import Sign, Vote

_HEAVIEST = 15
_OF_EACH = 4  # features to show for each function of several
_FUNCTIONS = 30


def description(model: Model) -> str:
    """What the model takes and gives, what made it, and a linear model's heaviest features."""
    names, f, record = model.feature_names, affine_part(model._function), model.training
    labels = None if model.classes is None else listed(model.classes.tolist(), 30)
    facts = {
        "target": model._target,
        "classes": labels,
        "columns": model.columns and listed(model.columns, 30),
        "features": f"{len(names):,}: {listed(names)}",
        "kernel": repr(model.kernel),
        "support vectors": None if isinstance(f, Hyperplane) else f"{f.coefficients.shape[0]:,}",
        "compression error": model.compression_error and f"{model.compression_error:.3g}",
        "b": listed([f"{b:.6g}" for b in np.ravel(model.b)]),
        "probabilities": model._calibration and "yes",
        "trained": record or "not recorded",
    }
    if model._calibration and isinstance(model._rule, Sign):
        facts["probabilities"] = f"yes, with the threshold {model._calibration.threshold:g}"
    elif model._calibration and (weights := model._calibration.class_weights):
        facts["probabilities"] = (
            f"yes, with the class weights {listed([f'{w:.3g}' for w in weights])}"
        )
    table = aligned([(name, fact) for name, fact in facts.items() if fact], left=(0, 1))
    return f"{table}\n\n{_heaviest(model)}" if isinstance(f, Hyperplane) else table


def _heaviest(model: Model) -> str:
    names, w, classes = model.feature_names, dense(model.w), model.classes
    columns = w.reshape(len(w), -1).T
    labels = [] if classes is None else classes.tolist()
    if len(columns) == 1:
        towards = f" (a positive weight speaks for {labels[-1]})" if labels else ""
        order = np.argsort(-np.abs(columns[0]), kind="stable")[:_HEAVIEST]
        rows = [(names[j], f"{columns[0, j]:+.4g}") for j in order]
        return f"Heaviest features{towards}:\n{aligned(rows)}"
    if isinstance(model._rule, Vote):
        labels = [f"{later} against {earlier}" for earlier, later in combinations(labels, 2)]
    rows = []
    for label, column in zip(labels or range(len(columns)), columns[:_FUNCTIONS], strict=False):
        order = np.argsort(-np.abs(column), kind="stable")[:_OF_EACH]
        rows.append((str(label), ", ".join(f"{names[j]} {column[j]:+.3g}" for j in order)))
    shown = f"{len(rows)} of {len(columns)}" if len(rows) < len(columns) else len(rows)
    return f"Heaviest features of {shown} functions:\n{aligned(rows, left=(0, 1))}"
