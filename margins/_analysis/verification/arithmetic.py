"""Numbers as they are written by hand, such as "sqrt(2)/2" and "3√2". No code is ever run."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.errors import InputError
from margins._base.text import shown

_LONGEST = 200  # characters, which bounds the depth of the parser's recursion
_OPERATIONS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: math.pow, ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip


def worked_out(given: Any, name: str) -> Any:
    """A number, or an array of any shape, with each string in it replaced by its value."""

    def read(entry: Any) -> Any:
        return _read(entry, name) if isinstance(entry, str) else entry

    if isinstance(given, str) or (entries := inputs.as_array(given, name)).dtype.kind not in "OU":
        return read(given)
    return np.frompyfunc(read, 1, 1)(entries)


def _read(text: str, name: str) -> float:
    source = text.strip().translate(str.maketrans({"−": "-", "·": "*", "×": "*", "^": "**"}))
    source = re.sub(r"√\s*([\d.]+)", r"sqrt(\1)", source).replace("√", "sqrt")
    # Some write 1/2√2 for (1/2)·√2, and others for 1/(2·√2).
    ambiguous = re.search(r"/\s*[\d.]+\s*sqrt", source)
    try:
        if ambiguous or len(source) > _LONGEST:
            raise ValueError(source)
        return _value(ast.parse(re.sub(r"(?<=[\d)])\s*sqrt", "*sqrt", source), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError):
        raise InputError(
            f"{name} has {shown(text)}, which is not clearly one real number. Write it as in 0.5, "
            "'1/2', 'sqrt(2)' or '1/(2*sqrt(2))'."
        ) from None


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATIONS:
            return _OPERATIONS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
            return _OPERATIONS[type(op)](_value(left), _value(right))
        case ast.Call(ast.Name("sqrt"), [operand], []):
            return math.sqrt(_value(operand))
    raise ValueError(node)
