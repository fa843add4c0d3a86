"""Splitting rows into training and test folds."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from margins._base import inputs
from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError, warn
from margins._selection.targets import MultiLabel, Pairs, Targets
from margins._tables import times
from margins._tables.sources import column_of
from margins._tables.table import Table

MOST_REPEATS = 1000
LEAST_SAMPLE = 400
"""Rows, below which a fit costs little more than its overhead."""


class Fold(NamedTuple):
    train: Indices
    test: Indices


def split(
    X: Any,
    targets: Targets,
    folds: Any,
    seed: Any,
    groups: Any,
    repeats: Any = 1,
    order: Any = None,
) -> list[Fold]:
    """Shuffled folds, stratified by class, or those of a splitter. Rows of weight 0 are in none.

    `folds` is a number, a scikit-learn splitter, or (training rows, test rows) pairs. With `order`,
    a time for each row, they are tested on rows later than all that they train on.
    """
    for name, given in {"groups": groups, "order": order}.items():
        if isinstance(given, str):
            raise InputError(f"{name} is {given!r}. Give the column itself, as in X[{given!r}].")
    if isinstance(targets, Pairs):
        return _of_pairs(X, targets, folds, seed, groups, repeats, order)
    n = len(targets.values)
    seed = inputs.whole(seed, "seed", least=0, most=2**32 - 1)
    repeats = inputs.whole(repeats, "repeats", most=MOST_REPEATS)
    groups = None if groups is None else _numbered(groups, n)
    counted = isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable))
    if order is not None:
        if not counted or repeats > 1:
            raise InputError("order makes its own folds. Give folds as a number, and no repeats.")
        if len(when := times_in(Table((column_of(order),), ("order",)))) != n:
            raise InputError(f"X has {n} rows but order has length {len(when)}. Give one per row.")
        return _in_order(targets, inputs.whole(folds, "folds", least=2), when, groups)
    if counted:
        return _shuffled(targets, inputs.whole(folds, "folds", least=2), seed, groups, repeats)
    if repeats > 1:
        raise InputError(
            "repeats needs a number of folds. Use a splitter that repeats, or a number."
        )
    if not hasattr(folds, "split") and groups is not None:
        raise InputError(
            "groups has no effect where folds lists the rows itself. Drop one of them."
        )
    try:
        pairs = folds.split(X, targets.y, groups) if hasattr(folds, "split") else folds
        found = [Fold(*(_weighted(rows, targets) for rows in pair)) for pair in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"folds could not split the rows ({error}). Give a number, a scikit-learn splitter "
            "that suits y and groups, or pairs of training rows and test rows."
        ) from error
    if not found or not all(len(rows) for fold in found for rows in fold):
        raise InputError("folds leaves no rows to train on or to test on. Give other folds.")
    return found


def sample(targets: Targets, rows: Indices, size: int) -> Indices:
    """At most `size` of the rows, with each class in its proportion and at least once.

    A larger sample of the same rows holds every smaller one.
    """
    if size >= len(rows):
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    if isinstance(targets, MultiLabel):  # first a row with each label, and one without
        labels = targets.values[rows]
        first = np.isin(np.arange(len(rows)), [labels.argmax(axis=0), labels.argmin(axis=0)])
        rows, size = rows[np.argsort(~first, kind="stable")], max(size, first.sum())
    if targets.classes is not None:
        rows = rows[np.argsort(targets.values[rows], kind="stable")]
        counts = np.bincount(targets.values[rows])
        places = np.concatenate([np.arange(count) / count for count in counts[counts > 0]])
        rows = rows[np.argsort(places, kind="stable")]
    return np.sort(rows[:size])


def warn_of_untrained_classes(targets: Targets, folds: list[Fold]) -> None:
    if targets.classes is None:
        return
    unseen = [np.setdiff1d(targets.values[test], targets.values[train]) for train, test in folds]
    if labels := targets.classes[np.unique(np.concatenate(unseen))[:10]].tolist():
        warn(
            f"the classes {labels} are missing from the training rows of a fold that tests them, "
            "where they count as errors. Give them more rows or groups, or merge them."
        )


def times_in(table: Table, date_format: str | None = None) -> Floats:
    """The numbers or the dates of a table's one column, by which its rows are put in order."""
    if format := times.format_of(table, 0, date_format):
        values = times.read(table, 0, format)[0]
    else:
        values = table.column(0).numbers[0]
    if np.isnan(values).any():
        reason = "so that row has no place in the order. Give every row a number or a date."
        raise table.refusal(0, int(np.isnan(values).argmax()), reason)
    return values


