"""Landmark sequences that stand for a cohort and are no single patient's own."""

from dataclasses import replace

import numpy as np

from decursus._arrays import Bools
from decursus.pathways.averages import means_of
from decursus.pathways.matching import Group
from decursus.pathways.sequences import Sequences
from decursus.pathways.views import View, on_grid

SMALLEST_SHOWN = 5
FEWEST_TO_AVERAGE = 100

_MOST = 160
_FEWEST = 64
_EVENTS = 12_000
_NEIGHBOURS = 7
_LEAST_SUPPORT = 0.4
_POOL = 1000
_PROBES = 320
_PROBED_TYPES = 40


def laid_out_group(group: Group, view: View) -> Group:
    """Return a group as a view compares it."""
    return replace(group, sequences=view.laid_out(group.sequences), metric=view.grid_metric)


def choose_landmarks(view: View, group: Group, seed: int) -> Sequences:
    """Return averages of small neighbourhoods of a laid-out group."""
    parts = [group.sequences.take([])]
    if len(group) >= 2 * _NEIGHBOURS:
        chances = group.weights / group.weights.sum()
        pool = np.random.default_rng(seed).choice(
            len(group), min(len(group), _POOL), False, chances
        )
        parts.append(_neighbourhood_means(view, group.take(pool)))
    if len(group) < FEWEST_TO_AVERAGE:
        shared = np.flatnonzero(group.patients >= SMALLEST_SHOWN)
        parts += [group.sequences.take(shared), _probes(view, group.sequences)]
    landmarks = Sequences.joined(parts)
    landmarks = replace(landmarks, times=on_grid(landmarks.times))
    return landmarks.take(np.flatnonzero(~is_someones_own(landmarks, group)))


def is_someones_own(shown: Sequences, group: Group) -> Bools:
    """Return which of `shown` equal a sequence that few of the group's patients share."""
    lengths = group.sequences.lengths
    suspect = (group.patients < SMALLEST_SHOWN) & (lengths > 0) & np.isin(lengths, shown.lengths)
    rare = group.sequences.take(np.flatnonzero(suspect))
    _, which = Sequences.joined([rare, shown.likeliest()]).distinct()
    return np.isin(which[len(rare) :], which[: len(rare)])


def _neighbourhood_means(view: View, group: Group) -> Sequences:
    pool = group.sequences
    count = int(np.clip(_EVENTS / max(pool.lengths.mean(), 1), _FEWEST, _MOST))
    seeds = pool.take(np.arange(min(count, len(pool))))
    similar = view.similarities(pool, seeds).T
    # A long record is not a neighbour just because it holds the seed.
    similar = similar / np.sqrt(np.maximum(pool.lengths / np.maximum(seeds.lengths, 1)[:, None], 1))
    members = np.argsort(-similar, axis=1, kind="stable")[:, :_NEIGHBOURS].ravel()
    cuts = np.arange(len(seeds) + 1) * _NEIGHBOURS
    # Unweighted, so that every event of a landmark comes from several patients.
    return means_of(
        replace(group, weights=np.ones(len(pool))), seeds, cuts, members, 1, _LEAST_SUPPORT
    ).likeliest()


def _probes(view: View, sequences: Sequences) -> Sequences:
    """Single events of the commoner types, for cohorts too small to average.

    All types share one grid of times, which tells nothing of when any of them happened.
    """
    counts = np.bincount(sequences.codes)
    codes = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _PROBED_TYPES)]
    if not len(codes):
        return sequences.take([])
    times = sequences.times - view.shift(sequences.codes)
    points = min(_PROBES // len(codes), 32)
    grid = np.unique(np.linspace(times.min(), times.max(), points).round()) + 1 / 3
    probed = codes.repeat(len(grid)).astype(np.int32)
    times = np.resize(grid, len(probed)) + view.shift(probed)
    return Sequences(sequences.n_types, np.arange(len(times) + 1), times, probed)
