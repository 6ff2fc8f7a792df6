"""Redoes the studies of Mi et al. (2015) and Hawinkel et al. (2020). See docs/reproduction.md."""

import time
from pathlib import Path

import click
import hawinkel_mock
import hawinkel_null
import hawinkel_tables
import mi_dispersion
import mi_regression
from run import FULL, QUICK, Run

import countfit as cf

STUDIES = {
    "trend": mi_dispersion.trend,
    "earthquakes": mi_regression.earthquakes,
    "error-rates": mi_regression.error_rates,
    "arabidopsis": mi_dispersion.arabidopsis,
    "noise": mi_dispersion.noise,
    "null": hawinkel_null.null,
    "dispersions": hawinkel_tables.dispersions,
    "fractions": hawinkel_tables.fractions,
    "zeros": hawinkel_tables.zeros,
    "twins": hawinkel_tables.twins,
    "profile": hawinkel_tables.profile,
    "mock": hawinkel_mock.mock,
}


@click.command(help=__doc__)
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of public tables.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where each study writes its figures (.png), tables (.md) and numbers (.tsv).",
)
@click.option("--quick", is_flag=True, help="Tiny sizes, which show only the largest effects.")
@click.option("--only", multiple=True, type=click.Choice(list(STUDIES)), help="May be repeated.")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True)
@click.option("--threads", type=click.IntRange(1), help="Default: all.")
def main(
    data: Path, out: Path, quick: bool, only: tuple[str, ...], seed: int, threads: int | None
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    run = Run(data, out, QUICK if quick else FULL, seed, threads)
    for name in only or STUDIES:
        start = time.process_time()
        try:
            STUDIES[name](run)
        except cf.InputError as error:
            raise click.UsageError(f"{name}: {error}") from None
        click.echo(f"{name}: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
