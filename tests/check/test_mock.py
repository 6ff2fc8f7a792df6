from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import countfit as cf
from countfit._design.study import prepare

QUICK = {"rng": 0, "threads": 1, "n_resamples": 49}


def test_outliers_mislead_nb_tests_but_not_the_rank_test():
    data = cf.simulate(
        200, 60, mean=(20, 500), dispersion=0.2, departure="outliers", fraction=0.5, rng=1
    )
    result = cf.mock_comparison(data, "~ condition", n_shuffles=15, **QUICK | {"n_resamples": 199})
    rates = result.rates.set_index(["test", "group"])["below_0.1"]
    for test in ("NB Wald", "edgeR LRT"):
        assert rates[test, "poorly_fit"] > 0.2
        assert rates[test, "well_fit"] == pytest.approx(0.1, abs=0.04)
        assert rates[test, "control"] == pytest.approx(0.1, abs=0.04)
    for test in ("Prentice rank", "Robust"):
        assert rates[test].to_numpy() == pytest.approx(0.1, abs=0.03)
    assert "edgeR-style" in result.summary()


def test_same_result_from_sparse_input_and_on_an_executor():
    data = cf.simulate(60, 12, mean=(1, 50), rng=2)
    options = {"metadata": data.metadata, "n_shuffles": 4, "keep_pvalues": True, **QUICK}
    here = cf.mock_comparison(data.counts, "~ condition", **options)
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        options |= {"executor": pool, "threads": 2}
        there = cf.mock_comparison(sparse.csr_array(data.counts), "~ condition", **options)
    pd.testing.assert_frame_equal(here.rates, there.rates, check_exact=True)
    for test, pvalues in here.pvalues.items():
        np.testing.assert_allclose(pvalues, there.pvalues[test], rtol=1e-6)


@pytest.mark.parametrize("design", ["~ condition", "~ pair + condition", "~ age"])
def test_plain_shuffles_are_even_and_never_confounded(design):
    data = cf.simulate(30, 8, mean=100, rng=3)
    samples = data.metadata.assign(pair=list("abcdabcd"), age=np.arange(8.0) * 1e7)
    options = {"metadata": samples, "tests": "voom", "plain": True, "n_shuffles": 40, **QUICK}
    shuffles = cf.mock_comparison(data.counts, design, **options).shuffles
    assert (shuffles.sum() == 4).all()
    matrix = prepare(data.counts, design, {"metadata": samples}).design.matrix
    for _, labels in shuffles.items():
        assert np.linalg.lstsq(matrix, labels, rcond=None)[1] > 0.01


def test_a_users_test_gets_labelled_frames_without_empty_samples():
    data = cf.simulate(40, 11, mean=100, rng=4)
    seen = []

    def first_is_significant(counts, design, size_factors):
        seen.append((counts, design, size_factors))
        return pd.Series([1e-9], ["feature1"])

    result = cf.mock_comparison(
        data.to_frame().assign(sample11=0),
        "~ condition",
        metadata=data.metadata,
        tests={"mine": first_is_significant},
        n_shuffles=2,
        plain=True,
        **QUICK,
    )
    counts, design, sizes = seen[0]
    pd.testing.assert_frame_equal(counts, data.to_frame().iloc[:, :10])
    assert list(design["mock"]) == list(result.shuffles[0][:10])
    assert sizes.index.equals(counts.columns)
    assert sizes.prod() == pytest.approx(1)
    row = result.rates.iloc[0]
    assert (row["test"], row["below_0.01"], row["any_discovery"]) == ("mine", 1 / 40, 1)


@pytest.mark.filterwarnings("ignore")
def test_real_pydeseq2_as_a_users_test():
    pytest.importorskip("pydeseq2")
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    def pydeseq2(counts, design, size_factors):
        data = DeseqDataSet(counts=counts.T, metadata=design, design=design, n_cpus=1, quiet=True)
        data.deseq2()
        stats = DeseqStats(data, contrast=np.eye(design.shape[1])[-1], n_cpus=1, quiet=True)
        stats.summary()
        return stats.results_df["pvalue"]

    data = cf.simulate(100, 12, mean=(20, 2000), dispersion=lambda mean: 0.1 + 2 / mean, rng=5)
    options = {"tests": ["deseq2", pydeseq2], "n_shuffles": 2, "keep_pvalues": True, **QUICK}
    pvalues = cf.mock_comparison(data, "~ condition", **options).pvalues
    ours, theirs = (np.log(p.to_numpy().ravel()) for p in pvalues.values())
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tests": ["limma"]}, "A test is a function or one of"),
        ({"tests": []}, "tests is empty"),
        ({"tests": lambda *_: [0.5]}, "must return one p-value"),
        ({"n_shuffles": 1}, "n_shuffles"),
        ({"n_features": 0}, "n_features"),
        ({"min_total": 10**9}, "no feature has"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.mock_comparison(cf.simulate(20, 8, rng=0), "~ condition", **QUICK, **options)


def test_a_sample_without_reads_among_the_chosen_features_stops_no_test():
    counts = cf.simulate(400, 16, mean=(20, 200), effect_sd=0, rng=0).counts.copy()
    counts[:, 0] = np.arange(400) == 7
    mock = cf.mock_comparison(counts, tests="deseq2", n_features=150, n_shuffles=4, **QUICK)
    assert mock.excess.loc["DESeq2-style", "real"] < 0.04
