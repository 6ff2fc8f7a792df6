import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf

FLAT = {"mean": 50, "dispersion": 0.2, "effect_sd": 0, "size_factors": 1, "rng": 0}


def test_the_table_follows_its_stated_truth():
    table = cf.simulate(40, 3000, effect_sd=0, rng=0)
    fit = cf.fit(table, size_factors="size_factor")
    np.testing.assert_allclose(fit.rates[:, 0], table.annotations["true_mean"], rtol=0.1)
    truth = table.annotations["true_dispersion"]
    np.testing.assert_allclose(fit.phi[:, 0], truth, rtol=0.15, atol=0.03)


def test_effects_follow_the_design():
    metadata = pd.DataFrame({"dose": np.linspace(0, 1e7, 200)}, [f"s{i}" for i in range(200)])
    table = cf.simulate(400, design="~ dose", metadata=metadata, **{**FLAT, "effect_sd": 1})
    slopes = cf.fit(table, "~ dose", size_factors="size_factor").coef["dose"] * 1e7
    assert slopes.std() == pytest.approx(1, abs=0.1)


def test_noise_about_a_trend():
    truth = cf.simulate(
        4000, dispersion=lambda mean: 2 / mean, dispersion_sd=0.7, rng=0
    ).annotations
    noise = np.log(truth["true_dispersion"] * truth["true_mean"] / 2)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.7), abs=0.04)


def test_departures():
    def counts(departure):
        return cf.simulate(2000, 100, departure=departure, **FLAT).counts

    assert np.mean(counts("zeros") == 0) == pytest.approx(0.2, abs=0.01)
    assert counts("outliers").mean() == pytest.approx(50 * (0.95 + 0.05 * 10), rel=0.01)
    assert counts("two_modes").var() == pytest.approx(50 + 2500 * (1.2 * 130 / 81 - 1), rel=0.03)
    nb, lognormal = counts(None), counts("poisson_lognormal")
    assert (lognormal.mean(), lognormal.var()) == pytest.approx((50, 550), rel=0.02)
    assert stats.skew(lognormal, axis=None) > stats.skew(nb, axis=None) + 0.2


def test_only_the_stated_fraction_departs():
    table = cf.simulate(200, 50, departure="zeros", fraction=0.25, strength=0.5, **FLAT)
    departs = table.annotations["departure"] == "zeros"
    assert departs.sum() == 50
    assert np.array_equal((table.counts == 0).any(axis=1), departs)


def test_sparse_is_the_same_table():
    dense, sparse = (cf.simulate(50, 200, mean=(0.01, 9), sparse=s, rng=1) for s in (False, True))
    assert np.array_equal(sparse.counts.toarray(), dense.counts)


@pytest.mark.parametrize(
    ("arguments", "culprit"),
    [
        ({"n_features": 0}, "n_features"),
        ({"mean": -1}, "mean"),
        ({"mean": 1e300}, "means"),
        ({"dispersion": [1, 2, 3]}, "dispersion"),
        ({"departure": "gremlins"}, "gremlins"),
        ({"departure": "zeros", "strength": 2}, "strength"),
        ({"n_features": 10**7, "n_samples": 10**4}, "sparse"),
    ],
)
def test_bad_arguments_are_named(arguments, culprit):
    with pytest.raises(cf.InputError, match=culprit):
        cf.simulate(**arguments)
