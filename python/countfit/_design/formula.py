"""Evaluate a formula over the metadata. A formula is data: it can call only listed functions."""

import ast
import math
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError

FUNCTIONS = (
    *("C", "factor", "I", "log", "log2", "log10", "log1p", "sqrt", "exp"),
    *("scale", "center", "poly", "bs", "cr", "Treatment", "Sum"),
)
# A number with at most this many distinct values is often a label: a batch, a lane, a subject.
_FEW_VALUES = 6
_LARGEST_POWER = 6
_ALIAS = re.compile(r"_column\d+_")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd, ast.cmpop)
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.keyword, ast.Load, *_OPERATORS)


class Evaluated(NamedTuple):
    matrix: np.ndarray
    columns: tuple[str, ...]
    terms: dict[str, list[int]]
    variables: pd.DataFrame
    notices: list[str]
    term_variables: dict[str, tuple[str, ...]]


def evaluate(formula: str, metadata: pd.DataFrame) -> Evaluated:
    """The model matrix of a one-sided formula, with a row for every row of ``metadata``."""
    if re.fullmatch(r"~?\s*1", formula):
        ones = np.ones((len(metadata), 1))
        return Evaluated(ones, ("Intercept",), {"Intercept": [0]}, metadata.iloc[:, :0], [], {})
    from formulaic import Formula
    from formulaic.errors import DataMismatchWarning

    metadata = metadata.set_axis(ids.as_text(metadata.columns), axis=1)
    code, names = _aliased(formula, metadata.columns)

    def restored(text: Any) -> str:
        return _ALIAS.sub(lambda alias: names.get(alias[0], alias[0]), str(text))

    variables = pd.DataFrame(
        {name: _variable(metadata, name) for name in names.values()}, metadata.index
    )
    data = variables.set_axis(list(names), axis=1).reset_index(drop=True)
    try:
        parsed: Any = Formula(code)
        factors = [[factor.expr for factor in term.factors] for term in parsed]
        for expression in {expression for term in factors for expression in term}:
            _check_expression(expression, metadata.columns)
        _check_width(factors, data)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)  # levels= lacks one of the data's
            model = parsed.get_model_matrix(
                data, context={"sqrt": np.sqrt, "log1p": np.log1p}, na_action="ignore"
            )
        matrix = model.to_numpy(dtype=float)
    except InputError:
        raise
    except Exception as error:  # formulaic passes on whatever a transform raises
        reason = restored(error).partition("\n")[0]
        raise InputError(f"Cannot use the formula {formula!r}: {reason}") from None
    terms = {
        "Intercept" if str(term) == "1" else restored(term): list(columns)
        for term, columns in model.model_spec.term_indices.items()
        if len(columns)
    }
    bare = {restored(expression) for term in factors for expression in term}
    for name in variables:
        if name in bare and metadata[name].dtype != "category":
            _check_levels(variables[name])
    notices = [notice for name in variables if (notice := _notice(variables[name], name in bare))]
    spec = model.model_spec
    inside = {
        factor: sorted(names[v] for v in used if v in names)
        for factor, used in spec.factor_variables.items()
    }
    term_variables = {
        restored(term): tuple(dict.fromkeys(v for f in term.factors for v in inside.get(f, ())))
        for term in spec.terms
    }
    # Where a variable is coded twice, its first term decides.
    for factor in reversed([factor for term in spec.terms for factor in term.factors]):
        if (coding := spec.factor_contrasts.get(factor)) and len(inside[factor]) == 1:
            variables[inside[factor][0]] = _as_factor(variables[inside[factor][0]], coding)
    columns = tuple(map(restored, model.columns))
    return Evaluated(matrix, columns, terms, variables, notices, term_variables)


def _as_factor(column: pd.Series, coding: Any) -> pd.Series:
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
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        name = match["ticked"] or match["quoted"] or match["bare"]
        if name is None:
            return match[0]
        if name not in columns:
            raise _unknown(name, columns)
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
        (r"Treatment\(\s*reference\s*=", "Treatment("),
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
            f"The formula {formula!r} has a random effect, which is not supported. "
            'Use a fixed one, as in "~ subject + condition".'
        )
    if re.search(r"(^|[+*:(-])\s*\.\s*($|[+*:)-])", code):
        raise InputError(f'The formula {formula!r} has ".". Name the columns instead.')
    for power in re.findall(r"\*\*\s*(\d+)", code):
        limits.enforce(int(power), _LARGEST_POWER, "powers in the formula", "Use poly() or bs().")
    return code, {alias: name for name, alias in aliases.items()}


def _unknown(name: str, columns: pd.Index) -> InputError:
    if len(columns) == 0:
        return InputError(
            f"The formula uses {name!r}, but there is no metadata. "
            "Pass a sample sheet as metadata= (--metadata)."
        )
    return InputError(
        f"The formula uses {name!r}, which is not a column of the metadata. Its columns are "
        f"{ids.listing(columns, 20)}.{ids.suggestions([name], columns)}"
    )


