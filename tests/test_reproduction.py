"""The quick mode of studies/reproduce shows the papers' largest effects."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import countfit as cf

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "studies" / "reproduce"


def reproduce(data, out, *more):
    arguments = ["--data", data, "--out", out, "--quick", "--threads", "1", *more]
    return subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", COMMAND, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )


@pytest.fixture(scope="module")
def out(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduction")
    done = reproduce(shared / "data", folder)
    assert done.returncode == 0, done.stderr
    return folder


def numbers(out, study, *keys):
    return pd.read_csv(out / f"{study}.tsv", sep="\t", index_col=list(keys)).sort_index()


def test_dispersion_has_a_mostly_linear_trend(out):
    found = numbers(out, "trend", "estimates")
    assert (found["linear"] > 0.2).all()
    assert (found["cubic"] - found["linear"] < found["linear"] / 2).all()


def test_earthquakes_are_nb_and_not_poisson(out):
    found = numbers(out, "earthquakes", "model")
    assert found.loc["Poisson", "vertical"] == 0.001
    # MASS, optim and NBGOF on the same data.
    assert list(found.loc[["NB2", "NBP"], "loglik"]) == pytest.approx(
        [-236.983, -233.741], abs=0.01
    )
    assert list(found.loc[["NB2", "NBP"], "vertical"]) == pytest.approx([0.549, 0.232], abs=0.1)


def test_regression_tests_hold_their_level_and_gain_power(out):
    found = numbers(out, "error-rates", "model", "truth", "n")
    assert len(found) == 32
    true = pd.concat([found.loc[key] for key in [("NB2", "NB2"), ("NBP", "NB2"), ("NBP", "NB1")]])
    assert (true.mean() < 0.12).all()
    outliers = found.xs("NB2 + outliers", level="truth").groupby("n")["pearson"].mean()
    assert outliers[100] > 0.4 > outliers[5]


def test_arabidopsis_needs_a_trend_and_calibration_cures_the_tagwise_models(out):
    found = numbers(out, "arabidopsis", "recipe", "model")["fisher_z"]
    # The default allows for correlated genes, which leaves it less sure: p < 0.001.
    for recipe, least in (("published", 5), ("default", 3.1)):
        assert found[recipe, "common"] > least
        assert found[recipe, "common"] > found[recipe, "nbp"] > found[recipe, "nbq"]
    assert found["published", "tagwise-trend"] < -3
    assert abs(found["default", "tagwise-trend"]) < 3


def test_noisy_dispersions_suit_tagwise_models_better_than_trends(out):
    found = numbers(out, "noise", "recipe", "model")
    z = found.loc["published", "fisher_z"]
    assert z[["common", "nbp", "nbq", "trended"]].min() > z.filter(like="tagwise").max() + 2
    assert found["scatter_sd"].between(0.7, 1.3).all()


def test_the_bootstrap_is_uniform_and_the_asymptotic_pvalue_is_not(out):
    found = numbers(out, "null", "kind", "phi")
    assert (found.loc["asymptotic", "distance"] > 0.25).all()
    assert (found.loc["bootstrap", "distance"].loc[:1] < 0.15).all()
    assert 0.02 < found.loc["default", "rejected"].mean() < 0.08


def test_human_microbiomes_are_the_most_dispersed(out):
    median = numbers(out, "dispersions", "recipe", "table").loc["published", "median"]
    assert median["kostic_crc"] > 10 > median["vandeputte_crohn"] > 1 > median["ngp_nutlin"]


@pytest.mark.parametrize("recipe", ["published", "default"])
def test_crohn_fits_poorly_and_not_for_its_zeros(out, recipe):
    poor = numbers(out, "fractions", "recipe", "table").loc[recipe]
    assert poor.loc["vandeputte_crohn", "low"] > 0.3 > poor.loc["ngp_nutlin", "high"]
    zeros = numbers(out, "zeros", "recipe", "table").loc[recipe]
    # The default's interval is the wider for allowing for correlated taxa.
    most = 0.2 if recipe == "published" else poor.loc["vandeputte_crohn", "low"]
    assert zeros.loc["vandeputte_crohn", "high"] < most


def test_the_nb_twin_of_crohn_fits(out):
    assert numbers(out, "twins", "table").loc["vandeputte_crohn", "poorly fit"] < 0.3


def test_abundant_features_fit_worst(out):
    found = numbers(out, "profile", "recipe", "table").loc["published", "vandeputte_crohn"]
    assert found["mean high"] > found["mean low"]


def test_misfit_harms_the_nb_tests_and_not_the_rank_test(out):
    found = numbers(out, "mock", "recipe", "table").loc["published", "vandeputte_crohn"]
    shares = found.groupby(["test", "group"])["share"].mean()
    for test in ("NB Wald", "edgeR-style"):
        assert shares[test, "poorly fit"] > max(0.2, 1.5 * shares[test, "well fit"])
    assert (shares["Prentice rank"] < 0.18).all()


def test_the_docs_show_tables_and_figures_that_the_command_writes(out):
    page = (ROOT / "docs" / "reproduction.md").read_text(encoding="utf-8")
    tables = list(out.glob("*.md"))
    assert len(tables) == 13
    for path in tables:
        assert path.read_text(encoding="utf-8").splitlines()[0] in page, path.name
    figures = re.findall(r"images/reproduction-([\w-]+\.png)", page)
    assert figures
    for name in figures:
        assert (out / name).read_bytes().startswith(b"\x89PNG")
        assert (ROOT / "docs" / "images" / f"reproduction-{name}").is_file()


def test_one_study_alone_gives_the_same(shared, out, tmp_path):
    assert reproduce(shared / "data", tmp_path, "--only", "earthquakes").returncode == 0
    assert {path.stem for path in tmp_path.iterdir()} == {"earthquakes"}
    assert (tmp_path / "earthquakes.tsv").read_text() == (out / "earthquakes.tsv").read_text()


def test_a_missing_table_is_named(tmp_path):
    done = reproduce(tmp_path, tmp_path / "out", "--only", "trend")
    assert done.returncode == 2
    assert "arabidopsis" in done.stderr
    assert "Traceback" not in done.stderr


def test_only_the_public_api_is_used():
    for path in COMMAND.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("countfit"), path.name
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "cf":
                assert node.attr in cf.__all__, path.name
