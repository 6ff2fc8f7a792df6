"""From the p-values of mock comparisons to rates of false positives."""

from __future__ import annotations

import numpy as np
import pandas as pd

from countfit._calibration.aggregate import benjamini_hochberg
from countfit._calibration.table_test import TableTest
from countfit._differential.outcome import HIT_Q

from .findings import MockComparison
from .splits import Splits

LEVELS = (0.1, 0.01)


def groups_of(smooth: TableTest) -> pd.Series:
    """Sorts the features of a smooth test."""
    fit = np.where(smooth.poorly_fit, "poorly_fit", "well_fit")
    groups = np.where(smooth.features["status"] == "ok", fit, "set_aside")
    return pd.Series(groups, smooth.features.index, name="group")


def summarise(
    splits: Splits,
    groups: pd.Series,
    real: dict[str, np.ndarray],
    control: dict[str, np.ndarray],
    *,
    keep_pvalues: bool = False,
) -> MockComparison:
    """`real` and `control` have each test's null p-values by its label: features × shuffles."""
    rates, by_shuffle, count = [], [], next(iter(real.values())).shape[1]
    for label, pvalues in real.items():
        kinds = ("well_fit", "poorly_fit", "set_aside")
        parts = {name: pvalues[(groups == name).to_numpy()] for name in kinds}
        for name, part in {"all": pvalues, **parts, "control": control[label]}.items():
            if len(part):
                shares, key = _shares(part), {"test": label, "group": name}
                by_shuffle.append(pd.DataFrame({**key, "shuffle": range(count), **shares}))
                rates.append({**key, "n_features": len(part), **_averages(shares)})
    excess = {label: _excess(real[label], control[label]) for label in real}
    levels = [splits.hypothesis(index).levels for index in range(count)]
    own = {"n_shuffles": count, "n_features": len(groups), "tests": list(real)}
    return MockComparison(
        settings=splits.study.settings(**own, n_splits=len(splits) if splits.exhaustive else None),
        rates=pd.DataFrame(rates),
        by_shuffle=pd.concat(by_shuffle, ignore_index=True),
        excess=pd.DataFrame.from_dict(excess, orient="index").rename_axis("test"),
        shuffles=pd.DataFrame(np.transpose(levels), splits.study.table.sample_ids),
        groups=groups,
        pvalues={label: pd.DataFrame(p, groups.index) for label, p in real.items() if keep_pvalues},
    )


def _share_below(pvalues: np.ndarray, level: float) -> np.ndarray:
    return (pvalues < level).sum(axis=0) / np.maximum((~np.isnan(pvalues)).sum(axis=0), 1)


def _shares(pvalues: np.ndarray) -> dict[str, np.ndarray]:
    """The false positives of each shuffle, from features × shuffles."""
    found = [np.sum(benjamini_hochberg(column) < HIT_Q) for column in pvalues.T]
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
        seen = np.sum(~np.isnan(pvalues), axis=1)
        rates, trials = np.sum(pvalues < level, axis=1)[seen > 1] / seen[seen > 1], seen[seen > 1]
        lasting = (
            max(rates.var() - np.mean(rates * (1 - rates) / (trials - 1)), 0) / len(rates)
            if len(rates)
            else 0
        )
        shares = _share_below(pvalues, level), _share_below(null, level)
        found[suffix] = _difference(*shares, level, max(seen.sum() / pvalues.shape[1], 1), lasting)
    real, control = (_shares(part)["discoveries"] > 0 for part in (pvalues, null))
    found["_discovery"] = _difference(1.0 * real, 1.0 * control, HIT_Q, 1, 0)
    return {name + suffix: x for suffix, row in found.items() for name, x in row.items()}


def _difference(
    real: np.ndarray, control: np.ndarray, nominal: float, n_trials: float, lasting: float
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
