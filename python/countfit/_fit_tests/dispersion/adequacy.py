"""The test of whether a dispersion model is adequate for a table (Mi, Di and Schafer 2015)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from countfit._base.runner import Runner, Work
from countfit._base.types import Counts, DesignLike
from countfit._calibration.calibration import Calibration, Scores, calibrate
from countfit._calibration.conclusion import conclude
from countfit._calibration.control import FEWEST_CONTROL_FEATURES, control_at, typical_models
from countfit._calibration.deconvolution import is_overfitted
from countfit._design.layout import Layout
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare, whole_number
from countfit._design.subsets import affordable
from countfit._fit_tests.envelope import (
    FEWEST_PILOTS,
    ResidualTests,
    ordering_groups,
    residual_tests,
)
from countfit._model.dispersion.estimate import Estimate, Estimator
from countfit._model.dispersion.models import ModelLike, require_features, resolve
from countfit._model.dispersion.scatter import Scatter
from countfit.io import TableLike

from .results import DispersionTest
from .shared_curve import control_dispersions
from .shared_noise import shared_noise

DEFAULT_RESAMPLES = 199
# The second smallest and second largest of 79 pilots bound a 95% envelope.
MOST_PILOTS = 79
# A control's p-values matter only as a distribution, so it needs fewer resamples: as many as hold
# so many samples, within bounds. With many samples it has little to correct.
_CONTROL_SAMPLES, _FEWEST_CONTROL_RESAMPLES, _MOST_CONTROL_RESAMPLES = 5000, 19, 99
# For the same reason it has as many features as hold so many counts, or at least these.
_CONTROL_COUNTS, FEWEST_CONTROLS = 400_000, 300
# Up to this many, each control table is split by resamples; more are handed out whole.
FEW_CONTROL_TABLES = 4


@by_level(DispersionTest._row)
def dispersion_test(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    dispersion: ModelLike = "nbq",
    method: str | None = None,
    n_features: int | None = 1000,
    **options: Unpack[Options],
) -> DispersionTest:
    """Is this dispersion model adequate? Tests it feature by feature, and for the whole table.

    The model is fitted to the table, and again to each of many tables simulated from that fit.

    Parameters
    ----------
    data
        The counts: a path, a `CountTable`, a DataFrame, an array, a sparse matrix or an AnnData.
    design
        A formula over the metadata, such as ``"~ condition"``, or a matrix with a row per sample.
    dispersion
        ``common``, ``nbp``, ``nbq``, ``trended``, ``genewise``, ``tagwise-common``,
        ``tagwise-trend``, ``deseq2`` or ``poisson``; one of their objects in `countfit.dispersion`,
        with settings; or a `countfit.dispersion.DispersionModel` of your own.
    method
        ``apl``, Cox and Reid's adjusted likelihood (the default), or ``ml``, the plain one.
    n_features
        How many of the features with enough reads to draw at random. None takes all.
    **options
        See `Options`. ``n_resamples`` is 199 by default.

    Returns
    -------
    DispersionTest

    References
    ----------
    Mi G, Di Y, Schafer DW (2015). Goodness-of-fit tests and model diagnostics for negative binomial
    regression of RNA sequencing data. PLoS ONE 10(3): e0119254.

    Examples
    --------
    >>> data = cf.simulate(200, 12, dispersion=lambda mean: 0.05 + 2 / mean, rng=0)
    >>> result = cf.dispersion_test(data, "~ condition", dispersion="common", n_resamples=39, rng=0)
    >>> result.pvalue < 0.01
    True
    """
    model = resolve(dispersion, method)
    return Subset.of(prepare(data, design, options), n_features).test(model)


@dataclass(frozen=True)
class Subset:
    """The features on which models are fitted and tested."""

    study: Study
    n_features: int | None
    positions: np.ndarray
    counts: Counts
    layout: Layout
    most_controls: int = FEWEST_CONTROL_FEATURES
    """The control features that are worth their cost."""
    _scatters: dict[bool, Scatter] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, n_features: int | None) -> Subset:
        positions = study.testable
        if n_features is not None:
            n_features = whole_number("n_features", n_features, 1)
            rng = np.random.default_rng(study.seed_for("dispersion sample"))
            positions = np.sort(rng.permutation(positions)[:n_features])
        return cls(study, n_features, positions, *study.part(positions))

    @property
    def n_resamples(self) -> int:
        return self.study.n_resamples or DEFAULT_RESAMPLES

    def settings(self, **own: Any) -> dict[str, Any]:
        return self.study.settings(n_resamples=self.n_resamples, n_features=self.n_features, **own)

    def scatter(self, trend: bool = True) -> Scatter:
        if trend not in self._scatters:
            work = self.study.runner.work
            self._scatters[trend] = Scatter.fit(self.counts, self.layout, work, trend=trend)
        return self._scatters[trend]

    def test(self, model: Estimator) -> DispersionTest:
        study, groups = self.study, ordering_groups(self.study.design)
        require_features(model, len(self.positions))
        features = study.feature_frame().replace({"status": {"ok": "not_sampled"}})
        columns = ["dispersion", "statistic", "pvalue_raw", "statistic_pearson", "pvalue_pearson"]
        values = np.full((len(columns), len(features)), np.nan)
        details: dict[str, Any] = {"parameters": {}, "failed_fits": 0}
        scores, calibration = _scores(np.empty(0), np.empty(0)), Calibration()
        bands, level = np.empty((3, 0, len(groups))), 0.95
        ordered = bands[0]
        if len(self.positions):
            recipe = _Recipe(model, groups if groups.any() else None, self.n_resamples)
            run = recipe.run(self.counts, self.layout, study.seed_for("dispersion"), study.runner)
            ok, tests = run.fitted.converged, run.tests
            status = features.columns.get_loc("status")
            features.iloc[self.positions, status] = np.where(ok, "ok", "failed")
            both = np.stack([tests.statistics, tests.pvalues], axis=1).reshape(4, -1)
            values[:, self.positions[ok]] = np.vstack([run.fitted.mean_phi, both])[:, ok]
            scores, bands, level = run.scores, tests.bands[:, ok], tests.level
            ordered = run.ordered[ok].astype(bands.dtype)
            details.update(parameters=run.fitted.parameters, failed_fits=tests.failed_fits)
            calibration = self._calibration(recipe, run)
        features = features.assign(**dict(zip(columns, values, strict=True)))
        return DispersionTest(
            test="dispersion",
            settings=self.settings(**model.settings()),
            ordered=ordered,
            bands=bands,
            level=level,
            groups=self._labels(groups),
            **conclude(study, features, scores, calibration, **details),
        )

    def _calibration(self, recipe: _Recipe, run: _Run) -> Calibration:
        """Against tables for which the model holds."""
        if not self.study.calibrate:
            return Calibration()
        study, model, runner, fitted = self.study, recipe.model, self.study.runner, run.fitted
        enough = affordable(
            study, _CONTROL_SAMPLES, _FEWEST_CONTROL_RESAMPLES, _MOST_CONTROL_RESAMPLES
        )
        resamples = min(recipe.n_resamples, max(enough, recipe.n_resamples // 10))
        recipe = _Recipe(model, recipe.groups, resamples, f"{model.name}, control")
        # Size factors are estimated again only from all the features that had a say in them.
        whole = len(self.positions) == len(study.testable)
        part = study.replace(
            table=study.table.select(self.positions),
            size_factor_method=study.size_factor_method if whole else "given",
        )

        def simulate(part: Study, copies: int) -> list[Study]:
            controls, rates = [], self._likely_rates(fitted)
            shared = None if model.per_feature else control_dispersions(part, model, fitted)
            for copy in range(copies):
                seed = study.seed_for("dispersion control", copy)
                rng = np.random.default_rng([seed, 1])
                phi = self.scatter(model.has_trend).draw(rng) if shared is None else shared
                controls.append(control_at(part, fitted.layout, rates, phi, seed))
            return controls

        def score(controls: list[Study]) -> list[Scores]:
            tables = [
                (*c.part(c.testable), study.seed_for("dispersion control test", i))
                for i, c in enumerate(controls)
                if len(c.testable)
            ]
            if len(controls) <= FEW_CONTROL_TABLES:
                return [recipe.run(*table, runner).scores for table in tables]
            pieces = ((1, table) for table in tables)
            return runner.map(recipe.run_whole, pieces, total=len(tables), label=recipe.label)

        features = affordable(study, _CONTROL_COUNTS, FEWEST_CONTROLS, FEWEST_CONTROL_FEATURES)
        features = min(features, self.most_controls)
        calibration = calibrate(
            part, len(self.positions), score, simulate=simulate, features=features
        )
        return replace(calibration, shared_noise=shared_noise(run.tests.distances))

    def _likely_rates(self, fitted: Estimate) -> np.ndarray:
        """The fitted levels of pairs are mostly noise. A user's own model keeps its own means."""
        if fitted.layout is not self.layout or not is_overfitted(self.layout):
            return fitted.rates
        typical = typical_models(self.study)
        return typical(self.counts, self.layout, self.positions, self.study.runner.work).rates

    def _labels(self, groups: np.ndarray) -> list[str]:
        """The name of the group of each ordered residual."""
        if not groups.any():
            return ["all samples"] * len(groups)
        first = np.unique(groups, return_index=True)[1]
        rows = self.study.design.variables.iloc[first].astype(str).to_numpy()
        names = [", ".join(row) or f"group {i + 1}" for i, row in enumerate(rows)]
        return [names[group] for group in np.sort(groups)]


