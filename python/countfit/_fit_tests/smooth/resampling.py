"""How the smooth statistics get their p-values: from shared resamples, or each from its own."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from countfit._calibration.aggregate import benjamini_hochberg, null_fraction
from countfit._calibration.calibration import Calibration, Scores, calibrate, join
from countfit._calibration.conclusion import evidence_of
from countfit._calibration.control import (
    FEWEST_CONTROL_FEATURES,
    control_tables,
    copies_needed,
    typical_models,
)
from countfit._calibration.evidence import TableEvidence
from countfit._calibration.fraction import storey_fraction
from countfit._calibration.sharing import Places, place
from countfit._calibration.table_test import CERTAIN_Q, TABLE_LEVEL, WIDESPREAD
from countfit._design.study import Study
from countfit._design.subsets import affordable

from .statistic import Budget, Found, Smooth, scores_of, tested_rows

# Fewer features are too unlike one another to share resamples, and cheap to resample one by one.
FEWEST_TO_SHARE = 50
# The shared resamples: as many as hold so many counts, within bounds and so many for each feature.
_SHARED_COUNTS, _MOST_SHARED, _MOST_COPIES = 2_000_000, 20_000, 40

# Sixteen know a p-value to 25%. Every feature gets the first round, and a few get the others.
FIRST_ROUND = Budget(999, 16)
LATER_ROUNDS = (Budget(9_999, 5), Budget(99_999, 5))
# A feature is resampled further only while its q-value could be above this ...
SMALL_Q = 0.05
# ... and, where resamples are shared, if the extended tail gives it one below these: in
# the first round of its own, and in later ones.
HOPEFUL_Q, LIKELY_Q = 0.3, 0.1
# After shared resamples, a feature's own stop once this many have beaten it.
_ENOUGH = 3
# The counts that one round of those may simulate.
_MOST_DRAWN = 2_000_000_000
# The control's smallest p-values are not followed one by one, so it needs fewer resamples.
CONTROL = Budget(199, FIRST_ROUND.enough)


class Resampled(NamedTuple):
    found: Found
    scores: Scores
    calibration: Calibration
    pvalues: np.ndarray | None = None
    evidence: TableEvidence | None = None
    """Both as in `conclude`."""


def resampled(test: Smooth, study: Study, *, rough: bool = False) -> Resampled:
    """`rough` p-values will do where only the large ones count."""
    if not shares_resamples(study, len(study.testable)):
        return _one_by_one(test, study)
    (found,) = test.run([study], None, "smooth test")
    if not shares_resamples(study, len(rows := tested_rows(found))):
        return _one_by_one(test, study)
    controls = control_tables(study, (copies_needed if rough else control_copies)(study, len(rows)))
    theirs = test.run(controls, None, "smooth test of the control")
    if sum(len(tested_rows(each)) for each in theirs) < FEWEST_TO_SHARE:
        return _one_by_one(test, study)
    scores, calibration, places = shared([found], theirs, study.seed_for("places"))
    if rough:
        return Resampled(found, scores, calibration)
    evidence = evidence_of(study, found["feature"][rows], scores, calibration)
    # Unless the table shows widespread misfit, single features must show theirs beyond doubt.
    fraction = storey_fraction(places.continuous)
    small_q = SMALL_Q if evidence.pvalue < TABLE_LEVEL and fraction >= WIDESPREAD else CERTAIN_Q
    pvalues = _sharpened(replace(test, source=typical_models(study)), study, found, places, small_q)
    return Resampled(found, scores, calibration, pvalues, evidence)


def shares_resamples(study: Study, n_tested: int) -> bool:
    return study.calibrate and not study.n_resamples and n_tested >= FEWEST_TO_SHARE


def control_copies(study: Study, n_tested: int) -> int:
    """How many control tables the test takes."""
    if not shares_resamples(study, n_tested):
        return copies_needed(study, n_tested)
    # Features with too few reads are simulated too.
    counts = _SHARED_COUNTS * n_tested // max(study.table.shape[0], n_tested)
    wanted = affordable(study, counts, FEWEST_CONTROL_FEATURES, _MOST_SHARED)
    return copies_needed(study, n_tested, min(wanted, _MOST_COPIES * n_tested))


def shared(
    tables: list[Found], controls: list[Found], seed: int
) -> tuple[Scores, Calibration, Places]:
    """The features of all `tables`, placed among those of all `controls`."""
    own, control = (join([scores_of(found) for found in part]) for part in (tables, controls))
    statistics = np.concatenate([f["statistic"][tested_rows(f)] for f in (*tables, *controls)])
    places = place(statistics, np.vstack([own.traits, control.traits]), len(own.raw), seed)
    control = control._replace(raw=places.control, continuous=places.control)
    own = own._replace(raw=places.ceiling, continuous=places.continuous)
    return own, Calibration(control, shared=True), places


def _sharpened(
    test: Smooth, study: Study, found: Found, places: Places, small_q: float
) -> np.ndarray:
    """The p-values, after resamples of their own for the few features that need finer ones.

    The choice never looks at the random place of a p-value within its range. `found` is updated.
    """
    rows, m = tested_rows(found), len(places.beaten)
    pvalues, ceiling, done = places.continuous.copy(), places.ceiling, places.compared.copy()
    guess, unresolved = places.extended.copy(), places.beaten == 0
    found["pvalue_raw"][rows], found["n_resamples"][rows] = ceiling, done
    for bar in chain([HOPEFUL_Q], repeat(LIKELY_Q)):
        hopeful = benjamini_hochberg(guess) < bar
        stuck = np.flatnonzero(unresolved & hopeful & (benjamini_hochberg(ceiling) > small_q))
        if not len(stuck):
            break
        # Enough for a small q-value if all of them hold out.
        needed = m / (0.8 * small_q * np.sum(unresolved & hopeful))
        affordable = _MOST_DRAWN / len(stuck) / len(study.size_factors)
        count = int(min(max(needed, 3 * done[stuck].min()), LATER_ROUNDS[-1].resamples, affordable))
        if not len(stuck := stuck[done[stuck] < count]):
            break
        label = f"smooth test, {count:,} resamples"
        (own,) = test.run([study], Budget(count, _ENOUGH), label, found["feature"][rows[stuck]])
        for name in ("pvalue_raw", "n_resamples", "failed_fits", "drawn"):
            found[name][rows[stuck]] = own[name]
        # They stay in the range in which the shared resamples put them.
        pvalues[stuck] = np.minimum(own["pvalue_continuous"], places.ceiling[stuck])
        ceiling[stuck], done[stuck] = np.minimum(own["pvalue_raw"], places.ceiling[stuck]), count
        unresolved[stuck] = own["n_resamples"] == count
        guess[stuck] = np.where(unresolved[stuck], guess[stuck], ceiling[stuck])
    return pvalues


def _one_by_one(test: Smooth, study: Study) -> Resampled:
    """The paper's bootstrap of each feature, and the same of each control feature."""
    fixed = study.n_resamples
    (found,) = test.run([study], Budget(fixed) if fixed else FIRST_ROUND, "smooth test")
    budget = Budget(min(fixed, CONTROL.resamples)) if fixed else CONTROL
    calibration = calibrate(
        study,
        len(tested_rows(found)),
        lambda controls: map(scores_of, test.run(controls, budget, "smooth test of the control")),
    )
    if not fixed:
        _refine(test, study, found, calibration)
    return Resampled(found, scores_of(found), calibration)


def _refine(test: Smooth, study: Study, found: Found, calibration: Calibration) -> None:
    """Resamples further, in place, the features that only resolution keeps from a small q-value.

    A later round repeats the earlier resamples and goes on, so its p-value lies within the range
    that the earlier one stood for, unless the more thorough fits of a long run correct that. The
    choice looks at the top of that range, never at the random place within it, which keeps the
    p-values uniform.
    """
    done, rows = FIRST_ROUND.resamples, tested_rows(found)
    for budget in LATER_ROUNDS:
        scores = scores_of(found)
        unresolved = (found["n_resamples"][rows] == done) & (
            np.rint(scores.raw * (done + 1)) <= budget.enough
        )
        ceiling = calibration(scores._replace(continuous=scores.raw))
        if not len(stuck := rows[unresolved & (null_fraction(ceiling).qvalues > SMALL_Q)]):
            return
        label = f"smooth test, {budget.resamples:,} resamples"
        for name, values in test.run([study], budget, label, found["feature"][stuck])[0].items():
            found[name][stuck] = values
        done = budget.resamples
