"""An ONNX graph, written as array arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import dense
from margins._base.errors import InputError
from margins._base.lazy import require

DOUBLE, FLOAT, INT64 = 11, 1, 7
"""ONNX's numbers for these types."""

_MOST_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB, and the nodes need some of that


def refusal(what: str, remedy: str) -> InputError:
    """The error for a part of a model that has no ONNX form."""
    return InputError(f"ONNX cannot express {what}. {remedy}, or use model.save.")


class Graph:
    """ONNX nodes in the order that they run, and named constants.

    The operators that the export uses mean the same in every operator set from 13 on.
    """

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, Any] = {}
        self._prefix, self._bytes = prefix, 0
        self._make_node = require("onnx", "onnx").helper.make_node

    def __call__(self, operator: str, *inputs: Any, title: str = "", **attributes: Any) -> "Tensor":
        """Add a node, whose `title` a runtime's errors show. Other inputs become constants."""
        names = tuple(x.name if isinstance(x, Tensor) else self._constant(x) for x in inputs)
        output = f"{self._prefix}{title or operator}_{len(self.nodes)}"
        attributes["domain"] = "ai.onnx.ml" if operator == "LabelEncoder" else ""
        self.nodes.append(self._make_node(operator, names, [output], output, **attributes))
        return Tensor(self, output)

    def _constant(self, values: Any) -> str:
        self._bytes += 8 * int(np.prod(np.shape(values), dtype=float))
        if self._bytes > _MOST_BYTES:
            raise refusal("a model of more than 2 GiB in dense arrays", "Train a smaller one")
        name = f"{self._prefix}constant_{len(self.constants)}"
        self.constants[name] = np.asarray(dense(values))
        return name


def _arithmetic(operator: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(value: "Tensor", other: Any) -> "Tensor":
        other = float(other) if isinstance(other, int | float) else other
        return value.graph(operator, *((other, value) if reflected else (value, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor of a graph. Its operators add nodes, in which a plain number is a float64."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that `array * value` comes here
    __add__ = __radd__ = _arithmetic("Add")
    __mul__ = __rmul__ = _arithmetic("Mul")
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", reflected=True)
    __truediv__, __pow__ = _arithmetic("Div"), _arithmetic("Pow")
    __matmul__ = _arithmetic("MatMul")
    __gt__, __ge__ = _arithmetic("Greater"), _arithmetic("GreaterOrEqual")

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """An operator on this value and others."""
        return self.graph(operator, self, *others, **attributes)

    def cast(self, to: int = DOUBLE) -> "Tensor":
        return self.then("Cast", to=to)

    def take(self, positions: Any, axis: int = 1) -> "Tensor":
        return self.then("Gather", np.asarray(positions, np.int64), axis=axis)

    def sum(self, axis: int = 1) -> "Tensor":
        """The sums along an axis, which stays, with length 1."""
        return self.then("ReduceSum", np.array([axis], np.int64))

    def argmax(self) -> "Tensor":
        """The position of the first of the largest in each row, as a column."""
        return self.then("ArgMax", axis=1)

    def beside(self, *others: "Tensor", axis: int = 1) -> "Tensor":
        return self.then("Concat", *others, axis=axis)

    def flat(self) -> "Tensor":
        return self.then("Reshape", np.array([-1], np.int64))
