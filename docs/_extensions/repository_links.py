"""Fit pages that are written to be read in the repository to the site.

The README and the changelog lie outside docs/, and become the pages "index" and "changelog". A link
to one of them, or to an example's script, leads to its page on the site.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE_OF = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}


def on_the_site(target):
    """Where a link leads, given its path from the root of the repository."""
    if example := re.fullmatch(r"examples/(\w+)\.py", target):
        return f"gallery/{example[1]}.rst"
    if target == "examples/":
        return "gallery/index.rst"
    if target.startswith("docs/"):
        return target.removeprefix("docs/")
    return PAGE_OF.get(target, f"../{target}")


def relinked(text, to_root):
    """The text with new targets for the links that go through the root, which is at `to_root`."""
    link = rf"(?<=\]\(){re.escape(to_root)}(?!https?:)([^)#\s]+)(?=[)#])"
    return re.sub(link, lambda match: on_the_site(match[1]), text)


def read(app, name, source):
    source[0] = relinked(source[0], "../")
    for outside, page in PAGE_OF.items():
        if page == f"{name}.md":
            app.env.note_dependency(ROOT / outside)
            source[0] = relinked((ROOT / outside).read_text("utf-8"), "") + "\n" + source[0]


def setup(app):
    app.connect("source-read", read)
