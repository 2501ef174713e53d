"""What sets each cluster apart from the other patients: presence, repeats, timing and order."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners
from decursus._parallel import one_blas_thread
from decursus.data.events import Events
from decursus.pathways import effects
from decursus.pathways.labels import Labels, coded_labels
from decursus.pathways.landmarks import SMALLEST_SHOWN
from decursus.pathways.occurrences import Occurrences, occurrences, precedence
from decursus.pathways.weighted import quantiles, ratio, relative_weights

_CHANCE = 0.05
_WEAKEST = 0.05
_ORDERED_TYPES = 24
_BATCH = 50_000
_COLUMNS = (
    *("cluster", "kind", "contrast", "event", "other_event", "unit", "value", "rest_value"),
    *("patients", "of", "rest_patients", "rest_of", "effect", "strength"),
)


class _Contrast(NamedTuple):
    """`having` and `among` are tallies by [power, cluster]. Timing has its type and rows."""

    cluster: int
    kind: str
    contrast: str
    event: str
    other_event: str
    having: Floats
    among: Floats
    effect: float
    strength: float
    timed: tuple[Ints, Ints] | None = None


def distinguishing_events(
    cohort: Events, labels: Labels, *, top: int = 10, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """Return each cluster's `top` contrasts with all other patients, strongest first.

    `kind` is "presence", "repeats", "timing" or "order". Where `unit` is "share", `value` is the
    share that `patients` are `of`: of the whole cluster for presence, and otherwise of its patients
    who have the events. For timing it is the median time among the `patients` who have the event.
    Columns that start with `rest_` say the same of the other clusters together.

    `effect` runs from -1 to 1: a difference of shares or, for timing, Cliff's delta. `strength` is
    its size times the share of patients to whom it applies. Contrasts that chance could give, and
    events of fewer than 5 patients, are left out.

    With `sample_weight`, all but the counts are weighted. Patients of weight 0 are left out.
    """
    clusters, names = coded_labels(labels, cohort.ids)
    weights = relative_weights(sample_weight, cohort.ids)
    if not (counted := weights > 0).all():
        cohort, clusters, weights = cohort.take(counted), clusters[counted], weights[counted]
    rows: list[tuple[Any, ...]] = []
    if len(names) > 1:
        search = _Search(cohort, clusters, len(names), weights)
        found = sorted(search, key=lambda c: (c.cluster, -round(c.strength, 9), c.contrast))
        for _, own in groupby(found, lambda contrast: contrast.cluster):
            rows += map(search.row, list(own)[:top])
    table = pd.DataFrame(rows, columns=_COLUMNS)
    # As a category, so that a cluster with no contrast is still known.
    table["cluster"] = pd.Categorical.from_codes(table["cluster"].to_numpy(np.int64), names)
    return table


class _Search:
    """Yields every contrast that matters, and that chance would not give."""

    def __init__(self, cohort: Events, clusters: Ints, count: int, weights: Floats) -> None:
        self.cohort, self.clusters, self.count, self.weights = cohort, clusters, count, weights
        self.everyone = effects.tally(np.zeros_like(clusters), 1, clusters, count, weights)
        self.types = list(occurrences(cohort, SMALLEST_SHOWN))
        # Bonferroni's bound, or hundreds of types would give every cluster some contrast.
        tried = 4 * len(self.types) + min(len(self.types), _ORDERED_TYPES) ** 2 + 1
        self.least = -NormalDist().inv_cdf(_CHANCE / 2 / tried)

    def __iter__(self) -> Iterator[_Contrast]:
        commonness: list[float] = []
        batches = offsets_of([len(each.patients) for each in self.types])[1:] // _BATCH
        for _, batch in groupby(range(len(self.types)), batches.__getitem__):
            types = [self.types[at] for at in batch]
            rows = owners(offsets_of([len(each.patients) for each in types]))
            patients = np.concatenate([each.patients for each in types])
            who = self.clusters[patients], self.weights[patients]
            having = effects.tally(rows, len(types), who[0], self.count, who[1])
            commonness.extend(np.sort(np.nan_to_num(ratio(having[1], self.everyone[1])))[:, -2])
            yield from self._presence(types, having)
            yield from self._repeats(types, having, rows, *who)
            yield from self._timing(types, having, rows, *who)
        # Order can only tell clusters apart by types that at least two of them have.
        common = np.argsort(-np.array(commonness), kind="stable")[:_ORDERED_TYPES]
        yield from self._order([self.types[at] for at in common])

    def _presence(self, types: Sequence[Occurrences], having: Floats) -> Iterator[_Contrast]:
        everyone = self.everyone[:, 0]
        for at, c, size in self._notable(effects.of_shares(having, self.everyone, self.everyone)):
            name = types[at].name
            yield _Contrast(c, "presence", name, name, "", having[:, at], everyone, *size)

    def _repeats(
        self, types: Sequence[Occurrences], having: Floats, rows: Ints, own: Ints, weights: Floats
    ) -> Iterator[_Contrast]:
        """Yield, for each cluster, the least number of occurrences that tells it apart best."""
        counts = np.concatenate([each.counts for each in types])
        cells, keys = pd.factorize(rows * (counts.max() + 1) + counts, sort=True)
        type_of, count_of = np.divmod(keys, counts.max() + 1)
        starts = np.searchsorted(type_of, np.arange(len(types) + 1))
        running = effects.tally(cells, len(keys), own, self.count, weights).cumsum(axis=1)
        more, among = running[:, starts[1:][type_of] - 1] - running, having[:, type_of]
        found = effects.of_shares(more, among, self.everyone)
        sizes = np.nan_to_num(np.abs(found.effect)).round(9)
        largest = sizes == np.maximum.reduceat(sizes, starts[:-1])[type_of]
        places = np.arange(len(keys))[:, None]
        best = np.minimum.reduceat(np.where(largest, places, len(keys)), starts[:-1])
        for at, c, size in self._notable(found, best[type_of] == places):
            name = types[type_of[at]].name
            words = f"{name} {count_of[at] + 1} or more times"
            yield _Contrast(c, "repeats", words, name, "", more[:, at], among[:, at], *size)

    def _timing(
        self, types: Sequence[Occurrences], having: Floats, rows: Ints, own: Ints, weights: Floats
    ) -> Iterator[_Contrast]:
        repeating = np.concatenate([each.counts for each in types]) > 1
        mostly = 2 * np.bincount(rows, weights * repeating) >= np.bincount(rows, weights)
        everyone = self.everyone[:, 0]
        for which, wanted, events in (
            ("first", np.ones_like(mostly), [each.first_rows for each in types]),
            ("last", mostly, [each.last_rows for each in types]),
        ):
            if not wanted.any():
                continue
            times = self.cohort.times[np.concatenate(events)]
            found = effects.of_times(rows, own, weights, times, having, self.everyone)
            for at, c, size in self._notable(found, wanted[:, None]):
                name, timed = types[at].name, (types[at].patients, events[at])
                words = f"{which} {name}"
                yield _Contrast(c, "timing", words, name, "", having[:, at], everyone, *size, timed)

    def _order(self, types: Sequence[Occurrences]) -> Iterator[_Contrast]:
        members, cuts = (
            np.argsort(self.clusters, kind="stable"),
            offsets_of(self.everyone[0, 0].astype(int)),
        )
        with one_blas_thread():
            tallies = precedence(self.cohort, types, members, cuts, self.weights)
        before, both = (each.reshape(3, len(types) ** 2, self.count) for each in tallies)
        found = effects.of_shares(before, both, self.everyone)
        for at, c, size in self._notable(found, found.effect > 0):
            first, second = types[at // len(types)].name, types[at % len(types)].name
            words = f"{first} before {second}"
            yield _Contrast(c, "order", words, first, second, before[:, at], both[:, at], *size)

    def _notable(
        self, found: effects.Effects, wanted: Bools | bool = True
    ) -> Iterator[tuple[int, int, tuple[float, float]]]:
        """Yield each row and cluster that is worth telling, with its effect and strength."""
        size = np.abs(found.effect)
        strength = size * found.reach
        notable = wanted & (strength >= _WEAKEST) & (size > self.least * found.error)
        sizes = zip(found.effect[notable].tolist(), strength[notable].tolist(), strict=True)
        return zip(*(each.tolist() for each in notable.nonzero()), sizes, strict=True)

    def row(self, found: _Contrast) -> tuple[Any, ...]:
        tallies = np.array([found.having, found.among])
        sides = tallies[..., found.cluster], effects.rest(tallies)[..., found.cluster]
        unit, values = "share", [min(having[1] / among[1], 1.0) for having, among in sides]
        if found.timed is not None:
            patients, events = found.timed
            inside, times = self.clusters[patients] == found.cluster, self.cohort.times[events]
            unit, weights = self.cohort.time_unit or "time", self.weights[patients]
            parts = ((times.compress(at), weights.compress(at)) for at in (inside, ~inside))
            values = [quantiles(*part, [0.5])[0] for part in parts]
        counts = (int(count) for side in sides for count in side[:, 0])
        return (*found[:5], unit, *values, *counts, found.effect, found.strength)
