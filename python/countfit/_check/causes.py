"""What the design leaves out: columns that go with the residuals, and hidden factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._design.columns import independent, indicators
from countfit._design.design import build_design
from countfit._design.labels import names_handling, names_units
from countfit._design.profiles import basis_of, evened, less, log_profiles
from countfit._design.study import Study
from countfit._design.variables import is_missing

# The chance that any useless column of a sheet is named.
LEVEL = 0.02
# A column that explains less of what is left, beyond its due, is not worth a term.
_LEAST_SHARE = 0.01
# A hidden factor is strong if it holds this share of what is left, beyond what noise would.
_STRONG_SHARE = 0.15
_MOST_SAMPLES, _MOST_FEATURES, _ROTATIONS = 300, 1000, 2000
# Up to this many residual dimensions, subspaces are drawn exactly.
_FEW_DIMENSIONS = 30
# Whole numbers with at most this many values are taken for the names of groups.
_FEW_VALUES = 6


class Causes(NamedTuple):
    columns: pd.DataFrame
    """By column, the strongest first: ``share`` of the residual variance that it explains beyond
    chance, ``pvalue``, and the ``design`` with it (missing beside a design matrix)."""
    hidden_share: float | None
    """The share of a strong factor that matches no column, if there is one."""


def find_causes(study: Study, subject: str | None) -> Causes:
    """Tries each unused column. Its null is a random direction among the samples' residuals, so
    that correlated features do no harm."""
    rng = np.random.default_rng(0)  # what is named must not change with the seed
    samples = np.sort(rng.permutation(np.flatnonzero(study.size_factors))[:_MOST_SAMPLES])
    basis = basis_of(study.design.matrix[samples])
    residuals = less(evened(less(log_profiles(study, samples, _MOST_FEATURES), basis)), basis)
    df = len(samples) - basis.shape[1]
    rows: list[tuple[str, float, float, str | None]] = []
    variances, axes = (
        part[..., ::-1][..., :df] for part in np.linalg.eigh(residuals @ residuals.T)
    )
    if df < 3 or variances.sum() < 1e-9:
        return Causes(_frame(rows), None)
    variances, matched = variances / variances.sum(), False
    candidates, nulls = _candidates(study, samples, subject), dict[int, np.ndarray]()
    for name, (term, columns) in candidates.items():
        added = np.column_stack([basis, columns])
        added = np.linalg.qr(added[:, independent(added)])[0][:, basis.shape[1] :]
        if not 0 < (rank := added.shape[1]) <= df / 2:
            continue
        if rank not in nulls:
            nulls[rank] = _rotated(variances, rank, rng)
        overlaps = np.square(added.T @ axes).sum(axis=0)
        reached = np.count_nonzero(nulls[rank] >= overlaps @ variances)
        share = (overlaps @ variances - rank / df) / (1 - rank / df)
        pvalue = (reached + 1) / (_ROTATIONS + 1)
        if (not reached or pvalue <= LEVEL / len(candidates)) and share >= _LEAST_SHARE:
            matched |= overlaps[0] > 0.5
            if (design := _with_term(study, term)) is not None:
                rows.append((name, share, float(pvalue), design or None))
    noise = (1 + np.sqrt(df / residuals.shape[1])) ** 2 / df
    hidden = not matched and variances[0] - noise >= _STRONG_SHARE and variances[0] > 2 * noise
    return Causes(_frame(rows), float(variances[0]) if hidden else None)


def _frame(rows: list[tuple[str, float, float, str | None]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=["column", "share", "pvalue", "design"]).set_index("column")
    return frame.astype({"share": float, "pvalue": float}).sort_values("share", ascending=False)


def _candidates(
    study: Study, samples: np.ndarray, subject: str | None
) -> dict[str, tuple[str, np.ndarray]]:
    """By name: how a formula would write the column, and its values as columns of a design."""
    metadata, found = study.table.metadata, {}
    depth = np.log(study.size_factors[samples])
    for name, (_, column) in zip(ids.as_text(metadata.columns), metadata.items(), strict=True):
        if name in (*study.design.variables, subject) or is_missing(column).any():
            continue
        term, own = name if name.isidentifier() else f"Q({name!r})", column.iloc[samples]
        if column.dtype.kind not in "iuf":
            codes = pd.factorize(own.astype(str))[0]
        elif (own % 1 == 0).all() and (
            own.nunique() <= _FEW_VALUES or names_units(name) or names_handling(name)
        ):
            term, codes = f"C({term})", pd.factorize(own)[0]
        else:
            # A measure of depth is in the model already, as the size factor.
            if np.isfinite(own).all() and not abs(_rank_correlation(own.to_numpy(), depth)) > 0.9:
                found[name] = term, own.to_numpy(float)[:, None]
            continue
        if codes.max() < len(samples) / 2 + 1:
            found[name] = term, indicators(codes)
    return found


def _rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(pd.DataFrame({"a": a, "b": b}).corr("spearman").iloc[0, 1])


def _rotated(variances: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """The shares of the variance that lie in random subspaces of this dimension."""
    if len(variances) <= _FEW_DIMENSIONS:
        bases = np.linalg.qr(rng.normal(size=(_ROTATIONS, len(variances), rank)))[0]
        return np.square(bases).sum(axis=2) @ variances
    # As if its directions were independent, which spreads the shares a little more.
    return rank * rng.dirichlet(np.full(len(variances), rank / 2), _ROTATIONS) @ variances


def _with_term(study: Study, term: str) -> str | None:
    """The formula with the term first, "" if there is no formula, or None if it is not valid."""
    if study.design.formula is None:
        return ""
    rest = study.design.formula.removeprefix("~").strip()
    formula = f"~ {term}" if rest == "1" else f"~ {term} + {rest}"
    try:
        build_design(formula, study.table.metadata)
    except InputError:
        return None
    return formula
