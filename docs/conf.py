"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

import inspect

import smchoice

project = "smchoice"
author = "The smchoice developers"
copyright = author
release = smchoice.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = f"smchoice {release}"
toc_object_entries_show_parents = "hide"
default_role = "py:obj"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "exclude-members": "results_class, initialize"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False


def skip_what_is_not_ours(app, what, name, member, skip, options):
    """Leave what statsmodels' base classes define to statsmodels' own manual."""
    function = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "func", member))
    return skip or not (getattr(function, "__module__", None) or "").startswith("smchoice")


def setup(app):
    app.connect("autodoc-skip-member", skip_what_is_not_ours)
