"""Decision functions and their kernels, as ONNX operators."""

import numpy as np

from margins._base.arrays import Matrix, offset, shifted, squared_norms
from margins._kernels import kernels
from margins._model.export.graph import Tensor, refusal
from margins._model.functions import Ball, Expansion, Function, Hyperplane, Lookup


def decision(x: Tensor, function: Function) -> Tensor:
    """f(x), with a column for each function, even if there is only one."""
    if isinstance(function, Ball):
        return decision(x, function.affine) - _kernel(function.kernel, x, None, function.width)
    if isinstance(function, Hyperplane):
        values, weights = x, function.w
    elif not function.coefficients.shape[0]:
        values, weights = x, np.zeros((function.width, function.b.size))
    elif isinstance(function, Lookup):
        values, weights = x.take(function.support), function.coefficients
    else:
        assert isinstance(function, Expansion)
        values = _kernel(function.kernel, x, function.vectors, function.width)
        weights = function.coefficients
    return values @ (weights if weights.ndim == 2 else weights[:, None]) + function.b


def _kernel(kernel: kernels.Kernel, x: Tensor, vectors: Matrix | None, width: int) -> Tensor:
    """k(x, vector) for each of the vectors; for None, the one column k(x, x)."""

    def inner(part: kernels.Kernel) -> Tensor:
        return _kernel(part, x, vectors, width)

    match kernel:
        case kernels.Linear():
            return (x * x).sum() if vectors is None else x @ vectors.T
        case kernels.Constant(value):
            return x.take([0]) @ np.zeros((1, 1 if vectors is None else vectors.shape[0])) + value
        case kernels.Polynomial(degree, gamma, coef0):
            return (inner(kernels.Linear()) * gamma + coef0) ** degree
        case kernels.Sigmoid(gamma, coef0):
            return (inner(kernels.Linear()) * gamma + coef0).then("Tanh")
        case kernels.RBF() if vectors is None:
            return inner(kernels.Constant(1))
        case kernels.RBF(gamma=gamma):
            shift = offset(vectors)  # columns far from 0 would lose their digits in the expansion
            a, B = x - shift, shifted(vectors, shift)
            distances: Tensor = (a * a).sum() - a @ (2 * B.T) + squared_norms(B)
            return (distances.then("Max", 0.0) * -gamma).then("Exp")
        case kernels.Sum(left, right):
            return inner(left) + inner(right)
        case kernels.Product(left, right):
            return inner(left) * inner(right)
        case kernels.Scaled(factor, part):
            return inner(part) * factor
        case kernels.Power(part, degree):
            return inner(part) ** degree
        case kernels.Restricted(part):
            seen = kernels.seen_columns(kernel, width)
            points = None if vectors is None else vectors[:, seen]
            return _kernel(part, x.take(seen), points, len(seen))
    raise refusal(
        f"a {type(kernel).__name__} kernel, which is Python code",
        "Use the built-in kernels, or compute the features first",
    )
