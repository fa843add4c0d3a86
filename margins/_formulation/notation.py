"""Formulas are written once, in Unicode, and translated to LaTeX."""

import re

_SUBSCRIPTS = dict(zip("ᵢⱼ₁∞", ["i", "j", "1", r"\infty"], strict=True))
_SYMBOLS = {
    "½": r"\tfrac{1}{2}", "¼": r"\tfrac{1}{4}", "‖": r"\|", "²": "^2", "·": r"\cdot ", "−": "-",
    "≥": r"\ge ", "≤": r"\le ", "Σ": r"\sum ", "α": r"\alpha ", "ε": r"\varepsilon ",
    "ν": r"\nu ", "ξ": r"\xi ", "ρ": r"\rho ", "φ": r"\varphi ", "*": "^*",
    "⇒": r"\Rightarrow ",
}  # fmt: skip
_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip


def to_latex(formula: str) -> str:
    """LaTeX, for math mode, of a formula such as "½‖w‖² + Σᵢ Cᵢ ξᵢ"."""
    lowered = re.sub(
        f"[{''.join(_SUBSCRIPTS)}]+",
        lambda run: "_{" + "".join(_SUBSCRIPTS[c] for c in run.group()) + "}",
        formula,
    )
    return lowered.translate(str.maketrans(_SYMBOLS)).replace(" _", "_")


def latex_text(text: str) -> str:
    """The user's text, safe in LaTeX's text mode."""
    return text.translate(str.maketrans(_ESCAPES))
