"""From the rows of cells in a CSV file or a sheet to named columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._tables.cells import is_number
from margins._tables.files.headers import is_header
from margins._tables.files.layout import is_remark
from margins._tables.files.options import Options
from margins._tables.names import numbered_names
from margins._tables.table import Column, Table

Records = dict[int, Sequence[Any]]
"""The cells of each line, by its number. An empty cell is "", and an empty line has no cells."""


def texts(row: Sequence[Any]) -> list[str]:
    return [str(cell).strip() for cell in row]


def table_of_grid(
    rows: Records, start: int, path: str, options: Options, column: Callable[[Any], Column]
) -> Table:
    """The table that starts at the line `start`, or without a header perhaps above it."""
    first, width = texts(rows[start]), len(rows[start])
    again = [n for n, row in rows.items() if n > start and _equal(row, first)]
    remarks = {n for n, row in rows.items() if _starts(row, "#") and is_remark(texts(row), width)}
    lines = [n for n, row in rows.items() if n > start and n not in remarks and (row or width == 1)]
    names, notes = None, []
    if _has_header(rows, start, lines, path, options):
        lines, names = sorted(set(lines) - set(again)), first
        notes += [f"Passed over line {n} of {path}, which repeats the header." for n in again[:1]]
    else:  # what looked like a title may be a row with many gaps
        above = [n for n, row in rows.items() if n < start and len(row) == width > 1]
        lines = [*(n for n in above if n not in remarks), start, *lines]
    while lines and not rows[lines[-1]]:
        lines.pop()
    footnotes = list[int]()
    while len(lines) > 1 and _is_footnote(*(rows[lines[k]] or [""] for k in (-1, -2, 0))):
        footnotes.insert(0, lines.pop())
        while len(lines) > 1 and not any(texts(rows[lines[-1]])):
            lines.pop()
    notes += [f"Left out the text below the table, from line {n} of {path}." for n in footnotes[:1]]
    cells = list(zip_longest(*(rows[n] or [""] for n in lines), fillvalue=""))
    cells += [("",) * len(lines)] * (width - len(cells))
    kept = _named(names, cells, rows, lines, path)
    _require_even(rows, lines, max(kept, default=0) + 1, path)
    below = range(lines[0] if lines else 0, max([*lines, *footnotes], default=0) + 1)
    spanned = {n for n in below if n not in rows}  # by a value that runs over several lines
    skipped = tuple(sorted(set(below) - set(lines) - spanned))
    columns = tuple(column(cells[j]) for j in kept)
    return Table(columns, tuple(kept.values()), path, np.array(lines), skipped, tuple(notes))


def _starts(row: Sequence[Any], mark: str) -> bool:
    return bool(row) and isinstance(row[0], str) and row[0].startswith(mark)


def _equal(row: Sequence[Any], header: list[str]) -> bool:
    return bool(row) and str(row[0]).strip() == header[0] and texts(row) == header


def _is_footnote(row: Sequence[Any], above: Sequence[Any], usual: Sequence[Any]) -> bool:
    """Whether a last line is one text, which is short, stands apart or is among other types."""
    if not (len(usual) > 1 and _is_words(row[0]) and not any(texts(row[1:]))):
        return False
    among_others = usual[0] != "" and not _is_words(usual[0]) and " " in row[0].strip()
    return len(row) == 1 or not any(texts(above)) or among_others


def _is_words(cell: Any) -> bool:
    return isinstance(cell, str) and any(map(str.isalpha, cell)) and not is_number(cell.strip())


def _has_header(rows: Records, start: int, lines: list[int], path: str, options: Options) -> bool:
    if options.header is not None:
        return options.header
    first = texts(rows[start])
    pairs = zip(rows[start], rows[lines[0]] if lines else rows[start], strict=False)
    if any(not isinstance(a, str | int | float) and type(a) is type(b) for a, b in pairs):
        return False  # a date above dates, in a sheet
    filled = [rows[n] for n in lines if any(cell != "" for cell in rows[n])]
    others = [row for row in filled if not _equal(row, first)]
    below = [texts(cells) for cells in zip_longest(*others, fillvalue="")]
    below = [*below, *[[]] * len(first)][: len(first)]
    if (found := is_header(first, below, len(others) < len(filled), options)) is None:
        raise InputError(
            f"line {start} of {path} could be the names of the columns or a row of data. Say "
            "which, with --header or --no-header."
        )
    return found


def _named(
    header: list[str] | None, cells: list[Any], rows: Records, lines: list[int], path: str
) -> dict[int, str]:
    """The name of each column to keep, by its position. Empty columns with no name are none."""
    filled = [any(str(cell).strip() for cell in column) for column in cells]
    width = len(header or rows[lines[0]])
    if any(filled[width:]):
        line = next(n for n in lines if any(texts(rows[n][width:])))
        raise InputError(
            f"line {line} of {path} has {len(rows[line])} fields, but its first row has {width}. "
            "Put quotes around a value that holds the separator, or name that with --separator. If "
            "the first column holds row names, start the header with a separator."
        )
    if header is None:
        return dict(enumerate(numbered_names(max(np.flatnonzero(filled).tolist(), default=0) + 1)))
    if header[0] and not header[-1] and filled[width - 1]:
        raise InputError(
            f"{path} has values under a last column with no name. Name it, or if the first column "
            "holds row names, start the header with a separator."
        )
    names = {j: " ".join(name.split()) or f"Unnamed: {j}" for j, name in enumerate(header)}
    names = {j: name for j, name in names.items() if header[j] or filled[j]}
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Rename one of them.")
    return names


def _require_even(rows: Records, lines: list[int], width: int, path: str) -> None:
    """A short line does not show which of its values is missing."""
    counts = {n: min(len(rows[n]), width) for n in lines if any(cell != "" for cell in rows[n])}
    most = max(counts.values(), default=0)
    if short := [n for n, count in counts.items() if count < most]:
        raise InputError(
            f"in {path}, line{'s' * (len(short) > 1)} {listed(short)} "
            f"{'have' if len(short) > 1 else 'has'} fewer than the {most} fields of the others. "
            "Give a missing value its own empty field."
        )
