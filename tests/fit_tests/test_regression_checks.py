import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import countfit as cf
from countfit._fit_tests.regression.checks import joint_pvalues
from countfit.plot import residuals

FORMULA = "y ~ x + g"


def survey(seed=0, n=200, mean=6, phi=0.3, curve=0, zeros=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": np.resize(["a", "b"], n)})
    frame["hours"] = rng.uniform(0.5, 2, n)
    mu = mean * np.exp(0.5 * frame["x"] + curve * frame["x"] ** 2 + 0.4 * (frame["g"] == "b"))
    size = 1 / np.maximum(np.resize(phi, n), 1e-9)
    return frame.assign(
        y=rng.negative_binomial(size, size / (size + mu)) * (rng.random(n) >= zeros)
    )


def run(*arguments, **options):
    return cf.regression_test(*arguments, **{"n_resamples": 199, "rng": 0, "threads": 1, **options})


def test_the_checks_of_a_right_model():
    frame = survey()
    result = run(FORMULA, frame)
    assert list(result.checks.index) == [
        *("vertical distance", "Pearson", "zeros", "trend: x", "spread: g"),
        *("trend: fitted mean", "spread: fitted mean"),
    ]
    assert result.checks["passed"].all()
    assert (result.checks["pvalue_adjusted"] >= result.checks["pvalue"]).all()
    assert list(result.checks["pvalue"][:2]) == [result.pvalue, result.pvalue_pearson]
    assert (result.verdict, result.cause) == ("no_misfit_found", None)
    assert result.power.min() > 0.9
    assert "maximum likelihood, with variance μ + φμ²" in result.summary()

    count, mu, phi = result.observations[["count", "mu", "phi"]].to_numpy().T
    fitted = stats.nbinom(1 / phi, 1 / (1 + phi * mu))
    places = stats.norm.cdf(result.observations["quantile_residual"])
    assert (fitted.cdf(count - 1) <= places).all()
    assert (places <= fitted.cdf(count)).all()
    finding = f"{np.sum(count == 0)} zeros, where the fit expects {fitted.pmf(0).sum():.1f}"
    assert result.checks.loc["zeros", "finding"] == finding


def test_right_models_are_faulted_at_the_level():
    causes = [run(FORMULA, survey(seed, 60), n_resamples=39, rng=seed).cause for seed in range(60)]
    assert sum(cause is not None for cause in causes) <= stats.binom.isf(0.005, 60, 0.05)


@pytest.mark.parametrize("n_columns", [3, 60])
def test_joint_pvalues_are_exact_for_any_number_of_checks(n_columns):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(100, 1)) + rng.normal(size=(100, n_columns))) ** 2
    shares = list(rng.uniform(0.1, 1, n_columns))
    best = [joint_pvalues(np.roll(rows, -i, axis=0), shares)[1].min() for i in range(100)]
    assert sum(pvalue <= 0.05 for pvalue in best) == 5
    assert joint_pvalues(rows, shares)[0] == pytest.approx((rows >= rows[0]).mean(axis=0))


def with_outliers(frame):
    return frame.assign(y=frame["y"] * np.where(frame.index % 25, 1, 12))


@pytest.mark.parametrize(
    ("frame", "model", "cause", "words"),
    [
        (survey(curve=-0.3), "nb2", "nonlinear_trend", "I(x**2)"),
        (survey(curve=-0.3), "nbp", "nonlinear_trend", "I(x**2)"),
        (survey(curve=0.3, phi=0), "poisson", "nonlinear_trend", "I(x**2)"),
        (survey(zeros=0.3), "nb2", "excess_zeros", "zero-inflated"),
        (survey(zeros=0.3, phi=0), "poisson", "excess_zeros", "NB2 does not fit either"),
        (survey(), "poisson", "overdispersion", 'model="nb2"'),
        (survey(mean=1.5).query("y > 0"), "nb2", "too_few_zeros", "truncated"),
        (survey(phi=[0.02, 0.7], mean=30), "nb2", "unequal_spread", "changes with g"),
        (with_outliers(survey(mean=30, phi=0.1)), "nb2", "outliers", "largest residuals"),
        (survey().assign(y=np.resize([5, 6, 4, 5, 5], 200)), "nb2", "underdispersion", "binomial"),
    ],
)
def test_a_wrong_model_gets_its_cause(frame, model, cause, words):
    result = run(FORMULA, frame, model=model)
    assert (result.verdict, result.cause) == ("misfit", cause)
    assert words in result.headline
    assert not result.checks["passed"].all()


def test_the_advice_for_a_curve_mends_it():
    frame = survey(curve=-0.3)
    for term in ("x + I(x**2)", "bs(x, df=4)"):
        assert run(f"y ~ g + {term}", frame).verdict == "no_misfit_found"


def test_a_wrong_exposure_is_a_trend_in_the_fitted_mean():
    result = run(
        "y ~ 1", survey(phi=0.05, mean=30).assign(hours=np.arange(1, 201)), size_factors="hours"
    )
    assert not result.checks.loc["trend: fitted mean", "passed"]


def test_where_there_is_no_power_it_says_so():
    assert run(FORMULA, survey(n=10, mean=2)).verdict == "inconclusive"
    assert run(FORMULA, survey(), n_resamples=9).verdict == "inconclusive"
    rare = run(FORMULA, survey(n=400, mean=0.5, phi=0.5))
    assert rare.verdict == "no_misfit_found"
    assert "missed 30% extra zeros" in rare.headline


