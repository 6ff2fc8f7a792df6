"""`dispersion_test`, `compare_dispersions` and `mean_dispersion`."""

import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit._design.study import prepare
from countfit._fit_tests.dispersion.shared_curve import control_dispersions
from countfit._fit_tests.dispersion.shared_noise import shared_noise
from countfit.dispersion import MODELS

QUICK = {"rng": 0, "threads": 1, "n_resamples": 19}


def trend(mean):
    return 0.08 + 2 / mean


def simulated(features=1000, samples=6, sd=0.0, rng=0):
    return cf.simulate(
        features, samples, mean=(5, 3000), dispersion=trend, dispersion_sd=sd, rng=rng
    )


class Wrapped:
    """A built-in model behind the protocol for a user's own."""

    def __init__(self, model):
        self.model, self.per_feature = model, MODELS[model].per_feature

    def fit(self, counts, design, size_factors):
        options = {"size_factors": size_factors, "min_total": 0, "threads": 1, "method": "apl"}
        fit = cf.fit(counts, design, dispersion=self.model, **options)
        return fit.mu, fit.phi


class PyDESeq2:
    per_feature = True

    def fit(self, counts, design, size_factors):
        from pydeseq2.dds import DeseqDataSet

        design = pd.DataFrame(design).rename(index=str, columns=str)
        data = DeseqDataSet(counts=counts.T, metadata=design, design=design, n_cpus=1, quiet=True)
        data.obs["size_factors"] = sizes = size_factors / np.exp(np.log(size_factors).mean())
        data.layers["normed_counts"] = counts.T / sizes[:, None]
        data.var["_normed_means"] = data.layers["normed_counts"].mean(axis=0)
        data.fit_LFC()
        return np.exp(data.varm["LFC"] @ design.T) * sizes, data.var["dispersions"]


def test_arabidopsis_shows_the_pattern_of_the_paper(shared):
    folder = shared / "data" / "arabidopsis"
    table = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    genes = (shared / "reference" / "arabidopsis_1000_genes.txt").read_text().split()
    sizes = table.counts.sum(axis=0)
    options = {"size_factors": sizes, "calibrate": False, "rng": 0, "threads": 1}
    p = cf.compare_dispersions(table.select(genes), "~ treatment", **options)["pvalue"]
    assert p["common"] < 1e-10
    assert p["nbp"] < 0.05 < p["nbq"]
    assert p["tagwise-trend"] > 0.9999


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("design", ["~ condition", "~ condition + size_factor"])
def test_resamples_are_distributed_as_the_fit_of_a_simulated_table(model, design):
    """The core's loop, with its short cuts, against `fit` called on each resample."""
    table, options = simulated(240, 8, sd=0.5), {**QUICK, "n_resamples": 40, "calibrate": False}
    inner = cf.dispersion_test(table, design, dispersion=model, **options)
    outer = cf.dispersion_test(table, design, dispersion=Wrapped(model), **options)
    np.testing.assert_allclose(inner.ordered, outer.ordered, atol=1e-5)
    np.testing.assert_allclose(inner.bands[1].mean(axis=0), outer.bands[1].mean(axis=0), atol=0.04)
    gap = inner.features["pvalue_pearson"] - outer.features["pvalue_pearson"]
    assert abs(gap.mean()) < 0.025
    assert gap.std() < 0.12


def test_pearson_pvalues_follow_chi_squared_where_counts_are_nearly_normal():
    table = cf.simulate(400, 10, mean=1e5, dispersion=1e-3, rng=0)
    options = {**QUICK, "n_resamples": 999, "calibrate": False}
    features = cf.dispersion_test(table, "~ condition", dispersion="common", **options).features
    expected = stats.chi2.sf(features["statistic_pearson"], 8)
    np.testing.assert_allclose(features["pvalue_pearson"], expected, atol=0.06)


@pytest.mark.parametrize("model", ["nbq", "genewise", "tagwise-trend", "deseq2"])
def test_calibration_removes_the_bias_on_tables_that_fit(model):
    sd = 0.5 if MODELS[model].per_feature else 0
    z = [
        cf.dispersion_test(
            simulated(sd=sd, rng=i), "~ condition", dispersion=model, **QUICK
        ).fisher_z
        for i in range(6)
    ]
    assert abs(np.mean(z)) < 3 / np.sqrt(len(z))


