"""What sets each cluster apart from the other patients: presence, repeats, timing, duration, order.

Patients are counted in power sums, arrays by [power, row, cluster]: their number, their weight
and their squared weight.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners, sums_by
from decursus._parallel import one_blas_thread
from decursus._privacy import SMALLEST_SHOWN, as_stated, is_small, percent
from decursus._stats import quantiles, ratio
from decursus._wording import duration_in_words
from decursus.data.events import Events
from decursus.data.timelines import by_type
from decursus.pathways.compare.inputs import ClusterLabels, coded_labels, relative_weights
from decursus.pathways.sequences import Sequences

_BLOCK_PATIENTS = 2048
_CHANCE = 0.05
_WEAKEST = 0.05
_ORDERED_TYPES = 24
_BATCH = 50_000
_COLUMNS = (
    *("cluster", "kind", "contrast", "event", "other_event", "unit", "value", "rest_value"),
    *("patients", "of", "rest_patients", "rest_of", "effect", "strength"),
)
_TIMED = ("timing", "duration")
_KEPT_FOR_NAMES = 30
_NOTHING = "No single event sets it apart."
# Beside a cluster's strongest contrast, one below this fraction of it is not worth words.
_WORTH_SAYING = 0.4


class _Occurrences(NamedTuple):
    """One type, with an entry for each patient who has it. Rows are those of the cohort."""

    name: str
    patients: Ints
    counts: Ints
    first_rows: Ints
    last_rows: Ints
    durations: Floats
    """The time in spells of the type."""


def _occurrences(cohort: Events, least_patients: int) -> Iterator[_Occurrences]:
    """Yield the types that enough patients have."""
    cells = by_type(cohort, np.arange(len(cohort.codes), dtype=np.int32))
    lasting, cuts = Sequences.of(cohort).durations, cells.indptr
    for code in np.flatnonzero(np.diff(cuts) >= least_patients):
        own = slice(cuts[code], cuts[code + 1])
        rows, patients = cells.data[own], cells.indices[own]
        starts = np.flatnonzero(np.append(True, patients[1:] != patients[:-1]))
        if len(starts) >= least_patients:
            counts = np.diff(starts, append=len(rows))
            ends = rows[starts], rows[starts + counts - 1]
            time = (
                np.zeros(len(starts)) if lasting is None else np.add.reduceat(lasting[rows], starts)
            )
            yield _Occurrences(cohort.types[code], patients[starts], counts, *ends, time)


def _precedence(
    cohort: Events, types: Sequence[_Occurrences], patients: Ints, cuts: Ints, weights: Floats
) -> tuple[Floats, Floats]:
    """Sum, by [power, a, b, group], those whose first a precedes their first b, and with both.

    The powers are those of the weights, from 0 to 2. Group `g` is `patients[cuts[g]:cuts[g + 1]]`.
    Events at one time are in no order.
    """
    moments = np.append(False, cohort.times[1:] != cohort.times[:-1]).cumsum(dtype=np.int32)
    firsts = np.full((len(types), len(cohort)), np.nan, dtype=np.float32)
    for row, each in zip(firsts, types, strict=True):
        row[each.patients] = moments[each.first_rows] - moments[cohort.offsets[each.patients]]
    before, both = np.zeros((2, 3, len(types), len(types), len(cuts) - 1))
    for group, (start, stop) in enumerate(pairwise(cuts)):
        for at in range(start, stop, _BLOCK_PATIENTS):
            chosen = patients[at : min(at + _BLOCK_PATIENTS, stop)]
            block = firsts.take(chosen, axis=1)
            own = weights[chosen].astype(np.float32)
            powers = np.array([np.ones_like(own), own, own**2])
            earlier = (block[:, None] < block).astype(np.float32).reshape(-1, len(own))
            before[..., group] += (powers @ earlier.T).reshape(before.shape[:-1])
            present = np.isfinite(block).astype(np.float32)
            both[..., group] += (present * powers[:, None]) @ present.T
    return before, both


class _Effects(NamedTuple):
    """By [row, cluster]. NaN where the cluster or the rest has nobody to compare."""

    effect: Floats
    error: Floats
    reach: Floats
    """The share of patients to whom the effect applies: the cluster's or the rest's, if less."""


def _power_sums(rows: Ints, n_rows: int, clusters: Ints, count: int, weights: Floats) -> Floats:
    """Return the power sums of patients who each have a row, a cluster and a weight."""
    cells, size = rows * count + clusters, n_rows * count
    sums = [np.bincount(cells, each, size) for each in (None, weights, weights**2)]
    return np.reshape(sums, (3, n_rows, count))


def _rest(sums: Floats) -> Floats:
    """Return, for each cluster, the sum over all others."""
    return sums.sum(axis=-1, keepdims=True) - sums


def _share_differences(having: Floats, among: Floats, everyone: Floats) -> _Effects:
    """Return the differences between the shares `having` of `among`."""
    (own, variance), (other, other_variance) = (
        _share(having, among),
        _share(_rest(having), _rest(among)),
    )
    return _Effects(own - other, np.sqrt(variance + other_variance), _reach(among, everyone))


def _share(having: Floats, among: Floats) -> tuple[Floats, Floats]:
    # Agresti and Caffo's variance, which is never 0: one more patient with, and one without.
    added = ratio(among[2], among[1])
    total = among[1] + 2 * added
    share = (having[1] + added) / total
    squares = (having[2] + added**2) * (1 - share) ** 2
    squares += (among[2] - having[2] + added**2) * share**2
    return ratio(having[1], among[1]), squares / total**2


def _cliffs_deltas(
    rows: Ints, clusters: Ints, weights: Floats, times: Floats, having: Floats, everyone: Floats
) -> _Effects:
    """Return Cliff's delta between times. `having` sums the same patients."""
    moments, distinct = pd.factorize(times, sort=True)
    ties = rows * len(distinct) + moments
    if having.shape[1] * len(distinct) > len(times):  # Most would be empty.
        ties, _ = pd.factorize(ties, sort=True)
    tied, totals = sums_by(ties, weights), having[1].sum(axis=1)
    middles = (tied.cumsum() - tied / 2)[ties] - (totals.cumsum() - totals / 2)[rows]
    cells = rows * having.shape[2] + clusters
    ahead = sums_by(cells, weights * middles, having[1].size).reshape(having[1].shape)
    others = _rest(having)
    # Mann and Whitney's variance, with Kish's effective numbers of patients.
    own, other = (ratio(each[1] ** 2, each[2]) for each in (having, others))
    error = np.sqrt(ratio(own + other + 1, 3 * own * other))
    return _Effects(ratio(2 * ahead, having[1] * others[1]), error, _reach(having, everyone))


