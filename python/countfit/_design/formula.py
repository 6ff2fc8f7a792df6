"""Evaluate a formula over the metadata."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError

from . import width
from .columns import indicators
from .functions import ALIAS, LARGEST_POWER, check_expression, context
from .variables import check_levels, check_slope, notice_on, unknown, variable

if TYPE_CHECKING:
    from formulaic import ModelMatrix
    from formulaic.transforms.contrasts import ContrastsState

# Room for as many columns as a design may have, each with a long name.
_LONGEST = 50 * limits.MAX_DESIGN_COLUMNS


class Evaluated(NamedTuple):
    matrix: np.ndarray
    columns: tuple[str, ...]
    terms: dict[str, list[int]]
    variables: pd.DataFrame
    notices: list[str]
    term_variables: dict[str, tuple[str, ...]]


def variables_in(formula: str, metadata: pd.DataFrame) -> list[str]:
    """The columns of the metadata that a formula names."""
    return list(_aliased(formula, ids.as_text(metadata.columns))[1].values())


def evaluate(formula: str, metadata: pd.DataFrame) -> Evaluated:
    """The model matrix of a one-sided formula, with a row for every row of ``metadata``."""
    metadata = metadata.set_axis(ids.as_text(metadata.columns), axis=1)
    code, names = _aliased(formula, metadata.columns)
    given = pd.DataFrame(
        {name: variable(metadata, name) for name in names.values()}, metadata.index
    )
    terms = [term.strip() for term in code.split("+")]
    if {*terms} <= {"1", *names}:
        found, bare = _sum_of_columns(given), list(given)
    else:
        found, bare = _by_formulaic(formula, code, given, names, metadata.columns)
    for name in bare:
        if given[name].dtype == "category":
            check_levels(given[name], declared=metadata[name].dtype == "category")
        else:
            check_slope(given[name], found.variables)
    notices = [notice for name in given if (notice := notice_on(given[name], name in bare))]
    return found._replace(notices=notices)


def _sum_of_columns(given: pd.DataFrame) -> Evaluated:
    """The usual formula. Importing formulaic would take longer than many an analysis."""
    columns, terms = ["Intercept"], {"Intercept": [0]}
    for name, values in given.items():
        is_factor = values.dtype == "category"
        own = [f"{name}[T.{level}]" for level in values.cat.categories[1:]] if is_factor else [name]
        terms |= {name: list(range(len(columns), len(columns) + len(own)))} if own else {}
        columns += own
    width.enforce(len(columns))
    parts = [
        indicators(values.cat.codes.to_numpy())[:, 1:] if values.dtype == "category" else values
        for _, values in given.items()
    ]
    matrix = np.column_stack([np.ones(len(given)), *parts])
    variables = {"1": (), **{name: (name,) for name in given}}
    return Evaluated(matrix, tuple(columns), terms, given, [], variables)


def _by_formulaic(
    formula: str, code: str, given: pd.DataFrame, names: dict[str, str], columns: pd.Index
) -> tuple[Evaluated, list[str]]:
    """Also the variables that stand in it bare of functions."""

    def restored(text: object) -> str:
        return ALIAS.sub(lambda alias: names.get(alias[0], alias[0]), str(text))

    try:
        model = _model_matrix(code, given.set_axis(list(names), axis=1), columns)
        matrix = model.to_numpy(dtype=float)
    except InputError:
        raise
    except Exception as error:  # formulaic passes on whatever a transform raises
        reason = restored(error).partition("\n")[0]
        raise InputError(f"Cannot use the formula {formula!r}: {reason}") from None
    spec = model.model_spec
    factors = [factor for term in spec.terms for factor in term.factors]
    inside = {
        factor: [name for alias, name in names.items() if alias in used]
        for factor, used in spec.factor_variables.items()
    }
    variables = given.copy()
    for factor in reversed(factors):  # where a variable is coded twice, its first term decides
        if (coding := spec.factor_contrasts.get(factor)) and len(inside[factor]) == 1:
            variables[inside[factor][0]] = _as_factor(given[inside[factor][0]], coding)
    found = Evaluated(
        matrix=matrix,
        columns=tuple(map(restored, model.columns)),
        terms={
            "Intercept" if str(term) == "1" else restored(term): list(positions)
            for term, positions in spec.term_indices.items()
            if len(positions)
        },
        variables=variables,
        notices=[],
        term_variables={
            restored(term): tuple(dict.fromkeys(v for f in term.factors for v in inside.get(f, ())))
            for term in spec.terms
        },
    )
    return found, [name for alias, name in names.items() if alias in map(str, factors)]


def _model_matrix(code: str, data: pd.DataFrame, columns: pd.Index) -> ModelMatrix[pd.DataFrame]:
    from formulaic import Formula
    from formulaic.errors import DataMismatchWarning

    width.check_terms(code)
    parsed: Any = Formula(code)
    terms = [[factor.expr for factor in term.factors] for term in parsed]
    for expression in {expression for term in terms for expression in term}:
        check_expression(expression, columns)
    # R computes in floats. Labels with more digits than a float holds stay as they are.
    labels = [name for name in data if code.count(name) == code.count(f"C({name})")]
    whole = data.drop(columns=labels).select_dtypes("integer")
    data = data.astype(dict.fromkeys(whole.columns, float)).reset_index(drop=True)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error", DataMismatchWarning)  # levels= lacks one of the data's
        width.check_columns(terms, data)
        return parsed.get_model_matrix(data, context=context(), na_action="ignore")


def _as_factor(column: pd.Series, coding: ContrastsState) -> pd.Series:
    """A variable with the levels of its coding, the reference first, if they are its values."""
    levels = list(coding.levels)
    if not column.isin(levels).all():
        return column
    base = getattr(coding.contrasts, "base", None)
    levels.sort(key=lambda level: level != base)
    return column.astype(object).astype(pd.CategoricalDtype(pd.Index(levels, dtype=object)))


def _aliased(formula: str, columns: pd.Index) -> tuple[str, dict[str, str]]:
    """The right-hand side with a plain identifier for each column, and the columns by identifier.

    So names with spaces, hyphens or dots need no quoting, and no name is ever read as code.
    """
    limits.enforce(len(formula), _LONGEST, "characters in the formula", "Give a design matrix.")
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        name = match["ticked"] or match["quoted"] or match["bare"]
        if name is None:
            return match[0]
        if name not in columns:
            raise unknown(name, columns)
        return aliases.setdefault(name, f"_column{len(aliases)}_")

    bare = sorted((name for name in columns if re.search(r"[^\W\d]", name)), key=len, reverse=True)
    code = re.sub(
        r"""`(?P<ticked>[^`]+)`|\bQ\((["'])(?P<quoted>.+?)\2\)|"[^"]*"|'[^']*'"""
        rf"|(?<![\w.])(?P<bare>{'|'.join(map(re.escape, bare)) or '(?!)'})(?![\w.]|\s*(\(|=[^=]))",
        alias,
        formula,
    )
    for spelling, standard in (
        (r"\^", "**"),
        (r"\b(as\.)?factor\(", "C("),
        (r"\bnp\.", ""),
        (r"\bcontr\.treatment\b", "Treatment"),
        (r"\bcontr\.sum\b", "Sum"),
        (r"Treatment\(\s*(reference|base)\s*=", "Treatment("),
        (r"\bTRUE\b", "True"),
        (r"\bFALSE\b", "False"),
    ):
        code = re.sub(rf"""("[^"]*"|'[^']*')|{spelling}""", lambda m, s=standard: m[1] or s, code)  # type: ignore[misc]
    left, _, code = code.rpartition("~")
    if left.strip() or not code.strip():
        raise InputError(
            f"Cannot use the formula {formula!r}. The counts are the response, so write only "
            'the right-hand side, as in "~ condition".'
        )
    if "|" in re.sub(r""""[^"]*"|'[^']*'""", "", code):
        raise InputError(
            f"The formula {formula!r} has a random effect, which is not supported here. "
            'A count table takes one as "+ (1|subject)". Otherwise use a fixed one, as in '
            '"~ subject + condition".'
        )
    if re.search(r"(^|[+*:(-])\s*\.\s*($|[+*:)-])", code):
        raise InputError(f'The formula {formula!r} has ".". Name the columns instead.')
    for power in re.findall(r"\*\*\s*(\d+)", code):
        limits.enforce(int(power), LARGEST_POWER, "powers in the formula", "Use poly() or bs().")
    return code, {alias: name for name, alias in aliases.items()}
