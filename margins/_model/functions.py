"""Decision functions: f(x) = w·φ(x) + b, one or several at once."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from margins._base.arrays import Floats, Indices, Matrix, dense, frozen
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._base.threads import spans
from margins._kernels.kernels import (
    MOST_MAPPED_VALUES,
    MOST_MONOMIALS,
    Kernel,
    Linear,
    Precomputed,
    map_width,
)
from margins._kernels.products import KernelSum

# In each class `b` has shape () for one function and (k,) for k of them. The weights have a last
# axis to match, and a matrix of coefficients may be a CSR array.


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = w·x + b"""

    w: Floats
    b: Floats
    kernel: ClassVar[Kernel] = Linear()

    @property
    def width(self) -> int:
        """The number of columns that a row must have."""
        return len(self.w)

    def __call__(self, X: Matrix) -> Floats:
        return np.asarray(X @ self.w + self.b)


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σⱼ coefficientⱼ·k(x, vectorⱼ) + b, over the support vectors"""

    kernel: Kernel
    vectors: Matrix
    coefficients: Matrix
    b: Floats

    @property
    def width(self) -> int:
        """The number of columns that a row must have."""
        return int(self.vectors.shape[1])

    def __call__(self, X: Matrix) -> Floats:
        if not self.vectors.shape[0]:
            return np.zeros((X.shape[0], *self.b.shape)) + self.b
        return self._sum(X) + self.b

    @cached_property
    def _sum(self) -> KernelSum:
        return KernelSum(self.kernel, self.vectors, self.coefficients)


@dataclass(frozen=True, eq=False)
class Lookup:
    """The expansion for `Precomputed`: a row holds its kernel values against `width` rows."""

    width: int
    support: Indices
    coefficients: Matrix
    b: Floats
    kernel: ClassVar[Kernel] = Precomputed()

    def __call__(self, X: Matrix) -> Floats:
        values = X[:, self.support] @ self.coefficients
        return np.asarray((values.toarray() if hasattr(values, "toarray") else values) + self.b)


@dataclass(frozen=True, eq=False)
class Ball:
    """f(x) = R² − ‖φ(x) − c‖², held as (2c·φ(x) + R² − ‖c‖²) − k(x, x)."""

    kernel: Kernel
    affine: Hyperplane | Expansion

    @property
    def width(self) -> int:
        """The number of columns that a row must have."""
        return self.affine.width

    def __call__(self, X: Matrix) -> Floats:
        return self.affine(X) - self.kernel._diagonal(X)


Function = Hyperplane | Expansion | Lookup | Ball


def affine_part(function: Function) -> Hyperplane | Expansion | Lookup:
    """w·φ(x) + b, which is all of any function but a ball."""
    return function.affine if isinstance(function, Ball) else function


def contributions(function: Function, X: Matrix) -> Floats:
    """The terms whose sum, with b, is f(x): rows × terms, then × functions if there are several."""
    f = affine_part(function)
    weights = f.w if isinstance(f, Hyperplane) else f.coefficients
    if (size := X.shape[0] * math.prod(weights.shape)) > MOST_MAPPED_VALUES:
        raise InputError(
            f"that would be {size:,} contributions, and the limit is {MOST_MAPPED_VALUES:,}. Ask "
            "for fewer rows at a time."
        )
    if isinstance(f, Expansion):
        values = f.kernel(X, f.vectors) if weights.shape[0] else np.empty((X.shape[0], 0))
    else:
        values = dense(X[:, f.support] if isinstance(f, Lookup) else X)
    terms = (values[:, :, None] if f.b.ndim else values) * dense(weights)
    if not isinstance(function, Ball):
        return terms
    if isinstance(f, Hyperplane):
        return terms - np.square(values)
    return np.column_stack([terms, -function.kernel._diagonal(X)])


def decision_function(
    kernel: Kernel,
    w: Floats | None,
    b: Any,
    n: int,
    support: Indices,
    coefficients: Any,
    vectors: Matrix,
) -> Hyperplane | Expansion | Lookup:
    """f(x) = w·φ(x) + b: by w where that is given, or else by the support vectors among n rows."""
    b = frozen(np.array(b))
    if w is not None:
        return Hyperplane(w, b)
    if isinstance(kernel, Precomputed):
        return Lookup(n, support, coefficients, b)
    return Expansion(kernel, vectors, coefficients, b)


def mapped_weights(function: Function) -> Floats | None:
    """w = Σⱼ coefficientⱼ·φ(vectorⱼ), where the kernel has a feature map of a workable width."""
    if not isinstance(f := affine_part(function), Expansion):
        return None
    row = f.vectors[:1] if f.vectors.shape[0] else np.ones((1, f.width))
    if (width := map_width(f.kernel, row)) is None or width > MOST_MONOMIALS:
        return None
    w = np.zeros((width, *f.b.shape))
    for s in spans(f.vectors.shape[0], MOST_MAPPED_VALUES // 8 // width):
        w += f.kernel.feature_map(f.vectors[s]).T @ f.coefficients[s]
    return frozen(w)
