"""Each test's false share of hits, and what it finds, among effects planted in mock comparisons."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._design.study import Study
from countfit._design.subsets import affordable, some_features
from countfit._differential.registry import DEFAULT, Tool
from countfit._model.genewise import fit_features

from .findings import MockComparison
from .mock import part_with_controls
from .rates import summarise
from .rounds import EFFECTS, LARGE_EFFECTS, Answer, Round, play
from .splits import Splits

# A test holds if at most this share of its hits is false: twice the nominal 5%.
BAR = 0.10
# Misfit matters if it adds this much to the false share that the control has.
EXCESS = 0.05
# Tests whose answer is open after one of these numbers of comparisons go on to the next.
STAGES = (12, 24, 48, 96)
# Wider than 1.96, because the answer is looked at after each stage.
_Z = 2.3
# False shares are mostly near 0 and now and then large. The variance allows for one comparison,
# not yet seen, that is this far off.
_UNSEEN = 0.3
_MOST_FEATURES, _LEAST_FEATURES, _COUNTS, _POOL = 1200, 300, 60_000, 5
_MOST_CONTROLS, _FIRST_CONTROLS = 4, 6
# More comparisons than this for each split tell no more: what varies is the split.
_PLANTINGS = 4
# From this median dispersion on, the planted effects are the large ones.
_VERY_DISPERSED = 1.0


class Share(NamedTuple):
    """A mean over mock comparisons."""

    value: float
    error: float

    @property
    def low(self) -> float:
        return max(self.value - _Z * self.error, 0)

    @property
    def high(self) -> float:
        return min(self.value + _Z * self.error, 1)

    def minus(self, other: Share) -> Share:
        return Share(self.value - other.value, math.hypot(self.error, other.error))


@dataclass
class Record:
    """One test's answers on one kind of table, in the order of the comparisons."""

    n_splits: int
    answers: list[Answer] = field(default_factory=list)

    @property
    def false_share(self) -> Share:
        return self._mean([a.false_hits / max(a.false_hits + a.true_hits, 1) for a in self.answers])

    @property
    def power(self) -> Share:
        return self._mean([a.true_hits / a.planted for a in self.answers], unseen=0)

    def _mean(self, values: list[float], unseen: float = _UNSEEN) -> Share:
        """Comparisons that share a split count as one: the real labels are yet another split."""
        if not values:
            return Share(math.nan, math.nan)
        splits = np.arange(len(values)) % self.n_splits
        by_split = np.bincount(splits, values) / np.bincount(splits)
        spread = by_split.var(ddof=1) / len(by_split) if len(by_split) > 1 else 0
        return Share(float(by_split.mean()), math.sqrt(spread + (unseen / len(values)) ** 2))


@dataclass(eq=False)
class Trial:
    """All that was measured of one test."""

    tool: Tool
    real: Record
    control: Record
    even: Record
    """On the control, without the real term's difference in depth."""
    refusal: str | None = None

    @property
    def holds(self) -> bool:
        return not self.refusal and self.real.false_share.high <= BAR

    @property
    def fails(self) -> bool:
        return not self.refusal and self.real.false_share.low > BAR

    @property
    def excess(self) -> Share:
        return self.real.false_share.minus(self.control.false_share)

    @property
    def harmed(self) -> bool:
        """Whether it fails, and clearly does better on the control."""
        return self.fails and self.excess.low > 0 and self.excess.value > EXCESS

    @property
    def unharmed(self) -> bool:
        return bool(self.refusal) or self.holds or self.excess.high < EXCESS

    @property
    def blame_is_open(self) -> bool:
        suspect = self.tool.assumes_nb and self.real.false_share.value > BAR - EXCESS / 2
        return suspect and not (self.harmed or self.unharmed)

    @property
    def settled(self) -> bool:
        return self.holds or (self.fails and not self.blame_is_open)