def _in_order(targets: Targets, count: int, when: Floats, groups: Any) -> list[Fold]:
    """Cut the rows into periods, and test each but the first. The latest fold comes first.

    Rows of one time stay together. So does a group, which counts from its first row.
    """
    used, starts = targets.used, when
    if groups is not None:
        np.minimum.at(first := np.full(len(when), np.inf), groups[used], when[used])
        starts = first[groups]
    starts, when = starts[used], when[used]
    cuts = np.unique(np.sort(starts)[np.arange(1, count + 1) * len(used) // (count + 1)])
    if not len(cuts := cuts[cuts > starts.min()]):
        what = "rows have the same time" if groups is None else "groups start at the same time"
        raise InputError(
            f"nearly all the {what}, so no fold can be tested on later ones. Leave out the order"
            f"{' or the groups' * (groups is not None)}."
        )
    periods = zip(cuts, [*cuts[1:], np.inf], strict=True)
    return [Fold(used[when < a], used[(a <= starts) & (starts < b)]) for a, b in periods][::-1]


def _of_pairs(
    X: Any, pairs: Pairs, folds: Any, seed: Any, groups: Any, repeats: Any, order: Any
) -> list[Fold]:
    """Split the rows, so that no row of a tested pair was trained on. A pair across is in neither.

    Where pairs join the rows into many separate sets, such as queries, each set stays together.
    """
    ends, n = pairs.given, pairs.n
    if groups is None and isinstance(folds, int | np.integer):
        graph = coo_array((pairs.weights, tuple(ends.T)), shape=(n, n))
        _, sets = csgraph.connected_components(graph, directed=False)
        if np.bincount(sets[ends[:, 0]]).max() * folds <= len(ends):
            groups = sets
    rows = Targets(None, np.zeros(n), np.isin(np.arange(n), ends).astype(float), None)
    found = [
        Fold(*(pairs.used[np.isin(ends[pairs.used], part).all(axis=1)] for part in fold))
        for fold in split(X, rows, folds, seed, groups, repeats, order)
    ]
    kept = [fold for fold in found if len(fold.train) and len(fold.test)]
    cause = "have no pair among their test rows, or none among the others"
    if not kept:
        raise InputError(f"all the folds {cause}. Give more pairs, or fewer folds.")
    if len(kept) < len(found):
        warn(f"{len(found) - len(kept)} of {len(found)} folds {cause}, and were left out.")
    return kept


def _numbered(groups: Any, n: int) -> Indices:
    given = inputs.per_row(groups, "groups", n)
    try:
        return inputs.labels(given, n)[1]
    except InputError:
        raise InputError("groups has a gap, or mixes types. Give every row a group.") from None


def _weighted(rows: Any, targets: Targets) -> Indices:
    chosen = np.sort(np.arange(len(targets.weights))[np.asarray(rows)])
    return np.asarray(chosen[targets.weights[chosen] > 0])


def _shuffled(targets: Targets, count: int, seed: int, groups: Any, repeats: int) -> list[Fold]:
    from sklearn import model_selection

    used = targets.used
    values, groups = targets.values[used], None if groups is None else groups[used]
    units, name = (len(used), "rows") if groups is None else (len(np.unique(groups)), "groups")
    if count > units:
        raise InputError(f"folds is {count}, but there are only {units} {name}. Use fewer folds.")
    stratified = targets.classes is not None and np.bincount(values).max() >= count
    kind = f"{'Stratified' * bool(stratified)}{'Group' * (groups is not None)}KFold"
    random = np.random.RandomState(seed)
    splitter = getattr(model_selection, kind)(count, shuffle=True, random_state=random)
    with warnings.catch_warnings():
        # A class with fewer rows than folds is simply absent from some test folds.
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = [pair for _ in range(repeats) for pair in splitter.split(used, values, groups)]
    if not all(len(test) for _, test in pairs):
        raise InputError(f"the groups are too uneven to fill {count} folds. Use fewer folds.")
    return [Fold(used[train], used[test]) for train, test in pairs]
