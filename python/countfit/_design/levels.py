"""One analysis for each level of a column, such as each cell type."""

from __future__ import annotations

import functools
import inspect
import logging
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError, TooSmallError
from countfit._base.result import Result, Views, format_pvalue
from countfit._base.saved import LEVEL_RESULTS, SAMPLES
from countfit._base.stages import stage
from countfit._base.types import DesignLike
from countfit._data.size_factors import size_factors
from countfit._data.table import CountTable
from countfit.io import as_table

from .design import given_matrix
from .formula import variables_in
from .inputs import with_notice
from .study import seed_from
from .subjects import split_subject
from .variables import column_of, is_missing, missing_error, variable

if TYPE_CHECKING:
    from anndata import AnnData

log = logging.getLogger("countfit")

Analysis = TypeVar("Analysis", bound=Callable[..., Any])
Row = Callable[[Any], dict[str, object]]
"""What the overview says of one level's result."""

_READING = ("metadata", "layer", "samples_in", "round_counts")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ByLevel(Result):
    """What an analysis returns with ``by=``. ``found[level]`` is its result for one level.

    That is what the level's samples alone would give, with the same seed.
    """

    table: pd.DataFrame
    """A row for each ``level``: ``status``, ``n_samples``, the analysis's main figures, and the
    ``reason`` where the status is not ``ok``. It is then ``too_small``, or ``refused`` for another
    fault of that level's samples."""
    results: dict[str, Any]
    """Of each level with the status ``ok``."""

    def __getitem__(self, level: object) -> Any:
        if (name := ids.as_text([level])[0]) not in self.table.index:
            raise KeyError(f"No level {name!r}. The levels are {ids.listing(self.table.index)}.")
        if name not in self.results:
            raise KeyError(f"{name!r} was not analysed. {self.table.loc[name, 'reason']}")
        found = self.results[name]
        return (
            found.to_frame() if isinstance(found, Result) and hasattr(found, "to_frame") else found
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_anndata(self, adata: AnnData, key: str = "countfit") -> None:
        """As `Result.to_anndata`, with the key ``<key>_<level>`` for each level."""
        if not all(isinstance(found, Result) for found in self.results.values()):
            super().to_anndata(adata, key)  # it says why not
        for level, found in self.results.items():
            found.to_anndata(adata, f"{key}_{level.replace('/', '_')}")

    def _views(self) -> Views:
        """Each table has the rows of all levels."""
        views = {
            level: found._views()
            if isinstance(found, Result)
            else Views(tables={"results.tsv": found})
            for level, found in self.results.items()
        }
        names = dict.fromkeys(name for own in views.values() for name in own.tables)
        tables = {n: _stacked({k: v.tables.get(n) for k, v in views.items()}) for n in names}
        if (samples := _stacked({k: v.samples for k, v in views.items()})) is not None:
            tables[SAMPLES] = samples.rename_axis("sample")
        return Views(
            _stacked({level: own.features for level, own in views.items()}),
            tables={LEVEL_RESULTS: self.table, **tables},
            page="levels",
            report=True,
        )

    def shown(self) -> pd.DataFrame:
        """The overview as text, without the reasons."""

        def text(value: object, name: str) -> str:
            if isinstance(value, float) and "pvalue" in name:
                return format_pvalue(value)
            if isinstance(value, float) and ("fraction" in name or "power" in name):
                return f"{value:.0%}"
            return f"{value:.3g}" if isinstance(value, float) else str(value)

        cells = {
            name: ["" if pd.isna(value) else text(value, name) for value in column.astype(object)]
            for name, column in self.table.drop(columns="reason").dropna(axis=1, how="all").items()
        }
        return pd.DataFrame(cells, self.table.index)

    def summary(self) -> str:
        shown = self.shown().rename(index=lambda level: ids.shorten(level, 40))
        lines = [
            f"By {self.settings['by']}: {len(self):,} of {len(self.table):,} levels analysed",
            textwrap.indent(shown.to_string(index_names=False, line_width=98), "  "),
        ]
        reasons = self.table["reason"].dropna().items()
        lines += [textwrap.fill(f"{k}: {why}", 100, subsequent_indent="  ") for k, why in reasons]
        return "\n".join(lines)


def _stacked(frames: dict[str, pd.DataFrame | None]) -> pd.DataFrame | None:
    if not (known := {level: frame for level, frame in frames.items() if frame is not None}):
        return None
    filled = {level: frame for level, frame in known.items() if len(frame)} or known
    stacked = pd.concat(filled.values())
    levels = np.repeat(list(filled), [len(frame) for frame in filled.values()])
    stacked.insert(0, "level", levels, allow_duplicates=True)
    return stacked


def by_level(row: Row) -> Callable[[Analysis], Analysis]:
    """Gives an analysis of a table the option `by`."""

    def decorate(analyse: Analysis) -> Analysis:
        @functools.wraps(analyse)
        def wrapper(*arguments: Any, by: str | None = None, **options: Any) -> Any:
            if by is None:
                return analyse(*arguments, **options)
            given = inspect.signature(analyse).bind(*arguments, **options).arguments
            options = {name: options[name] for name in options if name not in ("data", "design")}
            return _each(analyse, row, given["data"], given.get("design"), by, options)

        return cast(Analysis, wrapper)

    return decorate


def _each(
    analyse: Callable[..., Any],
    row: Row,
    data: Any,
    design: DesignLike,
    by: str,
    options: dict[str, Any],
) -> ByLevel:
    reading = {name: options.pop(name) for name in _READING if name in options}
    table = as_table(data, **reading).select()
    if (sizes := options.get("size_factors")) is not None and not isinstance(sizes, str):
        table.size_factors = size_factors(table, options.pop("size_factors"))[0]
    if not (design is None or isinstance(design, str)):
        matrix, columns = given_matrix(design, table.sample_ids)
        design = pd.DataFrame(matrix, table.sample_ids, columns)
    table, levels = _levels(table, design, by, options)
    options["rng"], rows, results, errors = seed_from(options.get("rng")), {}, {}, []
    with stage(f"by {by}", 1, options.get("progress")):
        for code, level in enumerate(ids.as_text(levels.categories)):
            own = table.select(samples=levels.codes == code)
            log.info("%s: %s, with %s samples", by, level, f"{own.shape[1]:,}")
            sheet = {} if reading.get("metadata") is None else {"metadata": own.metadata}
            rows[level] = {"status": "ok", "n_samples": own.shape[1]}
            try:
                with stage(None, 1 / (len(levels.categories) - code)):
                    found = analyse(own, design, **sheet, **options)
                _require_tested(found)
            except InputError as error:
                errors.append(error)
                rows[level] |= {"status": _status(error), "reason": str(error)}
                continue
            results[level] = vars(found).get("result", found)  # that of a `ComparisonFrame`
            rows[level] |= row(results[level])
    # What is wrong with every level is wrong with the call.
    if not results:
        raise errors[0]
    formula = design if isinstance(design, str) else None
    settings = {"by": by, "design": formula, "seed": options["rng"], "notices": table.notices}
    return ByLevel(settings=settings, table=_overview(rows), results=results)


def _levels(
    table: CountTable, design: DesignLike, by: str, options: dict[str, Any]
) -> tuple[CountTable, pd.Categorical]:
    """The samples that have a level, and each one's."""
    if not isinstance(by, str):
        raise InputError(f"by must be the name of a column of the metadata, not {by!r}.")
    gaps = is_missing(column_of(table.metadata, by, "by (--by) is"))
    formula = table.design if design is None else design
    if isinstance(formula, str) and by in variables_in(
        split_subject(formula, options.get("subject"), table.metadata)[0], table.metadata
    ):
        raise InputError(
            f"{by!r} is the same within each of its levels. Take it out of the design, {formula!r}."
        )
    if gaps.any():
        if gaps.all() or not options.get("drop_missing"):
            way_out = f"leave those samples out with {ids.option('drop_missing', True)}"
            raise missing_error(table.metadata, by, f"Fill it in, or {way_out}.")
        notice = f"Left out {gaps.sum():,} of {len(gaps):,} samples with a missing value in {by!r}."
        table = with_notice(table.select(samples=~gaps), notice)
    levels = pd.Categorical(variable(table.metadata, by))
    way_out = "Choose a column of groups."
    limits.enforce(len(levels.categories), limits.MAX_LEVELS, f"levels of {by!r}", way_out)
    return table, levels


def _require_tested(found: object) -> None:
    features = found._views().features if isinstance(found, Result) else None
    if features is not None and "status" in features and all(features["status"] == "too_few_reads"):
        raise TooSmallError("No feature has enough reads. Lower min_total.")


def _status(error: BaseException | None) -> str:
    """A message may have been reworded on its way up."""
    while error is not None and not isinstance(error, TooSmallError):
        error = error.__context__
    return "refused" if error is None else "too_small"


def _overview(rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), object, name="level"))
    counted = [name for name in table if name.startswith("n_")]
    reasons = [own.get("reason") for own in rows.values()]
    table = table.drop(columns="reason", errors="ignore").astype(dict.fromkeys(counted, "Int64"))
    return table.assign(reason=pd.Series(reasons, table.index, object))
