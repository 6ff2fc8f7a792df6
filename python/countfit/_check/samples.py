"""Are the samples what they are said to be? Swaps, bad libraries and repeats."""

from __future__ import annotations

from contextlib import suppress
from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.types import DesignLike
from countfit._calibration.table_test import TableTest
from countfit._design.hypothesis import Hypothesis, hypothesis_of
from countfit._design.levels import by_level
from countfit._design.profiles import log_profiles
from countfit._design.replicates import find_replicates
from countfit._design.study import Options, Study, prepare
from countfit.io import TableLike

from .extremes import rate_samples
from .misfit import fractions_under
from .swaps import looks_like

_MOST_FEATURES, _LEAST_FEATURES, _COUNTS = 2000, 300, 2_000_000


@by_level(lambda found: {"n_flagged": int(found["flagged"].sum())})
def sample_fit(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    term: str | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Which samples do not belong: swapped labels, bad libraries, and repeats of one library.

    Parameters
    ----------
    data, design, term
        As in `check`. The groups are the levels of the term.
    **options
        See `Options`.

    Returns
    -------
    pandas.DataFrame
        A row for each sample. ``looks_like`` is the group that it resembles, where that is not its
        own ``group``. ``replicate_of`` is an earlier sample that it repeats but for counting noise.
        ``PC1`` and ``PC2`` are its principal components.

        ``extreme_share`` is the share of features whose randomised quantile residual falls in the
        outer 1% (``low_share`` plus ``high_share``). ``expected_share`` is the same in simulated NB
        tables, and ``pvalue`` compares the two as if features were independent.

        A sample is ``flagged`` if it looks like another group, or if its extreme counts stand out
        both from that and from the other samples. ``attrs`` then has the smooth test's
        ``fraction_misfit`` and its ``fraction_misfit_without_flagged``.

    Examples
    --------
    >>> data = cf.simulate(500, 8, mean=(50, 500), dispersion=0.02, effect_sd=1, rng=0)
    >>> swapped = data.metadata.assign(condition=list("BAAABBBA"))
    >>> samples = cf.sample_fit(data.to_frame(), "~ condition", metadata=swapped, n_resamples=9)
    >>> samples["looks_like"].dropna().to_dict()
    {'sample1': 'A', 'sample8': 'B'}
    """
    return examine_samples(prepare(data, design, options), term)


def examine_samples(
    study: Study, term: str | None, smooth: TableTest | None = None
) -> pd.DataFrame:
    """What `sample_fit` returns. `smooth` is the study's test, if it has been run."""
    frame, names = rate_samples(study), study.table.sample_ids
    used = np.flatnonzero(study.size_factors)
    logs = log_profiles(
        study, used, int(np.clip(_COUNTS // len(used), _LEAST_FEATURES, _MOST_FEATURES))
    )
    own = pd.DataFrame({"group": None, "looks_like": None}, names[used])
    hypothesis = _hypothesis(study.select(samples=used), term)
    if hypothesis is not None and hypothesis.groups is not None:
        levels = np.array([*hypothesis.groups.categories, None], dtype=object)
        own["group"], own["looks_like"] = (
            levels[hypothesis.groups.codes],
            levels[looks_like(logs, hypothesis)],
        )
    replicates = find_replicates(study)
    first = replicates.labels(names)
    own[["PC1", "PC2"]], explained = _components(logs)
    frame[list(own)] = own
    frame.insert(frame.columns.get_loc("PC1"), "replicate_of", first.where(first != names, None))
    frame["flagged"] |= frame["looks_like"].notna()
    frame.attrs.update(explained=explained, all_poisson=replicates.all_poisson)
    if (flagged := frame["flagged"].to_numpy()).any():
        before, after = np.nan, np.nan
        with suppress(InputError):  # no replicates would be left
            before, after = fractions_under(study, study.select(samples=~flagged), smooth)
        frame.attrs.update(fraction_misfit=before, fraction_misfit_without_flagged=after)
    return frame


def _hypothesis(study: Study, term: str | None) -> Hypothesis | None:
    """None where there is no term, or no plain default."""
    try:
        return hypothesis_of(study, term)
    except InputError:
        if term is not None:
            raise
        return None


def _components(logs: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """The first two principal components, and the share of the variance in each."""
    tall = logs.shape[0] > logs.shape[1]
    variances, axes = np.linalg.eigh(logs.T @ logs if tall else logs @ logs.T)
    variances, axes = np.maximum(variances[::-1], 0), axes[:, :-3:-1]
    found, explained = np.zeros((len(logs), 2)), np.zeros(2)
    found[:, : axes.shape[1]] = logs @ axes if tall else axes * np.sqrt(variances[:2])
    explained[: axes.shape[1]] = variances[:2] / max(variances.sum(), 1e-12)
    # An eigenvector's sign is arbitrary.
    return found * np.where(found[0] > 0, -1, 1), explained.tolist()
