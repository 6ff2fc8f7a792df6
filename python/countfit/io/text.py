"""Delimited text: find the separator, the header and the rows, and split them into cells."""

import csv
import functools
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.ids import listing, shorten

from . import names
from .numbers import MISSING, is_number, is_plain

_COMMENT = ("#", "!", '"#', '"!', "```")  # "!" is GEO's
NO_TABLE = "There is no table in it: found no header with rows below it."
# The layout is judged from this many lines, spread over the file.
_SAMPLE_LINES = 40
# pandas 3 never copies here, and has dropped the keyword.
_NO_COPY = {"copy": False} if pd.__version__.startswith("2.") else {}
GCT_VERSION = re.compile(r"\W*#1\.[23]\W*$")


@dataclass
class Delimited:
    """A table whose rows are still lines of text."""

    header: list[str]
    lines: list[str]
    delimiter: str | None
    """None stands for runs of spaces."""
    margin: int
    """The number of empty columns at the left."""
    preamble: list[str]
    """The lines down to the header, which is the last of them."""
    notices: list[str]

    def cells(self, line: str) -> list[str]:
        return _trimmed(line, self.delimiter)[self.margin :]

    def first_cell(self, line: str) -> str:
        return line.split(self.delimiter, self.margin + 1)[: self.margin + 1][-1].strip(' "')

    def text_frame(self) -> pd.DataFrame:
        """Every cell as text. Rows that stop short are filled with empty cells."""
        stop = self.margin + len(self.header)
        grid = np.full((len(self.lines), len(self.header)), "", dtype=object)
        strip = functools.cache(str.strip)  # equal cells then share one string
        for row, line in zip(grid, self.lines, strict=True):
            cells = list(map(strip, _split(line, self.delimiter)))
            if any(cells[stop:]) or any(cells[: self.margin]):
                raise InputError(
                    f"The row {shorten(line, 60)!r} has more cells than the header's "
                    f"{len(self.header):,}. Name every column, and put quotes around a cell that "
                    "holds the separator."
                )
            cells = cells[self.margin : stop]
            row[: len(cells)] = cells
        return pd.DataFrame(grid, columns=self.header, dtype=object)

    def frame(self, stays_text: Callable[[str], bool]) -> pd.DataFrame:
        """Like ``text_frame``, but many times as fast where the numbers are spelled plainly.

        Those columns come back as numbers, but for the first and any that ``stays_text``.
        """
        sample = _sample(self.lines)
        rows = [[cell.strip() for cell in _split(line, self.delimiter)] for line in sample]
        width = len(self.header)
        if self.margin or any(len(row) != len(rows[0]) or len(row) < width for row in rows):
            return self.text_frame()
        columns = [set(column) for column in zip(*rows, strict=True)]
        numbers = set(filter(is_number, set().union(*columns)))
        numeric = [
            0 < j < width and column <= numbers and not stays_text(self.header[j])
            for j, column in enumerate(columns)
        ]
        numbers = set().union(*itertools.compress(columns, numeric))
        if not is_plain(numbers) or any(f'{self.delimiter} "' in line for line in sample):
            return self.text_frame()
        try:
            frame = self._parsed(numeric, "".join(numbers))
        except ValueError:  # a cell or row unlike the sample
            return self.text_frame()
        if frame.shape != (len(self.lines), len(numeric)):
            return self.text_frame()
        for j in np.flatnonzero(np.logical_not(numeric)):
            frame[j] = pd.Series(list(map(str.strip, frame[j].tolist())), dtype=object)
            if j >= width and any(frame.pop(j)):
                return self.text_frame()
        frame.columns = pd.Index(self.header, dtype=object)
        return frame

    def _parsed(self, numeric: list[bool], digits: str) -> pd.DataFrame:
        """pandas is twice as fast on decimals; NumPy on integers, and exact on 1.3000000e+03."""
        if self.delimiter and "." in digits and "e+" not in digits.lower():
            return pd.read_csv(
                io.BytesIO("\n".join(self.lines).encode()),
                sep=self.delimiter,
                header=None,
                dtype={j: float if number else object for j, number in enumerate(numeric)},
                na_filter=False,
            )
        kind = np.int64 if digits.isdigit() else np.float64
        runs = [(number, len(list(run))) for number, run in itertools.groupby(numeric)]
        layout = np.dtype([("", kind if number else object, (n,)) for number, n in runs])
        with warnings.catch_warnings():
            # Before NumPy 2.3, a fraction among integers is cut short with only this warning.
            warnings.simplefilter("error", DeprecationWarning)
            records = np.loadtxt(
                self.lines, layout, comments=None, delimiter=self.delimiter, quotechar='"', ndmin=1
            )
        blocks = [records[field] for field in layout.names or ()]
        frames = [pd.DataFrame(block, dtype=block.dtype, copy=False) for block in blocks]
        return pd.concat(frames, axis=1, ignore_index=True, **_NO_COPY)


