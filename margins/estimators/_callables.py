"""A callable `kernel`, called on blocks of rows as arrays or as data frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from margins._base.arrays import Matrix
from margins._base.lazy import require
from margins._kernels.kernels import Custom


@dataclass(frozen=True, eq=False)
class OnFrames:
    """The function, with each block of rows as a data frame of the training columns."""

    function: Callable[[Any, Any], Any]
    types: Any

    def __call__(self, A: Matrix, B: Matrix) -> Any:
        frame, names = require("pandas", "tables").DataFrame, self.types.index
        return self.function(*(frame(X, columns=names).astype(self.types) for X in (A, B)))


def on_blocks(function: Callable[[Any, Any], Any], given: Any, X: Matrix) -> Custom | None:
    """The kernel on blocks of X, which is `given` as numbers; None if it cannot read them.

    Blocks keep the memory budget. A frame's blocks are frames, unless the function needs arrays.
    """
    kernels = [Custom(function)]
    if hasattr(given, "select_dtypes") and all(kind.kind in "biuf" for kind in given.dtypes):
        kernels.insert(0, Custom(OnFrames(function, given.dtypes)))
    return next((kernel for kernel in kernels if _accepts_blocks(kernel, X)), None)


def _accepts_blocks(kernel: Custom, X: Matrix) -> bool:
    try:
        kernel(X[:3], X[:2])
    except Exception:  # a fault of the function's own comes again when it gets the rows as given
        return False
    return True
