"""Would the checks have seen a departure? A rough answer by simulation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from countfit._base.runner import Work
from countfit._model.residuals import Block, pearson
from countfit.limits import MAX_COUNT

from .checks import LEVEL, PEARSON, ZEROS, Checked
from .model import Fits
from .probes import Probe, components, excess_zeros, information_weights

ZERO_SHARE, OUTLIER_SHARE, OUTLIER_FACTOR, CURVE_SD = 0.3, 0.05, 10, 0.3
DEPARTURES = {
    "zeros": f"{ZERO_SHARE:.0%} extra zeros",
    "outliers": f"one count in {1 / OUTLIER_SHARE:.0f} being {OUTLIER_FACTOR} times too high",
    "curve": f"a curve that moves the means by about {CURVE_SD:.0%}",
}
MOST_RESPONSES = 99
# Fewer responses are simulated past this many counts in all.
MOST_COUNTS = 2**20


def power_of(checked: Checked, seed: int, work: Work) -> pd.Series:
    """The chance of a failed check under each of `DEPARTURES` that applies.

    Each spoilt response is fitted, and gives one resample of its own. Those together stand in for
    the resamples that each would get.
    """
    from scipy.special import ndtri

    fit, generator = checked.fit, np.random.default_rng(seed)
    n, n_rows = fit.counts.size, len(checked.measured[ZEROS])
    block = Block(0, int(np.clip(min(MOST_COUNTS // n, n_rows), 9, MOST_RESPONSES)))
    levels = {name: LEVEL * share for name, share in checked.shares.items()}

    def caught(counts: np.ndarray, statistic: Callable[[Fits], np.ndarray], level: float) -> float:
        spoilt = fit.regression.fit(counts, work, fit.truth)
        null = statistic(spoilt.resample(seed + 1, block, work))
        bar = max(null.mean() - ndtri(level) * null.std(), np.quantile(null, 1 - level))
        return float(np.mean(statistic(spoilt) > bar)) if n_rows * LEVEL >= 1 else 0.0

    sound = fit.draw(seed, block, work)
    chance = generator.random(sound.shape)
    wild = chance.argsort(axis=1) < max(1, round(OUTLIER_SHARE * n))
    outliers = np.minimum(np.where(wild, OUTLIER_FACTOR * sound, sound), MAX_COUNT)
    found = {
        "zeros": caught(sound * (chance > ZERO_SHARE), excess_zeros, levels[ZEROS]),
        "outliers": caught(outliers, _pearson, levels[PEARSON]),
    }
    if trend := next((p for p in checked.probes.values() if p.kind == "trend"), None):
        layout = fit.regression.layout
        bent = fit.draw(seed, block, work, replace(layout, sizes=layout.sizes * _curve(fit, trend)))
        found["curve"] = caught(bent, partial(_bend, trend), levels[trend.name] / 2)
    return pd.Series(found, name="power")


def _pearson(fits: Fits) -> np.ndarray:
    return np.sum(pearson(fits.counts, fits.mu, fits.phi_by_count) ** 2, axis=1)


def _bend(trend: Probe, fits: Fits) -> np.ndarray:
    return next(components(fits, [trend]))[:, 0]


def _curve(fit: Fits, trend: Probe) -> np.ndarray:
    """Factors on the means, along the plainest direction of a trend."""
    weights = information_weights(fit.mu[0], fit.phi_by_count[0])
    bend = trend.directions[:, 0] / np.where(weights > 0, weights, np.inf)
    return np.exp(CURVE_SD * np.clip(bend / np.sqrt(np.mean(bend**2)), -3, 3))
