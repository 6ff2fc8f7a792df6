"""P-values from resamples that like features share."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special, stats

import countfit as cf
from countfit._base.runner import Work
from countfit._calibration.deconvolution import _chi_squared
from countfit._calibration.sharing import place
from countfit._design.layout import Layout
from countfit._model.genewise import draw
from countfit._model.residuals import position


def test_places_are_uniform_and_follow_the_true_pvalues_where_the_null_moves_with_a_trait():
    rng = np.random.default_rng(0)
    traits, chi2 = rng.normal(size=(12_000, 3)), rng.chisquare(3, 12_000)
    places = place(chi2 * np.exp(traits[:, 0]), traits, 4000, 0)
    assert stats.kstest(places.continuous, "uniform").pvalue > 0.01
    assert np.corrcoef(places.continuous, stats.chi2.sf(chi2[:4000], 3))[0, 1] > 0.98


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 50), st.integers(1, 1500), st.integers(1, 6), st.integers(0, 99))
def test_a_tied_statistic_stays_within_its_monte_carlo_pvalue(n_own, n_control, values, seed):
    rng, count = np.random.default_rng(seed), n_own + n_control
    places = place(rng.integers(values, size=count), rng.integers(2, size=(count, 3)), n_own, seed)
    assert np.all((places.continuous > 0) & (places.continuous <= places.ceiling))
    assert np.all((places.control > 0) & (places.control <= 1))


def test_shared_resamples_agree_with_each_features_own():
    table = cf.simulate(400, 40, departure="outliers", fraction=0.2, rng=0)
    shared, own = (cf.smooth_test(table, "~ condition", n_resamples=r, rng=0) for r in (None, 399))
    assert shared.features["pvalue"].corr(own.features["pvalue"]) > 0.93
    assert shared.poorly_fit.sum() >= 0.85 * own.poorly_fit.sum() > 40
    assert shared.details["resamples"] < own.details["resamples"] / 4


def test_they_are_the_same_for_a_sparse_table():
    table = cf.simulate(150, 300, mean=(0.02, 5), dispersion=(0.5, 20), rng=5)
    dense, packed = (
        cf.smooth_test(counts, "~ condition", metadata=table.metadata, rng=0).features
        for counts in (table.counts, sparse.csr_array(table.counts))
    )
    assert dense.equals(packed)


def test_samples_of_uneven_spread_leave_each_feature_nb():
    layout, spreads = Layout.of(np.ones((20, 1)), np.ones(20)), np.linspace(0.3, 2, 20)
    counts = draw(np.full((4000, 1), 8.0), np.full(4000, 2.0), layout, 0, Work(), spreads=spreads)
    edges, truth = [0, 1, 2, 4, 8, 16, 32, 64, 10**6], stats.nbinom(0.5, 0.5 / 8.5)
    expected = np.diff(truth.cdf(np.subtract(edges, 1))) * counts.size
    assert stats.chisquare(np.histogram(counts, edges)[0], expected).pvalue > 0.01
    assert counts[:, -1].var() > 5 * counts[:, 0].var()


def test_the_chi_squared_quantiles_are_scipys():
    df, above = np.array([1, 2, 7, 150, 1999]), np.linspace(0.001, 0.95, 50)[:, None]
    np.testing.assert_allclose(_chi_squared(df, above), special.chdtri(df, above), rtol=3e-3)


@pytest.mark.parametrize("mean", [0.01, 3, 500, 1e6])
@pytest.mark.parametrize("phi", [1e-4, 0.1, 30])
def test_positions_are_scipys(mean, phi):
    truth = stats.nbinom(1 / phi, 1 / (1 + phi * mean))
    y = truth.ppf(np.linspace(0.0001, 0.9999, 41))
    below, mass = position(y, np.full(41, mean), phi)
    np.testing.assert_allclose(below, truth.cdf(y - 1), atol=2e-6)
    np.testing.assert_allclose(mass, truth.pmf(y), rtol=1e-6)
