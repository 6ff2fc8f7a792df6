"""The cost of the smooth test and of a plain fit, beside the peers' fits."""

from __future__ import annotations

import itertools
import math
import time
from typing import Any

import numpy as np
import pandas as pd
from peers import fit_times
from timing import DESIGNS, ONE_THREAD, draw_time, least_time, simulate

import countfit as cf

HEADLINE = [(6, "one-way"), (50, "one-way"), (500, "one-way"), (50, "blocked"), (50, "continuous")]
GRID = ((6, 50, 500, 5000), (0.05, 2, 100, 1e6), (0, 0.3, 10), DESIGNS)


def resample_cost(
    table: cf.CountTable, formula: str, resamples: int, repeats: int
) -> dict[str, float]:
    """Nanoseconds for one resample of one count, through the whole call, and the same in draws."""
    options: dict[str, Any] = {**ONE_THREAD, "size_factors": "size_factor", "min_total": 1}
    test = {"calibrate": False, "max_dispersion": math.inf, "n_resamples": resamples}
    fit = cf.fit(table, formula, **options)
    tested = (fit.features["status"] == "ok").to_numpy()
    cf.smooth_test(table, formula, **test | {"n_resamples": 1}, **options)  # pays for the imports
    seconds = least_time(lambda: cf.smooth_test(table, formula, **test, **options), repeats)
    each = seconds / resamples / fit.mu[tested].size
    draw = draw_time(fit.mu[tested], fit.phi[tested])
    return {"ns": each * 1e9, "draw_ns": draw * 1e9, "draws": each / draw}


def headline() -> pd.DataFrame:
    """Draws for a resample at means 1 to 10,000 and φ 0.02 to 2. Peers: the fit alone."""
    cases = [(simulate(30_000 // n, n, design), DESIGNS[design]) for n, design in HEADLINE]
    costs = pd.DataFrame([resample_cost(*case, 999, 2) for case in cases])
    peers = fit_times(cases, ("edgeR", "glmGamPoi", "MASS", "statsmodels"))
    table = costs.join(peers.div(costs["draw_ns"] * 1e-9, axis=0))
    return table.set_axis(pd.MultiIndex.from_tuples(HEADLINE, names=["samples", "design"]))


def grid() -> pd.DataFrame:
    """Draws for a resample in every cell of the grid, the worst first. Peers: the fit alone."""
    cells = list(itertools.product(*GRID))
    cases = [
        (simulate(max(8, 8000 // n), n, design, mean=mean, dispersion=phi), DESIGNS[design])
        for n, mean, phi, design in cells
    ]
    costs = pd.DataFrame([resample_cost(*case, 399, 1) for case in cases])
    peers = fit_times(cases, ("edgeR", "glmGamPoi"))
    costs["fastest_peer"] = peers.min(axis=1) * 1e9 / costs["draw_ns"]
    index = pd.MultiIndex.from_tuples(cells, names=["samples", "mean", "phi", "design"])
    return costs.set_axis(index).sort_values("draws", ascending=False)


def fitting() -> pd.DataFrame:
    """Nanoseconds for each count of `fit`, and how many times as long each peer takes."""
    cases = [(simulate(min(20_000, 300_000 // n), n, d), DESIGNS[d]) for n, d in HEADLINE]
    ours = np.array(
        [
            least_time(lambda t=t, f=f: cf.fit(t, f, size_factors="size_factor", **ONE_THREAD).mu)
            / t.counts.size
            for t, f in cases
        ]
    )
    ratios = fit_times(cases, ("edgeR", "glmGamPoi", "PyDESeq2", "edgePython")).div(ours, axis=0)
    ratios.insert(0, "ns", ours * 1e9)
    return ratios.set_axis(pd.MultiIndex.from_tuples(HEADLINE, names=["samples", "design"]))


def adaptive() -> pd.DataFrame:
    """CPU seconds of the default and of a fixed 999 resamples, calibrated, on exactly-NB tables."""
    rows = {}
    for m, n in [(20_000, 6), (20_000, 20), (5000, 50)]:
        table = simulate(m, n)
        default, fixed = (
            least_time(
                lambda t=table, r=r: cf.smooth_test(t, "~ condition", n_resamples=r, **ONE_THREAD),
                1,
            )
            for r in (None, 999)
        )
        rows[m, n] = {"adaptive": default, "fixed": fixed, "ratio": fixed / default}
    return pd.DataFrame(rows).T.rename_axis(["features", "samples"])


def parallel() -> pd.DataFrame:
    """Wall seconds on one and on two threads, and on one and on two single-thread Dask workers."""
    from distributed import Client, LocalCluster

    table = simulate(3000, 50)

    def seconds(**how: Any) -> float:
        options = {"n_resamples": 999, "rng": 0, "progress": False, **how}
        return least_time(
            lambda: cf.smooth_test(table, "~ condition", **options), 2, time.perf_counter
        )

    def on_workers(count: int) -> float:
        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
            return seconds(executor=client)

    rows = {
        "threads": [seconds(threads=k) for k in (1, 2)],
        "workers": [on_workers(1), on_workers(2)],
    }
    times = pd.DataFrame(rows, ["one", "two"]).T
    return times.assign(ratio=times["one"] / times["two"])
