"""Samples in rows, intervals, zeros left out, and containers that say what they hold."""

import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import anndata
import biom
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import countfit as cf

FILES = Path(__file__).parent / "files"
COUNTS = [[5, 0, 7], [0, 8, 1], [21, 2, 0], [3, 9, 4]]


def values(table):
    return table.to_frame().to_numpy().tolist()


def test_a_bar_plot_export_brings_its_metadata(read):
    table = read(FILES / "lineages_in_columns.csv")
    assert values(table) == COUNTS
    assert table.metadata.loc["run2"].to_dict() == {"AGE": 30, "sex": "female"}


@pytest.mark.parametrize(
    "features",
    [
        [f"{i:032x}" for i in (3**70, 5**50, 7**40, 11**30)],
        ["Unassigned;__", "k__Bacteria;__", "k__Bacteria;p__A", "k__Archaea;p__B"],
        ["Bacteria;A;a", "Bacteria;A;b", "Archaea;B;c", "Other"],
        ["ASV1", "ASV2", "ASV3", "ASV4"],
    ],
)
def test_columns_named_like_features(save, features):
    frame = pd.DataFrame(COUNTS, features, ["x", "y", "z"]).T
    about = {f"answer{j}": [j, 40, 7] for j in range(6)} | {"acidity": [6.5, 7.1, 5.5]}
    frame = frame.assign(**about).rename_axis("index")
    for source in (frame, save(frame.to_csv())):
        table = cf.read_counts(source)
        assert (values(table), list(table.feature_ids)) == (COUNTS, features)
        assert list(table.metadata) == list(about)


def test_samples_named_by_hashes():
    samples = [f"{i:032x}" for i in (3**70, 5**50, 7**40)]
    frame = pd.DataFrame(COUNTS, pd.Index(list("ABCD"), name="gene"), samples)
    assert values(cf.read_counts(frame)) == COUNTS


def test_a_wide_table_whose_columns_are_features():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.poisson(rng.lognormal(4, 2, 100), (6, 100)), list("abcdef"))
    with pytest.raises(cf.InputError, match="--samples-in rows"):
        cf.read_counts(frame.add_prefix("x"))


PLACES = ["chr1\t10\t50", "chr1\t80\t99", "chr2\t5\t70", "chr2\t300\t420"]


@pytest.mark.parametrize(
    ("header", "between", "first_id"),
    [
        ("", "", "chr1:10-50"),
        ("#'chr'\t'start'\t'end'\tx\ty\tz\n", "", "chr1:10-50"),
        ("seqid\tfrom\tto\tx\ty\tz\n", "", "chr1:10-50"),
        ("seqnames\tstart\tend\twidth\tstrand\tx\ty\tz\n", "\t41\t*", "chr1:10-50"),
        ("track name=peaks\n", "\t.\t0\t+", "chr1:10-50"),
        ("", "\tpeak{}", "peak0"),
        ("", "\tpeak{}\t960\t.", "peak0"),
    ],
)
def test_intervals(save, header, between, first_id):
    rows = [
        place + between.format(i) + "\t{}\t{}\t{}".format(*COUNTS[i])
        for i, place in enumerate(PLACES)
    ]
    table = cf.read_counts(save(header + "\n".join(rows)))
    assert (values(table), table.feature_ids[0]) == (COUNTS, first_id)


@pytest.mark.parametrize(
    "respell",
    [
        lambda peaks: peaks.iloc[:, ::-1],
        lambda peaks: peaks.astype({"start": float, "end": float}),
        lambda peaks: peaks.assign(start=peaks["start"].map("{:,}".format)),
        lambda peaks: peaks.assign(start=peaks["start"].map("{:.3E}".format)),
        lambda peaks: pd.concat([peaks, peaks.sum().to_frame().T.assign(chr="Total")]),
    ],
)
def test_intervals_from_a_spreadsheet(save, respell):
    peaks = respell(pd.read_csv(FILES / "peaks.tsv", sep="\t"))
    table = cf.read_counts(save(peaks.to_csv(index=False)))
    assert (table.counts.sum(), table.feature_ids[0]) == (243, "chr1:1000-1500")


