from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import countfit as cf

ORACLES = Path(__file__).parents[1] / "oracles/regression"
DATA = pd.read_csv(ORACLES / "data.tsv", sep="\t")
FITS = pd.read_csv(ORACLES / "fits.tsv", sep="\t")
FRAME = DATA[DATA["case"] == 2].reset_index(drop=True)
MODELS = ["poisson", "nb2", "nbp"]


def run(*arguments, **options):
    return cf.regression_test(*arguments, **{"n_resamples": 19, "rng": 0, "threads": 1, **options})


@pytest.mark.parametrize("row", FITS.index)
def test_fits_match_r(row):
    r = FITS.loc[row]
    frame = DATA[DATA["case"] == r["case"]]
    options = {"model": r["model"], "method": r["method"], "size_factors": "exposure"}
    result = run("y ~ x + group", metadata=frame, **options)
    # R repeats the adjusted NBP fit until its means settle, and we stop after three rounds.
    tolerance = 5e-3 if (r["model"], r["method"]) == ("nbp", "apl") else 1e-4
    names = ["Intercept", "x", "group[T.b]", "group[T.c]"]
    coef, se = (r.filter(like=part).to_numpy(float) for part in ("coef.", "se."))
    assert result.coef[names].to_numpy() == pytest.approx(coef, abs=tolerance)
    assert result.loglik == pytest.approx(
        r["loglik"], abs=tolerance if r["method"] == "apl" else 1e-6
    )
    phi = np.exp(r["alpha0"]) * (result.observations["mu"] / frame["exposure"]) ** r["alpha1"]
    assert result.observations["phi"].to_numpy() == pytest.approx(phi, rel=10 * tolerance)
    if r["model"] == "nbp":
        assert result.alpha == pytest.approx((r["alpha0"], r["alpha1"]), abs=10 * tolerance)
    if np.isfinite(se).all():
        assert result.se[names].to_numpy() == pytest.approx(se, rel=1e-4)


def test_earthquakes(shared):
    path = shared / "data/earthquake.tsv"
    poisson, nb2, nbp = (
        run("Frequency ~ Magnitude", metadata=path, model=model, n_resamples=count)
        for model, count in zip(MODELS, (999, 19_999, 19_999), strict=True)
    )
    assert poisson.pvalue == poisson.pvalue_pearson == 0.001
    assert list(nb2.coef) == pytest.approx([21.801531, -2.437697], abs=1e-5)
    assert (nb2.phi, nb2.loglik) == pytest.approx((0.0175258, -236.983071), abs=1e-6)
    assert (nb2.pvalue, nb2.pvalue_pearson) == pytest.approx((0.549, 0.727), abs=0.025)
    assert [*nbp.coef, *nbp.alpha] == pytest.approx([21.9581, -2.46687, -9.0421, 0.54734], abs=5e-4)
    assert nbp.loglik == pytest.approx(-233.740828, abs=1e-6)
    # NBGOF, whose fit is not the joint maximum, gives 0.232 and 0.088. These are the values of
    # the separate SciPy program in studies/regression_earthquakes.py.
    assert (nbp.pvalue, nbp.pvalue_pearson) == pytest.approx((0.15, 0.061), abs=0.02)


@pytest.mark.parametrize("n", [5, 30])
@pytest.mark.parametrize("model", MODELS)
def test_type_one_error(model, n):
    x = np.linspace(4, 8, n)
    mu, generator = np.exp(15 - 1.5 * x), np.random.default_rng(n)
    phi = {"poisson": 1e-12, "nb2": 0.1, "nbp": 2 / np.sqrt(mu)}[model]
    responses = generator.negative_binomial(1 / phi, 1 / (1 + phi * mu), (120, n))
    design = np.column_stack([np.ones(n), x])
    results = [run(y, design, model=model, rng=generator) for y in responses]
    rejected = np.sum([[r.pvalue <= 0.1, r.pvalue_pearson <= 0.1] for r in results], axis=0)
    assert rejected.max() <= stats.binom.isf(0.001, 120, 0.1)
    if n > 5:
        assert rejected.min() >= stats.binom.ppf(0.001, 120, 0.1)
    # NBP on five counts fails in 2 of 10,000 fits. Each test makes 19, and 199 for its envelope.
    assert np.mean([result.failed_fits for result in results]) / (19 + 199) < 5e-4


