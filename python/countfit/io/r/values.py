"""An object of R's, with its attributes, its elements and its values."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from countfit import limits
from countfit._base.errors import InputError
from countfit.io.files import decode

if TYPE_CHECKING:
    from rdata.parser import RObject

# A slot of an S4 object cannot hold NULL, so R puts this symbol there.
_EMPTY_SLOT = "\x01NULL\x01"
_NA_INTEGER64 = np.iinfo(np.int64).min


def limit_length(length: int) -> int:
    """Refuse a length that the file only declares, before room is made for it."""
    limits.enforce(length, limits.MAX_SAMPLES, "rows or columns in an R object", "Take a subset.")
    return length


class RValue:
    """What is absent is NULL, as in R, so that lookups can be chained. NULL is false."""

    def __init__(self, node: RObject | None = None) -> None:
        self._node = node.referenced_object or node if node is not None else None
        self.kind = "NILVALUE" if self._node is None else self._node.info.type.name
        """R's internal type: "INT", "STR", "VEC" (a list), "LANG" (a call), "S4" and so on."""

    def __bool__(self) -> bool:
        return self.kind != "NILVALUE" and self.symbol != _EMPTY_SLOT

    def __getitem__(self, name: str) -> RValue:
        """An attribute or a slot: R's ``x@name``."""
        return self._attributes.get(name, RValue())

    def get(self, name: str) -> RValue:
        """An element: R's ``x$name``."""
        return self.items.get(name, RValue())

    def _part(self, position: int) -> RValue:
        return RValue(self._node and self._node.value[position])

    @cached_property
    def _attributes(self) -> dict[str, RValue]:
        if self.kind == "ALTREP":
            return self._part(2).items
        return RValue(self._node and self._node.attributes).items

    @cached_property
    def _content(self) -> RValue:
        """The vector inside one of R's wrappers, which only note that it is sorted."""
        is_wrapper = self.kind == "ALTREP" and self._part(0)._part(0).symbol.startswith("wrap_")
        return self._part(1)._part(0)._content if is_wrapper else self

    @property
    def symbol(self) -> str:
        """The name, if this is a symbol."""
        name = self._node.value.value if self._node and self.kind == "SYM" else b""
        return name.decode() if name.isascii() else decode(name)

    @property
    def classes(self) -> list[str]:
        return self["class"].texts

    @property
    def texts(self) -> list[str]:
        """The values as text, with "" for NA."""
        return ["" if value is None else str(value) for value in self.values.tolist()]

    @property
    def is_list(self) -> bool:
        return self._content.kind == "VEC"

    @property
    def is_vector(self) -> bool:
        """Whether it is made of numbers, truths or text."""
        return self._content.kind in ("LGL", "INT", "REAL", "STR", "ALTREP")

    def pairs(self) -> Iterator[tuple[str, RValue]]:
        """The elements of a list, a call or an environment, with their names or ""."""
        content = self._content._node
        if content is not None and self.is_list:
            names = self["names"].texts or [""] * len(content.value)
            yield from zip(names, map(RValue, content.value), strict=True)
        elif content is not None and self.kind == "ENV":
            yield from RValue(content.value.frame).pairs()
            for _, bucket in RValue(content.value.hash_table).pairs():
                yield from bucket.pairs()
        cell = self
        while cell._node is not None and cell.kind in ("LIST", "LANG"):
            yield RValue(cell._node.tag).symbol, cell._part(0)
            cell = cell._part(1)

    @cached_property
    def items(self) -> dict[str, RValue]:
        """The elements by name."""
        return dict(self.pairs())

    @cached_property
    def values(self) -> np.ndarray:
        """A vector's values, in R's order. NA is masked, NaN, or among text None."""
        content = self._content
        if content._node is None or not self.is_vector:
            return np.array([])
        if content.kind == "ALTREP":
            return _expanded(content._part(0)._part(0).symbol, content._part(1))
        if content.kind == "STR":
            return np.array(content._node.value, dtype=object)
        if "integer64" in self.classes:  # its doubles hold the bits of integers
            return np.ma.masked_equal(content._node.value.view(np.int64), _NA_INTEGER64)
        return content._node.value


def _expanded(form: str, state: RValue) -> np.ndarray:
    """A vector that R stores as the recipe for it: ``1:n``, or ``as.character`` of numbers."""
    if form in ("compact_intseq", "compact_realseq"):
        length, start, step = state.values
        sequence = start + step * np.arange(limit_length(int(length)))
        return sequence.astype(np.int64) if form == "compact_intseq" else sequence
    if form == "deferred_string":
        penalty = int(state._part(1).values[0])
        numbers = state._part(0).values.tolist()
        return np.array([spelled(number, penalty) for number in numbers], dtype=object)
    raise InputError(f"It holds a vector of the kind {form!r}, which only R can read.")


def spelled(number: float | None, penalty: int = 0) -> str | None:
    """A number as R writes it: with an exponent where that is shorter, by over ``penalty``."""
    if number is None or np.isnan(number):
        return None
    if isinstance(number, int):
        return str(number)
    plain = np.format_float_positional(number, 15, fractional=False, trim="-")
    short = np.format_float_scientific(number, 14, trim="-")
    return short if len(plain) > len(short) + penalty else plain
