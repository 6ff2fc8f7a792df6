"""Gene sums and length offsets, against tximport and DESeq2."""

import shutil

import numpy as np
import pandas as pd
import pytest
from r_shown import FOLDER, SHOWN, assert_as_shown

import countfit as cf

MAP = FOLDER / "tx2gene.csv"
SALMON = FOLDER / "salmon"
PAIRS = pd.read_csv(MAP)


@pytest.mark.parametrize("tool", ["salmon", "kallisto", "rsem", "rsem_genes"])
def test_sums_and_factors_are_those_of_tximport(read, tool):
    assert_as_shown(read(FOLDER / tool, tx2gene=MAP), tool)


def test_tximports_list_of_transcripts_is_summed_too():
    assert_as_shown(cf.read_counts(FOLDER / "tximport_transcripts.rds", tx2gene=MAP), "salmon")


def test_what_is_left_out_is_noted():
    notices = " ".join(cf.read_counts(SALMON, tx2gene=MAP).notices)
    assert "1 of 60 transcripts" in notices
    assert "'tx60'" in notices


@pytest.mark.parametrize(
    "tx2gene",
    [
        PAIRS,
        PAIRS[["gene", "tx"]],
        PAIRS.set_index("tx")["gene"],
        dict(zip(PAIRS["tx"], PAIRS["gene"], strict=True)),
        pd.concat([PAIRS, PAIRS]),
        PAIRS.assign(tx=PAIRS["tx"] + ".3"),
        PAIRS.assign(tx=PAIRS["tx"] + ".3|HAVANA|900|"),
        PAIRS.assign(tx_biotype="coding")[["tx", "tx_biotype", "gene"]],
    ],
)
def test_a_map_in_any_shape(tx2gene):
    assert_as_shown(cf.read_counts(SALMON, tx2gene=tx2gene), "salmon")


@pytest.mark.parametrize(
    "text",
    [
        PAIRS.to_csv(sep="\t", header=False, index=False),
        PAIRS.assign(name=PAIRS["gene"]).to_csv(sep="\t", header=False, index=False),
        PAIRS.to_csv(),
        PAIRS.set_axis(PAIRS.index + 1).to_csv(sep=" ", index_label=False),
        PAIRS[["gene", "tx"]].to_csv(
            header=["Gene stable ID", "Transcript stable ID"], index=False
        ),
    ],
    ids=["no header", "nf-core", "row numbers", "write.table", "BioMart"],
)
def test_a_map_as_tools_write_it(save, text):
    assert_as_shown(cf.read_counts(SALMON, tx2gene=save(text)), "salmon")


def test_what_describes_a_gene_becomes_an_annotation():
    tx2gene = PAIRS.assign(gene_name=PAIRS["gene"].str.upper(), exons=range(len(PAIRS)))
    annotations = cf.read_counts(SALMON, tx2gene=tx2gene).annotations
    assert list(annotations) == ["gene_name"]
    assert list(annotations["gene_name"]) == list(annotations.index.str.upper())


def test_the_files_may_list_the_transcripts_in_any_order(tmp_path):
    shutil.copytree(SALMON, tmp_path / "salmon")
    path = tmp_path / "salmon" / "s2" / "quant.sf"
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([header, *reversed(lines)]))
    (path.parent / "cmd_info.json").write_text("{}")
    assert_as_shown(cf.read_counts(sorted(path.parents[1].iterdir()), tx2gene=MAP), "salmon")


def test_a_dot_that_tells_transcripts_apart_is_no_version():
    counts = pd.DataFrame({"a": [5, 7, 900], "b": [1, 2, 800]}, ["Y74.2", "Y74.3", "B1.1"])
    table = cf.read_counts(counts, tx2gene={"Y74.2": "unc-1", "B1.1": "dpy-5"})
    assert table.to_frame()["a"].to_dict() == {"dpy-5": 900, "unc-1": 5}
    assert table.size_factors is None


def test_a_gene_is_rounded_after_its_transcripts_are_summed():
    counts = pd.DataFrame({"a": [10.4, 20.4, 3], "b": [50, 2, 7.5]}, ["t1", "t2", "t3"])
    table = cf.read_counts(counts, tx2gene={"t1": "x", "t2": "x", "t3": "y"}, round_counts=True)
    assert table.counts.tolist() == [[31, 52], [3, 8]]


@pytest.mark.parametrize(
    ("tx2gene", "message"),
    [
        (PAIRS.assign(tx="other" + PAIRS["tx"]), "None of the features"),
        (PAIRS[:8], "52 of 60 transcripts"),
        (PAIRS[["tx"]], "two columns"),
        (PAIRS[:0], "empty"),
        (pd.concat([PAIRS, PAIRS[:1].assign(gene="g09")]), "disagree on 'tx1'"),
    ],
)
def test_a_map_that_does_not_fit_is_refused(tx2gene, message):
    with pytest.raises(cf.InputError, match=message):
        cf.read_counts(SALMON, tx2gene=tx2gene)


def test_factors_by_feature_are_not_summed_away():
    with pytest.raises(cf.InputError, match="do not hold for sums"):
        cf.read_counts(FOLDER / "deseq_factors.rds", tx2gene={"g01": "x"})


def test_a_damaged_length_is_named(save):
    text = (SALMON / "s1" / "quant.sf").read_text().replace("\t0\t0\n", "\tNA\t0\n", 1)
    with pytest.raises(cf.InputError, match="The TPM of 'tx1'"):
        cf.read_counts(save(text, "quant.sf"), tx2gene=MAP)


def test_the_factors_follow_the_samples_of_a_sheet():
    sheet = {"sample": ["s4", "s2", "s1"], "dose": [4, 2, 1]}
    table = cf.read_counts(SALMON, tx2gene=MAP, metadata=sheet, drop_unmatched=True)
    expected = np.array(SHOWN["salmon"]["size_factors"])[:, [0, 1, 3]]
    np.testing.assert_allclose(table.size_factors, expected)


@pytest.mark.parametrize("seed", range(5))
def test_sums_are_those_of_pandas_whether_dense_or_sparse(seed):
    rng = np.random.default_rng(seed)
    counts = pd.DataFrame(rng.poisson(2, (40, 5))).rename(index="t{}".format, columns="s{}".format)
    genes = pd.Series(rng.choice(list("uvwxyz"), 40), counts.index).sample(frac=1, random_state=rng)
    for frame in (counts, counts.astype(pd.SparseDtype(int, 0))):
        table = cf.read_counts(frame, tx2gene=genes)
        np.testing.assert_array_equal(table.to_frame(), counts.groupby(genes).sum())
