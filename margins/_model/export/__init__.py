"""A model as an ONNX graph. Inputs are float32 where that holds them; the arithmetic is float64.

To put a model inside another graph, give `predictions.outputs` a `Tensor` of a `Graph` of your own,
then copy that graph's nodes and constants.
"""

from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.lazy import require
from margins._base.version import VERSION
from margins._model import rules
from margins._model.calibration import Calibration
from margins._model.export.features import are_numbers, preprocessed
from margins._model.export.graph import DOUBLE, FLOAT, Graph, Tensor
from margins._model.export.precision import needs_float64
from margins._model.export.predictions import label_tensor, outputs
from margins._model.functions import Function, affine_part
from margins._model.preprocessing import Preprocessing
from margins._model.quantiles import Quantiles

_OPERATOR_SETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 8


def to_onnx(
    function: Function,
    rule: rules.Rule,
    calibration: Calibration | None,
    preprocessing: Preprocessing | None,
    columns: tuple[str, ...] | None,
    held_out: Quantiles | None,
) -> Any:
    """The `onnx.ModelProto` of a model with these parts."""
    onnx = require("onnx", "onnx")
    helper, graph = onnx.helper, Graph("margins/")
    width = (preprocessing or function).width
    numeric = np.arange(width) if preprocessing is None else preprocessing.numeric
    doubles = set(numeric[needs_float64(function, rule, preprocessing)].tolist())
    real, precision = (np.float64, DOUBLE) if doubles else (np.float32, FLOAT)
    given: dict[str, tuple[Any, int]] = {"X": (real, width)}
    if columns or (preprocessing and (preprocessing.categories or preprocessing.left_out)):
        own = columns or (preprocessing.positional_names if preprocessing else ())
        names = list(inputs.distinct_names([name or "unnamed" for name in own]))
        given = {
            name: (np.float64 if j in doubles else np.float32, 1) for j, name in enumerate(names)
        }
    sources = [Tensor(graph, name) for name in given]
    if preprocessing is None:
        first, *others = (source.cast() for source in sources)
        features = first.beside(*others)
    else:
        features = preprocessed(sources, preprocessing, columns)
        for j, known in zip(preprocessing.categorical, preprocessing.categories, strict=True):
            given[sources[j].name] = (np.float32 if are_numbers(known) else object, 1)

    def described(name: str, dtype: Any, *shape: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    results = outputs(features, function, rule, calibration, precision, held_out)
    several = affine_part(function).b.shape
    each_label = several if isinstance(rule, rules.EachLabel) else ()
    kinds = {
        "prediction": (real, *several)
        if isinstance(rule, rules.Value)
        else (label_tensor(rule).dtype, *each_label),
        "probabilities": (real, *(each_label or [len(label_tensor(rule))])),
        "decision": (real, *several),
    }
    names = list(inputs.distinct_names([*given, *results])[len(given) :])
    for name, value in zip(names, results.values(), strict=True):
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
    body = helper.make_graph(
        graph.nodes,
        "margins",
        [described(name, *kind) for name, kind in given.items()],
        [described(name, *kinds[result]) for name, result in zip(names, results, strict=True)],
        [onnx.numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
    )
    domains = sorted({node.domain for node in graph.nodes})
    return helper.make_model(
        body,
        opset_imports=[helper.make_opsetid(domain, _OPERATOR_SETS[domain]) for domain in domains],
        ir_version=_IR_VERSION,
        producer_name="margins",
        producer_version=VERSION,
    )
