"""What each patient's record says type by type: how often, how late and how far out in time."""

from dataclasses import dataclass, replace

import numpy as np

from decursus._arrays import Codes, Floats, Ints
from decursus.pathways.matching import Group
from decursus.pathways.quantiles import grouped_quantiles, order_by_group, weighted_quantiles
from decursus.pathways.weighted import ratio

_MOST_TYPES = 160
_FEWEST_TICKS = 5
SLICES = 16
NO_CODES: Codes = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Facts:
    """Arrays end in an axis for the common `types`."""

    types: Codes
    counts: Floats
    """By member."""
    times: Floats
    """By member: the mean time, or NaN."""
    timing: Floats
    """By score and member: how late the events are among their type's, and how extreme.

    Were they independent draws, a score would have mean 0 and variance 1 for any count above 0.
    """
    ends: Floats
    """By member alone: the rank of its last time, from 0 to 1."""
    cuts: Floats
    """The times that cut the type's events into `SLICES` equal parts."""
    span: float
    """The time that holds the middle 80% of all events."""
    pause: float
    """The median time from one of a patient's events to a later one that comes next."""
    ticks: Floats
    """The step of each type's clock, such as a day, or 0 where too few times differ to tell."""


def facts_of(group: Group, ignored: Codes = NO_CODES) -> Facts:
    """Describe the commonest types that are not ignored."""
    group = replace(group, sequences=group.sequences.without_duplicates())
    frequency = np.bincount(
        group.sequences.codes, group.weights[group.owners], group.sequences.n_types
    )
    frequency[ignored] = 0
    ranked = np.argsort(-frequency, kind="stable").astype(np.int32)
    types = ranked[: min(np.count_nonzero(frequency), _MOST_TYPES)]
    column = np.full(group.sequences.n_types, -1)
    column[types] = np.arange(len(types))
    group = replace(group, sequences=group.sequences.only(column[group.sequences.codes] >= 0))
    columns, times = column[group.sequences.codes], group.sequences.times
    weights, counts = group.weights[group.owners], group.sequences.counts_of(types)

    late = _standardised(_ranks(columns, times, weights), columns, weights)
    cells = group.owners * len(types) + columns
    scores = late, _standardised(late**2, columns, weights)
    sums = np.reshape(
        [np.bincount(cells, each, counts.size) for each in scores], (2, *counts.shape)
    )
    levels = tuple(np.linspace(0, 1, SLICES + 1))
    cuts = np.array(grouped_quantiles(columns, len(types), times, weights, levels))
    start, end = weighted_quantiles(times, weights, (0.1, 0.9))
    ticks = _ticks(columns, times, len(types))
    # A type comes once a day at most, so many events in few days cannot vary as freely.
    free = 1 - (counts - 1) * ticks / np.maximum(cuts[-1] - cuts[0], ticks + 1e-99)
    timing = sums / np.sqrt(np.maximum(counts, 1) * free.clip(0.25, 1))
    means = ratio(np.bincount(cells, times, counts.size).reshape(counts.shape), counts)
    last = np.append(-1e300, times)[group.sequences.offsets[1:] * (group.sequences.lengths > 0)]
    ends = _ranks(np.zeros(len(group), np.int64), last, group.weights)
    pauses = np.diff(times)[(np.diff(group.owners) == 0) & (np.diff(times) > 0)]
    pause = float(np.median(pauses)) if len(pauses) else 0.0
    return Facts(types, counts, means, timing, ends, cuts, float(end - start), pause, ticks)


def _ticks(columns: Ints, times: Floats, count: int) -> Floats:
    """A type with few distinct times takes the cohort's tick."""

    def least_step(some: Floats, otherwise: float) -> float:
        steps = np.diff(np.unique(some))
        return float(steps.min()) if len(steps) >= _FEWEST_TICKS else otherwise

    shared = least_step(times, 0.0)
    return np.array([least_step(times[columns == each], shared) for each in range(count)])


def _ranks(columns: Ints, times: Floats, weights: Floats) -> Floats:
    """Return each time's weighted mid-rank, which within a column spans a length of 1."""
    order = order_by_group(columns, _MOST_TYPES, times)
    new = (np.diff(times[order], prepend=np.nan) != 0) | (np.diff(columns[order], prepend=-1) != 0)
    tie = np.cumsum(new) - 1
    tied = np.bincount(tie, (weights / np.bincount(columns, weights)[columns])[order])
    ranks = np.empty(len(times))
    ranks[order] = (np.cumsum(tied) - tied / 2)[tie]
    return ranks


def _standardised(values: Floats, columns: Ints, weights: Floats) -> Floats:
    totals = np.bincount(columns, weights)
    values = values - (np.bincount(columns, weights * values) / totals)[columns]
    spread = np.sqrt(np.bincount(columns, weights * values**2) / totals)
    return values / np.where(spread > 1e-6, spread, np.inf)[columns]
