from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import countfit as cf
from countfit._check.tools import recommend

QUICK = {"rng": 0, "threads": 1, "n_resamples": 99, "dispersion_models": False}
JUDGED = ["robust", "deseq2", "edger", "voom", "rank"]


def text(report):
    return " ".join([*report.answers.values(), *report.reasons, *report.next_steps])


@cache
def with_outliers():
    data = cf.simulate(
        200, 40, mean=(20, 500), dispersion=0.2, departure="outliers", strength=30, rng=1
    )
    return data, cf.check(data, "~ condition", **QUICK)


def test_an_nb_table_passes_and_gets_the_robust_tests_hits():
    data = cf.simulate(400, 40, mean=(5, 2000), dispersion=(0.05, 0.5), rng=0)
    report = cf.check(data, "~ condition", **QUICK)
    assert (report.verdict, report.recommended) == ("no_misfit_found", "robust")
    assert list(report.tools.index) == JUDGED
    assert report.tools["usable"].all()
    expected = cf.differential_test(data, "~ condition")
    pd.testing.assert_frame_equal(report.hits.features, expected.features)
    for test in JUDGED:
        hits = cf.differential_test(data, "~ condition", test=test, rng=0).hits.index
        assert report.tools.loc[test, "n_hits"] == len(hits)
        assert report.tools.loc[test, "n_confirmed"] == hits.isin(expected.hits.index).sum()
    assert report.summary().startswith("Compared condition: B against A")


def test_outliers_are_harmful():
    data, report = with_outliers()
    assert (report.verdict, report.recommended) == ("misfit_harmful", "robust")
    row = report.tools.loc["edger"]
    assert row["control_false_discovery_rate"] < 0.1 < row["false_discovery_rate_low"]
    assert (row["usable"], row["reason"]) == (False, "misfit: too many false hits")
    assert report.directions["share"].idxmax() == "high_tail"
    assert report.mock.excess.loc["edgeR-style", "ratio"] > 2
    worst = report.worst
    pd.testing.assert_frame_equal(worst.counts, data.to_frame().loc[worst.counts.index])
    np.testing.assert_allclose(worst.phi, report.features["dispersion"][worst.phi.index])


def test_the_forecast_is_the_false_share_in_fresh_tables():
    shares, mean = [], np.geomspace(20, 500, 200)
    for seed in range(12):
        data = cf.simulate(
            200,
            40,
            mean=mean,
            dispersion=0.2,
            effect_sd=0,
            departure="outliers",
            strength=30,
            rng=seed,
        )
        rng, counts = np.random.default_rng(seed), data.counts.copy()
        kept = 2 ** -rng.uniform(0.5, 2, (2, 10, 1))
        counts[::20, :20] = rng.binomial(counts[::20, :20], kept[0])
        counts[10::20, 20:] = rng.binomial(counts[10::20, 20:], kept[1])
        hits = (
            cf.differential_test(data.with_counts(counts), "~ condition", test="edger").features[
                "qvalue"
            ]
            < 0.05
        )
        shares.append(1 - hits[::10].sum() / max(hits.sum(), 1))
    assert with_outliers()[1].tools.loc["edger", "false_discovery_rate"] == pytest.approx(
        np.mean(shares), abs=0.12
    )


def test_lost_counts_are_misfit_but_harmless():
    data = cf.simulate(150, 50, mean=(50, 500), dispersion=0.1, departure="zeros", rng=2)
    report = cf.check(data, "~ condition", **QUICK)
    assert report.verdict == "misfit_harmless"
    assert report.directions["share"].idxmax() == "excess_zeros"
    assert report.zero_inflation.share_explained > 0.9


def test_a_tool_that_fails_without_misfit_is_reported_with_its_own_reason():
    sizes = np.repeat([1, 0.1], 30)
    data = cf.simulate(
        300, 60, mean=(0.5, 30), dispersion=3, effect_sd=0, size_factors=sizes, rng=0
    )
    report = cf.check(data, "~ condition", n_shuffles=12, **QUICK)
    assert report.verdict in ("no_misfit_found", "inconclusive")
    assert report.tools.loc["deseq2", "reason"].startswith("unequal depth")
    assert report.recommended == "robust"


