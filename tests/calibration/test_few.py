"""Tables with too few features, or too few replicates, to estimate a fraction from."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import countfit as cf
from countfit.cli import main

ONE_GENE = np.array([[3, 9, 4, 12, 20, 7]])
SPIKED = np.array([[100, 110, 90, 95, 105, 100, 98, 102, 97, 5000] * 2])
QUICK = {"rng": 0, "threads": 1}


def run(command, counts, folder):
    cf.CountTable(counts).to_frame().add_prefix("s").add_prefix("g", axis=0).to_csv(
        folder / "c.csv"
    )
    done = CliRunner().invoke(main, [command, str(folder / "c.csv"), "--out", str(folder / "out")])
    assert done.exit_code == 0, done.output
    return cf.load(folder / "out"), done.output


def test_one_ordinary_gene_is_no_misfit(tmp_path):
    for report in (cf.check(ONE_GENE, **QUICK), run("check", ONE_GENE, tmp_path)[0]):
        assert report.features["qvalue"].equals(report.features["pvalue"].rename("qvalue"))
        assert not report.numbers["misfit"]
        assert report.smooth.fraction_misfit == 0


def test_one_feature_is_not_its_own_size_factor(tmp_path):
    for result in (cf.smooth_test(SPIKED, **QUICK), run("smooth", SPIKED, tmp_path)[0]):
        assert result.settings["size_factors"] == "equal"
        assert result.features["dispersion"].iloc[0] > 1
        assert result.pvalue < 0.01
        assert result.fraction_misfit == 1


def test_a_few_features_that_plainly_misfit_are_counted():
    data = cf.simulate(20, 40, mean=200, dispersion=0.05, departure="zeros", fraction=0.5, rng=0)
    result = cf.smooth_test(data, "~ condition", size_factors="size_factor", **QUICK)
    low, high = result.fraction_misfit_interval
    assert result.fraction_misfit == pytest.approx(0.5, abs=0.1)
    assert low <= 0.5 <= high


@pytest.mark.parametrize("command", ["smooth", "zeros", "check"])
def test_one_residual_degree_of_freedom_gives_no_fraction(command, tmp_path):
    counts = cf.simulate(300, 4, mean=(2, 200), effect_sd=0, rng=0).counts[:, :2]
    result, printed = run(command, counts, tmp_path)
    test = result.smooth if command == "check" else result
    assert np.isnan([test.fraction_misfit, *test.fraction_misfit_interval]).all()
    assert json.loads((tmp_path / "out/summary.json").read_text())["fraction_misfit"] is None
    assert "nan" not in printed
