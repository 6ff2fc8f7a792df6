"""countfit's own test: a moderated regression of normal scores (docs/differential.md).

The NB is a working model that takes out depth and discreteness. The variances, the skewness and
the weight of the tails all come from the scores themselves.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import detected
from countfit._design.hypothesis import Hypothesis
from countfit._design.layout import Layout
from countfit._design.study import Study
from countfit._model.dispersion.estimate import Estimate
from countfit._model.dispersion.models import shrunken

from .geometry import Tested
from .lowess import lowess
from .moderation import Moderated, squeeze
from .outcome import Outcome
from .tails import critical_t, shape_corrected

# The working model discounts up to this share of a feature's counts, if they are wild.
WILD_SHARE = 0.05
# A median of this many features is known to a twentieth of one feature's standard error.
MOST_TO_CENTRE = 600
# Among fewer, the median follows the features that do change.
FEWEST_TO_CENTRE = 10
# Centring ends at a step below this share of a typical standard error, or after this many steps.
CENTRED, MOST_CENTRING_STEPS = 0.15, 4
# A feature further than this many standard errors from the centre has no say in it.
CHANGED = 2.5
# The share and the least number of the features that the trend of the variances is local to.
TREND_SPAN, FEWEST_IN_SPAN = 0.15, 150


def robust(study: Study, hypothesis: Hypothesis) -> Outcome:
    """A `Test`."""
    if not len(study.testable):
        return Outcome.of_testable(study, {}, pvalue=np.empty(0))
    model = WorkingModel.fit(*study.part(study.testable), hypothesis, study.runner.work)
    # Numbers that the user gave, from spike-ins for instance, say what "no change" is.
    fixed = study.size_factors_chosen and study.size_factor_method == "given"
    shift = np.zeros(hypothesis.n_tested) if fixed else model.centre()
    found = model.regress(shift)
    root, pvalue, df, prior_df = _pvalues(model, found)
    if hypothesis.n_tested == 1 and hypothesis.with_effects:
        columns = _effect(model, found, shift[0], root, pvalue, df)
    else:
        columns = {"statistic": np.square(root) / hypothesis.n_tested}
    details: dict[str, object] = {
        "prior_df": prior_df,
        "log2_shift": (shift / math.log(2)).tolist(),
    }
    outcome = Outcome.of_testable(study, details, pvalue=pvalue, **columns)
    return replace(outcome, size_factors=model.sizes(shift))


@dataclass(frozen=True)
class Regressions:
    """Of each feature's scores under the null hypothesis on the full design."""

    mean: np.ndarray
    coefficients: np.ndarray
    """On `Tested.columns`. Their unit vector among the samples is the feature's *direction*."""
    squares: np.ndarray
    """The sum over the residuals, like `cubes` and `fourth_powers`."""
    cubes: np.ndarray
    fourth_powers: np.ndarray
    direction_cubes: np.ndarray
    direction_fourth_powers: np.ndarray
    variance_ratio: np.ndarray
    """The scores' variance under the NB, along the direction over that in the residuals."""
    phi: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        """One unit of score, on about the scale of the natural logarithm."""
        return np.sqrt(self.phi + 1 / self.mean)

    @cached_property
    def _relative(self) -> np.ndarray:
        """The square of `scale` over its trend, which bends too sharply for the prior to follow."""
        logs = 2 * np.log(self.scale)
        span = min(max(TREND_SPAN, FEWEST_IN_SPAN / len(logs)), 1)
        return np.exp(logs - lowess(np.log(self.mean), logs, span))

    def moderated(self, variances: np.ndarray, df: int) -> Moderated:
        """Variances of scores, shrunk on the scale on which features can be compared."""
        found = squeeze(self._relative * variances, df, covariate=np.log(self.mean), robust=True)
        # Nothing is known of a variance of 0 that has no prior, and the NB's own is the best guess.
        return found._replace(
            variances=np.where(found.variances > 0, found.variances / self._relative, 1)
        )


