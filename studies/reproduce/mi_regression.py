"""Mi, Di and Schafer (2015): one regression at a time.

`regression_test` has no control table and no offsets to estimate, so with `method="ml"` it is the
published recipe.
"""

import itertools

import numpy as np
import pandas as pd
from run import LEVEL, Run, panels, percent, pvalue

import countfit as cf

SAMPLE_SIZES = (5, 10, 50, 100)
TRUTHS = ("NB2", "NB1", "NB2 + outliers", "NB2 + noise")
TESTS = {"vertical": "pvalue", "pearson": "pvalue_pearson"}


def earthquakes(run: Run) -> None:
    """Fig. 2, and a Poisson fit to show what misfit looks like."""
    figure, axes = panels(1, 3, (12.5, 3.5))
    rows = []
    for model, ax in zip(("Poisson", "NB2", "NBP"), axes, strict=True):
        test = cf.regression_test(
            "Frequency ~ Magnitude",
            metadata=run.data / "earthquake.tsv",
            model=model,
            method="ml",
            rng=run.generator("earthquakes"),
            threads=run.threads,
            progress=False,
        )
        cf.plot.probability(test, ax).set_title(f"{model}\n{ax.get_title()}", fontsize="small")
        pvalues = {name: getattr(test, field) for name, field in TESTS.items()}
        rows.append({"model": model, "loglik": test.loglik, **pvalues})
    found = run.save_numbers("earthquakes", rows).set_index("model")
    table = {
        "log-likelihood": found["loglik"].map("{:.2f}".format),
        "vertical distance p": found["vertical"].map(pvalue),
        "Pearson p": found["pearson"].map(pvalue),
    }
    run.save_table("earthquakes", pd.DataFrame(table))
    run.save_figure("earthquakes", figure)


def error_rates(run: Run) -> None:
    """Tables 1 and 2: how often each test rejects at 5%."""
    cells = itertools.product(("NB2", "NBP"), TRUTHS, SAMPLE_SIZES)
    found = run.save_numbers("error-rates", (_rejections(run, *cell) for cell in cells))
    found["text"] = found["vertical"].map(_share) + " / " + found["pearson"].map(_share)
    table = found.pivot_table("text", ["model", "truth"], "n", "first", sort=False)
    run.save_table("error-rates", table.add_prefix("n = "))


def _share(share: float) -> str:
    return percent(share, 1).removesuffix("%")


def _rejections(run: Run, model: str, truth: str, n: int) -> dict[str, object]:
    generator = run.generator(f"error rates {model} {truth} {n}")
    design = np.column_stack([np.ones(n), np.linspace(4, 8, n)])
    mu = np.tile(np.exp(design @ [15, -1.5]), (run.sizes.regressions, 1))
    phi = np.full(mu.shape, 0.05 if (model, truth) == ("NBP", "NB2") else 0.1)
    if truth == "NB1":
        phi = 0.5 / mu
    elif truth == "NB2 + noise":
        phi *= generator.lognormal(0, 1, mu.shape)
    responses = generator.negative_binomial(1 / phi, 1 / (1 + phi * mu))
    if truth == "NB2 + outliers":
        responses[generator.random(mu.shape).argsort(axis=1) < n // 5] *= 2
    # One response is too little work to share between threads.
    options = {"n_resamples": run.sizes.few_resamples, "threads": 1, "progress": False}
    options["method"] = "ml"
    tests = [
        cf.regression_test(y, design, model=model, rng=generator, **options) for y in responses
    ]
    shares = {
        name: np.mean([getattr(test, field) <= LEVEL for test in tests])
        for name, field in TESTS.items()
    }
    return {"model": model, "truth": truth, "n": n, **shares}
