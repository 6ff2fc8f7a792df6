"""The API reference: a page for each public name, and their lists in ``api.md``."""

import dataclasses
import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

import countfit as cf

_PLACE = "<!-- The site lists every public name here. -->"
_SECTIONS = (
    "Analyses of a table",
    "Other functions",
    "Results",
    "Other classes",
    "Plots",
    "Modules",
)


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("builder-inited", _write_pages)
    app.connect("source-read", _add_lists)
    app.connect("autodoc-process-docstring", _draw_examples)
    app.connect("autodoc-process-docstring", _keep_colons, priority=400)
    return {"parallel_read_safe": True}


def _public() -> dict[str, object]:
    names = {f"countfit.{name}": getattr(cf, name) for name in cf.__all__}
    names |= {f"countfit.plot.{name}": getattr(cf.plot, name) for name in cf.plot.__all__}
    return {name: own for name, own in names.items() if callable(own) or inspect.ismodule(own)}


def _section(name: str, own: object) -> str:
    if name.startswith("countfit.plot"):
        return "Plots"
    if inspect.ismodule(own):
        return "Modules"
    if inspect.isclass(own):
        return "Results" if issubclass(own, cf.Result) else "Other classes"
    takes_table = list(inspect.signature(own).parameters)[:2] == ["data", "design"]
    return "Analyses of a table" if takes_table else "Other functions"


def _page(name: str, own: object) -> str:
    if inspect.isfunction(own):
        body = f".. autofunction:: {name}"
    elif inspect.ismodule(own):
        members = "" if own is cf.plot else "   :members:\n   :undoc-members:"
        body = f".. automodule:: {name}\n{members}"
    else:
        # Nobody builds a result, so its fields are listed and its signature is not.
        signature = "()" if dataclasses.is_dataclass(own) and own is not cf.CountTable else ""
        body = f".. autoclass:: {name}{signature}\n   :members:\n   :undoc-members:"
        body += "\n   :show-inheritance:" * (own.__base__ not in (object, dict, tuple))
    title = name.removeprefix("countfit.")
    return f"{title}\n{'=' * len(title)}\n\n.. currentmodule:: countfit\n\n{body}\n"


def _write_pages(app: Sphinx) -> None:
    folder = Path(app.confdir, "generated")
    folder.mkdir(exist_ok=True)
    pages = {folder / f"{name}.rst": _page(name, own) for name, own in _public().items()}
    for path in set(folder.glob("*.rst")) - pages.keys():
        path.unlink()
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")


def _add_lists(app: Sphinx, page: str, source: list[str]) -> None:
    if _PLACE not in source[0]:
        return
    sections = defaultdict(list)
    for name, own in sorted(_public().items()):
        sections[_section(name, own)].append(name.removeprefix("countfit."))
    lists = ""
    for title in _SECTIONS:
        names = textwrap.indent("\n".join(sections[title]), "   ")
        table = f".. autosummary::\n   :toctree: generated\n   :signatures: none\n\n{names}"
        lists += f"## {title}\n\n```{{eval-rst}}\n.. currentmodule:: countfit\n\n{table}\n```\n\n"
    source[0] = source[0].replace(_PLACE, lists)


def _draw_examples(
    app: Sphinx, kind: str, name: str, own: object, options: object, lines: list[str]
) -> None:
    """Puts the example of a plot under matplotlib's directive, which runs it."""
    heading = ".. rubric:: Examples"
    if app.config.run_examples and name.startswith("countfit.plot.") and heading in lines:
        start = lines.index(heading) + 1
        lines[start:] = ["", ".. plot::", *(f"   {line}" for line in lines[start:])]


def _keep_colons(
    app: Sphinx, kind: str, name: str, own: object, options: object, lines: list[str]
) -> None:
    """Napoleon takes all before the first colon of a field's text for its type, so give it none."""
    if lines and kind in ("attribute", "data", "property"):
        lines[0] = f": {lines[0]}"
