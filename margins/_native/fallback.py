"""When to fall back on NumPy rather than wait for the compiler. Importing this does not load numba.

Compiling takes seconds, once on each machine, and a small fit takes milliseconds. So small work
runs in NumPy while its loops are not in the cache. Once that has taken about as long as the
compiler would, the process is one that gains from compiled code, and it compiles.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SMALL = 1000
"""Up to this many rows or variables, NumPy solves a problem much sooner than the compiler could."""

allowance = 2.5
"""The seconds that NumPy may still stand in for compiled loops in this process."""

_at_hand: set[tuple[Any, ...]] = set()


def avoids_compiler(size: int, loop: Any = None, *first: Any) -> bool:
    """Whether work on so many variables should run in NumPy, as its loop is not compiled yet.

    The loop is by default the one that solves small kernel problems whole. If it has a version for
    dense rows and one for sparse rows, give the first argument that it would get.
    """
    if size > SMALL or allowance <= 0 or (key := (loop, *map(type, first))) in _at_hand:
        return False
    from margins._native.jit import is_compiled

    if loop is None:
        from margins._native.small_forms import solve_pairs as loop
    if found := is_compiled(loop, *first):
        _at_hand.add(key)
    return not found


@contextmanager
def standing_in() -> Iterator[None]:
    """Charge the time in this block to the allowance. A block inside another counts once."""
    global allowance
    before, started = allowance, time.thread_time()
    try:
        yield
    finally:
        allowance = min(allowance, before - (time.thread_time() - started))


def call_or_interpret(size: int, loop: Any, *arguments: Any) -> Any:
    """`loop(*arguments)`, which the interpreter runs where that avoids the compiler."""
    if not avoids_compiler(size, loop, arguments[0]):
        return loop(*arguments)
    with standing_in():
        return loop.py_func(*arguments)
