"""Checks that turn the caller's arguments into private, read-only values."""

import math
import numbers
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Labels, Matrix, frozen
from margins._base.errors import InputError

LARGEST_VALUE = 1e100
"""Beyond this, the squares and sums in an objective overflow float64."""

MOST_FEATURES = 100_000_000
"""w is dense, so each feature costs memory whether or not a row uses it."""


class Rational(float):
    """A float that remembers the fraction that it was given as, for exact arithmetic."""

    exact: Fraction

    def __new__(cls, value: Any) -> Self:
        exact = Fraction(value)
        self = super().__new__(cls, exact)
        self.exact = exact
        return self


def _real(value: Any) -> float:
    if isinstance(value, Rational):
        return value
    if isinstance(value, str):
        value = value.replace("−", "-")
        if "/" in value:
            return Rational(value.replace(" ", ""))
    return Rational(value) if isinstance(value, Fraction) else float(value)


def fraction(value: Any) -> Fraction:
    """The exact value of a number or of a string such as "1/3". The float 0.1 is 1/10."""
    if isinstance(value, numbers.Integral):
        return Fraction(int(value))
    real = _real(value)
    return real.exact if isinstance(real, Rational) else Fraction(repr(real))


def number(
    value: Any,
    name: str,
    *,
    above: float | None = None,
    least: float | None = None,
    most: float | None = None,
) -> float:
    """A finite number within the given limits."""
    try:
        real = _real(value)
    except (TypeError, ValueError, ArithmeticError):
        raise InputError(f"{name} must be a number, but is {value!r}.") from None
    if not abs(real) <= LARGEST_VALUE:
        raise InputError(f"{name} is {value}. Give a finite number up to {LARGEST_VALUE:g}.")
    if above is not None and real <= above:
        raise InputError(f"{name} is {value}, but must be greater than {above:g}.")
    if least is not None and real < least:
        raise InputError(f"{name} is {value}, but must be at least {least:g}.")
    if most is not None and real > most:
        raise InputError(f"{name} is {value}, but must be at most {most:g}.")
    return real


def whole(value: Any, name: str, *, least: int = 1, most: int | None = None) -> int:
    """A whole number within the given limits."""
    real = number(value, name, least=least, most=most)
    if not real.is_integer():
        raise InputError(f"{name} is {value}, but must be a whole number.")
    return int(real)


def flag(value: Any, name: str) -> bool:
    """True or False, and nothing that merely converts to one."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)


def choice(value: Any, name: str, options: Sequence[str]) -> str:
    """One of the named options."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} is {value!r}. Use one of {', '.join(map(repr, options))}.")
    return value


def _place(position: Sequence[int], values: Any = None) -> str:
    if len(position) == 2 and (names := column_names(values)):
        return f"row {position[0]}, column {names[position[1]]!r}"
    axes = zip(("row", "column"), position, strict=False)
    return ", ".join(f"{axis} {index}" for axis, index in axes) or "its only entry"


