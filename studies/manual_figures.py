"""Draws the pictures of docs/reading-results.md from simulated tables, and prints their figures.

python studies/manual_figures.py [NAME ...]
"""

import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import countfit as cf

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"
DESIGN = "~ condition"
OPTIONS: dict[str, Any] = {"rng": 0, "n_resamples": 199}


def table(**changes: Any) -> cf.CountTable:
    settings = {"mean": (20, 200), "dispersion": (0.05, 0.3), "effect_sd": 0.2, "rng": 0}
    return cf.simulate(300, 80, **settings | {"size_factors": (0.8, 1.25)} | changes)


def smooth(data: cf.CountTable, ax: plt.Axes, design: str = DESIGN) -> cf.TableTest:
    result = cf.smooth_test(data, design, **OPTIONS)
    cf.plot.histogram(result, ax=ax).get_legend().remove()
    ax.set_title(f"{design}: {result.fraction_misfit:.0%} poorly fit", fontsize="medium")
    print(result)
    return result


def typical(result: cf.TableTest) -> str:
    """The median feature of those with p < 0.05, since the worst one would overstate the misfit."""
    rejected = result.features.query("pvalue < 0.05").sort_values("statistic")
    print(rejected[["V2", "V3", "V4"]].quantile([0.1, 0.5, 0.9]).round(1))
    return rejected.index[len(rejected) // 2]


def one_feature(plot: Any, data: cf.CountTable, feature: str, ax: plt.Axes) -> None:
    plot(cf.fit(data, DESIGN), ax=ax, feature=feature, data=data)


def fits(left: plt.Axes, right: plt.Axes) -> None:
    data = table()
    smooth(data, right)
    one_feature(cf.plot.probability, data, "feature1", left)


def outliers(left: plt.Axes, right: plt.Axes) -> None:
    data = table(departure="outliers", fraction=0.3)
    one_feature(cf.plot.probability, data, typical(smooth(data, right)), left)


def zeros(left: plt.Axes, right: plt.Axes) -> None:
    data = table(departure="zeros", fraction=0.3)
    result = smooth(data, right)
    one_feature(cf.plot.rootogram, data, typical(result), left)
    print(cf.zero_inflation_test(data, DESIGN, smooth=result, rng=0))


def two_modes(left: plt.Axes, middle: plt.Axes, right: plt.Axes) -> None:
    samples = pd.DataFrame(
        {"condition": np.repeat(["A", "B"], 40), "batch": np.tile(["x", "y"], 40)},
        index=[f"sample{j + 1}" for j in range(80)],
    )
    data = table(metadata=samples, design="~ batch", effect_sd=1.5)
    result = smooth(data, middle)
    typical(result)
    one_feature(cf.plot.rootogram, data, result.features["V4"].idxmax(), left)
    left.tick_params(axis="x", labelsize="small")
    smooth(data, right, "~ batch + condition")
    right.sharey(middle)


def heavy_tails(left: plt.Axes, right: plt.Axes) -> None:
    data = table(departure="poisson_lognormal", dispersion=(0.5, 2))
    one_feature(cf.plot.probability, data, typical(smooth(data, right)), left)


def bad_samples(left: plt.Axes, right: plt.Axes) -> None:
    data = table(size_factors=(0.5, 2))
    counts, rng = data.to_frame(), np.random.default_rng(0)
    for sample in ("sample7", "sample52"):
        counts[sample] = rng.poisson(counts[sample] * rng.lognormal(0, 1, len(counts)))
    data = cf.CountTable(counts, metadata=data.metadata)
    samples = cf.sample_fit(data, DESIGN, **OPTIONS)
    cf.plot.samples(samples, ax=left)
    smooth(data, right)
    print(samples.attrs)


def dispersion_model(left: plt.Axes, right: plt.Axes) -> None:
    data = cf.simulate(
        500, 12, mean=(5, 5000), dispersion=lambda mean: 0.03 + 3 / mean, dispersion_sd=0.7, rng=0
    )
    models = cf.compare_dispersions(data, DESIGN, models=["common", "nbq", "genewise"], **OPTIONS)
    cf.plot.mean_dispersion(models, ax=left)
    cf.plot.qq_models(models, ax=right)
    print(models.summary())


FIGURES = [fits, outliers, zeros, two_modes, heavy_tails, bad_samples, dispersion_model]


def main(names: list[str]) -> None:
    plt.switch_backend("agg")
    for draw in FIGURES:
        if names and draw.__name__ not in names:
            continue
        print(f"\n{draw.__name__}")
        panels = 3 if draw is two_modes else 2
        figure, axes = plt.subplots(1, panels, figsize=(9, 3), layout="constrained")
        draw(*axes)
        figure.savefig(IMAGES / f"reading-{draw.__name__.replace('_', '-')}.png", dpi=90)
        plt.close(figure)


if __name__ == "__main__":
    main(sys.argv[1:])
