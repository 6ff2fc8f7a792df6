"""From the `term` and `contrast` that a user gave, or left out, to a part of the design."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from .design import Design
from .labels import is_nuisance

ContrastLike: TypeAlias = Sequence[str | float] | None
"""Two levels: the numerator and the denominator. As in DESeq2, their term may come first."""


class Target(NamedTuple):
    """A part of the design to test."""

    name: str
    variables: tuple[str, ...]
    columns: tuple[str, ...]
    contrast: tuple[str, str] | None = None
    """Two levels of the variable or, if there is none, the two columns."""


def targets(design: Design) -> dict[str, Target]:
    """What varies in a design, in its order: each variable with its own terms, and interactions.

    So ``age + I(age^2)`` is one target, ``age``.
    """
    found: dict[str, Target] = {}
    for term in design.all_terms:
        variables, block = design.term_variables.get(term, ()), design.block(term)
        if np.ptp(block.to_numpy(), axis=0).any():
            name = ":".join(variables) or term
            earlier = found.pop(name).columns if name in found else ()
            found[name] = Target(name, variables, (*earlier, *block.columns))
    return found


def target_of(design: Design, term: str | None, contrast: ContrastLike) -> Target:
    """What `term` and `contrast` name. The default is the last variable with a term of its own."""
    choices = targets(design)
    if not choices:
        raise InputError(
            'A differential test needs groups to compare: give a design such as "~ condition".'
        )
    if contrast is None:
        return _default(design, choices) if term is None else _named(design, str(term), choices)
    term, pair = _parts(term, contrast)
    if term is None:
        having = [
            target
            for target in choices.values()
            if all(_find(level, levels_of(design, target)) is not None for level in pair)
        ]
        if not having and set(pair) <= set(design.all_columns.columns):
            return Target(" - ".join(pair), (), pair, pair)
        target = having[0] if len(having) == 1 else _default(design, choices)
    else:
        target = _named(design, term, choices)
    numerator, denominator = (_level(design, target, level) for level in pair)
    if numerator == denominator:
        raise InputError(f"contrast must be two different levels, not {numerator!r} twice.")
    return target._replace(contrast=(numerator, denominator))


def require_contrast(design: Design, target: Target) -> None:
    """Refuse a contrast of levels that have no samples in this design."""
    if target.contrast and target.contrast != target.columns:
        for level in target.contrast:
            _level(design, target, level)


def levels_of(design: Design, target: Target) -> list[str]:
    """The levels that a contrast can name: those of one factor, or a number's only two values."""
    values = values_of(design, target)
    if values is None or (values.dtype != "category" and values.nunique() != 2):
        return []
    return list(ids.as_text(values.astype("category").cat.categories))


def values_of(design: Design, target: Target) -> pd.Series | None:
    """The one variable, or else the one column, that a target is made of."""
    if len(target.variables) == 1:
        return design.variables[target.variables[0]]
    if not target.variables and len(target.columns) == 1:
        return design.all_columns[target.columns[0]]
    return None


def _parts(term: str | None, contrast: Sequence[str | float]) -> tuple[str | None, tuple[str, str]]:
    listed = isinstance(contrast, Iterable) and not isinstance(contrast, str | set)
    parts = list(ids.as_text(contrast)) if listed else []
    if len(parts) == 3 and term in (None, parts[0]):
        term = parts.pop(0)
    if len(parts) != 2:
        raise InputError(
            'contrast must be two levels, the numerator first, as in ("treated", "control") '
            f"(--contrast treated control), not {contrast!r}."
        )
    return term, (parts[0], parts[1])


def _find(level: str, levels: list[str]) -> str | None:
    """The level with that spelling or, failing that, with that value as a number."""
    if level.strip() in levels:
        return level.strip()
    numbers = pd.to_numeric(pd.Series([level, *levels]), errors="coerce").to_numpy(float)
    same = np.flatnonzero(numbers[1:] == numbers[0])
    return levels[same[0]] if len(same) == 1 else None


def _level(design: Design, target: Target, level: str) -> str:
    levels = levels_of(design, target)
    if (found := _find(level, levels)) is not None:
        return found
    if levels:
        raise InputError(
            f"No sample with reads has the level {level!r} of {target.name!r}. Its levels are "
            f"{ids.listing(levels, 20)}.{ids.suggestions([level], levels)}"
        )
    way_out = (
        f"If its values label groups, write C({target.name}) in the design."
        if len(target.variables) == 1
        else f"Or leave out term, and contrast two of {ids.listing(design.columns, 20)}."
    )
    raise InputError(
        f"{target.name!r} has no levels to contrast: leave contrast out to test it. {way_out}"
    )


def _named(design: Design, term: str, choices: dict[str, Target]) -> Target:
    """A variable or an interaction, one of the formula's terms as it is written, or a column."""
    parts = [part.strip().strip("`") for part in term.split(":")]
    for target in choices.values():
        if term == target.name or sorted(parts) == sorted(target.variables):
            return target
    for name in design.all_terms:
        variables = design.term_variables.get(name, ())
        if _spelling(name) == _spelling(term) and (whole := choices.get(":".join(variables))):
            columns = tuple(design.block(name).columns)
            return whole if columns == whole.columns else Target(name, variables, columns)
    if any(term in target.columns for target in choices.values()):
        return Target(term, (), (term,))
    if term in design.variables and design.variables[term].nunique() == 1:
        raise InputError(f"{term!r} is the same in every sample with reads: nothing to compare.")
    raise InputError(
        f"term must be one variable of the design or an interaction in it "
        f"({ids.listing(choices, 20)}), not {term!r}.{ids.suggestions([term], choices)}"
    )


def _spelling(term: str) -> str:
    """A term without what the formula's reader changes."""
    return re.sub(r"""[\s`'"]""", "", term).replace("^", "**").replace("factor(", "C(")


def _default(design: Design, choices: dict[str, Target]) -> Target:
    main = [target for target in choices.values() if len(target.variables) <= 1]
    *earlier, last = main or choices.values()
    others = [target.name for target in earlier if not is_nuisance(target.name, design.variables)]
    if others and is_nuisance(last.name, design.variables):
        raise InputError(
            f"The design's last variable is tested by default, but {last.name!r} looks like one "
            f"to adjust for. Say what to test: {ids.option('term', others[-1])}, or "
            f"{ids.option('term', last.name)} if that is meant."
        )
    return last
