import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit._design.comparison import comparison_of
from countfit._design.study import prepare
from countfit._differential.rank import rank

TERMS = ["a", "b", "C(b, Sum)", "x", "w", "poly(x, 2)", "a:b", "a * b", "a * x", "b:w", "0", "who"]


@pytest.mark.parametrize("seed", range(3))
def test_any_design_gives_a_valid_comparison_or_a_clear_error(seed):
    rng, valid = np.random.default_rng(seed), 0
    for _ in range(25):
        n = int(rng.integers(6, 40))
        who = rng.integers(n // 2, size=n)
        columns = {
            "who": [f"p{i}" for i in who],
            "a": rng.choice(["u", "v"], n)[who],
            "b": rng.choice(["p", "q", "r"], n),
            "x": rng.normal(size=n),
            "w": rng.normal(size=n)[who],
        }
        counts = rng.poisson(rng.gamma(1, 9, (45, n))[:, who] * (rng.random(n) > 0.1))
        formula = "~ " + " + ".join(rng.choice(TERMS, rng.integers(1, 4), replace=False))
        options = {"metadata": pd.DataFrame(columns), "rng": 0, "threads": 1}
        options["subject"] = [None, False, "who"][rng.integers(3)]
        asked = [{}, {}, {"term": "a"}, {"term": "a:b"}, {"contrast": ("r", "q")}][rng.integers(5)]
        try:
            study, hypothesis, units = comparison_of(prepare(counts, formula, options), **asked)
            n_units, p = hypothesis.matrix.shape
            assert np.linalg.matrix_rank(hypothesis.matrix) == p < n_units == units.max() + 1
            assert study.size_factors.all()
            assert np.array_equal(study.table.counts, counts @ (units[:, None] == range(n_units)))
            assert hypothesis.describe().startswith("Compared ")
            valid += 1
            assert set(rank(study, hypothesis).status) <= {"ok", "too_few_reads"}
            cf.rank_test(counts, formula, method="asymptotic", **asked, **options)
        except cf.InputError:
            pass
    assert valid >= 5
