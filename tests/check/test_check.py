import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import countfit as cf

QUICK = {"rng": 0, "threads": 1, "n_resamples": 99, "n_shuffles": 10, "dispersion_models": False}


def text(report):
    return " ".join([report.headline, *report.reasons, *report.next_steps])


def test_an_nb_table_passes():
    report = cf.check(cf.simulate(200, 30, rng=0), "~ condition", **QUICK)
    assert report.verdict == "no_misfit_found"
    assert list(report.rule["met"]) == [False] * 5 + [True] * 2
    assert "rank" not in " ".join(report.next_steps)


def test_outliers_are_harmful_and_the_advice_runs():
    data = cf.simulate(150, 60, mean=(20, 500), dispersion=0.2, departure="outliers", rng=1)
    report = cf.check(data, "~ condition", **QUICK)
    assert report.verdict == "misfit_harmful"
    assert report.directions["share"].idxmax() == "high_tail"
    assert eval(report.next_steps[0].split("`")[1], {"cf": cf, "data": data}).term == "condition"
    worst = report.worst
    pd.testing.assert_frame_equal(worst.counts, data.to_frame().loc[worst.counts.index])
    np.testing.assert_allclose(worst.phi, report.features["dispersion"][worst.phi.index])


def test_lost_counts_are_misfit_but_harmless():
    data = cf.simulate(150, 50, mean=(50, 500), dispersion=0.1, departure="zeros", rng=2)
    report = cf.check(data, "~ condition", **QUICK)
    assert report.verdict == "misfit_harmless"
    assert report.directions["share"].idxmax() == "excess_zeros"
    assert report.zero_inflation.share_explained > 0.9


def test_the_verdict_covers_features_that_were_set_aside():
    data = cf.simulate(150, 60, mean=(20, 500), dispersion=0.2, departure="outliers", rng=1)
    report = cf.check(data, "~ condition", max_dispersion=0.1, **QUICK)
    assert (report.smooth.n_tested, report.verdict) == (0, "misfit_harmful")
    assert report.numbers["set_aside_read_share"] == pytest.approx(1)


@pytest.mark.parametrize("n", [4, 6])
def test_few_samples_are_inconclusive_and_get_no_rank_test(n):
    report = cf.check(cf.simulate(300, n, rng=3), "~ condition", **QUICK)
    assert report.verdict == "inconclusive"
    assert not report.numbers["rank_test_usable"]
    assert "too few replicates" in report.headline
    assert "Do not switch to a rank test" in text(report)


def test_harm_among_few_samples_gets_no_rank_test():
    data = cf.simulate(600, 12, mean=500, dispersion=0.02, departure="outliers", rng=4)
    report = cf.check(data, "~ condition", **QUICK)
    assert report.verdict == "misfit_harmful"
    assert "of p-values below 0.1, against" in text(report)
    assert "A rank test is no way out" in text(report)


BASE = cf.simulate(40, 20, mean=(2, 200), rng=5)
SAMPLES = BASE.metadata.assign(age=np.arange(20.0), pair=list("abcdefghij") * 2)
EDGES = {
    "no design": (BASE.counts, "~ 1"),
    "continuous": (BASE.counts, "~ age"),
    "covariate": (BASE.counts, "~ age + condition"),
    "paired": (BASE.counts, "~ pair + condition"),
    "matrix": (BASE.counts, np.eye(2)[np.arange(20) // 10]),
    "sparse": (sparse.csr_array(BASE.counts), "~ condition"),
    "empty samples": (BASE.counts * (np.arange(20) % 7 > 0), "~ condition"),
    "empty group": (BASE.counts * (np.arange(20) < 10), "~ condition"),
    "too few reads": (np.eye(20, dtype=int), "~ condition"),
    "one sample each": (np.eye(20, dtype=int) * 100, "~ condition"),
}


@pytest.mark.parametrize("edge", EDGES)
def test_awkward_tables_get_a_verdict_and_no_alarm(edge):
    counts, design = EDGES[edge]
    quick = {"n_resamples": 5, "n_shuffles": 4, "calibrate": False, "dispersion_models": True}
    report = cf.check(counts, design, metadata=SAMPLES, samples_in="columns", **QUICK | quick)
    assert report.verdict in ("no_misfit_found", "inconclusive")
    assert "nan" not in (text(report) + " ".join(report.rule["measured"])).lower()
    assert report.set_aside["n_features"].sum() == counts.shape[0]


def test_counts_without_noise_are_named_as_such():
    report = cf.check(np.full((30, 20), 7), **QUICK)
    assert report.directions.loc["underdispersed", "share"] == 1
    assert "as if normalised" in text(report)


def test_crohn_is_harmful_and_the_rank_test_holds_its_level(shared):
    folder = shared / "data/vandeputte_crohn"
    data = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    report = cf.check(data, "~ status", **QUICK | {"n_shuffles": 20, "n_resamples": 39})
    assert report.verdict == "misfit_harmful"
    assert report.mock.excess.loc["Prentice rank", "real"] < 0.015
    assert report.numbers["rank_test_usable"]
