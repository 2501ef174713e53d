"""What sets each cluster apart from the other patients: presence, repeats, timing and order."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

from decursus._arrays import Floats, Ints, offsets_of, sums_by
from decursus.data.events import Events
from decursus.pathways.contrast_words import contrasts_in_words as contrasts_in_words
from decursus.pathways.labels import Labels, coded_labels
from decursus.pathways.landmarks import SMALLEST_SHOWN
from decursus.pathways.occurrences import Occurrences, occurrences, precedence

_CHANCE = 0.05
_WEAKEST = 0.05
_ORDERED_TYPES = 24
_MOST_REPEATS = 1000
_COLUMNS = (
    *("cluster", "kind", "contrast", "event", "other_event", "unit", "value", "rest_value"),
    *("patients", "of", "rest_patients", "rest_of", "effect", "strength"),
)


class _Contrast(NamedTuple):
    """`patients` and `of` are pairs: the cluster's count, then that of the rest."""

    cluster: int
    kind: str
    contrast: str
    event: str
    other_event: str
    patients: tuple[int, int]
    of: tuple[int, int]
    effect: float
    strength: float
    error: float
    timed: tuple[Ints, Floats] | None = None


def distinguishing_events(cohort: Events, labels: Labels, *, top: int = 10) -> pd.DataFrame:
    """Return each cluster's `top` contrasts with all other patients, strongest first.

    `kind` is "presence", "repeats", "timing" or "order". Where `unit` is "share", `value` is
    `patients / of`: of the whole cluster for presence, and otherwise of its patients who have the
    events. For timing it is the median time among the `patients` who have the event. Columns that
    start with `rest_` say the same of the other clusters together.

    `effect` runs from -1 to 1: a difference of shares or, for timing, Cliff's delta. `strength` is
    its size times the share of patients to whom it applies. Contrasts that chance could give, and
    events of fewer than 5 patients, are left out. Patients count equally.
    """
    clusters, names = coded_labels(labels, cohort.ids)
    found: list[list[_Contrast]] = [[] for _ in names]
    if len(names) > 1:
        types = list(occurrences(cohort, SMALLEST_SHOWN))
        # Bonferroni's bound, or hundreds of types would give every cluster some contrast.
        tried = 4 * len(types) + min(len(types), _ORDERED_TYPES) ** 2 + 1
        least = norm.isf(_CHANCE / 2 / tried)
        for contrast in _contrasts(cohort, types, clusters):
            if abs(contrast.effect) > least * contrast.error:
                found[contrast.cluster].append(contrast)
    rows = [
        _row(contrast, cohort.time_unit)
        for own in found
        for contrast in sorted(own, key=lambda c: (-round(c.strength, 9), c.contrast))[:top]
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    # As a category, so that a cluster with no contrast is still known.
    table["cluster"] = pd.Categorical.from_codes(table["cluster"].to_numpy(np.int64), names)
    return table


def _contrasts(cohort: Events, types: list[Occurrences], clusters: Ints) -> Iterator[_Contrast]:
    sizes = np.bincount(clusters)
    commonness = []
    for each in types:
        own = clusters[each.patients]
        having = np.bincount(own, minlength=len(sizes))
        commonness.append(np.sort(having / sizes)[-2])
        yield from _shares("presence", each.name, each.name, "", having, sizes, sizes)
        yield from _repeats(each, own, having, sizes)
        yield from _timing("first", each.name, own, cohort.times[each.first_rows], having, sizes)
        if np.mean(each.counts > 1) >= 0.5:
            yield from _timing("last", each.name, own, cohort.times[each.last_rows], having, sizes)
    # Order can only tell clusters apart by types that at least two of them have.
    common = [types[at] for at in np.argsort(-np.array(commonness), kind="stable")[:_ORDERED_TYPES]]
    before, both = precedence(cohort, common, np.argsort(clusters), offsets_of(sizes))
    for a, b in np.argwhere(before.any(axis=2)):
        first, second = common[a].name, common[b].name
        words = f"{first} before {second}"
        found = _shares("order", words, first, second, before[a, b], both[a, b], sizes)
        yield from (contrast for contrast in found if contrast.effect > 0)


def _repeats(each: Occurrences, own: Ints, having: Ints, sizes: Ints) -> Iterator[_Contrast]:
    """Yield, for each cluster, the least number of occurrences that tells it apart best."""
    counts = np.minimum(each.counts, _MOST_REPEATS)
    width = int(counts.max()) + 1
    exactly = np.bincount(own * width + counts, minlength=len(sizes) * width).reshape(-1, width)
    at_least = exactly[:, ::-1].cumsum(axis=1)[:, ::-1].T
    best = np.abs(_difference(at_least, having)).argmax(axis=0)
    for least in np.unique(best[best > 1]):
        words = f"{each.name} {least} or more times"
        found = _shares("repeats", words, each.name, "", at_least[least], having, sizes)
        yield from (contrast for contrast in found if best[contrast.cluster] == least)


def _timing(
    which: str, name: str, own: Ints, times: Floats, having: Ints, sizes: Ints
) -> Iterator[_Contrast]:
    pairs = np.maximum(having * _rest(having), 1).astype(np.float64)
    ranks = sums_by(own, rankdata(times), len(sizes))
    effects = (2 * ranks - having * (len(own) + 1)) / pairs
    errors = np.sqrt((len(own) + 1) / (3 * pairs))
    for at, size in _sizeable(effects, errors, having, sizes):
        counts, of = _beside_rest(having, at), _beside_rest(sizes, at)
        words, timed = f"{which} {name}", (own, times)
        yield _Contrast(at, "timing", words, name, "", counts, of, *size, timed)


def _shares(
    kind: str, words: str, event: str, other: str, patients: Ints, of: Ints, sizes: Ints
) -> Iterator[_Contrast]:
    def variance(count: Ints, total: Ints) -> Floats:
        share = (count + 1) / (total + 2)  # Agresti and Caffo's, which is never 0 or 1.
        return share * (1 - share) / (total + 2)

    effects = _difference(patients, of)
    errors = np.sqrt(variance(patients, of) + variance(_rest(patients), _rest(of)))
    for at, size in _sizeable(effects, errors, of, sizes):
        counts = _beside_rest(patients, at), _beside_rest(of, at)
        yield _Contrast(at, kind, words, event, other, *counts, *size)


def _sizeable(
    effects: Floats, errors: Floats, of: Ints, sizes: Ints
) -> Iterator[tuple[int, tuple[float, float, float]]]:
    """Yield the clusters whose effect matters, with that effect, its strength and its error."""
    strengths = np.abs(effects) * np.minimum(of / sizes, _rest(of) / _rest(sizes))
    for at in np.flatnonzero(strengths >= _WEAKEST):
        yield int(at), (effects[at], strengths[at], errors[at])


def _rest(counts: Ints) -> Ints:
    return counts.sum(axis=-1, keepdims=True) - counts


def _beside_rest(counts: Ints, cluster: int) -> tuple[int, int]:
    return int(counts[cluster]), int(counts.sum() - counts[cluster])


def _difference(patients: Ints, of: Ints) -> Floats:
    return patients / np.maximum(of, 1) - _rest(patients) / np.maximum(_rest(of), 1)


def _row(found: _Contrast, time_unit: str | None) -> tuple[Any, ...]:
    (patients, rest_patients), (of, rest_of) = found.patients, found.of
    unit, values = "share", (patients / of, rest_patients / rest_of)
    if found.timed is not None:
        inside, times = found.timed[0] == found.cluster, found.timed[1]
        unit = time_unit or "time"
        values = float(np.median(times[inside])), float(np.median(times[~inside]))
    counts = patients, of, rest_patients, rest_of
    return (*found[:5], unit, *values, *counts, found.effect, found.strength)