def _reach(among: Floats, everyone: Floats) -> Floats:
    return np.minimum(ratio(among[1], everyone[1]), ratio(_rest(among[1]), _rest(everyone[1])))


class _Contrast(NamedTuple):
    """`having` and `among` are power sums by [power, cluster]. `timed` has patients and times."""

    cluster: int
    kind: str
    contrast: str
    event: str
    other_event: str
    having: Floats
    among: Floats
    effect: float
    strength: float
    timed: tuple[Ints, Floats] | None = None


def distinguishing_events(
    cohort: Events, labels: ClusterLabels, *, top: int = 10, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """Find what sets each cluster apart from all other patients.

    Contrasts that chance could give, and events of fewer than 5 patients, are left out.

    Parameters
    ----------
    cohort : Events
        The patients.
    labels : array-like or Series
        Each patient's cluster, in the cohort's order or by id.
    top : int, default 10
        The most contrasts for each cluster.
    sample_weight : array-like or Series, optional
        Sampling weights, in the cohort's order or by id. All but the counts are then
        weighted, and patients of weight 0 are left out.

    Returns
    -------
    DataFrame
        Each `cluster`'s contrasts, strongest first. `kind` is "presence", "repeats", "timing",
        "duration" or "order". Where `unit` is "share", `value` is the share that `patients` are
        `of`: of the whole cluster for presence, and otherwise of its patients who have the events.
        For timing it is the median time among the `patients` who have the event, and for duration
        their median time in its spells. Columns that start with `rest_` say the same of the other
        clusters together. `effect` runs from -1 to 1: a difference of shares or, for times, Cliff's
        delta. `strength` is its size times the share of patients to whom it applies.

    Examples
    --------
    >>> cohort, truth = dc.simulate_pathways(100)
    >>> table = dc.distinguishing_events(cohort, truth)
    >>> "chemotherapy" in set(table["event"])
    True
    """
    return _contrasts(cohort, labels, top, sample_weight, None).drop(
        columns=["rest_low", "rest_high"]
    )


def disclosable_contrasts(
    cohort: Events, labels: ClusterLabels, weights: Floats, unit: str | None
) -> pd.DataFrame:
    """Return the contrasts that rest on 5 or more patients on each side, for `values_in_words`.

    Where another cluster has a small count, `rest_low` and `rest_high` bound the `rest_value`,
    which with the other clusters' own rows would give that count away.
    """
    table = _contrasts(cohort, labels, _KEPT_FOR_NAMES, weights, unit)
    table = table[np.array([_rests_on_enough(row) for row in table.itertuples()], dtype=bool)]
    return table.assign(
        patients=list(map(as_stated, table["patients"], table["of"])),
        rest_patients=list(map(as_stated, table["rest_patients"], table["rest_of"])),
    )


def _contrasts(
    cohort: Events,
    labels: ClusterLabels,
    top: int,
    sample_weight: ArrayLike | None,
    unit: str | None,
) -> pd.DataFrame:
    clusters, names = coded_labels(labels, cohort.ids)
    weights = relative_weights(sample_weight, cohort.ids)
    if not (counted := weights > 0).all():
        cohort, clusters, weights = cohort.take(counted), clusters[counted], weights[counted]
    rows: list[tuple[Any, ...]] = []
    if len(names) > 1:
        search = _Search(cohort, clusters, len(names), weights)
        found = sorted(search, key=lambda c: (c.cluster, -round(c.strength, 9), c.contrast))
        for _, own in groupby(found, lambda contrast: contrast.cluster):
            rows += (search.row(each, unit or cohort.time_unit) for each in islice(own, top))
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "rest_low", "rest_high"])
    # As a category, so that a cluster with no contrast is still known.
    table["cluster"] = pd.Categorical.from_codes(table["cluster"].to_numpy(np.int64), names)
    return table


