"""Tables as TSV, for R, pandas and spreadsheets."""

from __future__ import annotations

import re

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
        cell = str(value)
        if isinstance(value, str) and _FORMULA.match(cell):
            cell = "'" + cell
        return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell

    def cells(column: pd.Series | pd.Index) -> list[str]:
        present = np.asarray(column.notna())
        written = np.full(len(column), "NA", dtype=object)
        values = column[present]
        if column.dtype.kind == "f":
            written[present] = _core.spell_floats(values.to_numpy(float))
        else:
            written[present] = list(
                map(repr if column.dtype.kind in "biu" else text, values.tolist())
            )
        return written.tolist()

    columns = [cells(frame.index), *(cells(column) for _, column in frame.items())]
    rows = [map(text, [frame.index.name, *frame.columns]), *zip(*columns, strict=True)]
    return "".join("\t".join(row) + "\n" for row in rows).encode(errors="backslashreplace")
