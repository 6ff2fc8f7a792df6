"""The coefficients and dispersions of a fit, as a reader needs them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base.runner import Work
from countfit._model.genewise import fit_features

from .model import Fits

# An NBP fit whose variances exceed the means by less than this share is at the Poisson limit.
POISSON_LIMIT = 1e-6


class Dispersions(NamedTuple):
    phi: np.ndarray
    """By observation."""
    alpha: tuple[float, float] | None
    notices: list[str]


def dispersions(fit: Fits, model: str) -> Dispersions:
    """`model` is the one that was asked for. With one rate, NB2 was fitted in place of NBP."""
    phi, notices = np.array(fit.phi_by_count[0]), []
    alpha = (float(fit.alpha[0, 0]), float(fit.alpha[0, 1])) if len(fit.alpha) else None
    if model == "nbp" and np.max(phi * fit.mu[0]) < POISSON_LIMIT:
        alpha, phi = (-math.inf, 0.0), 0 * phi
    elif model == "nbp" and alpha is None:
        alpha = (math.log(phi[0]), 0.0)
        notices.append("All observations have the same rate, so NBP is NB2.")
    elif alpha is not None and abs(alpha[1]) > _core.MAX_NBP_POWER - 1e-6:
        notices.append(
            f"The dispersion's power of the rate stopped at its bound, {alpha[1]:g}: these data "
            "hardly determine it."
        )
    if model != "poisson" and not phi.any():
        notices.append("The counts vary no more than Poisson counts do, so the dispersion is 0.")
    return Dispersions(phi, alpha, notices)


def coefficients(fit: Fits, names: tuple[str, ...]) -> pd.DataFrame:
    """``coef`` and ``se``. Without a finite estimate they are ±∞ or NaN, and ∞."""
    layout, rates = fit.regression.layout, fit.rates[0]
    # The core's own coefficients are those at these dispersions held fixed. Under NBP the
    # dispersions move with the rates, which shifts them a little.
    held = fit_features(fit.counts, layout, Work(), phi=fit.phi, errors=True)
    coef, live = held.coef[0], (rates > 0) & (held.rates[0] > 0)
    if len(fit.alpha):
        shift = np.log(rates[live] / held.rates[0, live])
        scale = np.abs(layout.rows).max(axis=0)
        coef = coef + np.linalg.lstsq(layout.rows[live] / scale, shift, rcond=None)[0] / scale
    limits = _limits(layout.rows, rates > 0)
    finite = limits == 0
    columns = {"coef": np.where(finite, coef, limits), "se": np.where(finite, held.se[0], np.inf)}
    return pd.DataFrame(columns, pd.Index(names))


def _limits(rows: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Where each coefficient goes as the other rows' rates go to 0: ±∞, NaN for either, or 0."""
    limits = np.zeros(rows.shape[1])
    if live.all():
        return limits
    from scipy.linalg import null_space
    from scipy.optimize import linprog

    rows = rows / np.abs(rows).max(axis=0)
    free = null_space(rows[live])
    for j in np.flatnonzero(np.linalg.norm(free, axis=1) > 1e-8):
        # Is there a way to move it that leaves the live rates alone and raises no other?
        rises, falls = (
            linprog(sign * free[j], rows[~live] @ free, np.zeros(np.sum(~live)), bounds=(-1, 1)).fun
            < -1e-8
            for sign in (-1, 1)
        )
        limits[j] = np.nan if rises == falls else np.inf if rises else -np.inf
    return limits
