"""Designs as users write them give the right model, or an error that names the way out."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit._design.design import build_design

COUNTS = cf.simulate(60, 40, mean=(20, 200), effect_sd=0, rng=0).to_frame()
SHEET = pd.DataFrame(
    {"condition": ["control", "treated"] * 20, "subject": np.repeat(np.arange(1, 21), 2)},
    COUNTS.columns,
)
QUICK = {"calibrate": False}


def matrix(formula, **columns):
    return build_design(formula, SHEET.assign(**columns)).matrix


def notices(result):
    return " ".join(result.settings["notices"])


def same_span(one, other):
    return np.linalg.matrix_rank(np.hstack([one, other])) == one.shape[1] == other.shape[1]


def test_numbered_subjects_are_no_slope(analyse):
    with pytest.raises(cf.InputError, match=r"C\(subject\) for groups, or I\(subject\)"):
        analyse("smooth", COUNTS, SHEET, "~ subject + condition")
    assert matrix("~ C(subject) + condition").shape[1] == 21
    assert matrix("~ I(subject) + condition").shape[1] == 3


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PatientID", np.repeat(np.arange(20) * 7919.0, 2)),
        ("seq_batch", np.arange(40) % 3),
        ("genotype", np.arange(40) % 3 + 1),
        ("pig", np.repeat(np.arange(101, 121), 2)),
        ("twin", np.repeat([*range(8), 9, 10], 4)),
    ],
)
def test_labels_by_name_or_by_pattern(name, values):
    for formula in (f"~ {name} + condition", f"~ condition * {name}"):
        with pytest.raises(cf.InputError, match="look like labels"):
            matrix(formula, **{name: values})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SHEET["subject"]) for name in ("day", "TimePoint", "donor_age", "n_mice", "dpi")),
        ("dose", np.repeat([0, 1, 2, 3], 10)),
        ("cisplatin", np.repeat([0, 1, 2, 5, 10, 20, 50, 100, 200, 500], 4)),
        ("bmi", np.repeat(np.random.default_rng(0).integers(18, 35, 20), 2)),
        ("batch", np.repeat([1, 2], 20)),
    ],
)
def test_quantities_stay_numbers_without_a_notice(name, values):
    design = build_design(f"~ {name} + condition", SHEET.assign(**{name: values}))
    assert (design.matrix[:, 1].tolist(), design.notices) == (list(values), ())


def test_many_distinct_ages_get_no_notice():
    assert not build_design("~ age", pd.DataFrame({"age": np.arange(200) % 52 + 20})).notices


def test_a_sheet_needs_a_design(analyse):
    with pytest.raises(cf.InputError, match=r"'condition', 'subject'.*~ condition.*~ 1"):
        analyse("smooth", COUNTS, SHEET)
    assert analyse("smooth", COUNTS, SHEET, "~ 1").settings["design"] == "~ 1"
    useless = pd.DataFrame({"file": COUNTS.columns + ".bam", "organism": "mouse"}, COUNTS.columns)
    assert analyse("smooth", COUNTS, useless).settings["design"] == "~ 1"


def test_a_table_read_with_a_sheet_needs_a_design(tmp_path):
    COUNTS.to_csv(tmp_path / "counts.csv")
    with pytest.raises(cf.InputError, match="no design"):
        cf.fit(cf.read_counts(tmp_path / "counts.csv", metadata=SHEET))
    assert "'condition'" in cf.fit(cf.simulate(20, rng=0)).settings["notices"][0]


@pytest.mark.parametrize("levels", [["A", "A ", "B"], ["wild type", "wild  type", "B"]])
@pytest.mark.parametrize("kind", [list, pd.Categorical])
def test_levels_spelled_almost_alike(kind, levels):
    with pytest.raises(cf.InputError, match="almost alike"):
        matrix("~ x", x=kind((levels * 14)[:40]))


def test_a_stray_word_in_a_categorical():
    with pytest.raises(cf.InputError, match=r"numbers, but 'n\.d\.'"):
        matrix("~ bmi", bmi=pd.Categorical(["21.5", "30", "24.1", "n.d."] * 10))
    assert matrix("~ x", x=pd.Categorical(["0", "1", "2", "doublet"] * 10)).shape[1] == 4


def test_empty_samples_are_no_replicates(analyse):
    sheet = SHEET.iloc[:4].assign(condition=list("AABB"))
    with pytest.raises(
        cf.InputError, match=r"'sample2', 'sample4' have no reads.*needs replicates"
    ):
        analyse("smooth", COUNTS.iloc[:, :4] * [1, 0, 1, 0], sheet, "~ condition")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x^3)", lambda x: x**3),
        ("I(x*x*x*x)", lambda x: x**4),
        ("I(x^-1)", lambda x: 1 / x),
        ("log(x, 2)", np.log2),
        ("log(x, base=10)", np.log10),
        ("scale(x, scale=FALSE)", lambda x: x - x.mean()),
        ("poly(x, 3, raw=TRUE)", lambda x: x**3),
    ],
)
def test_arithmetic_has_the_values_of_r(term, expected):
    x = 3_000_000 + 50_000 * np.arange(40)
    np.testing.assert_allclose(matrix(f"~ {term}", x=x)[:, -1], expected(x.astype(float)))


def test_a_power_does_not_overflow_in_an_analysis(analyse):
    sheet = SHEET.assign(reads=3_000_000 + 50_000 * np.arange(40))
    sheet["cube"] = (sheet["reads"] / 1e6) ** 3
    found, expected = (
        analyse("smooth", COUNTS, sheet, design).features["statistic"]
        for design in ("~ I(reads^3)", "~ cube")
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_second_argument_is_no_place_for_the_result():
    with pytest.raises(cf.InputError, match="log2"):
        matrix("~ log2(x, y)", x=np.arange(1.0, 41), y=np.ones(40))


def test_samples_with_missing_values(analyse):
    bmi = np.random.default_rng(0).uniform(18, 35, 40).round(1)
    sheet = SHEET.assign(bmi=np.where(np.arange(40) < 5, np.nan, bmi))
    with pytest.raises(cf.InputError, match=r"'bmi' is missing.*--drop-missing"):
        analyse("smooth", COUNTS, sheet, "~ bmi + condition")
    found = analyse("smooth", COUNTS, sheet, "~ bmi + condition", drop_missing=True)
    expected = analyse("smooth", COUNTS.iloc[:, 5:], sheet[5:], "~ bmi + condition")
    pd.testing.assert_frame_equal(found.features, expected.features)
    assert "'sample1', 'sample2', 'sample3', 'sample4', 'sample5'." in notices(found)


def test_given_sizes_and_matrices_lose_the_same_samples():
    design, sizes = np.column_stack([np.ones(40), np.arange(40.0)]), COUNTS.sum().to_numpy()
    design[0, 1] = np.nan
    found = cf.fit(COUNTS, design, size_factors=sizes, drop_missing=True)
    expected = cf.fit(COUNTS.iloc[:, 1:], design[1:], size_factors=sizes[1:])
    pd.testing.assert_frame_equal(found.coef, expected.coef)


def test_the_word_taken_for_missing_is_named(analyse):
    with pytest.raises(cf.InputError, match=r"'null' is read as a missing value.*another name"):
        analyse("smooth", COUNTS, SHEET.assign(genotype=["wt", "null"] * 20), "~ genotype")


@pytest.mark.parametrize("ind", [[*range(12), *range(8)], range(20)])
def test_subjects_nested_in_unequal_groups(analyse, ind):
    sheet = SHEET.assign(
        grp=np.repeat(["X", "Y"], [24, 16]), ind=[f"i{i}" for i in np.repeat(ind, 2)]
    )
    formula = "~ grp + grp:ind + grp:condition"
    treated = pd.get_dummies(sheet["grp"]).mul(sheet["condition"] == "treated", axis=0)
    expected = np.hstack([pd.get_dummies(sheet["subject"]), treated]).astype(float)
    assert same_span(build_design(formula, sheet).matrix, expected)
    assert "Left out columns" in notices(analyse("smooth", COUNTS[:2], sheet, formula, **QUICK))


@pytest.mark.parametrize(
    "term",
    [
        "C(condition, contr.treatment(base='treated'))",
        "relevel(condition, ref='treated')",
        "relevel(factor(condition), 'treated')",
        "factor(condition, levels=c('treated', 'control'))",
    ],
)
def test_reference_levels(term):
    design = build_design(f"~ {term}", SHEET)
    assert design.matrix[:, 1].tolist() == [1, 0] * 20
    assert list(design.variables["condition"].cat.categories) == ["treated", "control"]


def test_a_natural_spline_beside_an_intercept(analyse):
    from formulaic import model_matrix

    sheet = SHEET.assign(age=np.linspace(20, 70, 40))
    for ours, theirs in (
        ("cr(age, df=3)", "cr(age, df=3)"),
        ("condition * cr(age, df=3)", "condition:cr(age, df=3)"),
    ):
        expected = model_matrix(f"0 + {theirs}", sheet).to_numpy()
        assert same_span(build_design(f"~ {ours}", sheet).matrix, expected)
    assert not analyse("smooth", COUNTS, sheet, "~ cr(age, df=3)").settings["notices"]


NUMBERS, FACTORS = ([f"{letter}{i}" for i in range(20)] for letter in "xf")
HUGE = [
    "bs(x0,df=150):bs(x1,df=150):bs(x2,df=150)",
    "poly(x0,200):cr(x1,df=200):C(tier)",
    "*".join(NUMBERS),
    f"({'+'.join(NUMBERS)})^6",
    ":".join(FACTORS),
    "C(x0+1):C(x1+1):C(x2+1)",
]
CAPPED = """
import resource, sys, time
import formulaic
from countfit.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for line in sys.stdin:
    start = time.process_time()
    try:
        main(line.split())
    except SystemExit as stop:
        print(stop.code, time.process_time() - start < 2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory of a process")
def test_what_is_too_large_is_refused_quickly(tmp_path):
    rng, table = np.random.default_rng(0), cf.simulate(5, 400, rng=0)
    sheet = pd.DataFrame(rng.normal(size=(400, 20)), table.sample_ids, NUMBERS)
    sheet[FACTORS], sheet["tier"] = rng.choice(["a", "b"], (400, 20)), np.arange(400) % 9
    table.to_frame().to_csv(tmp_path / "counts.csv")
    sheet.to_csv(tmp_path / "sheet.csv")
    commands = [f"smooth counts.csv -m sheet.csv -o out -d ~{formula}" for formula in HUGE]
    commands += ["simulate -o out --n-features 100000000", "simulate -o out --n-samples 9000000"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input="\n".join(commands),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines() == ["2 True"] * len(commands)
    assert done.stderr.count("Too many") == len(commands) - 1


def test_the_last_variable_is_tested_unless_it_is_a_nuisance(analyse):
    sheet = SHEET.assign(batch=np.repeat(list("xy"), 20), sex=np.resize(list("ffmm"), 40))
    with pytest.raises(cf.InputError, match=r"'batch' looks like one to adjust.*--term condition"):
        analyse("rank", COUNTS, sheet, "~ condition + batch")
    with pytest.raises(cf.InputError, match="--term condition"):
        analyse("rank", COUNTS, sheet.assign(pig=sheet["subject"]), "~ condition + C(pig)")
    assert analyse("rank", COUNTS, sheet, "~ condition + batch", term="batch").term == "batch"
    assert analyse("rank", COUNTS, sheet, "~ batch").term == "batch"
    summary = analyse("rank", COUNTS, sheet, "~ condition + sex").summary()
    assert summary.startswith("Compared sex: m against f, adjusted for condition;")


@pytest.mark.parametrize(
    ("design", "contrast", "sign"),
    [
        ("~ condition", None, 1),
        ('~ C(condition, Treatment("treated"))', None, -1),
        ("~ condition", ("control", "treated"), -1),
    ],
)
def test_the_direction_follows_the_reference(analyse, tmp_path, design, contrast, sign):
    counts = COUNTS.copy()
    counts.iloc[0] *= np.resize([1, 1000], 40)
    result = analyse("rank", counts, SHEET, design, contrast=contrast)
    assert result.features["effect"].iloc[0] == pytest.approx(sign, abs=0.1)
    direction = f"a positive effect means higher in {'treated' if sign > 0 else 'control'}"
    assert direction in result.summary().splitlines()[0]
    folder = result.save(tmp_path / "saved")
    assert direction in (folder / "summary.json").read_text()
    assert pd.read_csv(folder / "feature_results.tsv", sep="\t")["highest_in"][0] == "treated"
