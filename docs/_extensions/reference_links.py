"""Link a public name in backticks, such as `SoftMargin` or `mg.tune`, to its reference page."""

import re

from docutils import nodes
from sphinx.util.nodes import make_refnode

# A bare word in lower case, such as `path`, may as well be an argument or a command.
NAME = re.compile(r"(?:mg\.|margins\.|(?=[A-Z]|\w+\.))([\w.]+)(?:\(.*\))?")


def link(app, doctree, page):
    documented = app.env.domains["py"].objects
    results = {  # these have no public path
        path.rpartition(".")[2]: entry
        for path, entry in documented.items()
        if entry.objtype == "class" and "._" in path and not entry.aliased
    }
    # A docstring's types are set in italics.
    for code in list(doctree.findall(lambda n: isinstance(n, (nodes.literal, nodes.emphasis)))):
        name = NAME.fullmatch(code.astext())
        target = name and documented.get(f"margins.{name[1]}", results.get(name[1]))
        in_text = isinstance(code.parent, (nodes.paragraph, nodes.strong))
        in_link = isinstance(code.parent.parent, nodes.reference)
        if target and target.docname != page and in_text and not in_link:
            code.replace_self(make_refnode(app.builder, page, target.docname, "", code.deepcopy()))


def setup(app):
    app.connect("doctree-resolved", link)
