import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import countfit as cf
from countfit._check.extremes import TAIL, tail_chances


@settings(derandomize=True, deadline=None)
@given(st.floats(0.001, 300), st.sampled_from([0, 1e-9, 0.01, 0.5, 3, 20]))
def test_each_tail_holds_its_share_of_any_nb(mu, phi):
    law = stats.nbinom(1 / phi, 1 / (1 + phi * mu)) if phi > 1e-6 else stats.poisson(mu)
    y = np.arange(law.isf(1e-9) + 2)[None]
    for chances in tail_chances(y, np.full(y.shape, mu), np.array([phi])):
        assert np.sum(chances * law.pmf(y)) == pytest.approx(TAIL, rel=0.01)


@pytest.mark.parametrize("n", [12, 40])
def test_a_noisy_sample_is_flagged_and_blamed(n):
    data = cf.simulate(1000, n, mean=(50, 2000), dispersion=0.05, rng=0)
    counts, rng = data.to_frame(), np.random.default_rng(0)
    counts["sample3"] = rng.poisson(counts["sample3"] * rng.lognormal(0, 1, 1000))
    samples = cf.sample_fit(counts, "~ condition", metadata=data.metadata, rng=0, threads=1)
    assert list(samples.index[samples["flagged"]]) == ["sample3"]
    assert samples.attrs["fraction_misfit_without_flagged"] < 0.1 < samples.attrs["fraction_misfit"]


@pytest.mark.parametrize("correlation", [0, 0.3])
def test_nb_tables_have_no_flags_even_with_correlated_features(correlation):
    rng, flagged = np.random.default_rng(1), 0
    for seed in range(20):
        shared = rng.choice([-1, 1], (300, 1)) * rng.normal(size=30)
        z = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=(300, 30))
        counts = rng.poisson(rng.uniform(5, 50, (300, 1)) * stats.gamma.ppf(stats.norm.cdf(z), 4))
        flagged += cf.sample_fit(counts, rng=seed, threads=1)["flagged"].any()
    assert flagged <= 1


def test_an_empty_sample_has_no_share():
    data = cf.simulate(100, 10, rng=0)
    samples = cf.sample_fit(data.to_frame().assign(sample1=0), rng=0, threads=1)
    assert list(pd.isna(samples["extreme_share"])) == [True] + [False] * 9
    assert not samples["flagged"].any()


def test_yeast_replicates_that_the_authors_excluded_are_the_worst(shared):
    folder = shared / "data/yeast_48rep"
    data = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    samples = cf.sample_fit(data, "~ genotype", rng=0, n_resamples=19)
    bad = data.metadata["quality"] == "bad"
    assert bad[samples["extreme_share"].nlargest(12).index].sum() >= 8
    assert bad[samples["flagged"]].sum() >= 5


def looks_like(data, design, **columns):
    options = {"rng": 0, "threads": 1, "n_resamples": 1, "calibrate": False}
    return cf.sample_fit(data, design, metadata=data.metadata.assign(**columns), **options)[
        "looks_like"
    ]


@pytest.mark.parametrize("n", [6, 8, 30])
@pytest.mark.parametrize("effect_sd", [0, 0.7])
def test_true_labels_are_not_doubted(n, effect_sd):
    for seed in range(4):
        data = cf.simulate(300, n, mean=(20, 2000), dispersion=0.05, effect_sd=effect_sd, rng=seed)
        assert looks_like(data, "~ condition").isna().all()


def test_one_mislabelled_sample_among_three_groups():
    sheet = pd.DataFrame({"group": list("aaaabbbbcccc")})
    data = cf.simulate(
        300, design="~ group", metadata=sheet, mean=200, dispersion=0.03, effect_sd=1, rng=0
    )
    assert looks_like(data, "~ group", group=list("aaaabbbbccca")).dropna().to_dict() == {"11": "c"}


def test_a_swap_within_a_pair_in_airway(shared):
    folder = shared / "data/airway"
    data = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    dex = data.metadata["dex"]
    found = looks_like(data, "~ cell_line + dex", dex=dex.to_numpy()[[1, 0, *range(2, 8)]])
    assert found.dropna().to_dict() == dex[:2].to_dict()
