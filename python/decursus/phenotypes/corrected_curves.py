"""Curves corrected by the cross-validated errors on the labelled patients, with intervals.

The estimate is augmented inverse probability weighting: predictions for the unlabelled patients,
plus the weighted errors of held-out predictions for the labelled. Its variance is linearised.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, stdtrit

from decursus._arrays import Bools, Floats, Ints, owners, take_runs
from decursus._parallel import Jobs, run_blocks
from decursus.data.ids import id_hashes
from decursus.data.periods import Periods
from decursus.phenotypes.curves import (
    CURVES,
    HIGHEST,
    TERMS,
    FollowUp,
    LifeTable,
    added_up,
    check_ends,
    curve_names,
    curves_of,
    followed,
    prevalent_share,
    rates_of,
    row_terms,
    sums_by_period,
)
from decursus.phenotypes.fitting import Fitting
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.inference import MixturePosterior
from decursus.phenotypes.model import ROWS_PER_BLOCK, PhenotypeModel
from decursus.phenotypes.panel import Panel, cut_by_rows

_FEWEST_FOLLOWED, _FEWEST_AT_RISK = 10, 5
_CELLS_PER_BLOCK = 50_000
_UPPER = 0.975
# How far the model's log odds of the condition in a first period may be out, where labels leave it
# open. Cases that were there from the start and cases that began soon after look alike.
_PREVALENT_SPREAD = 1.5
_REFITS = 10
_STEP = 1e-20

Sums = dict[int, pd.DataFrame]
"""By group, the sums of the unlabelled patients' predictions in each period."""


@dataclass(frozen=True, eq=False)
class _LabelledTerms:
    """The labelled patients' `row_terms`, under the models of the folds that held them out."""

    offsets: Ints
    periods: Ints
    weights: Floats
    """The number of unlabelled patients that each labelled one stands for."""
    observed: Floats
    """The terms with the labels taken as true, shape (terms, rows)."""
    errors: Floats
    """The residuals: `observed` less the terms predicted without labels."""
    prevalent_slope: Floats
    """The slope of `observed` in the log odds of the condition in the patient's first period."""
    multipliers: Floats
    """Bootstrap weights, shape (refits, patients). No refits if every period is labelled."""
    refitted: Floats
    """`observed` under each refit, shape (refits, terms, rows)."""

    def take(self, patients: Ints) -> Self:
        rows, offsets = take_runs(self.offsets, patients)
        return type(self)(
            offsets,
            self.periods[rows],
            self.weights[patients],
            self.observed[:, rows],
            self.errors[:, rows],
            self.prevalent_slope[:, rows],
            self.multipliers[:, patients],
            self.refitted[..., rows],
        )

    def standing_for(self, unlabelled: float) -> Self:
        return replace(self, weights=self.weights * (unlabelled / (self.weights.sum() or 1)))

    def sums(self, terms: Floats, weights: Floats, grid: Ints) -> Floats:
        """Return the weighted sums of the terms in each period of the grid."""
        at, each = np.searchsorted(grid, self.periods), weights[owners(self.offsets)]
        return np.array([np.bincount(at, term * each, len(grid)) for term in terms], np.float64)

    def by_patient(self, terms: Floats, grid: Ints) -> Floats:
        """Return the terms on the grid, shape (terms, patients, periods)."""
        table = np.zeros((len(TERMS), len(self.weights), len(grid)))
        table[:, owners(self.offsets), np.searchsorted(grid, self.periods)] = terms
        return table


