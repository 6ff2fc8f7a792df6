"""The robust test: its numerics against SciPy, and its errors where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import countfit as cf
from countfit._base.runner import Work
from countfit._design.layout import Layout
from countfit._differential.tails import shape_corrected
from countfit._model.residuals import normal_scores


def table(sizes, effects, seed=0, mean=(5, 2000), phi=0.1, depth=(1, 1)):
    """NB counts with known log₂ effects of B over A."""
    rng, group = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    mu = np.exp(rng.uniform(*np.log(mean), (len(effects), 1))) * 2.0 ** np.outer(effects, group)
    mu *= rng.uniform(0.7, 1.4, len(group)) * np.array(depth)[group]
    r = 1 / (phi * rng.lognormal(0, 0.4, (len(effects), 1)))
    metadata = pd.DataFrame({"group": np.array(["A", "B"])[group]})
    return cf.CountTable(rng.negative_binomial(r, r / (r + mu)), metadata=metadata)


def tenth(count, size=1.5):
    return np.resize([size, *[0] * 9, -size, *[0] * 9], count)


def run(data, **options):
    return cf.differential_test(data, "~ group", threads=1, **options)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(1e-3, 1e9), st.floats(1e-3, 50), st.integers(0, 2**30))
def test_scores_are_the_normal_means_between_scipys_quantiles(mu, phi, seed):
    law = stats.nbinom(1 / phi, 1 / (1 + phi * mu))
    y = np.append(law.rvs(12, random_state=seed), [0, 1, 10**13])
    layout = Layout.of(np.ones((len(y), 1)), np.ones(len(y)))
    found = normal_scores(y[None], layout, np.array([[mu]]), np.array([phi]), Work())[0]
    low, high = (np.clip(law.cdf(k), 1e-9, 1 - 1e-9) for k in (y - 1, y))
    a, b = stats.norm.ppf([low, high])
    mean = (stats.norm.pdf(a) - stats.norm.pdf(b)) / np.maximum(high - low, 1e-300)
    np.testing.assert_allclose(found, np.where(b - a > 1e-3, mean, (a + b) / 2), atol=2e-4)


def test_without_skewness_or_kurtosis_the_tail_is_fishers():
    root, zero = np.array([0, 0.5, 2, 6]), np.zeros(4)
    for n_tested in (1, 3):
        found = shape_corrected(root, n_tested, zero + 9, zero, zero)
        np.testing.assert_allclose(found, stats.f.sf(root**2 / n_tested, n_tested, 9), rtol=1e-6)


def test_with_skewness_the_tail_is_near_a_poisson_sums():
    # 11.5 is 3.75 standard deviations above a Poisson mean of 4.
    found = shape_corrected(np.array([3.75]), 1, np.array([1e7]), np.array([0.5]), np.zeros(1))
    assert found[0] == pytest.approx(stats.poisson.sf(11, 4), rel=0.35)
    assert found[0] > 3 * 2 * stats.norm.sf(3.75)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((3, 3), {}),
        ((20, 20), {}),
        ((30, 30), {"mean": (0.3, 30), "phi": 3, "depth": (1, 0.2)}),
        ((8, 80), {"mean": (0.3, 30), "phi": 3}),
    ],
)
def test_null_pvalues_hold_their_level(sizes, options):
    pvalues = run(table(sizes, np.zeros(6000), **options)).features["pvalue"].dropna()
    assert 0.03 < np.mean(pvalues < 0.05) < 0.065
    assert np.mean(pvalues < 0.002) < 0.004


@pytest.mark.parametrize("n", [3, 15])
def test_it_finds_what_edger_finds_and_its_intervals_cover(n):
    effects = tenth(6000)
    data, planted = table((n, n), effects, mean=(30, 2000), phi=0.06), effects != 0
    ours, theirs = run(data).features, run(data, test="edger").features
    hits = ours["qvalue"] < 0.05
    assert hits[planted].mean() > 0.95 * (theirs["qvalue"] < 0.05)[planted].mean()
    assert np.mean(~planted[hits]) < 0.075
    assert 0.92 < ((ours["lower"] < effects) & (effects < ours["upper"]))[planted].mean() < 0.98


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(2, 12), st.integers(2, 12), st.sampled_from([0.01, 0.5, 8]), st.integers(0, 99))
def test_the_interval_agrees_with_the_test_in_sign_and_significance(a, b, phi, seed):
    found = run(table((a, b), tenth(150, 4), seed, (0.5, 500), phi)).features.query(
        "status == 'ok'"
    )
    change, lower, upper = (found[name] for name in ("log2_fold_change", "lower", "upper"))
    assert np.isfinite([lower, upper]).all()
    assert ((lower <= change) & (change <= upper)).all()
    assert (np.sign(change) == np.sign(found["statistic"])).all()
    assert (((lower > 0) | (upper < 0)) == (found["pvalue"] < 0.05)).all()


def test_one_wild_count_makes_no_hit_and_does_not_carry_the_fold_change():
    effects = tenth(1000, 2)
    data = table((10, 10), effects, mean=(50, 500))
    counts = data.counts.copy()
    counts[:40, 15] *= 1000
    found, planted = run(data.with_counts(counts)).features[:40], effects[:40] != 0
    assert (found["qvalue"][~planted] > 0.05).all()
    pull = found["log2_fold_change"] - run(data).features["log2_fold_change"][:40]
    # It moves the mean of the logarithms by 1, and the logarithm of the mean by more than 6.
    assert pull.mean() < 0.5
    assert pull.max() < 1


def test_a_group_of_zeros_has_a_large_finite_change():
    data = table((4, 4), np.zeros(300), mean=(100, 200))
    counts = data.counts.copy()
    counts[0, 4:] = 0
    row = run(data.with_counts(counts)).features.iloc[0]
    assert row["qvalue"] < 0.01
    assert -16 < row["log2_fold_change"] < -7
    assert (row["mean_B"], row["prevalence_A"], row["prevalence_B"]) == (0, 1, 0)


def test_a_shared_shift_is_taken_out_and_reported_unless_the_factors_are_given():
    data = table((20, 20), np.zeros(80), mean=(20, 200), phi=0.3)
    counts = data.counts.copy()
    counts[0] *= np.repeat([20, 200], 20)
    data = data.with_counts(counts)
    centred = run(data, size_factors="total")
    assert list(centred.hits.index) == ["0"]
    assert centred.details["log2_shift"][0] < -0.5
    assert "typical feature changed" in centred.summary()
    assert len(run(data, size_factors=counts.sum(axis=0)).hits) > 60


def test_sparse_input_and_threads_change_nothing():
    data = table((30, 30), tenth(200, 3), mean=(0.1, 5), phi=2)
    expected = run(data).features
    other = cf.CountTable(sparse.csr_array(data.counts), metadata=data.metadata)
    found = cf.differential_test(other, "~ group", threads=2).features
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)
