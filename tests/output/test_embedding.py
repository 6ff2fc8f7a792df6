"""Results within other tools: AnnData, MultiQC and notebooks."""

import dataclasses
import json
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from specimens import KINDS, awkward_table, result_of

import countfit as cf
from countfit._output.saving.multiqc import custom_content


def annotated_data():
    table = awkward_table()
    var = table.annotations.copy()
    return anndata.AnnData(table.counts.T.copy(), obs=table.metadata.copy(), var=var)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "regression"])
def test_results_survive_write_h5ad(kind, tmp_path):
    adata = annotated_data()
    result_of(kind).to_anndata(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    read = anndata.read_h5ad(tmp_path / "a.h5ad")
    for found, expected in ((read.var, adata.var), (read.obs, adata.obs)):
        pd.testing.assert_frame_equal(
            found.astype(object), expected.astype(object), check_index_type=False
        )
    assert read.uns["countfit"]["settings"]["design"] == "~ condition"
    assert "countfit_strand" not in read.var
    result_of("smooth").to_anndata(read)
    assert len(read.var.columns) == len(result_of("smooth").features.columns)
    assert list(read.obs) == ["condition"]


def test_features_and_samples_join_by_id(tmp_path):
    report = result_of("check")
    adata = annotated_data()[::-1, ::-1].copy()
    adata.var_names = pd.Index(["new", *adata.var_names[1:]], object)
    adata.obs_names = pd.Index(["new", *adata.obs_names[1:]], object)
    report.to_anndata(adata, key="nb")
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert adata.var.loc["NA", "nb_pvalue"] == report.features.loc["NA", "pvalue"]
    assert np.isnan(adata.var.loc["new", "nb_pvalue"])
    assert adata.obs.loc["$s_$<i>", "nb_flagged"]
    assert adata.uns["nb"]["verdict"] == report.verdict


def test_nothing_of_the_users_is_overwritten():
    adata = annotated_data()
    adata.var["countfit_pvalue"], adata.uns["mine"] = 7, {"a": 1}
    for key in ("countfit", "mine"):
        with pytest.raises(cf.InputError, match="another key"):
            result_of("smooth").to_anndata(adata, key)
    assert list(adata.var) == ["strand", "=note", "countfit_pvalue"]
    assert dict(adata.uns) == {"mine": {"a": 1}}
    with pytest.raises(cf.InputError, match="none of those"):
        result_of("smooth").to_anndata(adata.T, "other")


def test_multiqc_shows_the_verdict_and_the_samples(tmp_path):
    report = result_of("check")
    report.save(tmp_path / "out" / "a")
    other = dataclasses.replace(
        report, answers={"Fit?": "Another table."}, samples=report.samples[:3]
    )
    (tmp_path / "out" / "b_mqc.json").write_text(json.dumps(custom_content(other)))
    command = [sys.executable, "-m", "multiqc", "out", "--no-version-check", "--no-ai", "--strict"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    page = (tmp_path / "multiqc_report.html").read_text(encoding="utf-8")
    assert report.verdict in page
    assert report.headline in page
    assert "Another table." in page
    assert "$s_$<i>" not in page
    data = json.loads((tmp_path / "multiqc_data" / "multiqc_data.json").read_text(encoding="utf-8"))
    few, rows = sorted(data["report_saved_raw_data"].values(), key=len)
    assert (len(few), len(rows)) == (3, 24)
    expected = 100 * report.samples.loc["sample2", "extreme_share"]
    assert rows["sample2"]["extreme_percent"] == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_the_notebook_view_has_the_result_and_no_markup_of_the_users(kind):
    result = result_of(kind)
    view = result._repr_html_()
    assert (result.headline if kind == "check" else result.summary())[:15] in view
    assert not any(markup in view for markup in ("<b>x", "<i>", "<u>", "<script", "<style"))
