import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from specimens import awkward_table, result_of

import countfit as cf
from countfit.plot import shapes


def drawn(plot, result, **options):
    """The Axes, and all its text as an SVG file shows it."""
    ax = Figure().add_subplot()
    assert plot(result, ax, **options) is ax
    with pyplot.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return ax, svg.getvalue()


@pytest.mark.parametrize("name", sorted(set(cf.plot.__all__) - {"residuals"}))
def test_every_plot_draws_a_check_and_refuses_other_things(name):
    ax, _ = drawn(getattr(cf.plot, name), result_of("check"))
    assert ax.has_data()
    with pytest.raises(cf.InputError, match="This plot needs"):
        getattr(cf.plot, name)({"a": 1} if name in ("fractions", "dispersions") else 1)


def test_qq_and_histogram_show_the_pvalues():
    result = result_of("smooth")
    pvalues = np.sort(result.features["pvalue"].dropna())
    x, y = drawn(cf.plot.qq, result)[0].lines[-1].get_data()
    np.testing.assert_allclose([x, y], [np.arange(1, len(y) + 1) / (len(y) + 1), pvalues])
    logs = drawn(cf.plot.qq, result, log=True)[0].lines[-1].get_ydata()
    np.testing.assert_allclose(logs, -np.log10(pvalues))
    heights = [bar.get_height() for bar in drawn(cf.plot.histogram, result)[0].patches]
    assert (heights[0], sum(heights)) == (np.sum(pvalues < 0.05), len(pvalues))


def test_the_probability_plot_has_both_pvalues():
    for result, options in (
        (result_of("regression"), {}),
        (result_of("dispersion"), {"feature": "feature30"}),
    ):
        envelope = result.envelope(**options) if options else result.envelope
        ax, _ = drawn(cf.plot.probability, result, **options)
        assert f"{envelope.pvalue:.2g}, Pearson {envelope.pvalue_pearson:.2g}" in ax.get_title()
        shown = np.concatenate([line.get_ydata() for line in ax.lines[1:]])
        np.testing.assert_allclose(np.sort(shown), np.sort(envelope.points["residual"]))


def test_models_stand_side_by_side():
    comparison = result_of("models")
    panels = cf.plot.qq_models(comparison.to_frame())
    assert [ax.get_title().split()[0] for ax in panels] == list(comparison.tests)
    pyplot.close(panels[0].figure)


def test_rootogram_frequencies_match_scipy():
    y, mu = np.array([0, 0, 1, 3, 3, 7]), np.array([0, 1, 2, 2, 4, 4.0])
    found = shapes.frequencies(y, mu, 0.5)
    assert list(found["observed"]) == [2, 1, 0, 2, 0, 0, 0, 1, 0]
    expected = stats.nbinom.pmf(np.arange(8)[:, None], 2, 2 / (2 + mu)).sum(axis=1)
    np.testing.assert_allclose(found["expected"], [*expected, 6 - expected.sum()])
    np.testing.assert_allclose(shapes.frequencies(10**9 * y, 1e9 * mu, 0).sum(), 6)


def test_the_simulated_envelope_covers_nb_data():
    generator, mu = np.random.default_rng(0), np.geomspace(20, 200, 30)
    inside = []
    for y in generator.negative_binomial(4, 4 / (4 + mu), (100, 30)):
        points = shapes.simulated_envelope(y, mu, 0.25, "").points
        inside.append(points["residual"].between(points["lower"], points["upper"]).mean())
    assert 0.92 < np.mean(inside) < 0.98


@pytest.mark.parametrize("plot", [cf.plot.probability, cf.plot.rootogram])
@pytest.mark.parametrize("name", ["$a_$", "<b>x</b>", "=1+1"])
def test_feature_ids_stay_text(plot, name):
    for result, data in ((result_of("check"), None), (result_of("fit"), awkward_table())):
        _, svg = drawn(plot, result, feature=name, data=data)
        assert f">{name.replace('<', '&lt;').replace('>', '&gt;')}</text>" in svg


def test_other_names_stay_text(tmp_path):
    report = result_of("check")
    assert "$s_$&lt;i&gt;" in drawn(cf.plot.samples, report)[1]
    legend = drawn(cf.plot.probability, report)[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["$a_$", "_<u>b"]
    result_of("smooth").save(tmp_path / "$b_$")
    for plot in (cf.plot.fractions, cf.plot.dispersions):
        assert ">$b_$<" in drawn(plot, [tmp_path / "$b_$"])[1]


def test_fraction_bars_are_the_results_figures():
    report = result_of("check")
    widths = [bar.get_width() for bar in drawn(cf.plot.fractions, {"a": report})[0].patches]
    expected = [report.smooth.fraction_misfit, report.zero_inflation.fraction_of_testable]
    assert widths == pytest.approx(expected)


def test_matplotlib_is_imported_late_and_left_alone(tmp_path):
    result_of("check").save(tmp_path)
    script = """
import sys, warnings, countfit as cf
report = cf.load(sys.argv[1])
assert not {"matplotlib", "jinja2", "click", "scipy"} & set(sys.modules)
import matplotlib, scipy.special
matplotlib.use("pdf")
matplotlib.rcParams.update({"font.size": 30, "axes.facecolor": "black"})
before = dict(matplotlib.rcParams), list(warnings.filters)
assert report.to_html() == open(sys.argv[1] + "/report.html", encoding="utf-8").read()
assert "matplotlib.pyplot" not in sys.modules
cf.plot.qq(report)
assert before == (dict(matplotlib.rcParams), warnings.filters)
"""
    subprocess.run([sys.executable, "-c", script, str(tmp_path)], check=True)
