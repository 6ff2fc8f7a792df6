"""The command that finds the hits."""

from __future__ import annotations

from typing import Any

from click import option

import countfit as cf
from countfit._base.result import REPORT, Result
from countfit._differential.registry import TESTS
from countfit._differential.result import HITS

from . import options
from .analyses import table_command


@table_command(
    options.comparison,
    option("--test", type=options.one_of(*TESTS), help="[default: robust]"),
    writes=[REPORT, HITS],
)
def differential(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Find the features that differ, with fold changes."""
    return cf.differential_test(table, design, **given)
