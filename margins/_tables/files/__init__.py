"""Tables in files: CSV, Excel, ARFF and Parquet."""

import re

from margins._base import text
from margins._base.errors import InputError
from margins._tables.files import arff, delimited, excel, parquet
from margins._tables.files.options import Options
from margins._tables.table import Table

_TABLE_NAME = re.compile(r"\.(csv|tsv|arff)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_JSON = re.compile(r'\s*\[?\s*\{\s*"')
_FENCE = re.compile(r"```\w*\s*")
_LONGEST_LINE = 2**24


def is_named_as_table(path: str) -> bool:
    """Whether the file's name, or its first bytes, rule out LIBSVM's format."""
    return bool(_TABLE_NAME.search(path) or parquet.is_parquet(path) or excel.is_workbook(path))


def read_table(path: str, options: Options) -> Table:
    """All the rows of a file of any kind, or of a folder or a pattern of Parquet files."""
    if options.sheet is not None and not excel.is_workbook(path):
        raise InputError(f"{path} is no Excel workbook, so it has no sheets. Leave out --sheet.")
    if parquet.is_parquet(path):
        return parquet.joined([part() for part in parquet.partitions(path, options)], path)
    if excel.is_workbook(path):
        table = excel.read(path, options)
    elif arff.is_arff(lines := _lines(path, options.encoding)):
        table = arff.read(lines, path)
    elif _JSON.match("".join(lines[:10])):
        raise InputError(f"{path} is JSON. Save it as CSV, with a line for each row.")
    else:
        table = delimited.read(lines, path, options)
    if not len(table):
        raise InputError(f"{path} has no rows. Give a file with at least one.")
    return table.without_columns(options.dropped_among(table.column_names, path))


def _lines(path: str, encoding: str | None) -> list[str]:
    lines = []
    with text.opened(path, encoding) as stream:
        while line := stream.readline(_LONGEST_LINE):
            # Files that were joined keep their marks, and a pasted one may keep its fences.
            lines.append("\n" if _FENCE.fullmatch(line) else line.lstrip("\ufeff"))
            if len(line) == _LONGEST_LINE:
                raise InputError(
                    f"{path}, line {len(lines)} has more than {_LONGEST_LINE:,} characters. Give a "
                    "table with a line for each row."
                )
    return lines
