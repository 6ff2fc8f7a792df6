import numpy as np
import pytest
from numpy.testing import assert_allclose
from pipeline_cases import TABLES, beside_r
from scipy.special import digamma, polygamma, xlogy
from scipy.stats import nbinom

from countfit._differential.deviances import adjustments
from countfit._differential.edger import edger


@pytest.mark.parametrize("table", TABLES)
def test_edger_matches_the_real_one(table):
    ours, real, shared = beside_r(edger, table)
    assert shared >= 0.97
    assert_allclose(ours["statistic"], real["statistic"], rtol=0.02, atol=1e-3)
    assert_allclose(np.log(ours["pvalue"]), np.log(real["pvalue"]), rtol=0.02, atol=1e-3)
    effects = real["effect"] if TABLES[table] == 1 else np.nan
    assert_allclose(ours["log2_fold_change"], effects, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("phi", [1e-6, 0.003, 0.1, 1, 4])
def test_the_adjustments_match_sums_over_every_count(phi):
    curves, r = adjustments(phi, 1500), 1 / phi
    means = np.exp(np.linspace(curves.first, curves.last, len(curves.values)))
    for mu, found in list(zip(means, curves.values, strict=True))[:0:-15]:
        y = np.arange(50 + mu * (3 + 40 * phi))
        chances = nbinom.pmf(y, r, r / (r + mu))
        deviances = 2 * (xlogy(y, y / mu) - (y + r) * np.log1p((y - mu) / (mu + r)))
        mean = chances @ deviances
        variance = chances @ (deviances - mean) ** 2
        assert_allclose(found, [2 * mean / variance, 2 * mean**2 / variance], rtol=3e-4)


@pytest.mark.parametrize("phi", [1e-8, 0.1, 1, 4])
def test_the_adjustments_reach_those_of_the_gamma_distribution(phi):
    r = 1 / phi
    mean = 2 * r * (np.log(r) - digamma(r)) if phi > 1e-4 else 1
    variance = 4 * r * r * (polygamma(1, r) - phi) if phi > 1e-4 else 2
    limit = [2 * mean / variance, 2 * mean**2 / variance]
    assert_allclose(adjustments(phi, 1e25).values[-1], limit, rtol=5e-3)
