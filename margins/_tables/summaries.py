"""Rows that sum up the others, as a spreadsheet's totals do. Arithmetic shows which they are."""

import re
import warnings
from collections.abc import Collection

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask
from margins._tables.cells import is_gap
from margins._tables.table import Column, Kind, Table

_SUM = re.compile(r"(\S+ ){0,3}(sub-?)?totals?|(sub-?)?totals?( \S+){1,3}|sum", re.IGNORECASE)
_AT_AN_END = re.compile(  # words that label a summary only above or below all the rows
    r"all|overall|mean|average|avg|median|min(imum)?|max(imum)?|count|std(ev)?", re.IGNORECASE
)
_PLAINLY = re.compile(r"(grand )?totals?( .*)?|sum|mean|average", re.IGNORECASE)
_LAST_ROWS = 8  # among which those words count
_LEAST_ROWS = 6  # among fewer, a row with no label may be the sum of the others by chance
_LEAST_TERMS = 3  # that are not 0, in such a sum
_MANY_TERMS = 10  # from here on it may be rounded, as chance does not come near so long a sum
_ROUNDING = 1e-3  # between a total and the sum of the figures as they are shown


def summary_rows(
    table: Table, kept: Collection[int] = (), target: Column | None = None
) -> tuple[Indices, tuple[int, int] | None]:
    """The rows of totals, subtotals and means, and (column, row) of a "Total" that does not add up.

    Words in the columns `kept` are categories, whatever they say. `target` is one more column.
    """
    n, none = len(table), np.empty(0, np.intp)
    if n < _LEAST_TERMS or sparse.issparse(table.matrix):
        return none, None
    columns = [*(table.content if table.matrix is None else ()), *filter(None, [target])]
    numeric = [c.numbers[0][:, None] for c in columns if _holds_numbers(c)]
    values = np.hstack([np.empty((n, 0)) if table.matrix is None else table.matrix, *numeric])
    words = {j: column for j, column in enumerate(columns) if _has_words(column)}
    kept = kept if table.matrix is None else ()
    labels = {(j, text): rows for j in words.keys() - kept for text, rows in _labels(words[j])}
    body = np.ones(n, bool)
    body[np.concatenate([none, *labels.values()])] = False
    if not body.any():
        return none, None
    found, doubtful = [none], None
    for (j, text), rows in labels.items():
        if all(_sums_up(values, body, row) for row in rows):
            found.append(rows)
        elif rows.tolist() == [n - 1] and j == min(words) and _PLAINLY.fullmatch(text):
            doubtful = None if words[j] is target else (j, n - 1)
    others = np.setdiff1d(np.arange(n), np.concatenate(found))
    for row in others[[0, -1]] if len(others) >= _LEAST_ROWS else ():
        if _is_total(values[row], values[others[others != row]]) and not any(
            _is_data(column, row, j in kept) for j, column in words.items()
        ):
            found.append(np.array([row]))
    rows = np.unique(np.concatenate(found))
    return rows, None if n - 1 in rows else doubtful


def rows_to_leave_out(table: Table, kept: Collection[int], target: Column | None = None) -> Indices:
    """The summary rows of a training table. A last row that may or may not be one is refused."""
    rows, doubtful = summary_rows(table, kept, target)
    if doubtful:
        raise table.refusal(
            *doubtful,
            "as if that row summed up the others, but its numbers do not. Remove the row, or if it "
            f"is data, name the column in {table.option('categorical')}.",
        )
    return rows


def condensed(values: Floats) -> Floats:
    """A partition's numbers as its one row that could hold totals, then sums of all the others."""
    others = np.delete(values, largest := _largest_row(values), axis=0)
    sums = (np.nansum(others[k::_MANY_TERMS], axis=0) for k in range(_MANY_TERMS))
    return np.array([values[largest], *sums])


def has_grand_total(partitions: list[Floats]) -> bool:
    """Whether a row in one of these `condensed` partitions sums up all the other rows."""
    rows = np.array([part[0] for part in partitions])
    others = np.delete(rows, largest := _largest_row(rows), axis=0)
    return _is_total(rows[largest], np.vstack([others, *(part[1:] for part in partitions)]))