def test_numbered_chromosomes_need_more_rows_than_repeated_genes_have(save):
    rows = [f"{1 + i // 6}\t{100 * i}\t{100 * i + 50}\t{i}\t7" for i in range(12)]
    table = cf.read_counts(save("\n".join(rows)))
    assert (table.shape, table.feature_ids[-1]) == ((12, 2), "2:1100-1150")
    with pytest.raises(cf.InputError, match="Duplicate feature ids"):
        cf.read_counts(save("gene,a,b,c\nA,1,5,3\nA,2,6,3\nB,3,9,1\nB,4,10,2"))


@pytest.mark.parametrize("index_col", [None, 0])
@pytest.mark.parametrize(("name", "header"), [("peaks.tsv", 0), ("peaks_no_header.bed", None)])
def test_intervals_in_a_frame(name, header, index_col):
    table = cf.read_counts(pd.read_csv(FILES / name, sep="\t", header=header, index_col=index_col))
    assert (table.counts.sum(), table.feature_ids[0]) == (243, "chr1:1000-1500")


@pytest.mark.parametrize("zero", ["", "NA", "-"])
def test_zeros_that_are_left_out(read, save, zero):
    frame = pd.DataFrame(COUNTS, list("pqrs"), list("xyz"))
    path = save(frame.astype(object).mask(frame == 0, zero).to_csv())
    with pytest.raises(cf.InputError, match="--missing-as-zero"):
        read(path)
    assert values(read(path, missing_as_zero=True)) == COUNTS


def test_files_that_list_only_what_has_reads(read, save):
    header = "name\ttaxonomy_id\ttaxonomy_lvl\tadded_reads\tnew_est_reads\tfraction_total_reads\n"
    save(header + "Sp a\t816\tS\t3\t30\t0.75\nSp b\t562\tS\t1\t10\t0.25\n", "runs/x.txt")
    folder = save(
        header + "Sp c\t99\tS\t0\t5\t0.2\nSp a\t816\tS\t2\t20\t0.8\n", "runs/y.txt"
    ).parent
    with pytest.raises(cf.InputError, match=r"features differ.*--missing-as-zero"):
        read(folder)
    assert read(folder, missing_as_zero=True).to_frame().to_dict("index") == {
        "Sp a": {"x": 30, "y": 20},
        "Sp b": {"x": 10, "y": 0},
        "Sp c": {"x": 0, "y": 5},
    }


def test_a_compressed_count_table(save):
    content = (FILES / "compressed.count_table").read_text()
    assert values(cf.read_counts(save(content))) == [[325, 0, 20], [0, 17, 0], [10, 100, 20]]
    with pytest.raises(cf.InputError, match="cut short: the counts of 'seq3'"):
        cf.read_counts(save(content[:-2]))


@pytest.mark.parametrize("kind", ["Frequency", "PresenceAbsence", "RelativeFrequency"])
def test_only_frequency_artifacts_are_counts(read, tmp_path, kind):
    with h5py.File(tmp_path / "table.biom", "w") as file:
        biom.Table(np.array(COUNTS), list("pqrs"), list("xyz")).to_hdf5(file, "test")
    with zipfile.ZipFile(path := tmp_path / "table.qza", "w") as archive:
        archive.writestr("uuid/provenance/metadata.yaml", "type: FeatureTable[Frequency]\n")
        archive.writestr("uuid/metadata.yaml", f"uuid: uuid\ntype: FeatureTable[{kind}]\n")
        archive.write(tmp_path / "table.biom", "uuid/data/feature-table.biom")
    if kind == "Frequency":
        assert values(read(path)) == COUNTS
    else:
        with pytest.raises(cf.InputError, match=rf"{kind}\], which is not counts"):
            read(path)


