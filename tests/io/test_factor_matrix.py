"""A table holds a size factor for each count."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf

COUNTS = np.array([[12, 30, 7], [0, 4, 1], [5, 5, 9], [80, 2, 3]])
FACTORS = np.arange(1.0, 13).reshape(4, 3)


@pytest.fixture
def table():
    return cf.CountTable(COUNTS, list("wxyz"), list("abc"), size_factors=FACTORS)


def test_a_selection_takes_the_factors_of_its_counts(table):
    assert table.select(["z", "x"], ["c", "a"]).size_factors.tolist() == [[12, 10], [6, 4]]
    assert table.select(["y"]).size_factors.tolist() == [[7, 8, 9]]
    assert table.select(samples=["b"]).size_factors.tolist() == [[2], [5], [8], [11]]


def test_factors_by_sample_outlast_a_selection_of_features():
    table = cf.CountTable(COUNTS, size_factors=[1, 2, 3])
    assert table.select([3, 1], [2, 0]).size_factors.tolist() == [3, 1]


def test_the_factors_follow_the_samples_that_a_sheet_keeps(table):
    sheet = pd.DataFrame({"dose": [1, 2]}, ["c", "a"])
    kept = cf.read_counts(table, metadata=sheet, drop_unmatched=True)
    np.testing.assert_array_equal(kept.size_factors, FACTORS[:, [0, 2]])


@pytest.mark.parametrize("factors", [FACTORS.T, [1, 2], "ratio"])
def test_factors_of_another_shape_are_refused(factors):
    with pytest.raises(cf.InputError, match="The size factors"):
        cf.CountTable(COUNTS, size_factors=factors)
