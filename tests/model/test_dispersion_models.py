"""`fit` under each dispersion model, against edgeR, DESeq2, NBPSeq and SciPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import optimize, sparse, stats

import countfit as cf
from countfit.dispersion import MODELS

ORACLES = Path(__file__).parents[1] / "oracles" / "dispersion"
TABLES = ["three_against_three", "two_against_two", "covariates", "sparse"]


def oracle(name):
    """The arguments of `fit` for a stored table, and the peers' dispersions."""
    counts, design, peers = (
        pd.read_csv(ORACLES / f"{name}.{part}.tsv.gz", sep="\t")
        for part in ("counts", "design", "dispersions")
    )
    sizes = design.pop("size").to_numpy()
    table = {"data": counts.to_numpy(), "design": design.to_numpy(), "size_factors": sizes}
    return {**table, "threads": 1}, peers


def profile(table, phi, adjusted=True):
    """The summed profile log-likelihood at dispersions by sample, by plain IRLS."""
    y, x, sizes = table["data"], table["design"], table["size_factors"]
    eta = np.log((y.mean(axis=1, keepdims=True) + 0 * y) / sizes.mean())
    for _ in range(40):
        mu = np.exp(eta) * sizes
        weights = mu / (1 + phi * mu)
        information = np.einsum("fs,si,sj->fij", weights, x, x)
        score = ((y - mu) / (1 + phi * mu)) @ x
        eta += np.linalg.solve(information, score[..., None])[..., 0].clip(-1, 1) @ x.T
    loglik = stats.nbinom.logpmf(y, 1 / phi, 1 / (1 + phi * mu)).sum()
    return loglik - adjusted * np.linalg.slogdet(information)[1].sum() / 2


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("model", "median", "worst"),
    [
        ("common", 1e-4, 1e-4),
        ("trended", 1e-3, 1e-3),
        ("tagwise-common", 0.005, 0.03),
        ("tagwise-trend", 0.005, 0.03),
        ("deseq2", 0.01, 0.05),
    ],
)
def test_agrees_with_edger_and_deseq2(name, model, median, worst):
    table, peers = oracle(name)
    phi = cf.fit(**table, dispersion=model).phi[:, 0]
    errors = np.abs(np.log(phi / peers[model]))
    if name == "sparse" and model == "trended":
        # edgeR's search for its small-table curve stops short of the maximum here.
        table["data"] = table["data"][kept := (table["data"] @ table["design"][:, 1] > 0)]
        theirs = profile(table, peers[model].to_numpy()[kept, None])
        assert profile(table, phi[kept, None]) > theirs + 3
    elif name == "sparse" and model == "tagwise-trend":
        assert errors.median() < 0.05
    else:
        assert errors.median() < median
        assert errors.max() < worst


@pytest.mark.parametrize("model", ["nbp", "nbq"])
@pytest.mark.parametrize(("method", "theirs", "error"), [("ml", "ML", 1e-3), ("apl", "MAPL", 0.01)])
def test_agrees_with_nbpseq(shared, model, method, theirs, error):
    folder = shared / "data" / "arabidopsis"
    table = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    genes = (shared / "reference" / "arabidopsis_1000_genes.txt").read_text().split()
    sizes = table.counts.sum(axis=0)
    fit = cf.fit(
        table.select(genes), "~ treatment", size_factors=sizes, dispersion=model, method=method
    )
    reference = pd.read_csv(shared / "reference" / "arabidopsis_nbpseq.tsv", sep="\t")
    reference = reference[(reference["model"] == model) & (reference["method"] == theirs)]
    alphas = list(fit.parameters.values())[::-1]
    curve = np.exp(np.polyval(alphas, np.log(reference["pi"] * sizes.mean())))
    np.testing.assert_allclose(curve, reference["phi"], rtol=error)


@pytest.mark.parametrize("method", ["ml", "apl"])
def test_nbp_is_the_maximum_under_a_design_with_covariates(method):
    table, _ = oracle("covariates")
    table["data"] = table["data"][table["data"].min(axis=1) >= 5][:40]
    fit = cf.fit(**table, dispersion="nbp", method=method)
    intercept, slope = fit.parameters.values()
    x = (np.log(fit.phi) - intercept) / slope
    assert np.ptp(x, axis=1).min() > 0.05
    best = optimize.minimize(
        lambda a: -profile(table, np.exp(a[0] + a[1] * x), method == "apl"), [-1, -0.2], tol=1e-3
    )
    np.testing.assert_allclose([intercept, slope], best.x, atol=2e-3)


