"""Fits rows from LIBSVM's files to a model. Their features are numbered, and 0 where absent."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Matrix, dense, squared_norms
from margins._base.errors import InputError
from margins._model.functions import Ball, Expansion, Function, Hyperplane, Lookup


class NumberedRows(sparse.csr_array):  # type: ignore[misc]
    """Rows from a LIBSVM file, which remember the index that it gives to their first column."""

    first_index: int | None = None

    def __getitem__(self, key: Any) -> Any:
        taken = super().__getitem__(key)
        columns = key[-1] if isinstance(key, tuple) else ...
        every_column = columns is ... or (isinstance(columns, slice) and columns == slice(None))
        if isinstance(taken, NumberedRows) and every_column:
            taken.first_index = self.first_index
        return taken

    def _with_data(self, data: Any, copy: bool = True) -> Any:
        """SciPy's way to a copy, a multiple or another type of the same rows."""
        changed = super()._with_data(data, copy)
        changed.first_index = self.first_index
        return changed


def first_index_of(X: Any) -> int | None:
    """The index of the first column, for rows that were read from a LIBSVM file."""
    return X.first_index if isinstance(X, NumberedRows) else None


def renumbered(X: Any, first_index: int, function: Function, width: int) -> Matrix:
    """The checked rows, shifted so that their first column is the feature `first_index`."""
    given = first_index_of(X)
    X, precomputed = inputs.matrix(X, copy=False), isinstance(function, Lookup)
    if given is None:
        serial = precomputed and (dense(X[:, :1]).ravel() == np.arange(X.shape[0]) + 1).all()
        if (serial and X.shape[1] > width) or (first_index == 0 and X.shape[1] < width):
            raise InputError(
                f"X has {X.shape[1]} columns and the model {width}, so it is unclear which of them "
                f"is index {first_index} of the model's LIBSVM file. Give just the model's "
                "columns, or the rows as read_libsvm returns them, which know their indices."
            )
    if given is None or given == first_index:
        return X
    if given > first_index:
        return sparse.hstack([sparse.csr_array((X.shape[0], 1)), X], format="csr")
    if not precomputed:  # where index 0 only numbers the rows
        raise InputError(
            "the rows use index 0, but the model's features count from 1. Number both files alike."
        )
    return X[:, 1:]


def resized(X: Matrix, width: int) -> Matrix:
    """X cut to `width` columns, or filled up to it with zeros."""
    if X.shape[1] >= width:
        return X if X.shape[1] == width else X[:, :width].copy()
    if sparse.issparse(X):
        return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
    return np.pad(X, ((0, 0), (0, width - X.shape[1])))


def matched(function: Function, X: Matrix) -> tuple[Function, Matrix]:
    """The function and the rows at one width, with f(x) as if both were padded with zeros.

    Columns that the model never saw still count in a distance. Kernels see only their norm, so
    one column stands for them all.
    """
    known = resized(X, function.width)
    if X.shape[1] <= function.width or not isinstance(function, Expansion | Ball):
        return function, known
    beyond = np.sqrt(squared_norms(X[:, function.width :]))[:, None]
    if sparse.issparse(X):
        rows = sparse.hstack([known, sparse.csr_array(beyond)], format="csr")
    else:
        rows = np.hstack([known, beyond])
    if isinstance(function, Ball):
        return replace(function, affine=_one_wider(function.affine)), rows
    return _one_wider(function), rows


def _one_wider(function: Hyperplane | Expansion) -> Hyperplane | Expansion:
    if isinstance(function, Hyperplane):
        return replace(function, w=np.insert(function.w, function.width, 0, axis=0))
    return replace(function, vectors=resized(function.vectors, function.width + 1))
