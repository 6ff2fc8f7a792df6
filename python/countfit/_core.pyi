"""The Rust core. Records go in as objects with these fields, and come out as dicts."""

from typing import Any

import numpy as np

from ._base.runner import Work
from ._base.types import Counts
from ._design.layout import Layout
from ._differential.deviances import Quasi
from ._differential.expressed import Curves
from ._differential.geometry import Tested
from ._differential.prentice import Blocks, Thinning
from ._fit_tests.regression.model import Regression, Truth
from ._fit_tests.smooth.statistic import Budget
from ._model.dispersion.models import BuiltIn, Fitted
from ._model.dispersion.scatter import Prior
from ._model.genewise import Models
from ._model.residuals import Block

__version__: str
INSTRUCTION_SET: str
MAX_NBP_POWER: float
MAX_THREADS: int

def available_threads() -> int: ...
def spell_rows(values: np.ndarray, width: int) -> list[str]: ...
def fit_features(
    counts: Counts,
    layout: Layout,
    phi: np.ndarray | None,
    adjusted: bool,
    errors: bool,
    least_mean: float,
    work: Work,
) -> dict[str, np.ndarray]: ...
def fit_quickly(counts: Counts, layout: Layout, adjusted: bool, work: Work) -> np.ndarray: ...
def draw_table(
    layout: Layout, models: Models, spreads: np.ndarray | None, seed: int, sparse: bool, work: Work
) -> Any: ...
def smooth_components(
    counts: Counts, layout: Layout, models: Models, order: int, work: Work
) -> np.ndarray: ...
def smooth_bootstrap(
    layout: Layout,
    models: Models,
    order: int,
    observed: np.ndarray,
    budget: Budget,
    seed: int,
    work: Work,
) -> dict[str, np.ndarray]: ...
def fit_zero_inflated(counts: Counts, layout: Layout, work: Work) -> dict[str, np.ndarray]: ...
def estimate_dispersions(
    counts: Counts, layout: Layout, model: BuiltIn, for_control: bool, work: Work
) -> dict[str, Any]: ...
def dispersion_profiles(
    counts: Counts, layout: Layout, grid: np.ndarray, work: Work
) -> np.ndarray: ...
def prior_moments(prior: Prior) -> np.ndarray: ...
def posterior_quantiles(prior: Prior, shares: np.ndarray) -> list[int]: ...
def resample_dispersions(
    layout: Layout, fitted: Fitted, by_pattern: bool, seed: int, block: Block, work: Work
) -> dict[str, Any]: ...
def fit_regressions(
    counts: Counts, layout: Layout, request: Regression, truth: Truth | None, work: Work
) -> dict[str, Any]: ...
def samples_reaching(counts: Counts, least: np.ndarray) -> np.ndarray: ...
def trimmed_means(counts: Counts, work: Work) -> np.ndarray: ...
def lowess(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, span: float, robust_passes: int
) -> np.ndarray: ...
def fit_with_extra_reads(
    counts: Counts, layout: Layout, extra: float, phi: float, work: Work
) -> np.ndarray: ...
def quasi_deviances(
    counts: Counts, layout: Layout, rates: np.ndarray | None, model: Quasi, work: Work
) -> np.ndarray: ...
def voom_scatter(counts: Counts, layout: Layout, work: Work) -> np.ndarray: ...
def voom_fits(
    counts: Counts, layout: Layout, precision: Curves, tested: int, work: Work
) -> np.ndarray: ...
def fit_deseq2(
    counts: Counts, full: Layout, null: Layout | None, cutoff: float, work: Work
) -> dict[str, Any]: ...
def normal_scores(
    counts: Counts, layout: Layout, rates: np.ndarray, phi: np.ndarray, work: Work
) -> np.ndarray: ...
def positions(counts: np.ndarray, means: np.ndarray, sizes: np.ndarray) -> np.ndarray: ...
def tamed_counts(counts: Counts, layout: Layout, most: int) -> np.ndarray: ...
def regress_scores(
    counts: Counts, tamed: Counts, null: Layout, tested: Tested, phi: np.ndarray, work: Work
) -> dict[str, np.ndarray]: ...
def score_effects(
    counts: Counts, layout: Layout, rates: np.ndarray, phi: np.ndarray, tested: Tested, work: Work
) -> dict[str, np.ndarray]: ...
def rank_scores(
    counts: Counts, sizes: np.ndarray, blocks: Blocks, thinning: Thinning | None, work: Work
) -> np.ndarray: ...
