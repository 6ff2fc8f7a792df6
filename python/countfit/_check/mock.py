"""Mock comparisons: test a factor that was drawn at random, so that every rejection is false."""

from __future__ import annotations

import math
from typing import Unpack

import numpy as np

from countfit._base import ids
from countfit._base.errors import InputError, TooSmallError
from countfit._base.types import DesignLike
from countfit._calibration.control import control_tables
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare, whole_number
from countfit._design.subsets import affordable, some_features
from countfit._design.terms import ContrastLike
from countfit._differential.registry import TESTS, TestsLike, tools_of
from countfit._fit_tests.smooth.analysis import smooth_test
from countfit.io import TableLike
from countfit.limits import MAX_RESAMPLES

from .findings import MockComparison
from .rates import groups_of, summarise
from .rounds import Answer, Round, play
from .splits import plain_splits, real_comparison, splits_like

# With 50 shuffles, 2,000 features put the share of p < 0.01 within 3% of itself, and 300 within 8%.
MOST_FEATURES, LEAST_FEATURES, COUNTS = 2000, 300, 300_000
# Shuffles take turns among several control tables, so that no one table's luck counts for much.
_MOST_CONTROLS, _CONTROL_COUNTS = 25, 10_000_000


@by_level(lambda found: found.excess["real"].add_prefix("below_0.01_").to_dict())
def mock_comparison(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    term: str | None = None,
    contrast: ContrastLike = None,
    plain: bool = False,
    n_shuffles: int = 50,
    tests: TestsLike | None = None,
    n_features: int | str | None = "auto",
    max_dispersion: float | None = None,
    keep_pvalues: bool = False,
    **options: Unpack[Options],
) -> MockComparison:
    """Measures how many false positives each test makes on this table and on NB data like it.

    Parameters
    ----------
    data, design, term, contrast
        As in `check`. The random groups are like those that the term compares.
    plain
        Use the papers' shuffles instead: two even groups, whatever the term and the subjects.
    n_shuffles
        How many comparisons. A small design has fewer distinct ones, and gets each once.
    tests
        Names of tests, as in `differential_test` (default: all), or a function
        ``f(counts, design, size_factors)`` that returns a p-value per feature for the last column
        of ``design``. It gets DataFrames of features × samples and of samples × columns, and a
        Series with a geometric mean of 1: a DataFrame like the counts, if the size factors are a
        matrix. A dict gives the tests labels of your own.
    n_features
        How many features to draw at random: None for all, and by default 2,000, or down to 300
        where there are many samples.
    max_dispersion
        As in `smooth_test`, which sorts the features into well fit, poorly fit and set aside.
    keep_pvalues
        Keep every p-value of the real table in the result.
    **options
        See `Options`.

    Returns
    -------
    MockComparison

    References
    ----------
    Hawinkel S, Rayner JCW, Bijnens L, Thas O (2020). Sequence count data are poorly fit by the
    negative binomial distribution. PLoS ONE 15: e0224909.

    Examples
    --------
    >>> data = cf.simulate(100, 6, rng=0)
    >>> mock = cf.mock_comparison(data, "~ condition", tests="edger", n_resamples=9, rng=0)
    >>> mock.shuffles.shape
    (6, 9)
    """
    study = prepare(data, design, options)
    n_shuffles, tools = (
        checked_shuffles(n_shuffles),
        tools_of(TESTS.keys() if tests is None else tests),
    )
    if not tools:
        raise InputError(f"tests is empty. Choose from {ids.listing(TESTS)}.")
    if not len(study.testable):
        raise TooSmallError(
            f"Mock comparisons are not possible: no feature has {max(study.min_total, 1):,} "
            "reads or more."
        )
    if plain:
        splits = plain_splits(study.select(samples=study.size_factors > 0), n_shuffles)
    else:
        splits = splits_like(*real_comparison(study, term, contrast), n_shuffles)
    chosen, count = _chosen_features(splits.study, n_features), max(len(splits), 2)
    part, controls = part_with_controls(splits.study, chosen, count)
    rounds = (
        Round(table.replace(seed=study.seed_for("mock", i)), mock, splits.shares(mock), tools)
        for i, mock in enumerate(map(splits.hypothesis, range(count)))
        for table in (part, controls[i % len(controls)])
    )
    played = play(part, rounds, 2 * count, tools)
    found: list[dict[str, np.ndarray]] = [{}, {}]
    for name, tool in tools.items():
        answers = [answer for each in played if isinstance(answer := each[name], Answer)]
        if len(answers) == len(played):
            for kind, own in zip(found, (answers[::2], answers[1::2]), strict=True):
                kind[tool.label] = np.column_stack([answer.pvalues for answer in own])
        elif tests is not None:
            raise InputError(next(each[name] for each in played if isinstance(each[name], str)))
    groups = groups_of(smooth_test(splits.study.select(chosen), max_dispersion=max_dispersion))
    return summarise(splits, groups, *found, keep_pvalues=keep_pvalues)


def checked_shuffles(n_shuffles: int) -> int:
    return whole_number("n_shuffles", n_shuffles, 2, MAX_RESAMPLES)


def part_with_controls(study: Study, features: np.ndarray, most: int) -> tuple[Study, list[Study]]:
    """The study of some features, and up to `most` like it that are exactly NB.

    All have the whole table's size factors, and the name of the method that the user chose.
    """
    part = study.replace(table=study.table.select(features))
    copies = np.clip(_CONTROL_COUNTS // math.prod(part.table.shape), 2, _MOST_CONTROLS)
    controls = control_tables(
        part.replace(size_factor_method="given"), min(copies, most), purpose="mock control"
    )
    return part, [part.replace(table=control.table) for control in controls]


def _chosen_features(study: Study, n_features: int | str | None) -> np.ndarray:
    if n_features is None:
        return study.testable
    if n_features == "auto":
        n_features = affordable(study, COUNTS, LEAST_FEATURES, MOST_FEATURES)
    return some_features(study, "mock features", whole_number("n_features", n_features, 1))
