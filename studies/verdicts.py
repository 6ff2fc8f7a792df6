"""Measures whether the advice is true: the figures in docs/verdict.md and docs/samples.md.

python studies/planted > planted.md
python studies/verdicts.py forecast --truth planted.md   # are the usable tools the ones that hold?
python studies/verdicts.py simulated    # verdicts on exactly-NB tables
python studies/verdicts.py public       # the advice on each public table, and over 20 seeds
python studies/verdicts.py swaps        # swapped labels
python studies/verdicts.py causes       # a batch that the design leaves out
python studies/verdicts.py subjects     # random labels by subject
"""

from __future__ import annotations

import argparse
import itertools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from planted.cases import CASES, SHARED

import countfit as cf
from countfit._check.causes import find_causes
from countfit._check.plan import Plan
from countfit._check.swaps import looks_like
from countfit._check.tools import judged, recommend
from countfit._check.verdict import Evidence
from countfit._design.hypothesis import hypothesis_of
from countfit._design.profiles import log_profiles
from countfit._design.study import prepare
from countfit._differential.registry import TESTS

DESIGNS = {
    "vandeputte_crohn": "~ status",
    "kostic_crc": "~ tissue",
    "arabidopsis": "~ treatment",
    "airway": "~ cell_line + dex",
    "ngp_nutlin": "~ treatment",
    "yeast_48rep": "~ genotype",
    "zhang_neuroblastoma_5000": "~ mycn",
    "turnbaugh_mice": "~ diet",
    "fierer_keyboard": "~ location",
    "props_cooling_water": "~ phase",
    "props_lakes": "~ lake",
    "hmp_vagina": "~ subsite",
    "hmp_skin": "~ site",
    "hmp_oral": "~ subsite",
    "pbmc3k_500cells": "~ 1",
    "kang_pbmc": "~ cell_type",
}
# Tables alternate between these.
SHAPES = [
    {"mean": (5, 5000), "dispersion": lambda mean: 0.05 + 1 / mean, "dispersion_sd": 0.5},
    {"mean": (0.5, 200), "dispersion": (0.3, 5)},
]
JUDGED = {name: tool for name, tool in TESTS.items() if tool.judged}
QUIET = {"threads": 1, "progress": False}


def read(name: str, sheet: str = "samples.tsv") -> cf.CountTable:
    folder = SHARED / "data" / name
    if (folder / "cells.h5ad").exists():
        return cf.read_counts(folder / "cells.h5ad")
    return cf.read_counts(folder / "counts.tsv.gz", metadata=folder / sheet)


def plan_of(table: cf.CountTable, design: str, **options: object) -> Plan:
    return Plan.of(prepare(table, design, QUIET | options), None, None)


def tally(values: Iterable[object]) -> str:
    return ", ".join(f"{value} {count}" for value, count in Counter(values).most_common())


def forecast(args: argparse.Namespace) -> None:
    """Which tests are usable does not depend on the fit tests, so only the trials are run."""
    rows = [line.strip("| \n").split(" | ") for line in args.truth.read_text().splitlines()]
    cells = {row[0]: row[1:] for row in rows}
    found = []
    for seed, case in itertools.product(range(args.draws or 5), CASES[:13]):
        table, design, options, _ = case.draw(1000 + seed)
        trials, _ = plan_of(table, design, rng=seed, **options).trials(JUDGED, None)
        usable = judged(trials, misfit=True)["usable"]
        for test, cell in zip(cells["Case"], cells[str(case)], strict=False):
            if test in JUDGED:
                found.append((str(case), test, float(cell.split("/")[0]), usable[test]))
    frame = pd.DataFrame(found, columns=["case", "test", "truth", "usable"])
    print(frame.pivot_table("usable", "case", "test", sort=False))
    usable, bad = frame[frame["usable"]], frame[frame["truth"] > 20]
    print(f"Called usable, with at most 10% false: {sum(usable['truth'] <= 10)} of {len(usable)}")
    print(f"Above 20% false, and called unusable: {sum(~bad['usable'])} of {len(bad)}")


def simulated(args: argparse.Namespace) -> None:
    for n in (40, 6):
        reports = [
            cf.check(
                cf.simulate(300, n, rng=seed, **SHAPES[seed % 2]),
                "~ condition",
                dispersion_models=False,
                rng=seed,
                **QUIET,
            )
            for seed in range(args.draws or 40)
        ]
        print(f"{n} samples: {tally(report.verdict for report in reports)}")
        print("  usable:", sum(report.tools["usable"].astype(int) for report in reports).to_dict())
        print("  recommended:", tally(report.recommended for report in reports))
        print("  flagged:", sum(report.samples["flagged"].any() for report in reports), flush=True)


def public(args: argparse.Namespace) -> None:
    """Seed 0 is a whole check. The other seeds redo its trials, and keep its fit tests."""
    for name in args.only or DESIGNS:
        table, design = read(name), DESIGNS[name]
        report = cf.check(table, design, dispersion_models=False, rng=0, **QUIET)
        print(f"== {name}\n{report.summary()}\n", flush=True)
        if args.out:
            report.save(args.out / name)
        answers = [(report.verdict, report.recommended)]
        for seed in range(1, args.draws or 20):
            trials, _ = plan_of(table, design, rng=seed).trials(JUDGED, None)
            df = report.numbers["residual_df"]
            evidence = Evidence(report.smooth, trials.by_test, report.power, df)
            tools = judged(trials, misfit=evidence.widespread)
            answers.append((evidence.verdict, recommend(tools)))
        print(f"Seeds of {name}:", *map(tally, zip(*answers, strict=True)), sep=" | ", flush=True)


