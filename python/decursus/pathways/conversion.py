"""Brings cohorts, averages and plain lists onto one set of codes."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from decursus.data.events import Events
from decursus.data.timeline import Timeline
from decursus.errors import InputError
from decursus.pathways.sequences import Sequences

# An event is a name, or a mapping from names to probabilities.
Listed = Iterable[tuple[Any, float]]
Cohort = Events | Iterable[Listed]

# The events, their times, and whether the events are mappings.
_List = tuple[tuple[Any, ...], list[float], bool]


def on_shared_codes(*cohorts: Cohort) -> tuple[tuple[str, ...], list[Sequences]]:
    """Return the types of all the cohorts, and each one's sequences.

    Ties follow the first cohort that has an order, which a patient taken from `Events` does too.
    With plain lists alone they follow the names.
    """
    read: list[Events | list[_List]] = []
    order: tuple[str, ...] = ()
    names: set[str] = set()
    for cohort in cohorts:
        if isinstance(cohort, Events):
            order = order or cohort.types
            names.update(cohort.types)
            read.append(cohort)
            continue
        lists = []
        for sequence in cohort:
            order = order or (sequence.types if isinstance(sequence, Timeline) else ())
            lists.append(_checked(sequence, names))
        read.append(lists)
    types = (*order, *sorted(names.difference(order)))
    return types, [
        Sequences.of(each if each.types == types else each.with_types(types))
        if isinstance(each, Events)
        else _coded(each, types)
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


def _checked(sequence: Listed, names: set[str]) -> _List:
    """Loops are left to built-ins here, since this is most of the cost of a lone distance."""
    try:
        events, given = tuple(zip(*sequence, strict=True)) or ((), ())
        times = list(map(float, given))
        mixed = False
        if set(map(type, events)) - {str}:
            mixed = any(isinstance(event, Mapping) for event in events)
            events = tuple(map(_mixture if mixed else str, events))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A sequence must be a list of (event, time) with numeric times: {error}. "
            "Read tables and dates with read_events."
        ) from None
    if not all(map(math.isfinite, times)):
        event, time = next(p for p in zip(events, times, strict=True) if not math.isfinite(p[1]))
        raise InputError(f"Event {event!r} has the time {time}. Give a finite number.")
    for event in events if mixed else ():
        if not (math.isclose(sum(event.values()), 1, abs_tol=1e-6) and min(event.values()) >= 0):
            raise InputError(f"The probabilities {event} must be 0 or more and add up to 1.")
    names.update(chain.from_iterable(events) if mixed else events)
    return events, times, mixed


def _mixture(event: Any) -> dict[str, float]:
    shares = event if isinstance(event, Mapping) else {event: 1}
    return {str(name): float(share) for name, share in shares.items()}


def _coded(lists: list[_List], types: tuple[str, ...]) -> Sequences:
    code_of = {name: code for code, name in enumerate(types)}
    offsets = [0]
    rows: list[tuple[float, Any]] = []
    for events, times, mixed in lists:
        if mixed:
            # Mixtures have no tie order, and an average must keep its own.
            coded = [sorted((code_of[name], p) for name, p in event.items()) for event in events]
            rows += sorted(zip(times, coded, strict=True), key=itemgetter(0))
        else:
            rows += sorted(zip(times, map(code_of.__getitem__, events), strict=True))
        offsets.append(len(rows))
    every_time, kinds = tuple(zip(*rows, strict=True)) or ((), ())
    placed = len(types), np.array(offsets), np.array(every_time, np.float64)
    if not any(mixed for _, _, mixed in lists):
        return Sequences(*placed, np.array(kinds, np.int32))
    mixtures = [kind if isinstance(kind, list) else [(kind, 1.0)] for kind in kinds]
    codes, shares = zip(*chain.from_iterable(mixtures), strict=True)
    entries = np.cumsum([0, *map(len, mixtures)])
    return Sequences(*placed, np.array(codes, np.int32), entries, np.array(shares, np.float64))
