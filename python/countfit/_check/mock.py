"""Mock comparisons: test a factor that was drawn at random, so that every rejection is false."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._base.types import DesignLike
from countfit._calibration.aggregate import benjamini_hochberg
from countfit._calibration.control import control_tables
from countfit._calibration.table_test import TableTest
from countfit._data.values import dense
from countfit._design.layout import Layout
from countfit._design.study import Options, Study, prepare, whole_number
from countfit._design.subsets import affordable, column_rank, part_of, residual_df, some_features
from countfit._differential.differential import TESTS, Shuffle
from countfit._differential.rank import members
from countfit._fit_tests.smooth import smooth_test
from countfit.io import TableLike
from countfit.limits import MAX_RESAMPLES

from .findings import TEST_LABELS, MockComparison

Test = Callable[[Any, Shuffle, Work], np.ndarray]

LEVELS = (0.1, 0.01)
FALSE_DISCOVERY_RATE = 0.05
# With 50 shuffles, 2,000 features put the share of p < 0.01 within 3% of itself, and 300 within 8%.
MOST_FEATURES, LEAST_FEATURES, COUNTS = 2000, 300, 300_000
# Shuffles take turns among several control tables, so that no one table's luck counts for much.
_MOST_CONTROLS, _CONTROL_COUNTS = 25, 10_000_000
_MOST_REDRAWS = 100


def mock_comparison(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    n_shuffles: int = 50,
    tests: Any = tuple(TESTS),
    n_features: int | str | None = "auto",
    max_dispersion: float | None = None,
    keep_pvalues: bool = False,
    **options: Unpack[Options],
) -> MockComparison:
    """Measures how many false positives each test makes on this table and on NB data like it.

    Parameters
    ----------
    tests
        Any of ``wald``, ``edger``, ``deseq2`` and ``rank``, or a function
        ``f(counts, design, size_factors)`` that returns a p-value per feature for the last column
        of ``design``. It gets DataFrames of features × samples and of samples × columns, and a
        Series with a geometric mean of 1. A dict gives the tests labels of your own.
    n_features
        How many features to draw at random: None for all, and by default 2,000, or down to 300
        where there are many samples.
    max_dispersion
        As in `smooth_test`, which sorts the features into well fit, poorly fit and set aside.
    keep_pvalues
        Keep every p-value of the real table in the result.
    """
    study = prepare(data, design, options)
    n_shuffles, labelled = checked_shuffles(n_shuffles), _labelled(tests, study)
    if reason := obstacle(study):
        raise InputError(f"Mock comparisons are not possible: {reason}.")
    chosen = choose_features(study, n_features)
    part = part_of(study, chosen)
    groups = groups_of(smooth_test(part, max_dispersion=max_dispersion))
    return compare(study, chosen, groups, n_shuffles, labelled, keep_pvalues)


def checked_shuffles(n_shuffles: Any) -> int:
    return whole_number("n_shuffles", n_shuffles, 2, MAX_RESAMPLES)


def obstacle(study: Study) -> str | None:
    """Why this study allows no mock comparison, if it does not."""
    if not len(study.testable):
        return f"no feature has {max(study.min_total, 1):,} reads or more"
    if residual_df(study) < 2:
        return "with one more factor in the design, no replicates would be left"
    return None


def choose_features(study: Study, n_features: int | str | None = "auto") -> np.ndarray:
    if n_features is None:
        return study.testable
    if n_features == "auto":
        n_features = affordable(study, COUNTS, LEAST_FEATURES, MOST_FEATURES)
    return some_features(study, "mock features", whole_number("n_features", n_features, 1))


def groups_of(smooth: TableTest) -> pd.Series:
    """Sorts the features of a smooth test."""
    features = smooth.features
    fit = np.where(smooth.poorly_fit, "poorly_fit", "well_fit")
    return pd.Series(
        np.where(features["status"] == "ok", fit, "set_aside"), features.index, name="group"
    )


def compare(
    study: Study,
    chosen: np.ndarray,
    groups: pd.Series,
    n_shuffles: int,
    tests: dict[str, Test] | None = None,
    keep_pvalues: bool = False,
) -> MockComparison:
    """The mock comparisons of the features at `chosen`, which `groups` has sorted."""
    tests = tests or _labelled(tuple(TESTS), study)
    subset = part_of(study, chosen).replace(size_factor_method="given")
    copies = np.clip(_CONTROL_COUNTS // math.prod(subset.table.shape), 2, _MOST_CONTROLS)
    controls = control_tables(subset, min(copies, n_shuffles), purpose="mock control")
    task = _Task(subset.table.counts, groups.index, max(study.min_total, 1), tests)
    shuffles = _shuffles(study, n_shuffles)
    pieces = (
        (len(piece), ([(shuffles[i], controls[i % len(controls)].table.counts) for i in piece],))
        for piece in study.runner.split(n_shuffles)
    )
    found = study.runner.map(task, pieces, total=n_shuffles, label="Mock comparisons")
    real, control = np.concatenate(found).transpose(1, 2, 3, 0)  # tests × features × shuffles

    rates, by_shuffle, excess = [], [], {}
    for label, pvalues, null in zip(tests, real, control, strict=True):
        parts = {
            name: pvalues[(groups == name).to_numpy()]
            for name in ("well_fit", "poorly_fit", "set_aside")
        }
        for name, part in {"all": pvalues, **parts, "control": null}.items():
            if len(part):
                shares, key = _shares(part), {"test": label, "group": name}
                by_shuffle.append(pd.DataFrame({**key, "shuffle": range(n_shuffles), **shares}))
                rates.append({**key, "n_features": len(part), **_averages(shares)})
        excess[label] = _excess(pvalues, null)
    kept = zip(tests, real, strict=True) if keep_pvalues else ()
    return MockComparison(
        settings=study.settings(n_shuffles=n_shuffles, n_features=len(chosen), tests=list(tests)),
        rates=pd.DataFrame(rates),
        by_shuffle=pd.concat(by_shuffle, ignore_index=True),
        excess=pd.DataFrame.from_dict(excess, orient="index").rename_axis("test"),
        shuffles=pd.DataFrame(np.transpose([s.labels for s in shuffles]), study.table.sample_ids),
        groups=groups,
        pvalues={label: pd.DataFrame(pvalues, groups.index) for label, pvalues in kept},
    )


@dataclass(frozen=True)
class _Task:
    """Tests the table, and a control table, under each of some shuffles."""

    counts: Any
    feature_ids: pd.Index
    min_total: int
    tests: dict[str, Test]

    def __call__(self, shuffles: list[tuple[Shuffle, Any]], work: Work) -> np.ndarray:
        """Shuffles × (real, control) × tests × features, NaN where there were too few reads."""
        found = np.full((len(shuffles), 2, len(self.tests), len(self.feature_ids)), np.nan)
        quiet = Work(work.threads)
        for (shuffle, control), out in zip(shuffles, found, strict=True):
            for counts, pvalues in zip((self.counts, control), out, strict=True):
                rows = np.flatnonzero(counts.sum(axis=1) >= self.min_total)
                for test, row in zip(self.tests.values(), pvalues, strict=True):
                    if len(rows):
                        names = (self.feature_ids[rows],) if isinstance(test, _UsersTest) else ()
                        # A test that gives no answer rejects nothing.
                        row[rows] = np.nan_to_num(test(counts[rows], shuffle, quiet, *names), nan=1)
            if work.advance:
                work.advance(1)
        return found


@dataclass(frozen=True)
class _UsersTest:
    """Hands a shuffle to a user's function, as labelled frames without the empty samples."""

    function: Callable[[pd.DataFrame, pd.DataFrame, pd.Series], Any]
    label: str
    sample_ids: pd.Index
    columns: tuple[str, ...]

    def __call__(
        self, counts: Any, shuffle: Shuffle, work: Work, feature_ids: pd.Index | None = None
    ) -> np.ndarray:
        layout: Layout = shuffle.full
        used = layout.sizes > 0
        samples = self.sample_ids[used]
        frame = pd.DataFrame(dense(counts)[:, used], feature_ids, samples)
        design = pd.DataFrame(layout.matrix[used], samples, self.columns)
        # DESeq2 goes astray on size factors far from 1.
        sizes = layout.sizes[used] / np.exp(np.log(layout.sizes[used]).mean())
        answer = self.function(frame, design, pd.Series(sizes, samples))
        if isinstance(answer, pd.Series) and len(answer) and answer.index.isin(frame.index).all():
            answer = answer.reindex(frame.index)
        try:
            pvalues = np.asarray(answer, dtype=float)
        except (TypeError, ValueError):
            pvalues = np.empty(0)
        if pvalues.shape != (len(frame),) or np.any((pvalues < 0) | (pvalues > 1)):
            raise InputError(
                f"The test {self.label!r} must return one p-value, from 0 to 1 or NaN, "
                f"for each of the {len(frame):,} features that it is given."
            )
        return pvalues


