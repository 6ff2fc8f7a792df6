"""Mock factors are like the real term."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit._check.splits import real_comparison, splits_like
from countfit._design.study import prepare


def splits(design, wanted=96, sizes=1, term=None, contrast=None, **columns):
    data = cf.simulate(
        60, metadata=pd.DataFrame(columns), design="~ 1", mean=500, size_factors=sizes, rng=0
    )
    study = prepare(data, design, {"rng": 0, "size_factors": "size_factor"})
    return splits_like(*real_comparison(study, term, contrast), wanted)


def factors(found):
    return np.array([found.hypothesis(i).matrix[:, -1] for i in range(len(found))])


@pytest.mark.parametrize(("a", "b", "count"), [(2, 2, 2), (3, 3, 9), (4, 4, 18), (2, 4, 8)])
def test_small_designs_have_each_distinct_split_once(a, b, count):
    found = splits("~ group", group=["A"] * a + ["B"] * b)
    assert (len(found), found.exhaustive) == (count, True)
    assert (factors(found).sum(axis=1) == b).all()


def test_groups_keep_their_sizes():
    found = splits("~ group", group=["A"] * 4 + ["B"] * 40)
    assert (len(found), found.exhaustive) == (96, False)
    assert (factors(found).sum(axis=1) == 40).all()


def test_pairs_are_split_within_and_subjects_whole():
    subject = [f"p{i // 2}" for i in range(16)]
    paired = factors(splits("~ group + (1|subject)", subject=subject, group=["A", "B"] * 8))
    assert (paired.reshape(-1, 8, 2).sum(axis=2) == 1).all()
    whole = factors(splits("~ group + (1|subject)", subject=subject, group=["A"] * 8 + ["B"] * 8))
    assert whole.shape == (18, 8)


def test_a_third_level_stays_out_of_a_contrast():
    found = splits("~ group", contrast=("B", "A"), group=list("AAABBBCCC"))
    assert len(found) == 9
    assert not factors(found)[:, 6:].any()


def test_mock_factors_lean_on_a_covariate_as_the_term_does():
    rng = np.random.default_rng(0)
    age = rng.normal(size=80)
    ill = age + rng.normal(size=80) > 0
    found = factors(splits("~ age + group", age=age, group=np.where(ill, "B", "A")))
    leaning = np.corrcoef(age, found)[0, 1:]
    assert leaning.mean() == pytest.approx(np.corrcoef(age, ill)[0, 1], abs=0.08)


def test_mock_groups_differ_in_depth_as_the_real_ones_do():
    found = splits("~ group", sizes=np.repeat([1, 0.2], 10), group=np.repeat(["A", "B"], 10))
    assert found.imbalance == pytest.approx(5)
    mock = found.hypothesis(0)
    logs = np.log(found.study.size_factors * found.shares(mock))
    assert np.linalg.lstsq(mock.matrix, logs, rcond=None)[0][-1] == pytest.approx(np.log(0.2))


def test_an_interaction_gets_a_balanced_mock_contrast():
    found = splits("~ a * b", term="a:b", a=np.repeat(["u", "v"], 8), b=["x", "y"] * 8)
    assert (factors(found).sum(axis=1) == 8).all()
