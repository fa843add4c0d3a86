"""The `Formula` type. Its symbols are written once, in Unicode, and rendered as text or LaTeX."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise, zip_longest
from typing import Any, NamedTuple

from margins._base.errors import visible

SUBSCRIPTS, SUPERSCRIPTS = "₀₁₂₃₄₅₆₇₈₉", "⁰¹²³⁴⁵⁶⁷⁸⁹"

SUM, SERIES, ENTRYWISE, PRODUCT, POWER, ATOM = range(6)
"""Precedence, from the loosest. A Σ or a quotient is a `SERIES`: it would take in what follows."""

_OPEN, _CLOSE = "\ue000", "\ue001"  # around a name in a formula; no user's text holds them
_NAME = re.compile(f"{_OPEN}(.*?){_CLOSE}", re.DOTALL)
_WORDS = re.compile(r"(?<!\w)[A-Za-z']{2,}(?:,? (?:[A-Za-z']{2,}|a|\d[\d,]*))*(?!\w)")

_LOWERED = dict(
    zip(f"ᵢⱼₖₗ∞{SUBSCRIPTS}", ["i", "j", "k", "l", r"\infty", *"0123456789"], strict=True)
)
_RAISED = dict(zip(f"*ᵀ′{SUPERSCRIPTS}", ["*", r"\top", r"\prime", *"0123456789"], strict=True))
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "  # noqa: SIM905
        "tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Phi Psi Omega".split(),
        strict=True,
    )
)
_SYMBOLS = {
    **{letter: f"\\{name} " for letter, name in _GREEK.items()},
    "½": r"\tfrac{1}{2}", "¼": r"\tfrac{1}{4}", "‖": r"\|", "·": r"\cdot ", "−": "-",
    "≥": r"\ge ", "≤": r"\le ", "≠": r"\ne ", "≈": r"\approx ", "Σ": r"\sum ", "×": r"\times ",
    "⇒": r"\Rightarrow ", "…": r"\dots ", "∘": r"\circ ", "∈": r"\in ", "⪰": r"\succeq ",
    "∂": r"\partial ", "𝟏": r"\mathbf{1}", "ℓ": r"\ell ",
}  # fmt: skip
_SPECIAL = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\backslash", "^": r"\hat{\ }", "~": r"\sim", "`": r"\grave{\ }", "|": r"\vert",
    "<": r"<", ">": r">", "@": "@", **_SYMBOLS,
}  # fmt: skip
"""What a user's text sets in math mode. Within \\text, each renderer has other escapes, or none."""
_NO_GLYPH = re.compile("[^\n -~À-ž]|[ĦħĸĿŀŉŦŧ]")  # what pdfLaTeX's T1 fonts cannot set
_LONGEST_LINE = 80  # characters of a formula that fit across a page
_BESIDE_LABELS = 55  # and that leave room for a column of labels


class Formula(NamedTuple):
    """`factor` times `text`. A number has no text, and a sum keeps its `terms`."""

    text: str = ""
    precedence: int = ATOM
    factor: float = 1.0
    terms: tuple["Formula", ...] = ()

    def __str__(self) -> str:
        return self.within(SUM)

    def __neg__(self) -> "Formula":
        return self._replace(factor=-self.factor)

    def times(self, factor: float) -> "Formula":
        """A multiple, rounded so that a factor which should be 1 or ½ is."""
        return self._replace(factor=float(f"{factor * self.factor:.12g}"))

    @property
    def unscaled(self) -> "Formula":
        return self._replace(factor=1.0)

    def within(self, precedence: int) -> str:
        """As the operand of an operator with this precedence, so in brackets if it needs them."""
        text, own, size = self.text, self.precedence, number(abs(self.factor))
        if not text:
            text = number(self.factor)
        elif self.factor != 1:
            text = self.unscaled.within(SERIES)
            fraction = {"0.5": "½", "0.25": "¼"}.get(size)
            lead = fraction + " " * (text[0] not in "‖(") if fraction else f"{size} "
            text = "−" * int(self.factor < 0) + lead * (size != "1") + text
            own = PRODUCT if own == SUM else min(own, PRODUCT)
        return text if (SUM if self.factor < 0 else own) >= precedence else f"({text})"


