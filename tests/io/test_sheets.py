"""Sample sheets: their join, their repeated rows, their types and their missing values."""

from pathlib import Path

import pandas as pd
import pytest

import countfit as cf
from countfit.io import read_frame

FILES = Path(__file__).parent / "files"
COUNTS = "gene,a,b,c,d\ng1,1,2,3,4\ng2,50,60,70,80\n"


def test_near_ids_choose_their_column(read):
    counts, sheet = FILES / "near_ids_counts.tsv", FILES / "near_ids_sheet.tsv"
    with pytest.raises(cf.InputError, match=r"may be 'M1\.A_L002_R1'.*--match-near-ids"):
        read(counts, metadata=sheet)
    table = read(counts, metadata=sheet, match_near_ids=True)
    assert table.metadata["group"].to_dict() == {
        f"M1.{letter}_L002_R1": group for letter, group in zip("ABCD", "uuvv", strict=True)
    }


@pytest.mark.parametrize("samples", ["abcd", "ABCD"])
@pytest.mark.parametrize("options", [{}, {"match_near_ids": True, "drop_unmatched": True}])
@pytest.mark.parametrize("row", ["{},u", "{},1,1"])
def test_a_sheet_without_a_header(read, save, samples, options, row):
    sheet = save("\n".join(map(row.format, samples)), "samples.csv")
    with pytest.raises(cf.InputError, match="no header"):
        read(save(COUNTS), metadata=sheet, **options)


def test_a_row_for_each_lane(read, save):
    table = read(save(COUNTS), metadata=FILES / "sheet_with_lanes.csv")
    assert table.metadata.to_dict("list") == {"group": list("uuvv")}
    assert "'fastq_1'" in table.notices[-1]


def test_lanes_in_a_frame_and_in_a_sheet_read_alone(save):
    path = FILES / "sheet_with_lanes.csv"
    assert cf.read_metadata(path)["group"].to_dict() == dict(zip("abcd", "uuvv", strict=True))
    lanes = pd.read_csv(path).assign(lane=[1, 2] * 4, bases=range(8), note=None)
    assert list(cf.read_counts(save(COUNTS), metadata=lanes).metadata) == ["group", "note"]
    lanes.loc[1, "group"] = "v"
    with pytest.raises(cf.InputError, match=r"'a' disagree on 'group' \('u', 'v'\)"):
        cf.read_counts(save(COUNTS), metadata=lanes)


def test_qiime_directives(read, save):
    metadata = read(save(COUNTS), metadata=FILES / "qiime_types.tsv").metadata
    assert metadata["subject"].tolist() == list("1122")
    assert metadata["site"].isna().tolist() == [False, False, True, False]


def test_the_words_taken_for_missing_are_recorded(save):
    sheet = save(
        "sample,genotype,bmi,drug,age\na,wt,22,not applicable,30\nb,null,NA,x,\n"
        "c,null,Not collected,y,40\nd,wt,31,y,50\n",
        "samples.csv",
    )
    words = {"genotype": ["null"], "bmi": ["NA", "Not collected"]}
    alone = cf.read_metadata(sheet)
    assert (alone["bmi"].sum(), alone["drug"].count()) == (53, 4)
    tables = [cf.read_counts(save(COUNTS), metadata=given) for given in (sheet, alone)]
    tables.append(cf.CountTable(tables[0].to_frame(), metadata=alone))
    tables.append(cf.read_counts(tables[0], metadata={"sample": list("abcd"), "x": range(4)}))
    for frame in (alone, read_frame(sheet), *(t.select(samples=[1, 2]).metadata for t in tables)):
        assert frame.attrs["missing_words"] == words
    in_rows = cf.read_counts(save("id,ASV1,ASV2,genotype\na,1,2,wt\nb,3,4,null\nc,5,6,ko\n"))
    assert in_rows.metadata.attrs["missing_words"] == {"genotype": ["null"]}
