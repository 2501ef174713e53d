"""Cohort curves from sums by period, which add up over any blocks of patients."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.mixture import Mixture

CURVES = ("prevalence", "cumulative_incidence", "mean_episodes")
TERMS = ("rows", "cases", "entered", "left", "left_well", "onsets", "episodes")


def row_terms(cohort: Cohort, posterior: Mixture) -> Floats:
    """Return what each row adds to each of `TERMS`."""
    first = cohort.gaps == 0
    last = np.roll(first, -1)
    cumulative, episodes = posterior.cumulative_probability, posterior.expected_episodes
    return np.stack(
        [
            np.ones(len(first)),
            posterior.probability,
            first,
            last,
            last * (1 - cumulative),
            np.where(first, cumulative, np.diff(cumulative, prepend=0)),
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
    at_risk: Floats
    onsets: Floats
    episodes: Floats

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """Take the sums of `TERMS`, which are the first axis."""
        rows, cases, entered, left, left_well, onsets, episodes = sums
        followed = np.cumsum(entered - left, axis=-1) + left
        at_risk = np.cumsum(entered - left_well - onsets, axis=-1) + left_well + onsets
        return cls(rows, cases, followed, at_risk, onsets, episodes)

    @property
    def hazard(self) -> Floats:
        return (self.onsets / self.at_risk.clip(1e-9)).clip(0, 1)

    def curves(self) -> Floats:
        """Return `CURVES`, by the formulas of Kaplan and Meier and of Nelson and Aalen."""
        return np.stack(
            [
                self.cases / self.rows,
                1 - np.cumprod(1 - self.hazard),
                np.cumsum(self.episodes / self.followed),
            ]
        )


def cohort_curves(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the curves of the expected cases, onsets and episodes."""
    sums = added_up(blocks)
    counts = Counts.of(sums.to_numpy().T)
    columns = {"period": sums.index, "patients": counts.followed.astype(np.int64)}
    return pd.DataFrame(columns | dict(zip(CURVES, counts.curves(), strict=True)))
