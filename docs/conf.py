"""Sphinx's settings for the site. The README has the command that builds it."""

import sys
from pathlib import Path

import margins

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = html_title = "margins"
release = margins.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
    "sphinx-mathjax-offline",  # copies MathJax into the site, which then needs no network
    "course_notebook",
    "plain_docstrings",
    "reference_links",
    "repository_links",
]

# The pages are Markdown as GitHub reads it, with its anchors and its dollar signs.
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
myst_dmath_allow_digits = myst_dmath_allow_space = False
smartquotes_action = "D"  # dashes only, as the quotes of a string must stay straight

templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "literal"
add_module_names = False
autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_member_order = "groupwise"
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": ".",
    "within_subsection_order": "ExampleTitleSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "inspect_global_variables": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
