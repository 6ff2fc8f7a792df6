"""Subjects: the independent units, such as people or mice, that may each have several samples."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from .variables import column_of, is_missing, misspelled

Subject: TypeAlias = str | Literal[False] | None
"""A column of the metadata; False if every sample is independent; None to look for a column."""

_RANDOM_INTERCEPT = re.compile(r"\(\s*1\s*\|\s*(`[^`]+`|[^()|`]+?)\s*\)")


def split_subject(formula: str, subject: Subject, metadata: pd.DataFrame) -> tuple[str, Subject]:
    """The formula without its ``(1|subject)``, and the subject that it or the option names."""
    named = [name.strip("`") for name in _RANDOM_INTERCEPT.findall(formula)]
    if not named:
        return formula, subject
    # In "cage/mouse" the cages are the independent units.
    named = [name if name in metadata else name.partition("/")[0].strip() for name in named]
    if len(meant := dict.fromkeys([*named, *([] if subject is None else [subject])])) > 1:
        raise InputError(
            f"The formula and the options give several subjects: {ids.listing(meant)}. Keep the "
            "one whose units are independent: for mice in cages, the cage."
        )
    left, tilde, right = formula.rpartition("~")
    pattern = _RANDOM_INTERCEPT.pattern
    right = re.sub(rf"\s*\+\s*{pattern}(?=\s*([+-]|$))", "", f"+{right}").strip().removeprefix("+")
    return f"{left}{tilde} {right.strip() or 1}".strip(), named[0]


def check_subject(subject: Subject, metadata: pd.DataFrame) -> None:
    """Refuse what names no column, and subjects that a slip of the keyboard has split in two."""
    if subject is None or subject is False:
        return
    if not isinstance(subject, str):
        raise InputError("subject must be the name of a column of the metadata, or False.")
    labels = ids.as_text(column_of(metadata, subject, "subject names").dropna().unique())
    # Case may tell ids apart, as it does in "Ab1" and "AB1". Spaces do not.
    if len(odd := misspelled(labels, fold_case=False)):
        raise InputError(
            f"{subject!r} has subjects that are spelled almost alike: {ids.listing(odd)}. "
            "Correct that."
        )


def subject_codes(column: pd.Series) -> np.ndarray:
    """A code for each sample, by first appearance. One without a label is a subject of its own."""
    codes = pd.factorize(column)[0]
    return pd.factorize(np.where(is_missing(column), -1 - np.arange(len(codes)), codes))[0]


def crossed(*codes: np.ndarray) -> np.ndarray:
    """A code for each combination of codes, by first appearance."""
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for more in codes:
        combined = pd.factorize(combined * (int(more.max()) + 2) + more)[0]
    return combined


def kinds_within(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each group, numbered from 0, how many distinct codes its samples have."""
    return np.bincount(groups[np.unique(crossed(groups, codes), return_index=True)[1]])
