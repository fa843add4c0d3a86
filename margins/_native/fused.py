"""The compiled loop for kernels of the form f(s·a·b + tₐ + t_b), in float32 or float64.

One side is packed into a strip, with a point in each lane: the lanes of each feature, one after
another. The points of the other side pass over the strip. A value goes from its dot product through
f to the sum without leaving the first cache.
"""

from typing import Any, NamedTuple

import numpy as np

from margins._native.jit import compiled, helper, inlined, scratch
from margins._native.simd import count, dot, exp2, load, multiply_add, prefetch, store, tanh

ABREAST = 4
"""Dense points that pass together, so that each load from the strip serves them all."""

# The places in a strip. The first takes the features that no passing point has, and is not read.
_TERMS, _DOTS = 1, 2
FIRST_FEATURE = _DOTS + ABREAST

SUMMED = 16
"""Terms that are added before they join the rest, which keeps rounding errors small."""
FLUSHED = 512
"""Terms after which their sum goes on in float64."""

_AHEAD = 8  # rows of a block that are fetched before they are written
_PACKED = 32  # features of dense rows that are packed together, so that the strip's part stays near


class Points(NamedTuple):
    """Rows in CSR's three arrays, and the term t of each. Dense rows have no `indices`."""

    starts: Any
    indices: Any
    data: Any
    terms: Any
    shift: Any
    """To subtract from each row, unless it is empty."""


class Passing(NamedTuple):
    """The points that pass, in the strip's precision, and f."""

    entries: Any
    """Times √s. Dense rows are filled up with zeros to a multiple of ABREAST."""
    terms: Any
    places: Any
    """Where in the strip each feature starts."""
    root: float
    """√s"""
    degree: int
    """f is 2^x if this is 0, tanh x if it is negative, and else x^degree."""


class Listed(NamedTuple):
    """Where only entries that are not 0 pass: each point's first, and each one's place."""

    starts: Any
    offsets: Any

    @staticmethod
    def of(points: int, entries: int) -> "Listed":
        """Room for so many, which `list_entries` fills."""
        return Listed(np.zeros(points + 1, np.uintp), np.empty(entries, np.uint32))


