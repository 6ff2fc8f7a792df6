"""Saves a result as a folder of files, and loads it again."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from countfit._base.errors import InputError
from countfit._base.result import ARCHIVE, FEATURES, MULTIQC, REPORT, SUMMARY, Result


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[str]) -> None:
    """Fails, before any work, if a result that also has the files `names` could not be saved."""
    from .folder import check_writable

    check_writable(folder, [ARCHIVE, FEATURES, *names], SUMMARY, map(Path, inputs))


def save(result: Result, folder: str | os.PathLike[str]) -> Path:
    from . import archive, multiqc, tsv, views
    from .folder import as_json, write_set

    files = {name: tsv.as_tsv(table) for name, table in views.tables(result).items()}
    makers = {
        REPORT: lambda: result.to_html().encode(),
        MULTIQC: lambda: as_json(multiqc.custom_content(result)),
    }
    files |= {name: makers[name]() for name in result._views().files}
    files[ARCHIVE] = archive.pack(result)
    path = Path(folder).expanduser()
    write_set(path, files, SUMMARY, views.summary_facts(result))
    return path


def load(folder: str | os.PathLike[str]) -> Any:
    """The result that `save` or a command wrote to `folder`, exactly as it was.

    It is read from the folder's ``result.zip``, which may also be given alone. No code is run.
    """
    from . import archive
    from .folder import read_manifest

    path = Path(folder).expanduser()
    if path.name == SUMMARY:
        path = path.parent
    if path.is_dir():
        if facts := read_manifest(path / SUMMARY):
            archive.check_version(facts, path / SUMMARY)
        path /= ARCHIVE
    if not path.is_file():
        raise InputError(f"There is no saved result at {folder}: {path} does not exist.")
    return archive.unpack(path)
