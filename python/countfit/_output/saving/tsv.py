"""Tables as TSV, for R, pandas and spreadsheets."""

from __future__ import annotations

import re
from functools import cache
from itertools import chain, groupby

import numpy as np
import pandas as pd

from countfit import _core

# A spreadsheet runs what starts like this. Strands, such as "+" and "-;-", are harmless.
_FORMULA = re.compile(r"(?![-+;]+\Z)'*(\s*[-+=@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]|[,;]\s*=')


def as_tsv(frame: pd.DataFrame) -> bytes:
    """Floats keep every digit, and a missing value is NA. The index is the first column.

    Text that a spreadsheet would take for a formula gets a leading apostrophe.
    """

    def text(value: object) -> str:
        return spelled(str(value), isinstance(value, str))

    @cache
    def spelled(cell: str, is_text: bool) -> str:
        if is_text and _FORMULA.match(cell):
            cell = "'" + cell
        return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell

    def cells(column: pd.Series | pd.Index) -> list[str]:
        present = np.asarray(column.notna())
        written = np.full(len(column), "NA", dtype=object)
        spell = repr if column.dtype.kind in "biuf" else text
        written[present] = list(map(spell, column[present].tolist()))
        return written.tolist()

    columns = [cells(frame.index)]
    for floats, run in groupby((c for _, c in frame.items()), lambda c: c.dtype.kind == "f"):
        if floats:
            block = np.column_stack([column.to_numpy(float, na_value=np.nan) for column in run])
            columns.append(_core.spell_rows(block, block.shape[1]))
        else:
            columns += map(cells, run)
    rows = chain([map(text, [frame.index.name, *frame.columns])], zip(*columns, strict=True))
    return "\n".join([*map("\t".join, rows), ""]).encode(errors="backslashreplace")