def test_comparison_finds_the_trend_and_the_scatter():
    models, options = ["common", "nbq", "genewise"], {**QUICK, "n_resamples": 59}
    smooth = cf.compare_dispersions(simulated(), "~ condition", models=models, **options)
    assert isinstance(smooth, pd.DataFrame)
    assert smooth["adequate"].to_dict() == {"common": False, "nbq": True, "genewise": True}
    assert smooth.simplest_trend == "nbq"
    assert smooth.scatter_sd_interval[0] == 0
    assert "No scatter was detected" in repr(smooth)

    noisy = cf.compare_dispersions(simulated(sd=1), "~ condition", models=models, **options)
    assert noisy.simplest_trend is None
    assert noisy.scatter_sd_interval[0] < 1 < noisy.scatter_sd_interval[1]
    assert noisy.scatter_sd == pytest.approx(1, abs=0.12)
    assert pickle.loads(pickle.dumps(noisy)).answers == noisy.answers
    alone = cf.dispersion_test(simulated(sd=1), "~ condition", dispersion="nbq", **options)
    pd.testing.assert_frame_equal(alone.features, noisy.tests["nbq"].features)


def test_the_richest_model_is_rejected_when_counts_are_not_nb():
    table = cf.simulate(300, 40, mean=200, dispersion=0.1, departure="outliers", rng=0)
    found = cf.compare_dispersions(table, "~ condition", models="genewise", **QUICK)
    assert found.answers["Does the NB hold under the richest model?"].startswith("No. ")
    assert found.loc["genewise", "fraction_low"] > 0.5


def test_mean_dispersion_recovers_the_curve():
    found = cf.mean_dispersion(simulated(2000, 20), "~ condition", threads=1)
    curves = found.curves[(found.curves.index > 10) & (found.curves.index < 2000)]
    for model in ("nbq", "trended", "deseq2"):
        np.testing.assert_allclose(curves[model], trend(curves.index), rtol=0.15)
    points = np.log(found.points[found.points["dispersion"] > 0])
    linear = stats.pearsonr(points["mean"], points["dispersion"]).statistic ** 2
    assert found.explained["linear"] == pytest.approx(linear)
    assert linear < found.explained["quadratic"] <= found.explained["cubic"]


def test_subset_statuses_and_envelope():
    table = cf.simulate(300, 7, mean=(0.3, 500), rng=0)
    options = {**QUICK, "n_resamples": 199, "calibrate": False}
    test = cf.dispersion_test(table, "~ condition", n_features=100, **options)
    features = test.features
    assert list(features.index) == list(table.feature_ids)
    assert set(features["status"]) == {"ok", "not_sampled", "too_few_reads"}
    assert test.n_tested == features["pvalue"].count() == 100
    envelope, worst = test.envelope(), features["pvalue_raw"].min()
    assert envelope.pvalue == worst
    points, row = envelope.points, features.loc[envelope.settings["feature"]]
    assert list(points["group"]) == ["A"] * 4 + ["B"] * 3
    assert np.sum((points["residual"] - points["median"]) ** 2) == pytest.approx(row["statistic"])
    with pytest.raises(cf.InputError, match="n_features=None"):
        test.envelope(features.index[features["status"] == "not_sampled"][0])


def test_the_envelope_covers_what_it_claims():
    table, options = cf.simulate(1000, 8, mean=300, dispersion=0.1, rng=0), {"calibrate": False}
    test = cf.dispersion_test(table, "~ condition", dispersion="common", rng=0, **options)
    inside = (test.bands[0] <= test.ordered) & (test.ordered <= test.bands[2])
    assert inside.mean() == pytest.approx(test.level, abs=0.012)


def test_equal_counts_tie():
    counts = np.array([[1, 0, 0, 0]])
    options = {**QUICK, "n_resamples": 999, "min_total": 1, "size_factors": [1] * 4}
    test = cf.dispersion_test(
        counts, dispersion="genewise", method="ml", calibrate=False, **options
    )
    # A resample's total is Poisson(1). Those with one read tie, and those with none fall short.
    assert 1 / np.e < test.features["pvalue_pearson"].iloc[0] < 1 - 1 / np.e


