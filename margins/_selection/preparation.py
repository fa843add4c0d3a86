"""Fitting the preprocessing: which columns are categories, and the range of the others."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, dense
from margins._base.errors import InputError, warn
from margins._model.columns import Columns, cells, entries, text_columns
from margins._model.preprocessing import Preprocessing

MOST_CATEGORIES = 1000
"""For a column that `categorical` does not name."""
_FEW_CATEGORIES = 20  # up to here, any column of text passes for categories

Range = tuple[float, float] | None


def checked_scale(scale: Any) -> Range:
    """The range to scale to, or None to leave numbers as they are."""
    if scale is None:
        return None
    if not isinstance(scale, tuple | list | np.ndarray) or len(scale) != 2:
        raise InputError(
            f"scale is {scale!r}. Give a range such as (-1, 1), or None for no scaling."
        )
    low = inputs.number(scale[0], "the lower end of scale")
    return low, inputs.number(scale[1], "the upper end of scale", above=low)


def read_columns(X: Any, categorical: Any) -> Columns:
    """Read X. Text, pandas's category type and the columns in `categorical` are categories."""
    table, names = cells(X), inputs.column_names(X)
    chosen = _positions(categorical, names, table.shape[1])
    kinds = getattr(X, "dtypes", ()) if hasattr(X, "columns") else ()
    chosen |= {j for j, kind in enumerate(kinds) if str(kind) == "category"}
    columns = Columns.read(table, np.array(sorted({*chosen, *text_columns(table)}), np.intp), names)
    for position, categories in zip(columns.categorical, columns.categories, strict=True):
        if position not in chosen and len(categories) > _FEW_CATEGORIES:
            _question(columns.title(position), categories, len(columns))
    return columns


def _positions(categorical: Any, names: tuple[str, ...] | None, width: int) -> set[int]:
    if categorical is None:
        return set()
    positions = set()
    for column in np.array(categorical, dtype=object, ndmin=1).ravel():
        if names and column in names:
            positions.add(names.index(column))
        elif (
            isinstance(column, int | np.integer)
            and not isinstance(column, bool | np.bool_)
            and 0 <= int(column) < width
        ):
            positions.add(int(column))
        else:
            raise InputError(
                f"categorical names {column!r}, which is no column of X. Give a list of a data "
                f"frame's column names, or of positions from 0 to {width - 1}."
            )
    return positions


def _question(title: str, categories: tuple[str, ...], n: int) -> None:
    """Object to text that looks like names, dates, or numbers with a stray word among them."""
    words = [text for text in categories if text_columns(np.array([[text]], dtype=object))]
    finding = (
        f"{title} has {len(categories):,} different values in {n:,} rows, such as {words[0]!r}"
    )
    remedy = (
        "Leave it out if it is an id (the commands have --drop), convert it if it is a quantity, "
        "or name it in tune's categorical=."
    )
    if len(categories) > MOST_CATEGORIES:
        raise InputError(f"{finding}, and the limit is {MOST_CATEGORIES:,} categories. {remedy}")
    if 2 * len(categories) > n or 2 * len(words) < len(categories):
        warn(f"{finding}, and each was taken as a category. {remedy}")


def fitted(columns: Columns, weights: Floats, scale: Range) -> Preprocessing:
    """The preprocessing for these training rows, whose weights are all positive."""
    categories = tuple(
        tuple(known[code] for code in np.unique(codes))
        for known, codes in zip(columns.categories, columns.codes, strict=True)
    )
    X = columns.numbers
    fill, origin, factor = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.ones(X.shape[1])
    if not X.shape[1]:
        return Preprocessing(columns.categorical, categories, fill, origin, factor)
    known, gaps = X.copy(), X.copy()
    entries(gaps)[...] = np.isnan(entries(X))
    np.nan_to_num(entries(known), copy=False)
    low, high = _extremes(X)
    fill = np.clip(weights @ known / np.maximum(weights.sum() - weights @ gaps, 1e-300), low, high)
    if scale is not None:
        varies = high - low > (scale[1] - scale[0]) / inputs.LARGEST_VALUE
        factor = np.divide(scale[1] - scale[0], high - low, out=np.zeros_like(low), where=varies)
        # Moving a column that is mostly 0 would fill it in. Left in place it has the same span,
        # and neither an RBF kernel nor a hyperplane with an intercept can tell the difference.
        if sparse.issparse(X):
            varies &= 2 * np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0]
        origin[varies] = low[varies] - scale[0] / factor[varies]
    return Preprocessing(columns.categorical, categories, fill, origin, factor)


def _extremes(X: Any) -> tuple[Floats, Floats]:
    """The least and the greatest known value of each column; 0 where there is none."""
    if sparse.issparse(X):
        low, high = dense(X.nanmin(axis=0)).ravel(), dense(X.nanmax(axis=0)).ravel()
    else:
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    return np.nan_to_num(low), np.nan_to_num(high)
