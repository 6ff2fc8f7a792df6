"""The real comparison: each test's hits, and what doubts about samples would cost."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._design.comparison import comparison_of
from countfit._design.design import build_design
from countfit._design.study import Study
from countfit._differential.analysis import as_result
from countfit._differential.custom import Custom
from countfit._differential.registry import DEFAULT, Tool
from countfit._differential.result import DifferentialTest

from .plan import Plan
from .tools import recommend

# Up to this many flagged samples are also left out one at a time.
_MOST_ALONE = 3


class Found(NamedTuple):
    """The fields of a `CheckReport` with these names."""

    tools: pd.DataFrame | None = None
    recommended: str | None = None
    hits: DifferentialTest | None = None
    what_if: pd.DataFrame | None = None


def find_hits(
    study: Study,
    plan: Plan,
    tools: dict[str, Tool],
    table: pd.DataFrame | None,
    samples: pd.DataFrame,
) -> Found:
    """Chooses a test by the `table` of their trials, and only then runs the real comparison."""
    if table is None:
        return Found()
    comparison, outcomes = plan.comparison, {}
    # A user's function tests one column, and so cannot give the hits of a term with several.
    whole = comparison is not None and comparison.hypothesis.n_tested > 1
    able = [name for name, tool in tools.items() if not (whole and isinstance(tool.run, Custom))]
    recommended = recommend(table.loc[able])
    for name in able if comparison else ():
        assert comparison is not None
        with suppress(*[InputError] * (name not in (recommended, DEFAULT))):
            outcomes[name] = tools[name].run(comparison.study, comparison.hypothesis)
    table = table.assign(
        n_hits=pd.Series({name: o.hits.sum() for name, o in outcomes.items()}, dtype="Int64")
    )
    confirmed = pd.Series(dtype="Int64")
    if comparison is None:
        return Found(table.assign(n_confirmed=confirmed), recommended)
    hits, variables = None, comparison.hypothesis.variables
    if recommended:
        chosen = outcomes[recommended]
        hits = as_result(study, comparison, recommended, tools[recommended], chosen)
        confirmed = pd.Series(
            {name: np.sum(o.hits & chosen.hits) for name, o in outcomes.items()}, dtype="Int64"
        )
    # Samples that are wrong can be the very reason that no test holds.
    rerun = _Rerun(
        study, plan, tools[recommended or DEFAULT], outcomes[recommended or DEFAULT].hits
    )
    what_if = rerun.what_if(samples, variables[0] if len(variables) == 1 else None)
    return Found(table.assign(n_confirmed=confirmed), recommended, hits, what_if)


@dataclass(frozen=True)
class _Rerun:
    """One test, on studies that differ from the real one in their samples."""

    study: Study
    plan: Plan
    tool: Tool
    hits: np.ndarray

    def what_if(self, samples: pd.DataFrame, variable: str | None) -> pd.DataFrame:
        """`CheckReport.what_if`. `variable` is the column that holds the samples' groups."""
        flagged, rows = samples.index[samples["flagged"]], {}
        left_out = [flagged] * (len(flagged) > 0)
        left_out += [[name] for name in flagged if 1 < len(flagged) <= _MOST_ALONE]
        for names in left_out:
            with suppress(InputError):  # no replicates would be left
                kept = ~samples.index.isin(names)
                rows[f"without {ids.listing(names, 4)}"] = self._count(
                    self.study.select(samples=kept)
                )
        if variable and self.study.design.formula and samples["looks_like"].notna().any():
            with suppress(InputError):
                rows["with the labels that they look like"] = self._count(
                    self._relabelled(samples, variable)
                )
        return pd.DataFrame(
            list(rows.values()), pd.Index(rows, object, name="change"), ["n_hits", "n_kept"]
        )

    def _count(self, study: Study) -> tuple[int, int]:
        comparison = comparison_of(study, self.plan.term, self.plan.contrast)
        hits = self.tool.run(comparison.study, comparison.hypothesis).hits
        return int(hits.sum()), int(np.sum(hits & self.hits))

    def _relabelled(self, samples: pd.DataFrame, variable: str) -> Study:
        table, moved = self.study.table.select(), samples["looks_like"].dropna()
        example = samples.index.to_series().groupby(samples["group"]).first()
        table.metadata = table.metadata.copy()
        position = ids.as_text(table.metadata.columns).get_loc(variable)
        rows = samples.index.get_indexer
        table.metadata.iloc[rows(moved.index), position] = table.metadata.iloc[
            rows(example[moved]), position
        ].to_numpy()
        return self.study.replace(
            table=table, design=build_design(self.study.design.formula, table.metadata)
        )
