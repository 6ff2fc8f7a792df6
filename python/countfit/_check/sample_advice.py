"""Are the samples what they are said to be? The answer in words, and what to do."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from countfit._base import ids
from countfit._design.replicates import COLUMN, MOST_LIBRARIES

from .causes import Causes
from .wording import counted, joined, quoted, sentences

_MOST_NAMED = 6


@dataclass(frozen=True)
class SampleAdvice:
    samples: pd.DataFrame
    what_if: pd.DataFrame | None
    n_hits: int
    causes: Causes
    fractions: tuple[float, float]
    """The poorly fit share without and with the first of the causes, or NaN."""
    subject: str | None
    """The column of independent units that was used."""
    subject_was_found: bool
    n_units: int

    def answer(self) -> str:
        doubts = sentences(self._swaps(), self._extremes(), self._what_if(), self._repeats())
        none = "No sample stands out, repeats another or looks like another group."
        if len(self.samples) > MOST_LIBRARIES:
            none = "No sample stands out. So many are not searched for swaps or repeats."
        return sentences(doubts or none, self._subjects(), self._design())

    def steps(self) -> list[str]:
        steps, samples = [], self.samples
        if samples.attrs["all_poisson"]:
            steps.append(
                "If the replicates are technical, no test of these samples says anything about "
                "biology: the hits describe these libraries alone."
            )
        if samples["looks_like"].notna().any():
            steps.append(
                "Before you use any hit, check the labels of the samples that look like "
                "another group against your records. An unrecorded batch can look the same, so "
                "change a label only on evidence from outside this table."
            )
        elif samples["flagged"].any():
            steps.append(
                "Look into the flagged samples: contamination or a failed library. Drop one only "
                "for a reason that you can state, and then run the check again."
            )
        if len(self.causes.columns) and (design := self.causes.columns["design"].iloc[0]):
            steps.append(
                f"Unless {self.causes.columns.index[0]!r} is itself a consequence of what you "
                f"compare, run the check again with the design `{quoted(design)}`."
            )
        return steps

    def _swaps(self) -> str:
        moved = self.samples.dropna(subset="looks_like")
        parts = [
            f"{name!r} (labelled {row.group}) looks like {row.looks_like}"
            for name, row in moved.iterrows()
        ]
        more = [f"{len(parts) - _MOST_NAMED:,} more look like another group"] * (
            len(parts) > _MOST_NAMED
        )
        if not parts:
            return ""
        return f"{joined([*parts[:_MOST_NAMED], *more])}: a swap, or a batch that fell on one side."

    def _extremes(self) -> str:
        samples = self.samples
        flagged = samples[samples["flagged"] & samples["looks_like"].isna()]
        if flagged.empty:
            return ""
        names = ids.listing(flagged.sort_values("extreme_share", ascending=False).index, 12)
        verb = "has" if len(flagged) == 1 else "have"
        text = (
            f"{counted(len(flagged), 'sample')} {verb} far more extreme counts than the rest: "
            f"{names}."
        )
        before, after = (samples.attrs[f"fraction_misfit{end}"] for end in ("", "_without_flagged"))
        if before - after >= 0.02:
            text += (
                f" Leaving the flagged out takes the poorly fit share from {before:.0%} to "
                f"{after:.0%}."
            )
        return text

    def _what_if(self) -> str:
        if self.what_if is None or self.what_if.empty:
            return ""
        parts = [f"{row.n_hits:,} {change}" for change, row in self.what_if.iterrows()]
        return f"Instead of {counted(self.n_hits, 'hit')} there would be {joined(parts)}."

    def _repeats(self) -> str:
        if self.samples.attrs["all_poisson"]:
            return "The replicates differ by counting noise alone, as repeats of one library do."
        if (repeats := self.samples["replicate_of"].dropna()).empty:
            return ""
        pairs = [f"{name!r} repeats {first!r}" for name, first in repeats[:3].items()]
        more = [f"{len(repeats) - 3:,} more repeat others"] * (len(repeats) > 3)
        treated = " They were summed, and count as one." * (self.subject == COLUMN)
        return f"But for counting noise, {joined([*pairs, *more])}.{treated}"

    def _subjects(self) -> str:
        if self.subject in (None, COLUMN):
            return ""
        why = (
            f"Samples that share a value of {self.subject!r} are more alike than others, so it"
            if self.subject_was_found
            else repr(self.subject)
        )
        summed = f", and the tests see {self.n_units:,} sums of samples" * (
            self.n_units < len(self.samples)
        )
        return f"{why} names the independent units{summed}."

    def _design(self) -> str:
        columns, text = self.causes.columns, ""
        if len(columns):
            name, (before, after) = columns.index[0], self.fractions
            text = (
                f"The design leaves out {name!r}, which explains {columns['share'].iloc[0]:.0%} "
                "of what is left"
            )
            if pd.notna(after):
                text += f": adding it takes the poorly fit share from {before:.0%} to {after:.0%}"
            text += "." + f" The residuals also go with {ids.listing(columns.index[1:], 3)}." * (
                len(columns) > 1
            )
        if (share := self.causes.hidden_share) is not None:
            text = sentences(
                text,
                f"One factor holds {share:.0%} of what the design leaves, and matches no column "
                "of the sample sheet: see the principal components.",
            )
        return text
