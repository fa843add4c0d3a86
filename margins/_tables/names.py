"""Matching the columns of new rows to the training columns, by name."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from margins._base import inputs
from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._tables.sources import with_named_columns
from margins._tables.table import Table


def key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def position_of(name: str, names: Sequence[str]) -> int | None:
    """Where a file has this column: under this very name, or else under just one like it."""
    if name in names:
        return names.index(name)
    alike = [j for j, other in enumerate(names) if key(other) == key(name)]
    return alike[0] if len(alike) == 1 else None


def numbered_names(width: int) -> tuple[str, ...]:
    """The names of the columns in a file with no header."""
    return tuple(str(k + 1) for k in range(width))


def by_name(X: Any, columns: tuple[str, ...] | None) -> Any:
    """A data frame or dicts with the training columns, in order. An array stays as it is."""
    given, X = X, with_named_columns(X)
    if not (labels := inputs.column_labels(X)):
        return X
    names, numbered = inputs.distinct_names(labels), not any(isinstance(j, str) for j in labels)
    if columns is None:
        if isinstance(X, Table) and isinstance(given, list | tuple):
            raise InputError(
                "X is a list of dicts, but the model knows no column names. Give lists of values, "
                "or train on a data frame."
            )
        if inputs.column_names(X) and numbered and set(labels) == set(range(len(labels))):
            raise _out_of_order(names)
        return X
    if names == columns:
        return X
    position = {name: j for j, name in enumerate(names)}
    if missing := [name for name in columns if name not in position]:
        # A column's number may be a mere position, which another frame counts differently.
        if len(names) != len(columns) or not (numbered or all(map(str.isdigit, columns))):
            raise InputError(
                f"X lacks the training columns {missing[:10]}. Columns match by name: add or "
                "rename them."
            )
        if numbered and labels != sorted(labels):
            raise _out_of_order(names)
        return X
    for name, label in zip(names, map(str, labels), strict=True):
        if name != label and label in columns and name not in columns:
            raise InputError(f"X has more than one column named {label!r}. Keep only one.")
    order = [position[name] for name in columns]
    return X.iloc[:, order] if hasattr(X, "iloc") else X.select(list(columns))


def _out_of_order(names: tuple[str, ...]) -> InputError:
    return InputError(
        f"the columns of X are numbered out of order ({listed(list(names))}), so they could count "
        "by number or by position. Sort them, or pass X.to_numpy() to keep this order."
    )