def _with_intervals(sums: pd.DataFrame, reviewed: _LabelledTerms, onset: bool) -> pd.DataFrame:
    """Return the curves and their 95% intervals. `sums` are over all patients of the group."""
    life, totals = LifeTable.of(sums), sums.to_numpy().T
    own = reviewed.sums(reviewed.observed, np.ones(len(reviewed.weights)), life.grid)
    labelled, behind = followed(own), life.counts(own)[1]
    # A handful of patients would add only noise, and give no measure of it.
    enough = behind >= _FEWEST_FOLLOWED - 1e-9
    enough[[1, 4]] = (labelled >= _FEWEST_FOLLOWED) & (behind[[1, 4]] >= _FEWEST_AT_RISK - 1e-9)
    errors = reviewed.sums(reviewed.errors, reviewed.weights, life.grid)
    plain = life.counts(totals)
    counts = plain + enough * life.counts(errors)
    counts[1] = np.maximum(counts[1], plain[1] / 4)
    # The prevalent are among those ill in their first period, but each count has its own error.
    ill, ill_error = (each[TERMS.index("entered_ill")].cumsum() for each in (totals, errors))
    counts[0, 3] = np.minimum(counts[0, 3], ill + enough[3] * ill_error)
    estimates = curves_of(rates_of(counts))
    for curve in 1, 2:
        estimates[curve] = _rising(
            estimates[curve], np.maximum.accumulate(behind[curve, ::-1])[::-1]
        )
    estimates = estimates.clip(0, HIGHEST)
    # The share at entry rests on all who have entered, however few are still followed.
    sizes = np.array([labelled, labelled, labelled, behind[3]])
    margins = _margins(_Influence(life, counts, enough), reviewed, life.grid, sizes)
    table = {"period": life.grid, "patients": followed(totals).astype(np.int64)}
    table["labelled"] = labelled.astype(np.int64)
    for at, name in enumerate(curve_names(onset)):
        # A cumulative curve rests on all the labelled so far, not just on those still followed.
        size = behind[0 if name == "prevalence" else 3]
        ends = _interval(estimates[at], margins[at], size, name != "mean_episodes")
        low, high = np.where(enough[at], ends, np.nan)
        table |= {name: estimates[at], f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(table)


def _rising(curve: Floats, labelled: Floats) -> Floats:
    """Return the nearest curve that never falls. Its noisy end must not drag down its start."""
    return isotonic_regression(curve, weights=np.cumsum(1 / (labelled.clip(0) + 1) ** 2) ** -2).x


@dataclass(frozen=True, eq=False)
class _Influence:
    """The influence function: the curves as linear in the sums, near their estimate."""

    life: LifeTable
    counts: Floats
    enough: Bools
    """Which rates the labelled patients correct, shape (rates, periods)."""

    def effect(self, sums: Floats) -> Floats:
        """Return how far each patient's sums move the curves, shape (curves, patients, periods)."""
        rates, (above, below) = rates_of(self.counts)[:, None], self.life.counts(sums)
        moves = (above - rates * below) * (self.enough / self.counts[1].clip(1))[:, None]
        # A complex step gives the derivative to the last digit.
        return curves_of(rates + moves * _STEP * 1j).imag / _STEP


def _margins(
    influence: _Influence, reviewed: _LabelledTerms, grid: Ints, labelled: Floats
) -> Floats:
    """Return the standard errors times Student's quantile, shape (curves, periods)."""
    count = len(reviewed.weights)
    moments = np.zeros((4, len(CURVES), len(grid)))
    resampled = np.zeros((len(reviewed.multipliers), len(CURVES), len(grid)))
    size = max(_CELLS_PER_BLOCK // len(grid), 1)
    for start in range(0, count, size):
        part = reviewed.take(np.arange(start, min(start + size, count)))
        own, errors = (
            influence.effect(part.by_patient(t, grid)) for t in (part.observed, part.errors)
        )
        weights = part.weights[:, None]
        # The cohort is a sample of patients like it, and the labelled are a sample of the cohort.
        cohort, review = (1 + weights) * own**2, (1 + weights) * weights * errors**2
        moments += np.sum([cohort, review, cohort**2, review * weights * errors], axis=2)
        resampled += np.tensordot((part.multipliers - 1) * part.weights, errors, (1, 1))
    # Satterthwaite's degrees of freedom: few, where the variance rests on a few patients. Errors
    # raise the variance as they move the estimate, so they matter only as far as they are skewed.
    cohort, review, fourth, third = moments
    variance = cohort + review
    noise = (fourth - cohort**2 / max(count, 1) + third**2 / review.clip(1e-300)).clip(1e-300)
    freedom = np.clip(2 * variance**2 / noise, 2, (labelled - 1).clip(2))

    def move(terms: Floats) -> Floats:
        return influence.effect(reviewed.sums(terms, 1 + reviewed.weights, grid)[:, None])[:, 0]

    if len(resampled):
        refitted = resampled + [move(terms) for terms in reviewed.refitted]
        variance += (refitted.var(axis=0, ddof=1) - resampled.var(axis=0, ddof=1)).clip(0)
        variance += (_PREVALENT_SPREAD * move(reviewed.prevalent_slope)) ** 2
    return np.sqrt(variance) * stdtrit(freedom, _UPPER)


def _interval(estimate: Floats, margin: Floats, labelled: Floats, is_share: bool) -> Floats:
    """Return the interval's ends, shape (2, periods), on the scale of logits or logarithms."""
    signs = np.array([[-1], [1]])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if is_share:
            ends = expit(logit(estimate) + signs * margin / (estimate * (1 - estimate)))
        else:
            ends = estimate * np.exp(signs * margin / estimate)
    room = np.minimum(estimate, 1 - estimate) if is_share else estimate
    # The transformation explodes near a bound, so the plain interval limits it.
    ends = np.clip(ends, estimate - 1.5 * margin, estimate + 1.5 * margin)
    ends = np.where(room > 1e-9, ends, estimate + signs * margin)
    # Few cases give a small variance, yet there may be 3 more in as many patients as were labelled.
    unseen, rare = 3 / labelled.clip(3), (estimate < 0.5) | (not is_share)
    low = np.minimum(ends[0], estimate - ~rare * unseen)
    high = np.maximum(ends[1], estimate + rare * unseen)
    return np.clip([low, high], 0, 1 if is_share else None)


@dataclass(frozen=True, eq=False)
class UnlabelledSums:
    """Sums the predictions of unlabelled patients. It holds no record, so workers may have it."""

    folds: Sequence[PhenotypeModel]
    seed: int
    groups: Groups | None
    prevalent: float
    """The share of the cases in a first period that predate the record."""

    def __call__(self, periods: Periods, n_jobs: Jobs = 1, included: Bools | bool = True) -> Sums:
        """Predict each patient by a random fold's model, since those have measured errors."""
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
            panel = model.features.panel(periods, block[2])
            follow_up = FollowUp.of(periods, block[2], self.prevalent, False)
            return sums_by_period(
                panel.periods, row_terms(panel, model.posterior(panel, False), follow_up)
            )

        sums: dict[int, list[pd.DataFrame]] = {}
        for block, part in zip(blocks, run_blocks(work, blocks, n_jobs, "Curves"), strict=True):
            sums.setdefault(block[0], []).append(part)
        return {group: added_up(parts) for group, parts in sums.items()}


@dataclass(frozen=True, eq=False)
class CurveCorrection:
    """Turns the sums of all parts of the cohort into curves."""

    summing: UnlabelledSums
    reviewed: _LabelledTerms
    ids: pd.Index
    """The labelled patients' ids, in the order of `reviewed`."""

    @classmethod
    def of(cls, fitting: Fitting, periods: Periods, groups: Groups | None, n_jobs: Jobs) -> Self:
        """Measure the errors of a fit to `periods` on its labelled patients."""
        fitting = fitting.for_curves(n_jobs)
        positions, weights = fitting.training.positions, fitting.training.labelled.weights
        share = prevalent_share(periods, positions, weights) * fitting.training.background.onset
        reviewed = _labelled_terms(fitting, periods, share, n_jobs)
        summing = UnlabelledSums(fitting.folds, fitting.seed, groups, share)
        return cls(summing, reviewed, periods.ids[positions])

    def curves(self, shares: Sequence[Sums]) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return the curves of everybody and, if there are groups, of each."""
        predicted = [part for share in shares for part in share.values()]
        check_ends(_total(self.reviewed, predicted))
        whole = self._table(self.reviewed, predicted)
        if (groups := self.summing.groups) is None:
            return whole, None
        codes, tables = groups.of_patients(self.ids), []
        for code in sorted(set(codes).union(*shares)):
            own = self.reviewed.take(np.flatnonzero(codes == code))
            tables.append(self._table(own, [share[code] for share in shares if code in share]))
            tables[-1].insert(0, "group", groups.names[code])
        by_group = pd.concat(tables, ignore_index=True)
        by_group.attrs["by"] = groups.variable
        return whole, by_group

    def _table(self, reviewed: _LabelledTerms, predicted: list[pd.DataFrame]) -> pd.DataFrame:
        unlabelled = sum(part["entered"].sum() for part in predicted)
        sums, onset = _total(reviewed, predicted), self.summing.folds[0].onset
        return _with_intervals(sums, reviewed.standing_for(unlabelled), onset)


def _total(reviewed: _LabelledTerms, predicted: list[pd.DataFrame]) -> pd.DataFrame:
    known = [sums_by_period(reviewed.periods, reviewed.observed)] if len(reviewed.weights) else []
    return added_up([*predicted, *known])


def _labelled_terms(
    fitting: Fitting, periods: Periods, prevalent: float, n_jobs: Jobs
) -> _LabelledTerms:
    """Return each labelled patient's terms, by the model of the fold that held them out."""
    labelled, positions = fitting.training.labelled, fitting.training.positions
    onset = fitting.training.background.onset
    folds = labelled.folds(len(fitting.folds))
    observed, predicted, prevalent_slope = np.empty((3, len(TERMS), len(labelled.periods)))
    for fold, model in enumerate(fitting.folds):
        held, rows = labelled.take(np.flatnonzero(folds == fold)), (folds == fold)[labelled.owners]
        told, untold = (
            FollowUp.of(periods, positions[folds == fold], prevalent, each)
            for each in (onset, False)
        )
        found = _held_out_terms(model, held, told, untold)
        observed[:, rows], predicted[:, rows], prevalent_slope[:, rows] = found
    # The correction removes the fit's own noise only in labelled periods. Where labels leave
    # periods open, bootstrap refits measure that noise.
    multipliers: Floats = np.empty((0, len(labelled)))
    refitted = np.empty((0, *observed.shape))
    if not labelled.known.all():
        multipliers, refits = fitting.bootstrap(_REFITS, n_jobs)
        told = FollowUp.of(periods, positions, prevalent, onset)
        refitted = np.array(
            [row_terms(labelled, m.posterior(labelled, True), told) for m in refits]
        )
    weights = (labelled.weights * fitting.training.patients / len(labelled) - 1).clip(1e-9)
    terms = observed, observed - predicted, prevalent_slope
    return _LabelledTerms(
        labelled.offsets, labelled.periods, weights, *terms, multipliers, refitted
    )


def _held_out_terms(
    model: PhenotypeModel, held: Panel, told: FollowUp, untold: FollowUp
) -> tuple[Floats, Floats, Floats]:
    """Return the `row_terms` with labels and without, and `prevalent_slope`."""
    members, firsts = model.members(held), held.offsets[:-1]
    given = MixturePosterior.infer(members, held, held.labels)
    chance, labels = given.probability[firsts], held.labels.copy()
    labels[firsts[chance > 0]] = 1
    predicted = row_terms(held, MixturePosterior.infer(members, held, held.no_labels), untold)
    prevalent = row_terms(held, MixturePosterior.infer(members, held, labels), told)
    observed = row_terms(held, given, told)
    return observed, predicted, chance[held.owners] * (prevalent - observed)
