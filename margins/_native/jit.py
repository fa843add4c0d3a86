"""How loops are compiled. Importing this loads numba, so it is imported on first need.

All use of numba's private parts is here, which is why `pyproject.toml` bounds its version. They
halve the wait for the compiler, as our loops need much less than numba does by default:

- A helper is only translated to LLVM's IR. It is optimised once, as part of the loop that calls it.
- No references are counted. Python keeps the arguments alive, and `scratch` frees its own arrays.
- The passes for closures, `with` blocks, array expressions and lifetimes are left out.

So compiled code allocates only by `scratch`, and has no arithmetic on whole arrays.
"""

import functools
import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, compiler, typed_passes, untyped_passes
from numba.core.caching import FunctionCache
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.extending import lower_builtin, type_callable

from margins._native.cache import CacheFiles

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    # Sums may be reordered, which lets them vectorise. Infinite bounds keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "nnan", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
)


def compiled(function: F) -> F:
    """Compile on first call, release the GIL, and keep the machine code on disk if we may.

    The function must return no array.
    """
    dispatcher = numba.njit(nogil=True, pipeline_class=_LoopCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable, or the source is not at hand
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """A part of compiled loops. Python calls its plain version."""
    versions_of(function, inline=False)(lambda *_: function)
    return function


def inlined(function: F) -> F:
    """A helper that runs for each row, where a call would cost as much as its work."""
    versions_of(function)(lambda *_: function)
    return function


def versions_of(function: Callable[..., Any], inline: bool = True) -> Callable[[F], F]:
    """Decorates `choose`: where compiled code calls the function, it gets `choose(*types)`."""

    def register(choose: F) -> F:
        class Typing(templates.AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, kinds: Any, _: Any) -> Any:
                return _translated(choose, tuple(kinds), inline).signature

        @lower_builtin(function, types.VarArg(types.Any))
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            code = _translated(choose, signature.args, inline)
            context.add_linking_libs([code.library])
            return context.call_internal(builder, code.fndesc, signature, values)

        templates.infer_global(function, types.Function(Typing))
        return choose

    return register


@functools.cache
def _translated(choose: Callable[..., Any], kinds: tuple[Any, ...], inline: bool) -> Any:
    typing, target = cpu_target.typing_context, cpu_target.target_context
    flags = _flags(no_cpython_wrapper=True, forceinline=inline)
    flags.no_compile = True
    library = _HelperCode(target.codegen(), "helper")
    return _Compiler(typing, target, library, kinds, None, flags, {}).compile_extra(choose(*kinds))


def is_compiled(loop: Any, *first: Any) -> bool:
    """Whether the loop is in memory or on disk, for this first argument's type if one is given."""
    if numba.config.DISABLE_JIT:
        return True
    kinds = tuple(map(numba.typeof, first))
    if any(signature[: len(kinds)] == kinds for signature in loop.signatures):
        return True
    return isinstance(loop._cache, _Cache) and loop._cache._cache_file.holds(*kinds)


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = CacheFiles(Path(self.cache_path), function, dumps)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process a compilation, and no more
            super().save_overload(signature, code)


class _Flags(compiler.Flags):  # type: ignore[misc]
    """numba looks up the flags at every operation, and comparing them by value is slow."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def _flags(**options: Any) -> Any:
    return cpu_target.options.parse_as_flags(_Flags(), _OPTIONS | options)


_SHARED_FLAGS = _flags()  # numba compiles its own `min` and the like again for each set of flags


class _Passes(PassManager):  # type: ignore[misc]
    def run(self, state: Any) -> None:
        with ConfigStack().enter(_SHARED_FLAGS):
            super().run(state)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        usual = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes = _Passes("nopython")
        passes.passes = [step for step in usual.passes if step[0] not in _NEEDLESS_PASSES]
        passes.finalize()
        return [passes]


class _LoopCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _announce()
        self.state.library = _LoopCode(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # the collector would take a tenth of the time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


@functools.cache
def _announce() -> None:
    logging.getLogger("margins").warning(
        "margins is compiling its loops for this machine, which takes some seconds. Each is "
        "compiled once, when a fit first needs it, and kept on disk."
    )


class _LoopCode(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A loop with all its helpers, which LLVM optimises in one run."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            _free_scratch(function)
            if module.name == "wrapper" and function.blocks:  # it only unpacks the arguments
                function.attributes.update(("noinline", "optnone"))
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperCode(_LoopCode):
    """IR that gets no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def scratch(shape: Any, dtype: Any = np.float64) -> Any:
    """Zeros, which last until the function returns or comes to the same call again."""
    return np.zeros(shape, dtype)


@type_callable(scratch)
def _type_scratch(_: Any) -> Any:
    def array(shape: Any, dtype: Any = None) -> Any:
        element = types.float64 if dtype is None else dtype.dtype
        return types.Array(element, getattr(shape, "count", 1), "C")

    return array


@lower_builtin(scratch, types.VarArg(types.Any))
def _emit_scratch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, pointer, size = signature.return_type, cgutils.voidptr_t, cgutils.intp_t
    shape = values[:1] if kind.ndim == 1 else cgutils.unpack_tuple(builder, values[0])
    item, count = size(kind.dtype.bitwidth // 8), functools.reduce(builder.mul, shape)
    strides = [functools.reduce(builder.mul, shape[k + 1 :], item) for k in range(kind.ndim)]
    slot = cgutils.alloca_once(builder, pointer)  # starts as null
    vars(builder.function).setdefault("scratch_slots", []).append(slot)
    _call(builder, "PyMem_RawFree", ir.VoidType(), builder.load(slot))
    builder.store(memory := _call(builder, "PyMem_RawCalloc", pointer, count, item), slot)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
        context.call_conv.return_user_exc(builder, MemoryError)
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(memory, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None
    )
    return array._getvalue()


def _free_scratch(function: Any) -> None:
    """Free each of its `scratch` arrays at every exit of the function."""
    for block in function.blocks:
        if block.terminator.opname == "ret":
            (builder := ir.IRBuilder()).position_before(block.terminator)
            for slot in getattr(function, "scratch_slots", ()):
                _call(builder, "PyMem_RawFree", ir.VoidType(), builder.load(slot))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    if result == cgutils.voidptr_t:
        function.return_value.add_attribute("noalias")
    return builder.call(function, values)


def larger(a: Any, b: Any) -> Any:
    """The maximum of two floats of one type. A loop that takes it with `max` does not vectorise."""
    return max(a, b)


type_callable(larger)(lambda _: lambda a, b: a if a == b else None)


@lower_builtin(larger, types.Float, types.Float)
def _emit_larger(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    real = values[0].type
    kind = ir.FunctionType(real, [real, real])
    maximum = builder.module.declare_intrinsic("llvm.maxnum", [real], kind)
    return builder.call(maximum, values, fastmath=("nnan", "nsz"))
