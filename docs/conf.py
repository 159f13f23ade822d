"""Sphinx builds the manual: bash scripts/docs.sh"""

from mmmcia import __version__

project, release = "mmmcia", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_numpy_docstring = False
napoleon_use_param = False  # so that arguments described together stay together
toc_object_entries = False
html_show_copyright = False
html_theme_options = {"page_width": "1400px", "body_max_width": "none", "code_font_size": "0.8em"}


def _state_no_type(app, what, name, obj, options, lines):
    """Napoleon takes whatever stands before a field's first colon for its type."""
    if what in ("attribute", "property") and lines and lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", _state_no_type, priority=400)
