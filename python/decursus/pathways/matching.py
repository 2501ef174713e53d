"""How a group of patients aligns with one candidate average."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decursus._arrays import Floats, Ints, owners
from decursus._core import dtw
from decursus._parallel import run_blocks
from decursus.pathways.metric import DropDTW
from decursus.pathways.sequences import Sequences

_BLOCK_CELLS = 30_000_000


@dataclass(frozen=True, eq=False)
class Group:
    """Sequences to be averaged, whose events each have one type."""

    sequences: Sequences
    weights: Floats
    metric: DropDTW

    def __len__(self) -> int:
        return len(self.sequences)

    @cached_property
    def owners(self) -> Ints:
        """The member that each event belongs to."""
        return owners(self.sequences.offsets)

    def take(self, members: Ints) -> "Group":
        """Return some of the members."""
        return Group(self.sequences.take(members), self.weights[members], self.metric)

    def sample(self, size: int, rng: np.random.Generator) -> "Group":
        """Return at most `size` members, weighted to stand for them all."""
        if len(self) <= size:
            return self
        drawn = rng.choice(len(self), size, p=self.weights / self.weights.sum())
        members, counts = np.unique(drawn, return_counts=True)
        return Group(self.sequences.take(members), counts.astype(np.float64), self.metric)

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
    def visit(self) -> Ints:
        """Numbers the matches alike where they join one step to one member."""
        return np.cumsum(np.diff(self.member * self.n_steps + self.step, prepend=-1) != 0) - 1

    def support(self, weights: Floats) -> Floats:
        """Return, for each step, the total weight of the members that match it."""
        first = np.diff(self.visit, prepend=-1) != 0
        return np.bincount(self.step[first], weights[self.member[first]], self.n_steps)

    def type_weights(self) -> tuple[Ints, Ints, Floats]:
        """Return the step, type and weight of each kind of match, by step and then heaviest first."""
        sequences = self.group.sequences
        kinds, kind = np.unique(
            self.step * sequences.n_types + sequences.codes[self.row], return_inverse=True
        )
        steps, codes = np.divmod(kinds, max(sequences.n_types, 1))
        weights = np.bincount(kind, self.weights, len(kinds))
        order = np.lexsort((-weights, steps))
        return steps[order], codes[order], weights[order]

    def time_quantiles(self, *levels: float) -> list[Floats]:
        """Return, for each level, the quantile of each step's matched times (its own, if none)."""
        times = self.group.sequences.times[self.row]
        found = grouped_quantiles(self.step, self.n_steps, times, self.weights, levels)
        return [np.where(np.isnan(each), self.centre.times, each) for each in found]


def grouped_quantiles(
    groups: Ints, n_groups: int, values: Floats, weights: Floats, levels: tuple[float, ...]
) -> list[Floats]:
    """Return, for each level, each group's least value with that share at or below it, or NaN."""
    order = np.argsort(values)
    order = order[np.argsort(groups[order].astype(np.min_scalar_type(n_groups)), kind="stable")]
    below = np.concatenate([[0], np.cumsum(weights[order])])
    cuts = np.searchsorted(groups[order], np.arange(n_groups + 1))
    start, total = below[cuts[:-1]], np.diff(below[cuts])
    ordered = np.append(values[order], np.nan)
    found = []
    for level in levels:
        at = np.searchsorted(below, start + total * (level - 1e-9)) - 1
        found.append(ordered[np.where(np.diff(cuts) > 0, np.clip(at, cuts[:-1], cuts[1:] - 1), -1)])
    return found
