"""skl2onnx's protocol for estimators of other packages, so that it converts pipelines with ours."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from margins._base.lazy import require
from margins._model.conventions import onnx_outputs, sigmoids
from margins._model.export.graph import DOUBLE, FLOAT, INT64, Graph, Tensor, refusal

_LEAST_OPERATOR_SET = 13
_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "nocl": [True, False],  # the graph holds no list of the classes either way
    "output_class_labels": [False, True],
}


class OnnxMixin:
    """The outputs have the names and shapes that skl2onnx gives to scikit-learn's estimators."""

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "skl2onnx" in sys.modules:
            _register(cls)

    def onnx_parser(self) -> Any:
        """For skl2onnx: the function that declares the outputs."""

        def declare(scope: Any, inputs: Any) -> list[Any]:
            outputs = _outputs(scope, self, Graph(), inputs)
            return [scope.declare_local_variable(name, kind) for name, (_, kind) in outputs.items()]

        return declare


class _AfterImport:
    """Registers the estimators as soon as skl2onnx is imported.

    Its converters of ensembles look their members up by type, and ask them nothing. Importing it
    here would add seconds to every program that does not convert.
    """

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "skl2onnx" or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            _register(OnnxMixin)

        loader.exec_module = execute_and_register
        return spec


sys.meta_path.insert(0, _AfterImport)


def _register(kind: Any) -> None:
    """This class and all that derive from it."""
    require("skl2onnx", "onnx").update_registered_converter(
        kind, f"Margins{kind.__name__}", _keep_shapes, _convert, parser=_parse, options=_OPTIONS
    )
    for derived in kind.__subclasses__():
        _register(derived)


def _keep_shapes(operator: Any) -> None:
    """Nothing to infer, as `onnx_parser` declares the shapes of the outputs."""


def _parse(scope: Any, estimator: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """skl2onnx adds the class labels, and a map for each row where there are probabilities."""
    parsers = require("skl2onnx._parse", "onnx")
    if not isinstance(estimator, ClassifierMixin):
        return parsers._parse_sklearn_simple_model(scope, estimator, inputs, custom_parsers)
    if not _gives_probabilities(scope, estimator):
        scope.add_options(id(estimator), {"zipmap": False})
    return parsers._parse_sklearn_classifier(scope, estimator, inputs, custom_parsers)


def _gives_probabilities(scope: Any, estimator: Any) -> bool:
    raw = scope.get_options(estimator, {"raw_scores": False}, fail=False)["raw_scores"]
    return sigmoids(estimator.model_) is not None and not raw


def _outputs(
    scope: Any, estimator: Any, graph: Graph, inputs: Any
) -> dict[str, tuple[Tensor, Any]]:
    """Each output by name, with its type. Numbers come out as precise as they went in."""
    from skl2onnx.common import data_types as types

    model, double = estimator.model_, isinstance(inputs[0].type, types.DoubleTensorType)
    precision, real = (DOUBLE, types.DoubleTensorType) if double else (FLOAT, types.FloatTensorType)
    first, *others = (Tensor(graph, source.full_name).cast() for source in inputs)
    found, labels = onnx_outputs(model, first.beside(*others), precision)
    label, columns = found["prediction"], np.size(model.b)
    scores = found["decision"].then("Reshape", np.array([-1, columns], np.int64))
    if labels is None:
        return {"variable": (scores, real([None, columns]))}
    if labels.dtype == object:
        kind = types.StringTensorType([None])
    elif (labels % 1).any():
        raise refusal("labels that are not whole", "Train on whole numbers or text")
    else:
        label, kind = label.cast(INT64), types.Int64TensorType([None])
    if model.classes is None:
        column = label.then("Reshape", np.array([-1, 1], np.int64))
        return {
            "label": (column, types.Int64TensorType([None, 1])),
            "scores": (scores, real([None, 1])),
        }
    scores = found["probabilities" if _gives_probabilities(scope, estimator) else "class_scores"]
    order = [model.classes.tolist().index(each) for each in estimator.classes_.tolist()]
    each_class = scores.take(order).cast(precision), real([None, len(labels)])
    return {"label": (label, kind), "probabilities": each_class}


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < _LEAST_OPERATOR_SET:
        raise refusal("this model in so old an operator set", "Pass a target_opset of 13 or more")
    onnx, graph = require("onnx", "onnx"), Graph(scope.get_unique_operator_name("margins") + "/")
    outputs = _outputs(container, operator.raw_operator, graph, operator.inputs)
    for name, array in graph.constants.items():
        tensor = onnx.numpy_helper.from_array(array, name)
        content = array.ravel() if array.dtype == object else tensor  # it copies only raw bytes
        container.add_initializer(name, tensor.data_type, array.shape, content)
    ends = zip(outputs.values(), operator.output_full_names, strict=True)
    renamed = {value.name: name for (value, _), name in ends}
    for node in graph.nodes:
        inputs = [renamed.get(name, name) for name in node.input]
        output = renamed.get(node.name, node.name)
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        container.add_node(node.op_type, inputs, output, node.domain, name=node.name, **attributes)
