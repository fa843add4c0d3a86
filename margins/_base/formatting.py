"""Text and tables for a terminal and for a notebook, and short lists for a sentence."""

import html
import operator
import re
import sys
import unicodedata
from collections.abc import Container, Sequence

from margins._base.errors import visible

_SPELLED = str.maketrans({
    "−": "-", "—": "-", "–": "-", "·": "*", "×": "x", "‖": "||", "≥": ">=", "≤": "<=", "≠": "!=",
    "≈": "~", "±": "+/-", "⇒": "=>", "→": "->", "…": "...", "½": "1/2 ", "¼": "1/4 ", "√": "sqrt",
    "∞": "inf", "∂": "d", "∈": "in", "∘": ".*", "Σ": "sum", "ᵀ": "^T",
    "⪰": ">>", "′": "'", "λ": "lambda", "Λ": "Lambda",
})  # fmt: skip
_GREEK = re.compile("[α-ωΑ-ΡΣ-Ω]")
_SCRIPTS = re.compile("([₀-₉ᵢⱼₖ]+|[⁰¹²³⁴-⁹]+)(?=([^\\W_])?)")


def printable(text: str) -> str:
    """The text, with its symbols spelled out if standard output cannot take Unicode.

    Every `__str__` passes through here, so that `print` works under cp1252 and ASCII, and so that a
    label cannot send codes to the terminal.
    """
    text = visible(text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if "ᵢ".encode(encoding, "replace").decode(encoding) != "ᵢ":
        text = _GREEK.sub(_by_name, _SCRIPTS.sub(_on_the_line, text).translate(_SPELLED))
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _on_one_line(value: object) -> str:
    return visible(str(value)).replace("\n", "\\n").replace("\t", "\\t")


def _by_name(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1]
    return name.title() if letter[0].isupper() else name.lower()


def _on_the_line(script: re.Match[str]) -> str:
    mark = "^" if "SUPERSCRIPT" in unicodedata.name(script[1][0]) else "_"
    return mark + unicodedata.normalize("NFKC", script[1]) + " " * bool(script[2])


def aligned(rows: Sequence[Sequence[object]], left: Container[int] = (0,), space: int = 2) -> str:
    """The columns in `left` flush left, and the others flush right."""
    cells = [[printable(_on_one_line(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if k in left else str.rjust for k in range(len(widths))]
    return "\n".join(
        (" " * space).join(map(operator.call, pads, row, widths)).rstrip() for row in cells
    )


def escaped(text: object) -> str:
    """HTML in which the text stays text. Dollar signs stand apart, so MathJax cannot pair them."""
    return html.escape(str(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def markdown_text(text: str) -> str:
    """Markdown on one line in which the text stays text, and is no link, emphasis or formula."""
    coded = re.sub(r"[^\w ,=]|_", lambda mark: f"&#{ord(mark[0])};", _on_one_line(text))
    return re.sub("&#(36|92);", r"<span>\g<0></span>", coded)  # $ and \, as in `escaped`


def html_table(
    heading: Sequence[object] | None,
    rows: Sequence[Sequence[object]],
    left: Container[int] = (0,),
    notes: Sequence[object] = (),
) -> str:
    """`aligned` for a notebook, with each note as a paragraph below. Nothing is read as markup."""

    def line(cells: Sequence[object], tag: str) -> str:
        sides = ("left" if k in left else "right" for k in range(len(cells)))
        return "".join(
            f'<{tag} style="text-align:{side}">{escaped(_on_one_line(cell))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    head = f"<thead><tr>{line(heading, 'th')}</tr></thead>" if heading else ""
    body = "".join(f"<tr>{line(cells, 'td')}</tr>" for cells in rows)
    below = "".join(f"<p>{escaped(note)}</p>" for note in notes)
    return f"<table>{head}<tbody>{body}</tbody></table>{below}"


def listed(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(_on_one_line, items[:most])) + more


def named_rows(rows: Sequence[int], most: int = 8) -> str:
    """As in "row 3" or "rows 0, 1, 2"."""
    return f"row{'s' * (len(rows) != 1)} {listed(rows, most)}"


def in_bytes(size: float) -> str:
    """A size such as "1.5 GB"."""
    power = min((len(str(round(size * 1.0005))) - 1) // 3, 4)
    return f"{size / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
