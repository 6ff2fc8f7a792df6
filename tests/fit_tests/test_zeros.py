from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

import countfit as cf

ORACLES = Path(__file__).parents[1] / "oracles/zero_inflation"


def run(data, design="~ condition", **options):
    return cf.zero_inflation_test(data, design, **{"rng": 0, "threads": 1, **options})


def fit(counts, design, sizes):
    options = {"size_factors": sizes, "samples_in": "columns", "min_total": 1, "calibrate": False}
    return run(counts, design, **options).features


def direct_loglik(y, sizes, phi, inflation):
    """The ZINB log-likelihood of one group, at its best rate."""

    def loss(log_rate):
        mu = np.exp(log_rate) * sizes
        nb = stats.nbinom(1 / phi, 1 / (1 + phi * mu)) if phi else stats.poisson(mu)
        return -np.log((1 - inflation) * nb.pmf(y) + inflation * (y == 0) + 1e-300).sum()

    start = np.log(y.sum() / sizes.sum() / (1 - inflation))
    return -optimize.minimize_scalar(loss, (start - 0.1, start)).fun


@pytest.mark.parametrize("name", ["three_against_three", "three_groups", "covariates", "sparse"])
def test_never_below_pscl(name):
    design = pd.read_csv(ORACLES / f"{name}.design.tsv.gz", sep="\t").to_numpy()
    pscl = pd.read_csv(ORACLES / f"{name}.features.tsv.gz", sep="\t")
    ours = fit(pscl.iloc[:, 3:].to_numpy(), design[:, 1:], design[:, 0]).reset_index()
    assert (ours["status"] == "ok").all()
    lead = ours["loglik_zinb"] - pscl["loglik"]
    assert lead.min() > -1e-4
    assert lead.median() < 1e-3
    same = (lead < 1e-4) & (ours["statistic"] > 1)
    assert same.sum() > 5
    assert ours["inflation"][same].to_numpy() == pytest.approx(pscl["inflation"][same], abs=5e-3)


@pytest.mark.parametrize("mean", [(0.01, 0.1), (0.1, 50)])
def test_sparse_likelihoods_are_exact_over_wide_depths(mean):
    options = {"size_factors": (0.02, 50), "dispersion": (0.01, 3), "departure": "zeros"}
    table = cf.simulate(24, 2000, design="~ 1", mean=mean, strength=0.85, rng=1, **options)
    sizes = table.metadata["size_factor"].to_numpy() * 0.1
    features = fit(sparse.csr_array(table.counts), "~ 1", sizes)
    assert features.equals(fit(table.counts, "~ 1", sizes))
    for y, row in zip(table.counts, features.itertuples(), strict=True):
        exact = direct_loglik(y, sizes, row.dispersion_zinb, row.inflation)
        assert row.loglik_zinb == pytest.approx(exact, abs=2e-5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 4) | st.integers(0, 300), min_size=3, max_size=12).filter(any))
def test_the_maximum_is_real_and_beats_a_grid(counts):
    y = np.array([*counts, 0])
    sizes = np.linspace(0.5, 2, len(y))
    row = fit(y[None], "~ 1", sizes).iloc[0]
    found = direct_loglik(y, sizes, row["dispersion_zinb"], row["inflation"])
    assert row["loglik_zinb"] == pytest.approx(found, abs=1e-5)
    phi, inflation = np.geomspace(1e-3, 30, 25)[:, None, None, None], np.linspace(0, 0.9, 19)
    mu = np.geomspace(0.05, 500, 50)[:, None, None] * sizes
    nb = stats.nbinom.pmf(y, 1 / phi, 1 / (1 + phi * mu))
    mixed = (1 - inflation[:, None]) * nb + inflation[:, None] * (y == 0)
    assert np.log(mixed + 1e-300).sum(axis=-1).max() <= found + 1e-5


def test_statuses_and_pvalues():
    counts = [[50, 0, 61, 55, 0, 48], [5, 6, 7, 4, 5, 6], [0, 1, 0, 0, 2, 0], [0, 1, 3, 9, 30, 2]]
    counts += [[0, 0, 0, 20, 25, 22], [10**14, 0, 2 * 10**14, 10**14, 0, 10**14]]
    options = {"size_factors": np.ones(6), "samples_in": "columns", "calibrate": False}
    features = run(np.array(counts), np.repeat(np.eye(2), 3, axis=0), **options).features
    assert list(features["status"]) == ["ok", "no_zeros", "too_few_reads", "ok", "ok", "ok"]
    assert features["pvalue"].isna().equals(features["status"] != "ok")
    inflated, _, _, plain, separated, huge = features.itertuples()
    assert (inflated.inflation, huge.inflation) == pytest.approx((1 / 3, 1 / 3), abs=1e-4)
    assert inflated.pvalue == pytest.approx(stats.chi2.sf(inflated.statistic, 1) / 2)
    assert plain.pvalue_raw > 0.2
    assert (separated.statistic, separated.inflation, separated.pvalue_raw) == (0, 0, 1)
    assert 0.5 < separated.pvalue < 1


def test_an_empty_sample_holds_no_zeros():
    counts = np.array([[9, 7, 0, 8, 5], [30, 0, 0, 25, 28]])
    features = run(counts, "~ 1", samples_in="columns", size_factors="total").features
    assert list(features["status"]) == ["no_zeros", "ok"]
    assert list(features["n_zeros"]) == [0, 1]


def test_a_table_without_zeros():
    result = run(cf.simulate(30, 6, mean=1000, dispersion=0.05, rng=0), smooth=True)
    assert (result.n_tested, result.fraction_of_testable, result.share_explained) == (0, 0, None)
    assert "30 no_zeros" in result.summary()


@pytest.mark.parametrize(("m", "n"), [(8000, 6), (4000, 12), (2000, 50), (300, 500)])
def test_does_not_cry_wolf(m, n):
    result = run(cf.simulate(m, n, mean=(0.5, 50), dispersion=(0.1, 5), rng=n))
    assert abs(result.fisher_z) < 3
    assert result.fraction_misfit_interval[0] == 0
    assert not (result.features["status"] == "failed").any()


@pytest.mark.parametrize(("departure", "least", "most"), [("zeros", 0.8, 1), ("outliers", 0, 0.1)])
def test_share_explained(departure, least, most):
    options = {"mean": (20, 500), "dispersion": (0.05, 0.5), "fraction": 0.3, "rng": 0}
    table = cf.simulate(500, 60, departure=departure, **options)
    smooth = cf.smooth_test(table, "~ condition", n_resamples=99, calibrate=False, rng=0, threads=1)
    result = run(table, smooth=smooth)
    assert result.n_poorly_fit == np.sum(smooth.features["qvalue"] < 0.1) > 20
    assert least <= result.share_explained <= most
    assert result.fraction_of_testable == pytest.approx(0.3 * most, abs=0.05)
    assert "could explain" in result.summary()
    with pytest.raises(cf.InputError, match="same table"):
        run(table.select(slice(100)), smooth=smooth)


@pytest.mark.parametrize("design", ["~ condition", "~ condition + size_factor"])
def test_threads_and_executors_change_nothing(design):
    table = cf.simulate(300, 40, mean=(0.2, 30), departure="zeros", fraction=0.5, rng=0)
    expected = run(table, design).features
    with ThreadPoolExecutor(2) as executor:
        assert run(table, design, executor=executor).features.equals(expected)
    assert run(table, design, threads=2).features.equals(expected)