def split(text: str, *, counts: bool) -> Delimited:
    """Find the table in ``text``, taking its first row as the header. ``counts`` have numbers."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\xa0", " ")  # as copied from a web page
    lines = [line for line in text.split("\n") if line.lstrip(' \t,;|"\x1a')]
    if lines and re.fullmatch(r'"?sep=.[\W]*', lines[0]):  # for Excel
        del lines[0]
    if not (sample := _sample(lines)):
        raise InputError(NO_TABLE)
    delimiter = _delimiter(sample, counts)
    if '"' in text:
        lines = _rejoined(lines, delimiter)
    rows = [_trimmed(line, delimiter) for line in _sample(lines)]
    margin = min(next((j for j, cell in enumerate(row) if cell), 0) for row in rows)
    table = Delimited([], lines, delimiter, margin, [], [])
    body = [row[margin:] for row in rows]
    width = _usual([len(row) for row in body if len(row) > 1] or [1])
    numeric = sum(map(_has_numbers, body)) * 2 >= len(body)

    # GCT opens with its version and its dimensions, and the second of those can pass for a row.
    start = next((i + 2 for i, line in enumerate(lines[:9]) if GCT_VERSION.match(line)), 0)
    while start + 1 < len(lines):
        row, following = map(table.cells, lines[start : start + 2])
        if not _is_title(row, following, width, numeric):
            break
        start += 1
    if start + 1 >= len(lines) and not (counts and start == 0 and numeric):
        raise InputError(NO_TABLE)
    table.preamble, table.header = lines[: start + 1], table.cells(lines[start])
    table.lines = _body(table, lines[start + 1 :], lines[start], width, counts)
    if titles := [line for line in lines[:start] if not line.startswith(_COMMENT)]:
        titles = [" ".join(filter(None, _trimmed(line, delimiter))) for line in titles]
        table.notices.append(f"Left out the lines above the header: {listing(titles, 3)}.")
    if len(table.header) == width - 1 and table.lines:
        _complete_header(table, body[-1], counts)
    return table


def _complete_header(table: Delimited, row: list[str], counts: bool) -> None:
    """R leaves out the name of the ids. Yet the name that is lacking may be the last column's."""
    header = table.header
    lacks_last = names.is_id(header[0]) and is_number(row[1 % len(row)])
    if counts and len(_split(table.preamble[-1], table.delimiter)) > table.margin + len(header):
        # It ends in a separator, as it also does after a spreadsheet has saved R's file again.
        ids_last = is_number(row[0]) and not (is_number(row[-1]) or names.is_annotation(header[-1]))
        lacks_last = lacks_last or ids_last or len(header) == 1
        if not lacks_last:
            table.notices.append(f"The header is one name short: took {header[0]!r} for column 2.")
    table.header = [*header, ""] if lacks_last else ["", *header]


