"""One group's curves, corrected by the errors on its labelled patients, with intervals.

The estimate is augmented inverse probability weighting: predictions for the unlabelled patients,
plus the weighted errors of held-out predictions for the labelled. Its variance is linearised.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, stdtrit

from decursus._arrays import Bools, Floats, Ints, owners, take_runs
from decursus.phenotypes.curves import CURVES, HIGHEST, TERMS, Counts, carried

_FEWEST_FOLLOWED, _FEWEST_AT_RISK = 10, 5
_CELLS_PER_BLOCK = 200_000
_UPPER = 0.975
# How far the model's log odds of the condition in a first period may be out, where labels leave it
# open. Cases that were there from the start and cases that began soon after look alike.
_PREVALENT_SPREAD = 1.5


@dataclass(frozen=True, eq=False)
class Evidence:
    """The labelled patients, with `row_terms` under models that did not see them."""

    offsets: Ints
    periods: Ints
    weights: Floats
    """The number of unlabelled patients that each stands for."""
    observed: Floats
    """The terms given the labels."""
    errors: Floats
    """Those, less the terms without the labels."""
    earlier: Floats
    """The slope of `observed` in the log odds of the condition in the patient's first period."""
    multipliers: Floats
    """Refits x patients. There are refits only where labels leave periods open."""
    refitted: Floats
    """Refits x terms x rows: the terms given the labels, under each refit."""

    def take(self, patients: Ints) -> Self:
        rows, offsets = take_runs(self.offsets, patients)
        return type(self)(
            offsets,
            self.periods[rows],
            self.weights[patients],
            self.observed[:, rows],
            self.errors[:, rows],
            self.earlier[:, rows],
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
        """Return terms x patients x periods."""
        table = np.zeros((len(TERMS), len(self.weights), len(grid)))
        table[:, owners(self.offsets), np.searchsorted(grid, self.periods)] = terms
        return table


def corrected(sums: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    """Return the curves and their 95% intervals. `sums` are over all patients of the group."""
    grid, totals = sums.index.to_numpy(), sums.to_numpy().T
    ones = np.ones(len(evidence.weights))
    everyone, labelled = Counts.of(totals), Counts.of(evidence.sums(evidence.observed, ones, grid))
    # A handful of patients would add only noise, and give no measure of it.
    seen, followed = labelled.rows >= _FEWEST_FOLLOWED, labelled.followed >= _FEWEST_FOLLOWED
    at_risk = followed & (labelled.at_risk + labelled.entered >= _FEWEST_AT_RISK - 1e-9)
    enough = np.stack([seen, at_risk, followed])
    shift = Counts.of(evidence.sums(evidence.errors, evidence.weights, grid))
    counts = replace(
        everyone,
        cases=everyone.cases + seen * shift.cases,
        entered_ill=everyone.entered_ill + at_risk * shift.entered_ill,
        at_risk=np.maximum(everyone.at_risk + at_risk * shift.at_risk, everyone.at_risk / 4),
        onsets=everyone.onsets + at_risk * shift.onsets,
        episodes=everyone.episodes + followed * shift.episodes,
    )
    estimates = counts.curves()
    # While patients still enter, a curve may truly fall.
    closed = slice(np.flatnonzero(everyone.entered)[-1], None)
    for curve, sizes in (1, labelled.at_risk + labelled.entered), (2, labelled.followed):
        estimates[curve, closed] = _rising(estimates[curve, closed], sizes[closed])
    estimates = estimates.clip(0, HIGHEST)
    margins = _margins(_Slopes(counts, estimates, enough), evidence, grid, labelled.followed)
    table = {"period": grid, "patients": everyone.followed.astype(np.int64)}
    table["labelled"] = labelled.followed.astype(np.int64)
    for name, estimate, margin, shown in zip(CURVES, estimates, margins, enough, strict=True):
        # A cumulative curve rests on all the labelled so far, not just on those still followed.
        size = labelled.rows if name == "prevalence" else np.cumsum(labelled.entered)
        ends = _interval(estimate, margin, size, name != "mean_episodes")
        low, high = np.where(shown, ends, np.nan)
        table |= {name: estimate, f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(table)


def _rising(curve: Floats, labelled: Floats) -> Floats:
    """Return the nearest curve that never falls. Its noisy end must not drag down its start."""
    return isotonic_regression(curve, weights=np.cumsum(1 / (labelled.clip(0) + 1) ** 2) ** -2).x


@dataclass(frozen=True, eq=False)
class _Slopes:
    """The curves as linear functions of the sums, near their estimate."""

    counts: Counts
    estimates: Floats
    enough: Bools

    def effect(self, sums: Floats) -> Floats:
        """Return curves x patients x periods: how much each one's sums move the curves."""
        total, part = self.counts, Counts.of(sums)
        kept, hazard = total.continuing, total.hazard
        earlier = np.pad(self.estimates, ((0, 0), (1, 0)))[:, :-1]
        spared, counted = 1 - earlier[1], earlier[2]
        cases = (part.cases - total.cases / total.rows * part.rows) / total.rows
        onsets = kept * spared * (part.onsets - hazard * part.at_risk) / total.at_risk.clip(1)
        # Entering moves a curve by as much as the patient differs from those who go on.
        level = 1 - spared * (1 - hazard)
        surplus = part.entered_ill - level * part.entered
        usual = (total.entered_ill - level * total.entered) / total.followed
        onsets += (surplus - usual * part.followed) / total.followed
        usual = (total.episodes - counted * total.entered) / total.followed
        episodes = (part.episodes - counted * part.entered - usual * part.followed) / total.followed
        incidence = carried(kept * (1 - hazard), self.enough[1] * onsets)
        return np.stack([cases, incidence, carried(kept, self.enough[2] * episodes)])


def _margins(slopes: _Slopes, evidence: Evidence, grid: Ints, followed: Floats) -> Floats:
    """Return curves x periods of the standard error times Student's quantile."""
    count = len(evidence.weights)
    variance, fourth = np.zeros((2, len(CURVES), len(grid)))
    resampled = np.zeros((len(evidence.multipliers), len(CURVES), len(grid)))
    size = max(_CELLS_PER_BLOCK // len(grid), 1)
    for start in range(0, count, size):
        part = evidence.take(np.arange(start, min(start + size, count)))
        own, errors = (
            slopes.effect(part.by_patient(t, grid)) for t in (part.observed, part.errors)
        )
        weights = part.weights[:, None]
        # The cohort is a sample of patients like it, and the labelled are a sample of the cohort.
        shares = (1 + weights) * (own**2 + weights * errors**2)
        variance += shares.sum(axis=1)
        fourth += (shares**2).sum(axis=1)
        resampled += np.tensordot((part.multipliers - 1) * part.weights, errors, (1, 1))
    # Satterthwaite's degrees of freedom: few, where the variance rests on a few patients.
    noise = (fourth - variance**2 / max(count, 1)).clip(1e-300)
    freedom = np.clip(2 * variance**2 / noise, 2, (followed - 1).clip(2))

    def move(terms: Floats) -> Floats:
        return slopes.effect(evidence.sums(terms, 1 + evidence.weights, grid)[:, None])[:, 0]

    if len(resampled):
        refitted = resampled + [move(terms) for terms in evidence.refitted]
        variance += (refitted.var(axis=0, ddof=1) - resampled.var(axis=0, ddof=1)).clip(0)
        variance += (_PREVALENT_SPREAD * move(evidence.earlier)) ** 2
    return np.sqrt(variance) * stdtrit(freedom, _UPPER)


def _interval(estimate: Floats, margin: Floats, labelled: Floats, is_share: bool) -> Floats:
    """Return both ends, from the scale of logits or of logarithms."""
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
