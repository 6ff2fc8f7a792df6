import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import countfit as cf
from countfit import _core
from countfit._base.runner import Work
from countfit._calibration.calibration import place_among
from countfit._calibration.conclusion import LEADING_COLUMNS
from countfit._design.layout import Layout
from countfit._fit_tests.smooth.statistic import Budget, Smooth
from countfit._model.genewise import Models

DESIGN = "~ condition"


@pytest.fixture(scope="module")
def table():
    return cf.simulate(300, 30, departure="outliers", fraction=0.3, rng=1)


@pytest.fixture(scope="module")
def result(table):
    return cf.smooth_test(table, DESIGN, rng=0)


def test_result_has_every_feature_and_finds_the_departure(table, result):
    features = result.features
    assert list(features.index) == list(table.feature_ids)
    assert list(features.columns[:7]) == LEADING_COLUMNS
    components = features[["V2", "V3", "V4"]]
    np.testing.assert_allclose(features["statistic"], np.square(components).sum(axis=1))
    np.testing.assert_allclose(
        features["pvalue_asymptotic"], stats.chi2.sf(features["statistic"], 3)
    )
    low, high = result.fraction_misfit_interval
    assert 0.1 < low < result.fraction_misfit < high < 0.5
    assert result.pvalue < 1e-10
    assert (features["departure"][features["qvalue"] < 0.1] == "outliers").mean() > 0.8
    assert result.details["control_features"] >= 2000
    assert "poorly fit" in repr(result)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_samples": 4},
        {"n_samples": 6, "mean": (0.5, 5000), "dispersion": lambda mean: 0.03 + 1 / mean},
        {"n_samples": 20, "mean": (0.05, 200), "dispersion": (1, 100)},
    ],
    ids=["two against two", "three against three", "sparse"],
)
def test_exactly_nb_tables_raise_no_alarm(shape):
    result = cf.smooth_test(cf.simulate(20_000, **shape, rng=2), DESIGN, rng=0)
    assert result.fraction_misfit <= 0.04
    assert 0.043 <= np.mean(result.features["pvalue"].dropna() <= 0.05) <= 0.057
    assert abs(result.fisher_z) < 3


def test_the_published_recipe_does_raise_one():
    table = cf.simulate(10_000, 4, rng=2)
    result = cf.smooth_test(table, DESIGN, calibrate=False, n_resamples=199, rng=0)
    pd.testing.assert_series_equal(
        result.features["pvalue"], result.features["pvalue_raw"], check_names=False
    )
    assert result.pvalue < 1e-6
    assert result.settings["max_dispersion"] == 10


def test_bootstrap_agrees_with_one_on_numpy_draws():
    table = cf.simulate(8, 12, mean=(3, 300), size_factors=1, rng=4)
    options = {"metadata": table.metadata, "size_factors": np.ones(12), "calibrate": False}
    result = cf.smooth_test(table, DESIGN, n_resamples=4999, rng=0, **options).features
    fit = cf.fit(table, DESIGN, size_factors=np.ones(12))
    generator = np.random.default_rng(0)
    for row, mu, phi in zip(result.itertuples(), fit.mu, fit.phi[:, 0], strict=True):
        shape = 1 / max(phi, 1e-12)
        counts = generator.poisson(mu * generator.gamma(shape, 1 / shape, (3000, 12)))
        again = cf.smooth_test(
            counts, DESIGN, n_resamples=1, min_total=0, max_dispersion=np.inf, **options
        )
        share = np.mean(again.features["statistic"] >= row.statistic)
        assert row.pvalue_raw == pytest.approx(share, abs=0.04)


def test_equal_counts_tie():
    # One read among eight equal samples: every resample with one read must tie with it.
    counts = np.eye(8, dtype=int)[:1]
    options = {"size_factors": np.ones(8), "min_total": 1, "calibrate": False, "rng": 0}
    found = cf.smooth_test(counts, n_resamples=9999, **options).features
    resamples = np.random.default_rng(0).poisson(1 / 8, (9999, 8))
    others = cf.smooth_test(resamples, n_resamples=1, **options).features["statistic"].fillna(0)
    expected = np.mean(others >= found["statistic"].iloc[0] * (1 - 1e-6))
    assert found["pvalue_raw"].iloc[0] == pytest.approx(expected, abs=0.025)


