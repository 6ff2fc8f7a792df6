import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import countfit as cf
from countfit._design.hypothesis import hypothesis_of
from countfit._design.study import prepare
from countfit._differential.rank import rank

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
        null = run(
            "~ block + group", 7, every, samples, subject=False, method="asymptotic"
        ).features["statistic"]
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
    options = {"metadata": SAMPLES, "size_factors": "total", "method": "asymptotic", "rng": 0}
    found = cf.rank_test(sparse.csr_array(counts.to_numpy()), "~ two", **options)
    expected = cf.rank_test(counts.iloc[:, :35], "~ two", **options)
    np.testing.assert_allclose(found.features["pvalue"], expected.features["pvalue"])
    assert "s36" in found.summary()


def test_a_continuous_covariate_is_adjusted_for():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 1, 120)
    samples = pd.DataFrame({"age": age, "ill": np.where(rng.uniform(size=120) < age, "y", "n")})
    counts = pd.DataFrame(rng.negative_binomial(3, 3 / (3 + 20 * np.exp(2 * age)), (2000, 120)))
    rejected = {
        design: np.mean(run(design, 120, counts, samples.assign(size=1)).features["pvalue"] < 0.05)
        for design in ("~ ill", "~ age + ill")
    }
    assert rejected["~ age + ill"] < 0.065 < 0.5 < rejected["~ ill"]


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ("~ 1", {}, "needs groups"),
        ("~ two", {"term": "tow"}, "one variable of the design"),
        ("~ two * batch", {"term": "two:batch"}, "one variable of the design"),
        ("~ two", {"method": "exact"}, "200,000 arrangements"),
        ("~ age + two", {"method": "exact"}, "continuous covariate"),
        ("~ two", {"method": "fast"}, "method must be"),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(cf.InputError, match=message):
        run(design, samples=SAMPLES.assign(age=np.arange(36) * 7 % 36), **options)


def test_a_contrast_ranks_only_its_two_groups():
    first, second = SAMPLES["four"].unique()[:2]
    found = run("~ four", contrast=(first, second), method="asymptotic").features
    values = COUNTS / SAMPLES["size"]
    sides = [values.loc[:, SAMPLES["four"] == level] for level in (first, second)]
    expected = stats.mannwhitneyu(*sides, axis=1, method="asymptotic", use_continuity=False)
    varies = found["effect"].abs() > 1e-9
    np.testing.assert_allclose(found["pvalue"][varies], expected.pvalue[varies])
    higher = np.where(expected.statistic > sides[0].shape[1] * sides[1].shape[1] / 2, first, second)
    assert list(found["highest_in"][varies]) == list(higher[varies])


def test_a_covariate_is_regressed_out_of_the_ranks():
    """In few samples the covariate enters as a straight line."""
    samples = SAMPLES.iloc[:10].assign(age=np.arange(10) * 7 % 10, size=1, two=list("ab") * 5)
    counts = pd.DataFrame(np.random.default_rng(0).poisson(500, (5, 10)), columns=samples.index)
    found = run("~ age + two", 10, counts, samples, method="asymptotic").features["statistic"]

    def left_by_age(values):
        line = stats.linregress(samples["age"], np.asarray(values, float))
        return np.asarray(values - line.intercept - line.slope * samples["age"])

    for statistic, ranks in zip(found, stats.rankdata(counts, axis=1), strict=True):
        y, x = (left_by_age(values) for values in (ranks, samples["two"] == "b"))
        variance = max((x @ x) * (y @ y) / 9, np.sum((x * y) ** 2))
        assert statistic == pytest.approx((x @ y) ** 2 / variance * 8 / 9)


def microbiome(sizes, *, depth=1.0, bloom=1.0):
    """Sparse taxa in two groups, of which only the first taxon may differ."""
    rng, second = np.random.default_rng(1), np.repeat([False, True], sizes)
    shares = np.geomspace(300, 1, 300)[:, None] ** 1.5 * rng.gamma(1, size=(300, len(second)))
    shares[0] = shares.sum(axis=0) * np.where(second, bloom, 1) / 4
    reads = 5000 * rng.uniform(0.5, 2, len(second)) * np.where(second, depth, 1)
    sheet = pd.DataFrame({"group": np.where(second, "b", "a")})
    return rng.poisson(shares / shares.sum(axis=0) * reads), sheet


@pytest.mark.parametrize(
    ("sizes", "trouble"),
    [
        ((50, 50), {"depth": 0.1}),
        ((90, 9), {"depth": 0.1}),
        ((10, 10), {"depth": 0.02}),
        ((50, 50), {"bloom": 30}),
    ],
)
def test_depth_and_a_bloom_make_no_hits(sizes, trouble):
    counts, sheet = microbiome(sizes, **trouble)
    result = cf.rank_test(counts, "~ group", metadata=sheet, rng=0, threads=1)
    features = result.features.iloc[1:]
    assert not (features["qvalue"] < 0.05).any()
    assert np.mean(features["pvalue"].dropna() < 0.05) < 0.09
    assert (result.features["qvalue"].iloc[0] < 0.05) == ("bloom" in trouble)
    assert "thinnings" in result.summary()


def test_totals_that_a_bloom_has_misled_are_centred():
    counts, sheet = microbiome((50, 50), bloom=30)
    study = prepare(counts, "~ group", {"metadata": sheet, "size_factors": "total", "rng": 0})
    found = rank(study.replace(size_factors_chosen=False), hypothesis_of(study))
    assert found.details["log2_shift"] == pytest.approx(-np.log2(8.5 / 1.25), abs=0.2)
    assert np.flatnonzero(found.hits).tolist() == [0]
    assert rank(study, hypothesis_of(study)).details["log2_shift"] == 0


def test_thinning_does_not_depend_on_the_executor():
    counts, sheet = microbiome((30, 30), depth=0.1)
    with ThreadPoolExecutor(2) as pool:
        here, there = (
            cf.rank_test(counts, "~ group", metadata=sheet, rng=0, executor=executor).features
            for executor in (None, pool)
        )
    pd.testing.assert_frame_equal(here, there, check_exact=True)


def test_as_a_differential_test():
    options = {"metadata": SAMPLES, "size_factors": "size", "min_total": 0}
    study = prepare(COUNTS, "~ two", options)
    found = rank(study, hypothesis_of(study))
    np.testing.assert_allclose(found.columns["pvalue"], COIN["two"], rtol=1e-9)
    for design, term in (("~ batch * two", "two"), ("~ poly(dose, 2)", "dose")):
        study = prepare(COUNTS, design, options)
        with pytest.raises(cf.InputError, match="robust"):
            rank(study, hypothesis_of(study, term))
