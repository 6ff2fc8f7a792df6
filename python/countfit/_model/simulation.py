"""Count tables with a known truth: exactly NB, or with the departures worth studying."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from countfit import limits
from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._base.types import Counts, DesignLike, Seed
from countfit._data.table import CountTable
from countfit._design.design import build_design
from countfit._design.layout import Layout
from countfit._design.study import COUNTS_PER_PIECE, seed_from, whole_number

from .genewise import draw, stack_rows

# The default strength of each departure, and what it means.
DEPARTURES = {
    "outliers": 10.0,  # 5% of the samples, and at least one, have a mean this many times too high
    "zeros": 0.2,  # the probability that a count is replaced by 0
    "two_modes": 8.0,  # the ratio of the two equally likely means
    "poisson_lognormal": 1.0,  # the variance of the log-normal mixing, in units of the dispersion
}
OUTLIER_SHARE = 0.05
# The largest gene catalogues have about ten million entries.
MOST_FEATURES = 10_000_000
# The counts that a simulated table may hold (4 GiB), and that a sparse one may draw.
MOST_STORED, MOST_DRAWN = 2**29, 2**35

Spread: TypeAlias = "float | tuple[float, float] | ArrayLike"
"""A number, one for each feature or sample, or a range to draw from."""


def simulate(
    n_features: int = 2000,
    n_samples: int | None = None,
    *,
    design: DesignLike = None,
    metadata: pd.DataFrame | None = None,
    mean: Spread = (1, 10_000),
    dispersion: Spread | Callable[[np.ndarray], np.ndarray] = (0.02, 2),
    dispersion_sd: float = 0,
    effect_sd: float = 0.5,
    size_factors: Spread = (0.5, 2),
    departure: str | None = None,
    fraction: float = 1,
    strength: float | None = None,
    sparse: bool = False,
    rng: Seed = None,
) -> CountTable:
    """Simulates a table. By default it is exactly NB, with 20 samples in two conditions.

    Parameters
    ----------
    n_features, n_samples
        The table's shape: up to ten million features, and 2^29 counts that have to be stored.
    design, metadata
        As for the tests. Without them there is one column, ``condition``, with two levels.
    mean, dispersion, size_factors
        Each is a number, an array (by feature, or for `size_factors` by sample), or a tuple
        ``(low, high)`` to draw from evenly on the log scale. `dispersion` may also be a function
        of the means: a trend.
    dispersion_sd
        Normal noise in the logarithm of the dispersion.
    effect_sd
        Each column of the design, scaled to a range of 1, changes the log mean by a normal effect
        with this standard deviation.
    departure
        ``outliers``, ``zeros``, ``two_modes`` or ``poisson_lognormal``.
    fraction
        The share of the features that depart, chosen at random.
    strength
        How many times too high the mean of 5% of the samples is (``outliers``, default 10), the
        chance that a count is replaced by 0 (``zeros``, 0.2), the ratio of two equally likely means
        (``two_modes``, 8), or the mixing variance in dispersions (``poisson_lognormal``, 1).
    sparse
        Return the same counts as a sparse matrix.
    rng
        A seed or a NumPy Generator.

    Returns
    -------
    CountTable
        The truth comes with it: ``annotations`` has ``true_mean``, ``true_dispersion`` and
        ``departure``, and ``metadata`` has ``size_factor``.

    Examples
    --------
    >>> import countfit as cf
    >>> table = cf.simulate(100, 6, departure="zeros", fraction=0.25, rng=0)
    >>> table.shape
    (100, 6)
    >>> table.annotations["departure"].value_counts().to_dict()
    {'none': 75, 'zeros': 25}
    """
    m = whole_number("n_features", n_features, 1, MOST_FEATURES)
    n = _n_samples(n_samples, design, metadata)
    if sparse:
        limits.enforce(m * n, MOST_DRAWN, "counts to simulate", "Ask for a smaller table.")
    else:
        limits.enforce(m * n, MOST_STORED, "counts to simulate", "Ask for a sparse table.")
    generator = np.random.default_rng(seed_from(rng))
    sizes = _values("size_factors", size_factors, n, generator)
    means = _values("mean", mean, m, generator)
    nonzero = n * np.minimum(means * sizes.mean(), 1).sum()
    limits.enforce(int(nonzero), MOST_STORED, "counts above 0", "Ask for a smaller table.")
    metadata, effects = _samples(n, design, metadata)
    trend = dispersion(means) if callable(dispersion) else dispersion
    phi = _values("dispersion", trend, m, generator)
    phi = phi * np.exp(generator.normal(0, _number("dispersion_sd", dispersion_sd), m))
    coef = generator.normal(0, _number("effect_sd", effect_sd), (m, effects.shape[1]))
    departs = np.zeros(m, dtype=bool)
    if departure is not None:
        departs[generator.permutation(m)[: round(m * _number("fraction", fraction, 1))]] = True

    pieces = []
    for rows in np.array_split(np.arange(m), -(-m * n // (COUNTS_PER_PIECE // 4))):
        mu = means[rows, None] * np.exp(coef[rows] @ effects.T) * sizes
        own, chosen = phi[rows], departs[rows]
        if departure is not None:
            mu[chosen], own[chosen] = depart(
                mu[chosen], own[chosen], departure, strength, generator
            )
        pieces.append(draw_at(mu, own, generator, sparse=sparse))
    kinds = np.where(departs, departure or "none", "none")
    truth = {"true_mean": means, "true_dispersion": phi, "departure": kinds}
    features = pd.Index([f"feature{i + 1}" for i in range(m)])
    return CountTable(
        stack_rows(pieces),
        features,
        metadata.index,
        metadata.assign(size_factor=sizes),
        annotations=pd.DataFrame(truth, index=features),
    )


def depart(
    mu: np.ndarray,
    phi: np.ndarray,
    departure: str,
    strength: float | None,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Means (features × samples) and dispersions at which NB draws show the departure."""
    if departure not in DEPARTURES:
        raise InputError(f"Unknown departure {departure!r}. Use one of {', '.join(DEPARTURES)}.")
    strength = DEPARTURES[departure] if strength is None else strength
    strength = _number("strength", strength, 1 if departure == "zeros" else np.inf)
    if departure == "poisson_lognormal":
        variance = np.log1p(strength * phi)[:, None]
        return mu * generator.lognormal(-variance / 2, np.sqrt(variance), mu.shape), 0 * phi
    chance = generator.random(mu.shape)
    if departure == "outliers":
        count = max(1, round(OUTLIER_SHARE * mu.shape[1]))
        factor = np.where(chance <= np.sort(chance)[:, count - 1, None], strength, 1)
    elif departure == "zeros":
        factor = chance >= strength
    else:
        factor = np.where(chance < 0.5, strength, 1) * 2 / (1 + strength)
    return mu * factor, phi


