from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array

import countfit as cf
from countfit import CountTable, InputError
from countfit._data.size_factors import METHODS, estimate, size_factors
from countfit.cli import main

ORACLE = Path(__file__).parents[1] / "oracles" / "size_factors"


def oracle(name):
    counts, factors = (
        pd.read_csv(ORACLE / f"{name}_{k}.tsv", sep="\t") for k in ("counts", "factors")
    )
    return counts.to_numpy(), factors


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize("name", ["deep", "shallow", "sparse"])
def test_matches_deseq2_and_edger(name, layout):
    counts, expected = oracle(name)
    table = CountTable(layout(counts))
    for method in expected.dropna(axis=1):
        factors, used = size_factors(table, method)
        assert used == method
        np.testing.assert_allclose(factors, expected[method], rtol=1e-10, err_msg=method)


def test_auto_needs_a_hundred_features_without_zeros():
    counts = np.full((101, 4), 5)
    counts[0, 0] = 0
    assert size_factors(CountTable(counts))[1] == "ratio"
    assert size_factors(CountTable(counts[:100]))[1] == "total"


def test_ratio_without_a_complete_feature():
    counts, expected = oracle("sparse")
    with pytest.raises(InputError, match="--size-factors poscounts"):
        size_factors(CountTable(counts), "ratio")
    np.testing.assert_allclose(estimate(counts, "ratio"), expected["poscounts"])


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_sample_changes_nothing_else(method):
    counts = oracle("deep")[0]
    table = CountTable(np.insert(counts, 2, 0, axis=1))
    factors, used = size_factors(table, method)
    without, expected = size_factors(CountTable(counts), method)
    assert used == expected
    np.testing.assert_allclose(factors, np.insert(without, 2, 0))
    assert "'2'" in table.notices[0]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays(
        np.int64,
        array_shapes(min_dims=2, max_dims=2),
        elements=st.sampled_from([0, 0, 1, 7, 10**15]),
    )
)
def test_estimates_answer_for_any_counts(counts):
    for method in METHODS[1:]:
        with np.errstate(all="raise"):
            factors = estimate(counts, method)
        assert np.isfinite(factors).all()
        assert ((factors > 0) == counts.any(axis=0)).all()
        np.testing.assert_allclose(estimate(csr_array(counts), method), factors)


@pytest.fixture
def table():
    metadata = pd.DataFrame({"depth": [1.0, 2.0, 3.0]}, index=list("abc"))
    return CountTable(np.ones((2, 3)), metadata=metadata)


@pytest.mark.parametrize(
    "numbers", [[1, 2, 3], "depth", {"c": 3, "a": 1, "b": 2}, pd.Series([3, 2, 1, 9], list("cbaz"))]
)
def test_given(table, numbers):
    factors, method = size_factors(table, numbers)
    assert (factors.tolist(), method) == ([1, 2, 3], "given")


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ([1, 0, 3], "positive.*'b'"),
        ([1, 2, np.nan], "positive.*'c'"),
        ([1, 2], "each of the 3 samples"),
        ({"a": 1, "b": 2}, "not in the size factors: 'c'"),
        ("median", "Unknown.*'poscounts'"),
    ],
)
def test_bad_given(table, numbers, message):
    with pytest.raises(InputError, match=message):
        size_factors(table, numbers)


def test_the_default_does_not_follow_a_dominant_feature():
    rng, rejected = np.random.default_rng(0), 0
    for seed in range(6):
        mean = np.exp(rng.uniform(np.log(5), np.log(500), 50))
        mean[0] = 3 * mean[1:].sum()
        data = cf.simulate(50, 60, mean=mean, dispersion=1, size_factors=1, effect_sd=0, rng=seed)
        factors, method = size_factors(data)
        assert method == "capped"
        assert np.log(factors).std() < 0.25 < 0.5 < np.log(data.counts.sum(axis=0)).std()
        rejected += cf.smooth_test(data, "~ 1", n_resamples=19, rng=0, threads=1).pvalue < 0.05
    assert rejected <= 1


def test_no_feature_has_more_than_a_twentieth_of_a_capped_total():
    counts = np.repeat([[9000], [2000], *[[100]] * 36], 4, axis=1)
    # The other 36 are 90% of it.
    np.testing.assert_allclose(estimate(counts, "capped"), 3600 / 0.9)


@pytest.mark.parametrize("rare", [0, 40])
def test_no_depth_is_estimated_from_a_few_features(rare):
    counts = np.vstack(
        [np.random.default_rng(0).poisson(50, (5, 40)), np.eye(40, dtype=int)[:rare]]
    )
    factors, method = size_factors(CountTable(counts))
    assert (set(factors), method) == ({1}, "equal")


SIXFOLD = cf.simulate(400, 12, size_factors=np.geomspace(1, 6, 12), rng=0)
DEPTH = SIXFOLD.metadata["size_factor"].to_numpy()
NORM_FACTORS = np.random.default_rng(0).uniform(0.97, 1.03, 12)


@pytest.mark.parametrize("factors", [NORM_FACTORS, 1 / DEPTH, np.log(1e7 * DEPTH)])
def test_factors_that_ignore_depth_are_refused(factors):
    with pytest.raises(InputError, match=r"ignore sequencing depth.*lib.size"):
        size_factors(SIXFOLD, factors)


@pytest.mark.parametrize(
    "factors",
    [
        1,
        "1",
        np.ones(12),
        NORM_FACTORS * DEPTH,
        DEPTH * np.random.default_rng(1).lognormal(0, 1, 12),
    ],
)
def test_factors_that_follow_depth_or_are_equal_are_taken(factors):
    np.testing.assert_array_equal(size_factors(SIXFOLD, factors)[0], np.asarray(factors, float))


def test_the_command_line_refuses_norm_factors_and_takes_one(tmp_path):
    SIXFOLD.to_frame().to_csv(tmp_path / "c.csv")
    SIXFOLD.metadata.assign(norm=NORM_FACTORS).to_csv(tmp_path / "s.csv")
    files = [tmp_path / "c.csv", "-m", tmp_path / "s.csv", "-o", tmp_path / "out"]
    command = ["smooth", *map(str, files), "-d", "~ condition", "--n-resamples", "3"]
    refused, taken = (
        CliRunner().invoke(main, [*command, "--size-factors", x]) for x in ("norm", "1")
    )
    assert (refused.exit_code, taken.exit_code) == (2, 0)
    assert "ignore sequencing depth" in refused.output


def test_true_depths_are_taken_for_features_that_share_a_far_larger_factor():
    rng = np.random.default_rng(0)
    depths = rng.lognormal(0, 0.4, 300)
    counts = rng.poisson(50 * depths * rng.lognormal(0, 1.2, 300), (60, 300))
    assert (
        cf.fit(counts, size_factors=depths, samples_in="columns").settings["size_factors"]
        == "given"
    )