@pytest.mark.parametrize("model", MODELS)
def test_means_coefficients_and_likelihood_belong_together(model):
    table, _ = oracle("covariates")
    table["data"] = table["data"][table["data"].min(axis=1) > 0]
    fit, y, x = cf.fit(**table, dispersion=model), table["data"], table["design"]
    assert fit.mu.shape == fit.phi.shape == y.shape
    np.testing.assert_allclose(np.exp(fit.coef @ x.T) * table["size_factors"], fit.mu, rtol=1e-6)
    np.testing.assert_allclose(((y - fit.mu) / (1 + fit.phi * fit.mu)) @ x, 0, atol=1e-4)
    phi = fit.phi.clip(1e-9)
    loglik = stats.nbinom.logpmf(y, 1 / phi, 1 / (1 + phi * fit.mu)).sum(axis=1)
    if model == "poisson":
        loglik = stats.poisson.logpmf(y, fit.mu).sum(axis=1)
    np.testing.assert_allclose(fit.features["loglik"], loglik, atol=1e-3)


def test_default_methods():
    table, _ = oracle("two_against_two")
    for model, method in [("genewise", "ml"), ("common", "apl")]:
        fit = cf.fit(**table, dispersion=model)
        assert fit.settings["method"] == method
        assert np.array_equal(fit.phi, cf.fit(**table, dispersion=model, method=method).phi)


def test_prior_df_runs_from_genewise_to_common():
    table, _ = oracle("three_against_three")
    own, common = (cf.fit(**table, dispersion=m, method="apl").phi for m in ("genewise", "common"))
    free, tied = (
        cf.fit(**table, dispersion=cf.dispersion.TagwiseCommon(prior_df=df)).phi for df in (0, 1e9)
    )
    inside = (own > common / 20) & (own < common * 20)
    np.testing.assert_allclose(free[inside], own[inside], rtol=0.03)
    np.testing.assert_allclose(tied, common, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_storage_threads_and_empty_samples_change_nothing(model):
    table = cf.simulate(260, 120, mean=(0.05, 3), dispersion=(0.5, 4), rng=1)
    counts, design = table.counts, np.column_stack([np.ones(120), np.arange(120) >= 60])
    fit = cf.fit(counts, design, dispersion=model, threads=1)
    again = cf.fit(sparse.csr_array(counts), design, dispersion=model, threads=2)
    np.testing.assert_array_equal(again.phi, fit.phi)
    padded = np.column_stack([counts, 0 * counts[:, 0]]), np.vstack([design, design[:1]])
    np.testing.assert_allclose(cf.fit(*padded, dispersion=model).phi[:, :-1], fit.phi, 1e-3, 1e-7)
    few = fit.features["status"] == "too_few_reads"
    assert few.any()
    assert np.array_equal(np.isnan(fit.mu).any(axis=1), few)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    arrays(int, (12, 6), elements=st.sampled_from([0, 0, 0, 1, 2, 7, 50, 10**4, 10**9])),
    st.booleans(),
)
def test_any_counts_give_finite_fits(counts, covariate):
    counts[:, 0] += 1
    design = np.column_stack([np.ones(6), np.arange(6) if covariate else np.arange(6) % 2])
    for model in MODELS:
        fit = cf.fit(counts, design, dispersion=model, size_factors=[1] * 6, min_total=0, threads=1)
        assert (fit.features["status"] == "ok").all(), model
        assert np.all(np.isfinite(fit.mu) & np.isfinite(fit.phi) & (fit.phi >= 0)), model


def test_an_unbounded_adjusted_likelihood_gives_way_to_the_plain_one():
    design = np.column_stack([np.ones(9), np.arange(9), (np.arange(9) * 4) % 9])
    table = {"data": 12 * np.eye(9, dtype=int)[[4, 5]], "design": design, "size_factors": [1] * 9}
    plain = cf.fit(**table, method="ml").phi
    assert plain.min() > 1
    np.testing.assert_allclose(cf.fit(**table, method="apl").phi, plain, rtol=1e-6)


def test_bad_requests_are_refused_by_name():
    table = cf.simulate(5, 6, mean=100, rng=0)
    with pytest.raises(cf.InputError, match=r"'nb3'.*tagwise-trend"):
        cf.fit(table, dispersion="nb3")
    with pytest.raises(cf.InputError, match="reml"):
        cf.fit(table, method="reml")
    with pytest.raises(cf.InputError, match="prior_df"):
        cf.dispersion.TagwiseTrend(prior_df=-1)
    with pytest.raises(cf.InputError, match=r"nbq model needs at least 10 .* there are 5"):
        cf.fit(table, dispersion="nbq")


def test_the_trend_does_not_swing_where_abundant_features_are_few():
    for seed in range(4):
        means = 0.1 + 0.1 * np.random.default_rng(seed).pareto(0.6, 900).clip(max=20_000)
        table = cf.simulate(900, 100, mean=means, dispersion=5, rng=seed)
        fit = cf.fit(table, "~ condition", dispersion="trended", size_factors="size_factor")
        assert fit.features["dispersion"].dropna().between(1, 25).all()
