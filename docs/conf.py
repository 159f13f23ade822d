"""Sphinx builds the manual: bash scripts/docs.sh"""

from mmmcia import __version__

project, release = "mmmcia", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
html_show_copyright = False
html_theme_options = {"page_width": "1200px"}
