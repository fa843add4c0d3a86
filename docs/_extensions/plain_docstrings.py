"""Read NumPy-style docstrings as `help()` shows them, with formulas in plain text."""

import re

from sphinx.ext.napoleon import Config, NumpyDocstring

# Types stay words. As fields, "array, table or matrix" would link to whatever is named `table`.
STYLE = Config(
    napoleon_custom_sections=[("Attributes", "params_style")],
    napoleon_use_param=False,
    napoleon_use_rtype=False,
)


def indent(line):
    return len(line) - len(line.lstrip())


def as_restructured_text(lines):
    """Keep the layout of an indented block, and the | and * of a formula in a sentence."""
    before, after_blank, verbatim_from = "", False, None
    for line in lines:
        if not line.strip():
            after_blank = True
            yield line
            continue
        example_ends = after_blank and verbatim_from == 0
        if verbatim_from is not None and (indent(line) < verbatim_from or example_ends):
            verbatim_from = None
        if line.startswith(">>>"):
            verbatim_from = 0
        elif verbatim_from is None and after_blank and indent(line) > indent(before):
            verbatim_from = indent(before) + 1
            yield from (" " * indent(before) + ".. code-block:: text", "")
        before, after_blank = line, False
        yield line if verbatim_from is not None else escaped(line)


def escaped(line):
    """Code in backticks stays as it is, and so do the stars of `**arguments` at a line's start."""
    return re.sub(r"(`[^`]*`|^\*+)|[|*]", lambda match: match[1] or f"\\{match[0]}", line)


def process(app, what, name, value, options, lines):
    """Napoleon is not told `what`, as it takes the words before a property's colon for a type."""
    lines[:] = [*NumpyDocstring(list(as_restructured_text(lines)), STYLE).lines(), ""]


def signature(app, what, name, value, options, arguments, returned):
    """Users create no results, so the arguments of those classes are left out."""
    is_result = what == "class" and ("._" in name or re.search(r"[( ]_\w", arguments or ""))
    return ("", None) if is_result else None


def setup(app):
    app.connect("autodoc-process-signature", signature)
    app.connect("autodoc-process-docstring", process)