class Trials:
    """Runs the comparisons. Each has features of its own, so that no one subset's luck counts."""

    def __init__(self, splits: Splits, tools: dict[str, Tool]) -> None:
        study = splits.study
        self.splits, self.tools = splits, tools
        self.count = affordable(study, _COUNTS, _LEAST_FEATURES, _MOST_FEATURES)
        self.features = some_features(study, "mock features", _POOL * self.count)
        self.pool, self.controls = part_with_controls(study, self.features, _MOST_CONTROLS)
        self.reads = np.asarray(study.table.counts.sum(axis=0))
        some = self.features[:: -(-len(self.features) // _LEAST_FEATURES)]
        phi = fit_features(*study.part(some), study.runner.work, method="apl").phi
        self.effects = LARGE_EFFECTS if np.nanmedian(phi) >= _VERY_DISPERSED else EFFECTS
        self.by_test = {
            name: Trial(tool, Record(len(splits)), Record(len(splits)), Record(len(splits)))
            for name, tool in tools.items()
        }

    def run(self, n_shuffles: int | None) -> Trials:
        """Exactly `n_shuffles` comparisons, or as many as settle each test's answer."""
        open_tests, n_splits = list(self.tools), len(self.splits)
        for stage in STAGES if n_shuffles is None else (n_shuffles,):
            if n_shuffles is None and n_splits < stage:
                stage += -stage % n_splits  # each split comes equally often
            self._extend("real", open_tests, stage)
            self._extend("control", open_tests, min(stage, _FIRST_CONTROLS))
            # Beyond that, the control is needed only to say whether misfit is to blame.
            blamed = [name for name, t in self._among(open_tests) if t.blame_is_open]
            self._extend("control", blamed, stage)
            open_tests = [
                name
                for name, t in self._among(open_tests)
                if not t.settled and self._needs_more(name)
            ]
        if self.splits.depth_effect is not None:
            failing = [
                name
                for name, t in self._among(list(self.tools))
                if t.control.false_share.value > BAR
            ]
            self._extend("even", failing, STAGES[0])
        self._forget_counts()
        return self

    def as_mock(self, groups: pd.Series) -> MockComparison | None:
        """The false positives among features without an effect, in the first comparisons."""
        trials = [trial for _, trial in self._among(list(self.tools))]
        count = min((len(trial.control.answers) for trial in trials), default=0)
        rows = [self._rows(index) for index in range(count)]

        def spread(record: Record) -> np.ndarray:
            pvalues = np.full((len(self.features), count), np.nan)
            for index, (own, answer) in enumerate(zip(rows, record.answers, strict=False)):
                pvalues[own, index] = answer.pvalues
            return pvalues

        real = {trial.tool.label: spread(trial.real) for trial in trials}
        control = {trial.tool.label: spread(trial.control) for trial in trials}
        return summarise(self.splits, groups.iloc[self.features], real, control) if real else None

    def _forget_counts(self) -> None:
        """What is left is small enough to pass between processes."""
        study = self.splits.study
        self.pool, self.controls = study.replace(table=study.table.select(self.features[:1])), []
        self.splits = replace(self.splits, study=self.pool)

    def _needs_more(self, name: str) -> bool:
        """Whether more comparisons could still move the verdict or the recommendation."""
        trial, default = self.by_test[name], self.by_test[DEFAULT]
        if len(trial.real.answers) < STAGES[1]:
            return True
        if len(trial.real.answers) >= _PLANTINGS * len(self.splits):
            return False
        near = abs(trial.real.false_share.value - BAR) < trial.real.false_share.error
        rival = not default.holds or trial.real.power.value > default.real.power.high
        return trial.tool.assumes_nb or name == DEFAULT or rival or near

    def _among(self, names: list[str]) -> list[tuple[str, Trial]]:
        return [(name, self.by_test[name]) for name in names if not self.by_test[name].refusal]

    def _extend(self, kind: str, names: list[str], count: int) -> None:
        """Brings the records of this `kind` up to `count` comparisons."""
        wanted: dict[int, dict[str, Tool]] = defaultdict(dict)
        for name, trial in self._among(names):
            for index in range(len(getattr(trial, kind).answers), count):
                wanted[index][name] = trial.tool
        rounds = (self._round(kind, index, wanted[index]) for index in sorted(wanted))
        for answers in play(self.pool, rounds, len(wanted), self.tools) if wanted else ():
            for name, answer in answers.items():
                if isinstance(answer, Answer):
                    getattr(self.by_test[name], kind).answers.append(answer)
                else:
                    self.by_test[name].refusal = answer

    def _rows(self, index: int) -> np.ndarray:
        rng = np.random.default_rng(self.pool.seed_for("trial features", index))
        return np.sort(rng.permutation(len(self.features))[: self.count])

    def _round(self, kind: str, index: int, tools: dict[str, Tool]) -> Round:
        source: Study = self.pool if kind == "real" else self.controls[index % len(self.controls)]
        rows, mock = self._rows(index), self.splits.hypothesis(index)
        counts, layout = source.part(rows)
        study = source.with_counts(counts, layout.factors, source.table.feature_ids[rows])
        study = study.replace(seed=source.seed_for("trial", index))
        shares = np.ones(len(self.reads)) if kind == "even" else self.splits.shares(mock)
        rest = None
        if len(rows) < len(self.splits.study.testable):
            rest = self.reads - self.pool.table.counts[rows].sum(axis=0)
        return Round(study, mock, shares, tools, self.effects, rest)