@dataclass(frozen=True)
class _Run:
    fitted: Estimate
    ordered: np.ndarray
    tests: ResidualTests
    scores: Scores
    """The vertical-distance p-values of the features whose fit converged."""


@dataclass(frozen=True)
class _Recipe:
    """The test as it is applied alike to the data and to each control table."""

    model: Estimator
    groups: np.ndarray | None
    n_resamples: int
    label: str = ""

    def run(self, counts: Counts, layout: Layout, seed: int, runner: Runner) -> _Run:
        fitted = self.model.estimate(counts, layout, runner.work)
        ordered = fitted.ordered_residuals(counts, self.groups)
        resample = partial(self.model.resample, fitted, self.groups, seed)
        tests = residual_tests(
            ordered,
            resample,
            n_resamples=self.n_resamples,
            n_pilots=min(max(self.n_resamples // 2, FEWEST_PILOTS), MOST_PILOTS),
            runner=runner,
            label=self.label or self.model.name,
        )
        continuous = tests.tie_broken(np.random.default_rng(seed).random(len(ordered)))[0]
        ok = fitted.converged
        return _Run(fitted, ordered, tests, _scores(tests.pvalues[0, ok], continuous[ok]))

    def run_whole(self, counts: Counts, layout: Layout, seed: int, work: Work) -> Scores:
        return self.run(counts, layout, seed, Runner(work.threads, progress=False)).scores


def _scores(raw: np.ndarray, continuous: np.ndarray) -> Scores:
    return Scores(raw, continuous, traits=np.empty((len(raw), 0)))
