"""The command that finds the hits."""

from __future__ import annotations

from typing import Any

from click import option

import countfit as cf
from countfit._base.result import Result
from countfit._base.saved import HITS, REPORT

from . import options
from .analyses import table_command


@table_command(
    options.comparison,
    option("--test", type=options.a_test, help="[default: robust]"),
    writes=[REPORT, HITS],
)
def differential(table: cf.CountTable, design: str | None, **given: Any) -> Result:
    """Find the features that differ, with fold changes."""
    return cf.differential_test(table, design, **given)
