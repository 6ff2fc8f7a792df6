"""The table's p-value: like features compared, and correlated features allowed for."""

import numpy as np
import pytest
from scipy import special, stats

import countfit as cf
from countfit._calibration import correlation
from countfit._calibration.fraction import misfit_fraction
from countfit._calibration.pooling import Matching
from countfit._calibration.strata import neighbourhoods


def sharing_factors(rng, m, n):
    """Normal scores with 60% of their variance in three shared factors."""
    loadings = rng.normal(size=(m, 3))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    return 0.6**0.5 * loadings @ rng.normal(size=(3, n)) + 0.4**0.5 * rng.normal(size=(m, n))


def test_correlated_nb_tables_are_not_rejected():
    found = []
    for seed in range(12):
        chances = special.ndtr(sharing_factors(np.random.default_rng(seed), 2000, 12))
        counts = stats.nbinom.ppf(chances, 4, 0.1).astype(int)
        found.append(cf.smooth_test(counts, n_resamples=3, rng=seed))
    assert sum(result.pvalue < 0.01 for result in found) <= 1
    assert min(result.details["variance_inflation"] for result in found) > 3
    assert np.std([result.fisher_z for result in found]) < 1.5


@pytest.mark.parametrize("d", [3, 7])
def test_the_sums_over_pairs_are_the_variance_over_rotations(d):
    rng = np.random.default_rng(d)
    points, weights = sharing_factors(rng, 60, d), rng.uniform(size=60)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    powers = correlation._by_moments(points, weights)
    np.testing.assert_allclose(
        powers, correlation._by_pairs(correlation._powers(points, points), weights)
    )
    axes = rng.normal(size=(d, 40_000))
    cosines = points @ (axes / np.linalg.norm(axes, axis=0))
    for degree, found in zip((3, 4), correlation._gegenbauer(powers, d), strict=True):
        terms = special.eval_gegenbauer(degree, d / 2 - 1, cosines)
        assert found == pytest.approx(np.var(weights @ terms) / terms.var(), rel=0.08)


def test_neighbourhoods_are_of_one_size_even_among_ties():
    traits = np.random.default_rng(0).poisson([0.1, 50], (1000, 2))
    groups = neighbourhoods(traits, 10)
    assert set(np.bincount(groups)) == {15, 16}
    assert np.mean([traits[groups == group, 1].std() for group in range(64)]) < 2


def test_a_control_with_other_traits_does_not_bias_the_comparison():
    found = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        traits = rng.normal(size=(1000, 2)) + np.repeat([0, 0.4], 500)[:, None]
        terms = traits.sum(axis=1) + rng.normal(size=1000)
        found.append(Matching.of(traits[:500], traits[500:]).pool(terms, variance=1).z)
    assert abs(np.mean(found)) < 0.25
    assert np.std(found) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("share", [0, 0.3])
def test_the_interval_covers_the_fraction(share):
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        pvalues = np.where(rng.random(400) < share, 1e-6, rng.random(400))
        places = np.searchsorted(np.sort(rng.random(800)), pvalues) / 800
        found = misfit_fraction(places, np.ones(400), 800)
        covered.append(found.low <= share <= found.high)
    assert np.mean(covered) > 0.93


def in_pairs(pairs, mean, phi, apart):
    rng = np.random.default_rng(0)
    levels = rng.normal(0, 1.5, (1000, 1)) + rng.normal(0, apart, (1000, pairs)).repeat(2, axis=1)
    counts = rng.negative_binomial(1 / phi, 1 / (1 + phi * mean * np.exp(levels)))
    return counts, np.column_stack([np.eye(pairs).repeat(2, axis=0), np.tile([0, 1], pairs)])


@pytest.mark.parametrize("model", ["common", "genewise"])
def test_a_true_dispersion_model_is_not_rejected_on_sparse_pairs(model):
    found = cf.dispersion_test(*in_pairs(25, 3, 6, 0), dispersion=model, n_resamples=19, rng=0)
    assert found.pvalue > 0.05


@pytest.mark.parametrize(("mean", "phi"), [(20, 0.1), (3, 4)])
@pytest.mark.parametrize("apart", [0, 1])
def test_nb_tables_of_pairs_are_not_rejected(mean, phi, apart):
    found = cf.smooth_test(*in_pairs(40, mean, phi, apart), rng=0)
    assert found.pvalue > 0.01
    assert np.sum(found.features["qvalue"] < 0.01) <= 1
