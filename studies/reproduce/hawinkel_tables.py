"""Hawinkel et al. (2020), Figs. 1, 3 and 4: dispersions, misfit and zeros in public tables."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from run import RECIPES, Run, panels, percent, side_by_side
from scipy.stats import chi2

import countfit as cf

# Each table's folder, with the paper's grouping variable.
TABLES = {
    "vandeputte_crohn": "status",
    "kostic_crc": "tissue",
    "hmp_vagina": "subsite",
    "hmp_skin": "site",
    "hmp_oral": "subsite",
    "turnbaugh_mice": "diet",
    "fierer_keyboard": "location",
    "props_cooling_water": "phase",
    "props_lakes": "lake",
    "ngp_nutlin": "treatment",
    "zhang_neuroblastoma_5000": "mycn",
}
MAX_DISPERSION = 10
POORLY_FIT_Q = 0.1
# A prevalent feature has reads in at least this share of the samples.
PREVALENCE = 0.2
# A share among fewer features than this says more about them than about their kind.
FEWEST_FEATURES = 10
# For calls that run a smooth test on the side, which is of no use here.
NO_SMOOTH_TEST = {"n_resamples": 1, "calibrate": False}


@dataclass(frozen=True)
class Public:
    """A public table under one recipe."""

    design: str
    fit: Any
    """Of the whole table."""
    part: cf.CountTable
    """The features that are resampled: the same under both recipes."""
    options: dict[str, Any]
    """With the whole table's size factors."""


def names(run: Run) -> list[str]:
    return list(run.sizes.tables or TABLES)


