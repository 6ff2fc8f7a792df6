"""Measures the figures in docs/verdict.md.

python studies/verdicts.py simulated        # verdicts and flagged samples on exactly-NB tables
python studies/verdicts.py public FOLDER    # the verdict on each public table
python studies/verdicts.py tools FOLDER     # agreement with edgeR and DESeq2; needs R
"""

import argparse
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import countfit as cf

DESIGNS = {
    "arabidopsis": "~ treatment",
    "ngp_nutlin": "~ treatment",
    "yeast_48rep": "~ genotype",
    "zhang_neuroblastoma_5000": "~ mycn",
    "pbmc3k_500cells": "~ 1",
    "vandeputte_crohn": "~ status",
    "kostic_crc": "~ tissue",
    "turnbaugh_mice": "~ diet",
    "fierer_keyboard": "~ location",
    "props_cooling_water": "~ phase",
    "props_lakes": "~ lake",
    "hmp_vagina": "~ subsite",
    "hmp_skin": "~ site",
    "hmp_oral": "~ subsite",
}
# Tables alternate between these.
SHAPES = [
    {"mean": (5, 5000), "dispersion": lambda mean: 0.05 + 1 / mean, "dispersion_sd": 0.5},
    {"mean": (0.5, 200), "dispersion": (0.3, 5)},
]
R_PROGRAM = """
arguments <- commandArgs(TRUE)
source(arguments[1])
setwd(arguments[2])
counts <- as.matrix(read.csv("counts.csv"))
samples <- read.csv("samples.csv")
found <- lapply(read.csv("shuffles.csv"), function(mock) {
  real_tools(counts, samples$group, mock, samples$size, as.logical(arguments[3]))
})
write.csv(do.call(rbind, found), "pvalues.csv", row.names = FALSE)
"""


def read(folder: Path, name: str) -> cf.CountTable:
    return cf.read_counts(folder / name / "counts.tsv.gz", metadata=folder / name / "samples.tsv")


def simulated(args: argparse.Namespace) -> None:
    for n in (50, 6):
        reports = [
            cf.check(
                cf.simulate(args.features, n, rng=seed, **SHAPES[seed % 2]),
                "~ condition",
                dispersion_models=False,
                rng=seed,
                threads=args.threads,
            )
            for seed in range(args.tables)
        ]
        flagged = sum(report.samples["flagged"].any() for report in reports)
        verdicts = dict(Counter(report.verdict for report in reports))
        print(f"{n} samples: {verdicts}; tables with a flagged sample: {flagged}", flush=True)
    rng, flagged = np.random.default_rng(0), 0
    for seed in range(args.tables):
        shared = rng.choice([-1, 1], (args.features, 1)) * rng.normal(size=50)
        z = np.sqrt(0.3) * shared + np.sqrt(0.7) * rng.normal(size=shared.shape)
        rates = rng.uniform(1, 100, (args.features, 1)) * stats.gamma.ppf(stats.norm.cdf(z), 4)
        flagged += cf.sample_fit(rng.poisson(rates), rng=seed, threads=args.threads).flagged.any()
    print(f"50 samples, correlations of ±0.3: tables with a flagged sample: {flagged}")


def public(args: argparse.Namespace) -> None:
    rows = {}
    for name in args.only or DESIGNS:
        data, start = read(args.folder, name), time.process_time()
        report = cf.check(
            data, DESIGNS[name], dispersion_models=args.whole, rng=0, threads=args.threads
        )
        rows[name] = {
            "verdict": report.verdict,
            "poorly fit": f"{report.smooth.fraction_misfit:.0%}",
            "reads set aside": f"{report.numbers['set_aside_read_share']:.0%}",
            **{t: f"{r.real:.1%} ({r.control:.1%})" for t, r in report.mock.excess.iterrows()},
            "flagged": report.numbers["n_flagged_samples"],
            "CPU seconds": round(time.process_time() - start),
        }
        print(f"== {name}\n{report.summary()}\n", flush=True)
        if "quality" in data.metadata:
            worst = report.samples["extreme_share"].nlargest(12).index
            bad = data.metadata.loc[worst, "quality"].eq("bad").sum()
            print(f"Of the 12 worst samples, the authors excluded {bad}.\n")
    print(pd.DataFrame(rows).T.to_string())


def tools(args: argparse.Namespace) -> None:
    for name in args.only or ("vandeputte_crohn", "ngp_nutlin"):
        data, design = read(args.folder, name), DESIGNS[name]
        options = {"rng": 0, "threads": args.threads, "n_resamples": 19}
        mock = cf.mock_comparison(
            data, design, n_shuffles=args.shuffles, keep_pvalues=True, **options
        )
        sizes = cf.sample_fit(data, design, **options)["size_factor"]
        sizes /= stats.gmean(sizes)  # DESeq2 goes astray on factors far from 1
        samples = pd.DataFrame({"group": data.metadata[design.strip("~ ")], "size": sizes})
        with tempfile.TemporaryDirectory() as folder:
            data.to_frame().loc[mock.groups.index].to_csv(f"{folder}/counts.csv", index=False)
            samples.to_csv(f"{folder}/samples.csv", index=False)
            mock.shuffles.to_csv(f"{folder}/shuffles.csv", index=False)
            Path(folder, "run.R").write_text(R_PROGRAM)
            shared = Path(__file__).with_name("real_tools.R").resolve()
            defaults = str(args.deseq2_defaults).upper()
            subprocess.run(["Rscript", f"{folder}/run.R", shared, folder, defaults], check=True)
            real = pd.read_csv(f"{folder}/pvalues.csv")
        for tool, style in (("edger", "edgeR-style"), ("deseq2", "DESeq2-style")):
            both = real[[tool]].assign(ours=mock.pvalues[style].to_numpy().T.ravel())
            shares = "; ".join(
                f"p < {level}: {(both['ours'] < level).mean():.4f} against "
                f"{(both[tool] < level).mean():.4f}"
                for level in (0.1, 0.01)
            )
            correlation = np.log(both.clip(lower=1e-300)).corr().iloc[0, 1]
            print(f"{name}, {style}: log p correlate {correlation:.4f}; {shares}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    studies = {study.__name__: study for study in (simulated, public, tools)}
    parser.add_argument("study", choices=studies)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=DESIGNS, metavar="TABLE")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--tables", type=int, default=40)
    parser.add_argument("--features", type=int, default=300)
    parser.add_argument("--shuffles", type=int, default=10)
    parser.add_argument("--deseq2-defaults", action="store_true", help="with its outlier handling")
    parser.add_argument("--whole", action="store_true", help="with the dispersion models")
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
