import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import countfit as cf

COUNTS, SAMPLES, COIN = (
    pd.read_csv(Path(__file__).parents[1] / f"oracles/rank/{name}.tsv", sep="\t", index_col=0)
    for name in ("counts", "samples", "answers")
)


def run(design, keep=36, counts=COUNTS, samples=SAMPLES, **options):
    samples = samples.iloc[:keep]
    options = {"size_factors": samples["size"].to_numpy(), "min_total": 0, "rng": 0, **options}
    return cf.rank_test(counts.iloc[:, :keep], design, metadata=samples, **options)


@pytest.mark.parametrize(
    ("design", "column"),
    [
        ("~ two", "two"),
        ("~ batch + two", "two_blocked"),
        ("~ batch + four", "four_blocked"),
        ("~ batch + dose", "trend_blocked"),
    ],
)
def test_matches_coin(design, column):
    found = run(design, method="asymptotic").features["pvalue"]
    np.testing.assert_allclose(found, COIN[column], rtol=1e-9)


def test_exact_matches_coin():
    result = run("~ two", keep=16)
    assert result.method == "exact"
    np.testing.assert_allclose(result.features["pvalue"], COIN["exact"], rtol=1e-9)


def test_exact_with_blocks_and_three_groups_matches_brute_force():
    samples = pd.DataFrame({"block": list("xxxxyyy"), "group": list("abccabc"), "size": 1.0})
    counts = pd.DataFrame([[0, 0, 5, 9, 1, 2, 2], [3, 1, 4, 15, 9, 2, 6]])
    found = run("~ block + group", 7, counts, samples).features
    for row, (_, y) in enumerate(counts.iterrows()):
        orders = itertools.product(itertools.permutations(y[:4]), itertools.permutations(y[4:]))
        every = pd.DataFrame([first + second for first, second in orders])
        null = run("~ block + group", 7, every, samples, method="asymptotic").features["statistic"]
        assert found["pvalue"].iloc[row] == pytest.approx(np.mean(null >= null.iloc[0] - 1e-9))


def test_permutation_approaches_exact_whatever_the_executor():
    here = run("~ two", keep=16, method="permutation").features
    np.testing.assert_allclose(here["pvalue"], COIN["exact"], rtol=0.25)
    with ThreadPoolExecutor(2) as pool:
        there = run("~ two", keep=16, method="permutation", executor=pool).features
    pd.testing.assert_frame_equal(here, there, check_exact=True)


def test_effect_is_the_rank_biserial_correlation():
    values, second = (COUNTS / SAMPLES["size"]).to_numpy(), (SAMPLES["two"] == "b").to_numpy()
    wins = stats.mannwhitneyu(values[:, second], values[:, ~second], axis=1).statistic
    np.testing.assert_allclose(run("~ two").features["effect"], 2 * wins / 320 - 1, atol=1e-12)
    four = run("~ four", method="asymptotic").features
    assert four["effect"].abs().equals(four.filter(like="effect_").abs().max(axis=1))


def test_three_against_three_cannot_reach_significance():
    samples = pd.DataFrame({"group": list("aaabbb"), "size": 1.0})
    result = run("~ group", 6, pd.DataFrame([[1, 2, 3, 7, 8, 9], [4] * 6]), samples)
    assert result.smallest_pvalue == pytest.approx(0.1)
    assert list(result.features["pvalue"]) == pytest.approx([0.1, 1])
    assert "no feature can reach" in result.summary()


def test_term_may_stand_anywhere_and_in_any_spelling():
    expected = run("~ batch + two").features
    for design in ("~ two + batch", "~ C(two) + batch", "~ two * batch"):
        pd.testing.assert_frame_equal(run(design, term="two").features, expected)
    assert len(run("~ C(dose)", term="C(dose)", method="asymptotic").groups) == 4


def test_sparse_input_and_an_empty_sample():
    counts = COUNTS.assign(s36=0)
    options = {"metadata": SAMPLES, "size_factors": "total", "method": "asymptotic"}
    found = cf.rank_test(sparse.csr_array(counts.to_numpy()), "~ two", **options)
    expected = cf.rank_test(counts.iloc[:, :35], "~ two", **options)
    np.testing.assert_allclose(found.features["pvalue"], expected.features["pvalue"])
    assert "s36" in found.summary()


def test_a_continuous_covariate_is_stratified():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 1, 120)
    samples = pd.DataFrame({"age": age, "ill": np.where(rng.uniform(size=120) < age, "y", "n")})
    counts = pd.DataFrame(rng.negative_binomial(3, 3 / (3 + 20 * np.exp(2 * age)), (400, 120)))
    rejected = {
        design: np.mean(run(design, 120, counts, samples.assign(size=1)).features["pvalue"] < 0.05)
        for design in ("~ ill", "~ age + ill")
    }
    assert rejected["~ age + ill"] < 0.1 < 0.5 < rejected["~ ill"]


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ("~ 1", {}, "needs groups"),
        ("~ two", {"term": "tow"}, "one variable of the design"),
        ("~ two * batch", {"term": "two:batch"}, "one variable of the design"),
        ("~ two", {"method": "exact"}, "200,000 arrangements"),
        ("~ two", {"method": "fast"}, "method must be"),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(cf.InputError, match=message):
        run(design, **options)
