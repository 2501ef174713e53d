"""A weighted group of distinct sequences, and its alignment with one candidate average."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decursus._arrays import Floats, Ints, owners, sums_by
from decursus._core import dtw
from decursus._parallel import run_blocks
from decursus._stats import grouped_quantiles
from decursus.data.ordering import patient_blocks
from decursus.pathways.distance import DropDTW, masses
from decursus.pathways.sequences import Sequences

_BLOCK_CELLS = 30_000_000
_NO_WEIGHT = 1e-15


@dataclass(frozen=True, eq=False)
class Group:
    """Distinct sequences (members) to be averaged or clustered. Each event has one type."""

    sequences: Sequences
    weights: Floats
    patients: Ints
    """How many patients have each sequence."""
    metric: DropDTW
    patient_weights: Floats | None = None
    """In a sample: the mean weight of the patients who have each sequence."""
    weightless: Ints | None = None
    """How many of the `patients` have the weight 0."""

    @classmethod
    def pooled(cls, sequences: Sequences, weights: Floats, metric: DropDTW) -> tuple["Group", Ints]:
        """Pool identical sequences. Also return which member each patient is."""
        distinct, which = sequences.distinct()
        order = _by_content(distinct)
        distinct, which = distinct.take(order), np.argsort(order)[which]
        pooled = np.bincount(which, weights)
        # A patient without weight is still placed, but sways nothing.
        pooled = np.maximum(pooled, _NO_WEIGHT * pooled.max())
        metric = metric.completed(distinct, weights=pooled)
        weightless = np.bincount(which[weights == 0], minlength=len(distinct))
        return cls(distinct, pooled, np.bincount(which), metric, None, weightless), which

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def weighed(self) -> Ints:
        """The `patients` who have a weight above 0."""
        patients = self.patients if self.weightless is None else self.patients - self.weightless
        return patients * (self.weights > 2 * _NO_WEIGHT * self.weights.max(initial=0))

    @cached_property
    def owners(self) -> Ints:
        """The member that each event belongs to."""
        return owners(self.sequences.offsets)

    @cached_property
    def masses(self) -> Floats:
        """The mass of each event, which is 1 for a point."""
        return masses(self.metric, self.sequences.lasting)

    @property
    def stands_for(self) -> Floats:
        """The patients whom each member counts for: its own or, in a sample, an estimate."""
        if self.patient_weights is None:
            return self.patients.astype(np.float64)
        return self.weights / self.patient_weights

    def take(self, members: Ints) -> "Group":
        """Return some of the members."""
        sequences = self.sequences.take(members)
        weightless = None if self.weightless is None else self.weightless[members]
        weights, patients = self.weights[members], self.patients[members]
        return Group(sequences, weights, patients, self.metric, None, weightless)

    def sample(self, size: int, rng: np.random.Generator) -> "Group":
        """Return at most `size` members, weighted to stand for them all."""
        if len(self) <= size:
            return self
        drawn = rng.choice(len(self), size, p=self.weights / self.weights.sum())
        members, counts = np.unique(drawn, return_counts=True)
        taken, weights = self.take(members), counts * (self.weights.sum() / size)
        return replace(taken, weights=weights, patient_weights=taken.weights / taken.patients)

    def match(self, centre: Sequences) -> "Matching":
        """Align every member with one sequence."""
        metric, query, members = self.metric.compiled(), centre.compiled, self.sequences.compiled

        def align(block: Ints) -> tuple[Floats, Ints, Ints, Ints]:
            distances, member, step, row = dtw.align(metric, query, members, block)
            return distances, block[member], step, row

        cells = len(centre.times) * len(self.sequences.times)
        blocks = np.array_split(np.arange(len(self)), min(cells // _BLOCK_CELLS + 1, len(self)))
        parts = zip(*run_blocks(align, blocks, n_jobs=1), strict=True)
        return Matching(self, centre, *map(np.concatenate, parts))


@dataclass(frozen=True, eq=False)
class Matching:
    """Match `m` joins event `step[m]` of the centre to event `row[m]`, which is `member[m]`'s."""

    group: Group
    centre: Sequences
    distances: Floats
    member: Ints
    step: Ints
    row: Ints

    @cached_property
    def inertia(self) -> float:
        """The members' mean distance to the centre, rounded so that equal ones compare equal."""
        mean = (self.distances * self.group.weights).sum() / self.group.weights.sum()
        return float(f"{mean:.12g}")

    @property
    def n_steps(self) -> int:
        """The number of events in the centre."""
        return len(self.centre.times)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each match."""
        return self.group.weights[self.member]

    @cached_property
    def member_step(self) -> Ints:
        """For each match, a number that it shares with those of the same member and step."""
        return np.cumsum(np.diff(self.member * self.n_steps + self.step, prepend=-1) != 0) - 1

    @property
    def drop_cost(self) -> float:
        """The drop cost, kept finite so that it can be subtracted."""
        return min(self.group.metric.drop_cost, 1e100)

    def costs_at(self, steps: Ints) -> Floats:
        """Return what each match would cost at the step given for it, ignoring gap and band."""
        metric, sequences = self.group.metric, self.group.sequences
        times, codes = (
            np.append(self.centre.times, np.inf),
            np.append(self.centre.codes, np.int32(-1)),
        )
        delays = (sequences.times[self.row] - times[steps]) / metric.scale
        differs = sequences.codes[self.row] != codes[steps]
        apart = 2 * metric.weight_of_types * differs
        if sequences.durations is not None:
            own = self.group.masses[self.row]
            other = masses(metric, np.append(self.centre.lasting, 0))[steps]
            apart = (own - other) ** 2 + apart * own * other
        return np.sqrt(delays**2 + apart)

    def support(self, weights: Floats) -> Floats:
        """Return, for each step, the total weight of the members that match it."""
        first = np.diff(self.member_step, prepend=-1) != 0
        return sums_by(self.step[first], weights[self.member[first]], self.n_steps)

    def type_weights(self) -> tuple[Ints, Ints, Floats]:
        """Return the step, type and weight of each kind of match, by step, heaviest first."""
        sequences = self.group.sequences
        kinds, kind = np.unique(
            self.step * sequences.n_types + sequences.codes[self.row], return_inverse=True
        )
        steps, codes = np.divmod(kinds, max(sequences.n_types, 1))
        weights = sums_by(kind, self.weights, len(kinds))
        order = np.lexsort((-weights, steps))
        return steps[order], codes[order], weights[order]

    def time_quantiles(self, *levels: float) -> list[Floats]:
        """Return, for each level, the quantile of each step's matched times (its own, if none)."""
        return self._quantiles(self.group.sequences.times, self.centre.times, levels)

    def duration_quantiles(self, *levels: float) -> list[Floats]:
        """As `time_quantiles`, for the durations."""
        return self._quantiles(self.group.sequences.lasting, self.centre.lasting, levels)

    def _quantiles(self, values: Floats, own: Floats, levels: tuple[float, ...]) -> list[Floats]:
        found = grouped_quantiles(self.step, self.n_steps, values[self.row], self.weights, levels)
        return [np.where(np.isnan(each), own, each) for each in found]


def _by_content(sequences: Sequences) -> Ints:
    """Return an order that neither ids, names nor the unit of time can change."""
    # Irrational multiples, so that different sequences all but never tie.
    multiples = np.log(np.arange(sequences.lengths.max(initial=0)) + np.pi)
    given = (sequences.ongoing, sequences.durations, sequences.times, sequences.codes + 1)
    columns = [each for each in given if each is not None]
    keys = np.zeros((len(columns), len(sequences)))
    for block, rows, offsets in patient_blocks(sequences.offsets):
        owner = owners(offsets)
        own = multiples[np.arange(len(owner)) - offsets[owner]]
        keys[:, block] = [sums_by(owner, own * each[rows], len(offsets) - 1) for each in columns]
    return np.lexsort(keys)
