"""Which tests can be trusted on this table, and which to use. The real p-values have no say."""

from __future__ import annotations

import numpy as np
import pandas as pd

from countfit._differential.outcome import HIT_Q
from countfit._differential.registry import DEFAULT

from .trials import BAR, Share, Trial, Trials

# Another test is clearly stronger than the default if it finds this many times as much, and at
# least this share of the effects more.
_STRONGER_RATIO, _STRONGER_BY = 1.5, 0.1
# A test is of no use if it finds less than this share of what another does.
_WEAK_RATIO, _WORTH_FINDING = 0.1, 0.05
_FEW_DF = 8


def judged(trials: Trials, *, misfit: bool) -> pd.DataFrame:
    """`CheckReport.tools`, without the columns on the real comparison."""
    measured = [trial for trial in trials.by_test.values() if not trial.refusal]
    best = max((trial.real.power.value for trial in measured), default=0)
    rows = {}
    for name, trial in trials.by_test.items():
        reason = trial.refusal or _why_not(trial, trials, best * (name != DEFAULT), misfit)
        rows[name] = {"usable": not reason, "reason": reason, "borderline": False}
        if not trial.refusal:
            for prefix, record in (("", trial.real), ("control_", trial.control)):
                rows[name] |= _with_interval(f"{prefix}false_discovery_rate", record.false_share)
                rows[name] |= _with_interval(f"{prefix}power", record.power)
            rows[name]["borderline"] = not (trial.holds or trial.fails)
        rows[name]["n_comparisons"] = 0 if trial.refusal else len(trial.real.answers)
    figures = [
        f"{prefix}{figure}{end}"
        for prefix in ("", "control_")
        for figure in ("false_discovery_rate", "power")
        for end in ("", "_low", "_high")
    ]
    columns = [*figures[:6], "usable", "reason", "borderline", *figures[6:], "n_comparisons"]
    return pd.DataFrame.from_dict(rows, orient="index").reindex(columns=columns).rename_axis("test")


def recommend(tools: pd.DataFrame) -> str | None:
    """The default, unless it fails here, or another holds and is clearly stronger."""
    usable = tools[tools["usable"]]
    sure = usable[~usable["borderline"]]
    if DEFAULT not in usable.index:
        among = sure if len(sure) else usable
        return among["power"].idxmax() if len(among) else None
    power = usable.loc[DEFAULT, "power"]
    # Power that is bought with more false hits than were promised is no strength.
    sure = sure[sure["false_discovery_rate"] <= HIT_Q]
    stronger = sure[sure["power_low"] >= np.maximum(_STRONGER_RATIO * power, power + _STRONGER_BY)]
    return stronger["power"].idxmax() if len(stronger) else DEFAULT


def _with_interval(name: str, share: Share) -> dict[str, float]:
    return {name: share.value, f"{name}_low": share.low, f"{name}_high": share.high}


def _why_not(trial: Trial, trials: Trials, best: float, misfit: bool) -> str:
    """The reason that a test is not usable, or "" if it is."""
    template, false = trials.splits.template, trial.real.false_share.value
    few = len(template.matrix) - template.null.shape[1] < _FEW_DF
    if false <= BAR:
        weak = best >= _WORTH_FINDING and trial.real.power.value < _WEAK_RATIO * best
        return ("too few samples: " * few + "it finds next to nothing") * weak
    if trial.excess.value > trial.control.false_share.value - BAR:
        if misfit and trial.tool.assumes_nb:
            return "misfit: too many false hits"
        return "too many false hits, though not on simulated NB data"
    if (
        trial.even.answers
        and trial.even.false_share.value < (trial.control.false_share.value + BAR) / 2
    ):
        return f"unequal depth ({trials.splits.imbalance:.1f}-fold): too many false hits"
    return "too few samples: " * few + "too many false hits, even on simulated NB data"
