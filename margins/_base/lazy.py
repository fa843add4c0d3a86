"""Packages that load on first need, so that `import margins` stays quick."""

import importlib
from typing import TYPE_CHECKING, Any

from margins._base.errors import MissingExtraError

__all__ = ["cp", "require"]


class _LazyCvxpy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that inspect a module's globals must not load it
            raise AttributeError(name)
        return getattr(importlib.import_module("cvxpy"), name)


if TYPE_CHECKING:
    import cvxpy as cp
else:
    cp = _LazyCvxpy()


def require(module: str, extra: str) -> Any:
    """Import an optional module, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f"In the folder that holds the margins source, run: pip install '.[{extra}]'"
        ) from error