def test_a_fixed_number_of_resamples_is_exact(table):
    features = cf.smooth_test(table, DESIGN, n_resamples=37, rng=0).features
    assert (features["n_resamples"] == 37).all()
    np.testing.assert_allclose(features["pvalue_raw"] * 38, np.round(features["pvalue_raw"] * 38))


@pytest.mark.parametrize("calibrate", [True, False])
def test_adaptive_resampling_finds_a_few_bad_features_among_many(calibrate):
    table = cf.simulate(3000, 40, mean=(100, 1000), dispersion=0.05, rng=3)
    counts = table.counts.copy()
    counts[:3, [5, 30]] *= 30
    result = cf.smooth_test(counts, DESIGN, metadata=table.metadata, rng=0, calibrate=calibrate)
    bad = result.features[:3]
    assert (bad["qvalue"] < 0.01 if calibrate else bad["pvalue"] < 2e-5).all()
    assert (bad["n_resamples"] > 999).all()
    others = result.details["resamples"] - bad["n_resamples"].sum()
    assert others / 3000 < (30 if calibrate else 200)


def test_a_few_bad_features_are_found_where_all_the_others_fit_too_well():
    table = cf.simulate(1000, 40, mean=(100, 1000), dispersion=0.05, size_factors=1, rng=0)
    own = cf.smooth_test(table, DESIGN, size_factors=1, rng=0).features["pvalue"]
    counts = table.counts[own > 0.3]
    counts[:2, [5, 30]] *= 30
    found = cf.smooth_test(counts, DESIGN, metadata=table.metadata, size_factors=1, rng=0).features
    assert cf.null_fraction(found["pvalue"]).pi0 == 1
    assert (found["qvalue"][:2] < 0.05).all()


def test_the_recorded_seed_repeats_the_run(table):
    first = cf.smooth_test(table, DESIGN, n_resamples=19, rng=np.random.default_rng(5))
    again = cf.smooth_test(table, DESIGN, n_resamples=19, rng=first.settings["seed"])
    other = cf.smooth_test(table, DESIGN, n_resamples=19)
    pd.testing.assert_frame_equal(first.features, again.features, check_exact=True)
    assert not first.features["pvalue"].equals(other.features["pvalue"])


def test_sparse_and_dense_input_give_identical_results():
    table = cf.simulate(150, 300, mean=(0.02, 5), dispersion=(0.5, 20), rng=5)
    found = [
        cf.smooth_test(counts, DESIGN, metadata=table.metadata, n_resamples=19, rng=0).features
        for counts in (table.counts, sparse.csr_array(table.counts))
    ]
    pd.testing.assert_frame_equal(*found, check_exact=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("design", [DESIGN, "~ condition + size_factor"])
def test_awkward_features_get_an_answer_or_a_status(design):
    table = cf.simulate(50, 10, rng=6)
    awkward = [
        [0] * 10,
        [0] * 5 + [7, 30, 2, 11, 19],
        [20] * 10,
        [3, 5, 2, 4, 10**9, 3, 6, 1, 2, 4],
        2**40 + np.arange(10) * 2**36,
        [0, 0, 10**6] + [0] * 7,
    ]
    counts = np.vstack([awkward, table.counts, [10**15] + [1] * 9])
    options = {"metadata": table.metadata, "size_factors": np.ones(10), "rng": 0}
    features = cf.smooth_test(counts, design, **options).features[:6]
    assert list(features["status"]) == ["too_few_reads"] + ["ok"] * 5
    assert features["pvalue"][1:].between(0, 1, inclusive="right").all()
    assert features["dispersion"].iloc[2] == 0
    limited = cf.smooth_test(counts, DESIGN, max_dispersion=10, **options).features
    assert limited["status"].iloc[5] == "too_dispersed"
    assert np.isnan(limited["pvalue"].iloc[5])


def test_a_table_with_nothing_to_test():
    with pytest.raises(cf.InputError, match="Every count"):
        cf.smooth_test(np.zeros((5, 6), dtype=int))
    result = cf.smooth_test(np.ones((5, 6), dtype=int))
    assert result.n_tested == 0
    assert np.isnan(result.fraction_misfit)
    assert "too_few_reads" in result.summary()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("order", 7),
        ("max_dispersion", -1),
        ("n_resamples", 0),
        ("n_resamples", 10**9),
        ("min_total", "ten"),
        ("threads", 0),
        ("rng", -1),
        ("rng", "seed"),
        ("executor", 2),
    ],
)
def test_bad_options_are_named(table, option, value):
    with pytest.raises(cf.InputError, match=option):
        cf.smooth_test(table, DESIGN, **{option: value})


