"""Raw columns, read once: numbers that may have gaps, and categories."""

import math
import numbers
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Matrix, dense
from margins._base.errors import InputError

MISSING = ""
"""The category of a missing value."""

GAPS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat")
"""How files spell a missing value, in lower case."""

_WORDS = {"true": 1, "false": 0} | dict.fromkeys((*GAPS, "none"), math.nan)


def _parsed(value: Any) -> float | str:
    """A number, NaN for a missing value, or else text.

    A column's type depends on what else the file held, so 1, 1.0, "1" and True read alike.
    """
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if "_" in text:  # Python alone reads "1_2" as 12
        return text
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        return text


def _category(value: Any) -> str:
    parsed = _parsed(value)
    if not isinstance(parsed, float):
        return unicodedata.normalize("NFC", str(parsed))  # "é" may be one character or two
    return MISSING if math.isnan(parsed) else str(int(parsed) if parsed.is_integer() else parsed)


def _numbers(column: Labels) -> Floats | str:
    """The column with NaN for each missing value, or else the first text in it."""
    values = np.empty(len(column))
    for row, value in enumerate(column.tolist()):
        parsed = value if type(value) is float else _parsed(value)
        if isinstance(parsed, str):
            return parsed
        values[row] = parsed if not abs(parsed) > inputs.LARGEST_VALUE else math.inf
    return values


def cells(X: Any) -> Any:
    """X as a float64 or CSR array where it is numeric, and as an array of objects elsewhere."""
    if hasattr(X, "sparse") and hasattr(X, "columns") and all(t.fill_value == 0 for t in X.dtypes):
        X = X.sparse.to_coo()
    given = X if sparse.issparse(X) else inputs.as_array(X, "X")
    if given.ndim != 2 or 0 in given.shape or given.dtype.kind in "cmMV":
        inputs.matrix(np.zeros(given.shape) if given.dtype.kind in "OSUT" else given)  # refuses it
    if given.dtype.kind not in "biuf":
        return given.astype(object, copy=False)
    if not sparse.issparse(given):
        return np.asarray(given, dtype=np.float64)
    rows = sparse.csr_array(given, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return rows


def text_columns(table: Any) -> list[int]:
    """The columns of `cells(X)` that hold something other than numbers and gaps."""
    if table.dtype != object:
        return []
    return [j for j in range(table.shape[1]) if isinstance(_numbers(table[:, j]), str)]


@dataclass(frozen=True, eq=False)
class Columns:
    """The rows of X, with the numeric columns apart from the categorical ones."""

    numbers: Matrix
    """NaN marks a missing value."""
    categorical: Indices
    """Where the categorical columns stood in X."""
    categories: tuple[tuple[str, ...], ...]
    codes: tuple[Indices, ...]
    """For each categorical column, each row's position among its categories."""
    names: tuple[str, ...] | None

    @staticmethod
    def read(table: Any, categorical: Indices, names: tuple[str, ...] | None) -> "Columns":
        """Split `cells(X)`. Every column that is not categorical must hold numbers."""
        numeric = np.delete(np.arange(table.shape[1]), categorical)
        values = table[:, numeric] if len(categorical) else table
        if table.dtype == object:
            values = np.empty(values.shape)
            for k, j in enumerate(numeric):
                if isinstance(column := _numbers(table[:, j]), str):
                    raise InputError(
                        f"{_title(j, names)} held numbers in training, but has {column!r} here. "
                        "Correct that value, or leave it empty."
                    )
                values[:, k] = column
        if (huge := _count(values, np.abs(entries(values)) > inputs.LARGEST_VALUE)).any():
            raise InputError(
                f"{_title(numeric[huge.argmax()], names)} has infinity, or a value beyond "
                f"{inputs.LARGEST_VALUE:g}. Correct that value, or leave it empty."
            )
        encoded = [_encoded(dense(table[:, [j]]).ravel()) for j in categorical]
        categories, codes = zip(*encoded, strict=True) if encoded else ((), ())
        return Columns(values, categorical, categories, codes, names)

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def __getitem__(self, rows: Indices) -> "Columns":
        codes = tuple(column[rows] for column in self.codes)
        return Columns(self.numbers[rows], self.categorical, self.categories, codes, self.names)

    def title(self, position: int) -> str:
        """What a message calls this column of X."""
        return _title(position, self.names)

    def gaps(self) -> list[str]:
        """How many numbers are missing, for each column that lacks any."""
        counts = _count(self.numbers, np.isnan(entries(self.numbers)))
        numeric = np.delete(np.arange(len(counts) + len(self.categorical)), self.categorical)
        return [f"{counts[k]} in {self.title(numeric[k])}" for k in np.flatnonzero(counts)]


def entries(X: Matrix) -> Floats:
    """The stored values of X, as a view."""
    return np.asarray(X.data if sparse.issparse(X) else X)


def _count(X: Matrix, marked: Any) -> Indices:
    """For each column, how many of its `entries` are marked."""
    if sparse.issparse(X):
        return np.bincount(X.indices[marked], minlength=X.shape[1])
    return np.asarray(marked.sum(axis=0))


def _encoded(column: Labels) -> tuple[tuple[str, ...], Indices]:
    texts = [value if type(value) is str else _category(value) for value in column.tolist()]
    meaning = {text: _category(text) for text in set(texts)}
    position = {category: k for k, category in enumerate(sorted(set(meaning.values())))}
    return tuple(position), np.array([position[meaning[text]] for text in texts], dtype=np.intp)


def _title(position: int, names: Sequence[str] | None) -> str:
    return f"column {names[position]!r}" if names else f"column {position}"
