"""Mi, Di and Schafer (2015): dispersion models for the Arabidopsis table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from run import LEVEL, RECIPES, Run, panels, percent, pvalue, side_by_side

import countfit as cf

DESIGN = "~ treatment"
MODELS = ("common", "nbp", "nbq", "trended", "genewise", "tagwise-common", "tagwise-trend")


def trend(run: Run) -> None:
    """Fig. 1: dispersion against mean in the three mock samples."""
    table = run.read("arabidopsis")
    mock = table.select(samples=table.metadata["treatment"] == "mock")
    figure, axes = panels(1, 2, (11, 3.8), sharey=True)
    rows = [_moments(mock.counts)]
    for recipe, ax in zip(RECIPES, axes, strict=True):
        # The paper names no filter.
        changes = {"min_total": 1} if recipe == "published" else {}
        found = cf.mean_dispersion(mock, **run.options(recipe, "trend", **changes))
        cf.plot.mean_dispersion(found, ax).set_title(recipe)
        genes = (found.points["dispersion"] > 0).sum()
        rows.append({"estimates": recipe, "genes": genes, **found.explained})
    found = run.save_numbers("trend", rows).set_index("estimates")
    shares = {
        "linear": found["linear"],
        "quadratic adds": found["quadratic"] - found["linear"],
        "cubic adds": found["cubic"] - found["quadratic"],
    }
    text = pd.DataFrame(shares).map(percent, digits=1)
    text.insert(0, "genes with φ > 0", found["genes"].map("{:,}".format))
    run.save_table("trend", text)
    run.save_figure("trend", figure)


def _moments(counts: np.ndarray) -> dict[str, Any]:
    """The same summary for moment estimates, which the paper plots and countfit does not offer."""
    totals = counts.sum(axis=0)
    scaled = counts[counts.any(axis=1)] * totals.mean() / totals
    mean = scaled.mean(axis=1)
    phi = (scaled.var(axis=1, ddof=1) - mean) / mean**2
    x, y = np.log(mean[phi > 0]), np.log(phi[phi > 0])
    explained = {
        name: np.polyval(np.polyfit(x, y, degree), x).var() / y.var()
        for degree, name in enumerate(("linear", "quadratic", "cubic"), 1)
    }
    return {"estimates": "moments", "genes": len(x), **explained}


def arabidopsis(run: Run) -> None:
    """Fig. 4: the seven models on random genes."""
    table = run.read("arabidopsis")
    _compare(run, "arabidopsis", lambda _: table)


def noise(run: Run) -> None:
    """The S1 File: the same on simulated genes with the real means and φ = 0.1 exp(N(0, 1))."""
    table = run.read("arabidopsis")
    fit = cf.fit(table, DESIGN, size_factors="total", threads=run.threads, progress=False)
    mu = fit.mu[fit.features["status"] == "ok"]

    def simulate(draw: int) -> cf.CountTable:
        generator = run.generator(f"noise table {draw}")
        phi = 0.1 * generator.lognormal(0, 1, (len(mu), 1))
        counts = generator.negative_binomial(1 / phi, 1 / (1 + phi * mu))
        return cf.CountTable(counts, metadata=table.metadata)

    _compare(run, "noise", simulate)


def _compare(run: Run, name: str, table_of: Callable[[int], cf.CountTable]) -> None:
    figure, axes = panels(2, len(MODELS), (12, 4.4), sharex=True, sharey=True)
    rows = []
    for draw in range(run.sizes.gene_draws):
        table = table_of(draw)
        for recipe, line in zip(RECIPES, axes, strict=True):
            options = run.options(recipe, f"{name} {draw}", n_features=run.sizes.genes)
            found = cf.compare_dispersions(table, DESIGN, models=MODELS, **options)
            own = found.assign(recipe=recipe, draw=draw, scatter_sd=found.scatter_sd)
            rows += own.reset_index().to_dict("records")
            if draw == 0:
                cf.plot.qq_models(found, line)
                line[0].set_ylabel(f"Observed, {recipe}")
    for ax in axes.flat:
        ax.label_outer()
    numbers = run.save_numbers(name, rows)
    by_model = numbers.groupby(["recipe", "model"], sort=False)
    cells = pd.DataFrame(
        {
            "median p": by_model["pvalue"].median().map(pvalue),
            "Fisher z": by_model["fisher_z"].agg(lambda z: f"{z.min():.1f} to {z.max():.1f}"),
            "rejected": by_model["pvalue"].agg(lambda p: sum(p < LEVEL)),
        }
    )
    run.save_table(name, side_by_side(cells, cells.index.to_frame(), "model"))
    run.save_figure(name, figure)
