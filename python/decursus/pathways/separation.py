"""What kind of split divides two clusters: separate groups, one event, or a continuum.

Groups are separate if the density dips between them. Where one event type makes all the
difference, the dip must be in that type's own times or counts, since distances also jump where two
events swap or one goes unrecorded.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import cdist

from decursus._arrays import Bools, Floats, Ints, owners, sums_by
from decursus.pathways.methods.embedding import Space
from decursus.pathways.views import clock_tick

# The share of the lower peak that the density must lose between two groups, and beyond chance.
_DIP, _STANDARD_ERRORS = 0.5, 2.5
# Where it loses less than this, the two are parts of one group.
_FLAT = 0.3
# In standard deviations, a difference that sets two clusters apart.
_TELLING = 1.5
# One event is a detail if it sets apart under this share of records that have this many events.
_MINORITY, _SEVERAL = 1 / 3, 4

# A split also turns on an event if the shares who have it differ by this much.
_ALL_OR_NONE = 0.85
# Events that swap by chance are closer than this share of the usual pause.
_AFAR = 0.6

_FLOORS = 0.01, 0.002, 0.01, 0.002
_MOST_TYPES = 160
_NOTABLE = 0.05
_STEPS = np.linspace(0, 1, 21, dtype=np.float32)
_BANDWIDTH = 0.1


class Kind(StrEnum):
    """What divides two clusters."""

    SEPARATE = "separate groups"
    ONE_EVENT = "one event"
    CONTINUUM = "continuum"


@dataclass(frozen=True)
class Split:
    """The split between two neighbouring clusters, of which `first` is the larger."""

    first: int
    second: int
    kind: Kind
    code: int
    """The type that differs most."""
    dip: float
    """From 0, where the density never falls between the two, to 1 for an empty gap."""
    slight: bool = False
    """Whether there is no dip to speak of, or the one event is a detail."""
    unrecorded: bool = False
    """Whether that detail is an event that `second` lacks."""


@dataclass(frozen=True, eq=False)
class _Cluster:
    """A cluster's members, their mean moments, and every point's product with its centre."""

    rows: Ints
    means: Floats
    products: Floats


@dataclass(frozen=True, eq=False)
class _Sides:
    """The members of two clusters."""

    second: Bools
    weights: Floats
    patients: Ints

    @cached_property
    def membership(self) -> Floats:
        """Each member's share of each side, shape (2, members)."""
        weights = np.array([~self.second, self.second]) * self.weights
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)

    def along(self, products: Floats, squares: Floats) -> Floats:
        """Return each patient's place on the line between the two means, found without them.

        It takes the points' `products` with the means, shape (2, members), and with themselves.
        """
        own = np.minimum(self.membership.sum(axis=0) / self.patients, 0.5)
        (first, both), (_, second) = (products @ self.membership.T).tolist()
        places = products[1] - products[0] - (second - first) / 2
        squares = squares - products.sum(axis=0) + (first + second + 2 * both) / 4
        return places - own / (1 - own) * (np.where(self.second, squares, -squares) - places / 2)

    def effect(self, values: Floats) -> float:
        """Return how far the second side lies above the first, in standard deviations."""
        means, squares = self.membership @ values, self.membership @ values**2
        return float((means[1] - means[0]) / np.sqrt(max((squares - means**2).mean(), 1e-8)))

    def dip(
        self, values: Floats, ticks: Floats | float = 0.0, at: Floats | None = None
    ) -> tuple[float, bool]:
        """Return how far the density falls between the two means, and whether beyond chance.

        Each value is spread over its tick, so that whole days leave no gaps. The density is read
        at even steps, or only `at` some values.
        """
        start, end = self.membership @ values
        if abs(end - start) <= 1e-9 * abs(start):
            return 0.0, False
        widths = np.hypot(_BANDWIDTH, 0.5 * ticks / (end - start))
        places, widths = np.float32((values - start) / (end - start)), np.float32(widths)
        steps = _STEPS if at is None else ((at - start) / (end - start)).astype(np.float32)
        away = (steps[:, None] - places) / widths
        kernels = np.exp(-0.5 * np.minimum(away * away, 100)) / widths
        density = kernels @ np.float32(self.weights / self.weights.max())
        before, after = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        low = (density / np.minimum(before, after)).argmin()
        peak = np.abs(density - min(before[low], after[low])).argmin()
        error = (
            np.sqrt((kernels[peak] - kernels[low]) ** 2 @ (self.weights**2 / self.patients))
            / self.weights.max()
        )
        fall = density[peak] - density[low]
        return float(fall / density[peak]), bool(fall > _STANDARD_ERRORS * error)

    def dip_in_counts(self, counts: Floats) -> tuple[float, bool]:
        """As `dip`, on the scale that gives Poisson counts one spread, and read at whole counts.

        No count need then be spread onto its neighbour, so a dip between none and two shows.
        """
        roots = np.sqrt(counts + 1)
        start, end = self.membership @ roots
        whole = np.rint(np.linspace(start, end, len(_STEPS)) ** 2)
        return self.dip(roots, 0.25 / roots, np.sqrt(np.unique(whole)))


