"""Tables in Parquet: one file, or a folder or a pattern of them. pyarrow reads them."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from margins._base.errors import InputError, MarginsError
from margins._base.files import NoSuchFileError, reading
from margins._base.formatting import listed
from margins._base.lazy import require
from margins._tables import guessing
from margins._tables.cells import POINT
from margins._tables.files.options import Options
from margins._tables.names import position_of
from margins._tables.sources import column_of
from margins._tables.table import Column, Kind, Table, joined_columns

_SUFFIXES, _MAGIC = (".parquet", ".parq", ".pq"), b"PAR1"
_PARTITION_VALUES = 2**23  # a file with more is read a few row groups at a time
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # in a folder's name
_WILD = re.compile(r"[*?\[]")


def is_file(path: str) -> bool:
    """Whether this is one Parquet file, by its name or by how it begins and ends."""
    if not os.path.isfile(path) or path.lower().endswith(_SUFFIXES):
        return os.path.isfile(path)
    with reading(path), open(path, "rb") as stream:
        return stream.read(4) == _MAGIC and bool(stream.seek(-4, 2)) and stream.read() == _MAGIC


def is_many(path: str) -> bool:
    """Whether this is a folder, or a pattern that is not some file's name."""
    return os.path.isdir(path) or (not os.path.exists(path) and bool(_WILD.search(path)))


def is_parquet(path: str) -> bool:
    return is_many(path) or is_file(path)


def _files(path: str) -> tuple[str, list[str]]:
    """The folder that all are under, and the files in order, with part-2 before part-10."""
    if os.path.isfile(path):
        return os.path.dirname(os.path.abspath(path)), [os.path.abspath(path)]
    folder = os.path.isdir(path)
    root = os.path.abspath(path if folder else os.path.dirname(_WILD.split(path)[0]))
    names = set()
    for match in [path] if folder else glob.glob(path, recursive=True):
        names |= {match, *glob.glob(os.path.join(glob.escape(match), "**"), recursive=True)}
    # Writers keep their own records under names such as _metadata and _temporary.
    shown = (n for n in names if f"{os.sep}_" not in os.sep + os.path.relpath(n, root))
    if not (files := [os.path.abspath(name) for name in shown if is_file(name)]):
        raise (InputError if names else NoSuchFileError)(
            f"{path} {'holds' if folder else 'matches'} no Parquet file. Give one file of any "
            "kind, or a folder or a pattern of Parquet files."
        )
    return root, sorted(files, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name))


@contextlib.contextmanager
def _decoding(name: str) -> Iterator[None]:
    with reading(name):
        try:
            yield
        except (require("pyarrow", "tables").ArrowException, OSError) as error:
            if isinstance(error, MarginsError | FileNotFoundError | PermissionError):
                raise
            raise InputError(
                f"{name} cannot be read as Parquet ({str(error).strip().rstrip('.')}). Write it "
                "again, or leave it out."
            ) from None


@dataclass(frozen=True, eq=False)
class Partition:
    """Some row groups of one file. Calling it reads them, in whichever process."""

    name: str
    groups: tuple[int, ...]
    rows: int
    first: int
    """The number of its first row in the file, from 0."""
    columns: tuple[str, ...]
    from_folders: dict[str, Column]
    """The one value that a folder such as `year=2024` gives to all the rows."""
    categorical: frozenset[str]
    """The columns that pandas wrote as categories, which Parquet alone does not keep of numbers."""

    def __call__(self, most: int | None = None) -> Table:
        """The rows, or the first few."""
        stored = [name for name in self.columns if name not in self.from_folders]
        with _decoding(self.name), _opened(self.name) as file:
            if most is None:
                found = file.read_row_groups(self.groups, stored, use_threads=False)
            else:
                found = next(file.iter_batches(most, self.groups, stored, use_threads=False))
        rows = found.num_rows if stored else min(self.rows, most or self.rows)
        columns = {name: column_of(found[name]) for name in stored}
        columns |= {name: one[np.zeros(rows, np.intp)] for name, one in self.from_folders.items()}
        for name in self.categorical & columns.keys():
            columns[name] = Column.of_codes(*columns[name].distinct, Kind.CATEGORY)
        content = tuple(columns[name] for name in self.columns)
        return Table(content, self.columns, self.name, self.first + 1 + np.arange(rows), unit="row")


def _opened(name: str) -> Any:
    # Spark's timestamps would otherwise be read in nanoseconds, which end in the year 2262.
    parquet = require("pyarrow.parquet", "tables")
    require("pandas.core.arrays.arrow.extension_types", "tables")  # or a period is a raw count
    return parquet.ParquetFile(name, coerce_int96_timestamp_unit="us")