class _Search:
    """Yields every contrast that matters, and that chance would not give."""

    def __init__(self, cohort: Events, clusters: Ints, count: int, weights: Floats) -> None:
        self.cohort, self.clusters, self.count, self.weights = cohort, clusters, count, weights
        self.everyone = _power_sums(np.zeros_like(clusters), 1, clusters, count, weights)
        self.types = list(_occurrences(cohort, SMALLEST_SHOWN))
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
            having = _power_sums(rows, len(types), who[0], self.count, who[1])
            commonness.extend(np.sort(np.nan_to_num(ratio(having[1], self.everyone[1])))[:, -2])
            yield from self._presence(types, having)
            yield from self._repeats(types, having, rows, *who)
            yield from self._timing(types, having, rows, *who)
        # Order can only tell clusters apart by types that at least two of them have.
        common = np.argsort(-np.array(commonness), kind="stable")[:_ORDERED_TYPES]
        yield from self._order([self.types[at] for at in common])

    def _presence(self, types: Sequence[_Occurrences], having: Floats) -> Iterator[_Contrast]:
        everyone = self.everyone[:, 0]
        for at, c, size in self._notable(_share_differences(having, self.everyone, self.everyone)):
            name = types[at].name
            yield _Contrast(c, "presence", name, name, "", having[:, at], everyone, *size)

    def _repeats(
        self, types: Sequence[_Occurrences], having: Floats, rows: Ints, own: Ints, weights: Floats
    ) -> Iterator[_Contrast]:
        """Yield, for each cluster, the least number of occurrences that tells it apart best."""
        counts = np.concatenate([each.counts for each in types])
        cells, keys = pd.factorize(rows * (counts.max() + 1) + counts, sort=True)
        type_of, count_of = np.divmod(keys, counts.max() + 1)
        starts = np.searchsorted(type_of, np.arange(len(types) + 1))
        running = _power_sums(cells, len(keys), own, self.count, weights).cumsum(axis=1)
        more, among = running[:, starts[1:][type_of] - 1] - running, having[:, type_of]
        found = _share_differences(more, among, self.everyone)
        sizes = np.nan_to_num(np.abs(found.effect)).round(9)
        largest = sizes == np.maximum.reduceat(sizes, starts[:-1])[type_of]
        places = np.arange(len(keys))[:, None]
        best = np.minimum.reduceat(np.where(largest, places, len(keys)), starts[:-1])
        for at, c, size in self._notable(found, best[type_of] == places):
            name = types[type_of[at]].name
            words = f"{name} {count_of[at] + 1} or more times"
            yield _Contrast(c, "repeats", words, name, "", more[:, at], among[:, at], *size)

    def _timing(
        self, types: Sequence[_Occurrences], having: Floats, rows: Ints, own: Ints, weights: Floats
    ) -> Iterator[_Contrast]:
        """Yield the contrasts in a type's first time, its last time and its total duration."""
        repeating = np.concatenate([each.counts for each in types]) > 1
        mostly = 2 * np.bincount(rows, weights * repeating) >= np.bincount(rows, weights)
        everyone = self.everyone[:, 0]
        spells = np.array([each.durations.any() for each in types])
        at_times = self.cohort.times
        for kind, words, wanted, own_times in (
            ("timing", "first", np.ones_like(mostly), [at_times[x.first_rows] for x in types]),
            ("timing", "last", mostly & ~spells, [at_times[x.last_rows] for x in types]),
            ("duration", "time in", spells, [each.durations for each in types]),
        ):
            if not wanted.any():
                continue
            times = np.concatenate(own_times)
            found = _cliffs_deltas(rows, own, weights, times, having, self.everyone)
            for at, c, size in self._notable(found, wanted[:, None]):
                name, timed = types[at].name, (types[at].patients, own_times[at])
                yield _Contrast(
                    c, kind, f"{words} {name}", name, "", having[:, at], everyone, *size, timed
                )

    def _order(self, types: Sequence[_Occurrences]) -> Iterator[_Contrast]:
        members, cuts = (
            np.argsort(self.clusters, kind="stable"),
            offsets_of(self.everyone[0, 0].astype(int)),
        )
        with one_blas_thread():
            sums = _precedence(self.cohort, types, members, cuts, self.weights)
        before, both = (each.reshape(3, len(types) ** 2, self.count) for each in sums)
        found = _share_differences(before, both, self.everyone)
        for at, c, size in self._notable(found, found.effect > 0):
            first, second = types[at // len(types)].name, types[at % len(types)].name
            words = f"{first} before {second}"
            yield _Contrast(c, "order", words, first, second, before[:, at], both[:, at], *size)

    def _notable(
        self, found: _Effects, wanted: Bools | bool = True
    ) -> Iterator[tuple[int, int, tuple[float, float]]]:
        """Yield each row and cluster that is worth telling, with its effect and strength."""
        size = np.abs(found.effect)
        strength = size * found.reach
        notable = wanted & (strength >= _WEAKEST) & (size > self.least * found.error)
        sizes = zip(found.effect[notable].tolist(), strength[notable].tolist(), strict=True)
        return zip(*(each.tolist() for each in notable.nonzero()), sizes, strict=True)

    def row(self, found: _Contrast, time_unit: str | None) -> tuple[Any, ...]:
        sums = np.array([found.having, found.among])
        sides = sums[..., found.cluster], _rest(sums)[..., found.cluster]
        unit, values = "share", [min(having[1] / among[1], 1.0) for having, among in sides]
        if found.timed is not None:
            patients, times = found.timed
            inside = self.clusters[patients] == found.cluster
            unit, weights = time_unit or "time", self.weights[patients]
            parts = ((times.compress(at), weights.compress(at)) for at in (inside, ~inside))
            values = [quantiles(*part, [0.5])[0] for part in parts]
        counts = (int(count) for side in sides for count in side[:, 0])
        bounds = _pooled_bounds(*np.delete(sums, found.cluster, axis=-1))
        return (*found[:5], unit, *values, *counts, found.effect, found.strength, *bounds)


def _pooled_bounds(having: Floats, among: Floats) -> tuple[float, float]:
    """Return the least and most that several clusters' share can be, or NaN with no small count."""
    few, nearly_all = is_small(having[0]), is_small(among[0] - having[0])
    if len(few) < 2 or not (few | nearly_all).any():
        return np.nan, np.nan
    each, ends = np.nan_to_num(ratio(among[1], among[0])), np.array([[1], [SMALLEST_SHOWN - 1]])
    held = np.where(nearly_all, among[1] - each * ends[::-1], having[1])
    held = np.where(few, each * ends, held)
    held = np.where(is_small(among[0]), among[1] * np.array([[0], [1]]), held)
    low, high = (held.sum(axis=1) / among[1].sum()).clip(0, 1)
    return low, high


def contrasts_in_words(table: pd.DataFrame, most: int = 3) -> "pd.Series[str]":
    """Put each cluster's strongest contrasts into sentences.

    Each sentence brings in a new event. None rests on fewer than 5 patients, and a share that
    would give away a count from 1 to 4 is stated as a bound.

    Parameters
    ----------
    table : DataFrame
        What `distinguishing_events` returns.
    most : int, default 3
        The most sentences for each cluster.

    Returns
    -------
    Series
        The text, by cluster.

    Examples
    --------
    >>> cohort = dc.Events.from_sequences([[("A", 0)]] * 30 + [[("A", 0), ("B", 9)]] * 30)
    >>> table = dc.distinguishing_events(cohort, [1] * 30 + [2] * 30)
    >>> dc.contrasts_in_words(table)[2]
    'More often B (all, against none elsewhere).'
    """
    clusters = table["cluster"].astype("category").cat.categories
    usable: dict[Any, list[Any]] = {cluster: [] for cluster in clusters}
    for row in filter(_rests_on_enough, table.itertuples()):
        usable[row.cluster].append(row)
    words = [" ".join(islice(_sentences(rows), most)) or _NOTHING for rows in usable.values()]
    return pd.Series(words, clusters.rename("cluster"), name="contrasts")


def _sentences(rows: list[Any]) -> Iterator[str]:
    said: set[str] = set()
    for row in rows:
        events = {row.event, row.other_event} - {""}
        if not events <= said and row.strength >= _WORTH_SAYING * rows[0].strength:
            said |= events
            yield _sentence(row)


def share_in_words(patients: int, of: int, share: float) -> str:
    """Return the share, which may be weighted. A bound stands for 1 to 4 patients in it, or out."""
    # In a group this small, "not all" would leave only one count that fits the bound.
    if patients == 0 or patients == of > SMALLEST_SHOWN + 1:
        return "all" if patients else "none"
    # Where heavy patients carry the share past the bound, that moves to a multiple of 5%.
    if patients < SMALLEST_SHOWN:
        bound = math.ceil(100 * SMALLEST_SHOWN / of)
        return f"under {bound if 100 * share < bound else 5 * math.ceil(20 * share)}%"
    if of - patients < SMALLEST_SHOWN:
        bound = 100 * max(of - SMALLEST_SHOWN, SMALLEST_SHOWN - 1) // of
        return f"over {bound if 100 * share > bound else 5 * math.floor(20 * share)}%"
    rounded = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(rounded, rounded)


def values_in_words(row: Any) -> list[str]:
    """Return a contrast's `value` and `rest_value`."""
    if row.kind in _TIMED:
        unit = None if row.unit == "time" else row.unit
        return [duration_in_words(time, unit) for time in (row.value, row.rest_value)]
    sides = (row.patients, row.of, row.value), (row.rest_patients, row.rest_of, row.rest_value)
    own, rest = (share_in_words(*side) for side in sides)
    low, high = getattr(row, "rest_low", np.nan), getattr(row, "rest_high", np.nan)
    if np.isnan(low):
        return [own, rest]
    least, most = f"{math.floor(100 * low)}%", f"{math.ceil(100 * high)}%"
    if least == "0%" or most == "100%":
        return [own, f"under {most}" if least == "0%" else f"over {least}"]
    return [own, percent(low) if percent(low) == percent(high) else f"{least} to {most}"]


def _rests_on_enough(row: Any) -> bool:
    if row.kind in _TIMED:
        return (
            min(row.patients, row.rest_patients) >= SMALLEST_SHOWN and row.value != row.rest_value
        )
    commoner = row.patients if row.effect > 0 else row.rest_patients
    return min(commoner, row.of, row.rest_of) >= SMALLEST_SHOWN


def _sentence(row: Any) -> str:
    own, rest = values_in_words(row)
    if row.kind == "timing":
        lead = "Later" if row.value > row.rest_value else "Earlier"
        return f"{lead} {row.contrast} (median at {own}, against {rest} elsewhere)."
    if row.kind == "duration":
        lead = "Longer" if row.value > row.rest_value else "Shorter"
        return f"{lead} {row.contrast} (median {own}, against {rest} elsewhere)."
    among = {"presence": "", "repeats": " of those with any", "order": " of those with both"}
    lead = "More" if row.effect > 0 else "Less"
    return f"{lead} often {row.contrast} ({own}{among[row.kind]}, against {rest} elsewhere)."
