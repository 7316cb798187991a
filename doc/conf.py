"""Sphinx settings: ``sphinx-build -W doc doc/_build``."""

from docutils.nodes import SkipNode
from latex2mathml.converter import convert

import sklearn_recog

project = "sklearn_recog"
release = sklearn_recog.__version__
copyright = "2027, the sklearn_recog developers"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"
html_title = project
html_math_renderer = "mathml"

myst_enable_extensions = ["amsmath", "dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}


def _leave_unlinked(app, env, node, text):
    """Inherited docstrings refer to a page of scikit-learn's own manual."""
    return text if node["reftarget"] == "accuracy_score" else None


def _write_mathml(writer, node):
    """Browsers draw MathML themselves, so the formulas also show offline."""
    if node.tagname == "math":
        writer.body.append(convert(node.astext()))
    else:
        formula = convert(node.astext(), display="block")
        writer.body.append(f'<div style="overflow: auto hidden">{formula}</div>')
    raise SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (_write_mathml, None), (_write_mathml, None))
    app.connect("missing-reference", _leave_unlinked)
