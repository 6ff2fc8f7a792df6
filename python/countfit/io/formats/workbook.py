"""A count table in a worksheet."""

from dataclasses import replace

from countfit._base.errors import InputError
from countfit.io import excel, files
from countfit.io.options import ReadingOptions
from countfit.io.raw import Raw
from countfit.io.sheets import Sheet
from countfit.io.source import Source

from .delimited import from_text


def is_workbook(source: Source) -> bool:
    return files.is_workbook(source.head)


def read(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    content, remark = excel.worksheet(source.data, options.sheet, "sheet")
    try:
        raw = from_text(content, source.path, sheet, options)
    except InputError as error:
        raise InputError(f"{error} {remark}".strip()) from None
    return replace(raw, notices=[remark, *raw.notices] if remark else raw.notices)