def _split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    if delimiter is None:
        line, delimiter = line.replace("\t", " ").strip(), " "
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _trimmed(line: str, delimiter: str | None) -> list[str]:
    cells = [cell.strip() for cell in _split(line, delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _sample(lines: list[str]) -> list[str]:
    spread = lines[:: len(lines) // (25 * _SAMPLE_LINES) + 1]
    plain = [line for line in spread if not line.startswith(_COMMENT)] or spread
    return plain[:: len(plain) // _SAMPLE_LINES + 1]


def _usual(widths: list[int]) -> int:
    """The commonest width; the greater where two are as common."""
    return max(Counter(widths).items(), key=lambda item: item[::-1])[0]


def _has_numbers(row: list[str]) -> bool:
    return any(is_number(cell) or (cell and cell in MISSING) for cell in row[1:])


def _delimiter(sample: list[str], counts: bool) -> str | None:
    """The separator that cuts most lines alike. Spaces occur in names, so they come last."""

    def score(delimiter: str | None) -> tuple[bool, int]:
        rows = [_split(line, delimiter) for line in sample]
        rows = [row for row in rows if len(row) > 1]
        usual = _usual([len(row) for row in rows] or [0])
        alike = sum(usual - 1 <= len(row) <= usual for row in rows)
        numeric = sum(any(is_number(cell.strip()) for cell in row[1:]) for row in rows)
        return (numeric * 3 if counts else len(rows) * 2) >= len(sample), alike

    if score("\t")[0]:
        return "\t"
    best = max(";,|", key=score)
    if score(best)[0]:
        return best
    return None if score(None)[0] else max("\t;,", key=score)


def _rejoined(lines: list[str], delimiter: str | None) -> list[str]:
    """Join the lines of a quoted cell that holds line breaks."""
    edge = re.escape(delimiter or " ")
    opens = re.compile(rf'(^|{edge}) *"([^"]|"")*$')
    closes = re.compile(rf'([^"]|"")*" *({edge}|$)')
    joined, rest = [], iter(lines)
    for line in rest:
        while line.count('"') % 2 and opens.search(line) and not line.startswith(("#", "!")):
            parts = [line]
            for part in rest:
                parts.append(part)
                if '"' in part.replace('""', ""):
                    break
            if len(parts) == 1 or not closes.match(parts[-1]):
                raise InputError(f"A quote is never closed in the row {shorten(line, 60)!r}.")
            line = " ".join(parts)
        joined.append(line)
    return joined


def _is_title(row: list[str], following: list[str], width: int, numeric: bool) -> bool:
    """Whether ``row`` is above the header, in a table of this width with or without numbers."""
    filled = [cell for cell in row if cell]
    if len(filled) * 2 < width or len(row) < width - 1 or row[0].startswith(("!", "##", "```")):
        return True
    corner = following[0] if following else ""
    only_corner_empty = not corner and not (_has_numbers(following) and "" in following[1:])
    header_follows = (
        only_corner_empty or names.is_id(corner) or (numeric and not _has_numbers(following))
    )
    if row[0].startswith("#"):
        header_follows &= not corner.startswith("#q2:")
        return len(row) < width or (header_follows and not names.is_id(row[0]))
    if len(row) < width:
        return header_follows or (len(row) == 1 and " " in row[0])
    # A row of groups above the samples' names, or a title that happens to hold the separator.
    distinct = len(set(following)) == len(following) >= width
    repeats = len(set(row)) < len(row)
    named = names.is_id(corner) and not names.is_id(row[0])
    return (
        numeric
        and header_follows
        and distinct
        and not _has_numbers(following)
        and (repeats or named)
    )


def _body(table: Delimited, lines: list[str], header: str, width: int, counts: bool) -> list[str]:
    """The rows, without comments, repeated headers and notes below the table."""

    def is_comment(line: str) -> bool:
        return line.startswith(_COMMENT) and len(table.cells(line)) < max(width, 2)

    def is_note(line: str) -> bool:
        cells = table.cells(line)
        if counts and _has_numbers(cells):
            return False
        return len(cells) < width and " " in "".join(cells[:1]) and (counts or len(cells) == 1)

    repeated = None if _has_numbers(table.header) else header
    lines = [
        line for line in lines if line != repeated and not (line[0] in '#!"`' and is_comment(line))
    ]
    second = table.cells(lines[0]) if lines else [""]
    heading = not second[0] or names.is_id(second[0]) or names.is_covariate(second[0])
    if counts and heading and lines and not _has_numbers(second):
        table.notices.append(f"Left out a second row of headings: {listing(second, 3)}.")
        del lines[0]
    notes: list[str] = []
    while lines and is_note(lines[-1]):
        notes.insert(0, " ".join(table.cells(lines.pop())))
    if notes:
        table.notices.append(f"Left out the lines below the table: {listing(notes, 3)}.")
    return lines
