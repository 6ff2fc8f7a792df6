"""A user's own pipeline as a differential test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from countfit._base.errors import InputError
from countfit._data.values import dense
from countfit._design.hypothesis import Hypothesis
from countfit._design.study import Study

from .outcome import Outcome

Pipeline = Callable[[pd.DataFrame, pd.DataFrame, Any], ArrayLike]
"""From counts, a design matrix and size factors to a p-value for the design's last column.
The size factors are a Series, or a DataFrame like the counts if they were given so."""


@dataclass(frozen=True)
class Custom:
    """Hands the features with enough reads to a `Pipeline`, as labelled frames."""

    pipeline: Pipeline
    label: str

    def __call__(self, study: Study, hypothesis: Hypothesis) -> Outcome:
        if hypothesis.n_tested > 1:
            raise InputError(
                f"The test {self.label!r} tests one column of the design, but {hypothesis.term!r} "
                f"has {hypothesis.n_tested}. Name two of its levels as the contrast."
            )
        if not len(rows := study.testable):
            return Outcome.of_testable(study, {}, pvalue=np.empty(0))
        table, sizes = study.table, study.size_factors
        counts = pd.DataFrame(dense(table.counts[rows]), table.feature_ids[rows], table.sample_ids)
        design = pd.DataFrame(
            hypothesis.matrix, table.sample_ids, _names(study, hypothesis), copy=True
        )
        # DESeq2 goes astray on size factors far from 1.
        centred = pd.Series(sizes / np.exp(np.log(sizes).mean()), table.sample_ids)
        if study.factors is not None:
            centred = pd.DataFrame(study.factors[rows], counts.index, counts.columns) * centred
        answer = self.pipeline(counts, design, centred)
        if isinstance(answer, pd.Series) and len(answer) and answer.index.isin(counts.index).all():
            answer = answer.reindex(counts.index)
        try:
            pvalues = np.asarray(answer, dtype=float)
        except (TypeError, ValueError):
            pvalues = np.empty(0)
        if pvalues.shape != (len(rows),) or np.any((pvalues < 0) | (pvalues > 1)):
            raise InputError(
                f"The test {self.label!r} must return one p-value, from 0 to 1 or NaN, "
                f"for each of the {len(rows):,} features that it is given."
            )
        return Outcome.of_testable(study, {}, pvalue=pvalues)


def _names(study: Study, hypothesis: Hypothesis) -> list[str]:
    """The design's own names for the columns that it has too, and the term's for the last."""
    design = study.design
    known = {
        column.tobytes(): name for name, column in zip(design.columns, design.matrix.T, strict=True)
    }
    names = [known.get(column.tobytes(), f"x{j}") for j, column in enumerate(hypothesis.null.T)]
    last = hypothesis.term
    while last in names:
        last += "_"
    return [*names, last]
