"""The arrays that compiled loops allocate, which no reference count looks after."""

import tracemalloc

import numpy as np
import pytest

from margins._native.jit import compiled, helper, scratch


@helper
def _last_of_zeros(n):
    return scratch(n, np.intp)[n - 1]


@compiled
def _total(rows, columns):
    total = 0.0
    for turn in range(100):
        block = scratch((rows, columns))
        block[rows - 1, turn] += 1
        total += block[rows - 1][turn] + block[rows - 1, 0] + _last_of_zeros(columns)
        if turn == 49:
            return total
    return -1.0


def test_each_array_starts_as_zeros_and_is_freed_at_its_next_turn_or_at_any_return():
    assert _total(3, 100) == 51
    tracemalloc.start()
    try:
        _total(2, 10**5)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < 10**4
    assert peak == pytest.approx(8 * 3 * 10**5, rel=0.01)


def test_an_array_that_does_not_fit_is_a_memory_error():
    with pytest.raises(MemoryError):
        _total(2**30, 2**30)
