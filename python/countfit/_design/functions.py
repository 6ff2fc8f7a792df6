"""What a formula may compute, with R's meanings. A formula is data: it calls only these."""

import ast
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base.errors import InputError

from .variables import unknown

FUNCTIONS = (
    *("C", "factor", "relevel", "c", "I", "log", "log2", "log10", "log1p", "sqrt", "exp"),
    *("scale", "center", "poly", "bs", "cr", "Treatment", "Sum"),
)
BASES = ("poly", "bs", "cr")
"""The functions that give several columns."""
ALIAS = re.compile(r"_column\d+_")
"""How a column of the metadata is spelled while a formula is evaluated."""
LARGEST_POWER = 6
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd, ast.cmpop)
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.keyword, ast.Load, *_OPERATORS)


def context() -> dict[str, Callable[..., object]]:
    """The functions that formulaic lacks, or that mean something else there."""
    plain = (np.log2, np.log10, np.log1p, np.sqrt, np.exp)
    return {
        **{function.__name__: _of_one_value(function) for function in plain},
        "log": _log,
        "C": _factor,
        "relevel": _relevel,
        "c": lambda *values: list(values),
        "cr": _natural_spline,
    }


def _of_one_value(function: np.ufunc) -> Callable[[pd.Series], object]:
    """NumPy would take a second argument for the place of the result."""

    def call(x: pd.Series) -> object:
        return function(x)

    call.__qualname__ = function.__name__  # as an error names it
    return call


def _log(x: pd.Series, base: float = math.e) -> object:
    return np.log(x) / np.log(base)


def _factor(x: pd.Series, *arguments: Any, **keywords: Any) -> object:
    """Numbers are floats, so that arithmetic cannot overflow, but a level is "2" and not "2.0"."""
    from formulaic.transforms import C

    if x.dtype.kind == "f" and (x % 1 == 0).all() and x.abs().max() < 2**63:
        x = x.astype(np.int64)
    return C(x, *arguments, **keywords)


def _relevel(x: pd.Series, ref: str | float) -> object:
    from formulaic.transforms.contrasts import TreatmentContrasts

    return _factor(getattr(x, "__wrapped__", x), TreatmentContrasts(base=ref))


def _natural_spline(x: pd.Series, *arguments: Any, **keywords: Any) -> object:
    """Its columns sum to 1 unless they are constrained, so an intercept takes the first's place."""
    from formulaic import FactorValues
    from formulaic.transforms import TRANSFORMS

    basis = TRANSFORMS["cr"](x, *arguments, **keywords)
    whole = keywords.get("constraints") is None
    return FactorValues(basis, spans_intercept=whole, drop_field=next(iter(basis)))


def check_expression(expression: str, columns: pd.Index) -> None:
    """Allow only columns, constants, arithmetic and the listed functions."""
    if re.fullmatch(r"[\w.]+", expression) and not re.fullmatch(r"_column\d+_|\d+", expression):
        raise unknown(expression, columns)
    nodes = list(ast.walk(ast.parse(expression, mode="eval").body))
    if not all(map(_allowed, nodes)):
        raise InputError(
            "A formula can use metadata columns, numbers, arithmetic and the functions "
            f"{', '.join(FUNCTIONS)}. Compute anything else as a column of the metadata."
        )
    for node in nodes:
        if isinstance(node, ast.Name) and not (node.id in FUNCTIONS or ALIAS.fullmatch(node.id)):
            raise unknown(node.id, columns)


def _allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name)) if name in BASES:
            named = {keyword.arg: keyword.value for keyword in node.keywords}
            if name == "bs" and "degree" in named and not _at_most(named["degree"], LARGEST_POWER):
                return False
            sizes = [*node.args[1:], *(named[size] for size in ("df", "degree") if size in named)]
            return all(_at_most(size, limits.MAX_DESIGN_COLUMNS) for size in sizes)
        case ast.Call(func=ast.Name(id=name)):
            return name in FUNCTIONS
        case ast.BinOp(op=ast.Pow()):
            return _at_most(node.right, LARGEST_POWER)
        case ast.BinOp(op=ast.Add(), left=ast.Compare(), right=ast.Compare()):
            return False  # NumPy's sum of two truths is 1, and R's is 2
        case ast.BinOp():  # arithmetic on text or a list would repeat it
            return not any(map(_repeats, (node.left, node.right)))
    return isinstance(node, (ast.Name, ast.Constant, *_SYNTAX))


def _repeats(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="I"), args=[inner]):
            return _repeats(inner)
        case ast.List() | ast.Call(func=ast.Name(id="c")):
            return True
    return isinstance(node, ast.Constant) and not _at_most(node, math.inf)


def _at_most(node: ast.AST, largest: float) -> bool:
    """Whether this is a number, written out, of at most that size."""
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number <= largest
    return isinstance(node, ast.UnaryOp) and _at_most(node.operand, largest)
