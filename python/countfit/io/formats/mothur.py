"""mothur's tables: ``.shared`` files, and ``.count_table`` in its compressed form."""

import re
from dataclasses import replace

import numpy as np

from countfit._base import ids
from countfit._base.errors import InputError
from countfit.io import text
from countfit.io.options import ReadingOptions
from countfit.io.raw import Raw, labelled, oriented
from countfit.io.sheets import Sheet
from countfit.io.source import Source

_HEADINGS = ("label", "group", "numotus")
_PAIR = re.compile(r"(\d+),(\d+)")


def is_shared(table: text.Delimited) -> bool:
    return len(_own_columns(table)) == len(_HEADINGS)


def _own_columns(table: text.Delimited) -> list[int]:
    """Where the label, the sample and the number of OTUs are."""
    header = [name.lower().replace(" ", "") for name in table.header]
    return [header.index(name) for name in _HEADINGS if name in header]


def keep_one_label(table: text.Delimited, options: ReadingOptions) -> ReadingOptions:
    """Keep one label's rows. The header is that of the label with the most OTUs."""
    places = _own_columns(table)
    heading, group, size = (table.header[j] for j in places)
    labels = ["".join(table.cells(line)[places[0] : places[0] + 1]) for line in table.lines]
    choices = list(dict.fromkeys(labels))
    label = choices[0] if options.label is None and len(choices) == 1 else str(options.label)
    if label not in choices:
        raise InputError(
            f"This mothur file has a table for each of the labels {ids.listing(choices, 20)}. "
            f"Choose one, as with {ids.option('label', choices[0])}."
        )
    table.lines = [line for line, own in zip(table.lines, labels, strict=True) if own == label]
    table.header = table.header[: max(len(table.cells(line)) for line in table.lines)]
    return replace(
        options,
        samples_in=options.samples_in or "rows",
        id_column=group,
        annotation_columns=(*options.annotation_columns, heading, size),
    )


def is_compressed(source: Source) -> bool:
    return "#Compressed Format" in source.text[:200]


def read_compressed(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """A row has its id, its total, and ``number,count`` for each sample that has reads of it."""
    from scipy.sparse import coo_array

    lines = source.text.replace('"', "").partition("#Compressed Format")[2].splitlines()[1:]
    legend, _, *rows = filter(None, map(str.split, lines))
    samples = dict(cell.lstrip("#").split(",", 1) for cell in legend)
    places = {number: j for j, number in enumerate(samples)}
    entries: list[tuple[int, int, int]] = []
    for i, (name, *cells) in enumerate(rows):
        pairs = [pair for pair in map(_PAIR.fullmatch, cells[1:]) if pair and pair[1] in places]
        if len(pairs) != len(cells) - 1 or cells[0] != str(sum(int(pair[2]) for pair in pairs)):
            raise InputError(
                f"The file is damaged or cut short: the counts of {ids.listing([name])} do not "
                "add up to its total. Write it again with mothur."
            )
        entries += [(i, places[pair[1]], int(pair[2])) for pair in pairs]
    row, column, count = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    matrix = coo_array((count, (row, column)), shape=(len(rows), len(samples)))
    raw = Raw(matrix, labelled(name for name, *_ in rows), labelled(samples.values()))
    return oriented(raw, "columns", sheet, options)