def test_finds_the_wrong_variance_and_outliers():
    generator, x = np.random.default_rng(0), np.linspace(4, 8, 200)
    y = generator.negative_binomial(20, 20 / (20 + np.exp(15 - 1.5 * x)))
    options = {"metadata": {"x": x}, "n_resamples": 199}
    assert run(y, "~ x", **options).pvalue > 0.05
    assert run(y, "~ x", model="poisson", **options).pvalue_pearson == 0.005
    y[::40] *= 4
    assert run(y, "~ x", **options).pvalue == 0.005


def test_every_spelling_gives_the_same_result(tmp_path):
    y, exposure = FRAME["y"], FRAME["exposure"]
    named = FRAME.set_axis([f"plot {i}" for i in FRAME.index])
    matrix = np.column_stack([np.ones(len(y)), FRAME["x"]])
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    expected = run(y.to_numpy(), "~ x", metadata=FRAME, size_factors=exposure.to_numpy())
    for result in [
        run(list(y), "x", metadata=FRAME, size_factors=list(exposure)),
        run(y.astype(float), "y ~ x", metadata=FRAME[::-1], size_factors=exposure[::-1]),
        run(y.astype("Int64"), "~ x", metadata=named, size_factors="exposure"),
        run(named["y"], "~ x", metadata=FRAME, size_factors=named["exposure"][::-1]),
        run(named[["y"]], "~ x", metadata=named[::-1], size_factors="exposure"),
        run("y", "~ x", metadata=FRAME.set_axis([7] * len(y)), size_factors=exposure.to_numpy()),
        run("y ~ x + offset(log(exposure))", FRAME),
        run("y ~ offset(log(exposure)) + x", metadata=tmp_path / "data.csv"),
        run(FRAME, "y ~ x", size_factors="exposure"),
        run(design="y ~ x", metadata=FRAME.to_dict("list"), size_factors="exposure"),
        run(y, matrix, size_factors=exposure, model="NB2"),
        run(named["y"], pd.DataFrame(matrix, named.index)[::-1], size_factors=exposure),
    ]:
        assert list(result.coef) == pytest.approx(list(expected.coef))
        assert (result.pvalue, result.loglik) == pytest.approx((expected.pvalue, expected.loglik))


def test_a_filtered_response_finds_its_rows():
    some = FRAME[FRAME["x"] > -0.5]
    result = run(some["y"], "~ x", metadata=FRAME)
    assert result.loglik == run("y ~ x", some).loglik
    assert result.observations.index.equals(some.index)


@pytest.mark.parametrize("model", MODELS)
def test_units_do_not_matter(model):
    expected = run("y ~ x", FRAME, size_factors="exposure", model=model)
    scaled = FRAME.assign(x=FRAME["x"] * 1e7 + 1e9, exposure=FRAME["exposure"] * 1e-9)
    result = run("y ~ x", scaled, size_factors="exposure", model=model)
    assert result.loglik == pytest.approx(expected.loglik, abs=1e-6)
    assert result.coef["x"] * 1e7 == pytest.approx(expected.coef["x"], rel=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_threads_and_executors_change_nothing(model):
    options = {"metadata": FRAME, "model": model, "n_resamples": 203}
    expected = run("y ~ x", **options)
    with ThreadPoolExecutor(2) as executor:
        results = [run("y ~ x", **options, executor=executor), run("y ~ x", **options, threads=2)]
    for result in results:
        assert (result.pvalue, result.pvalue_pearson) == (expected.pvalue, expected.pvalue_pearson)
        assert result.envelope.points.equals(expected.envelope.points)


def test_groups_are_ordered_apart_and_empty_ones_set_aside():
    frame = FRAME.assign(y=FRAME["y"].where(FRAME["group"] != "b", 0))
    result = run("y ~ group", frame, model="nbp")
    residuals = result.observations["residual"].groupby(frame["group"])
    for group, (_, own) in enumerate(residuals):
        points = result.envelope.points.query(f"group == {group}")
        assert points["residual"].to_numpy() == pytest.approx(np.sort(own))
    assert "sets apart 10 of the zeros" in result.summary()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("y", "design", "expected"),
    [
        ([0, 0, 0, 11, 25, 18], "~ g", [-np.inf, np.inf]),
        ([11, 25, 18, 0, 0, 0], "~ g", [np.log(18), -np.inf]),
        ([0, 0, 0, 11, 25, 18], "~ 0 + g", [-np.inf, np.log(18)]),
        ([0, 0, 0, 0, 0, 18], "~ x", [-np.inf, np.inf]),
        ([7, 7, 7, 0, 0, 0], "~ g * I(x - 4)", [np.log(7), -np.inf, 0, np.nan]),
        ([0, 0, 3, 11, 25, 18], "~ g", [0, np.log(18)]),
    ],
)
def test_infinite_coefficients_are_marked(y, design, expected, model, tmp_path):
    result = run(y, design, metadata={"g": list("aaabbb"), "x": range(6)}, model=model, method="ml")
    infinite = ~np.isfinite(expected)
    assert list(result.coef) == pytest.approx(expected, abs=1e-3, nan_ok=True)
    assert result.infinite == tuple(result.coef.index[infinite])
    assert list(np.isinf(result.se)) == list(infinite)
    assert ("infinite" in result.summary()) == infinite.any()
    written = pd.read_csv(result.save(tmp_path) / "coefficients.tsv", sep="\t")
    assert list(written["infinite"]) == list(infinite)