def _labelled(tests: Any, study: Study) -> dict[str, Test]:
    if isinstance(tests, str) or callable(tests):
        tests = [tests]
    pairs = tests.items() if isinstance(tests, Mapping) else [(None, test) for test in tests]
    factor = "mock"
    while factor in study.design.columns:
        factor += "_"
    labelled: dict[str, Test] = {}
    for label, test in pairs:
        if callable(test):
            label = str(label or getattr(test, "__name__", "own test"))
            test = _UsersTest(test, label, study.table.sample_ids, (*study.design.columns, factor))
        elif (name := str(test).lower()) in TESTS:
            label, test = str(label or TEST_LABELS[name]), TESTS[name]
        else:
            raise InputError(f"A test is a function or one of {ids.listing(TESTS)}, not {test!r}.")
        if label in labelled:
            raise InputError(f"Two tests are called {label!r}. Pass a dict to label them.")
        labelled[label] = test
    if not labelled:
        raise InputError(f"tests is empty. Choose from {ids.listing(TESTS)}.")
    return labelled


def _shuffles(study: Study, count: int) -> list[Shuffle]:
    """Random factors that split each pattern of the design evenly and are not confounded with it.

    Where most samples have a pattern of their own (pairs, a continuous covariate), they split the
    whole table instead.
    """
    used = np.flatnonzero(study.size_factors > 0)
    patterns = [used[pattern] for pattern in members(study.design.patterns[used])]
    blocks = [pattern for pattern in patterns if len(pattern) > 1]
    if sum(map(len, blocks)) < 0.8 * len(used):
        patterns = blocks = [used]
    matrix = study.design.matrix[used]
    rank, shuffles = column_rank(matrix), []
    for index in range(count):
        rng = np.random.default_rng(study.seed_for("mock shuffle", index))
        labels = np.zeros(len(study.size_factors), dtype=np.int64)
        for _ in range(_MOST_REDRAWS):
            order = np.concatenate(
                [rng.permutation(patterns[i]) for i in rng.permutation(len(patterns))]
            )
            labels[order] = (np.arange(len(order)) + rng.integers(2)) % 2
            if column_rank(np.column_stack([matrix, labels[used]])) > rank:
                break
        else:
            raise InputError("Every random factor is confounded with the design. Simplify it.")
        shuffles.append(Shuffle(study.layout, labels, blocks))
    return shuffles


