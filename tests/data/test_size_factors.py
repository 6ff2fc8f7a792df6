from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array

from countfit import CountTable, InputError
from countfit._data.size_factors import METHODS, estimate, size_factors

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
