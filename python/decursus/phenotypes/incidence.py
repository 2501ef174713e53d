"""Corrected curves for a cohort and its groups, from the models of the folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Bools, Floats, Ints
from decursus._parallel import Jobs, run_blocks
from decursus.data.ids import id_hashes, line_up
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.cohort import cut_by_rows
from decursus.phenotypes.correction import Evidence, corrected
from decursus.phenotypes.curves import TERMS, added_up, row_terms, sums_by
from decursus.phenotypes.fitting import Fitting
from decursus.phenotypes.model import ROWS_PER_BLOCK, PhenotypeModel

_REFITS = 10
_MOST_GROUPS = 50
_MISSING = "(missing)"


def group_codes(by: ArrayLike | None, periods: Periods) -> tuple[Ints, list[Any]]:
    """Return each patient's group, and the groups' names. Blanks make a group of their own."""
    if by is None:
        return np.zeros(len(periods), np.int64), [None]
    if isinstance(by, pd.Series):
        by = line_up(by.to_frame(), periods.ids).iloc[:, 0]
    if np.shape(by) != (len(periods),):
        raise InputError(
            "Give one group for each patient: in the order of the ids, or as a Series by id."
        )
    codes, names = pd.Series(by).factorize(sort=True)
    if len(names) > _MOST_GROUPS:
        raise InputError(
            f"There are {len(names):,} groups, and the limit is {_MOST_GROUPS}. "
            "Put the values in a few bands."
        )
    return np.where(codes < 0, len(names), codes), [*names, _MISSING]


def corrected_curves(
    periods: Periods,
    included: Bools,
    by: ArrayLike | None,
    fitting: Fitting,
    models: Sequence[PhenotypeModel],
    n_jobs: Jobs,
) -> pd.DataFrame:
    """Return the curves of each group. `models` are those fitted without each fold."""
    groups, names = group_codes(by, periods)
    positions = fitting.training.positions
    unlabelled = included & ~periods.labelled
    evidence = _evidence(fitting, models, included.sum(), n_jobs)
    predicted = _predicted_sums(periods, unlabelled, groups, models, fitting.seed, n_jobs)
    tables = []
    for group in np.unique(groups[included]):
        own = evidence.take(np.flatnonzero(groups[positions] == group))
        own.weights[:] *= (unlabelled & (groups == group)).sum() / (own.weights.sum() or 1)
        known = [sums_by(own.periods, own.observed)] if len(own.weights) else []
        tables.append(corrected(added_up([*predicted.get(group, ()), *known]), own))
        if by is not None:
            tables[-1].insert(0, "group", names[group])
    return pd.concat(tables, ignore_index=True)


def _predicted_sums(
    periods: Periods,
    unlabelled: Bools,
    groups: Ints,
    models: Sequence[PhenotypeModel],
    seed: int,
    n_jobs: Jobs,
) -> dict[int, list[pd.DataFrame]]:
    """Return each group's sums by block. The folds' models share out the patients at random.

    The errors are those of these models, so it is their predictions that the errors correct.
    """
    folds = id_hashes(periods.ids, seed) % np.uint64(len(models))
    blocks = []
    for group in np.unique(groups[unlabelled]):
        for fold, model in enumerate(models):
            own = np.flatnonzero(unlabelled & (groups == group) & (folds == fold))
            cuts = cut_by_rows(periods.lengths[own], ROWS_PER_BLOCK)
            blocks += [(group, model, own[cut]) for cut in cuts]

    def work(block: tuple[int, PhenotypeModel, Ints]) -> pd.DataFrame:
        _, model, patients = block
        cohort = model.features.cohort(periods.take(patients))
        return sums_by(cohort.periods, row_terms(cohort, model.posterior(cohort, False)))

    sums: dict[int, list[pd.DataFrame]] = {}
    for block, part in zip(blocks, run_blocks(work, blocks, n_jobs, "Curves"), strict=True):
        sums.setdefault(block[0], []).append(part)
    return sums


def _evidence(
    fitting: Fitting, models: Sequence[PhenotypeModel], everyone: int, n_jobs: Jobs
) -> Evidence:
    labelled = fitting.training.labelled
    folds = labelled.folds(len(models))
    observed, predicted = np.empty((2, len(TERMS), len(labelled.periods)))
    for fold, model in enumerate(models):
        held, rows = labelled.take(np.flatnonzero(folds == fold)), (folds == fold)[labelled.owners]
        for terms, use_labels in (observed, True), (predicted, False):
            terms[:, rows] = row_terms(held, model.posterior(held, use_labels))
    # Errors on whole histories cancel the fit's own noise. In open periods, nothing does.
    multipliers: Floats = np.empty((0, len(labelled)))
    refitted = np.empty((0, *observed.shape))
    if not labelled.known.all():
        multipliers, refits = fitting.bootstrap(_REFITS, n_jobs)
        refitted = np.array([row_terms(labelled, m.posterior(labelled, True)) for m in refits])
    weights = (labelled.weights * everyone / len(labelled) - 1).clip(1e-9)
    errors = observed - predicted
    return Evidence(
        labelled.offsets, labelled.periods, weights, observed, errors, multipliers, refitted
    )
