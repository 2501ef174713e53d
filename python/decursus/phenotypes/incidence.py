"""Corrected curves for a cohort and its groups, from the models of the folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Floats, Ints
from decursus._parallel import Jobs, run_blocks
from decursus.data.ids import id_hashes
from decursus.data.periods import Periods
from decursus.phenotypes.cohort import Cohort, cut_by_rows
from decursus.phenotypes.correction import Evidence, corrected
from decursus.phenotypes.curves import TERMS, added_up, curve_sums, row_terms, sums_by
from decursus.phenotypes.fitting import Fitting
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.mixture import Mixture
from decursus.phenotypes.model import ROWS_PER_BLOCK, PhenotypeModel

_REFITS = 10

Sums = dict[int, pd.DataFrame]
"""By group, the sums of the unlabelled patients' predictions in each period."""


@dataclass(frozen=True, eq=False)
class Summing:
    """Sums any part of the cohort. It holds no patient's record, so workers may have it."""

    folds: Sequence[PhenotypeModel]
    seed: int
    groups: Groups | None

    def __call__(self, periods: Periods, n_jobs: Jobs = 1, included: Bools | bool = True) -> Sums:
        """The folds' models share out the patients at random: theirs are the measured errors."""
        count, lengths = len(self.folds), periods.lengths
        cells = (id_hashes(periods.ids, self.seed) % np.uint64(count)).astype(np.int64)
        if self.groups is not None:
            cells += count * self.groups.of_patients(periods.ids)
        cells[periods.labelled | np.logical_not(included)] = -1
        blocks: list[tuple[int, int, Ints]] = []
        for cell in np.unique(cells[cells >= 0]).tolist():
            own = np.flatnonzero(cells == cell)
            cuts = cut_by_rows(lengths[own], ROWS_PER_BLOCK)
            blocks += [(cell // count, cell % count, own[cut]) for cut in cuts]

        def work(block: tuple[int, int, Ints]) -> pd.DataFrame:
            model = self.folds[block[1]]
            cohort = model.features.cohort(periods, block[2])
            return curve_sums(cohort, model.posterior(cohort, False))

        sums: dict[int, list[pd.DataFrame]] = {}
        for block, part in zip(blocks, run_blocks(work, blocks, n_jobs, "Curves"), strict=True):
            sums.setdefault(block[0], []).append(part)
        return {group: added_up(parts) for group, parts in sums.items()}


@dataclass(frozen=True, eq=False)
class Correction:
    """Turns the sums of all parts of the cohort into curves."""

    summing: Summing
    evidence: Evidence
    ids: pd.Index
    """Those of the labelled patients, in the order of the evidence."""

    @classmethod
    def of(cls, fitting: Fitting, periods: Periods, groups: Groups | None, n_jobs: Jobs) -> Self:
        """`periods` are those of the fit."""
        fitting = fitting.for_curves(n_jobs)
        summing = Summing(fitting.folds, fitting.seed, groups)
        return cls(summing, _evidence(fitting, n_jobs), periods.ids[fitting.training.positions])

    def curves(self, shares: Sequence[Sums]) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return the curves of everybody and, if there are groups, of each."""
        whole = _table(self.evidence, (part for share in shares for part in share.values()))
        if (groups := self.summing.groups) is None:
            return whole, None
        codes, tables = groups.of_patients(self.ids), []
        for code in sorted(set(codes).union(*shares)):
            own = self.evidence.take(np.flatnonzero(codes == code))
            tables.append(_table(own, (share[code] for share in shares if code in share)))
            tables[-1].insert(0, "group", groups.names[code])
        return whole, pd.concat(tables, ignore_index=True)


def _table(evidence: Evidence, parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    predicted = list(parts)
    known = [sums_by(evidence.periods, evidence.observed)] if len(evidence.weights) else []
    unlabelled = sum(part["entered"].sum() for part in predicted)
    return corrected(added_up([*predicted, *known]), evidence.standing_for(unlabelled))


def _evidence(fitting: Fitting, n_jobs: Jobs) -> Evidence:
    labelled = fitting.training.labelled
    folds = labelled.folds(len(fitting.folds))
    observed, predicted, earlier = np.empty((3, len(TERMS), len(labelled.periods)))
    for fold, model in enumerate(fitting.folds):
        held, rows = labelled.take(np.flatnonzero(folds == fold)), (folds == fold)[labelled.owners]
        observed[:, rows], predicted[:, rows], earlier[:, rows] = _held_out_terms(model, held)
    # Errors on whole histories cancel the fit's own noise. In open periods, nothing does.
    multipliers: Floats = np.empty((0, len(labelled)))
    refitted = np.empty((0, *observed.shape))
    if not labelled.known.all():
        multipliers, refits = fitting.bootstrap(_REFITS, n_jobs)
        refitted = np.array([row_terms(labelled, m.posterior(labelled, True)) for m in refits])
    weights = (labelled.weights * fitting.training.patients / len(labelled) - 1).clip(1e-9)
    terms = observed, observed - predicted, earlier
    return Evidence(labelled.offsets, labelled.periods, weights, *terms, multipliers, refitted)


def _held_out_terms(model: PhenotypeModel, held: Cohort) -> tuple[Floats, Floats, Floats]:
    """Return the terms with the labels, without them, and as `Evidence.earlier`."""
    members, firsts = model.members(held), held.offsets[:-1]
    given = Mixture.infer(members, held, held.labels)
    chance, labels = given.probability[firsts], held.labels.copy()
    labels[firsts[chance > 0]] = 1
    predicted, prevalent = (
        row_terms(held, Mixture.infer(members, held, each)) for each in (held.no_labels, labels)
    )
    observed = row_terms(held, given)
    return observed, predicted, chance[held.owners] * (prevalent - observed)