@cache
def public(run: Run, name: str, recipe: str) -> Public:
    table, design = run.read(name), f"~ {TABLES[name]}"
    options = run.options(recipe, name)
    fit = cf.fit(table, design, **options)
    # Features with too few reads are drawn too: a control table needs those near the filter.
    order = run.generator(f"features of {name}").permutation(table.shape[0])
    testable = (fit.features["status"] != "too_few_reads").to_numpy()[order]
    wanted = np.clip(run.sizes.counts // table.shape[1], *run.sizes.features)
    if testable.sum() > wanted:
        table = table.select(np.sort(order[testable.cumsum() <= wanted]))
        options["size_factors"] = fit.samples["size_factor"]
    return Public(design, fit, table, options)


@cache
def smooth(run: Run, name: str, recipe: str) -> cf.TableTest:
    own = public(run, name, recipe)
    return cf.smooth_test(own.part, own.design, **own.options)


def poorly_fit(run: Run, name: str, recipe: str) -> pd.Series:
    """True or False for each feature that was tested."""
    return smooth(run, name, recipe).features["qvalue"].dropna() < POORLY_FIT_Q


def dispersions(run: Run) -> None:
    """Fig. 1."""
    figure, axes = panels(1, 2, (10, 4), sharex=True, sharey=True)
    rows = []
    for recipe, ax in zip(RECIPES, axes, strict=True):
        fits = {name: public(run, name, recipe).fit for name in names(run)}
        cf.plot.dispersions(fits, ax).set_title(recipe)
        ax.axvline(MAX_DISPERSION, color="red", linestyle="--", linewidth=1)
        for name, fit in fits.items():
            phi = fit.features["dispersion"].dropna()
            rows.append(
                {
                    "table": name,
                    "recipe": recipe,
                    "samples": len(fit.samples),
                    "features": len(phi),
                    "size_factors": fit.settings["size_factors"],
                    "median": phi.median(),
                    "too_dispersed": (phi >= MAX_DISPERSION).mean(),
                }
            )
    found = run.save_numbers("dispersions", rows)
    cells = {
        "median φ": found["median"].map("{:.3g}".format),
        "φ ≥ 10": found["too_dispersed"].map(percent),
    }
    shapes = found.drop_duplicates("table").set_index("table")[["samples", "features"]]
    table = side_by_side(pd.DataFrame(cells), found, "table")
    run.save_table("dispersions", shapes.map("{:,}".format).join(table))
    run.save_figure("dispersions", figure)


def fractions(run: Run) -> None:
    """Fig. 3, and S1 Fig, which keeps the features with φ ≥ 10."""
    tests = {recipe: {name: smooth(run, name, recipe) for name in names(run)} for recipe in RECIPES}
    found = _fractions(
        run,
        "fractions",
        tests,
        lambda name, recipe: {
            "discoveries": poorly_fit(run, name, recipe).mean(),
            "fraction_any_phi": _fraction_at_any_dispersion(run, name, recipe),
            "fraction_prevalent": _fraction_of_prevalent(run, name, recipe),
        },
    )
    table = side_by_side(_cells(found, "poorly fit"), found, "table")
    published = found[found["recipe"] == "published"].set_index("table")
    table["any φ, published"] = published["fraction_any_phi"].map(percent)
    table["prevalent, published"] = published["fraction_prevalent"].map(percent)
    run.save_table("fractions", table)


def _fraction_at_any_dispersion(run: Run, name: str, recipe: str) -> float:
    """Uncalibrated p-values do not depend on each other, so only those set aside are added."""
    features, own = smooth(run, name, recipe).features, public(run, name, recipe)
    pvalues, aside = [features["pvalue"]], features["status"] == "too_dispersed"
    if aside.any():
        options = own.options | {"size_factors": own.fit.samples["size_factor"]}
        rest = cf.smooth_test(
            own.part.select(aside), own.design, max_dispersion=math.inf, **options
        )
        pvalues.append(rest.features["pvalue"])
    return 1 - cf.null_fraction(pd.concat(pvalues).dropna()).pi0


def _fraction_of_prevalent(run: Run, name: str, recipe: str) -> float:
    """Shows how much the filter matters, of which the paper's text says nothing."""
    if recipe != "published":
        return np.nan
    table, own = run.read(name), public(run, name, recipe)
    prevalent = np.flatnonzero((table.counts > 0).mean(axis=1) >= PREVALENCE)
    chosen = run.generator(f"prevalent in {name}").permutation(prevalent)[: run.sizes.features[0]]
    options = own.options | {"size_factors": own.fit.samples["size_factor"]}
    options["n_resamples"] = run.sizes.few_resamples
    return cf.smooth_test(table.select(chosen), own.design, **options).fraction_misfit


def zeros(run: Run) -> None:
    """Fig. 4 and S1 Table."""

    def test(name: str, recipe: str) -> Any:
        own, found = public(run, name, recipe), smooth(run, name, recipe)
        return cf.zero_inflation_test(own.part, own.design, smooth=found, **own.options)

    def more(name: str, recipe: str) -> dict[str, float]:
        found = tests[recipe][name]
        no_zeros = (found.features["status"] == "no_zeros").sum()
        explained = np.nan if found.share_explained is None else found.share_explained
        # The paper's text names no reference distribution, and this is the textbook one.
        plain = cf.null_fraction(chi2.sf(found.features["statistic"].dropna(), 1))
        return {
            "no_zeros": no_zeros / (no_zeros + found.n_tested),
            "explained": explained,
            "fraction_chi2": 1 - plain.pi0,
        }

    tests = {recipe: {name: test(name, recipe) for name in names(run)} for recipe in RECIPES}
    found = _fractions(run, "zeros", tests, more)
    cells = _cells(found, "zero-inflated").drop(columns="tested")
    cells["explains"] = found["explained"].map(percent)
    first = found.drop_duplicates("table").set_index("table")
    table = pd.DataFrame({"no zeros": first["no_zeros"].map(percent), "tested": first["tested"]})
    table["plain χ²₁"] = first["fraction_chi2"].map(percent)
    run.save_table("zeros", table.join(side_by_side(cells, found, "table")))


def _fractions(run: Run, study: str, tests: dict[str, dict[str, Any]], more: Any) -> pd.DataFrame:
    """Saves the figure and the numbers of a test of every table, with `more` of its own."""
    figure, axes = panels(1, 2, (10, 4.2), sharey=True)
    rows = []
    for recipe, ax in zip(RECIPES, axes, strict=True):
        cf.plot.fractions(tests[recipe], ax).set_title(recipe, loc="right")
        for name, test in tests[recipe].items():
            low, high = test.fraction_misfit_interval
            row = {"table": name, "recipe": recipe, "tested": test.n_tested}
            row |= {"fraction": test.fraction_misfit, "low": low, "high": high}
            rows.append(row | {"pvalue": test.pvalue} | more(name, recipe))
    run.save_figure(study, figure)
    return run.save_numbers(study, rows)


def _cells(found: pd.DataFrame, label: str) -> pd.DataFrame:
    shares = [
        percent(row.fraction) + f" ({100 * row.low:.0f}–{100 * row.high:.0f})" * (row.low >= 0)
        for row in found.itertuples()
    ]
    return pd.DataFrame({"tested": found["tested"].map("{:,}".format), label: shares})


def twins(run: Run) -> None:
    """Not in the paper: what its recipe finds in tables like these that are exactly NB."""
    rows = []
    for name in names(run):
        own = public(run, name, "published")
        options = own.options | {"size_factors": own.fit.samples["size_factor"]}
        options["n_resamples"] = run.sizes.few_resamples
        fit = cf.fit(own.part, own.design, **options | {"min_total": 1})
        fitted = fit.features["status"] == "ok"
        mu, phi = fit.mu[fitted], np.maximum(fit.phi[fitted], 1e-8)
        counts = run.generator(f"twin of {name}").negative_binomial(1 / phi, 1 / (1 + phi * mu))
        twin = cf.CountTable(counts, metadata=own.part.metadata)
        tests = {"poorly fit": cf.smooth_test, "zero-inflated": cf.zero_inflation_test}
        shares = {k: test(twin, own.design, **options).fraction_misfit for k, test in tests.items()}
        rows.append({"table": name, **shares})
    run.save_table("twins", run.save_numbers("twins", rows).set_index("table").map(percent))


def _share(flags: pd.Series) -> float:
    return flags.mean() if len(flags) >= FEWEST_FEATURES else np.nan


def profile(run: Run) -> None:
    """S5 Appendix: which features fit poorly, and which samples."""
    rows = []
    for name in names(run):
        for recipe in RECIPES:
            own, poor = public(run, name, recipe), poorly_fit(run, name, recipe)
            counts = own.part.to_frame().loc[poor.index]
            traits = {
                "mean": pd.qcut(counts.mean(axis=1).rank(method="first"), 3, labels=False),
                "zeros": pd.cut((counts == 0).mean(axis=1), [-1, 0.2, 0.8, 1], labels=False),
            }
            row = {"table": name, "recipe": recipe}
            for trait, classes in traits.items():
                for i, level in enumerate(("low", "middle", "high")):
                    row[f"{trait} {level}"] = _share(poor[classes == i])
            samples = cf.sample_fit(own.part, own.design, **own.options | NO_SMOOTH_TEST)
            excess = samples["extreme_share"] - samples["expected_share"]
            depth = own.fit.samples["size_factor"]
            rows.append(row | {"depth": excess.corr(depth, method="spearman")})
    found = run.save_numbers("profile", rows)
    medians = found.drop(columns="table").groupby("recipe", sort=False).median()
    table = medians.drop(columns="depth").map(percent)
    run.save_table("profile", table.assign(depth=medians["depth"].map("{:.2f}".format)))
