"""From the checks to plain words: how large each departure is, and the likely cause."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._model.residuals import chance_of_zero

from .checks import LEVEL, PEARSON, VERTICAL, ZEROS, Checked
from .power import DEPARTURES
from .probes import FITTED, Probe, quantile_residuals

ENOUGH_POWER = 0.5
# A curve in a predictor is also one in the fitted mean, which is blamed only if this much plainer.
MARGIN_OF_FITTED = 1.5
# The share of the observations at either end of a predictor, for saying how large a trend is.
END = 0.15
_ENDS = ["low", "middle", "high"]


class Diagnosis(NamedTuple):
    verdict: str
    cause: str | None
    headline: str


def findings(checked: Checked) -> pd.Series:
    """What each check saw, and how large it is."""
    fit, scores = checked.fit, quantile_residuals(checked.fit)[0]
    ordered, (lower, _, upper) = fit.ordered_residuals()[0], checked.pilots.bands[:, 0]
    outside = np.sum((ordered < lower - 1e-6) | (ordered > upper + 1e-6))
    expected = chance_of_zero(fit.mu, fit.phi_by_count).sum()
    found = {
        VERTICAL: f"{outside:,} of {len(ordered):,} residuals lie outside the envelope",
        PEARSON: f"the residual variance is {_variance_ratio(checked):.2f} times the model's",
        ZEROS: f"{np.sum(fit.counts == 0):,} zeros, where the fit expects {expected:,.1f}",
    }
    live = fit.mu[0] > 0
    for name, probe in checked.probes.items():
        parts, labels = _parts(probe, live)
        counts, means, squares = (
            np.bincount(parts, own[live]) for own in (fit.counts[0], fit.mu[0], scores**2)
        )
        if probe.kind == "trend":
            ratios = ", ".join(f"{ratio:.2f}" for ratio in counts / means)
            found[name] = f"counts ÷ fit from its low to its high end: {ratios}"
        else:
            sd = np.sqrt(squares / np.bincount(parts))
            ends = (f"{sd[at]:.2f} ({labels[at]})" for at in (sd.argmin(), sd.argmax()))
            found[name] = "residual sd from {} to {}".format(*ends)
    return pd.Series(found)


def _parts(probe: Probe, live: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The number of each observation's level, or else of its end of the values; and their names."""
    values = probe.values[live]
    if values.dtype.kind in "iuf" and (probe.against == FITTED or values.nunique() > 3):
        places = (values.rank().to_numpy() - 0.5) / len(values)
        values = pd.Categorical.from_codes(np.searchsorted([END, 1 - END], places), _ENDS)
    parts, levels = pd.factorize(values, sort=probe.kind == "trend")
    return parts, [ids.shorten(str(level), 20) for level in levels]


def _variance_ratio(checked: Checked) -> float:
    return checked.observed(PEARSON) / max(checked.simulated(PEARSON).mean(), 1e-12)


def no_misfit(power: pd.Series) -> Diagnosis:
    weak = [DEPARTURES[name] for name in power.index[power < ENOUGH_POWER]]
    missed = f"would probably have missed {', or '.join(weak)}"
    if len(weak) == len(power):
        headline = f"No check failed, but that says little: with these data they {missed}."
        return Diagnosis("inconclusive", None, headline)
    warning = f" With these data they {missed}." if weak else ""
    return Diagnosis("no_misfit_found", None, f"No check failed.{warning}")


def is_overdispersed_poisson(checked: Checked) -> bool:
    """Too much variance fails most checks of a Poisson fit, so NB2's must tell its cause."""
    too_wide = _variance_ratio(checked) > 1 and {VERTICAL, PEARSON, ZEROS} & set(checked.failed)
    return checked.fit.regression.model == "poisson" and bool(too_wide)


def misfit(checked: Checked, as_nb2: Checked | None) -> Diagnosis:
    """For failed checks. `as_nb2` are those of NB2, for a Poisson fit with too much variance."""
    if as_nb2 is None:
        cause, words = _cause(checked)
    elif as_nb2.failed:
        cause, words = _cause(as_nb2)
        words = f"{_sentence(findings(checked)[PEARSON])} NB2 does not fit either. {words}"
    else:
        cause = "overdispersion"
        words = (
            f"The likely cause is overdispersion: {findings(checked)[PEARSON]}, so the standard "
            f"errors are too small. Use {ids.option('model', 'nb2')}, which passes these checks."
        )
    return Diagnosis("misfit", cause, f"The model does not fit. {words}")


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _cause(checked: Checked) -> tuple[str, str]:
    """The plainest of the failed checks, each of which other departures also disturb a little."""
    seen, fit = findings(checked), checked.fit
    narrow = np.mean(checked.simulated(PEARSON) <= checked.observed(PEARSON)) < LEVEL / 2
    # Only at the Poisson limit can the fit not shrink its variance to that of the counts.
    if narrow and not fit.phi.any():
        return "underdispersion", (
            f"The likely cause is underdispersion: {seen[PEARSON]}. Such counts, as of eggs in a "
            "clutch, need a binomial or Conway-Maxwell-Poisson model."
        )
    name = _plainest(checked)
    if name == ZEROS and _has_excess_zeros(checked):
        return "excess_zeros", (
            f"The likely cause is excess zeros: {seen[name]}. Look for a predictor of absence, or "
            "use a zero-inflated or hurdle model."
        )
    if name == ZEROS:
        return "too_few_zeros", (
            f"The likely cause is too few zeros: {seen[name]}. If zeros went unrecorded, use a "
            "zero-truncated model."
        )
    if name not in checked.probes:
        return "outliers", (
            f"The likely cause is outliers or heavy tails: {seen[PEARSON]}, and {seen[VERTICAL]}. "
            "Look at the observations with the largest residuals."
        )
    probe = checked.probes[name]
    against = "the fitted mean" if probe.against == FITTED else probe.against
    if probe.kind == "spread":
        way_out = "It needs a model with a dispersion of its own for each part."
        if probe.against == FITTED and fit.regression.model != "nbp":
            way_out = f"Try {ids.option('model', 'nbp')}."
        return "unequal_spread", (
            f"The likely cause is a dispersion that changes with {against}: {seen[name]}. {way_out}"
        )
    way_out = f"Add a term such as I({against}**2) or bs({against}, df=4)."
    if probe.against == FITTED:
        way_out = "Look for a missing interaction or curve, or a wrong exposure."
    return "nonlinear_trend", (
        f"The likely cause is a curve in {against} that the model lacks ({seen[name]}). {way_out}"
    )


def _has_excess_zeros(checked: Checked) -> bool:
    return checked.observed(ZEROS) > checked.simulated(ZEROS).mean()


def _plainest(checked: Checked) -> str:
    strengths = {name: checked.strength(name) for name in checked.failed}
    for name, probe in checked.probes.items():
        if name in strengths and probe.against == FITTED:
            strengths[name] /= MARGIN_OF_FITTED
    specific = [name for name in strengths if name not in (VERTICAL, PEARSON)]
    best = max(specific or strengths, key=strengths.__getitem__)
    # Outliers inflate the dispersion, and the fit then expects more zeros than there are.
    if best == ZEROS and not _has_excess_zeros(checked) and PEARSON in strengths:
        return PEARSON
    return best
