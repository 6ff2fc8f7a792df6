from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from countfit._differential.lowess import lowess
from countfit._differential.moderation import squeeze

ORACLE = Path(__file__).parents[1] / "oracles" / "differential" / "moderation.tsv.gz"
R = {name: column.to_numpy() for name, column in pd.read_csv(ORACLE, sep="\t").items()}


@pytest.mark.parametrize(
    ("case", "options", "tolerance"),
    [
        ("unequal", {}, 1e-3),
        ("trend", {"covariate": R["covariate"]}, 5e-3),
        ("robust", {"covariate": R["covariate"], "robust": True}, 1e-2),
    ],
)
def test_unequal_degrees_of_freedom_match_limma(case, options, tolerance):
    found = squeeze(R["unequal"], R["df"], **options)
    assert_allclose(found.variances, R[f"{case}.variances"], rtol=tolerance)
    assert_allclose(found.prior_df, R[f"{case}.prior_df"], rtol=tolerance)


def test_equal_degrees_of_freedom_match_limma():
    found = squeeze(R["equal"], 4)
    assert_allclose(found.variances, R["equal.variances"], rtol=1e-5)
    assert_allclose(found.prior_df, R["equal.prior_df"], rtol=1e-5)


def test_lowess_matches_r():
    found = lowess(R["covariate"], np.sqrt(R["unequal"]), 0.5, robust_passes=3)
    assert_allclose(found, R["lowess"], rtol=1e-4)


def test_lowess_keeps_a_line_and_averages_tied_points():
    x = np.random.default_rng(0).normal(size=37)
    assert_allclose(lowess(x, 2 * x + 1, 0.3, robust_passes=2), 2 * x + 1)
    assert_allclose(lowess(np.ones(4), np.arange(4.0), 0.5, weights=np.array([3, 1, 1, 1])), 1)


@pytest.mark.parametrize("df", [3, 30])
@pytest.mark.parametrize("trend", [False, True])
def test_the_prior_is_recovered(df, trend):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=20_000)
    prior = 3 * np.exp(trend * x)
    found = squeeze(prior * rng.f(df, 8, len(x)), df, covariate=x if trend else None)
    assert_allclose(found.prior_df, 8, rtol=0.1)
    assert_allclose(found.prior_variances, prior, rtol=0.1)


def test_too_few_variances_stay_as_they_are():
    found = squeeze(np.array([0.0, 1, 0, 4]), 3)
    assert found.variances.tolist() == [0, 1, 0, 4]
    assert not found.prior_df.any()


def test_an_unknown_variance_gets_the_prior_and_leaves_the_others_alone():
    found = squeeze(np.r_[np.nan, 50, R["equal"]], np.r_[4, 0, np.full(len(R["equal"]), 4)])
    assert_allclose(found.variances[:2], found.prior_variances[:2])
    assert_allclose(found.variances[2:], squeeze(R["equal"], 4).variances)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.just(0.0) | st.floats(1e-30, 1e30),
            st.sampled_from([0.02, 1, 4, 1e5]),
            st.integers(0, 5),
        ),
        max_size=12,
    ),
    st.booleans(),
    st.booleans(),
)
def test_a_variance_ends_between_its_own_and_its_prior(features, trend, robust):
    variances, df, x = np.array(features, float).reshape(-1, 3).T
    found = squeeze(variances, df, covariate=x if trend else None, robust=robust)
    assert np.isfinite(found).all()
    assert (found.prior_df >= 0).all()
    assert (found.variances >= np.minimum(variances, found.prior_variances) * (1 - 1e-9)).all()
    assert (found.variances <= np.maximum(variances, found.prior_variances) * (1 + 1e-9)).all()
