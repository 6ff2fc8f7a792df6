"""Real counts with a known truth: random labels within one group, and effects by thinning."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import countfit as cf

SHARED = Path(os.environ.get("COUNTFIT_SHARED", Path(__file__).resolve().parents[3] / "shared"))
PLANTED_SHARE = 0.1


class Source(NamedTuple):
    """The samples of a public table whose `column` has `value`."""

    table: str
    column: str | None
    value: str | None
    microbiome: bool = False
    sheet: str = "samples.tsv"


SOURCES = {
    "yeast": Source("yeast_48rep", "genotype", "WT"),
    "zhang": Source("zhang_neuroblastoma_5000", "mycn", "not_amplified"),
    "ngp": Source("ngp_nutlin", "treatment", "Ethanol"),
    "kang": Source("kang_pbmc", "cell_type", "CD14+ Monocytes"),
    "Crohn": Source("vandeputte_crohn", "status", "Healthy", True),
    "kostic": Source("kostic_crc", None, None, True),
    "lakes": Source("props_lakes", "lake", "Michigan", True),
    "oral": Source("hmp_oral", None, None, True, "samples_with_subject.tsv"),
}
# Exactly NB, which thinning keeps.
SIMULATED = {
    "NB, tight": {"mean": (2, 5000), "dispersion": lambda mean: 0.02 + 0.5 / mean},
    "NB, loose": {"mean": (2, 5000), "dispersion": lambda mean: 0.15 + 2 / mean},
    "NB, sparse": {"mean": (0.5, 100), "dispersion": lambda mean: 2 + 2 / mean},
}


@cache
def source(name: str) -> cf.CountTable:
    if name in SIMULATED:
        return cf.simulate(3000, 400, effect_sd=0, dispersion_sd=0.5, rng=0, **SIMULATED[name])
    table, column, value, _, sheet = SOURCES[name]
    folder = SHARED / "data" / table
    if (folder / "cells.h5ad").exists():
        data = cf.read_counts(folder / "cells.h5ad")
    else:
        data = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / sheet)
    return data.select(samples=(data.metadata[column] == value).to_numpy()) if column else data


class Draw(NamedTuple):
    """A table, how to test it, and what is true of it."""

    table: cf.CountTable
    design: str
    options: dict[str, object]
    effects: np.ndarray
    """In log₂ units, of the tested term, and 0 where nothing was planted."""


@dataclass(frozen=True)
class Case:
    source: str
    sizes: tuple[int, ...]
    """The samples of each group, or its subjects where the source has a `subject` column."""
    kind: str = ""
    subject: str | None = None

    def __str__(self) -> str:
        return f"{self.source}, {' v '.join(map(str, self.sizes))}, {self.kind}".rstrip(", ")

    def draw(self, seed: int) -> Draw:
        rng, whole = np.random.default_rng(seed), source(self.source)
        microbiome = (
            SOURCES[self.source].microbiome if self.source in SOURCES else "sparse" in self.source
        )
        units = pd.factorize(whole.metadata[self.subject] if self.subject else whole.sample_ids)[0]
        place = rng.permutation(units.max() + 1)[units]
        columns = np.flatnonzero(place < sum(self.sizes))
        place = place[columns]
        counts = whole.counts[:, columns]
        counts = counts if isinstance(counts, np.ndarray) else counts.toarray()
        common = (
            np.mean(counts > 0, axis=1) >= 0.1
            if microbiome
            else counts.sum(axis=1) >= 5 * sum(self.sizes)
        )
        rows = np.sort(rng.permutation(np.flatnonzero(common))[: 600 if microbiome else 1200])
        counts = counts[rows]

        group = np.repeat(np.arange(len(self.sizes)), self.sizes)[place]
        sheet, design, exposure = pd.DataFrame(index=whole.sample_ids[columns]), "~ group", None
        if self.kind == "covariate":
            sheet["pc"], design = _first_component(counts), "~ pc + group"
            group = np.sort(group)[(sheet["pc"] + rng.normal(size=len(sheet))).argsort().argsort()]
        elif self.kind == "pairs":
            pair, design = place % self.sizes[0], "~ pair + group"
            sheet["pair"] = [f"pair{i}" for i in pair]
            counts = rng.binomial(
                counts, 2 ** -rng.uniform(0, 2, (len(rows), self.sizes[0]))[:, pair]
            )
        elif self.kind == "continuous":
            sheet["dose"], design = rng.random(len(sheet)), "~ dose"
            exposure = sheet["dose"].to_numpy()
        elif self.kind == "interaction":
            sheet["strain"], design = np.array(["x", "y"])[group // 2], "~ strain * group"
            exposure, group = group == 3, group % 2
            for side in (group, sheet["strain"] == "y"):
                counts = _plant(counts, np.asarray(side, float), microbiome, rng)[0]
        elif self.subject:
            sheet["subject"] = [f"subject{i}" for i in place]
        if self.kind != "continuous":
            sheet["group"] = np.array(list("ABC"))[group]
        exposure = group == 1 if exposure is None else exposure
        counts, effects = _plant(counts, exposure.astype(float), microbiome, rng)

        if self.kind == "depth":
            counts = rng.binomial(counts, np.where(group == 1, 0.2, 1))
        elif self.kind == "bloom":
            before, top = counts.sum(axis=0), counts.sum(axis=1).argmax()
            counts[top, group == 1] *= 10
            counts = rng.binomial(counts, before / np.maximum(counts.sum(axis=0), 1))
            effects[top] += np.log2(10)
        options: dict[str, object] = {"term": "strain:group"} if self.kind == "interaction" else {}
        options["subject"] = "subject" if self.subject else False
        table = cf.CountTable(counts, whole.feature_ids[rows], sheet.index, sheet)
        return Draw(table, design, options, effects)


def _plant(
    counts: np.ndarray, exposure: np.ndarray, microbiome: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Binomial thinning (Gerard 2020) of a tenth of the features, half in each direction."""
    planted = rng.permutation(len(counts))[: round(PLANTED_SHARE * len(counts))]
    effects = np.zeros(len(counts))
    sizes = rng.uniform(*((2, 4) if microbiome else (0.5, 2)), len(planted))
    effects[planted] = sizes * (-1) ** np.arange(len(planted))
    logs, thinned = effects[planted, None] * exposure, counts.copy()
    thinned[planted] = rng.binomial(counts[planted], 2 ** (logs - logs.max(axis=1, keepdims=True)))
    return thinned, effects


