"""An analysis for each level of a column."""

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import countfit as cf
from countfit.cli import main

KINDS = ["plain", "dispersed", "<b>inflated</b>"]


@pytest.fixture(scope="module")
def cells():
    """Cell types of which each follows another distribution, and one with a single cell."""
    rng, n = np.random.default_rng(0), 120
    mu = rng.uniform(2, 20, (150, 1)) * np.ones(n)
    dispersed = rng.negative_binomial(3, 3 / (3 + mu), (2, *mu.shape))
    counts = [rng.poisson(mu), dispersed[0], dispersed[1] * (rng.random(mu.shape) > 0.3)]
    sheet = pd.DataFrame({"kind": [*np.repeat(KINDS, n), "lone"], "donor": np.arange(361) % 8})
    sheet = sheet.assign(condition=np.where(sheet["donor"] < 4, "A", "B")).rename(
        index="c{}".format
    )
    sheet["kind"] = pd.Categorical(sheet["kind"], [*KINDS, "lone", "unused"])
    return cf.CountTable(sparse.csr_array(np.hstack([*counts, counts[0][:, :1]])), metadata=sheet)


@pytest.fixture(scope="module")
def checked(cells):
    options = {"n_shuffles": 2, "dispersion_models": False, "rng": 0}
    return cf.check(cells, "~ condition", by="kind", subject="donor", **options)


def test_the_overview_names_each_levels_distribution(checked):
    assert list(checked.table.index) == [*KINDS, "lone"]
    assert list(checked.table["distribution"][:3]) == ["Poisson", "NB", "zero-inflated"]
    assert list(checked.table["status"]) == ["ok", "ok", "ok", "too_small"]
    assert list(checked) == KINDS
    with pytest.raises(KeyError, match="was not analysed"):
        checked["lone"]


def test_the_hits_are_those_of_each_subjects_sums(checked):
    assert len(checked["plain"].hits.samples) == 8
    assert checked["plain"].smooth.settings["n_samples"] == 120


def test_it_is_saved_as_one_result_with_one_report(checked, tmp_path):
    again = cf.load(checked.save(tmp_path))
    pd.testing.assert_frame_equal(again.table, checked.table)
    assert again["dispersed"].summary() == checked["dispersed"].summary()
    features = pd.read_csv(tmp_path / "feature_results.tsv", sep="\t")
    assert features.groupby("level").size().to_dict() == dict.fromkeys(KINDS, 150)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<iframe") == 3
    assert "<b>inflated" not in page + checked._repr_html_()


def test_it_goes_back_into_an_anndata(cells):
    adata = anndata.AnnData(cells.counts.T.tocsr(), obs=cells.metadata)
    found = cf.smooth_test(adata, "~ 1", by="kind", rng=0)
    found.to_anndata(adata)
    assert list(adata.var["countfit_plain_pvalue"]) == list(found["plain"].features["pvalue"])


@pytest.mark.parametrize(
    ("analyse", "options"),
    [
        (cf.smooth_test, {}),
        (cf.zero_inflation_test, {}),
        (cf.dispersion_test, {"dispersion": "poisson", "n_resamples": 9}),
        (cf.compare_dispersions, {"models": ["poisson", "common"], "n_resamples": 9}),
        (cf.mean_dispersion, {}),
        (cf.fit, {}),
        (cf.differential_test, {}),
        (cf.rank_test, {}),
        (cf.mock_comparison, {"n_shuffles": 2, "tests": "voom"}),
        (cf.power_analysis, {}),
        (cf.sample_fit, {}),
    ],
)
def test_a_level_gets_what_its_samples_alone_would(cells, analyse, options, tmp_path):
    found = analyse(cells, design="~ condition", by="kind", rng=1, **options)
    own = cells.select(samples=cells.metadata["kind"] == "dispersed")
    alone = analyse(own, "~ condition", rng=1, **options)
    assert type(found["dispersed"]) is type(alone)
    assert str(found["dispersed"]) == str(alone)
    assert found.table.loc["lone", "status"] == "too_small"
    assert cf.load(found.save(tmp_path)).summary() == found.summary()


def test_given_factors_and_a_design_matrix_are_divided_among_the_levels(cells):
    sizes, own = cells.counts.sum(axis=0) ** 0.9, np.arange(120, 240)
    matrix = np.column_stack([np.ones(361), cells.metadata["donor"] < 4])
    found = cf.fit(cells, matrix, size_factors=sizes, by="kind")["dispersed"]
    alone = cf.fit(cells.select(samples=own), matrix[own], size_factors=sizes[own])
    pd.testing.assert_frame_equal(found.coef, alone.coef)


@pytest.mark.parametrize(
    ("design", "by", "message"),
    [
        ("~ 1", "knid", "not a column"),
        ("~ kind", "kind", "Take it out of the design"),
        ("~ conditoin", "kind", "not a column"),
        ("~ 1", ["kind"], "the name of a column"),
    ],
)
def test_a_mistake_in_the_call_is_an_error(cells, design, by, message):
    with pytest.raises(cf.InputError, match=message):
        cf.fit(cells, design, by=by)


def test_samples_without_a_level_are_left_out_only_on_request(cells):
    sheet = cells.metadata.assign(kind=cells.metadata["kind"].where(cells.metadata["donor"] > 0))
    with pytest.raises(cf.InputError, match="drop_missing"):
        cf.fit(cells.counts, "~ 1", metadata=sheet, by="kind")
    found = cf.fit(cells.counts, "~ 1", metadata=sheet, by="kind", drop_missing=True)
    assert list(found.table["n_samples"]) == [105] * 3
    assert "Left out 46" in found.settings["notices"][-1]


def test_the_command_never_makes_the_whole_table_dense(cells, tmp_path, monkeypatch):
    anndata.AnnData(cells.counts.T.tocsr(), obs=cells.metadata).write_h5ad(tmp_path / "cells.h5ad")
    to_array, widths = sparse.csr_array.toarray, []

    def watched(matrix, *arguments, **options):
        widths.append(matrix.shape[1])
        return to_array(matrix, *arguments, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", watched)
    command = ["differential", str(tmp_path / "cells.h5ad"), "-d", "~ condition", "--by", "kind"]
    done = CliRunner().invoke(main, [*command, "-o", str(tmp_path / "out")])
    assert done.exit_code == 0, done.output
    assert "3 of 4 levels" in done.output
    assert 0 < max(widths) <= 120
    assert (tmp_path / "out" / "level_results.tsv").exists()


def test_a_level_that_fails_midway_stops_no_other(cells):
    def picky(counts, design, size_factors):
        if counts.to_numpy().var(axis=1).mean() < 20:  # the first level
            raise cf.InputError("Too even for me.")
        return np.full(len(counts), 0.5)

    options = {"tests": picky, "n_shuffles": 2, "dispersion_models": False, "rng": 0}
    found = cf.check(cells, "~ condition", by="kind", subject=False, **options)
    assert list(found.table["status"]) == ["refused", "ok", "ok", "too_small"]