def added(summands: Iterable[Formula]) -> Formula:
    """The sum, without its zeros, and with a minus sign between terms where one is negative."""
    nested = (part.terms if part.terms and part.factor == 1 else [part] for part in summands)
    terms = tuple(term for group in nested for term in group if term.factor)
    if len(terms) < 2:
        return terms[0] if terms else Formula(factor=0.0)
    return Formula(" ".join([str(terms[0]), *map(signed, terms[1:])]), SUM, terms=terms)


def signed(term: Formula) -> str:
    """A term that follows another, as in "+ 2 x" or "− (x + y)"."""
    return f"− {(-term).within(SERIES)}" if term.factor < 0 else f"+ {term}"


def named(name: str) -> str:
    """A word within a formula. It stays text, unless it is a single letter."""
    return name if re.fullmatch(f"[a-zA-Z{''.join(_GREEK)}]", name) else f"{_OPEN}{name}{_CLOSE}"


def number(value: Any) -> str:
    """A fraction or a whole number as it is, and a float to six digits."""
    text = str(value) if isinstance(value, Fraction | int) else f"{value + 0.0:.6g}"
    return text.replace("-", "−")


def raised(base: str, exponent: float) -> str:
    """As in x², √x and x^{1.5}. The base is a symbol, or is in brackets."""
    shown = number(exponent)
    if shown == "0.5":
        return f"√{base}"
    return base + {"1": "", "2": "²", "3": "³"}.get(shown, f"^{{{shown}}}")


def subscript(k: int) -> str:
    """As the 12 in α₁₂."""
    return "".join(SUBSCRIPTS[int(digit)] for digit in str(k))


def to_text(formula: str) -> str:
    """A formula for the terminal."""
    return _NAME.sub(r"\1", formula)


def to_latex(formula: str) -> str:
    """LaTeX, for math mode, of a formula such as "½‖w‖² + Σᵢ Cᵢ ξᵢ" or "√2 x₁ − 3/4"."""
    parts = _NAME.split(_with_roots(_with_tall_norms(formula)))
    for k in range(1, len(parts), 2):  # math mode drops the spaces around a word
        parts[k - 1] = re.sub(r"(?<=[^\s+−=≤≥∈⇒]) $|^ $", r"\\ ", parts[k - 1])
        parts[k + 1] = re.sub(r"^ (?=\w)", r"\\ ", parts[k + 1])
        words = words_to_latex(parts[k])
        parts[k] = f"{{{words}}}" if parts[k - 1].endswith("_") else words
    parts[::2] = map(_symbols, parts[::2])
    return re.sub(r"(?<!\\) +$", "", "".join(parts))  # Markdown wants no space before a closing $


def to_aligned(lines: Sequence[tuple[str, str]], labels: Sequence[str] = ()) -> str:
    """An `aligned` environment of formulas, each after some words and before its label."""
    rows, widest = [], max(len(formula) for _, formula in lines)
    gap = "&&" if widest <= _BESIDE_LABELS else r"\qquad"
    for (lead, formula), label in zip_longest(lines, labels):
        first, *rest = map(to_latex, _broken(formula))
        lead = f"{lead} {{}}" if lead.endswith("=") else rf"\text{{{lead}}} \quad " * bool(lead)
        first = re.sub(r"^-(?! )", "{-}", first)  # a sign, which TeX would space as a subtraction
        rows.append(f"{lead}& {first}")
        rows += [rf"& \quad {{}}{line}" for line in rest]
        rows[-1] += f" {gap} ({to_latex(label)})" if label else ""
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _broken(formula: str) -> list[str]:
    """The lines of a long formula, which break before a sign or after a comma outside brackets."""
    plain, lines, start = _masked(formula), [], 0
    depths = list(accumulate((c in "([{") - (c in ")]}") for c in plain))
    gaps = [m.start() for m in re.finditer(" (?=[+−] )|(?<=,) ", plain) if not depths[m.start()]]
    for gap, following in pairwise([*gaps, len(formula)]):
        if following - start > _LONGEST_LINE:
            lines.append(formula[start:gap])
            start = gap + 1 + (formula[gap + 1] == " ")
    return [*lines, formula[start:]]


