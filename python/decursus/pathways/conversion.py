"""Brings cohorts, averages and plain lists onto one set of codes."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np

from decursus.data.events import Events
from decursus.data.timeline import Timeline
from decursus.errors import InputError
from decursus.pathways.sequences import Sequences

# An event is a name, or a mapping from names to probabilities.
Listed = Iterable[tuple[Any, float]]
Cohort = Events | Iterable[Listed]

_Event = tuple[str | dict[str, float], float]


def on_shared_codes(*cohorts: Cohort) -> tuple[tuple[str, ...], list[Sequences]]:
    """Return the types of all the cohorts, and each one's sequences.

    Ties follow the first cohort that has an order, which a patient taken from `Events` does too.
    With plain lists alone they follow the names.
    """
    read: list[Events | list[list[_Event]]] = []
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


def _checked(sequence: Listed, names: set[str]) -> list[_Event]:
    events: list[_Event] = []
    try:
        for event, time in sequence:
            if not isinstance(event, str) and isinstance(event, Mapping):
                mixture = {str(name): float(share) for name, share in event.items()}
                names.update(mixture)
                events.append((mixture, float(time)))
            else:
                names.add(str(event))
                events.append((str(event), float(time)))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A sequence must be a list of (event, time) with numeric times: {error}. "
            "Read tables and dates with read_events."
        ) from None
    for event, time in events:
        if not math.isfinite(time):
            raise InputError(f"Event {event!r} has the time {time}. Give a finite number.")
        if isinstance(event, dict) and not (
            math.isclose(sum(event.values()), 1, abs_tol=1e-6) and min(event.values()) >= 0
        ):
            raise InputError(f"The probabilities {event} must be 0 or more and add up to 1.")
    return events


def _coded(lists: list[list[_Event]], types: tuple[str, ...]) -> Sequences:
    code_of = {name: code for code, name in enumerate(types)}
    offsets, times = [0], []
    mixtures: list[list[tuple[int, float]]] = []
    mixed = False
    for events in lists:
        if any(isinstance(event, dict) for event, _ in events):
            # Mixtures have no tie order, and an average must keep its own.
            mixed = True
            events = sorted(events, key=lambda pair: pair[1])
        else:
            events = sorted(events, key=lambda pair: (pair[1], code_of[str(pair[0])]))
        for event, time in events:
            times.append(time)
            if isinstance(event, str):
                mixtures.append([(code_of[event], 1.0)])
            else:
                mixtures.append(sorted((code_of[name], share) for name, share in event.items()))
        offsets.append(len(times))
    entries = list(chain.from_iterable(mixtures))
    return Sequences(
        len(types),
        np.array(offsets),
        np.array(times, dtype=np.float64),
        np.array([code for code, _ in entries], dtype=np.int32),
        np.cumsum([0, *map(len, mixtures)]) if mixed else None,
        np.array([share for _, share in entries], dtype=np.float64) if mixed else None,
    )
