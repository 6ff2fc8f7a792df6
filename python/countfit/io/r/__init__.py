"""R's files (.rds and .RData) as data. Nothing in them is ever evaluated."""

import re

import pandas as pd

from countfit._base.errors import InputError

from . import tables
from .values import RValue

# What save() puts first, if anything; the encoding of the numbers; the version of the format.
_START = re.compile(
    rb"(?P<saved>RD[XA][23]\r?\n)?"
    rb"(?:(?P<binary>X\n)(?=\0\0\0[\2\3])|A\r?\n(?=[23]\r?\n\d{6}\r?\n\d{6}\r?\n))"
)


def is_r_file(head: bytes) -> bool:
    return bool(_START.match(head))


def load(data: bytes) -> dict[str, RValue]:
    """The objects by name. The one object of an .rds file is named ""."""
    from .parsing import parse

    if (start := _START.match(data)) is None:
        raise InputError("This is not a file of R's.")
    content = RValue(parse(memoryview(data)[start.end() :], binary=bool(start["binary"])))
    return content.items if start["saved"] else {"": content}


def only_frame(data: bytes, notices: list[str]) -> pd.DataFrame:
    """The one data frame or matrix in a file, such as a sample sheet or a taxonomy."""
    found = [
        x
        for x in load(data).values()
        if tables.is_frame(x) or (x.is_vector and tables.is_matrix(x))
    ]
    if len(found) != 1:
        raise InputError(
            f"It must hold one data frame, but holds {len(found):,}. In R, save that one alone: "
            'saveRDS(as.data.frame(x), "table.rds").'
        )
    return tables.frame(found[0], notices)
