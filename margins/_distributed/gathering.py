"""Bringing Dask collections into one process, with each row still beside its own y and weight."""

import math
import os
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import stack
from margins._base.errors import InputError, warn
from margins._base.formatting import in_bytes
from margins._distributed.blocks import Blocks, is_collection
from margins._distributed.passes import Passes, row_total

_QUIETLY_GATHERED = 2**30  # bytes


def gathered(*values: Any) -> tuple[Any, ...]:
    """The values, with an entry for each row, in memory. X comes first, and any may be None.

    They are computed together: after a merge, Dask orders the rows anew at each computation.
    """
    if not any(map(is_collection, values)):
        return values
    sources = {k: Blocks.of(each) for k, each in enumerate(values) if is_collection(each)}
    given = [k for k, each in enumerate(values) if each is not None and not np.isscalar(each)]
    if len({sources[k].shuffles if k in sources else frozenset() for k in given}) > 1:
        raise InputError(
            "X, y and any weights or groups do not come from one run of a Dask merge or shuffle, "
            "whose order of rows differs from run to run. Give them as columns of that one frame, "
            "and not as arrays, or persist() the frame first."
        )
    if 0 in sources:
        _require_room(values[0])
    found = dict(zip(sources, Passes().partitions([*sources.values()]), strict=True))
    return tuple(_joined(found[k]) if k in found else each for k, each in enumerate(values))


def _require_room(X: Any) -> None:
    size = 8 * row_total(X) * math.prod(X.shape[1:]) if X.ndim else 0
    cause = (
        f"this brings all of X, {in_bytes(size)} if it is dense, into one process: only solve() of "
        "SoftMargin, Regression, Quantile, Multiclass, and Logistic of two classes, with the "
        "linear kernel and the L2 penalty, leaves the rows in their partitions, and after a merge "
        "only with persist()"
    )
    if hasattr(os, "sysconf") and size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise InputError(f"{cause}. It would not fit. Use one of those, or a sample of the rows.")
    if size > _QUIETLY_GATHERED:
        warn(f"{cause}. Pass dask.compute(X, y) if that is meant.")


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts, uniform=True)
    if any(map(sparse.issparse, parts)):
        return stack(parts)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)
