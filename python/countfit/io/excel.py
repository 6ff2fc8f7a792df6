"""Workbooks. A worksheet becomes text, so that it is read by the same rules."""

import io
import warnings

import pandas as pd

from countfit._base.errors import InputError
from countfit._base.ids import listing, option

from .files import require


def worksheet(data: bytes, sheet: str | int | None, option_name: str | None) -> tuple[str, str]:
    """A worksheet (by default the first with a table) as TSV, and a remark about the others."""
    require("python_calamine", "excel")
    quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)  # pandas' calls
    with quiet, pd.ExcelFile(io.BytesIO(data), engine="calamine") as book:
        titles = book.sheet_names
        if isinstance(sheet, int) and 0 <= sheet < len(titles):
            sheet = titles[sheet]
        if sheet is not None and sheet not in titles:
            raise InputError(f"There is no worksheet {sheet!r}, only {listing(titles)}.")
        for title in titles if sheet is None else [sheet]:
            cells = pd.read_excel(book, title, header=None, dtype=object, na_filter=False)
            if min(cells.shape) > 1:
                break
    way_out = f"; {option(option_name, 'NAME')} chooses another" if option_name else ""
    remark = f"Read the worksheet {title!r} of {listing(titles)}{way_out}."
    return cells.to_csv(sep="\t", header=False, index=False), (
        remark if sheet is None and len(titles) > 1 else ""
    )
