"""Which inputs of an ONNX graph must be float64, because float32 would round their values away."""

import numpy as np

from margins._base.arrays import Floats, Mask, dense
from margins._model.functions import Expansion, Function, Hyperplane, affine_part
from margins._model.preprocessing import Preprocessing
from margins._model.rules import Rule, Value

_ROUNDING = 2.0**-24  # of float32, relative to a value
_TOLERATED = 1e-3  # of a column's range, or of a classifier's margin
_LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).tiny)


def needs_float64(function: Function, rule: Rule, preprocessing: Preprocessing | None) -> Mask:
    """For each numeric column, such as seconds since 1970 that span a few minutes."""
    f = affine_part(function)
    count = f.width if preprocessing is None else len(preprocessing.fill)
    if preprocessing and (preprocessing.origin.any() or (preprocessing.factor != 1).any()):
        factor = preprocessing.factor
        span = np.divide(2, factor, out=np.zeros(count), where=factor != 0)  # as for [−1, 1]
        return _lost_in_float32(np.abs(preprocessing.fill) + span, span)
    if isinstance(f, Expansion) and f.vectors.shape[0]:
        low, high = (dense(end(axis=0)).ravel()[:count] for end in (f.vectors.min, f.vectors.max))
        return _lost_in_float32(np.maximum(-low, high), high - low)
    if not isinstance(f, Hyperplane):
        return np.zeros(count, bool)
    # The terms of w·x must cancel b, so a large b shows large values. A regression has no margin.
    tolerated = 1.0 if isinstance(rule, Value) else _TOLERATED
    if preprocessing is None:
        return np.full(count, _ROUNDING * np.abs(f.b).max() > tolerated)
    weights = np.abs(f.w[:count]).reshape(count, f.b.size).max(axis=1)
    return np.asarray(_ROUNDING * np.abs(preprocessing.fill) * weights > tolerated)


def _lost_in_float32(size: Floats, span: Floats) -> Mask:
    error = np.maximum(_ROUNDING * size, _SMALLEST)
    return np.asarray(((span > 0) & (error > _TOLERATED * span)) | (size > _LARGEST))
