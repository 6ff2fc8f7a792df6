"""Writes a set of files whole or not at all, over nothing but an earlier set of the same kind.

One file of a set, its manifest, has the checksums of the others. That tells an earlier run's files,
which may be replaced, from a user's own or edited ones, which may not.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from countfit._base.errors import InputError

log = logging.getLogger("countfit")


def check_writable(folder: Path, names: Iterable[str], manifest: str, keep: Iterable[Path]) -> None:
    """Raises now what `write_set` would raise after the work. `keep` are the run's inputs."""
    # No folder is made and removed again: jobs that start together may share a new parent.
    with _as_input_error(folder):
        existing = next(
            path for path in (folder, *folder.parents) if path.exists() or path.is_symlink()
        )
    with _staging(existing):
        earlier = _replaceable(folder, dict.fromkeys(names), manifest) if folder.is_dir() else []
    inputs = {path.resolve() for path in keep}
    for path in (folder / name for name in earlier):
        if path.resolve() in inputs:
            raise InputError(f"{path} is an input, and would be replaced. Choose another folder.")


def write_set(folder: Path, files: dict[str, bytes], manifest: str, facts: dict[str, Any]) -> None:
    """Writes `files`, and `facts` with their checksums as the JSON file `manifest`."""
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files = {**files, manifest: as_json({**facts, "files": sums})}
    with _staging(folder) as stage:
        earlier = _replaceable(folder, sums, manifest)
        for name, content in files.items():
            _write(stage / name, content)
        # All the old files leave before a new one comes. A manifest means that its set is whole.
        moves = [(folder / name, stage / f"earlier-{name}") for name in earlier]
        _move_all(moves + [(stage / name, folder / name) for name in files])
    if dropped := [name for name in earlier if name not in files]:
        log.info("Replaced an earlier run in %s, and removed its %s.", folder, ", ".join(dropped))


def write_file(path: Path, content: bytes) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    with _staging(path.parent) as stage:
        _write(stage / path.name, content)
        os.replace(stage / path.name, path)


def as_json(facts: Any) -> bytes:
    return json.dumps(facts, indent=2, allow_nan=False).encode() + b"\n"


def read_manifest(path: Path) -> dict[str, Any] | None:
    """The content of a manifest, or None if there is no such file or countfit did not write it."""
    with suppress(OSError, ValueError):
        facts = json.loads(path.read_bytes())
        if isinstance(facts, dict) and facts.get("program") == "countfit":
            return facts
    return None


def _replaceable(folder: Path, wanted: Mapping[str, str | None], manifest: str) -> list[str]:
    """The files to make way for `wanted` (names, and checksums where known), the manifest first."""
    facts = read_manifest(folder / manifest)
    sums = (facts or {}).get("files", {})
    found = [manifest] if facts else []
    for name in dict.fromkeys([manifest, *wanted, *(n for n in os.listdir(folder) if n in sums)]):
        path = folder / name
        if name in found or not os.path.lexists(path):
            continue
        if path.is_file() and _checksum(path) in (sums.get(name), wanted.get(name)):
            found.append(name)
        elif name == manifest or name in wanted:
            why = "has changed since countfit wrote it" if name in sums else "is in the way"
            raise InputError(f"{path} {why}. Move it, or choose another folder.")
    return found


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A hidden folder within `folder`. Folders made for it go again if they stay empty."""
    made: list[Path] = []
    try:
        with _as_input_error(folder):
            made = [path for path in (folder, *folder.parents) if not path.exists()]
            if folder.is_file():
                raise InputError(f"{folder} is a file. Give the name of a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            stage = tempfile.TemporaryDirectory(prefix=".countfit-", dir=folder)
        with stage as name:
            yield Path(name)
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _as_input_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # a network disk may report only now that it is full


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                os.rename(target, source)
        raise