def partitions(path: str, options: Options) -> list[Partition]:
    """The rows of the files, in order. Only their footers are read."""
    root, files = _files(path)
    footers = []
    for name in files:
        with _decoding(name), _opened(name) as file:
            stored = (file.metadata.row_group(k) for k in range(file.num_row_groups))
            footers.append((file.schema_arrow, [group.num_rows for group in stored]))
    folders = [_folder_values(os.path.relpath(name, root)) for name in files]
    every = [_names(schema, own) for (schema, _), own in zip(footers, folders, strict=True)]
    names = _chosen(every, footers[0][0], files, path, options)
    declared = {c["name"]: _pandas_type(c) for c in _of_pandas(footers[0][0], "columns")}
    categorical = frozenset(name for name in names if declared.get(name) == "categorical")
    outside = {
        name: _folder_column([own.get(name) for own in folders], name, path, declared, options)
        for name in names
        if any(name in own for own in folders)
    }
    found = []
    for k, (file, (schema, sizes)) in enumerate(zip(files, footers, strict=True)):
        own = {name: column[[k]] for name, column in outside.items() if name not in schema.names}
        for groups in _split(sizes, len(names)):
            rows, first = sum(sizes[g] for g in groups), sum(sizes[: groups[0]])
            found.append(Partition(file, groups, rows, first, names, own, categorical))
    if not found:
        raise InputError(f"{path} has no rows. Give at least one.")
    return found


def _of_pandas(schema: Any, entry: str) -> list[Any]:
    return list((schema.pandas_metadata or {}).get(entry, ()))


def _pandas_type(column: dict[str, Any]) -> str:
    return "unicode" if column["numpy_type"] in ("str", "string") else str(column["pandas_type"])


def _folder_values(relative: str) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in relative.split(os.sep)[:-1])
    return {unquote(name): unquote(value) for name, equals, value in pairs if equals}


def _names(schema: Any, from_folders: dict[str, str]) -> list[str]:
    """A file's column names. Those from folders come first, unless pandas noted their order."""
    names = [*(name for name in from_folders if name not in schema.names), *schema.names]
    order = [column.get("field_name") for column in _of_pandas(schema, "columns")]
    return sorted(names, key=order.index) if set(names) <= set(order) else names


def _chosen(
    every: list[list[str]], schema: Any, files: list[str], path: str, options: Options
) -> tuple[str, ...]:
    """The columns to read, which each file must have. An index that pandas saved is none."""
    names = list(dict.fromkeys(name for own in every for name in own))
    asked = {names[j] for name in options.known if (j := position_of(name, names)) is not None}
    left_out = {names[j] for j in options.dropped_among(names, path)}
    left_out |= {
        name for name in _of_pandas(schema, "index_columns") if isinstance(name, str)
    } - asked
    names = [n for n in names if (n in asked if options.for_model and asked else n not in left_out)]
    for file, own in zip(files, every, strict=True):
        if twice := [name for name in names if own.count(name) > 1]:
            raise InputError(f"{file} has two columns named {twice[0]!r}. Rename one of them.")
        if odd := [repr(name) for name in names if (name in own) != (name in every[0])]:
            raise InputError(
                f"{files[0]} and {file} differ in the columns {listed(odd)}. Give every file the "
                "same ones, or --drop those."
            )
    return tuple(names)


def _folder_column(
    texts: list[str | None], name: str, path: str, declared: dict[str, str], options: Options
) -> Column:
    """A row for each file. A folder's name has no type, unless pandas noted that it was text."""
    cells = [None if text == _NO_VALUE else text for text in texts]
    whole = all(text is None or (text.isdecimal() and str(int(text)) == text) for text in cells)
    if declared.get(name) == "unicode" or (declared.get(name) == "categorical" and not whole):
        return Column.of_cells(cells, Kind.TEXT)
    untyped = replace(Column.of_cells(cells, Kind.UNTYPED), decimal=POINT)
    if options.for_model or untyped.numbers[1].any():
        return untyped if options.for_model else replace(untyped, kind=Kind.TEXT)
    named = position_of(name, options.known) is not None  # as the target, say
    return guessing.typed(Table((untyped,), (name,), path), 0, labels=named)[0].column(0)


def _split(sizes: list[int], width: int) -> Iterator[tuple[int, ...]]:
    groups, rows = list[int](), 0
    for group, size in enumerate(sizes):
        groups, rows = [*groups, group], rows + size
        if rows and (rows * width >= _PARTITION_VALUES or group == len(sizes) - 1):
            yield tuple(groups)
            groups, rows = [], 0


def joined(tables: Sequence[Table], path: str) -> Table:
    """One table of the partitions' tables."""
    columns, names = [], tables[0].names
    for j, name in enumerate(names or ()):
        if (column := joined_columns([table.column(j) for table in tables])) is None:
            kinds = {t.column(j).kind: t.file for t in tables if not t.column(j).missing.all()}
            held = " but ".join(f"{kind} in {file}" for kind, file in kinds.items())
            raise InputError(f"column {name!r} holds {held}. Give it one type in all the files.")
        columns.append(column)
    return Table(tuple(columns), names, path, 1 + np.arange(len(columns[0])), unit="row")
