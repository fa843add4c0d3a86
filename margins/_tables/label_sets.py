"""A y in which a row may have several labels: a 0/1 table, lists of tags, or text such as "a;b"."""

import numbers
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Labels, Mask, dense, frozen
from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._tables.cells import is_gap, is_number, number_of, text_of
from margins._tables.sources import column_of, table_of
from margins._tables.table import Column, Kind, Table

MOST_LABELS = 1000

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_MARKS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SEPARATORS = ";|,"
_JOINERS = "+/& "  # these are also found within a name, such as "North East"
_PRINTED_LIST = re.compile(r"""[\[{](['"].*['"])?[\]}]""")  # as Python or JSON writes one of texts


@dataclass(frozen=True, eq=False)
class LabelSets:
    """Which labels each row has."""

    labels: Labels
    matrix: Mask
    """A row for each row, and a column for each label."""

    @staticmethod
    def of(y: Any, *, sure: bool = False, known: Collection[Any] = ()) -> "LabelSets | None":
        """The sets of a y that has their form, or else None.

        Where y is `sure` to hold sets, text is split into its tags, and any other form is refused.
        `known` is as for `of_text`.
        """
        if isinstance(y, LabelSets):
            return y
        if isinstance(y, Mapping) or len(getattr(y, "shape", ())) == 2:
            if isinstance(y, Mapping) or y.shape[1] > 1:
                return _of_table(y, sure)
            y = np.asarray(dense(y) if sparse.issparse(y) else y).ravel()
        if (cells := _collections(y)) is not None:
            if isinstance(y, list | tuple) and (rows := _as_rows(cells)) is not None:
                if rows.shape[1] > 1 and not np.isnan(marks := _marks(rows)).any():
                    return LabelSets(np.arange(rows.shape[1]), frozen(marks > 0))
                if rows.shape[1] > 1 and not _may_be_tags(rows):
                    return _of_table(rows, sure) if sure else None
                if rows.shape[1] == 1 and not sure:
                    return None
            return _of_tags(cells)
        return LabelSets.of_text(column_of(np.asarray(y, object).ravel()), known) if sure else None

    @staticmethod
    def of_text(column: Column, known: Collection[Any] = ()) -> "LabelSets":
        """The sets of a column of lists, or of text. An empty cell has no tags.

        A model's `known` labels show what separates the tags.
        """
        if column.kind == Kind.NESTED:
            return _of_tags([() if cell is None else cell for cell in column.cells])
        cells, codes = column.distinct
        texts, names = list(map(_text, cells)), set(map(str, known))

        def fit(separator: str) -> int:
            parts = [_split(text, separator) for text in texts]
            return sum(tag in names if names else len(p) > 1 for p in parts for tag in p)

        separator = max(_SEPARATORS + _JOINERS * bool(names), key=fit)
        separator = separator if fit(separator) else _joiner(texts) or separator
        return _of_tags([_split(text, separator) for text in texts])[codes]

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: Any) -> "LabelSets":
        return replace(self, matrix=self.matrix[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Labels:
        return np.array(self.matrix, dtype or np.int64)

    def places(self, labels: Labels) -> list[int]:
        """The column of each of these labels, or −1.

        Where no name matches and one side has only numbers for names, they match by position.
        """
        own = {str(label): j for j, label in enumerate(self.labels.tolist())}
        found = [own.get(str(label), -1) for label in labels.tolist()]
        numbered = [*range(len(labels))]
        by_position = len(labels) == len(own) and numbered in (
            labels.tolist(),
            self.labels.tolist(),
        )
        return numbered if by_position and max(found) < 0 else found

    def among(self, known: Labels) -> "LabelSets":
        """With a column for each of a model's labels, and then for any others that a row has."""
        found = self.places(known)
        others = np.setdiff1d(np.flatnonzero(self.matrix.any(axis=0)), found)
        labels = np.append(known.astype(object), self.labels[others]) if len(others) else known
        return LabelSets(labels, np.pad(self.matrix, ((0, 0), (0, 1)))[:, [*found, *others]])

    def as_sets(self) -> Labels:
        """A `frozenset` of labels for each row."""
        return np.fromiter((frozenset(self.labels[row].tolist()) for row in self.matrix), object)

    def varying(self, weights: Floats) -> Mask:
        """Which labels some of the rows with any weight have, and others lack."""
        used = self.matrix[weights > 0]
        return np.asarray(used.any(axis=0) & ~used.all(axis=0))

    def check(self, weights: Floats) -> None:
        """Refuse training labels that cannot be learned."""
        if len(self) != len(weights):
            raise InputError(f"X has {len(weights)} rows but y has {len(self)}. Give one per row.")
        if not len(self.labels):
            raise InputError("no row has any label. Give some rows their labels.")
        constant, first = ~self.varying(weights), self.matrix[weights > 0][0]
        for who, which in ("no", constant & ~first), ("every", constant & first):
            if names := list(map(repr, self.labels[which].tolist())):
                raise InputError(
                    f"{who} row has the label {listed(names)}, so there is nothing to learn about "
                    "it. Leave that label out, or give rows with it and rows without it."
                )


def marks_of(table: Table) -> Floats:
    """1 for yes, 0 for no and NaN for a gap, in a table with a column for each label."""
    marks = []
    for j in range(table.shape[1]):
        cells, codes = table.column(j).distinct
        marks.append(found := _marks(np.fromiter(cells, object))[codes])
        if (odd := np.isnan(found) & ~np.array(list(map(is_gap, cells)))[codes]).any():
            raise table.refusal(
                j,
                int(odd.argmax()),
                "but with several targets each must say whether a row has that label: 1 or 0, yes "
                "or no, true or false. Otherwise train a model for each target.",
            )
    return np.column_stack(marks)


def combined_tags(column: Column) -> tuple[str, bool] | None:
    """A text label that looks like several tags, if any, and whether that is beyond fair doubt.

    Tags recur in different combinations, and so in different places. The parts of "Smith, John"
    or of "Animalia;Chordata;Aves" keep their places. One "C;D" beside "C" and "D" leaves a doubt.
    """
    if not column.numbers[1].any():
        return None
    cells = column.distinct[0]
    texts = [text for cell in cells if isinstance(cell, str) and (text := _text(cell))]
    if all(map(is_number, texts)):  # with decimal commas
        return None
    if all(map(_PRINTED_LIST.fullmatch, texts)):
        return max(texts, key=len), True
    for separator in _SEPARATORS:
        rows = [_split(text, separator) for text in texts]
        counts = Counter(chain(*map(set, rows)))
        places = Counter(tag for _, tag in set(chain(*map(enumerate, rows))))
        moves = [places[tag] > 1 for tag in counts if counts[tag] > 1]
        recurs = [counts[tag] > 1 for row in rows if len(row) > 1 for tag in row]
        if recurs and np.mean(recurs) > 1 / 2 and np.mean(moves) >= 1 / 2:
            lengths = [len(row) for row in rows if any(counts[tag] > 1 for tag in row)]
            combined = len(lengths) - lengths.count(1) + (len(texts) < len(cells))  # or empty
            sure = np.mean(recurs) > 2 / 3 and combined > 1 and len(set(lengths)) > 1
            return max(texts, key=lambda text: text.count(separator)), bool(sure)
    joiner = _joiner(texts)
    return (max(texts, key=lambda text: text.count(joiner)), False) if joiner else None


def _joiner(texts: list[str]) -> str | None:
    """The character at which most of the labels that have it fall into other labels."""
    alone = set(texts)
    for joiner in _JOINERS:
        rows = [row for text in texts if len(row := _split(text, joiner)) > 1]
        if 2 * sum(alone.issuperset(row) for row in rows) > len(rows):
            return joiner
    return None


def _text(cell: Any) -> str:
    return "" if is_gap(cell) else text_of(cell)


def _split(text: str, separator: str) -> list[str]:
    """The tags of a cell. It may be a list as Python or JSON prints it."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        return [tag for part in text[1:-1].split(",") if (tag := part.strip(" '\""))]
    return [tag for part in text.split(separator) if (tag := part.strip())]


def _collections(y: Any) -> list[Any] | None:
    """The cells of a flat y, if any of them is a list or a set."""
    if hasattr(y, "to_pylist"):
        y = y.to_pylist()
    elif hasattr(y, "null_count"):  # a polars series
        y = y.to_list() if y.dtype.is_nested() or y.dtype.is_object() else ()
    elif not (isinstance(y, list | tuple) or getattr(getattr(y, "dtype", 0), "kind", "") == "O"):
        return None
    return list(y) if any(issubclass(kind, _COLLECTIONS) for kind in set(map(type, y))) else None


def _as_rows(cells: list[Any]) -> Labels | None:
    """The matrix that lists of one length spell."""
    ordered = all(isinstance(cell, list | tuple | np.ndarray) for cell in cells)
    if not ordered or len(set(map(len, cells))) > 1 or not len(cells[0]):
        return None
    return np.array(cells, object)


def _may_be_tags(rows: Labels) -> bool:
    return all(isinstance(cell, str | numbers.Integral) for cell in rows.flat) and all(
        len(set(row)) == len(row) for row in rows.tolist()
    )


def _marks(cells: Labels) -> Floats:
    """1 for yes, 0 for no, and NaN for anything else."""
    if cells.dtype.kind not in "biuf":
        read = (_MARKS.get(text_of(cell).lower(), number_of(cell)) for cell in cells.flat)
        cells = np.array(list(read), np.float64).reshape(cells.shape)
    no = -1 if (cells == -1).any() and not (cells == 0).any() else 0
    return np.where(cells == 1, 1.0, np.where(cells == no, 0.0, np.nan))


def _of_table(y: Any, sure: bool) -> LabelSets | None:
    try:
        marks = marks_of(table := table_of(y))
        for row, j in np.argwhere(np.isnan(marks))[:1]:
            raise table.refusal(j, row, "which does not say whether it has that label. Fill it in.")
    except InputError as error:
        if sure:
            raise InputError(f"in y, {error}") from None
        return None
    return LabelSets(np.array(table.names or range(table.shape[1])), frozen(marks > 0))


def _of_tags(cells: list[Any]) -> LabelSets:
    rows = [list(cell) if isinstance(cell, _COLLECTIONS) else [cell] for cell in cells]
    for k, row in enumerate(rows):
        if odd := [tag for tag in row if not isinstance(tag, str | numbers.Integral)]:
            raise InputError(
                f"y has {odd[0]!r} in row {k}, which is no tag. Give each row a list of texts or "
                "of whole numbers, and an empty list if it has no label."
            )
    tags = list(chain(*rows))
    labels, codes = inputs.labels(tags, len(tags))
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"y has {len(labels):,} different tags, and the limit is {MOST_LABELS:,}. Leave out "
            "the rare ones."
        )
    matrix = np.zeros((len(rows), len(labels)), bool)
    matrix[np.repeat(np.arange(len(rows)), list(map(len, rows))), codes] = True
    return LabelSets(labels, frozen(matrix))
