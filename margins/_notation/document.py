"""A document as a list of elements, each of which writes itself as text, LaTeX and HTML."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from margins._base.formatting import aligned, escaped, html_table, printable
from margins._notation.formula import latex_text, phrase_to_latex, to_latex, to_text

_WIDTH = 96


class Verbatim(str):
    """Text that is never read as mathematics, such as the user's labels and column names."""


class Phrase(Verbatim):
    """Symbols among words, as in a legend. It needs no dollar signs, and may hold users' names."""


def _plain(text: str) -> str:
    return to_text(text) if isinstance(text, Verbatim) else text.replace("$", "")


def _latex(text: str) -> str:
    """In our own text, a formula stands between dollar signs."""
    if isinstance(text, Phrase):
        return f"${phrase_to_latex(text)}$"
    if isinstance(text, Verbatim):
        return latex_text(text)
    parts = text.split("$")
    parts[1::2] = [f"${to_latex(formula)}$" for formula in parts[1::2]]
    return "".join(parts)


def _fitted(box: str) -> str:
    """Centred, and shrunk if it is wider than the page."""
    width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
    return f"\\begin{{center}}\\resizebox{{{width}}}{{!}}{{%\n{box}}}\\end{{center}}"


@dataclass(frozen=True)
class Heading:
    title: str

    def text(self) -> str:
        return f"{_plain(self.title)}\n{'-' * len(_plain(self.title))}"

    def latex(self) -> str:
        return rf"\subsection*{{{_latex(self.title)}}}"

    def html(self) -> str:
        return f"<h4>{escaped(_plain(self.title))}</h4>"


class Paragraph:
    def __init__(self, *pieces: str) -> None:
        self.pieces = pieces

    def text(self) -> str:
        def unbroken(piece: str) -> str:
            if isinstance(piece, Verbatim):
                return _plain(piece)
            return re.sub(r"\$(.*?)\$", lambda formula: formula[1].replace(" ", "\0"), piece)

        joined = "".join(map(unbroken, self.pieces))
        lines = textwrap.fill(joined, _WIDTH, break_on_hyphens=False, break_long_words=False)
        return lines.replace("\0", " ")

    def latex(self) -> str:
        return "".join(map(_latex, self.pieces))

    def html(self) -> str:
        return f"<p>{escaped(''.join(map(_plain, self.pieces)))}</p>"


@dataclass(frozen=True)
class Display:
    """Lines of mathematics, each after a word or two such as "subject to", or none."""

    lines: Sequence[tuple[str, str]]

    def text(self) -> str:
        lead = max(len(words) + 2 * bool(words) for words, _ in self.lines)
        return "\n".join(f"    {words:<{lead}}{to_text(formula)}" for words, formula in self.lines)

    def latex(self) -> str:
        rows = [rf"\text{{{words}}}\quad & {to_latex(formula)}" for words, formula in self.lines]
        return _fitted("$\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}$")

    def html(self) -> str:
        return f"<pre>{escaped(self.text())}</pre>"


@dataclass(frozen=True)
class Table:
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def _words(self) -> list[int]:
        """The columns that hold words, not numbers."""
        return [k for k, cell in enumerate(self.rows[0]) if cell[:1].isalpha()]

    def _cells(self) -> list[list[str]]:
        return [list(map(_plain, row)) for row in (self.heading, *self.rows)]

    def text(self) -> str:
        return textwrap.indent(aligned(self._cells(), self._words), "    ")

    def latex(self) -> str:
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.heading, *self.rows))
        sides = "".join("l" if k in self._words else "r" for k in range(len(self.heading)))
        begin = rf"\renewcommand{{\arraystretch}}{{1.25}}\begin{{tabular}}{{{sides}}}"
        return _fitted("\n".join([begin, head, r"\hline", *body, r"\end{tabular}"]))

    def html(self) -> str:
        heading, *rows = self._cells()
        return html_table(heading, rows, self._words)


Element: TypeAlias = Heading | Paragraph | Display | Table

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2.2cm]{geometry}
\usepackage{amsmath,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\sloppy
\begin{document}
"""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A worked solution. Print it, show it in a notebook, or take its `latex()`."""

    _elements: tuple[Element, ...]

    def __repr__(self) -> str:
        return printable("\n\n".join(element.text() for element in self._elements))

    def latex(self, *, document: bool = True) -> str:
        """The explanation as LaTeX.

        Parameters
        ----------
        document : bool, default True
            Whether to give a whole file for pdfLaTeX. Otherwise it is the body alone, which needs
            the packages amsmath and graphicx.

        Examples
        --------
        >>> import margins as mg
        >>> source = mg.explain(mg.HardMargin([[0], [2]], [-1, 1])).latex()
        >>> source.splitlines()[0].endswith("documentclass{article}")
        True
        """
        body = "\n\n".join(element.latex() for element in self._elements)
        return f"{_PREAMBLE}{body}\n\\end{{document}}\n" if document else body

    def _repr_html_(self) -> str:
        return "\n".join(element.html() for element in self._elements)