@dataclass(frozen=True)
class WorkingModel:
    """The NB under the full design, fitted to counts whose wild ones are tamed."""

    counts: Counts
    tamed: Counts
    hypothesis: Hypothesis
    tested: Tested
    fitted: Estimate
    work: Work

    @classmethod
    def fit(
        cls, counts: Counts, layout: Layout, hypothesis: Hypothesis, work: Work
    ) -> WorkingModel:
        layout, tested = layout.under(hypothesis.matrix), Tested.of(hypothesis)
        # Never all the samples of a group, whose high counts may be the effect itself.
        smallest_group = round(1 / (1 - tested.freedom.min()))
        most = max(1, min(math.ceil(WILD_SHARE * len(layout.sizes)), smallest_group - 1))
        values = _core.tamed_counts(counts, layout, most)
        if isinstance(counts, np.ndarray):
            tamed = values.reshape(counts.shape)
        else:
            tamed = type(counts)((values, counts.indices, counts.indptr), counts.shape)
        return cls(counts, tamed, hypothesis, tested, shrunken(tamed, layout, work), work)

    def sizes(self, shift: np.ndarray) -> np.ndarray:
        """The size factors, with `shift` as the effect that every feature shares."""
        columns = self.hypothesis.matrix[:, -len(shift) :]
        return self.fitted.layout.sizes * np.exp((columns - columns.mean(axis=0)) @ shift)

    def regress(self, shift: np.ndarray, rows: np.ndarray | None = None) -> Regressions:
        counts, tamed, phi = self.counts, self.tamed, self.fitted.phi[:, 0]
        null = Layout.of(self.hypothesis.null, self.sizes(shift), self.fitted.layout.factors)
        if rows is not None:
            counts, tamed, phi, null = counts[rows], tamed[rows], phi[rows], null.take(rows)
        found = _core.regress_scores(counts, tamed, null, self.tested, phi, self.work)
        return Regressions(**found, phi=phi)

    def centre(self) -> np.ndarray:
        """The shift at which the typical prevalent feature does not change."""
        shift, count = np.zeros(self.hypothesis.n_tested), len(self.fitted.phi)
        if count < FEWEST_TO_CENTRE:
            return shift
        order = np.lexsort([self.tamed.sum(axis=1), detected(self.counts)])[::-1]
        prevalent = order[: max(count // 2, 5 * FEWEST_TO_CENTRE)]
        rows = np.sort(prevalent[:: -(-len(prevalent) // MOST_TO_CENTRE)])
        for _ in range(MOST_CENTRING_STEPS):
            found = self.regress(shift, rows)
            scale = found.scale[:, None]
            step = np.array([_typical(c * scale[:, 0], scale[:, 0]) for c in found.coefficients.T])
            shift = shift + self.tested.to_coefficients @ step
            if np.abs(step).max() < CENTRED * np.median(scale):
                break
        return shift


def _typical(effects: np.ndarray, errors: np.ndarray) -> float:
    """The median of the effects, then that of those near it: changes in one direction pull less."""
    centre = np.median(effects)
    for _ in range(3):
        near = np.abs(effects - centre) < CHANGED * errors
        if 4 * near.sum() < len(effects):
            break
        centre = np.median(effects[near])
    return float(centre)


def _pvalues(
    model: WorkingModel, found: Regressions
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """|t| or √(columns × F), its p-value and degrees of freedom, and their part from the prior."""
    df = model.tested.df
    prior = found.moderated(found.squares / df, df)
    variance = np.maximum(prior.variances * found.variance_ratio, 1e-12)
    root = np.sqrt(np.square(found.coefficients).sum(axis=1) / variance)

    n, spread = len(model.tested.freedom), np.maximum(found.squares, 1e-100)
    skewness = found.cubes * np.sqrt(n / spread) / spread * found.direction_cubes
    # Less what the residuals of normal data would have.
    usual = 3 * n * np.square(model.tested.freedom).sum() / (df * (df + 2))
    kurtosis = (n * found.fourth_powers / spread / spread - usual) * (
        found.direction_fourth_powers - 3 / n
    )
    total = df + prior.prior_df
    # A feature's own kurtosis acts through its own variance, which the prior dilutes.
    beyond_skewness = (kurtosis - np.square(skewness)) * np.square(df / total)
    pvalues = shape_corrected(root, model.hypothesis.n_tested, total, skewness, beyond_skewness)
    return root, pvalues, total, float(np.median(prior.prior_df))


def _effect(
    model: WorkingModel,
    found: Regressions,
    shift: float,
    root: np.ndarray,
    pvalue: np.ndarray,
    df: np.ndarray,
) -> dict[str, np.ndarray]:
    """The fold change and its interval, which agree with the test in sign and in significance."""
    from scipy.special import stdtrit

    fitted, tested = model.fitted, model.tested
    own = _core.score_effects(
        model.counts, fitted.layout, fitted.rates, found.phi, tested, model.work
    )
    scatter = found.moderated(own["scatter"], tested.df).variances
    unit = tested.to_coefficients[0, 0]
    effect = unit * own["estimate"] - shift
    error = unit * np.sqrt(own["variance"] * scatter)
    statistic = np.sign(found.coefficients[:, 0]) * root
    # The two start from different fits, and so can differ in sign where the effect is next to none.
    effect = np.where(effect * statistic > 0, effect, statistic * error)
    critical = critical_t(df)
    reach = critical * error
    # Only the end that is nearer to 0 answers to the test.
    inward = reach.copy()
    odd = np.flatnonzero((reach < np.abs(effect)) != (pvalue < 0.05))
    implied = -stdtrit(df[odd], pvalue[odd] / 2)
    inward[odd] = np.abs(effect[odd]) * stdtrit(df[odd], 0.975) / np.maximum(implied, 1)
    lower = effect - np.where(effect > 0, inward, reach)
    upper = effect + np.where(effect > 0, reach, inward)
    logs = {"log2_fold_change": effect, "lower": lower, "upper": upper}
    return {"statistic": statistic, **{name: x / math.log(2) for name, x in logs.items()}}
