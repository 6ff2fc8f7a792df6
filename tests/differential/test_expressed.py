"""What the edgeR and voom pipelines must both do."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from pipeline_cases import inputs, run
from scipy.sparse import csr_array

from countfit._data.size_factors import estimate
from countfit._differential.edger import edger
from countfit._differential.voom import voom
from countfit.limits import MAX_COUNT

pytestmark = pytest.mark.parametrize("test", [edger, voom])


def groups(*sizes):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    return np.column_stack([np.ones(len(codes)), np.eye(len(sizes))[codes, 1:]])


def noise(m, n, mean=100):
    return np.random.default_rng(0).negative_binomial(10, 10 / (10 + mean), (m, n))


def assert_same(one, other, rtol):
    assert_array_equal(one.status, other.status)
    for name, column in one.columns.items():
        assert_allclose(column, other.columns[name], rtol=rtol, atol=rtol)


def assert_coherent(outcome):
    found = {name: column[outcome.status == "ok"] for name, column in outcome.columns.items()}
    assert ((found["pvalue"] >= 0) & (found["pvalue"] <= 1)).all()
    assert (found["lower"] <= found["log2_fold_change"]).all()
    assert (found["log2_fold_change"] <= found["upper"]).all()
    assert_array_equal((found["lower"] > 0) | (found["upper"] < 0), found["pvalue"] < 0.05)


@pytest.mark.parametrize("table", ["three_against_three", "pairs", "slope", "sparse"])
def test_intervals_agree_with_the_p_values(test, table):
    outcome = run(test, *inputs(table))
    assert set(outcome.status) == {"ok", "filtered"}
    assert_coherent(outcome)


def test_intervals_cover_the_planted_fold_change(test):
    rng, matrix = np.random.default_rng(2), groups(5, 5)
    planted = rng.normal(0, 0.5, 3000)
    mu = 200 * np.exp2(np.outer(planted, matrix[:, 1]))
    found = run(test, rng.negative_binomial(10, 10 / (10 + mu)), matrix, size_factors=np.ones(10))
    covered = (found.columns["lower"] < planted) & (planted < found.columns["upper"])
    assert 0.93 < covered.mean() < 0.97


@pytest.mark.parametrize("table", ["three_groups", "sparse"])
def test_neither_threads_nor_storage_matter(test, table, monkeypatch):
    counts, *design = inputs(table)
    expected = run(test, counts, *design)
    assert_same(run(test, counts, *design, threads=3), expected, 0)

    def never_dense(study, hypothesis):
        monkeypatch.setattr(csr_array, "toarray", None)
        return test(study, hypothesis)

    assert_same(run(never_dense, csr_array(counts), *design), expected, 0)


def test_chosen_size_factors_replace_tmm_at_any_scale(test):
    counts, matrix = noise(300, 6), groups(3, 3)
    own, sizes = run(test, counts, matrix), estimate(counts, "tmm")
    assert_same(run(test, counts, matrix, size_factors=sizes / 1e9), own, 1e-4)
    doubled = run(test, counts, matrix, size_factors=sizes * (1 + matrix[:, 1]))
    shift = doubled.columns["log2_fold_change"] - own.columns["log2_fold_change"]
    assert_allclose(shift, -1, atol=0.02)


def test_a_sample_without_reads_among_the_kept_is_left_out(test):
    counts, matrix = noise(100, 7), groups(3, 4)
    counts[:, -1], counts[0] = 0, 1
    assert_same(run(test, counts, matrix), run(test, counts[:, :-1], matrix[:-1]), 1e-9)


def test_a_lost_group_leaves_nothing_to_test(test):
    counts = noise(100, 6)
    counts[:, 3:], counts[0] = 0, 1
    assert set(run(test, counts, groups(3, 3)).status) == {"failed", "filtered"}


def test_no_feature_passes_the_filter(test):
    assert set(run(test, np.full((20, 6), 2), groups(3, 3)).status) == {"filtered"}


def test_a_lone_feature_is_tested_only_against_chosen_sizes(test):
    counts = np.array([[100, 120, 90, 900, 1100, 1000], [1] * 6])
    assert run(test, counts, groups(3, 3)).status.tolist() == ["failed", "filtered"]
    found = run(test, counts, groups(3, 3), size_factors=np.ones(6))
    assert found.hits.tolist() == [True, False]
    assert found.columns["log2_fold_change"][0] == pytest.approx(np.log2(3000 / 310), abs=0.05)


def test_one_residual_degree_of_freedom_is_enough_and_none_is_not(test):
    counts = noise(200, 3)
    counts[0, 2] *= 100
    assert np.flatnonzero(run(test, counts, groups(2, 1)).hits).tolist() == [0]
    assert set(run(test, counts[:, 1:], groups(1, 1)).status) == {"failed"}


def test_two_features_give_no_prior_to_one_without_degrees_of_freedom(test):
    assert_coherent(run(test, np.array([[0, 0, 54], [0, 54, 0], [54, 0, 54]]), groups(2, 1)))


def test_identical_samples_give_no_hits(test):
    assert not run(test, np.repeat(noise(50, 1), 6, axis=1), groups(3, 3)).hits.any()


def test_many_pairs(test):
    matrix = np.column_stack([np.tile(np.eye(500), (2, 1)), np.repeat([0, 1], 500)])
    counts = noise(40, 1000)
    counts[0, 500:] *= 2
    outcome = run(test, counts, matrix)
    assert outcome.columns["pvalue"][0] < 1e-10
    assert_coherent(outcome)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    arrays(
        np.int64,
        st.tuples(st.integers(1, 12), st.just(6)),
        elements=st.integers(0, 60) | st.sampled_from([0, 10**6, MAX_COUNT]),
    ),
    st.sampled_from([groups(3, 3), groups(5, 1), groups(2, 2, 2), np.vander(np.arange(6.0), 3)]),
)
def test_any_counts_give_coherent_answers(test, counts, matrix):
    assume(counts.any(axis=0).all() and counts.max() > 1)
    assert_coherent(run(test, counts, matrix))
