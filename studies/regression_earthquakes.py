"""The NBP tests of the earthquake counts in SciPy alone, beside countfit's.

Usage: python studies/regression_earthquakes.py [resamples]
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import gammaln, psi

import countfit as cf

SHARED = Path(os.environ.get("COUNTFIT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
FRAME = pd.read_csv(SHARED / "data/earthquake.tsv", sep="\t")
X = FRAME["Magnitude"].to_numpy() - 6
START, VARIANCES = [7.15, -2.46, -5.2, 0.55], np.diag([3e-4, 6e-4, 0.1, 0.03])


def moments(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    intercept, slope, level, power = parameters
    eta = intercept + slope * X
    return np.exp(eta), np.exp(np.clip(level + power * (eta - 7), -16, 5))


def loss(parameters: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    mu, phi = moments(parameters)
    r, logs = 1 / phi, np.log1p(phi * mu)
    loglik = gammaln(y + r) - gammaln(r) - gammaln(y + 1) - r * logs + y * np.log(mu / (r + mu))
    by_phi = -r * (psi(y + r) - psi(r) - logs + (mu - y) / (r + mu))
    by_mu = (y - mu) / (1 + phi * mu) + parameters[3] * by_phi
    gradient = [by_mu.sum(), by_mu @ X, by_phi.sum(), by_phi @ (np.log(mu) - 7)]
    return -loglik.sum(), -np.array(gradient)


def fit(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    options = {"gtol": 1e-3, "hess_inv0": VARIANCES}
    return moments(minimize(loss, START, (y,), "BFGS", jac=True, options=options).x)


def ordered(y: np.ndarray) -> np.ndarray:
    mu, phi = fit(y)
    return np.sort((y - mu) / np.sqrt(mu + phi * mu**2))


if __name__ == "__main__":
    count, y = int(sys.argv[1]) if len(sys.argv) > 1 else 9999, FRAME["Frequency"].to_numpy()
    mu, phi = fit(y)
    drawn = np.random.default_rng(1).negative_binomial(1 / phi, 1 / (1 + phi * mu), (count, len(y)))
    residuals = np.array([ordered(response) for response in (y, *drawn)])
    sums = np.square([residuals - np.median(residuals, axis=0), residuals]).sum(axis=2)
    print("SciPy:   ", *np.mean(sums >= sums[:, :1], axis=1))
    ours = cf.regression_test("Frequency ~ Magnitude", FRAME, model="nbp", n_resamples=count, rng=0)
    print("countfit:", ours.pvalue, ours.pvalue_pearson)
