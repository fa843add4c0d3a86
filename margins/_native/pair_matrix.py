"""The kernel matrix of a pair of classes, read in place from tiles that many pairs share."""

from typing import Any, NamedTuple

import numpy as np

from margins._native.jit import helper, scratch


class Tiles(NamedTuple):
    """K within a band of classes, within a later band or the same one, and between the two."""

    first: Any
    second: Any
    between: Any
    spans: Any
    """For each pair and each of its classes: its first row in its band, and how many it has."""
    same: bool
    """Whether the two bands are one."""


class Workspace(NamedTuple):
    """Scratch for one pair at a time."""

    turned: Any
    shown: Any
    """A read-only view of it, which has the type of the tiles."""
    places: Any
    """Four rows of whole numbers."""
    Q: Any
    scan: Any


class Pair(NamedTuple):
    """K for the m rows from `a` in the first band, followed by the n from `b` in the second."""

    first: Any
    second: Any
    between: Any
    a: int
    m: int
    b: int
    n: int
    same: bool
    turned: Any
    """The columns of `between` that were asked for, each as a row."""
    shown: Any
    places: Any
    """Where each column ends in `turned`, or 0; and last, how much of that is used."""


@helper
def pair_of(tiles: Tiles, number: int, space: Workspace) -> Pair:
    """One of the tiles' pairs."""
    spans = tiles.spans[number]
    a, m, b, n = spans[0, 0], spans[0, 1], spans[1, 0], spans[1, 1]
    for j in range(n + 1):
        space.places[0, j] = 0
    first, second, between, _, same = tiles
    return Pair(
        first, second, between, a, m, b, n, same, space.turned, space.shown, space.places[0]
    )


@helper
def row_of(K: Pair, i: int) -> tuple[Any, Any]:
    """Row i, at the first class and at the second."""
    first, second, between, a, m, b, n, same, turned, shown, places = K
    if i < m:
        return first[a + i][a : a + m], between[a + i][b : b + n]
    j = i - m
    if same:
        return first[b + j][a : a + m], first[b + j][b : b + n]
    if not places[j]:
        target = turned[places[n] :]
        for k in range(m):
            target[k] = between[np.uintp(a + k), np.uintp(b + j)]
        places[j] = places[n] = places[n] + m
    return shown[places[j] - m : places[j]], second[b + j][b : b + n]


@helper
def fill_diagonal(K: Pair, diagonal: Any) -> None:
    """Kᵢᵢ"""
    for i in range(K.m):
        diagonal[i] = K.first[K.a + i, K.a + i]
    for j in range(K.n):
        diagonal[K.m + j] = K.second[K.b + j, K.b + j]


@helper
def fill_scores(K: Pair, beta: Any, scores: Any) -> None:
    """scores = Kβ"""
    used, factors, count = scratch(len(beta) + 4, np.intp), scratch(len(beta) + 4), 0
    for i in range(len(beta)):
        scores[i], used[count], factors[count] = 0, i, beta[i]
        count += beta[i] != 0
    for k in range(0, count, 4):  # four at a time, which keeps more of memory's bandwidth busy
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        one, two = row_of(K, used[k]), row_of(K, used[min(k + 1, count - 1)])
        three, four = row_of(K, used[min(k + 2, count - 1)]), row_of(K, used[min(k + 3, count - 1)])
        for side in range(2):
            A, B, C, D, target = one[side], two[side], three[side], four[side], scores[side * K.m :]
            for t in range(len(A)):
                target[t] += p * A[t] + q * B[t] + r * C[t] + s * D[t]
