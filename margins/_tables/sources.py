"""The table of whatever holds rows in Python: an array, a data frame, Arrow data or dicts."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Labels
from margins._base.errors import InputError
from margins._base.lazy import require
from margins._tables.cells import number_of
from margins._tables.table import Column, Kind, Table

_WHOLE_FLOATS = 2**53  # from here on, float64 would merge neighbouring whole numbers
_FEW_ROWS = 100  # up to here, boxing a frame's cells costs less than making a series of each column
_PANDAS_KINDS = {"category": Kind.CATEGORY, "str": Kind.TEXT, "string": Kind.TEXT}


def table_of(X: Any, *, flat_text: bool = False) -> Table:
    """X with the types that it declares. With `flat_text`, a flat list of texts is one column."""
    X = with_named_columns(X)
    if isinstance(X, Table):
        table = X
    elif flat_text and _is_flat_text(X):
        return table_of(X.to_frame()) if hasattr(X, "to_frame") else Table((column_of(X),))
    elif columns := _columns_of_frame(X):
        table = Table(columns, inputs.column_names(X))
    else:
        return replace(_of_matrix(X), names=inputs.column_names(X))
    if not len(table):
        raise InputError("X has no rows. Give at least one.")
    return table


def with_named_columns(X: Any) -> Any:
    """Dicts, and an Arrow stream that is no frame, as a `Table`. Anything else stays as it is."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        if not all(isinstance(record, Mapping) for record in X):
            raise InputError("some rows of X are dicts and others are not. Give a dict for each.")
        keys = dict.fromkeys(key for record in X for key in record)
        X = {key: [record.get(key) for record in X] for key in keys}  # an absent key is a gap
    if isinstance(X, Mapping):
        lists = all(isinstance(v, Sized) and not isinstance(v, str | bytes) for v in X.values())
        if not lists or len(set(map(len, X.values()))) != 1:
            raise InputError(
                "X is a dict, but not one of columns of equal length. Give those, or a list with "
                "a dict for each row, as in [row]."
            )
        _require_aligned(list(X.values()))
        return Table(tuple(map(column_of, X.values())), inputs.distinct_names(list(X)))
    if hasattr(X, "collect_schema") and not hasattr(X, "get_columns"):
        raise InputError("X is a lazy frame, which holds no rows yet. Give X.collect().")
    if hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__array__"):
        return table_of(require("pyarrow", "tables").table(X))
    return X


def _require_aligned(columns: list[Any]) -> None:
    """Series and dicts name their rows, and must do so alike to be read side by side."""
    named = [list(column.keys()) for column in columns if hasattr(column, "keys")]
    if any(rows != named[0] for rows in named):
        raise InputError(
            "the columns of X have different indexes, so their rows do not line up. Join them in "
            "a data frame first, and give y in its order."
        )


def column_of(values: Any) -> Column:
    """The column of a pandas or polars series, an Arrow or NumPy array, a list or a dict."""
    values = list(values.values()) if isinstance(values, Mapping) else values
    if hasattr(values, "factorize"):
        return _of_pandas(values)
    if hasattr(values, "dictionary_encode"):
        return _of_arrow(values)
    if hasattr(values, "null_count"):
        return _of_polars(values)
    return _of_array(values) if isinstance(values, np.ndarray) else Column.of_cells(list(values))


def declares_categories(values: Any) -> bool:
    """Whether a series or an Arrow array has a type of categories."""
    kind = values.type if hasattr(values, "type") else getattr(values, "dtype", "")
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))


def declared_order(values: Any) -> list[Any]:
    """The levels of ordered categories in pandas, polars or Arrow, lowest first; else none."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        return list(dtype.categories)  # type: ignore[union-attr]
    if getattr(getattr(values, "type", None), "ordered", False):
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return list(whole.dictionary.to_pylist())
    return []


def with_order(labels: Labels, levels: list[Any]) -> Any:
    """The labels as an ordered pandas `Categorical`; with no levels, as they are."""
    if not levels:
        return labels
    if unknown := set(labels.tolist()) - set(levels):
        raise InputError(f"y has {unknown.pop()!r}, which is none of the levels {levels}.")
    return require("pandas", "tables").Categorical(labels, levels, ordered=True)


def taken(values: Any, rows: Any) -> Any:
    """These rows, in the container that they came in."""
    if isinstance(values, list | tuple):
        return [values[row] for row in rows]
    if isinstance(values, Mapping):
        lists = {k: list(v.values()) if isinstance(v, Mapping) else v for k, v in values.items()}
        return {name: taken(column, rows) for name, column in lists.items()}
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    return values.take(rows) if type(values).__module__.startswith("pyarrow") else values[rows]


def _is_flat_text(X: Any) -> bool:
    flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return flat and any(isinstance(cell, str) and number_of(cell) is None for cell in X)


def _columns_of_frame(X: Any) -> tuple[Column, ...]:
    """A frame's columns. Empty for no frame, and for plain pandas numbers, which stay a matrix."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return _columns_of_pandas(X)
    if hasattr(X, "get_columns"):
        return tuple(map(_of_polars, X.get_columns()))
    return tuple(map(_of_arrow, X.itercolumns())) if hasattr(X, "itercolumns") else ()


