from typing import Any

import numpy as np

from countfit._base.runner import Work
from countfit._design.layout import Layout

__version__: str
INSTRUCTION_SET: str
MAX_NBP_POWER: float
MAX_THREADS: int

# Rates (features × cells), dispersions (by feature, or like the rates), keys of random streams.
_Models = tuple[np.ndarray, np.ndarray, np.ndarray]

def fit_features(
    counts: Any, layout: Layout, phi: np.ndarray | None, adjusted: bool, errors: bool, work: Work
) -> dict[str, np.ndarray]: ...
def draw_table(layout: Layout, models: _Models, seed: int, sparse: bool, work: Work) -> Any: ...
def smooth_components(
    counts: Any, layout: Layout, models: _Models, order: int, work: Work
) -> np.ndarray: ...
def smooth_bootstrap(
    layout: Layout,
    models: _Models,
    order: int,
    observed: np.ndarray,
    plan: tuple[int, int | None, int],
    work: Work,
) -> np.ndarray: ...
def fit_zero_inflated(counts: Any, layout: Layout, work: Work) -> np.ndarray: ...
def estimate_dispersions(
    counts: Any, layout: Layout, model: Any, for_control: bool, work: Work
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[float]]: ...
def dispersion_profiles(
    counts: Any, layout: Layout, grid: np.ndarray, work: Work
) -> np.ndarray: ...
def resample_dispersions(
    layout: Layout,
    fitted: tuple[Any, _Models, list[float]],
    by_cell: bool,
    streams: tuple[int, int, int],
    work: Work,
) -> tuple[np.ndarray, int]: ...
def regression_fit(
    counts: np.ndarray, layout: Layout, request: tuple[str, bool, bool]
) -> dict[str, Any]: ...
def regression_resample(
    layout: Layout,
    models: _Models,
    request: tuple[str, bool, bool],
    plan: tuple[int, int, int],
    work: Work,
) -> tuple[np.ndarray, int]: ...
