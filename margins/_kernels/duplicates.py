"""Which rows are duplicates of one another."""

import numpy as np

from margins._base.arrays import Indices, Matrix, frozen
from margins._native.fallback import call_or_interpret
from margins._native.records import Terms


def first_equal_row(X: Matrix, terms: Terms | None = None) -> Indices:
    """For each row, the place of the first one that is identical. No match is ever wrong.

    With a form's `terms`, the same for its variables, which must also agree in p and their group.
    """
    from margins._native.duplicates import fill_firsts
    from margins._native.rows import arrays

    if terms is None:
        n = X.shape[0]
        rows, *alike = map(frozen, (np.arange(n), np.zeros(n), np.zeros(n, np.intp)))
    else:
        n, rows, alike = len(terms.p), terms.rows, [terms.p, terms.slot]
    direction = np.random.default_rng(0).random(X.shape[1]) + 0.5
    table, first = np.zeros(2 << n.bit_length(), np.int32), np.empty(n, np.intp)
    call_or_interpret(n, fill_firsts, arrays(X), rows, tuple(alike), direction, table, first)
    return first
