"""The report's evidence: for each question, a plot, what it shows, and how to read it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from countfit import plot
from countfit._base import ids
from countfit._check.findings import CheckReport
from countfit._check.verdict import NB_TESTS
from countfit._fit_tests.zeros import ZeroInflationTest
from countfit.plot.evidence import profile_bins

from .drawing import image


class Part(NamedTuple):
    question: str
    image: str
    finding: str
    reading: str


def parts(report: CheckReport) -> list[Part]:
    """Those parts for which the check has evidence."""
    makers = (_fit, _harm, _samples, _power, _profiles, _directions, _zeros, _dispersion)
    return [part for make in makers for part in make(report)]


def _fit(report: CheckReport) -> Iterator[Part]:
    if (test := report.smooth).n_tested:
        low, high = test.fraction_misfit_interval
        yield Part(
            "Does the negative binomial fit?",
            image(plot.histogram, report),
            f"An estimated {test.fraction_misfit:.0%} of the {test.n_tested:,} tested features fit "
            f"poorly (95% interval {low:.0%} to {high:.0%}).",
            "Where the model holds the bars are level, and features that do not follow it pile "
            "up on the left.",
        )


def _harm(report: CheckReport) -> Iterator[Part]:
    if report.mock is not None:
        low, high = (report.mock.excess.loc[NB_TESTS].agg(end) for end in ("min", "max"))
        yield Part(
            "Does it cause false positives?",
            image(plot.mock, report),
            f"Between random groups, negative binomial (NB) tests called {low['real']:.1%} to "
            f"{high['real']:.1%} of features different (simulated NB data: {low['control']:.1%} to "
            f"{high['control']:.1%}), and up to {high['real_discovery']:.0%} of comparisons had a "
            "hit after correcting for multiple tests "
            f"(simulated: {high['control_discovery']:.0%}).",
            "Every such call is false, but only the excess over the grey bar is owed to misfit.",
        )


def _samples(report: CheckReport) -> Iterator[Part]:
    samples = report.samples.dropna(subset="extreme_share")
    flagged = samples[samples["flagged"]].sort_values("extreme_share", ascending=False).index
    if len(samples):
        yield Part(
            "Are some samples to blame?",
            image(plot.samples, samples),
            f"{len(flagged):,} of {len(samples):,} samples stand{'s' * (len(flagged) == 1)} out: "
            f"{ids.listing(flagged, 5)}."
            if len(flagged)
            else f"None of the {len(samples):,} samples stands out from the rest.",
            "A count is extreme if it is in the outer 1% of its fitted distribution, and a sample "
            "with many such counts may be swapped, contaminated or of poor quality.",
        )


def _power(report: CheckReport) -> Iterator[Part]:
    if report.power is not None:
        enough = "enough" if report.numbers["enough_power"] else "too little"
        yield Part(
            "Would misfit have been caught?",
            image(plot.power, report),
            f"With these samples at this depth, the test has {enough} power for a clean result "
            "to mean something.",
            "Each departure was planted in simulated features like yours: in one, and in a fifth "
            "of the table.",
        )


def _profiles(report: CheckReport) -> Iterator[Part]:
    for against, question, ends, reading in (
        (
            "abundance",
            "Do rare or abundant features fit worse?",
            ("rarest", "most abundant"),
            "Misfit is harder to see in low counts, so a rise to the right can be power alone.",
        ),
        (
            "zeros",
            "Do features with many zeros fit worse?",
            ("ones with the fewest zeros", "ones with the most"),
            "Zeros are no fault in themselves, as the model expects many where counts are low or "
            "very variable.",
        ),
    ):
        shares = profile_bins(report, against)["share_rejected"]
        if len(shares) > 1:
            finding = (
                f"The test rejects {shares.iloc[0]:.0%} of the {ends[0]} and {shares.iloc[-1]:.0%} "
                f"of the {ends[1]}, where chance alone gives 5%."
            )
            yield Part(question, image(plot.profile, report, against=against), finding, reading)


def _directions(report: CheckReport) -> Iterator[Part]:
    if total := report.directions["n_features"].sum():
        most = report.directions.loc[report.directions["n_features"].idxmax()]
        yield Part(
            "In what way do features miss?",
            image(plot.directions, report),
            f"Among the features that can be singled out ({total:,} at q < 0.1), the commonest "
            f"fault is {most['description']}.",
            "A few very high counts are what most often misleads a negative binomial test.",
        )


def _zeros(report: CheckReport) -> Iterator[Part]:
    test = report.zero_inflation
    if isinstance(test, ZeroInflationTest) and test.n_tested:
        finding = f"An estimated {test.fraction_of_testable:.0%} of the features have extra zeros"
        if test.share_explained is not None:
            finding += f", which could explain {test.share_explained:.0%} of the poorly fit ones"
        yield Part(
            "Is it zero inflation?",
            image(plot.fractions, {"": report}),
            f"{finding}.",
            "If extra zeros were the cause of the misfit, the two bars would be about as long.",
        )


def _dispersion(report: CheckReport) -> Iterator[Part]:
    if (models := report.dispersion) is None:
        return
    adequate = list(models.table.index[models.table["adequate"]])
    yield Part(
        "Which dispersion model is adequate?",
        image(plot.qq_models, models),
        f"Not rejected: {', '.join(adequate)}." if adequate else "Every model is rejected.",
        "An adequate model follows the diagonal (edgeR's is tagwise-trend, DESeq2's deseq2).",
    )
    scatter = models.mean_dispersion
    low, high = scatter.scatter_sd_interval
    yield Part(
        "How does dispersion vary with the mean?",
        image(plot.mean_dispersion, scatter),
        "The scatter about the trend could not be estimated."
        if math.isnan(scatter.scatter_sd)
        else f"The log dispersions scatter about the trend with a standard deviation of "
        f"{scatter.scatter_sd:.2f} (95% interval {low:.2f} to {high:.2f}).",
        "Each dot is one feature's own estimate, and true scatter calls for a model that gives "
        "each feature its own dispersion.",
    )
