"""How often `regression_test` faults a right model, and how well it names a wrong one.

    python studies/regression_checks.py [--runs 400] [--resamples 199] [right] [wrong] [few]

It prints the figures of docs/regression.md.
"""

from __future__ import annotations

import argparse
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import countfit as cf


@dataclass(frozen=True)
class Case:
    """Counts with log mean = log `mean` + 0.5 x + 0.3 z + 0.4 [g is b] + `extra`."""

    name: str
    cause: str | None = None
    model: str = "nb2"
    n: int = 200
    mean: float = 5
    phi: Callable[[pd.DataFrame], float | pd.Series] = lambda _: 0.3
    extra: Callable[[pd.DataFrame], float | pd.Series] = lambda _: 0
    zeros: float = 0
    outliers: float = 0
    truncated: bool = False
    skewed: bool = False

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        x = rng.exponential(1, self.n) - 1 if self.skewed else rng.normal(size=self.n)
        frame = pd.DataFrame({"x": x, "z": rng.uniform(-1.7, 1.7, self.n)})
        frame["g"] = np.resize(["a", "b"], self.n)
        linear = 0.5 * x + 0.3 * frame["z"] + 0.4 * (frame["g"] == "b")
        frame["mu"] = self.mean * np.exp(linear + self.extra(frame))
        size = 1 / np.maximum(self.phi(frame), 1e-9)
        y = rng.negative_binomial(size, size / (size + frame["mu"]))
        y *= rng.random(self.n) >= self.zeros
        y *= np.where(rng.random(self.n) < self.outliers, 10, 1)
        return frame.assign(y=y)[y >= self.truncated]


RIGHT = [
    Case("NB2"),
    Case("NB2, mean 0.5", mean=0.5),
    Case("NB2, mean 200", mean=200),
    Case("NB2, φ = 3", phi=lambda _: 3),
    Case("NB2, skewed x", skewed=True),
    Case("NB2, 20 observations", n=20),
    Case("Poisson", model="poisson", phi=lambda _: 0),
    Case("Poisson, mean 0.5", model="poisson", mean=0.5, phi=lambda _: 0),
    Case("NBP", model="nbp", phi=lambda f: 2 / f["mu"]),
]
CURVE, ZEROS = "nonlinear_trend", "excess_zeros"
WRONG = [
    Case("Omitted −0.2 x²", CURVE, extra=lambda f: -0.2 * f["x"] ** 2),
    Case("Omitted −z²", CURVE, extra=lambda f: -(f["z"] ** 2)),
    Case(
        "Omitted 0.3 x², Poisson",
        CURVE,
        "poisson",
        phi=lambda _: 0,
        extra=lambda f: 0.3 * f["x"] ** 2,
    ),
    Case("30% structural zeros", ZEROS, zeros=0.3),
    Case("The same, mean 10, φ = 0.5", ZEROS, mean=10, phi=lambda _: 0.5, zeros=0.3),
    Case("The same, mean 3", ZEROS, mean=3, zeros=0.3),
    Case("The same, mean 2", ZEROS, mean=2, zeros=0.3),
    Case("The same, Poisson", ZEROS, "poisson", phi=lambda _: 0, zeros=0.3),
    Case("NB2 counts fitted as Poisson", "overdispersion", "poisson"),
    Case("Zeros unrecorded, mean 2", "too_few_zeros", mean=2, truncated=True),
    Case("5% of counts ten times too high", "outliers", outliers=0.05),
    Case("φ of 0.1 and 0.6 by group", "unequal_spread", phi=lambda f: 0.1 + 0.5 * (f["g"] == "b")),
    Case("NB1 counts fitted as NB2", "unequal_spread", phi=lambda f: 3 / f["mu"]),
]


def measure(case: Case, runs: int, **options: int) -> dict[str, str]:
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    results = [
        cf.regression_test("y ~ x + z + g", case.draw(rng), model=case.model, rng=rng, **options)
        for _ in range(runs)
    ]
    causes = Counter(result.cause for result in results)
    row = {
        "Truth": case.name,
        "Vertical distance alone": f"{np.mean([r.pvalue <= 0.05 for r in results]):.1%}",
        "Faulted": f"{1 - causes.pop(None, 0) / runs:.1%}",
    }
    if case.cause:
        row["With the right cause"] = f"{causes.pop(case.cause, 0) / runs:.1%}"
        row["Next commonest cause"] = " ".join(name for name, _ in causes.most_common(1))
    return row


def few_counts(n: int, truth: str, runs: int, **options: int) -> dict[str, str]:
    """NBP on the design of Mi et al. (2015): percent rejected by either of their tests, or all."""
    design = np.column_stack([np.ones(n), np.linspace(4, 8, n)])
    mu, rng = np.exp(design @ [15, -1.5]), np.random.default_rng(n)
    size = {"NB2": 20, "NB1": 2 * mu}[truth]
    responses = rng.negative_binomial(size, size / (size + mu), (runs, n))
    row = {"Counts": str(n), "Truth": truth}
    for method in ("ml", "apl"):
        found = [
            cf.regression_test(y, design, model="nbp", method=method, rng=rng, **options)
            for y in responses
        ]
        rejected = [(r.pvalue <= 0.05, r.pvalue_pearson <= 0.05, bool(r.cause)) for r in found]
        row[f"`{method}`"] = " / ".join(f"{100 * share:.1f}" for share in np.mean(rejected, axis=0))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["right", "wrong", "few"])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--resamples", type=int, default=199)
    given = parser.parse_args()
    options = {"runs": given.runs, "n_resamples": given.resamples, "threads": 1, "progress": False}
    parts = {
        "right": (measure(case, **options) for case in RIGHT),
        "wrong": (measure(case, **options) for case in WRONG),
        "few": (few_counts(n, truth, **options) for n in (5, 10, 22) for truth in ("NB2", "NB1")),
    }
    for part in given.parts:
        for number, row in enumerate(parts[part]):
            for cells in [[*row], ["---"] * len(row)] * (number == 0) + [[*row.values()]]:
                print("|", " | ".join(cells), "|", flush=True)
        print()


if __name__ == "__main__":
    main()