def test_units_threads_and_executors_do_not_change_the_checks():
    frame = survey(n=50)
    expected = run(FORMULA, frame)
    with ThreadPoolExecutor(2) as executor:
        spread_out = run(FORMULA, frame, executor=executor)
    for result in spread_out, run(FORMULA, frame, threads=2):
        assert result.checks.equals(expected.checks)
        assert result.power.equals(expected.power)
    scaled = run(FORMULA, frame.assign(x=1e9 + 1e5 * frame["x"]))
    assert scaled.checks["pvalue"].to_dict() == pytest.approx(
        expected.checks["pvalue"].to_dict(), abs=0.011
    )


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 2) | st.integers(0, 10**12), min_size=6, max_size=12).filter(any),
    st.sampled_from(["~ 1", "~ x", "~ g", "~ x * g", "~ 0 + x", "~ few", "~ flag"]),
    st.sampled_from(["poisson", "nb2", "nbp"]),
)
def test_any_counts_get_checks_words_and_a_plot(y, design, model):
    frame = survey(n=len(y)).assign(few=lambda f: f.index % 3, flag=lambda f: f.index > 2)
    result = run(y, design, metadata=frame, model=model, n_resamples=19)
    assert result.checks[["pvalue", "pvalue_adjusted"]].stack().between(0.05, 1).all()
    assert (result.verdict == "misfit") != result.checks["passed"].all()
    assert "nan" not in " ".join([result.headline, *result.checks["finding"]])
    assert residuals(result, Figure().add_subplot()).lines


FRAME = survey(n=80)
EXPOSED = {"exposure": FRAME["hours"]}


@pytest.mark.parametrize(
    ("make", "model"),
    [
        (lambda: smf.poisson(FORMULA, FRAME, **EXPOSED).fit(disp=0), "poisson"),
        (lambda: smf.glm(FORMULA, FRAME, family=sm.families.Poisson(), **EXPOSED).fit(), "poisson"),
        (
            lambda: smf.negativebinomial(FORMULA, FRAME, offset=np.log(FRAME["hours"])).fit(disp=0),
            "nb2",
        ),
        (lambda: sm.NegativeBinomialP.from_formula(FORMULA, FRAME, **EXPOSED).fit(disp=0), "nb2"),
    ],
)
def test_a_statsmodels_fit_is_the_same_regression(make, model):
    fitted = make()
    result, own = run(fitted), run(FORMULA, FRAME, model=model, size_factors="hours")
    assert result.settings["model"] == model
    assert result.loglik == pytest.approx(fitted.llf, abs=1e-5)
    assert result.coef.to_dict() == pytest.approx(fitted.params[:3].to_dict(), abs=1e-3)
    for check in ("zeros", "trend: x"):
        assert result.checks["pvalue"][check] == pytest.approx(
            own.checks["pvalue"][check], abs=0.011
        )


def test_statsmodels_arrays_dropped_rows_and_a_held_dispersion():
    plain = sm.Poisson(FRAME["y"].to_numpy(), sm.add_constant(FRAME["x"].to_numpy()))
    assert run(plain).loglik == pytest.approx(plain.fit(disp=0).llf)
    gaps = FRAME.assign(x=FRAME["x"].where(FRAME.index % 7 > 0))
    held = smf.glm(FORMULA, gaps, family=sm.families.NegativeBinomial(alpha=1)).fit()
    result = run(held)
    assert result.observations.index.equals(gaps.dropna().index)
    assert result.phi == pytest.approx(run(FORMULA, gaps.dropna()).phi)
    assert "held the dispersion at 1" in result.summary()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: smf.ols(FORMULA, FRAME).fit(), "OLS cannot be tested"),
        (lambda: sm.ZeroInflatedPoisson(FRAME["y"], FRAME[["x"]]), "ZeroInflatedPoisson cannot"),
        (
            lambda: smf.glm(FORMULA, FRAME, family=sm.families.Poisson(sm.families.links.Sqrt())),
            "link",
        ),
        (lambda: smf.glm(FORMULA, FRAME, family=sm.families.Poisson()).fit(scale="X2"), "quasi"),
        (
            lambda: smf.glm(
                FORMULA, FRAME, family=sm.families.Poisson(), var_weights=FRAME["hours"]
            ),
            "weights",
        ),
        (lambda: smf.negativebinomial(FORMULA, FRAME, loglike_method="nb1"), 'model="nbp"'),
        (lambda: sm.NegativeBinomialP.from_formula(FORMULA, FRAME, p=1), 'model="nbp"'),
    ],
)
@pytest.mark.filterwarnings("ignore:The Sqrt link")
def test_other_statsmodels_models_are_refused(make, message):
    with pytest.raises(cf.InputError, match=message):
        run(make())


def test_the_checks_are_saved(tmp_path):
    result = run(FORMULA, survey(zeros=0.3))
    written = pd.read_csv(result.save(tmp_path) / "check_results.tsv", sep="\t", index_col="check")
    pd.testing.assert_frame_equal(written, result.checks)
    assert cf.load(tmp_path).summary() == result.summary()


def test_the_plot_shows_the_residuals_against_the_culprit():
    frame = survey(curve=-0.3, mean=300)
    result = run(FORMULA, frame)
    ax = residuals(result, Figure().add_subplot())
    assert ax.get_xlabel() == "x"
    expected = np.column_stack([frame["x"], result.observations["quantile_residual"]])
    assert ax.lines[0].get_xydata() == pytest.approx(expected[frame["y"] > 0])
    named = dataclasses.replace(result, predictors=frame[["g"]].replace("a", "$a_$"))
    ax = residuals(named, Figure().add_subplot(), against="g")
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$a_$", "b"]
    with pytest.raises(cf.InputError, match="'fitted mean'"):
        residuals(result, against="height")
    with pytest.raises(cf.InputError, match="Run the test again"):
        residuals(cf.load(Path(__file__).parents[1] / "saved/format1-regression"))
