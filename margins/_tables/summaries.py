"""Rows that sum up the others, as a spreadsheet's totals do. Arithmetic shows which they are."""

import re
from collections.abc import Collection

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask
from margins._tables.cells import is_gap
from margins._tables.table import Column, Kind, Table

_SUM = re.compile(r"(.{1,40} )?(sub-?)?totals?( .{1,40})?|sum|all|overall", re.IGNORECASE)
_MEAN = re.compile(r"mean|average|avg", re.IGNORECASE)
_PLAINLY = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)
_LEAST_ROWS = 6  # among fewer, a row with no label may be the sum of the others by chance
_LEAST_TERMS = 3  # that are not 0, in such a sum
_ROUNDING = 1e-3  # between a labelled total and the sum of the figures as they are shown


def summary_rows(
    table: Table, kept: Collection[int] = (), target: Column | None = None
) -> tuple[Indices, tuple[int, int] | None]:
    """The rows of totals, subtotals and means; and the cell of a label that no arithmetic confirms.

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
        if all(_sums_up(values, body, row, len(rows) == 1) for row in rows):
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


def _holds_numbers(column: Column) -> bool:
    return column.kind in (Kind.NUMBER, Kind.UNTYPED) and column.numbers[1].mean() < 0.5


def _has_words(column: Column) -> bool:
    mixed = column.kind == Kind.UNTYPED and column.numbers[1].any()
    return bool(mixed or column.kind in (Kind.TEXT, Kind.CATEGORY))


def _labels(column: Column) -> list[tuple[str, Indices]]:
    """The words of a column that could label a summary, each with its rows."""
    cells, codes = column.distinct
    counts, found = np.bincount(codes), []
    for k, cell in enumerate(cells):
        text = cell.strip(" :.") if isinstance(cell, str) else ""
        at_the_end = (
            counts[k] == 1 and k in codes[-_LEAST_TERMS:] if _MEAN.fullmatch(text) else False
        )
        if at_the_end or _SUM.fullmatch(text):
            found.append((text, np.flatnonzero(codes == k)))
    return found


def _sums_up(values: Floats, body: Mask, row: int, once: bool) -> bool:
    """Whether half of a labelled row's numbers are sums or means of all rows, or of its block."""
    start = row
    while start and body[start - 1]:
        start -= 1
    at_an_end = once and not (body[:row].any() and body[row:].any())
    blocks = [values[body]] * at_an_end + [values[start:row]] * bool(row - start > 1)
    own = values[row]
    agrees = np.zeros(len(own), bool)
    for block in blocks:
        agrees |= np.isclose(own, np.nansum(block, axis=0), _ROUNDING, 0)
        agrees |= at_an_end and _is_mean(own, block)
    filled = np.abs(own) > 0
    return bool(filled.any() and 2 * (agrees & filled).sum() >= filled.sum())


def _is_total(own: Floats, others: Floats) -> bool:
    """Whether most numbers of a row with no label are the others' sums or means, one a sum."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.nansum(others, axis=0)
    agrees = np.isclose(own, sums, 1e-9, 0) & ((np.abs(others) > 0).sum(axis=0) >= _LEAST_TERMS)
    agrees &= np.abs(own) > np.fmax.reduce(np.abs(others), initial=0)
    if not agrees.any():
        return False
    filled = ~np.isnan(own) & ((own != 0) | (sums != 0))
    exact_means = _is_mean(own, others) & (own % 1 != 0)
    return bool(2 * (agrees | exact_means).sum() > filled.sum())


def _is_mean(own: Floats, others: Floats) -> Mask:
    """Which numbers are the column's mean, rounded to any number of decimals."""
    means = np.nansum(others, axis=0) / np.maximum((others == others).sum(axis=0), 1)
    rounded = [means.round(places) for places in range(7)]
    return np.asarray(np.isclose(own, [means, *rounded], 1e-9, 0).any(axis=0))


def _is_data(column: Column, row: int, kept: bool) -> bool:
    """Whether the row has a value in this column that others have too, or that is `kept`."""
    cells, codes = column.distinct
    return not is_gap(cells[codes[row]]) and bool(kept or (codes == codes[row]).sum() > 1)
