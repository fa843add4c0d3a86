"""A sheet of an Excel workbook, whose cells have types of their own. openpyxl reads it."""

import os
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from margins._base.errors import InputError, MarginsError
from margins._base.files import reading
from margins._base.formatting import listed
from margins._base.lazy import require
from margins._tables.files.grid import Records, table_of_grid, texts
from margins._tables.files.layout import first_row
from margins._tables.files.options import Options
from margins._tables.names import position_of
from margins._tables.table import Column, Table

MOST_CELLS = 50_000_000
"""The limit on the rectangle around a sheet's values."""

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
_HEAD = 200  # rows among which the header is looked for
_OLD_FORMAT = b"\xd0\xcf\x11\xe0"  # that of .xls, and of a workbook with a password


def is_workbook(path: str) -> bool:
    """Whether the file is a workbook, by name or content. A file named .xls may well be CSV."""
    if not os.path.isfile(path) or path.lower().endswith(_SUFFIXES):
        return os.path.isfile(path)
    with reading(path), open(path, "rb") as stream:
        start = stream.read(4)
        if start != b"PK\x03\x04" or not zipfile.is_zipfile(stream):
            return start == _OLD_FORMAT
        return "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()


def read(path: str, options: Options) -> Table:
    """The table on the sheet that is named, or on the only one that has any values."""
    rows = _values(path, options.sheet)
    left = min(next(j for j, cell in enumerate(row) if cell != "") for row in rows.values())
    width = max(map(len, rows.values())) - left
    if width * (max(rows) - min(rows) + 1) > MOST_CELLS:
        raise InputError(
            f"the values in {path} spread over more than {MOST_CELLS:,} cells. Clear any that lie "
            "outside the table, or save it as Parquet."
        )
    lines = range(min(rows), max(rows) + 1)
    grid: Records = {n: [*rows.get(n, ())[left:], *[""] * width][:width] for n in lines}
    start = lines[first_row([texts(grid[n]) for n in lines[:_HEAD]], width, options.words)]
    return replace(table_of_grid(grid, start, path, options, _column), unit="row")


def _column(cells: Sequence[Any]) -> Column:
    return Column.of_cells([None if cell in ("", "#N/A") else cell for cell in cells])


def _values(path: str, sheet: str | None) -> Records:
    openpyxl = require("openpyxl", "tables")
    with reading(path), open(path, "rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            values, formulas = (
                openpyxl.load_workbook(stream, read_only=True, data_only=computed)
                for computed in (True, False)
            )
            name = _chosen(values, sheet, path)
            rows = dict(_rows_of(values[name]))
            _require_computed(formulas[name], rows, path)
        except MarginsError:
            raise
        except Exception as error:  # a damaged workbook raises errors of any kind
            raise InputError(
                f"{path} cannot be read as an Excel workbook ({error}). Save it again as .xlsx, "
                "with no password, or as CSV."
            ) from None
    if not rows:
        raise InputError(f"the sheet {name!r} of {path} is empty. Name another with --sheet.")
    return rows


def _chosen(book: Any, name: str | None, path: str) -> str:
    titles: list[str] = [sheet.title for sheet in book.worksheets]
    if name is None:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        used = [sheet.title for sheet in shown if next(_rows_of(sheet), None)] or titles[:1]
        if len(used) == 1:
            return str(used[0])
        cause = f"{path} has several sheets"
    elif (position := position_of(name, titles)) is not None:
        return titles[position]
    else:
        used, cause = titles, f"{path} has no sheet {name!r}"
    raise InputError(f"{cause}. Name one of {listed(list(map(repr, used)), 30)} with --sheet.")


def _rows_of(sheet: Any) -> Any:
    """The number and the cells of each row that has a value."""
    sheet.reset_dimensions()  # writers often declare them wrongly
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if cell is None else cell for cell in row]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            yield number, cells


def _require_computed(formulas: Any, rows: Records, path: str) -> None:
    """A program that writes a formula leaves its value to the spreadsheet that next opens it."""
    computed, first = False, None
    for number, cells in _rows_of(formulas):
        values = rows.get(number, ())
        for j, cell in enumerate(cells):
            if isinstance(cell, str) and cell.startswith("="):
                value = values[j] if j < len(values) else ""
                computed, first = (
                    computed or value not in ("", cell),
                    first or (value == "" and number),
                )
        if computed:
            return
    if first:
        raise InputError(
            f"row {first} of {path} has a formula whose value was never computed. Open the "
            "workbook in a spreadsheet and save it, or write the values."
        )
