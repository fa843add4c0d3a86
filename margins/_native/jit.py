"""How loops are compiled. Importing this loads numba, so it is imported on first need."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import lower_builtin, type_callable

from margins._native import waiting
from margins._native.cache import CheckedCache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    # Sums may be reordered, which lets them vectorise. Infinite bounds keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "nnan", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _Compilations(event.Listener):  # type: ignore[misc]
    """Hears of each function that numba compiles, under its lock, and attends to ours."""

    _pauser: Any = None

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"].py_func
        if str(function.__module__).startswith("margins."):
            waiting.before_compiling(function.__module__)
            if gc.isenabled():  # the collector would take a tenth of the time
                self._pauser = function
                gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"].py_func is self._pauser:
            self._pauser = None
            gc.enable()


event.register("numba:compile", _Compilations())


def compiled(function: F) -> F:
    """Compile on first call, release the GIL, and keep the machine code on disk if we may.

    The function must return no array: Ctrl-C during the conversion becomes a `SystemError`.
    """
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable, or the source is not at hand
        dispatcher._cache = CheckedCache(function)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """A part of compiled loops. It compiles sooner, and Python calls its plain version."""
    return cast(F, numba.extending.register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """A helper that takes arrays and runs for each row. A call would count references to them."""
    return cast(F, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))


def float64_helper(function: F) -> F:
    """A helper that is not even compiled, and does nothing, unless its first array is float64."""

    def version(*kinds: Any) -> Any:
        return function if kinds[0].dtype == numba.float64 else lambda *kinds: None

    numba.extending.overload(function, jit_options=_OPTIONS, strict=False)(version)
    return function


def larger(a: Any, b: Any) -> Any:
    """The maximum of two floats of one type. A loop that takes it with `max` does not vectorise."""
    return max(a, b)


type_callable(larger)(lambda _: lambda a, b: a if a == b else None)


@lower_builtin(larger, numba.types.Float, numba.types.Float)
def _emit_larger(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    real = values[0].type
    kind = ir.FunctionType(real, [real, real])
    maximum = builder.module.declare_intrinsic("llvm.maxnum", [real], kind)
    return builder.call(maximum, values, fastmath=("nnan", "nsz"))