def as_array(values: Any, name: str) -> Labels:
    """The values as an array of whatever type they have."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them in, or drop those rows.")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(
            f"the rows of {name} differ in length. Give every row the same number of values."
        ) from None


def floats(values: Any, name: str, *, copy: bool = True) -> Floats:
    """Finite float64 values of any shape, from numbers, `Fraction`s or strings such as "1/3"."""
    if hasattr(values, "get_columns"):  # beside numbers, polars would give a time as its raw count
        for column in (each for each in values.get_columns() if each.dtype.is_temporal()):
            raise InputError(
                f"{name} has type {column.dtype} in column {column.name!r}. Convert times "
                "to numbers, as tune does."
            )
    given = as_array(values, name)
    if given.dtype.kind in "cmMV":
        columns = f" in the columns {list(names[:10])}" if (names := column_names(values)) else ""
        raise InputError(f"{name} has type {given.dtype}{columns}. Convert it to real numbers.")
    try:
        array = np.array(given, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError, ArithmeticError):
        array = np.empty(given.shape)
        for position, value in np.ndenumerate(given.astype(object)):
            try:
                array[position] = _real(value)
            except (TypeError, ValueError, ArithmeticError):
                remedy = "Write numbers as in 0.5 or '1/2'."
                if name == "X" and given.ndim == 1:
                    remedy = (
                        "To learn from free text, pass it to tune. For a kernel on strings or "
                        "sets, give Precomputed its matrix, or use estimators.SVC."
                    )
                elif name == "X":
                    remedy = "Fill in missing values and encode categories and dates, as tune does."
                where = _place(position, values)
                raise InputError(
                    f"{name} has {value!r} at {where}, which is not a number. {remedy}"
                ) from None
    if not _in_range(array):
        position = tuple(np.argwhere(~(np.abs(array) <= LARGEST_VALUE))[0])
        raise _out_of_range(name, float(array[position]), _place(position, values))
    return array


def _in_range(values: Floats) -> bool:
    # One pass nearly always decides. BLAS would wake its threads, which then spin through a fit.
    flat = values.ravel()
    if np.einsum("i,i->", flat, flat) < LARGEST_VALUE**2:
        return True
    return bool(values.min(initial=0) >= -LARGEST_VALUE and values.max(initial=0) <= LARGEST_VALUE)


def _out_of_range(name: str, value: float, where: str) -> InputError:
    if math.isfinite(value):
        return InputError(f"{name} has {value:g} at {where}, beyond {LARGEST_VALUE:g}. Scale it.")
    kind = "NaN" if math.isnan(value) else "infinity"
    return InputError(f"{name} has {kind} at {where}. Replace the value, or drop that row.")


def matrix(X: Any, name: str = "X", *, copy: bool = True) -> Matrix:
    """Rows of finite numbers: a float64 array or a canonical CSR array.

    The result is a read-only copy. With `copy=False` it may share the caller's memory.
    """
    if hasattr(X, "sparse") and hasattr(X, "columns"):  # a data frame of sparse columns
        X = X.sparse.to_coo() if all(kind.fill_value == 0 for kind in X.dtypes) else X
    rows = X if sparse.issparse(X) else floats(X, name, copy=copy)
    if rows.ndim and rows.shape[0] == 0:
        raise InputError(f"{name} has no rows. Give at least one.")
    if rows.ndim != 2:
        raise InputError(
            f"{name} must have two dimensions, rows and features, but has shape {rows.shape}. "
            "Write one row as [[1, 2]], and one feature as [[1], [2]]."
        )
    if not 0 < rows.shape[1] <= MOST_FEATURES:
        raise InputError(f"{name} has {rows.shape[1]:,} columns. Give 1 to {MOST_FEATURES:,}.")
    if sparse.issparse(rows):
        rows = _sparse_rows(rows, name, copy)
    return frozen(rows) if copy else rows


def _sparse_rows(X: Any, name: str, copy: bool) -> Matrix:
    if X.dtype.kind == "c":
        raise InputError(f"{name} has type {X.dtype}. Convert it to real numbers.")
    rows = sparse.csr_array(X, dtype=np.float64, copy=copy)
    if not rows.has_canonical_format:
        rows = rows if copy else rows.copy()
        rows.sum_duplicates()
    if not _in_range(rows.data):
        k = int(np.argmin(np.abs(rows.data) <= LARGEST_VALUE))
        row = int(np.searchsorted(rows.indptr, k, side="right")) - 1
        raise _out_of_range(name, rows.data[k], _place((row, rows.indices[k])))
    if rows.nnz < 2**31:
        rows.indices = rows.indices.astype(np.int32, copy=False)
        rows.indptr = rows.indptr.astype(np.int32, copy=False)
    return rows


def column_labels(X: Any) -> list[Any]:
    """What a data frame calls its columns, of whatever type. Empty for anything else."""
    labels: Any = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", ())
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)  # pandas iterates slowly


def distinct_names(labels: Sequence[Any]) -> tuple[str, ...]:
    """The labels as text. A second "age" becomes "age.1", as it does when pandas reads a file."""
    names: dict[str, None] = {}
    for label in map(str, labels):
        name, repeats = label, 0
        while name in names:
            name = f"{label}.{(repeats := repeats + 1)}"
        names[name] = None
    return tuple(names)


def column_names(X: Any) -> tuple[str, ...] | None:
    """The column names of a data frame, unless it has only the positions 0, 1, 2 … for them."""
    labels = column_labels(X)
    return None if labels == list(range(len(labels))) else distinct_names(labels)


def per_row(values: Any, name: str, n: int) -> Labels:
    """A flat array with one entry for each of n rows."""
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}. Give a flat list, one entry per row.")
    if len(array) != n:
        raise InputError(f"X has {n} rows but {name} has length {len(array)}. Give one per row.")
    return array


def vector(values: Any, name: str, n: int) -> Floats:
    """One finite number for each of n rows."""
    return frozen(floats(per_row(values, name, n), name))


def weights(sample_weight: Any, n: int) -> Floats:
    """One weight per row, none negative and not all 0. None weighs every row 1."""
    if sample_weight is None:
        return frozen(np.ones(n))
    checked = vector(sample_weight, "sample_weight", n)
    if checked.min() < 0:
        row = int(checked.argmin())
        raise InputError(
            f"sample_weight is {checked[row]:g} at row {row}, and a negative weight makes the "
            "problem non-convex. Use 0 to leave a row out."
        )
    if not checked.any():
        raise InputError("every sample_weight is zero, so no row is left. Make some positive.")
    return checked


def _missing(label: Any) -> bool:
    if isinstance(label, numbers.Real):
        return not abs(float(label)) < math.inf
    return label is None or type(label).__name__ in ("NAType", "NaTType")


def _is_several(kind: type) -> bool:
    return issubclass(kind, list | tuple | set | frozenset | dict | np.ndarray)


def labels(y: Any, n: int) -> tuple[Labels, Indices]:
    """The distinct labels in increasing order, and each row's position among them."""
    given = per_row(y, "y", n)
    if given.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy would turn a NaN or a number among strings into text.
        given = np.asarray(y, dtype=object).reshape(n)
    if given.dtype.kind == "O" and any(map(_is_several, set(map(type, given)))):
        raise InputError(
            "y has a list or a set of labels in a row, but this learner takes one. Give each row "
            "one label, or use tune or Multiclass, which learn several."
        )
    if given.dtype.kind in "fOmM":
        absent = ~np.isfinite(given) if given.dtype.kind != "O" else list(map(_missing, given))
        if np.any(absent):
            row = int(np.argmax(absent))
            raise InputError(
                f"y has no label at row {row}: it holds {given[row]} (NaN, infinity and None are "
                "not labels). Label that row, or drop it."
            )
    try:
        # Asked for counts, NumPy sorts, which for whole numbers is far quicker than its hashing.
        whole = given.dtype.kind in "iu"
        classes = np.unique(given, return_counts=True)[0] if whole else np.unique(given)
    except TypeError:
        raise InputError(
            "the labels in y cannot be ordered, as they mix types. Make all text or all numbers."
        ) from None
    codes = np.searchsorted(classes, given)
    if classes.dtype.kind == "O" and all(isinstance(c, str | numbers.Real) for c in classes):
        # NumPy's text drops a trailing NUL, which may make two labels one.
        classes, merged = np.unique(np.array(classes.tolist()), return_inverse=True)
        codes = merged[codes]
    return frozen(classes), codes


class ClassWeights(dict[Any, Any]):
    """Weights whose labels were checked. A class that has lost its rows keeps its own."""


def kept_class_weight(class_weight: Any) -> Any:
    """A private copy of the argument."""
    if not hasattr(class_weight, "items"):
        return class_weight
    return (ClassWeights if isinstance(class_weight, ClassWeights) else dict)(class_weight)


def class_factors(class_weight: Any, classes: Labels, codes: Indices, weight: Floats) -> Floats:
    """The factor for each class: 1, the entry of a mapping from labels, or "balanced".

    "balanced" gives every class that has any weight the same total weight.
    """
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weight, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(share / np.where(totals > 0, totals, share))
    if not hasattr(class_weight, "items"):
        raise InputError(
            f'class_weight is {class_weight!r}. Use "balanced", or a dict from label to weight.'
        )
    known = classes.tolist()
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        if label in known:
            factors[known.index(label)] = number(factor, f"class_weight[{label!r}]", least=0)
        elif not isinstance(class_weight, ClassWeights):
            raise InputError(f"class_weight names {label!r}, but the labels in y are {known}.")
    return factors
