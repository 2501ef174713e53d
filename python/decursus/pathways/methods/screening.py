"""What each event type tells of a pathway: by its times, by its count, or nothing.

A type tells by its times if they are concentrated, if they go with the rest of the record, or if
it is planned, so that its count varies less than by chance. Aligning any other type would only add
noise, and would set the time scale.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc, rel_entr

from decursus._arrays import Bools, Codes, Floats, Ints, sums_by
from decursus._stats import grouped_quantiles, order_by_group, weighted_quantiles
from decursus._wording import listed
from decursus.pathways.matching import Group
from decursus.pathways.stability import subsample

# Only the most extreme few in a hundred can be outliers: more are a cluster.
ORDINARY = 0.96
# Of all times, and of one type's own, each with an equal share of them.
BINS, SLICES = 12, 16

_JUDGED_ON = 2000
_LINKED_TYPES = 200
_FALSE_DISCOVERIES = 0.01
# In standard errors.
_BEYOND_CHANCE = 4.5
# A correlation under the first is slight. One over the second counts even in a small cohort.
_SLIGHT, _PLAIN = 0.13, 0.25
# The few who lack an event that this many have are more likely to lack only its record.
_NEARLY_ALL = 0.8
# The root of a Poisson count has a variance of about 1/4.
_OVERDISPERSED = 0.5
# A milestone's mean count among those who have it.
_MOSTLY_ONCE = 1.12


@dataclass(frozen=True, eq=False)
class TypeWeights:
    """By event type, its weight from 0 to 1 in the views of times and in the view of counts."""

    timing: Floats
    count: Floats
    signs: Bools | None = None
    """The milestones that have a time of their own and go with other events, in no bundle."""

    @property
    def untimed(self) -> Codes:
        """The types that are not aligned."""
        return np.flatnonzero(self.timing == 0).astype(np.int32)

    def table(self, types: tuple[str, ...]) -> pd.DataFrame:
        """Return `event_weights_`."""
        columns = {"weight": np.maximum(self.timing, self.count), "timed": self.timing > 0}
        return pd.DataFrame(columns, pd.Index(types, name="event"))

    @classmethod
    def equal(cls, n_types: int) -> "TypeWeights":
        """Return the weights that align every type and count none."""
        return cls(np.ones(n_types), np.zeros(n_types))


class TypeCells:
    """A group's events, gathered into a cell for each member and type that has any."""

    def __init__(self, group: Group) -> None:
        self.group, self.n_types = group, group.sequences.n_types
        self.codes, self.times = group.sequences.codes, group.sequences.times
        self.shares = group.weights / group.weights.sum()
        self.patients = min(1 / (self.shares**2 / group.patients).sum(), _JUDGED_ON)
        cells, self.cell, self.counts = np.unique(
            group.owners * self.n_types + self.codes, return_inverse=True, return_counts=True
        )
        self.member, self.type = np.divmod(cells, self.n_types)
        self.event_weights = self.shares[group.owners]
        self.present = self.mean(1) + 1e-300

    def mean(self, values: Floats | Ints | float) -> Floats:
        """Return, by type, the mean over all patients of a value that is 0 outside the cells."""
        return sums_by(self.type, self.shares[self.member] * values, self.n_types)

    @cached_property
    def _quantiles(self) -> Floats:
        levels = (*np.arange(1, BINS) / BINS, 0.1, 0.9)
        return weighted_quantiles(self.times, self.event_weights, levels)

    def times_by_bin(self) -> tuple[Floats, Floats]:
        """Return each type's shares of all patients, shape (types, BINS), and those of all events.

        A patient counts once for a type.
        """
        bins, weights = (
            np.searchsorted(np.unique(self._quantiles[:-2]), self.times),
            self.event_weights,
        )
        own = sums_by(
            self.codes * BINS + bins, weights / self.counts[self.cell], self.n_types * BINS
        )
        return own.reshape(-1, BINS), sums_by(bins, weights, BINS) / weights.sum()

    def slices(self, groups: Ints, count: int, rows: Ints | slice) -> tuple[Floats, Bools]:
        """Return the quantiles of each group of some events, shape (SLICES + 1, groups).

        Also returns which groups are narrow: at the density of its densest quarter, such a group
        would cover under a third of the cohort's span.
        """
        times, weights, levels = (
            self.times[rows],
            self.event_weights[rows],
            np.linspace(0, 1, SLICES + 1),
        )
        cuts = np.nan_to_num(grouped_quantiles(groups, count, times, weights, tuple(levels)))
        quarter = (cuts[SLICES // 4 :] - cuts[: -SLICES // 4]).min(axis=0)
        return cuts, 4 * quarter <= (self._quantiles[-1] - self._quantiles[-2]) / 3


def weigh_types(group: Group, seed: int) -> TypeWeights:
    """Judge every type of a group that has events."""
    group = replace(group, sequences=group.sequences.without_duplicates())
    cells = TypeCells(subsample(group, _JUDGED_ON, seed)[0])
    present, mean = cells.present, cells.mean(cells.counts) + 1e-100
    # Pairs of events within a patient, over those of a Poisson count.
    pairs = cells.mean(cells.counts * (cells.counts - 1)) / mean**2
    error = np.sqrt(2 / cells.patients) / mean
    # One type that is timed by chance could decide the clusters, so many types need more errors.
    by_chance = max(2.5, np.sqrt(2 * np.log(cells.n_types)) + 0.3)
    planned, repeated = pairs < 1 - np.maximum(by_chance * error, 0.15), pairs > 1 + 4 * error

    peaked, gapped = _shapes_of_times(cells)
    by_count, by_time, bundle = _links(cells, np.argsort(-(present + peaked), kind="stable"))
    once = planned & (pairs < 0.05)
    timed = peaked | by_time | (planned & (~once | gapped | (present < _NEARLY_ALL)))

    # A timed type is counted too if it is a milestone, or if its count varies far beyond chance.
    variance = mean - cells.mean(np.sqrt(cells.counts)) ** 2
    milestone = mean < _MOSTLY_ONCE * present
    counted = once | np.where(timed, milestone | (variance > _OVERDISPERSED), by_count)
    # Having an event tells the more, the fewer have it.
    rarity = np.where(mean < 1.5, np.clip((_NEARLY_ALL - present) / 0.3, 0, 1), 1)
    count = counted * rarity / bundle
    # Types that only recur, and go with nothing, share the weight of one.
    alone = repeated & ~timed & ~by_count
    count[alone] = 1 / np.maximum(variance[alone] * alone.sum() ** 2, 1)
    # Their times and the events that go with them tell of these already.
    signs = (once | milestone) & peaked & by_count & (bundle < 1.1)
    return TypeWeights(timed / bundle, np.where(signs, 0.6 * count, count), signs)


def untimed_in_words(weights: TypeWeights | None, types: tuple[str, ...], counts: Ints) -> str:
    """Return a sentence that names the commonest types whose times were ignored, or nothing."""
    if weights is None or not len(codes := weights.untimed):
        return ""
    names = listed([types[code] for code in codes[np.argsort(-counts[codes], kind="stable")]])
    return f" These events were not timed, as they are rare or come at no particular time: {names}."


def _shapes_of_times(cells: TypeCells) -> tuple[Bools, Bools]:
    """Return which types are concentrated at times of their own, and which leave a gap."""
    own, pooled = cells.times_by_bin()
    divergence = rel_entr(own / cells.present[:, None], pooled + 1e-12).sum(axis=1)
    # A G-test against all events, counting a patient once, with Benjamini and Hochberg's cut.
    patients = cells.present * cells.patients
    chances = chdtrc(max(np.count_nonzero(pooled) - 1, 1), np.maximum(2 * patients * divergence, 0))
    ranked = np.sort(chances[patients > 1e-9])
    passed = ranked <= _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / len(ranked)
    differs = chances <= ranked[passed].max(initial=-1)

    cuts, narrow = cells.slices(cells.codes.astype(np.int64), cells.n_types, slice(None))
    widths = np.diff(cuts, axis=0)
    before, after = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    ratio = 1.5 * np.exp(3 * np.sqrt(SLICES / np.maximum(patients, 1)))
    # Where times are whole days, a slice can have no width for that alone.
    step = np.where(widths > 0, widths, np.inf).min(axis=0)
    gapped = (widths > ratio * np.maximum(np.maximum(before, after), step)).any(axis=0)
    return differs & narrow, gapped


def _links(cells: TypeCells, ranked: Ints) -> tuple[Bools, Bools, Floats]:
    """Return which types go with the rest of a record by their count, and which by their times.

    Also returns the root of the size of each type's bundle: the types whose counts move with its
    own. Only the first of the `ranked` types are judged.
    """
    top = ranked[cells.present[ranked] > 1e-200][:_LINKED_TYPES]
    size, shares = len(top), cells.shares
    column = np.full(cells.n_types, size)
    column[top] = np.arange(size)
    late = _standardised(_ranks(cells), cells)
    by_event = np.array([late, _standardised(late**2, cells)]) / np.sqrt(cells.counts[cells.cell])

    # By member: the root of each count, how late each type comes, and how far out.
    scores = np.zeros((len(shares), 3, size + 1), np.float32)
    by_cell = [np.sqrt(cells.counts), *(np.bincount(cells.cell, each) for each in by_event)]
    scores[cells.member, :, column[cells.type]] = np.transpose(by_cell)
    limits = np.quantile(scores[:, 0], ORDINARY, axis=0, method="lower")
    scores[:, 0] = np.minimum(scores[:, 0], np.maximum(limits, 1))
    scores = np.column_stack(
        [scores[..., :size].reshape(len(shares), -1), np.sqrt(cells.group.sequences.lengths)]
    )
    scores = ((scores - shares @ scores) * np.sqrt(shares)[:, None]).astype(np.float32)
    covariance = (scores.T @ scores).astype(np.float64)
    variances = np.maximum(covariance.diagonal(), 1e-9)
    covariance[size:-1, size:-1] -= _within_visits(cells, by_event, column, size)
    plain = covariance / np.sqrt(np.outer(variances, variances))
    plain, length = plain[:-1, :-1], plain[-1, :-1]
    # A link must also hold among records of one length, or it is only more use of care.
    left = np.maximum(1 - length**2, 1e-3)
    partial = (plain - np.outer(length, length)) / np.sqrt(np.outer(left, left))
    strengths = np.minimum(np.abs(plain), np.abs(partial)) * (plain * partial > 0)
    # In records of much the same length, more of one type is less of another.
    strengths[:size, :size] *= plain[:size, :size] > 0
    strengths, own, is_count = strengths.reshape(3, size, 3, size), np.arange(size), np.eye(3)[0]
    strengths[:, own, :, own] *= is_count != is_count[:, None]

    linked, bundle = np.zeros((3, cells.n_types), dtype=bool), np.ones(cells.n_types)
    least = np.clip(_BEYOND_CHANCE / np.sqrt(cells.patients), _SLIGHT, _PLAIN)
    linked[0, top] = strengths[0].max(axis=(1, 2)) > least
    # Among rare types, a few patients with many of both can make a weak link in time by themselves.
    in_time = strengths[1:].reshape(2 * size, -1)
    partner = in_time.argmax(axis=1)
    squares = (1 / cells.group.patients) @ (scores[:, size:-1] * scores[:, partner]) ** 2
    errors = np.sqrt(squares / (variances[size:-1] * variances[partner]))
    # The most standard errors that chance gives among so many pairs, but fewer in a small cohort.
    by_chance = min(np.sqrt(2 * np.log(in_time.size)), _PLAIN * np.sqrt(cells.patients))
    needed = np.maximum(by_chance * errors, least)
    linked[1:, top] = (in_time.max(axis=1) > needed).reshape(2, size)
    # A patient's events of one type may also keep together more than independent ones do.
    excess = variances[size:-1].reshape(2, size).max(axis=0) / cells.present[top] - 1
    error = np.sqrt(2 / (cells.patients * cells.present[top]))
    linked[1, top] |= excess > np.maximum(_BEYOND_CHANCE * error, 0.3)
    bundle[top] = np.sqrt(np.maximum((plain[:size, :size].clip(0) ** 8).sum(axis=1), 1))
    return linked[0], linked[1] | linked[2], bundle


def _within_visits(cells: TypeCells, by_event: Floats, column: Ints, size: int) -> Floats:
    """Return the part of the time scores' covariance that comes from events at one time."""
    owners = cells.group.owners
    visit = np.cumsum((np.diff(owners, prepend=-1) != 0) | (np.diff(cells.times, prepend=0) != 0))
    rows = np.flatnonzero(column[cells.codes] < size)
    columns = column[cells.codes[rows]] + size * np.arange(2)[:, None]
    values = by_event[:, rows] * np.sqrt(cells.event_weights[rows])
    visits = sparse.csr_array(
        (values.ravel(), (np.tile(visit[rows], 2), columns.ravel())), (visit[-1] + 1, 2 * size)
    )
    return np.asarray((visits.T @ visits).toarray())


def _ranks(cells: TypeCells) -> Floats:
    """Return each time's weighted mid-rank, which within a type spans a length of 1."""
    codes, times, weights = cells.codes, cells.times, cells.event_weights
    order = order_by_group(codes.astype(np.int64), cells.n_types, times)
    new = (np.diff(times[order], prepend=np.nan) != 0) | (np.diff(codes[order], prepend=-1) != 0)
    tie = np.cumsum(new) - 1
    tied = np.bincount(tie, (weights / np.bincount(codes, weights)[codes])[order])
    ranks = np.empty(len(times))
    ranks[order] = (np.cumsum(tied) - tied / 2)[tie]
    return ranks


def _standardised(values: Floats, cells: TypeCells) -> Floats:
    codes, weights = cells.codes, cells.event_weights
    totals = np.bincount(codes, weights) + 1e-300
    values = values - (np.bincount(codes, weights * values) / totals)[codes]
    spread = np.sqrt(np.bincount(codes, weights * values**2) / totals)
    return values / np.where(spread > 1e-6, spread, np.inf)[codes]
