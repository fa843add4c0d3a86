"""Lazy imports, so that `import margins` stays quick, and lazy properties."""

import functools
import importlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from margins._base.errors import MissingExtraError

__all__ = ["OnDemand", "cp", "require"]

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """The standard one without Python 3.11's lock, which all instances share and can deadlock."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock: Any = nullcontext()


class OnDemand:
    """Stands for a module, and imports it when one of its names is first used."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that inspect a module's globals must not load it
            raise AttributeError(name)
        return getattr(self._loaded, name)

    @cached_property
    def _loaded(self) -> Any:
        return importlib.import_module(self._module)


if TYPE_CHECKING:
    import cvxpy as cp
else:
    cp = OnDemand("cvxpy")


def require(module: str, extra: str) -> Any:
    """Import an optional module, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f"In the folder that holds the margins source, run: pip install '.[{extra}]'"
        ) from error
