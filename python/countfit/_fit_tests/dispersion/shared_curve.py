"""The dispersions of a control, for a model in which they are a function of the mean."""

from __future__ import annotations

import numpy as np

from countfit._base.types import Counts
from countfit._calibration.control import control_at
from countfit._design.study import Study
from countfit._model.dispersion.estimate import Estimate, Estimator
from countfit._model.dispersion.models import Trended
from countfit._model.dispersion.scatter import Scatter

# Below this, two dispersions make no difference that a table could show.
_LEAST_PHI = 1e-4


def control_dispersions(study: Study, model: Estimator, fitted: Estimate) -> np.ndarray:
    """The best guess at the true curve, for a study whose features have all passed the filter.

    Noise in the means flattens a fitted curve, most of all in a sparse table. A trial table shows
    by how much, and the curve is made steeper by as much.
    """
    counts, work = study.table.counts, study.runner.work
    phi = _curve(counts, study, model, fitted)
    if not model.has_trend:
        return phi
    seed = study.seed_for("dispersion trial")
    trial = control_at(study, fitted.layout, fitted.rates, phi, seed).table.counts
    again = _curve(trial, study, model, model.estimate(trial, study.layout, work))
    x = _log_reads(counts)
    bias = _outline(_log_reads(trial), again, x) - _outline(x, phi, x)
    return np.asarray(phi / np.exp(bias)[:, None])


def _curve(counts: Counts, study: Study, model: Estimator, fitted: Estimate) -> np.ndarray:
    if not isinstance(model, Trended):
        return model.control_phi(counts, fitted, study.runner.work)
    # A spline through a few bins misses a steep trend. It must miss the control's as it does the
    # table's, so the control follows a curve that is fitted to every feature.
    scatter = Scatter.fit(counts, study.layout, study.runner.work)
    return np.asarray(np.exp(scatter.basis @ scatter.estimate[:-1] + scatter.sd**2 / 2))[:, None]


def _log_reads(counts: Counts) -> np.ndarray:
    return np.asarray(np.log1p(counts.sum(axis=1, dtype=float)))


def _outline(x: np.ndarray, phi: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A parabola through the features' log dispersions, read off at `at`."""
    logs = np.log(np.fmax(phi, _LEAST_PHI)).mean(axis=1)
    coefficients = np.linalg.lstsq(np.vander(x, 3), logs, rcond=None)[0]
    return np.asarray(np.vander(at.clip(x.min(), x.max()), 3) @ coefficients)
