"""A separate table about the features is joined by id."""

import io
import zipfile

import pandas as pd
import pytest
from r_shown import FOLDER

import countfit as cf

COUNTS = "OTU\ta\tb\nOtu1\t5\t0\nOtu2\t9\t12\nOtu3\t0\t4\n"
LINEAGES = ["k__Bacteria; p__Firmicutes", "k__Bacteria; p__Bacteroidota", "Unassigned"]
ROWS = f"Otu3\t{LINEAGES[2]}\t0.5\nOtu1\t{LINEAGES[0]}\t0.99\nOtu2\t{LINEAGES[1]}\t1\n"
QIIME = "Feature ID\tTaxon\tConfidence\n" + ROWS


def artifact(kind):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("uuid/metadata.yaml", f"uuid: uuid\ntype: {kind}\n")
        archive.writestr("uuid/data/taxonomy.tsv", QIIME)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (QIIME, "Taxon"),
        (QIIME.replace("\nOtu3", "\n#q2:types\tcategorical\tnumeric\nOtu3"), "Taxon"),
        (artifact("FeatureData[Taxonomy]"), "Taxon"),
        ("#OTU ID\ttaxonomy\tconfidence\n" + ROWS, "taxonomy"),
        (ROWS, "taxonomy"),
        ("Otu9\tk__Archaea\t1\n" + ROWS + ROWS, "taxonomy"),
    ],
    ids=["QIIME 2", "types", "artifact", "BIOM", "no header", "spare and repeated rows"],
)
def test_a_taxonomy_as_tools_write_it(read, save, content, column):
    annotations = read(save(COUNTS), taxonomy=save(content, "taxonomy")).annotations
    assert annotations[column].tolist() == LINEAGES
    assert annotations.iloc[:, 1].tolist() == [0.99, 1, 0.5]


def test_dada2s_matrix_of_ranks():
    table = cf.read_counts(FOLDER / "matrix.rds", taxonomy=FOLDER / "taxonomy.rds")
    expected = cf.read_counts(FOLDER / "phyloseq_columns.rds").annotations
    pd.testing.assert_frame_equal(table.annotations, expected, check_column_type=False)


def test_features_that_it_lacks_keep_their_counts(save):
    taxonomy = pd.DataFrame({"genus": ["Blautia", "Dorea"]}, ["Otu3", "Otu1"])
    table = cf.read_counts(cf.read_counts(save(COUNTS)), taxonomy=taxonomy)
    assert table.annotations["genus"].fillna("-").tolist() == ["Dorea", "-", "Blautia"]
    assert table.notices == ["1 of 3 features are not in the taxonomy: 'Otu2'."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (QIIME.replace("Otu", "ASV"), "None of the features"),
        (QIIME + "Otu1\tk__Archaea\t1\n", "disagree on 'Otu1'"),
        ("id\nOtu1\nOtu2\nOtu3\n", "nothing but ids"),
        (artifact("FeatureData[Sequence]"), "which is no taxonomy"),
    ],
    ids=["other ids", "contradiction", "only ids", "sequences"],
)
def test_a_taxonomy_that_does_not_fit_is_refused(save, content, message):
    with pytest.raises(cf.InputError, match=message):
        cf.read_counts(save(COUNTS), taxonomy=save(content, "taxonomy"))
