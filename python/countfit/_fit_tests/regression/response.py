"""From the many ways to write a count regression to its counts, design and size factors."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.types import DesignLike, FilePath
from countfit._data.table import CountTable
from countfit._design.design import Design, build_design
from countfit.io import read_frame

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Column: TypeAlias = "str | pd.Series | pd.DataFrame | ArrayLike"
"""A value for each observation, or the name of a column that has them."""
Table: TypeAlias = "pd.DataFrame | Mapping[str, ArrayLike] | FilePath"
Rows = TypeVar("Rows", pd.Series, pd.DataFrame)

_OFFSET = re.compile(r"(?:^|\+)\s*offset\(\s*(?:np\.)?log\(([^()]+)\)\s*\)(?=\s*(?:[-+]|$))")


@dataclass(frozen=True)
class Response:
    name: str
    labels: pd.Index
    table: CountTable
    """One row, whose samples are the positions of the observations."""
    design: Design
    sizes: np.ndarray


def as_response(
    y: Column | None, design: DesignLike, metadata: Table | None, size_factors: Column | None
) -> Response:
    """Validates the data of `regression_test`."""
    if isinstance(y, str) and "~" in y:
        if design is not None and metadata is not None:
            raise InputError(f"There are two designs: {y!r} is a formula already. Give only one.")
        y, design, metadata = None, y, design if metadata is None else metadata
    elif isinstance(y, pd.DataFrame) and y.shape[1] > 1 and metadata is None:
        y, metadata = None, y
    frame = _frame(metadata)
    if isinstance(design, str):
        left, tilde, right = design.rpartition("~")
        if left.strip():
            y = _left_side(left, y, frame)
        if offset := _OFFSET.search(right):
            if size_factors is not None:
                raise InputError("The formula has an offset, and size_factors is given. Keep one.")
            size_factors, right = _column(offset[1], frame, "offset"), _OFFSET.sub("", right, 1)
        if re.search(r"\boffset\(", right):
            raise InputError(
                "Write one offset(log(column)), or give the exposures as size_factors."
            )
        design = f"~ {right.strip().lstrip('+ ') or ('1' if offset or not tilde else '')}"
    if y is None:
        raise InputError('There is no response. Give the counts, or a formula such as "y ~ x".')

    values = _series(_column(y, frame, "response") if isinstance(y, str) else y, "response")
    labelled = [x for x in (y, frame, design) if isinstance(x, pd.Series | pd.DataFrame)]
    if labelled and len(labelled[0]) == len(values):
        values.index = labelled[0].index
    labels = values.index
    table = CountTable(_counts(values)[None])
    frame = pd.DataFrame(index=labels) if frame is None else _aligned(frame, labels, "metadata")
    if isinstance(design, pd.Series | pd.DataFrame):
        design = _aligned(design, labels, "design").reset_index(drop=True)
    try:
        built = build_design(design, frame if labels.is_unique else frame.reset_index(drop=True))
    except InputError as error:
        raise InputError(in_plain_terms(str(error))) from None
    name = "y" if values.name is None else str(values.name)
    built = replace(built, variables=built.variables.set_axis(table.sample_ids))
    return Response(name, labels, table, built, _sizes(size_factors, frame))


def in_plain_terms(message: str) -> str:
    """A message about a design, for someone who has observations rather than samples."""
    words = {"sample sheet": "table", "sample": "observation", "samples": "observations"}
    pattern = r"""(?<!\w)'[^']*'|"[^"]*"|\bsample( sheet|s)?\b"""
    return re.sub(pattern, lambda match: words.get(match[0], match[0]), message)


def _frame(metadata: Table | None) -> pd.DataFrame | None:
    if metadata is None or isinstance(metadata, pd.DataFrame):
        return metadata
    if isinstance(metadata, str | os.PathLike):
        frame = read_frame(metadata)
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    try:
        return pd.DataFrame(metadata)
    except (TypeError, ValueError) as error:
        raise InputError(f"metadata must be a DataFrame, a dict or a path ({error}).") from None


def _left_side(left: str, y: Column | None, frame: pd.DataFrame | None) -> Column:
    """The response, where the formula names one. Counts that are given too must be the same."""
    if y is None:
        return _column(left, frame, "response").rename(left.strip().strip("`"))
    if frame is not None and left.strip().strip("`") in frame.columns:
        given = _series(_column(y, frame, "response") if isinstance(y, str) else y, "response")
        named = _column(left, frame, "response")
        if isinstance(y, pd.Series):
            named = _aligned(named, y.index, "metadata")
        if not np.array_equal(_counts(given), _counts(named)):
            raise InputError(
                f"The formula's response is {left.strip()!r}, but y holds other counts. "
                "Give only one of them."
            )
    return y


