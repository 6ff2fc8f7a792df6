"""Files as the tools of the field wrote them, against their known shapes and totals."""

import gzip

import pytest

import countfit as cf
from countfit._data.size_factors import size_factors
from countfit.io import read_frame

FILES = [
    ("featurecounts_single.out", {}, (198, 1), 5073),
    ("featurecounts_merged_no_comment.out", {}, (198, 6), 28707),
    ("htseq_old_yeast", {}, (7126, 4), 10229111 + 8694091 + 5964116 + 7890511),
    ("htseq_counts.tsv", {}, (1999, 1), 128380),
    ("htseq_plain.txt", {}, (2000, 1), 1900676),
    ("star_ReadsPerGene.out.tab", {"strand": "unstranded"}, (8000, 1), 8377),
    ("star_ReadsPerGene.out.tab", {"strand": "forward"}, (8000, 1), 8401),
    ("star_ReadsPerGene.out.tab", {"strand": "reverse"}, (8000, 1), 362),
    ("salmon.merged.gene_counts.tsv", {}, (1000, 6), 1486547),
    ("rsem_male_1.genes.results.txt.gz", {}, (2654, 1), pytest.approx(133934.83, abs=10)),
    ("rnaseqc.gene_reads.gct.gz", {}, (5234, 1), 1590662),
    ("airway_head.gct", {}, (2000, 8), 26461386),
    ("r_write_table_pbmc_raw.txt", {}, (230, 80), 19633),
    ("dada2_seqtab_nochim.csv", {}, (17, 3), 1656),
    ("made_r_write_csv.csv", {}, (1000, 7), 10949937),
    ("made_r_write_table_default.txt", {}, (1000, 7), 10949937),
    ("qiime_classic_from_biom.txt", {}, (500, 33), 3352),
    ("qiime1_legacy_otu_table.txt.gz", {}, (500, 28), 1397640),
    ("biom_json.biom", {}, (151, 27), 485932),
    ("biom_hdf5.biom", {}, (759, 34), 157298),
    ("qiime2_table.qza", {}, (770, 34), 153884),
    ("mothur_brim.shared", {}, (1504, 12), 360529),
    ("mothur_multilabel.shared.gz", {"label": "unique"}, (593, 3), 677),
    ("mothur_multilabel.shared.gz", {"label": "0.01"}, (145, 3), 677),
    ("10x_v3", {}, (507, 1107), 41549),
    ("10x_v3.h5", {}, (507, 1107), 41549),
    ("counts_sparse.h5ad", {}, (100, 100), 14),
    ("made_10x_v3.h5ad", {}, (507, 1107), 41549),
    ("carbom.xlsx", {}, (287, 55), 2944506),
    ("summarized_experiment.rds", {}, (41786, 22), 803048774),
    ("phyloseq_kostic.RData", {}, (2505, 190), 864830),
]


@pytest.mark.parametrize(("name", "options", "shape", "total"), FILES)
def test_shape_and_total(shared, tmp_path, name, options, shape, total):
    paths = [shared / "formats" / name]
    if paths[0].is_file():
        paths.append(tmp_path / f"{name.removesuffix('.gz')}.gz")
        content = paths[0].read_bytes()
        paths[1].write_bytes(content if name.endswith(".gz") else gzip.compress(content, 1))
    for path in paths:
        table = cf.read_counts(path, **options)
        assert table.shape == shape
        assert table.counts.sum() == total
        assert size_factors(table)[0].shape == shape[1:]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("star_ReadsPerGene.out.tab", {}, "8,401.*--strand"),
        ("mothur_multilabel.shared.gz", {}, "'unique', '0.00'.*--label"),
        ("not_counts_pbmc_small.h5ad", {}, "not counts"),
        ("not_counts_pbmc_small.h5ad", {"layer": "raw", "round_counts": True}, "not counts"),
        ("carbom.xlsx", {"sheet": "Taxonomy table"}, "no column of counts"),
    ],
)
def test_refusals(shared, name, options, message):
    with pytest.raises(cf.InputError, match=f"{name}.*{message}"):
        cf.read_counts(shared / "formats" / name, **options)


@pytest.mark.parametrize(
    ("counts", "sheet", "column"),
    [
        ("qiime2_table.qza", "qiime2_sample-metadata.tsv", "body-site"),
        ("biom_hdf5.biom", "qiime2_sample-metadata_hash_header.tsv", "BodySite"),
    ],
)
def test_qiime_metadata(shared, counts, sheet, column):
    table = cf.read_counts(shared / "formats" / counts, metadata=shared / "formats" / sheet)
    assert table.metadata.loc["L1S8", column] == "gut"
    assert table.metadata.filter(regex="(?i)^year").dtypes.tolist() == ["int64"]


@pytest.mark.parametrize(
    ("name", "column", "values", "widths"),
    [
        ("summarized_experiment.rds", "time", ["Day0", "Day4", "Day8"], (10, 3)),
        ("phyloseq_kostic.RData", "DIAGNOSIS", ["Healthy", "None", "Tumor"], (71, 7)),
    ],
)
def test_r_objects_bring_their_sample_data(shared, name, column, values, widths):
    table = cf.read_counts(shared / "formats" / name)
    assert sorted(set(table.metadata[column])) == values
    assert (table.metadata.shape[1], table.annotations.shape[1]) == widths


def test_metadata_in_the_same_workbook(shared):
    path = shared / "formats" / "carbom.xlsx"
    table = cf.read_counts(path, metadata=path, metadata_sheet="Samples")
    assert table.metadata.loc["X10n", "fraction"] == "Nano"


@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [
        ("props_cooling_water", (10904, 77), 963140),  # sample ids are numbers
        ("fierer_keyboard", (2894, 115), 122308),  # feature ids are numbers
        ("hmp_vagina", (3144, 260), 1808270),
    ],
)
def test_public_tables(shared, name, shape, total):
    folder = shared / "data" / name
    for metadata in (None, folder / "samples.tsv"):
        table = cf.read_counts(folder / "counts.tsv.gz", metadata=metadata)
        assert (table.shape, table.counts.sum()) == (shape, total)


def test_plain_table(shared):
    frame = read_frame(shared / "data" / "earthquake.tsv")
    assert frame.dtypes.to_dict() == {"Magnitude": "float64", "Frequency": "int64"}
    assert len(frame) == 45
