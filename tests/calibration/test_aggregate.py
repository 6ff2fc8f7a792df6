from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from countfit._base.errors import InputError
from countfit._calibration.aggregate import benjamini_hochberg, fisher_combine, null_fraction

ORACLE = pd.read_csv(Path(__file__).parents[1] / "oracles/aggregate/fdrtool.tsv", sep="\t")


@pytest.mark.parametrize("case", list(ORACLE.itertuples()), ids=ORACLE["case"])
def test_null_fraction_matches_fdrtool_or_among_few_benjamini_hochberg(case):
    pvalues = np.array(case.p.split(), float)
    found = null_fraction(pvalues)
    if len(pvalues) < 50:
        assert found.pi0 == 1
        np.testing.assert_allclose(found.qvalues, stats.false_discovery_control(pvalues))
        return
    # fdrtool answers 0/0 with NaN where every p-value is 0, or every one is 1.
    expected = np.nan_to_num(np.array(case.q.split(), float))
    assert found.cutoff == pytest.approx(case.cutoff, abs=1e-10)
    assert found.pi0 == pytest.approx(case.pi0, abs=1e-10)
    assert found.standard_error == pytest.approx(np.nan_to_num(case.standard_error), abs=1e-10)
    np.testing.assert_allclose(found.qvalues, expected, rtol=1e-8)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=60))
def test_qvalues_rise_with_pvalues_and_ignore_nan(pvalues):
    found = null_fraction(pvalues)
    ordered = found.qvalues[np.argsort(pvalues)]
    assert np.all(np.diff(ordered) >= -1e-12)
    assert 0 <= ordered[0] <= ordered[-1] <= found.pi0 + 1e-12
    padded = null_fraction([np.nan, *pvalues])
    np.testing.assert_array_equal(padded.qvalues, [np.nan, *found.qvalues])


def test_fisher_matches_scipy():
    pvalues = np.random.default_rng(0).uniform(size=40) ** 1.3
    found, expected = fisher_combine([*pvalues, np.nan]), stats.combine_pvalues(pvalues)
    assert (found.statistic, found.pvalue) == pytest.approx((expected.statistic, expected.pvalue))
    assert (found.df, found.z) == pytest.approx((80, (expected.statistic - 80) / np.sqrt(160)))


def test_fisher_holds_its_level_against_a_control():
    rng = np.random.default_rng(1)
    results = []
    for _ in range(2000):
        places = np.searchsorted(np.sort(rng.uniform(size=300)), rng.uniform(size=600))
        results.append(fisher_combine((places + rng.uniform(size=600)) / 301, n_control=300))
    assert np.std([r.z for r in results]) == pytest.approx(1, abs=0.06)
    assert np.mean([r.pvalue < 0.05 for r in results]) == pytest.approx(0.05, abs=0.015)


def test_nothing_to_combine():
    assert np.isnan(fisher_combine([np.nan]).pvalue)
    assert np.isnan(null_fraction([]).pi0)
    assert fisher_combine([0, 0.5]).pvalue == 0


@pytest.mark.parametrize("function", [fisher_combine, null_fraction])
@pytest.mark.parametrize("bad", [[0.1, 1.5], [-0.1], ["x"]])
def test_refuses_what_is_no_pvalue(function, bad):
    with pytest.raises(InputError, match="p-values must"):
        function(bad)


def test_benjamini_hochberg_matches_scipy():
    pvalues = np.random.default_rng(2).uniform(size=50).round(2) ** 3
    expected = [np.nan, *stats.false_discovery_control(pvalues)]
    np.testing.assert_allclose(benjamini_hochberg(np.array([np.nan, *pvalues])), expected)


@pytest.mark.parametrize("count", [1, 2, 3, 49, 50, 500])
@pytest.mark.parametrize("pvalue", [0.25, 0.3, 0.085])
def test_equal_pvalues_get_no_smaller_qvalues(count, pvalue):
    assert null_fraction([pvalue] * count).qvalues.min() >= pvalue - 1e-12
