"""What every kernel does, the linear kernel, and all that arithmetic makes of kernels."""

import math
import numbers
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, cast

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import (
    Floats,
    Indices,
    Matrix,
    dense,
    squared_norms,
)
from margins._base.errors import InputError
from margins._base.threads import spans

MOST_MAPPED_VALUES = 100_000_000
"""The largest array that `feature_map` returns, at 800 MB."""

MOST_MONOMIALS = 1_000_000
_MOST_DEGREE = 1000


class Kernel(ABC):
    """The base class of kernels. A kernel k(a, b) = φ(a)·φ(b) is a dot product after a map φ.

    Calling a kernel on rows gives their Gram matrix. Kernels have arithmetic: `k + 1`, `2 * k`,
    `k ** 2`, and the sum and the product of two kernels are kernels too.

    For a new kernel, subclass this and write `matrix`. Set `psd = True` if it is positive
    semidefinite by construction. A kernel must not change once it is in use, which a frozen
    dataclass ensures.

    Examples
    --------
    >>> import margins as mg
    >>> class Minimum(mg.Kernel):
    ...     def matrix(self, A, B):
    ...         return A.clip(max=B.T)
    >>> print((2 * Minimum() + 1)([[1], [3]]))
    [[3. 3.]
     [3. 7.]]
    """

    psd: bool = False
    """Whether every Gram matrix is positive semidefinite by construction.

    The certificate takes True on trust. With False, the Gram matrix is checked on the data.
    """

    _combinable = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if callable(cls.psd):  # a method would count as True, whatever it returns
            raise InputError(f"{cls.__name__}.psd is a method. Write psd = True, or a property.")

    @abstractmethod
    def matrix(self, A: Any, B: Any) -> Any:
        """The value k(aᵢ, bⱼ) for each row of A and each row of B. A new kernel defines this.

        Parameters
        ----------
        A, B : arrays of shapes (n, d) and (m, d)
            The solvers pass blocks of rows as float64 arrays, or as CSR arrays where the rows are
            sparse. Several threads may call at once.

        Returns
        -------
        array of shape (n, m)

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Linear().matrix([[1, 2]], [[1, 0], [1, 1]]))
        [[1. 3.]]
        """

    def __call__(self, A: Any, B: Any = None) -> Floats:
        """The matrix of k(aᵢ, bⱼ) for the rows of A and of B, which is A by default."""
        A = inputs.matrix(A, "A", copy=False)
        B = A if B is None else inputs.matrix(B, "B", copy=False)
        if A.shape[1] != B.shape[1]:
            raise InputError(
                f"A has {A.shape[1]} columns but B has {B.shape[1]}. Give both the same width."
            )
        return self._matrix(A, B)

    def feature_map(self, X: Any) -> Floats:
        """The features φ(x) of each row, for a kernel whose φ has finitely many columns.

        A sum has the columns of its left kernel, then those of its right. A product has each
        column of the left times each of the right. A power has monomials, as `Polynomial` does.

        Parameters
        ----------
        X : array of shape (n, d)
            The rows to map.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Polynomial(2).feature_map([[1, 3]]).round(3))  # x₁², √2 x₁x₂, x₂²
        [[1.    4.243 9.   ]]
        """
        rows = inputs.matrix(X, copy=False)
        if (width := self._width(rows)) is None:
            raise InputError(
                f"{self!r} has no real feature map with finitely many columns. Use the kernel "
                "itself, or Linear, Mapped, or Polynomial with coef0 ≥ 0."
            )
        if width > MOST_MONOMIALS or width * rows.shape[0] > MOST_MAPPED_VALUES:
            raise InputError(
                f"φ would have more than {MOST_MONOMIALS:,} columns or {MOST_MAPPED_VALUES:,} "
                "values. Use the kernel itself, which never forms φ."
            )
        with np.errstate(all="ignore"):
            return finite(np.array(self._features(rows)), "φ")

    def on(self, columns: Any) -> "Kernel":
        """This kernel, applied to some columns of X alone.

        Parameters
        ----------
        columns : list of ints, slice or mask
            The positions of the columns, counted from 0.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Linear().on([1])([[100, 2], [200, 3]]))
        [[4. 6.]
         [6. 9.]]
        """
        if isinstance(columns, slice):
            stop = inputs.MOST_FEATURES if columns.stop is None else columns.stop
            step = inputs.whole(1 if columns.step is None else columns.step, "the slice's step")
            return Sliced(self, (columns.start or 0, stop, step))
        given = np.ravel(inputs.as_array(columns, "columns"))
        positions = np.flatnonzero(given) if given.dtype == bool else given
        return Restricted(self, tuple(positions.tolist()))

    def __add__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Sum(self, other)
        if not isinstance(cast(object, other), numbers.Real):
            return NotImplemented
        return self if other == 0 else Sum(self, Constant(other))

    __radd__ = __add__

    def __pow__(self, exponent: int) -> "Kernel":
        degree = inputs.whole(exponent, "a kernel's exponent", least=0, most=_MOST_DEGREE)
        if degree < 2:
            return self if degree else Constant(1)
        # (γ a·b + c)^degree has a name, and faster loops.
        inner, coef0 = self, 0.0
        if isinstance(self, Sum) and isinstance(self.right, Constant):
            inner, coef0 = self.left, self.right.value
        inner, gamma = (inner.kernel, inner.factor) if isinstance(inner, Scaled) else (inner, 1)
        return Polynomial(degree, gamma, coef0) if inner == Linear() else Power(self, degree)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        if not isinstance(cast(object, other), numbers.Real):
            return NotImplemented
        return Scaled(other, self)

    __rmul__ = __mul__

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        """k(aᵢ, bⱼ) for checked rows, as a new array."""
        # Copies, because our rows are read-only, which some compiled functions refuse.
        return self._checked(self.matrix(A.copy(), B.copy()), (A.shape[0], B.shape[0]))

    def _checked(self, result: Any, shape: tuple[int, int]) -> Floats:
        name = f"the {type(self).__name__} kernel"
        values = inputs.floats(dense(result), f"{name}'s result")
        if values.shape != shape:
            raise InputError(
                f"{name} returned shape {values.shape} for {shape[0]} and {shape[1]} rows. Return "
                "a matrix with a value for each pair, as A @ B.T does."
            )
        return values

    def _diagonal(self, A: Matrix) -> Floats:
        """k(aᵢ, aᵢ) for checked rows."""
        return np.concatenate([self._matrix(A[s], A[s]).diagonal() for s in spans(A.shape[0], 128)])

    def _roundings(self, A: Matrix) -> float:
        """The error of a value on such rows, in roundings of the largest value."""
        return 1.0

    def _width(self, A: Matrix) -> int | None:
        """The number of columns of φ for such rows, or None where it has no finite real form."""
        return None

    def _features(self, A: Matrix) -> Floats:
        """φ of checked rows, where `_width` is a number."""
        raise NotImplementedError

    @property
    def _strict(self) -> bool:
        """Whether distinct points always have independent φ, so any labelling is separable."""
        return False

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)


