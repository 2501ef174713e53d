"""Prevalence and incidence curves from sums by period, which add up over any blocks of patients.

Incidence is the estimate of Aalen and Johansen, with death competing and with delayed entry. Mean
episodes are those of Ghosh and Lin, which is Nelson-Aalen where nobody dies.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints
from decursus._privacy import SMALLEST_SHOWN
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.inference import MixturePosterior
from decursus.phenotypes.panel import Panel

CURVES = ("prevalence", "cumulative_incidence", "mean_episodes", "prevalent_at_entry")
HIGHEST = np.array([[1], [1], [np.inf], [1]])
"""The upper bound of each curve."""
TERMS = (
    *("rows", "cases", "well", "onset_slope", "episode_slope"),
    *("entered", "entered_ill", "prevalent"),
    *("left", "left_well", "died", "died_well", "missed", "missed_well", "silence", "doubtful"),
)
"""What is summed over the patients in each period.

"Well" is never yet having had the condition. The slopes are changes in the new onsets and episodes
per period. "Missed" is the time by which observation ended short of the period's end. "Silence" and
"doubtful" tell whether records may have gone on past their last event.
"""
# An onset among the first few to enter would lift the whole curve, so it waits for this many.
_FEWEST_TO_START, _SHARE_TO_START = 10, 0.02
# The share of records that may have gone on unseen past their last event.
_MOST_SILENCE = 0.03
# A record of one period cannot show how often it falls silent.
_SILENCE_OF_ONE_PERIOD = 0.15
NO_END = (
    "There are no curves, because nothing says when observation ended. A record stops at its last "
    "event, so healthy patients would leave early and the curves would be too high. Give "
    "--study-end, --follow-up or --observed (in Python, to Events.around or read_like)."
)


class UnknownEndError(InputError):
    """Curves were asked of records whose last event does not mark the end of observation."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    """How some patients' records begin and end, with one value for each patient."""

    prevalent: Floats
    """The chance that a case in the first period predates the record."""
    died: Bools
    missed: Floats
    """The share of the last period that was not observed."""
    silence: Floats
    """The chance that a period has no event, or 0 where the end of observation is known."""

    @classmethod
    def of(cls, periods: Periods, patients: slice | Ints, prevalent: float, reviewed: bool) -> Self:
        """Describe these patients.

        `prevalent` is the chance that a first-period case predates the record. If `reviewed`, a
        chart that settles the question takes its place.
        """
        lengths = periods.offsets[1:][patients] - periods.offsets[:-1][patients]
        chances, none = np.full(len(lengths), prevalent), np.zeros(len(lengths))
        if reviewed and periods.prevalent is not None:
            chances = np.where(
                periods.prevalent[patients] < 0, chances, periods.prevalent[patients]
            )
        silence = none
        if periods.silence is not None and periods.end_known is not None:
            silence = np.where(lengths > 1, periods.silence[patients], _SILENCE_OF_ONE_PERIOD)
            silence *= ~periods.end_known[patients]
        died = none > 0 if periods.died is None else periods.died[patients]
        # Nobody is at risk in their first period, so none of it can be missed.
        missed = none if periods.last_missed is None else periods.last_missed[patients]
        return cls(chances, died, missed * (lengths > 1), silence)


def prevalent_share(periods: Periods, patients: Ints, weights: Floats) -> float:
    """Return the share of a lasting condition's first-period cases that predate the record.

    It is 1, as in any cohort study, unless enough of these labelled patients' onsets say otherwise.
    """
    if periods.prevalent is None:
        return 1.0
    before = periods.prevalent[patients]
    dated = (before >= 0) & (periods.labels[periods.offsets[patients]] == 1)
    enough = dated.sum() >= SMALLEST_SHOWN
    return float(np.average(before[dated], weights=weights[dated])) if enough else 1.0


def row_terms(panel: Panel, posterior: MixturePosterior, follow_up: FollowUp) -> Floats:
    """Return each row's expected contribution to `TERMS`, shape (terms, rows)."""
    firsts, lasts = panel.offsets[:-1], panel.offsets[1:] - 1
    ill = posterior.cumulative_probability

    def slope(total: Floats) -> Floats:
        """Return the change at each row in the total's rise per period. A gap shares it evenly."""
        rise = np.diff(total, prepend=0) / panel.gaps.clip(1)
        rise[firsts] = 0
        return np.roll(rise, -1) - rise

    terms = np.zeros((len(TERMS), len(ill)))
    terms[0] = 1
    terms[1:5] = posterior.probability, 1 - ill, slope(ill), slope(posterior.expected_episodes)
    terms[5:8, firsts] = terms[0, firsts], ill[firsts], ill[firsts] * follow_up.prevalent
    well, died, missed = 1 - ill[lasts], follow_up.died, follow_up.missed
    terms[8:14, lasts] = terms[0, lasts], well, died, died * well, missed, missed * well
    terms[14:, lasts] = follow_up.silence, follow_up.silence > 0
    return terms


def sums_by_period(periods: Ints, terms: Floats) -> pd.DataFrame:
    """Return a frame of `TERMS`, summed over the rows of each period and sorted by it."""
    codes, distinct = pd.factorize(periods, sort=True)
    sums = np.column_stack([np.bincount(codes, term) for term in terms])
    return pd.DataFrame(sums, distinct, list(TERMS))


