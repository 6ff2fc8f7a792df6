"""A size factor for each count, through every analysis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import countfit as cf
from countfit._differential.registry import TESTS

ORACLE = Path(__file__).parents[1] / "oracles" / "factor_matrix"
DESIGN = "~ condition"


def with_lengths(m=300, n=40, seed=0):
    """NB only given its matrix: now and then a sample has a much longer form of a gene."""
    rng = np.random.default_rng(seed)
    factors = np.where(rng.random((m, n)) < 0.07, 8, 1) * rng.lognormal(0, 0.2, (m, n))
    factors *= rng.uniform(0.5, 2, n)
    counts = rng.negative_binomial(20, 20 / (20 + factors * rng.uniform(5, 500, (m, 1))))
    counts[::17] = rng.poisson(0.02 * factors[::17])  # too few reads, so that rows must be matched
    sheet = pd.DataFrame({"condition": np.repeat(["A", "B"], n // 2), "donor": np.arange(n) // 2})
    return cf.CountTable(counts, metadata=sheet.rename(index="s{}".format), size_factors=factors)


@pytest.fixture(scope="module")
def table():
    return with_lengths()


@pytest.fixture(scope="module")
def peers():
    features = pd.read_csv(ORACLE / "features.tsv.gz", sep="\t", skipinitialspace=True)
    counts, factors = (features.filter(regex=rf"^{name}\.").to_numpy() for name in ("y", "factor"))
    sheet = pd.read_csv(ORACLE / "samples.tsv", sep="\t")
    return cf.CountTable(
        counts, metadata=sheet, size_factors=factors, design="~ x + group"
    ), features


def test_the_pipelines_match_deseq2_and_edger(peers):
    table, real = peers
    ours = cf.differential_test(table, test="deseq2").features
    assert_allclose(ours["base_mean"], real["deseq2_mean"], rtol=1e-5)
    # A dispersion right at the bound beyond which it is not shrunk can fall on either side.
    same = np.isclose(ours["dispersion"], real["deseq2_dispersion"], rtol=0.02)
    assert np.sum(~same) <= 1
    ours, theirs = ours[same], real[same]
    assert_allclose(ours["log2_fold_change"], theirs["deseq2_effect"], atol=1e-3)
    assert_allclose(np.log(ours["pvalue"]), np.log(theirs["deseq2_pvalue"]), rtol=0.02, atol=1e-3)
    ours = cf.differential_test(table, test="edger").features
    kept = (ours["status"] == "ok").to_numpy()
    assert kept.mean() > 0.99
    ours, real = ours[kept], real[kept]
    assert_allclose(ours["log2_fold_change"], real["edger_effect"], rtol=0.01, atol=1e-3)
    assert_allclose(np.log(ours["pvalue"]), np.log(real["edger_pvalue"]), rtol=0.02, atol=1e-3)


def test_a_fit_matches_edger_at_the_scale_that_the_rows_were_given_in(peers):
    table, real = peers

    @dataclass
    class Known:
        per_feature = True

        def fit(self, counts, design, size_factors):
            assert size_factors.shape == counts.shape
            return size_factors, real["phi"].to_numpy()

    given = table.size_factors * real[["scale"]].to_numpy()
    fit = cf.fit(table, size_factors=given, dispersion=Known())
    assert_allclose(fit.coef, real.filter(like="edger_coef"), atol=1e-4)
    fit, design = cf.fit(table, size_factors=given), np.eye(1).repeat(16, 0)
    design = np.column_stack([design, table.metadata["x"], table.metadata["group"] == "b"])
    assert_allclose(fit.mu, np.exp(fit.coef @ design.T) * given, rtol=1e-6)


@pytest.mark.parametrize(
    "analyse",
    [
        cf.smooth_test,
        lambda *data, **how: cf.smooth_test(*data, n_resamples=39, **how),
        lambda *data, **how: cf.dispersion_test(*data, dispersion="common", n_resamples=39, **how),
        lambda *data, **how: cf.dispersion_test(*data, dispersion="deseq2", n_resamples=39, **how),
    ],
)
def test_a_table_fits_with_its_matrix_and_not_without(table, analyse):
    assert analyse(table, DESIGN, rng=0).pvalue > 0.01
    assert analyse(table, DESIGN, size_factors="auto", rng=0).pvalue < 1e-6


def test_zeros_that_the_matrix_explains_are_no_inflation():
    rng = np.random.default_rng(0)
    factors = np.where(rng.random((200, 40)) < 0.2, 1e-3, 1)
    counts = rng.negative_binomial(10, 10 / (10 + 30 * factors))
    assert cf.zero_inflation_test(counts, size_factors=factors, rng=0).pvalue > 0.01
    assert cf.zero_inflation_test(counts, rng=0).pvalue < 1e-6


def test_a_check_uses_the_matrix_throughout(table, tmp_path):
    report = cf.check(table, DESIGN, n_shuffles=6, rng=0)
    assert report.verdict == "no_misfit_found"
    assert not report.samples["flagged"].any()
    assert report.dispersion.table.loc["genewise", "pvalue"] > 0.01
    assert report.tools["power"].min() > 0.7
    assert cf.load(report.save(tmp_path)).summary() == report.summary()


@pytest.mark.parametrize("subject", [False, "donor"])
@pytest.mark.parametrize("test", TESTS)
def test_a_longer_form_in_one_group_is_no_hit(test, subject):
    table = with_lengths(seed=1)
    longer = np.ones(table.shape, dtype=np.int64)
    longer[1:30, 20:] = 3
    table = cf.CountTable(
        table.counts * longer, metadata=table.metadata, size_factors=table.size_factors * longer
    )
    options = {"test": test, "subject": subject, "rng": 0}
    with_matrix, without = (
        np.sum(
            cf.differential_test(table, DESIGN, **how, **options).features["qvalue"][1:30] < 0.05
        )
        for how in ({}, {"size_factors": "auto"})
    )
    assert with_matrix == 0
    assert without >= 10


@pytest.mark.parametrize("model", cf.dispersion.MODELS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_equal_rows_give_what_one_factor_for_each_sample_does(model, form):
    data = cf.simulate(80, 120, mean=(0.1, 30), rng=0)
    sizes = data.metadata["size_factor"].to_numpy()
    rows = np.random.default_rng(0).lognormal(size=(80, 1)) * sizes
    one, each = (
        cf.fit(form(data.counts), DESIGN, metadata=data.metadata, size_factors=s, dispersion=model)
        for s in (sizes, rows)
    )
    assert_allclose(each.mu, one.mu, rtol=1e-3)
    assert_allclose(each.phi, one.phi, rtol=0.01, atol=1e-4)


def test_a_labelled_matrix_is_joined_by_id_on_either_side(table):
    frame = pd.DataFrame(table.size_factors, table.feature_ids, table.sample_ids)
    expected = cf.fit(table, DESIGN).coef
    for given in (frame.iloc[::-1, ::-1].rename(index=str), frame.T):
        assert_allclose(cf.fit(table, DESIGN, size_factors=given).coef, expected)
    with pytest.raises(cf.InputError, match="no row for the features"):
        cf.fit(table, DESIGN, size_factors=frame.iloc[1:])


def test_offsets_are_not_taken_for_factors(table):
    with pytest.raises(cf.InputError, match="give their exponentials"):
        cf.fit(table, DESIGN, size_factors=np.log(table.size_factors))


def test_a_sample_without_reads_may_have_no_factors(table):
    counts, factors = table.counts.copy(), table.size_factors.copy()
    counts[:, 3], factors[:, 3] = 0, np.nan
    found = cf.fit(counts, DESIGN, metadata=table.metadata, size_factors=factors)
    expected = cf.fit(table.select(samples=np.arange(40) != 3), DESIGN)
    enough = (found.features["status"] == "ok").to_numpy()
    assert_allclose(found.coef[enough], expected.coef[enough], atol=1e-5)


def test_a_pipeline_of_ones_own_gets_the_matrix(table):
    def own(counts, design, size_factors):
        logs = np.log(size_factors / table.size_factors[counts.index.astype(int)])
        assert_allclose(logs.std(axis=1), 0, atol=1e-9)
        return np.full(len(counts), 0.5)

    assert cf.differential_test(table, DESIGN, test=own).n_tested > 250