@pytest.mark.filterwarnings("ignore:.*[zZ]arr")
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr", "10x"])
def test_genes_are_read_apart_from_antibodies(read, save, tmp_path, name):
    kinds = ["Gene Expression"] * 3 + ["Antibody Capture"]
    if name == "10x":
        save("".join(f"f{i}\tF\t{kind}\n" for i, kind in enumerate(kinds)), "10x/features.tsv")
        save("x\ny\nz\n", "10x/barcodes.tsv")
        mmwrite(tmp_path / "10x/matrix.mtx", sparse.coo_array(COUNTS))
    else:
        cells = anndata.AnnData(sparse.csr_matrix(COUNTS).T.tocsr(), var={"feature_types": kinds})
        with anndata.settings.override(allow_write_nullable_strings=True):
            getattr(cells, f"write_{name[-4:]}")(tmp_path / name)
    table = read(tmp_path / name)
    assert values(table) == COUNTS[:3]
    assert "several types ('Gene Expression', 'Antibody Capture')" in table.notices[0]
    assert values(read(tmp_path / name, feature_type="Antibody Capture")) == COUNTS[3:]
    assert values(read(tmp_path / name, feature_type="all")) == COUNTS


def biom_json(features=("f0", "f1"), count=3, shape=(2, 1)):
    table = biom.Table(np.array([[count], [1]]), ["f0", "f1"], ["s"])
    rows = [{"id": name, "metadata": None} for name in features]
    return json.dumps(json.loads(table.to_json("test")) | {"rows": rows, "shape": shape})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (biom_json(count=-3), r"for feature 'f0' in sample 's' \(-3"),
        (biom_json(features=["f0", "f0"]), r"'f0' \(positions 1, 2\)"),
        ("g,a,b\nN_unmapped,1,1\nx,1,2\ny,3,4\nx,5,6", r"'x' \(data rows 2, 4\)"),
        ("#1.2\n3\t2\nName\tDescription\ta\tb\nx\tna\t1\t2\ny\tna\t3\t4", "3 rows.*cut short"),
    ],
    ids=["biom", "biom twice", "twice", "gct"],
)
def test_messages_are_plain(read, save, content, message):
    with pytest.raises(cf.InputError, match=message):
        read(save(content))


MATRIX_MARKET = "%%MatrixMarket matrix {} integer general\n{}\n1 1 1\n"
OVERSIZED = {
    "entries": (MATRIX_MARKET.format("coordinate", "2 2 3000000000"), "damaged"),
    "rows": (MATRIX_MARKET.format("coordinate", "3000000000 2 1"), "damaged"),
    "array": (MATRIX_MARKET.format("array", "90000 90000"), "damaged"),
    "biom": (biom_json(shape=(3 * 10**9, 3 * 10**9)), "damaged"),
    "gzip": (None, "bytes after decompression"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize("kind", OVERSIZED)
def test_a_small_file_cannot_fill_the_memory(save, tmp_path, kind):
    content, message = OVERSIZED[kind]
    path = save(content or gzip.compress(b"0" * 2**24) * 257, "matrix.mtx")
    save("f0\tA\nf1\tB\n", "features.tsv")
    save("x\ny\n", "barcodes.tsv")
    capped = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30));"
        "resource.setrlimit(resource.RLIMIT_CPU, (30, 30)); from countfit.cli import main; main()"
    )
    command = [sys.executable, "-c", capped, "check", path, "--out", tmp_path / "out"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (run.returncode, message in run.stderr) == (2, True), run.stderr


def test_a_file_too_long_to_hold_unmeasured(save, monkeypatch):
    monkeypatch.setattr("countfit.io.files._BLOCK_BYTES", 2)
    frame = pd.DataFrame(COUNTS, list("pqrs"), ["first", "second", "third"])
    assert values(cf.read_counts(save(gzip.compress(frame.to_csv().encode())))) == COUNTS