def _share_below(pvalues: np.ndarray, level: float) -> np.ndarray:
    return (pvalues < level).sum(axis=0) / np.maximum((~np.isnan(pvalues)).sum(axis=0), 1)


def _shares(pvalues: np.ndarray) -> dict[str, np.ndarray]:
    """The false positives of each shuffle, from features × shuffles."""
    found = [np.sum(benjamini_hochberg(column) < FALSE_DISCOVERY_RATE) for column in pvalues.T]
    shares = {f"below_{level}": _share_below(pvalues, level) for level in LEVELS}
    return {**shares, "discoveries": np.array(found)}


def _averages(shares: dict[str, np.ndarray]) -> dict[str, float]:
    """Features are correlated, so the errors come from the spread between shuffles."""
    columns = {**shares, "any_discovery": shares["discoveries"] > 0}
    del columns["discoveries"]
    means = {name: float(values.mean()) for name, values in columns.items()}
    return means | {f"{name}_se": _standard_error(values) for name, values in columns.items()}


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _excess(pvalues: np.ndarray, null: np.ndarray) -> dict[str, float]:
    """The table against its control, in the three measures of false positives."""
    found = {}
    for suffix, level in (("", 0.01), ("_0.1", 0.1)):
        # Every shuffle sees the same counts, so a feature that is unlucky once is so throughout.
        # That part of the error is what the features' rates vary beyond their binomial noise.
        rates = (pvalues < level).mean(axis=1)
        lasting = max(rates.var() - np.mean(rates * (1 - rates)) / (pvalues.shape[1] - 1), 0)
        shares = _share_below(pvalues, level), _share_below(null, level)
        found[suffix] = _difference(*shares, level, len(rates), lasting / len(rates))
    real, control = (_shares(part)["discoveries"] > 0 for part in (pvalues, null))
    found["_discovery"] = _difference(1.0 * real, 1.0 * control, FALSE_DISCOVERY_RATE, 1, 0)
    return {name + suffix: x for suffix, row in found.items() for name, x in row.items()}


def _difference(
    real: np.ndarray, control: np.ndarray, nominal: float, n_trials: int, lasting: float
) -> dict[str, float]:
    """Compares two shares of `n_trials` in each shuffle. `lasting` is a variance they all share."""
    from scipy.special import stdtr

    # A few shuffles can agree by luck, but no table does better than independent trials.
    pooled = np.clip((real.mean() + control.mean()) / 2, nominal / 2, 1 - nominal)
    binomial = 2 * pooled * (1 - pooled) / (n_trials * len(real))
    excess = float(real.mean() - control.mean())
    error = float(np.sqrt(max(_standard_error(real - control) ** 2, binomial) + lasting))
    return {
        "real": float(real.mean()),
        "control": float(control.mean()),
        "excess": excess,
        "standard_error": error,
        "pvalue": float(stdtr(len(real) - 1, -excess / error)),
        "ratio": float(real.mean() / max(control.mean(), nominal)),
    }