def added_up(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the total, by period, of several frames from `sums_by_period`."""
    return pd.concat(blocks).groupby(level=0).sum()


def check_ends(sums: pd.DataFrame) -> None:
    """Refuse records that may well have gone on, in silence, past their last period.

    The last event does mark the end where nearly every period has an event, and where nearly every
    record reaches the same last period.
    """
    doubtful = min(sums["silence"].sum(), sums["doubtful"].iloc[:-1].sum())
    if doubtful > _MOST_SILENCE * sums["left"].sum():
        raise UnknownEndError(NO_END)


def followed(sums: Floats) -> Floats:
    """Return how many are between their first and last period, from sums of `TERMS` by period."""
    entered, left = sums[TERMS.index("entered")], sums[TERMS.index("left")]
    return np.cumsum(entered - left, axis=-1) + left


@dataclass(frozen=True, eq=False)
class LifeTable:
    """Turns sums of `TERMS` into the six rates of each period that the curves are made from."""

    grid: Ints
    """The periods in which anybody has a row."""
    start: int
    """The position in `grid` at which the cumulative curves start. A patient who enters later is at
    risk from their second period, as a case in their first may be an old one."""
    discount: Floats
    """In each period, how much of the missed time comes off the numbers at risk."""

    @classmethod
    def of(cls, sums: pd.DataFrame) -> Self:
        """Return the table for a cohort that has these sums."""
        counts = followed(sums.to_numpy().T)
        enough = min(max(_FEWEST_TO_START, _SHARE_TO_START * counts.max()), counts.max())
        start = int(np.argmax(counts >= enough))
        # All of it, as in an actuarial table, but never over half of those at risk. Nobody outlasts
        # the last period, so there the curves end with the observation.
        discount = (sums["rows"] / 2 / sums["missed"]).clip(upper=1).to_numpy(copy=True)
        discount[: start + 1] = discount[-1] = 0
        return cls(sums.index.to_numpy(), start, discount)

    def counts(self, sums: Floats) -> Floats:
        """Return the rates' numerators and denominators, shape (2, rates, ..., periods).

        `sums` has shape (terms, ..., periods). The first four rates lead to `CURVES`. The others
        are the hazards of death among the well and among everybody.
        """
        rows, cases, well, onset_slope, episode_slope, entered, ill, prevalent = sums[:8]
        left, left_well, died, died_well = sums[8:12]
        missed, missed_well = sums[12:14] * self.discount

        def before(changes: Floats) -> Floats:
            return np.cumsum(changes, axis=-1) - changes

        steps, at = np.diff(self.grid, prepend=self.grid[0]), np.arange(len(self.grid))
        onsets, episodes = steps * before(onset_slope), steps * before(episode_slope)
        at_risk = before(entered - ill - onsets - left_well) - missed_well
        going_on = before(entered - left) - missed
        first, begun = at == self.start, at >= self.start
        pairs = [
            (cases, rows),
            (begun * onsets + first * (ill - prevalent), at_risk + first * (entered - prevalent)),
            (begun * episodes + first * ill, going_on + first * entered),
            (np.cumsum(prevalent, axis=-1), np.cumsum(entered, axis=-1)),
            (begun * died_well, well - missed_well),
            (begun * died, rows - missed),
        ]
        return np.array(pairs).swapaxes(0, 1)


def rates_of(counts: Floats) -> Floats:
    """Return the numerators of `LifeTable.counts` over their denominators."""
    rates = counts[0] / counts[1].clip(1e-9)
    # A corrected hazard may be negative in one period; cutting it off at 0 would bias the sum.
    rates[[1, 4]] = rates[[1, 4]].clip(-1, 1)
    return rates


def curves_of(rates: NDArray[Any]) -> Floats:
    """Return `CURVES` from rates of shape (6, ..., periods). In a period, death comes last."""
    prevalence, onset, episodes, prevalent, death_of_well, death = rates

    def surviving(chances: Floats) -> Floats:
        earlier = np.concatenate([np.ones_like(chances[..., :1]), chances[..., :-1]], axis=-1)
        return np.cumprod(earlier, axis=-1)

    incidence = np.cumsum(surviving((1 - onset) * (1 - death_of_well)) * onset, axis=-1)
    mean_episodes = np.cumsum(surviving(1 - death) * episodes, axis=-1)
    return np.stack([prevalence, incidence, mean_episodes, prevalent])


def curve_names(onset: bool) -> tuple[str, ...]:
    """Return the curves that are published. Only a lasting condition has prevalent cases."""
    return CURVES if onset else CURVES[:-1]


def cohort_curves(blocks: Iterable[pd.DataFrame], onset: bool) -> pd.DataFrame:
    """Return the model's own curves by period, from the sums of all blocks."""
    sums = added_up(blocks)
    check_ends(sums)
    totals = sums.to_numpy().T
    curves = curves_of(rates_of(LifeTable.of(sums).counts(totals))).clip(0, HIGHEST)
    columns = {"period": sums.index, "patients": followed(totals).astype(np.int64)}
    return pd.DataFrame(columns | dict(zip(curve_names(onset), curves, strict=False)))
