"""CSV and its relatives, as people and spreadsheets save them. Their cells declare no type."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace

from margins._base.errors import InputError
from margins._tables.cells import COMMA, POINT, UNKNOWN_MARK, decimal_mark, is_gap, is_number
from margins._tables.files.grid import Records, table_of_grid
from margins._tables.files.layout import checked_separator, layout, quoting
from margins._tables.files.options import Options
from margins._tables.table import Column, Kind, Table

_HEAD = 200  # lines from which the layout is worked out
_SAMPLE = 50  # different cells that show whether a column holds numbers
_LONGEST_VALUE = 2**24
_ENCLOSED = re.compile(r'"(?:[^"]|"")*"')


def read(lines: list[str], path: str, options: Options) -> Table:
    """The table in these lines, whose columns are all untyped."""
    csv.field_size_limit(_LONGEST_VALUE)
    given = None if options.separator is None else checked_separator(options.separator)
    try:
        separator, start = layout(lines[:_HEAD], options.words, given, path)
        quotes = quoting(lines[start:], separator)
        rows: Records = {
            number: next(csv.reader([line], delimiter=separator), [])
            for number, line in enumerate(lines[:start], 1)
        }
        rows |= _rows(lines, start, separator, quotes, path)
    except csv.Error as error:
        raise InputError(
            f"{path} is not a table ({error}). Put quotes around a value that holds the separator, "
            "or name that with --separator."
        ) from None

    def column(cells: Sequence[str]) -> Column:
        raw = Column.of_cells(cells, Kind.UNTYPED)
        plain = [cell.strip() for cell in raw.values]
        plain = list(map(_unquoted, plain)) if quotes == csv.QUOTE_NONE else plain
        return Column.of_codes(plain, raw.distinct[1], Kind.UNTYPED)

    table = table_of_grid(rows, start + 1, path, options, column)
    marks = _decimal_marks(table, separator, options)
    columns = (replace(c, decimal=mark) for c, mark in zip(table.content, marks, strict=True))
    return replace(table, content=tuple(columns))


def _rows(lines: list[str], start: int, separator: str, quotes: int, path: str) -> Records:
    """The cells of each record, by the number of its first line."""
    last = lines[-1].rstrip("\n") + "\n"
    # An empty line more, which only a quote that is never closed takes in.
    source = [*lines[start:-1], last, "\n"]
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, quoting=quotes)  # type: ignore[arg-type]
    rows, spans, number = Records(), dict[int, int](), start + 1
    for row in reader:
        end = start + reader.line_num
        rows[number] = row if len(row) > 1 or (row and lines[number - 1].strip()) else []
        spans |= {number: end} if end > number else {}
        number = end + 1
    if len(lines) + 1 in spans.values():
        raise InputError(f"{path}, line {max(spans)} opens a quote that is never closed. Close it.")
    if spans and all(_are_rows(lines[a - 1 : b], rows[a], separator) for a, b in spans.items()):
        line = min(spans)
        raise InputError(
            f"in {path}, a quote makes one value of lines {line} to {spans[line]}, though each "
            "looks like a row. Close the quote on its own line, or write a quote in a value twice."
        )
    return rows


def _are_rows(lines: list[str], record: Sequence[str], separator: str) -> bool:
    """Whether each line has the record's fields, with numbers where that has them."""
    numeric = [j for j, cell in enumerate(record) if is_number(cell.strip())]
    return len(record) > 1 and all(
        len(cells) == len(record) and all(is_number(cells[j].strip()) for j in numeric)
        for cells in (line.split(separator) for line in lines)
    )


def _unquoted(cell: str) -> str:
    """Among quotes that are text, those around a whole value still only enclose it."""
    return cell[1:-1].replace('""', '"').strip() if _ENCLOSED.fullmatch(cell) else cell


def _decimal_marks(table: Table, separator: str, options: Options) -> list[str]:
    """Each column's mark: the one that its own numbers show, or else that of the file."""
    if options.decimal is not None:
        return [options.decimal] * table.shape[1]
    cells = [[c for c in column.values if not is_gap(c)] for column in table.content]
    numeric = [c if 2 * sum(map(is_number, c[:_SAMPLE])) >= len(c[:_SAMPLE]) else [] for c in cells]
    own = list(map(decimal_mark, numeric))
    usual = POINT if POINT in own or separator == COMMA else COMMA if COMMA in own else UNKNOWN_MARK
    if options.decimal_comma and POINT not in own:  # saved as the training file was
        has_commas = any(COMMA in text for texts in numeric for text in texts)
        usual = COMMA if has_commas or separator == ";" else usual

    def has_three_decimals(texts: list[str]) -> bool:
        """As "%.3f" writes. Semicolons come from the countries where a point marks thousands."""
        return separator != ";" and all(POINT in text for text in texts)

    return [
        mark or usual or (POINT if has_three_decimals(texts) else UNKNOWN_MARK)
        for mark, texts in zip(own, numeric, strict=True)
    ]