def _check_expression(expression: str, columns: pd.Index) -> None:
    """Allow only columns, constants, arithmetic and the listed functions."""
    if re.fullmatch(r"[\w.]+", expression) and not re.fullmatch(r"_column\d+_|\d+", expression):
        raise _unknown(expression, columns)
    nodes = list(ast.walk(ast.parse(expression, mode="eval").body))
    if not all(map(_allowed, nodes)):
        raise InputError(
            "A formula can use metadata columns, numbers, arithmetic and the functions "
            f"{', '.join(FUNCTIONS)}. Compute anything else as a column of the metadata."
        )
    for node in nodes:
        if isinstance(node, ast.Name) and not (node.id in FUNCTIONS or _ALIAS.fullmatch(node.id)):
            raise _unknown(node.id, columns)


def _allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="poly" | "bs" | "cr")):
            sizes = [*node.args[1:], *(k.value for k in node.keywords if k.arg in ("df", "degree"))]
            return all(_is_number(size, limits.MAX_DESIGN_COLUMNS) for size in sizes)
        case ast.Call(func=ast.Name(id=name)):
            return name in FUNCTIONS
        case ast.BinOp(op=ast.Pow()):
            return _is_number(node.right, _LARGEST_POWER)
        case ast.BinOp():  # arithmetic on text or a list would repeat it
            return not any(
                isinstance(side, ast.List | ast.Constant) and not _is_number(side, math.inf)
                for side in (node.left, node.right)
            )
    return isinstance(node, (ast.Name, ast.Constant, *_SYNTAX))


def _is_number(node: ast.AST, largest: float) -> bool:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number <= largest
    return isinstance(node, ast.UnaryOp) and _is_number(node.operand, largest)


def _check_width(factors: list[list[str]], data: pd.DataFrame) -> None:
    """Refuse a design with too many columns before building it."""

    def width(expression: str) -> int:
        match = re.fullmatch(r"(C\()?(_column\d+_)(?(1)[,)].*)", expression)
        if match and (match[1] or data[match[2]].dtype == "category"):
            return max(data[match[2]].nunique() - 1, 1)
        return 1

    least = sum(math.prod(map(width, term)) for term in factors)
    limits.enforce(least, limits.MAX_DESIGN_COLUMNS, "design columns", "Use a simpler design.")


def _variable(metadata: pd.DataFrame, name: str) -> pd.Series:
    """A column as plain numbers, or as a categorical with only the levels in use."""
    column = metadata[name]
    if column.ndim > 1:
        raise InputError(f"The metadata has several columns named {name!r}. Rename all but one.")
    missing = column.isna() | (column.astype(object) == "")
    if missing.any():
        raise InputError(
            f"{name!r} is missing for the samples {ids.listing(metadata.index[missing])}. "
            "Fill it in, or remove those samples."
        )
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind in "iuf":
        return column.astype(np.int64 if column.dtype.kind in "iu" else float)
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories().cat.categories.astype(object)
        return column.astype(object).astype(pd.CategoricalDtype(levels))
    return column.astype(str).astype(object).astype("category")


def _check_levels(column: pd.Series) -> None:
    """Refuse text whose groups are more likely a slip of the keyboard than meant."""
    if column.dtype != "category":
        return
    levels = pd.Series(column.cat.categories).astype(str)
    spelling = levels.str.normalize("NFKC").str.casefold().str.strip().str.rstrip(".")
    words = levels[pd.to_numeric(levels, errors="coerce").isna()]
    if len(odd := levels[spelling.duplicated(keep=False)]):
        problem = f"has levels that are spelled almost alike: {ids.listing(odd)}"
    elif 0 < len(words) <= len(levels) / 4:
        samples = ids.listing(column.index[column.isin(words)])
        problem = f"holds numbers, but {ids.listing(words)} for the samples {samples}"
    else:
        return
    raise InputError(
        f"{column.name!r} {problem}. Correct that or, if these are all groups of their own, "
        f"write C({column.name})."
    )


def _notice(column: pd.Series, bare: bool) -> str | None:
    name, values = column.name, column.unique()
    if len(values) == 1:
        return f"{name!r} is the same in every sample, so it explains nothing."
    # Whole numbers that repeat, such as those of paired subjects, are as suspect as few values.
    few = max(_FEW_VALUES, len(column) // 2 if column.dtype.kind == "i" else 0)
    if bare and column.dtype != "category" and len(values) <= min(few, len(column) - 1):
        return (
            f"{name!r} is numeric with only {len(values)} distinct values, and is fitted as a "
            f"straight line. If they label groups, write C({name})."
        )
    return None
