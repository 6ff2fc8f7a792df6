"""The layouts of particular tools, written here from their documentation."""

import biom
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import countfit as cf

EXPECTED = {"wt": [5, 1200], "ko": [0, 7]}
PER_SAMPLE = {
    "{}.counts.txt": "g1\t{0}\ng2\t{1}\n__no_feature\t9\n__ambiguous\t1\n",
    "{}.htseq": "g1\tAbc\t{0}\ng2\tDef\t{1}\n__no_feature\t\t9\n",
    "{}_ReadsPerGene.out.tab": "N_unmapped\t9\t9\t9\ng1\t1\t2\t{0}\ng2\t3\t4\t{1}\n",
    "{}/ReadsPerGene.out.tab": "N_unmapped\t9\t9\t9\ng1\t1\t2\t{0}\ng2\t3\t4\t{1}\n",
    "{}.tsv": "# gene-model: GENCODE\n"
    "gene_id\tgene_name\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded\n"
    "N_unmapped\t\t9\t9\t9\t\ng1\tAbc\t1\t2\t{0}\t0.5\ng2\tDef\t3\t4\t{1}\t1.5\n",
    "{}.genes.results": "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\n"
    "g1\tt1,t2\t900.5\t700.5\t{0}.25\t1.5\ng2\tt3\t800\t600\t{1}.00\t2.5\n",
    "{}/quant.sf": "Name\tLength\tEffectiveLength\tTPM\tNumReads\n"
    "g1\t900\t700.5\t1.5\t{0}.125\ng2\t800\t600.5\t2.5\t{1}.000\n",
    "{}/abundance.tsv": "target_id\tlength\teff_length\test_counts\ttpm\n"
    "g1\t900\t700.5\t{0}.3\t1.5\ng2\t800\t600.5\t{1}\t2.5\n",
    "{}.featureCounts.txt": "# Program:featureCounts\n"
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\tin.bam\n"
    "g1\t1;1\t5;50\t9;90\t+;+\t46\t{0}\ng2\tX\t5\t9\t-\t5\t{1}\n",
}


def write(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(content)
    return folder / name


@pytest.mark.parametrize("name", PER_SAMPLE)
def test_one_file_per_sample(tmp_path, name):
    paths = [
        write(tmp_path, name.format(s), PER_SAMPLE[name].format(*y)) for s, y in EXPECTED.items()
    ]
    for metadata in (None, pd.DataFrame({"x": [1, 2]}, index=["ko", "wt"])):
        table = cf.read_counts(*paths, metadata=metadata, strand="reverse")
        assert table.to_frame().to_dict("list") == EXPECTED
        assert list(table.feature_ids) == ["g1", "g2"]


def test_files_join_by_feature_and_by_file_name(tmp_path):
    write(tmp_path, "a.txt", "g1\t1\ng2\t2\n")
    write(tmp_path, "b.txt", "g2\t4\ng1\t3\n")
    sheet = write(tmp_path, "sheet.csv", "name,file,x\nsecond,b.txt,2\nfirst,a.txt,1\n")
    table = cf.read_counts(tmp_path, metadata=sheet)
    assert table.counts.tolist() == [[1, 3], [2, 4]]
    assert table.metadata["name"].tolist() == ["first", "second"]
    short = write(tmp_path, "c.txt", "g1\t1\ng3\t2\n")
    with pytest.raises(cf.InputError, match=r"c\.txt: Its features differ.*'g2', 'g3'"):
        cf.read_counts(tmp_path / "a.txt", short)


def test_only_estimated_counts_are_rounded_unasked(tmp_path):
    merged = "gene_id\tgene_name\twt\tko\ng1\tA\t{}\t0\ng2\tB\t1199.75\t{}\n"
    table = cf.read_counts(write(tmp_path, "merged.tsv", merged.format(5, 7)))
    assert table.to_frame().to_dict("list") == EXPECTED
    assert "Rounded 1 " in table.notices[-1]
    for name, values in (("salmon.merged.gene_tpm.tsv", (5, 7)), ("merged.tsv", (5.1, 7.2))):
        with pytest.raises(cf.InputError, match="--round-counts"):
            cf.read_counts(write(tmp_path, name, merged.format(*values)))


@pytest.mark.parametrize(
    "content",
    [
        "#1.2\n2\t2\nName\tDescription\twt\tko\ng1\tna\t5\t0\ng2\tna\t1200\t7\n",
        "#1.3\n2\t2\t1\t1\nid\tpr\twt\tko\ndose\tna\t10\t20\ng1\t3\t5\t0\ng2\t4\t1200\t7\n",
        "label\tGroup\tnumOtus\tg1\tg2\n0.03\twt\t2\t5\t1200\t\n0.03\tko\t2\t0\t7\t\n",
        "g1\tg2\tnumOtus\tGroup\tlabel\n5\t1200\t2\twt\t0.03\n0\t7\t2\tko\t0.03\n",
        "Representative_Sequence\ttotal\twt\tko\ng1\t5\t5\t0\ng2\t1207\t1200\t7\n",
        "chr\tstart\tend\tname\twt\tko\n1\t10\t20\tg1\t5\t0\n1\t30\t40\tg2\t1200\t7\n",
        "taxonomy\twt\tko\t#OTU ID\nk__A\t5\t0\tg1\nk__A\t1200\t7\tg2\n",
        "#OTU ID\twt\tko\ttaxonomy\ng1\t5.0\t0.0\tk__A; p__B\ng2\t1200.0\t7.0\t\n",
    ],
)
def test_tables(tmp_path, content):
    table = cf.read_counts(write(tmp_path, "table.txt", content))
    assert table.to_frame().to_dict("list") == EXPECTED
    assert list(table.feature_ids) == ["g1", "g2"]


def test_sparse_formats(tmp_path):
    matrix = sparse.csc_matrix(pd.DataFrame(EXPECTED).to_numpy())
    features, samples = ["g1", "g2"], list(EXPECTED)
    write(tmp_path, "v2/GSM1_genes.tsv", "g1\tA\ng2\tB\n")
    write(tmp_path, "v2/GSM1_barcodes.tsv", "wt\nko\n")
    mmwrite(tmp_path / "v2" / "GSM1_matrix.mtx", matrix)
    with h5py.File(tmp_path / "v2.h5", "w") as file:
        for key in ("data", "indices", "indptr", "shape"):
            file[f"mm10/{key}"] = getattr(matrix, key)
        for key, labels in (("genes", features), ("gene_names", "AB"), ("barcodes", samples)):
            file[f"mm10/{key}"] = np.array(list(labels), dtype="S")
    otus = biom.Table(matrix, features, samples, [{"taxonomy": ["k__A", "p__B"]}] * 2)
    write(tmp_path, "json.biom", otus.to_json("test"))
    with h5py.File(tmp_path / "hdf5.biom", "w") as file:
        otus.to_hdf5(file, "test")
    for name in ("v2", "v2.h5", "json.biom", "hdf5.biom"):
        table = cf.read_counts(tmp_path / name)
        assert sparse.issparse(table.counts)
        assert table.to_frame().to_dict("list") == EXPECTED
        assert table.annotations.loc["g2"].tolist() == ["k__A; p__B" if "biom" in name else "B"]
    write(tmp_path, "v2/GSM1_barcodes.tsv", "wt\n")
    with pytest.raises(cf.InputError, match="1 barcodes"):
        cf.read_counts(tmp_path / "v2")
