"""The custom content that MultiQC shows of a check: the four answers, and a row for each sample."""

from __future__ import annotations

import zlib
from html import escape
from typing import Any

from .views import plain

_COLUMNS: dict[str, dict[str, Any]] = {
    "extreme_percent": {
        "title": "Extreme counts",
        "description": "Features whose count is in the outer 1% of the fitted negative binomial",
        "suffix": "%",
        "min": 0,
        "scale": "OrRd",
        "format": "{:,.2f}",
    },
    "expected_percent": {
        "title": "Expected",
        "description": "The same in simulated negative binomial tables",
        "suffix": "%",
        "scale": False,
        "format": "{:,.2f}",
    },
    "flagged": {"title": "Flagged", "description": "Whether the sample stands out from the rest"},
    "looks_like": {
        "title": "Looks like",
        "description": "The other group that the sample resembles",
    },
    "replicate_of": {
        "title": "Repeats",
        "description": "A sample from which only counting noise sets it apart",
    },
    "library_size": {"title": "Reads", "format": "{:,.0f}", "min": 0, "scale": "Blues"},
}


def custom_content(report: Any) -> dict[str, Any]:
    samples = report.samples.assign(
        extreme_percent=100 * report.samples["extreme_share"],
        expected_percent=100 * report.samples["expected_share"],
        flagged=report.samples["flagged"].map({True: "yes", False: "no"}),
    )
    # MultiQC puts a sample's name into its page as it is.
    samples = samples.rename(index=lambda name: escape(name, quote=False))
    for name in {"looks_like", "replicate_of"} & {*samples}:
        samples[name] = samples[name].map(escape, na_action="ignore")
    rows = plain(samples.reindex(columns=list(_COLUMNS)).dropna(axis=1, how="all").to_dict("index"))
    size = f"{len(report.features):,} features, {len(samples):,} samples"
    # With an id of its own, each check in one MultiQC run keeps its verdict.
    own = f"countfit_{zlib.crc32(repr([report.settings, rows]).encode()):08x}"
    answers = "".join(f"<br><b>{escape(q)}</b> {escape(a)}" for q, a in report.answers.items())
    return {
        "id": own,
        "parent_id": "countfit",
        "parent_name": "countfit",
        "section_name": f"Negative binomial fit: {size}",
        "description": f"Verdict: <b>{report.verdict}</b>. {answers or escape(report.headline)}",
        "plot_type": "table",
        "pconfig": {"id": f"{own}_samples", "title": "countfit: the fit of each sample"},
        "headers": _COLUMNS,
        "data": rows,
    }
