"""A study as a differential test needs it: independent samples, all with reads."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from .hypothesis import Hypothesis, hypothesis_for, partners_of
from .inputs import with_notice
from .likeness import find_subject
from .replicates import COLUMN, Replicates, find_replicates
from .study import Study
from .subjects import crossed, kinds_within
from .terms import ContrastLike, Target, target_of, targets
from .units import summed
from .variables import column_of

# A difference within P subjects has the variance 2σ²/P, and one between S subjects 4σ²/S. Subjects
# commonly explain half of σ², so blocks are the better test from a quarter of the subjects up.
_FEWEST_PAIRED = 0.25


class Comparison(NamedTuple):
    """What to hand to a differential test."""

    study: Study
    """Its samples are the units of the test. Its settings have the subject that was used, and the
    notices on how the units arose."""
    hypothesis: Hypothesis
    units: np.ndarray
    """For each sample of the original study, the position of its unit, or −1 if it is left out."""


def comparison_of(
    study: Study, term: str | None = None, contrast: ContrastLike = None
) -> Comparison:
    """The test of `term`, or of a contrast of its levels, among independent units with reads.

    The samples that share a subject and a level of the term are summed. Subjects with several
    levels are then blocks. If the study names no subject, one is looked for in its metadata,
    and then technical replicates in its counts.
    """
    # Chosen first, so that the default does not move when a variable loses its samples.
    target = target_of(study.design, term, contrast)
    used = study.size_factors > 0
    study = study.select(samples=used)
    hypothesis = hypothesis_for(study.design, target)
    found = Comparison(study, hypothesis, np.arange(np.count_nonzero(used)))
    if study.subject:
        found = _by_subject(study, target, hypothesis)
    elif study.subject is None and (likeness := find_subject(study, hypothesis)):
        finding = (
            f"Samples that share a value of {likeness.column!r} are more alike than other "
            "replicates"
        )
        found = _by_unnamed_subject(
            study.replace(subject=likeness.column), finding, target, hypothesis
        )
    elif study.subject is None and (replicates := find_replicates(study)).any:
        study, finding = _with_sets(study, replicates)
        found = _by_unnamed_subject(study, finding, target, hypothesis)
    return found._replace(units=_spread(found.units, used))


def _spread(units: np.ndarray, kept: np.ndarray) -> np.ndarray:
    everywhere = np.full(len(kept), -1)
    everywhere[kept] = units
    return everywhere


def units_of(study: Study) -> Study:
    """The independent units with reads of a study whose design has nothing to compare."""
    study = study.select(samples=study.size_factors > 0)
    if study.subject is None and (replicates := find_replicates(study)).any:
        study, finding = _with_sets(study, replicates)
        study = _noting(study, f"{finding}, so they were summed.")
    if (subjects := study.subjects) is None:
        return study
    subjects = crossed(subjects)
    return summed(study, subjects, None, ids.as_text(_labels(study, subjects)))


def _with_sets(study: Study, replicates: Replicates) -> tuple[Study, str]:
    """The study with technical replicates as its subjects, and that finding in words."""
    table, labels = study.table.select(), replicates.labels(study.table.sample_ids)
    table.metadata = table.metadata.assign(**{COLUMN: labels})
    repeats = ids.listing(labels.index[labels != labels.index])
    finding = f"The samples {repeats} repeat others but for counting noise, as one library would"
    return study.replace(table=table, subject=COLUMN), finding


def _by_unnamed_subject(
    study: Study, finding: str, target: Target, hypothesis: Hypothesis
) -> Comparison:
    name = str(study.subject)
    way_out = f"If every sample is independent, say {ids.option('subject', False)}."
    doubt = InputError(
        f"{finding}, so they do not count as independent. But with {name!r} as the subject, a "
        f"group of {target.name!r} has no replicates. {way_out} If {name!r} is not the subject, "
        f"name the one that is: {ids.option('subject', 'NAME')}."
    )
    notice = f"{finding}, so {name!r} was taken as the subject. {way_out}"
    try:
        found = _by_subject(_noting(study, notice), target, hypothesis)
    except InputError:
        raise doubt from None
    groups = found.hypothesis.groups
    if groups is not None and np.bincount(groups.codes)[: 2 if target.contrast else None].min() < 2:
        raise doubt
    return found


def _noting(study: Study, notice: str) -> Study:
    return study.replace(table=with_notice(study.table, notice))


def _by_subject(study: Study, target: Target, hypothesis: Hypothesis) -> Comparison:
    name, subjects = str(study.subject), study.subjects
    assert subjects is not None
    at_origin = _at_origin(study, target, subjects, hypothesis.levels)
    kept = _comparable(study, hypothesis, subjects, at_origin)
    if (unmatched := at_origin & ~kept).any():
        study = _noting(
            study,
            f"Only some subjects have several levels of {target.name!r}. So that the units are "
            f"independent, {unmatched.sum():,} samples were left out: "
            f"{ids.listing(study.table.sample_ids[unmatched])}.",
        )
    subjects = crossed(subjects[kept])
    units = crossed(subjects, hypothesis.levels[kept])
    blocked, n_units = units.max() > subjects.max(), int(units.max()) + 1
    each = f"each {name}" + f" and level of {target.name}" * bool(blocked)
    if n_units < len(units):
        study = _noting(study, f"Summed {len(units):,} samples into {n_units:,}: one for {each}.")
    try:
        part = study.select(samples=kept)
        labels = _labels(part, subjects)
        names = ids.as_text(labels)
        if blocked and hypothesis.groups is not None:
            names = names + ":" + ids.as_text(hypothesis.groups[kept])
        part = summed(part, units, labels if blocked else None, names)
        found = hypothesis_for(part.design, target)
    except InputError as error:
        raise InputError(
            f"With {name!r} as the subject there is one sample for {each}, {n_units:,} in all. "
            f"{error}"
        ) from None
    if found.n_tested < hypothesis.n_tested or found.contrast != hypothesis.contrast:
        raise InputError(
            f"Some levels of {target.name!r} differ within subjects and others between them, "
            "and no one test covers both. Compare two levels at a time with contrast (--contrast)."
        )
    clause = f"within each {name}" if blocked else f"between {n_units:,} subjects ({name})"
    found = replace(
        found,
        subject=name,
        subjects=subjects[np.unique(units, return_index=True)[1]] if blocked else None,
        conditions=(*hypothesis.conditions, clause),
    )
    return Comparison(part, found, _spread(units, kept))


def _labels(study: Study, subjects: np.ndarray) -> pd.Series:
    """Each sample's subject, as a factor. One without a label goes by its sample's id."""
    column = column_of(study.table.metadata, str(study.subject))
    first = np.unique(subjects, return_index=True)[1]
    names = ids.as_text(column.iloc[first])
    names = names.where(
        (names != "") & ~names.duplicated(), study.table.sample_ids[first] + " alone"
    )
    return pd.Series(pd.Categorical.from_codes(subjects, names), name=column.name)


def _at_origin(
    study: Study, target: Target, subjects: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The samples at the reference of the factors that interact with the term and vary in a unit.

    The effect is defined there, and a sum over those factors would mix in the interaction.
    """
    design, units = study.design, crossed(subjects, levels)
    kept = np.ones(len(units), dtype=bool)
    for name in partners_of(design, target):
        values, own = design.variables[name], targets(design).get(name)
        if kinds_within(units, pd.factorize(values)[0]).max() == 1:
            continue
        kept &= own is not None and ~design.all_columns[list(own.columns)].to_numpy().any(axis=1)
        if not kept.any():
            raise InputError(
                f"{target.name!r} interacts with {name!r}, which varies within subjects, and no "
                f"sample is at a reference level of {name!r}. Test the interaction, or drop it "
                f"to test {target.name!r} over all of {name!r}."
            )
    return kept


def _comparable(
    study: Study, hypothesis: Hypothesis, subjects: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """Which samples to keep, so that every subject has several levels, or every subject has one."""
    levels, kept = hypothesis.levels, among.copy()
    own = crossed(subjects[kept])
    several = kinds_within(own, levels[kept])[own] > 1
    if not several.any():
        return kept
    compared = kept.copy()
    if hypothesis.contrast and hypothesis.groups is not None:
        compared &= hypothesis.groups.codes < 2
    kinds = kinds_within(crossed(subjects[compared]), levels[compared])
    n_paired = np.count_nonzero(kinds > 1)
    if n_paired >= max(2, _FEWEST_PAIRED * len(kinds)) or study.subject in study.design.variables:
        kept[kept] = several
        return kept
    # Each subject keeps the level that the fewest subjects have.
    pairs = pd.DataFrame({"subject": subjects, "level": levels})[compared].drop_duplicates()
    pairs["commonness"] = pairs.groupby("level")["subject"].transform("size")
    rarest = pairs.sort_values("commonness", kind="stable").groupby("subject")["level"].first()
    return compared & (rarest.reindex(subjects).to_numpy() == levels)
