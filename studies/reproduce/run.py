"""What the studies share: their sizes, the two recipes, and reading and writing."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import countfit as cf

RECIPES = ("published", "default")
LEVEL = 0.05


@dataclass(frozen=True)
class Sizes:
    resamples: int
    """For each feature, in the published recipes."""
    default_resamples: int | None
    """None is countfit's default."""
    regressions: int
    """Simulated responses in each cell of Mi et al.'s Tables 1 and 2."""
    few_resamples: int
    """Where only a share of many p-values is wanted, and no single one."""
    genes: int
    gene_draws: int
    """Which genes are drawn moves a table's p-value a lot, so the draw is repeated."""
    null_features: int
    counts: int
    """Of a public table, about so many counts are tested, …"""
    features: tuple[int, int]
    """… but no fewer and no more features than these."""
    tables: tuple[str, ...] | None
    """The public tables of Hawinkel et al. to use. None is all."""
    shuffles: int


FULL = Sizes(
    resamples=999,
    default_resamples=None,
    regressions=300,
    few_resamples=199,
    genes=1000,
    gene_draws=5,
    null_features=500,
    counts=100_000,
    features=(200, 2000),
    tables=None,
    shuffles=50,
)
QUICK = Sizes(
    resamples=99,
    default_resamples=19,
    regressions=10,
    few_resamples=19,
    genes=500,
    gene_draws=1,
    null_features=200,
    counts=0,
    features=(150, 150),
    tables=("vandeputte_crohn", "kostic_crc", "ngp_nutlin", "zhang_neuroblastoma_5000"),
    shuffles=3,
)


@dataclass(frozen=True)
class Run:
    data: Path
    out: Path
    sizes: Sizes
    seed: int
    threads: int | None

    def read(self, name: str) -> cf.CountTable:
        folder = self.data / name
        return cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own, so that a study gives the same alone as with the others."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def options(self, recipe: str, purpose: str, **changes: Any) -> dict[str, Any]:
        """The options of a recipe. Both get the same seed for the same purpose."""
        own: dict[str, Any] = {"n_resamples": self.sizes.default_resamples}
        if recipe == "published":
            own = {"n_resamples": self.sizes.resamples, "calibrate": False, "size_factors": "total"}
        seed = int(self.generator(f"test of {purpose}").integers(2**32))
        return own | {"rng": seed, "threads": self.threads, "progress": False} | changes

    def save_numbers(self, name: str, rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
        frame = pd.DataFrame(rows)
        frame.to_csv(self.out / f"{name}.tsv", sep="\t", index=False, float_format="%.6g")
        return frame

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """Writes a frame of text, with its index, as Markdown."""
        table = table.reset_index()
        rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        lines = ["| " + " | ".join(map(str, row)) + " |\n" for row in rows]
        (self.out / f"{name}.md").write_text("".join(lines), encoding="utf-8")

    def save_figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=90)


def panels(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **shared)


def side_by_side(cells: pd.DataFrame, numbers: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """`cells`, text for each row of `numbers`, by `keys` and with a column for each recipe."""
    parts = {}
    for recipe in RECIPES:
        own = cells.set_index([numbers[key] for key in keys])[list(numbers["recipe"] == recipe)]
        parts |= {f"{name}, {recipe}": column for name, column in own.items()}
    return pd.DataFrame({k: parts[k] for name in cells for k in parts if k.startswith(f"{name},")})


def percent(share: float, digits: int = 0) -> str:
    return "–" if np.isnan(share) else f"{share:.{digits}%}"


def pvalue(p: float) -> str:
    """With the limits at which Mi et al. stop."""
    if not 1e-4 <= p <= 0.9999:
        return "< 0.0001" if p < 0.5 else "> 0.9999"
    return f"{p:.4f}" if p > 0.99 or p < 0.001 else f"{p:.2g}"
