"""One small result of every kind, with ids that are easy to mangle."""

import dataclasses
from functools import cache

import numpy as np
import pandas as pd

import countfit as cf

AWKWARD_IDS = [
    *("<b>x</b>", "$a_$", "=1+1", "NA", "001", "1", "1.10", "-2+3", "@SUM(A1)", "+x"),
    *("a\tb", 'say "hi"', "two\nlines", "_hidden", "β-actin 漢", "</script><!--", "{{ 7*7 }}"),
]
OPTIONS = {"rng": 0, "threads": 1, "n_resamples": 199}
FEW = {**OPTIONS, "n_resamples": 9}
DESIGN = "~ condition"


@cache
def awkward_table():
    """The awkward features fit worst. The first sample is bad, and the last feature is empty."""
    simulated = cf.simulate(120, 24, mean=(2, 500), dispersion=(0.05, 0.3), rng=1)
    counts, odd = simulated.counts.copy(), np.arange(len(AWKWARD_IDS))
    counts[odd, odd + 1] = 100 * counts[odd].max(axis=1)
    counts[40:80, 0] = 8 * counts[40:80].max(axis=1)
    counts[-1] = 0
    features = [*AWKWARD_IDS, *simulated.feature_ids[len(odd) :]]
    samples = ["$s_$<i>", *simulated.sample_ids[1:]]
    metadata = pd.DataFrame({"condition": ["$a_$"] * 12 + ["_<u>b"] * 12}, samples)
    annotations = pd.DataFrame({"strand": ["+", "-"] * 60, "=note": "-2+3"})
    return cf.CountTable(counts, features, samples, metadata, annotations=annotations)


def _check(table):
    report = cf.check(table, DESIGN, n_shuffles=5, dispersion_models=False, **OPTIONS)
    return dataclasses.replace(report, dispersion=result_of("models"))


def _regression(table):
    y = table.counts[30]
    return cf.regression_test(y, DESIGN, metadata=table.metadata, model="nbp", **OPTIONS)


KINDS = {
    "check": _check,
    "smooth": lambda table: cf.smooth_test(table, DESIGN, **OPTIONS),
    "zeros": lambda table: cf.zero_inflation_test(table, DESIGN, **OPTIONS),
    "rank": lambda table: cf.rank_test(table, DESIGN, **OPTIONS),
    "differential": lambda table: cf.differential_test(table, DESIGN, **OPTIONS),
    "mock": lambda table: cf.mock_comparison(
        table, DESIGN, n_shuffles=3, keep_pvalues=True, **OPTIONS
    ),
    "fit": lambda table: cf.fit(table, DESIGN, dispersion="nbq", **OPTIONS),
    "dispersion": lambda table: cf.dispersion_test(table, DESIGN, calibrate=False, **OPTIONS),
    "models": lambda table: cf.compare_dispersions(table, DESIGN, calibrate=False, **FEW).result,
    "regression": _regression,
}


@cache
def result_of(kind):
    return KINDS[kind](awkward_table())


def assert_same(found, expected):
    """The same types, and the same numbers to the last bit."""
    if isinstance(expected, np.generic):
        expected = expected.item()
        found = found.item() if isinstance(found, np.generic) else found
    assert type(found) is type(expected)
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, pd.DataFrame):
        strict = {"check_exact": True, "check_index_type": True, "check_column_type": True}
        pd.testing.assert_frame_equal(found, expected, **strict)
        assert_same(found.attrs, expected.attrs)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_exact=True)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(found) == repr(expected)
