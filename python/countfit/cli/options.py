"""The options that commands share. Each is named as the keyword of the Python call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click import Choice, option

from countfit._core import __version__

from .console import QUIET, matching_files

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def one_of(*names: str) -> Choice[str]:
    return Choice(names, case_sensitive=False)


class OneOfTable(Choice[str]):
    """The keys of a table in another module, which only the commands that use them wait for."""

    def __init__(self, module: str, table: str) -> None:
        self.case_sensitive, self._module, self._table = False, module, table

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(getattr(import_module(self._module), self._table))


a_test = OneOfTable("countfit._differential.registry", "TESTS")


def _quieten(context: click.Context, _: click.Parameter, quiet: bool) -> None:
    if quiet:
        context.meta[QUIET] = True


def _named(_: click.Context, __: click.Parameter, name: str | None) -> Path | None:
    """An empty name, as from a shell variable that is not set, is not the current folder."""
    if name == "":
        raise click.BadParameter("the folder's name is empty.")
    return None if name is None else Path(name).expanduser()


def out(**settings: Any) -> Decorator:
    text = "The folder to write to."
    return option("--out", "-o", metavar="DIR", callback=_named, help=text, **settings)


def or_all(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text.lower() == "all":
        return text and "all"
    return click.INT(text)


console = together(
    option(
        "--quiet",
        "-q",
        is_flag=True,
        expose_value=False,
        callback=_quieten,
        help="Print nothing but errors.",
    ),
    click.version_option(__version__, prog_name="countfit", message="%(prog)s %(version)s"),
)
seed = option(
    "--seed", "rng", default=0, show_default=True, help="One seed gives the same files, always."
)
threads = option("--threads", type=int, help="[default: all]")
n_resamples = option("--n-resamples", type=int, help="Exactly this many for every feature.")
n_shuffles = option(
    "--n-shuffles", type=int, help="Mock comparisons.  [default: 50; in check, until settled]"
)
max_dispersion = option(
    "--max-dispersion",
    type=float,
    help="Set aside features this dispersed.  [default: none; 10 with --no-calibrate]",
)
method = option(
    "--method", type=one_of("ml", "apl"), help="Maximum likelihood, or Cox-Reid adjusted."
)
sheet = option("--sheet", metavar="NAME", help="The worksheet of a workbook.  [default: the first]")
decimal = option("--decimal", type=Choice([".", ","]), help="The decimal mark of the numbers.")


def n_features(default: str) -> Decorator:
    text = f"How many features to draw at random, or 'all'.  [default: {default}]"
    return option("--n-features", metavar="N", callback=or_all, help=text)


table = together(
    click.argument("counts", nargs=-1, required=True, callback=matching_files),
    option("--metadata", "-m", metavar="FILE", help="The sample sheet, joined by sample id."),
    option(
        "--design", "-d", metavar="FORMULA", help='As in "~ batch + condition", or "~ 1" for none.'
    ),
    out(required=True),
)
comparison = together(
    option("--term", metavar="NAME", help="What to test.  [default: the design's last variable]"),
    option(
        "--contrast",
        nargs=2,
        metavar="A B",
        help="Two levels of the term: a positive effect means higher in A.",
    ),
)
analysis = together(
    option("--subject", metavar="NAME", help="The column of independent units: person, mouse."),
    option("--no-subject", is_flag=True, help="Every sample is independent: look for no subject."),
    option("--by", metavar="NAME", help="Analyse each level of this column, such as cell type."),
    option("--drop-missing", is_flag=True, help="Leave out samples that lack a design variable."),
    option(
        "--size-factors",
        metavar="METHOD",
        help="auto, total, capped, ratio, poscounts, tmm or a metadata column.  [default: auto]",
    ),
    option("--min-total", type=int, help="Skip features with fewer reads.  [default: 10]"),
    n_resamples,
    option(
        "--calibrate/--no-calibrate",
        default=True,
        help="Calibrate against a simulated control (default), or follow the papers.",
    ),
    seed,
    threads,
    option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
)
