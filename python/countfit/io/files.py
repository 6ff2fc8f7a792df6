"""From a path to bytes and to text."""

import codecs
import importlib
import io
import itertools
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from countfit import limits
from countfit._base.errors import InputError
from countfit._base.ids import listing, without_tool_suffix

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_BLOCK_BYTES = 2**24
# A file that expands to more is measured first, so that one past the limit never fills the memory.
_BLOCKS_HELD = 16


class Artifact(NamedTuple):
    """A kind of QIIME 2 artifact."""

    kind: str
    member: str
    otherwise: str
    """What an artifact of another kind is."""


_FEATURE_TABLE = Artifact("FeatureTable[Frequency]", "data/feature-table.biom", "not counts")


def as_path(path: object) -> Path:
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


def sample_name(path: Path) -> str:
    """The name of a file's one sample: the file's, or its folder's if that is all there is."""
    return unicodedata.normalize(
        "NFC", without_tool_suffix(path.name) or path.resolve().parent.name
    )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'This format needs {module}. Install it with: pip install "countfit[{extra}]"'
        ) from None


def load(path: Path, artifact: Artifact = _FEATURE_TABLE) -> bytes:
    """The file's content: decompressed, and out of its archive if that is no workbook."""
    _within_limit(path.stat().st_size)
    stored = path.read_bytes()
    if (data := _decompressed(stored)) is not stored:
        data = _decompressed(data)  # R compresses its files, and GEO does so again
    return _unzipped(data, artifact) if data.startswith(_ZIP) else data


def _decompressed(stored: bytes) -> bytes:
    rest = _blocks(stored)
    blocks = list(itertools.islice(rest, 1))
    if blocks and stored.startswith(blocks[0]):  # not compressed
        return stored
    blocks += itertools.islice(rest, _BLOCKS_HELD)
    return b"".join(_blocks(stored) if sum(map(len, rest)) else blocks)


def _blocks(stored: bytes) -> Iterator[bytes]:
    from xopen import xopen

    # Given no name, xopen goes by the content: browsers unpack a download and leave its ".gz".
    with xopen(io.BytesIO(stored), "rb", threads=0) as stream:
        size = 0
        while block := stream.read(_BLOCK_BYTES):
            _within_limit(size := size + len(block))
            yield block


def _within_limit(size: int) -> None:
    way_out = "Take a subset, or save the table as a sparse .h5ad file."
    limits.enforce(size, limits.MAX_DECOMPRESSED_BYTES, "bytes after decompression", way_out)


def _unzipped(data: bytes, artifact: Artifact) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _within_limit(sum(member.file_size for member in archive.infolist()))
        members = [m for m in archive.namelist() if not (m.endswith("/") or "__MACOSX" in m)]
        if {"[Content_Types].xml", "mimetype"} & set(members):
            return data
        if about := [m for m in members if m.partition("/")[2] == "metadata.yaml"]:
            kind = re.search(r"^type:\W*([\w\[\]]+)", decode(archive.read(about[0])), re.MULTILINE)
            members = [m for m in members if m.partition("/")[2] == artifact.member]
            if not (members and kind and kind[1] == artifact.kind):
                raise InputError(
                    f"This QIIME 2 artifact is {kind[1] if kind else 'of no known type'}, which is "
                    f"{artifact.otherwise}. Use the {artifact.kind} of the same analysis."
                )
        if len(members) != 1:
            raise InputError(f"The archive holds {listing(members)}. Unpack it first.")
        return archive.read(members[0])


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def decode(data: bytes, declared: str | None = None) -> str:
    """Text from UTF-8, Windows-1252, or the encoding that the file or its byte-order mark names."""
    from bs4 import UnicodeDammit

    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16):
        raise InputError("There is no table in it: the file is empty.")
    known, likely = [declared] if declared else [], ["utf-8", "cp1252", "latin-1"]
    text = UnicodeDammit(data, known, user_encodings=likely).unicode_markup or ""
    if "\0" in text:
        raise InputError(
            "This is neither text nor a known format of count table: it has NUL bytes. "
            "Save it as UTF-8 text; from R, use saveRDS()."
        )
    return unicodedata.normalize("NFC", text)
