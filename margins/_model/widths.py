"""Rows of any width, for models whose features have numbers and are 0 where absent."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from margins._base.arrays import Matrix, squared_norms
from margins._model.functions import Ball, Expansion, Function, Hyperplane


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
