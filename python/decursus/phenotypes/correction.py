"""One group's curves, corrected by the errors on its labelled patients, with intervals.

The estimate is augmented inverse probability weighting: predictions for the unlabelled patients,
plus the weighted errors of held-out predictions for the labelled. Its variance is linearised.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, stdtrit

from decursus._arrays import Bools, Floats, Ints, owners, take_runs
from decursus.phenotypes.curves import CURVES, TERMS, Counts

_FEWEST_FOLLOWED, _FEWEST_AT_RISK = 10, 5
_CELLS_PER_BLOCK = 200_000
_UPPER = 0.975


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
            self.multipliers[:, patients],
            self.refitted[..., rows],
        )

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
    followed = labelled.followed >= _FEWEST_FOLLOWED
    at_risk = followed & (labelled.at_risk >= _FEWEST_AT_RISK - 1e-9)
    enough = np.stack([followed, at_risk, followed])
    shift = Counts.of(evidence.sums(evidence.errors, evidence.weights, grid))
    counts = Counts(
        everyone.rows,
        everyone.cases + followed * shift.cases,
        everyone.followed,
        np.maximum(everyone.at_risk + at_risk * shift.at_risk, everyone.at_risk / 4),
        everyone.onsets + at_risk * shift.onsets,
        everyone.episodes + followed * shift.episodes,
    )
    prevalence, _, episodes = counts.curves()
    # A correction may be negative in one period; cutting it off there would bias the sum.
    survival = np.cumprod(1 - (counts.onsets / counts.at_risk.clip(1e-9)).clip(-1, 1))
    estimates = (
        prevalence.clip(0, 1),
        _rising(1 - survival, labelled.at_risk).clip(0, 1),
        _rising(episodes, labelled.followed).clip(0),
    )
    margins = _margins(_Slopes(counts, 1 - estimates[1], enough), evidence, grid, labelled.followed)
    table = {"period": grid, "patients": everyone.followed.astype(np.int64)}
    table["labelled"] = labelled.followed.astype(np.int64)
    for name, estimate, margin, shown in zip(CURVES, estimates, margins, enough, strict=True):
        ends = _interval(estimate, margin, labelled.followed, name != "mean_episodes")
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
    survival: Floats
    enough: Bools

    def effect(self, sums: Floats) -> Floats:
        """Return curves x patients x periods: how much each one's sums move the curves."""
        total, part = self.counts, Counts.of(sums)
        cases = (part.cases - total.cases / total.rows * part.rows) / total.rows
        spared = (total.at_risk - total.onsets).clip(1)
        onsets = (part.onsets - total.hazard * part.at_risk) / spared
        episodes = (
            part.episodes - total.episodes / total.followed * part.followed
        ) / total.followed
        later = np.cumsum(self.enough[1:, None] * np.stack([onsets, episodes]), axis=-1)
        return np.stack([cases, self.survival * later[0], later[1]])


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
    if len(resampled):
        moves = np.array(
            [
                slopes.effect(evidence.sums(terms, 1 + evidence.weights, grid)[:, None])[:, 0]
                for terms in evidence.refitted
            ]
        )
        variance += ((resampled + moves).var(axis=0, ddof=1) - resampled.var(axis=0, ddof=1)).clip(
            0
        )
    return np.sqrt(variance) * stdtrit(freedom, _UPPER)


def _interval(estimate: Floats, margin: Floats, followed: Floats, is_share: bool) -> Floats:
    """Return both ends, from the scale of logits or of logarithms."""
    signs = np.array([[-1], [1]])
    # Where no case was seen, there may still be 3 in as many patients as were labelled.
    unseen = 3 / followed.clip(3)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if is_share:
            ends = expit(logit(estimate) + signs * margin / (estimate * (1 - estimate)))
        else:
            ends = estimate * np.exp(signs * margin / estimate)
    room = np.minimum(estimate, 1 - estimate) if is_share else estimate
    # The transformation explodes near a bound, so the plain interval limits it.
    ends = np.clip(ends, estimate - 1.5 * margin, estimate + 1.5 * margin)
    ends = np.where(room > 1e-9, ends, estimate + signs * np.maximum(margin, unseen))
    return ends.clip(0, 1 if is_share else None)