def doubted(table: cf.CountTable, design: str, **columns: object) -> set[int]:
    study = prepare(
        cf.CountTable(table.counts, metadata=table.metadata.assign(**columns)), design, QUIET
    )
    logs = log_profiles(study, np.arange(table.shape[1]), 2000)
    return set(np.flatnonzero(looks_like(logs, hypothesis_of(study)) >= 0))


def swaps(args: argparse.Namespace) -> None:
    airway, named = read("airway"), []
    treated = (airway.metadata["dex"] == "treated").to_numpy()
    for pair in itertools.product(np.flatnonzero(treated), np.flatnonzero(~treated)):
        order = np.arange(len(treated))
        order[[*pair]] = pair[::-1]
        swapped = airway.with_counts(np.ascontiguousarray(airway.counts[:, order]))
        named.append(doubted(swapped, DESIGNS["airway"]) == set(pair))
    print(f"airway: {sum(named)} of {len(named)} pairs named")

    yeast, rng = read("yeast_48rep"), np.random.default_rng(2)
    wild, good = yeast.metadata["genotype"] == "WT", yeast.metadata["quality"] != "bad"

    def some(count: int, *groups: pd.Series) -> cf.CountTable:
        chosen = [rng.choice(np.flatnonzero(group), count, replace=False) for group in groups]
        return yeast.select(samples=np.concatenate(chosen))

    for n in (3, 4, 6):
        labels = np.repeat(["A", "B"], n)
        wrong = np.where(np.arange(2 * n) % n == 0, labels[::-1], labels)
        draws = [
            {
                "pair named": doubted(some(n, wild, ~wild), "~ c", c=wrong) == {0, n},
                "true doubted": bool(doubted(some(n, good & wild, good & ~wild), "~ c", c=labels)),
                "one genotype doubted": bool(doubted(some(2 * n, good & wild), "~ c", c=labels)),
                "NB doubted": bool(
                    doubted(cf.simulate(1000, 2 * n, rng=seed, **SHAPES[seed % 2]), "~ condition")
                ),
            }
            for seed in range(args.draws or 200)
        ]
        print(f"{n} a side:", pd.DataFrame(draws).mean().to_dict(), flush=True)


def causes(args: argparse.Namespace) -> None:
    """The batch moves each feature by a normal amount with a standard deviation of 0.5."""
    for n in (8, 12, 40):
        draws = []
        for seed in range(args.draws or 200):
            rng = np.random.default_rng(seed)
            sheet = pd.DataFrame(
                {
                    "condition": np.repeat(["A", "B"], n // 2),
                    "batch": np.tile(["x", "y"], n // 2),
                    "kit": rng.permutation(np.resize(["p", "q", "r"], n)),
                    "age": rng.uniform(20, 80, n),
                },
                [f"sample{j}" for j in range(n)],
            )
            named = []
            for truth in ("~ batch + condition", "~ condition"):
                table = cf.simulate(
                    500, design=truth, metadata=sheet, effect_sd=0.5, rng=seed, **SHAPES[seed % 2]
                )
                table = cf.CountTable(table.to_frame(), metadata=sheet)
                named.append(find_causes(prepare(table, "~ condition", QUIET), None).columns.index)
            draws.append(
                {
                    "batch named": "batch" in named[0],
                    "useless named beside it": bool(set(named[0]) - {"batch"}),
                    "useless named without it": len(named[1]) > 0,
                }
            )
        print(f"{n} samples:", pd.DataFrame(draws).mean().to_dict(), flush=True)


def subjects(args: argparse.Namespace) -> None:
    """Nothing differs, so any hit is false. A test that stops to ask gives none."""
    cells = read("kang_pbmc")
    monocytes = (cells.metadata["cell_type"] == "CD14+ Monocytes").to_numpy()
    tables = {
        "kang_pbmc": (cells.select(samples=monocytes), "donor"),
        "hmp_oral": (read("hmp_oral", "samples_with_subject.tsv"), "subject"),
        "turnbaugh_mice": (read("turnbaugh_mice"), "mouse"),
    }
    for name, (whole, column) in tables.items():
        units, draws = pd.factorize(whole.metadata[column])[0], []
        for seed in range(args.draws or 100):
            rng = np.random.default_rng(seed)
            place = rng.permutation(units.max() + 1)[units]
            labelled = cf.CountTable(
                whole.counts,
                metadata=whole.metadata.assign(label=np.array(["A", "B"])[place % 2]),
            )
            table = labelled.select(samples=place < 20)
            draws.append(
                {
                    how: len(cf.differential_test(table, "~ label", rng=0, **QUIET, **own).hits) > 0
                    for how, own in (("named", {"subject": column}), ("not named", {}))
                }
            )
        print(f"{name}, any hit:", pd.DataFrame(draws).mean().to_dict(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    studies = {s.__name__: s for s in (forecast, simulated, public, swaps, causes, subjects)}
    parser.add_argument("study", choices=studies)
    parser.add_argument("--truth", type=Path, help="what studies/planted printed")
    parser.add_argument("--only", nargs="+", choices=DESIGNS, metavar="TABLE")
    parser.add_argument("--draws", type=int)
    parser.add_argument("--out", type=Path, help="a folder for the public tables' reports")
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
