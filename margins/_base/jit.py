"""How loops are compiled. Importing this loads numba, so it is imported on first need."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise. Infinite bounds keep their meaning.
_ARITHMETIC = {"reassoc", "contract", "nsz", "nnan", "arcp"}


def compiled(function: F) -> F:
    """Compile on first call, release the GIL, and keep the machine code on disk if we may."""
    options = {"nogil": True, "fastmath": _ARITHMETIC, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return cast(F, numba.njit(**options)(function))