def _first_component(counts: np.ndarray) -> np.ndarray:
    logs = np.log((counts + 0.5) / counts.sum(axis=0))
    logs -= logs.mean(axis=1, keepdims=True)
    component = np.linalg.eigh(logs.T @ logs)[1][:, -1]
    return component / component.std()


CASES = [
    Case("yeast", (3, 3)),
    Case("zhang", (6, 6)),
    Case("zhang", (40, 40)),
    Case("zhang", (4, 40)),
    Case("zhang", (40, 40), "depth"),
    Case("zhang", (35, 35), "covariate"),
    Case("zhang", (8, 8), "pairs"),
    Case("Crohn", (50, 50)),
    Case("Crohn", (50, 50), "depth"),
    Case("Crohn", (50, 50), "bloom"),
    Case("kostic", (90, 90)),
    Case("kostic", (90, 90), "depth"),
    Case("kostic", (20, 160)),
    Case("zhang", (8, 8, 8), "three groups"),
    Case("zhang", (40,), "continuous"),
    Case("yeast", (4, 4, 4, 4), "interaction"),
    Case("oral", (10, 10), "subjects", subject="subject"),
    Case("kang", (2, 3), "pseudobulk", subject="donor"),
    Case("yeast", (2, 2)),
    Case("ngp", (5, 5)),
    Case("lakes", (15, 15)),
    Case("Crohn", (10, 90), "depth"),
    Case("Crohn", (25, 25), "pairs"),
]
NB_CASES = [
    *(Case(name, (n, n)) for name in ("NB, tight", "NB, loose") for n in (3, 5, 10, 40)),
    Case("NB, loose", (4, 40)),
    Case("NB, loose", (6, 6), "pairs"),
    Case("NB, sparse", (10, 10)),
    Case("NB, sparse", (40, 40)),
]
