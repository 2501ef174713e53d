"""Brings cohorts, averages and plain lists onto one set of codes."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from decursus._core import dtw
from decursus.data.events import Events
from decursus.data.timeline import Timeline
from decursus.errors import InputError
from decursus.pathways.sequences import Sequences

# An event is a name, or a mapping from names to probabilities.
Listed = Iterable[tuple[Any, float]]
Cohort = Events | Iterable[Listed]


def on_shared_codes(*cohorts: Cohort) -> tuple[tuple[str, ...], list[Sequences]]:
    """Return the types of all the cohorts, and each one's sequences.

    Ties follow the first cohort that has an order, which a patient taken from `Events` does too.
    With plain lists alone they follow the names.
    """
    read: list[Events | dtw.Lists] = []
    order: tuple[str, ...] = ()
    names: set[str] = set()
    for cohort in cohorts:
        if isinstance(cohort, Events):
            order = order or cohort.types
            names.update(cohort.types)
            read.append(cohort)
        else:
            lists, own_order = _read(cohort)
            order = order or own_order
            names.update(lists.names())
            read.append(lists)
    types = (*order, *sorted(names.difference(order)))
    return types, [
        Sequences.of(each if each.types == types else each.with_types(types))
        if isinstance(each, Events)
        else Sequences(len(types), *each.coded(types))
        for each in read
    ]


def listed(sequence: Sequences, types: tuple[str, ...]) -> Timeline:
    """Return one sequence as a list of (event, time)."""
    names = [types[code] for code in sequence.codes.tolist()]
    events: list[Any] = names
    if sequence.entries is not None and sequence.shares is not None:
        cuts, shares = sequence.entries.tolist(), sequence.shares.tolist()
        events = [
            dict(zip(names[first:end], shares[first:end], strict=True))
            for first, end in pairwise(cuts)
        ]
    return Timeline(zip(events, sequence.times.tolist(), strict=True), types)


def _read(cohort: Iterable[Listed]) -> tuple[dtw.Lists, tuple[str, ...]]:
    """Return the lists, and the tie order of the first that has one."""
    try:
        sequences = list(cohort)
        lists = dtw.Lists(sequences, _described)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"A sequence must be a list of (event, time) with finite numeric times: {error}. "
            "Read tables and dates with read_events."
        ) from None
    for sequence in sequences:
        if isinstance(sequence, Timeline):
            return lists, sequence.types
    return lists, ()


def _described(event: Any) -> str | dict[str, float]:
    if not isinstance(event, Mapping):
        return str(event)
    shares = {str(name): float(share) for name, share in event.items()}
    if not (math.isclose(sum(shares.values()), 1, abs_tol=1e-6) and min(shares.values()) >= 0):
        raise InputError(f"The probabilities {shares} must be 0 or more and add up to 1.")
    return shares
