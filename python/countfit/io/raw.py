"""What every reader returns, and the last steps from there: orientation and the join."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.table import CountTable, joined

from .options import Options
from .sheets import Sheet


@dataclass
class Raw:
    """A matrix, not yet checked, with features in rows."""

    matrix: Any
    features: pd.DataFrame
    """The annotations, indexed by feature id."""
    samples: pd.DataFrame
    """The metadata that came with the counts, indexed by sample id. A RangeIndex means no ids."""
    notices: list[str] = field(default_factory=list)
    estimated: bool = False
    """Whether a tool that estimates counts wrote these, so that they may be rounded."""
    design: Any = None
    size_factors: np.ndarray | None = None

    def transposed(self) -> "Raw":
        return replace(self, matrix=self.matrix.T, features=self.samples, samples=self.features)

    def with_samples(self, keep: np.ndarray) -> "Raw":
        matrix = self.matrix.tocsr() if hasattr(self.matrix, "tocsr") else self.matrix
        factors = None if self.size_factors is None else self.size_factors[keep]
        return replace(
            self, matrix=matrix[:, keep], samples=self.samples[keep], size_factors=factors
        )


def labelled(labels: Any) -> pd.DataFrame:
    """An axis of a Raw that has nothing but ids."""
    return pd.DataFrame(index=ids.as_text(labels))


def side_by_ids(rows: pd.Index, columns: pd.Index, sheet: Sheet | None) -> str | None:
    """Whether the metadata's ids are the "rows" or the "columns"; None if they are neither."""
    if sheet is None:
        return None
    axes = [ids.as_text([] if ids.is_default(a) else a) for a in (rows, columns)]
    in_rows, in_columns = (sheet.agreement(axis) for axis in axes)
    if max(in_rows, in_columns) < 0.5:
        near = [sheet.agreement(axis, near=True) for axis in axes]
        in_rows, in_columns = max(in_rows, near[0]), max(in_columns, near[1])
    if in_rows == in_columns > 0:
        raise InputError(
            "The metadata's ids match both the rows and the columns. Say which are the samples: "
            f'{ids.option("samples_in", "rows")} or "columns".'
        )
    return None if in_rows == in_columns else "rows" if in_rows > in_columns else "columns"


def oriented(raw: Raw, stored: str, sheet: Sheet | None, options: Options) -> Raw:
    """Turn a matrix whose format has samples in ``stored``, if the option or the ids differ."""
    if options.samples_in:
        return raw if options.samples_in == stored else raw.transposed()
    if side_by_ids(raw.features.index, raw.samples.index, sheet) != "rows":
        return raw
    raw.notices.append("Swapped features and samples, as the metadata's ids name the features.")
    return raw.transposed()


def finish(raw: Raw, sheet: Sheet | None, options: Options) -> CountTable:
    """Join the metadata and check the counts."""
    if sheet is not None:
        raw = _with_metadata(raw, sheet, options)
    return CountTable(
        raw.matrix,
        raw.features.index,
        raw.samples.index,
        raw.samples,
        annotations=raw.features,
        notices=raw.notices,
        round_counts=options.round_counts or raw.estimated,
        design=raw.design,
        size_factors=raw.size_factors,
    )


def _with_metadata(raw: Raw, sheet: Sheet, options: Options) -> Raw:
    if not ids.is_default(raw.samples.index):
        samples = ids.checked(raw.samples.index, "sample")
        key = sheet.key(samples)
    elif len(sheet.frame) == len(raw.samples):  # samples without ids take the metadata's, in order
        key = sheet.keys[0]
        samples = ids.checked(key.labels, "sample")
    else:
        raise InputError(
            f"The counts have {len(raw.samples):,} samples, but the metadata has "
            f"{len(sheet.frame):,} rows. Arrays have features in rows unless you say "
            f"{ids.option('samples_in', 'rows')}."
        )
    if key.position != sheet.keys[0].position and key.name:
        raw.notices.append(f"Joined the metadata by its column {key.name!r}.")
    if options.match_near_ids:
        samples = _respelled(samples, key.labels, raw.notices)
    keep = samples.isin(key.labels)
    if options.drop_unmatched and keep.any() and not keep.all():
        raw.notices.append(f"Left out samples without metadata: {ids.listing(samples[~keep])}.")
        raw, samples = raw.with_samples(keep), samples[keep]
    advice = _advice(samples, key.labels)
    if sheet.frame.columns.isin(samples[~samples.isin(key.labels)]).any():
        advice = " Its header holds sample ids: it needs a header, then one row per sample."
    given = sheet.typed(joined(sheet.indexed(key), samples, raw.notices, advice))
    own = raw.samples.drop(columns=given.columns, errors="ignore").set_axis(samples)
    return replace(
        raw, samples=pd.concat([given, own], axis=1), notices=raw.notices + sheet.notices
    )


def _near_pairs(samples: pd.Index, known: pd.Index) -> dict[str, str]:
    absent = samples[~samples.isin(known)]
    return ids.respellings(absent, known[~known.isin(samples)]) if len(absent) else {}


def _respelled(samples: pd.Index, known: pd.Index, notices: list[str]) -> pd.Index:
    if pairs := _near_pairs(samples, known):
        shown = ids.listing((f"{old} -> {new}" for old, new in pairs.items()), 3)
        notices.append(f"Renamed samples to their ids in the metadata: {shown}.")
    return ids.as_text(pairs.get(sample, sample) for sample in samples)


def _advice(samples: pd.Index, known: pd.Index) -> str:
    advice = ""
    if _near_pairs(samples, known):
        advice += f" To accept such spellings, say {ids.option('match_near_ids', True)}."
    if samples.isin(known).any():
        advice += (
            f" To leave these out, say {ids.option('drop_unmatched', True)}; "
            f"for one that is no sample, {ids.option('annotation_columns', 'NAME')}."
        )
    return advice
