"""R's objects give what R shows of them. tests/oracles/r_objects/make.R wrote both."""

import gzip
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest
from r_shown import FOLDER, SHOWN, assert_as_shown

import countfit as cf
from countfit import limits

SAVED = [name for name in SHOWN if (FOLDER / f"{name}.rds").exists()]


def rds(name, **options):
    return cf.read_counts(FOLDER / f"{name}.rds", **options)


@pytest.mark.parametrize("name", SAVED)
def test_an_object_gives_what_r_shows(name):
    assert_as_shown(rds(name), name)


@pytest.mark.parametrize("name", ["version_2", "ascii"])
def test_the_other_forms_of_the_format(name):
    assert_as_shown(rds(name), "matrix")


@pytest.mark.parametrize(
    "name", ["sparse_columns", "sparse_rows", "sparse_triplets", "single_cell"]
)
def test_sparse_stays_sparse(name):
    assert rds(name).counts.format == "csr"


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("deseq", "~ batch.id + condition"),
        (
            "deseq_formula",
            "~ 0 + condition * log(`time (h)` + 0.5) + splines::ns(age, df=2) - condition",
        ),
        ("edger", "~ group"),
        ("edger_fitted", "~ batch.id + group"),
        ("summarized", None),
    ],
)
def test_the_design_comes_along(name, design):
    assert rds(name).design == design


def test_variables_that_only_the_design_matrix_holds_join_the_metadata():
    table = rds("edger_outside")
    assert table.design == "~ pair + rin + group"
    assert table.metadata["pair"].tolist() == ["(reference)", "q", "r", "q", "r", "(reference)"]
    assert table.metadata["rin"].tolist() == [7.1, 8, 9.4, 6.5, 8.8, 9]


def test_a_design_matrix_that_no_columns_explain_stays_a_matrix():
    design = rds("edger_offset").design
    assert design["hidden"].to_dict() == {"s1": 0, "s2": 1, "s3": 1, "s4": 0, "s5": 0, "s6": 1}


def test_an_analysis_takes_the_design_its_reference_level_and_the_size_factors():
    coef = cf.fit(FOLDER / "deseq_fitted.rds", threads=1).coef
    assert list(coef)[-1] == "condition[T.treated]"
    factors = SHOWN["deseq_fitted"]["size_factors"]
    spelled_out = cf.fit(rds("summarized"), "~ batch.id + condition", size_factors=factors)
    pd.testing.assert_frame_equal(coef, spelled_out.coef, atol=1e-6)


def test_a_formula_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cf.InputError, match="A formula can use"):
        cf.fit(FOLDER / "deseq_code.rds")
    assert not list(tmp_path.iterdir())


def test_a_sheet_adds_to_the_sample_data_and_the_factors_follow_it():
    sheet = pd.DataFrame({"dose": [7, 8, 9]}, ["s6", "s1", "s2"])
    table = rds("deseq_factors", metadata=sheet, drop_unmatched=True)
    assert table.metadata["dose"].tolist() == [8, 9, 7]
    assert table.metadata["condition"].tolist() == ["untreated", "untreated", "treated"]
    expected = np.array(SHOWN["deseq_factors"]["size_factors"])[:, [0, 1, 5]]
    np.testing.assert_allclose(table.size_factors, expected)


def test_a_sheet_may_be_an_r_file():
    metadata = rds("matrix", metadata=FOLDER / "samples.rds").metadata
    assert list(metadata["condition"].cat.categories) == ["untreated", "treated"]
    assert metadata["taken"].iloc[2] == pd.Timestamp("2020-03-01")


def test_several_assays_need_a_choice(read):
    with pytest.raises(cf.InputError, match=r"'spliced', 'unspliced' with layer="):
        read(FOLDER / "two_assays.rds")
    halves = read(FOLDER / "two_assays.rds", layer="unspliced").counts
    np.testing.assert_array_equal(halves, np.array(SHOWN["matrix"]["counts"]) // 2)


def test_several_tables_need_a_choice(read):
    path = FOLDER / "several.RData"
    with pytest.raises(cf.InputError, match=r"'dds' \(DESeqDataSet\), 'y' \(DGEList\).*--r-object"):
        read(path)
    assert_as_shown(read(path, r_object="dds"), "deseq")
    with pytest.raises(cf.InputError, match=r"no object 'ddz'. The tables: 'dds'"):
        read(path, r_object="ddz")


def test_a_workspace_gives_its_counts_with_the_sample_data_beside_them():
    table = cf.read_counts(FOLDER / "workspace.RData")
    np.testing.assert_array_equal(table.counts, SHOWN["matrix"]["counts"])
    pd.testing.assert_frame_equal(table.metadata, rds("summarized").metadata)


def test_a_workspace_may_have_many_objects():
    assert_as_shown(cf.read_counts(FOLDER / "crowded.RData"), "summarized")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("seurat", r'saveRDS\(Seurat::as.SingleCellExperiment\(x\), "counts.rds"\)'),
        ("vector", r"saveRDS\(as.matrix"),
        ("deseq_results", r"computed from the counts.*saveRDS\(dds"),
        ("delayed", r"'DelayedMatrix' in place of a matrix. In R"),
        ("missing_count", "Missing count for feature 'g02' in sample 's1'"),
        ("endless", "Too many rows"),
        ("tall", "Too many rows"),
    ],
)
def test_what_cannot_be_read_gets_its_way_out(name, message):
    with pytest.raises(cf.InputError, match=message):
        rds(name)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_cut_off_gets_a_plain_error(save, pack):
    whole = pack(lzma.decompress((FOLDER / "deseq_fitted.rds").read_bytes()))
    for length in [*range(len(whole) // 12, len(whole), len(whole) // 12), len(whole) - 1]:
        with pytest.raises(cf.InputError, match="damaged or cut short"):
            cf.read_counts(save(whole[:length], "dds.rds"))


def test_the_limit_on_decompression_holds(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 2 * (FOLDER / "tree.rds").stat().st_size)
    with pytest.raises(cf.InputError, match="after decompression"):
        rds("tree")


def test_normalised_objects_are_not_merged(tmp_path):
    copy = shutil.copy(FOLDER / "deseq_fitted.rds", tmp_path)
    with pytest.raises(cf.InputError, match="do not hold across them"):
        cf.read_counts([FOLDER / "deseq_fitted.rds", copy])