class Separation:
    """Judges any clusters of the members of one space, whose weights `trust` multiplies.

    Unless they stand for the `whole` cohort, those who fill a gap in length may be elsewhere.
    """

    def __init__(self, space: Space, trust: Floats, whole: bool = True) -> None:
        self._weights, self._whole = space.group.weights * trust, whole
        self.group, self.points = space.group, space.points.astype(np.float32)
        self.sequences = sequences = space.group.sequences.without_duplicates()
        weights = np.maximum(space.weights.timing, space.weights.count)
        worth = weights * np.sqrt(np.bincount(sequences.codes, minlength=len(weights)))
        ranked = np.argsort(-worth, kind="stable").astype(np.int32)
        self.codes = ranked[: np.clip((worth > 0).sum(), 1, _MOST_TYPES)]
        self.counts = sequences.counts_of(self.codes)
        column, size = np.full(len(weights), len(self.codes)), len(self.codes) + 1
        column[self.codes] = np.arange(len(self.codes))
        owner = owners(sequences.offsets)

        def means_of(values: Floats | Ints) -> Floats:
            sums = sums_by(owner * size + column[sequences.codes], values, len(sequences) * size)
            return sums.reshape(-1, size)[:, :-1] / np.maximum(self.counts, 1)

        self.times, having = means_of(sequences.times), self.counts > 0
        # Ranks make an effect in time the same on any scale.
        late = _ranks(self.times, having)
        place = means_of(np.arange(len(owner)) - sequences.offsets[owner])
        moments = self.counts, np.sqrt(self.counts), having, late, late**2, place, place**2
        self._moments = np.hstack(moments, dtype=np.float32)
        last = np.append(0, sequences.times)[sequences.offsets[1:], None]
        self._ends = _ranks(last, sequences.lengths[:, None] > 0)[:, 0]
        gaps = np.diff(sequences.times) * (np.diff(owner) == 0)
        self._spans, self._pauses = (
            sums_by(owner[1:], g, len(sequences)) for g in (gaps, gaps > 0)
        )
        self._squares = np.einsum("ij,ij->i", self.points, self.points)
        described = [self.counts, np.sqrt(self.counts), late, place]
        if sequences.durations is not None:
            described.append(_ranks(means_of(sequences.durations) * self.counts, having))
        self._table = np.stack(described, axis=1, dtype=np.float32)
        self._clusters: dict[bytes, _Cluster] = {}
        self._judged: dict[tuple[_Cluster, _Cluster], Split] = {}

    def splits(self, labels: Ints) -> list[Split]:
        """Return the weakest splits that link all the clusters, the weakest first."""
        found = sorted(
            self.between_neighbours(labels),
            key=lambda s: (not s.unrecorded, not s.slight, s.kind == Kind.SEPARATE, s.dip),
        )
        linked = DisjointSet(range(labels.max() + 1))
        return [split for split in found if linked.merge(split.first, split.second)]

    def between_neighbours(self, labels: Ints, spanning: bool = False) -> Iterator[Split]:
        """Yield the splits between clusters with no third centre between them, the nearest first.

        If `spanning`, only as many as link all the clusters.
        """
        sizes = np.bincount(labels, self.group.weights)
        names = np.flatnonzero(sizes)
        membership = (labels == names[:, None]) * (self.group.weights / sizes[labels])
        centres = membership.astype(np.float32) @ self.points
        squares, linked = cdist(centres, centres, "sqeuclidean"), DisjointSet(range(len(names)))
        near = np.triu((squares[:, None] + squares).min(axis=2) >= squares * (1 - 1e-9), 1)
        for pair in np.argwhere(near)[np.argsort(squares[near], kind="stable")].tolist():
            if linked.merge(*pair) or not spanning:
                first, second = sorted(names[pair].tolist(), key=lambda name: -sizes[name])
                sides = self._cluster(labels == first), self._cluster(labels == second)
                if sides not in self._judged:
                    self._judged[sides] = self._split(*sides)
                yield replace(self._judged[sides], first=first, second=second)

    def _cluster(self, members: Bools) -> _Cluster:
        if (key := members.tobytes()) not in self._clusters:
            rows = np.flatnonzero(members)
            shares = self._weights[rows] / self._weights[rows].sum()
            moments = shares @ self._moments[rows]
            products = self.points @ (shares.astype(np.float32) @ self.points[rows])
            self._clusters[key] = _Cluster(rows, moments.reshape(-1, len(self.codes)), products)
        return self._clusters[key]

    @cached_property
    def telling(self) -> Bools:
        """Who is in the minority that has, or lacks, each of the types that explain the most.

        Its shape is (members, types), with the most telling first.
        """
        shares, having = self.group.weights / self.group.weights.sum(), self.counts > 0
        minority = having != (shares @ having > 0.5)
        sizes, sums = (
            shares @ minority,
            (minority.T * shares) @ (self.points - shares @ self.points),
        )
        explained = (sums**2).sum(axis=1) / (sizes * (1 - sizes) + 1e-9) * (sizes >= _NOTABLE)
        return minority[:, np.argsort(-explained, kind="stable")[: np.count_nonzero(explained)]]

    def _split(self, one: _Cluster, other: _Cluster) -> Split:
        rows, means = np.concatenate([one.rows, other.rows]), np.array([one.means, other.means])
        products = np.array([one.products[rows], other.products[rows]], np.float64)
        second = np.arange(len(rows)) >= len(one.rows)
        sides = _Sides(second, self._weights[rows], self.group.patients[rows])
        extra, counts = means[1, 0] - means[0, 0], self.counts[rows]
        effects, by_place = _effects(means)
        many = (effects > _TELLING).sum() > 2
        if np.abs(extra).max() < 0.5:
            effects = np.maximum(effects, by_place)
            # The same spells can differ in their lengths, which only the coordinates see.
            many |= self.sequences.durations is not None
        ranked = np.argsort(-effects, kind="stable")[:2]
        top, code = ranked[0], int(self.codes[ranked[0]])
        moved = np.abs(extra[ranked]).max() < 0.5
        swap = self._swap(sides, rows, ranked) if moved else 0.0
        # Two events that swap by chance are one change. In a short record, they make the pauses.
        several = means[0, 0].sum() >= _SEVERAL
        afar = swap >= _AFAR and several
        changed, many = ranked if swap and not afar else ranked[:1], many or afar
        dip, sure = sides.dip(sides.along(products, self._squares[rows]))
        # Where no other type differs at all, there is no need to look for a difference without one.
        rest = np.delete(effects, changed).max(initial=0)
        many |= rest > _TELLING
        if many or (rest >= _TELLING / 3 and self._effect_without(sides, rows, changed) > _TELLING):
            later = sides.effect(self._ends[rows])
            more = extra * np.sign(later)
            if abs(later) > _TELLING and more.min() > -0.25 and more.max() > 0.5:
                # Records that only stop sooner are a continuum if they stop anywhere.
                amounts = counts @ (more > 0.25), counts[:, top]
                dips = [*map(sides.dip_in_counts, amounts), self._dip_in_ends(sides, rows, later)]
                sure &= self._whole and any(real and fall > _DIP / 2 for fall, real in dips)
        elif 0.5 <= abs(extra[top]) < 1.5:
            few = sides.weights @ sides.second < _MINORITY * sides.weights.sum()
            detail = bool(few and several)
            return Split(0, 1, Kind.ONE_EVENT, code, dip, detail, detail and bool(extra[top] < 0))
        else:
            in_times = self._dips_in_times(sides, rows, changed, abs(extra[top]))
            in_counts = [sides.dip_in_counts(counts[:, top])] * bool(abs(extra[top]) > 1)
            dip, sure = max([(0.0, False), *in_times, *in_counts])
        decides = abs(means[1, 2, top] - means[0, 2, top]) > _ALL_OR_NONE
        kind = Kind.ONE_EVENT if decides else Kind.CONTINUUM
        kind = Kind.SEPARATE if sure and dip > _DIP else kind
        return Split(0, 1, kind, code, dip, dip < _FLAT)

    def _swap(self, sides: _Sides, rows: Ints, columns: Ints) -> float:
        """Return how far apart two types that swap are, in usual pauses, or 0 if they do not."""
        having = (self.counts[rows][:, columns] > 0).all(axis=1)
        membership = sides.membership * having
        delays = membership @ np.diff(self.times[rows][:, columns]).sum(axis=1)
        pauses = membership @ (self._spans / self._pauses.clip(1))[rows]
        return float((np.abs(delays) / pauses).min()) if delays.prod() < 0 else 0.0

    def _dip_in_ends(self, sides: _Sides, rows: Ints, later: float) -> tuple[float, bool]:
        """Return the dip in how long records last, to within a pause of the shorter ones."""
        shorter = sides.membership[int(later < 0)]
        spans = self._spans[rows]
        pause = shorter @ spans / max(shorter @ self._pauses[rows], 1e-9)
        away = spans + pause
        return sides.dip(np.log(away), pause / away) if pause else (0.0, False)

    @cached_property
    def _ticks(self) -> Floats:
        """The step of each type's clock, or of the cohort's where the type has too few times."""
        times, codes = self.sequences.times, self.sequences.codes
        own = np.array([clock_tick(times[codes == code]) for code in self.codes])
        return np.where(own > 0, own, clock_tick(times))

    def _effect_without(self, sides: _Sides, rows: Ints, columns: Ints) -> float:
        """Return how far all other types together set the two sides apart."""
        table = self._table[rows]
        counts, places = table[:, 0], table[:, 3]
        # Places are counted among the other types alone.
        places -= sum(counts[:, [c]] * (places > places[:, [c]]) for c in columns)
        having = counts > 0
        places *= having
        seen = np.hstack([np.ones_like(having), *[having] * (table.shape[1] - 2)])
        table = table[:, 1:].reshape(len(rows), -1)
        shares = sides.membership @ seen + 1e-9
        means, squares = (sides.membership @ each / shares for each in (table, table**2))
        floors = np.repeat(_FLOORS[: self._table.shape[1] - 1], len(self.codes))
        factors = (shares.min(axis=0) > 0.3) / np.sqrt((squares - means**2).mean(axis=0) + floors)
        factors.reshape(-1, len(self.codes))[:, columns] = 0
        table = (table - means.mean(axis=0) * seen) * factors
        squares = np.einsum("ij,ij->i", table, table)
        return sides.effect(sides.along(sides.membership @ table @ table.T, squares))

    def _dips_in_times(
        self, sides: _Sides, rows: Ints, columns: Ints, extra: float
    ) -> Iterator[tuple[float, bool]]:
        """Yield the dips in one or two types' mean times and their delay, and in the logarithms."""
        having = (self.counts[rows][:, columns] > 0).all(axis=1)
        if min(sides.membership @ having) < 0.5:
            return
        sides = _Sides(sides.second[having], sides.weights[having], sides.patients[having])
        tick = self._ticks[columns].max()
        times = self.times[rows[having]][:, columns]
        for each in (*times.T, *np.diff(times).T):
            # One event more moves a mean time by a step of its own.
            step = np.ptp(sides.membership @ each) / extra if extra > 1 else 0.0
            step = max(step, tick)
            yield sides.dip(each, step)
            if each.any() and not each.min() < 0 < each.max():
                away = np.abs(each) + step + 1e-9 * np.abs(each).max()
                yield sides.dip(np.log(away), step / away)


def _ranks(times: Floats, having: Bools) -> Floats:
    """Return each time's mid-rank within its column, from 0 to 1, and 0 where there is none."""
    ranks = pd.DataFrame(np.where(having, times, np.nan)).rank(pct=True)
    return ranks.fillna(0).to_numpy()


def _effects(means: Floats) -> tuple[Floats, Floats]:
    """Return, by type, how far two clusters differ in its count or time, and in its place.

    `means` are their moments, shape (2, moments, types). Effects are in standard deviations.
    """
    counts, roots, having = means.transpose(1, 0, 2)[:3]
    late, late_squares, place, place_squares = means.transpose(1, 0, 2)[3:] / having.clip(1e-9)

    def effect(mean: Floats, squares: Floats, floor: float) -> Floats:
        # The floor keeps an effect finite where all members are alike.
        variance = (squares - mean**2).mean(axis=0).clip(0) + floor
        return np.asarray(np.abs(mean[1] - mean[0]) / np.sqrt(variance))

    common = having.min(axis=0) > 0.3
    by_time = effect(late, late_squares, 0.002) * common
    by_place = effect(place, place_squares, 0.01) * common
    return np.maximum(effect(roots, counts, 0.01), by_time), by_place
