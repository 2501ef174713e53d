"""The default average: from a medoid, take only steps that lower the inertia."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression

from decursus._arrays import Floats, Ints, sums_by
from decursus.pathways import matrices
from decursus.pathways.insertion import missing_events
from decursus.pathways.matching import Group, Matching
from decursus.pathways.sequences import Sequences

_MEDOID_CANDIDATES = 32
_MEDOID_JUDGES = 200
_MEDOID_CELLS = 300_000_000
_SINGLE_TRIALS = 3
_ROUNDING = 1e-10
# A round that gains less than this share of the inertia, and changes no event, is the last.
_SETTLED = 1e-3


def medoid(group: Group, rng: np.random.Generator) -> Sequences:
    """Return the member nearest the rest; in a large group, the best of a sample."""
    judges = candidates = group.sample(_MEDOID_JUDGES, rng)
    events = len(judges.sequences.times)
    if judges is not group or events**2 > _MEDOID_CELLS:
        # A medoid is seldom among the longest or the shortest.
        lengths = judges.sequences.lengths
        usual = np.median(lengths)
        count = int(np.clip(_MEDOID_CELLS / max(events * usual, 1), 1, _MEDOID_CANDIDATES))
        candidates = judges.take(np.argsort(np.abs(lengths - usual), kind="stable")[:count])
    distances = matrices.rectangular(
        group.metric.compiled(), candidates.sequences, judges.sequences
    )
    return candidates.sequences.take([np.argmin((distances * judges.weights).sum(axis=1))])


def descend(start: Matching, rounds: int) -> Iterator[Matching]:
    """Yield the start, and then each better centre found within the rounds."""
    best = start
    yield best
    for _ in range(rounds):
        before, reshaped = best.inertia, False
        for propose in (_recentred, _with_fewer_events, _with_more_events):
            for centre in propose(best):
                trial = best.group.match(centre)
                if improves(trial, best):
                    reshaped |= trial.n_steps != best.n_steps
                    best = trial
                    yield best
                    break
        if not reshaped and not best.inertia < before * (1 - _SETTLED):
            return


def improves(trial: Matching, best: Matching) -> bool:
    """Whether a centre has less inertia, or as little with fewer events."""
    if trial.n_steps < best.n_steps:
        return trial.inertia <= best.inertia < np.inf
    return trial.inertia < best.inertia


def _recentred(matching: Matching) -> Iterator[Sequences]:
    """Give each event its commonest matched type and median matched time.

    Match costs are not squared, so it is these that lower them, where means may not.
    """
    centre = matching.centre
    steps, codes, _ = matching.type_weights()
    heaviest = np.diff(steps, prepend=-1) != 0
    commonest = centre.codes.copy()
    commonest[steps[heaviest]] = codes[heaviest]
    (times,) = matching.time_quantiles(0.5)
    if (np.diff(times) < 0).any():
        weights = matching.support(matching.group.weights) + _ROUNDING
        times = np.maximum.accumulate(isotonic_regression(times, weights=weights).x)
    if (times != centre.times).any() or (commonest != centre.codes).any():
        yield Sequences.single(centre.n_types, times, commonest)


def _with_fewer_events(matching: Matching) -> Iterator[Sequences]:
    """Remove events that few members match, or that share their matches with a duplicate."""
    group, centre, drop = matching.group, matching.centre, matching.drop_cost
    # What a member's event would cost without this match.
    neighbours = [matching.step - 1, matching.step + 1]
    instead = np.minimum(*(matching.costs_at(step) for step in neighbours)).clip(max=drop)
    instead[np.bincount(matching.row)[matching.row] > 1] = 0
    saved = matching.weights * (matching.costs_at(matching.step) - instead)
    total = group.weights.sum()
    unmatched = total - matching.support(group.weights)
    gains = sums_by(matching.step, saved, matching.n_steps) + drop * unmatched
    # Either of two duplicates can go, but not both.
    shared = np.bincount(matching.step, instead < drop, matching.n_steps) > 0
    padded = np.concatenate([[-np.inf], np.where(shared, gains, -np.inf), [-np.inf]])
    outdone = shared & ((padded[:-2] >= gains) | (padded[2:] > gains))
    useless = np.flatnonzero((gains > -_ROUNDING * total) & ~outdone)
    for removed in _batches(useless, gains[useless]):
        times, codes = np.delete(centre.times, removed), np.delete(centre.codes, removed)
        yield Sequences.single(centre.n_types, times, codes)


def _with_more_events(matching: Matching) -> Iterator[Sequences]:
    """Insert events that many members drop, or match only as a repeat."""
    centre = matching.centre
    slots, times, codes, gains = missing_events(matching)
    for added in _batches(np.arange(len(gains)), gains):
        added = added[np.lexsort((codes[added], times[added], slots[added]))]
        yield Sequences.single(
            centre.n_types,
            np.insert(centre.times, slots[added], times[added]),
            np.insert(centre.codes, slots[added], codes[added]),
        )


def _batches(changes: Ints, gains: Floats) -> Iterator[Ints]:
    """Yield all the changes, then ever fewer of the best, then the very best singly."""
    ranked = changes[np.argsort(-gains, kind="stable")]
    size = len(ranked)
    while size > 1:
        yield ranked[:size]
        size //= 2
    yield from ranked[:_SINGLE_TRIALS, None]
