"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

import inspect
import os
from pathlib import Path

import smchoice

project = "smchoice"
author = "The smchoice developers"
copyright = author
release = smchoice.__version__

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build", "jupyter_execute"]
html_theme = "furo"
html_title = f"smchoice {release}"
toc_object_entries_show_parents = "hide"
default_role = "py:obj"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# The build runs each page's cells in an empty folder, and fails if one does. A cell tagged
# remove-cell is not shown: it asserts what the text says about the output above it.
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 300  # A cell may have to compile.
nb_merge_streams = True
nb_output_stderr = "remove"  # Progress bars, and the notice of compiling.
os.environ["PYTHONSTARTUP"] = str(Path(__file__).with_name("_startup.py"))
os.environ.pop("MPLBACKEND", None)  # The kernel's own backend puts pictures in the page.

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