def test_too_few_comparisons_to_settle_are_called_borderline():
    data = cf.simulate(150, 50, mean=(50, 500), dispersion=0.1, departure="zeros", rng=2)
    report = cf.check(data, "~ condition", n_shuffles=2, **QUICK)
    assert (report.verdict, report.numbers["borderline"]) == ("inconclusive", True)
    assert "borderline" in report.headline


def test_three_against_three_has_nine_splits_and_no_use_for_ranks():
    data = cf.simulate(300, 6, mean=(50, 2000), dispersion=0.02, rng=3)
    report = cf.check(data, "~ condition", **QUICK)
    assert "all 9 ways" in text(report)
    assert report.tools.loc["rank", "reason"] == "too few samples: it finds next to nothing"
    assert not report.numbers["rank_test_usable"]


def test_a_users_pipeline_is_judged_beside_the_others():
    def everything(counts, design, size_factors):
        return np.zeros(len(counts))

    data = cf.simulate(100, 12, mean=100, dispersion=0.05, rng=0)
    report = cf.check(data, "~ condition", tests=[everything], n_shuffles=3, **QUICK)
    assert list(report.tools.index) == [*JUDGED, "everything"]
    row = report.tools.loc["everything"]
    assert (row["false_discovery_rate"], row["power"], row["n_hits"]) == pytest.approx(
        (0.9, 1, 100)
    )
    assert not row["usable"]


@pytest.mark.parametrize(
    ("robust", "edger", "expected"),
    [
        ((True, 0.5), (True, 0.6), "robust"),
        ((True, 0.2), (True, 0.6), "edger"),
        ((True, 0.2), (False, 0.6), "robust"),
        ((False, 0.6), (True, 0.2), "edger"),
        ((False, 0.6), (False, 0.6), None),
    ],
)
def test_the_default_is_recommended_unless_it_fails_or_is_clearly_weaker(robust, edger, expected):
    tools = pd.DataFrame([robust, edger], ["robust", "edger"], ["usable", "power"])
    tools = tools.assign(borderline=False, power_low=tools["power"] - 0.05)
    assert recommend(tools.assign(false_discovery_rate=0.04)) == expected
    if robust[0]:
        assert recommend(tools.assign(false_discovery_rate=0.08)) == "robust"


def test_a_nuisance_at_the_end_of_the_design_asks_for_the_term():
    data = cf.simulate(50, 12, rng=0)
    sheet = data.metadata.assign(batch=["x", "y"] * 6)
    with pytest.raises(cf.InputError, match="term"):
        cf.check(data, "~ condition + batch", metadata=sheet, **QUICK)
    report = cf.check(
        data, "~ condition + batch", term="condition", metadata=sheet, n_shuffles=2, **QUICK
    )
    assert report.hits.term == "condition"


def test_technical_replicates_are_found_from_the_counts_and_count_as_one():
    libraries = cf.simulate(400, 6, mean=(300, 9000), dispersion=0.1, effect_sd=0, rng=0)
    rng = np.random.default_rng(0)
    lanes = rng.multinomial(libraries.counts, [0.2, 0.3, 0.5]).reshape(400, 18)
    data = cf.CountTable(lanes, metadata=pd.DataFrame({"condition": np.repeat(["A", "B"], 9)}))
    assert len(cf.differential_test(data, "~ condition", subject=False).hits) > 20
    report = cf.check(data, "~ condition", n_shuffles=3, **QUICK)
    assert list(report.samples["replicate_of"][:6].fillna("")) == ["", "0", "0", "", "3", "3"]
    for hits in (report.hits, cf.differential_test(data, "~ condition")):
        assert (len(hits.samples), len(hits.hits)) == (6, 0)


def test_swapped_labels_are_named_with_what_they_cost():
    data = cf.simulate(600, 6, mean=(50, 2000), dispersion=0.02, effect_sd=0.7, rng=0)
    sheet = data.metadata.assign(condition=list("ABAABB"))
    report = cf.check(data, "~ condition", metadata=sheet, n_shuffles=3, **QUICK)
    assert report.samples["looks_like"].dropna().to_dict() == {"sample2": "A", "sample4": "B"}
    right = len(cf.differential_test(data, "~ condition").hits)
    assert report.tools.loc["robust", "n_hits"] < 5 < 200 < right
    assert report.what_if.loc["with the labels that they look like", "n_hits"] == right
    assert "check the labels" in report.next_steps[0]


