"""Whether a table's first row names its columns, or is data."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from margins._tables.cells import is_gap, is_number
from margins._tables.files.options import Options
from margins._tables.names import key, numbered_names

_SAMPLE = 200  # rows that show whether a column holds numbers
_PROSE_WORDS = 4  # the usual cell of a column of sentences has at least this many

Cells = Sequence[str]


def is_header(first: Cells, below: Sequence[Cells], repeats: bool, options: Options) -> bool | None:
    """Whether `first` is a header, or None where it may be either.

    `below` holds the columns under it, less any copies of it. `repeats` says that there are some.
    """
    known = options.keys
    words = [k for k, cell in enumerate(first) if not is_gap(cell) and not is_number(cell)]
    if any(key(first[k]) in known for k in words):
        return True
    if any(first[k] in options.values for k in words):
        return False
    fresh = [k for k in words if first[k] not in below[k]]
    over_numbers = sum(np.mean([*map(is_number, below[k][:_SAMPLE]), 0]) >= 0.5 for k in words)
    if over_numbers:
        more = over_numbers > sum(map(is_number, first))  # or it may be a row with a faulty cell
        return True if more and (over_numbers > 1 or fresh == words) else None
    if any(map(is_number, first)):
        return _is_header_of_numbers(first, below, options)
    if options.for_model and known and all(map(str.isdecimal, known)):  # training had none either
        return False
    sentence = any(_is_prose(below[k][:_SAMPLE]) and _is_prose([first[k]]) for k in words)
    if words and fresh == words and not sentence:
        return None if repeats else True
    return False if all(_fits(first[k], below[k][:_SAMPLE]) for k in fresh) else None


def _is_header_of_numbers(first: Cells, below: Sequence[Cells], options: Options) -> bool | None:
    """The same for a row with numbers, such as years. One known name alone may be a value."""
    known = options.keys
    named = len(known & set(map(key, first))) >= max(len(known) - 1, 1)
    if named and not known <= set(numbered_names(len(first) + len(known))):
        return True
    numbers = first if is_number(first[-1]) else first[:-1]
    if len(first) < 3 or first[-1] in below[-1] or not all(map(str.isdecimal, numbers)):
        return False
    if list(numbers) == list(map(str, range(len(numbers)))):  # as pandas names columns
        fractions = any(
            "." in cell for column in below[: len(numbers)] for cell in column[:_SAMPLE]
        )
        return True if fractions else None if below[0] else False
    rising = all(int(a) < int(b) for a, b in pairwise(numbers))
    return None if rising and len(first) > len(numbers) > 2 and below[0] else False


def _is_prose(cells: Cells) -> bool:
    return bool(cells and np.median([len(cell.split()) for cell in cells]) >= _PROSE_WORDS)


def _fits(cell: str, column: Cells) -> bool:
    """Whether a value that no other row has is usual here, as among ids or sentences."""
    if _is_prose(column):
        return len(cell.split()) > 1
    return len(set(column)) > len(column) / 2
