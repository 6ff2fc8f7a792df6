"""The report's evidence: for each question, a plot, what it shows, and how to read it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from countfit import plot
from countfit._base import ids
from countfit._check.findings import CheckReport
from countfit.plot.evidence import profile_bins

from .drawing import image

# A panel of fewer features would be all but empty.
_FEWEST_TO_PLOT = 10


class Part(NamedTuple):
    question: str
    image: str
    finding: str
    reading: str


def sections(report: CheckReport, *headings: str) -> dict[str, list[Part]]:
    """Under each of the `headings`, those parts for which the check has evidence."""
    makers = {
        "tools": (_tools,),
        "hits": (_hits,),
        "samples": (_components, _depth, _samples),
        "fit": (_fit, _power, _profiles, _directions, _zeros, _dispersion),
    }
    return {name: [part for make in makers[name] for part in make(report)] for name in headings}


def _tools(report: CheckReport) -> Iterator[Part]:
    if report.tools is not None:
        yield Part(
            "False hits against effects found",
            image(plot.tools, report),
            "The best test is low, and to the right.",
            "The samples were split at random into groups like yours, and known effects were "
            "planted.",
        )


def _hits(report: CheckReport) -> Iterator[Part]:
    if (test := report.hits) is not None and len(test.hits):
        if test.features["lower"].notna().any():
            yield Part("All features", image(plot.volcano, test), test.finding(), "")
        yield Part("The strongest hit", image(plot.counts, test), "", "Each dot is a sample.")


def _components(report: CheckReport) -> Iterator[Part]:
    if "PC1" in report.samples and len(report.features) > 2:
        yield Part(
            "Which samples are alike?",
            image(plot.pca, report),
            "",
            "Samples of one group should lie together, and clusters across groups are a batch.",
        )


def _depth(report: CheckReport) -> Iterator[Part]:
    if "group" in report.samples:
        medians = report.samples.groupby("group")["library_size"].median()
        ratio = medians.max() / max(medians.min(), 1)
        yield Part(
            "How deeply was each sample sequenced?",
            image(plot.depth, report),
            f"The groups' medians differ {ratio:.1f}-fold." * (len(medians) > 1),
            "Shallow samples have more zeros, which some tests take for a difference.",
        )


def _fit(report: CheckReport) -> Iterator[Part]:
    if (test := report.smooth).n_tested >= _FEWEST_TO_PLOT:
        known = report.numbers["misfit"] or report.numbers["enough_power"]
        yield Part(
            "Does the negative binomial fit?",
            image(plot.histogram, report),
            f"Poorly fit, of {test.n_tested:,} tested features: {test.fraction_in_words(0)}."
            if known
            else "With so little power, level bars show nothing.",
            "Where the model holds the bars are level, and features that do not follow it pile "
            "up on the left.",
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
    if report.power is not None and not report.numbers["misfit"]:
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
        if len(shares) > 2 and report.smooth.poorly_fit.sum() >= _FEWEST_TO_PLOT:
            finding = (
                f"The test rejects {shares.iloc[0]:.0%} of the {ends[0]} and {shares.iloc[-1]:.0%} "
                f"of the {ends[1]}, where chance alone gives 5%."
            )
            yield Part(question, image(plot.profile, report, against=against), finding, reading)


def _directions(report: CheckReport) -> Iterator[Part]:
    if (total := report.directions["n_features"].sum()) >= _FEWEST_TO_PLOT:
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
    if (
        test is not None
        and test.fraction_of_testable >= 0.01
        and report.smooth.fraction_misfit >= 0.01
    ):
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
