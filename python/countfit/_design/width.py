"""Refuse a formula that would give too many columns, before the work that would show it."""

import ast
import itertools
import math

import pandas as pd

from countfit import limits

from .functions import BASES, context

# formulaic multiplies a power out term by term, and this many products take about a second.
_MOST_PRODUCTS = 50_000
_CUBIC = 3


def check_terms(code: str) -> None:
    """Count the terms in the formula's syntax tree: twenty factors multiply out to a million."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    nodes = [DefaultFormulaParser().get_ast(code)]
    for node in nodes:  # grows as it goes, where recursion would fail on a long sum
        nodes += node.args if isinstance(node, ASTNode) else []
    terms: dict[int, int] = {}
    for node in reversed(nodes):
        if not isinstance(node, ASTNode):
            continue
        sizes = [terms.get(id(argument), 1) for argument in node.args]
        match node.operator.symbol:
            case ":":
                count = math.prod(sizes)
            case "*":
                count = math.prod(sizes) + sum(sizes)
            case "**":
                power = int(str(node.args[1]))
                limits.enforce(
                    sizes[0] ** power, _MOST_PRODUCTS, "products of terms", "Use a lower power."
                )
                count = sum(math.comb(sizes[0], order + 1) for order in range(power))
            case _:
                count = sum(sizes)
        # Terms that are repeated or taken away count too, so leave some room.
        if count > 2 * limits.MAX_DESIGN_COLUMNS:
            enforce(count)
        terms[id(node)] = count


def check_columns(terms: list[list[str]], data: pd.DataFrame) -> None:
    """Count the columns of terms, each given as the expressions of its factors."""
    expressions = {expression for term in terms for expression in term}
    levels = {expression: _levels(expression, data) for expression in expressions}
    widths = {expression: _basis_width(expression) for expression in expressions}
    # A term brings along every subset of its factors that no other term has brought.
    parts: dict[frozenset[str], int] = {}
    for term in terms:
        factors = [expression for expression in term if levels[expression]]
        numbers = [expression for expression in term if not levels[expression]]
        width = math.prod(widths[expression] for expression in numbers)
        enforce(width * math.prod(max(levels[factor], 2) for factor in factors))
        for size in range(len(factors) + 1):
            for some in itertools.combinations(factors, size):
                free = math.prod(levels[factor] - 1 for factor in some)
                parts[frozenset([*numbers, *some]) - {"1"}] = width * free
        enforce(sum(parts.values()))


def enforce(columns: int) -> None:
    limits.enforce(columns, limits.MAX_DESIGN_COLUMNS, "design columns", "Use a simpler design.")


def _calls(expression: str, names: tuple[str, ...]) -> list[ast.Call]:
    return [
        node
        for node in ast.walk(ast.parse(expression, mode="eval"))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names
    ]


def _levels(expression: str, data: pd.DataFrame) -> int:
    """The levels of an expression that has been checked, or 0 if it is numeric."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    if _calls(expression, BASES):
        return 0
    names = {**TRANSFORMS, **context(), **dict(data.items())}
    values = stateful_eval(expression, names, None, {}, None)
    declared = bool(_calls(expression, ("C", "relevel")))
    is_factor = declared or getattr(values, "dtype", None) in ("category", object)
    return values.nunique() if is_factor else 0


def _basis_width(expression: str) -> int:
    width = 1
    for call in _calls(expression, BASES):
        named = {keyword.arg: keyword.value for keyword in call.keywords}
        size = [*call.args[1:2], *(named[name] for name in ("df", "degree") if name in named)]
        knots = sum(isinstance(n, ast.Constant) for n in ast.walk(named.get("knots", ast.List([]))))
        least = 1 if ast.unparse(call.func) == "poly" else _CUBIC
        width *= knots + (int(ast.literal_eval(size[0])) if size else least)
    return width
