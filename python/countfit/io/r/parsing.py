"""The parser of rdata, and the parts of R's format that it lacks and Bioconductor's objects use.

The format is in "R Internals", under "Serialization Formats".
"""

import struct
from typing import Any

from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RExtraInfo, RObject, RVersions
from rdata.parser import RObjectType as Type
from rdata.parser._ascii import ParserASCII
from rdata.parser._parser import BYTECODE_SPECIAL_SET, Parser, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from countfit._base.errors import InputError
from countfit.io.files import decode

_TYPE_BITS = 0xFF
_LEVELS_SHIFT = 12
_CHAR = Type.CHAR.value
_IN_BYTECODE = {kind.value for kind in BYTECODE_SPECIAL_SET}
# Types that hold no data, and a known type with the same layout for each: an argument that is not
# evaluated yet, the base namespace, an attached package, and a persistent name.
_LAID_OUT_LIKE = {
    252: Type.GLOBALENV,
    250: Type.GLOBALENV,
    248: Type.NAMESPACE,
    247: Type.NAMESPACE,
}
_INTEGER = struct.Struct(">i")


class _Complete(Parser):
    """A vector of text comes as a list of strings, which is many times as fast as of objects."""

    _next_int: int | None = None
    _encoding: str | None = None

    def parse_int(self) -> int:
        held, self._next_int = self._next_int, None
        return self._read_int() if held is None else held

    def _read_int(self) -> int:
        return super().parse_int()

    def _skip_bytes(self, length: int) -> None:
        self.parse_string(length)

    def parse_extra_info(self, versions: RVersions) -> RExtraInfo:
        extra = super().parse_extra_info(versions)
        self._encoding = extra.encoding
        return extra

    def parse_R_object(
        self,
        reference_list: list[RObject] | None = None,
        bytecode_rep_list: list[RObject | None] | None = None,
        info_int: int | None = None,
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        if info_int in _IN_BYTECODE:
            return super().parse_R_object(references, bytecode_rep_list, info_int)
        flags = self.parse_int()
        code = flags & _TYPE_BITS
        if code == Type.LIST.value:
            return self._pairlist(flags, references)
        stand_in = _LAID_OUT_LIKE.get(code)
        if code == Type.RAW.value:  # such as sequences, which no table needs
            self._skip_bytes(self.parse_int())
            stand_in = Type.S4
        elif code == Type.WEAKREF.value:
            references.append(RObject(parse_r_object_info(flags), None, None))
            stand_in = Type.S4
        self._next_int = flags if stand_in is None else flags - code + stand_in.value
        return super().parse_R_object(references)

    def _pairlist(self, flags: int, references: list[RObject]) -> RObject:
        """In a loop: a workspace may have more objects than Python allows nested calls."""
        cells = []
        while flags & _TYPE_BITS == Type.LIST.value:
            info = parse_r_object_info(flags)
            attributes = self.parse_R_object(references) if info.attributes else None
            tag = self.parse_R_object(references) if info.tag else None
            cells.append(RObject(info, self.parse_R_object(references), attributes, tag))
            flags = self.parse_int()
        self._next_int = flags
        rest = self.parse_R_object(references)
        for cell in reversed(cells):
            cell.value, rest = (cell.value, rest), cell
        return rest

    def _parse_vector_value(
        self,
        reference_list: list[RObject] | None,
        bytecode_rep_list: list[RObject | None] | None = None,
    ) -> list[Any]:
        items: list[RObject | str | None] = []
        for _ in range(self.parse_int()):
            flags = self._read_int()
            if flags & _TYPE_BITS != _CHAR:
                self._next_int = flags
                items.append(self.parse_R_object(reference_list))
            elif (length := self._read_int()) < 0:
                items.append(None)
            elif (content := self.parse_string(length)).isascii():
                items.append(content.decode())
            else:
                marks = CharFlags(flags >> _LEVELS_SHIFT)
                own = "cp1252" if CharFlags.LATIN1 in marks else self._encoding
                items.append(decode(content, "utf-8" if CharFlags.UTF8 in marks else own))
        return items


class _Binary(_Complete, ParserXDR):
    def _read_int(self) -> int:
        return _INTEGER.unpack(self.file.read(_INTEGER.size))[0]


class _Text(_Complete, ParserASCII):
    def _skip_bytes(self, length: int) -> None:
        for _ in range(length):
            self.parse_string(2)


def parse(data: memoryview, *, binary: bool) -> RObject:
    """The tree of objects. Compact vectors, such as ``1:2e9``, are not expanded."""
    parser = (_Binary if binary else _Text)(
        data, expand_altrep=False, altrep_constructor_dict=DEFAULT_ALTREP_MAP
    )
    try:
        return parser.parse_all().object
    except (struct.error, ValueError, AssertionError, IndexError):
        raise InputError(
            "This file of R's is damaged or cut short. Copy it again, or save it again in R."
        ) from None
    except (NotImplementedError, RecursionError):
        raise InputError(
            "This file of R's holds something that only R can read. Load it there, and save the "
            'table alone: saveRDS(x, "counts.rds").'
        ) from None
