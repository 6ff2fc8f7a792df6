"""What a differential test compares. Real comparisons and mock ones share it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from .columns import independent, indicators, spans
from .design import Design
from .layout import distinct_rows
from .study import Study
from .terms import ContrastLike, Target, levels_of, require_contrast, target_of, targets, values_of


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That the last `n_tested` coefficients of a linear model are 0."""

    term: str
    matrix: np.ndarray
    """Samples × columns, of full rank. Where one column is tested, its coefficient is the effect:
    the numerator less the denominator, or the slope for one unit of a number."""
    n_tested: int
    contrast: tuple[str, str] | None
    """The numerator and the denominator, where two levels are compared."""
    groups: pd.Categorical | None
    """Each sample's level of the term, the reference first. None where the term is numeric.
    Under a contrast the denominator is first, the numerator second, and other levels follow."""
    blocks: np.ndarray
    """A code for each sample. Those of one block agree in the design's other factors."""
    subject: str | None = None
    """The column that names the independent units, if they are not the samples."""
    subjects: np.ndarray | None = None
    """A code for each sample, where subjects have several and so are blocks of the matrix."""
    variables: tuple[str, ...] = ()
    """The variables of the term: several for an interaction."""
    partners: tuple[str, ...] = ()
    """The variables that interact with the term, at whose reference its effect is taken."""
    meaning: str = ""
    """What is tested, in words, where the fields above do not say it."""
    conditions: tuple[str, ...] = ()
    """Clauses that qualify it, such as "adjusted for batch"."""

    n_real: int = 0
    """For a mock factor: how many of the last columns of `null` are the real term's. The factor was
    drawn at random, so a test that takes covariates badly may leave them out."""
    with_effects: bool = True
    """False where only the p-values are wanted."""
    null_basis: np.ndarray | None = None
    """Orthonormal columns that span `null`, where many hypotheses share them."""

    @property
    def null(self) -> np.ndarray:
        """The design matrix if the hypothesis is true."""
        return self.matrix[:, : -self.n_tested]

    @property
    def levels(self) -> np.ndarray:
        """A code for each sample. Those with one code agree in the term, numeric or not."""
        if self.groups is not None:
            return self.groups.codes.astype(np.int64)
        return distinct_rows(self.matrix[:, -self.n_tested :])

    def describe(self) -> str:
        """A sentence that says what is compared, and in which direction."""
        what, direction = self.meaning, ""
        if self.contrast is not None:
            what = f"{self.term}: {self.contrast[0]} against {self.contrast[1]}"
            direction = f"; a positive effect means higher in {self.contrast[0]}"
        elif not what and self.groups is not None:
            what = f"{self.term}: any difference among {ids.listing(self.groups.categories)}"
        return ", ".join([f"Compared {what or self.term}", *self.conditions]) + f"{direction}."


def has_term(study: Study) -> bool:
    """Whether the design has anything to compare."""
    return bool(targets(study.design))


def hypothesis_of(
    study: Study, term: str | None = None, contrast: ContrastLike = None
) -> Hypothesis:
    """That `term`, or a contrast of two of its levels, has no effect in the study's samples.

    A term has no effect if its columns add the same to every sample, so the hypothesis does not
    depend on their coding. Beside an interaction it holds where the interaction's columns are 0.
    """
    return hypothesis_for(study.design, target_of(study.design, term, contrast))


def hypothesis_for(design: Design, target: Target) -> Hypothesis:
    """That a target has no effect. It may have been chosen before the design lost samples."""
    require_contrast(design, target)
    groups, columns = _groups(design, target), design.all_columns
    block = columns[list(target.columns)].to_numpy()
    others = columns.drop(columns=list(target.columns)).to_numpy()
    ones, pair = np.ones((len(block), 1)), target.contrast
    if len(target.variables) == 1 and groups is not None and len(groups.categories) > 1:
        pair = (groups.categories[1], groups.categories[0])
        pair = pair if target.contrast or len(groups.categories) == 2 else None
        levels = indicators(groups.codes)
        tested, free = (levels[:, 1:2], levels[:, 2:]) if pair else (levels[:, 1:], levels[:, :0])
        null = np.hstack([others, ones, free])
    elif len(target.columns) == 1 and groups is not None and not target.variables:
        pair = (groups.categories[1], groups.categories[0])
        null, tested = others, indicators(groups.codes)[:, 1:]
    elif pair:  # of two columns
        null, tested = np.hstack([others, block.sum(axis=1, keepdims=True)]), block[:, :1]
    else:
        null, tested = np.hstack([others, ones]) if spans(block, ones) else others, block
    if not null.size or (not spans(null, ones) and spans(design.matrix, ones)):
        raise InputError(
            f"Without {target.name!r} the design has no intercept, so its coefficient is a level "
            "and not a difference. Add an intercept, or give two columns as the contrast."
        )
    matrix = np.hstack([null, tested])
    kept = independent(matrix)
    n_tested = int(kept[null.shape[1] :].sum())
    if not n_tested:
        raise InputError(
            f"{target.name!r} is confounded with the design's other terms among the samples that "
            "are left, so its effect cannot be told from theirs."
        )
    return Hypothesis(
        term=target.name,
        matrix=np.ascontiguousarray(matrix[:, kept]),
        n_tested=n_tested,
        contrast=pair,
        groups=groups,
        blocks=_blocks(design, target),
        variables=target.variables,
        partners=tuple(partners_of(design, target)),
        meaning=_meaning(design, target, groups, tested[:, kept[null.shape[1] :]]),
        conditions=_conditions(design, target),
    )


