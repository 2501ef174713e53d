"""The paper's Markov chain: logistic start and transition probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus.phenotypes.chain import Posterior, infer
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.logistic import fit_logistic, softplus

_LEVEL_PRECISION = 0.1
# Until the data say otherwise, the odds of a change grow in proportion to the gap.
_GAP_PRIOR = np.array([1.0, -1.0])


@dataclass(frozen=True, eq=False)
class Transitions:
    """The log odds of state 1."""

    start: Floats
    """On a first row: the coefficients of 1 and H."""
    levels: Floats
    """After state 0 and after state 1."""
    trends: Floats
    """The coefficients of H, t and log t, which both states share."""
    gap_effects: Floats
    """The coefficient of log gap after each state."""
    onset: bool

    @classmethod
    def fit(
        cls, cohort: Cohort, design: Floats, pairs: Floats, onset: bool, precision: float
    ) -> Self:
        """Fit to pair posteriors. `precision` is that of the prior on the trends."""
        counts = pairs * cohort.row_weights[:, None, None]
        firsts = cohort.offsets[:-1]
        start = fit_logistic(
            design[firsts, :2],
            counts[firsts, 0, 1],
            cohort.weights,
            np.array([_LEVEL_PRECISION, precision]),
        )
        trials = counts[:, :, 0] + counts[:, :, 1]
        trials[firsts] = 0
        if onset:
            trials[:, 1] = 0
        rows, before = np.nonzero(trials)
        after = np.eye(2)[before]
        log_gaps = cohort.log_gaps[rows]
        fitted = fit_logistic(
            np.vstack([after.T, design[rows, 1:].T, after.T * log_gaps]).T,
            counts[rows, before, 1],
            trials[rows, before],
            np.array([_LEVEL_PRECISION] * 2 + [precision] * 3 + [1.0] * 2),
            _GAP_PRIOR[before] * log_gaps,
        )
        return cls(start, fitted[:2], fitted[2:5], _GAP_PRIOR + fitted[5:], onset)

    def blocks(self, cohort: Cohort, design: Floats) -> Floats:
        trend = sum(column * slope for column, slope in zip(design.T[1:], self.trends, strict=True))
        firsts = cohort.offsets[:-1]
        blocks = np.empty((len(design), 2, 2))
        for before in (0, 1):
            odds = trend + self.levels[before] + self.gap_effects[before] * cohort.log_gaps
            odds[firsts] = self.start[0] + self.start[1] * design[firsts, 1]
            stay_off = -softplus(odds)
            blocks[:, before, 0], blocks[:, before, 1] = stay_off, stay_off + odds
        if self.onset:
            blocks[:, 1] = -np.inf, 0
        return blocks


def vague_posterior(cohort: Cohort, design: Floats, onset: bool) -> Posterior:
    """Fill in the labels from their neighbours alone, as if episodes were rare and short."""
    vague = Transitions(np.array([-2.0, 0]), np.array([-3.0, 1]), np.zeros(3), _GAP_PRIOR, onset)
    return infer(vague.blocks(cohort, design), cohort.offsets, cohort.labels)


def state_shares(cohort: Cohort, design: Floats, onset: bool) -> Floats:
    """Return 2 x rows: how much each row counts as an example of each state.

    Between an onset's last 0 and first 1 the states are spread out. Otherwise current-status labels
    would give only last periods as cases.
    """
    if onset:
        cases = vague_posterior(cohort, design, onset).probability
        return np.stack([1 - cases, cases]) * cohort.row_weights
    return np.stack([cohort.labels == 0, cohort.labels == 1]) * cohort.row_weights