class BuiltIn(Kernel):
    """A kernel whose formula is `_matrix`, which needs neither copies nor a check of its result."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.matrix is not BuiltIn.matrix:
            raise InputError(
                f"{cls.__name__} replaces the matrix of a built-in kernel, which the solvers would "
                "not call. Subclass Kernel instead."
            )

    def matrix(self, A: Any, B: Any) -> Floats:
        return self(A, B)

    @abstractmethod
    def _matrix(self, A: Matrix, B: Matrix) -> Floats: ...


def dots(A: Matrix, B: Matrix) -> Floats:
    """aᵢ·bⱼ for every pair of rows."""
    return np.ascontiguousarray(dense(A @ B.T))


@dataclass(frozen=True)
class Linear(BuiltIn):
    """The linear kernel, which gives a straight boundary. It is the default of every learner.

        k(a, b) = a·b

    Examples
    --------
    >>> import margins as mg
    >>> print(mg.Linear()([[1, 2], [3, 4]]))
    [[ 5. 11.]
     [11. 25.]]
    """

    psd = True

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return dots(A, B)

    def _diagonal(self, A: Matrix) -> Floats:
        return squared_norms(A)

    def _width(self, A: Matrix) -> int:
        return int(A.shape[1])

    def _features(self, A: Matrix) -> Floats:
        return dense(A)


@dataclass(frozen=True, repr=False)
class Constant(BuiltIn):
    """k(a, b) = value, which `kernel + value` adds."""

    value: float
    psd = True

    def __post_init__(self) -> None:
        self._set(value=inputs.number(self.value, "a number added to a kernel", above=0))

    def __repr__(self) -> str:
        return repr(self.value)

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return np.full((A.shape[0], B.shape[0]), float(self.value))

    def _diagonal(self, A: Matrix) -> Floats:
        return np.full(A.shape[0], float(self.value))

    def _width(self, A: Matrix) -> int:
        return 1

    def _features(self, A: Matrix) -> Floats:
        return np.full((A.shape[0], 1), math.sqrt(self.value))


@dataclass(frozen=True)
class Polynomial(BuiltIn):
    """The polynomial kernel.

        k(a, b) = (gamma·a·b + coef0)^degree

    The columns of `feature_map` are the monomials by rising degree: 1, x₁, x₂, x₁², x₁x₂, x₂², each
    times the root of its coefficient in the kernel.

    Parameters
    ----------
    degree : int
        The highest degree of the monomials.
    gamma : float, default 1
        A positive factor on the dot product.
    coef0 : float, default 0
        With 0, only the monomials of the highest degree remain. With a negative value, the kernel
        may not be positive semidefinite.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [-1, -1, 1, 1]  # exclusive or
    >>> print(mg.HardMargin(X, y, kernel=mg.Polynomial(2, coef0=1)).solve().alpha.round(3))
    [0.125 0.125 0.125 0.125]
    """

    degree: int
    gamma: float = 1
    coef0: float = 0

    def __post_init__(self) -> None:
        self._set(
            degree=inputs.whole(self.degree, "degree", most=_MOST_DEGREE),
            gamma=inputs.number(self.gamma, "gamma", above=0),
            coef0=inputs.number(self.coef0, "coef0"),
        )

    def _width(self, A: Matrix) -> int | None:
        return self._dimension(A.shape[1]) if self.psd else None

    def _features(self, A: Matrix) -> Floats:
        rows, columns = dense(A), []
        gamma, coef0 = np.float64(self.gamma), np.float64(self.coef0)
        for monomial, count in self._monomials(rows.shape[1]):
            weight = gamma ** len(monomial) * coef0 ** (self.degree - len(monomial))
            root = np.sqrt(weight * count) if count < 1e300 else np.inf
            columns.append(root * rows[:, list(monomial)].prod(axis=1))
        return np.column_stack(columns)

    def _dimension(self, d: int) -> int:
        return math.comb(d + self.degree - (self.coef0 == 0), self.degree)

    def _monomials(self, d: int) -> list[tuple[tuple[int, ...], int]]:
        """Each column of φ: the features that it multiplies, and its multinomial coefficient."""
        terms = []
        for order in range(0 if self.coef0 else self.degree, self.degree + 1):
            for monomial in combinations_with_replacement(range(d), order):
                repeats = math.prod(map(math.factorial, Counter(monomial).values()))
                terms.append((monomial, math.perm(self.degree, order) // repeats))
        return terms

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return self._power(dots(A, B))

    def _diagonal(self, A: Matrix) -> Floats:
        return self._power(squared_norms(A))

    def _roundings(self, A: Matrix) -> float:
        return self.degree

    def _power(self, products: Floats) -> Floats:
        # Squaring and multiplying is many times faster than NumPy's general power.
        base = self.gamma * products + self.coef0
        power = base.copy()
        with np.errstate(over="ignore"):  # callers refuse values that are not finite
            for bit in f"{self.degree:b}"[1:]:
                power *= power
                if bit == "1":
                    power *= base
        return power

    @property
    def psd(self) -> bool:  # type: ignore[override]
        return self.coef0 >= 0


def _refuse_precomputed(*parts: Kernel) -> None:
    if not all(part._combinable for part in parts):
        raise InputError("Precomputed cannot be combined. Combine the matrices themselves.")


@dataclass(frozen=True, repr=False)
class _Pair(BuiltIn):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        _refuse_precomputed(self.left, self.right)

    def _roundings(self, A: Matrix) -> float:
        return self.left._roundings(A) + self.right._roundings(A)

    @property
    def psd(self) -> bool:  # type: ignore[override]
        return self.left.psd and self.right.psd


class Sum(_Pair):
    """left + right"""

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return self.left._matrix(A, B) + self.right._matrix(A, B)

    def _diagonal(self, A: Matrix) -> Floats:
        return self.left._diagonal(A) + self.right._diagonal(A)

    def _width(self, A: Matrix) -> int | None:
        left, right = self.left._width(A), self.right._width(A)
        return left and right and left + right

    def _features(self, A: Matrix) -> Floats:
        return np.hstack([self.left._features(A), self.right._features(A)])

    @property
    def _strict(self) -> bool:
        return self.psd and (self.left._strict or self.right._strict)


class Product(_Pair):
    """left × right, value by value"""

    def __repr__(self) -> str:
        return f"{self.left!r} * {self.right!r}"

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return self.left._matrix(A, B) * self.right._matrix(A, B)

    def _width(self, A: Matrix) -> int | None:
        left, right = self.left._width(A), self.right._width(A)
        return left and right and left * right

    def _features(self, A: Matrix) -> Floats:
        products = self.left._features(A)[:, :, None] * self.right._features(A)[:, None]
        return products.reshape(len(products), -1)

    @property
    def _strict(self) -> bool:
        return self.left._strict and self.right._strict


class _OfOne(BuiltIn):
    """A kernel that is made from one other, and is as definite."""

    kernel: Kernel

    @property
    def psd(self) -> bool:  # type: ignore[override]
        return self.kernel.psd

    @property
    def _strict(self) -> bool:
        return self.kernel._strict

    @property
    def _operand(self) -> str:
        """That kernel as text, in brackets where a power or a method would bind more tightly."""
        loose = isinstance(self.kernel, Product | Scaled | Power)
        return f"({self.kernel!r})" if loose else repr(self.kernel)


@dataclass(frozen=True, repr=False)
class Scaled(_OfOne):
    """factor × kernel"""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        _refuse_precomputed(self.kernel)
        self._set(factor=inputs.number(self.factor, "a kernel's multiplier", above=0))

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.kernel!r}"

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return self.factor * self.kernel._matrix(A, B)

    def _diagonal(self, A: Matrix) -> Floats:
        return self.factor * self.kernel._diagonal(A)

    def _roundings(self, A: Matrix) -> float:
        return self.kernel._roundings(A)

    def _width(self, A: Matrix) -> int | None:
        return self.kernel._width(A)

    def _features(self, A: Matrix) -> Floats:
        return math.sqrt(self.factor) * self.kernel._features(A)


@dataclass(frozen=True, repr=False)
class Power(_OfOne):
    """kernel ^ degree, value by value"""

    kernel: Kernel
    degree: int

    def __post_init__(self) -> None:
        _refuse_precomputed(self.kernel)
        self._set(degree=inputs.whole(self.degree, "a kernel's exponent", most=_MOST_DEGREE))

    def __repr__(self) -> str:
        return f"{self._operand} ** {self.degree}"

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return Polynomial(self.degree)._power(self.kernel._matrix(A, B))

    def _roundings(self, A: Matrix) -> float:
        return self.degree * self.kernel._roundings(A)

    def _width(self, A: Matrix) -> int | None:
        inner = self.kernel._width(A)
        return inner and Polynomial(self.degree)._dimension(inner)

    def _features(self, A: Matrix) -> Floats:
        return Polynomial(self.degree)._features(self.kernel._features(A))


@dataclass(frozen=True, repr=False)
class Restricted(_OfOne):
    """A kernel that sees only the columns at these positions. Negative ones count from the end."""

    kernel: Kernel
    columns: tuple[int, ...]
    _strict = False  # rows that differ may agree in these columns

    def __post_init__(self) -> None:
        _refuse_precomputed(self.kernel)
        if not self.columns or not all(isinstance(j, numbers.Integral) for j in self.columns):
            raise InputError(
                f"a kernel cannot be restricted to the columns {list(self.columns)}. Give "
                "positions, such as [0, 2]. For a data frame, X.columns.get_indexer(names) finds "
                "them."
            )
        self._set(columns=tuple(map(int, self.columns)))

    def __repr__(self) -> str:
        return f"{self._operand}.on({self._index})"

    @property
    def _index(self) -> list[int] | slice:
        return list(self.columns)

    def _matrix(self, A: Matrix, B: Matrix) -> Floats:
        return self.kernel._matrix(self._seen(A), self._seen(B))

    def _diagonal(self, A: Matrix) -> Floats:
        return self.kernel._diagonal(self._seen(A))

    def _roundings(self, A: Matrix) -> float:
        return self.kernel._roundings(self._seen(A))

    def _width(self, A: Matrix) -> int | None:
        return self.kernel._width(self._seen(A[:1]))

    def _features(self, A: Matrix) -> Floats:
        return self.kernel._features(self._seen(A))

    def _seen(self, A: Matrix) -> Matrix:
        part = A[:, seen_columns(self, A.shape[1])]
        return part.sorted_indices() if sparse.issparse(A) else np.ascontiguousarray(part)


class Sliced(Restricted):
    """The same where `columns` holds the start, the stop and the step of a slice."""

    @property
    def _index(self) -> slice:
        start, stop, step = self.columns
        return slice(start, None if stop == inputs.MOST_FEATURES else stop, step)


def seen_columns(kernel: Restricted, width: int) -> Indices:
    """The positions that the kernel sees in rows of this width."""
    index = kernel._index
    columns = range(width)[index] if isinstance(index, slice) else index
    if not columns or min(columns) < -width or max(columns) >= width:
        raise InputError(
            f"{kernel!r} does not fit rows of {width} columns. Give positions from 0 to "
            f"{width - 1}."
        )
    return np.array([j % width for j in columns])


def map_width(kernel: Kernel, X: Matrix) -> int | None:
    """The number of columns of `kernel.feature_map(X)`, without building it, or None."""
    return kernel._width(X)


def finite(values: Floats, name: str) -> Floats:
    """Values with a row for each row of X, or an error that names the first to overflow."""
    if not np.isfinite(values).all():
        raise InputError(
            f"{name} overflows at row {np.argwhere(~np.isfinite(values))[0][0]}. Scale the "
            "features, or lower gamma or the degree."
        )
    return values


def checked_kernel(kernel: Any) -> Kernel:
    """The kernel itself, or an error that shows how to write one."""
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"kernel is {kernel!r}. Give a kernel object such as Linear(), RBF(gamma=0.5) or "
            "Custom(function)."
        )
    try:
        hash(kernel)
    except TypeError as error:
        raise InputError(
            f"{kernel!r} has no hash ({error}), but kernels are compared and serve as keys. Write "
            "@dataclass(frozen=True), with eq=False if a field is an array or a list."
        ) from error
    return kernel
