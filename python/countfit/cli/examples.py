"""The commands that make their own table."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click
from click import option

import countfit as cf
from countfit._output import saving

from . import options
from .analyses import CHECK_FILES, finish, keywords
from .console import log, say

_DEMO = {"n_features": 600, "n_samples": 40, "departure": "outliers", "fraction": 0.3}
_DEMO |= {"mean": (5, 2000), "dispersion": (0.05, 0.5), "strength": 20}


def _range(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    numbers = tuple(map(click.FLOAT, text.split(":", 1)))
    return numbers if len(numbers) == 2 else numbers[0]


def _spread(name: str, default: str) -> options.Decorator:
    text = f"A number, or a range to draw from on the log scale.  [default: {default}]"
    return option(name, metavar="X[:Y]", callback=_range, help=text)


@click.command()
@options.out(required=True)
@option("--n-features", type=int, help="[default: 2000]")
@option("--n-samples", type=int, help="In two conditions.  [default: 20]")
@options.together(_spread("--mean", "1:10000"), _spread("--dispersion", "0.02:2"))
@_spread("--size-factors", "0.5:2")
@option("--dispersion-sd", type=float, help="Noise in the log dispersion.  [default: 0]")
@option("--effect-sd", type=float, help="Of the condition's log effect.  [default: 0.5]")
@option(
    "--departure",
    type=options.OneOfTable("countfit._model.simulation", "DEPARTURES"),
    help="[default: none, exactly NB]",
)
@option("--fraction", type=float, help="The share of features that depart.  [default: 1]")
@option("--strength", type=float, help="How far they depart.")
@options.together(options.seed, options.console)
def simulate(out: Path, **given: Any) -> None:
    """Write a table with a known truth.

    The files are counts.tsv, samples.tsv, truth.tsv and simulation.json.
    """
    settings = {name: value for name, value in given.items() if value is not None}
    table = cf.simulate(**settings)
    _write(table, settings, out)
    say(_truth(table))
    log.info("Files: %s", out)


@click.command()
@options.out(default="countfit-demo", show_default=True)
@options.together(options.seed, options.threads, options.console)
def demo(out: Path, **given: Any) -> None:
    """Run check on a simulated table whose truth is known."""
    saving.check_folder(out, CHECK_FILES, [])
    settings: dict[str, Any] = {**_DEMO, "rng": given["rng"]}
    table = cf.simulate(**settings)
    say(f"{_truth(table)} In each of those, two counts are {_DEMO['strength']} times too high.\n")
    finish(cf.check(table, "~ condition", dispersion_models=False, **keywords(given)), out)


def _truth(table: cf.CountTable) -> str:
    (m, n), departures = table.shape, table.annotations["departure"]
    departs = departures[departures != "none"]
    truth = "all are exactly negative binomial."
    if len(departs):
        truth = (
            f"{len(departs):,} features ({len(departs) / m:.0%}) depart from the negative binomial "
            f"({departs.iloc[0]})."
        )
    return f"Simulated {m:,} features and {n:,} samples in two conditions.\nThe truth: {truth}"


def _write(table: cf.CountTable, settings: dict[str, Any], out: Path) -> None:
    from countfit._output.saving.archive import STAMP
    from countfit._output.saving.folder import write_set
    from countfit._output.saving.tsv import as_tsv
    from countfit._output.saving.views import plain

    frames = {
        "counts.tsv": table.to_frame().rename_axis("feature"),
        "samples.tsv": table.metadata.rename_axis("sample"),
        "truth.tsv": table.annotations.rename_axis("feature"),
    }
    files = {name: as_tsv(frame) for name, frame in frames.items()}
    write_set(out, files, "simulation.json", plain({**STAMP, "settings": settings}))
