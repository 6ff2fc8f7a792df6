"""Writes a set of files whole or not at all, over nothing but an earlier set of the same kind.

One file of a set, its manifest, has the checksums of the others. That tells an earlier run's files,
which may be replaced, from a user's own or edited ones, which may not.

New files wait in a hidden folder, the stage, and old ones go there. A process that is killed leaves
its stage, with both manifests in it, so the next one still knows which files it may replace.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from countfit._base import stopping
from countfit._base.errors import InputError

log = logging.getLogger("countfit")

_EARLIER = "earlier-"


def check_writable(folder: Path, names: Iterable[str], manifest: str, keep: Iterable[Path]) -> None:
    """Raises now what `write_set` would raise after the work. `keep` are the run's inputs."""
    # No folder is made and removed again: jobs that start together may share a new parent.
    with _as_input_error(folder):
        tempfile.TemporaryFile(dir=_nearest_folder(folder)).close()
    if not folder.is_dir():
        return
    with _alone_in(folder):
        earlier = _replaceable(folder, dict.fromkeys(names), manifest)
    inputs = {path.expanduser().resolve() for path in keep}
    for path in (folder / name for name in earlier):
        if path.resolve() in inputs:
            raise InputError(f"{path} is an input, and would be replaced. Choose another folder.")


def write_set(folder: Path, files: dict[str, bytes], manifest: str, facts: dict[str, Any]) -> None:
    """Writes `files`, and `facts` with their checksums as the JSON file `manifest`.

    At no moment does the folder hold files of two sets, or a manifest without its whole set. The
    first of `files` is never absent: it takes the place of the earlier one in a single step.
    """
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files = {**files, manifest: as_json({**facts, "files": sums})}
    with _staging(folder, manifest) as stage:
        earlier = _replaceable(folder, sums, manifest)
        for name, content in files.items():
            _write(stage / name, content)
        _exchange(folder, stage, earlier, list(files))
    if dropped := [name for name in earlier if name not in files]:
        log.info("Replaced an earlier run in %s, and removed its %s.", folder, ", ".join(dropped))


def write_file(path: Path, content: bytes) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    with _staging(path.parent, path.name) as stage:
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
    staged = (
        stage / name
        for stage in _stages(folder, manifest)
        for name in (manifest, _EARLIER + manifest)
    )
    own, *others = map(read_manifest, [folder / manifest, *staged])
    written = [facts.get("files", {}) for facts in (own, *others) if facts]
    listed = [name for name in os.listdir(folder) if any(name in sums for sums in written)]
    found = [manifest] if own else []
    for name in dict.fromkeys([manifest, *wanted, *listed]):
        path = folder / name
        if name in found or not os.path.lexists(path):
            continue
        if path.is_file() and _checksum(path) in (sums.get(name) for sums in (*written, wanted)):
            found.append(name)
        elif name == manifest or name in wanted:
            why = "has changed since countfit wrote it" if name in listed else "is in the way"
            raise InputError(f"{path} {why}. Move it, or choose another folder.")
    return found


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _exchange(folder: Path, stage: Path, earlier: list[str], new: list[str]) -> None:
    """Moves the `earlier` files out and the `new` ones in, in order, or else undoes it all."""
    lasting = new[0] if new[0] in earlier else None
    if lasting:
        shutil.copy2(folder / lasting, stage / (_EARLIER + lasting))
    moves = [(folder / name, stage / (_EARLIER + name)) for name in earlier if name != lasting]
    moves += [(stage / name, folder / name) for name in new]

    def undo(source: Path, target: Path) -> None:
        if os.path.lexists(source):
            return
        if target.name == lasting:
            os.replace(stage / (_EARLIER + lasting), target)
        else:
            os.replace(target, source)

    with ExitStack() as on_failure:
        for source, target in moves:
            on_failure.callback(undo, source, target)
            os.replace(source, target)
        on_failure.pop_all()


@contextmanager
def _staging(folder: Path, name: str) -> Iterator[Path]:
    """A stage for writing `name` in `folder`. Ctrl-C waits until it has gone.

    Success also removes the stages that killed processes left for that name, and failure the
    folders that were made for it.
    """
    with ExitStack() as stack:
        with _as_input_error(folder):
            missing = [folder, *folder.parents]
            for path in reversed(missing[: missing.index(_nearest_folder(folder))]):
                stack.callback(_remove_if_empty, path)
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_alone_in(folder))
            stack.enter_context(stopping.postponed())
            abandoned = _stages(folder, name)
            stage = tempfile.TemporaryDirectory(prefix=_stage_prefix(name), dir=folder)
        yield Path(stack.enter_context(stage))
        for path in abandoned:
            shutil.rmtree(path, ignore_errors=True)


def _stage_prefix(name: str) -> str:
    return f".countfit-{zlib.crc32(os.fsencode(name)):08x}-"


def _stages(folder: Path, name: str) -> list[Path]:
    return list(folder.glob(f"{_stage_prefix(name)}*"))


def _nearest_folder(folder: Path) -> Path:
    """`folder`, or the nearest one above it that exists."""
    for path in (folder, *folder.parents):
        with suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()
            break
    if path.is_file():
        raise InputError(f"{path} is a file. Give the name of a folder.")
    return path


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Waits for others who write to `folder`. Windows and some network disks cannot lock one."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
                # Closing would not do, if another thread has forked meanwhile.
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        yield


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
