"""How close the `edger` and `voom` tests come to the real pipelines. Needs R with edgeR 4.4.

`shared` is the share of the hits of either (q < 0.05) that both have.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import countfit as cf
from countfit._calibration.aggregate import benjamini_hochberg
from countfit._data.values import dense
from countfit._design.hypothesis import Hypothesis, hypothesis_of
from countfit._design.study import Study, prepare
from countfit._differential.edger import edger
from countfit._differential.outcome import HIT_Q
from countfit._differential.voom import voom
from countfit.cli.examples import _DEMO

HERE = Path(__file__).resolve().parent
PIPELINES = HERE.parent / "tests/oracles/differential/pipelines.R"
# The last term is tested. `batch` (three levels) and `dose` are made up.
CASES = [
    ("airway", "~ cell_line + dex"),
    ("ngp_nutlin", "~ treatment"),
    ("zhang_neuroblastoma_5000", "~ mycn"),
    ("vandeputte_crohn", "~ status"),
    ("demo", "~ condition"),
    ("kostic_crc", "~ tissue"),
    ("arabidopsis", "~ treatment + replicate"),
    ("zhang_neuroblastoma_5000", "~ dose + batch + mycn"),
    ("vandeputte_crohn", "~ dose + status"),
    ("props_lakes", "~ lake + season"),
    ("props_lakes", "~ lake * season"),
]


def read(data: Path, name: str) -> cf.CountTable:
    if name == "demo":
        return cf.simulate(**_DEMO, rng=1)
    samples = pd.read_csv(data / name / "samples.tsv", sep="\t", index_col=0)
    samples["batch"] = np.resize(list("abc"), len(samples))
    samples["dose"] = np.random.default_rng(0).normal(size=len(samples))
    return cf.read_counts(data / name / "counts.tsv.gz", metadata=samples)


def real_answers(study: Study, hypothesis: Hypothesis) -> dict[str, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as work:
        np.savetxt(Path(work, "counts"), dense(study.table.counts), fmt="%d")
        np.savetxt(Path(work, "design"), hypothesis.matrix)
        script = HERE / "edger_agreement.R"
        command = ["Rscript", str(script), str(PIPELINES), str(hypothesis.n_tested)]
        subprocess.run(command, cwd=work, check=True)
        return {name: pd.read_csv(Path(work, name)) for name in ("edger", "voom")}


def compare(table: cf.CountTable, design: str) -> Iterator[dict[str, object]]:
    study = prepare(table, design, {"threads": 1})
    hypothesis = hypothesis_of(study, list(study.design.terms)[-1])
    answers = real_answers(study, hypothesis)
    for test in (edger, voom):
        ours = test(study, hypothesis)
        real = answers[test.__name__].set_index("row").reindex(np.arange(table.shape[0]) + 1)
        pvalues = real["pvalue"].to_numpy()
        hits = benjamini_hochberg(pvalues) < HIT_Q
        either = np.sum(hits | ours.hits)
        yield {
            "test": test.__name__,
            "kept": np.isfinite(pvalues).sum(),
            "filter_differs": np.sum(np.isnan(pvalues) != (ours.status == "filtered")),
            "real_hits": hits.sum(),
            "our_hits": ours.hits.sum(),
            "shared": np.sum(hits & ours.hits) / either if either else np.nan,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public tables")
    data = parser.parse_args().data
    rows = [
        {"table": name, "design": design, **row}
        for name, design in CASES
        for row in compare(read(data, name), design)
    ]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4f}".format))
