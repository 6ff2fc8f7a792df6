"""What a check compares, and among which independent units."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._design.columns import independent
from countfit._design.comparison import Comparison, comparison_of, units_of
from countfit._design.hypothesis import Hypothesis, has_term
from countfit._design.replicates import COLUMN
from countfit._design.study import Study
from countfit._design.terms import ContrastLike, target_of
from countfit._differential.registry import Tool

from .splits import splits_like
from .trials import STAGES, Trials

# The tools are tried on at most this many units, at which their large-sample laws have set in.
MOST_UNITS = 4000


@dataclass(frozen=True)
class Plan:
    units: Study
    comparison: Comparison | None = None
    term: str | None = None
    contrast: ContrastLike = None
    obstacle: str = ""
    """Why these samples allow no comparison, though the design has one."""

    @classmethod
    def of(cls, study: Study, term: str | None, contrast: ContrastLike) -> Plan:
        """A term or a contrast that does not exist is an error. One that the samples do not allow
        is a finding, beside which the rest of the check still has its worth."""
        target = None
        if term is not None or contrast is not None or has_term(study):
            target = target_of(study.design, term, contrast)
        try:
            if target is None:
                return cls(units_of(study))
            comparison = comparison_of(study, term, contrast)
        except InputError as error:
            return cls(study, obstacle=str(error))
        return cls(
            comparison.study,
            comparison,
            term or (target.name if target.variables else None),
            contrast,
        )

    @property
    def subject(self) -> str | None:
        return self.units.subject or None

    def fitted(self, study: Study) -> Study:
        """The study whose fit is tested: the tools' own, unless that sums real samples away."""
        summed = len(self.units.size_factors) < len(study.size_factors)
        return self.units if self.subject == COLUMN or (self.subject and not summed) else study

    def trials(self, tools: dict[str, Tool], n_shuffles: int | None) -> tuple[Trials | None, str]:
        """The trials of the tools, or why there are none."""
        if self.obstacle or not len(self.units.testable):
            return None, self.obstacle or "No feature has enough reads."
        real = self.comparison.hypothesis if self.comparison else None
        try:
            splits = splits_like(*_not_too_many(self.units, real), n_shuffles or STAGES[-1])
        except InputError as error:
            return None, str(error)
        return Trials(splits, tools).run(n_shuffles), ""


def _not_too_many(study: Study, real: Hypothesis | None) -> tuple[Study, Hypothesis | None]:
    """Random units of the large groups, and all of the small ones, if the design bears that."""
    if (n := len(study.size_factors)) <= MOST_UNITS:
        return study, real
    order = np.random.default_rng(study.seed_for("trial units")).permutation(n)
    groups = np.zeros(n) if real is None or real.groups is None else real.groups.codes
    turns = pd.Series(order).groupby(groups[order]).cumcount().to_numpy()
    rows = np.sort(order[np.argsort(turns, kind="stable")[:MOST_UNITS]])
    if not independent((study.design if real is None else real).matrix[rows]).all():
        return study, real
    if not len((some := study.select(samples=rows)).testable):
        return study, real
    if real is None:
        return some, None
    by_sample = {name: getattr(real, name) for name in ("matrix", "groups", "blocks", "subjects")}
    return some, replace(real, **{k: v[rows] for k, v in by_sample.items() if v is not None})
