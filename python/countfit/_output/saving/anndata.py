"""Writes a result into an AnnData, in types that `write_h5ad` keeps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import Result

from .views import summary_facts

if TYPE_CHECKING:
    from anndata import AnnData


def annotate(adata: AnnData, result: Result, key: str) -> None:
    views = result._views()
    features = views.features
    if features is None or not hasattr(adata, "var_names"):
        raise InputError("to_anndata takes an AnnData, and a result with a row for each feature.")
    if not isinstance(key, str) or not key or "/" in key:
        raise InputError(f"key must be a name without a slash, not {key!r}.")
    earlier = adata.uns.get(key, {"program": "countfit"})
    if not isinstance(earlier, dict) or earlier.get("program") != "countfit":
        raise InputError(f".uns[{key!r}] holds something else. Choose another key.")
    # Annotations came from .var in the first place.
    own = [name for name in features if not _is_annotation(features[name], adata.var)]
    frames = {"var": features[own]}
    if views.samples is not None:
        frames["obs"] = views.samples
    added = {axis: _aligned(frame, getattr(adata, axis), key) for axis, frame in frames.items()}
    stale = {axis: list(earlier.get(f"{axis}_columns", ())) for axis in ("var", "obs")}
    for axis, frame in added.items():
        if taken := [n for n in frame if n in getattr(adata, axis) and n not in stale[axis]]:
            raise InputError(f".{axis} already has {ids.listing(taken)}. Choose another key.")
    for axis, names in stale.items():
        kept = getattr(adata, axis).drop(columns=names, errors="ignore")
        setattr(adata, axis, kept.assign(**added.get(axis, {})))
    columns = {f"{axis}_columns": list(frame) for axis, frame in added.items()}
    adata.uns[key] = _storable({**summary_facts(result, result._views()), **columns})


def _is_annotation(column: pd.Series, var: pd.DataFrame) -> bool:
    name = str(column.name)
    for source in {name, name.removesuffix("_annotation")} & set(var.columns):
        shared = var[source].set_axis(ids.as_text(var.index))
        shared = shared[shared.index.isin(column.index)]
        if shared.astype(object).equals(column.loc[shared.index].astype(object)):
            return True
    return False


def _aligned(frame: pd.DataFrame, axis: pd.DataFrame, key: str) -> pd.DataFrame:
    """`frame` in the order of `axis`, with missing values for the ids that it lacks."""
    names = ids.as_text(axis.index)
    if not names.isin(frame.index).any():
        raise InputError(
            f"The AnnData has {ids.listing(names, 3)}, but the result has none of those: "
            f"it has {ids.listing(frame.index, 3)}."
        )
    if not names.isin(frame.index).all():
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(bool), "boolean"))
    frame = frame.reindex(names).set_axis(axis.index)
    for name in (name for name in frame if frame[name].dtype.kind == "O"):
        text = frame[name].astype(object).map(str, na_action="ignore")
        frame[name] = pd.Categorical(text, pd.Index(text.dropna().unique(), dtype=object))
    return frame.rename(columns=lambda name: f"{key}_{name}".replace("/", "_"))


def _storable(value: Any) -> Any:
    """HDF5 has no null, no list of records, no slash in a key and no integer past 64 bits."""
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item is not None}
        return {str(key).replace("/", "_"): _storable(item) for key, item in kept.items()}
    if isinstance(value, list):
        return [float("nan") if item is None else item for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value
