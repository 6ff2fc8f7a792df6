"""One table and one sample sheet, saved in the ways that people and their programs save them."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import countfit as cf
from countfit import limits
from countfit.io import read_frame

TEXT = "gene,a,b,Müller\n001,1,2,1300\n1,0,4,6\n1.10,25000,8,9\nNA,3,3,1200345\n"
COUNTS = [[1, 2, 1300], [0, 4, 6], [25000, 8, 9], [3, 3, 1200345]]
LINES = TEXT.splitlines()
SHEET = "sample,group,dose\nMüller,z,2.5\nb,y,1200\na,x,0.25\n"


def each(template, header=None):
    rows = [template.format(line) for line in LINES]
    return "\n".join([header or rows[0], *rows[1:]])


def respelled(delimiter, spell):
    rows = [
        [line.split(",")[0], *map(spell, row)] for line, row in zip(LINES[1:], COUNTS, strict=True)
    ]
    return "\n".join(delimiter.join(row) for row in [LINES[0].split(","), *rows])


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("folder/counts.csv", data)
    return buffer.getvalue()


SAVED = {
    "tabs": TEXT.replace(",", "\t"),
    "spaces": TEXT.replace(",", "   "),
    "padded": TEXT.replace(",", " , "),
    "sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "R header": TEXT.removeprefix("gene,"),
    "R header through Excel": each("{}", "a,b,Müller,"),
    "row numbers": "\n".join(f"{i or ''},{line}" for i, line in enumerate(LINES)),
    "ids last": "\n".join(",".join([*line.split(",")[1:], line.split(",")[0]]) for line in LINES),
    "old Mac": TEXT.replace("\n", "\r"),
    "empty rows": TEXT.replace("\n", "\r\n,,,\r\n\r\n"),
    "trailing separators": each("{},,"),
    "trailing separators in rows": each("{},", LINES[0]),
    "margin": each(",{}"),
    "titles": "Counts of run 5,,,\nExported,2024-01-02\n\n" + TEXT + "\nMade by the core facility",
    "groups above": ",ctrl,ctrl,treated\n" + TEXT,
    "distinct groups above": ",x,y,z\n" + TEXT,
    "groups below": TEXT.replace("\n", "\ncondition,ctrl,ctrl,treated\n", 1),
    "units below": TEXT.replace("\n", "\n,reads,reads,reads\n", 1),
    "comments": "# a, b, c, d\n#" + TEXT.replace("\n1,", "\n# checked\n1,"),
    "GEO": f'!Series_title,"x"\n!series_matrix_table_begin\n{TEXT}!series_matrix_table_end\n',
    "total row": TEXT + "Grand Total,25004,17,1201660\nMean,6251,4.25,300415",
    "unnamed total row": TEXT + ",25004,17,1201660",
    "annotations": each('{},1500,7157,"x, ""y""\nz",', LINES[0] + ",Length,Entrez ID,info,notes"),
    "decimal point": respelled(",", "{:.1f}".format),
    "exponents": respelled(",", "{:.6e}".format),
    "decimal comma": respelled(";", "{},00".format),
    "thousands commas": respelled(",", '"{:,}"'.format),
    "thousands points": respelled(";", lambda n: f"{n:,}".replace(",", ".")),
    "thousands spaces": respelled("\t", lambda n: f"{n:,}".replace(",", "\u202f")),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    **{pack.__name__: pack.compress(TEXT.encode()) for pack in (gzip, bz2, lzma)},
    "zip": zipped(TEXT),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_gives_the_same_table(save, way):
    for metadata in (None, save(SHEET, "samples.csv")):
        table = cf.read_counts(save(SAVED[way]), metadata=metadata)
        assert table.counts.tolist() == COUNTS
        assert list(table.feature_ids) == ["001", "1", "1.10", "NA"]
        assert list(table.sample_ids) == ["a", "b", "Müller"]


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET.removeprefix("sample,"),
        "Samples of run 5\n" + SHEET,
        SHEET + "blank,none,not measured\n",
        SHEET.replace(",", ";").replace(".", ","),
        "#SampleID" + SHEET[6:].replace("\n", "\n#q2:types,categorical,numeric\n#b,w,1\n", 1),
        "group,dose,library\nz,2.5,Müller\ny,1200,b\nx,0.25,a\n",
        ",group,dose,code\n1,z,2.5,Müller\n2,y,1200,b\n3,x,0.25,a\n",
    ],
)
def test_every_way_gives_the_same_metadata(save, sheet):
    table = cf.read_counts(save(TEXT), save(sheet, "samples.csv"))
    assert table.metadata.to_dict("list") == {"group": ["x", "y", "z"], "dose": [0.25, 1200, 2.5]}


def test_metadata_types(save):
    path = save("x,sample,plate,dose,lane\n#q2:types,,,,categorical\n1,NA,01,NA,1\n1,007,1,2,2\n")
    metadata = cf.read_metadata(path)
    assert list(metadata.index) == ["NA", "007"]
    assert metadata.loc["007"].tolist() == [1, "1", 2.0, "2"]
    assert metadata["dose"].isna().tolist() == [True, False]
    assert read_frame(save("Quakes\nm;n\n4,5;10\n5;3\n")).to_dict("list") == {
        "m": [4.5, 5],
        "n": [10, 3],
    }


def test_what_is_left_out_is_told_and_kept(save, caplog):
    with caplog.at_level("INFO", "countfit"):
        table = cf.read_counts(save(SAVED["annotations"] + "\n__no_feature,1,1,1"))
    assert table.annotations.loc["NA"].tolist()[:3] == [1500, "7157", 'x, "y" z']
    assert "'__no_feature'" in caplog.text
    assert "'Length', 'Entrez ID'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message", "options", "counts"),
    [
        ("g;a;b\nx;1.300;2\ny;3;4", "--decimal ,", {"decimal": ","}, [[1300, 2], [3, 4]]),
        (
            "g,a,b\nx,1.5,2\ny,3,4",
            "'x' in sample 'a'.*--round",
            {"round_counts": True},
            [[2, 2], [3, 4]],
        ),
        ("sample,x,y\na,1,2\nb,3,4", "--samples-in rows", {"samples_in": "rows"}, [[1, 3], [2, 4]]),
        ("x,7,5\ny,3,4", "--no-header", {"header": False}, [[7, 5], [3, 4]]),
        ("x,7,5\ny,3,4", "--header", {"header": True}, [[3, 4]]),
        ("key,a\n7,1\n5,2", "--id-column key", {"id_column": "key"}, [[1], [2]]),
        ("wt,ko\n7,1\n5,2", "--id-column none", {"id_column": "none"}, [[7, 1], [5, 2]]),
        ("g,a,p\nx,1,2\ny,2,?", "--annotation-columns p", {"annotation_columns": "p"}, [[1], [2]]),
    ],
)
def test_an_ambiguous_file_names_the_option(save, content, message, options, counts):
    with pytest.raises(cf.InputError, match=message):
        cf.read_counts(save(content))
    assert cf.read_counts(save(content), **options).counts.tolist() == counts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (LINES[0], "no table|empty"),
        (TEXT.replace(",4,", ",,"), "Missing count for feature '1' in sample 'b'"),
        (TEXT.replace(",4,", ",NA,"), "Missing count for feature '1' in sample 'b'"),
        ("gene,a,b\nx,1,-\ny,2,-\nz,3,4", "sample 'b' is not a number: '-'"),
        (TEXT + "cut,5", "Missing count for feature 'cut'"),
        (TEXT + "cut", "Missing count for feature 'cut'"),
        ("x1\t\nx2\t5\nx3\t6", "Missing count for feature 'x1'"),
        (TEXT.replace(",4,", ",4 reads,"), "feature '1' in sample 'b' is not a number: '4 reads'"),
        (TEXT.replace(",4,", ",4,4,"), "'1,0,4,4,6' has more cells"),
        (TEXT.replace("\n1,", '\n"1,'), "quote is never closed"),
        (TEXT.replace(",b,", ",a,"), "Duplicate sample ids: 'a'"),
        (TEXT.replace(",Müller", ""), "has no id"),
        (SHEET.replace("sample", "name").replace(",dose", ",length"), "no column of counts"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-12], "cut short"),
        (bytes(range(256)), "neither text nor"),
        ('{"a": 1}', "not a BIOM table"),
    ],
)
def test_refusals_name_the_file_and_the_cause(save, content, message):
    with pytest.raises(cf.InputError, match=f"counts.txt: .*({message})"):
        cf.read_counts(save(content))


def test_a_missing_file(tmp_path):
    with pytest.raises(cf.InputError, match=r"absent\.tsv: .*No such file"):
        cf.read_counts(tmp_path / "absent.tsv")


def test_the_limit_after_decompression(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(cf.InputError, match="bytes after decompression"):
        cf.read_counts(save(gzip.compress(b"0" * 2000)))


@pytest.mark.parametrize("cell", ["", "2.5", "-1", "x", "1\t1"])
@pytest.mark.parametrize("one", ["1", "1.0"])
def test_one_bad_cell_in_a_long_file(save, cell, one):
    lines = ["gene\ta\tb"] + [f"g{i}\t{cell if i == 503 else i}\t{one}" for i in range(1000)]
    with pytest.raises(cf.InputError, match="g503"):
        cf.read_counts(save("\n".join(lines)))


def test_unmatched_ids(save):
    counts = save("gene,out/a-1.sorted.bam,X2.b,c\nx,1,2,3\ny,4,5,6")
    metadata = pd.DataFrame({"group": ["p", "q"]}, index=["a-1", "2-b"])
    with pytest.raises(
        cf.InputError, match=r"bam' may be 'a-1'; 'X2\.b' may be '2-b'.*--match-near"
    ):
        cf.read_counts(counts, metadata=metadata)
    with pytest.raises(cf.InputError, match=r"not in the metadata: 'c'.*--drop-unmatched"):
        cf.read_counts(counts, metadata=metadata, match_near_ids=True)
    table = cf.read_counts(counts, metadata=metadata, match_near_ids=True, drop_unmatched=True)
    assert table.to_frame().to_dict("list") == {"a-1": [1, 4], "2-b": [2, 5]}


def test_row_numbers_in_a_sheet_are_not_its_ids(save):
    sheet = save(",sample,group\n1,S2,p\n2,S1,q\n", "samples.csv")
    with pytest.raises(cf.InputError, match="not in the metadata"):
        cf.read_counts(save("gene,1,2\nx,1,2\ny,4,5"), metadata=sheet)


def test_workbooks(tmp_path, monkeypatch):
    path = tmp_path / "book.xlsx"
    frame = pd.DataFrame(COUNTS, ["001", 1, "1.10", "NA"], ["a", "b", 7])
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Counts", startrow=2, startcol=1)
        pd.DataFrame({"id": [7, "b", "a"], "x": [3, 2, 1]}).to_excel(book, sheet_name="Samples")
    table = cf.read_counts(path, metadata=path, metadata_sheet="Samples")
    assert (table.counts.tolist(), list(table.feature_ids)) == (COUNTS, ["001", "1", "1.10", "NA"])
    assert table.metadata["x"].to_dict() == {"a": 1, "b": 2, "7": 3}
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(cf.InputError, match=r'pip install "countfit\[excel\]"'):
        cf.read_counts(path)


def test_reading_text_imports_nothing_heavy(save):
    code = (
        "import sys, countfit; from countfit._design.design import build_design;"
        "build_design('~ 1', countfit.read_counts(sys.argv[1]).metadata);"
        "print(*{'scipy', 'formulaic', 'anndata', 'h5py', 'matplotlib'} & set(sys.modules), end='')"
    )
    run = subprocess.run([sys.executable, "-c", code, save(TEXT)], capture_output=True, check=True)
    assert (run.stdout, run.stderr) == (b"", b"")


IDS = st.text("0123456789.-_ ,;'\"éxyzΔ", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    features=st.lists(IDS, min_size=2, max_size=6, unique=True),
    samples=st.lists(IDS.map("s{}".format), min_size=2, max_size=5, unique=True),
    delimiter=st.sampled_from("\t,;"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    corner=st.sampled_from([None, "id"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    transposed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_round_trip(
    tmp_path_factory, features, samples, delimiter, quoting, corner, encoding, transposed, seed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("trip")
    counts = rng.negative_binomial(0.3, 1e-4, (len(features), len(samples)))
    frame = pd.DataFrame(counts, features, samples)
    metadata = pd.DataFrame({"age": rng.integers(9, size=len(samples))}, samples)
    style = {"sep": delimiter, "quoting": quoting, "index_label": corner, "encoding": encoding}
    (frame.T if transposed else frame).to_csv(folder / "counts", **style)
    metadata.sample(frac=1, random_state=seed).to_csv(folder / "samples", **style)
    table = cf.read_counts(folder / "counts", metadata=folder / "samples")
    assert table.to_frame().to_dict("split") == frame.to_dict("split")
    assert table.metadata.to_dict("split") == metadata.to_dict("split")
