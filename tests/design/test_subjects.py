import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import countfit as cf
from countfit._design.comparison import comparison_of
from countfit._design.hypothesis import hypothesis_of
from countfit._design.likeness import find_subject
from countfit._design.study import prepare


def sheet_of(n_mice=12, each=4):
    mouse = np.repeat(np.arange(n_mice), each)
    columns = {
        "mouse": [f"m{i}" for i in mouse],
        "diet": np.where(mouse < n_mice // 2, "chow", "fat"),
        "time": np.resize(["early", "late"], len(mouse)),
        "age": 20.0 + mouse * 7 % 11,
        "rin": np.random.default_rng(0).uniform(6, 9, len(mouse)),
    }
    return pd.DataFrame(columns, [f"s{j}" for j in range(len(mouse))])


def counts_of(sheet, seed=0, m=150, **spreads):
    """NB counts with an effect for each value of some columns, and one hidden factor."""
    rng = np.random.default_rng(seed)
    logs = rng.uniform(3, 6, (m, 1)) + 0.2 * np.outer(
        rng.normal(size=m), rng.normal(size=len(sheet))
    )
    for name, spread in spreads.items():
        codes = pd.factorize(sheet[name])[0]
        logs += rng.normal(0, spread, (m, codes.max() + 1))[:, codes]
    return pd.DataFrame(rng.negative_binomial(20, 20 / (20 + np.exp(logs))), columns=sheet.index)


SHEET = sheet_of()
COUNTS = counts_of(SHEET, mouse=0.5)


def compare(design, term=None, contrast=None, sheet=SHEET, counts=COUNTS, **options):
    return comparison_of(prepare(counts, design, {"metadata": sheet, **options}), term, contrast)


def pvalues(found):
    """Of the F test on log counts, which is valid if the units are independent."""
    y, hypothesis = (
        np.log((found.study.table.counts + 0.5) / found.study.size_factors).T,
        found.hypothesis,
    )
    full, null = (np.linalg.lstsq(x, y)[1] for x in (hypothesis.matrix, hypothesis.null))
    df = hypothesis.n_tested, len(y) - hypothesis.matrix.shape[1]
    return stats.f.sf((null - full) / df[0] / (full / df[1]), *df)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ("~ rin + diet", {"subject": "mouse"}),
        ("~ rin + diet + (1|mouse)", {}),
        ("(1 | `mouse`) + rin + diet", {"subject": "mouse"}),
        ("~ rin + (1|mouse/time) + diet", {}),
        ("~ rin + diet", {}),
    ],
)
def test_subjects_within_a_level_are_summed(design, options):
    found = compare(design, **options)
    sums = COUNTS.T.groupby(SHEET["mouse"], sort=False).sum().T
    pd.testing.assert_frame_equal(
        found.study.table.to_frame(),
        sums.rename(index=str),
        check_names=False,
        check_index_type=False,
        check_column_type=False,
    )
    rin = SHEET.groupby("mouse", sort=False)["rin"].mean()
    np.testing.assert_allclose(found.study.design.variables["rin"], rin)
    np.testing.assert_allclose(found.study.size_factors, prepare(sums, None, {}).size_factors)
    assert found.units.tolist() == np.repeat(range(12), 4).tolist()
    assert found.study.settings()["subject"] == found.hypothesis.subject == "mouse"
    assert "between 12 subjects (mouse)" in found.hypothesis.describe()


def test_sparse_counts_and_given_sizes_are_summed():
    options = {"subject": "mouse", "size_factors": np.ones(48)}
    found = compare("~ diet", counts=sparse.csr_array(COUNTS.to_numpy()), **options).study
    assert np.array_equal(found.table.counts.toarray(), compare("~ diet").study.table.counts)
    assert found.size_factors.tolist() == [4] * 12


@pytest.mark.parametrize("design", ["~ diet + age + time", "~ mouse + time"])
def test_subjects_with_both_levels_are_blocks(design):
    found = compare(design, subject="mouse").hypothesis
    assert found.matrix.shape == (24, 13)
    assert set(found.matrix.ravel()) == {0, 1}
    assert found.subjects.tolist() == found.blocks.tolist() == np.repeat(range(12), 2).tolist()
    assert found.contrast == ("late", "early")


@pytest.mark.parametrize(
    ("design", "term", "n_units"),
    [
        ("~ time + diet", "diet", 12),
        ("~ time + age", "age", 12),
        ("~ diet * time", "diet", 12),
        ("~ diet * time", "time", 24),
        ("~ diet * time", "diet:time", 24),
        ("~ age * time", "age:time", 24),
    ],
)
def test_the_units_are_independent(design, term, n_units):
    visits = SHEET.assign(visit=SHEET["mouse"] + SHEET["time"])
    counts = counts_of(visits, m=2000, mouse=0.6, visit=0.6)
    found = compare(design, term, counts=counts, subject="mouse")
    assert len(found.hypothesis.matrix) == n_units
    assert np.mean(pvalues(found) < 0.05) == pytest.approx(0.05, abs=0.025)


