"""Saves a result as a folder of files, and loads it again."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from countfit._base import forking
from countfit._base.errors import InputError
from countfit._base.result import Result
from countfit._base.saved import ARCHIVE, FEATURES, MULTIQC, REPORT, SUMMARY
from countfit._base.types import FilePath


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[str]) -> None:
    """Fails, before any work, if a result that also has the files `names` could not be saved."""
    from .folder import check_writable

    check_writable(folder, [ARCHIVE, FEATURES, *names], SUMMARY, map(Path, inputs))


def save(result: Result, folder: FilePath) -> Path:
    from . import archive, multiqc, tsv, views
    from .folder import as_json, write_set

    shown = result._views()

    def data() -> dict[str, bytes]:
        # The archive comes first, so that there is one to load at every moment.
        files = {ARCHIVE: archive.pack(result)}
        return files | {name: tsv.as_tsv(table) for name, table in views.tables(shown).items()}

    if shown.report:
        page, files = forking.both(result.to_html, data)
        files[REPORT] = page.encode()
    else:
        files = data()
    if shown.multiqc:
        files[MULTIQC] = as_json(multiqc.custom_content(result))
    path = Path(folder).expanduser()
    write_set(path, files, SUMMARY, views.summary_facts(result, shown))
    return path


def load(folder: FilePath) -> Any:
    """Opens the result that `Result.save` or a command wrote, exactly as it was.

    No code from the file is run. Every later release opens what this one saves.

    Parameters
    ----------
    folder
        The folder of the result, or its ``result.zip``, which is all that is needed.

    Returns
    -------
    Result
        Of the type that was saved.

    Examples
    --------
    >>> result = cf.smooth_test(cf.simulate(100, 12, rng=0), "~ condition", rng=0)
    >>> folder = result.save("smooth")
    >>> cf.load(folder).features.equals(result.features)
    True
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
