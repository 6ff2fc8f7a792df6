"""The functions g_k, against Gram-Schmidt by direct summation."""

from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest

from countfit import _core
from countfit._base.runner import Work
from countfit._design.layout import Layout
from countfit._model.genewise import Models

ONE_SAMPLE = Layout(np.ones((1, 1)), np.zeros(1, np.int64), np.ones(1))


def functions(y, mu, phi, order):
    y, mu, phi = np.broadcast_arrays(y, mu, phi)
    models = Models(mu, phi, np.arange(len(y)))
    return _core.smooth_components(y[:, None], ONE_SAMPLE, models, order, Work())


def assert_close(found, expected):
    assert np.max(np.abs(found - expected) / np.maximum(1, np.abs(expected))) < 1e-6


def gram_schmidt(mu, phi, order, support):
    """g_2 … g_J at 0 … support - 1, with no closed form."""
    with mpmath.workdps(120):
        mu, r = mpmath.mpf(mu), 1 / mpmath.mpf(phi)
        y = np.array([mpmath.mpf(i) for i in range(support)])
        mass = np.cumprod([(1 + mu / r) ** -r, *((y + r) / (y + 1) * mu / (mu + r))[:-1]])
        score = np.cumsum([0, *(1 / (y + r))[:-1]]) + (mu - y) / (r + mu)
        basis = []
        for function in [y**0, y, score, *(y**j for j in range(2, order + 1))]:
            for earlier in basis:
                function = function - earlier * np.sum(mass * earlier * function)
            basis.append(function / mpmath.sqrt(np.sum(mass * function * function)))
        return np.array(basis[3:], dtype=float).T


def test_reference_values():
    reference = pd.read_csv(Path(__file__).parents[1] / "reference" / "smooth_basis.tsv", sep="\t")
    found = functions(reference["y"], reference["mu"], reference["phi"], 4)
    assert_close(found, reference[["g2", "g3", "g4"]].to_numpy())


@pytest.mark.parametrize(
    ("mu", "phi", "support"),
    [
        (1e-6, 2, 40),
        (1e-4, 0.01, 40),
        (1e-3, 300, 120),
        (0.02, 1, 60),
        (0.5, 0.1, 80),
        (0.3, 30, 900),
        (3, 0.004, 80),
        (8, 0.05, 200),
        (20, 0.17, 400),
        (60, 1e-9, 250),
        (15, 1.5, 2000),
    ],
)
def test_every_order(mu, phi, support):
    expected = gram_schmidt(mu, phi, 6, support)[: support // 3]
    for order in (3, 4, 5, 6):
        found = functions(np.arange(len(expected)), mu, phi, order)
        assert_close(found, expected[:, : order - 1])


def test_the_poisson_limit_is_reached_smoothly():
    y = np.arange(25)
    assert_close(functions(y, 6.0, 0.0, 6), functions(y, 6.0, 1e-12, 6))
