"""Makes a site of pages that are plain Markdown: it adds the menu, and the examples' output."""

import re
import shutil
import tempfile
import textwrap
from pathlib import Path

import examples
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger
from sphinx.util.typing import ExtensionMetadata

_FIGURES = "docs/generated"


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_config_value("run_examples", True, "env")
    app.connect("source-read", _add_menu)
    app.connect("source-read", _add_output)
    return {"parallel_read_safe": True}


def _add_menu(app: Sphinx, page: str, source: list[str]) -> None:
    """Each section of the first page is a part of the menu, with the pages that it lists."""
    if page != app.config.root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        title = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"^- \[.*?\]\((.*?)\.md\)", section, re.MULTILINE))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {title}\n\n{pages}\n```\n"


def _add_output(app: Sphinx, page: str, source: list[str]) -> None:
    text = source[0]
    if not (app.config.run_examples and (blocks := examples.blocks_of(text))):
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            outputs = examples.run(text, Path(folder))
        except examples.BrokenExampleError as error:
            getLogger(__name__).warning("an example failed:\n%s", error, location=page)
            return
        for block, output in reversed(list(zip(blocks, outputs, strict=True))):
            shown = textwrap.indent(_shown(app, page, output), block[1])
            text = f"{text[: block.end()]}\n{shown}{text[block.end() :]}"
    source[0] = text


def _shown(app: Sphinx, page: str, output: examples.Output) -> str:
    parts = [f"```{{code-block}} text\n:class: output\n\n{output.text}\n```"] if output.text else []
    for figure in output.figures:
        name = f"{_FIGURES}/{Path(page).name}-{figure.name}"
        shutil.copy(figure, app.srcdir / name)
        parts.append(f"![The plot that this example draws](/{name})")
    return "".join(f"\n{part}\n" for part in parts)
