"""Numbers as people and spreadsheets spell them: 1,234 and 1.234,0 and 1 234."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.ids import as_text, option

MISSING = frozenset(("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"))
# Spreadsheets print a dash for zero, so it does not make a column text.
BLANK = MISSING | {"-", "–", "."}
_SPELLING = {
    decimal[0]: re.compile(
        rf"[+\-−]?(?=[{decimal}]?\d)(\d*|[1-9]\d{{0,2}}([{group}\s'’]\d{{2,3}})*[{group}\s'’]\d{{3}})"
        rf"([{decimal}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal, group in ((".．", ","), (",", "."))
}
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# One decimal in ten ends in a zero that is not printed. So this many values with exactly three
# digits after a point, and none with fewer, hint at thousands.
_FEWEST_TO_DOUBT = 10


def is_number(cell: str) -> bool:
    return any(spelling.fullmatch(cell) for spelling in _SPELLING.values())


def share_of_numbers(column: pd.Series) -> float:
    """Among a sample of the cells that are not missing; NaN if all are missing."""
    for part in (column.iloc[:: len(column) // 50 + 1], column):
        if cells := [cell.strip() for cell in as_text(part) if cell not in BLANK]:
            return sum(map(is_number, cells)) / len(cells)
    return np.nan


def is_plain(cells: Collection[str]) -> bool:
    """Whether these numbers surely mean what ``float`` makes of them."""
    marked = [cell for cell in cells if not cell.isdigit()]
    return all(re.fullmatch(r"-?\d*\.?\d+([eE][+-]?\d+)?", cell) for cell in marked) and not (
        marked and all(map(_EITHER.fullmatch, marked))
    )


def decimal_mark(
    cells: Collection[str], delimiter: str | None, notices: list[str], in_doubt: str | None = None
) -> str:
    """The decimal mark that these distinct cells use."""
    point, comma = ({c for c in cells if _SPELLING[mark].fullmatch(c)} for mark in ".,")
    if point != comma:
        return "." if len(point) >= len(comma) else ","
    either = sorted(filter(_EITHER.fullmatch, point))
    if in_doubt or not either:
        return in_doubt or "."
    mark = either[0][-4]
    # Where thousands are separated, small numbers have no mark and large ones all do.
    if not 0 < max((len(cell) for cell in point if cell.isdigit()), default=0) <= 3:
        return mark
    if delimiter != ";" and mark == ",":
        notices.append(f"Read commas as thousands separators, as in {either[0]}.")
        return "."
    if delimiter != ";" and len(either) < _FEWEST_TO_DOUBT:
        return "."
    raise InputError(
        f"Numbers such as {either[0]!r} can be read in two ways. If that is "
        f"{either[0].replace(mark, '')}, say {option('decimal', ',' if mark == '.' else '.')}; "
        f"if it has three decimals, say {option('decimal', mark)}."
    )


def parse(
    cells: np.ndarray, decimal: str | None, delimiter: str | None, notices: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The cells as floats, NaN where missing or unreadable, and which are unreadable."""
    codes, distinct = pd.factorize(cells.ravel(), use_na_sentinel=False)
    text = [cell.strip() for cell in as_text(distinct)]
    typed = [isinstance(cell, str) for cell in distinct]
    decimal = decimal or decimal_mark(np.array(text, dtype=object)[typed], delimiter, notices)
    values = np.array([_value(c, decimal if t else ".") for c, t in zip(text, typed, strict=True)])
    unreadable = np.isnan(values) & np.array([cell not in MISSING for cell in text], dtype=bool)
    return values[codes].reshape(cells.shape), unreadable[codes].reshape(cells.shape)


def _value(cell: str, decimal: str) -> float:
    if not _SPELLING[decimal].fullmatch(cell):
        return np.nan
    plain = cell.replace("−", "-").replace("．", ".")
    return float(re.sub(rf"[^\deE+\-{decimal}]", "", plain).replace(",", "."))
