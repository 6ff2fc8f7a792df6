"""Ids are text. This module checks them, joins by them and suggests near matches."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .errors import InputError

# What aligners and counting tools append to a sample's name.
_TOOL_SUFFIX = re.compile(
    r"([._-]?(Aligned|ReadsPerGene)\..*|[._](genes|isoforms)\.results.*"
    r"|[._-](bam|sam|cram|sorted|markdup|dedup|htseq|featurecounts|counts?|abundance|quant|sf"
    r"|fastq|fq|txt|tsv|csv|tab|out|gbgout|gct|gene_reads|xlsx|gz|bz2|xz|zst|zip))+$",
    re.IGNORECASE,
)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(shorten(str(name))) for name in names[:most]) + rest


def shorten(text: str, most: int = 100) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def option(name: str, value: str | bool) -> str:
    """Spell an option for Python and for the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f'{name}="{value}" (--{flag} {value})'


def as_text(labels: Iterable[object]) -> pd.Index:
    """Labels as text, with "" for a missing one."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "U":
        labels = labels.tolist()  # NumPy's own strings would show as np.str_('a')
    listed = labels if isinstance(labels, pd.Index | pd.Series) else list(labels)
    # An index keeps what pandas has found out about it, such as that it is unique.
    is_plain = type(listed) is pd.Index and pd.api.types.is_object_dtype(listed)
    index: pd.Index = listed if is_plain else pd.Index(listed, dtype=object, tupleize_cols=False)
    if index.inferred_type == "string":
        return index.rename(None)
    return pd.Index([_text(label) for label in index], dtype=object)


def is_default(index: pd.Index) -> bool:
    """Whether an index only numbers its rows from 0, as pandas does where there are no ids."""
    return isinstance(index, pd.RangeIndex) and (index.name, index.start, index.step) == (
        None,
        0,
        1,
    )


def _text(label: object) -> str:
    if isinstance(label, tuple):
        return "_".join(map(_text, label))
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    if pd.isna(label) is True:
        return ""
    # One missing value turns a column of whole numbers into floats.
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def checked(labels: Iterable[object], what: str) -> pd.Index:
    """Labels as ids: text, present and distinct."""
    ids = as_text(labels)
    if "" in ids:
        blank = np.flatnonzero(ids == "")
        after = f", after {listing([ids[blank[0] - 1]])}," if blank[0] else ""
        raise InputError(f"The {what} at position {blank[0] + 1}{after} has no id. Give it one.")
    refuse_duplicates(ids, f"{what} ids")
    return ids


def refuse_duplicates(
    ids: pd.Index,
    what: str,
    way_out: str = "Give each its own id, or merge them.",
    place: str = "positions",
) -> None:
    """Name the ids that repeat and where they are, counting from 1. Blanks are passed over."""
    if ids.is_unique or not len(twice := ids[ids.duplicated() & (ids != "")].unique()):
        return
    shown = []
    for name in twice[:5]:
        where = [str(i + 1) for i in np.flatnonzero(ids == name)]
        shown.append(
            f"{listing([name])} ({place} {', '.join(where[:5])}{', ...' * (len(where) > 5)})"
        )
    rest = f" and {len(twice) - 5:,} more" if len(twice) > 5 else ""
    dates = as_text(twice).str.fullmatch(r"\d{1,2}-[A-Z][a-z]{2}|\d{4}-\d\d-\d\d.*").any()
    raise InputError(
        f"Duplicate {what}: {', '.join(shown)}{rest}. {way_out}"
        + (" A spreadsheet seems to have turned names into dates." if dates else "")
    )


def without_tool_suffix(name: str) -> str:
    """The sample's name within a file's name."""
    return _TOOL_SUFFIX.sub("", name)


def _key(name: str) -> str:
    """An id without its folder, tool suffix, case, punctuation, R's X and leading zeros."""
    name = unicodedata.normalize("NFKC", re.split(r"[/\\]", name)[-1])
    name = without_tool_suffix(name).casefold()
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^x(?=[\d._])", "", name))
    return " ".join(word.lstrip("0") or "0" for word in words)


def respellings(ids: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """Pair ids with the ``others`` that are the same name spelled another way, one to one."""
    by_key: dict[str, list[str]] = {}
    for other in others:
        by_key.setdefault(_key(other), []).append(other)
    pairs = pd.Series(
        {name: found[0] for name in ids if len(found := by_key.get(_key(name), [])) == 1},
        dtype=object,
    )
    return dict(pairs.drop_duplicates(keep=False).items())


def suggestions(ids: Iterable[str], others: Iterable[str], most: int = 5) -> str:
    """A sentence that proposes a near match for the first few ids, or ""."""
    # Fuzzy matching is slow, and a few thousand candidates are enough to show a pattern.
    keys = {_key(other): other for other in list(others)[:5000]}
    pairs = []
    for name in list(ids)[:most]:
        key = _key(name)
        inside = [k for k in keys if k and (f" {k} " in f" {key} " or f" {key} " in f" {k} ")]
        inside.sort(key=lambda k: abs(len(k) - len(key)))
        if near := inside or difflib.get_close_matches(key, keys, n=1, cutoff=0.7):
            pairs.append(f"{shorten(name)!r} may be {shorten(keys[near[0]])!r}")
    return f" Near matches: {'; '.join(pairs)}." if pairs else ""


def positions(
    samples: pd.Index, labels: Iterable[object], where: str, advice: str = ""
) -> np.ndarray:
    """Where each sample is among ``labels``. Every sample must be there exactly once."""
    ids = as_text(labels)
    wanted = np.flatnonzero(ids.isin(samples))
    refuse_duplicates(
        ids.where(ids.isin(samples), ""), f"sample ids in {where}", "Keep one of each.", "rows"
    )
    found = ids[wanted].get_indexer(samples)
    if (found < 0).any():
        absent, spare = samples[found < 0], ids.delete(wanted)
        raise InputError(
            f"{len(absent):,} of the table's {len(samples):,} samples are not in {where}: "
            f"{listing(absent)}."
            + (f" Only in {where}: {listing(spare)}." if len(spare) else "")
            + suggestions(absent, spare)
            + f" Samples are joined by id, so make the ids agree.{advice}"
        )
    return wanted[found]
