"""Cohort curves from sums by period, which add up over any blocks of patients."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dtbtrs

from decursus._arrays import Floats, Ints
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.mixture import Mixture

CURVES = ("prevalence", "cumulative_incidence", "mean_episodes")
HIGHEST = np.array([[1], [1], [np.inf]])
TERMS = ("rows", "cases", "entered", "entered_ill", "left", "left_well", "onsets", "episodes")


def row_terms(cohort: Cohort, posterior: Mixture) -> Floats:
    """Return what each row adds to each of `TERMS`. An onset follows a period without one."""
    first = cohort.gaps == 0
    last = np.roll(first, -1)
    cumulative, episodes = posterior.cumulative_probability, posterior.expected_episodes
    return np.stack(
        [
            np.ones(len(first)),
            posterior.probability,
            first,
            first * cumulative,
            last,
            last * (1 - cumulative),
            ~first * np.diff(cumulative, prepend=0),
            np.where(first, episodes, np.diff(episodes, prepend=0)),
        ]
    )


def sums_by(keys: Ints, terms: Floats) -> pd.DataFrame:
    """Return the sums of the terms for each distinct key of the rows, in order."""
    codes, distinct = pd.factorize(keys, sort=True)
    sums = np.column_stack([np.bincount(codes, term) for term in terms])
    return pd.DataFrame(sums, distinct, list(TERMS))


def curve_sums(cohort: Cohort, posterior: Mixture) -> pd.DataFrame:
    """Return, by period, the sums over a block's patients that the cohort's curves need."""
    return sums_by(cohort.periods, row_terms(cohort, posterior))


def added_up(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(blocks).groupby(level=0).sum()


@dataclass(frozen=True, eq=False)
class Counts:
    """Expected numbers of patients in each period, which is the last axis."""

    rows: Floats
    cases: Floats
    followed: Floats
    entered: Floats
    entered_ill: Floats
    at_risk: Floats
    """Those who go on from an earlier period without having had the condition."""
    onsets: Floats
    episodes: Floats

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """Take the sums of `TERMS`, which are the first axis."""
        rows, cases, entered, entered_ill, left, left_well, onsets, episodes = sums
        followed = np.cumsum(entered - left, axis=-1) + left
        change = entered - entered_ill - onsets - left_well
        at_risk = np.cumsum(change, axis=-1) - change
        return cls(rows, cases, followed, entered, entered_ill, at_risk, onsets, episodes)

    @property
    def hazard(self) -> Floats:
        # A correction may be negative in one period; cutting it off there would bias the sum.
        return (self.onsets / self.at_risk.clip(1e-9)).clip(-1, 1)

    @property
    def continuing(self) -> Floats:
        """The share of the patients followed who did not enter in this period."""
        return 1 - self.entered / self.followed

    def curves(self) -> Floats:
        """Return `CURVES`, by the formulas of Kaplan and Meier and of Nelson and Aalen.

        Patients who enter late are averaged in as they are. Counting their past as new onsets among
        the others would drive the incidence towards 1.
        """
        kept, hazard = self.continuing, self.hazard
        incidence = carried(kept * (1 - hazard), kept * hazard + self.entered_ill / self.followed)
        return np.stack(
            [self.cases / self.rows, incidence, carried(kept, self.episodes / self.followed)]
        )


def carried(factors: Floats, steps: Floats) -> Floats:
    """Return x along the last axis, where x[t] = factors[t] * x[t - 1] + steps[t]."""
    bands = np.stack([np.ones(len(factors)), -np.roll(factors, -1)])
    solved, _ = dtbtrs(bands, steps.reshape(-1, len(factors)).T, uplo="L", diag="U")
    return solved.T.reshape(steps.shape)


def cohort_curves(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the curves of the expected cases, onsets and episodes."""
    sums = added_up(blocks)
    counts = Counts.of(sums.to_numpy().T)
    columns = {"period": sums.index, "patients": counts.followed.astype(np.int64)}
    curves = counts.curves().clip(0, HIGHEST)
    return pd.DataFrame(columns | dict(zip(CURVES, curves, strict=True)))
