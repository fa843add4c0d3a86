"""Whether a matrix of kernel values is symmetric and positive semidefinite (PSD)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from margins._base import inputs
from margins._base.arrays import ROUNDOFF, Floats, Indices, frozen
from margins._base.errors import InputError
from margins._base.threads import parallel_map, spans

_FIRST_ROWS = 128  # most indefinite kernels show it on so few rows, at almost no cost
_MOST_ROWS = 1500  # a factor of more rows than this takes longer than most solves
_SINGLE_ROUNDOFF = 1e-7  # a matrix that passed through float32 is still taken as meant
_SHARED_ROWS = 1000  # a smaller matrix is always copied
_BAND = 256  # rows that a thread reads between two Ctrl-Cs
_TILE = 192  # two such squares and their difference stay in the cache


@dataclass(frozen=True)
class Definiteness:
    """What is known of the smallest eigenvalue of a Gram matrix."""

    smallest: float = 0.0
    """The smallest eigenvalue found, where that is negative beyond float64 rounding, else 0."""
    psd: bool = True
    sampled: bool = False


def definiteness(
    block: Callable[[Indices], Floats], n: int, suspects: Indices, *, centred: bool
) -> Definiteness:
    """From K on all n rows, or where they are many, on a sample and the suspects."""
    order, most = np.random.default_rng(0).permutation(n), min(n, _MOST_ROWS)
    for count in (_FIRST_ROWS, most) if n > 2 * _FIRST_ROWS else (most,):
        rows = np.union1d(order[:count], suspects)
        if not (found := definiteness_at(block(rows), rows, n, centred=centred)).psd:
            break
    return found


def definiteness_at(
    K: Floats, rows: Indices, n: int, *, centred: bool, size: float = 0.0
) -> Definiteness:
    """From the block K at some of the n rows. `size` is that of the values outside it."""
    from scipy.linalg.lapack import dpotrf

    size = float(max(K.max(), -K.min(), size))
    if not np.isfinite(size):
        raise InputError("the kernel's values overflow. Scale the features.")
    if len(K) <= _SHARED_ROWS or not _looks_symmetric(K):
        _require_symmetric(K, rows)
    tested, rounding = double_centred if centred else np.copy, 8 * ROUNDOFF * len(rows) * size
    (raised := tested(K)).flat[:: len(K) + 1] += rounding
    # A Cholesky factor exists only if no eigenvalue is negative, and costs a tenth of them.
    factored = dpotrf(raised.T, lower=True, clean=False, overwrite_a=True)[1] == 0
    smallest = 0.0 if factored else float(np.linalg.eigvalsh(tested(K))[0])
    psd = smallest >= -tolerance(max(min(n, _MOST_ROWS), len(rows)), size)
    return Definiteness(smallest if smallest < -rounding else 0.0, psd, psd and len(rows) < n)


def tolerance(n: int, size: float) -> float:
    """How far below 0 an eigenvalue of n rows with values of this size may lie from rounding."""
    return _SINGLE_ROUNDOFF * math.sqrt(n) * size


def suspect_rows(K: Floats, *, centred: bool) -> Indices:
    """The pairs of rows that most break Kᵢⱼ² ≤ KᵢᵢKⱼⱼ, which holds for every Gram matrix."""
    if len(K) <= _MOST_ROWS:
        return np.empty(0, np.intp)
    pair = _worst_pair(K, np.zeros(len(K)))
    if pair and centred:  # the rule is then for the centred matrix, whose culprits may be others
        means = K.mean(axis=0)
        pair += _worst_pair(K, means - means.mean() / 2)
    return np.array(pair, np.intp)


def _worst_pair(K: Floats, shift: Floats) -> tuple[int, ...]:
    """For the symmetric matrix of Kᵢⱼ − shiftᵢ − shiftⱼ. Empty if no pair breaks the rule."""
    from margins._native.matrix_loops import fill_excess

    radii, excess = np.sqrt(np.maximum(K.diagonal() - 2 * shift, 0)), np.empty(len(K))
    given = frozen(K.view()), shift, radii, excess
    parallel_map(lambda rows: fill_excess(*given, rows.start, rows.stop), spans(len(K), _BAND))
    if excess[i := int(excess.argmax())] <= 8 * ROUNDOFF * radii.max() ** 2:
        return ()
    return i, i + int((np.abs(K[i] - shift[i] - shift) - radii[i] * radii)[i:].argmax())


def symmetric_part(K: Floats) -> Floats:
    """(K + Kᵀ)/2, read-only, where K is finite, and symmetric but for rounding.

    A large K that is read-only itself, and symmetric to its last digits, is not copied.
    """
    if len(K) > _SHARED_ROWS and _looks_symmetric(K):
        return frozen(K.copy()) if K.flags.writeable else K
    _require_symmetric(inputs.matrix(K, copy=False), np.arange(len(K)))
    mean, parts = np.empty(K.shape), spans(len(K), _TILE)

    def fill(rows: slice) -> None:
        for columns in parts:
            mean[rows, columns] = (K[rows, columns] + K[columns, rows].T) / 2

    parallel_map(fill, parts)
    return frozen(mean)


def _looks_symmetric(K: Floats) -> bool:
    """Whether Kv = Kᵀv to rounding for a random v, and the values are in range, in one pass."""
    from margins._native.matrix_loops import add_asymmetry

    v, K = np.random.default_rng(0).uniform(-1, 1, len(K)), frozen(K.view())
    v += np.sign(v)

    def sums(rows: slice) -> Floats:
        total = np.zeros(len(K) + 1)
        total[-1] = add_asymmetry(K, v, total, rows.start, rows.stop)
        return total

    with np.errstate(all="ignore"):
        totals = np.abs(np.sum(parallel_map(sums, spans(len(K), _BAND)), axis=0))
    allowed = 4 * ROUNDOFF * len(K) * np.abs(K.diagonal()).max()
    return bool(totals[-1] < inputs.LARGEST_VALUE**2 and totals[:-1].max() <= allowed)


def _require_symmetric(K: Floats, names: Indices) -> None:
    """Refuse a matrix that differs from its transpose by more than rounding."""
    parts = spans(len(K), _TILE)

    def differences(rows: slice, columns: slice) -> Floats:
        tile = K[rows, columns] - K[columns, rows].copy().T  # memory is read along its rows
        return np.asarray(np.abs(tile, out=tile))

    def worst(k: int) -> tuple[float, int, int]:
        return max((differences(parts[k], parts[m]).max(), k, m) for m in range(k, len(parts)))

    difference, k, m = max(parallel_map(worst, range(len(parts))))
    if difference and difference > 4 * _SINGLE_ROUNDOFF * max(K.max(), -K.min()):
        tile = differences(parts[k], parts[m])
        i, j = np.add(divmod(int(tile.argmax()), tile.shape[1]), (parts[k].start, parts[m].start))
        raise InputError(
            f"the kernel is not symmetric: k(row {names[i]}, row {names[j]}) is {K[i, j]:g} but "
            f"k(row {names[j]}, row {names[i]}) is {K[j, i]:g}. Use (K + K.T) / 2 if that is "
            "what you mean."
        )


def double_centred(K: Floats) -> Floats:
    """The Gram matrix of φ(xᵢ) minus their mean."""
    means = K.mean(axis=0)
    centred: Floats = K - means
    centred -= (means - means.mean())[:, None]
    return centred


def pivoted_factor(K: Floats) -> tuple[Floats, Indices]:
    """L with K = LLᵀ to rounding, and the rows at which L is lower triangular and invertible."""
    from scipy.linalg.lapack import dpstrf

    packed, order, rank, _ = dpstrf(K, lower=True)
    factor = np.empty((len(K), rank))
    factor[order - 1] = np.tril(packed[:, :rank])
    return factor, order[:rank].astype(np.intp) - 1
