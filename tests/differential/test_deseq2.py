"""The deseq2 test, against stored answers of DESeq2 1.38."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import countfit as cf
from countfit._design.hypothesis import Hypothesis, hypothesis_of
from countfit._design.study import prepare
from countfit._differential.deseq2 import deseq2
from countfit._differential.independent_filtering import mean_threshold

ORACLES = Path(__file__).parents[1] / "oracles" / "deseq2"
DESIGNS = {
    "three_against_three": "~ group",
    "replaced": "~ group",
    "partly_replaced": "~ group",
    "local_trend": "~ group",
    "sparse": "~ group",
    "diverging": "~ group",
    "three_groups": "~ group",
    "pairs": "~ pair + group",
    "covariate": "~ x + group",
    "interaction": "~ sex + group + sex:group",
}


def run(name, convert=np.asarray, **options):
    """Our outcome for a stored table, and DESeq2's."""
    peer = pd.read_csv(ORACLES / f"{name}.features.tsv.gz", sep="\t")
    samples = pd.read_csv(ORACLES / f"{name}.samples.tsv.gz", sep="\t")
    counts = convert(peer.filter(regex=r"^y\d").to_numpy(np.int64))
    study = prepare(counts, DESIGNS[name], {"metadata": samples, "threads": 1, **options})
    return deseq2(study, hypothesis_of(study, DESIGNS[name].split()[-1])), peer


def run_matrix(counts, matrix, n_tested=1):
    study = prepare(np.array(counts), None, {"threads": 1, "samples_in": "columns"})
    blocks = np.zeros(len(matrix), int)
    return deseq2(study, Hypothesis("x", np.array(matrix, float), n_tested, None, None, blocks))


@pytest.mark.parametrize("name", DESIGNS)
def test_it_finds_the_hits_and_the_outliers_of_deseq2(name):
    ours, peer = run(name)
    hits = peer["qvalue"] < 0.05
    assert hits.any()
    assert (ours.hits & hits).sum() >= 0.95 * (ours.hits | hits).sum()
    empty = ~peer.filter(regex=r"^y\d").any(axis=1)
    np.testing.assert_array_equal(ours.status == "too_few_reads", empty)
    assert np.mean((ours.status == "outlier") != (peer["pvalue"].isna() & ~empty)) <= 0.01
    assert np.mean((ours.columns["outliers_replaced"] == 1) != peer["replaced"]) <= 0.01
    assert ours.details["trend"] == ("local" if name == "local_trend" else "parametric")


@pytest.mark.parametrize("name", DESIGNS)
def test_the_same_pvalues_give_the_same_filter(name):
    peer = run(name)[1]
    threshold = mean_threshold(peer["mean"].to_numpy(), peer["pvalue"].to_numpy(), 0, 0.05)
    dropped = (peer["mean"] < threshold) | peer["pvalue"].isna()
    np.testing.assert_array_equal(dropped, peer["qvalue"].isna())


# In the small tables, one hit more or less can move the filter by a step of 2% or several.
@pytest.mark.parametrize("name", ["three_against_three", "replaced"])
def test_large_tables_lose_the_same_features(name):
    ours, peer = run(name)
    assert np.mean((ours.status != "ok") != peer["qvalue"].isna()) <= 0.01


@pytest.mark.parametrize("name", DESIGNS)
def test_its_numbers_are_those_of_deseq2(name):
    ours, peer = run(name)
    found, tested = pd.DataFrame(ours.columns), peer["dispersion"].notna()
    pairs = [(found["base_mean"], peer["mean"]), (found["dispersion"], peer["dispersion"])]
    if name not in ("three_groups", "interaction"):
        error = (found["upper"] - found["lower"]) / 2 / stats.norm.isf(0.025)
        pairs += [(found["log2_fold_change"], peer["log2_fold_change"]), (error, peer["error"])]
    for own, theirs in [*pairs, (found["statistic"], peer["statistic"])]:
        assert np.isclose(own, theirs, rtol=0.03, atol=1e-3)[tested].mean() >= 0.97


def test_a_fit_that_diverges_gives_a_group_of_zeros_the_same_wild_change():
    ours, peer = run("diverging")
    wild = peer["log2_fold_change"].abs() > 18
    assert wild.any()
    np.testing.assert_allclose(
        ours.columns["log2_fold_change"][wild], peer["log2_fold_change"][wild], rtol=0.15
    )


@pytest.mark.parametrize("name", ["sparse", "pairs", "three_groups"])
def test_results_depend_neither_on_storage_nor_on_threads(name):
    plain, other = run(name)[0], run(name, sparse.csr_array, threads=3)[0]
    pd.testing.assert_frame_equal(
        pd.DataFrame(plain.columns), pd.DataFrame(other.columns), check_exact=True
    )


def test_chosen_size_factors_are_used_at_any_scale():
    sizes = np.geomspace(0.5, 2, 16)
    small, large = (run("replaced", size_factors=scale * sizes)[0] for scale in (1, 1e6))
    np.testing.assert_allclose(small.columns["pvalue"], large.columns["pvalue"], rtol=1e-6)
    peer = run("replaced")[1]
    same = small.columns["outliers_replaced"] == 0
    means = (peer.filter(regex=r"^y\d") / sizes).mean(axis=1)
    np.testing.assert_allclose(small.columns["base_mean"][same], means[same])


MATRICES = {
    "one residual degree of freedom": ([[1, 0], [1, 0], [1, 1]], 1),
    "pairs": ([[1, i // 2 == 1, i // 2 == 2, i % 2] for i in range(6)], 1),
    "three groups": ([[1, i % 3 == 1, i % 3 == 2] for i in range(9)], 2),
    "replaceable": ([[1, i % 2] for i in range(14)], 1),
    "slope": ([[1, 2000 + i] for i in range(5)], 1),
}
count = st.one_of(st.just(0), st.integers(0, 30), st.integers(0, 10**4), st.integers(0, 2**40))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(list(MATRICES)), st.data())
def test_any_small_table_gets_an_answer(design, data):
    matrix, n_tested = MATRICES[design]
    row = st.lists(count, min_size=len(matrix), max_size=len(matrix))
    counts = np.array(data.draw(st.lists(row, min_size=1, max_size=5)))
    counts[0] += counts.sum(axis=0) == 0
    outcome = run_matrix(counts, matrix, n_tested)
    np.testing.assert_array_equal(outcome.status == "too_few_reads", ~counts.any(axis=1))
    answered = np.isin(outcome.status, ["ok", "filtered"])
    assert "failed" not in outcome.status
    assert np.all((outcome.columns["pvalue"] >= 0) & (outcome.columns["pvalue"] <= 1) == answered)
    np.testing.assert_array_equal(np.isfinite(outcome.columns["qvalue"]), outcome.status == "ok")


def test_a_design_without_replicates_is_refused():
    with pytest.raises(cf.InputError, match="needs replicates"):
        run_matrix([[3, 9], [20, 4]], [[1, 0], [1, 1]])
