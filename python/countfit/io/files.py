"""From a path to bytes and to text."""

import codecs
import importlib
import io
import os
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from countfit import limits
from countfit._base.errors import InputError
from countfit._base.ids import listing

ZIP, HDF5 = b"PK\x03\x04", b"\x89HDF"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, but got an object of {type(path)}.")
    return Path(os.path.expanduser(path))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in every error. The libraries for the formats raise all kinds on bad ones."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except MemoryError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"it may be damaged or cut short ({error})"
        raise InputError(f"{path}: Cannot read the file: {reason}.") from error


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'This format needs {module}. Install it with: pip install "countfit[{extra}]"'
        ) from None


def load(path: Path) -> bytes:
    """The file's content: decompressed, and out of its archive if that is no workbook."""
    from xopen import xopen

    _within_limit(path.stat().st_size)
    # Given no name, xopen goes by the content: browsers unpack a download and leave its ".gz".
    with xopen(io.BytesIO(path.read_bytes()), "rb", threads=0) as stream:
        blocks, size = [], 0
        while block := stream.read(2**27):
            blocks.append(block)
            _within_limit(size := size + len(block))
    data = b"".join(blocks)
    return _unzipped(data) if data.startswith(ZIP) else data


def _within_limit(size: int) -> None:
    way_out = "Take a subset, or save the table as a sparse .h5ad file."
    limits.enforce(size, limits.MAX_DECOMPRESSED_BYTES, "bytes after decompression", way_out)


def _unzipped(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _within_limit(sum(member.file_size for member in archive.infolist()))
        members = [m for m in archive.namelist() if not (m.endswith("/") or "__MACOSX" in m)]
        if {"[Content_Types].xml", "mimetype"} & set(members):
            return data
        if any(member.endswith("/metadata.yaml") for member in members):
            members = [m for m in members if m.partition("/")[2] == "data/feature-table.biom"]
            if not members:
                raise InputError("This QIIME 2 artifact is not a FeatureTable[Frequency].")
        if len(members) != 1:
            raise InputError(f"The archive holds {listing(members)}. Unpack it first.")
        return archive.read(members[0])


def is_workbook(data: bytes) -> bool:
    return data.startswith((ZIP, _OLD_EXCEL))


def decode(data: bytes) -> str:
    """Text from UTF-8, Windows-1252, or the encoding that a byte-order mark names."""
    from bs4 import UnicodeDammit

    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16):
        raise InputError("There is no table in it: the file is empty.")
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(
            "This is neither text nor a known format of count table: it has NUL bytes. "
            "Save it as UTF-8 text; from R, use write.csv()."
        )
    return unicodedata.normalize("NFC", text)