def test_a_main_effect_beside_an_interaction_takes_the_reference_samples():
    found = compare("~ diet * time", "diet", subject="mouse")
    assert np.array_equal(found.units >= 0, SHEET["time"] == "early")
    assert "where time is early" in found.hypothesis.describe()


@pytest.mark.parametrize(("n_paired", "n_units", "blocked"), [(8, 16, True), (1, 12, False)])
def test_only_some_subjects_have_both_levels(n_paired, n_units, blocked):
    single = np.resize(np.repeat(["early", "late"], 4), 48)
    sheet = SHEET.assign(time=np.where(np.arange(48) < 4 * n_paired, SHEET["time"], single))
    found = compare("~ time", sheet=sheet, subject="mouse")
    assert (len(found.hypothesis.matrix), found.hypothesis.subjects is not None) == (
        n_units,
        blocked,
    )
    assert "were left out" in found.study.settings()["notices"][0]


def test_levels_within_and_between_subjects():
    sheet = SHEET.assign(state=SHEET["time"].where(SHEET["diet"] == "fat", "healthy"))
    options = {"sheet": sheet, "subject": "mouse"}
    with pytest.raises(cf.InputError, match="two levels at a time"):
        compare("~ state", **options)
    assert compare("~ state", None, ("late", "early"), **options).hypothesis.matrix.shape == (12, 7)
    assert compare("~ state", None, ("late", "healthy"), **options).hypothesis.matrix.shape == (
        12,
        2,
    )


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ("~ mouse + diet", {}, r'nested in .diet.*subject="mouse" \(--subject mouse\)'),
        ("~ diet", {"subject": "mose"}, "'mose' may be 'mouse'"),
        ("~ diet", {"subject": True}, "name of a column"),
        ("~ diet", {"subject": "diet"}, "2 in all.*needs replicates"),
        ("~ diet + (1|mouse)", {"subject": False}, "several subjects"),
        ("~ diet + (time|mouse)", {}, "random effect"),
        ("~ diet * (1|mouse)", {}, "random effect"),
        ("~ rin * diet", {"subject": "mouse"}, "Test the interaction"),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(cf.InputError, match=message):
        compare(design, **options)


def test_a_subject_that_is_missing():
    sheet = SHEET.assign(mouse=SHEET["mouse"].mask(np.arange(48) == 0))
    with pytest.raises(cf.InputError, match="'mouse' is missing"):
        compare("~ diet", sheet=sheet, subject="mouse")
    assert compare("~ diet", sheet=sheet).study.table.shape[1] == 13


def detected(sheet, counts, design="~ diet"):
    study = prepare(counts, design, {"metadata": sheet})
    return (found := find_subject(study, hypothesis_of(study))) and found.column


@pytest.mark.parametrize(("n_mice", "each"), [(6, 3), (6, 2), (4, 2), (300, 2), (4, 200)])
def test_an_unnamed_subject_is_found(n_mice, each):
    sheet = sheet_of(n_mice, each).rename(columns={"mouse": "origin"}).drop(columns="age")
    assert detected(sheet, counts_of(sheet, origin=0.8)) == "origin"


def test_a_useless_nested_column_is_seldom_taken():
    sheet = SHEET.drop(columns="age")
    assert sum(bool(detected(sheet, counts_of(sheet, seed, m=40))) for seed in range(100)) <= 4


@pytest.mark.parametrize(("spread", "expected"), [(0, "mouse"), (0.5, "cage")])
def test_the_coarsest_column_that_matters_is_taken(spread, expected):
    sheet = sheet_of(24, 2).drop(columns="age").assign(cage=np.arange(48) // 6)
    assert detected(sheet, counts_of(sheet, mouse=0.5, cage=spread)) == expected


def test_subjects_numbered_anew_in_each_group_are_found():
    sheet = SHEET[["diet"]].assign(mouse=np.arange(48) // 4 % 6)
    assert compare("~ diet", sheet=sheet).study.table.shape[1] == 12


def test_it_stops_where_the_subject_leaves_no_replicates():
    sheet = SHEET[["diet"]].assign(tank=np.repeat(["a", "a", "b", "c"], 12))
    counts = counts_of(sheet, tank=0.5)
    with pytest.raises(cf.InputError, match=r"'tank'.*no replicates.*--no-subject"):
        compare("~ diet", sheet=sheet, counts=counts)
    assert compare("~ diet", sheet=sheet, counts=counts, subject=False).study.table.shape[1] == 48


@pytest.mark.parametrize(("subject", "size"), [("mouse", 6), (None, 6), (False, 24)])
def test_subjects_in_an_analysis(analyse, subject, size):
    result = analyse("rank", COUNTS.rename(index="g{}".format), SHEET, "~ diet", subject=subject)
    assert result.groups == {"chow": size, "fat": size}
    assert result.settings["subject"] == (subject is not False and "mouse")
    assert ("'mouse' was taken as the subject" in result.summary()) == (subject is None)
    assert (result.features["qvalue"] < 0.05).any() == (subject is False)
