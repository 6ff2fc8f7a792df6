"""The commands that read a table, run one analysis and save it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click import option

import countfit as cf
from countfit._base import forking, ids
from countfit._base.result import Result
from countfit._base.saved import (
    CHECKS,
    COEFFICIENTS,
    ENVELOPE,
    HITS,
    LEVEL_RESULTS,
    MOCK_RESULTS,
    MODEL_RESULTS,
    MULTIQC,
    REPORT,
    SAMPLES,
    TOOL_RESULTS,
)
from countfit._output import saving
from countfit.io import read_frame

from . import options
from .cluster import executor_at
from .console import Failure, is_quiet, log, say
from .options import one_of
from .reading import reading_options

CHECK_FILES = (REPORT, SAMPLES, MULTIQC, HITS, TOOL_RESULTS)
COMMANDS: list[click.Command] = []
_SMALL_BYTES = 1_000_000
_READING = list(inspect.signature(cf.read_counts).parameters)[1:]


def keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, for a Python call. The others keep that call's defaults."""
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    if chosen.get("n_features") == "all":
        chosen["n_features"] = None
    return {**chosen, "progress": False} if is_quiet() else chosen


def finish(result: Result, out: Path | None) -> None:
    if out is not None:
        log.info("Writing to %s", out / REPORT if result._views().report else out)
        try:
            result.save(out)
        except OSError as error:
            reason = error.strerror or error
            raise Failure(f"Cannot write to {out}: {reason}. Nothing has changed.") from None
    say(result.summary())


def _read(counts: tuple[str, ...], reading: dict[str, Any]) -> cf.CountTable:
    """Imports are most of a short command, and need not wait for a table that is cheap to copy."""
    small = all(map(os.path.isfile, counts)) and sum(map(os.path.getsize, counts)) < _SMALL_BYTES
    with forking.started(lambda: cf.read_counts(*counts, **reading), wanted=small) as table:
        from scipy import special  # noqa: F401

        from countfit._calibration import conclusion  # noqa: F401

        return table()


def table_command(
    *own: options.Decorator, writes: Iterable[str] = ()
) -> Callable[[Callable[..., Result]], None]:
    """Makes a command of `analyse(table, design, **options)`, which also `writes` these files."""

    def register(analyse: Callable[..., Result]) -> None:
        def run(
            counts: tuple[str, ...],
            design: str | None,
            out: Path,
            scheduler: str | None,
            **given: Any,
        ) -> None:
            forking.allowed &= given["threads"] != 1
            if given.pop("no_subject"):
                if given["subject"] is not None:
                    raise click.UsageError("Give --subject or --no-subject, not both.")
                given["subject"] = False
            reading = {name: given.pop(name) for name in _READING if name in given}
            beside = (reading[name] for name in ("metadata", "tx2gene", "taxonomy"))
            names = [*writes, *([REPORT, LEVEL_RESULTS] if given["by"] else [])]
            saving.check_folder(out, names, filter(None, [*counts, *beside]))
            with executor_at(scheduler) as executor:
                table = _read(counts, reading)
                result = analyse(table, design, **keywords({**given, "executor": executor}))
            finish(result, out)

        shared = (options.analysis, reading_options, options.console)
        command = options.together(options.table, *own, *shared)(run)
        COMMANDS.append(click.command(analyse.__name__, help=analyse.__doc__)(command))

    return register


@table_command(
    options.comparison,
    options.n_shuffles,
    options.max_dispersion,
    option(
        "--dispersion-models/--no-dispersion-models",
        default=True,
        help="Compare them too (default). The verdict does not depend on it.",
    ),
    writes=CHECK_FILES,
)
def check(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Check the samples, the fit and the tools, and give the hits and a report.

    COUNTS is a count table in any of the usual formats, a 10x folder, or a file for each sample.
    """
    return cf.check(table, design, **given)


@table_command(
    option("--order", type=int, help="The highest degree of departure, 3 to 6.  [default: 4]"),
    options.max_dispersion,
)
def smooth(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Test whether each feature is negative binomial at all."""
    return cf.smooth_test(table, design, **given)


@table_command(
    option(
        "--dispersion",
        "--model",
        "models",
        metavar="MODEL",
        multiple=True,
        help="common, nbp, nbq, trended, genewise, tagwise-common, tagwise-trend, deseq2 or "
        "poisson. May be repeated.  [default: all but poisson]",
    ),
    options.method,
    options.n_features("1000"),
    writes=[MODEL_RESULTS],
)
def dispersion(
    table: cf.CountTable, design: str | None, models: tuple[str, ...] = (), **given: Any
) -> Result:
    """Test which dispersion models are adequate."""
    names = list(dict.fromkeys(name.strip().lower() for text in models for name in text.split(",")))
    if len(names) == 1:
        return cf.dispersion_test(table, design, dispersion=names[0], **given)
    found = cf.compare_dispersions(table, design, models=names or None, **given)
    return found if isinstance(found, Result) else found.result


@table_command(
    option("--smooth", is_flag=True, help="Also say how much of the misfit it could explain.")
)
def zeros(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Test each feature for zero inflation."""
    return cf.zero_inflation_test(table, design, **given)


@table_command(
    options.comparison,
    option(
        "--plain", is_flag=True, help="The papers' shuffles: two even groups, whatever the term."
    ),
    options.n_shuffles,
    option(
        "--test",
        "tests",
        type=options.a_test,
        multiple=True,
        help="May be repeated.  [default: all]",
    ),
    options.n_features("up to 2000"),
    options.max_dispersion,
    writes=[MOCK_RESULTS],
)
def mock(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Count the false positives of tests between random groups."""
    return cf.mock_comparison(table, design, **given)


@table_command(
    options.comparison,
    option("--method", type=one_of("auto", "exact", "permutation", "asymptotic")),
)
def rank(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Find differences between groups with Prentice's rank test."""
    return cf.rank_test(table, design, **given)


@click.command()
@click.argument("table")
@option("--response", metavar="NAME", help="The column of counts, unless the design names it.")
@option("--design", "-d", metavar="FORMULA", default="~ 1", help='As in "count ~ dose".')
@options.out()
@option("--model", type=one_of("poisson", "nb2", "nbp"), help="[default: nb2]")
@options.method
@option("--size-factors", metavar="NAME", help="A column of exposures, such as time or area.")
@options.together(options.n_resamples, options.seed, options.threads)
@options.together(options.sheet, options.decimal, options.console)
def regression(
    table: str,
    response: str | None,
    design: str,
    out: Path | None,
    sheet: str | None,
    decimal: str | None,
    **given: Any,
) -> None:
    """Test the fit of one count regression.

    TABLE has a row for each observation, with the response and its covariates in columns.
    """
    if out is not None:
        saving.check_folder(out, [REPORT, CHECKS, COEFFICIENTS, ENVELOPE], [table])
    frame = read_frame(table, sheet=sheet, decimal=decimal)
    has_response = "~" in design and bool(design.partition("~")[0].strip())
    if has_response == (response is not None):
        raise cf.InputError(
            'Name the response once: --design "count ~ dose", or --response count. '
            f"{table} has {ids.listing(frame.columns, 20)}."
        )
    model = (design, None) if has_response else (response, design)
    finish(cf.regression_test(*model, metadata=frame, **keywords(given)), out)


COMMANDS.append(regression)
