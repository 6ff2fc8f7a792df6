"""Which features differ: one test of one comparison, as a table to hand on."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.types import DesignLike
from countfit._data.values import dense
from countfit._design.columns import indicators
from countfit._design.comparison import Comparison, comparison_of
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._design.terms import ContrastLike
from countfit.io import TableLike

from .custom import Custom
from .influence import decisive_samples
from .outcome import COLUMNS, Outcome
from .registry import TestLike, Tool, tool_of
from .result import DifferentialTest

# The counts that a result keeps for its plots: those of this many features, as far as they fit.
_MOST_KEPT, _LEAST_KEPT, _COUNTS_KEPT = 500, 10, 50_000
_MOST_GROUPS = 50
# A shared change below this many log₂ units is within the noise of any size factors.
_NOTABLE_SHIFT = 0.1


@by_level(lambda found: {"n_tested": found.n_tested, "n_hits": len(found.hits)})
def differential_test(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    term: str | None = None,
    contrast: ContrastLike = None,
    test: TestLike = "robust",
    **options: Unpack[Options],
) -> DifferentialTest:
    """Finds the features that differ with a term of the design.

    Like every test of this kind, it takes most features not to change, unless `size_factors` are
    given as numbers.

    Parameters
    ----------
    data, design
        As in `check`.
    term
        A term of the design, which may be an interaction. The default is the last variable.
    contrast
        Two levels of the term, as (numerator, denominator). Without it, two levels are compared
        against the reference, and more are tested as a whole.
    test
        ``robust``, countfit's own; ``deseq2``, ``edger`` or ``voom``, the pipelines of those
        tools; ``rank``; ``edger_lrt`` or ``wald``, from the papers' studies; or a function, as in
        `mock_comparison`.
    **options
        See `Options`. `subject` names the column of independent units.

    Returns
    -------
    DifferentialTest

    References
    ----------
    Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression
    in microarray experiments. Statistical Applications in Genetics and Molecular Biology 3: 3.

    Examples
    --------
    >>> data = cf.simulate(300, 12, mean=(20, 2000), dispersion=0.05, rng=0)
    >>> result = cf.differential_test(data, "~ condition", contrast=("B", "A"))
    >>> result.comparison
    'Compared condition: B against A; a positive effect means higher in B.'
    >>> list(result.hits.columns[:5])
    ['status', 'mean', 'log2_fold_change', 'lower', 'upper']
    """
    name, tool = tool_of(test)
    study = prepare(data, design, options)
    comparison = comparison_of(study, term, contrast)
    return as_result(
        study, comparison, name, tool, tool.run(comparison.study, comparison.hypothesis)
    )


def as_result(
    original: Study, comparison: Comparison, name: str, tool: Tool, outcome: Outcome
) -> DifferentialTest:
    """The `outcome` of the test `name`, with all that a reader needs beside it."""
    study, hypothesis, table = comparison.study, comparison.hypothesis, comparison.study.table
    sizes = study.size_factors if outcome.size_factors is None else outcome.size_factors
    own = {column: outcome.columns[column] for column in (*COLUMNS, *outcome.columns)}
    hits, rests_on = np.flatnonzero(outcome.hits), np.full(len(outcome.status), -1)
    if len(hits):
        rests_on[hits] = decisive_samples(
            study.replace(size_factors=sizes),
            hypothesis,
            hits,
            by_means=tool.assumes_nb or isinstance(tool.run, Custom),
        )
    features = study.feature_frame().assign(
        status=outcome.status,
        **own,
        **_by_group(study, hypothesis.groups, sizes),
        rests_on=_named(table.sample_ids, rests_on),
    )
    kept = np.clip(_COUNTS_KEPT // len(sizes), _LEAST_KEPT, _MOST_KEPT)
    strongest = np.lexsort([own["pvalue"], ~outcome.hits])[: min(kept, np.sum(own["pvalue"] >= 0))]
    samples = {
        "group": pd.Categorical([None] * len(sizes))
        if hypothesis.groups is None
        else hypothesis.groups,
        "value": hypothesis.matrix[:, -1],
        "library_size": table.counts.sum(axis=0),
        "size_factor": sizes / sizes.mean(),
    }
    settings = study.settings(test=name, term=hypothesis.term, contrast=hypothesis.contrast)
    settings["notices"] += _shift_notice(outcome)
    return DifferentialTest(
        settings={k: v for k, v in settings.items() if k not in ("n_resamples", "calibrate")},
        features=study.annotated(features),
        test=name,
        term=hypothesis.term,
        contrast=hypothesis.contrast,
        comparison=hypothesis.describe(),
        samples=pd.DataFrame(samples, table.sample_ids),
        units=pd.Series(
            _named(table.sample_ids, comparison.units), original.table.sample_ids, object
        ),
        counts=pd.DataFrame(
            dense(table.counts[strongest]), table.feature_ids[strongest], table.sample_ids
        ),
        details=outcome.details,
    )


def _named(names: pd.Index, positions: np.ndarray) -> np.ndarray:
    return np.array([*names, None], dtype=object)[positions]


def _by_group(
    study: Study, groups: pd.Categorical | None, sizes: np.ndarray
) -> dict[str, np.ndarray]:
    """Each group's mean at the average depth, and the share of its samples with reads."""
    if groups is None or len(groups.categories) > _MOST_GROUPS:
        return {}
    groups = groups.remove_unused_categories()
    inside, counts = indicators(groups.codes), study.table.counts
    depths = (sizes if study.factors is None else study.factors * sizes) @ inside
    parts = {
        "mean": (counts @ inside) * (sizes.mean() / depths),
        "prevalence": ((counts != 0) @ inside) / inside.sum(axis=0),
    }
    return {
        f"{part}_{level}": values[:, j]
        for part, values in parts.items()
        for j, level in enumerate(groups.categories)
    }


def _shift_notice(outcome: Outcome) -> list[str]:
    shift = np.atleast_1d(np.asarray(outcome.details.get("log2_shift", 0)))
    if abs(largest := shift[np.abs(shift).argmax()]) < _NOTABLE_SHIFT:
        return []
    return [
        f"Beyond the size factors, the typical feature changed by {largest:+.2f} log2 units. Most "
        "features are taken not to change, so that was put down to depth or to a few abundant ones."
    ]
