"""What a check compares, and among which independent units."""

from __future__ import annotations

from dataclasses import dataclass

from countfit._base.errors import InputError
from countfit._design.comparison import Comparison, comparison_of, units_of
from countfit._design.hypothesis import has_term
from countfit._design.replicates import COLUMN
from countfit._design.study import Study
from countfit._design.terms import ContrastLike, target_of
from countfit._differential.registry import Tool

from .splits import splits_like
from .trials import STAGES, Trials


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
            splits = splits_like(self.units, real, n_shuffles or STAGES[-1])
        except InputError as error:
            return None, str(error)
        return Trials(splits, tools).run(n_shuffles), ""
