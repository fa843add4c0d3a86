"""Tables in CSV files, as people and spreadsheets save them. pandas does the parsing."""

import csv
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from margins._base.errors import InputError, warn
from margins._base.files import FilePath, name_of
from margins._base.lazy import require
from margins._base.tables import listed
from margins._io import text
from margins._io.cells import is_number, key, typed
from margins._io.headers import is_header, positions

_SEPARATORS = ",;\t| "
_HEAD = 200  # lines from which the layout is worked out
_LONGEST_HEAD_LINE = 2**24


def read_table(
    path: FilePath,
    known: Collection[str] = (),
    labels: str | None = None,
    header: bool | None = None,
    dropped: Collection[str] = (),
) -> Any:
    """A data frame of numbers and text, indexed by line number, with NaN for a missing value.

    `known` are names that the header may have. A file with no header gets the names 1, 2, …. The
    column `labels`, or the last one if that is "", keeps text such as 007, and "none". `header`
    says whether there is one, in place of a guess.
    """
    pandas, name = require("pandas", "tables"), name_of(path)
    with text.opened(path) as stream:
        head = [stream.readline(_LONGEST_HEAD_LINE) for _ in range(_HEAD)]
    try:
        separator, start, width = _layout(head, {key(column) for column in known}, name)
        with text.opened(path) as stream:
            cells = pandas.read_csv(
                stream,
                sep=separator,
                skiprows=start,
                names=range(width),
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except (csv.Error, pandas.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip().rstrip(".")
        raise InputError(
            f"{name} is not a table ({cause}). Give each row the header's columns, and put quotes "
            "around a value that holds the separator."
        ) from None
    cells.index += start + 1
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    filled = (cells != "").sum(axis=1)
    cells = cells[(filled > 0) & ~(cells[0].str.startswith("# ") & (filled <= width / 2))]
    if len(spanning := cells.index[cells.apply(lambda c: c.str.contains("\n")).any(axis=1)]):
        warn(
            f"{name} has a quoted value that runs over several lines, from line {spanning[0]}, "
            "which makes them one row. If that is not meant, close the quote."
        )
    if header is None:
        header = len(cells) > 0 and is_header(cells, {key(column) for column in known}, name)
    cells = _named(cells, name) if header and len(cells) else _numbered(cells)
    if not len(cells):
        raise InputError(f"{name} has no rows. Give a file with at least one.")
    cells = _without(cells, dropped, name)
    return typed(
        cells, name, separator, labels if labels is None else key(labels or cells.columns[-1])
    )


def _layout(lines: list[str], known: set[str], name: str) -> tuple[str, int, int]:
    """The separator, the lines above the table, and the most fields in a line."""
    best: tuple[Any, ...] = ()
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, starts = [], [0]
        for row in reader:
            rows.append([cell.strip() for cell in row])
            starts.append(reader.line_num)
        if not (counts := Counter(len(row) for row in rows if any(row))):
            continue
        width, lines_with_it = max(counts.items(), key=lambda item: (item[1], item[0]))
        header = [k for k, row in enumerate(rows) if len(row) > 1 and known & set(map(key, row))]
        # Decimal commas and spaces in text split lines too, but seldom evenly, and not the header.
        evenness = lines_with_it / counts.total() * (0.7 if separator == " " else 1.0)
        score = (bool(header), width > 1 and evenness, _SEPARATORS.index(separator) % 4)
        if not best or score > best[0]:
            best = score, separator, rows, starts, width, header
    if not best:
        raise InputError(f"{name} has no rows. Give a file with at least one.")
    _, separator, rows, starts, width, header = best
    if width == 1:
        separator = "\t"
    filled = [sum(map(bool, row)) for row in rows]
    usual = np.median([count for count in filled if count])

    def is_title(k: int) -> bool:
        words = not any(map(is_number, rows[k]))
        if filled[k] and rows[k][0].startswith("# "):
            return bool(len(rows[k]) != width or filled[k] <= width / 2)
        return not filled[k] or bool(words and filled[k] <= usual / 2)

    first = next((k for k in range(len(rows)) if not is_title(k)), 0)
    first = next((k for k in header if k >= first and len(rows[k]) >= width - 1), first)
    # R writes one name fewer than there are columns; any other longer line is a fault.
    if len(rows[first]) < width - 1:
        raise InputError(
            f"{name}, line {starts[first] + 1} has {len(rows[first])} fields, but most lines have "
            f"{width}. Remove it if it is a title, or give every column a name."
        )
    return separator, starts[first], max(width, len(rows[first]))


def _without(cells: Any, dropped: Collection[str], name: str) -> Any:
    titles = {key(title): title for title in cells}
    if not set(map(key, dropped)) < titles.keys():
        raise InputError(
            f"{name} has the columns {listed(list(map(repr, cells)), 30)}. Drop only some of those."
        )
    return cells.drop(columns=[titles[key(column)] for column in dropped])


def _numbered(cells: Any) -> Any:
    cells = cells.loc[:, (cells != "").any()[::-1].cummax()[::-1]]
    return cells.set_axis(positions(cells.shape[1]), axis=1)


def _named(cells: Any, name: str) -> Any:
    """The rows under their header. Columns with no name are a saved index, or empty."""
    header, rows = [" ".join(cell.split()) for cell in cells.iloc[0]], cells.iloc[1:]
    if (again := (rows == cells.iloc[0]).all(axis=1)).any():
        warn(f"{name} repeats its header, which was passed over, at line {rows.index[again][0]}.")
        rows = rows[~again]
    if not header[-1] and header[0] and (rows[len(header) - 1] != "").any():
        raise InputError(
            f"{name} has values under a last column with no name. Name it, or if the first column "
            "holds row names, start the header with a separator."
        )
    if unnamed := [k + 1 for k, title in enumerate(header) if not title and (rows[k] != "").any()]:
        warn(f"{name} has no name for column {listed(unnamed)}, which was left out.")
    kept = [k for k, title in enumerate(header) if title]
    if twice := [title for title, n in Counter(key(header[k]) for k in kept).items() if n > 1]:
        raise InputError(f"{name} has two columns named {twice[0]!r}. Rename one of them.")
    return rows[kept].set_axis([header[k] for k in kept], axis=1)