@compiled
def sweep(
    listed: Listed | None,
    packed: Points,
    rows: Any,
    passing: Passing,
    strip: Any,
    weights: Any,
    sums: Any,
    block: Any,
    targets: Any,
    mirrored: Any,
) -> None:
    """With K = k(packed[rows], passing): sums += K @ weights, or block[targetⱼ + i] = Kᵢⱼ.

    With `sums` and `mirrored`, also mirrored += Kᵀ @ block, where zeros fill up the last lanes.
    An output that is not wanted is empty. `strip` starts as zeros. Where `weights` is a matrix,
    it and `sums` have a row for each product, and `block` is lanes of zeros: SUMMED, and one
    for each product. That is a version of its own, which only several outputs compile.
    """
    entries, terms, places, root, degree = passing
    lanes, width = count(strip), len(places)
    zero = load(strip, 0)
    for first in range(0, len(rows), lanes):
        last = min(first + lanes, len(rows))
        _pack(packed, rows, first, last, root, places, strip)
        whole = total = zero
        for j in range(len(targets)):
            if listed is None:
                if j % ABREAST == 0:
                    _dots(entries, terms, j, width, strip)
                x = load(strip, (_DOTS + j % ABREAST) * lanes)
            else:
                x = multiply_add(1, load(strip, _TERMS * lanes), terms[j])
                for k in range(listed.starts[j], listed.starts[j + 1]):
                    x = multiply_add(entries[k], load(strip, np.intp(listed.offsets[k])), x)
            if degree == 0:
                values = exp2(x)
            elif degree < 0:
                values = tanh(x)
            else:
                values = x
                for _ in range(degree - 1):
                    values = multiply_add(values, x, zero)
            if weights.ndim == 2:
                store(block, j % SUMMED * lanes, values)
                if j % SUMMED == SUMMED - 1 or j + 1 == len(targets):
                    _add_products(weights, j - j % SUMMED, j + 1, block, zero)
            elif len(sums):
                total = multiply_add(weights[j], values, total)
                if len(mirrored):
                    mirrored[j] += dot(load(block, first), values)
                if j % SUMMED == SUMMED - 1:
                    whole, total = multiply_add(1, total, whole), zero
                    if j % FLUSHED == FLUSHED - 1:
                        _add_lanes(whole, strip, sums, first, last)
                        whole = zero
            elif last - first == lanes:
                store(block, targets[j] + first, values)
                ahead = targets[min(j + _AHEAD, len(targets) - 1)] + first
                for line in range(4):  # the processor cannot follow hundreds of rows at once
                    prefetch(block, ahead + (line + 1) * lanes // 4 - 1)
            else:
                store(strip, 0, values)
                for i in range(np.uintp(last - first)):
                    block[np.uintp(targets[j] + first) + i] = strip[i]
        if weights.ndim == 2:
            for k in range(len(sums)):
                for i in range(last - first):
                    sums[k, np.uintp(first + i)] += block[np.uintp((SUMMED + k) * lanes + i)]
                store(block, (SUMMED + k) * lanes, zero)
        else:
            _add_lanes(multiply_add(1, total, whole), strip, sums, first, last)
        if len(packed.indices):  # back to zeros; dense rows overwrite every place anyway
            _pack(packed, rows, first, last, 0.0, places, strip)


@inlined
def _add_lanes(lanes: Any, strip: Any, sums: Any, first: int, last: int) -> None:
    store(strip, 0, lanes)
    for i in range(first, min(last, len(sums))):
        sums[np.uintp(i)] += strip[np.uintp(i - first)]


@helper
def _add_products(weights: Any, first: int, last: int, room: Any, zero: Any) -> None:
    """Add the values of these passing points, which start the room, to each total after them."""
    lanes = count(room)
    for k in range(len(weights)):
        total = zero
        for j in range(first, last):
            total = multiply_add(weights[k, np.uintp(j)], load(room, (j - first) * lanes), total)
        place = (SUMMED + k) * lanes
        store(room, place, multiply_add(1, total, load(room, place)))


@helper
def _dots(entries: Any, terms: Any, j: int, width: int, strip: Any) -> None:
    """Put s·a·b + tₐ + t_b in the strip, for the ABREAST dense points from j on."""
    lanes, own = count(strip), load(strip, _TERMS * count(strip))
    p, q = multiply_add(1, own, terms[j]), multiply_add(1, own, terms[j + 1])
    r, s = multiply_add(1, own, terms[j + 2]), multiply_add(1, own, terms[j + 3])
    for k in range(width):
        feature, at = load(strip, (FIRST_FEATURE + k) * lanes), j * width + k
        p = multiply_add(entries[np.uintp(at)], feature, p)
        q = multiply_add(entries[np.uintp(at + width)], feature, q)
        r = multiply_add(entries[np.uintp(at + 2 * width)], feature, r)
        s = multiply_add(entries[np.uintp(at + 3 * width)], feature, s)
    store(strip, _DOTS * lanes, p)
    store(strip, (_DOTS + 1) * lanes, q)
    store(strip, (_DOTS + 2) * lanes, r)
    store(strip, (_DOTS + 3) * lanes, s)


@helper
def _pack(
    points: Points, rows: Any, first: int, last: int, root: float, places: Any, strip: Any
) -> None:
    """Write these rows into the strip, a lane each. Unsigned indices spare a test of the sign."""
    starts, indices, data, terms, shift = points
    step = len(places) if len(indices) else _PACKED
    for skipped in range(0, len(places), step):
        for lane in range(np.uintp(last - first)):
            row = np.uintp(rows[first + np.intp(lane)])
            strip[np.uintp(_TERMS * count(strip)) + lane], start = terms[row], starts[row]
            end = min(start + skipped + step, starts[row + np.uintp(1)])
            for k in range(np.uintp(start + skipped), np.uintp(end)):
                feature = np.uintp(indices[k]) if len(indices) else k - np.uintp(start)
                strip[places[feature] + lane] = root * (
                    data[k] - (shift[feature] if len(shift) else 0)
                )


@compiled
def exponentials(dots: Any, scale: float, row_terms: Any, column_terms: Any) -> None:
    """Turn a flat tile of dot products, as BLAS gives them, into 2^(s·a·b + tₐ + t_b)."""
    lanes, width, factor = count(dots), len(column_terms), dots.dtype.type(scale)
    for i in range(len(row_terms)):
        row, own = dots[i * width : (i + 1) * width], row_terms[i]
        for j in range(width):
            row[j] = factor * row[j] + own + column_terms[j]
    whole, rest = len(dots) - len(dots) % lanes, scratch(lanes, dots.dtype)
    for j in range(len(dots) - whole):
        rest[j] = dots[whole + j]
    for first in range(0, whole + 1, lanes):
        array, start = (dots, first) if first < whole else (rest, 0)
        store(array, start, exp2(load(array, start)))
    for j in range(len(dots) - whole):
        dots[whole + j] = rest[j]


@compiled
def list_entries(
    points: Points, members: Any, lanes: int, places: Any, listed: Listed, entries: Any
) -> int:
    """List the members' entries that are not 0, and return the size of a strip for them.

    Only their features get places, so a strip stays small however wide the rows are.
    """
    filled, size = 0, FIRST_FEATURE * lanes
    for j in range(len(members)):
        start = points.starts[members[j]]
        for k in range(start, points.starts[members[j] + 1]):
            feature = points.indices[k] if len(points.indices) else k - start
            entry = points.data[k] - (points.shift[feature] if len(points.shift) else 0)
            if entry != 0:
                if places[feature] == 0:
                    places[feature], size = size, size + lanes
                listed.offsets[filled], entries[filled] = places[feature], entry
                filled += 1
        listed.starts[j + 1] = filled
    return size