def _column(name: str, frame: pd.DataFrame | None, role: str) -> pd.Series:
    if frame is None:
        raise InputError(f"The {role} {name.strip()!r} needs a table: pass it as metadata=.")
    columns = ids.as_text(frame.columns)
    name = name if name in columns else name.strip().strip("`")
    found = np.flatnonzero(columns == name)
    if len(found) > 1:
        raise InputError(f"The table has several columns named {name!r}. Rename all but one.")
    if not len(found):
        raise InputError(
            f"The {role} {name!r} is not a column of the table. Its columns are "
            f"{ids.listing(columns, 20)}.{ids.suggestions([name], columns)}"
        )
    return frame.iloc[:, found[0]]


def _series(given: Column, role: str) -> pd.Series:
    """One value for each observation, in a Series of our own."""
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, pd.Series | Mapping):
        return pd.Series(given, copy=True)
    try:
        array = np.atleast_1d(np.squeeze(np.asanyarray(given)))
    except ValueError:
        raise InputError(f"The {role} must be one number for each observation.") from None
    if array.ndim > 1:
        raise InputError(
            f"The {role} must be one number for each observation, but has the shape {array.shape}."
        )
    return pd.Series(array)


def _aligned(given: Rows, labels: pd.Index, what: str) -> Rows:
    """The rows of `given` for the observations: by label, or in order where a side has none."""
    if given.index.equals(labels):
        return given
    if given.index.is_unique and (rows := given.index.get_indexer(labels)).min() >= 0:
        if len(given) == len(labels) or not _is_plain(labels):
            return given.iloc[rows]
    elif len(given) == len(labels) and (_is_plain(labels) or _is_plain(given.index)):
        return given.set_axis(labels)
    if len(given) != len(labels):
        raise InputError(
            f"There are {len(labels):,} counts, but {len(given):,} rows in the {what}. "
            "Give one for each count."
        )
    raise InputError(
        f"The counts and the {what} have different row labels: {ids.listing(labels, 3)} against "
        f"{ids.listing(given.index, 3)}. Make them agree, or pass arrays to match rows in order."
    )


def _is_plain(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _numbers(
    values: pd.Series, rule: str, faults: dict[str, Callable[[np.ndarray], np.ndarray]]
) -> np.ndarray:
    """`values` as floats, or an error with the `rule` and the first of the `faults` to apply."""
    plain = values if values.dtype.kind in "iuf" else values.astype(str)
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    checks = {
        "missing": lambda _: values.isna().to_numpy(),
        "not a finite number": lambda x: ~np.isfinite(x),
        **faults,
    }
    for fault, applies in checks.items():
        if (bad := applies(numbers)).any():
            example = "" if fault == "missing" else f" ({ids.listing(values[bad], 3)})"
            raise InputError(
                rule.format(f"{fault}{example} in the rows {ids.listing(values.index[bad], 3)}")
            )
    return numbers


def _counts(values: pd.Series) -> np.ndarray:
    if len(values) < 2:
        raise InputError(f"A regression needs several counts, but the response has {len(values)}.")
    limits.enforce(len(values), limits.MAX_SAMPLES, "observations", "Take a subset.")
    counts = _numbers(
        values,
        "The response is {}. It must be counts: correct or remove those rows. For rates, give the "
        "counts, with the exposures as size_factors.",
        {
            "negative": lambda x: x < 0,
            "not a whole number": lambda x: x != np.rint(x),
            f"past the limit of {limits.MAX_COUNT:.0e}": lambda x: x > limits.MAX_COUNT,
        },
    )
    if not counts.any():
        raise InputError("Every count is 0, so there is nothing to fit.")
    return counts.astype(np.int64)


def _sizes(given: Column | None, frame: pd.DataFrame) -> np.ndarray:
    if given is None:
        return np.ones(len(frame))
    if isinstance(given, str):
        given = _column(given, frame if frame.shape[1] else None, "size factor")
    values = _series(given, "size factor")
    if not isinstance(given, pd.Series | pd.DataFrame | Mapping) and len(values) == len(frame):
        values.index = frame.index
    sizes = _numbers(
        _aligned(values, frame.index, "size factors"),
        "The size factor is {}. Give each observation's exposure itself, not its logarithm.",
        {"not positive": lambda x: x <= 0},
    )
    return np.array(sizes)
