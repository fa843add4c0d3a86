"""Tables for a terminal and for a notebook, and short lists for a sentence."""

import html
import operator
from collections.abc import Container, Sequence


def aligned(rows: Sequence[Sequence[object]], left: Container[int] = (0,), space: int = 2) -> str:
    """The columns in `left` flush left, and the others flush right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if k in left else str.rjust for k in range(len(widths))]
    return "\n".join(
        (" " * space).join(map(operator.call, pads, row, widths)).rstrip() for row in cells
    )


def escaped(text: object) -> str:
    """HTML in which the text stays text. Dollar signs stand apart, so MathJax cannot pair them."""
    return html.escape(str(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def html_table(heading: Sequence[object] | None, rows: Sequence[Sequence[object]]) -> str:
    """A table whose first column names the rows."""

    def line(cells: Sequence[object], tag: str) -> str:
        tagged = zip(["th"] + [tag] * len(cells), map(escaped, cells), strict=False)
        return "".join(f'<{t} style="text-align:left">{text}</{t}>' for t, text in tagged)

    head = f"<thead><tr>{line(heading, 'th')}</tr></thead>" if heading else ""
    body = "".join(f"<tr>{line(cells, 'td')}</tr>" for cells in rows)
    return f"<table>{head}<tbody>{body}</tbody></table>"


def listed(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def named_rows(rows: Sequence[int]) -> str:
    """As in "row 3" or "rows 0, 1, 2"."""
    return f"row{'s' * (len(rows) != 1)} {listed(rows)}"
