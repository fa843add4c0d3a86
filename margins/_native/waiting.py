"""When to wait for the compiler. Importing this does not load numba.

Compiling takes seconds, once on each machine, and a small fit takes milliseconds. So work that has
a stand-in in NumPy uses it while its loops are not in the cache. Once stand-ins have taken about as
long as the compiler would, the process is one that gains from compiled code, and it compiles.
"""

import functools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")

SMALL = 1000
"""Up to this many rows or variables, NumPy solves a problem much sooner than the compiler could."""

allowance = 2.5
"""The seconds that stand-ins may still take in this process."""

_refusing: ContextVar[bool] = ContextVar("refusing", default=False)
_compiled: ContextVar[set[str] | None] = ContextVar("compiled", default=None)


def avoids_compiler(size: int, loop: str = "whole.solve_pairs") -> bool:
    """Whether work on so many variables should run in NumPy, as its loop is not compiled yet."""
    return size <= SMALL and allowance > 0 and not _is_compiled(loop)


def _is_compiled(loop: str) -> bool:
    module, name = loop.split(".")
    dispatcher = getattr(import_module(f"margins._native.{module}"), name)
    return bool(dispatcher.overloads) or import_module("margins._native.cache").holds(dispatcher)


@contextmanager
def standing_in() -> Iterator[None]:
    """Charge the time in this block to the allowance. A block inside another counts once."""
    global allowance
    before, started = allowance, time.thread_time()
    try:
        yield
    finally:
        allowance = min(allowance, before - (time.thread_time() - started))


class _NotCompiledError(Exception):
    """Leaves work that would have had to wait."""


def either(fast: Callable[[], T], stand_in: Callable[[], T], *, when: bool) -> T:
    """`fast()`, which calls compiled loops. If `when` holds and one is missing, `stand_in()`."""
    global allowance
    token = _refusing.set(_refusing.get() or (when and allowance > 0))
    try:
        with suppress(_NotCompiledError):
            return fast()
    finally:
        _refusing.reset(token)
    started = time.thread_time()
    try:
        return stand_in()
    finally:
        allowance -= time.thread_time() - started


def called(loop: Any, *arguments: Any, small: bool) -> Any:
    """`loop(*arguments)`, where the interpreter stands in on a small problem."""
    return either(lambda: loop(*arguments), lambda: loop.py_func(*arguments), when=small)


@contextmanager
def one_solve() -> Iterator[None]:
    """The block that `is_first_solve` speaks of. One inside another is part of it."""
    token = _compiled.set(set() if _compiled.get() is None else _compiled.get())
    try:
        yield
    finally:
        _compiled.reset(token)


def is_first_solve() -> bool:
    """Whether this solve had to compile the survey, which every large route begins with.

    Such a solve leaves the loops that have a stand-in to the next, so that neither waits for all.
    """
    return "margins._native.survey" in (_compiled.get() or ())


def before_compiling(module: str) -> None:
    """Say why nothing happens, or leave for a stand-in."""
    if _refusing.get():
        raise _NotCompiledError
    if (compiled := _compiled.get()) is not None:
        compiled.add(module)
    _announce()


@functools.cache
def _announce() -> None:
    logging.getLogger("margins").warning(
        "margins is compiling its loops for this machine, which takes some seconds. Each is "
        "compiled once, when a fit first needs it, and kept on disk."
    )
