"""The quantile residuals of one regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import p_equals
from countfit._fit_tests.regression.probes import FITTED
from countfit._fit_tests.regression.result import RegressionTest

from . import canvas
from .canvas import BLACK, BLUE, GREY, RED, REFERENCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUARTILES = (0.25, 0.5, 0.75)
_NORMAL_QUARTILES = (-0.6745, 0, 0.6745)
_MOST_BINS, _FEWEST_IN_BIN, _MOST_NAMED = 10, 40, 12


def residuals(
    result: RegressionTest, ax: Axes | None = None, *, against: str | None = None
) -> Axes:
    """A regression's quantile residuals against a predictor or the fitted mean.

    Where the model fits, their running quartiles follow the three dashed lines.

    Parameters
    ----------
    result
        Of `countfit.regression_test`.
    ax
        The Axes to draw on. By default, those of a new figure.
    against
        A predictor, or ``"fitted mean"``. The default is that of the plainest failed check, or
        else the fitted mean.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> height = rng.uniform(-2, 2, 200)
    >>> plots = {"height": height, "nests": rng.poisson(np.exp(2 - height**2 / 4))}
    >>> ax = cf.plot.residuals(cf.regression_test("nests ~ height", metadata=plots, rng=0))
    """
    result = canvas.part(result, RegressionTest, needs="the result of regression_test")
    if result.checks is None or result.predictors is None:
        raise InputError("This result was saved without quantile residuals. Run the test again.")
    choices = {**dict(result.predictors.items()), FITTED: result.observations["mu"]}
    checks = result.checks.assign(
        against=result.checks.index.str.partition(": ").get_level_values(2)
    )
    checks = checks[checks["against"].isin(choices)].sort_values("pvalue_adjusted", kind="stable")
    if against is None:
        against = next(iter(checks.loc[~checks["passed"], "against"]), FITTED)
    if against not in choices:
        raise InputError(f"against must be one of {ids.listing(choices, 20)}, not {against!r}.")

    live = result.observations["mu"].to_numpy() > 0
    values, y = choices[against][live], result.observations["quantile_residual"].to_numpy()[live]
    ax = canvas.axes(ax, ylabel="Quantile residual")
    ax.set_xlabel("Fitted mean" if against == FITTED else canvas.label(against), **canvas.LITERAL)
    numeric = values.dtype.kind in "iuf"
    x, bins = _along_numbers(values) if numeric else _along_levels(values, ax)
    zero, marks = result.observations["count"].to_numpy()[live] == 0, {}
    style: dict[str, Any] = {"ms": 3, "mew": 0, "alpha": 0.6, "rasterized": len(y) > 1000}
    for name, shown, colour in (("count above 0", ~zero, BLUE), ("zero", zero, GREY)):
        if shown.any():
            (marks[name],) = ax.plot(x[shown], y[shown], "o", color=colour, **style)
    for height in _NORMAL_QUARTILES:
        ax.axhline(height, **REFERENCE)
    own = checks[checks["against"] == against]
    quartiles = pd.Series(y).groupby(bins).quantile(_QUARTILES).unstack()
    marks["quartiles"], *_ = ax.plot(
        pd.Series(x).groupby(bins).median() if numeric else quartiles.index,
        quartiles,
        ".-" if numeric and len(quartiles) > 1 else "_",
        color=BLACK if own["passed"].all() else RED,
        markersize=5 if numeric else 14,
        markeredgewidth=1.6,
    )
    if against == FITTED and x.max() > 10 * x.min():
        canvas.logarithmic(ax, "x")
    ax.margins(y=0.17)
    canvas.legend(ax, marks, loc="upper left", ncols=3, borderpad=0)
    pvalues = own["pvalue_adjusted"].items()
    canvas.title(ax, ", ".join(f"{name.partition(':')[0]}: {p_equals(p)}" for name, p in pvalues))
    return ax


def _along_numbers(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The places on the axis, and bins of about equal size."""
    n_bins = np.clip(len(values) // _FEWEST_IN_BIN, 1, _MOST_BINS)
    shares = (values.rank().to_numpy() - 0.5) / len(values)
    return values.to_numpy(float), (n_bins * shares).astype(int)


def _along_levels(values: pd.Series, ax: Axes) -> tuple[np.ndarray, np.ndarray]:
    codes, levels = pd.factorize(values, sort=True)
    named = levels if len(levels) <= _MOST_NAMED else []
    ax.set_xticks(range(len(named)), [canvas.label(name, 12) for name in named], **canvas.LITERAL)
    return codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes)), codes
