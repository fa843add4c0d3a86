"""A document as a list of elements, each of which writes itself as text, LaTeX and Markdown."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from margins._base.formatting import aligned, markdown_text, printable
from margins._notation.formula import (
    for_pdflatex,
    from_phrase,
    to_aligned,
    to_latex,
    to_text,
    words_to_latex,
)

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
        return f"${to_latex(from_phrase(text))}$"
    if isinstance(text, Verbatim):
        return " ".join(f"${words_to_latex(word)}$" for word in text.split())
    parts = text.split("$")
    parts[1::2] = [f"${to_latex(formula)}$" for formula in parts[1::2]]
    return "".join(parts)


def _markdown(text: str) -> str:
    plain = isinstance(text, Verbatim) and not isinstance(text, Phrase)
    return markdown_text(text) if plain else _latex(text)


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

    def markdown(self) -> str:
        return f"#### {_markdown(self.title)}"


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

    def markdown(self) -> str:
        return "".join(map(_markdown, self.pieces))


@dataclass(frozen=True)
class Display:
    """Lines of mathematics, each after a word or two such as "subject to", or none."""

    lines: Sequence[tuple[str, str]]
    labels: Sequence[str] = ()
    """What stands in brackets after each line, if anything does."""

    def text(self) -> str:
        lead = max(len(words) + 2 * bool(words) for words, _ in self.lines)
        lines = [f"    {words:<{lead}}{to_text(formula)}" for words, formula in self.lines]
        labelled = {k: to_text(label) for k, label in enumerate(self.labels) if label}
        width = max((len(lines[k]) for k in labelled), default=0)
        for k, label in labelled.items():
            lines[k] = f"{lines[k]:<{width}}   ({label})"
        return "\n".join(lines)

    def latex(self) -> str:
        return _fitted(f"${to_aligned(self.lines, self.labels)}$")

    def markdown(self) -> str:
        return f"$$\n{to_aligned(self.lines, self.labels)}\n$$"


@dataclass(frozen=True)
class Table:
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def _words(self) -> list[int]:
        """The columns that hold words, not numbers."""
        return [k for k, cell in enumerate(self.rows[0]) if cell[:1].isalpha()]

    def text(self) -> str:
        cells = [list(map(_plain, row)) for row in (self.heading, *self.rows)]
        return textwrap.indent(aligned(cells, self._words), "    ")

    def latex(self) -> str:
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.heading, *self.rows))
        sides = "".join("l" if k in self._words else "r" for k in range(len(self.heading)))
        begin = rf"\renewcommand{{\arraystretch}}{{1.25}}\begin{{tabular}}{{{sides}}}"
        return _fitted("\n".join([begin, head, r"\hline", *body, r"\end{tabular}"]))

    def markdown(self) -> str:
        head, *body = (list(map(_markdown, row)) for row in (self.heading, *self.rows))
        sides = [":--" if k in self._words else "--:" for k in range(len(head))]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, sides, *body))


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
        r"""The explanation as LaTeX.

        Parameters
        ----------
        document : bool, default True
            Whether to give a whole file for pdfLaTeX. Otherwise it is the body alone, which needs
            the packages amsmath and graphicx.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.explain(mg.HardMargin([[0], [2]], [-1, 1])).latex())
        \documentclass{article}
        ...
        \end{document}
        """
        body = for_pdflatex("\n\n".join(element.latex() for element in self._elements))
        return f"{_PREAMBLE}{body}\n\\end{{document}}\n" if document else body

    def _repr_markdown_(self) -> str:
        """Not HTML, in which VS Code typesets nothing, and which any notebook would prefer."""
        return "\n\n".join(element.markdown() for element in self._elements)