def _largest_row(values: Floats) -> int:
    """The row that has the largest magnitude of the most columns."""
    sizes = np.nan_to_num(np.abs(values))
    return int(np.argmax((sizes == sizes.max(axis=0)).sum(axis=1)))


def _holds_numbers(column: Column) -> bool:
    return column.kind in (Kind.NUMBER, Kind.UNTYPED) and column.numbers[1].mean() < 0.5


def _has_words(column: Column) -> bool:
    mixed = column.kind == Kind.UNTYPED and column.numbers[1].any()
    return bool(mixed or column.kind in (Kind.TEXT, Kind.CATEGORY))


def _labels(column: Column) -> list[tuple[str, Indices]]:
    """The words of a column that could label a summary, each with its rows."""
    cells, codes = column.distinct
    counts, ends, found = np.bincount(codes), {codes[0], *codes[-_LAST_ROWS:]}, []
    for k, cell in enumerate(cells):
        text = cell.strip(" :.") if isinstance(cell, str) else ""
        if _SUM.fullmatch(text) or (counts[k] == 1 and k in ends and _AT_AN_END.fullmatch(text)):
            found.append((text, np.flatnonzero(codes == k)))
    return found


def _sums_up(values: Floats, body: Mask, row: int) -> bool:
    """Whether a labelled row holds statistics of all rows, or sums of an adjoining block."""
    own, (labelled,), filled = values[row], np.nonzero(~body), np.abs(values[row]) > 0
    if not filled.any():
        return False
    if not (
        _has_numbers(values, body, slice(row)) and _has_numbers(values, body, slice(row, None))
    ):
        agrees = _is_sum(own, values[body], 2, _ROUNDING) | _is_statistic(own, values[body])
        if 2 * (agrees & filled).sum() >= filled.sum():
            return True
    start = labelled[labelled < row].max(initial=-1) + 1
    end = labelled[labelled > row].min(initial=len(body))
    blocks = values[start:row], values[row + 1 : end]
    # A group of one row has that row as its sum.
    sums = [
        _is_sum(own, b, 2, _ROUNDING) | (len(b) == 1 and (own == b[0])) for b in blocks if len(b)
    ]
    return any(2 * (agrees & filled).sum() > filled.sum() for agrees in sums)


def _has_numbers(values: Floats, body: Mask, rows: slice) -> bool:
    return bool(np.isfinite(values[rows][body[rows]]).any())


def _is_total(own: Floats, others: Floats) -> bool:
    """Whether most numbers of a row are sums or statistics of the others, at least one a sum."""
    agrees = _is_sum(own, others, _LEAST_TERMS, 1e-9) | _is_sum(own, others, _MANY_TERMS, _ROUNDING)
    if not agrees.any():
        return False
    filled = ~np.isnan(own) & ((own != 0) | (np.abs(others) > 0).any(axis=0))
    agrees |= _is_statistic(own, others) & (own % 1 != 0)
    return bool(2 * agrees.sum() > filled.sum())


def _is_sum(own: Floats, others: Floats, least_terms: int, tolerance: float) -> Mask:
    """Which numbers are the sums of their column, and larger than each of so many terms."""
    sizes = np.abs(others)
    with np.errstate(over="ignore", invalid="ignore"):
        equal = np.isclose(own, np.nansum(others, axis=0), tolerance, 0)
    many = (sizes > 0).sum(axis=0) >= least_terms
    return np.asarray(equal & many & (np.abs(own) > np.fmax.reduce(sizes, initial=0)))


def _is_statistic(own: Floats, others: Floats) -> Mask:
    """Which numbers are a usual statistic of their column, rounded to any number of decimals."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a column may be empty
        usual = [f(others, axis=0) for f in (np.nanmean, np.nanmedian, np.nanmin, np.nanmax)]
        usual += [np.nanstd(others, axis=0, ddof=1), np.isfinite(others).sum(axis=0)]
        spelled = [np.round(each, places) for each in usual for places in (*range(7), 12)]
    return np.asarray(np.isclose(own, spelled, 1e-9, 0).any(axis=0))


def _is_data(column: Column, row: int, kept: bool) -> bool:
    """Whether the row has a value in this column that others have too, or that is `kept`."""
    cells, codes = column.distinct
    return not is_gap(cells[codes[row]]) and bool(kept or (codes == codes[row]).sum() > 1)