def _groups(design: Design, target: Target) -> pd.Categorical | None:
    """The levels of a factor, the cells of an interaction of factors, or a number's two values."""
    if len(target.variables) > 1:
        factors = design.variables[list(target.variables)]
        if not all(factors.dtypes == "category"):
            return None
        cells = factors.groupby(list(factors), observed=True)
        names = [":".join(ids.as_text(cell)) for cell in cells.size().index]
        return pd.Categorical(np.array(names)[cells.ngroup()], list(dict.fromkeys(names)))
    values, levels = values_of(design, target), levels_of(design, target)
    if values is None or not levels:
        return _two_columns(design, target)
    if values.dtype != "category" and not target.contrast:
        # Only for a step of 1 is the difference between two groups also the slope.
        step = np.diff(design.all_columns[list(target.columns)].iloc[values.argsort()], axis=0)
        if step.sum(axis=0).tolist() != [1]:
            return None
    groups = pd.Categorical(values).rename_categories(levels)
    first = list(reversed(target.contrast or ()))
    return groups.reorder_categories(first + [level for level in levels if level not in first])


def _two_columns(design: Design, target: Target) -> pd.Categorical | None:
    """The groups that two contrasted columns indicate, if they do."""
    if target.contrast is None:
        return None
    inside = design.all_columns[list(target.contrast)].to_numpy()
    if not np.isin(inside, (0, 1)).all() or inside.all(axis=1).any():
        return None
    codes = np.select([inside[:, 1] == 1, inside[:, 0] == 1], [0, 1], 2)
    levels = pd.Index([*reversed(target.contrast), "(other)"])
    return pd.Categorical.from_codes(codes, levels).remove_unused_categories()


def _blocks(design: Design, target: Target) -> np.ndarray:
    """Factors make blocks, and so do numbers with two values: a matrix has no other factors."""
    if design.variables.columns.empty:
        others = design.all_columns.drop(columns=list(target.columns))
    else:
        own = [t.variables for t in targets(design).values() if {*t.columns} & {*target.columns}]
        others = design.variables.drop(columns=[name for names in own for name in names])
    codes = [
        pd.factorize(values)[0]
        for _, values in others.items()
        if values.dtype == "category" or values.nunique() == 2
    ]
    return distinct_rows(np.column_stack([np.zeros(len(others)), *codes]))


def _meaning(
    design: Design, target: Target, groups: pd.Categorical | None, tested: np.ndarray
) -> str:
    if len(target.variables) <= 1 and groups is not None:
        return ""
    if tested.shape[1] > 1:
        kind = "any effect" if len(target.variables) <= 1 else "any effect of the interaction"
        return f"{target.name}: {kind}, on {tested.shape[1]} degrees of freedom"
    if len(target.variables) == 2:
        (first, one), (second, other) = (_step(design.variables[v]) for v in target.variables)
        if np.array_equal(one * other, tested[:, 0]):
            return f"{target.name}: how much the effect of {second} rises with {first}"
    return f"{target.name}: the rise for each unit of {target.columns[-1]}"


def _step(values: pd.Series) -> tuple[str, np.ndarray]:
    """One step of a variable in words, and as a column."""
    if values.dtype != "category":
        return f"one unit of {values.name}", values.to_numpy()
    levels = ids.as_text(values.cat.categories)
    return f"{values.name} {levels[-1]} (against {levels[0]})", values.cat.codes.to_numpy() > 0


def partners_of(design: Design, target: Target) -> list[str]:
    """The variables with which the design lets the target's effect change."""
    own = set(target.variables)
    above = [t.variables for t in targets(design).values() if own and own < set(t.variables)]
    return list(dict.fromkeys(name for names in above for name in names if name not in own))


def _conditions(design: Design, target: Target) -> tuple[str, ...]:
    """Where an interaction pins the effect down, and what else is adjusted for."""
    partners = partners_of(design, target)
    at = " and ".join(_origin(design, name) for name in partners)
    adjusted = [
        other.name
        for other in targets(design).values()
        if len(other.variables) <= 1
        and not {*other.columns} & {*target.columns}
        and other.name not in (*target.variables, *partners)
    ]
    more = f" and {len(adjusted) - 8:,} more" * (len(adjusted) > 8)
    return (
        *([f"{at} (the design has their interaction)"] if at else []),
        *([f"adjusted for {' + '.join(adjusted[:8])}{more}"] if adjusted else []),
    )


def _origin(design: Design, name: str) -> str:
    """Where a variable's columns are 0."""
    values, own = design.variables[name], targets(design).get(name)
    columns = design.all_columns[list(own.columns)] if own else values.to_frame()
    if values.dtype != "category":
        return f"where {' and '.join(columns)} is 0"
    if own and (columns.to_numpy() < 0).any():
        return f"averaged over {name}"
    return f"where {name} is {ids.as_text(values.cat.categories)[0]}"
