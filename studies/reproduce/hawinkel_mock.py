"""Hawinkel et al. (2020), Fig. 5 and S2 Fig: tests of a factor that was drawn at random."""

from functools import cache

import numpy as np
import pandas as pd
from hawinkel_tables import FEWEST_FEATURES, NO_SMOOTH_TEST, names, poorly_fit, public
from matplotlib.figure import Figure
from run import RECIPES, Run, panels, percent

import countfit as cf

# The paper leaves this table out, because none of its features was well fit.
LEFT_OUT = "hmp_oral"
LEVEL = 0.1
TESTS = {
    "NB Wald": "wald",
    "edgeR-style": "edger_lrt",
    "DESeq2-style": "deseq2",
    "Prentice rank": "rank",
}
COLOURS = {"well fit": "#56B4E9", "poorly fit": "#E69F00"}

# P-values (features × shuffles) by test and group.
Parts = dict[tuple[str, str], pd.DataFrame]


def mock(run: Run) -> None:
    rows = []
    for recipe in RECIPES:
        pvalues = {
            name: _sorted_pvalues(run, name, recipe) for name in names(run) if name != LEFT_OUT
        }
        for name, parts in pvalues.items():
            for (test, group), own in parts.items():
                key = {"recipe": recipe, "table": name, "test": test, "group": group}
                key["features"] = len(own)
                rows += [key | {"shuffle": i, "share": s} for i, s in (own < LEVEL).mean().items()]
        run.save_figure(f"mock-qq-{recipe}", _qq(pvalues))
    for recipe, own in run.save_numbers("mock", rows).groupby("recipe"):
        run.save_table(f"mock-{recipe}", _table(own))
        run.save_figure(f"mock-{recipe}", _boxes(own))


def _sorted_pvalues(run: Run, name: str, recipe: str) -> Parts:
    poor = poorly_fit(run, name, recipe)
    # Where the defaults choose total counts too, the recipes only sort the features differently.
    totals = public(run, name, recipe).fit.settings["size_factors"] == "total"
    return {
        (test, group): pvalues.loc[poor.index[chosen]]
        for test, pvalues in _compare(run, name, "published" if totals else recipe).items()
        for group, chosen in zip(COLOURS, (~poor, poor), strict=True)
        if chosen.sum() >= FEWEST_FEATURES
    }


@cache
def _compare(run: Run, name: str, recipe: str) -> dict[str, pd.DataFrame]:
    """Each test's p-values, features × shuffles."""
    own = public(run, name, recipe)
    options = own.options | NO_SMOOTH_TEST | {"n_features": None, "plain": True, "tests": TESTS}
    return cf.mock_comparison(
        own.part, own.design, n_shuffles=run.sizes.shuffles, keep_pvalues=True, **options
    ).pvalues


def _table(found: pd.DataFrame) -> pd.DataFrame:
    """Each cell is well fit / poorly fit."""
    means = found.pivot_table("share", ["table", "group"], "test", sort=False)
    cells = means.map(lambda share: percent(share, 1).removesuffix("%"))
    cells.insert(0, "features", found.groupby(["table", "group"])["features"].first().astype(str))
    tables = found["table"].unique()
    well, poor = (
        cells.reindex(pd.MultiIndex.from_product([tables, [group]]), fill_value="–").droplevel(1)
        for group in COLOURS
    )
    return (well + " / " + poor).rename_axis("table")


def _boxes(found: pd.DataFrame) -> Figure:
    """The shares of p < 0.1 over the shuffles."""
    figure, axes = panels(1, found["test"].nunique(), (11, 4.6), sharex=True, sharey=True)
    tables, marks = list(found["table"].unique()), {}
    for (test, own), ax in zip(found.groupby("test", sort=False), axes, strict=True):
        for (name, group), shares in own.groupby(["table", "group"])["share"]:
            place = tables.index(name) + (0.18 if group == "poorly fit" else -0.18)
            least, low, median, high, most = shares.quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            ax.plot([least, most], [place, place], color="grey", linewidth=1, zorder=0)
            marks[group] = ax.barh(place, high - low, 0.32, low, color=COLOURS[group])
            ax.plot([median, median], [place - 0.16, place + 0.16], color="black", linewidth=1)
        ax.axvline(LEVEL, color="grey", linestyle="--", linewidth=1)
        ax.set_title(test, fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(range(len(tables)), tables)
    axes[0].set(xlim=(0, None), ylim=(len(tables) - 0.5, -0.5))
    figure.supxlabel("Share of p < 0.1 (box: quartiles of the shuffles; line: 5% to 95%)", size=10)
    figure.legend(marks.values(), marks, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _qq(pvalues: dict[str, Parts]) -> Figure:
    """The p-values of all shuffles together."""
    tests = list(dict.fromkeys(test for parts in pvalues.values() for test, _ in parts))
    figure, axes = panels(
        len(tests), len(pvalues), (1 + 1.7 * len(pvalues), 7.5), sharex=True, sharey=True
    )
    grid, marks = np.linspace(0, 1, 201), {}
    for (name, parts), column in zip(pvalues.items(), axes.T, strict=True):
        column[0].set_title(name, fontsize="small")
        for (test, group), own in parts.items():
            ax = column[tests.index(test)]
            (marks[group],) = ax.plot(grid, np.quantile(own, grid), color=COLOURS[group])
            ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1)
    for test, ax in zip(tests, axes[:, 0], strict=True):
        ax.set_ylabel(test)
    figure.supxlabel("Expected p-value", size=10)
    figure.supylabel("Observed p-value", size=10)
    figure.legend(marks.values(), marks, loc="outside upper center", ncols=2, frameon=False)
    return figure
