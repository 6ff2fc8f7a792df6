"""The settings of the documentation site. `scripts/site` builds it."""

import sys
from pathlib import Path

import countfit

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project = "countfit"
release = countfit.__version__

root_doc = "docs/index"
include_patterns = ["CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "docs/generated/*.rst"]
exclude_patterns = [".*", "site", "target"]

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "matplotlib.sphinxext.plot_directive",
    "manual",
    "reference",
]

myst_heading_anchors = 4
myst_enable_extensions = ["html_image"]

default_role = "py:obj"
autosummary_generate = False
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_google_docstring = False
python_use_unqualified_type_names = True

plot_pre_code = "import countfit as cf"
plot_formats = [("png", 130)]
plot_include_source = True
plot_html_show_formats = plot_html_show_source_link = False

html_theme = "sphinx_book_theme"
html_title = "countfit"
html_theme_options = {
    "use_download_button": False,
    "footer_content_items": [],
    "navbar_persistent": [],
}
html_show_copyright = html_copy_source = False
html_static_path = ["_site/static"]
html_css_files = ["countfit.css"]
html_extra_path = ["_site/index.html"]
copybutton_exclude = ".linenos, .gp, .go"