@pytest.mark.parametrize("features", [100, 700])
def test_threads_and_executors_change_nothing(features):
    def run(**where):
        table, options = simulated(features, sd=0.5), {"rng": 3, "n_resamples": 19, **where}
        return cf.dispersion_test(table, "~ condition", dispersion="tagwise-trend", **options)

    with ThreadPoolExecutor(2) as executor:
        first, *others = run(threads=1), run(threads=3), run(executor=executor)
    for other in others:
        pd.testing.assert_frame_equal(other.features, first.features, check_exact=True)
        np.testing.assert_array_equal(other.bands, first.bands)


def test_memory_does_not_follow_the_resamples(monkeypatch):
    monkeypatch.setattr("countfit._fit_tests.envelope.VALUES_PER_BLOCK", 2**16)
    table, peaks = simulated(200, 20), []
    for resamples in (160, 1600):
        tracemalloc.start()
        cf.dispersion_test(
            table, dispersion="common", calibrate=False, **{**QUICK, "n_resamples": resamples}
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("design", ["~ condition", "~ condition + size_factor"])
def test_every_model_copes_with_a_small_sparse_table(design):
    table = cf.simulate(50, 12, mean=(0.1, 5), dispersion=(1, 10), sparse=True, rng=0)
    found = cf.compare_dispersions(table, design, min_total=1, **{**QUICK, "n_resamples": 9})
    assert list(found.index) == list(MODELS)[1:]
    assert found["pvalue"].between(1e-3, 1).all()
    assert all(test.details["failed_fits"] == 0 for test in found.tests.values())


def test_tables_with_almost_nothing_to_test():
    counts = np.array([[30, 41, 20, 33], [1, 0, 0, 1], [90, 12, 55, 70]])
    assert list(cf.compare_dispersions(counts, **QUICK).index) == ["common", "genewise"]
    assert cf.dispersion_test(counts, min_total=1000, **QUICK).n_tested == 0
    with pytest.raises(cf.InputError, match="min_total"):
        cf.compare_dispersions(counts, min_total=1000)


def test_pydeseq2_plugs_in():
    table = simulated(60, 8, sd=0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = cf.fit(table, "~ condition", dispersion=PyDESeq2())
        options = {**QUICK, "n_resamples": 3, "calibrate": False}
        test = cf.dispersion_test(table, "~ condition", dispersion=PyDESeq2(), **options)
    ours = cf.fit(table, "~ condition", dispersion="deseq2")
    assert np.median(np.abs(np.log(theirs.phi / ours.phi))) < 0.1
    np.testing.assert_allclose(theirs.mu, ours.mu, rtol=0.05)
    assert (test.n_tested, test.settings["dispersion"]) == (60, "PyDESeq2")


def test_a_faulty_model_is_named_or_counted():
    class Faulty:
        per_feature = False

        def __init__(self, spoil):
            self.spoil = spoil

        def fit(self, counts, design, size_factors):
            return self.spoil(counts.mean(axis=1, keepdims=True) + 0.0 * counts), 0.1

    table = simulated(20)
    with pytest.raises(cf.InputError, match="Faulty must return"):
        cf.fit(table, dispersion=Faulty(np.transpose))
    failing = Faulty(lambda mu: np.where(np.arange(len(mu))[:, None] == 0, np.nan, mu))
    test = cf.dispersion_test(table, dispersion=failing, calibrate=False, **QUICK)
    assert list(test.features["status"]) == ["failed"] + ["ok"] * 19
    assert test.details["failed_fits"] > 0


def test_the_control_of_a_sparse_table_has_as_steep_a_curve():
    table = cf.simulate(3000, 30, mean=(0.2, 20), dispersion=lambda mean: 12 / mean, rng=0)
    study = prepare(table, "~ condition", {"size_factors": "size_factor", "rng": 0})
    study, model = study.select(study.testable), cf.dispersion.Trended()
    counts, work = study.table.counts, study.runner.work
    fitted = model.estimate(counts, study.layout, work)
    x = np.log(study.totals)
    published, control = (
        np.polyfit(x, np.log(phi[:, 0]), 1)[0]
        for phi in (fitted.phi, control_dispersions(study, model, fitted))
    )
    assert abs(control + 1) < abs(published + 1) / 2


@pytest.mark.parametrize("shared", [0, 0.1])
def test_noise_that_the_features_share_is_measured(shared):
    rng = np.random.default_rng(0)
    found = shared_noise(np.exp(rng.normal(size=(999, 300)) + shared * rng.normal(size=(999, 1))))
    # −log p correlates with a normal score by 0.903.
    assert found.factor == pytest.approx(1 + 299 * 0.903**2 * shared**2, rel=0.15)