@pytest.mark.parametrize(
    ("model", "n", "method"), [("nbp", 21, "apl"), ("nbp", 22, "ml"), ("nb2", 5, "ml")]
)
def test_the_default_estimator_is_one_that_holds_its_level(model, n, method):
    result = run("y ~ x", FRAME[:n], model=model)
    assert result.settings["method"] == method
    assert result.loglik == run("y ~ x", FRAME[:n], model=model, method=method).loglik
    assert "too often" not in result.summary()


def test_nbp_at_its_limits(tmp_path):
    assert run(FRAME["y"], model="nbp").alpha == pytest.approx((np.log(run(FRAME["y"]).phi), 0))
    steady = run([10, 20, 40, 80, 160], "~ x", metadata={"x": range(5)}, model="nbp")
    assert steady.alpha == (-np.inf, 0)
    assert not steady.phi.any()
    steady.save(tmp_path / "out")
    assert cf.load(tmp_path / "out").summary() == steady.summary()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.integers(0, 3) | st.integers(0, 500) | st.integers(0, 10**9), min_size=5, max_size=8
    ).filter(any),
    st.sampled_from(["ml", "apl"]),
)
def test_any_few_counts_give_nested_likelihoods(y, method):
    design = np.column_stack([np.ones(len(y)), np.arange(len(y))])
    results = [run(y, design, model=model, method=method) for model in MODELS]
    for result in results:
        assert 0 < result.pvalue <= 1
        assert np.isfinite(result.envelope.points).all(axis=None)
        assert np.isfinite(result.coef.drop(list(result.infinite))).all()
    if method == "ml":
        assert np.diff([result.loglik for result in results]).min() > -1e-5


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2.5, 3],), {}, r"not a whole number \('2.5'\) in the rows '1'"),
        (([1, -2, 3],), {}, "negative"),
        (([1, None, 3],), {}, "missing in the rows '1'"),
        ((["1", "many", "3"],), {}, r"not a finite number \('many'\)"),
        (([1, 2, 1e16],), {}, "past the limit"),
        (([0, 0, 0],), {}, "Every count is 0"),
        (([],), {}, "several counts"),
        ((np.ones((3, 4)),), {}, "shape"),
        (([[1, 2], [3]],), {}, "one number for each"),
        (("y ~ x",), {}, "needs a table"),
        (("Y ~ x", FRAME), {}, "'Y' may be 'y'"),
        (("~ x", FRAME), {}, "no response"),
        (("y ~ z", FRAME), {}, "'z', which is not a column"),
        (("y ~ x", "~ group"), {"metadata": FRAME}, "two designs"),
        ((FRAME["y"] + 1, "y ~ x"), {"metadata": FRAME}, "other counts"),
        (([1, 2, 3], "~ x"), {"metadata": FRAME}, "3 counts, but 30 rows"),
        (([1, 2], "~ x"), {"metadata": {"x": [1, 2]}}, "for 2 observations"),
        (([1, 2, 3], "~ x"), {"metadata": {"x": [1, None, 2]}}, "missing for the observations '1'"),
        (("y ~ x", FRAME), {"size_factors": "x"}, "not its logarithm"),
        (("y ~ x", FRAME), {"size_factors": [1, 2]}, "30 counts, but 2 rows"),
        (("y ~ x + offset(exposure)", FRAME), {}, "size_factors"),
        (("y ~ x - offset(log(exposure))", FRAME), {}, "size_factors"),
        (("y ~ x", FRAME), {"model": "nb1"}, "Unknown model"),
        (("y ~ x", FRAME), {"method": "reml"}, "Unknown method"),
        (("y ~ x", FRAME), {"n_resamples": 0}, "n_resamples"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(cf.InputError, match=message):
        run(*arguments, **options)