def draw_at(
    mu: np.ndarray, phi: np.ndarray, generator: np.random.Generator, *, sparse: bool = False
) -> Counts:
    """NB counts with a mean for each count and a dispersion for each feature."""
    if not np.all(mu * (1 + phi[:, None]) < limits.MAX_COUNT / 100):
        raise InputError(f"These means and dispersions give counts near {limits.MAX_COUNT:.0e}.")
    n = mu.shape[1]
    layout = Layout(np.ones((n, 1)), np.arange(n, dtype=np.int64), np.ones(n))
    return draw(mu, phi, layout, seed_from(generator), Work(), sparse=sparse)


def _n_samples(n_samples: int | None, design: DesignLike, metadata: pd.DataFrame | None) -> int:
    if metadata is not None:
        if n_samples not in (None, len(metadata)):
            raise InputError(
                f"n_samples is {n_samples}, but the metadata has {len(metadata)} rows."
            )
        return len(metadata)
    if n_samples is None:
        n_samples = (np.shape(design) or [20])[0]  # type: ignore[arg-type]
    return whole_number("n_samples", n_samples, 3, limits.MAX_SAMPLES)


def _samples(
    n: int, design: DesignLike, metadata: pd.DataFrame | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The metadata, and the design's varying columns, centred and scaled to a range of 1."""
    if metadata is None:
        condition = np.where(np.arange(n) < n / 2, "A", "B")
        metadata = pd.DataFrame({"condition": condition}, [f"sample{j + 1}" for j in range(n)])
    if design is None and "condition" in metadata:
        matrix = pd.get_dummies(metadata["condition"], drop_first=True).to_numpy(float)
    else:
        matrix = build_design(design, metadata).matrix
    varying = matrix[:, np.ptp(matrix, axis=0) > 0]
    return metadata, (varying - varying.mean(axis=0)) / np.ptp(varying, axis=0)


def _values(name: str, given: Spread, count: int, generator: np.random.Generator) -> np.ndarray:
    is_range = isinstance(given, tuple) and len(given) == 2
    try:
        values = np.broadcast_to(np.asarray(given, dtype=float), 2 if is_range else count)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, {count:,} numbers or (low, high).") from None
    if not np.all(np.isfinite(values) & (values > 0 if is_range else values >= 0)):
        raise InputError(f"{name} must be finite and {'positive' if is_range else 'not negative'}.")
    if not is_range:
        return values.copy()
    low, high = np.log(np.sort(values))
    return np.exp(generator.uniform(low, high, count))


def _number(name: str, value: float, most: float = np.inf) -> float:
    if not (isinstance(value, int | float | np.number) and 0 <= value <= most and value < np.inf):
        raise InputError(f"{name} must be a number from 0 to {most:g}, not {value!r}.")
    return float(value)
