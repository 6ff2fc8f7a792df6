import dataclasses
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from specimens import AWKWARD_IDS, FEW, KINDS, result_of

import countfit as cf


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not os.path.exists(path):
            pytest.skip("Chromium is absent: run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a result's page offline, and fails on any console message, request or broken image."""
    context, trouble = browser.new_context(offline=True), []

    def open_page(result):
        path = tmp_path / "report.html"
        result.to_html(path)
        page = context.new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        own = ("data:", path.as_uri())
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_page
    context.close()
    assert not trouble


def test_the_report_works_in_a_browser(visit):
    report = result_of("check")
    page = visit(report)
    text = page.inner_text("main")
    order = [report.headline, "What to do", "The tools", "The evidence", "fit worst", "Hawinkel S"]
    assert [text.index(words) for words in order] == sorted(text.index(words) for words in order)
    assert page.locator("article img").count() >= 9

    def column(number):
        return page.locator(
            f"#features tbody tr:visible td:nth-child({number})"
        ).all_text_contents()

    assert set(AWKWARD_IDS) <= set(column(1))
    page.click("#features th:has-text('Mean')")
    means = list(report.features.loc[column(1), "mean"])
    assert means == sorted(means)
    page.click("#features th:has-text('Mean')")
    assert list(report.features.loc[column(1), "mean"]) == means[::-1]
    for name in ("<b>x</b>", "$a_$", "=1+1"):
        page.fill("#search", name.upper())
        assert column(1) == [name]
        page.click("#features tbody tr:visible button")
        assert page.inner_text("figure:visible h3") == name
        assert page.locator("figure:visible circle").count() == 24
    page.fill("#search", "")
    assert len(column(1)) == len(means)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    "counts",
    [np.eye(5, 6, dtype=int), np.array([[50, 60], [7, 9]]), np.array([[0] * 29 + [900]] * 3)],
    ids=["too few reads", "two samples", "too dispersed"],
)
def test_a_check_with_parts_missing_has_a_report(counts, visit, tmp_path):
    options = {**FEW, "calibrate": False, "size_factors": np.ones(counts.shape[1])}
    report = cf.check(counts, n_shuffles=3, **options)
    text = visit(cf.load(report.save(tmp_path / "out"))).inner_text("main")
    assert report.headline in text
    assert "nan" not in text.replace("%", " ").split()


@pytest.mark.parametrize(
    "verdict", ["no_misfit_found", "misfit_harmless", "misfit_harmful", "inconclusive"]
)
def test_every_verdict_is_shown(verdict):
    assert verdict in dataclasses.replace(result_of("check"), verdict=verdict)._repr_html_()


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind not in ("check", "fit", "differential")]
)
def test_other_results_have_a_page(kind, visit):
    page = visit(result_of(kind))
    assert page.text_content("pre") == result_of(kind).summary()
    assert page.locator("img").count()


def test_the_page_of_hits_says_what_was_compared_and_lists_them(visit):
    found = cf.differential_test(cf.simulate(200, 12, mean=(20, 2000), rng=0), "~ condition")
    page = visit(found)
    text = page.inner_text("main")
    assert text.index(found.comparison) < text.index(found.finding())
    assert found.hits.index[0] in text
    assert page.locator("img").count() >= 2
    assert result_of("differential").comparison in visit(result_of("differential")).inner_text(
        "main"
    )


def test_the_report_stays_small_at_60000_features():
    report = result_of("check")

    def grown(frame):
        more = frame.sample(60_000 - len(frame), replace=True, random_state=0)
        return pd.concat([frame, more.set_axis([f"ENSG{i:011}" for i in range(len(more))])])

    scatter = report.dispersion.mean_dispersion
    points = grown(scatter.points)
    points *= np.random.default_rng(0).lognormal(size=points.shape)
    scatter = dataclasses.replace(scatter, points=points)
    large = dataclasses.replace(
        report,
        features=grown(report.features).assign(qvalue=0.01, taxonomy="k__Bacteria; " * 30),
        dispersion=dataclasses.replace(report.dispersion, mean_dispersion=scatter),
    )
    assert len(large.to_html().encode()) < 2_000_000


def test_to_html_replaces_only_a_page(tmp_path):
    (tmp_path / "counts.tsv").write_text("mine")
    with pytest.raises(cf.InputError, match=r"not an \.html file"):
        result_of("fit").to_html(tmp_path / "counts.tsv")
    assert (tmp_path / "counts.tsv").read_text() == "mine"