def _masked(formula: str) -> str:
    """With an x for each character of a name, so that its brackets are the formula's own."""
    return _NAME.sub(lambda name: "x" * len(name[0]), formula)


def from_phrase(phrase: str) -> str:
    """The formula of a legend's mix of symbols and words, such as "x₂ᵢ is row i of X₂"."""
    parts = _NAME.split(phrase)
    parts[::2] = [_WORDS.sub(lambda words: named(words[0]), part) for part in parts[::2]]
    parts[1::2] = map(named, parts[1::2])
    return "".join(parts)


def _with_tall_norms(formula: str) -> str:
    """The bars of a norm are as tall as a Σ between them."""
    for norm in reversed(list(re.finditer("‖[^‖]*‖", _masked(formula)))):
        if "Σ" in norm[0]:
            start, end = norm.start(), norm.end() - 1
            formula = rf"{formula[:start]}\Bigl{formula[start:end]}\Bigr{formula[end:]}"
    return formula


def _with_roots(formula: str) -> str:
    """LaTeX's root in place of each √ that is followed by a symbol or by brackets."""
    plain = _masked(formula)
    found = re.search(r"√(?:\(|x+|[^\W\d])[ᵢⱼₖₗ₀-₉′*]*", plain)
    if found is None:
        return formula
    start, end = found.span()
    inside = formula[start + 1 : end]
    if inside[0] == "(":
        depths = accumulate((c == "(") - (c == ")") for c in plain[start + 1 :])
        end = start + 2 + list(depths).index(0)
        inside = formula[start + 2 : end - 1]
    return formula[:start] + _with_roots(rf"\sqrt{{{inside}}}{formula[end:]}")


def _symbols(formula: str) -> str:
    formula = formula.replace("<=", "≤").replace(">=", "≥").replace("==", "=")
    formula = re.sub(r"((?:\d*√)?\d+)/(\d+)", r"\\tfrac{\1}{\2}", formula)
    formula = re.sub(r"√(\d+)", r"\\sqrt{\1}", formula)
    formula = re.sub(r"(?<=\d)e([-+−]?)0*(\d+)", r"×10^{\1\2}", formula).replace("{+", "{")
    formula = re.sub("exp|log|tanh|max|min", r"\\\g<0>", formula)
    formula = formula.replace(": ", r"\colon ").replace(":", r"\mathopen{:}")  # as in x[:-1]
    formula = re.sub(r"(?<!\\)  +", r" \\quad ", formula)
    for mark, letters in (("_", _LOWERED), ("^", _RAISED)):
        table = str.maketrans(letters)
        runs = re.split(f"([{''.join(letters)}]+)", formula)
        runs[1::2] = [f"{mark}{{{run.translate(table)}}}" for run in runs[1::2]]
        formula = "".join(runs)
    formula = re.sub(r"(_\{[^{}]*\})_", r"\1{}_", formula)  # X₂ of g: TeX refuses two subscripts
    return formula.translate(str.maketrans(_SYMBOLS)).replace(" _", "_")


def words_to_latex(text: str) -> str:
    """Any text for math mode, in the LaTeX that pdfLaTeX, MathJax and KaTeX all read alike."""
    special = re.escape("".join(_SPECIAL))
    parts = re.split(f"([{special}]|(?<=[-',])(?=[-',]))", " ".join(visible(text).split()))
    parts[::2] = [rf"\text{{{words}}}" if words else "" for words in parts[::2]]
    parts[1::2] = [f"{{{_SPECIAL[c]}}}" if c else "" for c in parts[1::2]]  # "" parts a ligature
    return "".join(parts)


def for_pdflatex(source: str) -> str:
    """With its code in place of each character that has no glyph, which would stop pdfLaTeX."""
    return _NO_GLYPH.sub(lambda character: f"[U+{ord(character[0]):04X}]", source)
