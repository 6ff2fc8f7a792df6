"""A file or folder as the readers see it. Each view of it is made once, when first asked for."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from . import files

if TYPE_CHECKING:
    import h5py

_HDF5 = b"\x89HDF"
_HEAD_BYTES = 64


class Source(ExitStack):
    """Use it in a ``with`` block, whose end closes whatever was opened or unpacked."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    @cached_property
    def data(self) -> bytes:
        """The content, decompressed. A folder has none."""
        return b"" if self.path.is_dir() else files.load(self.path)

    @cached_property
    def head(self) -> bytes:
        """The start of the content."""
        return _HDF5 if self._is_plain_hdf5 else self.data[:_HEAD_BYTES]

    @cached_property
    def text(self) -> str:
        """The content as text, which takes the place of the bytes in memory."""
        content = files.decode(self.data) if self.head else ""
        del self.data
        return content

    @cached_property
    def unpacked(self) -> Path:
        """A file with the content, for a library that needs one."""
        if self._is_plain_hdf5:
            return self.path
        path = Path(self.enter_context(tempfile.TemporaryDirectory()), "table")
        path.write_bytes(self.data)
        return path

    @cached_property
    def hdf5(self) -> h5py.File | dict[str, h5py.Group]:
        """The open HDF5 file. Anything else has no groups."""
        if not self.head.startswith(_HDF5):
            return {}
        return self.enter_context(files.require("h5py", "anndata,biom").File(self.unpacked, "r"))

    @cached_property
    def _is_plain_hdf5(self) -> bool:
        """Such a file may be huge, and is read in place."""
        if not self.path.is_file():
            return False
        with self.path.open("rb") as stream:
            return stream.read(len(_HDF5)) == _HDF5
