"""A result as one file: a ZIP of JSON and NumPy arrays, which reads back exactly and runs no code.

This is format 1, and every later release must read it. It names results by their class and their
fields by name: to rename either, map the old name in `_Reader.result`. A new field needs a default.
"""

from __future__ import annotations

import dataclasses
import io
import json
import math
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base.errors import InputError
from countfit._base.result import Result
from countfit._base.stopping import postponed
from countfit._core import __version__

FORMAT_VERSION = 1
STAMP = {"program": "countfit", "version": __version__, "format_version": FORMAT_VERSION}
_ROOT = "result.json"


def pack(result: Result) -> bytes:
    writer = _Writer()
    root = json.dumps({**STAMP, "result": writer.value(result)}, allow_nan=False).encode()
    packed = io.BytesIO()
    # zipfile would turn a Ctrl-C within a member into a ValueError.
    with postponed(), zipfile.ZipFile(packed, "w") as archive:
        for content, name in {root: _ROOT, **writer.members}.items():
            # A bare ZipInfo has a fixed date. The digits of floats do not compress.
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            method = zipfile.ZIP_STORED if name.endswith(".npy") else zipfile.ZIP_DEFLATED
            archive.writestr(member, content, method, compresslevel=1)
    return packed.getvalue()


def unpack(path: Path) -> Result:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            most = limits.MAX_DECOMPRESSED_BYTES + path.stat().st_size
            limits.enforce(size, most, f"bytes in {path}", "It is not a saved result.")
            root = json.loads(archive.read(_ROOT))
            check_version(root, path)
            result = _Reader(archive).value(root["result"])
            if not isinstance(result, Result):
                raise ValueError("it holds no result")
            return result
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, json, NumPy and pandas each have their own
        raise InputError(f"{path} is damaged, or not a saved result: {error}.") from error


def check_version(stamped: Mapping[str, Any], path: Path) -> None:
    found = stamped.get("format_version")
    if found != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found}, from countfit {stamped.get('version')}. "
            f"countfit {__version__} reads up to version {FORMAT_VERSION}: upgrade countfit."
        )


def fields_of(result: Result) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}


class _Writer:
    """JSON's own scalars and lists stand for themselves. All else is ``{tag: content}``."""

    def __init__(self) -> None:
        self.members: dict[bytes, str] = {}

    def value(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | str():
                return value
            case float():
                return float(value) if math.isfinite(value) else {"float": str(value)}
            case np.number() | np.bool_():
                return self.value(value.item())
            case list():
                return [self.value(item) for item in value]
            case tuple():
                return {"tuple": self.value(list(value))}
            case Mapping():
                return {"dict": [self.value(list(pair)) for pair in value.items()]}
            case np.ndarray() if value.dtype != object:
                content = io.BytesIO()
                np.save(content, np.asarray(value, order="C"), allow_pickle=False)
                return {"array": self.member(content.getvalue(), "npy")}
            case np.ndarray():
                return {"objects": [self.listed(value.ravel()), list(value.shape)]}
            case pd.RangeIndex():
                return {"range": self.value([value.start, value.stop, value.step, value.name])}
            case pd.MultiIndex():
                return {"levels": self.value([*map(value.get_level_values, range(value.nlevels))])}
            case pd.Index():
                return {"index": [self.column(value), self.value(value.name)]}
            case pd.Series():
                return {"series": [self.column(value), *self.value([value.index, value.name])]}
            case pd.DataFrame():
                columns = [self.column(column) for _, column in value.items()]
                return {"frame": [columns, *self.value([value.index, value.columns, value.attrs])]}
            case Result():
                fields = {name: self.value(field) for name, field in fields_of(value).items()}
                return {"result": [type(value).__name__, fields]}
        # Annotations can hold anything. A date, say, is read back through its column's dtype.
        return {"missing": None} if value is pd.NA or value is pd.NaT else str(value)

    def column(self, column: pd.Series | pd.Index) -> Any:
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return {
                "categorical": self.value([column.array.codes, dtype.categories, dtype.ordered])
            }
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return self.value(column.to_numpy())
        return {"column": [self.listed(column.to_numpy(dtype=object)), str(dtype)]}

    def listed(self, items: np.ndarray) -> str:
        values = [item if type(item) is str else self.value(item) for item in items]
        return self.member(json.dumps(values).encode(), "json")

    def member(self, content: bytes, suffix: str) -> str:
        """Stores equal content once: the parts of a result share their ids and many columns."""
        return self.members.setdefault(content, f"data/{len(self.members)}.{suffix}")


@dataclasses.dataclass
class _Reader:
    archive: zipfile.ZipFile

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag == "result":
            return self.result(*content)
        match tag, self.value(content):
            case "float", text:
                return float(text)
            case "missing", _:
                return pd.NA
            case "tuple", items:
                return tuple(items)
            case "dict", pairs:
                return dict(pairs)
            case "array", name:
                return np.load(io.BytesIO(self.archive.read(name)), allow_pickle=False)
            case "objects", [name, shape]:
                return self.listed(name).reshape(shape)
            case "column", [name, dtype]:
                return pd.Series(self.listed(name), dtype=dtype)
            case "categorical", [codes, categories, ordered]:
                return pd.Categorical.from_codes(codes, categories, ordered)
            case "range", [start, stop, step, name]:
                return pd.RangeIndex(start, stop, step, name=name)
            case "levels", levels:
                return pd.MultiIndex.from_arrays(levels)
            case "index", [column, name]:
                return pd.Index(column, dtype=column.dtype, name=name)
            case "series", [column, index, name]:
                return pd.Series(column, name=name).set_axis(index)
            case "frame", [columns, index, names, attrs]:
                frame = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(index)))
                frame.index, frame.columns, frame.attrs = index, names, attrs
                return frame
        raise ValueError(f"unknown entry {tag!r}")

    def listed(self, name: str) -> np.ndarray:
        return np.fromiter(self.value(json.loads(self.archive.read(name))), dtype=object)

    def result(self, name: str, fields: dict[str, Any]) -> Result:
        kind = _kind(name)
        if kind is None or fields.keys() - {field.name for field in dataclasses.fields(kind)}:
            raise InputError(
                f"{self.archive.filename} holds a {name} that countfit {__version__} does not "
                "know. It is from a later release: upgrade countfit."
            )
        return kind(**{field: self.value(node) for field, node in fields.items()})


def _kind(name: str) -> type[Result] | None:
    """Every type of result is a public name of the package."""
    kind = getattr(sys.modules["countfit"], name, None)
    return kind if isinstance(kind, type) and issubclass(kind, Result) else None