def _columns_of_pandas(X: Any) -> tuple[Column, ...]:
    dtypes = X.dtypes.tolist()
    plain = [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes]
    if _are_sparse(dtypes) or (all(plain) and _exact_in_floats(X.to_numpy(np.float64))):
        return ()
    if len(X) > _FEW_ROWS:
        return tuple(_of_pandas(series) for _, series in X.items())
    cells = X.to_numpy(object).T

    def column(j: int) -> Column:
        if plain[j]:
            return Column(Kind.NUMBER, cells[j].astype(dtypes[j]))
        if _PANDAS_KINDS.get(dtypes[j].name) == Kind.TEXT:
            return Column.of_cells(cells[j].tolist(), Kind.TEXT)
        return _of_pandas(X.iloc[:, j])

    return tuple(map(column, range(len(dtypes))))


def _are_sparse(dtypes: Any) -> bool:
    return {getattr(dtype, "fill_value", 1) for dtype in dtypes} == {0}


def _exact_in_floats(numbers: Any) -> bool:
    """Whether no whole number is so long that float64 would make it one with its neighbour."""
    low, high = np.fmin.reduce(numbers, None, initial=0), np.fmax.reduce(numbers, None, initial=0)
    return bool(max(high, -low) < _WHOLE_FLOATS)


def _of_matrix(X: Any) -> Table:
    """An array or a list of rows has no type for each column, so its text may stand for numbers."""
    X = X.sparse.to_coo() if hasattr(X, "iloc") and X.ndim == 2 and _are_sparse(X.dtypes) else X
    given = X if sparse.issparse(X) else inputs.as_array(X, "X")
    if given.ndim != 2 or 0 in given.shape or given.dtype.kind in "cV":
        inputs.matrix(given if given.dtype.kind in "biufcV" else np.zeros(given.shape))  # refuses
    if sparse.issparse(given):
        rows = sparse.csr_array(given, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        return Table(rows)
    if given.dtype.kind in "biuf" and _exact_in_floats(rows := np.asarray(given, np.float64)):
        return Table(rows)
    if not isinstance(X, np.ndarray):  # NumPy has given every cell one type
        given = np.array(X, dtype=object)
    columns = map(_of_array, given.T)
    return Table(
        tuple(replace(c, kind=Kind.UNTYPED) if c.kind == Kind.TEXT else c for c in columns)
    )


def _of_array(values: Labels, kind: Kind | None = None) -> Column:
    values = inputs.as_array(values, "X")
    if values.ndim == 1 and values.dtype.kind in "biuf" and kind is None:
        return Column(Kind.NUMBER, values)
    if values.ndim == 1 and values.dtype.kind in "mM":
        kind = Kind.DATE if values.dtype.kind == "M" else Kind.SPAN
        return Column(kind, values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind == "c":
        raise InputError(f"X has type {values.dtype}. Convert it to real numbers.")
    return Column.of_cells(values.tolist(), kind)


def _of_pandas(series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _of_array(series.to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return _of_arrow(require("pyarrow", "tables").array(series))
    if dtype.kind in "fM":  # floats with NA, or times with a zone
        plain, gap = (np.float64, np.nan) if dtype.kind == "f" else ("M8[us]", np.datetime64("NaT"))
        return _of_array(series.to_numpy(plain, na_value=gap))
    codes, cells = series.factorize()
    return Column.of_codes(cells.tolist(), codes, _PANDAS_KINDS.get(dtype.name))


def _of_polars(series: Any) -> Column:
    """Convert through NumPy, as polars may be installed without pyarrow."""
    if series.dtype.is_integer() and series.null_count():  # NumPy would round them
        return Column.of_cells(series.to_list(), Kind.NUMBER)
    kinds = {"Categorical": Kind.CATEGORY, "Enum": Kind.CATEGORY, "String": Kind.TEXT}
    return _of_array(series.to_numpy(), kinds.get(type(series.dtype).__name__))


def _of_arrow(array: Any) -> Column:
    arrow = require("pyarrow", "tables")
    types, array = arrow.types, array if hasattr(array, "chunks") else arrow.chunked_array([array])
    kind = array.type
    if types.is_dictionary(kind):
        plain = [_without_views(chunk.dictionary).take(chunk.indices) for chunk in array.chunks]
        return replace(
            _of_arrow(arrow.chunked_array(plain, None if plain else "null")), kind=Kind.CATEGORY
        )
    if getattr(kind, "extension_name", "").startswith("pandas."):  # periods and intervals
        return _of_pandas(array.to_pandas())
    if types.is_decimal(kind):
        array, kind = array.cast("float64"), arrow.float64()
    if types.is_floating(kind) or (types.is_temporal(kind) and not types.is_time(kind)):
        return _of_array(array.to_numpy())
    if types.is_integer(kind) and (not array.null_count or _exact_in_floats(array.to_numpy())):
        return _of_array(array.to_numpy())
    if types.is_nested(kind) or types.is_null(kind) or isinstance(kind, arrow.BaseExtensionType):
        return Column.of_cells(array.to_pylist())
    encoded = _without_views(array).dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1).to_numpy()
    text = Kind.TEXT if "string" in str(kind) else None
    return Column.of_codes(encoded.dictionary.to_pylist(), codes, text)


def _without_views(array: Any) -> Any:
    """Arrow has few functions for the string views that polars writes."""
    return array.cast("large_string") if str(array.type) == "string_view" else array
