"""Finds the events that an average lacks."""

import numpy as np

from decursus._arrays import Floats, Ints
from decursus.pathways.matching import Matching
from decursus.pathways.quantiles import grouped_quantiles

_ROUNDING = 1e-10


def missing_events(matching: Matching) -> tuple[Ints, Floats, Ints, Floats]:
    """Return the slot, time, type and likely gain of the best event to add, for each such type.

    Slot `s` lies just before step `s`.
    """
    group, drop = matching.group, matching.drop_cost
    scale, total = group.metric.scale, group.weights.sum()
    excess, first, last = _spare_events(matching)
    rows = np.flatnonzero(excess > 0)
    times = group.sequences.times[rows]
    first = np.maximum(first[rows], np.searchsorted(matching.centre.times, times - drop * scale))
    last = np.minimum(
        last[rows], np.searchsorted(matching.centre.times, times + drop * scale, "right")
    )
    kinds, codes = np.unique(group.sequences.codes[rows], return_inverse=True)
    if not len(kinds):
        return rows, times, rows, times
    n_types, width = len(kinds), matching.n_steps + 2
    worth = group.weights[group.owners[rows]] * (excess[rows] + drop) * (first <= last)
    changes = np.bincount(codes * width + first, worth, n_types * width)
    changes -= np.bincount(codes * width + last + 1, worth, n_types * width)
    demand = changes.reshape(n_types, width).cumsum(axis=1)[:, :-1]
    slots = (demand >= demand.max(axis=1, keepdims=True) * (1 - _ROUNDING)).argmax(axis=1)

    # Sorted by type and then member, since each member can match the new event once.
    fitting = np.flatnonzero((first <= slots[codes]) & (slots[codes] <= last))
    fitting = fitting[np.argsort(codes[fitting], kind="stable")]
    rows, codes, times = rows[fitting], codes[fitting], times[fitting]
    weights = group.weights[group.owners[rows]]
    starts = np.flatnonzero(np.diff(codes * len(group) + group.owners[rows], prepend=-1))
    bounds = np.concatenate([[-np.inf], matching.centre.times, [np.inf]])
    best_times, best_gains = np.zeros(n_types), np.zeros(n_types)
    for at in grouped_quantiles(codes, n_types, times, weights, (0.5, 0.25, 0.75)):
        at = at.clip(bounds[slots], bounds[slots + 1])
        saved = np.maximum(excess[rows] + drop - np.abs(times - at[codes]) / scale, 0) * weights
        gains = (
            np.bincount(codes[starts], np.maximum.reduceat(saved, starts), n_types) - drop * total
        )
        better = gains > best_gains + _ROUNDING * total
        best_times[better], best_gains[better] = at[better], gains[better]
    found = np.flatnonzero(best_gains > 0)
    return slots[found], best_times[found], kinds[found].astype(np.int64), best_gains[found]


def _spare_events(matching: Matching) -> tuple[Floats, Ints, Ints]:
    """Return what each event costs, or 0 if it is a step's closest, and the slots open to it."""
    group, width = matching.group, matching.n_steps + 1
    costs = matching.costs_at(matching.step)
    excess = np.full(len(group.owners), matching.drop_cost)
    excess[matching.row] = costs
    starts = np.flatnonzero(np.diff(matching.visit, prepend=-1))
    closest = np.flatnonzero(costs == np.minimum.reduceat(costs, starts)[matching.visit])
    closest = closest[np.diff(matching.visit[closest], prepend=-1) != 0]
    rows, steps = matching.row[closest], matching.step[closest]
    excess[rows] = 0
    # Each member counts from a base of its own, so that running extremes stay within it.
    base = group.owners * width
    after, before = base.copy(), base + matching.n_steps
    np.maximum.at(after, rows, base[rows] + steps + 1)
    np.minimum.at(before, rows, base[rows] + steps)
    first = np.maximum.accumulate(after) - base
    return excess, first, np.minimum.accumulate(before[::-1])[::-1] - base