def test_a_misspelt_option_is_refused(table):
    with pytest.raises(TypeError, match="resamples"):
        cf.smooth_test(table, DESIGN, resamples=9)


def test_calibration_makes_pvalues_uniform_and_keeps_small_ones_apart():
    generator = np.random.default_rng(0)
    control, pvalues = generator.beta(0.9, 1.4, 200_000), generator.beta(0.9, 1.4, 3000)
    assert stats.kstest(place_among(pvalues, control), "uniform").pvalue > 0.01
    tiny = place_among(np.array([1e-9, 1e-8]), control)
    assert tiny[1] == pytest.approx(10 * tiny[0])


@pytest.mark.parametrize(
    ("samples", "departure", "direction"),
    [
        (6, "outliers", "too long a tail of high counts"),
        (6, "zeros", "too many zeros or low counts"),
        (60, "two_modes", "too flat, as with two modes"),
        (6, None, None),
    ],
)
def test_the_table_says_which_way_it_misses(samples, departure, direction):
    table = cf.simulate(18_000 // samples, samples, departure=departure, fraction=0.4, rng=0)
    result = cf.smooth_test(table, DESIGN, n_resamples=7, rng=0)
    assert result.details["direction"] == direction
    assert (result.pvalue < 0.01) == (f"how it misses: {direction}" in result.summary())
    assert (result.pvalue < 0.01) == (departure is not None)


def test_outliers_at_three_against_three_show_in_the_table_alone():
    table = cf.simulate(10_000, 6, departure="outliers", fraction=0.1, rng=0)
    result = cf.smooth_test(table, DESIGN, n_resamples=7, rng=0)
    assert result.pvalue < 0.001 < 0.5 < result.details["fisher_pvalue"]
    assert np.isnan([result.fraction_misfit, *result.fraction_misfit_interval]).all()
    assert "not in single features" in result.fraction_in_words()
    published = cf.smooth_test(table, DESIGN, n_resamples=7, calibrate=False, rng=0)
    fisher = cf.fisher_combine(published.features["pvalue"])
    assert published.pvalue == pytest.approx(fisher.pvalue)
    assert published.fisher_z == pytest.approx(fisher.z)
    assert published.fraction_misfit == 1 - cf.null_fraction(published.features["pvalue"]).pi0
    assert published.details["direction"] is None


@pytest.mark.parametrize(("mean", "phi"), [(30.0, 5.0), (300.0, 0.1)])
def test_resamples_of_pairs_have_the_far_tail_of_the_data(mean, phi):
    design = np.column_stack([np.eye(4).repeat(2, axis=0), np.tile([0, 1], 4)])
    layout, m = Layout.of(design, np.array([0.2, 3, 1, 0.3, 2, 0.5, 4, 1])), 100_000
    chances = 1 / (1 + phi * mean * layout.sizes)
    counts = np.random.default_rng(0).negative_binomial(1 / phi, chances, (m, 8))
    found = Smooth(4, np.inf).piece(counts, layout, np.arange(m), None, 0, Work())
    rare = np.nanquantile(found["statistic"], [0.999])
    truth = Models(np.full((1, 8), mean), np.array([phi]), np.arange(1))
    resampled = _core.smooth_bootstrap(layout, truth, 4, rare, Budget(m), 0, Work())
    assert resampled["pvalue_raw"] == pytest.approx(0.001, rel=0.4)
