"""Results as HTML: a page that works offline, and a view for notebooks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from countfit import plot
from countfit._base import forking
from countfit._base.errors import InputError
from countfit._base.result import Result, format_pvalue
from countfit._check.wording import percent
from countfit._core import __version__
from countfit._output.saving.folder import write_file
from countfit.plot.canvas import COLOURS, compact

from . import evidence, hits, worst
from .drawing import image, plain_style

VERDICTS = {
    "no_misfit_found": ("No misfit found", "#00684A"),
    "misfit_harmless": ("Misfit, but harmless", "#005A8E"),
    "misfit_harmful": ("Misfit that matters", "#B13F00"),
    "inconclusive": ("Inconclusive", "#5C5470"),
}
# Further levels get their summary alone: a page takes a second and most of a megabyte.
_MOST_PAGES = 40


def _plots(result: Result) -> list[str]:
    images = []
    for name in result._views().plots:
        with suppress(InputError):  # there is nothing to draw
            images.append(image(getattr(plot, name), result))
    return images


def _check(report: Any) -> dict[str, object]:
    own, others = forking.both(
        lambda: (evidence.sections(report, "tools", "hits", "samples"), worst.table(report)),
        lambda: evidence.sections(report, "fit"),
    )
    found = report.hits and hits.table(report.hits)
    return {"parts": own[0] | others, "worst": own[1], "hits": found}


# What each template shows beyond the result itself.
_CONTENT: dict[str, Callable[[Any], dict[str, object]]] = {
    "result": lambda result: {"plots": _plots(result)},
    "differential": lambda test: {"plots": _plots(test), "hits": hits.table(test)},
    "check": _check,
    "levels": lambda found: {
        "pages": {
            level: _page(own) if isinstance(own, Result) and place < _MOST_PAGES else None
            for place, (level, own) in enumerate(found.results.items())
        }
    },
}


def page(result: Result, path: str | os.PathLike[str] | None = None) -> str:
    target = None if path is None else Path(path).expanduser()
    if target and target.is_file() and target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{target} exists, and is not an .html file. Choose another name.")
    with plain_style():
        html = _page(result)
    if target:
        write_file(target, html.encode())
    return html


def _page(result: Result) -> str:
    name = result._views().page
    return _render([name], result, **_CONTENT[name](result))


def notebook_view(result: Result) -> str:
    return _render([f"{result._views().page}-notebook", "result-notebook"], result)


def _render(names: list[str], result: Result, **context: object) -> str:
    """With the first of the templates `names` that there is."""
    html = (
        _environment()
        .select_template([f"{name}.html" for name in names])
        .render(result=result, **context)
    )
    return html.encode(errors="replace").decode()  # a file's name can hold a lone surrogate


def _leading_features(result: Result) -> pd.DataFrame | None:
    features = result._views().features
    if features is None or not {"pvalue", "qvalue"} <= {*features}:
        return None
    return (
        features.select_dtypes("number").dropna(subset="pvalue").nsmallest(5, "pvalue").iloc[:, :6]
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(version=__version__, colours=COLOURS, verdicts=VERDICTS)
    environment.filters.update(
        code=lambda text: Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))),
        commas="{:,}".format,
        percent=percent,
        pvalue=format_pvalue,
        compact=compact,
        leading=_leading_features,
    )
    return environment
