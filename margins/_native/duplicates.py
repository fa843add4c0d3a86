"""Finding identical rows with a hash table. X is given as `rows.arrays(X)`."""

from typing import Any

import numpy as np

from margins._native.jit import compiled, scratch
from margins._native.rows import row_dot, rows_equal

_PROBES = 32  # a longer search would be quadratic where rounding makes many keys equal


@compiled
def fill_firsts(X: Any, rows: Any, alike: Any, direction: Any, table: Any, first: Any) -> None:
    """Rows are matched by their projection on a random direction, and then compared.

    They must also agree in the two arrays of `alike`. The table's length is a power of 2, and it
    starts at 0. It holds places, counted from 1.
    """
    keys, (values, kinds), last = scratch(len(rows)), alike, len(table) - 1
    for i in range(len(rows)):
        keys[i] = row_dot(X, np.uintp(rows[i]), direction) + values[i] + 0.3 * kinds[i] + 0.1
    halves = keys.view(np.uint32)
    for i in range(len(rows)):
        mixed = (int(halves[2 * i]) * 1_000_003 + int(halves[2 * i + 1])) & 0x7FFFFFFF
        first[i], slot = i, mixed * 2_654_435_761 >> 24
        for probe in range(_PROBES):
            j = table[(slot + probe) & last] - 1
            if j < 0:
                table[(slot + probe) & last] = i + 1
                break
            same = keys[j] == keys[i] and values[j] == values[i] and kinds[j] == kinds[i]
            if same and rows_equal(X, np.uintp(rows[i]), np.uintp(rows[j])):
                first[i] = j
                break
