"""The data and the model of a regression that was set up in statsmodels."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit._base.errors import InputError


class Parts(NamedTuple):
    y: pd.Series
    design: pd.DataFrame
    size_factors: np.ndarray
    model: str
    notices: list[str]


def is_statsmodels(given: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(given).__mro__)


def parts_of(given: Any, chosen: str | None) -> Parts:
    """Of a fit or its model. `chosen` is the user's own choice of model, if any."""
    source = getattr(given, "model", given)
    model, notices = _model_of(source, chosen), []
    if any(np.any(getattr(source, name, 1) != 1) for name in ("freq_weights", "var_weights")):
        raise InputError("The statsmodels model has weights. Give one row for each observation.")
    if hasattr(source, "family") and getattr(given, "scale", 1) != 1:
        raise InputError(
            "A fit with an estimated scale, such as quasi-Poisson, is no distribution that could "
            'be tested. Pass its .model with model="nbp", which includes that variance.'
        )
    if model == "nb2" and hasattr(getattr(source, "family", None), "alpha"):
        notices.append(
            f"statsmodels held the dispersion at {source.family.alpha:.4g}. Here it is estimated."
        )
    labels = source.data.row_labels
    # statsmodels keeps the logarithm of an exposure.
    offsets = (getattr(source, name, None) for name in ("offset", "exposure"))
    log_sizes = sum(
        (np.asarray(own) for own in offsets if own is not None), np.zeros(len(source.endog))
    )
    return Parts(
        y=pd.Series(source.endog, labels, name=source.endog_names),
        # A negative binomial model lists its alpha after the columns.
        design=pd.DataFrame(source.exog, labels, source.exog_names[: source.exog.shape[1]]),
        size_factors=np.exp(log_sizes),
        model=model,
        notices=notices,
    )


def _model_of(source: Any, chosen: str | None) -> str:
    kind = name = type(source).__name__
    if kind == "GLM":
        kind, link = type(source.family).__name__, type(source.family.link).__name__
        name = f"GLM of the family {kind}"
        if link.lower() != "log":
            raise InputError(f"The statsmodels model has the link {link}. Only the log is taken.")
    if kind not in ("Poisson", "NegativeBinomial", "NegativeBinomialP"):
        raise InputError(
            f"A statsmodels {name} cannot be tested. Give a Poisson or a NegativeBinomial model, "
            "or a GLM of one of those families."
        )
    if chosen is not None:
        return chosen
    variant = (
        getattr(source, "loglike_method", None) or f"nb{getattr(source, 'parameterization', 2)}"
    )
    if variant != "nb2":
        raise InputError(
            f'The statsmodels model is {variant}, which is not fitted here. Add model="nbp" to '
            "test the wider model that includes it."
        )
    return "poisson" if kind == "Poisson" else "nb2"
