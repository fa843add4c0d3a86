"""Predictions and probabilities, as ONNX operators."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Labels
from margins._model import rules
from margins._model.calibration import EVEN, PAIR_FLOOR, Calibration
from margins._model.export.decision import decision
from margins._model.export.graph import INT64, Tensor, refusal
from margins._model.functions import Function, affine_part
from margins._model.quantiles import Quantiles


def outputs(
    features: Tensor,
    function: Function,
    rule: rules.Rule,
    calibration: Calibration | None,
    precision: int,
    held_out: Quantiles | None = None,
) -> dict[str, Tensor]:
    """The prediction, any probabilities and the decision values, from float64 features.

    For a row with NaN or infinity a regression gives NaN. No label can say so, and the run fails.
    """
    nan_if_invalid = (features * 0).sum()  # a kernel or a maximum might swallow the NaN
    f = decision(features, function) + nan_if_invalid
    scores = (f if affine_part(function).b.ndim else f.flat()).cast(precision)
    if isinstance(rule, rules.Value):
        return {"prediction": scores, "decision": scores}
    found = {"decision": scores}
    if calibration is None:
        chosen = _chosen(f, rule)
        if held_out is not None:  # as `Quantiles.share_below`
            reached = (f >= held_out.values).cast().sum().cast(INT64)
            share = f.graph("Gather", np.append(0.0, held_out.levels), reached)
            found = {"probabilities": share.beside(1 - share).cast(precision), **found}
    else:
        p, threshold = probabilities(f, calibration, rule), calibration.threshold
        weighted = p * np.array(calibration.class_weights) if calibration.class_weights else p
        if isinstance(rule, rules.EachLabel):
            chosen = (weighted > 1 - p).cast(INT64)
        else:
            chosen = (
                weighted.argmax() if threshold == EVEN else (p.take([1]) > threshold).cast(INT64)
            )
        found = {"probabilities": p.cast(precision), **found}
    labels = label_tensor(rule)
    chosen = nan_if_invalid.then("IsNaN").then("Where", np.array(len(labels), np.int64), chosen)
    chosen = chosen if isinstance(rule, rules.EachLabel) else chosen.flat()
    label = f.graph("Gather", labels, chosen, title="a_row_has_NaN_or_infinity")
    return {"prediction": label, **found}


def label_tensor(rule: rules.Rule) -> Labels:
    """The classes in a type that ONNX has; for a region, −1 and +1; for each label, 0 and 1."""
    if isinstance(rule, rules.EachLabel):
        return np.array([0, 1], np.int64)
    labels: Labels = getattr(rule, "classes", np.array([-1, 1]))
    if labels.dtype.kind in "bf":
        return labels if labels.dtype.kind == "b" else labels.astype(np.float64)
    if labels.dtype.kind in "iu" and labels.max() < 2**63:
        return labels.astype(np.int64)
    if all(isinstance(label, str) for label in labels.tolist()):
        return labels.astype(object)
    raise refusal(f"labels such as {labels[-1]!r}", "Train on labels that are numbers or text")


def tally(f: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The votes and the summed decision values of each of k classes, as `Vote.tally` gives them."""
    earlier, later = (sparse.eye_array(k, format="csr")[ends] for ends in np.triu_indices(k, 1))
    return (f > 0).cast() @ (later - earlier) + earlier.sum(axis=0), f @ (later - earlier)


def _chosen(f: Tensor, rule: rules.Rule) -> Tensor:
    """The position of each row's prediction among the labels."""
    match rule:
        case rules.Sign() | rules.EachLabel():
            return (f > 0).cast(INT64)
        case rules.Inside(tolerance):
            return (f >= -tolerance).cast(INT64)
        case rules.Thresholds(_, thresholds):
            return (f > thresholds).cast().sum().cast(INT64)
        case rules.RankedVote(classes, order):
            votes, _ = tally(f, len(classes))
            return f.graph("Gather", order.astype(np.int64), votes.take(order).argmax())
        case rules.Vote(classes):
            votes, sums = tally(f, len(classes))
            leading = votes >= votes.then("GatherElements", votes.argmax(), axis=1)
            return leading.then("Where", sums, -np.inf).argmax()
    assert isinstance(rule, rules.Largest)
    return f.argmax()


def probabilities(f: Tensor, calibration: Calibration, rule: Any) -> Tensor:
    """The probability of each class, as `Calibration` gives it."""
    logits = f * calibration.slope + calibration.offset
    if isinstance(rule, rules.EachLabel):
        return _log_sigmoid(logits).then("Exp")
    if isinstance(rule, rules.Sign):
        return _log_sigmoid((logits * -1).beside(logits)).then("Exp")
    if isinstance(rule, rules.Largest):
        return (logits if calibration.softmax else _log_sigmoid(logits)).then("Softmax", axis=1)
    later = _log_sigmoid(logits).then("Exp").then("Max", PAIR_FLOOR).then("Min", 1 - PAIR_FLOOR)
    return _pairwise_coupling(later, len(rule.classes))


def _log_sigmoid(x: Tensor) -> Tensor:
    return x.then("Min", 0.0) - ((x.then("Abs") * -1).then("Exp") + 1).then("Log")


def _pairwise_coupling(later: Tensor, k: int) -> Tensor:
    """The p with (Q + 11ᵀ)p ∝ 1, for the Q of `calibration._pairwise_coupling`.

    ONNX has no linear solver, so Gauss–Jordan elimination is written out. The matrix is positive
    definite, and needs no pivoting.
    """
    i, j = np.triu_indices(k, 1)
    places, identity = np.zeros((k, k), np.int64), np.eye(k)
    places[j, i], places[i, j] = np.arange(len(i)), len(i) + np.arange(len(i))
    r = later.beside(1 - later).take(places) * (1 - identity)
    Q = (r * r).sum() * identity - r * r.then("Transpose", perm=[0, 2, 1])
    system = Q @ np.eye(k, k + 1) + 1  # with the right-hand side as a last column
    for step in range(k):
        row = system.take([step])
        unit: Floats = identity[:, [step]]
        system = system - (system.take([step], 2) - unit) * (row / row.take([step], 2))
    p = system.take(k, 2).then("Max", 0.0)
    return p / p.sum()
