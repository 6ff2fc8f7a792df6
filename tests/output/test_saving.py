import csv
import dataclasses
import errno
import json
import math
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from specimens import AWKWARD_IDS, KINDS, assert_same, result_of

import countfit as cf
from countfit._output.saving import archive


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize("kind", KINDS)
def test_every_result_loads_and_unpickles_exactly(kind, tmp_path):
    result = result_of(kind)
    result.save(tmp_path / "first")
    loaded = cf.load(tmp_path / "first")
    assert_same(loaded, result)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    loaded.save(tmp_path / "second")
    assert contents(tmp_path / "second") == contents(tmp_path / "first")
    summary = strict_json(tmp_path / "first" / "summary.json")
    assert (summary["format_version"], summary["version"]) == (1, cf.__version__)
    assert summary["seed"] == (None if kind == "fit" else 0)
    assert (tmp_path / "first" / "summary.json").stat().st_size < 50_000
    assert (tmp_path / "first" / "feature_results.tsv").exists()


def test_a_check_has_its_headline_figures_at_the_top(tmp_path):
    report = result_of("check")
    report.save(tmp_path)
    summary = strict_json(tmp_path / "summary.json")
    assert summary["verdict"] == report.verdict
    assert summary["pvalue"] == report.smooth.pvalue
    assert summary["fraction_misfit"] == report.smooth.fraction_misfit
    assert {"sample_results.tsv", "report.html", "countfit_mqc.json"} < summary["files"].keys()


def test_annotations_keep_their_types(tmp_path):
    features = pd.DataFrame(
        {
            "status": "ok",
            "qvalue": [5e-324, -0.0, math.inf],
            "single": np.float32([0.1, np.nan, 3]),
            "kind": pd.Categorical(["b", None, "a"], ["b", "a", "unused"], ordered=True),
            "nullable": pd.array([2**62 + 1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "text": pd.array(["NA", None, ""], "string"),
            "mixed": [None, np.nan, ("a", 1)],
            "day": pd.to_datetime(["2020-01-02", None, "2021-03-04"]),
            "zoned": pd.to_datetime(["2020-01-02", None, "2021-03-04"], utc=True),
            7: np.uint8([1, 2, 3]),
        },
        pd.Index(["NA", "001", "1"], name="id"),
    )
    result = dataclasses.replace(result_of("smooth"), features=features, pvalue=math.nan)
    assert_same(cf.load(result.save(tmp_path)), result)
    assert strict_json(tmp_path / "summary.json")["pvalue"] is None


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.text(), st.floats(), max_size=5))
def test_any_id_and_any_float_come_back(tmp_path_factory, values):
    features = pd.DataFrame({"x": pd.Series(values, dtype=float), "status": "ok"})
    result = dataclasses.replace(result_of("smooth"), features=features, details=values)
    path = tmp_path_factory.getbasetemp() / "any.zip"
    path.write_bytes(archive.pack(result))
    assert_same(cf.load(path), result)


def test_the_table_is_exact_and_runs_no_formula(tmp_path):
    result = result_of("smooth")
    result.save(tmp_path)
    with open(tmp_path / "feature_results.tsv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    assert {len(row) for row in rows} == {len(header)}
    written = [row[0] for row in rows[: len(AWKWARD_IDS)]]
    assert written == [f"'{name}" if name[0] in "=+-@" else name for name in AWKWARD_IDS]
    assert {row[header.index("strand")] for row in rows} == {"+", "-"}
    assert {row[header.index("'=note")] for row in rows} == {"'-2+3"}
    numbers = [float(row[header.index("V2")].replace("NA", "nan")) for row in rows]
    np.testing.assert_array_equal(numbers, result.features["V2"])


@pytest.mark.parametrize("kind", ["check", "fit", "rank", "regression"])
def test_format_1_still_opens(kind, tmp_path):
    """These files are never made again: they stand for what users have saved."""
    saved = Path(__file__).parents[1] / "saved" / f"format1-{kind}"
    result = cf.load(saved)
    assert type(result) is type(result_of(kind))
    assert result.summary()
    result.save(tmp_path)
    then, now = (strict_json(folder / "summary.json") for folder in (saved, tmp_path))
    for name in then.keys() & {"verdict", "pvalue", "fraction_misfit", "term", "coef", "settings"}:
        assert now[name] == then[name]
    then, now = (pd.read_csv(f / "feature_results.tsv", sep="\t") for f in (saved, tmp_path))
    pd.testing.assert_frame_equal(now[then.columns], then, check_exact=True)


@pytest.mark.parametrize("where", ["summary.json", "result.zip"])
def test_a_newer_format_is_refused(where, tmp_path):
    result_of("smooth").save(tmp_path)
    newer = json.dumps({"program": "countfit", "version": "9.0", "format_version": 2})
    if where == "summary.json":
        (tmp_path / where).write_text(newer)
    else:
        with zipfile.ZipFile(tmp_path / where, "w") as packed:
            packed.writestr("result.json", newer)
    with pytest.raises(cf.InputError, match=r"format version 2, from countfit 9\.0.*upgrade"):
        cf.load(tmp_path)


def test_missing_and_damaged_results_are_named(tmp_path):
    with pytest.raises(cf.InputError, match="no saved result"):
        cf.load(tmp_path)
    path = result_of("smooth").save(tmp_path) / "result.zip"
    whole = path.read_bytes()
    for damaged in (whole[:-50], whole[:5000] + bytes(100) + whole[5100:], b""):
        path.write_bytes(damaged)
        with pytest.raises(cf.InputError, match="damaged"):
            cf.load(tmp_path)


def test_a_pickled_array_is_not_loaded(tmp_path):
    with zipfile.ZipFile(tmp_path / "result.zip", "w") as packed:
        packed.writestr("result.json", json.dumps({**archive.STAMP, "result": {"array": "a.npy"}}))
        with packed.open("a.npy", "w") as member:
            np.save(member, np.array([{}]), allow_pickle=True)
    with pytest.raises(cf.InputError, match="allow_pickle"):
        cf.load(tmp_path)


def test_a_new_run_replaces_the_earlier_one_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result_of("mock").save(tmp_path)
    result_of("smooth").save(tmp_path)
    assert contents(tmp_path).keys() == {
        "feature_results.tsv",
        "notes.txt",
        "result.zip",
        "summary.json",
    }
    assert_same(cf.load(tmp_path), result_of("smooth"))


@pytest.mark.parametrize("name", ["summary.json", "feature_results.tsv", "result.zip"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_users_own_or_edited_file_is_never_replaced(name, earlier_run, tmp_path):
    if earlier_run:
        result_of("rank").save(tmp_path)
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(cf.InputError, match=name):
        result_of("smooth").save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("call", "failure", "steps"),
    [("fsync", OSError(errno.ENOSPC, "full"), 3), ("replace", KeyboardInterrupt(), 6)],
)
def test_a_failure_at_any_step_keeps_the_earlier_result(
    call, failure, steps, tmp_path, monkeypatch
):
    result_of("mock").save(tmp_path / "old")
    before, real = contents(tmp_path / "old"), getattr(os, call)

    def save_failing_at(step, folder):
        calls = iter(range(100))

        def failing(*arguments):
            real(*arguments)
            if next(calls) == step:
                raise failure

        monkeypatch.setattr(os, call, failing)
        with pytest.raises(type(failure)):
            result_of("smooth").save(folder)

    for step in range(steps):
        save_failing_at(step, tmp_path / "old")
        assert contents(tmp_path / "old") == before
    save_failing_at(1, tmp_path / "new" / "deeper")
    assert not (tmp_path / "new").exists()
