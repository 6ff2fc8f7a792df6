"""`differential_test` as users meet it, with every test."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import countfit as cf
from countfit._differential.registry import TESTS
from countfit.cli import main

N = 24
SHEET = pd.DataFrame(
    {
        "group": np.repeat(["control", "treated"], N // 2),
        "level": np.tile(["a", "b", "c"], N // 3),
        "strain": np.tile(["x", "y"], N // 2),
        "pair": [f"p{i % 12}" for i in range(N)],
        "dose": np.random.default_rng(0).uniform(0, 2, N),
    },
    [f"s{i}" for i in range(N)],
)
TREATED, IS_B, IS_C, IS_Y = (
    (SHEET[column] == value).to_numpy(float)
    for column, value in [("group", "treated"), ("level", "b"), ("level", "c"), ("strain", "y")]
)


def table(exposure):
    """The first ten features rise fourfold for each unit of `exposure`."""
    rng = np.random.default_rng(1)
    mu = np.exp(rng.uniform(4, 7, (400, 1))) * 4.0 ** np.outer(np.arange(400) < 10, exposure)
    genes = [f"g{i}" for i in range(400)]
    annotations = pd.DataFrame({"symbol": genes})
    counts = rng.negative_binomial(30, 30 / (30 + mu))
    return cf.CountTable(counts, genes, SHEET.index, SHEET, annotations=annotations)


DESIGNS = {
    "two groups": (TREATED, "~ group", {}, 2),
    "reversed": (TREATED, "~ group", {"contrast": ("control", "treated")}, -2),
    "not last": (TREATED, "~ group + strain + dose", {"term": "group"}, 2),
    "pairs": (TREATED, "~ group + (1|pair)", {}, 2),
    "two of three": (IS_C - IS_B / 2, "~ level", {"contrast": ("c", "b")}, 3),
    "whole term": (IS_C, "~ level", {}, None),
    "continuous": (SHEET["dose"], "~ dose", {}, 2),
    "interaction": (TREATED * IS_Y, "~ strain * group", {"term": "strain:group"}, 2),
}


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("case", DESIGNS)
def test_every_test_finds_the_effect_in_every_design(case, test):
    exposure, design, options, change = DESIGNS[case]
    if (case, test) == ("interaction", "rank"):
        with pytest.raises(cf.InputError, match="robust"):
            cf.differential_test(table(exposure), design, test=test, **options)
        return
    found = cf.differential_test(table(exposure), design, test=test, threads=1, **options).features
    # Beside a covariate, the ranks of 24 samples reach no smaller p-value.
    assert (found["qvalue"][:10] < (0.1 if (case, test) == ("not last", "rank") else 0.05)).all()
    # Wald's test takes each dispersion as known, which it is least among pairs.
    assert np.sum(found["qvalue"][10:] < 0.05) <= (60 if test == "wald" else 4)
    if change is None or test == "rank":
        assert found["log2_fold_change"].isna().all()
    else:
        assert found["log2_fold_change"][:10].mean() == pytest.approx(change, abs=0.15)


def test_the_table_is_one_to_hand_on():
    data = table(TREATED)
    result = cf.differential_test(data, "~ group", size_factors=1)
    assert list(result.features) == [
        *("status", "mean", "log2_fold_change", "lower", "upper", "statistic", "pvalue", "qvalue"),
        *("mean_control", "mean_treated", "prevalence_control", "prevalence_treated"),
        *("rests_on", "symbol"),
    ]
    np.testing.assert_allclose(result.features["mean_treated"], data.counts[:, 12:].mean(axis=1))
    assert result.summary().startswith("Compared group: treated against control; a positive")
    assert result.hits["rests_on"].isna().all()


def test_a_hit_that_rests_on_one_sample_names_it():
    data = table(TREATED)
    counts = data.counts.copy()
    counts[[0, 20], 15] *= 200
    found = cf.differential_test(data.with_counts(counts), "~ group", test="edger_lrt").hits
    assert found["rests_on"].dropna().to_dict() == {"g20": "s15"}


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(
    "counts",
    [
        [[3, 9, 4, 12, 20, 7]],
        [[0, 0, 0, 1, 0, 0]] * 12,
        [[7] * 6] * 30,
        [[0, 0, 0, 50, 60, 70]] * 3,
    ],
)
def test_degenerate_tables_give_an_answer(counts, test):
    metadata = pd.DataFrame({"group": list("aaabbb")})
    options = {"metadata": metadata, "test": test, "size_factors": 1}
    result = cf.differential_test(cf.CountTable(np.array(counts)), "~ group", **options)
    assert result.features["qvalue"].notna().equals(result.features["status"] == "ok")
    assert result.finding() in result.to_html().replace("&lt;", "<")


def test_a_function_serves_as_the_test():
    def first_only(counts, design, size_factors):
        assert list(design) == ["Intercept", "strain[T.y]", "group"]
        assert list(design["group"]) == list(TREATED)
        return pd.Series([1e-9], ["g0"])

    result = cf.differential_test(table(TREATED), "~ strain + group", test=first_only)
    assert (result.test, list(result.hits.index)) == ("first_only", ["g0"])


def test_the_command_writes_the_hits_and_a_page(tmp_path):
    table(TREATED).to_frame().to_csv(tmp_path / "counts.csv")
    SHEET.to_csv(tmp_path / "sheet.csv")
    files = [tmp_path / "counts.csv", "-m", tmp_path / "sheet.csv", "-o", tmp_path / "out"]
    options = ["-d", "~ group", "--contrast", "control", "treated", "--subject", "pair"]
    done = CliRunner().invoke(main, ["differential", *map(str, files), *options])
    assert done.exit_code == 0, done.output
    hits = pd.read_csv(tmp_path / "out/hits.tsv", sep="\t", index_col=0)
    assert (hits.loc[[f"g{i}" for i in range(10)], "upper"] < -1).all()
    assert "control against treated" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert cf.load(tmp_path / "out").contrast == ("control", "treated")


def test_the_counts_of_any_feature_can_be_plotted_with_the_data():
    from matplotlib.figure import Figure

    data = cf.simulate(700, 8, mean=100, rng=0)
    result = cf.differential_test(data, "~ condition", size_factors=1)
    weakest = result.features["pvalue"].idxmax()
    with pytest.raises(cf.InputError, match="give data="):
        cf.plot.counts(result, Figure().add_subplot(), feature=weakest)
    ax = cf.plot.counts(result, Figure().add_subplot(), feature=weakest, data=data)
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    np.testing.assert_allclose(drawn, data.to_frame().loc[weakest])


@pytest.mark.parametrize("named", [True, False])
def test_random_labels_by_subject_seldom_give_a_hit(named):
    """Eight mice with five samples each, which share their mouse's own level of every feature."""
    mouse = np.repeat(np.arange(8), 5)
    sheet = pd.DataFrame(
        {"animal": [f"m{i}" for i in mouse], "diet": np.where(mouse % 2, "a", "b")}
    )
    found = {"animal" if named else None: 0, False: 0}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        levels = np.exp(rng.uniform(3, 6, (200, 1)) + rng.normal(0, 0.4, (200, 8)))
        counts = rng.poisson(levels[:, mouse] * rng.gamma(20, 1 / 20, (200, 40)))
        for subject in found:
            result = cf.differential_test(counts, "~ diet", metadata=sheet, subject=subject, rng=0)
            found[subject] += len(result.hits) > 0
    assert found.pop(False) == 20
    assert sum(found.values()) <= 2
