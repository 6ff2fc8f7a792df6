"""The differential tests. A new one is a module with a `Test`, and a line in `TESTS`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from countfit._base import ids
from countfit._base.errors import InputError

from .classic import edger_lrt, wald
from .custom import Custom, Pipeline
from .deseq2 import deseq2
from .edger import edger
from .outcome import Test
from .rank import rank
from .robust import robust
from .voom import voom

TestLike: TypeAlias = str | Pipeline
TestsLike: TypeAlias = TestLike | Iterable[TestLike] | Mapping[str, TestLike]


class Tool(NamedTuple):
    run: Test
    label: str
    """In the tables of mock comparisons."""
    words: str
    """In a sentence."""
    judged: bool = True
    """Whether `check` measures it unasked: it is one that people run."""
    assumes_nb: bool = False


DEFAULT = "robust"
TESTS = {
    "robust": Tool(robust, "Robust", "the robust test"),
    "deseq2": Tool(deseq2, "DESeq2-style", "DESeq2", assumes_nb=True),
    "edger": Tool(edger, "edgeR-style", "edgeR", assumes_nb=True),
    "voom": Tool(voom, "voom", "voom"),
    "rank": Tool(rank, "Prentice rank", "the rank test"),
    "edger_lrt": Tool(edger_lrt, "edgeR LRT", "edgeR's likelihood-ratio test", False, True),
    "wald": Tool(wald, "NB Wald", "plain NB regression", False, True),
}


def tool_of(test: TestLike, name: str | None = None) -> tuple[str, Tool]:
    """A test's name and its entry. A function is called by its own name, unless it gets another."""
    if callable(test):
        name = name or str(getattr(test, "__name__", "own test"))
        return name, Tool(Custom(test, name), name, f"your test {name!r}")
    if (known := str(test).strip().lower().replace("-", "_")) not in TESTS:
        raise InputError(f"A test is a function or one of {ids.listing(TESTS)}, not {test!r}.")
    return (known, TESTS[known]) if name is None else (name, TESTS[known]._replace(label=name))


def tools_of(tests: TestsLike) -> dict[str, Tool]:
    """By name. A dict gives the tests names of the user's own."""
    if isinstance(tests, str) or callable(tests):
        found = [tool_of(tests)]
    elif isinstance(tests, Mapping):
        found = [tool_of(test, str(name)) for name, test in tests.items()]
    else:
        found = [tool_of(test) for test in tests]
    names = [name for name, _ in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two tests are called {twice[0]!r}. Pass a dict to label them.")
    return dict(found)
