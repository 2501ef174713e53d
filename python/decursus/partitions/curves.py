"""Corrected curves of a whole cohort: the workers' sums, and the labelled patients' errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from decursus._parallel import Jobs
from decursus.data.ids import match_ids
from decursus.data.periods import Periods
from decursus.phenotypes.correction import corrected
from decursus.phenotypes.curves import added_up, sums_by
from decursus.phenotypes.fitting import Fitting
from decursus.phenotypes.incidence import _evidence, _predicted_sums, group_codes
from decursus.phenotypes.model import PhenotypeModel

Sums = dict[Any, tuple[int, pd.DataFrame]]
"""By group, the number of unlabelled patients, and the sums of their predictions by period."""


@dataclass(frozen=True)
class Summing:
    """Sums a partition's unlabelled patients, under the models of the folds."""

    folds: Sequence[PhenotypeModel]
    seed: int
    by: "pd.Series[Any] | None"

    def __call__(self, periods: Periods) -> Sums:
        by, unlabelled = self.by, ~periods.labelled
        rows = None if by is None else match_ids(by.index, periods.ids)
        own = None if by is None else by.reset_index(drop=True).reindex(rows).array
        groups, names = group_codes(own, periods)
        sums = _predicted_sums(periods, unlabelled, groups, self.folds, self.seed, 1)
        sizes = np.bincount(groups[unlabelled])
        return {names[group]: (sizes[group], added_up(blocks)) for group, blocks in sums.items()}


def whole_curves(
    fitted_to: Periods,
    fitting: Fitting,
    summing: Summing,
    shares: Sequence[Sums],
    everyone: int,
    n_jobs: Jobs,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return what `SAMGEP.corrected_curves` would, for everybody and by group."""
    evidence = _evidence(fitting, summing.folds, everyone, n_jobs)

    def curves(labelled: Any, parts: list[tuple[int, pd.DataFrame]]) -> pd.DataFrame:
        own = evidence.take(np.flatnonzero(labelled))
        own.weights[:] *= sum(size for size, _ in parts) / (own.weights.sum() or 1)
        known = [sums_by(own.periods, own.observed)] if len(own.weights) else []
        return corrected(added_up([*(sums for _, sums in parts), *known]), own)

    positions = fitting.training.positions
    whole = curves(np.ones(len(positions)), [part for share in shares for part in share.values()])
    if summing.by is None:
        return whole, None
    codes, names = group_codes(summing.by, fitted_to)
    seen = {name for share in shares for name in share} | {names[c] for c in codes[positions]}
    # A group too small to have been sampled comes after the others.
    names += sorted(seen - set(names), key=str)
    tables = {
        name: curves(codes[positions] == code, [share[name] for share in shares if name in share])
        for code, name in enumerate(names)
        if name in seen
    }
    frames = [table.assign(group=name)[["group", *table]] for name, table in tables.items()]
    return whole, pd.concat(frames, ignore_index=True)
