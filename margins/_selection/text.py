"""Plain-text tables."""

from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """The first column flush left and the others flush right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )
