"""A path written out: formulas in C for a tiny problem, and a summary for any other."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from margins._analysis.exact import kernel
from margins._analysis.exact.data import RationalData
from margins._analysis.path.pieces import Pieces
from margins._base.arrays import dense
from margins._base.formatting import named_rows
from margins._kernels.kernels import map_width
from margins._notation.document import Display, Element, Paragraph, Table
from margins._notation.formula import number
from margins._notation.numbers import counted, long_vector, total

_MOST_ROWS = 30  # a path of more rows is summarised
_MOST_WEIGHTS = 21
_LISTED_EVENTS = 10
_NOISE = 1e-9


def told(reach: Sequence[int], leave: Sequence[int]) -> str:
    """An event in words."""
    verbs = [(reach, "reaches", "reach"), (leave, "leaves", "leave")]
    parts = [f"{named_rows(rows)} {forms[len(rows) > 1]}" for rows, *forms in verbs if rows]
    return f"{' and '.join(parts)} the margin" if parts else "the same rows stay on the margin"


def elements(pieces: Pieces) -> Iterator[Element]:
    """What the path is of, then its pieces or its first events, then where it ends."""
    view, count = pieces.view, len(pieces.events)
    yield Paragraph(
        f"The path of {view.name} on {counted(view.n, 'row')} has {counted(count, 'breakpoint')}."
    )
    if view.n <= _MOST_ROWS:
        yield from _written_out(pieces)
    elif count:
        rows = [[f"${number(C)}$", told(*moved)] for C, *moved in pieces.events[:_LISTED_EVENTS]]
        yield Table(["$C$", "event"], rows)
        if count > _LISTED_EVENTS:
            yield Paragraph(f"The last is at $C = {number(pieces.starts[-1])}$.")
    if pieces.end < math.inf:
        yield Paragraph(
            f"The path ends early, at $C = {number(pieces.end)}$: float64 cannot follow it "
            "further. For a larger $C$, at(C) runs a solver from there."
        )


def _written_out(pieces: Pieces) -> Iterator[Element]:
    view, ends = pieces.view, [*pieces.starts[1:], pieces.end]
    data = RationalData(view) if pieces.exact else None
    K, form = data.K if data else view.gram_matrix(), data or view.form
    p, caps = form.p, form.lo + form.hi
    for k, (start, end) in enumerate(zip(pieces.starts, ends, strict=True)):
        if k:
            yield Paragraph(f"At $C = {number(start)}$, {told(*pieces.events[k - 1][1:])}.")
        beta, rate = pieces.line(k)
        line = np.array([view.by_row(beta - start * rate), view.by_row(rate)])
        middle = (start + end) / 2 if end < math.inf else 2 * start + 1
        name, signs = ("α − α*", 1) if view.tube else ("α", view.y.astype(int))
        lines = long_vector(name, _formulas(line * signs, middle))
        if (w := _weights(pieces, data, line)) is not None:
            lines += long_vector("w", _formulas(w, middle))
        if view.intercept:
            limits = -np.array([p, 0 * p]) - (line @ K)[:, view.form.rows]
            lines += _intercept(limits, pieces.beta(middle), middle * caps, start, middle, end)
        low = f"{number(start)} ≤ C" if k else "0 < C"
        yield Paragraph(f"For ${low}{f' ≤ {number(end)}' * (end < math.inf)}$:")
        yield Display(lines)


def _weights(pieces: Pieces, data: RationalData | None, line: Any) -> Any:
    view = pieces.view
    if (map_width(view.kernel, view.X) or math.inf) > _MOST_WEIGHTS:
        return None
    if data is None:
        return line @ view.kernel.feature_map(dense(view.X))
    parts = [kernel.weights(view.kernel, data.X, coefficients) for coefficients in line]
    return None if None in parts else np.array(parts)


def _formulas(lines: Any, C: Any) -> list[str]:
    """Each column holds a constant and a slope. Rounding errors, at about this C, are dropped."""
    if lines.dtype != object:
        sizes = np.abs(lines) * [[1], [C]]
        lines = np.where(sizes > _NOISE * sizes.max(), lines, 0.0)
    return [total([(constant, ""), (slope, "C")]) for constant, slope in lines.T.tolist()]


def _intercept(
    limits: Any, beta: Any, caps: Any, start: Any, C: Any, end: Any
) -> list[tuple[str, str]]:
    """Each variable that could rise keeps b above its limit, and each that could fall, below."""
    slack = 0 if limits.dtype == object else _NOISE * np.abs(beta).max()
    rising, falling = beta < np.maximum(caps, 0) - slack, beta > np.minimum(caps, 0) + slack
    written = np.array(_formulas(limits, C))
    low = [*dict.fromkeys(written[rising][_highest(limits[:, rising], start, end)])]
    high = [*dict.fromkeys(written[falling][_highest(-limits[:, falling], start, end)])]
    if pinned := set(low) & set(high):
        return [("", f"b = {min(pinned)}")]
    below, above = (
        lines[0] if len(lines) == 1 else f"{word}({', '.join(lines)})"
        for word, lines in (("max", low), ("min", high))
    )
    return [("", f"{below} ≤ b ≤ {above}")]


def _highest(lines: Any, start: Any, end: Any) -> list[int]:
    """The lines that are the highest somewhere between start and end, from left to right."""
    (constants, slopes), slack = lines, 0 if lines.dtype == object else _NOISE
    heights = constants + start * slopes
    top = np.flatnonzero(heights >= heights.max() - slack * np.abs(heights).max())
    found = [int(max(top, key=slopes.__getitem__))]
    while True:
        k = found[-1]
        steeper = np.flatnonzero(slopes > slopes[k] + slack * np.abs(slopes).max())
        meetings = [((constants[k] - constants[j]) / (slopes[j] - slopes[k]), j) for j in steeper]
        C, j = min(meetings, key=lambda m: (m[0], -slopes[m[1]]), default=(math.inf, k))
        if end * (1 - slack) <= C:
            return found
        found.append(int(j))