def test_a_batch_left_out_is_named_with_a_design_that_runs():
    sheet = pd.DataFrame(
        {"condition": np.repeat(["A", "B"], 20), "run day": [1, 2] * 20, "coin": list("hhtt") * 10}
    )
    data = cf.simulate(
        300,
        design="~ C(`run day`) + condition",
        metadata=sheet,
        mean=200,
        dispersion=0.02,
        effect_sd=1,
        rng=0,
    )
    report = cf.check(data, "~ condition", n_shuffles=2, **QUICK)
    assert list(report.causes.index) == ["run day"]
    assert "adding it takes the poorly fit share from" in text(report)
    again = cf.check(data, report.causes["design"].iloc[0], n_shuffles=2, **QUICK)
    assert (again.verdict, len(again.causes)) == ("no_misfit_found", 0)
    without = cf.check(
        data.to_frame(), "~ condition", metadata=sheet[["condition"]], n_shuffles=2, **QUICK
    )
    assert "matches no column" in text(without)


BASE = cf.simulate(40, 20, mean=(2, 200), rng=5)
SAMPLES = BASE.metadata.assign(age=np.arange(20.0), pair=list("abcdefghij") * 2)
EDGES = {
    "no design": (BASE.counts, "~ 1"),
    "continuous": (BASE.counts, "~ age"),
    "covariate": (BASE.counts, "~ age + condition"),
    "paired": (BASE.counts, "~ pair + condition"),
    "matrix": (BASE.counts, np.eye(2)[np.arange(20) // 10]),
    "sparse": (sparse.csr_array(BASE.counts), "~ condition"),
    "empty samples": (BASE.counts * (np.arange(20) % 7 > 0), "~ condition"),
    "empty group": (BASE.counts * (np.arange(20) < 10), "~ condition"),
    "too few reads": (np.eye(20, dtype=int), "~ condition"),
    "one sample each": (np.eye(20, dtype=int) * 100, "~ condition"),
}


@pytest.mark.parametrize("edge", EDGES)
def test_awkward_tables_get_a_verdict_and_no_alarm(edge):
    counts, design = EDGES[edge]
    quick = {"n_resamples": 5, "n_shuffles": 4, "calibrate": False, "dispersion_models": True}
    report = cf.check(counts, design, metadata=SAMPLES, samples_in="columns", **QUICK | quick)
    assert report.verdict in ("no_misfit_found", "inconclusive")
    assert "nan" not in (text(report) + " ".join(report.rule["measured"])).lower()
    assert report.set_aside["n_features"].sum() == counts.shape[0]


def test_counts_without_noise_are_named_as_such():
    report = cf.check(np.full((30, 20), 7), n_shuffles=2, **QUICK)
    assert report.directions.loc["underdispersed", "share"] == 1
    assert "as if normalised" in text(report)


def test_crohn_is_harmful_and_the_rank_test_holds_its_level(shared):
    folder = shared / "data/vandeputte_crohn"
    data = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    report = cf.check(data, "~ status", **QUICK | {"n_resamples": 39})
    assert report.verdict == "misfit_harmful"
    mock = cf.mock_comparison(data, "~ status", tests="rank", n_shuffles=20, n_resamples=9, rng=0)
    assert mock.excess.loc["Prentice rank", "real"] < 0.015
    assert report.numbers["rank_test_usable"]
    assert report.recommended == "robust"


def test_a_small_table_is_told_which_dispersion_models_are_adequate():
    table = cf.simulate(600, 6, mean=(5, 5000), dispersion=lambda mean: 0.02 + 3 / mean, rng=0)
    report = cf.check(table, "~ condition", n_shuffles=2, rng=0)
    adequate = report.answers["Does the negative binomial fit?"].partition("are adequate:")[2]
    assert "genewise" in adequate
    assert "common" not in adequate.replace("tagwise-common", "")


def test_the_tools_are_tried_on_some_of_very_many_samples_and_all_of_a_rare_group(monkeypatch):
    monkeypatch.setattr("countfit._check.plan.MOST_UNITS", 60)
    sheet = pd.DataFrame({"condition": ["A"] * 190 + ["B"] * 10}).add_prefix("s", axis=0)
    table = cf.simulate(100, metadata=sheet, rng=0)
    report = cf.check(table, "~ condition", n_shuffles=2, dispersion_models=False, rng=0)
    assert sorted(report.mock.shuffles.iloc[:, 0].value_counts()) == [10, 50]
    assert len(report.hits.samples) == 200
